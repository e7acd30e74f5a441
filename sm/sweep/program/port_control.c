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
	g_array_append_val(context, order);
}

void port_control_load(struct program *program)
{
	g_array_set_size(program->port_orders, 0);
	ledger_each(program->model->ledger, LEDGER_DISABLED_PORT, recall, program->port_orders);
}

/* The switch port that was disabled with this adapter behind it, or NO_PORT. It finds absent ones.
 */
static port_id port_control_find(const struct program *program, uint64_t node_guid, unsigned number)
{
	for (unsigned i = 0; i < program->port_orders->len; i++) {
		const struct port_order *order = order_at(program, i);

		if (port_key_guid(&order->far_end) == node_guid &&
		    (!number || order->far_end.number == number))
			return port_key_find(program->fabric, &order->port);
	}
	return NO_PORT;
}

/* The switch port nearer to us, which can still be reached when the link is down. */
static port_id nearer_end(struct program *program, port_id port)
{
	const struct fabric *fabric = program->fabric;
	port_id peer = fabric->ports[port].peer;

	if (peer == NO_PORT) {
		port_id disabled = port_control_find(program, node_of(fabric, port)->guid,
						     fabric->ports[port].number);

		return disabled == NO_PORT ? port : disabled;
	}
	directed_routes_update(program->model);
	return is_end_port(fabric, port) ||
			       program->model->nodes[node_id_of(fabric, port)].via == peer ?
		       peer :
		       port;
}

static struct port_order *find_order(const struct program *program, port_id port)
{
	for (unsigned i = 0; i < program->port_orders->len; i++)
		if (port_key_find(program->fabric, &order_at(program, i)->port) == port)
			return order_at(program, i);
	return NULL;
}

int port_control_order(struct program *program, port_id *port, enum port_order_kind kind,
		       struct error *err)
{
	struct model *model = program->model;
	const struct fabric *fabric = program->fabric;

	if (!fabric->ports[*port].number && node_is_switch(node_of(fabric, *port)))
		return error_set(err, -EINVAL,
				 "%s is a switch; name one of its ports, as in leaf1[7]",
				 node_name(fabric, fabric->ports[*port].node).text);
	if (kind != ORDER_ENABLE &&
	    (*port == model->self || fabric->ports[*port].peer == model->self))
		return error_set(err, -EPERM,
				 "%s is the manager's own link; hand the fabric over to another "
				 "manager first",
				 cable_name(fabric, *port).text);
	*port = nearer_end(program, *port);
	if (is_end_port(fabric, *port))
		return error_set(
			err, -EINVAL,
			"%s has no cable to a switch; name a switch's port, as in leaf1[7]",
			port_name(fabric, *port).text);

	struct port_order order = { port_key_of(fabric, *port),
				    port_key_of(fabric, fabric->ports[*port].peer), kind };
	struct port_order *standing = find_order(program, *port);

	if (standing && standing->kind == ORDER_DISABLE && kind == ORDER_RESET)
		return error_set(err, -EINVAL, "%s is disabled; `maism port enable` brings it back",
				 port_name(fabric, *port).text);
	if (standing && !order.far_end.number)
		order.far_end = standing->far_end;
	if (standing)
		*standing = order;
	else
		g_array_append_val(program->port_orders, order);
	if (kind == ORDER_DISABLE)
		ledger_put(model->ledger, LEDGER_DISABLED_PORT, &order.port, sizeof(order.port),
			   &order.far_end, sizeof(order.far_end));
	else
		ledger_delete(model->ledger, LEDGER_DISABLED_PORT, &order.port, sizeof(order.port));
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
	/* A port that will not stay disabled is asked again by later sweeps, and not in a loop. */
	if (operation->value == PHYSICAL_POLLING ||
	    field_get(info, model->layout->port.physical_state) == PHYSICAL_DISABLED)
		agenda_ask(model, WORK_PASS);
	else
		agenda_ask(model, WORK_RETRY);
}

void port_control_apply(struct program *program)
{
	static const struct operation_type type = { .set = true,
						    .alone = true,
						    .fill = port_fill_physical_state,
						    .answered = carried_out,
						    .failed = operation_failed };

	for (unsigned i = program->port_orders->len; i--;) {
		const struct port_order *order = order_at(program, i);
		port_id port = port_key_find(program->fabric, &order->port);

		if (port == NO_PORT || is_end_port(program->fabric, port) ||
		    !port_info_of(program->model, port) ||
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
