/*
 * The SMPs that a cut costs on a complete fat tree, with adaptive routes and with static ones:
 * until a job's packets arrive again by every way, until those that keep their order do too, and in
 * all. An argument names another fat tree.
 */
#include "ib/names.h"
#include "tests/support/testbed.h"

/* A delay, so that replies come a window at a time, and the count can stop between two. */
enum { DELAY = 20, PAIRS_MAX = 12000 };

struct cost {
	uint64_t jobs, ordered, all;
};

static uint64_t smps_of(struct testbed *bed)
{
	struct sim_stats stats;

	sim_stats(bed->sim, &stats);
	return stats.smps;
}

static void add_pair(GArray *packets, const struct fabric *live, node_id from, node_id to)
{
	struct sim_packet packet = { port_id_of(live, from, 1), port_of(live, to, 1)->lid,
				     .pkey = PKEY_DEFAULT };

	g_array_append_val(packets, packet);
}

/* To each host below the cable from all over the fabric, and from one of those to every host. */
static GArray *pairs_across(struct testbed *bed, port_id uplink)
{
	struct fabric *live = sim_fabric(bed->sim);
	struct routes *routes = sim_routes(bed->sim);
	const struct port *above = &live->ports[live->ports[uplink].peer];
	g_autoptr(GArray) below = g_array_new(false, false, sizeof(node_id));
	GArray *packets = g_array_new(false, false, sizeof(struct sim_packet));
	node_id hosts = fabric_size(live).host_ports;

	for (node_id host = 0; host < hosts; host++)
		if (routes_port(routes, above->node, port_of(live, host, 1)->lid) == above->number)
			g_array_append_val(below, host);
	for (node_id host = 0; host < hosts; host++) {
		add_pair(packets, live, g_array_index(below, node_id, 0), host);
		for (unsigned i = 0;
		     host % (hosts * below->len / PAIRS_MAX + 1) == 0 && i < below->len; i++)
			add_pair(packets, live, host, g_array_index(below, node_id, i));
	}
	shared_release(routes);
	shared_release(live);
	return packets;
}

static bool arrives(struct sim *sim, const struct sim_packet *packet)
{
	struct sim_delivery delivery = sim_send_packet(sim, packet);

	g_free(delivery.receivers);
	return delivery.count;
}

static uint64_t await_delivery(struct testbed *bed, const GArray *packets, bool ordered)
{
	for (unsigned i = 0; i < packets->len; i++) {
		struct sim_packet packet = g_array_index(packets, struct sim_packet, i);

		packet.ordered = ordered;
		packet.every_way = !ordered;
		if (!testbed_run_until(bed, arrives(bed->sim, &packet), SECONDS(9)))
			g_error("the paths were not repaired");
	}
	return smps_of(bed);
}

static struct cost cut(struct testbed *bed, port_id uplink)
{
	g_autoptr(GArray) packets = pairs_across(bed, uplink);
	struct cost cost;

	sim_reset_stats(bed->sim);
	sim_cut(bed->sim, uplink);
	cost.jobs = await_delivery(bed, packets, false);
	cost.ordered = await_delivery(bed, packets, true);
	testbed_run_for(bed, SECONDS(10));
	cost.all = smps_of(bed);
	return cost;
}

static port_id last_port(const struct fabric *fabric, port_id port)
{
	return node_of(fabric, port)->first_port + node_of(fabric, port)->port_count;
}

/* A cable above a leaf, and if there is a third level, one above that in another pod. */
static unsigned measure(const char *topology, bool adaptive, struct cost costs[2])
{
	g_autofree char *policy =
		g_strdup_printf("pm: {enabled: false}\nsweep: {interval: 1h}\nrouting: {rebalance: "
				"false, adaptive: %s}\n",
				adaptive ? "true" : "false");
	struct testbed *bed = testbed_new(topology, NULL);
	const struct fabric *fabric = bed->fabric;
	node_id hosts = fabric_size(fabric).host_ports;
	port_id high = fabric->ports[last_port(fabric, port_of(fabric, hosts / 4, 1)->peer)].peer;
	const port_id cables[] = { last_port(fabric, port_of(fabric, hosts / 2, 1)->peer),
				   last_port(fabric, high) };
	unsigned count = g_str_has_prefix(topology, "fattree3") ? 2 : 1;

	testbed_start(bed, &(struct testbed_options){ .policy = policy });
	if (!testbed_settle(bed))
		g_error("the fabric did not come up");
	printf("%s, %u hosts: bring-up %" G_GUINT64_FORMAT " SMPs\n",
	       adaptive ? "adaptive" : "static", hosts, smps_of(bed));
	sim_set_noise(bed->sim, NO_NODE, &(struct sim_noise){ .delay = DELAY });
	for (unsigned i = 0; i < count; i++) {
		costs[i] = cut(bed, cables[i]);
		printf("  %s: jobs' packets arrive after %" G_GUINT64_FORMAT
		       " SMPs, ordered ones after %" G_GUINT64_FORMAT "; %" G_GUINT64_FORMAT
		       " in all\n",
		       cable_name(fabric, cables[i]).text, costs[i].jobs, costs[i].ordered,
		       costs[i].all);
	}
	testbed_free(bed);
	return count;
}

int main(int argc, char **argv)
{
	const char *topology = argc > 1 ? argv[1] : "fattree3:36";
	struct cost fixed[2], adaptive[2];

	setlinebuf(stdout);
	measure(topology, false, fixed);
	for (unsigned i = 0, count = measure(topology, true, adaptive); i < count; i++)
		printf("cut %u, adaptive against static: %.2fx until jobs' packets arrive, %.2fx "
		       "in all\n",
		       i + 1, (double)adaptive[i].jobs / (double)fixed[i].jobs,
		       (double)adaptive[i].all / (double)fixed[i].all);
	return 0;
}
