/*
 * Keeps the model's tenants in step with the ledger, and takes the orders that change them. Orders
 * are judged between passes, one at a time and in the order of their arrival.
 */
#include <errno.h>

#include "sm/policy/tenants/records.h"
#include "sm/sweep/private.h"

/* How long an order waits for a new master to have a plan, or for leave to write. */
#define QUEUE_PATIENCE SECONDS(30)

struct tenant_request {
	struct control_call *call;
	struct tenant_order order;
	uint64_t deadline;
};

static void request_free(struct tenant_request *request)
{
	tenant_order_clear(&request->order);
	g_free(request);
}

static void refuse(struct tenant_request *request, int code, const char *text)
{
	control_refuse(request->call, code, text);
	request_free(request);
}

void tenancy_command(struct subnet *subnet G_GNUC_UNUSED, void *state, struct control_call *call)
{
	struct sweep *sweep = state;
	struct tenant_request *request = g_new(struct tenant_request, 1);
	struct error err;

	*request =
		(struct tenant_request){ call, .deadline = task_now(sweep->task) + QUEUE_PATIENCE };
	if (tenant_order_read(control_arguments(call), &request->order, &err))
		refuse(request, -EINVAL, err.text);
	else
		g_queue_push_tail(&sweep->tenancy.requests, request);
}

static struct host_index *current_hosts(struct sweep *sweep)
{
	struct host_index **hosts = &sweep->tenancy.hosts;

	planner_update_grants(sweep->planner);

	const struct fabric *fabric = sweep->intent.named ?: model_freeze(sweep->model);

	if (*hosts && host_index_fabric(*hosts) != fabric)
		host_index_free(g_steal_pointer(hosts));
	return *hosts = *hosts ?: host_index_new(fabric);
}

static void add_ports(struct host_index *hosts, GHashTable *names, GArray *guids)
{
	GHashTableIter walk;
	void *name;

	g_hash_table_iter_init(&walk, names);
	while (g_hash_table_iter_next(&walk, &name, NULL))
		host_index_find(hosts, name, guids);
}

/* Adds the GUIDs whose keys may have changed, and returns the ticket for them, or 0. */
static uint64_t follow(struct sweep *sweep, GArray *guids)
{
	struct model *model = sweep->model;
	struct host_index *hosts = model->routed ? current_hosts(sweep) : NULL;
	g_autoptr(GHashTable) touched =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	unsigned news = tenants_follow(model->tenants, model->ledger, touched);
	bool has_tenants = tenants_size(model->tenants).tenants;

	if (news & NEWS_PARTITIONS)
		settings_follow_tenants(sweep->planner);
	if (atomic_exchange(&model->subnet->has_tenants, has_tenants) != has_tenants)
		subnet_announce(model->subnet);
	if (news && !model->term && sweep->survey && *sweep->survey->objection)
		agenda_ask(model, WORK_PASS | WORK_SURVEY);
	if (!news || !hosts)
		return news ? model_regrant_all(model) : 0;
	uint64_t ticket = model_regrant(model, 0);

	add_ports(hosts, touched, guids);
	for (unsigned i = 0; i < guids->len; i++)
		ticket = model_regrant(model, g_array_index(guids, uint64_t, i));
	return ticket;
}

static void catch_up(struct sweep *sweep)
{
	uint64_t head = ledger_head(sweep->model->ledger, LANE_ORDERS);

	if (head == sweep->tenancy.followed)
		return;
	g_autoptr(GArray) guids = g_array_new(false, false, sizeof(uint64_t));

	sweep->tenancy.followed = head;
	sweep->tenancy.ticket = follow(sweep, guids) ?: sweep->tenancy.ticket;
}

static bool has_room(void *sweep, uint64_t port_guid, uint16_t pkey)
{
	return member_has_room(sweep, port_guid, pkey);
}

static json_t *names_json(const GPtrArray *names)
{
	json_t *list = json_array();

	for (unsigned i = 0; i < names->len; i++)
		json_array_append_new(list, json_string(names->pdata[i]));
	return list;
}

/* A name with a slip in it is such a member, so people are told. */
static void note_absent(struct sweep *sweep, const GPtrArray *added, json_t *result, GString *text)
{
	g_autoptr(GPtrArray) absent = g_ptr_array_new();
	g_autoptr(GArray) guids = g_array_new(false, false, sizeof(uint64_t));

	for (unsigned i = 0; i < added->len; i++) {
		bool is_present = false;

		host_index_find(sweep->tenancy.hosts, added->pdata[i], g_array_set_size(guids, 0));
		for (unsigned j = 0; j < guids->len; j++)
			is_present |= member_is_present(sweep, g_array_index(guids, uint64_t, j));
		if (!is_present)
			g_ptr_array_add(absent, added->pdata[i]);
	}
	if (absent->len)
		append_some_names(g_string_append(text, ". Not on the fabric yet: "), absent);
	json_object_set_new(result, "absent", names_json(absent));
}

static json_t *announce(struct sweep *sweep, const struct tenant_request *request,
			const struct tenant_outcome *outcome, const struct policy *written)
{
	const struct tenant_order *order = &request->order;
	g_autofree char *what = tenant_outcome_text(order, outcome);
	g_autofree char *event = g_strdup_printf(
		"tenant %s, by %s", what,
		json_string_value(json_object_get(control_arguments(request->call), "caller")) ?:
			"the daemon");
	g_autoptr(GString) text = g_string_new(what);
	json_t *result = json_pack(
		"{ss? so? sb sb so so so}", "name", *order->name ? order->name : NULL, "pkey",
		order->pkey ? json_sprintf("0x%04x", order->pkey) : NULL, "created",
		outcome->created, "deleted", outcome->deleted, "added", names_json(outcome->added),
		"changed", names_json(outcome->changed), "removed", names_json(outcome->removed));

	if (tenant_outcome_is_news(outcome))
		journal_audit(sweep->model->journal, "tenant_changed", event);
	note_absent(sweep, outcome->added, result, text);
	if (outcome->created && !written->partitions.count)
		g_string_append(text,
				". The policy declares no partitions, so all hosts still reach "
				"each other in the default one");
	json_object_set_new(result, "text", json_string(text->str));
	return result;
}

/* An earlier manager's members are in no record of ours, but an order holds for them too. */
static bool disinherit(struct sweep *sweep, const struct tenant_order *order, GArray *guids)
{
	unsigned before = guids->len;

	virtual_disinherit(sweep->virtual, order->pkey,
			   order->action == TENANT_REMOVE ? order->members : NULL, guids);
	if (guids->len > before)
		sweep->tenancy.ticket = model_regrant(sweep->model, 0);
	return guids->len > before;
}

static void carry_out(struct sweep *sweep, struct tenant_request *request)
{
	struct model *model = sweep->model;
	struct tenancy *tenancy = &sweep->tenancy;
	struct tenant_scope scope = { model->tenants,
				      slot_hold(&model->subnet->policy),
				      current_hosts(sweep),
				      model->ledger,
				      model->fabric->dialect,
				      has_room,
				      sweep };
	struct tenant_outcome outcome;
	struct error err;
	int status = tenant_order_apply(&request->order, &scope, &outcome, &err);

	if (status) {
		refuse(request, status, err.text);
	} else {
		GArray *guids = g_array_new(false, false, sizeof(uint64_t));
		json_t *result = announce(sweep, request, &outcome, scope.policy);

		tenancy->ticket = follow(sweep, guids) ?: tenancy->ticket;
		bool disinherits = disinherit(sweep, &request->order, guids);

		tenant_leavers_exchange(sweep, &request->order, disinherits || outcome.removed->len,
					guids);
		/* A repeat changes nothing, but must see the first call's work done. */
		add_ports(tenancy->hosts, request->order.members, guids);
		tenant_waiters_add(sweep, request->call, result, guids, request->order.bounce);
		request_free(request);
	}
	tenant_outcome_clear(&outcome);
	shared_release(scope.policy);
}

static void drop_void_members(struct model *model)
{
	g_autoptr(GPtrArray) members = tenants_list_void(model->tenants);
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GString) text = g_string_new(NULL);

	if (!members->len)
		return;
	ledger_begin(model->ledger);
	for (unsigned i = 0; i < members->len; i++) {
		const struct tenant_member *member = members->pdata[i];

		g_ptr_array_add(
			names, g_strdup_printf("%s in 0x%04x", member->name, member->tenant->pkey));
		record_withdraw_member(model->ledger, member->tenant->pkey, member->name);
	}
	ledger_end(model->ledger);
	append_some_names(text, names);
	journal_event(
		model->journal, SEVERITY_WARNING, "tenant_conflict",
		"two managers that could not reach each other gave one P_Key to different tenants, "
		"and the later one stays. Add the members of the other to a new tenant: %s",
		text->str);
}

static void report_shadowed(const struct model *model)
{
	g_autoptr(GPtrArray) tenants = tenants_list(model->tenants);
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	g_autoptr(GString) text = g_string_new(NULL);

	for (unsigned i = 0; i < tenants->len; i++) {
		struct tenant *tenant = tenants->pdata[i];

		if (tenant->shadowed)
			g_ptr_array_add(names, tenant->settings.name);
	}
	append_some_names(text, names);
	if (names->len)
		journal_open_problem(
			model->journal, SEVERITY_WARNING, "tenant_shadowed", "",
			"the policy declares the P_Key of these tenants, so they are not "
			"in force. Delete them, or give the policy's partition another "
			"key: %s",
			text->str);
	else
		journal_close_problem(model->journal, "tenant_shadowed", "");
}

static bool takes_orders(const struct sweep *sweep)
{
	return sweep->model->routed && may_write(sweep->model) && !sweep->pass.blocked &&
	       rivals_are_cleared(sweep) && own_link_is_up(sweep->model);
}

void tenancy_follow(struct sweep *sweep)
{
	struct model *model = sweep->model;
	struct tenancy *tenancy = &sweep->tenancy;
	uint64_t received = MAX(ledger_received_at(model->ledger, LEDGER_TENANT),
				ledger_received_at(model->ledger, LEDGER_TENANT_MEMBER));

	catch_up(sweep);
	if (tenancy->reviewed != model->policy) {
		shared_release(tenancy->reviewed);
		tenancy->reviewed = shared_hold(model->policy);
		report_shadowed(model);
	}
	if (!takes_orders(sweep))
		return;
	if (tenancy->tidied != received + 1)
		drop_void_members(model);
	tenancy->tidied = received + 1;
	while (tenancy->requests.length) {
		catch_up(sweep);
		carry_out(sweep, g_queue_pop_head(&tenancy->requests));
	}
}

uint64_t tenancy_step(struct sweep *sweep)
{
	GQueue *requests = &sweep->tenancy.requests;
	bool is_master = sweep->model->subnet->role == SM_MASTER;
	const struct tenant_request *first;

	while ((first = g_queue_peek_head(requests)) &&
	       (!is_master || first->deadline <= sweep->model->now))
		refuse(g_queue_pop_head(requests), -EAGAIN,
		       is_master ? "nothing was changed, because the fabric cannot be written "
				   "yet; see `maism status`, and try again" :
				   "nothing was changed, because this manager is no longer master");
	uint64_t next = tenant_waiters_step(sweep);

	if (first && !sweep->pass.running && takes_orders(sweep))
		return 0;
	return first ? MIN(next, first->deadline) : next;
}

void tenancy_destroy(struct sweep *sweep)
{
	struct tenancy *tenancy = &sweep->tenancy;

	while (tenancy->requests.length)
		refuse(g_queue_pop_head(&tenancy->requests), -EAGAIN,
		       "nothing was changed, because the daemon is stopping");
	tenant_waiters_fail(sweep);
	g_clear_pointer(&tenancy->leavers, g_array_unref);
	host_index_free(tenancy->hosts);
	shared_release(tenancy->reviewed);
}
