/*
 * schema: the one table of settings. Reading, defaults, printing, comparing, the reference page and
 * the JSON Schema all walk it, so a new setting is a field in policy.h and a row in schema.c.
 */
#pragma once

#include <jansson.h>

#include "sm/policy/faults.h"

struct setting;

struct value_text {
	char text[64];
};

/* How one kind of value is written. A type is either a number, or has `read` and `show`. */
struct value_type {
	const char *name; /* for the reference page */
	const char *expected; /* completes "... must be" */
	const char *json_schema;

	bool (*parse)(const char *text, uint64_t *number);
	struct value_text (*format)(uint64_t number);
	const char *const *words; /* words[n] spells n, in place of the two functions */

	bool (*read)(const char *text, struct place place, struct arena *arena, void *value);
	json_t *(*show)(const void *value); /* NULL for a value that is not set */
};

enum shape {
	SHAPE_VALUE,
	SHAPE_VALUES, /* a list, or one value standing for a list */
	SHAPE_BY_GUID, /* a map from port GUIDs to values; each element starts with its GUID */
	SHAPE_SECTION,
	SHAPE_SECTIONS, /* a list */
	SHAPE_NAMED_SECTIONS, /* a map; each element starts with its name */
};

/* What it takes for a change to come into force. */
enum effect { EFFECT_RELOAD, EFFECT_BOUNCE, EFFECT_RESTART };

struct section {
	const struct setting *settings; /* ends with a row that has no key */
	size_t size;
	bool has_place;
	size_t place_offset;
};

struct setting {
	const char *key;
	enum shape shape;
	size_t offset; /* of the field, in its section's struct */
	size_t size; /* of one value */
	size_t given_offset; /* of a bool that tells a stated value from the default, or 0 */
	const struct value_type *type;
	const struct section *section;
	const char *fallback; /* the default, as a user would write it */
	const char *help;
	uint64_t min, max; /* for numbers, unless both are 0 */
	enum effect effect;
	bool required;
	bool unset; /* without a default, it holds all ones rather than 0 */
	bool local; /* it may differ between a fabric's managers */
	bool filled; /* an empty list would mean something else than it seems to */
};

/* How the table sees any POLICY_LIST. */
struct any_list {
	void *at;
	unsigned count;
};

extern const struct section policy_section, secrets_section;

/* By dotted path, as in "sweep.interval". NULL if there is none. */
const struct setting *schema_find(const struct section *section, const char *path);

static inline bool setting_is_list(const struct setting *setting)
{
	return setting->shape != SHAPE_VALUE && setting->shape != SHAPE_SECTION;
}

/* NULL if stating the default means the same as leaving the key out. */
static inline bool *setting_given(const struct setting *setting, const void *base)
{
	return setting->given_offset ? (bool *)((const char *)base + setting->given_offset) : NULL;
}

/* The distance between two elements of a list. */
size_t setting_stride(const struct setting *setting);
struct any_list setting_list(const struct setting *setting, const void *base);
