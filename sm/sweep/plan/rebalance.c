/* The search for better balanced routes, once the cables between switches have been quiet. */
#include <inttypes.h>

#include "sm/sweep/plan/private.h"

/* When a search has been overtaken, the next starts this much later. */
#define SEARCH_AGAIN SECONDS(3)
/* A switch's trap may be for a cut, and goes first. Those for hosts may never cease. */
#define TRAPS_GO_FIRST SECONDS(1)
/* A busiest link that a fresh plan would make lighter by this share is worth a warning. */
#define LASTING_GAP 0.1

/* In a large fabric some cable is always changing, so there is an end to waiting. */
enum { DELAYS_MAX = 5, ROUNDS_MAX = 16 };

void rebalance_end_search(struct search *search)
{
	if (search->has_thread)
		pthread_join(search->thread, NULL);
	search->has_thread = false;
	groups_free_limits(&search->limits);
	lanes_assign(&search->spare_lanes, NULL);
	shared_release(g_steal_pointer(&search->from));
	shared_release(g_steal_pointer(&search->found));
	shared_release(g_steal_pointer(&search->waves));
}

static uint64_t digest_trunks(const struct fabric *fabric)
{
	uint64_t digest = 1;

	for (port_id port = 0; port < fabric->port_count; port++) {
		const struct port *near = &fabric->ports[port];

		if (near->peer < port && !near->unrouted && port_joins_switches(fabric, port))
			digest = digest_mix(digest_mix(digest, (uint64_t)port << 32 | near->peer),
					    rate_mbps(near->rate));
	}
	return digest;
}

void rebalance_schedule(struct planner *planner)
{
	planner->rebalancer.repaired = true;
	planner->rebalancer.findings.is_current = false;
}

void rebalance_follow_policy(struct planner *planner, const struct policy_routing *old)
{
	const struct policy_routing *given = &planner->given->routing;

	if (given->rebalance != old->rebalance || given->rebalance_delay != old->rebalance_delay ||
	    given->rebalance_gain != old->rebalance_gain)
		rebalance_schedule(planner);
}

void rebalance_reset(struct planner *planner, const struct plan *fresh)
{
	struct rebalancer *rebalancer = &planner->rebalancer;
	uint64_t load = fresh ? fresh->busiest_load : 0;

	rebalancer->findings = (struct balance){ { load, load, 0 }, load, fresh, fresh };
	rebalancer->trunks = fresh ? digest_trunks(fresh->fabric) : 0;
	rebalancer->search.trunks = 0;
	rebalancer->due = rebalancer->latest = NEVER;
	rebalancer->repaired = false;
	if (!fresh)
		rebalancer->order = SEARCH_ROUTINE;
	journal_close_problem(planner->model->journal, "unbalanced", "");
}

/* Hosts that come and go, and cables that routes keep off anyway, do not put it off. */
static void follow_repair(struct planner *planner)
{
	struct rebalancer *rebalancer = &planner->rebalancer;
	uint64_t now = planner->model->now, delay = planner->model->policy->routing.rebalance_delay;
	uint64_t trunks = digest_trunks(planner->intent->plan->fabric);

	rebalancer->latest = MIN(rebalancer->latest, now + DELAYS_MAX * delay);
	rebalancer->due = MIN(now + delay,
			      trunks == rebalancer->trunks ? rebalancer->due : rebalancer->latest);
	/* A step on the way to balance may be heavier than where it started. */
	if (planner->intent->plan->is_step)
		rebalancer->due = now;
	if (trunks != rebalancer->trunks)
		rebalancer->rounds = 0;
	rebalancer->trunks = trunks;
	rebalancer->repaired = false;
}

static bool is_lighter(uint64_t load, uint64_t than, double share)
{
	return load < than && than - load >= share * than;
}

/* True, with the findings made, if a fresh plan would take the spare lanes and be worth it. */
static bool try_lanes(struct search *search)
{
	const struct plan *from = search->from;
	struct plan_options options = from->options;
	struct plan *fresh;

	options.lanes = lanes_count(search->spare_lanes);
	options.ready = search->spare_lanes;
	if (!search->spare_lanes || from->is_step ||
	    plan_make(from->fabric, &options, &fresh, NULL))
		return false;
	uint64_t load = fresh->busiest_load;
	bool helps =
		fresh->routes->lanes && is_lighter(load, from->busiest_load, search->least_gain);

	shared_release(fresh);
	if (helps)
		search->findings =
			(struct balance){ { from->busiest_load, load, 0 }, load, true, false };
	return helps;
}

static void seek_routes(struct search *search)
{
	struct balance *findings = &search->findings;
	struct plan *found = plan_rebalance(search->from, &findings->measured);

	findings->is_known = true;
	findings->next_load = found && found->is_step ? findings->measured.fresh_load :
							(found ?: search->from)->busiest_load;
	if (found && search->may_move &&
	    (search->from->is_step || search->from->unmoved_entries ||
	     findings->measured.idle_cables ||
	     is_lighter(MIN(findings->next_load, findings->measured.fresh_load),
			search->from->busiest_load, search->least_gain))) {
		groups_add(&found, &search->limits, search->from->routes, &(struct error){ 0 });
		search->found = shared_hold(found);
		search->waves = plan_waves(found, search->from->routes);
	}
	shared_release(found);
}

static void *run_search(void *argument)
{
	struct search *search = argument;
	bool lanes_help = try_lanes(search);

	search->wants_lanes = lanes_help && search->may_move;
	if (!lanes_help)
		seek_routes(search);
	search->finished = true;
	task_wake(search->task);
	return NULL;
}

static void start_search(struct planner *planner)
{
	const struct policy_routing *policy = &planner->model->policy->routing;
	struct rebalancer *rebalancer = &planner->rebalancer;
	struct search *search = &rebalancer->search;

	search->kind = rebalancer->order;
	search->may_move = rebalancer->rounds < ROUNDS_MAX &&
			   (search->kind == SEARCH_ROUTINE ?
				    policy->rebalance || planner->intent->plan->is_step :
				    search->kind == SEARCH_ORDERED);
	search->least_gain = search->kind == SEARCH_ROUTINE ? policy->rebalance_gain / 100.0 : 0;
	search->trunks = rebalancer->trunks;
	search->from = shared_hold(planner->intent->plan);
	search->limits = groups_limits(planner->model);
	if (!planner->intent->wants_lanes && !search->from->is_fat_tree)
		lanes_assign(&search->spare_lanes, planner->model->lanes_possible);
	search->finished = false;
	if (search->kind != SEARCH_DRY_RUN)
		rebalancer->due = rebalancer->latest = NEVER;
	search->has_thread = task_has_thread(search->task) &&
			     pthread_create(&search->thread, NULL, run_search, search) == 0;
	if (!search->has_thread)
		run_search(search);
}

/* Fits what was found to the hosts that have come and gone meanwhile. */
static bool catch_up(const struct planner *planner, struct search *search)
{
	struct plan *newer;
	struct error err;

	if (search->from == planner->intent->plan)
		return true;
	if (plan_repair_on(search->found, planner->intent->plan->fabric,
			   planner->intent->plan->routes->lanes, &newer, &err))
		return false;
	shared_release(search->found);
	shared_release(search->waves);
	groups_add_now(planner, &newer);
	search->found = newer;
	search->waves = virtual_lids_plan_waves(planner, newer);
	return !search->waves->blanked;
}

static void adopt(struct planner *planner, struct search *search)
{
	struct rebalancer *rebalancer = &planner->rebalancer;

	if (!search->from->is_step)
		journal_event(
			planner->model->journal, SEVERITY_INFO, "rebalanced",
			"routes are being rebalanced: the busiest link goes from %" PRIu64
			" paths to %" PRIu64 ", and %s idle",
			search->from->busiest_load, search->findings.next_load,
			counted(search->findings.measured.idle_cables, "cable was", "cables were")
				.text);
	planner_adopt(planner, g_steal_pointer(&search->found));
	planner_adopt_waves(planner, g_steal_pointer(&search->waves));
	rebalancer->findings.is_current = false;
	rebalancer->rounds++;
	rebalancer->due = 0;
}

static void report_gap(struct planner *planner, const struct search *search)
{
	const struct plan_balance *measured = &search->findings.measured;
	const struct policy_routing *policy = &planner->model->policy->routing;

	if (!measured->idle_cables && !is_lighter(measured->fresh_load, measured->busiest_load,
						  MAX(LASTING_GAP, policy->rebalance_gain / 100.0)))
		journal_close_problem(planner->model->journal, "unbalanced", "");
	else if (search->kind != SEARCH_DRY_RUN)
		journal_open_problem(
			planner->model->journal, SEVERITY_WARNING, "unbalanced", "",
			"the busiest link carries %" PRIu64 " paths against %" PRIu64
			" in a fresh plan, and %s idle. %s",
			measured->busiest_load, measured->fresh_load,
			counted(measured->idle_cables, "healthy cable is", "healthy cables are")
				.text,
			search->kind == SEARCH_ROUTINE && !policy->rebalance ?
				"Run `maism rebalance`, or turn routing.rebalance on" :
				"No way was found to change them without losing a path. Please "
				"report this, with the output of `maism topology`");
}

static void judge(struct planner *planner)
{
	struct rebalancer *rebalancer = &planner->rebalancer;
	struct search *search = &rebalancer->search;

	if (search->trunks != rebalancer->trunks)
		return;
	rebalancer->findings = search->findings;
	rebalancer->findings.is_current = search->from == planner->intent->plan;
	agenda_ask(planner->model, WORK_PASS);
	if (search->wants_lanes) {
		/* The next search comes once they are in force. */
		planner->intent->wants_lanes = true;
		model_changed(planner->model, CHANGE_LANES);
		rebalancer->due = 0;
	} else if (search->found && catch_up(planner, search)) {
		adopt(planner, search);
	} else if (search->found) {
		rebalancer->due = planner->model->now + SEARCH_AGAIN;
	} else {
		report_gap(planner, search);
		rebalancer->rounds = 0;
		if (rebalancer->order == search->kind)
			rebalancer->order = SEARCH_ROUTINE;
	}
}

void rebalance_order(struct planner *planner, bool dry_run)
{
	planner->rebalancer.order =
		MAX(planner->rebalancer.order, dry_run ? SEARCH_DRY_RUN : SEARCH_ORDERED);
}

bool rebalance_is_ordered(const struct planner *planner)
{
	return planner->rebalancer.order != SEARCH_ROUTINE;
}

const struct balance *rebalance_findings(const struct planner *planner)
{
	return &planner->rebalancer.findings;
}

static bool waits_for_trap(struct planner *planner)
{
	const struct model *model = planner->model;
	uint64_t *since = &planner->rebalancer.traps_since;

	*since = agenda_wants(model, WORK_SWITCH_TRAP) ? *since ?: model->now : 0;
	if (*since && model->now - *since < TRAPS_GO_FIRST)
		return true;
	*since = 0;
	return false;
}

uint64_t rebalance_step(struct planner *planner, bool waves_are_done)
{
	struct rebalancer *rebalancer = &planner->rebalancer;
	struct search *search = &rebalancer->search;

	if (!planner->intent->plan && search->finished)
		rebalance_end_search(search);
	if (!waves_are_done || model_is_stale(planner->model, STALE_PLAN | STALE_WAVES) ||
	    waits_for_trap(planner))
		return NEVER;
	if (rebalancer->repaired)
		follow_repair(planner);
	if (!search->from &&
	    (rebalancer->due <= planner->model->now || rebalance_is_ordered(planner)))
		start_search(planner);
	if (!search->from)
		return rebalancer->due;
	if (!search->finished)
		return NEVER;
	judge(planner);
	rebalance_end_search(search);
	return 0;
}
