/* draft: a policy being put together by an importer, as the JSON that its YAML is made from. */
#pragma once

#include "sm/policy/file/values.h"
#include "sm/policy/import/import.h"

struct draft {
	const struct import_request *request;
	struct faults *faults;
	json_t *policy, *secrets;
	unsigned grave_losses;
	/* What one of OpenSM's files means for the others. */
	struct {
		bool qos; /* it runs with QoS on */
		bool qos_policy; /* and has a QoS policy */
		bool any_mgid; /* it does not check the MGIDs of groups */
		json_t *partitions; /* those of the policy, by OpenSM's names for them */
	} opensm;
};

void import_opa_fm(struct draft *draft, const char *text);

void draft_lose(struct draft *draft, struct place place, bool grave, const char *format, ...)
	G_GNUC_PRINTF(4, 5);

/* The object or array at a dotted path below `root`, made if it is missing. */
json_t *draft_object(json_t *root, const char *path);
json_t *draft_array(json_t *root, const char *path);
/* Takes over `value`; NULL removes the key. */
void draft_put(json_t *root, const char *path, json_t *value);
/*
 * Sets a number, in the units of policy.h, below the object of a section, or leaves it out if that
 * means the same. False if the setting cannot hold it.
 */
bool draft_number(json_t *object, const struct section *section, const char *path, uint64_t number);
const struct section *draft_section(const char *path);

/* Names the peer's plan in the policy, even if it is not on this host. */
void draft_plan(struct draft *draft, const char *file, struct place place);

/* Appends a string unless the array holds it. */
void draft_add_once(json_t *array, const char *text);
/* A valid name that is like `wish` and is not yet a key of `map`. Free it with g_free(). */
char *draft_name(const json_t *map, const char *wish, const char *fallback);

/* What to say of the peer's settings that are not carried over. The first row that matches holds.
 */
struct leftover {
	const char *names; /* globs, separated by spaces */
	const char
		*harmless; /* globs for the values that lose nothing; NULL for all that mean off */
	const char *remark;
	bool grave;
};

/* The table ends with a row whose names are "*". The value is never quoted, for it may be a key. */
void draft_leftover(struct draft *draft, const struct leftover *table, const char *name,
		    const char *value, struct place place);
bool matches_any(const char *globs, const char *text);

/* Walks a text's lines, without comments and outer blanks, and skips the empty ones. */
struct lines {
	const char *rest;
	struct place place;
	char *line;
};

/* Start with only `rest` set, and go on until it returns false. */
bool lines_next(struct lines *lines);
