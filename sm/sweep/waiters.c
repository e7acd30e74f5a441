#include "sm/sweep/waiters.h"

#include "sm/sweep/unicast.h"

struct waiter {
	struct control_call *call;
	json_t *result;
};

GArray *waiters_new(void)
{
	return g_array_new(false, false, sizeof(struct waiter));
}

void waiters_add(struct sweep *sweep, struct control_call *call, json_t *result)
{
	g_array_append_vals(sweep->waiters, &(struct waiter){ call, result }, 1);
	sweep->pending.pass = true;
}

static const char *shortfall(const struct sweep *sweep)
{
	if (!unicast_is_complete(sweep) || sweep->unfinished)
		return "not every device has followed yet, and each sweep tries again; see `maism "
		       "status`";
	if (sweep->plan->unmoved_entries)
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
