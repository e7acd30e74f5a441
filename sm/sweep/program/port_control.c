/* An operator's orders to disable, enable or reset a link. */
#include <errno.h>

#include "sm/core/json.h"
#include "sm/sweep/program/private.h"

static struct port_order *order_at(const struct program *program, unsigned index)
{
	return &g_array_index(program->port_orders, struct port_order, index);
}

static void recall(void *context, const struct ledger_record *record)
{
	struct port_order order = { .kind = ORDER_DISABLE };

	if (record->key_size != sizeof(order.port) || record->value_size < sizeof(order.far_end))
		return;
	memcpy(&order.port, record->key, sizeof(order.port));
	memcpy(&order.far_end, record->value, sizeof(order.far_end));
	order.follows_host =
		record->value_size > sizeof(order.far_end) && record->value[sizeof(order.far_end)];
	g_array_append_val(context, order);
}

void port_control_load(struct program *program)
{
	g_array_set_size(program->port_orders, 0);
	ledger_each(program->model->ledger, LEDGER_DISABLED_PORT, recall, program->port_orders);
}

static bool is_to_disable(const GArray *orders, const struct port_key *port)
{
	for (unsigned i = 0; i < orders->len; i++) {
		const struct port_order *order = &g_array_index(orders, struct port_order, i);

		if (port_key_equal(&order->port, port) && order->kind == ORDER_DISABLE)
			return true;
	}
	return false;
}

static void examine(const struct program *program, const struct port_order *order)
{
	port_id port = port_key_find(program->fabric, &order->port);

	if (port != NO_PORT)
		agenda_read(program->model, port, READ_EXAMINE);
}

void port_control_reload(struct program *program)
{
	g_autoptr(GArray) before = g_array_copy(program->port_orders);

	port_control_load(program);
	for (unsigned i = 0; i < program->port_orders->len; i++)
		if (!is_to_disable(before, &order_at(program, i)->port))
			examine(program, order_at(program, i));
	for (unsigned i = 0; i < before->len; i++) {
		struct port_order order = g_array_index(before, struct port_order, i);

		if (is_to_disable(program->port_orders, &order.port))
			continue;
		if (order.kind == ORDER_DISABLE)
			order.kind = ORDER_ENABLE;
		g_array_append_val(program->port_orders, order);
		examine(program, &order);
	}
}

static void store(const struct model *model, const struct port_order *order)
{
	uint8_t value[sizeof(order->far_end) + 1];

	memcpy(value, &order->far_end, sizeof(order->far_end));
	value[sizeof(order->far_end)] = order->follows_host;
	if (order->kind == ORDER_DISABLE)
		ledger_restate(model->ledger, LEDGER_DISABLED_PORT, &order->port,
			       sizeof(order->port), value, sizeof(value));
	else
		ledger_delete(model->ledger, LEDGER_DISABLED_PORT, &order->port,
			      sizeof(order->port));
}

static bool is_far_end(const struct port_order *order, struct port_key key)
{
	return port_key_guid(&order->far_end) == port_key_guid(&key) &&
	       (!key.number || order->far_end.number == key.number);
}

/* The switch port that was disabled with this port behind it, or else that port. */
static port_id disabled_for(const struct program *program, port_id port)
{
	for (unsigned i = 0; i < program->port_orders->len; i++) {
		port_id near = port_key_find(program->fabric, &order_at(program, i)->port);

		if (near != NO_PORT &&
		    is_far_end(order_at(program, i), port_key_of(program->fabric, port)))
			return near;
	}
	return port;
}

/* The switch port nearer to us, which can still be reached when the link is down. */
static port_id nearer_end(struct program *program, port_id port)
{
	const struct fabric *fabric = program->fabric;
	port_id peer = fabric->ports[port].peer;

	if (peer == NO_PORT)
		return disabled_for(program, port);
	directed_routes_update(program->model);
	return is_end_port(fabric, port) ||
			       program->model->nodes[node_id_of(fabric, port)].via == peer ?
		       peer :
		       port;
}

static struct port_order *find_order(const struct program *program, port_id port)
{
	struct port_key key = port_key_of(program->fabric, port);

	for (unsigned i = 0; i < program->port_orders->len; i++)
		if (port_key_equal(&order_at(program, i)->port, &key))
			return order_at(program, i);
	return NULL;
}

int port_control_check(struct program *program, port_id port, enum port_order_kind kind,
		       struct error *err)
{
	const struct model *model = program->model;
	const struct fabric *fabric = program->fabric;

	if (!fabric->ports[port].number && node_is_switch(node_of(fabric, port)))
		return error_set(err, -EINVAL,
				 "%s is a switch; name one of its ports, as in leaf1[7]",
				 node_name(fabric, fabric->ports[port].node).text);
	if (kind != ORDER_ENABLE &&
	    (port == model->self || fabric->ports[port].peer == model->self))
		return error_set(err, -EPERM,
				 "%s is the manager's own link; hand the fabric over to another "
				 "manager first",
				 cable_name(fabric, port).text);
	port = nearer_end(program, port);
	if (is_end_port(fabric, port))
		return error_set(
			err, -EINVAL,
			"%s has no cable to a switch; name a switch's port, as in leaf1[7]",
			port_name(fabric, port).text);

	const struct port_order *standing = find_order(program, port);

	if (standing && standing->kind == ORDER_DISABLE && kind == ORDER_RESET)
		return error_set(err, -EINVAL, "%s is disabled; `maism port enable` brings it back",
				 port_name(fabric, port).text);
	return 0;
}

void port_control_find_behind(const struct program *program, struct port_key far, GArray *ports)
{
	for (unsigned i = 0; i < program->port_orders->len; i++) {
		port_id near = port_key_find(program->fabric, &order_at(program, i)->port);

		if (near != NO_PORT && is_far_end(order_at(program, i), far))
			g_array_append_val(ports, near);
	}
}

int port_control_order(struct program *program, port_id *port, enum port_order_kind kind,
		       struct error *err)
{
	struct model *model = program->model;
	const struct fabric *fabric = program->fabric;
	bool names_host = is_end_port(fabric, *port);
	int failure = port_control_check(program, *port, kind, err);

	if (failure)
		return failure;
	*port = nearer_end(program, *port);

	struct port_order order = { port_key_of(fabric, *port),
				    port_key_of(fabric, fabric->ports[*port].peer), names_host,
				    kind };
	struct port_order *standing = find_order(program, *port);

	if (standing && !order.far_end.number)
		order.far_end = standing->far_end;
	if (standing)
		*standing = order;
	else
		g_array_append_val(program->port_orders, order);
	store(model, &order);
	/* A host that was moved has left disabled ports behind it. */
	for (unsigned i = 0; kind == ORDER_ENABLE && i < program->port_orders->len; i++) {
		if (order_at(program, i)->follows_host &&
		    port_key_equal(&order_at(program, i)->far_end, &order.far_end)) {
			order_at(program, i)->kind = ORDER_ENABLE;
			store(model, order_at(program, i));
		}
	}
	/* Another tool may have disabled or enabled it, which raises no flag. */
	agenda_read(model, *port, READ_EXAMINE);
	return 0;
}

/* An operation's `value` is the physical state to set. */
static void carried_out(struct model *model, const struct operation *operation, const uint8_t *info)
{
	struct program *program = operation->owner;
	struct port_order *order = find_order(program, operation->port);

	if (order && order->kind != ORDER_DISABLE && operation->value == PHYSICAL_POLLING)
		g_array_remove_index(program->port_orders, order - order_at(program, 0));
	agenda_read(model, operation->port, READ_EXAMINE);
	/* A port that will not stay disabled is not activated, and is asked again by later sweeps.
	 */
	if (operation->value == PHYSICAL_DISABLED &&
	    field_get(info, model->layout->port.physical_state) != PHYSICAL_DISABLED) {
		operation_failed(model, operation, STATUS_SILENT);
		return;
	}
	program->orders_took_effect = true;
	agenda_ask(model, WORK_PASS);
}

/* What was shut out may be on another port now, because its switch was replaced or it has moved. */
static void follow_far_end(struct program *program, unsigned index)
{
	const struct fabric *fabric = program->fabric;
	struct port_order order = *order_at(program, index);
	port_id far = port_key_find(fabric, &order.far_end);
	bool replaced = port_key_find(fabric, &order.port) == NO_PORT;

	if (order.kind != ORDER_DISABLE || far == NO_PORT || fabric->ports[far].peer == NO_PORT ||
	    !(replaced || order.follows_host))
		return;
	port_id near = nearer_end(program, far);

	if (find_order(program, near) || is_end_port(fabric, near))
		return;
	struct port_key old = order.port;

	order.port = port_key_of(fabric, near);
	order.far_end = port_key_of(fabric, fabric->ports[near].peer);
	g_array_append_val(program->port_orders, order);
	store(program->model, &order);
	if (replaced) {
		ledger_delete(program->model->ledger, LEDGER_DISABLED_PORT, &old, sizeof(old));
		g_array_remove_index(program->port_orders, index);
	}
	journal_event_at(program->model->journal, site_of(program->fabric, near), SEVERITY_INFO,
			 "order_moved", "%s stays disabled, at its new place",
			 cable_name(fabric, near).text);
}

void port_control_apply(struct program *program)
{
	static const struct operation_type type = { .set = true,
						    .alone = true,
						    .fill = port_fill_physical_state,
						    .answered = carried_out,
						    .failed = operation_failed };

	program->orders_took_effect = false;
	for (unsigned i = program->port_orders->len; i--;)
		follow_far_end(program, i);
	for (unsigned i = program->port_orders->len; i--;) {
		const struct port_order *order = order_at(program, i);
		port_id port = port_key_find(program->fabric, &order->port);

		if (port == NO_PORT || is_end_port(program->fabric, port) ||
		    !port_info_of(program->model, port) ||
		    (order->kind != ORDER_DISABLE &&
		     program->model->nodes[node_id_of(program->fabric, port)].wants_examining) ||
		    (program->fabric->ports[port].peer == program->model->self &&
		     order->kind != ORDER_ENABLE))
			continue;
		bool is_disabled = program->fabric->ports[port].physical_state == PHYSICAL_DISABLED;

		/* Polling would bounce a link that is up. */
		if (order->kind == ORDER_ENABLE && !is_disabled)
			g_array_remove_index(program->port_orders, i);
		else if (order->kind != ORDER_DISABLE || !is_disabled)
			port_request_info(program, port, &type,
					  order->kind == ORDER_DISABLE ? PHYSICAL_DISABLED :
									 PHYSICAL_POLLING);
	}
}

bool port_control_took_effect(const struct program *program)
{
	return program->orders_took_effect;
}

void port_control_mark(const struct program *program, bool *avoid)
{
	for (unsigned i = 0; i < program->port_orders->len; i++) {
		port_id port = port_key_find(program->fabric, &order_at(program, i)->port);

		if (port != NO_PORT && order_at(program, i)->kind == ORDER_DISABLE)
			avoid[port] = true;
	}
}

void port_control_describe(const struct program *program, json_t *held)
{
	for (unsigned i = 0; i < program->port_orders->len; i++) {
		port_id port = port_key_find(program->fabric, &order_at(program, i)->port);

		if (port != NO_PORT && order_at(program, i)->kind == ORDER_DISABLE)
			json_array_append_new(
				held,
				json_pack("{ss so so}", "why", "disabled", "port",
					  json_port(program->fabric, port), "text",
					  json_sprintf("%s is disabled",
						       port_name(program->fabric, port).text)));
	}
}
