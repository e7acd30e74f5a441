#include "sm/view/matching.h"

#include <glib.h>

#include "ib/names.h"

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
	port_id twin = fabric_find_port(matching->found, port->guid);

	return twin != NO_PORT && may_be(matching, port->node, matching->found->ports[twin].node) &&
			       matching->found->ports[twin].number == port->number ?
		       twin :
		       NO_PORT;
}

static void match_guids(struct matching *matching, node_id id)
{
	const struct node *node = &matching->intended->nodes[id];
	node_id twin = fabric_find_node(matching->found, node->guid);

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

/* Where a plan numbers a host's adapters in its own way, only their cables tell them apart. */
static void match_place(struct matching *matching, port_id id)
{
	const struct port *port = &matching->intended->ports[id];

	if (port->peer == NO_PORT || matching->twins[port->node] != NO_NODE)
		return;
	port_id far = matching_port(matching, port->peer);
	port_id twin = far == NO_PORT ? NO_PORT : matching->found->ports[far].peer;

	if (twin != NO_PORT && !matching->how[matching->found->ports[twin].node] &&
	    !node_is_switch(node_of(matching->found, twin)) &&
	    may_be_renamed(node_of(matching->intended, id), node_of(matching->found, twin)))
		pair(matching, port->node, matching->found->ports[twin].node);
}

struct matching matching_make(const struct fabric *intended, const struct fabric *found)
{
	struct matching matching = { intended, found, g_new(node_id, intended->node_count + 1),
				     g_new0(uint8_t, found->node_count + 1) };

	memset(matching.twins, 0xff, intended->node_count * sizeof(node_id));
	match_names(&matching, description);
	for (node_id id = 0; id < intended->node_count; id++)
		if (matching.twins[id] == NO_NODE)
			match_guids(&matching, id);
	match_names(&matching, node_plain_name);
	match_names(&matching, first_word);
	for (port_id id = 0; id < intended->port_count; id++)
		match_place(&matching, id);
	/* An adapter that is cabled wrongly may be the last of its host. */
	match_names(&matching, first_word);
	return matching;
}

void matching_free(struct matching *matching)
{
	g_free(matching->twins);
	g_free(matching->how);
}
