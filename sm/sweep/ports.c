#include "sm/sweep/ports.h"

#include "ib/attr_ib.h"
#include "sm/sweep/links.h"
#include "sm/sweep/look.h"
#include "sm/sweep/m_keys.h"
#include "sm/sweep/partitions.h"
#include "sm/sweep/tables.h"

enum { NEIGHBOUR_READS = 4 };

static bool is_usable(const struct sweep *sweep, port_id port)
{
	const struct port *model = &sweep->fabric->ports[port];

	if (sweep->ports[port].failed || sweep->nodes[model->node].silent ||
	    !port_info_of(sweep, port))
		return false;
	return is_end_port(sweep, port) ? model->lid && port_is_addressable(sweep->fabric, port) :
					  model->peer != NO_PORT;
}

/* Our own port goes first, since every other is about to be pointed at its LID. */
static bool for_each_dirty(struct sweep *sweep, void (*act)(struct sweep *sweep, port_id port))
{
	for (port_id at = 0; sweep->pending.ports && at < sweep->fabric->port_count; at++) {
		port_id port = (at + sweep->self) % sweep->fabric->port_count;

		if (sweep->ports[port].dirty && is_usable(sweep, port))
			act(sweep, port);
	}
	return true;
}

bool ports_begin(struct sweep *sweep)
{
	sweep->manages_lanes |=
		grants_need_vl_tables(sweep->grants, sweep->plan->routes->lane_count);
	sweep->keys_were_stored = m_keys_are_stored(sweep);
	return !sweep->dialect->begin_port || for_each_dirty(sweep, sweep->dialect->begin_port);
}

bool ports_write_keys(struct sweep *sweep)
{
	return for_each_dirty(sweep, partitions_configure);
}

static void want_end_port(const struct sweep *sweep, port_id port, uint8_t *info)
{
	const struct attr_layout *layout = sweep->layout;
	const struct policy *policy = sweep->policy;
	uint64_t m_key = m_key_wanted(sweep, port);

	field_put(info, layout->port.lid, sweep->fabric->ports[port].lid);
	field_put(info, layout->port.lmc, sweep->fabric->ports[port].lmc);
	field_put(info, layout->port.sm_lid, sweep->fabric->ports[sweep->self].lid);
	field_put(info, layout->port.sm_sl, 0);
	field_put(info, layout->port.gid_prefix, policy->subnet.prefix);
	field_put(info, layout->port.subnet_timeout, policy->subnet.timeout);
	if (!sweep->keys_were_stored)
		return;
	field_put(info, layout->port.m_key, m_key);
	field_put(info, layout->port.m_key_protection, m_key ? policy->keys.m_key_level : 0);
	field_put(info, layout->port.m_key_lease,
		  m_key ? policy->keys.m_key_lease / SECONDS(1) : 0);
}

/* True if the dialect wants a Set even if nothing differs. */
static bool want_info(const struct sweep *sweep, port_id port, uint8_t *info)
{
	const struct attr_layout *layout = sweep->layout;

	memcpy(info, port_info_of(sweep, port), layout->port.size);
	if (is_end_port(sweep, port)) {
		want_end_port(sweep, port, info);
	} else {
		field_put(info, layout->port.enforce_inbound, partitions_are_enforced(sweep, port));
		field_put(info, layout->port.enforce_outbound,
			  partitions_are_enforced(sweep, port));
	}
	return sweep->dialect->want_port_info(sweep, port, info);
}

static void clear_requests(const struct sweep *sweep, uint8_t *info)
{
	field_put(info, sweep->layout->port.state, 0);
	field_put(info, sweep->layout->port.physical_state, 0);
	sweep->dialect->prepare_port_set(info);
}

void port_fill_physical_state(struct sweep *sweep, const struct operation *operation, uint8_t *info)
{
	memcpy(info, port_info_of(sweep, operation->port), sweep->layout->port.size);
	clear_requests(sweep, info);
	field_put(info, sweep->layout->port.physical_state, operation->value);
}

/* Without this a host would never tell a new master of its groups. */
static bool needs_reregistering(const struct sweep *sweep, port_id port)
{
	const struct port *model = &sweep->fabric->ports[port];

	return model->number && is_end_port(sweep, port) &&
	       (sweep->dialect->always_reregisters ||
		model->capabilities & IB_CAP_CLIENT_REREGISTER) &&
	       (!sweep->ports[port].reregistered ||
		field_get(port_info_of(sweep, port), sweep->layout->port.sm_lid) !=
			sweep->fabric->ports[sweep->self].lid);
}

/* An operation's `value` is the state to reach, or 0 for the settings alone. */
static void fill(struct sweep *sweep, const struct operation *operation, uint8_t *info)
{
	want_info(sweep, operation->port, info);
	clear_requests(sweep, info);
	field_put(info, sweep->layout->port.state, operation->value);
	if (!operation->value && needs_reregistering(sweep, operation->port))
		field_put(info, sweep->layout->port.client_reregister, 1);
}

static void note_reply(struct sweep *sweep, const struct operation *operation, const uint8_t *info)
{
	port_id port = operation->port;
	bool retrained = state_note_port_info(sweep, port, info);

	sweep->ports[port].reregistered |= operation->type->set && !operation->value;
	if (retrained || sweep->fabric->ports[port].state < operation->value) {
		state_note_failure(sweep, operation, STATUS_SILENT);
	} else if (operation->value == PORT_ACTIVE && !is_end_port(sweep, port)) {
		/* A switch that rebooted meanwhile, or whose traps had no route yet, would go
		 * unnoticed. */
		look_request_poll(sweep, node_id_of(sweep, port));
		sweep->pending.pass = true;
	}
}

static void request_port_info(struct sweep *sweep, port_id port, const struct operation_type *type,
			      unsigned value)
{
	struct operation operation =
		table_at(sweep, port, UMAD_SM_ATTR_PORT_INFO, 0, sweep->layout->port.size);

	operation.type = type;
	operation.value = value;
	exchange_add(sweep, operation, NULL);
}

static void write_info(struct sweep *sweep, port_id port)
{
	/* An end port's Set may change the key that the device's other requests carry. */
	static const struct operation_type end_port = { .set = true,
							.alone = true,
							.fill = fill,
							.answered = note_reply,
							.failed = state_note_failure };
	static const struct operation_type external = {
		.set = true, .fill = fill, .answered = note_reply, .failed = state_note_failure
	};
	uint8_t wanted[SMP_DATA_MAX];

	if (want_info(sweep, port, wanted) || needs_reregistering(sweep, port) ||
	    memcmp(wanted, port_info_of(sweep, port), sweep->layout->port.size) != 0)
		request_port_info(sweep, port, is_end_port(sweep, port) ? &end_port : &external, 0);
}

bool ports_write_info(struct sweep *sweep)
{
	return for_each_dirty(sweep, write_info);
}

bool ports_write_lanes(struct sweep *sweep)
{
	return for_each_dirty(sweep, sweep->dialect->configure_lanes);
}

static const struct operation_type read_back = { .answered = note_reply,
						 .failed = state_note_failure };

/* A resend after a lost reply is refused too, although the state was reached. */
static void state_refused(struct sweep *sweep, const struct operation *operation, int status)
{
	if (status == SMP_STATUS_BAD_VALUE)
		request_port_info(sweep, operation->port, &read_back, operation->value);
	else
		state_note_failure(sweep, operation, status);
}

static const struct operation_type change_state = {
	.set = true, .fill = fill, .answered = note_reply, .failed = state_refused
};

static bool has_routes(const struct sweep *sweep, port_id port)
{
	node_id node = node_id_of(sweep, port);

	return !is_live_switch(sweep, node) ||
	       (sweep->nodes[node].tables_current &&
		is_usable(sweep, port_id_of(sweep->fabric, node, 0)));
}

static bool link_is_ready(const struct sweep *sweep, port_id port, enum port_state state)
{
	if (!port_has_link(sweep, port) || sweep->fabric->ports[port].state != state ||
	    sweep->plan_refused)
		return false;
	port_id peer = link_peer(sweep, port);

	return is_usable(sweep, peer) && sweep->fabric->ports[peer].state >= state &&
	       has_routes(sweep, port) && has_routes(sweep, peer);
}

static void arm(struct sweep *sweep, port_id port)
{
	if (link_is_ready(sweep, port, PORT_INIT))
		request_port_info(sweep, port, &change_state, PORT_ARMED);
}

bool ports_arm(struct sweep *sweep)
{
	return for_each_dirty(sweep, arm);
}

static bool may_activate(const struct sweep *sweep, port_id port)
{
	return !sweep->dialect->may_activate ||
	       sweep->dialect->may_activate(port_info_of(sweep, port));
}

/* The far end's word takes a moment to arrive. Here `value` counts the reads that are left. */
static void neighbour_read(struct sweep *sweep, const struct operation *operation,
			   const uint8_t *info)
{
	struct operation again = *operation;

	if (state_note_port_info(sweep, operation->port, info))
		state_note_failure(sweep, operation, STATUS_SILENT);
	else if (!may_activate(sweep, operation->port) && --again.value)
		exchange_add(sweep, again, NULL);
}

static void await_neighbour(struct sweep *sweep, port_id port)
{
	static const struct operation_type poll = { .answered = neighbour_read,
						    .failed = state_note_failure };

	if (link_is_ready(sweep, port, PORT_ARMED) && !may_activate(sweep, port))
		request_port_info(sweep, port, &poll, NEIGHBOUR_READS);
}

bool ports_await_neighbours(struct sweep *sweep)
{
	return for_each_dirty(sweep, await_neighbour);
}

static void activate(struct sweep *sweep, port_id port)
{
	if (!link_is_ready(sweep, port, PORT_ARMED))
		return;
	if (!may_activate(sweep, port)) {
		sweep->unfinished = true;
		return;
	}
	request_port_info(sweep, port, &change_state, PORT_ACTIVE);
}

bool ports_activate(struct sweep *sweep)
{
	return for_each_dirty(sweep, activate);
}

static bool is_finished(const struct sweep *sweep, port_id port)
{
	if (!port_is_addressable(sweep->fabric, port) && sweep->fabric->ports[port].peer == NO_PORT)
		return true;
	return is_usable(sweep, port) && (sweep->keys_were_stored || !is_end_port(sweep, port)) &&
	       (!port_has_link(sweep, port) || sweep->fabric->ports[port].state == PORT_ACTIVE);
}

bool ports_finish(struct sweep *sweep)
{
	bool any_left = false;

	for (port_id port = 0; sweep->pending.ports && port < sweep->fabric->port_count; port++) {
		struct port_status *status = &sweep->ports[port];

		status->dirty = status->dirty && !is_finished(sweep, port);
		any_left |= status->dirty;
	}
	sweep->pending.ports = any_left;
	sweep->unfinished |= !sweep->keys_were_stored;
	return true;
}
