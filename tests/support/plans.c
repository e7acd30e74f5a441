#include "tests/support/plans.h"

#include <check.h>
#include <math.h>
#include <stdlib.h>

#include "ib/verify/verify.h"
#include "sm/route/adaptive/adaptive.h"

/* Check's own assertions write to a pipe even when they hold, which is too slow for inner loops. */
#define require(condition, ...)                                                                    \
	do {                                                                                       \
		if (!(condition))                                                                  \
			ck_abort_msg(__VA_ARGS__);                                                 \
	} while (0)

enum { MIXES = 3 };

struct plan *plan_of(const struct fabric *fabric, unsigned lanes)
{
	struct plan *plan;
	struct error err;

	require(!plan_make(fabric, &(struct plan_options){ .lanes = lanes }, &plan, &err), "%s",
		err.text);
	return plan;
}

struct plan *plan_on(const struct fabric *fabric, const struct lanes *lanes)
{
	struct route_order order = { shape_new(fabric, 0), { 0 }, lanes };
	struct plan *plan;
	struct error err;

	require(!plan_afresh(&order, &plan, &err), "%s", err.text);
	shared_release(order.shape);
	return plan;
}

struct plan *plan_topology(const char *topology, unsigned lmc, unsigned lanes)
{
	struct fabric *fabric = sample_addressed(topology, lmc);
	struct plan *plan = plan_of(fabric, lanes);

	shared_release(fabric);
	assert_plan(plan, topology);
	return plan;
}

struct plan *plan_after(const struct plan *old, const struct fabric *fabric)
{
	struct plan *plan;
	struct error err;

	require(!plan_repair(old, fabric, &plan, &err), "%s", err.text);
	return plan;
}

struct plan *plan_without(const struct plan *old, port_id port)
{
	struct fabric *fabric = fabric_copy(old->fabric);

	fabric_disconnect(fabric, port);
	struct plan *plan = plan_after(old, fabric);

	shared_release(fabric);
	return plan;
}

static struct plan *adapt_evenly(const struct plan *plan, unsigned groups, bool balance,
				 const struct group_limits *given, const struct routes *have)
{
	struct group_limits limits =
		group_limits_even(plan->fabric, (struct group_room){ groups, LID_UNICAST_MAX });
	struct plan *adapted;
	struct error err;

	require(balance ? !plan_adapt(plan, &limits, have, &adapted, &err) :
			  !adaptive_plan_make(plan, given ?: &limits, false, have, &adapted, &err),
		"%s", err.text);
	group_limits_destroy(&limits);
	return adapted;
}

struct plan *plan_adapted(const struct plan *plan, unsigned groups, const struct routes *have)
{
	return adapt_evenly(plan, groups, true, NULL, have);
}

struct plan *plan_with_every_choice(const struct plan *plan, const struct group_limits *limits,
				    const struct routes *have)
{
	return adapt_evenly(plan, GROUPS_MAX, false, limits, have);
}

port_id port_towards(const struct fabric *fabric, const char *name, const char *peer)
{
	node_id node = sample_node(fabric, name), other = sample_node(fabric, peer);

	for (unsigned number = 1; number <= fabric->nodes[node].port_count; number++) {
		port_id far = port_of(fabric, node, number)->peer;

		if (far != NO_PORT && fabric->ports[far].node == other)
			return port_id_of(fabric, node, number);
	}
	ck_abort_msg("%s has no cable to %s", name, peer);
	return NO_PORT;
}

static bool is_live_switch(const struct fabric *fabric, node_id node)
{
	return node_is_switch(&fabric->nodes[node]) && !fabric->nodes[node].absent;
}

bool entry_works(const struct fabric *fabric, const struct routes *routes, node_id node, lid_t lid)
{
	struct route_trace trace;

	return routes_port(routes, node, lid) != NO_ROUTE &&
	       routes_trace(routes, fabric, port_id_of(fabric, node, 0), lid, &trace) &&
	       (trace.count || !routes_port(routes, node, lid));
}

enum { UNSEEN, FAILS, WORKS };

/* A switch fails until it is proved, so a way that comes back to it fails too. */
static bool all_work(const struct fabric *fabric, const struct routes *routes, node_id node,
		     lid_t lid, uint8_t *state)
{
	struct port_set exits = routes_exits(routes, node, lid);

	if (state[node] != UNSEEN)
		return state[node] == WORKS;
	state[node] = FAILS;
	if (routes_port(routes, node, lid) == NO_ROUTE)
		return false;
	for_each_port_in(&exits, number) {
		port_id far = number > fabric->nodes[node].port_count ? NO_PORT :
			      number ? port_of(fabric, node, number)->peer :
				       port_id_of(fabric, node, 0);

		if (far == NO_PORT ||
		    !(number && node_is_switch(node_of(fabric, far)) ?
			      all_work(fabric, routes, fabric->ports[far].node, lid, state) :
			      port_holds_lid(&fabric->ports[far], lid)))
			return false;
	}
	state[node] = WORKS;
	return true;
}

bool choices_work(const struct fabric *fabric, const struct routes *routes, node_id node, lid_t lid)
{
	g_autofree uint8_t *state = g_malloc0(fabric->node_count);

	return all_work(fabric, routes, node, lid, state);
}

struct table_changes table_changes(const struct fabric *fabric, const struct routes *old,
				   const struct routes *now)
{
	struct table_changes changes = { 0 };

	for (node_id node = 0; node < MIN(old->node_count, now->node_count); node++) {
		if (!is_live_switch(fabric, node))
			continue;
		changes.tables += old->lft[node] != now->lft[node];
		for (lid_t lid = 1; lid <= MAX(old->top, now->top); lid++) {
			bool changed = routes_port(old, node, lid) != routes_port(now, node, lid);
			bool worked = entry_works(fabric, old, node, lid);

			changes.changed += changed;
			changes.moved += changed && worked;
			changes.broken += !worked && routes_port(old, node, lid) != NO_ROUTE;
		}
	}
	return changes;
}

static uint64_t busiest_load(const struct plan *plan)
{
	const struct fabric *fabric = plan->fabric;
	const struct plan_outline *outline = plan_outline(plan);
	g_autofree uint32_t *paths = g_new0(uint32_t, fabric->port_count + 1);
	g_autofree port_id *hosts = g_new(port_id, outline->host_count + 1);
	double fastest = 0, most = 0;
	struct route_trace trace;
	uint32_t count = 0;

	for (uint32_t i = 0; i < outline->host_count; i++)
		if (!node_is_aggregation(node_of(fabric, outline->host_order[i])))
			hosts[count++] = outline->host_order[i];
	for (uint32_t to = 0; to < count; to++) {
		const struct port *port = &fabric->ports[hosts[to]];

		for (lid_t lid = port->lid; lid < port->lid + (1U << port->lmc); lid++)
			for (uint32_t from = 0; from < count; from++)
				if (routes_trace(plan->routes, fabric, hosts[from], lid, &trace))
					while (trace.count)
						paths[trace.exits[--trace.count]]++;
	}
	for (port_id id = 0; id < fabric->port_count; id++) {
		if (!port_joins_switches(fabric, id))
			continue;
		double speed = MAX(rate_mbps(fabric->ports[id].rate), 1);

		fastest = MAX(fastest, speed);
		most = MAX(most, paths[id] / speed);
	}
	return (uint64_t)llround(most * fastest);
}

static void assert_sound(const struct fabric *fabric, const struct routes *routes,
			 enum verify_scope scope, const char *label)
{
	struct verdict verdict;

	require(verify_routes(fabric, routes, scope, &verdict), "%s: %.1500s", label,
		verdict_describe(&verdict, fabric));
}

void assert_plan(const struct plan *plan, const char *label)
{
	assert_sound(plan->fabric, plan->routes, VERIFY_ALL, label);
	require(!strstr(plan->reason, "refused"), "%s: %s", label, plan->reason);
	require(plan_outline(plan)->host_count ==
			fabric_size(plan->fabric).host_ports +
				fabric_size(plan->fabric).aggregation_nodes,
		"%s: %u hosts in order", label, plan_outline(plan)->host_count);
	require(plan->busiest_load == busiest_load(plan), "%s: the busiest load is %lu, not %lu",
		label, busiest_load(plan), plan->busiest_load);
	require(plan->busiest_load >= plan_outline(plan)->load_bound || plan->unmoved_entries,
		"%s: load %lu is below the bound %lu", label, plan->busiest_load,
		plan_outline(plan)->load_bound);
}

enum { LANES = 2 };

/* Which channels wait for which. A channel is a port and a lane. */
struct waits {
	const struct fabric *fabric;
	const struct lanes *lanes;
	struct port_set *after;
	uint8_t *state;
};

/*
 * Packets that came in by `in` while the switches were going to `states[at]`, and that leave by
 * that state or a later one. They are followed for one hop more unless they have just started.
 */
static void add_waits(struct waits *waits, const struct routes *const *states, unsigned at,
		      unsigned count, port_id in, lid_t lid)
{
	const struct fabric *fabric = waits->fabric;
	node_id node = fabric->ports[in].node;
	struct port_set exits = routes_exits(states[at], node, lid);
	unsigned from = at ? at - 1 : 0;

	for_each_port_in(&exits, number) {
		port_id exit = port_id_of(fabric, node, number);

		if (number > fabric->nodes[node].port_count || !port_joins_switches(fabric, exit))
			continue;
		unsigned lane = lanes_of_turn(waits->lanes, fabric, in, exit);
		port_id far = fabric->ports[exit].peer;

		for (unsigned next = from; next < count; next++) {
			struct port_set seconds =
				routes_exits(states[next], fabric->ports[far].node, lid);

			port_set_join(&waits->after[exit * LANES + lane], &seconds);
			if (waits->lanes && !fabric->ports[in].number)
				add_waits(waits, states + from, next - from, count - from, far,
					  lid);
		}
	}
}

static bool finds_cycle(struct waits *waits, port_id exit, unsigned lane)
{
	enum { OPEN = UNSEEN + 1, DONE };
	const struct node *next = node_of(waits->fabric, waits->fabric->ports[exit].peer);
	uint8_t *state = &waits->state[exit * LANES + lane];

	if (*state != UNSEEN)
		return *state == OPEN;
	*state = OPEN;
	for (unsigned number = 1; number <= next->port_count; number++)
		if (port_set_has(&waits->after[exit * LANES + lane], number) &&
		    port_joins_switches(waits->fabric, next->first_port + number) &&
		    finds_cycle(waits, next->first_port + number,
				lanes_split(waits->lanes, next->first_port + number)))
			return true;
	*state = DONE;
	return false;
}

/* `states` are the tables since the last flush; the switches now hold a mix of the last two. */
static bool union_has_loop(const struct fabric *fabric, const struct routes *const *states,
			   unsigned count)
{
	struct waits waits = { .fabric = fabric,
			       .lanes = lanes_join(states[0]->lanes, states[count - 1]->lanes) };
	bool loop = false;

	waits.after = g_malloc0_n((size_t)fabric->port_count * LANES, sizeof(*waits.after));
	waits.state = g_malloc0_n(fabric->port_count, LANES);
	for (unsigned at = 0; at < count; at++)
		for (node_id node = 0; node < fabric->node_count; node++)
			for (lid_t lid = 1;
			     is_live_switch(fabric, node) && lid <= states[count - 1]->top; lid++)
				add_waits(&waits, states, at, count, port_id_of(fabric, node, 0),
					  lid);
	for (port_id id = 0; id < fabric->port_count; id++)
		for (unsigned lane = 0; lane < LANES && port_joins_switches(fabric, id); lane++)
			loop |= finds_cycle(&waits, id, lane);
	g_free(waits.after);
	g_free(waits.state);
	shared_release(waits.lanes);
	return loop;
}

/* A switch has all its new groups before any new entry. Returns whether this one is that far. */
static bool mix_groups(struct routes *mix, const struct routes *old, node_id node, GRand *random)
{
	unsigned top = MAX(routes_group_top(old, node), routes_group_top(mix, node));
	bool has_groups = !top || g_rand_int_range(random, 0, 3);

	for (unsigned group = 1; !has_groups && group <= top; group++) {
		struct port_set ports = routes_group(old, node, group);

		if (g_rand_boolean(random))
			routes_set_group(mix, node, group, &ports);
	}
	for (lid_t lid = 1; top && lid <= mix->top; lid++)
		if (!has_groups || g_rand_boolean(random))
			routes_set_group_of(mix, node, lid, routes_group_of(old, node, lid));
	return has_groups;
}

struct routes *routes_mix(const struct fabric *fabric, const struct routes *old,
			  const struct routes *now, GRand *random)
{
	struct routes *mix = routes_copy(now, now->node_count, now->top);

	shared_release(mix->lanes);
	mix->lanes = lanes_join(old->lanes, now->lanes);
	for (node_id node = 0; node < fabric->node_count; node++) {
		if (node >= old->node_count || old->tree_uplink[node] != now->tree_uplink[node])
			mix->tree_uplink[node] = NO_ROUTE;
		bool writes_entries =
			is_live_switch(fabric, node) && mix_groups(mix, old, node, random);

		for (lid_t block = 0; is_live_switch(fabric, node) && block <= now->top;
		     block += LFT_BLOCK) {
			if (writes_entries && g_rand_boolean(random))
				continue;
			for (lid_t lid = block; lid < block + LFT_BLOCK && lid <= now->top; lid++)
				routes_edit(mix, node)[lid] = routes_port(old, node, lid);
		}
	}
	return mix;
}

/* A mix offers no port that neither side does, and what was sure to work in `kept` still is. */
static void assert_mixed_groups(const struct fabric *fabric, const struct routes *old,
				const struct routes *now, const struct routes *mix,
				const struct routes *kept, const char *label)
{
	for (lid_t lid = 1; lid <= now->top; lid++) {
		g_autofree uint8_t *before = g_malloc0(fabric->node_count);
		g_autofree uint8_t *between = g_malloc0(fabric->node_count);

		for (node_id node = 0; node < fabric->node_count; node++) {
			if (!is_live_switch(fabric, node))
				continue;
			unsigned group = routes_group_of(mix, node, lid);
			struct port_set ports = routes_group(mix, node, group);
			struct port_set either = routes_exits(old, node, lid);
			struct port_set new = routes_exits(now, node, lid);

			port_set_join(&either, &new);
			require(!group || (!port_set_is_empty(&ports) &&
					   port_set_covers(&either, &ports)),
				"%s: node %u has a wrong group for LID %u", label, node, lid);
			require(!kept || !all_work(fabric, kept, node, lid, before) ||
					all_work(fabric, mix, node, lid, between),
				"%s: node %u may lose LID %u by a choice", label, node, lid);
		}
	}
}

/* `kept` is NULL if paths may be lost. */
static void assert_mixes(const struct fabric *fabric, const struct routes *old,
			 const struct routes *now, const struct routes *kept, GRand *random,
			 const char *label)
{
	for (unsigned i = 0; i < MIXES; i++) {
		struct routes *mix = routes_mix(fabric, old, now, random);

		assert_sound(fabric, mix, VERIFY_LOOPS, label);
		if (mix->groups)
			assert_mixed_groups(fabric, old, now, mix, kept, label);
		for (node_id node = 0; kept && node < fabric->node_count; node++)
			for (lid_t lid = 1; is_live_switch(fabric, node) && lid <= now->top; lid++)
				require(!entry_works(fabric, old, node, lid) ||
						entry_works(fabric, mix, node, lid),
					"%s: node %u loses LID %u", label, node, lid);
		shared_release(mix);
	}
}

static bool only_blanks(const struct routes *old, const struct routes *now)
{
	for (node_id node = 0; node < now->node_count; node++)
		for (lid_t lid = 1; lid <= now->top; lid++)
			if (routes_port(now, node, lid) != NO_ROUTE &&
			    routes_port(now, node, lid) != routes_port(old, node, lid))
				return false;
	return true;
}

void assert_waves(const struct plan *plan, const struct routes *have, const struct waves *waves,
		  GRand *random, const char *label)
{
	g_autofree const struct routes **states = g_new(const struct routes *, waves->count + 1);
	unsigned flushed = 0, flushes = 0;

	require(waves->wave[waves->count - 1].routes == plan->routes, "%s: it ends elsewhere",
		label);
	require(!waves->wave[0].flush_first, "%s: the first wave waits", label);
	states[0] = have;
	for (unsigned i = 0; i < waves->count; i++) {
		g_autofree char *place =
			g_strdup_printf("%s, wave %u of %u", label, i + 1, waves->count);

		states[i + 1] = waves->wave[i].routes;
		if (waves->wave[i].flush_first)
			flushed = i;
		flushes += waves->wave[i].flush_first;
		/* A loop that was found lasts until the groups are narrow, and then the blanking.
		 */
		if (have->groups && flushes < 2 &&
		    (union_has_loop(plan->fabric, states + flushed, 1) ||
		     !verify_routes(plan->fabric, states[flushed], VERIFY_LOOPS, NULL)))
			continue;
		/* Blanking makes nothing worse, whatever was wrong before. */
		if (!i && waves->count > 1 && waves->wave[1].flush_first &&
		    only_blanks(have, states[1]) &&
		    (waves->blanked || !table_changes(plan->fabric, have, states[1]).moved))
			continue;
		require(!union_has_loop(plan->fabric, states + flushed, i + 2 - flushed),
			"%s: old and new entries make a loop", place);
		assert_mixes(plan->fabric, states[i], states[i + 1], waves->blanked ? NULL : have,
			     random, place);
	}
}

uint64_t host_paths_lost(const struct plan *plan, const struct waves *waves, unsigned count)
{
	const struct fabric *fabric = plan->fabric;
	struct route_trace trace;
	uint64_t lost = 0;

	for (uint32_t from = 0; from < plan_outline(plan)->host_count; from++) {
		for (uint32_t to = 0; to < plan_outline(plan)->host_count; to++) {
			lid_t lid = fabric->ports[plan_outline(plan)->host_order[to]].lid;
			port_id port = plan_outline(plan)->host_order[from];

			lost += !routes_trace(waves->wave[count - 1].routes, fabric, port, lid,
					      &trace) &&
				routes_trace(plan->routes, fabric, port, lid, &trace);
		}
	}
	return lost;
}

unsigned waves_flushes(const struct waves *waves)
{
	unsigned flushes = 0;

	for (unsigned i = 0; i < waves->count; i++)
		flushes += waves->wave[i].flush_first;
	return flushes;
}

void route_seeds(unsigned *first, unsigned *last)
{
	g_auto(GStrv) range = g_strsplit(g_getenv("ROUTE_SEEDS") ?: "", "-", 2);

	if (!range[0])
		return;
	*first = strtoul(range[0], NULL, 10);
	*last = strtoul(range[1] ?: range[0], NULL, 10);
}
