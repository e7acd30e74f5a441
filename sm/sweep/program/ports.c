/* Takes the dirty ports through set-up to Active. */
#include "ib/attr_ib.h"
#include "sm/sweep/program/resets.h"

enum { NEIGHBOUR_READS = 4 };

bool port_is_usable(const struct model *model, port_id port)
{
	const struct port *near = &model->fabric->ports[port];

	if (model->ports[port].failed || model->nodes[near->node].silent ||
	    !port_info_of(model, port))
		return false;
	return is_end_port(model->fabric, port) ?
		       near->lid && port_is_addressable(model->fabric, port) :
		       near->peer != NO_PORT;
}

/* Our own port goes first, since every other is about to be pointed at its LID. */
void for_each_dirty(struct program *program, void (*act)(struct program *program, port_id port))
{
	if (!model_is_stale(program->model, STALE_PORTS))
		return;
	for (port_id at = 0; at < program->fabric->port_count; at++) {
		port_id port = (at + program->model->self) % program->fabric->port_count;

		if (program->model->ports[port].dirty && port_is_usable(program->model, port))
			act(program, port);
	}
}

static void begin(struct program *program, port_id port)
{
	program->dialect->begin_port(&program->writer, port);
}

/* The LID that it holds is another port's now. */
static void take_down_lidless_hosts(struct program *program)
{
	const struct fabric *fabric = program->fabric;

	for (port_id port = 0; port < fabric->port_count; port++) {
		const struct port *near = &fabric->ports[port];

		if (program->model->ports[port].addressed && !near->lid &&
		    near->state >= PORT_ARMED && near->peer != NO_PORT &&
		    !is_end_port(fabric, near->peer))
			port_retrain(program, near->peer);
	}
}

void ports_begin(struct program *program)
{
	if (model_is_stale(program->model, STALE_PORTS))
		take_down_lidless_hosts(program);
	program->keys_are_stored = m_keys_check_stored(program->exchange);
	if (program->dialect->begin_port)
		for_each_dirty(program, begin);
}

void ports_write_keys(struct program *program)
{
	for_each_dirty(program, partitions_configure);
}

static void want_end_port(const struct program *program, port_id port, uint8_t *info)
{
	const struct attr_layout *layout = program->model->layout;
	const struct policy *policy = program->model->policy;
	struct protection m_key = m_key_wanted(program->exchange, port);

	field_put(info, layout->port.lid, program->fabric->ports[port].lid);
	field_put(info, layout->port.lmc, program->fabric->ports[port].lmc);
	field_put(info, layout->port.sm_lid, program->fabric->ports[program->model->self].lid);
	field_put(info, layout->port.sm_sl, 0);
	field_put(info, layout->port.gid_prefix, policy->subnet.prefix);
	field_put(info, layout->port.subnet_timeout, policy->subnet.timeout);
	field_put(info, layout->port.m_key, m_key.key);
	field_put(info, layout->port.m_key_protection, m_key.level);
	field_put(info, layout->port.m_key_lease, m_key.lease);
}

static void want_info(const struct program *program, port_id port, uint8_t *info)
{
	const struct attr_layout *layout = program->model->layout;

	memcpy(info, port_info_of(program->model, port), layout->port.size);
	if (is_end_port(program->fabric, port)) {
		want_end_port(program, port, info);
	} else {
		field_put(info, layout->port.enforce_inbound,
			  partitions_are_enforced(program, port));
		field_put(info, layout->port.enforce_outbound,
			  partitions_are_enforced(program, port));
	}
	if (port_has_link(program->model, port) || !program->fabric->ports[port].number)
		program->dialect->want_port_info(&program->writer, port, info);
}

static void clear_requests(const struct program *program, uint8_t *info)
{
	field_put(info, program->model->layout->port.state, 0);
	field_put(info, program->model->layout->port.physical_state, 0);
	program->dialect->prepare_port_set(info);
}

void port_fill_physical_state(struct model *model, const struct operation *operation, uint8_t *info)
{
	memcpy(info, port_info_of(model, operation->port), model->layout->port.size);
	clear_requests(operation->owner, info);
	field_put(info, model->layout->port.physical_state, operation->value);
}

/* Without this a host would never tell a new master of its groups. */
static bool needs_reregistering(const struct program *program, port_id port)
{
	struct model *model = program->model;
	const struct port *near = &model->fabric->ports[port];

	return near->number && is_end_port(model->fabric, port) &&
	       (program->dialect->always_reregisters ||
		near->capabilities & IB_CAP_CLIENT_REREGISTER) &&
	       (!model->ports[port].reregistered ||
		field_get(port_info_of(model, port), model->layout->port.sm_lid) !=
			model->fabric->ports[model->self].lid);
}

/* An operation's `value` is the state to reach, or 0 for the settings alone. */
static void fill(struct model *model, const struct operation *operation, uint8_t *info)
{
	struct program *program = operation->owner;

	want_info(program, operation->port, info);
	clear_requests(program, info);
	field_put(info, model->layout->port.state, operation->value);
	if (!operation->value && needs_reregistering(program, operation->port))
		field_put(info, model->layout->port.client_reregister, 1);
}

/* A device may refuse some of the settings that come with a state, and take the state. */
static bool fell_short(const struct program *program, const struct operation *operation)
{
	return program->fabric->ports[operation->port].state < operation->value ||
	       (!operation->type->set && operation->value == PORT_ARMED &&
		program->dialect->arms_with_settings &&
		port_info_differs(program, operation->port));
}

static void note_reply(struct model *model, const struct operation *operation, const uint8_t *info)
{
	port_id port = operation->port;
	bool has_settings = operation->type->set && !operation->value;

	if (has_settings && model->fabric->ports[port].state == PORT_ACTIVE &&
	    needs_reregistering(operation->owner, port))
		model->ports[port].reregistered_in = model->agenda.round;
	bool retrained = model_note_port_info(model, port, info);

	model->ports[port].reregistered |= has_settings;
	if (retrained || fell_short(operation->owner, operation)) {
		/* It was refused, perhaps for the settings that came with it. */
		((struct program *)operation->owner)->arms_apart |=
			!operation->type->set && !retrained;
		operation_failed(model, operation, STATUS_SILENT);
	} else if (operation->value == PORT_ACTIVE && !is_end_port(model->fabric, port)) {
		/* A switch that rebooted meanwhile, or whose traps had no route yet, would go
		 * unnoticed. */
		agenda_read(model, port, READ_POLL);
		agenda_ask(model, WORK_PASS);
	}
}

void port_request_info(struct program *program, port_id port, const struct operation_type *type,
		       unsigned value)
{
	exchange_add(program->exchange, program,
		     info_at(program->model, port, UMAD_SM_ATTR_PORT_INFO, type, value), NULL);
}

bool port_info_differs(const struct program *program, port_id port)
{
	uint8_t wanted[SMP_DATA_MAX];

	want_info(program, port, wanted);
	return memcmp(wanted, port_info_of(program->model, port),
		      program->model->layout->port.size) != 0;
}

static bool changes_vls(const struct model *model, port_id port)
{
	return model->fabric->ports[port].vls != link_vls(model, port);
}

/*
 * A switch port can take its settings with the Set that arms it. But an Armed port expects flow
 * control on each of its VLs, so of two ends whose VLs change, one must have them first.
 */
static bool is_set_when_armed(const struct program *program, port_id port)
{
	const struct model *model = program->model;
	port_id peer = model->fabric->ports[port].peer;

	return program->dialect->arms_with_settings && !program->arms_apart &&
	       !program->intent->manages_vls && !program->intent->manages_lanes &&
	       !is_end_port(model->fabric, port) && model->fabric->ports[port].state == PORT_INIT &&
	       (is_end_port(model->fabric, peer) || port < peer || !changes_vls(model, port));
}

static void write_info(struct program *program, port_id port)
{
	/* An end port's Set may change the key that the device's other requests carry. */
	static const struct operation_type end_port = { .set = true,
							.alone = true,
							.fill = fill,
							.answered = note_reply,
							.failed = operation_failed };
	static const struct operation_type external = {
		.set = true, .fill = fill, .answered = note_reply, .failed = operation_failed
	};

	/* A port under an unknown M_Key drops the Set, but only that starts its lease. */
	if (!is_set_when_armed(program, port) &&
	    (port_info_differs(program, port) || needs_reregistering(program, port) ||
	     program->model->ports[port].key_unknown))
		port_request_info(program, port,
				  is_end_port(program->fabric, port) ? &end_port : &external, 0);
}

void ports_write_info(struct program *program)
{
	for_each_dirty(program, write_info);
}

static void fill_greeting(struct model *model, const struct operation *operation, uint8_t *info)
{
	memcpy(info, port_info_of(model, operation->port), model->layout->port.size);
	clear_requests(operation->owner, info);
	field_put(info, model->layout->port.sm_lid, model->fabric->ports[model->self].lid);
	field_put(info, model->layout->port.sm_sl, 0);
	field_put(info, model->layout->port.client_reregister,
		  needs_reregistering(operation->owner, operation->port));
}

static void greet(struct program *program, uint32_t round, bool hosts)
{
	static const struct operation_type type = {
		.set = true, .alone = true, .fill = fill_greeting, .answered = note_reply
	};
	const struct model *model = program->model;

	for (port_id at = 0; at < program->fabric->port_count; at++) {
		port_id port = (at + model->self) % program->fabric->port_count;
		const struct port *near = &program->fabric->ports[port];

		if (is_end_port(program->fabric, port) && port_is_usable(model, port) &&
		    model->ports[port].read_in >= round && !model->ports[port].key_unknown &&
		    (hosts ? near->number && near->state == PORT_ACTIVE : !near->number))
			port_request_info(program, port, &type, 0);
	}
}

/* Only hosts are waiting for the SA. The pass that follows makes up for any Set that fails. */
void ports_greet(struct program *program, uint32_t round)
{
	greet(program, round, true);
	greet(program, round, false);
}

static void write_vls(struct program *program, port_id port)
{
	if (lanes_begin_port(program, port))
		program->dialect->configure_vls(&program->writer, port);
}

void ports_write_vls(struct program *program)
{
	for_each_dirty(program, write_vls);
}

static const struct operation_type read_back = { .answered = note_reply,
						 .failed = operation_failed };

/* A resend after a lost reply is refused too, although the state was reached. */
static void state_refused(struct model *model, const struct operation *operation, int status)
{
	if (status == SMP_STATUS_BAD_VALUE)
		port_request_info(operation->owner, operation->port, &read_back, operation->value);
	else
		operation_failed(model, operation, status);
}

static const struct operation_type change_state = {
	.set = true, .fill = fill, .answered = note_reply, .failed = state_refused
};

static bool has_routes(const struct program *program, port_id port)
{
	node_id node = node_id_of(program->fabric, port);

	return !is_live_switch(program->fabric, node) ||
	       (program->nodes[node].tables_current &&
		port_is_usable(program->model, port_id_of(program->fabric, node, 0)));
}

static bool link_is_ready(const struct program *program, port_id port, enum port_state state)
{
	if (!port_has_link(program->model, port) || program->fabric->ports[port].state != state ||
	    program->intent->refused)
		return false;
	port_id peer = link_peer(program->model, port);

	return port_is_usable(program->model, peer) &&
	       program->fabric->ports[peer].state >= state && has_routes(program, port) &&
	       has_routes(program, peer) && unicast_allows_link(program, port);
}

static void arm(struct program *program, port_id port)
{
	if (link_is_ready(program, port, PORT_INIT))
		port_request_info(program, port, &change_state, PORT_ARMED);
}

static void arm_early(struct program *program, port_id port)
{
	if (is_set_when_armed(program, port) && changes_vls(program->model, port))
		arm(program, port);
}

void ports_arm_early(struct program *program)
{
	for_each_dirty(program, arm_early);
}

void ports_arm(struct program *program)
{
	for_each_dirty(program, arm);
}

/* Port 0 has no neighbour to wait for. */
static bool may_activate(const struct program *program, port_id port)
{
	return !program->dialect->may_activate || !program->fabric->ports[port].number ||
	       program->dialect->may_activate(port_info_of(program->model, port));
}

/* The far end's word takes a moment to arrive. Here `value` counts the reads that are left. */
static void neighbour_read(struct model *model, const struct operation *operation,
			   const uint8_t *info)
{
	struct program *program = operation->owner;
	struct operation again = *operation;

	if (model_note_port_info(model, operation->port, info))
		operation_failed(model, operation, STATUS_SILENT);
	else if (!may_activate(program, operation->port) && --again.value)
		exchange_add(program->exchange, program, again, NULL);
}

static void await_neighbour(struct program *program, port_id port)
{
	static const struct operation_type poll = { .answered = neighbour_read,
						    .failed = operation_failed };

	if (link_is_ready(program, port, PORT_ARMED) && !may_activate(program, port))
		port_request_info(program, port, &poll, NEIGHBOUR_READS);
}

void ports_await_neighbours(struct program *program)
{
	for_each_dirty(program, await_neighbour);
	resets_rule_out(program);
}

static void activate(struct program *program, port_id port)
{
	if (!link_is_ready(program, port, PORT_ARMED) || resets_hold_back(program, port))
		return;
	if (may_activate(program, port))
		port_request_info(program, port, &change_state, PORT_ACTIVE);
	else
		agenda_ask(program->model, WORK_RETRY);
}

void ports_activate(struct program *program)
{
	for_each_dirty(program, activate);
}

static bool is_finished(const struct program *program, port_id port)
{
	if (!port_is_addressable(program->fabric, port) &&
	    program->fabric->ports[port].peer == NO_PORT)
		return true;
	return port_is_usable(program->model, port) &&
	       (program->keys_are_stored || !is_end_port(program->fabric, port)) &&
	       (!port_has_link(program->model, port) ||
		program->fabric->ports[port].state == PORT_ACTIVE);
}

void ports_finish(struct program *program)
{
	bool any_dirty = model_take_stale(program->model, STALE_PORTS);

	for (port_id port = 0; any_dirty && port < program->fabric->port_count; port++) {
		struct port_status *status = &program->model->ports[port];

		status->dirty = status->dirty && !is_finished(program, port);
		if (status->dirty)
			model_changed(program->model, CHANGE_PORT_SETTINGS);
	}
	if (!program->keys_are_stored)
		agenda_ask(program->model, WORK_RETRY);
}

bool port_is_behind(const struct program *program, port_id port)
{
	const struct model *model = program->model;
	const struct port *near = &model->fabric->ports[port];
	bool dirty = model->ports[port].dirty;

	/* Nobody can tell who is behind it, nor so whether its keys are still due. */
	if (model->ports[port].mute && near->state == PORT_ACTIVE)
		return model->policy->partitions.count;
	if (!port_info_of(model, port) ||
	    (near->number && (near->state != PORT_ACTIVE || near->peer == NO_PORT)))
		return false;
	if (!near->number && !program->nodes[near->node].tables_current)
		return true;
	if (!dirty && !model->ports[port].problems)
		return false;
	/* A port that was not asked may hold what is wanted all the same. VL tables do not tell. */
	return !partitions_are_held(program, port) ||
	       (dirty && (port_info_differs(program, port) || program->intent->manages_vls ||
			  !program->keys_are_stored));
}
