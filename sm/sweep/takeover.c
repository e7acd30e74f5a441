/* For an observer: works out what becoming master would change, and writes nothing. */
#include "ib/verify/verify.h"
#include "sm/sweep/private.h"

struct changes {
	unsigned lids_moved, lids_given, key_tables, losers, adaptive_stops, unreadable;
	bool adapts, rewrites;
	uint64_t blocks;
	struct error why_not_kept;
};

static void count_port_changes(const struct sweep *sweep, const struct fabric *planned,
			       struct changes *changes)
{
	uint16_t have[PKEYS_MAX], table[PKEYS_MAX];

	for (port_id port = 0; port < planned->port_count; port++) {
		const struct port *now = &sweep->model->fabric->ports[port];

		if (!port_is_addressable(planned, port))
			continue;
		changes->lids_given += !now->lid;
		changes->lids_moved += now->lid && now->lid != planned->ports[port].lid;

		unsigned capacity = partitions_held(sweep->model, port, have);

		changes->key_tables +=
			capacity && key_list_lay(grants_keys(sweep->intent.grants, port), have,
						 capacity, now->state == PORT_ACTIVE, table)
					    .changed;
	}
}

static char *describe_stops(const struct changes *changes)
{
	GString *text = g_string_new(NULL);

	if (!changes->adaptive_stops)
		return g_string_free(text, false);
	g_string_printf(text,
			changes->adapts ?
				"; it would set adaptive routing up anew in %s, with static routes "
				"meanwhile" :
				"; it would turn off adaptive routing, and recovery from cuts, in "
				"%s. Set routing.adaptive to have both",
			counted(changes->adaptive_stops, "switch", "switches").text);
	if (changes->rewrites)
		g_string_append(
			text,
			". Such a switch may drop packets while its static table is rewritten");
	if (changes->unreadable)
		g_string_append_printf(
			text,
			". The private tables of %s cannot be read, so traffic there "
			"would stop until new routes are written",
			counted(changes->unreadable, "switch", "switches").text);
	return g_string_free(text, false);
}

static json_t *describe(const struct changes *changes)
{
	const char *why = changes->why_not_kept.text;
	g_autofree char *stops = describe_stops(changes);

	return json_pack(
		"{si si si si si so ss* so}", "switches_losing_adaptive_routing",
		changes->adaptive_stops, "lids_moved", changes->lids_moved, "lids_assigned",
		changes->lids_given, "pkey_tables_changed", changes->key_tables,
		"ports_losing_partitions", changes->losers, "table_blocks_written",
		json_count(changes->blocks), "tables_refused", why[0] ? why : NULL, "text",
		json_sprintf("would move %u LIDs, assign %u, change %u P_Key tables (%u ports "
			     "would lose a partition) and write %" G_GUINT64_FORMAT
			     " table blocks%s%s%s",
			     changes->lids_moved, changes->lids_given, changes->key_tables,
			     changes->losers, changes->blocks, why[0] ? ", because " : "", why,
			     stops));
}

static void look_for_credit_loop(const struct model *model)
{
	struct verdict verdict;
	struct error loop;

	verify_routes(model->fabric, model->have, VERIFY_LOOPS, &verdict);
	if (verdict.loop_length && verdict_error(&verdict, model->fabric, &loop))
		journal_open_problem(model->journal, SEVERITY_WARNING, "credit_loop", "",
				     "the master's routes can deadlock, unless it keeps them on "
				     "several VLs: %s. `maism verify` takes its VLs into account. "
				     "Give it another routing engine, or let maism take over",
				     loop.text);
	else
		journal_close_problem(model->journal, "credit_loop", "");
}

void takeover_rehearse(struct sweep *sweep)
{
	if (!model_take_stale(sweep->model, STALE_PLAN | STALE_WAVES) ||
	    sweep->model->subnet->inspect || *sweep->survey->plane.text)
		return;
	struct fabric *planned = fabric_copy(sweep->model->fabric);
	struct changes changes = { .adaptive_stops = adaptive_count_stops(sweep->adaptive),
				   .unreadable = adaptive_count(sweep->adaptive).unreadable,
				   .adapts = sweep->model->policy->routing.adaptive,
				   .rewrites = planned->dialect == DIALECT_INFINIBAND };
	struct plan *plan;
	port_id example;
	uint16_t key;

	addresses_plan(sweep->planner, planned);
	count_port_changes(sweep, planned, &changes);
	changes.losers = partitions_count_losers(sweep->program, &example, &key);
	if (planner_take_over(sweep->planner, planned, &plan, &changes.why_not_kept,
			      &changes.why_not_kept) == 0) {
		struct routes *routes = virtual_lids_foresee(sweep->planner, plan->routes);

		changes.blocks = unicast_count_differences(sweep->model, routes);
		/* There the plain table was idle, and is written whole. */
		if (changes.rewrites)
			changes.blocks +=
				(uint64_t)changes.adaptive_stops * (routes->top / LFT_BLOCK + 1);
		shared_release(routes);
		shared_release(plan);
	}
	shared_release(planned);
	look_for_credit_loop(sweep->model);
	report_takeover(sweep, describe(&changes));
}
