#include "sm/view/diff.h"

#include <glib.h>

#include "ib/names.h"
#include "sm/core/json.h"
#include "sm/view/matching.h"

struct diff {
	const struct fabric *intended, *found;
	struct matching matching;
	bool *port_known, *excused; /* by found port */
};

static void compare_cable(struct diff *diff, port_id id, json_t *missing, json_t *miswired)
{
	const port_id ends[] = { matching_port(&diff->matching, id),
				 matching_port(&diff->matching, diff->intended->ports[id].peer) };
	json_t *instead = json_array();
	bool right = false;

	for (unsigned i = 0; i < G_N_ELEMENTS(ends); i++) {
		port_id peer = ends[i] == NO_PORT ? NO_PORT : diff->found->ports[ends[i]].peer;

		if (peer == NO_PORT)
			continue;
		diff->port_known[ends[i]] = diff->port_known[peer] = true;
		right = peer == ends[!i];
		if (!right)
			json_array_append_new(instead, json_cable(diff->found, ends[i]));
	}
	if (json_array_size(instead))
		json_array_append_new(miswired,
				      json_pack("{s:o, s:O}", "intended",
						json_cable(diff->intended, id), "found", instead));
	else if (!right)
		json_array_append_new(missing, json_cable(diff->intended, id));
	json_decref(instead);
}

static bool is_to_aggregation_node(const struct fabric *fabric, port_id port)
{
	port_id peer = fabric->ports[port].peer;

	return peer != NO_PORT && (node_is_aggregation(node_of(fabric, port)) ||
				   node_is_aggregation(node_of(fabric, peer)));
}

/* Nobody plugs in the links inside a switch, so a plan that has none of a kind lacks none. */
static unsigned excuse(struct diff *diff, bool (*is_of_kind)(const struct fabric *, port_id))
{
	unsigned ends = 0;

	for (port_id id = 0; id < diff->intended->port_count; id++)
		if (is_of_kind(diff->intended, id))
			return 0;
	for (port_id id = 0; id < diff->found->port_count; id++)
		if (!diff->port_known[id] && is_of_kind(diff->found, id)) {
			diff->port_known[id] = diff->excused[id] = true;
			ends++;
		}
	return ends / 2;
}

/* `excused` may be NULL. */
static bool has_cable(const struct fabric *fabric, node_id node, const bool *excused)
{
	for (unsigned number = 1; number <= fabric->nodes[node].port_count; number++)
		if (port_of(fabric, node, number)->peer != NO_PORT &&
		    !(excused && excused[port_id_of(fabric, node, number)]))
			return true;
	return false;
}

json_t *diff_cabling(const struct fabric *intended, const struct fabric *found)
{
	g_autofree bool *port_known = g_new0(bool, found->port_count + 1);
	g_autofree bool *excused = g_new0(bool, found->port_count + 1);
	struct diff diff = { intended, found, matching_make(intended, found), port_known, excused };
	json_t *missing = json_array(), *extra = json_array(), *miswired = json_array();
	json_t *missing_nodes = json_array(), *extra_nodes = json_array();

	for (port_id id = 0; id < intended->port_count; id++)
		if (intended->ports[id].peer != NO_PORT && id < intended->ports[id].peer)
			compare_cable(&diff, id, missing, miswired);

	unsigned internal =
		excuse(&diff, is_to_aggregation_node) + excuse(&diff, port_joins_boards);

	for (port_id id = 0; id < found->port_count; id++)
		if (found->ports[id].peer != NO_PORT && id < found->ports[id].peer &&
		    !port_known[id])
			json_array_append_new(extra, json_cable(found, id));
	for (node_id id = 0; id < intended->node_count; id++)
		if (diff.matching.twins[id] == NO_NODE && has_cable(intended, id, NULL))
			json_array_append_new(missing_nodes, json_node(intended, id));
	for (node_id id = 0; id < found->node_count; id++)
		if (!diff.matching.how[id] && has_cable(found, id, excused))
			json_array_append_new(extra_nodes, json_node(found, id));
	matching_free(&diff.matching);
	return json_pack("{s:b, s:o, s:o, s:o, s:o, s:o, s:i}", "matches",
			 !json_array_size(missing) && !json_array_size(extra) &&
				 !json_array_size(miswired),
			 "missing", missing, "extra", extra, "miswired", miswired, "missing_nodes",
			 missing_nodes, "extra_nodes", extra_nodes, "internal_links", internal);
}
