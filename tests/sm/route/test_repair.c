/* What repairs, adoptions and rebalances promise beyond soundness. */
#include <errno.h>

#include "ib/verify/verify.h"
#include "tests/support/plans.h"
#include "tests/support/suite.h"

/* Checks the plan and its waves, which it returns. */
static struct waves *checked_waves(const struct plan *plan, const struct routes *have)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct waves *waves = plan_waves(plan, have);

	assert_plan(plan, plan_outline(plan)->shape);
	assert_waves(plan, have, waves, random, plan_outline(plan)->shape);
	return waves;
}

static bool is_branch(const struct plan *plan, port_id id)
{
	const struct port *port = &plan->fabric->ports[id],
			  *peer = &plan->fabric->ports[port->peer];

	return plan->routes->tree_uplink[port->node] == port->number ||
	       plan->routes->tree_uplink[peer->node] == peer->number;
}

static unsigned new_branches(const struct plan *old, const struct plan *plan)
{
	unsigned count = 0;

	for (port_id id = 0; id < plan->fabric->port_count; id++)
		count += port_joins_switches(plan->fabric, id) && is_branch(plan, id) &&
			 !is_branch(old, id);
	return count / 2;
}

START_TEST(any_cut_in_a_fat_tree_is_healed_by_the_first_wave)
{
	struct plan *whole = plan_topology("fattree3:6:4", 0, 1);
	const struct fabric *fabric = whole->fabric;

	for (port_id id = 0; id < fabric->port_count; id++) {
		if (!port_joins_switches(fabric, id) || fabric->ports[id].peer < id)
			continue;
		struct plan *plan = plan_without(whole, id);
		struct waves *waves = checked_waves(plan, whole->routes);
		struct table_changes changes =
			table_changes(plan->fabric, whole->routes, plan->routes);

		ck_assert_msg(changes.moved <= changes.broken / 20,
			      "port %u: %lu moved, %lu broken", id, changes.moved, changes.broken);
		ck_assert_msg(!host_paths_lost(plan, waves, 1), "port %u", id);
		ck_assert_uint_eq(waves->blanked, 0);
		ck_assert_uint_eq(new_branches(whole, plan), is_branch(whole, id));
		shared_release(waves);
		shared_release(plan);
	}
	shared_release(whole);
}
END_TEST

START_TEST(a_host_costs_only_its_own_entries)
{
	static const char *const topologies[] = { "fattree3:6", "torus:4x5:2", "dragonfly:4:2:2" };

	for (unsigned i = 0; i < G_N_ELEMENTS(topologies); i++) {
		struct plan *whole = plan_topology(topologies[i], 0, 2);
		struct plan *gone = plan_without(whole, plan_outline(whole)->host_order[7]);
		struct plan *back = plan_after(gone, whole->fabric),
			    *same = plan_after(back, whole->fabric);
		struct waves *leaving = checked_waves(gone, whole->routes),
			     *booting = checked_waves(back, gone->routes);
		uint32_t switches = fabric_size(whole->fabric).switches;

		ck_assert_uint_eq(table_changes(gone->fabric, whole->routes, gone->routes).changed,
				  switches);
		ck_assert_uint_eq(table_changes(back->fabric, gone->routes, back->routes).changed,
				  switches);
		ck_assert_uint_eq(leaving->count + booting->count, 2);
		ck_assert_ptr_eq(back->routes->lanes, whole->routes->lanes);
		ck_assert_uint_eq(table_changes(same->fabric, back->routes, same->routes).tables,
				  0);
		/* On a tree it finds the gap in the load that it left. */
		if (!i)
			ck_assert_uint_eq(back->busiest_load, whole->busiest_load);
		shared_release(leaving);
		shared_release(booting);
		shared_release(same);
		shared_release(back);
		shared_release(gone);
		shared_release(whole);
	}
}
END_TEST

static struct plan *plan_drained(const struct plan *old, port_id id)
{
	struct fabric *fabric = fabric_copy(old->fabric);

	fabric->ports[id].unrouted = fabric->ports[fabric->ports[id].peer].unrouted = true;
	struct plan *plan = plan_after(old, fabric);

	shared_release(fabric);
	return plan;
}

START_TEST(a_flush_loses_no_path_and_makes_the_cut_free)
{
	static const char *const topologies[] = { "fattree2:8", "fattree3:4", "torus:6:1",
						  "torus:4x4:1" };

	for (unsigned i = 0; i < G_N_ELEMENTS(topologies); i++) {
		struct plan *whole = plan_topology(topologies[i], 0, 1);

		for (port_id id = 0; id < whole->fabric->port_count; id++) {
			if (!port_joins_switches(whole->fabric, id) ||
			    whole->fabric->ports[id].peer < id)
				continue;
			struct plan *flushed = plan_drained(whole, id),
				    *cut = plan_without(flushed, id);
			struct waves *waves = checked_waves(flushed, whole->routes);

			ck_assert_uint_eq(waves->blanked, 0);
			ck_assert_msg(!flushed->unmoved_entries || whole->router != ROUTER_FAT_TREE,
				      "%s, port %u", topologies[i], id);
			ck_assert(!flushed->unmoved_entries ==
				  (!table_changes(cut->fabric, flushed->routes, cut->routes)
					    .changed &&
				   !is_branch(flushed, id)));
			shared_release(waves);
			shared_release(cut);
			shared_release(flushed);
		}
		shared_release(whole);
	}
}
END_TEST

START_TEST(a_rebalance_undoes_a_repair)
{
	struct plan *whole = plan_topology("fattree3:8", 0, 1);
	struct plan *cut = plan_without(whole, port_towards(whole->fabric, "leaf2-1", "spine2-1"));
	struct plan *back = plan_after(cut, whole->fabric);
	struct plan_balance balance;

	ck_assert_ptr_null(plan_rebalance(whole, &balance));
	ck_assert_uint_eq(balance.busiest_load, balance.fresh_load);
	ck_assert_uint_eq(table_changes(whole->fabric, cut->routes, back->routes).tables, 0);
	struct plan *better = plan_rebalance(back, &balance);
	struct waves *waves = checked_waves(better, back->routes);

	ck_assert_uint_lt(balance.fresh_load, 0.8 * balance.busiest_load);
	ck_assert_uint_eq(balance.idle_cables, 1);
	ck_assert_uint_eq(waves->blanked, 0);
	ck_assert_uint_eq(table_changes(whole->fabric, whole->routes, better->routes).changed, 0);
	shared_release(waves);
	shared_release(better);
	shared_release(back);
	shared_release(cut);
	shared_release(whole);
}
END_TEST

static struct routes *copy_of(const struct plan *plan)
{
	return routes_copy(plan->routes, plan->routes->node_count, plan->routes->top);
}

static struct plan *adopted(const struct plan *like, const struct routes *found)
{
	struct plan *plan;
	struct error err;

	ck_assert_msg(!plan_adopt(like->fabric, found, &like->options, &plan, &err), "%s",
		      err.text);
	ck_assert_str_eq(router_name(plan->router), "adopted");
	shared_release(checked_waves(plan, found));
	return plan;
}

START_TEST(sound_tables_are_adopted_with_or_without_their_tree)
{
	static const char *const topologies[] = { "fattree3:6,drop-links=0.05", "torus:4x5:1",
						  "dragonfly:4:2:1" };

	for (unsigned i = 0; i < G_N_ELEMENTS(topologies); i++) {
		struct plan *old = plan_topology(topologies[i], 0, 1 + i);
		struct routes *found = copy_of(old);
		struct plan *kept = adopted(old, found);

		ck_assert_uint_eq(table_changes(old->fabric, found, kept->routes).tables, 0);
		ck_assert_mem_eq(kept->routes->tree_uplink, found->tree_uplink, found->node_count);
		memset(found->tree_uplink, NO_ROUTE, found->node_count);
		struct plan *bare = adopted(old, found);

		/* Routes on lanes leave few trees room, and another may be found. */
		ck_assert_uint_le(table_changes(old->fabric, found, bare->routes).changed,
				  found->lanes ? found->top / 4 : 0);
		shared_release(bare);
		shared_release(kept);
		shared_release(found);
		shared_release(old);
	}
}
END_TEST

START_TEST(an_empty_table_is_filled_and_the_rest_stay)
{
	static const char *const switches[] = { "leaf1-1", "spine2-1", "core1-2" };
	struct plan *old = plan_topology("fattree3:6", 0, 1);

	for (unsigned i = 0; i < G_N_ELEMENTS(switches); i++) {
		struct routes *found = copy_of(old);

		g_clear_pointer(&found->lft[sample_node(old->fabric, switches[i])], shared_release);
		struct plan *plan = adopted(old, found);

		ck_assert_msg(table_changes(old->fabric, found, plan->routes).changed <=
				      1.1 * found->top,
			      "%s: %lu", switches[i],
			      table_changes(old->fabric, found, plan->routes).changed);
		shared_release(plan);
		shared_release(found);
	}
	shared_release(old);
}
END_TEST

static void assert_refused(const struct plan *like, const struct routes *found, int code,
			   const char *cause)
{
	struct plan *plan;
	struct error err;

	ck_assert_int_eq(plan_adopt(like->fabric, found, &(struct plan_options){ 0 }, &plan, &err),
			 code);
	ck_assert_contains(err.text, cause);
}

START_TEST(unfit_tables_are_refused_and_replaced_safely)
{
	struct plan *lanes = plan_topology("torus:5x5:1", 0, 4), *plan = plan_of(lanes->fabric, 1);
	struct routes *empty = routes_new(lanes->fabric->node_count, 0), *looped = copy_of(lanes);

	assert_refused(plan, empty, -ENOENT, "lack most");
	lanes_assign(&looped->lanes, NULL);
	ck_assert(!verify_routes(plan->fabric, looped, VERIFY_LOOPS, NULL));
	struct plan *mended = adopted(plan, looped);

	ck_assert_contains(mended->reason, "hold a credit loop");
	shared_release(mended);
	struct waves *waves = checked_waves(plan, looped);

	ck_assert_uint_gt(waves->blanked, 0);
	ck_assert(waves->wave[1].flush_first);
	ck_assert(verify_routes(plan->fabric, waves->wave[0].routes, VERIFY_LOOPS, NULL));
	shared_release(waves);
	shared_release(looped);
	shared_release(empty);
	shared_release(plan);
	shared_release(lanes);
}
END_TEST

START_TEST(random_tables_are_replaced_safely)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct plan *plan = plan_topology("fattree3:4", 0, 1);

	for (unsigned noise = 1; noise < 1000; noise *= 2) {
		struct routes *have = copy_of(plan);

		for (unsigned i = 0; i < noise;) {
			node_id node = g_rand_int_range(random, 0, (int)have->node_count);

			if (!have->lft[node])
				continue;
			routes_edit(have, node)[g_rand_int_range(random, 1, (int)have->top + 1)] =
				g_rand_int_range(random, 0, 7);
			i++;
		}
		shared_release(checked_waves(plan, have));
		shared_release(have);
	}
	shared_release(plan);
}
END_TEST

/* Blocks that differ, but in no host's entry. */
static unsigned blocks_for_switches(const struct fabric *fabric, const struct routes *old,
				    const struct routes *now)
{
	g_autofree port_id *owners = fabric_lid_owners(fabric, now->top);
	unsigned count = 0;

	for (node_id node = 0; node < fabric->node_count; node++) {
		for (lid_t first = 0; first <= now->top; first += LFT_BLOCK) {
			bool any = false, hosts = false;

			for (lid_t lid = first; lid < first + LFT_BLOCK; lid++) {
				bool differs =
					routes_port(old, node, lid) != routes_port(now, node, lid);

				any |= differs;
				hosts |= differs && fabric->ports[owners[lid]].number;
			}
			count += any && !hosts;
		}
	}
	return count;
}

START_TEST(at_the_root_hosts_go_first_and_nothing_that_works_moves)
{
	static const char *const cuts[][2] = { { "spine0-1", "core1-2" },
					       { "leaf0-0", "spine0-3" },
					       { "leaf0-0", "spine0-0" },
					       { "spine0-0", "core0-0" } };
	struct plan *old = plan_topology("fattree3:10", 0, 1);

	for (unsigned i = 0; i < G_N_ELEMENTS(cuts); i++) {
		struct plan *plan =
			plan_without(old, port_towards(old->fabric, cuts[i][0], cuts[i][1]));
		struct waves *waves = checked_waves(plan, old->routes);
		struct table_changes all = table_changes(plan->fabric, old->routes, plan->routes);

		ck_assert_uint_eq(all.moved, 0);
		ck_assert_uint_eq(host_paths_lost(plan, waves, 1), 0);
		if (!i) {
			ck_assert_uint_eq(blocks_for_switches(plan->fabric, old->routes,
							      waves->wave[0].routes),
					  0);
			ck_assert_uint_gt(blocks_for_switches(plan->fabric, old->routes,
							      waves->wave[1].routes),
					  0);
			ck_assert(!waves->wave[1].flush_first);
		}
		shared_release(waves);
		shared_release(old);
		old = plan;
	}
	shared_release(old);
}
END_TEST

START_TEST(cuts_in_a_torus_move_few_working_entries)
{
	for (unsigned lanes = 1; lanes <= 4; lanes *= 4) {
		struct plan *whole = plan_topology("torus:7x7:1", 0, lanes);
		uint64_t moved = 0, broken = 0;

		for (port_id id = 0; id < whole->fabric->port_count; id++) {
			if (!port_joins_switches(whole->fabric, id) ||
			    whole->fabric->ports[id].peer < id)
				continue;
			struct plan *plan = plan_without(whole, id);
			struct table_changes changes =
				table_changes(plan->fabric, whole->routes, plan->routes);

			if (changes.moved)
				shared_release(checked_waves(plan, whole->routes));
			moved += changes.moved;
			broken += changes.broken;
			shared_release(plan);
		}
		ck_assert_msg(moved <= broken / 20, "%u lanes: %lu moved, %lu broken", lanes, moved,
			      broken);
		shared_release(whole);
	}
}
END_TEST

SUITE("route repair", any_cut_in_a_fat_tree_is_healed_by_the_first_wave,
      a_host_costs_only_its_own_entries, a_flush_loses_no_path_and_makes_the_cut_free,
      a_rebalance_undoes_a_repair, sound_tables_are_adopted_with_or_without_their_tree,
      an_empty_table_is_filled_and_the_rest_stay, unfit_tables_are_refused_and_replaced_safely,
      random_tables_are_replaced_safely, at_the_root_hosts_go_first_and_nothing_that_works_moves,
      cuts_in_a_torus_move_few_working_entries)
