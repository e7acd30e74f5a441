/*
 * After any history, rebalancing ends near a fresh plan and loses no path, while hosts come and go.
 * ROUTE_SEEDS=FIRST-LAST runs other seeds.
 */
#include "tests/support/plans.h"
#include "tests/support/suite.h"

enum { SEEDS = 48, CALLS_MAX = 24 };

static const char *const shapes[] = {
	"fattree2:8",	   "fattree3:4",     "fattree3:6:4",  "torus:5x4:1",
	"torus:3x3x3:1",   "torus:9:2",	     "hyperx:4x4:2",  "dragonfly:3:1:2",
	"dragonfly:4:2:1", "dragonfly+:6:3", "random:24:4:1",
};

struct run {
	GRand *random;
	struct fabric *whole;
	unsigned lanes;
	char label[128];
};

static port_id any_cable(struct run *run)
{
	for (;;) {
		port_id id = g_rand_int_range(run->random, 0, (int)run->whole->port_count);

		if (port_joins_switches(run->whole, id))
			return id;
	}
}

/* Releases the plan, and the fabric too. */
static struct plan *repaired(struct plan *old, struct fabric *fabric)
{
	struct plan *plan = plan_after(old, fabric);

	shared_release(old);
	shared_release(fabric);
	return plan;
}

static struct plan *switch_returns(struct run *run)
{
	struct fabric *fabric = fabric_copy(run->whole);

	fabric_remove_node(fabric, fabric->ports[any_cable(run)].node);
	return repaired(plan_of(run->whole, run->lanes), fabric);
}

static struct plan *cuts_and_returns(struct run *run)
{
	struct plan *plan = plan_of(run->whole, run->lanes);

	for (unsigned round = 0; round < 8; round++) {
		struct fabric *fabric = fabric_copy(run->whole);

		for (unsigned i = 0; i < 3; i++)
			fabric_disconnect(fabric, any_cable(run));
		plan = repaired(plan, fabric);
	}
	return plan;
}

static struct plan *staged_power_on(struct run *run)
{
	g_autofree bool *on = g_new0(bool, run->whole->node_count);
	struct plan *plan = NULL;

	for (unsigned stage = 0; stage < 16; stage++) {
		struct fabric *fabric = fabric_copy(run->whole);

		for (node_id node = 0; node < fabric->node_count; node++) {
			on[node] |= !g_rand_int_range(run->random, 0, 8);
			if (node_is_switch(&fabric->nodes[node]) && !on[node])
				fabric_remove_node(fabric, node);
		}
		plan = repaired(plan ?: plan_of(fabric, run->lanes), fabric);
	}
	return plan;
}

/* Up/down tables with no multicast tree, as another manager leaves them. */
static struct plan *takeover(struct run *run)
{
	struct plan *theirs, *plan;

	ck_assert(!plan_make(run->whole, &(struct plan_options){ .router = ROUTER_UP_DOWN },
			     &theirs, NULL));
	struct routes *found =
		routes_copy(theirs->routes, theirs->routes->node_count, theirs->routes->top);

	memset(found->tree_uplink, NO_ROUTE, found->node_count);
	ck_assert(!plan_adopt(run->whole, found, &(struct plan_options){ 0 }, &plan, NULL));
	shared_release(found);
	shared_release(theirs);
	return plan;
}

static struct plan *(*const histories[])(struct run *) = { switch_returns, cuts_and_returns,
							   staged_power_on, takeover };

/* The whole fabric, but for one host. */
static struct fabric *without_a_host(struct run *run, const struct plan *plan)
{
	const struct plan_outline *outline = plan_outline(plan);
	struct fabric *fabric = fabric_copy(run->whole);

	fabric_disconnect(
		fabric,
		outline->host_order[g_rand_int_range(run->random, 0, (int)outline->host_count)]);
	return fabric;
}

static struct waves *lossless_waves(struct run *run, const struct plan *plan,
				    const struct routes *have)
{
	struct waves *waves = plan_waves(plan, have);

	ck_assert_msg(!waves->blanked, "%s: working entries are blanked", run->label);
	assert_waves(plan, have, waves, run->random, run->label);
	return waves;
}

/* With `churn`, one host boots and another leaves at some point of the writes. */
static struct plan *write_plan(struct run *run, struct plan *old, struct plan *plan, bool churn)
{
	struct waves *waves = lossless_waves(run, plan, old->routes);
	unsigned written = g_rand_int_range(run->random, 0, (int)waves->count);

	assert_plan(plan, run->label);
	ck_assert(!plan->is_step || waves->count == 1 || waves->wave[waves->count - 1].flush_first);
	if (churn) {
		plan = repaired(plan, without_a_host(run, plan));
		shared_release(lossless_waves(
			run, plan, written ? waves->wave[written - 1].routes : old->routes));
	}
	shared_release(waves);
	shared_release(old);
	return plan;
}

static bool carries_hosts(const struct plan *plan, port_id cable)
{
	const struct plan_outline *outline = plan_outline(plan);
	const struct port *ports = plan->fabric->ports;
	struct route_trace trace;

	for (uint32_t to = 0; to < outline->host_count; to++)
		for (uint32_t from = 0; from < outline->host_count; from++)
			if (routes_trace(plan->routes, plan->fabric, outline->host_order[from],
					 ports[outline->host_order[to]].lid, &trace))
				while (trace.count--)
					if (trace.exits[trace.count] == cable ||
					    trace.exits[trace.count] == ports[cable].peer)
						return true;
	return false;
}

static void assert_like_fresh(struct run *run, const struct plan *plan)
{
	struct plan *fresh = plan_of(plan->fabric, 1);

	ck_assert_msg(plan->busiest_load <= 1.1 * fresh->busiest_load, "%s: %lu against %lu",
		      run->label, plan->busiest_load, fresh->busiest_load);
	for (port_id id = 0; id < plan->fabric->port_count; id++)
		if (port_joins_switches(plan->fabric, id) && id < plan->fabric->ports[id].peer &&
		    !carries_hosts(plan, id))
			ck_assert_msg(!carries_hosts(fresh, id), "%s: port %u is idle", run->label,
				      id);
	shared_release(fresh);
}

/* Returns how many steps it took. */
static unsigned run_seed(unsigned seed)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	g_autofree char *topology = g_strdup_printf(
		"%s,drop-links=0.0%u,drop-hosts=0.%u,shuffle,seed=%u",
		shapes[seed % G_N_ELEMENTS(shapes)], seed / 4 % 2 * 5, seed % 3, seed);
	struct run run = { random, sample_addressed(topology, 0), seed % 3 ? 1 : 2, "" };
	struct plan *plan = histories[seed % G_N_ELEMENTS(histories)](&run), *better;
	struct plan_balance balance;
	unsigned steps = 0;

	g_snprintf(run.label, sizeof(run.label), "seed %u (%s)", seed, topology);
	plan = repaired(plan, fabric_copy(run.whole));
	plan = repaired(plan, without_a_host(&run, plan));
	for (unsigned call = 0; (better = plan_rebalance(plan, &balance)); call++) {
		ck_assert_msg(call < CALLS_MAX, "%s: it never ends", run.label);
		ck_assert_uint_eq(balance.busiest_load, plan->busiest_load);
		ck_assert(better->busiest_load < plan->busiest_load || balance.idle_cables ||
			  better->is_step || plan->is_step);
		steps += better->is_step;
		plan = write_plan(&run, plan, better, call < 4);
	}
	ck_assert_msg(balance.busiest_load <= 1.1 * balance.fresh_load && !balance.idle_cables,
		      "%s: %lu against %lu, and %u idle", run.label, balance.busiest_load,
		      balance.fresh_load, balance.idle_cables);
	if (run.lanes == 1)
		assert_like_fresh(&run, plan);
	shared_release(plan);
	shared_release(run.whole);
	return steps;
}

START_TEST(any_history_ends_near_a_fresh_plan)
{
	unsigned first = 1, last = SEEDS, steps = 0;

	route_seeds(&first, &last);
	for (unsigned seed = first; seed <= last; seed++)
		steps += run_seed(seed);
	ck_assert_msg(steps || first == last, "no history needed a step");
}
END_TEST

SUITE("route rebalance", any_history_ends_near_a_fresh_plan)
