#include "sm/route/repair/detours.h"

#include <glib.h>

enum { DETOURS_MAX = 16, STEPS_MAX = 128 };

struct detour {
	unsigned count;
	struct step {
		uint32_t at;
		uint8_t from, to;
	} steps[STEPS_MAX];
};

struct detours {
	const struct graph *graph;
	const bool *usable;
	unsigned count;
	struct detour known[DETOURS_MAX]; /* the fewest steps first, for the fewest writes */
};

struct detours *detours_new(const struct graph *graph, const bool *usable)
{
	struct detours *detours = g_new(struct detours, 1);

	detours->graph = graph;
	detours->usable = usable;
	detours->count = 0;
	return detours;
}

void detours_note(struct detours *detours, const uint8_t *before, const uint8_t *after)
{
	struct detour detour = { 0 };
	unsigned place = detours->count;

	if (detours->count == DETOURS_MAX)
		return;
	for (uint32_t u = 0; u < detours->graph->count; u++) {
		if (before[u] == after[u])
			continue;
		if (detour.count == STEPS_MAX ||
		    graph_channel(detours->graph, u, after[u]) == NO_CHANNEL)
			return;
		detour.steps[detour.count++] = (struct step){ u, before[u], after[u] };
	}
	for (detours->count++; place && detours->known[place - 1].count > detour.count; place--)
		detours->known[place] = detours->known[place - 1];
	detours->known[place] = detour;
}

static bool arrives(const struct detours *detours, const struct tree *tree, uint32_t u)
{
	for (unsigned hops = 0; u != tree->root; hops++) {
		port_id c = graph_channel(tree->graph, u, tree->next[u]);

		if (c == NO_CHANNEL || !detours->usable[c] || hops == tree->graph->count)
			return false;
		u = tree->graph->to[c];
	}
	return true;
}

static bool starts_from(const struct detours *detours, const struct tree *tree,
			const struct detour *detour)
{
	for (const struct step *step = detour->steps; step < detour->steps + detour->count; step++)
		if (tree->next[step->at] != step->from || arrives(detours, tree, step->at))
			return false;
	return true;
}

static bool take_turns_at(const struct tree *tree, uint32_t u)
{
	const struct graph *graph = tree->graph;
	port_id exit = tree_exit(tree, u);

	for (port_id c = graph->vertex[u].first; c < graph->vertex[u].end; c++)
		if (tree->next[graph->to[c]] == graph->far_number[c] &&
		    !ranks_take(tree->ranks, graph->reverse[c], exit))
			return false;
	return ranks_take(tree->ranks, exit, tree_exit(tree, graph->to[exit]));
}

static bool follow(const struct detours *detours, const struct tree *tree,
		   const struct detour *detour, const uint32_t *wounded, uint32_t wounded_count)
{
	bool sound = true;

	for (unsigned i = 0; i < detour->count; i++)
		tree->next[detour->steps[i].at] = detour->steps[i].to;
	for (uint32_t i = 0; sound && i < wounded_count; i++)
		sound = arrives(detours, tree, wounded[i]);
	for (unsigned i = 0; sound && i < detour->count; i++)
		sound = arrives(detours, tree, detour->steps[i].at);
	for (unsigned i = 0; sound && i < detour->count; i++)
		sound = take_turns_at(tree, detour->steps[i].at);
	for (unsigned i = 0; !sound && i < detour->count; i++)
		tree->next[detour->steps[i].at] = detour->steps[i].from;
	return sound;
}

bool detours_repeat(const struct detours *detours, const struct tree *tree, const uint32_t *wounded,
		    uint32_t wounded_count)
{
	for (unsigned i = 0; i < detours->count; i++)
		if (starts_from(detours, tree, &detours->known[i]) &&
		    follow(detours, tree, &detours->known[i], wounded, wounded_count))
			return true;
	return false;
}
