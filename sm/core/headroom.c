#include "sm/core/headroom.h"

#include <glib.h>
#include <malloc.h>

enum { PIECE = 8 << 20, PIECES_MAX = 6, PAGE = 4096 };

void headroom_keep_freed(void)
{
	mallopt(M_MMAP_THRESHOLD, 2 * PIECE);
	mallopt(M_TRIM_THRESHOLD, (PIECES_MAX + 2) * PIECE);
}

void headroom_restore(size_t left)
{
	void *pieces[PIECES_MAX];
	unsigned count = 0;

	while (left && count < PIECES_MAX) {
		size_t size = MIN(left, PIECE);
		volatile char *bytes = pieces[count++] = g_malloc(size);

		for (size_t at = 0; at < size; at += PAGE)
			bytes[at] = 0;
		left -= size;
	}
	while (count)
		g_free(pieces[--count]);
}
