/*
 * Slurm's topology.conf, for its tree plugin. A line names either hosts or lower switches, and a
 * job must fit under one switch. Where the cabling is no such tree, switches are made up to fit.
 */
#include <glib.h>
#include <inttypes.h>

#include "ib/names.h"
#include "sm/view/figures.h"
#include "sm/view/view.h"

#define NAME_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-"

struct entry {
	char *name; /* NULL if no host is at or below it */
	GPtrArray *hosts; /* char * */
	GArray *children; /* node_id */
	bool has_parent;
	uint32_t mark;
};

struct tree {
	const struct fabric *fabric;
	struct entry *entries; /* by node */
	GHashTable *taken;
	unsigned nameless;
	uint32_t marks;
	FILE *out;
};

/* Hosts put their name first in the description. Until then it holds the adapter's model. */
static char *host_name(const struct node *node)
{
	static const char *const models[] = { "MT2????",  "MT4???", "MT4????",
					      "Mellanox", "QLogic", "localhost*" };
	size_t length = strspn(node->description, NAME_CHARACTERS);
	g_autofree char *name = g_strndup(node->description, length);

	if (!g_ascii_isalnum(name[0]) ||
	    (node->description[length] && node->description[length] != ' '))
		return NULL;
	for (size_t i = 0; i < G_N_ELEMENTS(models); i++)
		if (g_pattern_match_simple(models[i], name))
			return NULL;
	return g_steal_pointer(&name);
}

/* The tree owns the name. */
static char *unique_name(struct tree *tree, const char *wanted, const char *suffix)
{
	g_autofree char *plain = g_strconcat(wanted[0] ? wanted : "switch", suffix, NULL);
	char *name = g_strdup(g_strcanon(plain, NAME_CHARACTERS, '_'));
	unsigned tries = GPOINTER_TO_UINT(g_hash_table_lookup(tree->taken, plain));

	while (g_hash_table_contains(tree->taken, name)) {
		g_free(name);
		name = g_strdup_printf("%s-%u", plain, ++tries + 1);
	}
	g_hash_table_insert(tree->taken, name, NULL);
	if (tries)
		g_hash_table_insert(tree->taken, g_strdup(plain), GUINT_TO_POINTER(tries));
	return name;
}

static void gather(struct tree *tree, const uint32_t *levels, node_id node)
{
	const struct fabric *fabric = tree->fabric;
	struct entry *entry = &tree->entries[node];

	entry->hosts = g_ptr_array_new_with_free_func(g_free);
	entry->children = g_array_new(false, false, sizeof(node_id));
	tree->marks++;
	for (unsigned number = 1; number <= fabric->nodes[node].port_count; number++) {
		port_id port = port_id_of(fabric, node, number), peer = fabric->ports[port].peer;

		if (peer == NO_PORT)
			continue;
		node_id far = fabric->ports[peer].node;
		struct entry *child = &tree->entries[far];

		if (port_faces_worker(fabric, port) && fabric->nodes[far].type == NODE_ADAPTER) {
			g_autofree char *name = host_name(&fabric->nodes[far]);

			tree->nameless += !name;
			if (name && !g_ptr_array_find_with_equal_func(entry->hosts, name,
								      g_str_equal, NULL))
				g_ptr_array_add(entry->hosts, g_steal_pointer(&name));
		} else if (levels[far] < levels[node] && child->name &&
			   child->mark != tree->marks) {
			g_array_append_val(entry->children, far);
			child->mark = tree->marks;
			child->has_parent = true;
		}
	}
	if (entry->hosts->len || entry->children->len)
		entry->name = unique_name(tree, fabric->nodes[node].description, "");
}

static void put_switches(const struct tree *tree, const char *name, const char *first,
			 const GArray *nodes)
{
	fprintf(tree->out, "SwitchName=%s Switches=%s", name, first ?: "");
	for (unsigned i = 0; i < nodes->len; i++)
		fprintf(tree->out, "%s%s", i || first ? "," : "",
			tree->entries[g_array_index(nodes, node_id, i)].name);
	fputc('\n', tree->out);
}

static void put_entry(struct tree *tree, const struct entry *entry)
{
	const char *leaf = NULL;

	if (entry->hosts->len) {
		leaf = entry->children->len ? unique_name(tree, entry->name, "-hosts") :
					      entry->name;
		fprintf(tree->out, "SwitchName=%s Nodes=", leaf);
		for (unsigned i = 0; i < entry->hosts->len; i++)
			fprintf(tree->out, "%s%s", i ? "," : "", (char *)entry->hosts->pdata[i]);
		fputc('\n', tree->out);
	}
	if (entry->children->len)
		put_switches(tree, entry->name, leaf, entry->children);
}

/* The switches that can be reached from one: by any cable, or only downwards. */
static GArray *reach(struct tree *tree, node_id start, bool downwards)
{
	const struct fabric *fabric = tree->fabric;
	GArray *found = g_array_new(false, false, sizeof(node_id));

	tree->entries[start].mark = ++tree->marks;
	g_array_append_val(found, start);
	for (unsigned head = 0; head < found->len; head++) {
		node_id node = g_array_index(found, node_id, head);
		const GArray *children = tree->entries[node].children;

		for (unsigned i = 0;
		     i < (downwards ? children->len : fabric->nodes[node].port_count); i++) {
			if (!downwards &&
			    !port_joins_switches(fabric, port_id_of(fabric, node, i + 1)))
				continue;
			node_id next =
				downwards ? g_array_index(children, node_id, i) :
					    fabric->ports[port_of(fabric, node, i + 1)->peer].node;

			if (tree->entries[next].mark != tree->marks)
				g_array_append_val(found, next);
			tree->entries[next].mark = tree->marks;
		}
	}
	return found;
}

static unsigned count_with_hosts(const struct tree *tree, const GArray *nodes)
{
	unsigned count = 0;

	for (unsigned i = 0; i < nodes->len; i++)
		count += tree->entries[g_array_index(nodes, node_id, i)].hosts->len > 0;
	return count;
}

/* Puts a switch above the tops of this one's part, unless one of them has every host below it. */
static void put_root(struct tree *tree, node_id start)
{
	g_autoptr(GArray) part = reach(tree, start, false);
	g_autoptr(GArray) tops = g_array_new(false, false, sizeof(node_id));
	unsigned wanted = count_with_hosts(tree, part);
	bool covered = false;

	for (unsigned i = 0; i < part->len; i++) {
		node_id node = g_array_index(part, node_id, i);
		struct entry *entry = &tree->entries[node];

		if (!entry->name || entry->has_parent)
			continue;
		entry->has_parent = true;
		g_array_append_val(tops, node);
		if (!covered) {
			g_autoptr(GArray) below = reach(tree, node, true);

			covered = count_with_hosts(tree, below) == wanted;
		}
	}
	if (!covered)
		put_switches(tree, unique_name(tree, "fabric", ""), NULL, tops);
}

static int lowest_first(const void *a, const void *b, void *context)
{
	const uint32_t *levels = context;

	return (int)(levels[*(const node_id *)a] - levels[*(const node_id *)b]);
}

void view_write_slurm(const struct view *view, FILE *out)
{
	const struct fabric *fabric = view->fabric;
	g_autofree uint32_t *levels = view_levels(fabric);
	g_autofree struct entry *entries = g_new0(struct entry, fabric->node_count + 1);
	g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GArray) sorted = g_array_new(false, false, sizeof(node_id));
	struct tree tree = { .fabric = fabric, .entries = entries, .taken = taken, .out = out };

	for (node_id node = 0; node < fabric->node_count; node++)
		if (levels[node])
			g_array_append_val(sorted, node);
	g_array_sort_with_data(sorted, lowest_first, levels);

	const node_id *switches = (node_id *)sorted->data;

	for (unsigned i = 0; i < sorted->len; i++)
		gather(&tree, levels, switches[i]);
	fputs("# topology.conf for TopologyPlugin=topology/tree, generated by maism\n", out);
	if (tree.nameless)
		fprintf(out, "# Left out, since their descriptions start with no host name: %s\n",
			counted(tree.nameless, "port", "ports").text);
	for (unsigned i = 0; i < sorted->len; i++)
		put_entry(&tree, &entries[switches[i]]);
	for (unsigned i = 0; i < sorted->len; i++)
		if (entries[switches[i]].name && !entries[switches[i]].has_parent)
			put_root(&tree, switches[i]);
	for (unsigned i = 0; i < sorted->len; i++) {
		g_ptr_array_unref(entries[switches[i]].hosts);
		g_array_unref(entries[switches[i]].children);
	}
}
