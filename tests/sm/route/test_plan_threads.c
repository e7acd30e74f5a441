/* Threads change no result, and several may work on one plan. */
#include <pthread.h>

#include "tests/support/plans.h"
#include "tests/support/suite.h"
#include "tests/support/writes.h"

static void assert_same_groups(struct plan *const plans[2])
{
	struct plan *one = plan_adapted(plans[0], 40, NULL),
		    *other = plan_adapted(plans[1], 40, NULL);

	ck_assert(one->routes->groups && !writes_between(one->routes, other->routes, true));
	shared_release(one);
	shared_release(other);
}

START_TEST(the_number_of_threads_makes_no_difference)
{
	static const struct {
		const char *topology;
		enum router router;
	} cases[] = {
		{ "fattree3:16:8,drop-links=0.01,drop-hosts=0.5",
		  ROUTER_AUTO }, /* filled and polished */
		{ "random:40:5:1", ROUTER_AUTO }, /* variants side by side */
		{ "random:60:80:70", ROUTER_UP_DOWN }, /* grown in batches */
	};

	for (unsigned i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct fabric *fabric = sample_addressed(cases[i].topology, 0);
		struct plan *plans[2];

		for (unsigned k = 0; k < 2; k++)
			ck_assert_int_eq(plan_make(fabric,
						   &(struct plan_options){ 2, 1 + 2 * k,
									   cases[i].router, NULL },
						   &plans[k], NULL),
					 0);
		ck_assert_msg(!strstr(plans[1]->reason, "refused"), "%s", plans[1]->reason);
		ck_assert_uint_eq(plans[0]->busiest_load, plans[1]->busiest_load);
		for (node_id node = 0; node < fabric->node_count; node++)
			if (plans[0]->routes->lft[node])
				ck_assert_mem_eq(plans[0]->routes->lft[node]->port,
						 plans[1]->routes->lft[node]->port,
						 plans[0]->routes->top + 1);
		if (!i)
			assert_same_groups(plans);
		shared_release(plans[0]);
		shared_release(plans[1]);
		shared_release(fabric);
	}
}
END_TEST

static void *rebalance(void *plan)
{
	struct plan_balance balance;

	return plan_rebalance(plan, &balance);
}

START_TEST(a_plan_is_rebalanced_while_it_is_repaired)
{
	struct fabric *fabric = sample_addressed("fattree3:8", 0);
	struct plan *whole = plan_of(fabric, 1);
	struct plan *cut = plan_without(whole, port_towards(fabric, "leaf2-1", "spine2-1"));
	struct plan *back = plan_after(cut, fabric);
	pthread_t thread;
	void *better;

	pthread_create(&thread, NULL, rebalance, back);
	struct plan *worse = plan_without(back, port_towards(fabric, "leaf3-1", "spine3-2"));

	pthread_join(thread, &better);
	assert_plan(worse, "repaired");
	assert_plan(better, "rebalanced");
	shared_release(better);
	shared_release(worse);
	shared_release(back);
	shared_release(cut);
	shared_release(whole);
	shared_release(fabric);
}
END_TEST

SUITE("route threads", the_number_of_threads_makes_no_difference,
      a_plan_is_rebalanced_while_it_is_repaired)
