/*
 * name_map: the names that a site gives its nodes, from a node-name-map file. Each line holds a
 * node GUID and a name in double quotes. A map never changes; release it with shared_release().
 */
#pragma once

#include <stdint.h>

#include "ib/base/error.h"

struct name_map;

/* NULL if the file cannot be read or a line is at fault; `err` then says "FILE:LINE: ...". */
struct name_map *name_map_load(const char *path, struct error *err);
/* The same from memory. `path` names it in messages. */
struct name_map *name_map_parse(const char *text, const char *path, struct error *err);

/* Clean text of at most DESCRIPTION_SIZE bytes, or NULL if it has none. `map` may be NULL. */
const char *name_map_find(const struct name_map *map, uint64_t node_guid);
