/* Asks the devices on the agenda, and goes on from what they answer. */
#include "ib/attr_ib.h"
#include "sm/sweep/discover/private.h"

/* An operation's `value`. A light round spares a switch's idle ports, and a host port's tables. */
enum extent { THOROUGH, LIGHT };

enum { JOINS_MAX = 4 };

static void read_port(struct discovery *discovery, port_id port, enum extent extent);

struct discovery *discovery_new(struct model *model, struct exchange *exchange, struct holds *holds)
{
	static const struct port_reading blank = { .sees = NO_PORT };
	struct discovery *discovery = g_new(struct discovery, 1);

	*discovery = (struct discovery){ model,
					 model->fabric,
					 exchange,
					 .holds = holds,
					 .absences = absences_new(),
					 .quarantine = quarantine_new() };
	model_keep_by_node(model, discovery->nodes, NULL);
	model_keep_by_port(model, discovery->ports, &blank);
	return discovery;
}

void discovery_free(struct discovery *discovery)
{
	g_hash_table_unref(discovery->absences);
	g_hash_table_unref(discovery->quarantine);
	g_free(discovery);
}

static void request(struct discovery *discovery, port_id port, uint16_t attribute,
		    const struct operation_type *type, uint32_t value)
{
	exchange_add(discovery->exchange, discovery,
		     info_at(discovery->model, port, attribute, type, value), NULL);
}

static void request_switch_info(struct discovery *discovery, node_id node,
				const struct operation_type *type, enum extent extent)
{
	request(discovery, port_id_of(discovery->fabric, node, 0), UMAD_SM_ATTR_SWITCH_INFO, type,
		extent);
}

/* A host port that was never read, or our adapter's other one, says nothing of its node. */
static void note_missed(struct discovery *discovery, port_id port)
{
	struct model *model = discovery->model;
	node_id node = node_id_of(model->fabric, port);

	discovery->nodes[node].missed |=
		is_live_switch(model->fabric, node) || port == model->self ||
		(port_info_of(model, port) && node != node_id_of(model->fabric, model->self));
}

/* Neither end of the cable is set up until it has been probed again. */
static void put_off(struct discovery *discovery, port_id port)
{
	port_id peer = discovery->fabric->ports[port].peer;

	agenda_list_cable(discovery->model, port);
	discovery->ports[port].put_off = discovery->model->ports[port].failed = true;
	if (peer != NO_PORT)
		discovery->model->ports[peer].failed = true;
	agenda_ask(discovery->model, WORK_RETRY);
}

static void missed(struct model *model, const struct operation *operation, int status)
{
	struct discovery *discovery = operation->owner;

	discovery->nodes[operation->node].examining = false;
	if (status == STATUS_PUT_OFF) {
		port_id peer = model->fabric->ports[operation->port].peer;

		if (peer != NO_PORT && !is_live_switch(model->fabric, operation->node))
			put_off(discovery, peer);
		return;
	}
	note_missed(discovery, operation->port);
	/* The switch's change flag is cleared by now, so nothing else would lead back to this port.
	 */
	if (!is_end_port(model->fabric, operation->port) &&
	    !node_of(model->fabric, operation->port)->absent) {
		agenda_read(model, operation->port, READ_PROBE);
		agenda_ask(model, WORK_RETRY);
	}
	if (status != STATUS_SILENT)
		operation_failed(model, operation, status);
}

static bool probe_needed(struct model *model, const struct operation *operation)
{
	struct discovery *discovery = operation->owner;
	const struct port_reading *status = &discovery->ports[operation->port];

	/* The far end may have seen this cable meanwhile. */
	return status->probed_in != model->agenda.round || status->sees == NO_PORT ||
	       status->sees != model->fabric->ports[operation->port].peer;
}

static void probe_answered(struct model *model, const struct operation *operation,
			   const uint8_t *info)
{
	struct discovery *discovery = operation->owner;

	discovery->ports[operation->port].probing = false;
	discovery->ports[operation->port].probed_in = model->agenda.round;
	cabling_found(discovery, operation->port, info, operation->m_key);
}

static void probe_failed(struct model *model, const struct operation *operation, int status)
{
	struct discovery *discovery = operation->owner;
	port_id port = operation->port, peer = model->fabric->ports[port].peer;

	discovery->ports[port].probing = false;
	if (status == STATUS_UNSENT)
		return;
	discovery->ports[port].probed_in = model->agenda.round;
	if (status == STATUS_PUT_OFF) {
		put_off(discovery, port);
		return;
	}
	discovery->ports[port].sees = NO_PORT;
	if (peer == NO_PORT)
		return;
	/* A link that has stayed up has the same device at its far end, even if that says nothing.
	 */
	if (model->fabric->ports[port].state == PORT_INIT)
		cabling_cut(discovery, port, "has retrained, and its far end does not answer");
	else if (is_end_port(model->fabric, peer))
		note_missed(discovery, peer);
}

static void probe(struct discovery *discovery, port_id port)
{
	static const struct operation_type type = { .probe = true,
						    .needed = probe_needed,
						    .answered = probe_answered,
						    .failed = probe_failed };
	struct port_reading *status = &discovery->ports[port];

	if (status->probing || status->probed_in == discovery->model->agenda.round)
		return;
	struct operation operation =
		info_at(discovery->model, port, UMAD_SM_ATTR_NODE_INFO, &type, 0);

	status->probing = true;
	operation.expected = status->claimant;
	status->claimant = 0;
	exchange_add(discovery->exchange, discovery, operation, NULL);
}

/* Probes into the unknown are few at a time. If one waits, this one makes it needless. */
void discovery_expect(struct discovery *discovery, port_id port, port_id claimant)
{
	struct port_reading *status = &discovery->ports[port];
	bool waits = status->probing;

	status->claimant = claimant;
	status->probing = false;
	if (waits)
		probe(discovery, port);
}

/* For a port out of which we can send: a switch's, or our own. */
static void follow_link(struct discovery *discovery, port_id port, bool retrained)
{
	const struct port *near = &discovery->fabric->ports[port];
	struct port_status *status = &discovery->model->ports[port];
	bool asked = status->wants_probe || retrained || discovery->reach == REACH_ALL ||
		     (discovery->reach == REACH_END_PORTS && near->peer != NO_PORT &&
		      is_end_port(discovery->fabric, near->peer)) ||
		     (status->mute && quarantine_holds(discovery, port));

	status->wants_probe = false;
	if (retrained && port_joins_switches(discovery->fabric, port)) {
		damping_note_flap(discovery->holds, port);
		agenda_ask(discovery->model, WORK_REPAIR);
	}
	if (near->state <= PORT_DOWN)
		cabling_cut(discovery, port, "is down");
	/* A repair does not wait for a link that is known to lead nowhere. */
	else if (asked || (!status->mute && (near->peer == NO_PORT || near->state != PORT_ACTIVE)))
		probe(discovery, port);
}

static void description_read(struct model *model, const struct operation *operation,
			     const uint8_t *data)
{
	struct discovery *discovery = operation->owner;
	const char *description = model->fabric->nodes[operation->node].description;
	char before[DESCRIPTION_SIZE + 1];

	g_strlcpy(before, description, sizeof(before));
	operation_cache(model, operation, data);
	names_note(model, operation->node);
	discovery->has_changed |= strcmp(before, description) != 0;
}

static unsigned key_blocks_of(const struct model *model, port_id port)
{
	return (MIN(node_of(model->fabric, port)->partition_cap, PKEYS_MAX) + IB_PKEYS_PER_BLOCK -
		1) /
	       IB_PKEYS_PER_BLOCK;
}

static bool lacks_tables(const struct model *model, port_id port)
{
	for (unsigned block = 0; block < key_blocks_of(model, port); block++)
		if (!cache_get(model, port, UMAD_SM_ATTR_PKEY_TABLE, block))
			return true;
	return !device_get(model->devices[node_id_of(model->fabric, port)], UMAD_SM_ATTR_NODE_DESC,
			   0, 0);
}

static void read_end_port_tables(struct discovery *discovery, port_id port)
{
	static const struct operation_type description = { .answered = description_read,
							   .failed = missed };
	static const struct operation_type keys = { .answered = operation_cache, .failed = missed };

	exchange_add(discovery->exchange, discovery,
		     (struct operation){ .type = &description,
					 .port = port,
					 .attribute = UMAD_SM_ATTR_NODE_DESC,
					 .size = DESCRIPTION_SIZE },
		     NULL);
	for (unsigned block = 0; block < key_blocks_of(discovery->model, port); block++) {
		struct operation operation =
			table_at(discovery->model, port, UMAD_SM_ATTR_PKEY_TABLE, block,
				 2 * IB_PKEYS_PER_BLOCK);

		operation.type = &keys;
		if (!cache_get(discovery->model, port, operation.attribute, block))
			exchange_add(discovery->exchange, discovery, operation, NULL);
	}
}

/* It has been set up before, so a reset would change what was read of it. */
static bool leads_to_used_host(const struct model *model, port_id port)
{
	port_id peer = model->fabric->ports[port].peer;

	return peer != NO_PORT && model->ports[peer].may_have_reset &&
	       field_get(port_info_of(model, peer), model->layout->port.sm_lid);
}

static void read_external_ports(struct discovery *discovery, node_id node, enum extent extent)
{
	unsigned count = discovery->fabric->nodes[node].port_count;

	/* Each starts elsewhere, so that a row of leaves does not probe one spine all at once. */
	for (unsigned i = 0; i < count; i++) {
		port_id port = port_id_of(discovery->fabric, node, 1 + (i + node) % count);

		if (extent == THOROUGH || discovery->fabric->ports[port].state > PORT_INIT ||
		    leads_to_used_host(discovery->model, port))
			read_port(discovery, port, extent);
	}
}

static bool has_lost_its_lid(const struct model *model, port_id port, const uint8_t *info)
{
	const uint8_t *known = port_info_of(model, port);

	return is_end_port(model->fabric, port) && known &&
	       field_get(known, model->layout->port.lid) &&
	       !field_get(info, model->layout->port.lid);
}

/* A host that was reset comes back without its LID, and that is no fault of the cable. */
static bool host_link_has_flapped(const struct model *model, port_id port, const uint8_t *info)
{
	const struct port *before = &model->fabric->ports[port];

	return before->number && model->ports[port].lid && before->state != PORT_INIT &&
	       (before->peer == NO_PORT || !model->ports[before->peer].refused) &&
	       field_get(info, model->layout->port.state) == PORT_INIT &&
	       field_get(info, model->layout->port.lid) == model->ports[port].lid;
}

static void port_read(struct model *model, const struct operation *operation, const uint8_t *info)
{
	struct discovery *discovery = operation->owner;
	port_id port = operation->port;
	node_id node = node_id_of(model->fabric, port);
	bool was_reset = is_live_switch(model->fabric, node) && has_lost_its_lid(model, port, info);
	bool flapped = host_link_has_flapped(model, port, info);

	if (model->ports[port].may_have_reset)
		cache_doubt_port(model, port);
	model->ports[port].may_have_reset = false;
	bool retrained = model_note_port_info(model, port, info);

	if (flapped)
		damping_note_flap(discovery->holds, port);
	if (retrained)
		discovery->ports[port].probed_in = 0;
	if (was_reset)
		cache_doubt_node(model, node);
	silence_note_answer(discovery, node);
	model->ports[port].read_in = model->agenda.round;
	if (!is_end_port(model->fabric, port)) {
		follow_link(discovery, port, retrained);
	} else if (node_is_switch(&model->fabric->nodes[node])) {
		read_end_port_tables(discovery, port);
		read_external_ports(discovery, node, THOROUGH);
	} else {
		if (port == model->self)
			follow_link(discovery, port, retrained);
		if (operation->value == THOROUGH || lacks_tables(model, port))
			read_end_port_tables(discovery, port);
	}
}

static void read_port(struct discovery *discovery, port_id port, enum extent extent)
{
	static const struct operation_type type = { .delayed = silence_note_delay,
						    .answered = port_read,
						    .failed = missed };

	request(discovery, port, UMAD_SM_ATTR_PORT_INFO, &type, extent);
}

/* Port 0 goes first, since it holds the M_Key and the capabilities that the others need. */
static void read_ports(struct discovery *discovery, node_id node, enum extent extent)
{
	discovery->nodes[node].examining = false;
	if (extent == THOROUGH)
		read_port(discovery, port_id_of(discovery->fabric, node, 0), extent);
	else
		read_external_ports(discovery, node, extent);
}

static void fill_clear(struct model *model, const struct operation *operation, uint8_t *info)
{
	memcpy(info, switch_info_of(model, operation->node), operation->size);
	field_put(info, model->layout->sw.port_state_change, 1);
}

static void cleared(struct model *model, const struct operation *operation,
		    const uint8_t *info G_GNUC_UNUSED)
{
	model->nodes[operation->node].change_left_set = false;
	read_ports(operation->owner, operation->node, operation->value);
}

static void not_cleared(struct model *model, const struct operation *operation, int status)
{
	if (!model->fabric->nodes[operation->node].absent)
		read_ports(operation->owner, operation->node, THOROUGH);
	if (status != STATUS_UNSENT)
		agenda_ask(model, WORK_RETRY);
}

/* The flag is cleared before the ports are read, so that no change can fall between the two. */
static void clear_and_read(struct discovery *discovery, node_id node, enum extent extent)
{
	static const struct operation_type type = { .set = true,
						    .alone = true,
						    .fill = fill_clear,
						    .delayed = silence_note_delay,
						    .answered = cleared,
						    .failed = not_cleared };

	request_switch_info(discovery, node, &type, extent);
}

static bool has_lost_its_table(const struct model *model, node_id node, const uint8_t *info)
{
	const uint8_t *known = switch_info_of(model, node);

	return known && field_get(known, model->layout->sw.linear_top) !=
				field_get(info, model->layout->sw.linear_top);
}

static void switch_read(struct model *model, const struct operation *operation, const uint8_t *info)
{
	struct discovery *discovery = operation->owner;
	node_id node = operation->node;
	bool changed = field_get(info, model->layout->sw.port_state_change);

	if (has_lost_its_table(model, node, info)) {
		if (model->term && model->established &&
		    !field_get(info, model->layout->sw.linear_top))
			journal_event_at(model->journal, site_of_node(model->fabric, node),
					 SEVERITY_WARNING, "switch_reset",
					 "switch %s has lost its tables",
					 node_name(model->fabric, node).text);
		cache_doubt_node(model, node);
		agenda_ask(model, WORK_REPAIR);
	}
	model_note_switch_info(model, node, info);
	model->nodes[node].change_left_set = changed;
	if (changed && may_write(model))
		clear_and_read(discovery, node, THOROUGH);
	else
		read_ports(discovery, node, THOROUGH);
}

static void read_switch(struct discovery *discovery, node_id node)
{
	static const struct operation_type type = { .delayed = silence_note_delay,
						    .answered = switch_read,
						    .failed = missed };

	discovery->nodes[node].examining = true;
	discovery->nodes[node].examined_in = discovery->model->agenda.round;
	request_switch_info(discovery, node, &type, THOROUGH);
}

void discovery_examine_once(struct discovery *discovery, node_id node)
{
	if (is_live_switch(discovery->fabric, node) &&
	    discovery->nodes[node].examined_in != discovery->model->agenda.round)
		discovery_examine(discovery, node);
}

static void identified(struct model *model, const struct operation *operation, const uint8_t *info)
{
	struct discovery *discovery = operation->owner;
	node_id node = operation->node;

	if (field_get(info, model->layout->node.guid) == model->fabric->nodes[node].guid) {
		read_switch(discovery, node);
		return;
	}
	missed(model, operation, STATUS_SILENT);
	if (model->nodes[node].via != NO_PORT)
		discovery_probe(discovery, model->nodes[node].via);
}

/* After cables were moved its route may lead to another switch, so it is asked who it is. */
void discovery_examine(struct discovery *discovery, node_id node)
{
	static const struct operation_type type = { .delayed = silence_examine_route,
						    .answered = identified,
						    .failed = missed };
	struct model *model = discovery->model;
	struct node_reading *status = &discovery->nodes[node];

	model->nodes[node].wants_examining = model->nodes[node].wants_poll = false;
	if (status->examining)
		return;
	status->examining = true;
	status->examined_in = model->agenda.round;
	request(discovery, port_id_of(model->fabric, node, 0), UMAD_SM_ATTR_NODE_INFO, &type, 0);
}

static void call_port(struct discovery *discovery, port_id port);

static void port_called(struct model *model, const struct operation *operation, const uint8_t *info)
{
	struct discovery *discovery = operation->owner;
	const struct fabric *fabric = model->fabric;
	const struct port *port = &fabric->ports[operation->port];

	if (!port->lid || field_get(info, model->layout->port.lid) != port->lid ||
	    field_get(info, model->layout->port.state) != port->state) {
		if (!port->number)
			discovery_examine_once(discovery, port->node);
		else if (port->peer != NO_PORT)
			discovery_probe(discovery, port->peer);
		return;
	}
	model_note_port_info(model, operation->port, info);
	silence_note_answer(discovery, port->node);
	model->ports[operation->port].read_in = model->agenda.round;
	for (unsigned number = 1; !port->number && number <= fabric->nodes[port->node].port_count;
	     number++) {
		port_id near = port_id_of(fabric, port->node, number),
			far = fabric->ports[near].peer;

		if (model->ports[near].mute)
			discovery_probe(discovery, near);
		else if (far != NO_PORT && far != model->self && is_end_port(fabric, far))
			call_port(discovery, far);
	}
}

/* A switch answers before its hosts are asked, so that a part that is cut off costs few timeouts.
 */
static void call_port(struct discovery *discovery, port_id port)
{
	static const struct operation_type type = { .answered = port_called, .failed = missed };

	request(discovery, port, UMAD_SM_ATTR_PORT_INFO, &type, 0);
}

static void polled(struct model *model, const struct operation *operation, const uint8_t *info)
{
	struct discovery *discovery = operation->owner;
	node_id node = operation->node;

	if (field_get(info, model->layout->sw.port_state_change) ||
	    has_lost_its_table(model, node, info) || model->nodes[node].silent) {
		discovery_examine(discovery, node);
		return;
	}
	/* An examination clears the flag before it has found what has changed. */
	if (discovery->nodes[node].examined_in != model->agenda.round)
		discovery->nodes[node].quiet_in = model->agenda.round;
	if (discovery->reach == REACH_END_PORTS)
		call_port(discovery, operation->port);
}

void discovery_poll(struct discovery *discovery, node_id node)
{
	static const struct operation_type poll = { .delayed = silence_note_delay,
						    .answered = polled,
						    .failed = missed };
	static const struct operation_type call = { .delayed = silence_examine_route,
						    .answered = polled,
						    .failed = missed };

	discovery->model->nodes[node].wants_poll = false;
	request_switch_info(discovery, node, discovery->reach == REACH_END_PORTS ? &call : &poll,
			    THOROUGH);
}

void discovery_read_found(struct discovery *discovery, port_id port, bool is_new)
{
	node_id node = node_id_of(discovery->fabric, port);

	if (!node_is_switch(&discovery->fabric->nodes[node])) {
		if (is_new || port != discovery->model->self)
			read_port(discovery, port, THOROUGH);
	} else if (is_new) {
		read_switch(discovery, node);
	} else if (discovery->nodes[node].examined_in != discovery->model->agenda.round) {
		discovery_examine(discovery, node);
	}
}

static void start_probe(struct discovery *discovery, port_id port)
{
	/* Only our own port is polled so often that its tables are worth sparing. */
	if (!node_of(discovery->fabric, port)->absent)
		read_port(discovery, port,
			  port == discovery->model->self && discovery->reach != REACH_ALL ?
				  LIGHT :
				  THOROUGH);
}

void discovery_probe(struct discovery *discovery, port_id port)
{
	agenda_read(discovery->model, port, READ_PROBE);
	start_probe(discovery, port);
}

bool discovery_join(struct discovery *discovery, node_id node)
{
	if (!discovery->model->agenda.discovering || !is_live_switch(discovery->fabric, node) ||
	    discovery->nodes[node].joins == JOINS_MAX)
		return false;
	discovery->nodes[node].joins++;
	agenda_read(discovery->model, port_id_of(discovery->fabric, node, 0), READ_EXAMINE);
	discovery_examine(discovery, node);
	return true;
}

bool discovery_is_examining(const struct discovery *discovery, node_id node)
{
	return discovery->nodes[node].examining;
}

bool discovery_just_found(const struct discovery *discovery, port_id port)
{
	return discovery->ports[port].found_in == discovery->model->agenda.round;
}

static void self_missed(struct model *model, const struct operation *operation G_GNUC_UNUSED,
			int status)
{
	if (status == STATUS_SILENT)
		journal_open_problem(model->journal, SEVERITY_ERROR, "unknown_m_key", "own port",
				     "this manager's own port does not answer, as when an M_Key "
				     "that the keys file lacks protects it. Add that key as m_key "
				     "or to previous_m_keys, and reload");
}

static void self_read(struct model *model, const struct operation *operation, const uint8_t *info)
{
	journal_close_problem(model->journal, "unknown_m_key", "own port");
	cabling_found_self(operation->owner, info);
}

/*
 * The switch was read a moment ago, before we had the right to clear its flag. Only links that
 * carry traffic, or did, are read again now. The rest is confirmed once the fabric is up.
 */
static void clear_late(struct discovery *discovery, node_id node)
{
	discovery->nodes[node].examined_in = discovery->model->agenda.round;
	discovery->model->nodes[node].wants_poll = false;
	discovery->model->nodes[node].unconfirmed = true;
	agenda_ask(discovery->model, WORK_CONFIRM);
	clear_and_read(discovery, node, LIGHT);
}

static void start_requested(struct discovery *discovery, bool clears)
{
	struct model *model = discovery->model;

	for_each_agenda_node(model, node) {
		const struct node_status *status = &model->nodes[node];

		if (!is_live_switch(model->fabric, node))
			continue;
		if (status->wants_examining || discovery->reach == REACH_ALL)
			discovery_examine(discovery, node);
		else if (status->change_left_set && model->term && clears)
			clear_late(discovery, node);
		else if (status->wants_poll || discovery->reach == REACH_END_PORTS)
			discovery_poll(discovery, node);
	}
	for_each_agenda_port(model, port)
		if (model->ports[port].wants_probe && port != model->self &&
		    !model->nodes[node_id_of(model->fabric, port)].silent)
			start_probe(discovery, port);
}

void discovery_start(struct discovery *discovery, enum reach reach)
{
	static const struct operation_type first = { .answered = self_read, .failed = self_missed };
	struct model *model = discovery->model;

	model->agenda.discovering = true;
	model->agenda.round++;
	discovery->reach = reach;
	if (model->self == NO_PORT) {
		request(discovery, NO_PORT, UMAD_SM_ATTR_NODE_INFO, &first, 0);
		return;
	}
	bool clears = agenda_take(model, WORK_CLEAR_FLAGS);

	if (reach != REACH_AGENDA || clears)
		agenda_list_all(model);
	for_each_agenda_node(model, node)
		if (reach == REACH_ALL || model->nodes[node].suspect)
			cache_doubt_node(model, node);
	/* Some adapters discard the traps of their own port, so every round reads it. */
	if (is_live_switch(model->fabric, node_id_of(model->fabric, model->self)))
		agenda_read(model, model->self, READ_POLL);
	else if (model->fabric->ports[model->self].peer == NO_PORT || reach == REACH_END_PORTS)
		discovery_probe(discovery, model->self);
	else
		start_probe(discovery, model->self);
	start_requested(discovery, clears);
}

bool discovery_conclude(struct discovery *discovery)
{
	if (discovery->model->self != NO_PORT) {
		cabling_prune(discovery);
		if (silence_escalate(discovery) || cabling_settle_claims(discovery) ||
		    vendor_ask(discovery) || quarantine_judge(discovery))
			return false;
		cabling_drop_unread(discovery);
	}
	discovery_abandon(discovery);
	agenda_tidy(discovery->model);
	return true;
}

void discovery_abandon(struct discovery *discovery)
{
	discovery->model->agenda.discovering = false;
	silence_end_round(discovery);
	for_each_agenda_node(discovery->model, node)
		discovery->nodes[node] =
			(struct node_reading){ .examined_in = discovery->nodes[node].examined_in,
					       .quiet_in = discovery->nodes[node].quiet_in };
	for_each_agenda_port(discovery->model, port)
		discovery->ports[port].probing = false;
}
