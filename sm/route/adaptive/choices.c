#include "sm/route/adaptive/choices.h"

#include <glib.h>

#include "ib/base/parallel.h"
#include "ib/base/vectors.h"

enum { RECENT_TABLES = 32 };

/* Each word has a bit for each class of the band. */
struct band {
	const struct choices *choices;
	const struct choice_order *order;
	unsigned first, count;
	/* By hop. */
	uint64_t *fixed, *wanted, *misfit, *used;
	/* By switch. */
	uint64_t *measured, *near, *fed, *reached, *first_hop_only, *grouped;
	uint64_t *uneven; /* static paths of several lengths */
	GArray *steps; /* nearest first */
	uint64_t tangled;
	bool refused;
};

struct job {
	struct choices *choices;
	const struct choice_order *order;
	const uint8_t **rows;
	bool obey;
};

/* Sets a word for each port. */
static void read_table(const struct band *band, const uint8_t *row, unsigned ports,
		       uint64_t *by_port)
{
	static const uint8_t none[BAND];
	uint8_t seen[NO_ROUTE + 1][BAND];

	memset(seen, 0, (ports + 1UL) * sizeof(*seen));
	for (unsigned i = 0, count = band->count; i < count; i++) {
#pragma GCC unroll 4
		for_each_lid_of(band->order->classes, band->first + i, lid)
			seen[row[*lid]][i] = 1;
	}
	for (unsigned port = 1; port <= ports; port++)
		by_port[port] = unequal_bytes(seen[port], none);
}

/* In a regular fabric, a switch's entries for a band are mostly those of a recent one. Two
 * levels may take turns. */
static void read_tables(struct band *band, const uint8_t **rows)
{
	const struct choices *choices = band->choices;
	const struct classes *classes = band->order->classes;
	const uint8_t *recent[RECENT_TABLES] = { NULL };
	uint64_t by_port[RECENT_TABLES][NO_ROUTE + 1];
	lid_t low = classes->top, high = 0;

	for (uint32_t i = classes->first[band->first];
	     i < classes->first[band->first + band->count]; i++) {
		low = MIN(low, classes->lids[i]);
		high = MAX(high, classes->lids[i]);
	}
	for (uint32_t u = 0, misses = 0, slots[2] = { 0 }; high && u < choices->graph->count; u++) {
		unsigned slot = slots[u % 2], tries = 0;

		while (tries < RECENT_TABLES &&
		       (!recent[slot] ||
			memcmp(rows[u] + low, recent[slot] + low, high - low + 1) != 0)) {
			slot = (slot + 1) % RECENT_TABLES;
			tries++;
		}
		if (tries == RECENT_TABLES) {
			recent[slot = misses++ % RECENT_TABLES] = rows[u];
			read_table(band, rows[u], choices->graph->radix, by_port[slot]);
		}
		slots[u % 2] = slot;
		for_each_hop(choices, u, h)
			band->fixed[h] = by_port[slot][choices->hops[h].number];
	}
}

/* The classes whose longest static path from `u` is now known. It wants the neighbours
 * that were measured first. */
static uint64_t measure_switch(struct band *band, uint32_t u)
{
	const struct hop *hops = band->choices->hops;
	uint64_t some = 0, unknown = 0, near = 0;

	for_each_hop(band->choices, u, h) {
		uint64_t measured = band->measured[hops[h].to];
		uint64_t open = hops[h].routable ? measured : 0;

		band->wanted[h] |= open & ~band->near[u] & ~band->measured[u];
		near |= open;
		some |= band->fixed[h] & measured;
		unknown |= band->fixed[h] & ~measured;
	}
	band->near[u] |= near;
	band->uneven[u] |= some & unknown;
	return some & ~unknown & ~band->measured[u];
}

/* Where the static paths of a class's LIDs run in a circle together, it is never measured. */
static void measure(struct band *band)
{
	const struct graph *graph = band->choices->graph;
	uint64_t all = 0;

	for (unsigned i = 0; i < band->count; i++) {
		lid_t lid = class_first_lid(band->order->classes, band->first + i);

		if (!lid)
			continue;
		band->measured[graph_target(graph, lid)->root] |= UINT64_C(1) << i;
		all |= UINT64_C(1) << i;
	}
	for (unsigned done = 0;;) {
		for (uint32_t u = 0; u < graph->count; u++) {
			struct step step = { u, band->measured[u] == all ?
							0 :
							measure_switch(band, u) };

			if (step.classes)
				g_array_append_val(band->steps, step);
		}
		if (done == band->steps->len)
			return;
		for (; done < band->steps->len; done++) {
			struct step step = g_array_index(band->steps, struct step, done);

			band->measured[step.at] |= step.classes;
		}
	}
}

/* The turns from each hop into the far switch's static ports. */
static void find_misfits(struct band *band)
{
	const struct choices *choices = band->choices;
	uint64_t lower[PORT_NUMBER_MAX + 1] = { 0 };

	for (uint32_t v = 0; v < choices->graph->count; v++) {
		for_each_hop(choices, v, h)
			lower[h - choices->first[v] + 1] =
				lower[h - choices->first[v]] | band->fixed[h];
		for_each_hop(choices, v, e)
			band->misfit[choices->entries[e]] =
				lower[choices->hops[choices->entries[e]].lower_exits];
	}
	for (uint32_t u = 0; band->order->routes->lanes && u < choices->graph->count; u++)
		for_each_hop(choices, u, h)
			if (choices->hops[h].split)
				band->first_hop_only[u] |= band->fixed[h] & band->misfit[h];
}

static uint64_t find_eligible(const struct band *band, uint32_t u)
{
	const struct classes *classes = band->order->classes;
	struct group_room room = band->order->room[band->choices->graph->vertex[u].node];
	uint64_t eligible = 0;

	if (!room.groups || room.top_lid >= classes->top)
		return room.groups ? UINT64_MAX : 0;
	for (unsigned i = 0; i < band->count; i++)
		eligible |= (uint64_t)(class_first_lid(classes, band->first + i) <= room.top_lid)
			    << i;
	return eligible;
}

/* The classes for which another switch may wait for this hop's buffer. */
static inline uint64_t bound_on(const struct band *band, uint32_t h)
{
	const struct hop *hop = &band->choices->hops[h];

	return hop->split ? band->fed[band->choices->graph->from[hop->channel]] : UINT64_MAX;
}

/* By hop out of a switch: the classes that it must not take, whatever comes after its far end. */
static void find_barred(const struct band *band, uint32_t u, uint64_t *barred)
{
	const struct choices *choices = band->choices;
	uint32_t first = choices->first[u], count = choices->first[u + 1] - first;
	uint64_t higher[PORT_NUMBER_MAX + 1];

	higher[count] = 0;
	for (uint32_t i = count; i--;) {
		uint32_t entry = choices->entries[first + i];

		higher[i] = higher[i + 1] | (band->used[entry] & bound_on(band, entry));
	}
	for_each_hop(choices, u, h)
		barred[h - first] = higher[choices->hops[h].lower_entries] |
				    (band->misfit[h] & bound_on(band, h)) |
				    band->first_hop_only[choices->hops[h].to];
}

/* All that may come into the switch for these classes is settled already. */
static void choose_at(struct band *band, struct step step, bool obey)
{
	const struct choices *choices = band->choices;
	uint32_t u = step.at, first = choices->first[u];
	uint64_t barred[PORT_NUMBER_MAX], once = 0, twice = 0, wished = 0, wished_twice = 0;
	uint64_t open = step.classes & band->reached[u] & find_eligible(band, u), hindered = 0;

	if (obey && open)
		find_barred(band, u, barred);
	else
		memset(barred, 0, (choices->first[u + 1] - first) * sizeof(*barred));
	for_each_hop(choices, u, h) {
		uint64_t wish = band->wanted[h] | band->fixed[h], way = wish & ~barred[h - first];

		open &= choices->hops[h].routable ? UINT64_MAX : ~band->fixed[h];
		hindered |= band->fixed[h] & barred[h - first];
		twice |= once & way;
		once |= way;
		wished_twice |= wished & wish;
		wished |= wish;
	}
	uint64_t grouped = open & twice & ~hindered;

	band->grouped[u] |= grouped;
	band->tangled |= open & (hindered | band->uneven[u]);
	for_each_hop(choices, u, h) {
		band->refused |= (open & wished_twice & barred[h - first] &
				  (band->wanted[h] | band->fixed[h])) != 0;
		band->used[h] |= grouped & band->wanted[h] & ~barred[h - first];
		band->fed[choices->hops[h].to] |= band->used[h];
		band->reached[choices->hops[h].to] |= band->used[h] & band->reached[u];
	}
}

/* Farthest first, and only where the packets of hosts come by. */
static void choose(struct band *band, bool obey)
{
	const struct choices *choices = band->choices;

	for (uint32_t u = 0; u < choices->graph->count; u++)
		band->reached[u] = choices->graph->vertex[u].hosts ? UINT64_MAX : 0;
	for (uint32_t u = 0; u < choices->graph->count; u++) {
		for_each_hop(choices, u, h) {
			band->fed[choices->hops[h].to] |= band->used[h] = band->fixed[h];
			if (choices->graph->vertex[u].hosts)
				band->tangled |= band->fixed[h] & ~band->measured[u];
		}
	}
	for (unsigned i = band->steps->len; i--;)
		choose_at(band, g_array_index(band->steps, struct step, i), obey);
}

WIDE_VECTORS static void work_band(void *context, unsigned item, unsigned worker G_GNUC_UNUSED)
{
	const struct job *job = context;
	struct choices *choices = job->choices;
	size_t hops = choices->hop_count, switches = choices->graph->count;
	g_autofree uint64_t *by_hop = g_new0(uint64_t, 3 * hops + 1);
	g_autofree uint64_t *by_switch = g_new0(uint64_t, 6 * switches + 1);
	GArray *steps = choices->steps[item] = g_array_new(false, false, sizeof(struct step));
	struct band band = { choices,
			     job->order,
			     .first = item * BAND,
			     .count = band_end(item, job->order->classes->count) - item * BAND,
			     .fixed = choices->fixed ? choices->fixed + item * hops : by_hop,
			     .wanted = by_hop + hops,
			     .misfit = by_hop + 2 * hops,
			     .used = choices->used + item * hops,
			     .measured = by_switch,
			     .near = by_switch + switches,
			     .fed = by_switch + 2 * switches,
			     .reached = by_switch + 3 * switches,
			     .first_hop_only = by_switch + 4 * switches,
			     .grouped = choices->grouped + item * switches,
			     .uneven = by_switch + 5 * switches,
			     .steps = steps };

	read_tables(&band, job->rows);
	measure(&band);
	find_misfits(&band);
	choose(&band, job->obey);
	choices->tangled[item] = band.tangled;
	if (band.refused)
		choices->refused = true;
}

/* Few, and mostly in order already. */
static void sort_by_rank(port_id *channels, unsigned count, const uint64_t *rank)
{
	for (unsigned i = 1; i < count; i++) {
		port_id moved = channels[i];
		unsigned at = i;

		for (; at && rank[channels[at - 1]] > rank[moved]; at--)
			channels[at] = channels[at - 1];
		channels[at] = moved;
	}
}

static void list_hops(struct choices *choices, const struct ranks *ranks, uint32_t *hop_of)
{
	const struct graph *graph = choices->graph;
	port_id channels[PORT_NUMBER_MAX];

	for (uint32_t u = 0; u < graph->count; u++) {
		unsigned count = 0;

		for (port_id c = graph->vertex[u].first; c < graph->vertex[u].end; c++)
			if (graph->to[c] < graph->count)
				channels[count++] = c;
		sort_by_rank(channels, count, ranks->rank);
		for (const port_id *c = channels; c < channels + count; c++)
			choices->hops[hop_of[*c] = choices->hop_count++] =
				(struct hop){ *c, graph->to[*c], graph->number[*c],
					      graph->routable[*c],
					      .split = lanes_split(ranks->lanes, *c) };
		choices->first[u + 1] = choices->hop_count;
	}
}

static void list_entries(struct choices *choices, uint32_t u, const uint64_t *rank,
			 const uint32_t *hop_of)
{
	struct hop *exits = &choices->hops[choices->first[u]];
	unsigned count = choices->first[u + 1] - choices->first[u], in = 0, out = 0;
	port_id channels[PORT_NUMBER_MAX];

	for (unsigned i = 0; i < count; i++)
		channels[i] = choices->graph->reverse[exits[i].channel];
	sort_by_rank(channels, count, rank);
	while (in < count || out < count) {
		if (in == count ||
		    (out < count && rank[exits[out].channel] <= rank[channels[in]])) {
			exits[out++].lower_entries = in;
		} else {
			choices->hops[hop_of[channels[in]]].lower_exits = out;
			choices->entries[choices->first[u] + in] = hop_of[channels[in]];
			in++;
		}
	}
}

struct choices *choices_new(const struct choice_order *order, const struct ranks *ranks, bool obey)
{
	const struct graph *graph = ranks->graph;
	struct choices *choices = g_new(struct choices, 1);
	g_autofree uint32_t *hop_of = g_new(uint32_t, graph->fabric->port_count + 1);
	g_autofree const uint8_t **rows = graph_rows(graph, order->routes);

	*choices = (struct choices){ graph, g_new0(uint32_t, graph->count + 1),
				     g_new(struct hop, graph->fabric->port_count + 1),
				     .bands = band_count(order->classes->count) };
	list_hops(choices, ranks, hop_of);
	choices->entries = g_new(uint32_t, choices->hop_count + 1);
	for (uint32_t u = 0; u < graph->count; u++)
		list_entries(choices, u, ranks->rank, hop_of);
	choices->used = g_new(uint64_t, (size_t)choices->bands * choices->hop_count + 1);
	choices->grouped = g_new0(uint64_t, (size_t)choices->bands * graph->count + 1);
	if (order->balances)
		choices->fixed = g_new0(uint64_t, (size_t)choices->bands * choices->hop_count + 1);
	choices->steps = g_new(GArray *, choices->bands);
	choices->tangled = g_new(uint64_t, choices->bands);
	parallel_for(order->threads, choices->bands, work_band,
		     &(struct job){ choices, order, rows, obey });
	return choices;
}

void choices_free(struct choices *choices)
{
	for (unsigned band = 0; band < choices->bands; band++)
		g_array_unref(choices->steps[band]);
	g_free(choices->steps);
	g_free(choices->tangled);
	g_free(choices->fixed);
	g_free(choices->allowed);
	g_free(choices->may_group);
	g_free(choices->first);
	g_free(choices->hops);
	g_free(choices->entries);
	g_free(choices->used);
	g_free(choices->grouped);
	g_free(choices);
}

struct wish {
	struct turn turn;
	uint32_t classes;
	uint64_t place; /* by GUIDs and port numbers, which ranks and discovery do not change */
};

static int by_use(const void *left, const void *right)
{
	const struct wish *a = left, *b = right;

	if (a->classes != b->classes)
		return a->classes > b->classes ? -1 : 1;
	return (a->place > b->place) - (a->place < b->place);
}

void choices_take_turns(const struct choices *choices, struct ranks *ranks)
{
	g_autoptr(GArray) wishes = g_array_new(false, false, sizeof(struct wish));

	for (uint32_t a = 0; a < choices->hop_count; a++) {
		const struct hop *in = &choices->hops[a];

		for_each_hop(choices, in->to, b) {
			const struct hop *out = &choices->hops[b];
			struct wish wish = { { in->channel, out->channel },
					     0,
					     (uint64_t)in->to << 16 |
						     choices->graph->far_number[in->channel] << 8 |
						     out->number };

			if (*ranks_uses(ranks, in->channel, out->channel))
				continue;
			for (unsigned band = 0; band < choices->bands; band++)
				wish.classes +=
					__builtin_popcountll(choices_used(choices, band)[a] &
							     choices_used(choices, band)[b]);
			if (wish.classes)
				g_array_append_val(wishes, wish);
		}
	}
	g_array_sort(wishes, by_use);
	for (unsigned i = 0; i < wishes->len; i++) {
		struct turn turn = g_array_index(wishes, struct wish, i).turn;

		ranks_take(ranks, turn.in, turn.out);
	}
}
