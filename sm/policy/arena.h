/* arena: the strings and lists of one policy, freed together. Release it with shared_release(). */
#pragma once

#include <stddef.h>

struct arena *arena_new(void);
/* Zeroed. */
void *arena_alloc(struct arena *arena, size_t size);
const char *arena_string(struct arena *arena, const char *text);
