#include "ib/cabling/matching.h"

#include <glib.h>

#include "ib/names.h"

enum { ROUNDS_MAX = 16 };

static bool may_be(const struct matching *matching, node_id id, node_id twin)
{
	return twin != NO_NODE && matching->how[twin] != BY_NAME &&
	       !matching->found->nodes[twin].absent &&
	       matching->found->nodes[twin].type == matching->intended->nodes[id].type;
}

/* A port list makes a node of each adapter port, so only port GUIDs match those. */
static port_id by_port_guid(const struct matching *matching, port_id id)
{
	const struct port *port = &matching->intended->ports[id];
	port_id twin = cabling_plan_states_port_guid(matching->plan, id) ?
			       fabric_find_port(matching->found, port->guid) :
			       NO_PORT;

	return twin != NO_PORT && may_be(matching, port->node, matching->found->ports[twin].node) &&
			       matching->found->ports[twin].number == port->number ?
		       twin :
		       NO_PORT;
}

static void match_guids(struct matching *matching, node_id id)
{
	const struct node *node = &matching->intended->nodes[id];
	node_id twin = cabling_plan_states_node_guid(matching->plan, id) ?
			       fabric_find_node(matching->found, node->guid) :
			       NO_NODE;

	for (port_id port = node->first_port; port <= node->first_port + node->port_count; port++)
		if (by_port_guid(matching, port) != NO_PORT) {
			twin = matching->found->ports[by_port_guid(matching, port)].node;
			matching->how[twin] = BY_GUID;
		}
	if (may_be(matching, id, twin))
		matching->how[matching->twins[id] = twin] = BY_GUID;
}

port_id matching_port(const struct matching *matching, port_id id)
{
	const struct port *port = &matching->intended->ports[id];
	node_id node = matching->twins[port->node];

	if (node == NO_NODE)
		return NO_PORT;
	if (matching->how[node] == BY_GUID && by_port_guid(matching, id) != NO_PORT)
		return by_port_guid(matching, id);
	return port->number <= matching->found->nodes[node].port_count ?
		       port_id_of(matching->found, node, port->number) :
		       NO_PORT;
}

/* Without its domain. */
static struct name first_word(const struct node *node)
{
	struct name name = node_plain_name(node);

	name.text[strcspn(name.text, " .")] = '\0';
	return name;
}

/* "host" and "host.site" are one host, but "10.1" and "10.2" are not. */
static bool is_same_host(const char *one, const char *other)
{
	size_t length = MIN(strcspn(one, " "), strcspn(other, " "));

	return length && strncmp(one, other, length) == 0 && strchr(" .", one[length]) &&
	       strchr(" .", other[length]);
}

/* "host" and "host HCA-1" may both be "host mlx5_0", but "host mlx5_1" is another adapter. */
static bool may_be_renamed(const struct node *intended, const struct node *found)
{
	struct name names[] = { node_plain_name(intended), node_plain_name(found) };
	const char *rest = strchrnul(names[0].text, ' '), *other = strchrnul(names[1].text, ' ');

	if (node_is_switch(intended) != node_is_switch(found) ||
	    !is_same_host(names[0].text, names[1].text))
		return false;
	return !*rest || g_str_equal(rest, other) ||
	       (!node_is_switch(found) && !strchr(rest + 1, ' ') &&
		strncmp(rest, other, strcspn(rest, "0123456789")) != 0);
}

static struct name description(const struct node *node)
{
	struct name name;

	g_strlcpy(name.text, node->description, sizeof(name.text));
	return name;
}

static void pair(struct matching *matching, node_id id, node_id twin)
{
	matching->twins[id] = twin;
	matching->how[twin] = BY_NAME;
}

/* To node_id + 1; to 0 if several nodes have the name. */
static void index_name(GHashTable *index, struct name name, node_id id)
{
	if (name.text[0])
		g_hash_table_insert(
			index, g_strdup(name.text),
			GUINT_TO_POINTER(g_hash_table_contains(index, name.text) ? 0 : id + 1));
}

static void match_names(struct matching *matching, struct name (*name_of)(const struct node *))
{
	g_autoptr(GHashTable) wanted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) there = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	const struct node *intended = matching->intended->nodes, *found = matching->found->nodes;

	for (node_id id = 0; id < matching->intended->node_count; id++)
		if (matching->twins[id] == NO_NODE && !intended[id].absent)
			index_name(wanted, name_of(&intended[id]), id);
	for (node_id id = 0; id < matching->found->node_count; id++)
		if (!matching->how[id] && !found[id].absent)
			index_name(there, name_of(&found[id]), id);

	GHashTableIter names;
	void *name, *value;

	g_hash_table_iter_init(&names, wanted);
	while (g_hash_table_iter_next(&names, &name, &value)) {
		node_id id = GPOINTER_TO_UINT(value) - 1;
		node_id twin = GPOINTER_TO_UINT(g_hash_table_lookup(there, name)) - 1;

		if (id != NO_NODE && twin != NO_NODE &&
		    (name_of != first_word || may_be_renamed(&intended[id], &found[twin])))
			pair(matching, id, twin);
	}
}

/* What stands where this intended port's node should, as its neighbour sees it. Or NO_NODE. */
static node_id node_in_place(const struct matching *matching, port_id id)
{
	port_id peer = matching->intended->ports[id].peer;
	port_id far = peer == NO_PORT ? NO_PORT : matching_port(matching, peer);
	port_id twin = far == NO_PORT ? NO_PORT : matching->found->ports[far].peer;

	return twin == NO_PORT ? NO_NODE : matching->found->ports[twin].node;
}

/* Where a plan numbers a host's adapters in its own way, only their cables tell them apart. */
static void match_place(struct matching *matching, port_id id)
{
	node_id node = matching->intended->ports[id].node;
	node_id twin = matching->twins[node] == NO_NODE ? node_in_place(matching, id) : NO_NODE;

	if (twin != NO_NODE && !matching->how[twin] &&
	    !node_is_switch(&matching->found->nodes[twin]) &&
	    may_be_renamed(&matching->intended->nodes[node], &matching->found->nodes[twin]))
		pair(matching, node, twin);
}

static void match_places(struct matching *matching)
{
	for (port_id id = 0; id < matching->intended->port_count; id++)
		match_place(matching, id);
}

bool port_joins_aggregation_node(const struct fabric *fabric, port_id port)
{
	port_id peer = fabric->ports[port].peer;

	return peer != NO_PORT && (node_is_aggregation(node_of(fabric, port)) ||
				   node_is_aggregation(node_of(fabric, peer)));
}

/* A director's boards are named by their slots, so another name there is another place. */
static bool is_replaceable(const struct node *node)
{
	return node_is_switch(node) && !node->absent && !node_is_board(node);
}

/* With `twins`, only those to nodes that are matched. */
static unsigned count_cables(const struct fabric *fabric, node_id node, const node_id *twins)
{
	unsigned count = 0;

	for (unsigned number = 1; number <= fabric->nodes[node].port_count; number++) {
		port_id port = port_id_of(fabric, node, number), peer = fabric->ports[port].peer;

		count += peer != NO_PORT && !port_joins_aggregation_node(fabric, port) &&
			 (!twins || twins[fabric->ports[peer].node] != NO_NODE);
	}
	return count;
}

static bool match_neighbours(struct matching *matching, node_id id)
{
	const struct node *node = &matching->intended->nodes[id];
	node_id voted[PORT_NUMBER_MAX + 1], best = NO_NODE;
	unsigned count = 0, lead = 0, votes = 0;

	/* Only one with over half of the votes is of use, and that one ends in the lead. */
	for (unsigned number = 1; number <= node->port_count; number++) {
		node_id there = node_in_place(matching, node->first_port + number);

		if (there == NO_NODE)
			continue;
		voted[count++] = there;
		best = lead ? best : there;
		lead += best == there ? 1 : -1;
	}
	while (count--)
		votes += voted[count] == best;
	if (votes < 2 || matching->how[best] || !is_replaceable(&matching->found->nodes[best]) ||
	    2 * votes <= count_cables(matching->intended, id, matching->twins) ||
	    count_cables(matching->found, best, NULL) >=
		    2 * count_cables(matching->intended, id, NULL))
		return false;
	matching->how[matching->twins[id] = best] = BY_NEIGHBOURS;
	return true;
}

/* Each round goes one cable further from what is known. */
static void match_replacements(struct matching *matching)
{
	bool has_gained = true;

	for (unsigned round = 0; has_gained && round < ROUNDS_MAX; round++) {
		has_gained = false;
		for (node_id id = 0; id < matching->intended->node_count; id++)
			if (matching->twins[id] == NO_NODE &&
			    is_replaceable(&matching->intended->nodes[id]))
				has_gained |= match_neighbours(matching, id);
	}
}

struct matching matching_make(const struct cabling_plan *plan, const struct fabric *found)
{
	const struct fabric *intended = plan->fabric;
	struct matching matching = { plan, intended, found,
				     g_new(node_id, intended->node_count + 1),
				     g_new0(uint8_t, found->node_count + 1) };

	memset(matching.twins, 0xff, intended->node_count * sizeof(node_id));
	match_names(&matching, description);
	for (node_id id = 0; id < intended->node_count; id++)
		if (matching.twins[id] == NO_NODE)
			match_guids(&matching, id);
	match_names(&matching, node_plain_name);
	match_names(&matching, first_word);
	match_places(&matching);
	match_replacements(&matching);
	match_places(&matching);
	/* An adapter that is cabled wrongly may be the last of its host. */
	match_names(&matching, first_word);
	return matching;
}

void matching_free(struct matching *matching)
{
	g_free(matching->twins);
	g_free(matching->how);
}
