/* Turns what probes find into the model's nodes and cables. */
#include <inttypes.h>

#include "ib/planes.h"
#include "sm/sweep/discover/private.h"

/* A cable that is being moved looks like a duplicate for a moment. */
enum { DOUBTS_MAX = 5 };

static void refuse(struct discovery *discovery, port_id port, enum port_problem problem,
		   const char *what, const char *remedy)
{
	discovery->ports[port].sees = NO_PORT;
	discovery->model->ports[port].refused = true;
	port_problem_open(discovery->model, port, problem,
			  "the device behind %s %s; that link stays inactive. %s",
			  port_name(discovery->fabric, port).text, what, remedy);
}

static void refuse_duplicate(struct discovery *discovery, port_id port, port_id original)
{
	const struct fabric *fabric = discovery->fabric;
	g_autofree char *what =
		g_strdup_printf("has a duplicate GUID, that of %s (0x%016" PRIx64 ")",
				node_name(fabric, fabric->ports[original].node).text,
				node_of(fabric, original)->guid);

	refuse(discovery, port, PROBLEM_DUPLICATE_GUID, what,
	       "Give one of the two a GUID of its own");
}

void cabling_cut(struct discovery *discovery, port_id port, const char *why)
{
	struct model *model = discovery->model;
	port_id peer = model->fabric->ports[port].peer;

	if (peer == NO_PORT)
		return;
	if (model->established)
		journal_event_at(model->journal, site_of(model->fabric, port), SEVERITY_WARNING,
				 "link_down", "%s %s", cable_name(model->fabric, port).text, why);
	if (port_joins_switches(model->fabric, port)) {
		absence_note(discovery, port);
		model_changed(model, CHANGE_TRUNK_LOST);
		agenda_ask(model, WORK_REPAIR);
	}
	agenda_list_cable(model, port);
	if (directed_routes_use(model, port) || directed_routes_use(model, peer))
		model_changed(model, CHANGE_REACH);
	fabric_disconnect(model->fabric, port);
	discovery->has_changed = true;
	port_problems_close(model, port);
	port_problems_close(model, peer);
	discovery->ports[port].sees = discovery->ports[peer].sees = NO_PORT;
	if (is_end_port(model->fabric, port) || is_end_port(model->fabric, peer))
		model_changed(model, CHANGE_END_PORT);
	/* A host's port cannot be asked any more; a switch's may have gained another cable. */
	if (is_end_port(model->fabric, peer) && peer != model->self) {
		model->fabric->ports[peer].state = PORT_DOWN;
		discovery->ports[peer].probed_in = 0;
		cache_doubt_port(model, peer);
	} else if (model->fabric->ports[peer].state > PORT_DOWN) {
		discovery->ports[peer].probed_in = 0;
		discovery_probe(discovery, peer);
		if (!is_end_port(model->fabric, peer) && !is_end_port(model->fabric, port))
			silence_note_lost_trunk(discovery, node_id_of(model->fabric, peer));
	}
	model_changed(model, CHANGE_CABLE_LOST);
}

static void connect_ports(struct discovery *discovery, port_id near, port_id far)
{
	struct model *model = discovery->model;
	const port_id ends[] = { near, far };

	cabling_cut(discovery, far, "has been moved");
	fabric_connect(model->fabric, near, far);
	agenda_list_cable(model, near);
	for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
		struct port_reading *status = &discovery->ports[ends[i]];

		status->sees = ends[1 - i];
		status->probed_in = model->agenda.round;
		status->is_new = true;
	}
	model_mark_dirty(model, near);
	if (!is_end_port(model->fabric, near) && !is_end_port(model->fabric, far))
		model_changed(model, CHANGE_TRUNK_FOUND);
	model_changed(model, CHANGE_CABLE_FOUND);
	model->agenda.last_gain = model->now;
	model->agenda.first_gain = model->agenda.first_gain ?: model->now;
}

static port_id enter(struct discovery *discovery, node_id node, const struct identity *id,
		     const uint8_t *info)
{
	struct model *model = discovery->model;
	struct fabric *fabric = discovery->fabric;
	port_id port = port_id_of(fabric, node, id->local_port), end = end_port_of(fabric, port);
	struct operation place =
		table_at(model, end, UMAD_SM_ATTR_NODE_INFO, 0, model->layout->node.size);

	fabric->nodes[node].absent = false;
	discovery->ports[end].found_in = model->agenda.round;
	model_mark_dirty(model, end);
	fabric_set_port_guid(fabric, end, id->port_guid);
	attr_read_node_info(fabric, node, info);
	operation_cache(model, &place, info);
	model_changed(model, CHANGE_END_PORT_FOUND);
	return port;
}

void cabling_found_self(struct discovery *discovery, const uint8_t *node_info)
{
	struct model *model = discovery->model;
	struct identity id;

	if (!identity_read(model->fabric->dialect, node_info, &id))
		return;
	node_id node = model_add_node(model, id.type, id.guid, id.port_count);

	model->self = end_port_of(model->fabric, enter(discovery, node, &id, node_info));
	model->ports[model->self].m_key = m_key_likely(discovery->exchange);
	model_changed(model, CHANGE_REACH);
	discovery_read_found(discovery, model->self, true);
}

/* The first cable to a switch, or the cable of a host port that had none. */
static void admit(struct discovery *discovery, port_id port, node_id node,
		  const struct identity *id, const uint8_t *info, uint64_t m_key)
{
	struct model *model = discovery->model;
	port_id holder = fabric_find_port(model->fabric, id->port_guid);

	if (holder != NO_PORT && port_is_addressable(model->fabric, holder) &&
	    !is_further_plane(model->fabric, port, node, holder)) {
		refuse_duplicate(discovery, port, holder);
		return;
	}
	if (node == NO_NODE)
		node = model_add_node(model, id->type, id->guid, id->port_count);
	if (node == NO_NODE) {
		refuse(discovery, port, PROBLEM_INVALID_DEVICE,
		       "is one more than the 65,536 nodes or 1,048,576 ports that are managed",
		       "Look for a device that invents neighbours");
		return;
	}
	port_id found = enter(discovery, node, id, info);

	model->ports[end_port_of(model->fabric, found)].m_key = m_key;
	connect_ports(discovery, port, found);
	if (!model->nodes[node].reachable) {
		model->nodes[node].reachable = true;
		model->nodes[node].via = port;
	}
	discovery_read_found(discovery, found, true);
}

/* The port whose word settles a claim on `claimed`. */
static port_id witness_of(const struct model *model, port_id claimed)
{
	return is_end_port(model->fabric, claimed) && claimed != model->self ?
		       model->fabric->ports[claimed].peer :
		       claimed;
}

static void claim(struct discovery *discovery, port_id port, port_id claimed)
{
	const struct port_reading *other = &discovery->ports[claimed];

	discovery->ports[port].sees = claimed;
	if (other->probed_in == discovery->model->agenda.round && other->sees == port)
		connect_ports(discovery, port, claimed);
	else if (!is_end_port(discovery->fabric, claimed))
		discovery_expect(discovery, claimed, port);
	if (!is_end_port(discovery->fabric, claimed))
		discovery_read_found(discovery, claimed, false);
}

/*
 * SMPs by way of this cable have been reaching the wrong devices, perhaps since its switch was last
 * quiet. Reading everything finds what they did, but no read tells who has missed ClientReregister.
 */
static void note_strays(struct discovery *discovery, port_id port)
{
	struct model *model = discovery->model;
	uint32_t since = MAX(1, discovery->nodes[node_id_of(model->fabric, port)].quiet_in);

	for (port_id host = 0; host < model->fabric->port_count; host++)
		model->ports[host].reregistered &= model->ports[host].reregistered_in < since;
	model->agenda.astray_in = model->agenda.round;
	agenda_ask(model, WORK_FULL);
}

void cabling_found(struct discovery *discovery, port_id port, const uint8_t *node_info,
		   uint64_t m_key)
{
	struct model *model = discovery->model;
	struct fabric *fabric = discovery->fabric;
	struct identity id;
	bool is_valid = identity_read(fabric->dialect, node_info, &id) && id.local_port;

	if (quarantine_stops(discovery, port, &id, node_info))
		return;
	if (!is_valid) {
		cabling_cut(discovery, port, "leads to another device now");
		refuse(discovery, port, PROBLEM_INVALID_DEVICE,
		       "reports GUID 0 or an impossible type or port", "Check its firmware");
		return;
	}
	node_id node = fabric_find_node(fabric, id.guid);
	bool fits = node != NO_NODE && identity_fits(&id, &fabric->nodes[node]);
	port_id found = fits ? port_id_of(fabric, node, id.local_port) : NO_PORT;

	if (fits && fabric->ports[port].peer == found) {
		discovery->ports[port].sees = found;
		discovery->ports[found].sees = port;
		discovery->ports[found].probed_in = model->agenda.round;
		discovery_read_found(discovery, found, false);
		return;
	}
	if (fabric->ports[port].peer != NO_PORT && !is_end_port(fabric, fabric->ports[port].peer) &&
	    model->term)
		note_strays(discovery, port);
	cabling_cut(discovery, port, "leads to another device now");
	if (node == NO_NODE || fabric->nodes[node].absent)
		admit(discovery, port, fits ? node : NO_NODE, &id, node_info, m_key);
	else if (!fits || found == port)
		refuse_duplicate(discovery, port, fabric->nodes[node].first_port);
	else if (witness_of(model, found) == NO_PORT)
		admit(discovery, port, node, &id, node_info, m_key);
	else
		claim(discovery, port, found);
}

void cabling_probe_again(struct discovery *discovery, port_id port)
{
	discovery->ports[port].probed_in = 0;
	discovery_probe(discovery, port);
}

bool cabling_settle_claims(struct discovery *discovery)
{
	for_each_agenda_port(discovery->model, port) {
		struct port_reading *status = &discovery->ports[port];
		port_id claimed = status->sees;

		if (claimed == NO_PORT || claimed == discovery->fabric->ports[port].peer)
			continue;
		status->sees = NO_PORT;
		if (discovery->model->nodes[node_id_of(discovery->fabric, claimed)].silent)
			continue;
		if (++status->doubts > DOUBTS_MAX) {
			refuse_duplicate(discovery, port, claimed);
			continue;
		}
		if (witness_of(discovery->model, claimed) != NO_PORT &&
		    !node_of(discovery->fabric, claimed)->absent)
			cabling_probe_again(discovery, witness_of(discovery->model, claimed));
		cabling_probe_again(discovery, port);
	}
	return !exchange_is_idle(discovery->exchange);
}

void cabling_prune(struct discovery *discovery)
{
	struct model *model = discovery->model;
	const struct fabric *fabric = model->fabric;

	directed_routes_update(model);
	if (!model->has_unreachable)
		return;
	model->has_unreachable = false;
	for (node_id node = 0; node < fabric->node_count; node++) {
		if (fabric->nodes[node].absent || model->nodes[node].reachable)
			continue;
		/* One that was found in this very round has never been part of the fabric. */
		if (model->established && is_live_switch(fabric, node) && own_link_is_up(model) &&
		    discovery->ports[port_id_of(fabric, node, 0)].found_in != model->agenda.round) {
			journal_event_at(model->journal, site_of_node(model->fabric, node),
					 SEVERITY_WARNING, "switch_lost",
					 "switch %s is out of reach", node_name(fabric, node).text);
			absence_note(discovery, port_id_of(fabric, node, 0));
		}
		model_remove_node(model, node);
	}
}

static bool is_read(const struct model *model, port_id port)
{
	node_id node = node_id_of(model->fabric, port);

	return port_info_of(model, port) && model->fabric->ports[port].state > PORT_DOWN &&
	       (is_end_port(model->fabric, port) ||
		(switch_info_of(model, node) &&
		 port_info_of(model, end_port_of(model->fabric, port))));
}

static void judge_link(struct discovery *discovery, port_id port)
{
	struct model *model = discovery->model;
	const struct port *near = &model->fabric->ports[port];
	struct port_status *status = &model->ports[port];
	bool mute = near->peer == NO_PORT && near->state > PORT_DOWN && near->number;
	bool is_judged = mute && !status->refused && !discovery->ports[port].put_off;

	if (discovery->ports[port].is_new && model->established && port < near->peer &&
	    near->peer != NO_PORT)
		journal_event_at(model->journal, site_of(model->fabric, port), SEVERITY_INFO,
				 "link_up", "%s is up, at %s", cable_name(model->fabric, port).text,
				 rate_name(near->rate).text);
	if (is_judged && !status->mute_rounds)
		port_problem_open(
			model, port, PROBLEM_SILENT_LINK,
			"the link at %s is up, but nothing answers behind it; it is probed at each "
			"sweep. If an M_Key protects that device, add the key to previous_m_keys",
			port_name(model->fabric, port).text);
	if (!mute && status->mute)
		port_problems_close(model, port);
	if (!mute) {
		status->mute_rounds = 0;
	} else if (is_judged && status->mute_rounds < EAGER_TRIES) {
		status->mute_rounds++;
		agenda_ask(model, WORK_RETRY);
	}
	status->mute = mute;
	if (discovery->ports[port].put_off)
		agenda_read(model, port, READ_PROBE);
	discovery->ports[port].is_new = discovery->ports[port].put_off = false;
	discovery->ports[port].doubts = discovery->ports[port].suspicions = 0;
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
static bool is_too_small(const struct discovery *discovery, port_id port, lid_t lid_in_use)
{
	const struct node *node = node_of(discovery->fabric, port);

	return node_is_switch(node) && node->lft_cap && node->lft_cap <= lid_in_use &&
	       discovery->fabric->ports[port].state != PORT_ACTIVE &&
	       discovery->ports[node->first_port].found_in == discovery->model->agenda.round &&
	       node->first_port != discovery->model->self;
}

/* Such a cable must not cost a running fabric its master. */
static bool is_foreign_plane(const struct model *model, port_id port)
{
	return model->fabric->ports[model->self].state == PORT_ACTIVE &&
	       !is_end_port(model->fabric, port) && cable_is_plane(model, port) &&
	       !cable_is_plane(model, model->self);
}

/* True at the end that stays in reach. */
static bool brings_planes(const struct model *model, port_id port)
{
	const struct port *near = &model->fabric->ports[port];

	return near->state != PORT_ACTIVE && model->nodes[near->node].via != near->peer &&
	       is_foreign_plane(model, port);
}

void cabling_leave_out(struct discovery *discovery, port_id port)
{
	port_id peer = discovery->fabric->ports[port].peer;

	discovery->ports[port].sees = discovery->ports[peer].sees = NO_PORT;
	fabric_disconnect(discovery->fabric, port);
	model_changed(discovery->model, CHANGE_REACH);
}

/* The last cable on the way to a node that is new and not Active, or NO_PORT. */
static port_id border_before(struct discovery *discovery, node_id node)
{
	struct model *model = discovery->model;

	directed_routes_update(model);

	port_id via = model->nodes[node].via;

	while (via != NO_PORT &&
	       (!discovery->ports[via].is_new || model->fabric->ports[via].state == PORT_ACTIVE))
		via = model->nodes[node_id_of(model->fabric, via)].via;
	return via;
}

/* Planes that are Active belong to another fabric, and none of its switches may be written to. */
static void shut_out_live_planes(struct discovery *discovery)
{
	for_each_agenda_port(discovery->model, port) {
		const struct port *link = &discovery->fabric->ports[port];
		port_id border;

		if (!discovery->ports[port].is_new || link->state != PORT_ACTIVE ||
		    !is_foreign_plane(discovery->model, port))
			continue;
		while ((border = border_before(discovery, link->node)) != NO_PORT) {
			refuse(discovery, border, PROBLEM_INVALID_DEVICE,
			       "is part of a planarized (XDR) fabric, which cannot be routed",
			       "Take that cable out");
			cabling_leave_out(discovery, border);
		}
	}
	cabling_prune(discovery);
}

void cabling_drop_unread(struct discovery *discovery)
{
	struct model *model = discovery->model;
	struct fabric *fabric = discovery->fabric;
	lid_t lid_in_use = model->agenda.first_gain ? highest_active_lid(fabric) : 0;

	shut_out_live_planes(discovery);
	for_each_agenda_port(model, port) {
		if (fabric->ports[port].peer == NO_PORT || !discovery->ports[port].is_new)
			continue;
		if (is_too_small(discovery, port, lid_in_use))
			refuse(discovery, fabric->ports[port].peer, PROBLEM_INVALID_DEVICE,
			       "is a switch whose table is too small for the LIDs in use",
			       "Use a larger one");
		else if (brings_planes(model, port))
			refuse(discovery, port, PROBLEM_INVALID_DEVICE,
			       "is on one plane of a planarized (XDR) cable, which cannot be "
			       "routed",
			       "Connect it to a fabric that the vendor's manager runs");
		else if (is_read(model, port))
			continue;
		else
			agenda_ask(model, WORK_RETRY);
		cabling_leave_out(discovery, port);
	}
	cabling_prune(discovery);
	for_each_agenda_port(model, port) {
		discovery->has_changed |=
			discovery->ports[port].is_new && fabric->ports[port].peer != NO_PORT;
		judge_link(discovery, port);
	}
	quarantine_end_round(discovery);
}
