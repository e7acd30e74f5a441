#include "sm/sweep/state.h"

#include "ib/base/text.h"
#include "ib/name_map.h"
#include "sm/sweep/agenda.h"
#include "sm/sweep/look.h"
#include "sm/sweep/tables.h"

/* A node that has been away this long gives up its index, so that churn cannot grow the model. */
#define INDEX_KEPT SECONDS(600)

/* Well above what the LIDs can address, so only a device that invents others gets here. */
enum { NODES_MAX = 1 << 16, PORTS_MAX = 1 << 20 };

void state_init(struct sweep *sweep)
{
	sweep->fabric = fabric_new(sweep->subnet->dialect);
	sweep->have = routes_new(0, 0);
	sweep->self = NO_PORT;
	sweep->old_keys = g_array_new(false, false, sizeof(uint64_t));
	sweep->pending.freeze = true;
}

void state_destroy(struct sweep *sweep)
{
	for (node_id node = 0; node < sweep->fabric->node_count; node++) {
		shared_release(sweep->devices[node]);
		g_free(sweep->nodes[node].blocks);
	}
	g_free(sweep->devices);
	g_free(sweep->nodes);
	g_free(sweep->ports);
	g_free(sweep->agenda);
	g_array_unref(sweep->old_keys);
	shared_release(sweep->fabric);
	shared_release(sweep->frozen);
	shared_release(sweep->have);
	shared_release(sweep->plan);
	shared_release(sweep->waves);
	shared_release(sweep->membership);
	g_clear_pointer(&sweep->alias_ports, g_hash_table_unref);
	shared_release(sweep->survey);
	shared_release(sweep->grants);
	shared_release(sweep->policy);
}

static node_id find_long_absent(const struct sweep *sweep, enum node_type type, unsigned port_count)
{
	for (node_id id = 0; sweep->announced && id < sweep->fabric->node_count; id++) {
		const struct node *node = &sweep->fabric->nodes[id];

		if (node->absent && node->type == type && node->port_count == port_count &&
		    sweep->now - sweep->nodes[id].absent_since > INDEX_KEPT)
			return id;
	}
	return NO_NODE;
}

node_id state_add_node(struct sweep *sweep, enum node_type type, uint64_t guid, unsigned port_count)
{
	struct fabric *fabric = sweep->fabric;
	node_id node = find_long_absent(sweep, type, port_count);

	if (node == NO_NODE &&
	    (fabric->node_count == NODES_MAX || fabric->port_count + port_count >= PORTS_MAX))
		return NO_NODE;
	if (node == NO_NODE)
		node = fabric_add_node(fabric, type, guid, port_count);
	else
		fabric_reuse_node(fabric, node, type, guid);
	if (fabric->node_count > sweep->node_room) {
		sweep->node_room = fabric->node_room;
		sweep->nodes = g_renew(struct node_status, sweep->nodes, sweep->node_room);
		sweep->devices = g_renew(struct device *, sweep->devices, sweep->node_room);
		sweep->agenda = g_renew(bool, sweep->agenda, sweep->node_room);
	}
	if (fabric->port_count > sweep->port_room) {
		sweep->port_room = fabric->port_room;
		sweep->ports = g_renew(struct port_status, sweep->ports, sweep->port_room);
	}
	agenda_add(sweep, node);
	sweep->devices[node] = NULL;
	sweep->nodes[node] = (struct node_status){ .via = NO_PORT };
	for (unsigned number = 0; number <= port_count; number++)
		sweep->ports[port_id_of(fabric, node, number)] =
			(struct port_status){ .sees = NO_PORT };
	return node;
}

static void forget_unicast_table(struct sweep *sweep, node_id node)
{
	g_clear_pointer(&sweep->nodes[node].blocks, g_free);
	sweep->nodes[node].tables_current = false;
	sweep->pending.waves = true;
}

void state_close_port_problems(struct sweep *sweep, port_id port)
{
	static const char *const kinds[] = { "silent_link",	 "duplicate_guid", "invalid_device",
					     "partitions_unfit", "fixed_lanes",	   "buffer_space" };

	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
		journal_close_problem(sweep->subnet->journal, kinds[i],
				      state_subject(sweep, port).text);
	sweep->ports[port].refused = sweep->ports[port].keys_unfit = false;
}

struct name state_subject(const struct sweep *sweep, port_id port)
{
	struct name subject;

	snprintf(subject.text, sizeof(subject.text), "0x%016" G_GINT64_MODIFIER "x/%u",
		 node_of(sweep->fabric, port)->guid, sweep->fabric->ports[port].number);
	return subject;
}

void state_remove_node(struct sweep *sweep, node_id node)
{
	struct fabric *fabric = sweep->fabric;

	if (sweep->nodes[node].silent)
		journal_close_problem(sweep->subnet->journal, "silent_node",
				      state_subject(sweep, fabric->nodes[node].first_port).text);
	agenda_add_with_neighbours(sweep, node);
	fabric_remove_node(fabric, node);
	forget_unicast_table(sweep, node);
	shared_release(g_steal_pointer(&sweep->devices[node]));
	sweep->nodes[node] = (struct node_status){ .via = NO_PORT, .absent_since = sweep->now };
	for (unsigned number = 0; number <= fabric->nodes[node].port_count; number++) {
		port_id port = port_id_of(fabric, node, number);
		struct port_status *state = &sweep->ports[port];

		state_close_port_problems(sweep, port);
		fabric->ports[port].state = 0;
		*state = (struct port_status){
			.m_key = state->m_key, .lid = state->lid, .lmc = state->lmc, .sees = NO_PORT
		};
	}
	sweep->paths_stale = true;
	sweep->pending.freeze = sweep->pending.routes = sweep->pending.grants =
		sweep->pending.rivals = true;
}

static void forget_port_tables(struct sweep *sweep, node_id node, unsigned number)
{
	for (const uint16_t *attribute = sweep->dialect->port_tables; *attribute; attribute++)
		device_forget_all(&sweep->devices[node], *attribute, number);
	sweep->nodes[node].inventory_taken = false;
}

void state_distrust_node(struct sweep *sweep, node_id node)
{
	forget_unicast_table(sweep, node);
	forget_port_tables(sweep, node, DEVICE_ANY_PORT);
	device_forget_all(&sweep->devices[node], UMAD_SM_ATTR_PKEY_TABLE, DEVICE_ANY_PORT);
	sweep->nodes[node].multicast_known = sweep->nodes[node].suspect = false;
	for (unsigned number = 0; number <= sweep->fabric->nodes[node].port_count; number++)
		state_mark_dirty(sweep, port_id_of(sweep->fabric, node, number));
}

const struct fabric *state_freeze(struct sweep *sweep)
{
	if (sweep->pending.freeze) {
		shared_release(sweep->frozen);
		sweep->frozen = fabric_copy(sweep->fabric);
		sweep->pending.freeze = false;
		sweep->pending.snapshot = true;
	}
	return sweep->frozen;
}

void state_file(struct sweep *sweep, const struct operation *place, const uint8_t *data)
{
	struct device **device = &sweep->devices[node_id_of(sweep, place->port)];
	const struct device *before = *device;

	device_put(device, place->attribute, place->index, place->block, data, place->size);
	/* One that a snapshot holds is copied when it changes; for any other the flag is up
	 * already. */
	sweep->pending.snapshot |= *device != before;
}

void state_forget_port(struct sweep *sweep, port_id port)
{
	const struct port *model = &sweep->fabric->ports[port];

	forget_port_tables(sweep, model->node, model->number);
	device_forget_all(&sweep->devices[model->node], UMAD_SM_ATTR_PKEY_TABLE, model->number);
	sweep->ports[port].probed_in = 0;
	sweep->ports[port].reregistered = false;
	state_mark_dirty(sweep, port);
}

static void file_port_info(struct sweep *sweep, port_id port, const uint8_t *info)
{
	const struct attr_layout *layout = sweep->layout;
	struct operation place =
		table_at(sweep, port, UMAD_SM_ATTR_PORT_INFO, 0, layout->port.size);
	uint8_t copy[SMP_DATA_MAX];

	memcpy(copy, info, place.size);
	field_put(copy, layout->port.client_reregister, 0);
	if (is_end_port(sweep, port) && field_get(info, layout->port.m_key_protection))
		field_put(copy, layout->port.m_key, sweep->ports[port].m_key);
	state_file(sweep, &place, copy);
}

/* Somebody else has changed a setting, or the M_Key's lease has run out. */
static bool has_drifted(const struct sweep *sweep, port_id port, const uint8_t *info)
{
	const struct attr_layout *layout = sweep->layout;
	const uint32_t managed[] = { layout->port.lid,
				     layout->port.lmc,
				     layout->port.sm_lid,
				     layout->port.gid_prefix,
				     layout->port.subnet_timeout,
				     layout->port.m_key_protection,
				     layout->port.enforce_inbound,
				     layout->port.enforce_outbound };
	const uint8_t *known = port_info_of(sweep, port);

	for (size_t i = 0; known && i < G_N_ELEMENTS(managed); i++)
		if (field_get(known, managed[i]) != field_get(info, managed[i]))
			return true;
	return false;
}

bool state_note_port_info(struct sweep *sweep, port_id port, const uint8_t *info)
{
	struct port *model = &sweep->fabric->ports[port], before;
	struct port_status *state = &sweep->ports[port];

	memcpy(&before, model, sizeof(before));
	if (sweep->looking && has_drifted(sweep, port, info))
		state_mark_dirty(sweep, port);
	file_port_info(sweep, port, info);
	attr_read_port_info(sweep->fabric, port, info);
	if (state->lid) {
		model->lid = state->lid;
		model->lmc = state->lmc;
	}
	if (model->peer != NO_PORT && is_end_port(sweep, port))
		model->may_manage = sweep->fabric->ports[model->peer].may_manage;
	/* Padding was copied too. NOLINTNEXTLINE(bugprone-suspicious-memory-comparison) */
	if (memcmp(&before, model, sizeof(before)) == 0)
		return false;
	sweep->pending.freeze = true;
	sweep->pending.rivals |= before.capabilities != model->capabilities;
	sweep->pending.grants |= before.may_manage != model->may_manage;
	sweep->pending.routes |=
		model->peer != NO_PORT && rate_mbps(before.rate) != rate_mbps(model->rate);
	if (model->state >= before.state)
		return false;
	state_forget_port(sweep, port);
	return true;
}

void state_note_description(struct sweep *sweep, node_id node)
{
	struct node *model = &sweep->fabric->nodes[node];
	const void *given = name_map_find(sweep->policy->names, model->guid) ?:
				    (const void *)device_get(sweep->devices[node],
							     UMAD_SM_ATTR_NODE_DESC, 0, 0);
	char text[DESCRIPTION_SIZE + 1];

	if (!given)
		return;
	text_clean(text, given, DESCRIPTION_SIZE);
	if (strcmp(text, model->description) == 0)
		return;
	g_strlcpy(model->description, text, sizeof(model->description));
	/* A policy may choose nodes by their descriptions. */
	for (unsigned number = 0; number <= model->port_count; number++)
		if (port_is_addressable(sweep->fabric, model->first_port + number))
			state_mark_dirty(sweep, model->first_port + number);
	sweep->pending.freeze = sweep->pending.grants = true;
}

void state_mark_dirty(struct sweep *sweep, port_id port)
{
	port_id peer = sweep->fabric->ports[port].peer;

	sweep->ports[port].dirty = sweep->pending.ports = true;
	if (peer != NO_PORT)
		sweep->ports[peer].dirty = true;
}

void state_mark_all_dirty(struct sweep *sweep)
{
	for (port_id port = 0; port < sweep->fabric->port_count; port++)
		state_mark_dirty(sweep, port);
}

void state_note_failure(struct sweep *sweep, const struct operation *operation, int status)
{
	node_id node = node_id_of(sweep, operation->port);

	sweep->ports[operation->port].failed = sweep->unfinished = true;
	if (status == STATUS_UNSENT || sweep->fabric->nodes[node].absent)
		return;
	if (status != STATUS_SILENT)
		journal_event(sweep->subnet->journal, SEVERITY_WARNING, "request_refused",
			      "%s %s a %s of attribute %#x, block %u (status %#x); it will be "
			      "tried again",
			      port_name(sweep->fabric, operation->port).text,
			      status == STATUS_SHORT ? "cut short its answer to" : "refused",
			      operation->type->set ? "Set" : "Get", operation->attribute,
			      operation->block, MAX(status, 0));
	if (!sweep->looking)
		look_request(sweep, operation->port);
}
