#include <errno.h>
#include <infiniband/umad_sm.h>

#include "hw/sim/model.h"
#include "ib/base/text.h"
#include "ib/guid_index.h"

static int set_cut(struct sim *sim, port_id port, bool cut)
{
	SIM_LOCKED(sim);
	port_id far = sim->ports[port].cable;

	if (far == NO_PORT)
		return -EINVAL;
	sim->ports[port].cut = sim->ports[far].cut = cut;
	if (cut)
		sim_link_drop(sim, port);
	else
		sim_link_train(sim, port);
	return 0;
}

int sim_cut(struct sim *sim, port_id port)
{
	return set_cut(sim, port, true);
}

int sim_restore(struct sim *sim, port_id port)
{
	return set_cut(sim, port, false);
}

int sim_degrade(struct sim *sim, port_id port, struct link_rate limit)
{
	SIM_LOCKED(sim);
	port_id far = sim->ports[port].cable;

	if (far == NO_PORT)
		return -EINVAL;
	sim->ports[port].limit = sim->ports[far].limit = limit;
	sim_link_drop(sim, port);
	sim_link_train(sim, port);
	return 0;
}

int sim_allow_management(struct sim *sim, port_id port, bool allowed)
{
	SIM_LOCKED(sim);
	if (sim->ports[port].cable == NO_PORT)
		return -EINVAL;
	sim_link_drop(sim, port);
	sim->ports[port].management_denied = !allowed;
	sim_link_train(sim, port);
	return 0;
}

/* Puts into `port` the plug of the cable whose other end is in `far`, if any. */
static void plug(struct sim *sim, port_id port, port_id far)
{
	struct sim_port *near = &sim->ports[port];

	near->cable = far;
	near->cut = far != NO_PORT && sim->ports[far].cut;
	if (far != NO_PORT) {
		near->limit = sim->ports[far].limit;
		near->module = sim->ports[far].module;
		sim->ports[far].cable = port;
	}
}

int sim_swap_cables(struct sim *sim, port_id a, port_id b)
{
	SIM_LOCKED(sim);
	port_id far_a = sim->ports[a].cable, far_b = sim->ports[b].cable;

	if (far_a == far_b || !live_port(sim, a)->number || !live_port(sim, b)->number)
		return -EINVAL;
	sim_link_drop(sim, a);
	sim_link_drop(sim, b);
	if (far_a != b) {
		plug(sim, a, far_b);
		plug(sim, b, far_a);
	}
	sim_link_train(sim, a);
	sim_link_train(sim, b);
	return 0;
}

static void each_port(struct sim *sim, node_id id, void (*visit)(struct sim *sim, port_id port))
{
	for (unsigned number = 0; number <= sim->fabric->nodes[id].port_count; number++)
		visit(sim, port_id_of(sim->fabric, id, number));
}

static void power(struct sim *sim, node_id id, bool on)
{
	sim->fabric->nodes[id].absent = !on || sim->nodes[id].unplugged;
	if (on) {
		each_port(sim, id, sim_link_train);
	} else {
		each_port(sim, id, sim_link_drop);
		sim_device_reset(sim, id);
	}
}

void sim_power(struct sim *sim, node_id node, bool on)
{
	SIM_LOCKED(sim);
	power(sim, node, on);
}

void sim_reboot(struct sim *sim, node_id node)
{
	SIM_LOCKED(sim);
	power(sim, node, false);
	power(sim, node, true);
}

void sim_unplug(struct sim *sim, node_id node, bool unplugged)
{
	SIM_LOCKED(sim);
	sim->nodes[node].unplugged = unplugged;
	if (unplugged)
		each_port(sim, node, sim_endpoints_unplug);
	power(sim, node, !unplugged);
}

static void change_guid(struct sim *sim, node_id id, uint64_t guid)
{
	struct fabric *fabric = sim->fabric;
	struct node *node = &fabric->nodes[id];

	for (port_id port = node->first_port; port <= node->first_port + node->port_count; port++)
		if (is_end_port(sim, port))
			fabric_set_port_guid(fabric, port, sim_port_guid_under(sim, port, guid));
	if (fabric_find_node(fabric, node->guid) == id)
		guid_index_set(&fabric->nodes_by_guid, node->guid, NO_NODE);
	guid_index_set(&fabric->nodes_by_guid, guid, id);
	node->guid = node->system_guid = guid;
}

int sim_replace(struct sim *sim, node_id node, uint64_t guid)
{
	if (!guid)
		return -EINVAL;
	SIM_LOCKED(sim);
	if (fabric_find_node(sim->fabric, guid) != NO_NODE ||
	    fabric_find_port(sim->fabric, guid) != NO_PORT)
		return -EEXIST;
	power(sim, node, false);
	change_guid(sim, node, guid);
	sim->nodes[node].silent = false;
	sim->nodes[node].claimed_guid = 0;
	power(sim, node, true);
	return 0;
}

void sim_duplicate_guid(struct sim *sim, node_id node, node_id original)
{
	SIM_LOCKED(sim);
	struct node *copy = &sim->fabric->nodes[node];
	const struct node *model = &sim->fabric->nodes[original];

	power(sim, node, false);
	copy->guid = model->guid;
	for (unsigned number = 0; number <= copy->port_count; number++)
		if (is_end_port(sim, copy->first_port + number))
			port_of(sim->fabric, node, number)->guid =
				port_of(sim->fabric, original, MIN(number, model->port_count))->guid ?:
					model->guid;
	power(sim, node, true);
}

void sim_spoof_guid(struct sim *sim, node_id node, uint64_t guid)
{
	SIM_LOCKED(sim);
	sim->nodes[node].claimed_guid = guid;
}

void sim_silence(struct sim *sim, node_id node, bool silent)
{
	SIM_LOCKED(sim);
	sim->nodes[node].silent = silent;
}

static void announce_name(struct sim *sim, port_id port)
{
	if (is_end_port(sim, port))
		sim_trap_raise(sim, port,
			       (struct sim_trap_details){ .number = UMAD_SM_LOCAL_CHANGES_TRAP,
							  .renamed = true });
}

void sim_rename(struct sim *sim, node_id node, const char *description)
{
	size_t length = strnlen(description, DESCRIPTION_SIZE);

	SIM_LOCKED(sim);
	memset(sim->nodes[node].description, 0, DESCRIPTION_SIZE);
	memcpy(sim->nodes[node].description, description, length);
	text_clean(sim->fabric->nodes[node].description, description, length);
	each_port(sim, node, announce_name);
}

void sim_raise_trap(struct sim *sim, port_id port, uint16_t number)
{
	SIM_LOCKED(sim);
	sim_trap_raise(sim, port,
		       (struct sim_trap_details){ .number = number,
						  .port = live_port(sim, port)->number });
}

void sim_set_noise(struct sim *sim, node_id node, const struct sim_noise *noise)
{
	struct sim_noise **held = node == NO_NODE ? &sim->noise : &sim->nodes[node].noise;
	bool any = noise->loss > 0 || noise->duplication > 0 || noise->delay || noise->jitter;

	SIM_LOCKED(sim);
	g_free(*held);
	*held = any ? g_memdup2(noise, sizeof(*noise)) : NULL;
}
