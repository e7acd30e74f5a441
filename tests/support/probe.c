#include "tests/support/probe.h"

#include <glib.h>

#include "ib/attr_ib.h"
#include "ib/attr_opa.h"
#include "ib/topology/topology.h"

#define MUST(probe, call)                                                                          \
	do {                                                                                       \
		if (call)                                                                          \
			g_error("%s: %s", #call, probe_stats(probe).last_refusal);                 \
	} while (0)

static bool is_omnipath(const struct probe *probe)
{
	return sim_dialect(probe->sim) == DIALECT_OMNIPATH;
}

/* The modifier's count of one. */
static uint32_t one(const struct probe *probe)
{
	return is_omnipath(probe) << OPA_COUNT_SHIFT;
}

struct probe *probe_new(const char *topology, struct sim_options options)
{
	struct probe *probe = g_new0(struct probe, 1);
	struct error err;

	if (strchr(topology, '\n') ?
		    topology_parse("text", topology, options.dialect, &probe->fabric, &err) :
		    topology_load(topology, options.dialect, &probe->fabric, &err))
		g_error("%s", err.text);
	probe->sim = sim_new(probe->fabric, &options);
	probe->layout = attr_layout(options.dialect);
	probe->port = probe_host(probe, 0);
	probe->pkey_index = is_omnipath(probe) ? OPA_PKEY_INDEX_FULL : 0;
	probe->endpoint = sim_attach(probe->sim, probe->port, NULL, NULL);
	sim_register(probe->endpoint, &(struct sim_agent){ .rmpp = true });
	return probe;
}

void probe_free(struct probe *probe)
{
	sim_detach(probe->endpoint);
	sim_free(probe->sim);
	shared_release(probe->fabric);
	g_free(probe);
}

port_id probe_port(const struct probe *probe, const char *name, unsigned number)
{
	for (node_id id = 0; id < probe->fabric->node_count; id++)
		if (!strcmp(probe->fabric->nodes[id].description, name))
			return port_id_of(probe->fabric, id, number);
	g_error("there is no node \"%s\"", name);
}

port_id probe_host(const struct probe *probe, unsigned index)
{
	return port_id_of(probe->fabric, index, 1);
}

lid_t probe_lid(port_id port)
{
	return port + 1;
}

/* For each node, the port by which the shortest way from `root` enters it. */
static port_id *entries_from(const struct fabric *fabric, port_id root)
{
	port_id *entries = g_new(port_id, fabric->node_count);
	node_id *queue = g_new(node_id, fabric->node_count);
	unsigned length = 1;

	memset(entries, 0xff, fabric->node_count * sizeof(*entries));
	queue[0] = fabric->ports[root].node;
	entries[queue[0]] = root;
	for (unsigned i = 0; i < length; i++) {
		const struct node *node = &fabric->nodes[queue[i]];

		for (unsigned n = 1; n <= node->port_count && (!i || node_is_switch(node)); n++) {
			port_id peer = port_of(fabric, queue[i], n)->peer;

			if (peer != NO_PORT && entries[fabric->ports[peer].node] == NO_PORT) {
				queue[length] = fabric->ports[peer].node;
				entries[queue[length++]] = peer;
			}
		}
	}
	g_free(queue);
	return entries;
}

static struct smp_path path_to(const struct probe *probe, port_id port)
{
	struct fabric *fabric = sim_fabric(probe->sim);
	g_autofree port_id *entries = entries_from(fabric, probe->port);
	uint8_t backwards[SMP_HOPS_MAX];
	struct smp_path path = { 0 };

	for (port_id at = entries[fabric->ports[port].node]; at != probe->port;) {
		if (at == NO_PORT)
			g_error("no link leads to %s", node_of(fabric, port)->description);

		const struct port *out = &fabric->ports[fabric->ports[at].peer];

		backwards[path.hops++] = out->number;
		at = entries[out->node];
	}
	for (unsigned i = 1; i <= path.hops; i++)
		path.port[i] = backwards[path.hops - i];
	shared_release(fabric);
	return path;
}

void probe_header(struct probe *probe, uint8_t *mad, uint8_t class, uint8_t method,
		  uint16_t attribute, uint32_t modifier)
{
	const struct smp_format *format = smp_format(sim_dialect(probe->sim));
	struct umad_hdr header = { .base_version = format->base_version,
				   .mgmt_class = class,
				   .class_version = format->class_version,
				   .method = method,
				   .tid = htobe64(++probe->tid),
				   .attr_id = htobe16(attribute),
				   .attr_mod = htobe32(modifier) };

	memset(mad, 0, PROBE_MAD_SIZE);
	memcpy(mad, &header, sizeof(header));
}

size_t probe_frame(struct probe *probe, uint8_t *mad, port_id port, uint8_t method,
		   uint16_t attribute, uint32_t modifier, size_t size)
{
	enum dialect dialect = sim_dialect(probe->sim);
	struct smp_path path = path_to(probe, port);
	uint8_t *payload = mad + PROBE_HEADER_SIZE;

	probe_header(probe, mad, UMAD_CLASS_SUBN_DIRECTED_ROUTE, method, attribute, modifier);
	mad[offsetof(struct umad_smp, hop_cnt)] = path.hops;
	smp_frame_directed(dialect, payload, &path, probe->m_key, size);
	memcpy(payload + smp_format(dialect)->directed_data, probe->data, size);
	return PROBE_HEADER_SIZE + smp_payload_size(dialect, UMAD_CLASS_SUBN_DIRECTED_ROUTE, size);
}

int probe_exchange(struct probe *probe, uint8_t *mad, size_t length, lid_t lid)
{
	g_autofree struct sim_message *reply = NULL;
	struct sim_message request = { .address = { .lid = lid, .pkey_index = probe->pkey_index },
				       .timeout = PROBE_TIMEOUT,
				       .length = length,
				       .mad = mad };
	int result = sim_send(probe->endpoint, &request);

	if (result)
		return result;
	if (sim_receive(probe->endpoint, &reply)) {
		sim_advance(probe->sim, PROBE_TIMEOUT);
		result = sim_receive(probe->endpoint, &reply);
	}
	if (result || reply->status)
		return result ?: -reply->status;
	memcpy(mad, reply->mad, reply->length);
	return reply->length;
}

static int smp(struct probe *probe, port_id port, uint8_t method, uint16_t attribute,
	       uint32_t modifier, size_t size)
{
	size_t offset = PROBE_HEADER_SIZE + smp_format(sim_dialect(probe->sim))->directed_data;
	uint8_t mad[PROBE_MAD_SIZE];
	int length = probe_exchange(
		probe, mad, probe_frame(probe, mad, port, method, attribute, modifier, size),
		LID_PERMISSIVE);

	if (length < 0)
		return length;
	probe->length = is_omnipath(probe) ? length - offset : IB_SMP_DATA_SIZE;
	memcpy(probe->data, mad + offset, probe->length);
	return field_get(mad, FIELD(4, 1, 15));
}

int probe_get(struct probe *probe, port_id port, uint16_t attribute, uint32_t modifier)
{
	return smp(probe, port, UMAD_METHOD_GET, attribute, modifier, 0);
}

int probe_set(struct probe *probe, port_id port, uint16_t attribute, uint32_t modifier, size_t size)
{
	return smp(probe, port, UMAD_METHOD_SET, attribute, modifier, size);
}

static uint32_t port_modifier(const struct probe *probe, port_id port)
{
	return one(probe) | probe->fabric->ports[port].number;
}

int probe_read_port(struct probe *probe, port_id port)
{
	int status = probe_get(probe, port, UMAD_SM_ATTR_PORT_INFO, port_modifier(probe, port));

	field_put(probe->data, probe->layout->port.state, 0);
	field_put(probe->data, probe->layout->port.physical_state, 0);
	return status;
}

int probe_write_port(struct probe *probe, port_id port)
{
	return probe_set(probe, port, UMAD_SM_ATTR_PORT_INFO, port_modifier(probe, port),
			 probe->layout->port.size);
}

int probe_change(struct probe *probe, port_id port, uint32_t field, uint64_t value)
{
	MUST(probe, probe_read_port(probe, port));
	field_put(probe->data, field, value);
	return probe_write_port(probe, port);
}

static int change_block(struct probe *probe, port_id port, uint16_t attribute, uint32_t modifier,
			uint32_t field, uint64_t value)
{
	MUST(probe, probe_get(probe, port, attribute, one(probe) | modifier));
	field_put(probe->data, field, value);
	return probe_set(probe, port, attribute, one(probe) | modifier, IB_SMP_DATA_SIZE);
}

int probe_route(struct probe *probe, port_id port, lid_t lid, unsigned out)
{
	return change_block(probe, port, UMAD_SM_ATTR_LINEAR_FT, lid / LFT_BLOCK,
			    FIELD(lid % LFT_BLOCK, 0, 8), out);
}

int probe_pkey(struct probe *probe, port_id port, unsigned index, uint16_t pkey)
{
	return change_block(probe, port, UMAD_SM_ATTR_PKEY_TABLE,
			    probe->fabric->ports[port].number << 16, FIELD(2 * index, 0, 16), pkey);
}

int probe_group(struct probe *probe, port_id port, uint16_t mask)
{
	return change_block(probe, port, UMAD_SM_ATTR_MCAST_FT, 0,
			    is_omnipath(probe) ? FIELD(0, 0, 64) : FIELD(0, 0, 16), mask);
}

static bool is_in_use(const struct fabric *fabric, port_id port)
{
	return fabric->ports[port].peer != NO_PORT || port_is_addressable(fabric, port);
}

static void configure_lane(struct probe *probe, port_id port)
{
	uint32_t modifier = port_modifier(probe, port);

	MUST(probe,
	     probe_get(probe, port, UMAD_SM_ATTR_PORT_INFO, modifier | OPA_START_CONFIGURATION));
	MUST(probe, probe_change(probe, port, OPA_PORT_NEIGHBOR_MTU, 4));
	MUST(probe, probe_change(probe, port, OPA_PORT_FORMATS_ENABLED, OPA_FORMAT_9B));
	memset(probe->data, 0, sizeof(probe->data));
	probe->data[1] = 1;
	MUST(probe,
	     probe_set(probe, port, UMAD_SM_ATTR_VL_ARB_TABLE, modifier, OPA_ARBITRATION_SIZE));
	field_put(probe->data, OPA_BUFFER_DEDICATED(0), 100);
	MUST(probe,
	     probe_set(probe, port, OPA_ATTR_BUFFER_CONTROL, modifier, OPA_BUFFER_CONTROL_SIZE));
}

static void address(struct probe *probe, port_id port)
{
	const struct fabric *fabric = probe->fabric;
	g_autofree port_id *entries = entries_from(fabric, port);

	MUST(probe, probe_read_port(probe, port));
	field_put(probe->data, probe->layout->port.lid, probe_lid(port));
	field_put(probe->data, probe->layout->port.sm_lid, probe_lid(probe->port));
	MUST(probe, probe_write_port(probe, port));
	for (node_id id = 0; id < fabric->node_count; id++)
		if (node_is_switch(&fabric->nodes[id]))
			MUST(probe, probe_route(probe, entries[id], probe_lid(port),
						fabric->ports[entries[id]].number));
	if (fabric->ports[port].number)
		return;
	MUST(probe, probe_get(probe, port, UMAD_SM_ATTR_SWITCH_INFO, 0));
	field_put(probe->data, probe->layout->sw.linear_top, probe_lid(fabric->port_count));
	if (is_omnipath(probe))
		field_put(probe->data, OPA_SWITCH_ROUTING_ENABLED, OPA_ROUTING_LINEAR);
	MUST(probe, probe_set(probe, port, UMAD_SM_ATTR_SWITCH_INFO, 0, probe->layout->sw.size));
}

void probe_configure(struct probe *probe)
{
	for (port_id port = 0; port < probe->fabric->port_count; port++) {
		if (port_is_addressable(probe->fabric, port))
			address(probe, port);
		if (is_omnipath(probe) && is_in_use(probe->fabric, port))
			configure_lane(probe, port);
	}
}

void probe_bring_up(struct probe *probe)
{
	probe_configure(probe);
	for (unsigned state = PORT_ARMED; state <= PORT_ACTIVE; state++)
		for (port_id port = 0; port < probe->fabric->port_count; port++)
			if (is_in_use(probe->fabric, port) &&
			    probe_field(probe, port, probe->layout->port.state) < state)
				MUST(probe,
				     probe_change(probe, port, probe->layout->port.state, state));
}

uint64_t probe_field(struct probe *probe, port_id port, uint32_t field)
{
	uint8_t info[SIM_ATTRIBUTE_MAX];

	MUST(probe, sim_read(probe->sim, port, UMAD_SM_ATTR_PORT_INFO, port_modifier(probe, port),
			     info) < 0);
	return field_get(info, field);
}

const char *probe_packet(struct probe *probe, port_id from, port_id to, uint16_t pkey, uint8_t sl)
{
	struct sim_delivery delivery = sim_send_packet(
		probe->sim, &(struct sim_packet){ from, probe_lid(to), pkey, sl, .bytes = 64 });
	bool arrived = delivery.count == 1 && delivery.receivers[0] == to;

	g_free(delivery.receivers);
	return delivery.dropped ?: arrived ? "" : "it went elsewhere";
}

struct sim_stats probe_stats(const struct probe *probe)
{
	struct sim_stats stats;

	sim_stats(probe->sim, &stats);
	return stats;
}
