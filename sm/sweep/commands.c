/* The sweep's part of the control socket. */
#include "ib/base/text.h"
#include "sm/sweep/private.h"

enum { STRANDED_NAMED = 20 };

/* A node's only cable, for a name that gives no port. */
static port_id sole_cable(const struct fabric *fabric, node_id node)
{
	port_id found = NO_PORT;

	for (unsigned number = 1; number <= fabric->nodes[node].port_count; number++) {
		if (port_of(fabric, node, number)->peer == NO_PORT)
			continue;
		if (found != NO_PORT)
			return NO_PORT;
		found = port_id_of(fabric, node, number);
	}
	return found;
}

/* Port 0 stands for a whole switch. */
static int resolve(const struct fabric *fabric, const char *target, port_id *port,
		   struct error *err)
{
	node_id node;
	int failure = names_resolve(fabric, target, &node, port, err);

	if (failure || *port != NO_PORT)
		return failure;
	*port = node_is_switch(&fabric->nodes[node]) ? port_id_of(fabric, node, 0) :
						       sole_cable(fabric, node);
	return *port != NO_PORT ?
		       0 :
		       error_set(err, -1, "say which port of %s is meant, as in \"%s[1]\"",
				 node_name(fabric, node).text, target);
}

/* What is to be brought back may well be away, so absent nodes count too. */
static int resolve_even_absent(const struct model *model, const char *target, port_id *port,
			       struct error *err)
{
	int failure = resolve(model->fabric, target, port, err);

	if (!failure)
		return 0;
	struct fabric *all = fabric_copy(model->fabric);
	node_id node;

	for (node = 0; node < all->node_count; node++)
		all->nodes[node].absent = false;
	if (names_resolve(all, target, &node, port, NULL) == 0 &&
	    model->fabric->nodes[node].absent) {
		*port = *port == NO_PORT ? port_id_of(all, node, 0) : *port;
		failure = 0;
	}
	shared_release(all);
	return failure;
}

static bool takes_orders(const struct sweep *sweep, struct control_call *call)
{
	if (!sweep->intent.plan)
		control_fail(call,
			     sweep->model->term ?
				     "the fabric is still being brought up; try again in a moment" :
				     "this manager is not the master");
	return sweep->intent.plan;
}

static bool find_target(struct sweep *sweep, struct control_call *call, bool even_absent,
			port_id *port)
{
	const char *target = json_text_at(control_arguments(call), "target");
	struct error err;

	if (!takes_orders(sweep, call))
		return false;
	if (even_absent ? resolve_even_absent(sweep->model, target, port, &err) :
			  resolve(sweep->model->fabric, target, port, &err)) {
		control_fail(call, "%s", err.text);
		return false;
	}
	return true;
}

static void confirm(struct sweep *sweep, struct control_call *call, port_id port, const char *name,
		    const char *done)
{
	g_autofree char *kind = g_strconcat("operator_", done, NULL);

	journal_event_at(sweep->model->journal, site_of(sweep->model->fabric, port), SEVERITY_INFO,
			 kind, "%s is %s, on an operator's order", name, done);
	waiters_add(sweep, call,
		    json_pack("{so so}", "port", json_port(sweep->model->fabric, port), "text",
			      json_sprintf("%s is %s", name, done)));
}

/* Ends the call if taking the port out would cut off hosts that earlier orders do not. */
static bool would_strand(const struct sweep *sweep, struct control_call *call, port_id port,
			 bool drains)
{
	const struct fabric *fabric = sweep->model->fabric;
	g_autofree bool *avoid = g_new0(bool, fabric->port_count);
	g_autofree bool *known = g_new0(bool, fabric->port_count);
	g_autofree char *name = drain_name(fabric, port);
	g_autoptr(GString) names = g_string_new(NULL);
	unsigned count = 0;

	if (json_is_true(json_object_get(control_arguments(call), "force")))
		return false;
	/* A drained cable still carries what has no other way. */
	if (drains)
		drains_mark(sweep->holds, avoid);
	port_control_mark(sweep->program, avoid);
	g_autoptr(GArray) before = holds_stranded(sweep->model, avoid);

	drain_mark_one(fabric, port, avoid);
	g_autoptr(GArray) after = holds_stranded(sweep->model, avoid);

	for (unsigned i = 0; i < before->len; i++)
		known[g_array_index(before, port_id, i)] = true;
	for (unsigned i = 0; i < after->len; i++) {
		port_id host = g_array_index(after, port_id, i);

		if (!known[host] && ++count <= STRANDED_NAMED)
			g_string_append_printf(names, "%s%s", count > 1 ? ", " : "",
					       port_name(fabric, host).text);
	}
	if (count > STRANDED_NAMED)
		g_string_append_printf(names, " and %u more", count - STRANDED_NAMED);
	if (count)
		control_fail(call,
			     "nothing was changed, because taking out %s would strand hosts; give "
			     "--force to %s it anyway. They are: %s",
			     name, drains ? "drain" : "disable", names->str);
	return count;
}

static void drain(struct subnet *subnet G_GNUC_UNUSED, void *state, struct control_call *call)
{
	struct sweep *sweep = state;
	port_id port;

	if (!find_target(sweep, call, false, &port) || would_strand(sweep, call, port, true))
		return;
	g_autofree char *name = drain_name(sweep->model->fabric, port);

	drains_add(sweep->holds, port);
	confirm(sweep, call, port, name, "drained");
}

static void undrain(struct subnet *subnet G_GNUC_UNUSED, void *state, struct control_call *call)
{
	struct sweep *sweep = state;
	struct port_key away = { { 0 }, 0 };
	uint64_t guid;
	port_id port;

	/* A switch that left before this manager started is known by its GUID alone. */
	if (sweep->intent.plan &&
	    text_parse_guid(json_text_at(control_arguments(call), "target"), &guid) &&
	    fabric_find_node(sweep->model->fabric, guid) == NO_NODE) {
		field_put(away.guid, FIELD(0, 0, 64), guid);
		if (drains_remove(sweep->holds, &away)) {
			waiters_add(sweep, call,
				    json_pack("{sn ss}", "port", "text",
					      "the absent switch is undrained"));
			return;
		}
	}
	if (!find_target(sweep, call, true, &port))
		return;
	struct port_key near = port_key_of(sweep->model->fabric, port),
			far = port_key_of(sweep->model->fabric,
					  sweep->model->fabric->ports[port].peer);
	g_autofree char *name = drain_name(sweep->model->fabric, port);

	if (drains_remove(sweep->holds, &near) || (far.number && drains_remove(sweep->holds, &far)))
		confirm(sweep, call, port, name, "undrained");
	else
		control_fail(call, "%s is not drained; `maism status` lists what is", name);
}

static void control_port(struct subnet *subnet G_GNUC_UNUSED, void *state,
			 struct control_call *call)
{
	static const struct {
		const char *verb, *done;
	} actions[] = { [ORDER_DISABLE] = { "disable", "disabled" },
			[ORDER_ENABLE] = { "enable", "enabled" },
			[ORDER_RESET] = { "reset", "reset" } };
	struct sweep *sweep = state;
	unsigned kind = 0;
	struct error err;
	port_id port;

	while (kind < G_N_ELEMENTS(actions) &&
	       strcmp(actions[kind].verb, json_text_at(control_arguments(call), "action")) != 0)
		kind++;
	if (kind == G_N_ELEMENTS(actions)) {
		control_fail(call, "the action must be disable, enable or reset");
		return;
	}
	if (!find_target(sweep, call, kind == ORDER_ENABLE, &port))
		return;
	if (kind == ORDER_DISABLE && port_joins_switches(sweep->model->fabric, port) &&
	    would_strand(sweep, call, port, false))
		return;
	if (port_control_order(sweep->program, &port, kind, &err))
		control_fail(call, "%s", err.text);
	else
		confirm(sweep, call, port, cable_name(sweep->model->fabric, port).text,
			actions[kind].done);
}

static void accept_names(struct subnet *subnet G_GNUC_UNUSED, void *state,
			 struct control_call *call)
{
	struct sweep *sweep = state;
	struct model *model = sweep->model;
	bool all = json_is_true(json_object_get(control_arguments(call), "all"));
	node_id named = NO_NODE;
	unsigned count = 0;
	struct error err;
	port_id port;

	if (!takes_orders(sweep, call))
		return;
	if (!all && names_resolve(model->fabric, json_text_at(control_arguments(call), "target"),
				  &named, &port, &err)) {
		control_fail(call, "%s", err.text);
		return;
	}
	for (node_id node = 0; node < model->fabric->node_count; node++)
		count += (all || node == named) && names_accept(model, node);
	if (count || all)
		waiters_add(sweep, call,
			    json_pack("{si so}", "accepted", count, "text",
				      json_sprintf("%s accepted",
						   counted(count, "name is", "names are").text)));
	else
		control_fail(call,
			     "%s has no new name that waits; `maism status` lists those that do",
			     node_name(model->fabric, named).text);
}

static void rebalance(struct subnet *subnet G_GNUC_UNUSED, void *state, struct control_call *call)
{
	struct sweep *sweep = state;
	bool dry_run = json_is_true(json_object_get(control_arguments(call), "dry_run"));

	if (!takes_orders(sweep, call))
		return;
	rebalance_order(sweep->planner, dry_run);
	waiters_add_for_balance(sweep, call, balance_begin_answer(sweep, dry_run));
}

const struct control_command sweep_commands[] = {
	{ "accept", .changes = true, .on_task_thread = true, .run = accept_names },
	{ "drain", .changes = true, .on_task_thread = true, .run = drain },
	{ "undrain", .changes = true, .on_task_thread = true, .run = undrain },
	{ "port", .changes = true, .on_task_thread = true, .run = control_port },
	{ "partition", .changes = true, .on_task_thread = true, .run = tenancy_command },
	{ "rebalance", .changes = true, .on_task_thread = true, .run = rebalance },
	{ 0 },
};
