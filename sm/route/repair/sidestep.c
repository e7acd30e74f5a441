/*
 * Most LIDs that a cut breaks are mended by the switch next to it alone. That reads only the tables
 * around that switch and along one path, where regrowing a tree reads an entry of every table.
 * On lanes, the turns that an entry needs reach further than that, so every tree is regrown.
 */
#include <glib.h>

#include "sm/route/repair/repair.h"
#include "sm/route/routers/forest.h"

/* More switches behind the cut should each find a way of their own. */
enum { FOLLOWERS_MAX = 64, TRIES = 4 };

/* A cable may get this much busier than a fresh plan's busiest. */
#define WARM 1.15F

struct sidestep {
	struct repair *repair;
	const struct graph *graph;
	const struct target *target;
	uint32_t at;
	int32_t paths[2]; /* through that switch, by each of the loads */
	unsigned input_count, exit_count;
	port_id inputs[PORT_NUMBER_MAX], exits[PORT_NUMBER_MAX];
};

static port_id exit_of(const struct sidestep *step, uint32_t u)
{
	return graph_channel(step->graph, u, step->repair->rows[u][step->target->lid]);
}

static bool follows(const struct sidestep *step, port_id back)
{
	const struct graph *graph = step->graph;

	return graph->to[back] < graph->count &&
	       step->repair->rows[graph->to[back]][step->target->lid] == graph->far_number[back];
}

/* Lists the channels that packets come in by, and those whose next turn fits. */
static void look_around(struct sidestep *step, const struct ranks *ranks)
{
	const struct graph *graph = step->graph;

	step->input_count = step->exit_count = 0;
	for (port_id c = graph->vertex[step->at].first; c < graph->vertex[step->at].end; c++) {
		if (follows(step, c))
			step->inputs[step->input_count++] = graph->reverse[c];
		else if (graph->routable[c] && ranks_fit(ranks, c, exit_of(step, graph->to[c])))
			step->exits[step->exit_count++] = c;
	}
}

/* False if there are too many switches behind it. */
static bool weigh(struct sidestep *step)
{
	const struct graph *graph = step->graph;
	uint32_t behind[FOLLOWERS_MAX + PORT_NUMBER_MAX], count = 1;

	behind[0] = step->at;
	step->paths[0] = step->paths[1] = 0;
	for (unsigned i = 0; i < step->input_count; i++)
		behind[count++] = graph->from[step->inputs[i]];
	for (uint32_t head = 0; step->target->port && head < count; head++) {
		const struct vertex *vertex = &graph->vertex[behind[head]];

		if (count > FOLLOWERS_MAX)
			return false;
		for (unsigned i = 0; step->repair->loads[i]; i++)
			if (loads_include(step->repair->loads[i], step->target))
				step->paths[i] += loads_senders(step->repair->loads[i], vertex);
		for (port_id c = vertex->first; head && c < vertex->end; c++)
			if (follows(step, c))
				behind[count++] = graph->to[c];
	}
	return true;
}

static uint32_t old_length(const struct sidestep *step)
{
	const struct repair *repair = step->repair;
	const struct graph *old = repair->old->graph;
	uint32_t hops = 0, u = repair->earlier[step->at];

	for (port_id c;
	     (c = graph_channel(old, u, repair->old_rows[u][step->target->lid])) != NO_CHANNEL;
	     u = old->to[c])
		hops++;
	return hops;
}

/* Whether the path by `c` arrives, and is good enough for the paths that would take it. */
static bool suits(const struct sidestep *step, port_id c)
{
	const struct loads *loads = repair_loads(step->repair, step->target);
	float paths = (float)step->paths[loads->with_aggregation];
	uint32_t left = step->paths[0] || step->paths[1] ? old_length(step) : step->graph->count;

	for (; c != NO_CHANNEL && left; left--) {
		uint32_t v = step->graph->to[c];

		if (v == step->at ||
		    (paths && loads_weighted(loads, c) + paths * step->graph->slowness[c] >
				      WARM * loads->threshold))
			return false;
		if (v == step->target->root)
			return true;
		c = exit_of(step, v);
	}
	return false;
}

static port_id take_cheapest(struct sidestep *step)
{
	const float *price = repair_loads(step->repair, step->target)->price;
	unsigned best = 0;

	for (unsigned i = 1; i < step->exit_count; i++)
		if (price[step->exits[i]] < price[step->exits[best]])
			best = i;
	port_id c = step->exits[best];

	step->exits[best] = step->exits[--step->exit_count];
	return c;
}

static port_id choose(struct sidestep *step, const struct ranks *ranks)
{
	for (unsigned tries = 0; tries < TRIES && step->exit_count;) {
		port_id c = take_cheapest(step);
		unsigned fitting = 0;

		while (fitting < step->input_count && ranks_fit(ranks, step->inputs[fitting], c))
			fitting++;
		if (fitting < step->input_count)
			continue;
		if (suits(step, c))
			return c;
		tries++;
	}
	return NO_CHANNEL;
}

static void shift_loads(const struct sidestep *step, const struct graph *graph,
			const uint8_t **rows, uint32_t from, int sign)
{
	for (unsigned i = 0; step->repair->loads[i]; i++)
		if (step->paths[i])
			loads_follow(step->repair->loads[i], graph, rows, from, step->target->lid,
				     sign * step->paths[i]);
}

bool repair_sidestep(struct repair *repair, lid_t lid)
{
	struct ranks *ranks = repair->candidate->ranks;
	const struct target *siblings[SIBLINGS_MAX];
	struct sidestep step;

	if (repair->state[lid] != LID_WOUNDED || repair->sole_wound[lid] == NO_SWITCH ||
	    repair->stage >= STAGE_EVICTING || ranks->lanes)
		return false;
	step.repair = repair;
	step.graph = repair->graph;
	step.target = graph_target(repair->graph, lid);
	step.at = repair->sole_wound[lid];
	/* A port's other LIDs must be kept clear of, which only regrowing does. */
	if (target_siblings(step.graph, step.target, siblings))
		return false;
	look_around(&step, ranks);
	if (!weigh(&step))
		return false;
	shift_loads(&step, repair->old->graph, repair->old_rows, repair->earlier[step.at], -1);
	port_id c = choose(&step, ranks);

	if (c == NO_CHANNEL) {
		shift_loads(&step, repair->old->graph, repair->old_rows, repair->earlier[step.at],
			    1);
		return false;
	}
	ranks_take(ranks, c, exit_of(&step, step.graph->to[c]));
	for (unsigned i = 0; i < step.input_count; i++)
		ranks_take(ranks, step.inputs[i], c);
	repair_set(repair, step.at, lid, step.graph->number[c]);
	shift_loads(&step, step.graph, repair->rows, step.at, 1);
	repair->mended[lid] = true;
	repair->state[lid] = LID_SOUND;
	return true;
}
