#include <glib.h>

#include "ib/base/shared.h"
#include "sm/policy/arena.h"

struct arena {
	struct shared shared;
	GPtrArray *blocks;
	GStringChunk *strings;
	GSList *kept;
};

static void arena_destroy(void *object)
{
	struct arena *arena = object;

	g_ptr_array_unref(arena->blocks);
	g_string_chunk_free(arena->strings);
	g_slist_free_full(arena->kept, (GDestroyNotify)shared_release);
	g_free(arena);
}

struct arena *arena_new(void)
{
	struct arena *arena = g_new0(struct arena, 1);

	shared_init(arena, arena_destroy);
	arena->blocks = g_ptr_array_new_with_free_func(g_free);
	arena->strings = g_string_chunk_new(1024);
	return arena;
}

void arena_keep(struct arena *arena, const struct arena *other)
{
	arena->kept = g_slist_prepend(arena->kept, shared_hold(other));
}

void *arena_alloc(struct arena *arena, size_t size)
{
	void *block = g_malloc0(size);

	g_ptr_array_add(arena->blocks, block);
	return block;
}

const char *arena_string(struct arena *arena, const char *text)
{
	return g_string_chunk_insert_const(arena->strings, text);
}
