/* What sums up a whole image, group or virtual fabric. */
#include "sm/core/peers.h"
#include "sm/pm/pa/query.h"

struct spread {
	uint64_t total;
	uint32_t least, most;
};

struct usage {
	unsigned ports, silent; /* those that answered, and the others */
	struct spread mbps, kpps;
	uint32_t buckets[PA_UTILIZATION_BUCKETS];
};

/* The ports whose neighbours are in the group too, or those whose neighbours are not. */
struct side {
	unsigned ports;
	struct usage sent, received;
	struct spread link_mbps;
	struct pa_scores most;
	uint32_t buckets[PA_CATEGORY_BUCKETS][PA_CATEGORY_COUNT];
};

static void add_to_spread(struct spread *spread, uint32_t value, bool first)
{
	spread->total += value;
	spread->least = first ? value : MIN(spread->least, value);
	spread->most = MAX(spread->most, value);
}

static void raise_scores(struct pa_scores *scores, const struct pa_scores *other)
{
	for (enum pa_score score = 0; score < PA_SCORE_COUNT; score++)
		scores->of[score] = MAX(scores->of[score], other->of[score]);
}

/* Adds what a port sent, and raises each of `worst` to the port's own score. */
static void add_port(struct usage *usage, const struct pa_query *query, port_id port,
		     struct pa_scores *worst)
{
	const struct port_reading *reading = &query->image->readings->ports[port];
	struct pa_scores scores;

	if (!reading->polled || reading->misses) {
		usage->silent++;
		return;
	}
	scores = pa_score(query, port, query->virtual_fabric);
	add_to_spread(&usage->mbps, scores.of[PA_SENT_MBPS], !usage->ports);
	add_to_spread(&usage->kpps, scores.of[PA_SENT_KPPS], !usage->ports);
	usage->buckets[MIN(scores.of[PA_UTILIZATION] * PA_UTILIZATION_BUCKETS / 1000,
			   PA_UTILIZATION_BUCKETS - 1)]++;
	usage->ports++;
	raise_scores(worst, &scores);
}

static void add_to_categories(struct side *side, const struct pa_scores *scores)
{
	raise_scores(&side->most, scores);
	for (enum pa_score category = 0; category < PA_CATEGORY_COUNT; category++) {
		uint32_t threshold = pa_threshold(category);

		side->buckets[MIN(scores->of[category], threshold) * (PA_CATEGORY_BUCKETS - 1) /
			      threshold][category]++;
	}
}

static void sum_ports(const struct pa_query *query, struct side *inner, struct side *outer)
{
	for (port_id id = 0; id < query->fabric->port_count; id++) {
		const struct port *port = &query->fabric->ports[id];
		struct pa_scores worst = { 0 };
		struct side *side;

		if (!pa_group_holds(query, id))
			continue;
		side = port->peer == NO_PORT || pa_group_holds(query, port->peer) ? inner : outer;
		add_to_spread(&side->link_mbps, rate_mbps(port->rate), !side->ports);
		side->ports++;
		add_port(&side->sent, query, id, &worst);
		if (side == outer && outer != inner)
			add_port(&side->received, query, port->peer, &worst);
		add_to_categories(side, &worst);
	}
}

static void write_spread(uint8_t *block, uint32_t field, const struct spread *spread,
			 unsigned count)
{
	field_put(block, field, count ? spread->total / count : 0);
	field_put(block, field_at(field, 1), spread->least);
	field_put(block, field_at(field, 2), spread->most);
}

static void write_usage(uint8_t *block, const struct usage *usage)
{
	field_put(block, PA_TOTAL_MBPS, usage->mbps.total);
	field_put(block, PA_TOTAL_KPPS, usage->kpps.total);
	write_spread(block, PA_MBPS, &usage->mbps, usage->ports);
	write_spread(block, PA_KPPS, &usage->kpps, usage->ports);
	field_put(block, PA_SILENT_PORTS, MIN(usage->silent, UINT16_MAX));
	field_put(block, PA_BUCKET_COUNT, PA_UTILIZATION_BUCKETS);
	for (unsigned i = 0; i < PA_UTILIZATION_BUCKETS; i++)
		field_put(block, field_at(PA_BUCKETS, i), usage->buckets[i]);
}

static void write_categories(uint8_t *block, const struct side *side)
{
	field_put(block, PA_MOST_UTILIZATION, side->most.of[PA_UTILIZATION]);
	field_put(block, PA_MOST_DISCARDS, side->most.of[PA_DISCARDS]);
	for (enum pa_score category = 0; category < PA_CATEGORY_COUNT; category++) {
		field_put(block, field_at(PA_CATEGORY_MOST, category), side->most.of[category]);
		for (unsigned i = 0; i < PA_CATEGORY_BUCKETS; i++)
			field_put(block,
				  field_at(PA_CATEGORY_PORTS, i * PA_CATEGORY_COUNT + category),
				  side->buckets[i][category]);
	}
}

static void write_rates(uint8_t *record, uint32_t rates, uint32_t mbps, const struct side *side)
{
	if (!side->ports)
		return;
	field_put(record, rates, pa_rate_code(side->link_mbps.most));
	field_put(record, field_at(rates, 1), pa_rate_code(side->link_mbps.least));
	field_put(record, mbps, side->link_mbps.most / 8);
}

uint16_t pa_group_info(struct pa_query *query)
{
	struct side inner = { 0 }, outer = { 0 };
	uint8_t *record = pa_add_record(query);

	sum_ports(query, &inner, &outer);
	pa_write_name(record, query->group.name);
	image_write_id(query->image, record + PA_GROUP_IMAGE_AT);
	field_put(record, PA_GROUP_INNER_PORTS, inner.ports);
	field_put(record, PA_GROUP_OUTER_PORTS, outer.ports);
	write_usage(record + PA_GROUP_INNER_AT, &inner.sent);
	write_usage(record + PA_GROUP_SENT_AT, &outer.sent);
	write_usage(record + PA_GROUP_RECEIVED_AT, &outer.received);
	write_categories(record + PA_GROUP_INNER_CATEGORIES_AT, &inner);
	write_categories(record + PA_GROUP_OUTER_CATEGORIES_AT, &outer);
	write_rates(record, PA_GROUP_INNER_RATES, PA_GROUP_INNER_MBPS, &inner);
	write_rates(record, PA_GROUP_OUTER_RATES, PA_GROUP_OUTER_MBPS, &outer);
	return 0;
}

uint16_t pa_vf_info(struct pa_query *query)
{
	uint8_t *record = pa_add_record(query);
	struct side all = { 0 };

	sum_ports(query, &all, &all);
	pa_write_name(record, query->group.name);
	image_write_id(query->image, record + PA_VF_IMAGE_AT);
	field_put(record, PA_VF_PORTS, all.ports);
	write_usage(record + PA_VF_UTILIZATION_AT, &all.sent);
	write_categories(record + PA_VF_CATEGORIES_AT, &all);
	write_rates(record, PA_VF_RATES, PA_VF_MBPS, &all);
	return 0;
}

static void write_managers(const struct pa_query *query, uint8_t *record)
{
	const struct peers *peers = slot_hold(&query->state->subnet->peers);
	const struct fabric *fabric = query->fabric;
	unsigned count = 0;

	for (unsigned i = 0; peers && i < peers->count; i++) {
		const struct sm_info *info = &peers->managers[i];
		port_id port = fabric_find_port(fabric, info->port_guid);
		uint8_t *entry;

		if (port == NO_PORT || count++ >= PA_MANAGERS_MAX)
			continue;
		entry = record + PA_INFO_MANAGERS_AT + (count - 1) * PA_MANAGER_SIZE;
		field_put(entry, PA_MANAGER_LID, fabric->ports[port].lid);
		field_put(entry, PA_MANAGER_PRIORITY, info->priority);
		field_put(entry, PA_MANAGER_STATE, info->state);
		field_put(entry, PA_MANAGER_PORT, fabric->ports[port].number);
		field_put(entry, PA_MANAGER_GUID, info->port_guid);
		pa_write_name(entry + PA_MANAGER_NAME_AT, node_of(fabric, port)->description);
	}
	field_put(record, PA_INFO_MANAGERS, count);
	shared_release(peers);
}

uint16_t pa_image_info(struct pa_query *query)
{
	unsigned switch_ports = 0, silent_nodes = 0, silent_ports = 0, cleared = 0;
	const struct readings *readings = query->image->readings;
	const struct fabric *fabric = query->fabric;
	struct fabric_size size = fabric_size(fabric);
	uint8_t *record = pa_add_record(query);
	node_id counted = NO_NODE;

	for (port_id id = 0; id < fabric->port_count; id++) {
		const struct port *port = &fabric->ports[id];

		switch_ports += node_is_switch(node_of(fabric, id)) && port->peer != NO_PORT;
		cleared += readings->ports[id].cleared;
		if (!readings->ports[id].misses)
			continue;
		silent_ports++;
		silent_nodes += port->node != counted;
		counted = port->node;
	}
	image_write_id(query->image, record);
	field_put(record, PA_INFO_START, readings->time / SECONDS(1));
	field_put(record, PA_INFO_DURATION, MIN(readings->duration, UINT32_MAX));
	field_put(record, PA_INFO_INTERVAL, (readings->interval + SECONDS(1) / 2) / SECONDS(1));
	field_put(record, PA_INFO_HOST_PORTS, size.host_ports);
	field_put(record, PA_INFO_SWITCHES, size.switches);
	field_put(record, PA_INFO_SWITCH_PORTS, switch_ports + size.switches);
	field_put(record, PA_INFO_LINKS, size.cables);
	field_put(record, PA_INFO_SILENT_NODES, silent_nodes);
	field_put(record, PA_INFO_SILENT_PORTS, silent_ports);
	field_put(record, PA_INFO_CLEARED_PORTS, cleared);
	write_managers(query, record);
	return 0;
}
