#include "tests/support/guests.h"

struct testbed *guests_bed(void)
{
	return testbed_new("fattree2:4", &(struct sim_options){ .ipoib = true, .watch = true });
}

port_id guests_add(struct testbed *bed, node_id host, uint64_t guid, bool own_lid)
{
	return sim_vport_add(bed->sim, generated_host(bed->fabric, host), guid, own_lid);
}

struct sim_port_facts guests_facts(struct testbed *bed, port_id endpoint)
{
	struct sim_port_facts facts;

	sim_port_facts(bed->sim, endpoint, &facts);
	return facts;
}

bool guests_is_up(struct testbed *bed, port_id endpoint)
{
	return guests_facts(bed, endpoint).state == PORT_ACTIVE;
}

uint16_t guests_key(struct testbed *bed, port_id endpoint, uint16_t pkey)
{
	struct sim_port_facts facts = guests_facts(bed, endpoint);

	for (unsigned at = 0; at < facts.pkey_count; at++)
		if ((facts.pkeys[at] & ~PKEY_FULL) == pkey)
			return facts.pkeys[at];
	return 0;
}

bool guests_reach(struct testbed *bed, port_id from, port_id to, uint16_t pkey)
{
	struct sim_port_facts facts = guests_facts(bed, to);
	struct sim_delivery delivery =
		sim_send_packet(bed->sim, &(struct sim_packet){ from, facts.lid, pkey, .bytes = 64,
								.to_guid = facts.port_guid });
	bool arrived = delivery.count == 1 && delivery.receivers[0] == to;

	g_free(delivery.receivers);
	return arrived;
}

struct sim_stats guests_stats(struct testbed *bed)
{
	struct sim_stats stats;

	sim_stats(bed->sim, &stats);
	return stats;
}
