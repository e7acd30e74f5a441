#include "sm/route/adaptive/layout.h"

#include <glib.h>
#include <stdlib.h>

#include "ib/base/parallel.h"

#define NONE UINT32_MAX

struct group {
	struct port_set ports;
	uint32_t pod; /* of its classes */
	uint32_t lids;
	uint16_t number;
};

struct job {
	const struct choice_order *order;
	const struct choices *choices;
	const uint8_t **rows;
	uint32_t *home; /* by class */
	lid_t *known_lid; /* by class: one that tells what group it has now */
	struct port_groups *result;
};

/* One switch's. */
struct layout {
	const struct job *job;
	uint32_t at;
	unsigned room, class_count;
	struct group *groups;
	uint32_t count;
	uint32_t *group_of; /* by class */
	uint32_t *slots, slot_mask; /* a hash table of the groups */
};

static uint32_t find_group(struct layout *layout, const struct port_set *ports, uint32_t pod)
{
	uint64_t hash = pod;

	for (unsigned w = 0; w < PORT_SET_WORDS; w++)
		hash = (hash ^ ports->word[w] ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
	for (hash >>= 32;; hash++) {
		uint32_t *slot = &layout->slots[hash & layout->slot_mask];

		if (*slot == NONE) {
			layout->groups[ *slot = layout->count++] =
				(struct group){ .ports = *ports, .pod = pod };
			return *slot;
		}
		if (layout->groups[*slot].pod == pod &&
		    port_set_equals(&layout->groups[*slot].ports, ports))
			return *slot;
	}
}

/* Neighbouring classes mostly have the same ports, which are then read once. */
static void gather_band(struct layout *layout, unsigned band, const uint32_t *pods)
{
	const struct job *job = layout->job;
	const struct choices *choices = job->choices;
	const uint64_t *used = choices_used(choices, band);
	uint64_t grouped = choices->grouped[(size_t)band * choices->graph->count + layout->at];
	uint64_t changes = ~(grouped << 1);
	struct port_set ports = { 0 };
	uint32_t group = NONE;

	for_each_hop(choices, layout->at, h)
		changes |= used[h] ^ used[h] << 1;
	for (; grouped; grouped &= grouped - 1) {
		unsigned bit = __builtin_ctzll(grouped), class_id = band * BAND + bit;
		uint32_t pod = pods ? pods[job->home[class_id]] : 0;

		if (changes >> bit & 1) {
			ports = (struct port_set){ 0 };
			for_each_hop(choices, layout->at, h)
				if (used[h] >> bit & 1)
					port_set_add(&ports, choices->hops[h].number);
		}
		if (changes >> bit & 1 || pod != layout->groups[group].pod)
			group = find_group(layout, &ports, pod);
		layout->group_of[class_id] = group;
		layout->groups[group].lids += class_size(job->order->classes, class_id);
	}
}

static void gather(struct layout *layout, const uint32_t *pods)
{
	layout->count = 0;
	memset(layout->slots, 0xff, (layout->slot_mask + 1UL) * sizeof(*layout->slots));
	memset(layout->group_of, 0xff, layout->class_count * sizeof(*layout->group_of));
	for (unsigned band = 0; band < layout->job->choices->bands; band++)
		gather_band(layout, band, pods);
}

static int by_worth(const void *left, const void *right, void *context)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	const struct group *groups = context;
	uint32_t x = groups[a].lids * (port_set_count(&groups[a].ports) - 1);
	uint32_t y = groups[b].lids * (port_set_count(&groups[b].ports) - 1);

	return x != y ? (x > y ? -1 : 1) : (a > b) - (a < b);
}

/* Of the groups that stay, the largest that holds a class's static ports and no other new one. */
static uint32_t find_substitute(const struct layout *layout, const uint32_t *kept,
				unsigned class_id)
{
	const struct port_set *allowed = &layout->groups[layout->group_of[class_id]].ports;
	struct port_set needed = class_static_ports(layout->job->order->classes, class_id,
						    layout->job->rows[layout->at]);
	uint32_t best = NONE, most = 0;

	for (const uint32_t *group = kept; group < kept + layout->room; group++) {
		const struct port_set *ports = &layout->groups[*group].ports;

		if (port_set_covers(allowed, ports) && port_set_covers(ports, &needed) &&
		    port_set_count(ports) > most) {
			most = port_set_count(ports);
			best = *group;
		}
	}
	return best;
}

/* Groups that do not stay are left with no LIDs. */
static void fit_room(struct layout *layout)
{
	g_autofree uint32_t *order = numbers_in_order(layout->count);

	qsort_r(order, layout->count, sizeof(*order), by_worth, layout->groups);
	for (uint32_t i = layout->room; i < layout->count; i++)
		layout->groups[order[i]].lids = 0;
	for (unsigned class_id = 1; class_id < layout->class_count; class_id++)
		if (layout->group_of[class_id] != NONE &&
		    !layout->groups[layout->group_of[class_id]].lids)
			layout->group_of[class_id] = find_substitute(layout, order, class_id);
}

/* A number goes to the largest group that has a class which uses it now. */
static void keep_numbers(struct layout *layout, uint32_t *owner)
{
	const struct job *job = layout->job;
	node_id node = job->choices->graph->vertex[layout->at].node;

	for (unsigned class_id = 1; class_id < layout->class_count; class_id++) {
		uint32_t group = layout->group_of[class_id];

		if (group == NONE || layout->groups[group].number)
			continue;
		unsigned number = routes_group_of(job->order->have, node, job->known_lid[class_id]);

		if (!number || number > layout->room ||
		    (owner[number] != NONE &&
		     layout->groups[owner[number]].lids >= layout->groups[group].lids))
			continue;
		if (owner[number] != NONE)
			layout->groups[owner[number]].number = NO_GROUP;
		layout->groups[owner[number] = group].number = number;
	}
}

/* Numbers that the switch has no use for come first: those can be filled at any time. */
static unsigned give_numbers(struct layout *layout)
{
	const struct job *job = layout->job;
	const struct group_table *old =
		job->order->have ?
			routes_group_table(job->order->have,
					   job->choices->graph->vertex[layout->at].node) :
			NULL;
	g_autofree uint32_t *owner = numbers_new(layout->room + 1, NONE);
	unsigned top = 0, next = 0;

	if (old)
		keep_numbers(layout, owner);
	for (struct group *group = layout->groups; group < layout->groups + layout->count;
	     group++) {
		while (group->lids && !group->number) {
			unsigned number = next % layout->room + 1;
			struct port_set now = group_table_ports(old, number);

			if (owner[number] == NONE &&
			    (next >= layout->room || port_set_is_empty(&now)))
				owner[group->number = number] = group - layout->groups;
			next++;
		}
		top = MAX(top, group->number);
	}
	return top;
}

static struct group_table *make_table(struct layout *layout)
{
	const struct vertex *vertex = &layout->job->choices->graph->vertex[layout->at];
	struct group_table *table =
		group_table_new(give_numbers(layout), vertex->ports / 64 + 1, layout->class_count,
				layout->job->order->room[vertex->node].top_lid);

	for (const struct group *group = layout->groups; group < layout->groups + layout->count;
	     group++)
		if (group->number)
			group_table_put(table, group->number, &group->ports);
	for (unsigned class_id = 1; class_id < layout->class_count; class_id++)
		if (layout->group_of[class_id] != NONE)
			table->entries[class_id] =
				layout->groups[layout->group_of[class_id]].number;
	return table;
}

static void lay_out_band(void *context, unsigned band, unsigned worker G_GNUC_UNUSED)
{
	const struct job *job = context;
	const struct graph *graph = job->choices->graph;
	unsigned classes = job->order->classes->count, slot_count = 2U << g_bit_storage(classes);
	g_autofree struct group *groups = g_new0(struct group, classes);
	g_autofree uint32_t *group_of = g_new(uint32_t, classes);
	g_autofree uint32_t *slots = g_new(uint32_t, slot_count);

	for (uint32_t u = band * BAND; u < band_end(band, graph->count); u++) {
		node_id node = graph->vertex[u].node;
		struct layout layout = {
			job,	  u,	  MIN(job->order->room[node].groups, GROUPS_MAX),
			classes,  groups, 0,
			group_of, slots,  slot_count - 1
		};

		gather(&layout, job->order->levels ?
					job->order->levels->pod[job->order->levels->level[u]] :
					NULL);
		if (layout.count > layout.room && job->order->levels)
			gather(&layout, NULL);
		if (layout.count > layout.room)
			fit_room(&layout);
		if (layout.count)
			job->result->table[node] = make_table(&layout);
	}
}

/* A host that has just booted has no group yet, though its neighbours have. */
static lid_t find_known_lid(const struct job *job, unsigned class_id)
{
	node_id home = job->choices->graph->vertex[job->home[class_id]].node;
	lid_t known = class_first_lid(job->order->classes, class_id);

	for_each_lid_of(job->order->classes, class_id, lid) {
		if (routes_class_of(job->order->have, *lid))
			return *lid;
		if (routes_port(job->order->have, home, known) == NO_ROUTE)
			known = *lid;
	}
	return known;
}

struct port_groups *layout_groups(const struct choice_order *order, const struct choices *choices)
{
	const struct graph *graph = choices->graph;
	const struct classes *classes = order->classes;
	g_autofree const uint8_t **rows = graph_rows(graph, order->routes);
	g_autofree uint32_t *home = numbers_new(classes->count, 0);
	g_autofree lid_t *known_lid = g_new0(lid_t, classes->count);
	struct job job = {
		order, choices,	  rows,
		home,  known_lid, classes_new_groups(classes, order->routes->node_count)
	};

	for (unsigned class_id = 1; class_id < classes->count; class_id++) {
		home[class_id] = graph_target(graph, class_first_lid(classes, class_id))->root;
		if (order->have)
			known_lid[class_id] = find_known_lid(&job, class_id);
	}
	parallel_for(order->threads, band_count(graph->count), lay_out_band, &job);
	for (uint32_t u = 0; u < graph->count; u++)
		if (job.result->table[graph->vertex[u].node])
			return job.result;
	shared_release(job.result);
	return NULL;
}
