/* How well the routes are balanced, in words and figures. */
#include <inttypes.h>

#include "sm/sweep/private.h"

json_t *balance_describe(const struct sweep *sweep)
{
	const struct balance *balance = rebalance_findings(sweep->planner);

	if (!sweep->intent.plan)
		return NULL;
	uint64_t load = sweep->intent.plan->busiest_load;
	json_t *json = json_pack("{so sb}", "busiest_load", json_count(load), "current",
				 balance->is_current);
	g_autoptr(GString) text = g_string_new(NULL);

	g_string_printf(text, "the busiest link carries %s", counted(load, "path", "paths").text);
	if (balance->is_known) {
		json_object_update_new(json, json_pack("{so so}", "fresh_load",
						       json_count(balance->measured.fresh_load),
						       "idle_cables",
						       json_count(balance->measured.idle_cables)));
		g_string_append_printf(text, ", against %" PRIu64 " in a fresh plan",
				       balance->measured.fresh_load);
	}
	if (!balance->is_current)
		g_string_append(text, balance->is_known ? " from before the last change" :
							  "; no fresh plan has been compared yet");
	else if (balance->measured.idle_cables)
		g_string_append_printf(text, "; %s idle",
				       counted(balance->measured.idle_cables, "healthy cable is",
					       "healthy cables are")
					       .text);
	json_object_set_new(json, "text", json_string(text->str));
	return json;
}

json_t *balance_begin_answer(const struct sweep *sweep, bool dry_run)
{
	return json_pack("{sb so}", "dry_run", dry_run, "load_before",
			 json_count(sweep->intent.plan->busiest_load));
}

void balance_end_answer(const struct sweep *sweep, json_t *answer)
{
	uint64_t next = rebalance_findings(sweep->planner)->next_load;

	json_object_update_new(answer, balance_describe(sweep));
	if (!json_is_true(json_object_get(answer, "dry_run")))
		json_object_set_new(answer, "note",
				    json_sprintf("before, it carried %lld",
						 json_integer_at(answer, "load_before")));
	else if (!rebalance_is_ordered(sweep->planner))
		json_object_update_new(answer,
				       json_pack("{so so}", "load_after", json_count(next), "note",
						 json_sprintf("nothing was changed; a rebalance "
							      "would bring it to %" PRIu64,
							      next)));
}
