/* What devices hold and what managers did, read without any effect on them. */
#include <errno.h>

#include "hw/sim/choices.h"
#include "ib/attr_ib.h"

void sim_port_facts(struct sim *sim, port_id id, struct sim_port_facts *facts)
{
	SIM_LOCKED(sim);
	port_id host = endpoint_host(id);
	const struct node *node = node_of(sim->fabric, host);
	const struct port *port = live_port(sim, host);

	*facts = (struct sim_port_facts){
		.unplugged = device_of(sim, host)->unplugged,
		.grh_required = sim_needs_grh(sim, id),
		.node_type = node->type,
		.node_guid = is_vport(id) ? sim_guid_of(sim, id) : node->guid,
		.system_guid = node->system_guid,
		.port_guid = sim_guid_of(sim, id),
		.gid_prefix = info_get(sim, host, sim->layout->port.gid_prefix),
		.capabilities = is_vport(id) ?
					(port->capabilities & ~IB_CAP_IS_SM) | IB_CAP_SM_DISABLED :
					port->capabilities,
		.lid = sim_lid_of(sim, id),
		.sm_lid = info_get(sim, host, sim->layout->port.sm_lid),
		.number = is_vport(id) ? 1 : port->number,
		.lmc = is_vport(id) ? 0 : port->lmc,
		.sm_sl = info_get(sim, host, sim->layout->port.sm_sl),
		.state = sim_state_of(sim, id),
		.physical_state = port->physical_state,
		.rate = port->rate.width ? port->rate : port->rate_cap,
		.pkey_count = sim_pkey_capacity(sim, id),
	};
	for (unsigned index = 0; index < facts->pkey_count; index++)
		facts->pkeys[index] = sim_pkey_at(sim, id, index);
}

static struct sma_request request_at(struct sim *sim, port_id port, uint16_t attribute,
				     uint32_t modifier, uint8_t *data)
{
	return (struct sma_request){
		.sim = sim,
		.node = live_port(sim, port)->node,
		.entry = port,
		.end = end_port_of(sim->fabric, port),
		.peek = true,
		.attribute = attribute,
		.modifier = modifier,
		.data = memset(data, 0, sim->format->routed_room),
		.room = sim->format->routed_room,
	};
}

int sim_read(struct sim *sim, port_id port, uint16_t attribute, uint32_t modifier, uint8_t *data)
{
	SIM_LOCKED(sim);
	struct sma_request request = request_at(sim, port, attribute, modifier, data);

	return sim_sma_handle(&request) ? -EINVAL : (int)request.length;
}

int sim_write(struct sim *sim, port_id port, uint16_t attribute, uint32_t modifier,
	      const uint8_t *data, size_t size)
{
	uint8_t copy[SIM_ATTRIBUTE_MAX];

	SIM_LOCKED(sim);
	struct sma_request request = request_at(sim, port, attribute, modifier, copy);

	request.set = true;
	request.given = MIN(size, request.room);
	memcpy(copy, data, request.given);
	return sim_sma_handle(&request) ? -EINVAL : 0;
}

struct fabric *sim_fabric(struct sim *sim)
{
	SIM_LOCKED(sim);
	return fabric_copy(sim->fabric);
}

struct routes *sim_routes(struct sim *sim)
{
	SIM_LOCKED(sim);
	const struct fabric *fabric = sim->fabric;
	lid_t top = fabric_top_lid(fabric);

	for (node_id id = 0; id < fabric->node_count; id++)
		top = MAX(top, sim->nodes[id].lft_top);

	struct routes *routes = routes_new(fabric->node_count, top);

	for (node_id id = 0; id < fabric->node_count; id++) {
		const struct sim_node *device = &sim->nodes[id];

		if (!node_is_switch(&fabric->nodes[id]) || fabric->nodes[id].absent)
			continue;

		uint8_t *table = routes_edit(routes, id);

		if (device->lft)
			memcpy(table, device->lft, MIN(device->lft_size, device->lft_top + 1));
		for (lid_t lid = 0; sim_adapts(sim, id) && lid <= device->lft_top; lid++) {
			struct sim_choices choices;

			sim_choices(sim, id, lid, &choices);
			table[lid] = choices.port;
		}
	}
	return routes;
}

void sim_stats(struct sim *sim, struct sim_stats *stats)
{
	SIM_LOCKED(sim);
	*stats = sim->stats;
}

size_t sim_refusals(struct sim *sim, char (*texts)[SIM_TEXT_SIZE], size_t room)
{
	SIM_LOCKED(sim);
	size_t count = MIN(MIN(room, SIM_REFUSALS_KEPT), sim->stats.refused);

	for (size_t i = 0; i < count; i++)
		memcpy(texts[i],
		       sim->refusals[(sim->stats.refused - count + i) % SIM_REFUSALS_KEPT],
		       SIM_TEXT_SIZE);
	return count;
}

void sim_reset_stats(struct sim *sim)
{
	SIM_LOCKED(sim);
	memset(&sim->stats, 0, sizeof(sim->stats));
}

const char *sim_refusal_name(enum sim_refusal refusal)
{
	static const char *const names[SIM_REFUSAL_COUNT] = {
		[SIM_REFUSED_UNSUPPORTED] = "unsupported",
		[SIM_REFUSED_MODIFIER] = "modifier",
		[SIM_REFUSED_VALUE] = "value",
		[SIM_REFUSED_STATE] = "state",
		[SIM_REFUSED_SAME_STATE] = "same_state",
		[SIM_REFUSED_NEIGHBOR] = "neighbor",
		[SIM_REFUSED_M_KEY] = "m_key",
		[SIM_REFUSED_P_KEY] = "p_key",
		[SIM_REFUSED_OVERFLOW] = "overflow",
	};

	return names[refusal];
}
