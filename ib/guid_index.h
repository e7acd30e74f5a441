/*
 * guid_index: GUID to array index. Unlike a GHashTable it is one block of memory, so that
 * snapshots share it until it changes.
 */
#pragma once

#include <stdint.h>

struct guid_index;

/* UINT32_MAX if it is not there. A NULL index is empty. */
uint32_t guid_index_find(const struct guid_index *index, uint64_t guid);
/* Copies the index first if it is shared. A value of UINT32_MAX removes the GUID. */
void guid_index_set(struct guid_index **index, uint64_t guid, uint32_t value);
