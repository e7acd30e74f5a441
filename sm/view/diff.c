#include "sm/view/diff.h"

#include <glib.h>

#include "sm/core/json.h"

enum match { UNMATCHED, BY_NAME, BY_GUID };

struct diff {
	const struct fabric *intended, *found;
	node_id *twins; /* by intended node */
	uint8_t *node_known; /* enum match, by found node */
	bool *port_known; /* by found port */
};

static bool may_be(const struct diff *diff, node_id id, node_id twin)
{
	return twin != NO_NODE && diff->node_known[twin] != BY_NAME &&
	       !diff->found->nodes[twin].absent &&
	       diff->found->nodes[twin].type == diff->intended->nodes[id].type;
}

/* A port list makes a node of each adapter port, so only port GUIDs match those. */
static port_id by_port_guid(const struct diff *diff, port_id id)
{
	const struct port *port = &diff->intended->ports[id];
	port_id twin = fabric_find_port(diff->found, port->guid);

	return twin != NO_PORT && may_be(diff, port->node, diff->found->ports[twin].node) &&
			       diff->found->ports[twin].number == port->number ?
		       twin :
		       NO_PORT;
}

static void match_guids(struct diff *diff, node_id id)
{
	const struct node *node = &diff->intended->nodes[id];
	node_id twin = fabric_find_node(diff->found, node->guid);

	for (port_id port = node->first_port; port <= node->first_port + node->port_count; port++)
		if (by_port_guid(diff, port) != NO_PORT) {
			twin = diff->found->ports[by_port_guid(diff, port)].node;
			diff->node_known[twin] = BY_GUID;
		}
	if (may_be(diff, id, twin))
		diff->node_known[diff->twins[id] = twin] = BY_GUID;
}

/* Description to node_id + 1; to 0 if several nodes have it. */
static GHashTable *index_descriptions(const struct fabric *fabric)
{
	GHashTable *index = g_hash_table_new(g_str_hash, g_str_equal);

	for (node_id id = 0; id < fabric->node_count; id++) {
		char *description = fabric->nodes[id].description;

		if (!fabric->nodes[id].absent && description[0])
			g_hash_table_insert(
				index, description,
				GUINT_TO_POINTER(
					g_hash_table_contains(index, description) ? 0 : id + 1));
	}
	return index;
}

static void match_nodes(struct diff *diff)
{
	g_autoptr(GHashTable) intended = index_descriptions(diff->intended);
	g_autoptr(GHashTable) found = index_descriptions(diff->found);

	for (node_id id = 0; id < diff->intended->node_count; id++) {
		const char *description = diff->intended->nodes[id].description;
		node_id twin = GPOINTER_TO_UINT(g_hash_table_lookup(found, description)) - 1;

		diff->twins[id] = NO_NODE;
		if (may_be(diff, id, twin) && g_hash_table_lookup(intended, description))
			diff->node_known[diff->twins[id] = twin] = BY_NAME;
	}
	for (node_id id = 0; id < diff->intended->node_count; id++)
		if (diff->twins[id] == NO_NODE)
			match_guids(diff, id);
}

static port_id twin_port(const struct diff *diff, port_id id)
{
	const struct port *port = &diff->intended->ports[id];
	node_id node = diff->twins[port->node];

	if (node == NO_NODE)
		return NO_PORT;
	if (diff->node_known[node] == BY_GUID && by_port_guid(diff, id) != NO_PORT)
		return by_port_guid(diff, id);
	return port->number <= diff->found->nodes[node].port_count ?
		       port_id_of(diff->found, node, port->number) :
		       NO_PORT;
}

static void compare_cable(struct diff *diff, port_id id, json_t *missing, json_t *miswired)
{
	const port_id ends[] = { twin_port(diff, id),
				 twin_port(diff, diff->intended->ports[id].peer) };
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

static bool has_cable(const struct fabric *fabric, node_id node)
{
	for (unsigned number = 1; number <= fabric->nodes[node].port_count; number++)
		if (port_of(fabric, node, number)->peer != NO_PORT)
			return true;
	return false;
}

json_t *diff_cabling(const struct fabric *intended, const struct fabric *found)
{
	g_autofree node_id *twins = g_new0(node_id, intended->node_count + 1);
	g_autofree uint8_t *node_known = g_new0(uint8_t, found->node_count + 1);
	g_autofree bool *port_known = g_new0(bool, found->port_count + 1);
	struct diff diff = { intended, found, twins, node_known, port_known };
	json_t *missing = json_array(), *extra = json_array(), *miswired = json_array();
	json_t *missing_nodes = json_array(), *extra_nodes = json_array();

	match_nodes(&diff);
	for (port_id id = 0; id < intended->port_count; id++)
		if (intended->ports[id].peer != NO_PORT && id < intended->ports[id].peer)
			compare_cable(&diff, id, missing, miswired);
	for (port_id id = 0; id < found->port_count; id++)
		if (found->ports[id].peer != NO_PORT && id < found->ports[id].peer &&
		    !port_known[id])
			json_array_append_new(extra, json_cable(found, id));
	for (node_id id = 0; id < intended->node_count; id++)
		if (twins[id] == NO_NODE && has_cable(intended, id))
			json_array_append_new(missing_nodes, json_node(intended, id));
	for (node_id id = 0; id < found->node_count; id++)
		if (!node_known[id] && has_cable(found, id))
			json_array_append_new(extra_nodes, json_node(found, id));
	return json_pack("{s:b, s:o, s:o, s:o, s:o, s:o}", "matches",
			 !json_array_size(missing) && !json_array_size(extra) &&
				 !json_array_size(miswired),
			 "missing", missing, "extra", extra, "miswired", miswired, "missing_nodes",
			 missing_nodes, "extra_nodes", extra_nodes);
}
