#include <glib.h>

#include "sm/policy/grants/grants.h"

/* The index of the last key with this base or a lower one, plus 1. */
static unsigned upper_bound(const struct key_list *list, uint16_t pkey)
{
	unsigned low = 0, high = list->count;

	while (low < high) {
		unsigned middle = (low + high) / 2;

		if (pkey_base(list->keys[middle]) <= pkey_base(pkey))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

uint16_t key_list_find(const struct key_list *list, uint16_t pkey)
{
	unsigned end = upper_bound(list, pkey);

	return end && pkey_base(list->keys[end - 1]) == pkey_base(pkey) ? list->keys[end - 1] : 0;
}

struct layout {
	const struct key_list *want;
	const uint16_t *have;
	uint16_t *table;
	unsigned capacity;
	bool *placed; /* by index in `want` */
};

/* Its index in `want` if it has no slot yet, or -1. Unless `exact`, either membership will do. */
static int find_unplaced(const struct layout *layout, uint16_t key, bool exact)
{
	const uint16_t *keys = layout->want->keys;

	for (int i = upper_bound(layout->want, key) - 1;
	     i >= 0 && pkey_base(keys[i]) == pkey_base(key); i--)
		if (!layout->placed[i] && (!exact || keys[i] == key))
			return i;
	return -1;
}

static void place(struct layout *layout, int wanted, unsigned slot)
{
	if (wanted < 0 || slot >= layout->capacity || layout->table[slot])
		return;
	layout->table[slot] = layout->want->keys[wanted];
	layout->placed[wanted] = true;
}

static void place_fixed(struct layout *layout)
{
	for (unsigned slot = 0; slot < KEYS_FIXED_MAX; slot++)
		place(layout, find_unplaced(layout, layout->want->fixed[slot], true), slot);
}

/* A key whose membership changes stays where it is too. */
static void keep_present(struct layout *layout)
{
	for (unsigned pass = 0; pass < 2; pass++)
		for (unsigned slot = 0; slot < layout->capacity; slot++)
			place(layout, find_unplaced(layout, layout->have[slot], pass == 0), slot);
}

/* Lower is better: past every key, an old hole, a slot freed just now, a slot kept for a purpose.
 */
static unsigned slot_cost(const struct layout *layout, unsigned slot, unsigned end)
{
	if (slot == 0 || (slot < KEYS_FIXED_MAX && layout->want->fixed[1]))
		return 3;
	return slot >= end ? 0 : pkey_base(layout->have[slot]) ? 2 : 1;
}

static void place_new(struct layout *layout)
{
	unsigned end = layout->capacity, next = 0, count = layout->want->count;

	while (end && !pkey_base(layout->have[end - 1]))
		end--;
	for (unsigned cost = 0; cost <= 3; cost++) {
		for (unsigned slot = 0; slot < layout->capacity; slot++) {
			while (next < count && layout->placed[next])
				next++;
			if (next == count)
				return;
			if (slot_cost(layout, slot, end) == cost)
				place(layout, next, slot);
		}
	}
}

/* Without a management key a port cannot reach the SA, so in a full table the last new key yields.
 */
static void force_management_keys(struct layout *layout)
{
	for (unsigned pass = 0; pass < 2; pass++) {
		for (unsigned slot = layout->capacity; slot--;) {
			int wanted = find_unplaced(layout, PKEY_DEFAULT, false);
			uint16_t base = pkey_base(layout->table[slot]);

			if (wanted < 0)
				return;
			if (base == PKEY_DEFAULT ||
			    (!pass && base == pkey_base(layout->have[slot])))
				continue;
			layout->table[slot] = 0;
			place(layout, wanted, slot);
		}
	}
}

struct key_layout key_list_lay(const struct key_list *want, const uint16_t *have, unsigned capacity,
			       bool in_use, uint16_t *table)
{
	g_autofree bool *placed = g_new0(bool, want->count + 1);
	struct layout layout = { want, have, table, capacity, placed };
	struct key_layout result = { .left_out = want->count };

	memset(table, 0, capacity * sizeof(*table));
	if (!in_use)
		place_fixed(&layout);
	keep_present(&layout);
	place_fixed(&layout);
	place_new(&layout);
	force_management_keys(&layout);
	for (unsigned slot = 0; slot < capacity; slot++) {
		result.left_out -= table[slot] != 0;
		result.changed |= table[slot] != (pkey_base(have[slot]) ? have[slot] : 0);
	}
	result.needs_bounce = capacity && want->index0_claimed && table[0] != want->fixed[0];
	return result;
}
