#include "sm/route/adaptive/narrowing.h"

#include <glib.h>

static uint64_t *kept_at(const struct narrowing *narrowing, uint32_t u, unsigned class_id)
{
	return narrowing->kept +
	       ((size_t)u * narrowing->classes->count + class_id) * narrowing->words;
}

static void keep(struct narrowing *narrowing, uint32_t u, unsigned class_id,
		 const struct port_set *ports)
{
	for (unsigned w = 0; w < narrowing->words; w++)
		kept_at(narrowing, u, class_id)[w] = ports->word[w];
}

static unsigned group_of_class(const struct narrowing *narrowing, const struct routes *routes,
			       uint32_t u, unsigned class_id)
{
	lid_t lid = class_first_lid(narrowing->classes, class_id);

	return lid ? routes_group_of(routes, narrowing->graph->vertex[u].node, lid) : NO_GROUP;
}

static struct port_set goal_ports(const struct narrowing *narrowing, uint32_t u, unsigned class_id)
{
	return routes_group(narrowing->goal, narrowing->graph->vertex[u].node,
			    group_of_class(narrowing, narrowing->goal, u, class_id));
}

/* The groups of `table`, which may be NULL, with room for those of `other` too, and no entry. */
static struct group_table *table_like(const struct narrowing *narrowing,
				      const struct group_table *table,
				      const struct group_table *other)
{
	const struct group_table *one = table ?: other;
	struct group_table *copy =
		group_table_new(MAX(one->top, other->top), MAX(one->words, other->words),
				narrowing->classes->count, MAX(one->top_lid, other->top_lid));

	for (unsigned group = 1; table && group <= table->top; group++) {
		struct port_set ports = group_table_ports(table, group);

		group_table_put(copy, group, &ports);
	}
	return copy;
}

static struct port_set live_ports(const struct graph *graph, uint32_t u)
{
	struct port_set live = { 0 };

	for (port_id c = graph->vertex[u].first; c < graph->vertex[u].end; c++)
		if (graph->to[c] < graph->count)
			port_set_add(&live, graph->number[c]);
	return live;
}

/* Not so for a LID that nobody holds, and that has no static port here. */
static bool is_in_use(const struct narrowing *narrowing, uint32_t u, unsigned class_id)
{
	lid_t lid = class_first_lid(narrowing->classes, class_id);

	return graph_target(narrowing->graph, lid) ||
	       routes_port(narrowing->have, narrowing->graph->vertex[u].node, lid) != NO_ROUTE;
}

static void read_switch(struct narrowing *narrowing, uint32_t u)
{
	const struct routes *have = narrowing->have;
	const struct graph *graph = narrowing->graph;
	const struct vertex *vertex = &graph->vertex[u];
	const struct group_table *found = routes_group_table(have, vertex->node);
	struct port_set live = live_ports(graph, u), removed = { 0 };

	if (!found)
		return;
	struct group_table *table = narrowing->old->table[vertex->node] =
		table_like(narrowing, found, found);

	for (unsigned class_id = 1; class_id < narrowing->classes->count; class_id++) {
		unsigned group = table->entries[class_id] =
			group_of_class(narrowing, have, u, class_id);

		if (!group)
			continue;
		struct port_set old = group_table_ports(table, group);
		struct port_set kept = goal_ports(narrowing, u, class_id);

		port_set_intersect(&kept, &old);
		keep(narrowing, u, class_id, &kept);
		if (!graph_target(graph, class_first_lid(narrowing->classes, class_id)))
			continue;
		for (unsigned w = 0; w < PORT_SET_WORDS; w++)
			removed.word[w] |= old.word[w] & ~kept.word[w];
	}
	narrowing->is_wounded[u] = !port_set_covers(&live, &removed);
	port_set_intersect(&removed, &live);
	narrowing->removes |= !port_set_is_empty(&removed);
}

struct narrowing *narrowing_new(const struct graph *graph, const struct classes *classes,
				const struct routes *have, const struct routes *goal)
{
	struct narrowing *narrowing = g_new(struct narrowing, 1);
	unsigned words = graph->radix / 64 + 1;

	*narrowing = (struct narrowing){
		graph,
		classes,
		have,
		goal,
		classes_new_groups(classes, goal->node_count),
		words,
		g_new0(uint64_t, (size_t)graph->count * classes->count * words + 1),
		.is_wounded = g_new0(bool, graph->count + 1),
	};
	for (uint32_t u = 0; u < graph->count; u++)
		read_switch(narrowing, u);
	return narrowing;
}

void narrowing_free(struct narrowing *narrowing)
{
	shared_release(narrowing->old);
	g_free(narrowing->kept);
	g_free(narrowing->is_wounded);
	g_free(narrowing);
}

void narrowing_drop(struct narrowing *narrowing, uint32_t u, unsigned class_id)
{
	keep(narrowing, u, class_id, &(struct port_set){ 0 });
}

void narrowing_avoid(struct narrowing *narrowing, uint32_t u, unsigned class_id)
{
	const struct graph *graph = narrowing->graph;

	for (port_id c = graph->vertex[u].first; c < graph->vertex[u].end; c++) {
		unsigned port = graph->far_number[c];

		if (graph->to[c] < graph->count)
			kept_at(narrowing, graph->to[c], class_id)[port / 64] &=
				~(UINT64_C(1) << port % 64);
	}
}

void narrowing_drop_all(struct narrowing *narrowing)
{
	memset(narrowing->kept, 0,
	       (size_t)narrowing->graph->count * narrowing->classes->count * narrowing->words *
		       sizeof(uint64_t));
}

void narrowing_fill(struct narrowing *narrowing)
{
	const struct routes *have = narrowing->have;
	g_autofree const uint8_t **rows = graph_rows(narrowing->graph, have);

	for (uint32_t u = 0; u < narrowing->graph->count; u++) {
		for (unsigned class_id = 1; class_id < narrowing->classes->count; class_id++) {
			bool is_blank = true;

			for_each_lid_of(narrowing->classes, class_id, lid)
				if (!(is_blank = rows[u][*lid] == NO_ROUTE))
					break;
			if (!is_blank || group_of_class(narrowing, have, u, class_id))
				continue;
			struct port_set ports = goal_ports(narrowing, u, class_id);

			keep(narrowing, u, class_id, &ports);
		}
	}
}

/* One switch's groups, by number. */
struct seat {
	struct port_set ports;
	bool is_used; /* by an old entry */
	bool is_claimed; /* `ports` is what its old and new entries may all keep */
};

static struct port_set kept_ports(const struct narrowing *narrowing, uint32_t u, unsigned class_id)
{
	struct group_table kept = { .words = narrowing->words,
				    .ports = kept_at(narrowing, u, class_id) };

	return group_table_ports(&kept, 0);
}

/* A group in use shrinks to suit the entries that stay with it, and a free one is filled for those
 * that come. */
static void edit_groups(const struct narrowing *narrowing, uint32_t u, struct group_table *table,
			const uint16_t *wanted, struct seat *seats)
{
	const struct group_table *old = narrowing->old->table[narrowing->graph->vertex[u].node];

	memset(seats, 0, (table->top + 1) * sizeof(*seats));
	for (unsigned class_id = 1; old && class_id < narrowing->classes->count; class_id++)
		seats[MIN(old->entries[class_id], table->top + 1)].is_used = true;
	for (unsigned class_id = 1; class_id < narrowing->classes->count; class_id++) {
		struct seat *seat = &seats[wanted[class_id]];
		struct port_set kept = kept_ports(narrowing, u, class_id);

		if (port_set_is_empty(&kept) ||
		    (old && seat->is_used && old->entries[class_id] != wanted[class_id]))
			continue;
		if (seat->is_claimed)
			port_set_intersect(&kept, &seat->ports);
		if (!port_set_is_empty(&kept))
			*seat = (struct seat){ kept, seat->is_used, true };
	}
	for (unsigned group = 1; group <= table->top; group++)
		if (seats[group].is_claimed)
			group_table_put(table, group, &seats[group].ports);
}

static void edit_entries(const struct narrowing *narrowing, uint32_t u, struct group_table *table,
			 const uint16_t *wanted, struct narrowed *result)
{
	node_id node = narrowing->graph->vertex[u].node;
	const struct group_table *old = narrowing->old->table[node];
	const struct group_table *goal = routes_group_table(narrowing->goal, node);
	struct port_set live = live_ports(narrowing->graph, u);

	for (unsigned class_id = 1; class_id < narrowing->classes->count; class_id++) {
		struct port_set ports = group_table_ports(table, wanted[class_id]);
		struct port_set kept = kept_ports(narrowing, u, class_id);
		struct port_set before =
			group_table_ports(old, old ? old->entries[class_id] : NO_GROUP);
		struct port_set after = group_table_ports(goal, wanted[class_id]);

		if (!port_set_is_empty(&ports) && port_set_covers(&kept, &ports))
			table->entries[class_id] = wanted[class_id];
		else
			ports = (struct port_set){ 0 };
		port_set_intersect(&before, &live);
		result->removes |=
			!port_set_covers(&ports, &before) && is_in_use(narrowing, u, class_id);
		result->is_short |= !port_set_equals(&ports, &after);
	}
}

/* Takes over `table`. The one before may be NULL, and has no more groups. */
static struct group_table *unless_as(struct group_table *before, struct group_table *table)
{
	for (unsigned group = 1; group <= table->top; group++) {
		struct port_set old = group_table_ports(before, group),
				new = group_table_ports(table, group);

		if (!port_set_equals(&old, &new))
			return table;
	}
	for (unsigned class_id = 1; class_id < table->entry_count; class_id++)
		if (table->entries[class_id] != (before ? before->entries[class_id] : NO_GROUP))
			return table;
	shared_release(table);
	return shared_hold(before);
}

struct narrowed narrowing_result(const struct narrowing *narrowing)
{
	const struct classes *classes = narrowing->classes;
	struct narrowed result = { .groups = classes_new_groups(classes,
								narrowing->goal->node_count) };
	g_autofree struct seat *seats = g_new(struct seat, GROUPS_MAX + 2);
	g_autofree uint16_t *wanted = g_new0(uint16_t, classes->count);

	for (uint32_t u = 0; u < narrowing->graph->count; u++) {
		node_id node = narrowing->graph->vertex[u].node;
		const struct group_table *goal = routes_group_table(narrowing->goal, node);
		struct group_table *old = narrowing->old->table[node];

		if (!old && !goal)
			continue;
		struct group_table *table = table_like(narrowing, old, goal ?: old);

		for (unsigned class_id = 1; class_id < classes->count; class_id++)
			wanted[class_id] = group_of_class(narrowing, narrowing->goal, u, class_id);
		edit_groups(narrowing, u, table, wanted, seats);
		edit_entries(narrowing, u, table, wanted, &result);
		result.groups->table[node] = unless_as(old, table);
	}
	return result;
}
