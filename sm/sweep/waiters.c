/* Commands that are answered only when the fabric has followed them, and they cannot be lost. */
#include "sm/policy/review.h"
#include "sm/sweep/private.h"

#define FABRIC_PATIENCE SECONDS(90)

static void add(struct sweep *sweep, struct waiter waiter)
{
	waiter.deadline = task_now(sweep->task) + FABRIC_PATIENCE;
	g_array_append_val(sweep->waiters, waiter);
	agenda_ask(sweep->model, WORK_PASS);
}

void waiters_add(struct sweep *sweep, struct control_call *call, json_t *result)
{
	add(sweep, (struct waiter){ .call = call, .result = result });
}

void waiters_add_for_balance(struct sweep *sweep, struct control_call *call, json_t *result)
{
	add(sweep, (struct waiter){ .call = call, .result = result, .for_balance = true });
}

static void await_copies(struct sweep *sweep, const struct waiter *waiter)
{
	receipts_add(sweep->receipts, waiter->call, waiter->result,
		     waiter->for_policy ? LANE_POLICY : LANE_ORDERS, task_now(sweep->task));
}

static void await_policy(void *state, void *argument)
{
	struct sweep *sweep = state;
	g_autofree struct waiter *waiter = argument;
	bool is_master = sweep->model->subnet->role == SM_MASTER;

	json_object_set_new(waiter->result, "master", json_boolean(is_master));
	if (is_master)
		add(sweep, *waiter);
	else
		await_copies(sweep, waiter);
}

void sweep_await_policy(struct task *task, struct control_call *call, json_t *result)
{
	struct waiter waiter = { call, result, .for_policy = true };

	task_call(task, await_policy, g_memdup2(&waiter, sizeof(waiter)));
}

static void warn(struct waiter *waiter, const char *text)
{
	json_object_update_new(waiter->result,
			       json_pack("{sb ss}", "complete", false, "warning", text));
}

static void name_laggards(const struct sweep *sweep, struct waiter *waiter)
{
	const struct fabric *fabric = sweep->model->fabric;
	g_autoptr(GString) text =
		g_string_new("the change is recorded, but these do not hold it: ");
	json_auto_t *behind = json_array();

	for (port_id port = 0; port < fabric->port_count; port++)
		if (port_is_behind(sweep->program, port))
			json_array_append_new(behind, json_port(fabric, port));
	if (!json_array_size(behind))
		return;
	review_append_ports(text, behind, json_array_size(behind));
	warn(waiter,
	     g_string_append(text, ". `maism status` says why, and each sweep tries again")->str);
	json_object_set(waiter->result, "behind", behind);
}

static void judge(struct sweep *sweep, struct waiter *waiter, bool settled)
{
	json_object_set_new(waiter->result, "complete", json_true());
	if (waiter->for_balance)
		balance_end_answer(sweep, waiter->result);
	if (!settled || !unicast_is_complete(sweep->program) ||
	    (!waiter->for_policy && agenda_wants(sweep->model, WORK_RETRY)))
		warn(waiter, "not every device has followed yet, and each sweep tries again; see "
			     "`maism status`");
	else if (!waiter->for_policy && !waiter->for_balance && sweep->intent.plan->unmoved_entries)
		warn(waiter, "some routes cannot leave a drained cable without a break; they will "
			     "be repaired when it goes down");
	if (sweep->intent.plan &&
	    (waiter->for_policy || json_object_get(waiter->result, "warning")))
		name_laggards(sweep, waiter);
	await_copies(sweep, waiter);
}

void waiters_note_settled(struct sweep *sweep)
{
	sweep->model->subnet->orders_followed = sweep->orders.taken;
	unsigned kept = 0;

	for (unsigned i = 0; i < sweep->waiters->len; i++) {
		struct waiter *waiter = &g_array_index(sweep->waiters, struct waiter, i);

		/* A repair leaves on a drained cable what only a rebalance moves without loss. */
		if (!waiter->for_policy && !waiter->for_balance && !waiter->has_rebalanced &&
		    sweep->intent.plan && sweep->intent.plan->unmoved_entries) {
			rebalance_order(sweep->planner, false);
			waiter->has_rebalanced = true;
		}
		if ((waiter->for_balance || waiter->has_rebalanced) &&
		    rebalance_is_ordered(sweep->planner))
			g_array_index(sweep->waiters, struct waiter, kept++) = *waiter;
		else
			judge(sweep, waiter, true);
	}
	g_array_set_size(sweep->waiters, kept);
}

uint64_t waiters_step(struct sweep *sweep)
{
	uint64_t next = NEVER;

	for (unsigned i = sweep->waiters->len; i--;) {
		struct waiter *waiter = &g_array_index(sweep->waiters, struct waiter, i);

		if (waiter->deadline > sweep->model->now) {
			next = MIN(next, waiter->deadline);
			continue;
		}
		judge(sweep, waiter, false);
		g_array_remove_index(sweep->waiters, i);
	}
	uint64_t copies = receipts_step(sweep->receipts, sweep->model->now);

	return MIN(next, copies);
}

void waiters_fail(struct sweep *sweep, const char *why)
{
	for (unsigned i = 0; i < sweep->waiters->len; i++) {
		const struct waiter *waiter = &g_array_index(sweep->waiters, struct waiter, i);

		json_decref(waiter->result);
		control_fail(waiter->call, "%s, but %s",
			     waiter->for_balance ? "the order was taken" : "the change is recorded",
			     why);
	}
	g_array_set_size(sweep->waiters, 0);
}
