#include "sm/sweep/rebalance.h"

#include "sm/sweep/planning.h"
#include "sm/sweep/unicast.h"

/* When a repair has overtaken a search, the next starts this much later. */
#define SEARCH_AGAIN SECONDS(3)

struct rebalancer {
	uint64_t due;
	uint64_t not_before; /* the delay after the last change between switches */
	struct task *task;
	struct plan *from, *found; /* `from` is set while a search runs */
	double gain;
	atomic_bool finished;
	bool has_thread;
	pthread_t thread;
};

struct rebalancer *rebalancer_new(void)
{
	struct rebalancer *rebalancer = g_new0(struct rebalancer, 1);

	rebalancer->due = NEVER;
	return rebalancer;
}

static void end_search(struct rebalancer *rebalancer)
{
	if (rebalancer->has_thread)
		pthread_join(rebalancer->thread, NULL);
	rebalancer->has_thread = false;
	shared_release(g_steal_pointer(&rebalancer->from));
	shared_release(g_steal_pointer(&rebalancer->found));
}

void rebalancer_free(struct rebalancer *rebalancer)
{
	end_search(rebalancer);
	g_free(rebalancer);
}

void rebalance_schedule(struct sweep *sweep)
{
	struct rebalancer *rebalancer = sweep->rebalancer;
	uint64_t later = sweep->now + sweep->policy->routing.rebalance_delay;

	if (sweep->pending.trunks)
		rebalancer->not_before = later;
	/* Some host is always booting, and must not put it off for ever. */
	rebalancer->due = MAX(rebalancer->not_before, MIN(rebalancer->due, later));
}

static void *search(void *argument)
{
	struct rebalancer *rebalancer = argument;

	rebalancer->found = plan_rebalance(rebalancer->from, &rebalancer->gain);
	rebalancer->finished = true;
	task_wake(rebalancer->task);
	return NULL;
}

static void start_search(struct sweep *sweep)
{
	struct rebalancer *rebalancer = sweep->rebalancer;

	rebalancer->due = NEVER;
	rebalancer->task = sweep->task;
	rebalancer->from = shared_hold(sweep->plan);
	rebalancer->finished = false;
	rebalancer->has_thread = task_has_thread(sweep->task) &&
				 pthread_create(&rebalancer->thread, NULL, search, rebalancer) == 0;
	if (!rebalancer->has_thread)
		search(rebalancer);
}

static void judge_result(struct sweep *sweep)
{
	struct rebalancer *rebalancer = sweep->rebalancer;

	if (rebalancer->from != sweep->plan || sweep->pending.routes) {
		rebalancer->due = MAX(rebalancer->not_before, sweep->now + SEARCH_AGAIN);
	} else if (rebalancer->found &&
		   100 * rebalancer->gain >= sweep->policy->routing.rebalance_gain) {
		journal_event(sweep->subnet->journal, SEVERITY_INFO, "rebalanced",
			      "routes are being rebalanced: the busiest link gets %.0f%% lighter",
			      100 * rebalancer->gain);
		planning_adopt(sweep, g_steal_pointer(&rebalancer->found));
		sweep->pending.pass = true;
	}
	end_search(rebalancer);
}

uint64_t rebalance_step(struct sweep *sweep)
{
	struct rebalancer *rebalancer = sweep->rebalancer;
	bool may_start = !rebalancer->from && sweep->term && sweep->policy->routing.rebalance &&
			 unicast_is_complete(sweep);

	if (may_start && rebalancer->due <= sweep->now)
		start_search(sweep);
	if (rebalancer->from && rebalancer->finished) {
		judge_result(sweep);
		return 0;
	}
	return may_start ? rebalancer->due : NEVER;
}
