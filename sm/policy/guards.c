#include "sm/policy/guards.h"

#include <inttypes.h>

#include "ib/identity.h"
#include "ib/names.h"

struct guards {
	const struct policy *policy;
	const struct fabric *fabric;
	port_id own_port;
	struct comparison *comparison;
	port_id *expected; /* by port, once there is a comparison */
};

static bool enforces(const struct policy *policy, enum enforcement what)
{
	for (unsigned i = 0; i < policy->topology.enforce.count; i++)
		if (policy->topology.enforce.at[i] == what)
			return true;
	return false;
}

static bool demands_anything(const struct link_rules *rules)
{
	return rules->min_width || rules->min_rate_mbps || rules->full_width || rules->full_speed;
}

bool policy_has_guards(const struct policy *policy)
{
	return policy->topology.enforce.count || demands_anything(&policy->links.hosts) ||
	       demands_anything(&policy->links.switches);
}

const struct link_rules *policy_link_rules(const struct policy *policy, const struct fabric *fabric,
					   port_id port)
{
	return node_is_switch(node_of(fabric, port)) &&
			       node_is_switch(node_of(fabric, fabric->ports[port].peer)) ?
		       &policy->links.switches :
		       &policy->links.hosts;
}

bool cable_is_live(const struct fabric *fabric, port_id port)
{
	return MIN(fabric->ports[port].state, fabric->ports[fabric->ports[port].peer].state) >=
	       PORT_ARMED;
}

struct guards *guards_new(const struct policy *policy, const struct fabric *fabric,
			  port_id own_port)
{
	struct guards *guards = g_new(struct guards, 1);

	*guards = (struct guards){ .policy = policy, .fabric = fabric, .own_port = own_port };
	return guards;
}

void guards_free(struct guards *guards)
{
	comparison_free(guards->comparison);
	g_free(guards->expected);
	g_free(guards);
}

const struct comparison *guards_comparison(struct guards *guards)
{
	const struct policy_topology *topology = &guards->policy->topology;

	if (!guards->comparison && topology->plan)
		guards->comparison = cabling_compare(topology->plan, guards->fabric,
						     topology->partial ? COMPARE_PART : 0);
	return guards->comparison;
}

port_id guards_expected(struct guards *guards, port_id port)
{
	if (!guards_comparison(guards))
		return NO_PORT;
	if (guards->expected)
		return guards->expected[port];
	const struct matching *matching = &guards->comparison->matching;

	guards->expected = g_new(port_id, guards->fabric->port_count);
	memset(guards->expected, 0xff, guards->fabric->port_count * sizeof(port_id));
	for (port_id id = 0; id < matching->intended->port_count; id++) {
		port_id far = matching->intended->ports[id].peer;
		port_id twin = far == NO_PORT ? NO_PORT : matching_port(matching, id);

		if (twin != NO_PORT)
			guards->expected[twin] = far;
	}
	return guards->expected[port];
}

/* The least that the link rules let a cable have. */
struct floor {
	struct link_rate rate;
	uint32_t mbps;
};

static struct floor floor_of(const struct guards *guards, port_id port)
{
	const struct link_rules *rules = policy_link_rules(guards->policy, guards->fabric, port);
	struct link_rate a = guards->fabric->ports[port].rate_cap,
			 b = guards->fabric->ports[guards->fabric->ports[port].peer].rate_cap;

	return (struct floor){ { MAX(rules->min_width,
				     rules->full_width ? MIN(a.width, b.width) : 0),
				 rules->full_speed ? MIN(a.speed, b.speed) : 0 },
			       rules->min_rate_mbps };
}

/* The rules are for a link as it trains. A running one on Omni-Path may have dropped lanes since.
 */
static struct link_rate rate_as_trained(const struct guards *guards, port_id port)
{
	const struct port *end = &guards->fabric->ports[port];
	unsigned dropped =
		policy_link_rules(guards->policy, guards->fabric, port)->max_dropped_lanes;
	struct link_rate rate = end->rate;

	if (guards->fabric->dialect == DIALECT_OMNIPATH && cable_is_live(guards->fabric, port))
		rate.width = MIN(end->rate_cap.width, (uint64_t)rate.width + dropped);
	return rate;
}

static bool end_is_too_slow(const struct guards *guards, port_id port)
{
	struct link_rate rate = rate_as_trained(guards, port);
	struct floor floor = floor_of(guards, port);

	/* FDR10 shows as QDR at an end that has no way to say more. */
	return rate_mbps(rate) && (rate.width < floor.rate.width || rate_mbps(rate) < floor.mbps ||
				   rate_mbps((struct link_rate){ 1, rate.speed }) <
					   rate_mbps((struct link_rate){ 1, floor.rate.speed }));
}

static unsigned judge_guids(const struct guards *guards, port_id expected, port_id far)
{
	const struct cabling_plan *plan = guards->policy->topology.plan;
	const struct fabric *fabric = guards->fabric;
	const struct node *node = node_of(plan->fabric, expected);
	port_id end = end_port_of(plan->fabric, expected);
	bool states_node = cabling_plan_states_node_guid(plan, plan->fabric->ports[expected].node);
	uint64_t guid = fabric->ports[end_port_of(fabric, far)].guid;
	unsigned number = fabric->ports[far].number;
	bool differs =
		cabling_plan_states_port_guid(plan, end) && guid != plan->fabric->ports[end].guid;

	if (states_node && node->guid != node_of(fabric, far)->guid)
		return GROUND_NODE_GUID | (differs && !node_is_switch(node) ? GROUND_PORT_GUID : 0);
	/* The right adapter by another of its ports is a matter of cables. */
	if (states_node &&
	    (number != plan->fabric->ports[expected].number ||
	     (fabric->dialect == DIALECT_OMNIPATH && guid == hfi_port_guid(node->guid, number))))
		return 0;
	return differs ? GROUND_PORT_GUID : 0;
}

static bool has_its_name(const struct guards *guards, port_id expected, port_id far)
{
	const struct matching *matching = &guards->comparison->matching;
	const struct node *planned = node_of(matching->intended, expected);
	node_id node = guards->fabric->ports[far].node;

	return !*planned->description ||
	       (matching->how[node] == BY_NAME &&
		matching->twins[matching->intended->ports[expected].node] == node) ||
	       strcmp(node_plain_name(planned).text,
		      node_plain_name(&guards->fabric->nodes[node]).text) == 0;
}

/* Whether the node behind `port` is the one that the plan has there. */
static unsigned judge_far_end(struct guards *guards, port_id port)
{
	port_id expected = guards_expected(guards, port), far = guards->fabric->ports[port].peer;
	unsigned grounds = 0;

	if (expected == NO_PORT)
		return 0;
	if (enforces(guards->policy, ENFORCE_GUIDS))
		grounds = judge_guids(guards, expected, far);
	if (enforces(guards->policy, ENFORCE_NAMES) && !has_its_name(guards, expected, far))
		grounds |= GROUND_NAME;
	return grounds;
}

static unsigned judge_by_plan(struct guards *guards, port_id port)
{
	if (!guards_comparison(guards))
		return GROUND_NO_PLAN;
	enum cable_verdict verdict = guards->comparison->verdicts[port];
	unsigned grounds = judge_far_end(guards, port) |
			   judge_far_end(guards, guards->fabric->ports[port].peer);

	if ((verdict == CABLE_EXTRA || verdict == CABLE_MISWIRED) &&
	    enforces(guards->policy, ENFORCE_CABLES))
		grounds |= GROUND_UNPLANNED;
	if (verdict == CABLE_OFF_RATE && enforces(guards->policy, ENFORCE_RATES))
		grounds |= GROUND_RATE;
	return grounds;
}

unsigned guards_judge(struct guards *guards, port_id port)
{
	const struct fabric *fabric = guards->fabric;
	port_id peer = fabric->ports[port].peer;
	unsigned grounds = 0;

	if (port == guards->own_port || peer == guards->own_port)
		return 0;
	/* The link to an aggregation node is inside its switch, and has whatever rate that gives
	 * it. */
	if (!port_joins_aggregation_node(fabric, port) &&
	    (end_is_too_slow(guards, port) || end_is_too_slow(guards, peer)))
		grounds = GROUND_TOO_SLOW;
	return grounds | (guards->policy->topology.enforce.count ? judge_by_plan(guards, port) : 0);
}

static char *explain_rate(const struct guards *guards, port_id port)
{
	const struct port *ports = guards->fabric->ports;
	const struct link_rules *rules = policy_link_rules(guards->policy, guards->fabric, port);

	return g_strdup_printf(
		"runs at %s, which is less than links.%s allows",
		rate_name(ports[end_is_too_slow(guards, port) ? port : ports[port].peer].rate).text,
		rules == &guards->policy->links.hosts ? "hosts" : "switches");
}

static char *explain_far_end(struct guards *guards, port_id port)
{
	const struct fabric *fabric = guards->fabric, *plan = guards->comparison->matching.intended;
	port_id expected = guards_expected(guards, port), far = fabric->ports[port].peer;
	unsigned grounds = judge_far_end(guards, port);
	bool by_node = grounds & GROUND_NODE_GUID;

	if (grounds == GROUND_NAME)
		return g_strdup_printf("leads to \"%s\", where the plan has \"%s\"",
				       node_of(fabric, far)->description,
				       node_of(plan, expected)->description);
	return g_strdup_printf(
		"leads to %s GUID 0x%016" PRIx64 ", where the plan has 0x%016" PRIx64,
		by_node ? "node" : "port",
		by_node ? node_of(fabric, far)->guid : fabric->ports[end_port_of(fabric, far)].guid,
		by_node ? node_of(plan, expected)->guid :
			  plan->ports[end_port_of(plan, expected)].guid);
}

static char *explain_cable(struct guards *guards, port_id port)
{
	if (guards_expected(guards, port) == NO_PORT)
		port = guards->fabric->ports[port].peer;
	port_id expected = guards_expected(guards, port);

	if (expected == NO_PORT)
		return g_strdup("is not in the plan");
	return g_strdup_printf("is not in the plan, which has %s",
			       cable_name(guards->comparison->matching.intended, expected).text);
}

char *guards_explain(struct guards *guards, port_id port)
{
	unsigned grounds = guards_judge(guards, port);

	if (grounds & GROUND_NO_PLAN)
		return g_strdup("cannot be judged, since the plan to enforce could not be read");
	if (grounds & GROUND_UNPLANNED)
		return explain_cable(guards, port);
	if (grounds & (GROUND_NODE_GUID | GROUND_PORT_GUID | GROUND_NAME))
		return explain_far_end(guards, judge_far_end(guards, port) ?
						       port :
						       guards->fabric->ports[port].peer);
	if (grounds & GROUND_RATE)
		return g_strdup_printf("runs at %s, which is less than the plan says",
				       rate_name(guards->fabric->ports[port].rate).text);
	return explain_rate(guards, port);
}

char *guards_describe_closing(const struct policy *next, const struct policy *running,
			      const struct fabric *fabric, port_id own_port)
{
	g_autoptr(guards_t) after = guards_new(next, fabric, own_port);
	g_autoptr(guards_t) before = guards_new(running, fabric, own_port);
	port_id example = NO_PORT;
	unsigned count = 0;

	for (port_id port = fabric->port_count; port--;) {
		if (fabric->ports[port].peer < port && cable_is_live(fabric, port) &&
		    guards_judge(after, port) && !(guards_judge(before, port) & ~GROUND_NO_PLAN)) {
			example = port;
			count++;
		}
	}
	if (!count)
		return NULL;
	g_autofree char *why = guards_explain(after, example);

	return g_strdup_printf("would not let %s come up again: %s %s",
			       counted(count, "running link", "running links").text,
			       cable_name(fabric, example).text, why);
}
