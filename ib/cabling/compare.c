#include "ib/cabling/compare.h"

#include "ib/names.h"

static void add(struct comparison *comparison, enum departure_kind kind, port_id intended,
		port_id found, port_id found_too)
{
	struct departure departure = { kind, intended, { found, found_too } };

	g_array_append_val(comparison->departures, departure);
	comparison->faults += kind <= DEPARTURE_RATE;
}

static void judge(struct comparison *comparison, port_id port, enum cable_verdict verdict)
{
	comparison->verdicts[port] =
		comparison->verdicts[comparison->matching.found->ports[port].peer] = verdict;
}

static uint32_t lane_mbps(struct link_rate rate)
{
	return rate_mbps((struct link_rate){ 1, rate.speed });
}

static bool falls_short(const struct cabling_plan *plan, struct link_rate wanted,
			struct link_rate found)
{
	if (!found.speed)
		return false;
	if (plan->totals_only)
		return rate_mbps(found) < rate_mbps(wanted);
	return found.width < wanted.width || lane_mbps(found) < lane_mbps(wanted);
}

static void compare_rate(struct comparison *comparison, const struct cabling_plan *plan, port_id id,
			 port_id twin)
{
	const struct port *ports = comparison->matching.found->ports;
	struct link_rate wanted = plan->fabric->ports[id].rate;

	/* A speed of the other dialect says nothing. */
	if ((wanted.speed >= SPEED_OPA_12G) != (ports[twin].rate.speed >= SPEED_OPA_12G))
		wanted.speed = SPEED_UNKNOWN;
	if (rate_mbps(ports[ports[twin].peer].rate) < rate_mbps(ports[twin].rate) &&
	    ports[ports[twin].peer].rate.speed)
		twin = ports[twin].peer;
	judge(comparison, twin, CABLE_AS_PLANNED);
	if (falls_short(plan, wanted, ports[twin].rate)) {
		judge(comparison, twin, CABLE_OFF_RATE);
		add(comparison, DEPARTURE_RATE, id, twin, NO_PORT);
	} else if (wanted.speed && rate_mbps(ports[twin].rate) > rate_mbps(wanted)) {
		comparison->faster_links++;
	}
}

static void compare_cable(struct comparison *comparison, const struct cabling_plan *plan,
			  port_id id)
{
	const struct matching *matching = &comparison->matching;
	const port_id ends[] = { matching_port(matching, id),
				 matching_port(matching, plan->fabric->ports[id].peer) };
	port_id instead[] = { NO_PORT, NO_PORT };
	unsigned count = 0;

	for (unsigned i = 0; i < G_N_ELEMENTS(ends); i++) {
		port_id peer = ends[i] == NO_PORT ? NO_PORT : matching->found->ports[ends[i]].peer;

		if (peer == NO_PORT)
			continue;
		if (peer == ends[!i]) {
			compare_rate(comparison, plan, id, ends[i]);
			return;
		}
		judge(comparison, ends[i], CABLE_MISWIRED);
		instead[count++] = ends[i];
	}
	add(comparison, count ? DEPARTURE_MISWIRED : DEPARTURE_MISSING, id, instead[0], instead[1]);
}

/* Nobody plugs in the links inside a switch, so a plan that has none of a kind lacks none. */
static bool plan_has(const struct fabric *intended,
		     bool (*is_of_kind)(const struct fabric *, port_id))
{
	for (port_id id = 0; id < intended->port_count; id++)
		if (is_of_kind(intended, id))
			return true;
	return false;
}

static void find_extra_cables(struct comparison *comparison, bool is_part)
{
	const struct matching *matching = &comparison->matching;
	const struct fabric *found = matching->found;
	bool has_aggregation = plan_has(matching->intended, port_joins_aggregation_node);
	bool has_boards = plan_has(matching->intended, port_joins_boards);

	for (port_id id = 0; id < found->port_count; id++) {
		port_id peer = found->ports[id].peer;

		if (peer == NO_PORT || peer < id || comparison->verdicts[id])
			continue;
		if ((!has_aggregation && port_joins_aggregation_node(found, id)) ||
		    (!has_boards && port_joins_boards(found, id))) {
			comparison->internal_links++;
		} else if (!is_part) {
			judge(comparison, id, CABLE_EXTRA);
			add(comparison, DEPARTURE_EXTRA, NO_PORT, id, NO_PORT);
		} else if (matching->how[found->ports[id].node] &&
			   matching->how[found->ports[peer].node]) {
			add(comparison, DEPARTURE_UNPLANNED, NO_PORT, id, NO_PORT);
		} else {
			comparison->outside_links++;
		}
	}
}

/* With `verdicts`, only a cable that was judged counts. */
static bool has_cable(const struct fabric *fabric, node_id node, const uint8_t *verdicts)
{
	for (unsigned number = 1; number <= fabric->nodes[node].port_count; number++)
		if (port_of(fabric, node, number)->peer != NO_PORT &&
		    (!verdicts || verdicts[port_id_of(fabric, node, number)]))
			return true;
	return false;
}

static void compare_nodes(struct comparison *comparison)
{
	const struct matching *matching = &comparison->matching;
	const struct fabric *intended = matching->intended, *found = matching->found;

	for (node_id id = 0; id < intended->node_count; id++) {
		node_id twin = matching->twins[id];

		if (twin == NO_NODE && has_cable(intended, id, NULL))
			add(comparison, DEPARTURE_MISSING_NODE, intended->nodes[id].first_port,
			    NO_PORT, NO_PORT);
		else if (twin != NO_NODE && matching->how[twin] == BY_NEIGHBOURS)
			add(comparison, DEPARTURE_REPLACED, intended->nodes[id].first_port,
			    found->nodes[twin].first_port, NO_PORT);
	}
	for (node_id id = 0; id < found->node_count; id++)
		if (!matching->how[id] && has_cable(found, id, comparison->verdicts))
			add(comparison, DEPARTURE_EXTRA_NODE, NO_PORT, found->nodes[id].first_port,
			    NO_PORT);
}

struct comparison *cabling_compare(const struct cabling_plan *plan, const struct fabric *found,
				   unsigned flags)
{
	struct comparison *comparison = g_new(struct comparison, 1);
	const struct fabric *intended = plan->fabric;

	*comparison = (struct comparison){
		.matching = matching_make(plan, found),
		.departures = g_array_new(false, false, sizeof(struct departure)),
		.verdicts = g_new0(uint8_t, found->port_count + 1),
	};
	for (port_id id = 0; id < intended->port_count; id++)
		if (intended->ports[id].peer != NO_PORT && id < intended->ports[id].peer)
			compare_cable(comparison, plan, id);
	find_extra_cables(comparison, flags & COMPARE_PART);
	compare_nodes(comparison);
	return comparison;
}

void comparison_free(struct comparison *comparison)
{
	if (!comparison)
		return;
	matching_free(&comparison->matching);
	g_array_unref(comparison->departures);
	g_free(comparison->verdicts);
	g_free(comparison);
}
