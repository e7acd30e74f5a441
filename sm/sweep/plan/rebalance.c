/* The search for a better balanced plan, once the fabric has been quiet. */
#include "sm/sweep/plan/private.h"

/* When a repair has overtaken a search, the next starts this much later. */
#define SEARCH_AGAIN SECONDS(3)

void rebalance_end_search(struct rebalancer *rebalancer)
{
	if (rebalancer->has_thread)
		pthread_join(rebalancer->thread, NULL);
	rebalancer->has_thread = false;
	shared_release(g_steal_pointer(&rebalancer->from));
	shared_release(g_steal_pointer(&rebalancer->found));
}

void rebalance_schedule(struct planner *planner)
{
	struct rebalancer *rebalancer = &planner->rebalancer;
	uint64_t later = planner->model->now + planner->model->policy->routing.rebalance_delay;

	if (model_is_stale(planner->model, STALE_BALANCE))
		rebalancer->not_before = later;
	/* Some host is always booting, and must not put it off for ever. */
	rebalancer->due = MAX(rebalancer->not_before, MIN(rebalancer->due, later));
}

static void *search(void *argument)
{
	struct rebalancer *rebalancer = argument;
	struct plan_balance balance;

	rebalancer->found = plan_rebalance(rebalancer->from, &balance);
	if (rebalancer->found)
		rebalancer->gain =
			1 - (double)rebalancer->found->busiest_load / (double)balance.busiest_load;
	rebalancer->finished = true;
	task_wake(rebalancer->task);
	return NULL;
}

static void start_search(struct planner *planner)
{
	struct rebalancer *rebalancer = &planner->rebalancer;

	rebalancer->due = NEVER;
	rebalancer->from = shared_hold(planner->intent->plan);
	rebalancer->finished = false;
	rebalancer->has_thread = task_has_thread(rebalancer->task) &&
				 pthread_create(&rebalancer->thread, NULL, search, rebalancer) == 0;
	if (!rebalancer->has_thread)
		search(rebalancer);
}

static void judge_result(struct planner *planner)
{
	struct model *model = planner->model;
	struct rebalancer *rebalancer = &planner->rebalancer;

	if (rebalancer->from != planner->intent->plan || model_is_stale(model, STALE_PLAN)) {
		rebalancer->due = MAX(rebalancer->not_before, model->now + SEARCH_AGAIN);
	} else if (rebalancer->found &&
		   100 * rebalancer->gain >= model->policy->routing.rebalance_gain) {
		journal_event(model->journal, SEVERITY_INFO, "rebalanced",
			      "routes are being rebalanced: the busiest link gets %.0f%% lighter",
			      100 * rebalancer->gain);
		planner_adopt(planner, g_steal_pointer(&rebalancer->found));
		agenda_ask(model, WORK_PASS);
	}
	rebalance_end_search(rebalancer);
}

uint64_t rebalance_step(struct planner *planner, bool waves_are_done)
{
	struct rebalancer *rebalancer = &planner->rebalancer;
	bool may_start =
		!rebalancer->from && planner->model->policy->routing.rebalance && waves_are_done;

	if (may_start && rebalancer->due <= planner->model->now)
		start_search(planner);
	if (rebalancer->from && rebalancer->finished) {
		judge_result(planner);
		return 0;
	}
	return may_start ? rebalancer->due : NEVER;
}
