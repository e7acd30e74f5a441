/* Nodes as they come and go, and what their replies say of them. */
#include "sm/sweep/model/model.h"

#include "ib/mellanox.h"

/* A node that has been away this long gives up its index, so that churn cannot grow the model. */
#define INDEX_KEPT SECONDS(600)

/* Well above what the LIDs can address, so only a device that invents others gets here. */
enum { NODES_MAX = 1 << 16, PORTS_MAX = 1 << 20 };

struct array {
	uint8_t **at;
	size_t size;
	bool by_port;
	const void *blank;
};

/* They end with one that is all zeros. */
static const struct array *arrays_of(const struct model *model)
{
	return (const void *)model->arrays->data;
}

void model_keep_array(struct model *model, void *array, size_t size, bool by_port,
		      const void *blank)
{
	g_array_append_vals(model->arrays, &(struct array){ array, size, by_port, blank }, 1);
}

struct model *model_new(struct subnet *subnet, const uint16_t *port_tables)
{
	static const struct node_status blank = { .via = NO_PORT };
	struct model *model = g_new(struct model, 1);

	*model = (struct model){ .subnet = subnet,
				 .journal = subnet->journal,
				 .ledger = subnet->ledger,
				 .layout = attr_layout(subnet->dialect),
				 .port_tables = port_tables,
				 .policy = slot_hold(&subnet->policy),
				 .tenants = tenants_new(),
				 .fabric = fabric_new(subnet->dialect),
				 .self = NO_PORT,
				 .have = routes_new(0, 0),
				 .arrays = g_array_new(true, false, sizeof(struct array)) };
	model->regrants.endpoints = g_array_new(false, false, sizeof(port_id));
	model->regrants.changed = g_array_new(false, false, sizeof(port_id));
	names_init(model);
	model_keep_by_node(model, model->nodes, &blank);
	model_keep_by_node(model, model->agenda.listed, NULL);
	model_keep_array(model, &model->devices, sizeof(void *), false, NULL);
	model_keep_by_port(model, model->ports, NULL);
	return model;
}

static void release_cache(struct model *model, node_id node)
{
	shared_release(model->devices[node]);
	g_free(model->nodes[node].lft_blocks);
	g_free(model->nodes[node].mft_blocks);
}

void model_free(struct model *model)
{
	for (node_id node = 0; node < model->fabric->node_count; node++)
		release_cache(model, node);
	for (const struct array *array = arrays_of(model); array->at; array++)
		g_free(*array->at);
	g_array_unref(model->arrays);
	g_array_unref(model->regrants.endpoints);
	g_array_unref(model->regrants.changed);
	vports_clear(&model->vports);
	g_hash_table_unref(model->names);
	g_regex_unref(model->factory_text);
	shared_release(model->fabric);
	shared_release(model->frozen);
	shared_release(model->have);
	shared_release(model->lanes_possible);
	shared_release(model->lanes_ready);
	shared_release(model->policy);
	tenants_free(model->tenants);
	g_free(model);
}

static void blank_node(struct model *model, node_id id)
{
	const struct node *node = &model->fabric->nodes[id];

	for (const struct array *array = arrays_of(model); array->at; array++) {
		uint8_t *at = *array->at + (array->by_port ? node->first_port : id) * array->size;
		unsigned count = array->by_port ? node->port_count + 1 : 1;

		memset(at, 0, count * array->size);
		for (unsigned i = 0; array->blank && i < count; i++)
			memcpy(at + i * array->size, array->blank, array->size);
	}
	model->agenda.listed[id] = true;
}

static node_id find_long_absent(const struct model *model, enum node_type type, unsigned port_count)
{
	for (node_id id = 0; model->established && id < model->fabric->node_count; id++) {
		const struct node *node = &model->fabric->nodes[id];

		if (node->absent && node->type == type && node->port_count == port_count &&
		    model->now - model->nodes[id].absent_since > INDEX_KEPT)
			return id;
	}
	return NO_NODE;
}

node_id model_add_node(struct model *model, enum node_type type, uint64_t guid, unsigned port_count)
{
	struct fabric *fabric = model->fabric;
	node_id node = find_long_absent(model, type, port_count);

	if (node != NO_NODE)
		fabric_reuse_node(fabric, node, type, guid);
	else if (fabric->node_count < NODES_MAX && fabric->port_count + port_count < PORTS_MAX)
		node = fabric_add_node(fabric, type, guid, port_count);
	else
		return NO_NODE;
	if (fabric->node_count > model->node_room || fabric->port_count > model->port_room) {
		model->node_room = fabric->node_room;
		model->port_room = fabric->port_room;
		for (const struct array *array = arrays_of(model); array->at; array++)
			*array->at = g_realloc_n(
				*array->at, array->by_port ? model->port_room : model->node_room,
				array->size);
	}
	blank_node(model, node);
	return node;
}

void model_remove_node(struct model *model, node_id node)
{
	port_id first = model->fabric->nodes[node].first_port;
	unsigned count = model->fabric->nodes[node].port_count + 1;
	struct port_status kept[PORT_NUMBER_MAX + 1];

	for (port_id port = first; port < first + count; port++) {
		const struct port_status *status = &model->ports[port];

		kept[port - first] = (struct port_status){ .m_key = status->m_key,
							   .addressed = status->addressed,
							   .lid = status->lid,
							   .lmc = status->lmc };
		agenda_list_cable(model, port);
		port_problems_close(model, port);
		model->fabric->ports[port].state = 0;
	}
	fabric_remove_node(model->fabric, node);
	release_cache(model, node);
	blank_node(model, node);
	memcpy(&model->ports[first], kept, count * sizeof(*kept));
	model->nodes[node].absent_since = model->now;
	model_changed(model, CHANGE_NODE_GONE);
}

const struct fabric *model_freeze(struct model *model)
{
	if (model_take_stale(model, STALE_COPY)) {
		if (model_take_stale(model, STALE_NAMESAKES))
			names_mark_namesakes(model->fabric);
		shared_release(model->frozen);
		model->frozen = fabric_copy(model->fabric);
		model_changed(model, CHANGE_PUBLISHED);
	}
	return model->frozen;
}

static void as_cached(const struct model *model, port_id port, const uint8_t *info, uint8_t *copy)
{
	const struct attr_layout *layout = model->layout;

	memcpy(copy, info, layout->port.size);
	field_put(copy, layout->port.client_reregister, 0);
	if (is_end_port(model->fabric, port) && field_get(info, layout->port.m_key_protection))
		field_put(copy, layout->port.m_key, model->ports[port].m_key);
}

bool model_holds_port_info(const struct model *model, port_id port, const uint8_t *info)
{
	const uint8_t *held = port_info_of(model, port);
	uint8_t copy[SMP_DATA_MAX];

	as_cached(model, port, info, copy);
	return held && memcmp(held, copy, model->layout->port.size) == 0;
}

static void cache_port_info(struct model *model, port_id port, const uint8_t *info)
{
	uint8_t copy[SMP_DATA_MAX];

	as_cached(model, port, info, copy);
	cache_put(model, node_id_of(model->fabric, port),
		  (struct device_entry){ UMAD_SM_ATTR_PORT_INFO, model->layout->port.size,
					 model->fabric->ports[port].number, 0, copy });
}

/* Somebody else has changed a setting, or the M_Key's lease has run out. */
static bool has_drifted(const struct model *model, port_id port, const uint8_t *info)
{
	const struct attr_layout *layout = model->layout;
	const uint32_t managed[] = { layout->port.lid,
				     layout->port.lmc,
				     layout->port.sm_lid,
				     layout->port.gid_prefix,
				     layout->port.subnet_timeout,
				     layout->port.m_key_protection,
				     layout->port.enforce_inbound,
				     layout->port.enforce_outbound };
	const uint8_t *known = port_info_of(model, port);

	for (size_t i = 0; known && i < G_N_ELEMENTS(managed); i++)
		if (field_get(known, managed[i]) != field_get(info, managed[i]))
			return true;
	return false;
}

/* What ExtendedPortInfo said holds until the link retrains. */
static void note_fdr10(struct model *model, port_id id, const struct port *before)
{
	struct port *port = &model->fabric->ports[id];

	if (before->rate.speed != SPEED_QDR && before->rate.speed != SPEED_FDR10)
		return;
	if (port->state < before->state || before->state == PORT_DOWN ||
	    port->rate.speed != SPEED_QDR)
		cache_doubt(model, port->node, UMAD_SM_ATTR_MLNX_EXT_PORT_INFO, port->number,
			    port->number);

	const uint8_t *info = cache_get(model, id, UMAD_SM_ATTR_MLNX_EXT_PORT_INFO, port->number);

	if (info)
		mellanox_read_port_info(port, info);
}

bool model_note_port_info(struct model *model, port_id id, const uint8_t *info)
{
	struct port *port = &model->fabric->ports[id], before;

	memcpy(&before, port, sizeof(before));
	if (model->agenda.discovering && has_drifted(model, id, info))
		model_mark_dirty(model, id);
	cache_port_info(model, id, info);
	attr_read_port_info(model->fabric, id, info);
	note_fdr10(model, id, &before);
	/* Omni-Path refuses to arm a port whose link is newer than its set-up. */
	model->ports[id].may_have_reset |= model->fabric->dialect == DIALECT_INFINIBAND &&
					   port->state == PORT_INIT && port->number &&
					   is_end_port(model->fabric, id) && id != model->self;
	if (model->ports[id].addressed) {
		port->lid = model->ports[id].lid;
		port->lmc = model->ports[id].lmc;
	}
	if (port->peer != NO_PORT && is_end_port(model->fabric, id))
		port->may_manage = model->fabric->ports[port->peer].may_manage;
	/* Padding was copied too. NOLINTNEXTLINE(bugprone-suspicious-memory-comparison) */
	if (memcmp(&before, port, sizeof(before)) == 0)
		return false;
	model_changed(model, CHANGE_DETAIL);
	if (before.capabilities != port->capabilities)
		model_changed(model, CHANGE_CAPABILITIES);
	if (before.capabilities2 != port->capabilities2)
		model_changed(model, CHANGE_VPORT_HOST);
	if (before.may_manage != port->may_manage)
		model_changed(model, CHANGE_END_PORT);
	if (port->peer != NO_PORT && rate_mbps(before.rate) != rate_mbps(port->rate))
		model_changed(model, CHANGE_RATE);
	if (port->state < before.state)
		cache_doubt_port(model, id);
	return port->state < before.state;
}

void model_note_switch_info(struct model *model, node_id node, const uint8_t *info)
{
	uint8_t copy[SMP_DATA_MAX];

	memcpy(copy, info, model->layout->sw.size);
	field_put(copy, model->layout->sw.port_state_change, 0);
	if (!switch_info_of(model, node))
		model_changed(model, CHANGE_DETAIL);
	cache_put(model, node,
		  (struct device_entry){ UMAD_SM_ATTR_SWITCH_INFO, model->layout->sw.size, 0, 0,
					 copy });
	attr_read_switch_info(model->fabric, node, info);
}

void model_mark_dirty(struct model *model, port_id port)
{
	port_id peer = model->fabric->ports[port].peer;

	model->ports[port].dirty = true;
	if (peer != NO_PORT)
		model->ports[peer].dirty = true;
	model_changed(model, CHANGE_PORT_SETTINGS);
}

void model_mark_all_dirty(struct model *model)
{
	for (port_id port = 0; port < model->fabric->port_count; port++)
		model_mark_dirty(model, port);
}
