#include "sm/sweep/cabling.h"

#include <inttypes.h>

#include "sm/sweep/agenda.h"
#include "sm/sweep/look.h"
#include "sm/sweep/paths.h"
#include "sm/sweep/tables.h"

/* A cable that is being moved looks like a duplicate for a moment. */
enum { DOUBTS_MAX = 5 };

struct identity {
	uint64_t guid, port_guid;
	unsigned type, port_count, local_port;
};

static bool read_identity(const struct sweep *sweep, const uint8_t *info, struct identity *id)
{
	const struct attr_layout *layout = sweep->layout;

	*id = (struct identity){ field_get(info, layout->node.guid),
				 field_get(info, layout->node.port_guid),
				 field_get(info, layout->node.type),
				 field_get(info, layout->node.port_count),
				 field_get(info, layout->node.local_port) };
	return id->guid && id->port_guid && id->type >= NODE_ADAPTER && id->type <= NODE_ROUTER &&
	       id->port_count && id->port_count <= PORT_NUMBER_MAX &&
	       id->local_port <= id->port_count;
}

static void refuse(struct sweep *sweep, port_id port, const char *kind, const char *what,
		   const char *remedy)
{
	struct name name = port_name(sweep->fabric, port);

	sweep->ports[port].sees = NO_PORT;
	sweep->ports[port].refused = true;
	journal_open_problem(
		sweep->subnet->journal, SEVERITY_ERROR, kind, state_subject(sweep, port).text,
		"the device behind %s %s; that link stays inactive. %s", name.text, what, remedy);
}

static void refuse_duplicate(struct sweep *sweep, port_id port, port_id original)
{
	const struct fabric *fabric = sweep->fabric;
	g_autofree char *what =
		g_strdup_printf("has a duplicate GUID, that of %s (0x%016" PRIx64 ")",
				node_name(fabric, fabric->ports[original].node).text,
				node_of(fabric, original)->guid);

	refuse(sweep, port, "duplicate_guid", what, "Give one of the two a GUID of its own");
}

void cabling_cut(struct sweep *sweep, port_id port, const char *why)
{
	port_id peer = sweep->fabric->ports[port].peer;

	if (peer == NO_PORT)
		return;
	if (sweep->announced)
		journal_event(sweep->subnet->journal, SEVERITY_WARNING, "link_down", "%s %s",
			      cable_name(sweep->fabric, port).text, why);
	if (port_joins_switches(sweep->fabric, port))
		sweep->trunk_lost = sweep->pending.loss = sweep->pending.trunks = true;
	agenda_add_port(sweep, port);
	sweep->paths_stale |= paths_use(sweep, port) || paths_use(sweep, peer);
	fabric_disconnect(sweep->fabric, port);
	state_close_port_problems(sweep, port);
	state_close_port_problems(sweep, peer);
	sweep->ports[port].sees = sweep->ports[peer].sees = NO_PORT;
	sweep->pending.grants |= is_end_port(sweep, port) || is_end_port(sweep, peer);
	sweep->pending.rivals = true;
	/* A host's port cannot be asked any more; a switch's may have gained another cable. */
	if (is_end_port(sweep, peer) && peer != sweep->self) {
		sweep->fabric->ports[peer].state = PORT_DOWN;
		state_forget_port(sweep, peer);
	} else if (sweep->fabric->ports[peer].state > PORT_DOWN) {
		sweep->ports[peer].probed_in = 0;
		look_request_probe(sweep, peer);
	}
	sweep->pending.freeze = sweep->pending.routes = true;
}

static void connect_ports(struct sweep *sweep, port_id near, port_id far)
{
	const port_id ends[] = { near, far };

	cabling_cut(sweep, far, "has been moved");
	fabric_connect(sweep->fabric, near, far);
	agenda_add_port(sweep, near);
	for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
		struct port_status *status = &sweep->ports[ends[i]];

		status->sees = ends[1 - i];
		status->probed_in = sweep->look_number;
		status->is_new = true;
	}
	state_mark_dirty(sweep, near);
	sweep->pending.trunks |= port_joins_switches(sweep->fabric, near);
	sweep->pending.stray_branches |= !is_end_port(sweep, near) && !is_end_port(sweep, far);
	sweep->pending.freeze = sweep->pending.routes = true;
	sweep->last_gain = sweep->now;
	sweep->first_gain = sweep->first_gain ?: sweep->now;
}

static port_id enter(struct sweep *sweep, node_id node, const struct identity *id,
		     const uint8_t *info)
{
	struct fabric *fabric = sweep->fabric;
	port_id port = port_id_of(fabric, node, id->local_port), end = end_port_of(fabric, port);
	struct operation place =
		table_at(sweep, end, UMAD_SM_ATTR_NODE_INFO, 0, sweep->layout->node.size);

	fabric->nodes[node].absent = false;
	sweep->ports[end].found_in = sweep->look_number;
	state_mark_dirty(sweep, end);
	fabric_set_port_guid(fabric, end, id->port_guid);
	attr_read_node_info(fabric, node, info);
	state_file(sweep, &place, info);
	sweep->pending.freeze = sweep->pending.addresses = sweep->pending.grants =
		sweep->pending.rivals = true;
	return port;
}

static bool is_same_kind(const struct node *node, const struct identity *id)
{
	return node->type == id->type && node->port_count == id->port_count;
}

void cabling_found_self(struct sweep *sweep, const uint8_t *node_info)
{
	struct identity id;

	if (!read_identity(sweep, node_info, &id) || (id.type != NODE_SWITCH && !id.local_port))
		return;
	node_id node = state_add_node(sweep, id.type, id.guid, id.port_count);

	sweep->self = end_port_of(sweep->fabric, enter(sweep, node, &id, node_info));
	sweep->ports[sweep->self].m_key = sweep->likely_key;
	sweep->paths_stale = true;
	look_at_found(sweep, sweep->self, true);
}

/* The first cable to a switch, or the cable of a host port that had none. */
static void admit(struct sweep *sweep, port_id port, node_id node, const struct identity *id,
		  const uint8_t *info, uint64_t m_key)
{
	port_id holder = fabric_find_port(sweep->fabric, id->port_guid);

	if (holder != NO_PORT && port_is_addressable(sweep->fabric, holder)) {
		refuse_duplicate(sweep, port, holder);
		return;
	}
	if (node == NO_NODE)
		node = state_add_node(sweep, id->type, id->guid, id->port_count);
	if (node == NO_NODE) {
		refuse(sweep, port, "invalid_device",
		       "is one more than the 65,536 nodes or 1,048,576 ports that are managed",
		       "Look for a device that invents neighbours");
		return;
	}
	port_id found = enter(sweep, node, id, info);

	sweep->ports[end_port_of(sweep->fabric, found)].m_key = m_key;
	connect_ports(sweep, port, found);
	if (!sweep->nodes[node].reachable) {
		sweep->nodes[node].reachable = true;
		sweep->nodes[node].via = port;
	}
	look_at_found(sweep, found, true);
}

/* The port whose word settles a claim on `claimed`. */
static port_id witness_of(const struct sweep *sweep, port_id claimed)
{
	return is_end_port(sweep, claimed) && claimed != sweep->self ?
		       sweep->fabric->ports[claimed].peer :
		       claimed;
}

static void claim(struct sweep *sweep, port_id port, port_id claimed)
{
	const struct port_status *other = &sweep->ports[claimed];

	sweep->ports[port].sees = claimed;
	if (other->probed_in == sweep->look_number && other->sees == port) {
		connect_ports(sweep, port, claimed);
	}
	if (!is_end_port(sweep, claimed))
		look_at_found(sweep, claimed, false);
}

void cabling_found(struct sweep *sweep, port_id port, const uint8_t *node_info, uint64_t m_key)
{
	struct fabric *fabric = sweep->fabric;
	struct identity id;

	if (!read_identity(sweep, node_info, &id) || !id.local_port) {
		cabling_cut(sweep, port, "leads to another device now");
		refuse(sweep, port, "invalid_device",
		       "reports GUID 0 or an impossible type or port", "Check its firmware");
		return;
	}
	node_id node = fabric_find_node(fabric, id.guid);
	bool fits = node != NO_NODE && is_same_kind(&fabric->nodes[node], &id);
	port_id found = fits ? port_id_of(fabric, node, id.local_port) : NO_PORT;

	if (fits && fabric->ports[port].peer == found) {
		sweep->ports[port].sees = found;
		sweep->ports[found].sees = port;
		sweep->ports[found].probed_in = sweep->look_number;
		look_at_found(sweep, found, false);
		return;
	}
	/* SMPs by way of this cable have been reaching the wrong devices, for who knows how long.
	 */
	sweep->pending.deep_look |= fabric->ports[port].peer != NO_PORT &&
				    !is_end_port(sweep, fabric->ports[port].peer) && sweep->term;
	cabling_cut(sweep, port, "leads to another device now");
	if (node == NO_NODE || fabric->nodes[node].absent)
		admit(sweep, port, fits ? node : NO_NODE, &id, node_info, m_key);
	else if (!fits || found == port)
		refuse_duplicate(sweep, port, fabric->nodes[node].first_port);
	else if (witness_of(sweep, found) == NO_PORT)
		admit(sweep, port, node, &id, node_info, m_key);
	else
		claim(sweep, port, found);
}

static void probe_again(struct sweep *sweep, port_id port)
{
	sweep->ports[port].probed_in = 0;
	look_request_probe(sweep, port);
}

bool cabling_settle_claims(struct sweep *sweep)
{
	for_each_agenda_port(sweep, port) {
		struct port_status *status = &sweep->ports[port];
		port_id claimed = status->sees;

		if (claimed == NO_PORT || claimed == sweep->fabric->ports[port].peer)
			continue;
		status->sees = NO_PORT;
		if (sweep->nodes[node_id_of(sweep, claimed)].silent)
			continue;
		if (++status->doubts > DOUBTS_MAX) {
			refuse_duplicate(sweep, port, claimed);
			continue;
		}
		if (witness_of(sweep, claimed) != NO_PORT &&
		    !node_of(sweep->fabric, claimed)->absent)
			probe_again(sweep, witness_of(sweep, claimed));
		probe_again(sweep, port);
	}
	return !exchange_is_idle(sweep->exchange);
}

void cabling_prune(struct sweep *sweep)
{
	const struct fabric *fabric = sweep->fabric;

	paths_update(sweep);
	if (!sweep->has_unreachable)
		return;
	sweep->has_unreachable = false;
	for (node_id node = 0; node < fabric->node_count; node++) {
		if (fabric->nodes[node].absent || sweep->nodes[node].reachable)
			continue;
		if (sweep->announced && node_is_switch(&fabric->nodes[node]) &&
		    own_link_is_up(sweep))
			journal_event(sweep->subnet->journal, SEVERITY_WARNING, "switch_lost",
				      "switch %s is out of reach", node_name(fabric, node).text);
		state_remove_node(sweep, node);
	}
}

static bool is_read(const struct sweep *sweep, port_id port)
{
	node_id node = node_id_of(sweep, port);

	return port_info_of(sweep, port) && sweep->fabric->ports[port].state > PORT_DOWN &&
	       (is_end_port(sweep, port) ||
		(switch_info_of(sweep, node) &&
		 port_info_of(sweep, end_port_of(sweep->fabric, port))));
}

static void judge_link(struct sweep *sweep, port_id port)
{
	const struct port *model = &sweep->fabric->ports[port];
	struct port_status *status = &sweep->ports[port];
	bool mute = model->peer == NO_PORT && model->state > PORT_DOWN && model->number;

	if (status->is_new && sweep->announced && port < model->peer && model->peer != NO_PORT)
		journal_event(sweep->subnet->journal, SEVERITY_INFO, "link_up", "%s is up, at %s",
			      cable_name(sweep->fabric, port).text, rate_name(model->rate).text);
	if (mute && !status->mute && !status->refused)
		journal_open_problem(sweep->subnet->journal, SEVERITY_WARNING, "silent_link",
				     state_subject(sweep, port).text,
				     "the link at %s is up, but nothing answers behind it; it is "
				     "probed at each sweep",
				     port_name(sweep->fabric, port).text);
	if (!mute && status->mute)
		state_close_port_problems(sweep, port);
	if (!mute) {
		status->mute_looks = 0;
	} else if (!status->refused && status->mute_looks < EAGER_LOOKS) {
		status->mute_looks++;
		sweep->unfinished = true;
	}
	status->mute = mute;
	status->is_new = false;
	status->doubts = 0;
}

static lid_t highest_active_lid(const struct fabric *fabric)
{
	lid_t top = 0;

	for (port_id port = 0; port < fabric->port_count; port++)
		if (fabric->ports[port].state == PORT_ACTIVE && fabric->ports[port].peer != NO_PORT)
			top = MAX(top, fabric->ports[port].lid);
	return top;
}

/* Letting it in would take their LIDs from running hosts. */
static bool is_too_small(const struct sweep *sweep, port_id port, lid_t lid_in_use)
{
	const struct node *node = node_of(sweep->fabric, port);

	return node_is_switch(node) && node->lft_cap && node->lft_cap <= lid_in_use &&
	       sweep->fabric->ports[port].state != PORT_ACTIVE &&
	       sweep->ports[node->first_port].found_in == sweep->look_number &&
	       node->first_port != sweep->self;
}

void cabling_drop_unread(struct sweep *sweep)
{
	struct fabric *fabric = sweep->fabric;
	lid_t lid_in_use = sweep->first_gain ? highest_active_lid(fabric) : 0;

	for_each_agenda_port(sweep, port) {
		if (fabric->ports[port].peer == NO_PORT || !sweep->ports[port].is_new)
			continue;
		if (is_too_small(sweep, port, lid_in_use))
			refuse(sweep, fabric->ports[port].peer, "invalid_device",
			       "is a switch whose table is too small for the LIDs in use",
			       "Use a larger one");
		else if (is_read(sweep, port))
			continue;
		else
			sweep->unfinished = true;
		sweep->ports[port].sees = sweep->ports[fabric->ports[port].peer].sees = NO_PORT;
		fabric_disconnect(fabric, port);
		sweep->paths_stale = true;
	}
	cabling_prune(sweep);
	for_each_agenda_port(sweep, port)
		judge_link(sweep, port);
}
