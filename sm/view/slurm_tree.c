#include "sm/view/slurm_tree.h"

#include "ib/base/union_find.h"
#include "ib/names.h"
#include "sm/view/figures.h"
#include "sm/view/view.h"

#define NAME_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-"

enum { RAILS_MAX = 64, TEXTS_BLOCK = 4096 };

struct server {
	const char *name;
	unsigned rails;
	node_id leaves[RAILS_MAX]; /* each once */
};

/* A real switch. Of those that are merged, the first stands for all. */
struct entry {
	const char *name; /* NULL if no host is at or below it */
	unsigned servers; /* that have an adapter here */
	GPtrArray *hosts; /* those that stand here */
	GArray *children, *parts; /* node_id: below it, and merged into it */
	bool has_parent;
	uint32_t mark;
};

struct tree {
	const struct fabric *fabric;
	const uint32_t *levels;
	struct entry *entries; /* by node */
	uint32_t *groups; /* a union_find, by node */
	GPtrArray *servers;
	GHashTable *taken;
	uint32_t marks;
	struct slurm_tree *made;
};

/* Slurm knows a host without its domain, unless it is asked for with one. NULL if it is unwanted.
 */
static const char *slurm_name(struct tree *tree, GHashTable *wanted, struct name host)
{
	g_autofree char *lower = g_ascii_strdown(host.text, -1);
	size_t length = g_ascii_isdigit(*lower) ? strlen(lower) : strcspn(lower, ".");
	const char *name = wanted ? g_hash_table_lookup(wanted, lower) : NULL;

	lower[length] = host.text[length] = '\0';
	if (!name)
		name = wanted ? g_hash_table_lookup(wanted, lower) : host.text;
	return name ? g_string_chunk_insert_const(tree->made->texts, name) : NULL;
}

static void add_rail(struct tree *tree, GHashTable *by_name, const char *name, node_id leaf)
{
	struct server *server = g_hash_table_lookup(by_name, name);

	if (!server) {
		server = g_new0(struct server, 1);
		server->name = name;
		g_hash_table_insert(by_name, (char *)name, server);
		g_ptr_array_add(tree->servers, server);
	}
	if (server->rails == RAILS_MAX ||
	    (server->rails && server->leaves[server->rails - 1] == leaf))
		return;
	server->leaves[server->rails++] = leaf;
	tree->entries[leaf].servers++;
}

static void find_servers(struct tree *tree, const char *const *hosts)
{
	const struct fabric *fabric = tree->fabric;
	g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) wanted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (unsigned i = 0; hosts && hosts[i]; i++)
		g_hash_table_insert(wanted, g_ascii_strdown(hosts[i], -1), (char *)hosts[i]);
	for (port_id port = 0; port < fabric->port_count; port++) {
		if (!port_faces_worker(fabric, port) ||
		    node_of(fabric, fabric->ports[port].peer)->type != NODE_ADAPTER)
			continue;
		struct name host = node_host_name(node_of(fabric, fabric->ports[port].peer));
		const char *name =
			*host.text ? slurm_name(tree, hosts ? wanted : NULL, host) : NULL;

		tree->made->nameless += !*host.text;
		if (name)
			add_rail(tree, by_name, name, fabric->ports[port].node);
	}
	for (unsigned i = 0; hosts && hosts[i]; i++)
		if (!g_hash_table_contains(by_name, hosts[i]))
			g_ptr_array_add(tree->made->not_found,
					g_string_chunk_insert(tree->made->texts, hosts[i]));
}

/* Two leaves merge if they share most of their servers, so that a stray cable merges nothing. */
static void merge_rails(struct tree *tree)
{
	g_autoptr(GHashTable) shared = g_hash_table_new(NULL, NULL);

	for (unsigned at = 0; at < tree->servers->len; at++) {
		const struct server *server = tree->servers->pdata[at];

		for (unsigned i = 0; i < server->rails; i++)
			for (unsigned j = 0; j < i; j++) {
				node_id a = server->leaves[j], b = server->leaves[i];
				void *pair =
					GSIZE_TO_POINTER((size_t)a * tree->fabric->node_count + b);
				unsigned count =
					GPOINTER_TO_UINT(g_hash_table_lookup(shared, pair)) + 1;

				g_hash_table_insert(shared, pair, GUINT_TO_POINTER(count));
				if (tree->levels[a] == tree->levels[b] &&
				    2 * count >
					    MAX(tree->entries[a].servers, tree->entries[b].servers))
					union_find_join(tree->groups, a, b);
			}
	}
}

/* Where most of its adapters are. */
static node_id home_of(struct tree *tree, const struct server *server)
{
	node_id best = NO_NODE;
	unsigned most = 0;

	for (unsigned i = 0; i < server->rails; i++) {
		node_id group = union_find_root(tree->groups, server->leaves[i]);
		unsigned count = 0;

		for (unsigned j = 0; j < server->rails; j++)
			count += union_find_root(tree->groups, server->leaves[j]) == group;
		if (count > most)
			best = group;
		most = MAX(most, count);
	}
	return best;
}

static const char *unique_name(struct tree *tree, const char *wanted, const char *suffix)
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
	return g_string_chunk_insert(tree->made->texts, name);
}

static void gather(struct tree *tree, node_id group)
{
	const struct fabric *fabric = tree->fabric;
	struct entry *entry = &tree->entries[group];

	tree->marks++;
	for (unsigned part = 0; part < entry->parts->len; part++) {
		const struct node *node =
			&fabric->nodes[g_array_index(entry->parts, node_id, part)];

		for (port_id port = node->first_port; port <= node->first_port + node->port_count;
		     port++) {
			if (!port_joins_switches(fabric, port))
				continue;
			node_id far = union_find_root(tree->groups,
						      fabric->ports[fabric->ports[port].peer].node);
			struct entry *child = &tree->entries[far];

			if (tree->levels[far] < tree->levels[group] && child->name &&
			    child->mark != tree->marks) {
				g_array_append_val(entry->children, far);
				child->mark = tree->marks;
				child->has_parent = true;
			}
		}
	}
	if (entry->hosts->len || entry->children->len)
		entry->name = unique_name(tree, node_short_name(&fabric->nodes[group]).text, "");
}

static void put_switches(const struct tree *tree, const char *name, const char *first,
			 const GArray *nodes)
{
	struct slurm_switch made = { name, .members = g_ptr_array_new() };

	if (first)
		g_ptr_array_add(made.members, (char *)first);
	for (unsigned i = 0; i < nodes->len; i++)
		g_ptr_array_add(made.members,
				(char *)tree->entries[g_array_index(nodes, node_id, i)].name);
	g_array_append_val(tree->made->switches, made);
}

static void put_entry(struct tree *tree, const struct entry *entry)
{
	struct slurm_switch leaf = { .is_leaf = true };

	if (entry->hosts->len) {
		leaf.name = entry->children->len ? unique_name(tree, entry->name, "-hosts") :
						   entry->name;
		leaf.members = g_ptr_array_ref(entry->hosts);
		leaf.merged = entry->parts->len > 1 ? g_ptr_array_new() : NULL;
		for (unsigned i = 0; leaf.merged && i < entry->parts->len; i++) {
			struct name name = node_short_name(
				&tree->fabric->nodes[g_array_index(entry->parts, node_id, i)]);

			g_ptr_array_add(
				leaf.merged,
				g_string_chunk_insert(tree->made->texts,
						      g_strcanon(name.text, NAME_CHARACTERS, '_')));
		}
		g_array_append_val(tree->made->switches, leaf);
	}
	if (entry->children->len)
		put_switches(tree, entry->name, leaf.name, entry->children);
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

static void arrange(struct tree *tree, const node_id *switches, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		g_array_append_val(tree->entries[union_find_root(tree->groups, switches[i])].parts,
				   switches[i]);
	for (unsigned at = 0; at < tree->servers->len; at++) {
		const struct server *server = tree->servers->pdata[at];

		g_ptr_array_add(tree->entries[home_of(tree, server)].hosts, (char *)server->name);
	}
	for (unsigned i = 0; i < count; i++)
		gather(tree, switches[i]);
	for (unsigned i = 0; i < count; i++)
		put_entry(tree, &tree->entries[switches[i]]);
	for (unsigned i = 0; i < count; i++)
		if (tree->entries[switches[i]].name && !tree->entries[switches[i]].has_parent)
			put_root(tree, switches[i]);
}

struct slurm_tree slurm_tree_make(const struct fabric *fabric, const char *const *hosts)
{
	g_autofree uint32_t *levels = view_levels(fabric),
			    *groups = union_find_new(fabric->node_count + 1);
	g_autofree struct entry *entries = g_new0(struct entry, fabric->node_count + 1);
	g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GPtrArray) servers = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GArray) sorted = g_array_new(false, false, sizeof(node_id));
	struct slurm_tree made = { g_array_new(false, false, sizeof(struct slurm_switch)),
				   g_ptr_array_new(), .texts = g_string_chunk_new(TEXTS_BLOCK) };
	struct tree tree = { fabric, levels, entries, groups, servers, taken, .made = &made };

	for (node_id node = 0; node < fabric->node_count; node++) {
		if (!levels[node])
			continue;
		g_array_append_val(sorted, node);
		entries[node] =
			(struct entry){ .hosts = g_ptr_array_new(),
					.children = g_array_new(false, false, sizeof(node_id)),
					.parts = g_array_new(false, false, sizeof(node_id)) };
	}
	g_array_sort_with_data(sorted, lowest_first, levels);
	find_servers(&tree, hosts);
	merge_rails(&tree);
	arrange(&tree, (node_id *)sorted->data, sorted->len);
	for (unsigned i = 0; i < sorted->len; i++) {
		const struct entry *entry = &entries[g_array_index(sorted, node_id, i)];

		g_ptr_array_unref(entry->hosts);
		g_array_unref(entry->children);
		g_array_unref(entry->parts);
	}
	return made;
}

void slurm_tree_free(struct slurm_tree *tree)
{
	for (unsigned i = 0; i < tree->switches->len; i++) {
		struct slurm_switch *one = &g_array_index(tree->switches, struct slurm_switch, i);

		g_ptr_array_unref(one->members);
		g_clear_pointer(&one->merged, g_ptr_array_unref);
	}
	g_array_unref(tree->switches);
	g_ptr_array_unref(tree->not_found);
	g_string_chunk_free(tree->texts);
}
