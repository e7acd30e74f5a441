/* Omni-Path's port groups. The plain table stays in force, and gives each LID its first port. */
#include "hw/sim/choices.h"
#include "hw/sim/omnipath.h"

enum { GROUP_BLOCKS = 32, ALL_GROUP_BLOCKS = 0x20, ALL_FORWARDING_BLOCKS = 1 << 18 };

void sim_opa_adaptive_reset(struct sim *sim, node_id node)
{
	const struct sim_adaptive *adaptive = sim->nodes[node].adaptive;
	uint8_t *info = sim->nodes[node].switch_info;

	if (!info)
		return;
	field_put(info, OPA_SWITCH_ADAPTIVE_ROUTING, 0);
	field_put(info, OPA_SWITCH_PORT_GROUP_TOP, 0);
	field_put(info, OPA_SWITCH_CAN_ADAPT, !adaptive->unable);
	field_put(info, OPA_SWITCH_PORT_GROUP_CAP,
		  adaptive->unable ? 0 :
				     MIN(adaptive->group_room ?: OPA_GROUPS_MAX, OPA_GROUPS_MAX));
}

uint16_t sim_opa_check_adaptive(struct sma_request *request)
{
	const uint8_t *held = request->sim->nodes[request->node].switch_info, *info = request->data;

	if (field_get(info, OPA_SWITCH_PORT_GROUP_TOP) >
		    field_get(held, OPA_SWITCH_PORT_GROUP_CAP) ||
	    field_get(info, OPA_SWITCH_ADAPTIVE_ENABLED) > field_get(held, OPA_SWITCH_CAN_ADAPT))
		return sim_sma_refuse(request, SIM_REFUSED_VALUE,
				      "adaptive routing or PortGroupTop is beyond the switch's");
	request->rerouted = field_get(info, OPA_SWITCH_ADAPTIVE_ROUTING) !=
				    field_get(held, OPA_SWITCH_ADAPTIVE_ROUTING) ||
			    field_get(info, OPA_SWITCH_PORT_GROUP_TOP) !=
				    field_get(held, OPA_SWITCH_PORT_GROUP_TOP);
	return 0;
}

/* With the flag `all`, one block is set from the named one to the table's end. */
static uint16_t serve(struct sma_request *request, struct sim_blocks *table, unsigned blocks,
		      uint32_t all, uint8_t blank, unsigned width)
{
	uint32_t block = request->modifier & ((1U << OPA_COUNT_SHIFT) - 1) & ~all;
	unsigned count = request->modifier >> OPA_COUNT_SHIFT;

	if (request->sim->nodes[request->node].adaptive->unable)
		return sim_sma_refuse(request, SIM_REFUSED_UNSUPPORTED,
				      "SwitchInfo does not announce it");
	if (block + count > blocks)
		return sim_sma_refuse(request, SIM_REFUSED_MODIFIER,
				      "the block or position is beyond the table's capacity");
	uint16_t status = sim_opa_check_size(request, count, ADAPTIVE_BLOCK_SIZE);
	bool rerouted = false;

	if (status || !request->set || !(request->modifier & all)) {
		if (!status)
			sim_adaptive_blocks(request, table, block, count, blank, width);
		return status;
	}
	for (; block < blocks; block++) {
		sim_adaptive_blocks(request, table, block, 1, blank, 0);
		rerouted |= request->rerouted;
	}
	request->rerouted = rerouted;
	return 0;
}

uint16_t sim_opa_port_groups(struct sma_request *request)
{
	unsigned ports = request->sim->fabric->nodes[request->node].port_count;
	size_t size =
		MIN(request->given, (request->modifier >> OPA_COUNT_SHIFT) * ADAPTIVE_BLOCK_SIZE);

	for (size_t at = 0;
	     request->set && ports < OPA_GROUP_PORTS && at + OPA_GROUP_MASK_SIZE <= size;
	     at += OPA_GROUP_MASK_SIZE)
		if (field_get(request->data + at, FIELD(0, 0, 64)) >> ports)
			return sim_sma_refuse(request, SIM_REFUSED_VALUE,
					      "a group has a port that the switch lacks");
	return serve(request, &request->sim->nodes[request->node].adaptive->groups, GROUP_BLOCKS,
		     ALL_GROUP_BLOCKS, 0, 0);
}

uint16_t sim_opa_group_forwarding(struct sma_request *request)
{
	const struct sim_node *device = &request->sim->nodes[request->node];

	return serve(request, &device->adaptive->entries,
		     MIN(opa_group_lids(device->switch_info), LID_UNICAST_MAX + 1) / LFT_BLOCK,
		     ALL_FORWARDING_BLOCKS, OPA_NO_GROUP, 1);
}

void sim_opa_choices(const struct sim *sim, node_id node, lid_t lid, struct sim_choices *choices)
{
	const struct sim_adaptive *adaptive = sim->nodes[node].adaptive;
	const uint8_t *info = sim->nodes[node].switch_info;
	unsigned group = lid < adaptive->entries.size ? adaptive->entries.bytes[lid] : OPA_NO_GROUP;

	if (group == OPA_NO_GROUP || field_get(info, OPA_SWITCH_ADAPTIVE_PAUSED))
		return;
	if (group >= field_get(info, OPA_SWITCH_PORT_GROUP_TOP)) {
		choices->fault = "its group lies above PortGroupTop";
		return;
	}
	uint64_t mask = group * OPA_GROUP_MASK_SIZE < adaptive->groups.size ?
				field_get(adaptive->groups.bytes + group * OPA_GROUP_MASK_SIZE,
					  FIELD(0, 0, 64)) :
				0;

	for (; mask; mask &= mask - 1)
		choices->group[choices->count++] = __builtin_ctzll(mask) + 1;
	choices->fault = choices->count ? NULL : "its group is empty";
	choices->sls = field_get(info, OPA_SWITCH_LOST_ROUTES_ONLY) ? 0 : UINT32_MAX;
	choices->recovers = true;
}
