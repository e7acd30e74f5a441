/* A device's capacities, its state at power-on, and its tables. */
#include "hw/sim/choices.h"
#include "ib/attr_ib.h"
#include "ib/identity.h"

#define DEFAULT_GID_PREFIX UINT64_C(0xfe80000000000000)

enum { DEFAULT_SUBNET_TIMEOUT = 18 };

/* Every port of a device can do what its best link does. */
static struct link_rate best_rate(const struct sim *sim, node_id id)
{
	struct link_rate best = { 0 };

	for (unsigned number = 1; number <= sim->fabric->nodes[id].port_count; number++) {
		struct link_rate rate = port_of(sim->fabric, id, number)->rate;

		best.width = MAX(best.width, rate.width);
		best.speed = MAX(best.speed, rate.speed);
	}
	best.width = best.width ?: sim->dialect->port_caps.rate_cap.width;
	if (!best.speed || (best.speed >= SPEED_OPA_12G) != (sim_dialect(sim) == DIALECT_OMNIPATH))
		best.speed = sim->dialect->port_caps.rate_cap.speed;
	return best;
}

/* On InfiniBand it keeps its distance from the node's. */
uint64_t sim_port_guid_under(const struct sim *sim, port_id id, uint64_t node_guid)
{
	const struct port *port = live_port(sim, id);
	uint64_t distance = port->guid ? port->guid - node_of(sim->fabric, id)->guid : port->number;

	if (sim_dialect(sim) == DIALECT_OMNIPATH && port->number)
		return hfi_port_guid(node_guid, port->number) ?: node_guid;
	return (node_guid + distance) ?: node_guid;
}

void sim_device_build(struct sim *sim, node_id id)
{
	struct node *node = &sim->fabric->nodes[id];
	const struct node *caps =
		node_is_switch(node) ? &sim->dialect->switch_caps : &sim->dialect->host_caps;
	struct link_rate best = best_rate(sim, id);

	memcpy(sim->nodes[id].description, node->description, strlen(node->description));
	node->system_guid = node->system_guid ?: node->guid;
	node->vendor_id = node->vendor_id ?: caps->vendor_id;
	node->device_id = node->device_id ?: caps->device_id;
	node->partition_cap = MIN(node->partition_cap ?: caps->partition_cap, SIM_PKEYS_MAX);
	node->enforcement_cap = MIN(node->enforcement_cap ?: caps->enforcement_cap, SIM_PKEYS_MAX);
	node->lft_cap = MIN(node->lft_cap ?: caps->lft_cap, LID_UNICAST_MAX + 1);
	node->mft_cap = MIN(node->mft_cap ?: caps->mft_cap, MLID_COUNT);
	node->enhanced_port0 |= caps->enhanced_port0;
	sim->nodes[id].adaptive = g_new0(struct sim_adaptive, 1);
	if (node_is_switch(node))
		sim->nodes[id].switch_info = g_malloc0(sim->layout->sw.size);
	for (unsigned number = 0; number <= node->port_count; number++) {
		struct port *port = port_of(sim->fabric, id, number);

		port->mtu_cap = port->mtu_cap ?: sim->dialect->port_caps.mtu_cap;
		port->vl_cap = MIN(port->vl_cap ?: sim->dialect->port_caps.vl_cap, MANAGEMENT_VL);
		if (!port->rate_cap.width || !port->rate_cap.speed)
			port->rate_cap = best;
		if (!port->guid && number && !node_is_switch(node))
			port->guid =
				sim_port_guid_under(sim, node->first_port + number, node->guid);
		port->unrouted = false;
	}
}

static void reset_port(struct sim *sim, port_id id)
{
	const struct node *node = node_of(sim->fabric, id);
	struct sim_port *held = &sim->ports[id];
	struct port *port = live_port(sim, id);

	sim_traps_forget(sim, id);
	sim_vports_free(sim, id);
	for (enum sim_table table = 0; table < TABLE_COUNT; table++)
		g_clear_pointer(&held->tables[table], g_free);
	g_clear_pointer(&held->counters, g_free);
	memset(held->info, 0, sim->layout->port.size);
	held->widths = held->speeds = UINT16_MAX;
	held->disabled = held->enforce_inbound = held->enforce_outbound = false;
	held->lease_end = 0;
	held->neighbor_normal_at = NEVER;

	port->lid = port->lmc = 0;
	port->mtu = port->mtu_cap;
	port->vls = port->vl_cap;
	port->rate = (struct link_rate){ 0 };
	port->state = PORT_DOWN;
	port->physical_state = PHYSICAL_POLLING;
	port->capabilities = held->issm ? IB_CAP_IS_SM : 0;
	port->capabilities2 = 0;
	if (node_is_switch(node) && !port->number) {
		port->state = node->enhanced_port0 ? PORT_INIT : PORT_ACTIVE;
		port->physical_state = PHYSICAL_LINK_UP;
		port->rate = port->rate_cap;
	}
	if (is_end_port(sim, id)) {
		field_put(held->info, sim->layout->port.gid_prefix, DEFAULT_GID_PREFIX);
		field_put(held->info, sim->layout->port.subnet_timeout, DEFAULT_SUBNET_TIMEOUT);
	}
	sim->dialect->reset_port(sim, id);
	sim_endpoints_port_changed(sim, id);
}

void sim_device_reset(struct sim *sim, node_id id)
{
	const struct node *node = &sim->fabric->nodes[id];
	const struct attr_layout *layout = sim->layout;
	struct sim_node *device = &sim->nodes[id];

	sim_watch_forget(sim);
	sim_backlog_clear(&device->backlog);
	for (unsigned number = 0; number <= node->port_count; number++)
		reset_port(sim, node->first_port + number);
	if (!node_is_switch(node))
		return;
	g_clear_pointer(&device->lft, g_free);
	g_clear_pointer(&device->mft, g_free);
	device->lft_size = device->mft_size = device->lft_top = device->mft_top = 0;
	memset(device->switch_info, 0, layout->sw.size);
	field_put(device->switch_info, layout->sw.linear_cap, node->lft_cap);
	field_put(device->switch_info, layout->sw.multicast_cap, node->mft_cap);
	field_put(device->switch_info, layout->sw.enforcement_cap, node->enforcement_cap);
	field_put(device->switch_info, layout->sw.enhanced_port0, node->enhanced_port0);
	sim->dialect->reset_switch(sim, id);
	sim_adaptive_reset(sim, id);
}

uint8_t *sim_table(struct sim *sim, port_id port, enum sim_table table)
{
	uint8_t **held = &sim->ports[port].tables[table];

	if (!*held)
		*held = sim->dialect->new_table(sim, port, table);
	return *held;
}

unsigned sim_pkey_capacity(const struct sim *sim, port_id port)
{
	const struct node *node = node_of(sim->fabric, endpoint_host(port));

	if (is_vport(port))
		return sim_vport(sim, port) ? SIM_VPORT_PKEYS : 0;
	return is_end_port(sim, port) ? node->partition_cap : node->enforcement_cap;
}

uint16_t sim_pkey_at(struct sim *sim, port_id port, unsigned index)
{
	if (index >= sim_pkey_capacity(sim, port))
		return 0;
	return field_get(sim_pkeys_of(sim, port) + 2 * index, FIELD(0, 0, 16));
}

int sim_pkey_find(struct sim *sim, port_id port, uint16_t pkey)
{
	const uint8_t *table = sim_pkeys_of(sim, port);
	unsigned count = pkey & PKEY_DEFAULT ? sim_pkey_capacity(sim, port) : 0;

	for (unsigned index = 0; index < count; index++)
		if (field_get(table + 2 * index, FIELD(0, 0, 16)) == pkey)
			return index;
	return -1;
}

int sim_pkey_match(struct sim *sim, port_id port, uint16_t pkey)
{
	int index = sim_pkey_find(sim, port, pkey | PKEY_FULL);

	return index < 0 && pkey & PKEY_FULL ? sim_pkey_find(sim, port, pkey & PKEY_DEFAULT) :
					       index;
}

void sim_count_violation(struct sim *sim, port_id port, uint32_t field)
{
	uint64_t count = info_get(sim, port, field);

	field_put(sim->ports[port].info, field, MIN(count + 1, field_max(field)));
}
