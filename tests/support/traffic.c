#include "tests/support/traffic.h"

#include <check.h>
#include <errno.h>

#include "ib/base/union_find.h"
#include "ib/names.h"

/* The part of the live fabric that node 0 is in. */
typedef struct island {
	struct fabric *fabric;
	GArray *ports; /* its addressable ones */
	uint16_t pkey;
} island_t;

static struct island find_island(struct testbed *bed)
{
	struct island island = { sim_fabric(bed->sim), g_array_new(false, false, sizeof(port_id)),
				 sim_dialect(bed->sim) == DIALECT_OMNIPATH ? 0x8001 : 0xffff };
	const struct fabric *fabric = island.fabric;
	g_autofree uint32_t *parts = union_find_new(fabric->port_count);

	for (port_id port = 0; port < fabric->port_count; port++)
		if (fabric->ports[port].peer != NO_PORT)
			union_find_join(parts, end_port_of(fabric, port),
					end_port_of(fabric, fabric->ports[port].peer));
	for (port_id port = 0; port < fabric->port_count; port++)
		if (port_is_addressable(fabric, port) &&
		    union_find_root(parts, port) ==
			    union_find_root(parts, port_id_of(fabric, 0, 1)))
			g_array_append_val(island.ports, port);
	return island;
}

static void free_island(struct island *island)
{
	shared_release(island->fabric);
	g_array_unref(island->ports);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(island_t, free_island)

static port_id port_at(const struct island *island, unsigned index)
{
	return g_array_index(island->ports, port_id, index);
}

static bool is_host(const struct island *island, port_id port)
{
	return !node_is_switch(node_of(island->fabric, port));
}

static int check_links(const struct island *island, port_id end_port, struct error *err)
{
	const struct fabric *fabric = island->fabric;
	unsigned count = is_host(island, end_port) ? 1 : node_of(fabric, end_port)->port_count + 1;

	for (port_id port = end_port; port < end_port + count; port++)
		if (fabric->ports[port].peer != NO_PORT && fabric->ports[port].state != PORT_ACTIVE)
			return error_set(err, -EIO, "%s is not Active",
					 cable_name(fabric, port).text);
	return 0;
}

static int check_path(struct testbed *bed, const struct island *island, port_id from, port_id to,
		      struct error *err)
{
	struct sim_packet packet = { .from = from,
				     .to = island->fabric->ports[to].lid,
				     .pkey = is_host(island, to) ? island->pkey : 0xffff,
				     .bytes = 256,
				     .ordered = true,
				     .every_way = true };
	struct sim_delivery delivery = sim_send_packet(bed->sim, &packet);
	bool arrived = delivery.count == 1 && delivery.receivers[0] == to;

	g_free(delivery.receivers);
	return arrived ? 0 :
			 error_set(err, -EIO, "%s does not reach %s at LID %u: %s at %s",
				   port_name(island->fabric, from).text,
				   port_name(island->fabric, to).text, packet.to,
				   delivery.dropped ?: "misdelivered",
				   delivery.dropped && delivery.dropped_at != NO_PORT ?
					   port_name(island->fabric, delivery.dropped_at).text :
					   "its end");
}

int traffic_check_unicast(struct testbed *bed, struct error *err)
{
	g_auto(island_t) island = find_island(bed);
	int failure = island.ports->len ? 0 : error_set(err, -EIO, "node 0 has no link");

	for (unsigned from = 0; from < island.ports->len && !failure; from++) {
		failure = check_links(&island, port_at(&island, from), err);
		for (unsigned to = 0; to < island.ports->len && !failure; to++)
			if (from != to && is_host(&island, port_at(&island, from)))
				failure = check_path(bed, &island, port_at(&island, from),
						     port_at(&island, to), err);
	}
	return failure;
}

unsigned traffic_count_lost_pairs(struct testbed *bed)
{
	g_auto(island_t) island = find_island(bed);
	unsigned lost = 0;

	for (unsigned from = 0; from < island.ports->len; from++)
		for (unsigned to = 0; to < island.ports->len; to++)
			lost += from != to && is_host(&island, port_at(&island, from)) &&
				is_host(&island, port_at(&island, to)) &&
				check_path(bed, &island, port_at(&island, from),
					   port_at(&island, to), NULL);
	return lost;
}

static int check_broadcast_from(struct testbed *bed, const struct island *island, port_id from,
				struct error *err)
{
	const uint8_t mgid[16] = {
		0xff,	     0x12, 0x40, 0x1b, island->pkey >> 8, island->pkey & 0xff,
		[12] = 0xff, 0xff, 0xff, 0xff
	};
	struct sim_packet packet = { .from = from,
				     .to = sim_joined(bed->sim, from, mgid),
				     .pkey = island->pkey,
				     .bytes = 256 };

	if (!packet.to)
		return error_set(err, -EIO, "%s has not joined",
				 port_name(island->fabric, from).text);
	struct sim_delivery delivery = sim_send_packet(bed->sim, &packet);
	g_autofree unsigned *copies = g_new0(unsigned, island->fabric->port_count);

	for (unsigned i = 0; i < delivery.count; i++)
		copies[delivery.receivers[i]]++;
	g_free(delivery.receivers);
	for (unsigned i = 0; i < island->ports->len; i++) {
		port_id to = port_at(island, i);

		if (to != from && copies[to] != is_host(island, to))
			return error_set(err, -EIO, "%s gets %u copies of a broadcast from %s",
					 port_name(island->fabric, to).text, copies[to],
					 port_name(island->fabric, from).text);
	}
	return 0;
}

int traffic_check_broadcast(struct testbed *bed, struct error *err)
{
	g_auto(island_t) island = find_island(bed);
	int failure = 0;

	for (unsigned from = 0; from < island.ports->len && !failure; from++)
		if (is_host(&island, port_at(&island, from)))
			failure = check_broadcast_from(bed, &island, port_at(&island, from), err);
	return failure;
}

unsigned traffic_count_paths(struct testbed *bed, port_id port)
{
	struct fabric *fabric = sim_fabric(bed->sim);
	struct routes *routes = sim_routes(bed->sim);
	struct route_trace trace;
	unsigned count = 0;

	for (port_id from = 0; from < fabric->port_count; from++) {
		for (port_id to = 0;
		     to < fabric->port_count && !node_is_switch(node_of(fabric, from)); to++) {
			if (node_is_switch(node_of(fabric, to)) ||
			    !port_is_addressable(fabric, to) ||
			    !routes_trace(routes, fabric, from, fabric->ports[to].lid, &trace))
				continue;
			for (unsigned hop = 0; hop < trace.count; hop++)
				count += trace.exits[hop] == port ||
					 trace.exits[hop] == fabric->ports[port].peer;
		}
	}
	shared_release(routes);
	shared_release(fabric);
	return count;
}

uint64_t traffic_count_sets(struct testbed *bed, uint16_t attribute)
{
	struct sim_stats stats;

	sim_stats(bed->sim, &stats);
	return stats.sets[attribute];
}

void traffic_assert_sound(struct testbed_daemon *daemon)
{
	struct error err = { "it did not settle" };
	struct sim_stats stats;
	bool sound = testbed_settle(daemon->bed) && !traffic_check_unicast(daemon->bed, &err);
	g_autofree char *events = testbed_events(daemon);

	sim_stats(daemon->bed->sim, &stats);
	if (!sound || stats.credit_loops)
		fputs(events, stderr);
	ck_assert_msg(sound, "%s", err.text);
	ck_assert_msg(!stats.credit_loops, "%s", stats.first_loop);
	ck_assert_msg(!stats.unsafe_choices, "%s", stats.first_unsafe);
}

bool traffic_reaches(struct testbed *bed, node_id from, node_id to, uint16_t pkey)
{
	struct sim_port_facts facts;

	sim_port_facts(bed->sim, port_id_of(bed->fabric, to, 1), &facts);
	struct sim_packet packet = { port_id_of(bed->fabric, from, 1), facts.lid, pkey,
				     .bytes = 64 };
	struct sim_delivery delivery = sim_send_packet(bed->sim, &packet);

	g_free(delivery.receivers);
	return delivery.count;
}
