/* client: asks whichever SA is master for a table of records, and waits for the answer. */
#pragma once

#include <glib.h>
#include <mai.h>

#include "ib/base/error.h"
#include "sm/sa/match.h"

struct sa_client {
	IBhandle_t channel; /* on QP 1 */
	enum dialect dialect;
	lid_t own_lid, sm_lid;
	uint8_t sm_sl, lmc; /* every host has as many LIDs as this one */
	uint64_t gid_prefix, own_guid; /* 0 if they are not known */
	bool has_grh;
	uint64_t key; /* 0 for an untrusted request */
	uint16_t mark;
	uint64_t timeout; /* for all the tries together */
};

struct sa_question {
	enum sa_record type;
	enum dialect format;
	const struct sa_layout *layout;
	uint64_t components;
	unsigned size;
	uint8_t record[MULTIPATH_GIDS + 2 * UINT8_MAX * GID_SIZE];
};

/* Records of `layout`, each sa_stride() bytes after the last. */
struct sa_table {
	const struct sa_layout *layout;
	unsigned count;
	uint8_t *records; /* free with g_free() */
};

/* Finds the SA from a port that libibumad drives, and fills in all but `key` and `timeout`. */
int sa_client_open(const MaiPortInfo_t *info, struct sa_client *client, struct error *err);

/* A question that any record matches. False if the fabric has no such record. */
bool sa_question_init(struct sa_question *question, enum dialect dialect, enum sa_record type);
/* Narrows it to one value of a field that it has. */
void sa_question_put(struct sa_question *question, const char *name, uint64_t value);
void sa_question_put_bytes(struct sa_question *question, const char *name, const void *bytes,
			   size_t size);
void sa_question_put_gid(struct sa_question *question, const char *name,
			 const struct sa_client *client, uint64_t guid);

int sa_client_ask(const struct sa_client *client, const struct sa_question *question,
		  struct sa_table *table, struct error *err);
/* Its two halves, for one who cannot wait. `mad` gets the TID. `answer` is NULL if none came. */
int sa_client_send(const struct sa_client *client, const struct sa_question *question, Mai_t *mad,
		   struct error *err);
int sa_client_read(const struct sa_client *client, const struct sa_question *question,
		   const Mai_t *answer, struct sa_table *table, struct error *err);

static inline uint8_t *sa_table_record(const struct sa_table *table, unsigned index)
{
	return table->records + (size_t)index * sa_stride(table->layout);
}
