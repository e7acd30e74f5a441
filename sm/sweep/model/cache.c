/* What devices hold, and what of that is in doubt. */
#include "sm/sweep/model/model.h"

/* NULL for an attribute that is no forwarding table. */
static uint8_t **states_of(const struct model *model, node_id node, uint16_t attribute)
{
	if (attribute == UMAD_SM_ATTR_LINEAR_FT)
		return &model->nodes[node].lft_blocks;
	return attribute == UMAD_SM_ATTR_MCAST_FT ? &model->nodes[node].mft_blocks : NULL;
}

uint8_t *cache_blocks(const struct model *model, node_id node, uint16_t attribute)
{
	return *states_of(model, node, attribute);
}

uint8_t *cache_reset_blocks(struct model *model, node_id node, uint16_t attribute, unsigned count,
			    enum block_state state)
{
	uint8_t **states = states_of(model, node, attribute);

	device_forget_all(&model->devices[node], attribute, DEVICE_ANY_PORT);
	return *states = memset(g_realloc(*states, count + 1), state, count);
}

/* A multicast table is mostly empty, so only its other blocks take room. */
void cache_put(struct model *model, node_id node, struct device_entry entry)
{
	struct device **device = &model->devices[node];
	const struct device *before = *device;

	if (entry.attribute == UMAD_SM_ATTR_MCAST_FT && !entry.data[0] &&
	    memcmp(entry.data, entry.data + 1, entry.size - 1) == 0)
		device_forget(device, entry.attribute, entry.port, entry.block);
	else
		device_put(device, entry.attribute, entry.port, entry.block, entry.data,
			   entry.size);
	/* It is copied when it changes, unless it has changed since the last snapshot already. */
	if (*device != before)
		model_changed(model, CHANGE_PUBLISHED);
}

void cache_doubt(struct model *model, node_id node, uint16_t attribute, unsigned port,
		 unsigned block)
{
	uint8_t **states = states_of(model, node, attribute);
	const struct device *before = model->devices[node];

	if (states && block == CACHE_ALL)
		g_clear_pointer(states, g_free);
	else if (states)
		(*states)[block] = BLOCK_UNREAD;
	else if (block == CACHE_ALL)
		device_forget_all(&model->devices[node], attribute, port);
	else
		device_forget(&model->devices[node], attribute, port, block);
	if (model->devices[node] != before)
		model_changed(model, CHANGE_PUBLISHED);
}

static void doubt_port_tables(struct model *model, node_id node, unsigned number)
{
	for (const uint16_t *attribute = model->port_tables; *attribute; attribute++)
		cache_doubt(model, node, *attribute, number, CACHE_ALL);
	model->nodes[node].inventory_taken = false;
}

void cache_doubt_vports(struct model *model, port_id port)
{
	if (model->ports[port].vports_read)
		model_changed(model, CHANGE_VPORT_HOST);
	model->ports[port].vports_read = false;
}

void cache_doubt_port(struct model *model, port_id port)
{
	doubt_port_tables(model, node_id_of(model->fabric, port),
			  model->fabric->ports[port].number);
	model->ports[port].reregistered = false;
	cache_doubt_vports(model, port);
	model_mark_dirty(model, port);
}

void cache_doubt_node(struct model *model, node_id node)
{
	cache_doubt(model, node, UMAD_SM_ATTR_LINEAR_FT, DEVICE_ANY_PORT, CACHE_ALL);
	cache_doubt(model, node, UMAD_SM_ATTR_MCAST_FT, DEVICE_ANY_PORT, CACHE_ALL);
	doubt_port_tables(model, node, DEVICE_ANY_PORT);
	model->nodes[node].suspect = false;
	for (unsigned number = 0; number <= model->fabric->nodes[node].port_count; number++) {
		cache_doubt_vports(model, port_id_of(model->fabric, node, number));
		model_mark_dirty(model, port_id_of(model->fabric, node, number));
	}
	model_changed(model, CHANGE_TABLES);
}

void cache_forget_routes(struct model *model)
{
	for (node_id node = 0; node < model->have->node_count; node++)
		cache_doubt(model, node, UMAD_SM_ATTR_LINEAR_FT, DEVICE_ANY_PORT, CACHE_ALL);
	shared_release(model->have);
	model->have = routes_new(0, 0);
}

lid_t switch_unicast_top(const struct model *model, node_id node)
{
	return MIN(LID_UNICAST_MAX,
		   field_get(switch_info_of(model, node), model->layout->sw.linear_top));
}
