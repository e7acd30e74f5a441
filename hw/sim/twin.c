/*
 * Tables are written through the devices' own handlers, which refuse what does not fit. Ports are
 * put in their states directly, since no order of Sets leads to every state that a fabric can be
 * in.
 */
#include "hw/sim/twin.h"

#include <infiniband/umad_sm.h>

#include "hw/sim/choices.h"
#include "hw/sim/omnipath.h"
#include "ib/attr_vport.h"

enum { ALL_INPUTS = OPA_ALL_INPUTS, BLOCK_MASK = 0xffff };

/* What is not modelled is answered as it was then. */
static bool is_recited(uint16_t attribute)
{
	return attribute == UMAD_SM_ATTR_HIERARCHY_INFO || attribute == MELLANOX_ATTR_GENERAL_INFO;
}

bool sim_twin_recites(struct sma_request *request, uint16_t *status)
{
	const struct sim *sim = request->sim;
	unsigned number = request->modifier & 0xff;
	port_id port = request->end;

	if (!sim->twin || request->set || !is_recited(request->attribute))
		return false;
	if (request->attribute == UMAD_SM_ATTR_HIERARCHY_INFO && on_switch(sim, port) &&
	    number <= node_of(sim->fabric, port)->port_count)
		port += number;

	const struct answer *answer =
		twin_find(sim->twin, port, request->attribute, request->modifier);

	*status = 0;
	if (answer && answer->data)
		sim_exchange(request, 0, answer->data,
			     twin_attribute(sim_dialect(sim), answer->attribute)->size);
	else
		*status = sim_sma_refuse(request, SIM_REFUSED_UNSUPPORTED,
					 "the twin has no answer to this");
	return true;
}

static void limit_field(uint8_t *info, uint32_t field, uint64_t most)
{
	field_put(info, field, MIN(field_get(info, field), most));
}

static void take_omnipath_port(struct sim *sim, port_id id)
{
	struct sim_port *held = &sim->ports[id];
	port_id peer = live_port(sim, id)->peer;

	limit_field(held->info, OPA_PORT_ARBITRATION_LOW_CAP, OPA_ARBITRATION_CAP);
	limit_field(held->info, OPA_PORT_ARBITRATION_HIGH_CAP, OPA_ARBITRATION_CAP);
	field_put(held->info, OPA_PORT_NEIGHBOR_GUID, 0);
	field_put(held->info, OPA_PORT_NEIGHBOR_PORT, 0);
	if (peer == NO_PORT)
		return;
	if (on_switch(sim, id) && !on_switch(sim, peer))
		sim->ports[peer].management_denied = !sim->twin->fabric->ports[id].may_manage;
	if (sim->twin->fabric->ports[peer].state >= PORT_ARMED)
		held->neighbor_normal_at = sim->now;
}

/* All but its state. */
static void take_port_info(struct sim *sim, port_id id, const uint8_t *info)
{
	const struct attr_layout *layout = sim->layout;
	const struct port *found = &sim->twin->fabric->ports[id];
	struct sim_port *held = &sim->ports[id];
	struct port *port = live_port(sim, id);

	memcpy(held->info, info, layout->port.size);
	limit_field(held->info, layout->port.sm_lid, LID_UNICAST_MAX);
	held->enforce_inbound = field_get(info, layout->port.enforce_inbound);
	held->enforce_outbound = field_get(info, layout->port.enforce_outbound);
	port->lid = found->lid;
	port->lmc = found->lid % (1U << found->lmc) ? 0 : found->lmc;
	port->mtu = found->mtu;
	port->vls = MIN(found->vls, port->vl_cap);
	if (is_end_port(sim, id)) {
		port->capabilities = found->capabilities & ~IB_CAP_IS_SM;
		port->capabilities2 = found->capabilities2;
	}
	if (port->physical_state == PHYSICAL_LINK_UP && rate_mbps(found->rate))
		port->rate = found->rate;
	if (port->peer == NO_PORT && port->number && found->physical_state == PHYSICAL_DISABLED) {
		held->disabled = true;
		port->physical_state = PHYSICAL_DISABLED;
	}
	if (sim_dialect(sim) == DIALECT_OMNIPATH)
		take_omnipath_port(sim, id);
}

static bool replay(struct sim *sim, const struct answer *answer, uint32_t modifier)
{
	uint8_t data[TWIN_ANSWER_SIZE_MAX];
	size_t size = twin_attribute(sim_dialect(sim), answer->attribute)->size;
	struct sma_request request = {
		.sim = sim,
		.node = live_port(sim, answer->port)->node,
		.entry = answer->port,
		.end = end_port_of(sim->fabric, answer->port),
		.set = true,
		.peek = true,
		.attribute = answer->attribute,
		.modifier = modifier,
		.data = memcpy(data, answer->data, size),
		.room = MAX(size, IB_SMP_DATA_SIZE),
		.given = size,
	};

	return !sim_sma_handle(&request);
}

static bool take_switch_info(struct sim *sim, const struct answer *answer)
{
	const struct attr_layout *layout = sim->layout;
	const struct node *found = node_of(sim->twin->fabric, answer->port);
	struct node *node = node_of(sim->fabric, answer->port);
	uint8_t *info = device_of(sim, answer->port)->switch_info;

	if (!info)
		return false;
	node->enhanced_port0 = found->enhanced_port0;
	node->enforcement_cap = MIN(node->enforcement_cap, found->enforcement_cap);
	memcpy(info, answer->data, layout->sw.size);
	field_put(info, layout->sw.linear_cap, node->lft_cap);
	field_put(info, layout->sw.enforcement_cap, node->enforcement_cap);
	field_put(info, layout->sw.linear_top, 0);
	field_put(info, layout->sw.multicast_top, 0);
	limit_field(info, layout->sw.multicast_cap, node->mft_cap);

	if (sim_dialect(sim) == DIALECT_OMNIPATH) {
		device_of(sim, answer->port)->adaptive->unable =
			!field_get(info, OPA_SWITCH_CAN_ADAPT);
		device_of(sim, answer->port)->adaptive->group_room =
			field_get(info, OPA_SWITCH_PORT_GROUP_CAP);
	}
	bool fits = replay(sim, answer, 0);

	field_put(info, layout->sw.port_state_change,
		  field_get(answer->data, layout->sw.port_state_change));
	return fits;
}

/* Only blocks in a row are taken, so that a short file cannot claim much memory. */
static bool take_block(struct sim *sim, const struct answer *answer)
{
	bool is_one = sim_dialect(sim) != DIALECT_OMNIPATH ||
		      (answer->modifier & ~(3U << OPA_POSITION_SHIFT | BLOCK_MASK)) ==
			      1U << OPA_COUNT_SHIFT;

	return is_one &&
	       (!(answer->modifier & BLOCK_MASK) ||
		twin_find(sim->twin, answer->port, answer->attribute, answer->modifier - 1)) &&
	       replay(sim, answer, answer->modifier);
}

/* An output's first map stands for those of the inputs that were not read. */
static bool take_map(struct sim *sim, const struct answer *answer)
{
	bool is_first = on_switch(sim, answer->port) &&
			twin_data(sim->twin, answer->port, answer->attribute) == answer->data;

	return !(answer->modifier & (ALL_INPUTS | OPA_ALL_OUTPUTS)) &&
	       replay(sim, answer, answer->modifier | (is_first ? ALL_INPUTS : 0));
}

/* Its settings may be such as no Set here would take. */
static bool take_adaptive_info(struct sim *sim, const struct answer *answer)
{
	struct sim_adaptive *adaptive = device_of(sim, answer->port)->adaptive;
	const uint8_t *info = memcpy(adaptive->info, answer->data, sizeof(adaptive->info));

	adaptive->group_room = field_get(info, MELLANOX_GROUP_CAP) *
			       (field_get(info, MELLANOX_EXTRA_SUBGROUPS) + 1);
	adaptive->unable = !adaptive->group_room;
	adaptive->quirks = !field_get(info, MELLANOX_RECOVERY_SUPPORTED) << ADAPTIVE_LACKS_RECOVERY;
	return on_switch(sim, answer->port);
}

/* Here 0 is what the device said, and asks for no default. */
static void take_identity(struct node *node, const struct node *found)
{
	node->system_guid = found->system_guid;
	node->vendor_id = found->vendor_id;
	node->device_id = found->device_id;
}

static bool take_table(struct sim *sim, const struct answer *answer)
{
	uint16_t map =
		sim_dialect(sim) == DIALECT_OMNIPATH ? OPA_ATTR_SC_TO_SC : UMAD_SM_ATTR_SLVL_TABLE;

	if (answer->attribute == map)
		return take_map(sim, answer);
	switch (answer->attribute) {
	case UMAD_SM_ATTR_PORT_INFO:
		return true;
	case UMAD_SM_ATTR_NODE_INFO:
		take_identity(node_of(sim->fabric, answer->port),
			      node_of(sim->twin->fabric, answer->port));
		return true;
	case UMAD_SM_ATTR_NODE_DESC:
		memcpy(device_of(sim, answer->port)->description, answer->data, DESCRIPTION_SIZE);
		return true;
	case UMAD_SM_ATTR_SWITCH_INFO:
		return take_switch_info(sim, answer);
	case MELLANOX_ATTR_ADAPTIVE_INFO:
		return take_adaptive_info(sim, answer);
	case MELLANOX_ATTR_ADAPTIVE_GROUPS:
	case MELLANOX_ATTR_ADAPTIVE_LFT:
	case OPA_ATTR_PORT_GROUP:
	case OPA_ATTR_PORT_GROUP_FORWARDING:
	case UMAD_SM_ATTR_LINEAR_FT:
	case UMAD_SM_ATTR_MCAST_FT:
		return take_block(sim, answer);
	default:
		return replay(sim, answer, answer->modifier);
	}
}

static bool is_needed(const struct answer *answer)
{
	return answer->attribute < ATTR_VIRTUALIZATION_INFO && !is_recited(answer->attribute) &&
	       answer->attribute != UMAD_SM_ATTR_SM_INFO &&
	       answer->attribute != UMAD_SM_ATTR_MLNX_EXT_PORT_INFO;
}

static void take_state(struct sim *sim, port_id id)
{
	enum port_state state = sim->twin->fabric->ports[id].state;
	const uint8_t *vendor = twin_data(sim->twin, id, UMAD_SM_ATTR_MLNX_EXT_PORT_INFO);

	if (vendor)
		memcpy(sim_table(sim, id, TABLE_VENDOR_PORT), vendor, IB_SMP_DATA_SIZE);
	if (live_port(sim, id)->state > PORT_DOWN && state > PORT_DOWN)
		sim_link_advance(sim, id, state);
}

static struct sim_vport *make_vport(struct sim_virtualization *all, unsigned index)
{
	if (index >= all->count)
		all->vports = g_renew(struct sim_vport, all->vports, index + 1);
	while (all->count <= index)
		all->vports[all->count++] = (struct sim_vport){ .state = PORT_DOWN };
	return &all->vports[index];
}

static bool take_vport(struct sim *sim, const struct answer *answer, unsigned *room)
{
	struct sim_virtualization *all = sim_virtualization(sim, answer->port);
	unsigned index = answer->modifier >> VPORT_INDEX_SHIFT,
		 block = answer->modifier & BLOCK_MASK;
	const uint8_t *data = answer->data;

	if (!all || index >= SIM_VPORT_CAP || index >= all->count + *room)
		return false;
	*room -= index + 1 - MIN(index + 1, all->count);

	struct sim_vport *vport = make_vport(all, index);

	if (answer->attribute == ATTR_VIRTUALIZATION_INFO) {
		all->enabled = field_get(data, VIRTUALIZATION_ENABLE);
		all->changed = field_get(data, VIRTUALIZATION_STATE_CHANGE);
	} else if (answer->attribute == ATTR_VPORT_INFO) {
		vport->exists = true;
		vport->state = CLAMP(field_get(data, VPORT_STATE), PORT_DOWN, PORT_ACTIVE);
		vport->guid = field_get(data, VPORT_GUID);
		vport->own_lid = index && field_get(data, VPORT_LID_REQUIRED);
		vport->lid = field_get(data, VPORT_LID) <= LID_UNICAST_MAX ?
				     field_get(data, VPORT_LID) :
				     0;
		vport->lid_index = field_get(data, VPORT_LID_BY_INDEX);
	} else if (answer->attribute == ATTR_VNODE_DESCRIPTION) {
		memcpy(vport->description, data, DESCRIPTION_SIZE);
	} else if (answer->attribute == ATTR_VPORT_PKEY_TABLE) {
		if (block * IB_PKEYS_PER_BLOCK >=
		    sim_pkey_capacity(sim, vport_id(answer->port, index)))
			return false;
		memcpy(vport->pkeys + block * IB_SMP_DATA_SIZE, data, IB_SMP_DATA_SIZE);
	}
	return true;
}

static unsigned take_vports(struct sim *sim)
{
	unsigned lacking = 0, room = TWIN_PORTS_MAX;

	for (unsigned i = 0; i < sim->twin->settled; i++) {
		const struct answer *answer = twin_answer(sim->twin, i);

		if (answer->attribute >= ATTR_VIRTUALIZATION_INFO && answer->data)
			lacking += !take_vport(sim, answer, &room);
	}
	for (port_id id = 0; id < sim->fabric->port_count; id++) {
		const struct sim_virtualization *all = sim->ports[id].virtualization;

		for (unsigned index = 1; all && index < all->count; index++)
			if (all->vports[index].state == PORT_ACTIVE)
				sim_host_rejoin(sim, vport_id(id, index));
	}
	return lacking;
}

struct sim *sim_new_twin(const struct twin *twin, const struct sim_options *options,
			 unsigned *lacking)
{
	struct sim_options chosen = *options;

	chosen.dialect = twin->fabric->dialect;
	chosen.watch = false;

	struct sim *sim = sim_new(twin->fabric, &chosen);

	SIM_LOCKED(sim);
	sim->twin = twin;
	*lacking = 0;
	for (port_id id = 0; id < twin->fabric->port_count; id++)
		if (twin_data(twin, id, UMAD_SM_ATTR_PORT_INFO))
			take_port_info(sim, id, twin_data(twin, id, UMAD_SM_ATTR_PORT_INFO));
	for (unsigned i = 0; i < twin->settled; i++) {
		const struct answer *answer = twin_answer(twin, i);

		*lacking += is_needed(answer) && !(answer->data && take_table(sim, answer));
	}
	for (port_id id = 0; id < twin->fabric->port_count; id++)
		take_state(sim, id);
	*lacking += take_vports(sim);
	sim->options.watch = options->watch;
	return sim;
}
