/* The sweep's part of the control socket. An order for several is carried out for all or none. */
#include "ib/base/text.h"
#include "sm/sweep/model/targets.h"
#include "sm/sweep/private.h"

enum { STRANDED_ROOM = 600 };

static bool takes_orders(const struct sweep *sweep, struct control_call *call)
{
	if (!sweep->intent.plan)
		control_fail(call,
			     sweep->model->term ?
				     "the fabric is still being brought up; try again in a moment" :
				     "this manager is not the master");
	return sweep->intent.plan;
}

static const char *target_of(struct control_call *call)
{
	return json_text_at(control_arguments(call), "target");
}

static const struct selected *selected_at(const GArray *selection, unsigned index)
{
	return &g_array_index(selection, struct selected, index);
}

/* Ends the call if it returns NULL. */
static GArray *select_targets(struct sweep *sweep, struct control_call *call, enum target_kind kind)
{
	struct error err;

	if (!takes_orders(sweep, call))
		return NULL;
	GArray *selection = targets_select(sweep->model, target_of(call), kind, &err);

	if (!selection)
		control_fail(call, "%s", err.text);
	return selection;
}

/* Each cable once, by the end that was named first. Port 0 stands for a whole switch. */
static GArray *targets_in(const struct fabric *fabric, const GArray *selection)
{
	GArray *targets = g_array_new(false, false, sizeof(port_id));
	g_autofree bool *taken = g_new0(bool, fabric->port_count);

	for (unsigned at = 0; at < selection->len; at++) {
		const struct selected *one = selected_at(selection, at);
		const struct node *node = one->node == NO_NODE ? NULL : &fabric->nodes[one->node];

		for (unsigned number = 0; node && number <= node->port_count; number++) {
			port_id port = node->first_port + number, peer = fabric->ports[port].peer;
			bool is_meant = one->port != NO_PORT ? port == one->port :
					node_is_switch(node) ? !number :
							       peer != NO_PORT;

			if (is_meant && !taken[port] && (peer == NO_PORT || !taken[peer]))
				g_array_append_val(targets, port);
			taken[port] |= is_meant;
		}
	}
	return targets;
}

static struct port_key key_of(uint64_t guid, int number)
{
	struct port_key key = { .number = MAX(number, 0) };

	field_put(key.guid, FIELD(0, 0, 64), guid);
	return key;
}

static void confirm(struct sweep *sweep, struct control_call *call, const GArray *targets,
		    const char *done)
{
	const struct fabric *fabric = sweep->model->fabric;
	g_autofree char *kind = g_strconcat("operator_", done, NULL);
	json_t *ports = json_array();
	GString *text = g_string_new(NULL);

	for (unsigned at = 0; at < targets->len; at++) {
		port_id port = g_array_index(targets, port_id, at);
		g_autofree char *name = drain_name(fabric, port);

		journal_event_at(sweep->model->journal, site_of(fabric, port), SEVERITY_INFO, kind,
				 "%s is %s, on an operator's order", name, done);
		json_array_append_new(ports, json_port(fabric, port));
		g_string_append_printf(text, "%s%s is %s", at ? "\n" : "", name, done);
	}
	if (!targets->len)
		g_string_printf(text, "what is away is %s", done);
	waiters_add(sweep, call,
		    json_pack("{sO? so ss}", "port", json_array_get(ports, 0), "ports", ports,
			      "text", text->str));
	g_string_free(text, true);
}

/* Ends the call if taking them out would cut off hosts that earlier orders do not. */
static bool would_strand(const struct sweep *sweep, struct control_call *call,
			 const GArray *targets, const char *verb)
{
	const struct fabric *fabric = sweep->model->fabric;
	g_autofree bool *avoid = g_new0(bool, fabric->port_count);
	g_autofree bool *known = g_new0(bool, fabric->port_count);
	bool drains = g_str_equal(verb, "drain");
	unsigned count = 0;

	if (json_is_true(json_object_get(control_arguments(call), "force")))
		return false;
	/* A drained cable still carries what has no other way. */
	if (drains)
		drains_mark(sweep->holds, avoid);
	port_control_mark(sweep->program, avoid);
	/* To disable a host's own cable is to ask for that host to be cut off. */
	for (unsigned i = 0; i < targets->len; i++)
		avoid[g_array_index(targets, port_id, i)] |=
			!drains && !port_joins_switches(fabric, g_array_index(targets, port_id, i));
	g_autoptr(GArray) before = holds_stranded(sweep->model, avoid);

	for (unsigned i = 0; i < targets->len; i++)
		drain_mark_one(fabric, g_array_index(targets, port_id, i), avoid);
	g_autoptr(GArray) after = holds_stranded(sweep->model, avoid);
	port_id *stranded = (port_id *)after->data;

	for (unsigned i = 0; i < before->len; i++)
		known[g_array_index(before, port_id, i)] = true;
	for (unsigned i = 0; i < after->len; i++)
		if (!known[stranded[i]])
			stranded[count++] = stranded[i];
	if (!count)
		return false;
	g_autofree char *names = ports_in_words(fabric, stranded, count, STRANDED_ROOM);
	g_autofree char *name = targets->len == 1 ?
					drain_name(fabric, g_array_index(targets, port_id, 0)) :
					g_strdup_printf("those %u", targets->len);

	control_fail(call,
		     "nothing was changed, because taking out %s would strand hosts; give "
		     "--force to %s anyway. They are: %s",
		     name, verb, names);
	return true;
}

static void drain(struct subnet *subnet, void *state, struct control_call *call)
{
	struct sweep *sweep = state;
	g_autoptr(GArray) selection = select_targets(sweep, call, TARGET_PRESENT);
	g_autoptr(GArray) targets = selection ? targets_in(sweep->model->fabric, selection) : NULL;

	if (!targets || would_strand(sweep, call, targets, "drain"))
		return;
	ledger_begin(subnet->ledger);
	for (unsigned at = 0; at < targets->len; at++)
		drains_add(sweep->holds, g_array_index(targets, port_id, at));
	ledger_end(subnet->ledger);
	confirm(sweep, call, targets, "drained");
}

static bool undrain_port(struct sweep *sweep, port_id port)
{
	const struct fabric *fabric = sweep->model->fabric;
	struct port_key near = port_key_of(fabric, port),
			far = port_key_of(fabric, fabric->ports[port].peer);

	return drains_remove(sweep->holds, &near) ||
	       (far.number && drains_remove(sweep->holds, &far));
}

/* Returns whether any of it was drained. `undrained` gets the ports that the fabric has. */
static bool undrain_one(struct sweep *sweep, const struct selected *one, GArray *undrained)
{
	const struct node *node =
		one->node == NO_NODE ? NULL : &sweep->model->fabric->nodes[one->node];
	struct port_key key = key_of(one->guid, one->number);
	unsigned before = undrained->len;

	if (!node)
		return drains_remove(sweep->holds, &key);
	unsigned last =
		one->port == NO_PORT && !node_is_switch(node) ? node->port_count : key.number;

	for (port_id port = node->first_port + key.number; port <= node->first_port + last; port++)
		if (undrain_port(sweep, port))
			g_array_append_val(undrained, port);
	return undrained->len > before;
}

static void undrain(struct subnet *subnet, void *state, struct control_call *call)
{
	struct sweep *sweep = state;
	g_autoptr(GArray) undrained = g_array_new(false, false, sizeof(port_id));
	struct selected nameless = { NO_NODE, NO_PORT, .number = WHOLE_NODE };

	/* A switch that never had a name, and left before this manager started, has only its GUID.
	 */
	if (sweep->intent.plan && text_parse_guid(target_of(call), &nameless.guid) &&
	    fabric_find_node(sweep->model->fabric, nameless.guid) == NO_NODE &&
	    undrain_one(sweep, &nameless, undrained)) {
		confirm(sweep, call, undrained, "undrained");
		return;
	}
	g_autoptr(GArray) selection = select_targets(sweep, call, TARGET_GONE_TOO);
	bool any = false;
	struct name shown;

	if (!selection)
		return;
	ledger_begin(subnet->ledger);
	for (unsigned at = 0; at < selection->len; at++)
		any |= undrain_one(sweep, selected_at(selection, at), undrained);
	ledger_end(subnet->ledger);
	text_clean(shown.text, target_of(call), sizeof(shown.text) - 1);
	if (any)
		confirm(sweep, call, undrained, "undrained");
	else
		control_fail(call,
			     "%s is not drained; `maism status` lists what is. A cable that has "
			     "drained itself returns with `maism ack --reset`",
			     shown.text);
}

/* A disabled host is away, and is known by the switch ports that shut it out. */
static GArray *targets_to_enable(const struct sweep *sweep, const GArray *selection)
{
	const struct fabric *fabric = sweep->model->fabric;
	g_autoptr(GArray) near = g_array_new(false, false, sizeof(struct selected));
	g_autoptr(GArray) behind = g_array_new(false, false, sizeof(port_id));

	for (unsigned at = 0; at < selection->len; at++) {
		const struct selected *one = selected_at(selection, at);
		const struct node *node = one->node == NO_NODE ? NULL : &fabric->nodes[one->node];

		if (!node || !node_is_switch(node))
			port_control_find_behind(sweep->program, key_of(one->guid, one->number),
						 behind);
		if (node && (node_is_switch(node) || one->port == NO_PORT ||
			     fabric->ports[one->port].peer != NO_PORT))
			g_array_append_vals(near, one, 1);
	}
	for (unsigned at = 0; at < behind->len; at++) {
		port_id port = g_array_index(behind, port_id, at);
		struct selected one = { fabric->ports[port].node, .port = port };

		g_array_append_val(near, one);
	}
	return targets_in(fabric, near);
}

static bool may_order(struct sweep *sweep, struct control_call *call, const GArray *targets,
		      enum port_order_kind kind, const char *verb)
{
	struct error err = {
		"that has no cable to a switch; name a switch's port, as in leaf1[7]"
	};
	bool is_sound = targets->len;

	for (unsigned at = 0; at < targets->len && is_sound; at++)
		is_sound = !port_control_check(sweep->program, g_array_index(targets, port_id, at),
					       kind, &err);
	if (!is_sound)
		control_fail(call, "%s%s", targets->len > 1 ? "nothing was changed, because " : "",
			     err.text);
	return is_sound && (kind == ORDER_ENABLE || (kind == ORDER_RESET && targets->len == 1) ||
			    !would_strand(sweep, call, targets, verb));
}

static void control_port(struct subnet *subnet, void *state, struct control_call *call)
{
	static const struct {
		const char *verb, *done;
	} actions[] = { [ORDER_DISABLE] = { "disable", "disabled" },
			[ORDER_ENABLE] = { "enable", "enabled" },
			[ORDER_RESET] = { "reset", "reset" } };
	struct sweep *sweep = state;
	unsigned kind = 0;

	while (kind < G_N_ELEMENTS(actions) &&
	       strcmp(actions[kind].verb, json_text_at(control_arguments(call), "action")) != 0)
		kind++;
	if (kind == G_N_ELEMENTS(actions)) {
		control_fail(call, "the action must be disable, enable or reset");
		return;
	}
	g_autoptr(GArray) selection = select_targets(
		sweep, call, kind == ORDER_ENABLE ? TARGET_GONE_TOO : TARGET_PRESENT);

	if (!selection)
		return;
	g_autoptr(GArray) targets = kind == ORDER_ENABLE ?
					    targets_to_enable(sweep, selection) :
					    targets_in(sweep->model->fabric, selection);

	if (!may_order(sweep, call, targets, kind, actions[kind].verb))
		return;
	ledger_begin(subnet->ledger);
	for (unsigned at = 0; at < targets->len; at++)
		port_control_order(sweep->program, &g_array_index(targets, port_id, at), kind,
				   NULL);
	ledger_end(subnet->ledger);
	confirm(sweep, call, targets, actions[kind].done);
}

static void accept_names(struct subnet *subnet G_GNUC_UNUSED, void *state,
			 struct control_call *call)
{
	struct sweep *sweep = state;
	struct model *model = sweep->model;
	bool all = json_is_true(json_object_get(control_arguments(call), "all"));
	g_autoptr(GArray) selection = all ? NULL : select_targets(sweep, call, TARGET_AS_SHOWN);
	unsigned count = 0;

	if (all ? !takes_orders(sweep, call) : !selection)
		return;
	for (unsigned at = 0; at < (all ? model->fabric->node_count : selection->len); at++)
		count += names_accept(model, all ? at : selected_at(selection, at)->node);
	if (count || all)
		waiters_add(sweep, call,
			    json_pack("{si so}", "accepted", count, "text",
				      json_sprintf("%s accepted",
						   counted(count, "name is", "names are").text)));
	else
		control_fail(
			call, "%s has no new name that waits; `maism status` lists those that do",
			selection->len > 1 ?
				"that" :
				node_name(model->fabric, selected_at(selection, 0)->node).text);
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
