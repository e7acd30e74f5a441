#include "sm/route/adaptive/classes.h"

#include <glib.h>

static struct classes *classes_new(lid_t top)
{
	struct classes *classes = g_new(struct classes, 1);

	*classes = (struct classes){ .count = 1, .top = top, .of = g_new0(uint16_t, top + 1) };
	return classes;
}

static struct classes *list_members(struct classes *classes)
{
	uint32_t *first = classes->first = g_new0(uint32_t, classes->count + 1);

	classes->lids = g_new(lid_t, classes->top + 1);
	for (lid_t lid = 1; lid <= classes->top; lid++)
		first[classes->of[lid]] += classes->of[lid] != 0;
	for (unsigned class_id = 1; class_id <= classes->count; class_id++)
		first[class_id] += first[class_id - 1];
	for (lid_t lid = classes->top; lid; lid--)
		if (classes->of[lid])
			classes->lids[--first[classes->of[lid]]] = lid;
	return classes;
}

struct classes *classes_of_hosts(const struct graph *graph, lid_t top, const bool *reorders,
				 bool by_switch)
{
	struct classes *classes = classes_new(top);
	uint32_t last_root = NO_SWITCH;

	for (const struct target *target = graph->targets;
	     target < graph->targets + graph->target_count; target++) {
		port_id port = graph->vertex[target->root].base + target->port;

		if (!target->port || !reorders[graph->fabric->ports[port].peer])
			continue;
		classes->count += !by_switch || target->root != last_root;
		classes->of[target->lid] = classes->count - 1;
		last_root = target->root;
	}
	return list_members(classes);
}

bool classes_part(struct classes *classes, const uint64_t *parted)
{
	unsigned count = classes->count;

	for (unsigned class_id = 1; class_id < count; class_id++)
		for_each_lid_of(classes, class_id, lid)
			if (parted[class_id / 64] >> class_id % 64 & 1 &&
			    *lid != class_first_lid(classes, class_id))
				classes->of[*lid] = classes->count++;
	g_free(classes->first);
	g_free(classes->lids);
	return list_members(classes)->count > count;
}

/* Parts each class by a key for each LID. The part with the first key that it meets keeps the
 * number, and in class 0 the part with key 0. */
static void refine(struct classes *classes, const uint16_t *keys)
{
	g_autofree uint32_t *kept = numbers_new(classes->count, UINT32_MAX);
	g_autoptr(GHashTable) parts = g_hash_table_new(NULL, NULL);

	kept[0] = 0;
	for (lid_t lid = 1; lid <= classes->top; lid++) {
		unsigned class_id = classes->of[lid];
		void *key = GUINT_TO_POINTER(class_id << 16 | keys[lid]);

		if (kept[class_id] == UINT32_MAX)
			kept[class_id] = keys[lid];
		if (kept[class_id] == keys[lid])
			continue;
		if (!g_hash_table_contains(parts, key))
			g_hash_table_insert(parts, key, GUINT_TO_POINTER(classes->count++));
		classes->of[lid] = GPOINTER_TO_UINT(g_hash_table_lookup(parts, key));
	}
}

/* A table may have an entry for each LID, or none above some LID. */
static void refine_by_tables(struct classes *classes, const struct graph *graph,
			     const struct routes *routes, uint16_t *keys)
{
	g_autofree bool *is_cut = g_new0(bool, classes->top + 1);

	for (uint32_t u = 0; u < graph->count; u++) {
		node_id node = graph->vertex[u].node;
		const struct group_table *table = routes_group_table(routes, node);

		if (!table)
			continue;
		lid_t top = MIN(table->top_lid, routes->top);

		if (!table->by_lid && (top >= classes->top || is_cut[top]))
			continue;
		for (lid_t lid = 1; lid <= classes->top; lid++)
			keys[lid] = table->by_lid ? routes_group_of(routes, node, lid) :
						    lid > top && classes->of[lid];
		if (!table->by_lid)
			is_cut[top] = true;
		refine(classes, keys);
	}
}

struct classes *classes_common(const struct graph *graph, const struct routes *goal,
			       const struct routes *have)
{
	struct classes *classes = classes_new(goal->top);
	g_autofree uint16_t *keys = g_new(uint16_t, goal->top + 1);

	classes->count = goal->groups ? goal->groups->class_count : 1;
	for (lid_t lid = 1; lid <= goal->top; lid++) {
		classes->of[lid] = routes_class_of(goal, lid);
		keys[lid] = routes_class_of(have, lid);
	}
	refine(classes, keys);
	refine_by_tables(classes, graph, have, keys);
	refine_by_tables(classes, graph, goal, keys);
	return list_members(classes);
}

void classes_free(struct classes *classes)
{
	g_free(classes->of);
	g_free(classes->first);
	g_free(classes->lids);
	g_free(classes);
}

struct port_groups *classes_new_groups(const struct classes *classes, uint32_t node_count)
{
	struct port_groups *groups = port_groups_new(node_count, classes->top);

	groups->class_count = classes->count;
	memcpy(groups->class_of, classes->of, (classes->top + 1) * sizeof(*classes->of));
	return groups;
}
