#include "sm/pm/outage.h"

/* A boot may drop the link several times: in the firmware, the boot ROM and the driver. */
enum { BOOT_DOWNS_MAX = 8, UNSEEN_BOOT_DOWNS_MAX = 2 };

struct end {
	const struct port_reading *before, *after;
	uint64_t downs;
};

/* `was_out`: the last poll saw the link down, and not just its counters afterwards. */
static bool was_reset(const struct end *end, const struct end *other, bool was_out)
{
	/* An idle port has no counter that could fall, but it cannot have missed the loss. */
	bool forgot = end->after->never_down && (was_out || other->downs <= UNSEEN_BOOT_DOWNS_MAX);
	bool is_new = !end->before || !end->before->counters;

	/* When a tool clears the counters, both ends still count as many losses. */
	return (end->after->cleared || forgot || is_new) && (was_out || end->downs < other->downs);
}

enum outage outage_judge(const struct readings *before, const struct readings *after, port_id port,
			 uint64_t downs)
{
	const struct fabric *fabric = after->fabric;
	port_id peer = fabric->ports[port].peer;
	struct end near = { readings_find(before, fabric, port), &after->ports[port], downs };
	bool was_out = !near.before->polled ||
		       before->fabric->ports[near.before - before->ports].peer == NO_PORT;

	if (downs > BOOT_DOWNS_MAX)
		return OUTAGE_NO_RESET;
	if (peer == NO_PORT || !after->ports[peer].polled || after->ports[peer].misses)
		return downs ? OUTAGE_UNDECIDED : OUTAGE_NO_RESET;

	struct end far = { readings_find(before, fabric, peer), &after->ports[peer], 0 };

	far.downs = reading_rise(far.before, far.after, COUNTER_LINK_DOWNED);
	was_out |= downs && far.before && (!far.before->polled || far.before->misses);
	return was_reset(&near, &far, was_out) || was_reset(&far, &near, was_out) ? OUTAGE_RESET :
										    OUTAGE_NO_RESET;
}
