#include "sm/sweep/look.h"

#include "ib/attr_ib.h"
#include "sm/sweep/agenda.h"
#include "sm/sweep/cabling.h"
#include "sm/sweep/damping.h"
#include "sm/sweep/switch_info.h"
#include "sm/sweep/tables.h"

/* What is tried, in turn, when a switch does not answer. */
enum escalation { ASK_AROUND, ASK_AGAIN, GIVE_UP };

/* An operation's `value`. A light look spares a switch's ports in Init, and a host port's tables.
 */
enum extent { THOROUGH, LIGHT };

static void examine_switch(struct sweep *sweep, node_id node);

/* A host port that was never read, or our adapter's other one, says nothing of its node. */
static void note_missed(struct sweep *sweep, port_id port)
{
	node_id node = node_id_of(sweep, port);

	sweep->nodes[node].missed |=
		is_live_switch(sweep, node) || port == sweep->self ||
		(port_info_of(sweep, port) && node != node_id_of(sweep, sweep->self));
}

static void missed(struct sweep *sweep, const struct operation *operation, int status)
{
	struct node_status *node = &sweep->nodes[node_id_of(sweep, operation->port)];

	node->examining = false;
	note_missed(sweep, operation->port);
	/* The switch's change flag is cleared by now, so nothing else would lead back to this port.
	 */
	if (!is_end_port(sweep, operation->port) &&
	    !node_of(sweep->fabric, operation->port)->absent)
		sweep->ports[operation->port].wants_probe = sweep->unfinished = true;
	if (status != STATUS_SILENT)
		state_note_failure(sweep, operation, status);
}

static void heard_from(struct sweep *sweep, node_id node)
{
	struct node_status *status = &sweep->nodes[node];

	status->missed = false;
	if (!status->silent)
		return;
	status->silent = false;
	sweep->paths_stale = sweep->pending.waves = sweep->pending.ports = true;
	bool had_problem = journal_close_problem(
		sweep->subnet->journal, "silent_node",
		state_subject(sweep, port_id_of(sweep->fabric, node, 0)).text);
	if (had_problem)
		journal_event(sweep->subnet->journal, SEVERITY_INFO, "node_answers",
			      "%s answers again", node_name(sweep->fabric, node).text);
}

static bool probe_needed(struct sweep *sweep, const struct operation *operation)
{
	const struct port_status *status = &sweep->ports[operation->port];

	/* The far end may have seen this cable meanwhile. */
	return status->probed_in != sweep->look_number || status->sees == NO_PORT ||
	       status->sees != sweep->fabric->ports[operation->port].peer;
}

static void probe_answered(struct sweep *sweep, const struct operation *operation,
			   const uint8_t *info)
{
	sweep->ports[operation->port].probing = false;
	sweep->ports[operation->port].probed_in = sweep->look_number;
	cabling_found(sweep, operation->port, info, operation->m_key);
}

static void probe_failed(struct sweep *sweep, const struct operation *operation, int status)
{
	port_id port = operation->port, peer = sweep->fabric->ports[port].peer;

	sweep->ports[port].probing = false;
	if (status == STATUS_UNSENT)
		return;
	sweep->ports[port].probed_in = sweep->look_number;
	sweep->ports[port].sees = NO_PORT;
	if (peer == NO_PORT)
		return;
	/* A link that has stayed up has the same device at its far end, even if that says nothing.
	 */
	if (sweep->fabric->ports[port].state == PORT_INIT)
		cabling_cut(sweep, port, "has retrained, and its far end does not answer");
	else if (is_end_port(sweep, peer))
		note_missed(sweep, peer);
}

static void probe(struct sweep *sweep, port_id port)
{
	static const struct operation_type type = { .probe = true,
						    .needed = probe_needed,
						    .answered = probe_answered,
						    .failed = probe_failed };
	struct port_status *status = &sweep->ports[port];

	if (status->probing || status->probed_in == sweep->look_number)
		return;
	status->probing = true;
	exchange_add(sweep,
		     (struct operation){ .type = &type,
					 .port = port,
					 .attribute = UMAD_SM_ATTR_NODE_INFO,
					 .size = sweep->layout->node.size },
		     NULL);
}

/* For a port out of which we can send: a switch's, or our own. */
static void follow_link(struct sweep *sweep, port_id port, bool retrained)
{
	const struct port *model = &sweep->fabric->ports[port];
	struct port_status *status = &sweep->ports[port];
	bool asked = status->wants_probe || retrained || sweep->deep;

	status->wants_probe = false;
	if (retrained && model->peer != NO_PORT) {
		damping_note_flap(sweep, port);
		sweep->pending.loss |= port_joins_switches(sweep->fabric, port);
	}
	if (model->state <= PORT_DOWN)
		cabling_cut(sweep, port, "is down");
	/* A repair does not wait for a link that is known to lead nowhere. */
	else if (asked ||
		 (!status->mute && (model->peer == NO_PORT || model->state != PORT_ACTIVE)))
		probe(sweep, port);
}

static void description_read(struct sweep *sweep, const struct operation *operation,
			     const uint8_t *data)
{
	state_file(sweep, operation, data);
	state_note_description(sweep, node_id_of(sweep, operation->port));
}

static void read_end_port_tables(struct sweep *sweep, port_id port)
{
	static const struct operation_type description = { .answered = description_read,
							   .failed = missed };
	static const struct operation_type keys = { .answered = state_file, .failed = missed };
	const struct port *model = &sweep->fabric->ports[port];
	unsigned blocks = (MIN(node_of(sweep->fabric, port)->partition_cap, PKEYS_MAX) +
			   IB_PKEYS_PER_BLOCK - 1) /
			  IB_PKEYS_PER_BLOCK;

	exchange_add(sweep,
		     (struct operation){ .type = &description,
					 .port = port,
					 .attribute = UMAD_SM_ATTR_NODE_DESC,
					 .size = DESCRIPTION_SIZE },
		     NULL);
	for (unsigned block = 0; block < blocks; block++) {
		struct operation operation = table_at(sweep, port, UMAD_SM_ATTR_PKEY_TABLE, block,
						      2 * IB_PKEYS_PER_BLOCK);

		operation.type = &keys;
		if (!device_get(sweep->devices[model->node], operation.attribute, model->number,
				block))
			exchange_add(sweep, operation, NULL);
	}
}

static void read_port(struct sweep *sweep, port_id port, enum extent extent);

static void read_external_ports(struct sweep *sweep, node_id node, enum extent extent)
{
	unsigned count = sweep->fabric->nodes[node].port_count;

	/* Each starts elsewhere, so that a row of leaves does not probe one spine all at once. */
	for (unsigned i = 0; i < count; i++) {
		port_id port = port_id_of(sweep->fabric, node, 1 + (i + node) % count);

		if (extent == THOROUGH || sweep->fabric->ports[port].state != PORT_INIT)
			read_port(sweep, port, extent);
	}
}

static bool has_lost_its_lid(const struct sweep *sweep, port_id port, const uint8_t *info)
{
	const uint8_t *known = port_info_of(sweep, port);

	return is_end_port(sweep, port) && known && field_get(known, sweep->layout->port.lid) &&
	       !field_get(info, sweep->layout->port.lid);
}

static void port_read(struct sweep *sweep, const struct operation *operation, const uint8_t *info)
{
	port_id port = operation->port;
	node_id node = node_id_of(sweep, port);
	bool was_reset = is_live_switch(sweep, node) && has_lost_its_lid(sweep, port, info);
	bool retrained = state_note_port_info(sweep, port, info);

	if (was_reset)
		state_distrust_node(sweep, node);

	heard_from(sweep, node);
	if (!is_end_port(sweep, port)) {
		follow_link(sweep, port, retrained);
	} else if (node_is_switch(&sweep->fabric->nodes[node])) {
		read_end_port_tables(sweep, port);
		read_external_ports(sweep, node, THOROUGH);
	} else {
		if (port == sweep->self)
			follow_link(sweep, port, retrained);
		if (operation->value == THOROUGH ||
		    !device_get(sweep->devices[node], UMAD_SM_ATTR_PKEY_TABLE, operation->index, 0))
			read_end_port_tables(sweep, port);
	}
}

static void read_port(struct sweep *sweep, port_id port, enum extent extent)
{
	static const struct operation_type type = { .answered = port_read, .failed = missed };
	struct operation operation =
		table_at(sweep, port, UMAD_SM_ATTR_PORT_INFO, 0, sweep->layout->port.size);

	operation.type = &type;
	operation.value = extent;
	exchange_add(sweep, operation, NULL);
}

/* Port 0 goes first, since it holds the M_Key and the capabilities that the others need. */
static void read_ports(struct sweep *sweep, node_id node, enum extent extent)
{
	sweep->nodes[node].examining = false;
	if (extent == THOROUGH)
		read_port(sweep, port_id_of(sweep->fabric, node, 0), extent);
	else
		read_external_ports(sweep, node, extent);
}

static void fill_clear(struct sweep *sweep, const struct operation *operation, uint8_t *info)
{
	memcpy(info, switch_info_of(sweep, node_id_of(sweep, operation->port)), operation->size);
	field_put(info, sweep->layout->sw.port_state_change, 1);
}

static void cleared(struct sweep *sweep, const struct operation *operation, const uint8_t *info)
{
	(void)info;
	sweep->nodes[node_id_of(sweep, operation->port)].change_left_set = false;
	read_ports(sweep, node_id_of(sweep, operation->port), operation->value);
}

static void not_cleared(struct sweep *sweep, const struct operation *operation, int status)
{
	if (!sweep->fabric->nodes[node_id_of(sweep, operation->port)].absent)
		read_ports(sweep, node_id_of(sweep, operation->port), THOROUGH);
	sweep->unfinished |= status != STATUS_UNSENT;
}

/* The flag is cleared before the ports are read, so that no change can fall between the two. */
static void clear_and_read(struct sweep *sweep, node_id node, enum extent extent)
{
	static const struct operation_type type = { .set = true,
						    .alone = true,
						    .fill = fill_clear,
						    .answered = cleared,
						    .failed = not_cleared };
	struct operation operation = switch_info_at(sweep, node, &type);

	operation.value = extent;
	exchange_add(sweep, operation, NULL);
}

static bool has_lost_its_table(const struct sweep *sweep, node_id node, const uint8_t *info)
{
	const uint8_t *known = switch_info_of(sweep, node);

	return known && field_get(known, sweep->layout->sw.linear_top) !=
				field_get(info, sweep->layout->sw.linear_top);
}

static void switch_read(struct sweep *sweep, const struct operation *operation, const uint8_t *info)
{
	node_id node = node_id_of(sweep, operation->port);
	bool changed = field_get(info, sweep->layout->sw.port_state_change);

	if (has_lost_its_table(sweep, node, info)) {
		if (sweep->term && sweep->announced &&
		    !field_get(info, sweep->layout->sw.linear_top))
			journal_event(sweep->subnet->journal, SEVERITY_WARNING, "switch_reset",
				      "switch %s has lost its tables",
				      node_name(sweep->fabric, node).text);
		state_distrust_node(sweep, node);
		sweep->pending.loss = true;
	}
	switch_info_note(sweep, operation, info);
	sweep->nodes[node].change_left_set = changed;
	if (changed && may_write(sweep))
		clear_and_read(sweep, node, THOROUGH);
	else
		read_ports(sweep, node, THOROUGH);
}

static void read_switch(struct sweep *sweep, node_id node)
{
	static const struct operation_type type = { .answered = switch_read, .failed = missed };

	sweep->nodes[node].examining = true;
	sweep->nodes[node].examined_in = sweep->look_number;
	exchange_add(sweep, switch_info_at(sweep, node, &type), NULL);
}

static void examine_once(struct sweep *sweep, node_id node)
{
	if (is_live_switch(sweep, node) && sweep->nodes[node].examined_in != sweep->look_number)
		examine_switch(sweep, node);
}

/* The fault may lie on the way there. */
static void examine_route(struct sweep *sweep, const struct operation *operation)
{
	node_id node = node_id_of(sweep, operation->port);

	if (sweep->nodes[node].silent)
		return;
	for (port_id via = sweep->nodes[node].via; via != NO_PORT;
	     via = sweep->nodes[node_id_of(sweep, via)].via)
		examine_once(sweep, node_id_of(sweep, via));
}

static void identity_read(struct sweep *sweep, const struct operation *operation,
			  const uint8_t *info)
{
	node_id node = node_id_of(sweep, operation->port);

	if (field_get(info, sweep->layout->node.guid) == sweep->fabric->nodes[node].guid) {
		read_switch(sweep, node);
		return;
	}
	missed(sweep, operation, STATUS_SILENT);
	if (sweep->nodes[node].via != NO_PORT)
		look_request_probe(sweep, sweep->nodes[node].via);
}

/* After cables were moved its route may lead to another switch, so it is asked who it is. */
static void examine_switch(struct sweep *sweep, node_id node)
{
	static const struct operation_type type = { .delayed = examine_route,
						    .answered = identity_read,
						    .failed = missed };
	struct node_status *status = &sweep->nodes[node];

	status->wants_examining = status->wants_poll = false;
	if (status->examining)
		return;
	status->examining = true;
	status->examined_in = sweep->look_number;
	exchange_add(sweep,
		     (struct operation){ .type = &type,
					 .port = port_id_of(sweep->fabric, node, 0),
					 .attribute = UMAD_SM_ATTR_NODE_INFO,
					 .size = sweep->layout->node.size },
		     NULL);
}

static void polled(struct sweep *sweep, const struct operation *operation, const uint8_t *info)
{
	node_id node = node_id_of(sweep, operation->port);

	if (field_get(info, sweep->layout->sw.port_state_change) ||
	    has_lost_its_table(sweep, node, info) || sweep->nodes[node].silent)
		examine_switch(sweep, node);
}

static void poll_switch(struct sweep *sweep, node_id node)
{
	static const struct operation_type type = { .answered = polled, .failed = missed };

	sweep->nodes[node].wants_poll = false;
	exchange_add(sweep, switch_info_at(sweep, node, &type), NULL);
}

void look_at_found(struct sweep *sweep, port_id port, bool is_new)
{
	node_id node = node_id_of(sweep, port);

	if (!node_is_switch(&sweep->fabric->nodes[node])) {
		if (is_new || port != sweep->self)
			read_port(sweep, port, THOROUGH);
	} else if (is_new) {
		read_switch(sweep, node);
	} else if (sweep->nodes[node].examined_in != sweep->look_number) {
		examine_switch(sweep, node);
	}
}

static void start_probe(struct sweep *sweep, port_id port)
{
	/* Only our own port is polled so often that its tables are worth sparing. */
	if (!node_of(sweep->fabric, port)->absent)
		read_port(sweep, port, port == sweep->self && !sweep->deep ? LIGHT : THOROUGH);
}

void look_request_probe(struct sweep *sweep, port_id port)
{
	agenda_add(sweep, node_id_of(sweep, port));
	sweep->ports[port].wants_probe = true;
	if (sweep->looking)
		start_probe(sweep, port);
}

void look_request(struct sweep *sweep, port_id port)
{
	node_id node = node_id_of(sweep, port);
	port_id peer = sweep->fabric->ports[port].peer;

	agenda_add(sweep, node);
	if (is_live_switch(sweep, node) && sweep->looking)
		examine_switch(sweep, node);
	else if (is_live_switch(sweep, node))
		sweep->nodes[node].wants_examining = true;
	else if (port == sweep->self || peer != NO_PORT)
		look_request_probe(sweep, port == sweep->self ? port : peer);
}

void look_request_poll(struct sweep *sweep, node_id node)
{
	if (!is_live_switch(sweep, node))
		return;
	agenda_add(sweep, node);
	sweep->nodes[node].wants_poll = true;
}

void look_request_retries(struct sweep *sweep)
{
	for (port_id port = 0; port < sweep->fabric->port_count; port++) {
		node_id node = node_id_of(sweep, port);

		if (sweep->ports[port].mute)
			look_request_probe(sweep, port);
		else if (sweep->nodes[node].silent && is_live_switch(sweep, node))
			look_request_poll(sweep, node);
		else if (sweep->nodes[node].silent)
			look_request(sweep, port);
	}
}

static void self_read(struct sweep *sweep, const struct operation *operation, const uint8_t *info)
{
	(void)operation;
	cabling_found_self(sweep, info);
}

static void start_requested(struct sweep *sweep)
{
	for_each_agenda_node(sweep, node) {
		const struct node_status *status = &sweep->nodes[node];

		if (!is_live_switch(sweep, node))
			continue;
		if (status->wants_examining || sweep->deep)
			examine_switch(sweep, node);
		else if (status->change_left_set && sweep->term && sweep->pending.clears)
			/* It was read a moment ago, and a port in Init will show itself when it is
			 * set up. */
			clear_and_read(sweep, node, LIGHT);
		else if (status->wants_poll)
			poll_switch(sweep, node);
	}
	for_each_agenda_port(sweep, port)
		if (sweep->ports[port].wants_probe && port != sweep->self &&
		    !sweep->nodes[node_id_of(sweep, port)].silent)
			start_probe(sweep, port);
}

void look_start(struct sweep *sweep)
{
	static const struct operation_type first = { .answered = self_read };

	sweep->looking = true;
	sweep->look_number++;
	sweep->deep = sweep->pending.deep_look;
	sweep->pending.deep_look = sweep->pending.switch_trap = false;
	sweep->look_started = sweep->now;
	if (sweep->deep)
		sweep->all_read_since = sweep->now;
	if (sweep->self == NO_PORT) {
		exchange_add(sweep,
			     (struct operation){ .type = &first,
						 .port = NO_PORT,
						 .attribute = UMAD_SM_ATTR_NODE_INFO,
						 .size = sweep->layout->node.size },
			     NULL);
		return;
	}
	if (sweep->deep || sweep->pending.clears)
		agenda_add_all(sweep);
	for_each_agenda_node(sweep, node)
		if (sweep->deep || sweep->nodes[node].suspect)
			state_distrust_node(sweep, node);
	/* Some adapters discard the traps of their own port, so every look reads it. */
	if (is_live_switch(sweep, node_id_of(sweep, sweep->self)))
		look_request_poll(sweep, node_id_of(sweep, sweep->self));
	else if (sweep->fabric->ports[sweep->self].peer == NO_PORT)
		look_request_probe(sweep, sweep->self);
	else
		start_probe(sweep, sweep->self);
	start_requested(sweep);
	sweep->pending.clears = false;
}

static void declare_silent(struct sweep *sweep, node_id node)
{
	struct node_status *status = &sweep->nodes[node];

	status->silent_looks = status->silent ? MIN(status->silent_looks + 1, EAGER_LOOKS) : 0;
	sweep->unfinished |= status->silent_looks < EAGER_LOOKS;
	status->missed = false;
	if (status->silent)
		return;
	status->silent = sweep->paths_stale = true;
	/* The daemon has better words for an adapter that has gone. */
	if (node == node_id_of(sweep, sweep->self))
		return;
	journal_open_problem(sweep->subnet->journal, SEVERITY_WARNING, "silent_node",
			     state_subject(sweep, port_id_of(sweep->fabric, node, 0)).text,
			     "%s does not answer, though its links are up; it keeps its routes, "
			     "and is asked again at each sweep",
			     node_name(sweep->fabric, node).text);
}

static void ask_around(struct sweep *sweep, node_id node)
{
	const struct fabric *fabric = sweep->fabric;

	examine_route(sweep, &(struct operation){ .port = port_id_of(fabric, node, 0) });
	for (unsigned number = 1; number <= fabric->nodes[node].port_count; number++)
		if (port_joins_switches(fabric, port_id_of(fabric, node, number)))
			examine_once(sweep, node_id_of(sweep, port_of(fabric, node, number)->peer));
}

static bool escalate(struct sweep *sweep)
{
	bool again = false;

	for_each_agenda_node(sweep, node) {
		struct node_status *status = &sweep->nodes[node];

		if (!status->missed || sweep->fabric->nodes[node].absent)
			continue;
		if (status->silent || status->escalation == GIVE_UP ||
		    !is_live_switch(sweep, node)) {
			declare_silent(sweep, node);
			continue;
		}
		again = true;
		if (status->escalation++ == ASK_AROUND)
			ask_around(sweep, node);
		else
			examine_switch(sweep, node);
	}
	return again;
}

bool look_conclude(struct sweep *sweep)
{
	if (sweep->self != NO_PORT) {
		cabling_prune(sweep);
		if (escalate(sweep) || cabling_settle_claims(sweep))
			return false;
		cabling_drop_unread(sweep);
	}
	if (sweep->deep)
		sweep->all_read_until = sweep->now;
	look_abandon(sweep);
	agenda_tidy(sweep);
	return true;
}

void look_abandon(struct sweep *sweep)
{
	sweep->looking = false;
	for_each_agenda_node(sweep, node) {
		sweep->nodes[node].examining = sweep->nodes[node].missed = false;
		sweep->nodes[node].escalation = ASK_AROUND;
		sweep->nodes[node].traps_joined = 0;
	}
	for_each_agenda_port(sweep, port)
		sweep->ports[port].probing = false;
}

bool own_link_is_up(const struct sweep *sweep)
{
	return sweep->self != NO_PORT && port_info_of(sweep, sweep->self) &&
	       !sweep->nodes[node_id_of(sweep, sweep->self)].silent &&
	       port_is_addressable(sweep->fabric, sweep->self);
}
