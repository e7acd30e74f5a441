/* The commands that tell what the fabric holds, and what was done to it. */
#include <infiniband/umad_sm.h>
#include <inttypes.h>

#include "hw/sim/server/control.h"
#include "hw/sim/server/hosts.h"
#include "ib/attr_opa.h"
#include "ib/attr_vport.h"
#include "ib/names.h"
#include "ib/topology/topology.h"

enum { REFUSALS_LISTED = 32 };

static const char *const states[] = { "unknown", "down", "init", "armed", "active" };

static json_t *count(uint64_t value)
{
	return json_integer((json_int_t)MIN(value, INT64_MAX));
}

static json_t *hex(uint64_t value, int digits)
{
	return json_sprintf("0x%0*" PRIx64, digits, value);
}

static json_t *text_or_null(const char *text)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);

	return text[0] ? json_string(valid) : json_null();
}

static json_t *name_of(const struct fabric *fabric, port_id port)
{
	if (is_vport(port))
		return json_sprintf("%s/%u", port_name(fabric, endpoint_host(port)).text,
				    endpoint_index(port));
	return port == NO_PORT ? json_null() : json_string(port_name(fabric, port).text);
}

static json_t *by_attribute(const uint64_t counts[SIM_ATTRIBUTES])
{
	json_t *object = json_object();

	for (unsigned id = 0; id < SIM_ATTRIBUTES; id++) {
		char key[8];
		unsigned vendor = id % 256 | 0xff00;
		bool is_vendors = id >= 256 || (vendor >= ATTR_VIRTUALIZATION_INFO &&
						vendor <= ATTR_VPORT_PKEY_TABLE);

		snprintf(key, sizeof(key), "0x%04x", is_vendors ? vendor : id);
		if (counts[id])
			json_object_set_new(object, key, count(counts[id]));
	}
	return object;
}

static json_t *stats(struct order *order)
{
	struct sim_stats now;

	sim_stats(order->sim, &now);
	return json_pack("{so so so so so so so so so so}", "smps", count(now.smps), "refused",
			 count(now.refused), "pma_requests", count(now.pma_requests),
			 "congestion_sets", count(now.congestion_sets), "traps", count(now.traps),
			 "joins", count(now.joins), "lost", count(now.lost), "undeliverable",
			 count(now.undeliverable), "gets", by_attribute(now.gets), "sets",
			 by_attribute(now.sets));
}

static json_t *refusals(struct order *order)
{
	json_t *reasons = json_object(), *latest = json_array();
	char texts[REFUSALS_LISTED][SIM_TEXT_SIZE];
	size_t listed = sim_refusals(order->sim, texts, REFUSALS_LISTED);
	struct sim_stats now;

	sim_stats(order->sim, &now);
	for (int i = 0; i < SIM_REFUSAL_COUNT; i++)
		json_object_set_new(reasons, sim_refusal_name(i), count(now.refused_for[i]));
	for (size_t i = 0; i < listed; i++)
		json_array_append_new(latest, text_or_null(texts[i]));
	return json_pack("{so so so}", "refused", count(now.refused), "reasons", reasons, "latest",
			 latest);
}

static json_t *verdict(struct order *order)
{
	struct error loop = { "" };
	bool looped = sim_has_credit_loop(order->sim, &loop);
	struct sim_stats now;

	sim_stats(order->sim, &now);
	return json_pack("{sb so so so so so so}", "ok",
			 !looped && !now.credit_loops && !now.unsafe_choices, "watched_writes",
			 count(now.watched_writes), "credit_loops", count(now.credit_loops),
			 "first_loop", text_or_null(now.first_loop), "loop_now",
			 text_or_null(looped ? loop.text : ""), "unsafe_choices",
			 count(now.unsafe_choices), "first_unsafe", text_or_null(now.first_unsafe));
}

static json_t *links(struct order *order)
{
	struct fabric *fabric = sim_fabric(order->sim);
	struct fabric_size size = fabric_size(fabric);
	json_int_t active = 0;

	for (port_id id = 0; id < fabric->port_count; id++) {
		const struct port *port = &fabric->ports[id];

		active += port->peer < id && port->state == PORT_ACTIVE &&
			  fabric->ports[port->peer].state == PORT_ACTIVE;
	}
	shared_release(fabric);
	return json_pack("{sI sI sI sI sI}", "switches", (json_int_t)size.switches, "host_ports",
			 (json_int_t)size.host_ports, "aggregation_nodes",
			 (json_int_t)size.aggregation_nodes, "links", (json_int_t)size.cables,
			 "active", active);
}

static json_t *counters(struct order *order)
{
	json_t *object = json_object();

	for (int i = 0; i < COUNTER_COUNT; i++)
		json_object_set_new(object, counter_name(i),
				    count(sim_counter(order->sim, order->arguments[0].port, i)));
	return object;
}

/* In hex, as on the wire. NULL if the device would refuse. */
static json_t *read_attribute(struct sim *sim, port_id port, uint16_t id, uint32_t modifier)
{
	uint8_t data[SIM_ATTRIBUTE_MAX];
	int length = sim_read(sim, port, id, modifier, data);
	g_autoptr(GString) text = g_string_new(NULL);

	for (int i = 0; i < length; i++)
		g_string_append_printf(text, "%02x", data[i]);
	return length < 0 ? NULL : json_string(text->str);
}

static json_t *attribute(struct order *order)
{
	const union argument *given = order->arguments;
	json_t *data = read_attribute(order->sim, given[0].port, given[1].number, given[2].number);

	if (!data)
		return order_refuse(order, "%s has no such attribute, or refuses that modifier",
				    port_name(order->now, given[0].port).text);
	return json_pack("{so}", "data", data);
}

json_t *order_describe(struct order *order, port_id endpoint)
{
	json_t *pkeys = json_object();
	struct sim_port_facts facts;

	sim_port_facts(order->sim, endpoint, &facts);
	for (unsigned i = 0; i < facts.pkey_count; i++) {
		char index[12];

		snprintf(index, sizeof(index), "%u", i);
		if (facts.pkeys[i] & ~PKEY_FULL)
			json_object_set_new(pkeys, index, hex(facts.pkeys[i], 4));
	}
	return json_pack("{ss so si si si so so so}", "state",
			 states[facts.state <= PORT_ACTIVE ? facts.state : 0], "guid",
			 hex(facts.port_guid, 16), "lid", (int)facts.lid, "lmc", facts.lmc,
			 "sm_lid", (int)facts.sm_lid, "gid_prefix", hex(facts.gid_prefix, 16),
			 "capabilities", hex(facts.capabilities, 8), "pkeys", pkeys);
}

static json_t *describe_port(struct order *order, port_id id)
{
	const struct port *port = &order->now->ports[id];
	uint32_t one_port = sim_dialect(order->sim) == DIALECT_OMNIPATH ? 1 << OPA_COUNT_SHIFT : 0;
	json_t *object = json_pack(
		"{si ss si so ss si si}", "port", port->number, "state",
		states[port->state <= PORT_ACTIVE ? port->state : 0], "physical_state",
		port->physical_state, "peer", name_of(order->now, port->peer), "rate",
		rate_name(port->rate).text, "mtu", (int)mtu_bytes(port->mtu), "vls", port->vls);

	if (end_port_of(order->now, id) == id)
		json_object_update_new(object, order_describe(order, id));
	json_object_set_new(
		object, "port_info",
		read_attribute(order->sim, id, UMAD_SM_ATTR_PORT_INFO, one_port | port->number));
	return object;
}

static json_t *show(struct order *order)
{
	const struct node *node = &order->now->nodes[order->arguments[0].node];
	port_id first = node->first_port + !node_is_switch(node);
	json_t *ports = json_array();

	for (port_id id = first; id <= node->first_port + node->port_count; id++)
		json_array_append_new(ports, describe_port(order, id));
	return json_pack(
		"{ss so sb so* so* so}", "name", node->description, "guid", hex(node->guid, 16),
		"on", !node->absent, "node_info",
		read_attribute(order->sim, first, UMAD_SM_ATTR_NODE_INFO, 0), "switch_info",
		read_attribute(order->sim, first, UMAD_SM_ATTR_SWITCH_INFO, 0), "ports", ports);
}

static json_t *joined(struct order *order)
{
	lid_t mlid = sim_joined(order->sim, order->arguments[0].port, order->arguments[1].gid);

	return json_pack("{so}", "mlid", mlid ? count(mlid) : json_null());
}

json_t *order_send(struct order *order, const struct sim_packet *packet)
{
	struct sim_delivery delivery = sim_send_packet(order->sim, packet);
	json_t *receivers = json_array();

	for (unsigned i = 0; i < delivery.count; i++)
		json_array_append_new(receivers, name_of(order->now, delivery.receivers[i]));
	g_free(delivery.receivers);
	return json_pack("{sb so ss? so}", "ok", delivery.count && !delivery.dropped, "receivers",
			 receivers, "dropped", delivery.dropped, "dropped_at",
			 name_of(order->now, delivery.dropped ? delivery.dropped_at : NO_PORT));
}

static json_t *send_packet(struct order *order)
{
	const union argument *given = order->arguments;
	struct sim_packet packet = {
		.from = given[0].port,
		.to = given[1].number,
		.pkey = order_pkey(order, given[0].port, 2),
		.sl = given[3].number,
		.bytes = order->count > 4 ? given[4].number : DEFAULT_PACKET_BYTES,
	};

	return order_send(order, &packet);
}

static json_t *topology(struct order *order)
{
	struct fabric *fabric = sim_fabric(order->sim);
	char *text = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&text, &size);
	json_t *result;

	if (!out)
		g_error("out of memory");
	topology_write(fabric, out);
	fclose(out);
	result = json_stringn(text, size);
	free(text);
	shared_release(fabric);
	return result;
}

json_t *order_host(struct order *order, node_id node)
{
	const char *root = hosts_refresh(order->control->hosts, node);
	g_autofree char *escaped = root ? g_uri_escape_string(root, "/", true) : NULL;

	if (!root)
		return order_refuse(order,
				    "the simulator cannot write the files of that host beside its "
				    "socket. See that there is room there");
	return json_pack("{sI ss}", "node", (json_int_t)node, "root", escaped);
}

static json_t *host(struct order *order)
{
	return order_host(order, order->arguments[0].node);
}

const struct sim_command sim_report_commands[] = {
	{ "links", "", "Count the links that are up, and those that are Active.", links },
	{ "stats", "", "Count the MADs that devices have seen.", stats },
	{ "refusals", "", "Count the SMPs that devices refused, and list the latest.", refusals },
	{ "verdict", "", "Fail if there is a credit loop, or the watch saw one.", verdict },
	{ "show", "NODE", "Dump what a device holds.", show },
	{ "attribute", "PORT ATTRIBUTE [MODIFIER]", "Dump any attribute, by its ID.", attribute },
	{ "counters", "PORT", "Show its counters.", counters },
	{ "joined", "HOST MGID", "Show the MLID that the SA gave it.", joined },
	{ "send", "HOST LID [PKEY] [SL] [BYTES]", "Send a data packet, and say where it ended.",
	  send_packet },
	{ "topology", "", "Print the fabric as ibnetdiscover would.", topology },
	{ "host", "NODE", "Show the folder that stands for / on it, URL-encoded.", host },
	{ 0 },
};
