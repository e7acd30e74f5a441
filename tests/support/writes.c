#include "tests/support/writes.h"

#include "ib/port_groups.h"

enum { ADAPTIVE_BLOCK = 16, GROUPS_PER_BLOCK = 2 };

static bool block_differs(const struct routes *old, const struct routes *now, node_id node,
			  lid_t first, lid_t end)
{
	for (lid_t lid = first; old->lft[node] != now->lft[node] && lid < end; lid++)
		if (routes_port(old, node, lid) != routes_port(now, node, lid))
			return true;
	return false;
}

unsigned writes_between(const struct routes *old, const struct routes *now, bool adaptive)
{
	unsigned size = adaptive ? ADAPTIVE_BLOCK : LFT_BLOCK, count = 0;
	lid_t end = now->top + 1;

	for (node_id node = 0; node < now->node_count; node++) {
		lid_t regrouped =
			adaptive ? routes_next_group_of_difference(old, now, node, 0, end) : end;

		for (lid_t first = 0; now->lft[node] && first < end; first += size) {
			bool regroups = regrouped < end && regrouped < first + size;

			count += regroups || block_differs(old, now, node, first, first + size);
			if (regroups)
				regrouped = routes_next_group_of_difference(old, now, node,
									    first + size, end);
		}
		for (unsigned group = 1;
		     adaptive && (group = routes_next_group_difference(old, now, node, group));
		     group = (group / GROUPS_PER_BLOCK + 1) * GROUPS_PER_BLOCK)
			count++;
	}
	return count;
}

unsigned writes_of_waves(const struct routes *have, const struct waves *waves, unsigned count,
			 bool adaptive)
{
	unsigned writes = 0;

	for (unsigned i = 0; i < count; i++)
		writes += writes_between(i ? waves->wave[i - 1].routes : have,
					 waves->wave[i].routes, adaptive);
	return writes;
}
