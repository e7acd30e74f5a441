/* arena: the strings and lists of one policy, freed together. Release it with shared_release(). */
#pragma once

#include <stddef.h>

struct arena *arena_new(void);
/* `other` then lives at least as long. */
void arena_keep(struct arena *arena, const struct arena *other);
/* Zeroed. */
void *arena_alloc(struct arena *arena, size_t size);
const char *arena_string(struct arena *arena, const char *text);
