#include "sm/sweep/planning.h"

#include "sm/core/ledger.h"
#include "sm/sweep/addresses.h"
#include "sm/sweep/avoidance.h"
#include "sm/sweep/links.h"
#include "sm/sweep/rebalance.h"
#include "sm/sweep/unicast.h"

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

static void record_tree(const struct sweep *sweep, const struct routes *old,
			const struct routes *new)
{
	for (node_id node = 0; node < new->node_count; node++) {
		uint64_t key = htobe64(sweep->fabric->nodes[node].guid);
		uint8_t before = old && node < old->node_count ? old->tree_uplink[node] : NO_ROUTE;

		if (new->tree_uplink[node] == before)
			continue;
		if (new->tree_uplink[node] == NO_ROUTE)
			ledger_delete(sweep->subnet->ledger, LEDGER_TREE, &key, sizeof(key));
		else
			ledger_put(sweep->subnet->ledger, LEDGER_TREE, &key, sizeof(key),
				   &new->tree_uplink[node], 1);
	}
}

/* Lanes must be kept apart on every cable between switches. Hosts' cables close no loop. */
static struct plan_options options_for(const struct sweep *sweep)
{
	const struct policy_routing *wanted = &sweep->policy->routing;
	struct plan_options options = { .lanes = wanted->lanes,
					.threads = wanted->threads,
					.router = wanted->router };

	for (port_id port = 0; options.lanes > 1 && port < sweep->fabric->port_count; port++)
		if (port_joins_switches(sweep->fabric, port))
			options.lanes = MIN(options.lanes, link_vls(sweep, port));
	return options;
}

int planning_take_over(const struct sweep *sweep, const struct fabric *fabric, struct plan **plan,
		       struct error *why_not_kept, struct error *err)
{
	struct plan_options options = options_for(sweep);
	struct recalled_tree tree = { fabric, sweep->have };
	bool has_tables = false;

	why_not_kept->text[0] = '\0';
	for (node_id node = 0; node < sweep->have->node_count; node++)
		has_tables |= sweep->have->lft[node] != NULL;
	addresses_recall_lanes(sweep, fabric, sweep->have);
	memset(sweep->have->tree_uplink, NO_ROUTE, sweep->have->node_count);
	ledger_each(sweep->subnet->ledger, LEDGER_TREE, recall_uplink, &tree);
	if (has_tables && plan_adopt(fabric, sweep->have, &options, plan, why_not_kept) == 0)
		return 0;
	return plan_make(fabric, &options, plan, err);
}

void planning_adopt(struct sweep *sweep, struct plan *plan)
{
	const struct plan *old = sweep->plan;

	if (!old || old->routes->lane_count != plan->routes->lane_count)
		state_mark_all_dirty(sweep);
	record_tree(sweep, old ? old->routes : NULL, plan->routes);
	sweep->plan = plan;

	shared_release(old);
	addresses_record(sweep);
	sweep->pending.waves = true;
}

void planning_forget(struct sweep *sweep)
{
	shared_release(g_steal_pointer(&sweep->plan));
	shared_release(g_steal_pointer(&sweep->waves));
	sweep->wave_open = sweep->was_draining = false;
	/* A prune may have been cut short. */
	sweep->pending.routes = sweep->pending.stray_branches = true;
}

static int make_first_plan(struct sweep *sweep, const struct fabric *fabric, struct plan **plan,
			   struct error *err)
{
	struct error why_not_kept;
	int failure = planning_take_over(sweep, fabric, plan, &why_not_kept, err);

	if (why_not_kept.text[0] && !failure)
		journal_event(sweep->subnet->journal, SEVERITY_WARNING, "tables_replaced",
			      "the switches' tables will be replaced: %s", why_not_kept.text);
	return failure;
}

static int make_plan(struct sweep *sweep, struct plan **plan, struct error *err)
{
	const struct fabric *fabric = state_freeze(sweep);
	struct plan_options options = options_for(sweep);
	const struct plan *old = sweep->plan;
	int failure;

	if (old && old->options.router == options.router &&
	    old->routes->lane_count <= options.lanes && plan_repair(old, fabric, plan, err) == 0) {
		rebalance_schedule(sweep);
		return 0;
	}
	sweep->pending.address_records = true;
	failure = old ? plan_make(fabric, &options, plan, err) :
			make_first_plan(sweep, fabric, plan, err);
	if (!failure)
		journal_event(sweep->subnet->journal, SEVERITY_INFO, "routed",
			      "routes by the %s router are verified, on %u lane%s: %s",
			      router_name((*plan)->router), (*plan)->routes->lane_count,
			      (*plan)->routes->lane_count == 1 ? "" : "s", (*plan)->reason);
	return failure;
}

static void update_plan(struct sweep *sweep)
{
	struct plan *plan;
	struct error err;

	avoidance_apply(sweep);
	sweep->pending.routes = false;
	sweep->plan_refused = make_plan(sweep, &plan, &err) != 0;
	sweep->pending.trunks = false;
	if (sweep->plan_refused) {
		journal_open_problem(sweep->subnet->journal, SEVERITY_ERROR, "routes_refused", "",
				     "no routes passed the verifier, so the switches keep their "
				     "tables and no new link is activated: %s. Please report this, "
				     "with the output of `maism topology`",
				     err.text);
		shared_release(g_steal_pointer(&sweep->waves));
		return;
	}
	journal_close_problem(sweep->subnet->journal, "routes_refused", "");
	planning_adopt(sweep, plan);
}

bool planning_update(struct sweep *sweep)
{
	if (sweep->pending.routes)
		update_plan(sweep);
	if (sweep->plan_refused || !sweep->pending.waves)
		return true;
	shared_release(sweep->waves);
	sweep->waves = plan_waves(sweep->plan, sweep->have);
	sweep->waves_number++;
	sweep->wave = 0;
	sweep->pending.waves = false;
	for (node_id node = 0; node < sweep->fabric->node_count; node++)
		sweep->nodes[node].tables_current = false;
	return true;
}
