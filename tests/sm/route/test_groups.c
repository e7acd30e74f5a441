/* What port groups are worth, and what it costs to keep them right. */
#include "ib/shares.h"
#include "tests/support/plans.h"
#include "tests/support/suite.h"
#include "tests/support/writes.h"

enum { WIDE = 1023 };

static double permutation_share(const struct plan *plan)
{
	return shares_find(plan->fabric, plan->routes, plan_outline(plan)->host_order,
			   plan_outline(plan)->host_count)
		.permutation;
}

static unsigned count_grouped(const struct routes *routes)
{
	unsigned count = 0;

	for (node_id node = 0; node < routes->node_count; node++)
		for (lid_t lid = 1; lid <= routes->top; lid++)
			count += routes_group_of(routes, node, lid) != NO_GROUP;
	return count;
}

/* Both release the old plan. */
static struct plan *with_groups(struct plan *plain, unsigned groups, const struct routes *have)
{
	struct plan *plan = plan_adapted(plain, groups, have);

	shared_release(plain);
	return plan;
}

static struct plan *cut(const struct plan *old, const char *name, const char *peer, unsigned groups)
{
	return with_groups(plan_without(old, port_towards(old->fabric, name, peer)), groups,
			   old->routes);
}

START_TEST(the_share_is_whole_on_complete_trees_and_never_below_static)
{
	static const struct {
		const char *topology;
		double least;
	} cases[] = {
		{ "fattree2:12", 0.99 },
		{ "fattree3:6,shuffle", 0.99 },
		{ "fattree2:66:2", 0.99 }, /* ports above 63 */
		{ "fattree2:16,drop-links=0.05", 0.8 },
		{ "fattree3:8,drop-links=0.03", 0.75 },
		{ "dragonfly+:8:5", 0.8 },
		{ "torus:5x5:2", 0 },
		{ "dragonfly:4:2:2", 0 },
	};

	for (unsigned i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct plan *plain = plan_topology(cases[i].topology, 0, 2);
		struct plan *plan = plan_adapted(plain, WIDE, NULL);
		double share = permutation_share(plan), fixed = permutation_share(plain);

		ck_assert_msg(share >= MAX(cases[i].least, 0.997 * fixed) &&
				      count_grouped(plan->routes),
			      "%s: %.3f against %.3f", cases[i].topology, share, fixed);
		shared_release(plan);
		shared_release(plain);
	}
}
END_TEST

START_TEST(a_thin_spine_is_left_out)
{
	struct fabric *fabric = sample_addressed("fattree3:8:3", 0);

	for (unsigned core = 0; core < 3; core++) {
		g_autofree char *name = g_strdup_printf("core2-%u", core);

		fabric_disconnect(fabric, port_towards(fabric, "spine1-2", name));
	}
	struct plan *plain = plan_of(fabric, 1), *plan = plan_adapted(plain, WIDE, NULL);
	struct plan *even = plan_with_every_choice(plain, NULL, NULL);

	ck_assert_double_lt(shares_busiest_load(fabric, plan->routes),
			    0.8 * shares_busiest_load(fabric, even->routes));
	ck_assert_double_gt(permutation_share(plan), permutation_share(even));
	shared_release(even);
	shared_release(plan);
	shared_release(plain);
	shared_release(fabric);
}
END_TEST

START_TEST(a_small_table_serves_as_many_entries_as_it_can)
{
	struct plan *plain = plan_topology("fattree2:12,drop-links=0.1", 0, 1);
	unsigned last = 0;

	for (unsigned groups = 0; groups <= 12; groups++) {
		struct plan *plan = plan_adapted(plain, groups, NULL);
		unsigned count = count_grouped(plan->routes);

		for (node_id node = 0; node < plain->fabric->node_count; node++)
			ck_assert_uint_le(routes_group_top(plan->routes, node), groups);
		ck_assert_msg(groups ? count >= last : plan == plain, "%u groups", groups);
		assert_plan(plan, "small tables");
		last = count;
		shared_release(plan);
	}
	ck_assert_uint_gt(last, 12 * 11 * 6 * 0.95);
	shared_release(plain);

	/* Equal groups are merged, so one is enough for a complete tree. */
	plain = with_groups(plan_topology("fattree3:6", 0, 1), 1, NULL);
	ck_assert_double_ge(permutation_share(plain), 0.99);
	shared_release(plain);
}
END_TEST

/* Whether the packets of every host reach every other, by any choice that has a cable. */
static bool adaptive_traffic_is_whole(const struct fabric *fabric, const struct routes *routes)
{
	struct routes *live = routes_copy(routes, routes->node_count, routes->top);
	uint32_t hosts = fabric_size(fabric).host_ports;
	bool whole = true;

	for (node_id node = 0; node < fabric->node_count; node++) {
		for (unsigned group = 1; group <= routes_group_top(routes, node); group++) {
			struct port_set ports = routes_group(routes, node, group), left = ports;

			for_each_port_in(&ports, port)
				if (port_of(fabric, node, port)->peer == NO_PORT)
					port_set_remove(&left, port);
			routes_set_group(live, node, group, &left);
		}
		for (lid_t lid = 1; lid <= routes->top; lid++) {
			struct port_set ports =
				routes_group(live, node, routes_group_of(live, node, lid));

			if (!port_set_is_empty(&ports))
				routes_set(live, node, lid, port_set_next(&ports, 0));
		}
	}
	for (uint32_t pair = 0; pair < hosts * hosts; pair++)
		whole &= choices_work(fabric, live,
				      fabric->ports[port_of(fabric, pair / hosts, 1)->peer].node,
				      port_of(fabric, pair % hosts, 1)->lid);
	shared_release(live);
	return whole;
}

static unsigned before_flush(const struct waves *waves)
{
	unsigned count = 1;

	while (count < waves->count && !waves->wave[count].flush_first)
		count++;
	return count;
}

START_TEST(adaptive_traffic_is_mended_by_fewer_writes_than_static)
{
	static const struct {
		const char *name, *peer;
	} cuts[] = { { "leaf2-1", "spine2-1" }, { "spine3-2", "core2-1" } };
	struct plan *whole = with_groups(plan_topology("fattree3:8", 0, 1), WIDE, NULL);

	for (unsigned i = 0; i < G_N_ELEMENTS(cuts); i++) {
		struct plan *plain = plan_without(
			whole, port_towards(whole->fabric, cuts[i].name, cuts[i].peer));
		struct plan *plan = plan_with_every_choice(plain, NULL, whole->routes);
		struct waves *waves = plan_waves(plan, whole->routes);

		ck_assert(!plain->routes->groups);
		ck_assert(!adaptive_traffic_is_whole(plan->fabric, whole->routes));
		ck_assert(adaptive_traffic_is_whole(plan->fabric, waves->wave[0].routes));
		ck_assert_uint_lt(writes_of_waves(whole->routes, waves, 1, true),
				  writes_between(whole->routes, plain->routes, false));
		ck_assert_uint_eq(host_paths_lost(plan, waves, before_flush(waves)), 0);
		shared_release(waves);
		shared_release(plan);
		shared_release(plain);
	}
	shared_release(whole);
}
END_TEST

START_TEST(groups_keep_their_numbers)
{
	for (unsigned groups = 4; groups <= 40; groups += 36) {
		struct plan *whole = with_groups(plan_topology("fattree2:16", 0, 1), groups, NULL);
		struct plan *one = cut(whole, "leaf3", "spine2", groups);
		struct plan *two = cut(one, "leaf1", "spine5", groups);
		node_id far = sample_node(whole->fabric, "leaf9");
		lid_t moved = sample_lid(whole->fabric, "node00008"), end = two->routes->top + 1;

		/* Only where they shared a group do the hosts of leaf1 get another. */
		ck_assert_uint_eq(
			routes_next_group_of_difference(one->routes, two->routes, far, 1, end),
			groups == 4 ? moved : end);
		ck_assert_uint_eq(routes_next_group_of_difference(one->routes, two->routes, far,
								  moved + 8, end),
				  end);
		shared_release(two);
		shared_release(one);
		shared_release(whole);
	}
}
END_TEST

/* With an entry for each LID, and no ranks. */
static struct routes *as_read_back(const struct routes *routes)
{
	struct routes *read = routes_copy(routes, routes->node_count, routes->top);

	g_clear_pointer(&read->groups, shared_release);
	for (node_id node = 0; node < routes->node_count; node++) {
		for (unsigned group = 1; group <= routes_group_top(routes, node); group++) {
			struct port_set ports = routes_group(routes, node, group);

			routes_set_group(read, node, group, &ports);
		}
		for (lid_t lid = 1; lid <= routes->top; lid++)
			routes_set_group_of(read, node, lid, routes_group_of(routes, node, lid));
	}
	return read;
}

START_TEST(a_restart_writes_nothing)
{
	static const char *const topologies[] = { "fattree3:6,shuffle",
						  "fattree3:6,drop-links=0.08", "dragonfly+:8:5",
						  "torus:5x5:2" };

	for (unsigned i = 0; i < G_N_ELEMENTS(topologies); i++) {
		struct plan *first = with_groups(plan_topology(topologies[i], 0, 2), 5, NULL),
			    *plan;
		port_id cable = 0;

		while (!port_joins_switches(first->fabric, cable))
			cable++;
		struct plan *old = with_groups(plan_without(first, cable), 5, first->routes);
		struct routes *found = as_read_back(old->routes);

		ck_assert_int_eq(plan_adopt(old->fabric, found, &old->options, &plan, NULL), 0);
		plan = with_groups(plan, 5, found);
		struct waves *waves = plan_waves(plan, found);

		ck_assert_msg(!writes_of_waves(found, waves, waves->count, true) &&
				      waves->count == 1,
			      "%s", topologies[i]);
		shared_release(waves);
		shared_release(plan);
		shared_release(found);
		shared_release(old);
		shared_release(first);
	}
}
END_TEST

static void assert_one_write_each(const struct plan *old, const struct plan *plan)
{
	struct waves *waves = plan_waves(plan, old->routes);

	ck_assert_uint_eq(waves_flushes(waves), 0);
	ck_assert_uint_eq(writes_of_waves(old->routes, waves, waves->count, true),
			  fabric_size(plan->fabric).switches);
	shared_release(waves);
}

START_TEST(a_host_comes_and_goes_with_one_write_to_each_switch)
{
	struct plan *whole = with_groups(plan_topology("fattree3:6", 0, 1), WIDE, NULL);
	struct plan *less = with_groups(
		plan_without(whole, sample_port(whole->fabric, "node00009")), WIDE, whole->routes);
	struct plan *back = with_groups(plan_after(less, whole->fabric), WIDE, less->routes);

	assert_one_write_each(whole, less);
	assert_one_write_each(less, back);
	shared_release(back);
	shared_release(less);
	shared_release(whole);
}
END_TEST

START_TEST(hosts_that_stay_static_wait_for_no_flush)
{
	struct plan *plain = plan_topology("fattree3:6", 0, 1);
	const struct fabric *fabric = plain->fabric;
	g_autofree struct group_room *room = g_new(struct group_room, fabric->node_count);
	g_autofree bool *reorders = g_new(bool, fabric->port_count);
	struct group_limits limits = { room, reorders };

	for (node_id node = 0; node < fabric->node_count; node++)
		room[node] = (struct group_room){ WIDE, LID_UNICAST_MAX };
	for (port_id id = 0; id < fabric->port_count; id++)
		reorders[id] = fabric->ports[id].node % 2;
	struct plan *whole = plan_with_every_choice(plain, &limits, NULL);
	struct plan *mended = plan_without(whole, port_towards(fabric, "leaf2-1", "spine2-1"));
	struct plan *plan = plan_with_every_choice(mended, &limits, whole->routes);
	struct waves *waves = plan_waves(plan, whole->routes);
	node_id leaf = sample_node(fabric, "leaf4-0");

	ck_assert(!routes_group_of(plan->routes, leaf, sample_lid(fabric, "node00002")));
	ck_assert(routes_group_of(plan->routes, leaf, sample_lid(fabric, "node00001")));
	ck_assert_uint_gt(host_paths_lost(plan, waves, 1), 0);
	ck_assert_uint_eq(host_paths_lost(plan, waves, before_flush(waves)), 0);
	shared_release(waves);
	shared_release(plan);
	shared_release(mended);
	shared_release(whole);
	shared_release(plain);
}
END_TEST

SUITE("port groups", the_share_is_whole_on_complete_trees_and_never_below_static,
      a_thin_spine_is_left_out, a_small_table_serves_as_many_entries_as_it_can,
      adaptive_traffic_is_mended_by_fewer_writes_than_static, groups_keep_their_numbers,
      a_restart_writes_nothing, a_host_comes_and_goes_with_one_write_to_each_switch,
      hosts_that_stay_static_wait_for_no_flush)
