/* No tables that the verifier refuses become a plan. */
#include <errno.h>

#include "tests/support/plans.h"
#include "tests/support/refusing_verifier.h"
#include "tests/support/suite.h"

START_TEST(each_refusal_makes_way_for_the_next_router)
{
	static const enum router routers[] = { ROUTER_DIMENSION, ROUTER_GENERAL, ROUTER_UP_DOWN };
	struct fabric *fabric = sample_addressed("torus:3x3:1", 0);

	for (unsigned refused = 0; refused < G_N_ELEMENTS(routers); refused++) {
		verifier_refuse(refused);
		struct plan *plan = plan_of(fabric, 1);
		g_auto(GStrv) pieces = g_strsplit(plan->reason, "tables were refused", 0);

		ck_assert_str_eq(router_name(plan->router), router_name(routers[refused]));
		ck_assert_uint_eq(g_strv_length(pieces), refused + 1);
		shared_release(plan);
	}
	shared_release(fabric);
}
END_TEST

START_TEST(with_every_router_refused_there_is_no_plan)
{
	struct fabric *fabric = sample_addressed("fattree2:4", 0);
	struct plan *plan = NULL;
	struct error err;

	verifier_refuse(REFUSE_ALL);
	ck_assert_int_eq(plan_make(fabric, &(struct plan_options){ 0 }, &plan, &err), -EINVAL);
	ck_assert_ptr_null(plan);
	ck_assert_uint_ge(verifier_refusals(), 3);
	ck_assert_contains(err.text, "the fat-tree router's tables were refused");
	ck_assert_contains(err.text, "no sound routes");
	shared_release(fabric);
}
END_TEST

START_TEST(a_refused_repair_fails_and_the_old_plan_serves_the_next)
{
	struct plan *old = plan_topology("fattree2:8", 0, 1), *plan = NULL;
	struct fabric *fabric = fabric_copy(old->fabric);
	struct error err;

	fabric_disconnect(fabric, port_towards(fabric, "leaf1", "spine2"));
	verifier_refuse(1);
	ck_assert_int_eq(plan_repair(old, fabric, &plan, &err), -EINVAL);
	ck_assert_ptr_null(plan);
	assert_plan(old, "the old plan");
	plan = plan_after(old, fabric);
	assert_plan(plan, "the second repair");
	shared_release(plan);
	shared_release(fabric);
	shared_release(old);
}
END_TEST

START_TEST(refused_tables_are_not_adopted)
{
	struct plan *old = plan_topology("fattree2:8", 0, 1), *plan = NULL;
	struct error err;

	verifier_refuse(1);
	ck_assert_int_eq(plan_adopt(old->fabric, old->routes, &old->options, &plan, &err), -EINVAL);
	ck_assert_ptr_null(plan);
	shared_release(old);
}
END_TEST

START_TEST(a_refused_rebalance_gains_nothing)
{
	struct plan *whole = plan_topology("fattree2:8", 0, 1);
	struct plan *cut = plan_without(whole, port_towards(whole->fabric, "leaf1", "spine2"));
	struct plan *mended = plan_after(cut, whole->fabric);
	struct plan_balance balance;

	verifier_refuse(REFUSE_ALL);
	ck_assert_ptr_null(plan_rebalance(mended, &balance));
	ck_assert_uint_eq(balance.fresh_load, balance.busiest_load);
	verifier_refuse(0);
	struct plan *better = plan_rebalance(mended, &balance);

	ck_assert_ptr_nonnull(better);
	shared_release(better);
	shared_release(mended);
	shared_release(cut);
	shared_release(whole);
}
END_TEST

START_TEST(refused_groups_make_no_plan)
{
	struct plan *plain = plan_topology("fattree2:4", 0, 1), *plan = NULL;
	struct group_limits limits =
		group_limits_even(plain->fabric, (struct group_room){ 8, 100 });
	struct error err;

	verifier_refuse(1);
	ck_assert_int_eq(plan_adapt(plain, &limits, NULL, &plan, &err), -EINVAL);
	ck_assert(!plan && verifier_refusals() == 1);
	group_limits_destroy(&limits);
	shared_release(plain);
}
END_TEST

SUITE("refused plans", refused_groups_make_no_plan, each_refusal_makes_way_for_the_next_router,
      with_every_router_refused_there_is_no_plan,
      a_refused_repair_fails_and_the_old_plan_serves_the_next, refused_tables_are_not_adopted,
      a_refused_rebalance_gains_nothing)
