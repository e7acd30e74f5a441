/* Commands that are answered only when the fabric has followed them. */
#include "sm/sweep/private.h"

void waiters_add(struct sweep *sweep, struct control_call *call, json_t *result)
{
	g_array_append_vals(sweep->waiters, &(struct waiter){ call, result }, 1);
	agenda_ask(sweep->model, WORK_PASS);
}

static const char *shortfall(const struct sweep *sweep)
{
	if (!unicast_is_complete(sweep->program) || agenda_wants(sweep->model, WORK_RETRY))
		return "not every device has followed yet, and each sweep tries again; see `maism "
		       "status`";
	if (sweep->intent.plan->unmoved_entries)
		return "some routes cannot leave a drained cable without a break; they will be "
		       "repaired when it goes down";
	return NULL;
}

void waiters_answer(struct sweep *sweep)
{
	for (unsigned i = 0; i < sweep->waiters->len; i++) {
		const struct waiter *waiter = &g_array_index(sweep->waiters, struct waiter, i);

		json_object_update_new(waiter->result,
				       json_pack("{sb ss*}", "complete", !shortfall(sweep),
						 "warning", shortfall(sweep)));
		control_reply(waiter->call, waiter->result);
	}
	g_array_set_size(sweep->waiters, 0);
}

void waiters_fail(struct sweep *sweep, const char *why)
{
	for (unsigned i = 0; i < sweep->waiters->len; i++) {
		const struct waiter *waiter = &g_array_index(sweep->waiters, struct waiter, i);

		json_decref(waiter->result);
		control_fail(waiter->call, "the change is recorded, but %s", why);
	}
	g_array_set_size(sweep->waiters, 0);
}
