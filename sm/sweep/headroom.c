#include "sm/sweep/headroom.h"

#include <malloc.h>

enum {
	MEBIBYTE = 1 << 20,
	PIECE = 8 * MEBIBYTE,
	PIECES_MAX = 6,
	PAGE = 4096,
	/* Of the model, the routers' graph and the verifier's chart together. */
	BYTES_PER_PORT = 160,
};

void headroom_keep_freed(void)
{
	mallopt(M_MMAP_THRESHOLD, 2 * PIECE);
	mallopt(M_TRIM_THRESHOLD, (PIECES_MAX + 2) * PIECE);
}

void headroom_restore(const struct sweep *sweep)
{
	size_t left = (size_t)sweep->fabric->port_count * BYTES_PER_PORT;
	void *pieces[PIECES_MAX];
	unsigned count = 0;

	/* A cut changes up to half of the tables. */
	for (node_id node = 0; node < sweep->have->node_count; node++)
		left += sweep->have->lft[node] ? sweep->have->top / 2 : 0;
	while (left && count < PIECES_MAX) {
		size_t size = MIN(left, PIECE);
		volatile uint8_t *bytes = pieces[count++] = g_malloc(size);

		for (size_t at = 0; at < size; at += PAGE)
			bytes[at] = 0;
		left -= size;
	}
	while (count)
		g_free(pieces[--count]);
}
