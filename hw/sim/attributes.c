/* The attributes, and the parts of attributes, that work alike in both dialects. */
#include "hw/sim/choices.h"
#include "ib/attr_ib.h"

enum { PKEY_BLOCK_SIZE = 2 * IB_PKEYS_PER_BLOCK, LFT_GROWTH = 1024 };

void sim_exchange(struct sma_request *request, size_t offset, uint8_t *held, size_t size)
{
	if (request->set)
		memcpy(held, request->data + offset, size);
	else
		memcpy(request->data + offset, held, size);
	request->length = offset + size;
}

void sim_copy_fields(uint8_t *to, const uint8_t *from, const uint32_t *fields, bool unless_zero)
{
	for (; *fields; fields++)
		if (!unless_zero || field_get(from, *fields))
			field_put(to, *fields, field_get(from, *fields));
}

uint16_t sim_node_description(struct sma_request *request)
{
	sim_exchange(request, 0, (uint8_t *)request->sim->nodes[request->node].description,
		     DESCRIPTION_SIZE);
	return 0;
}

void sim_show_node_info(const struct sma_request *request, const struct attr_layout *layout,
			uint8_t *info)
{
	const struct sim *sim = request->sim;
	const struct node *node = &sim->fabric->nodes[request->node];

	memset(info, 0, layout->node.size);
	field_put(info, IB_NODE_BASE_VERSION, sim->format->base_version);
	field_put(info, IB_NODE_CLASS_VERSION, sim->format->class_version);
	field_put(info, layout->node.type, node->type);
	field_put(info, layout->node.port_count, node->port_count);
	field_put(info, layout->node.system_guid, node->system_guid);
	field_put(info, layout->node.guid, node->guid);
	field_put(info, layout->node.port_guid, live_port(sim, request->end)->guid);
	field_put(info, layout->node.partition_cap, node->partition_cap);
	field_put(info, layout->node.device_id, node->device_id);
	field_put(info, layout->node.vendor_id, node->vendor_id);
	field_put(info, layout->node.local_port, live_port(sim, request->entry)->number);

	uint64_t claimed = sim->nodes[request->node].claimed_guid;

	if (claimed) {
		field_put(info, layout->node.guid, claimed);
		field_put(info, layout->node.port_guid,
			  sim_port_guid_under(sim, request->end, claimed));
	}
}

uint16_t sim_node_info(struct sma_request *request)
{
	sim_show_node_info(request, request->sim->layout, request->data);
	request->length = request->sim->layout->node.size;
	return 0;
}

static uint16_t set_switch_info(struct sma_request *request)
{
	const struct sim *sim = request->sim;
	const struct attr_layout *layout = sim->layout;
	const struct node *node = &sim->fabric->nodes[request->node];
	struct sim_node *device = &sim->nodes[request->node];
	uint64_t top = field_get(request->data, layout->sw.linear_top);
	uint64_t group_top = field_get(request->data, layout->sw.multicast_top);
	/* On InfiniBand, one less than the first MLID stands for no group. */
	uint64_t groups = group_top + 1 - sim->dialect->first_mlid;

	if (top >= node->lft_cap)
		return sim_sma_refuse(request, SIM_REFUSED_VALUE,
				      "LinearFDBTop is beyond the table's capacity");
	if (group_top &&
	    (groups > node->mft_cap || (!groups && sim_dialect(sim) == DIALECT_OMNIPATH)))
		return sim_sma_refuse(request, SIM_REFUSED_VALUE,
				      "MulticastFDBTop is outside the table");
	uint16_t status =
		sim_dialect(sim) == DIALECT_OMNIPATH ? sim_opa_check_adaptive(request) : 0;

	if (status)
		return status;
	group_top = group_top ? MLID_FIRST - 1 + groups : 0;
	request->rerouted |= top != device->lft_top || group_top != device->mft_top;
	device->lft_top = top;
	device->mft_top = group_top;
	sim_copy_fields(device->switch_info, request->data, sim->dialect->switch_settings, false);
	if (field_get(request->data, layout->sw.port_state_change))
		field_put(device->switch_info, layout->sw.port_state_change, 0);
	return 0;
}

uint16_t sim_switch_info(struct sma_request *request)
{
	uint16_t status = request->set ? set_switch_info(request) : 0;

	request->length = request->sim->layout->sw.size;
	memcpy(request->data, request->sim->nodes[request->node].switch_info, request->length);
	return status;
}

void sim_grow(uint8_t **table, uint32_t *size, uint32_t wanted, unsigned width, uint8_t empty)
{
	if (wanted <= *size)
		return;
	*table = g_realloc_n(*table, wanted, width);
	memset(*table + (size_t)*size * width, empty, (size_t)(wanted - *size) * width);
	*size = wanted;
}

static void note_change(struct sma_request *request, lid_t lid)
{
	request->first_lid = request->rerouted ? request->first_lid : lid;
	request->end_lid = lid + 1;
	request->rerouted = true;
}

uint16_t sim_lft_blocks(struct sma_request *request, uint32_t block, unsigned count)
{
	struct sim_node *device = &request->sim->nodes[request->node];
	uint32_t cap = request->sim->fabric->nodes[request->node].lft_cap;
	uint64_t first = (uint64_t)block * LFT_BLOCK, size = count * LFT_BLOCK;

	if (first + size - LFT_BLOCK >= cap)
		return sim_sma_refuse(request, SIM_REFUSED_MODIFIER,
				      "the block is beyond the table's capacity");
	sim_grow(&device->lft, &device->lft_size, (first + size + LFT_GROWTH - 1) & -LFT_GROWTH, 1,
		 NO_ROUTE);
	for (unsigned i = 0; request->set && request->sim->options.watch && i < size; i++)
		if (device->lft[first + i] != request->data[i])
			note_change(request, first + i);
	sim_exchange(request, 0, device->lft + first, size);
	return 0;
}

uint16_t sim_mft_masks(struct sma_request *request, uint32_t first, unsigned count,
		       unsigned position, unsigned bits)
{
	const struct node *node = &request->sim->fabric->nodes[request->node];
	struct sim_node *device = &request->sim->nodes[request->node];
	unsigned width = mft_width(node), bytes = bits / 8;
	unsigned per_block = IB_SMP_DATA_SIZE / bytes;

	if (first + count - per_block >= node->mft_cap || position * bits > node->port_count)
		return sim_sma_refuse(request, SIM_REFUSED_MODIFIER,
				      "the block or position is beyond the table's capacity");
	sim_grow(&device->mft, &device->mft_size, first + count, width, 0);
	for (unsigned i = 0; i < count * bytes; i++) {
		uint8_t *held = device->mft + (size_t)(first + i / bytes) * width +
				position * bytes + (bytes - 1 - i % bytes);

		if (request->set && *held != request->data[i])
			note_change(request, MLID_FIRST + first + i / bytes);
		sim_exchange(request, i, held, 1);
	}
	return 0;
}

uint16_t sim_pkey_blocks(struct sma_request *request, port_id port, uint32_t block, unsigned count)
{
	struct sim *sim = request->sim;
	size_t held = 2 * sim_pkey_capacity(sim, port), first = (size_t)block * PKEY_BLOCK_SIZE;
	size_t size = count * PKEY_BLOCK_SIZE;

	if (first + size - PKEY_BLOCK_SIZE >= held)
		return sim_sma_refuse(request, SIM_REFUSED_MODIFIER,
				      "the block is beyond the table's capacity");
	held = MIN(held - first, size);
	for (size_t i = held; request->set && i < size; i += 2)
		if (field_get(request->data + i, FIELD(0, 1, 15)))
			return sim_sma_refuse(request, SIM_REFUSED_VALUE,
					      "a P_Key lies beyond the table's capacity");
	sim_exchange(request, 0, sim_table(sim, port, TABLE_PKEYS) + first, held);
	memset(request->data + held, 0, size - held);
	request->length = size;
	if (request->set)
		sim_endpoints_port_changed(sim, port);
	return 0;
}

uint16_t sim_check_state_change(struct sma_request *request, port_id id, unsigned state,
				unsigned physical_state)
{
	const struct port *port = live_port(request->sim, id);

	if (state > PORT_ACTIVE || physical_state > PHYSICAL_DISABLED)
		return sim_sma_refuse(request, SIM_REFUSED_VALUE, "no such state can be set");
	if (!port->number && (state == PORT_DOWN || physical_state == PHYSICAL_DISABLED))
		return sim_sma_refuse(request, SIM_REFUSED_VALUE, "port 0 cannot be taken down");
	if (state <= PORT_DOWN)
		return 0;
	if (physical_state)
		return sim_sma_refuse(request, SIM_REFUSED_VALUE,
				      "the physical state must be 0 when arming or activating");
	if (state == port->state)
		return sim_sma_refuse(request, SIM_REFUSED_SAME_STATE,
				      "the port is in that state already");
	if (state == PORT_INIT || state != port->state + 1U)
		return sim_sma_refuse(request, SIM_REFUSED_STATE,
				      "a port goes only from Init to Armed to Active");
	return 0;
}

void sim_change_state(struct sma_request *request, port_id port, unsigned state,
		      unsigned physical_state)
{
	struct sim *sim = request->sim;

	if (state >= PORT_ARMED) {
		sim_link_advance(sim, port, state);
		request->rerouted |= state == PORT_ACTIVE;
	} else if ((state || physical_state) && live_port(sim, port)->number) {
		if (physical_state)
			sim->ports[port].disabled = physical_state == PHYSICAL_DISABLED;
		sim_link_drop(sim, port);
		live_port(sim, port)->physical_state =
			sim->ports[port].disabled ? PHYSICAL_DISABLED : PHYSICAL_POLLING;
		sim_link_train(sim, port);
	}
}

void sim_take_port_info(struct sim *sim, port_id id, const uint8_t *info)
{
	const struct attr_layout *layout = sim->layout;
	struct sim_port *held = &sim->ports[id];
	const uint32_t settings[] = {
		layout->port.sm_lid,	  layout->port.sm_sl,
		layout->port.gid_prefix,  layout->port.subnet_timeout,
		layout->port.m_key,	  layout->port.m_key_protection,
		layout->port.m_key_lease, 0,
	};
	const uint32_t violations[] = { sim->dialect->m_key_violations,
					sim->dialect->p_key_violations };

	if (!is_end_port(sim, id)) {
		held->enforce_inbound = field_get(info, layout->port.enforce_inbound);
		held->enforce_outbound = field_get(info, layout->port.enforce_outbound);
		return;
	}
	sim_copy_fields(held->info, info, settings, false);
	for (unsigned i = 0; i < G_N_ELEMENTS(violations); i++)
		if (!field_get(info, violations[i]))
			field_put(held->info, violations[i], 0);
	live_port(sim, id)->lid = field_get(info, layout->port.lid);
	live_port(sim, id)->lmc = field_get(info, layout->port.lmc);
	if (field_get(info, layout->port.client_reregister) && !on_switch(sim, id))
		sim_host_rejoin(sim, id);
	sim_endpoints_port_changed(sim, id);
}

void sim_show_port_info(const struct sma_request *request, port_id id, uint8_t *info)
{
	const struct sim *sim = request->sim;
	const struct attr_layout *layout = sim->layout;
	const struct port *port = live_port(sim, id);
	bool reregister = request->set && field_get(info, layout->port.client_reregister);

	memcpy(info, sim->ports[id].info, layout->port.size);
	field_put(info, layout->port.state, port->state);
	field_put(info, layout->port.physical_state, port->physical_state);
	if (!is_end_port(sim, id)) {
		field_put(info, layout->port.enforce_inbound, sim->ports[id].enforce_inbound);
		field_put(info, layout->port.enforce_outbound, sim->ports[id].enforce_outbound);
		return;
	}
	field_put(info, layout->port.lid, port->lid);
	field_put(info, layout->port.lmc, port->lmc);
	field_put(info, layout->port.capabilities, port->capabilities);
	/* The reply echoes it, which is why a manager must clear it in its copy. */
	field_put(info, layout->port.client_reregister, reregister);
	if (request->hide_m_key)
		field_put(info, layout->port.m_key, 0);
}
