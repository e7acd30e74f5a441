#include "ib/lanes.h"

#include <glib.h>

const struct lanes *lanes_where(uint32_t port_count, lanes_test *splits, const void *context)
{
	g_autofree struct lanes *lanes = g_malloc(sizeof(*lanes) + port_count);
	bool any = false;

	shared_init(lanes, g_free);
	lanes->port_count = port_count;
	for (port_id port = 0; port < port_count; port++)
		any |= lanes->split[port] = splits(context, port);
	return any ? g_steal_pointer(&lanes) : NULL;
}

static bool either_splits(const void *context, port_id port)
{
	const struct lanes *const *pair = context;

	return lanes_split(pair[0], port) || lanes_split(pair[1], port);
}

const struct lanes *lanes_join(const struct lanes *a, const struct lanes *b)
{
	const struct lanes *pair[] = { a, b };

	if (lanes_cover(a, b))
		return shared_hold(a);
	if (lanes_cover(b, a))
		return shared_hold(b);
	return lanes_where(MAX(a->port_count, b->port_count), either_splits, pair);
}

static bool may_split(const void *context, port_id port)
{
	const struct fabric *fabric = context;

	return port_joins_switches(fabric, port) && fabric->ports[port].vls != 1;
}

const struct lanes *lanes_everywhere(const struct fabric *fabric)
{
	return lanes_where(fabric->port_count, may_split, fabric);
}

bool lanes_cover(const struct lanes *a, const struct lanes *b)
{
	for (port_id port = 0; b && a != b && port < b->port_count; port++)
		if (b->split[port] && !lanes_split(a, port))
			return false;
	return true;
}

void lanes_assign(const struct lanes **place, const struct lanes *lanes)
{
	const struct lanes *old = *place;

	*place = shared_hold(lanes);
	shared_release(old);
}

unsigned lanes_of_turn(const struct lanes *lanes, const struct fabric *fabric, port_id in,
		       port_id out)
{
	return lanes_split(lanes, out) && port_joins_switches(fabric, in);
}
