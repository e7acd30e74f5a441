#include "sm/sweep/port_control.h"

#include <errno.h>

#include "sm/core/json.h"
#include "sm/core/ledger.h"
#include "sm/sweep/look.h"
#include "sm/sweep/paths.h"
#include "sm/sweep/ports.h"
#include "sm/sweep/socket_name.h"
#include "sm/sweep/tables.h"

/* One to disable stands. The others go when they have been carried out. */
struct port_order {
	struct socket_name port, far_end;
	enum port_order_kind kind;
};

GArray *port_orders_new(void)
{
	return g_array_new(false, false, sizeof(struct port_order));
}

static struct port_order *order_at(const struct sweep *sweep, unsigned index)
{
	return &g_array_index(sweep->port_orders, struct port_order, index);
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

void port_control_load(struct sweep *sweep)
{
	g_array_set_size(sweep->port_orders, 0);
	ledger_each(sweep->subnet->ledger, LEDGER_DISABLED_PORT, recall, sweep->port_orders);
}

/* The switch port that was disabled with this adapter behind it, or NO_PORT. It finds absent ones.
 */
static port_id port_control_find(const struct sweep *sweep, uint64_t node_guid, unsigned number)
{
	for (unsigned i = 0; i < sweep->port_orders->len; i++) {
		const struct port_order *order = order_at(sweep, i);

		if (socket_guid(&order->far_end) == node_guid &&
		    (!number || order->far_end.number == number))
			return socket_find(sweep->fabric, &order->port);
	}
	return NO_PORT;
}

/* The switch port nearer to us, which can still be reached when the link is down. */
static port_id nearer_end(struct sweep *sweep, port_id port)
{
	port_id peer = sweep->fabric->ports[port].peer;

	if (peer == NO_PORT) {
		port_id disabled = port_control_find(sweep, node_of(sweep->fabric, port)->guid,
						     sweep->fabric->ports[port].number);

		return disabled == NO_PORT ? port : disabled;
	}
	paths_update(sweep);
	return is_end_port(sweep, port) || sweep->nodes[node_id_of(sweep, port)].via == peer ?
		       peer :
		       port;
}

static struct port_order *find_order(const struct sweep *sweep, port_id port)
{
	for (unsigned i = 0; i < sweep->port_orders->len; i++)
		if (socket_find(sweep->fabric, &order_at(sweep, i)->port) == port)
			return order_at(sweep, i);
	return NULL;
}

int port_control_order(struct sweep *sweep, port_id *port, enum port_order_kind kind,
		       struct error *err)
{
	const struct fabric *fabric = sweep->fabric;

	if (!fabric->ports[*port].number && node_is_switch(node_of(fabric, *port)))
		return error_set(err, -EINVAL,
				 "%s is a switch; name one of its ports, as in leaf1[7]",
				 node_name(fabric, fabric->ports[*port].node).text);
	if (kind != ORDER_ENABLE &&
	    (*port == sweep->self || fabric->ports[*port].peer == sweep->self))
		return error_set(err, -EPERM,
				 "%s is the manager's own link; hand the fabric over to another "
				 "manager first",
				 cable_name(fabric, *port).text);
	*port = nearer_end(sweep, *port);
	if (is_end_port(sweep, *port))
		return error_set(
			err, -EINVAL,
			"%s has no cable to a switch; name a switch's port, as in leaf1[7]",
			port_name(fabric, *port).text);

	struct port_order order = { socket_name_of(fabric, *port),
				    socket_name_of(fabric, fabric->ports[*port].peer), kind };
	struct port_order *standing = find_order(sweep, *port);

	if (standing && standing->kind == ORDER_DISABLE && kind == ORDER_RESET)
		return error_set(err, -EINVAL, "%s is disabled; `maism port enable` brings it back",
				 port_name(fabric, *port).text);
	if (standing && !order.far_end.number)
		order.far_end = standing->far_end;
	if (standing)
		*standing = order;
	else
		g_array_append_val(sweep->port_orders, order);
	if (kind == ORDER_DISABLE)
		ledger_put(sweep->subnet->ledger, LEDGER_DISABLED_PORT, &order.port,
			   sizeof(order.port), &order.far_end, sizeof(order.far_end));
	else
		ledger_delete(sweep->subnet->ledger, LEDGER_DISABLED_PORT, &order.port,
			      sizeof(order.port));
	/* Another tool may have disabled or enabled it, which raises no flag. */
	look_request(sweep, *port);
	return 0;
}

/* An operation's `value` is the physical state to set. */
static void carried_out(struct sweep *sweep, const struct operation *operation, const uint8_t *info)
{
	struct port_order *order = find_order(sweep, operation->port);

	if (order && order->kind != ORDER_DISABLE && operation->value == PHYSICAL_POLLING)
		g_array_remove_index(sweep->port_orders, order - order_at(sweep, 0));
	look_request(sweep, operation->port);
	/* A port that will not stay disabled is asked again by later sweeps, and not in a loop. */
	if (operation->value == PHYSICAL_POLLING ||
	    field_get(info, sweep->layout->port.physical_state) == PHYSICAL_DISABLED)
		sweep->pending.pass = true;
	else
		sweep->unfinished = true;
}

bool port_control_apply(struct sweep *sweep)
{
	static const struct operation_type type = { .set = true,
						    .alone = true,
						    .fill = port_fill_physical_state,
						    .answered = carried_out,
						    .failed = state_note_failure };

	for (unsigned i = sweep->port_orders->len; i--;) {
		const struct port_order *order = order_at(sweep, i);
		port_id port = socket_find(sweep->fabric, &order->port);

		if (port == NO_PORT || is_end_port(sweep, port) || !port_info_of(sweep, port) ||
		    (sweep->fabric->ports[port].peer == sweep->self && order->kind != ORDER_ENABLE))
			continue;
		bool is_disabled = sweep->fabric->ports[port].physical_state == PHYSICAL_DISABLED;
		struct operation operation =
			table_at(sweep, port, UMAD_SM_ATTR_PORT_INFO, 0, sweep->layout->port.size);

		operation.type = &type;
		operation.value =
			order->kind == ORDER_DISABLE ? PHYSICAL_DISABLED : PHYSICAL_POLLING;
		/* Polling would bounce a link that is up. */
		if (order->kind == ORDER_ENABLE && !is_disabled)
			g_array_remove_index(sweep->port_orders, i);
		else if (order->kind != ORDER_DISABLE || !is_disabled)
			exchange_add(sweep, operation, NULL);
	}
	return true;
}

void port_control_describe(const struct sweep *sweep, json_t *held)
{
	for (unsigned i = 0; i < sweep->port_orders->len; i++) {
		port_id port = socket_find(sweep->fabric, &order_at(sweep, i)->port);

		if (port != NO_PORT && order_at(sweep, i)->kind == ORDER_DISABLE)
			json_array_append_new(
				held, json_pack("{ss so so}", "why", "disabled", "port",
						json_port(sweep->fabric, port), "text",
						json_sprintf("%s is disabled",
							     port_name(sweep->fabric, port).text)));
	}
}
