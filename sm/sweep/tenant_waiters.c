/* Changes to tenants, answered as soon as their own ports hold them, whatever the others do. */
#include <errno.h>

#include "sm/policy/tenants/records.h"
#include "sm/sweep/private.h"

#define FABRIC_PATIENCE SECONDS(25)
#define BOUNCE_PATIENCE SECONDS(80)

struct tenant_waiter {
	struct control_call *call;
	json_t *result;
	GArray *guids;
	GArray *bounced; /* GUIDs too; NULL until links have been reset */
	bool may_bounce;
	uint64_t ticket, deadline;
	uint64_t last_chance; /* the settled sweep after which no more is tried for now, or 0 */
	uint64_t looked_at;
};

struct leaver {
	uint64_t guid, ticket;
	uint64_t tag; /* of the tenant's name */
	uint16_t pkey;
};

void tenant_leavers_exchange(struct sweep *sweep, const struct tenant_order *order, bool removes,
			     GArray *guids)
{
	GArray *leavers =
		sweep->tenancy.leavers ?: g_array_new(false, false, sizeof(struct leaver));
	bool covers_all = order->action == TENANT_SET || order->action == TENANT_DELETE;
	unsigned count = removes ? guids->len : 0;
	uint64_t tag = tenant_tag(order->name);

	sweep->tenancy.leavers = leavers;
	for (unsigned i = leavers->len; i--;) {
		const struct leaver *leaver = &g_array_index(leavers, struct leaver, i);

		if (sweep->model->regrants.done >= leaver->ticket &&
		    member_is_held(sweep, leaver->guid))
			g_array_remove_index_fast(leavers, i);
		else if (covers_all && (leaver->pkey == order->pkey || leaver->tag == tag))
			g_array_append_val(guids, leaver->guid);
	}
	for (unsigned i = 0; i < count; i++) {
		struct leaver leaver = { g_array_index(guids, uint64_t, i), sweep->tenancy.ticket,
					 tag, order->pkey };

		g_array_append_val(leavers, leaver);
	}
}

void tenant_waiters_add(struct sweep *sweep, struct control_call *call, json_t *result,
			GArray *guids, bool may_bounce)
{
	struct tenant_waiter waiter = { call,
					result,
					guids,
					.may_bounce = may_bounce,
					.ticket = sweep->tenancy.ticket,
					.deadline = sweep->model->now + FABRIC_PATIENCE };

	g_queue_push_tail(&sweep->tenancy.waiters, g_memdup2(&waiter, sizeof(waiter)));
}

static void waiter_free(struct tenant_waiter *waiter)
{
	g_array_unref(waiter->guids);
	g_clear_pointer(&waiter->bounced, g_array_unref);
	g_free(waiter);
}

static port_id active_host_port(const struct fabric *fabric, uint64_t guid)
{
	port_id port = fabric_find_port(fabric, guid);

	return port != NO_PORT && fabric->ports[port].number && port_is_addressable(fabric, port) &&
			       fabric->ports[port].state == PORT_ACTIVE ?
		       port :
		       NO_PORT;
}

/* A key in use never moves, so index 0 may hold another than the one that is due, or none. */
static bool needs_bounce(const struct sweep *sweep, uint64_t guid)
{
	port_id port = active_host_port(sweep->model->fabric, guid);
	uint16_t held[PKEYS_MAX];

	if (port == NO_PORT || !partitions_held(sweep->model, port, held))
		return false;
	const struct key_list *due = grants_keys(sweep->intent.grants, port);

	return due->fixed[0] && held[0] != due->fixed[0] &&
	       (due->index0_claimed || !pkey_base(held[0]));
}

static bool is_behind(const struct sweep *sweep, uint64_t guid)
{
	return !member_is_held(sweep, guid);
}

static bool is_not_back(const struct sweep *sweep, uint64_t guid)
{
	return active_host_port(sweep->model->fabric, guid) == NO_PORT || needs_bounce(sweep, guid);
}

/* Adds the names of those that pass the test. */
static void pick(const struct sweep *sweep, const GArray *guids,
		 bool (*test)(const struct sweep *sweep, uint64_t guid), json_t *set)
{
	for (unsigned i = 0; guids && i < guids->len; i++) {
		uint64_t guid = g_array_index(guids, uint64_t, i);

		if (test(sweep, guid))
			json_object_set_new(set, member_name_of_guid(guid).text, json_null());
	}
}

/* Lists them in the result under `key`, and in the text. */
static void name_ports(const struct sweep *sweep, json_t *set, json_t *result, const char *key,
		       GString *text)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	json_t *list = json_array(), *unused;
	const char *guid;

	json_object_foreach(set, guid, unused) {
		port_id port = fabric_find_port(sweep->model->fabric, member_guid(guid));

		json_array_append_new(list, json_string(guid));
		g_ptr_array_add(names,
				g_strdup(port == NO_PORT ?
						 guid :
						 port_name(sweep->model->fabric, port).text));
	}
	json_object_set_new(result, key, list);
	append_some_names(text, names);
}

static void answer(struct sweep *sweep, const struct tenant_waiter *waiter, bool was_tried,
		   json_t *behind)
{
	g_autoptr(GString) text = g_string_new(json_text_at(waiter->result, "text"));
	g_autoptr(GString) warning =
		g_string_new("the change is recorded, but is not in force yet. `maism status` says "
			     "why, and each sweep tries again");
	json_auto_t *stuck = json_object();
	bool complete = was_tried && !json_object_size(behind);

	pick(sweep, waiter->guids, needs_bounce, stuck);
	if (json_object_size(stuck))
		g_string_append(text, ". Index 0 changes only when the link has been down, as with "
				      "--bounce or `maism port reset`, on ");
	name_ports(sweep, stuck, waiter->result, "needs_bounce", text);
	name_ports(
		sweep, behind, waiter->result, "behind",
		g_string_append(warning, json_object_size(behind) ? ". These are behind: " : ""));
	json_object_update_new(waiter->result,
			       json_pack("{ss sb ss*}", "text", text->str, "complete", complete,
					 "warning", complete ? NULL : warning->str));
	receipts_add(sweep->receipts, waiter->call, waiter->result, LANE_ORDERS, sweep->model->now);
}

static void bounce(struct sweep *sweep, struct tenant_waiter *waiter)
{
	waiter->bounced = g_array_new(false, false, sizeof(uint64_t));
	for (unsigned i = 0; i < waiter->guids->len; i++) {
		uint64_t guid = g_array_index(waiter->guids, uint64_t, i);
		port_id port = fabric_find_port(sweep->model->fabric, guid);

		if (needs_bounce(sweep, guid) &&
		    port_control_order(sweep->program, &port, ORDER_RESET, NULL) == 0)
			g_array_append_val(waiter->bounced, guid);
	}
	if (!waiter->bounced->len)
		return;
	g_autofree char *event =
		g_strdup_printf("links are reset for index 0 of tenant %s, by %s",
				json_text_at(waiter->result, "name"),
				json_text_at(control_arguments(waiter->call), "caller"));

	journal_audit(sweep->model->journal, "tenant_bounce", event);
	waiter->deadline = sweep->model->now + BOUNCE_PATIENCE;
	agenda_ask(sweep->model, WORK_PASS);
}

static bool try_to_answer(struct sweep *sweep, struct tenant_waiter *waiter)
{
	struct model *model = sweep->model;
	uint64_t settled = model->subnet->settled_sweeps;
	uint64_t progress = settled + sweep->pass.generation + model->regrants.done;
	bool is_late = model->now >= waiter->deadline;
	bool was_tried = model->regrants.done >= waiter->ticket;

	if (!is_late && (!was_tried || sweep->pass.running || progress == waiter->looked_at))
		return false;
	json_auto_t *behind = json_object();

	waiter->looked_at = progress;
	pick(sweep, waiter->guids, is_behind, behind);
	if (!is_late && json_object_size(behind) && !waiter->last_chance) {
		waiter->last_chance = settled + 1;
		agenda_ask(model, WORK_PASS);
	}
	if (!is_late && json_object_size(behind) && settled < waiter->last_chance)
		return false;
	if (!is_late && waiter->may_bounce && !waiter->bounced)
		bounce(sweep, waiter);

	json_auto_t *away = json_object();

	pick(sweep, waiter->bounced, is_not_back, away);
	if (!is_late && json_object_size(away))
		return false;
	json_object_update(behind, away);
	answer(sweep, waiter, was_tried, behind);
	return true;
}

uint64_t tenant_waiters_step(struct sweep *sweep)
{
	GQueue *waiters = &sweep->tenancy.waiters;
	uint64_t next = NEVER;

	for (unsigned left = waiters->length; left; left--) {
		struct tenant_waiter *waiter = g_queue_pop_head(waiters);

		if (try_to_answer(sweep, waiter)) {
			waiter_free(waiter);
			continue;
		}
		next = MIN(next, waiter->deadline);
		g_queue_push_tail(waiters, waiter);
	}
	return waiters->length && !sweep->pass.running && agenda_wants(sweep->model, WORK_PASS) ?
		       0 :
		       next;
}

void tenant_waiters_fail(struct sweep *sweep)
{
	struct tenant_waiter *waiter;

	while ((waiter = g_queue_pop_head(&sweep->tenancy.waiters))) {
		json_decref(waiter->result);
		control_refuse(waiter->call, -EAGAIN,
			       "the change is recorded, but this manager is no longer master; give "
			       "it again to the one that is");
		waiter_free(waiter);
	}
}
