/*
 * name_map: the names that a site gives its nodes, from a node-name-map file. Each line holds a
 * node GUID and a name in double quotes. Sites share the file with the stock tools, so no line is
 * refused: an odd one is read as they read it, or else passed over, and leaves a warning.
 * A map never changes; release it with shared_release().
 */
#pragma once

#include <stdint.h>

#include "ib/base/error.h"

struct name_map;

struct name_map_warning {
	unsigned line;
	char *text;
};

/* NULL only if the file cannot be read. */
struct name_map *name_map_load(const char *path, struct error *err);
struct name_map *name_map_parse(const char *text);

/* In the order of the file; NULL past the last. Of very many, the last stands for the rest. */
const struct name_map_warning *name_map_warning(const struct name_map *map, unsigned index);

/* Clean text of at most DESCRIPTION_SIZE bytes, or NULL if it has none. `map` may be NULL. */
const char *name_map_find(const struct name_map *map, uint64_t node_guid);
