#include "ib/port_groups.h"

#include <glib.h>

static void destroy_table(void *object)
{
	struct group_table *table = object;

	g_free(table->ports);
	g_free(table->entries);
	g_free(table);
}

struct group_table *group_table_new(unsigned top, unsigned words, unsigned class_count,
				    lid_t top_lid)
{
	struct group_table *table = g_new(struct group_table, 1);

	*table = (struct group_table){ .top = top,
				       .words = words,
				       .ports = g_new0(uint64_t, (top + 1UL) * words),
				       .top_lid = top_lid,
				       .entry_count = class_count,
				       .entries = g_new0(uint16_t, class_count + 1) };
	shared_init(table, destroy_table);
	return table;
}

static void destroy_groups(void *object)
{
	struct port_groups *groups = object;

	for (node_id node = 0; node < groups->node_count; node++)
		if (groups->table[node])
			shared_release(groups->table[node]);
	g_free(groups->table);
	g_free(groups->class_of);
	g_free(groups);
}

struct port_groups *port_groups_new(uint32_t node_count, lid_t top)
{
	struct port_groups *groups = g_new(struct port_groups, 1);

	*groups = (struct port_groups){ .node_count = node_count,
					.table = g_new0(struct group_table *, node_count + 1),
					.top = top,
					.class_count = 1,
					.class_of = g_new0(uint16_t, top + 1) };
	shared_init(groups, destroy_groups);
	return groups;
}

static struct port_groups *own_groups(struct routes *routes)
{
	struct port_groups *old = routes->groups;

	if (old && shared_is_sole(old) && old->node_count == routes->node_count &&
	    old->top == routes->top)
		return old;
	struct port_groups *groups = routes->groups =
		port_groups_new(routes->node_count, routes->top);

	if (!old)
		return groups;
	for (node_id node = 0; node < MIN(old->node_count, groups->node_count); node++)
		if (old->table[node])
			groups->table[node] = shared_hold(old->table[node]);
	groups->class_count = old->class_count;
	memcpy(groups->class_of, old->class_of,
	       (MIN(old->top, groups->top) + 1) * sizeof(uint16_t));
	shared_release(old);
	return groups;
}

static void copy_entries(struct group_table *table, const struct routes *routes, node_id node)
{
	const struct group_table *old = routes_group_table(routes, node);

	if (table->by_lid)
		for (lid_t lid = 1; lid < table->entry_count; lid++)
			table->entries[lid] = routes_group_of(routes, node, lid);
	else
		memcpy(table->entries, old->entries, old->entry_count * sizeof(uint16_t));
}

/* A switch's table, ready to change, with room for any port and, if `by_lid`, for any LID. */
static struct group_table *own_table(struct routes *routes, node_id node, bool by_lid)
{
	struct group_table **place = &own_groups(routes)->table[node], *old = *place;

	if (old && shared_is_sole(old) && old->words == PORT_SET_WORDS &&
	    (!by_lid || (old->by_lid && old->top_lid == routes->top)))
		return old;
	by_lid |= old && old->by_lid;
	unsigned entries = old ? old->entry_count : 0;
	struct group_table *table = group_table_new(old ? old->top : 0, PORT_SET_WORDS,
						    by_lid ? routes->top + 1 : entries,
						    old && !by_lid ? old->top_lid : routes->top);

	table->by_lid = by_lid;
	for (unsigned group = 1; group <= table->top; group++) {
		struct port_set ports = group_table_ports(old, group);

		group_table_put(table, group, &ports);
	}
	if (old)
		copy_entries(table, routes, node);
	shared_release(old);
	return *place = table;
}

void routes_set_group(struct routes *routes, node_id node, unsigned group,
		      const struct port_set *ports)
{
	struct port_set old = routes_group(routes, node, group);

	if (port_set_equals(&old, ports))
		return;
	struct group_table *table = own_table(routes, node, false);

	if (group > table->top) {
		table->ports = g_realloc_n(table->ports, group + 1, sizeof(*ports));
		memset(table->ports + (table->top + 1UL) * PORT_SET_WORDS, 0,
		       (group - table->top) * sizeof(*ports));
		table->top = group;
	}
	group_table_put(table, group, ports);
}

void routes_set_group_of(struct routes *routes, node_id node, lid_t lid, unsigned group)
{
	if (routes_group_of(routes, node, lid) != group)
		own_table(routes, node, true)->entries[lid] = group;
}

void routes_alias_group(struct routes *routes, lid_t lid, lid_t other)
{
	if (!routes->groups)
		return;
	struct port_groups *groups = own_groups(routes);

	groups->class_of[lid] = groups->class_of[other];
	for (node_id node = 0; node < groups->node_count; node++) {
		const struct group_table *table = groups->table[node];

		if (table && (table->by_lid || other > table->top_lid))
			routes_set_group_of(routes, node, lid,
					    routes_group_of(routes, node, other));
	}
}

void routes_drop_groups(struct routes *routes, node_id node)
{
	if (routes_group_table(routes, node))
		g_clear_pointer(&own_groups(routes)->table[node], shared_release);
}

unsigned routes_next_group_difference(const struct routes *a, const struct routes *b, node_id node,
				      unsigned group)
{
	const struct group_table *x = routes_group_table(a, node), *y = routes_group_table(b, node);
	unsigned top = MAX(routes_group_top(a, node), routes_group_top(b, node));

	for (; x != y && group <= top; group++) {
		struct port_set one = group_table_ports(x, group),
				two = group_table_ports(y, group);

		if (!port_set_equals(&one, &two))
			return group;
	}
	return NO_GROUP;
}

/* The first LID from `lid` on whose entries could differ, although the tables are alike. */
static lid_t next_reclassed(const struct routes *a, const struct routes *b, lid_t lid)
{
	enum { STEP = 128 };
	const uint16_t *x = a->groups->class_of, *y = b->groups->class_of;
	lid_t end = MIN(MIN(a->top, a->groups->top), MIN(b->top, b->groups->top)) + 1;

	if (x == y)
		return MAX(lid, end);
	while (lid + STEP <= end && !memcmp(x + lid, y + lid, STEP * sizeof(*x)))
		lid += STEP;
	while (lid < end && x[lid] == y[lid])
		lid++;
	return lid;
}

/* Whether a LID that is in the same class for both has the same group in both. */
static bool have_same_entries(const struct group_table *x, const struct group_table *y,
			      const struct routes *a, const struct routes *b)
{
	if (x == y || !x || !y)
		return x == y;
	unsigned classes = MIN(a->groups->class_count, b->groups->class_count);

	return !x->by_lid && !y->by_lid && x->top_lid == y->top_lid &&
	       classes <= MIN(x->entry_count, y->entry_count) &&
	       !memcmp(x->entries, y->entries, classes * sizeof(*x->entries));
}

lid_t routes_next_group_of_difference(const struct routes *a, const struct routes *b, node_id node,
				      lid_t lid, lid_t end)
{
	const struct group_table *x = routes_group_table(a, node), *y = routes_group_table(b, node);
	bool alike = have_same_entries(x, y, a, b);

	for (; (x || y) && lid < end; lid++) {
		if (alike)
			lid = next_reclassed(a, b, lid);
		if (lid < end && routes_group_of(a, node, lid) != routes_group_of(b, node, lid))
			return lid;
	}
	return end;
}
