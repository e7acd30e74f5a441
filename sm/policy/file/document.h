/*
 * document: one YAML document as a tree whose items know their places.
 *
 * It refuses whatever would cost too much to walk, counting an alias as a copy, and reports
 * duplicate keys. What the keys mean is for the reader to say.
 */
#pragma once

#include "sm/policy/faults.h"

enum {
	DOCUMENT_BYTES_MAX = 16 << 20,
	DOCUMENT_ITEMS_MAX = 1000000,
	DOCUMENT_DEPTH_MAX = 16,
	DOCUMENT_TEXT_MAX = 1024,
};

enum item_kind { ITEM_NOTHING, ITEM_TEXT, ITEM_LIST, ITEM_MAP };

struct item {
	enum item_kind kind;
	struct place place;
	const char *text; /* "" unless it is text */
	unsigned count; /* a list's items, or a map's pairs */
	const struct item **children; /* in a map, each key and then its value */
	unsigned weight; /* items at and below it */
};

/*
 * A file's text, to be freed with g_free(); or NULL, with the reason among `faults`. It is never
 * mended, since a "?" in place of a byte would be a wildcard. `named_at` is where the file is
 * named.
 */
char *document_read_file(const char *path, struct place named_at, struct faults *faults);
/* The root, which lives as long as `arena`; or NULL, with the reason among `faults`. */
const struct item *document_read(const char *text, struct arena *arena, struct faults *faults);

static inline const struct item *item_key(const struct item *map, unsigned index)
{
	return map->children[2 * index];
}

static inline const struct item *item_value(const struct item *map, unsigned index)
{
	return map->children[2 * index + 1];
}

/* NULL if `map` is NULL, is no map or lacks the key. */
const struct item *item_find(const struct item *map, const char *key);
/* Where a setting was written or, failing that, its section. */
struct place item_place(const struct item *root, const char *section, const char *key);
