/* Keeps a verified plan that fits the model, and the waves that lead to it. */
#include "sm/sweep/plan/private.h"

struct recalled_tree {
	const struct fabric *fabric;
	struct routes *routes;
};

static void recall_uplink(void *context, const struct ledger_record *record)
{
	struct recalled_tree *tree = context;
	node_id node =
		record->key_size == sizeof(uint64_t) ?
			fabric_find_node(tree->fabric, field_get(record->key, FIELD(0, 0, 64))) :
			NO_NODE;

	if (node != NO_NODE && record->value_size && tree->routes->lft[node] &&
	    record->value[0] <= tree->fabric->nodes[node].port_count)
		tree->routes->tree_uplink[node] = record->value[0];
}

static void record_tree(const struct model *model, const struct routes *old,
			const struct routes *new)
{
	for (node_id node = 0; node < new->node_count; node++) {
		uint64_t key = htobe64(model->fabric->nodes[node].guid);
		uint8_t before = old && node < old->node_count ? old->tree_uplink[node] : NO_ROUTE;

		if (new->tree_uplink[node] == before)
			continue;
		if (new->tree_uplink[node] == NO_ROUTE)
			ledger_delete(model->ledger, LEDGER_TREE, &key, sizeof(key));
		else
			ledger_put(model->ledger, LEDGER_TREE, &key, sizeof(key),
				   &new->tree_uplink[node], 1);
	}
}

static struct plan_options options_for(const struct model *model)
{
	const struct policy_routing *wanted = &model->policy->routing;

	return (struct plan_options){ .lanes = lanes_count(model->lanes_ready),
				      .ready = model->lanes_ready,
				      .threads = wanted->threads,
				      .router = wanted->router };
}

/* The lanes that were found may be more than the policy leaves room for, or fewer than are ready.
 */
static int adopt(const struct model *model, const struct fabric *fabric, struct plan **plan,
		 struct error *err)
{
	struct plan_options options = options_for(model);
	struct plan *found;
	int failure = plan_adopt(fabric, model->have, &options, &found, err);

	if (failure)
		return failure;
	if (!found->routes->lanes || lanes_equal(found->routes->lanes, model->lanes_ready)) {
		*plan = found;
		return 0;
	}
	failure = plan_repair_on(found, fabric, model->lanes_ready, plan, err);
	shared_release(found);
	return failure;
}

int planner_take_over(const struct planner *planner, const struct fabric *fabric,
		      struct plan **plan, struct error *why_not_kept, struct error *err)
{
	struct model *model = planner->model;
	struct plan_options options = options_for(model);
	struct recalled_tree tree = { fabric, model->have };
	bool has_tables = false;

	why_not_kept->text[0] = '\0';
	for (node_id node = 0; node < model->have->node_count; node++)
		has_tables |= model->have->lft[node] != NULL;
	memset(model->have->tree_uplink, NO_ROUTE, model->have->node_count);
	ledger_each(model->ledger, LEDGER_TREE, recall_uplink, &tree);
	if (has_tables && adopt(model, fabric, plan, why_not_kept) == 0)
		return 0;
	return plan_make(fabric, &options, plan, err);
}

void planner_adopt(struct planner *planner, struct plan *plan)
{
	const struct plan *old = planner->intent->plan;

	if (!old)
		model_mark_all_dirty(planner->model);
	record_tree(planner->model, old ? old->routes : NULL, plan->routes);
	planner->intent->plan = plan;
	planner->intent->wants_lanes |= plan->routes->lanes || planner->model->have->lanes;
	planner->model->routed = true;
	shared_release(old);
	addresses_record(planner);
	model_changed(planner->model, CHANGE_PLAN);
}

void planner_adopt_waves(struct planner *planner, struct waves *waves)
{
	model_take_stale(planner->model, STALE_WAVES);
	shared_release(planner->intent->waves);
	planner->intent->top = virtual_lids_cover(planner, waves->wave, waves->count);
	planner->intent->waves = waves;
	planner->intent->waves_number++;
}

struct planner *planner_new(struct model *model, struct holds *holds, struct intent *intent,
			    struct task *task)
{
	struct planner *planner = g_new(struct planner, 1);

	*planner = (struct planner){
		model,
		model->fabric,
		holds,
		intent,
		.rebalancer = { .search.task = task, .due = NEVER, .latest = NEVER },
		.given = shared_hold(model->policy)
	};
	return planner;
}

void planner_free(struct planner *planner)
{
	rebalance_end_search(&planner->rebalancer.search);
	address_book_free(planner->addresses);
	virtual_lids_reset(planner);
	shared_release(planner->given);
	shared_release(planner->intent->grants);
	shared_release(planner->intent->named);
	shared_release(planner->intent->plan);
	shared_release(planner->intent->waves);
	g_free(planner);
}

void planner_reset(struct planner *planner)
{
	shared_release(g_steal_pointer(&planner->intent->plan));
	shared_release(g_steal_pointer(&planner->intent->waves));
	planner->model->routed = planner->intent->wants_lanes = false;
	rebalance_reset(planner, NULL);
	addresses_reset(planner);
	virtual_lids_reset(planner);
	planner->model->virtual_top = 0;
	names_load(planner->model);
	model_changed(planner->model, CHANGE_TERM);
}

static int make_first_plan(struct planner *planner, const struct fabric *fabric, struct plan **plan,
			   struct error *err)
{
	struct error why_not_kept;
	int failure = planner_take_over(planner, fabric, plan, &why_not_kept, err);

	if (why_not_kept.text[0] && !failure)
		journal_event(planner->model->journal, SEVERITY_WARNING, "tables_replaced",
			      "the switches' tables will be replaced: %s", why_not_kept.text);
	return failure;
}

static int make_plan(struct planner *planner, struct plan **plan, struct error *err)
{
	const struct fabric *fabric = model_freeze(planner->model);
	struct plan_options options = options_for(planner->model);
	const struct plan *old = planner->intent->plan;
	int failure;

	if (old && old->options.router == options.router &&
	    plan_repair_on(old, fabric, planner->intent->wants_lanes ? options.ready : NULL, plan,
			   err) == 0) {
		rebalance_schedule(planner);
		return 0;
	}
	model_changed(planner->model, CHANGE_ADDRESSING);
	failure = old ? plan_make(fabric, &options, plan, err) :
			make_first_plan(planner, fabric, plan, err);
	if (!failure && (*plan)->router == ROUTER_ADOPTED)
		rebalance_schedule(planner);
	else if (!failure)
		rebalance_reset(planner, *plan);
	if (!failure)
		journal_event(planner->model->journal, SEVERITY_INFO, "routed",
			      "the routes have passed their checks (%s, on %s): %s",
			      router_name((*plan)->router),
			      counted(lanes_count((*plan)->routes->lanes), "lane", "lanes").text,
			      (*plan)->reason);
	return failure;
}

static void update_plan(struct planner *planner)
{
	struct plan *plan;
	struct error err;

	holds_apply(planner->holds);
	planner->intent->refused = make_plan(planner, &plan, &err) != 0;

	if (planner->intent->refused) {
		journal_open_problem(planner->model->journal, SEVERITY_ERROR, "routes_refused", "",
				     "no routes passed the verifier, so the switches keep their "
				     "tables and no new link is activated: %s. Please report this, "
				     "with the output of `maism topology`",
				     err.text);
		shared_release(g_steal_pointer(&planner->intent->waves));
		return;
	}
	journal_close_problem(planner->model->journal, "routes_refused", "");
	groups_add_now(planner, &plan);
	planner_adopt(planner, plan);
}

void planner_update(struct planner *planner)
{
	planner_update_grants(planner);
	if (model_take_stale(planner->model, STALE_PLAN))
		update_plan(planner);
	if (!planner->intent->plan)
		return;
	if (planner->intent->wants_lanes && !planner->intent->manages_lanes)
		model_mark_all_dirty(planner->model);
	planner->intent->manages_lanes |= planner->intent->wants_lanes;
	planner->intent->manages_vls |= grants_need_vl_tables(planner->intent->grants);
	if (!planner->intent->refused && model_is_stale(planner->model, STALE_WAVES))
		planner_adopt_waves(planner,
				    virtual_lids_plan_waves(planner, planner->intent->plan));
}
