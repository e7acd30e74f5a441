/*
 * twin: a fabric's cables, and what each of its devices answered to a series of Gets.
 *
 * `maism doctor` makes one, and judges it. The simulator can start from one. It never holds a key:
 * twin_add() blanks them. Answers are untrusted, but each has the whole size of its attribute.
 */
#pragma once

#include <glib.h>

#include "ib/planes.h"

enum {
	TWIN_NODES_MAX = 1 << 16,
	TWIN_PORTS_MAX = 1 << 20,
	TWIN_ANSWERS_MAX = 1 << 23,
	TWIN_ANSWER_SIZE_MAX = 256,
	TWIN_BYTES_MAX = 1 << 30, /* of a file's text, and of the answers in it */
};

/* Besides the statuses of a MAD. */
enum { ANSWER_MALFORMED = 0xfffe, ANSWER_SILENT = 0xffff };

struct answer {
	port_id port; /* whom it concerns; port 0 for a switch as a whole */
	uint32_t modifier;
	uint16_t attribute, status;
	uint8_t *data; /* NULL unless the status is 0 */
};

struct twin {
	struct fabric *fabric;
	GArray *answers;
	unsigned settled; /* so many are in order, and can be found */
	GStringChunk *bytes;
};

struct twin *twin_new(enum dialect dialect);
void twin_free(struct twin *twin);

/* Whether it has room for one more node, with so many ports. */
bool twin_has_room(const struct twin *twin, unsigned port_count);
/* Copies the data. The attribute must be one that twin_attribute() knows. */
void twin_add(struct twin *twin, struct answer answer);
/* Puts the answers in order of port, attribute and modifier, and the fabric in step with them. */
void twin_settle(struct twin *twin);

/*
 * These see what has been settled. Pointers to answers do not survive twin_add(), but their data
 * does. The first two return NULL if there is none.
 */
const struct answer *twin_find(const struct twin *twin, port_id port, uint16_t attribute,
			       uint32_t modifier);
/* The data of the first answer, whatever its modifier. */
const uint8_t *twin_data(const struct twin *twin, port_id port, uint16_t attribute);
/* The data for one modifier, or NULL. */
const uint8_t *twin_block(const struct twin *twin, port_id port, uint16_t attribute,
			  uint32_t modifier);

static inline struct answer *twin_answer(const struct twin *twin, unsigned index)
{
	return &g_array_index(twin->answers, struct answer, index);
}

/* What all the indexes of a port's HierarchyInfo say. */
struct plane twin_plane(const struct twin *twin, port_id port);

/* attributes.c */

struct byte_range {
	uint8_t first, size;
};

struct twin_attribute {
	uint16_t id, size;
	const char *name;
	uint32_t keys[3]; /* fields that are never kept */
	/* What could tell a site: runs of GUIDs, and bytes that a disguise blanks. */
	struct byte_range guids, telling;
	bool is_name;
};

/* NULL for one that no twin holds. */
const struct twin_attribute *twin_attribute(enum dialect dialect, uint16_t id);

/* disguise.c: replaces names, GUIDs and addresses. GUIDs keep their order, and so routes do. */
void twin_disguise(struct twin *twin);

/* file.c: compressed lines of text. */

/* Whether it is meant to be a twin, be it ever so damaged. It reads only regular files. */
bool twin_is_file(const char *path);
/* Whether twin_save() is likely to succeed. */
int twin_check_place(const char *path, struct error *err);
/* For its owner alone. It replaces the file whole, or not at all. */
int twin_save(const struct twin *twin, const char *path, struct error *err);
int twin_load(const char *path, struct twin **twin, struct error *err);
