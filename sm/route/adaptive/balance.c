#include "sm/route/adaptive/balance.h"

#include <math.h>

#include "ib/base/parallel.h"

enum { PASSES_MIN = 4, PASSES_MAX = 24, PASSES_TO_HALF_GAIN = 8 };

#define VISITS_PER_PLAN 1e8
/* A switch is thin if it has no more than this share of the cables that another of its level has.
 */
#define THIN 0.875F
/* Loads are added up as integers, so that the order makes no difference. */
#define LOAD_UNIT 1024.0F

struct balancer {
	struct choices *choices;
	const struct choice_order *order;
	float slack;
	float *price; /* by hop */
	uint32_t *draw; /* by hop */
	uint64_t *loads; /* by worker and hop */
};

/* One band's. */
struct spread {
	const struct balancer *balancer;
	const uint64_t *allowed, *fixed;
	uint64_t *used, *grouped, *loads;
	uint32_t draw[BAND];
	float size[BAND];
	/* By switch and class. */
	float (*cost)[BAND], (*flow)[BAND], (*ports)[BAND];
};

#define for_each_bit(bits, bit)                                                                    \
	for (uint64_t left_ = (bits), (bit); left_ && ((bit) = __builtin_ctzll(left_), true);      \
	     left_ &= left_ - 1)

/* The switches ahead have made their choice, and know the mean cost of their ways. */
static void choose(struct spread *spread, struct step step)
{
	const struct balancer *balancer = spread->balancer;
	const struct choices *choices = balancer->choices;
	float *cost = spread->cost[step.at], *ports = spread->ports[step.at], bar[BAND];

	for_each_hop(choices, step.at, h) {
		for_each_bit(spread->fixed[h] & step.classes, bit) {
			cost[bit] += balancer->price[h] + spread->cost[choices->hops[h].to][bit];
			ports[bit]++;
		}
	}
	for_each_bit(step.classes, bit)
		bar[bit] = cost[bit] / ports[bit] + balancer->slack;
	for_each_hop(choices, step.at, h) {
		for_each_bit(spread->allowed[h] & ~spread->fixed[h] & step.classes, bit) {
			float own = balancer->price[h] + spread->cost[choices->hops[h].to][bit];
			uint32_t draw = balancer->draw[h] + spread->draw[bit];

			if (own > bar[bit] + (float)draw / (float)UINT32_MAX)
				continue;
			spread->used[h] |= UINT64_C(1) << bit;
			cost[bit] += own;
			ports[bit]++;
		}
	}
	for_each_bit(step.classes, bit) {
		cost[bit] /= ports[bit];
		if (ports[bit] < 2)
			spread->grouped[step.at] &= ~(UINT64_C(1) << bit);
	}
}

/* Every host sends one path to every LID. */
static void pour(struct spread *spread, struct step step)
{
	const struct choices *choices = spread->balancer->choices;
	float *flow = spread->flow[step.at], hosts = choices->graph->vertex[step.at].hosts;

	for_each_bit(step.classes, bit)
		flow[bit] = (flow[bit] + hosts * spread->size[bit]) / spread->ports[step.at][bit];
	for_each_hop(choices, step.at, h) {
		float load = 0;

		for_each_bit(spread->used[h] & step.classes, bit) {
			spread->flow[choices->hops[h].to][bit] += flow[bit];
			load += flow[bit];
		}
		spread->loads[h] += (uint64_t)(load * LOAD_UNIT);
	}
}

/* Steps of the golden ratio keep the draws of neighbouring classes far apart. */
static uint32_t draw_of_class(const struct graph *graph, const struct classes *classes,
			      unsigned class_id)
{
	enum { STEPS_PER_PORT = 89 };
	const struct target *target = graph_target(graph, class_first_lid(classes, class_id));
	uint32_t steps = target ? target->root : 0;

	if (target && class_size(classes, class_id) == 1)
		steps += STEPS_PER_PORT * target->port + target->offset;
	return steps * UINT32_C(0x9e3779b9);
}

static void spread_band(void *context, unsigned band, unsigned worker)
{
	const struct balancer *balancer = context;
	const struct choices *choices = balancer->choices;
	const struct classes *classes = balancer->order->classes;
	const GArray *steps = choices->steps[band];
	size_t hops = choices->hop_count, switches = choices->graph->count;
	g_autofree float(*rows)[BAND] = g_malloc0_n(3 * switches + 1, sizeof(*rows));
	struct spread spread = { balancer,
				 choices->allowed + band * hops,
				 choices->fixed + band * hops,
				 choices->used + band * hops,
				 choices->grouped + band * switches,
				 balancer->loads + worker * hops,
				 .cost = rows,
				 .flow = rows + switches,
				 .ports = rows + 2 * switches };

	for (unsigned class_id = band * BAND; class_id < band_end(band, classes->count);
	     class_id++) {
		spread.draw[class_id % BAND] = draw_of_class(choices->graph, classes, class_id);
		spread.size[class_id % BAND] = (float)class_size(classes, class_id);
	}
	memcpy(spread.used, spread.fixed, hops * sizeof(uint64_t));
	memcpy(spread.grouped, choices->may_group + band * switches, switches * sizeof(uint64_t));
	for (unsigned i = 0; i < steps->len; i++)
		choose(&spread, g_array_index(steps, struct step, i));
	for (unsigned i = steps->len; i--;)
		pour(&spread, g_array_index(steps, struct step, i));
}

static void raise_prices(struct balancer *balancer, float gain)
{
	const struct choices *choices = balancer->choices;
	size_t hops = choices->hop_count;
	uint64_t *loads = balancer->loads;
	double sum = 0, squares = 0;

	for (size_t i = hops; i < balancer->order->threads * hops; i++)
		loads[i % hops] += loads[i];
	for (size_t h = 0; h < hops; h++) {
		loads[h] = (uint64_t)((double)loads[h] *
				      choices->graph->slowness[choices->hops[h].channel]);
		sum += (double)loads[h];
		squares += (double)loads[h] * (double)loads[h];
	}
	/* The usual load is the one that a path meets on average. */
	for (size_t h = 0; sum && h < hops; h++)
		balancer->price[h] =
			MAX(0, balancer->price[h] +
				       gain * (float)((double)loads[h] * sum / squares - 1));
	memset(loads, 0, balancer->order->threads * hops * sizeof(*loads));
}

void balance_choices(struct choices *choices, const struct choice_order *order, float slack)
{
	const struct graph *graph = choices->graph;
	size_t hops = choices->hop_count;
	g_autofree float *price = g_new0(float, hops + 1);
	g_autofree uint32_t *draw = g_new(uint32_t, hops + 1);
	g_autofree uint64_t *loads = g_new0(uint64_t, order->threads * hops + 1);
	struct balancer balancer = { choices, order, slack, price, draw, loads };
	double affordable = VISITS_PER_PLAN / (double)(hops * order->classes->count + 1);
	unsigned passes = (unsigned)CLAMP(affordable, PASSES_MIN, PASSES_MAX);

	if (!choices->allowed) {
		choices->allowed =
			g_memdup2(choices->used, (choices->bands * hops + 1) * sizeof(uint64_t));
		choices->may_group =
			g_memdup2(choices->grouped,
				  ((size_t)choices->bands * graph->count + 1) * sizeof(uint64_t));
	}
	for (uint32_t u = 0; u < graph->count; u++) {
		uint64_t guid = graph->fabric->nodes[graph->vertex[u].node].guid;

		for_each_hop(choices, u, h)
			draw[h] = (guid ^ (uint64_t)choices->hops[h].number << 32) *
					  UINT64_C(0x9e3779b97f4a7c15) >>
				  32;
	}
	for (unsigned pass = 0; pass < passes; pass++) {
		if (pass)
			raise_prices(&balancer, 1 / (1 + (float)pass / PASSES_TO_HALF_GAIN));
		parallel_for(order->threads, choices->bands, spread_band, &balancer);
	}
}

struct range {
	float least, most;
};

/* Returns whether it is still narrow. */
static bool widen(struct range *range, float width)
{
	range->least = MIN(range->least, width);
	range->most = MAX(range->most, width);
	return !range->most || range->least > THIN * range->most;
}

bool balance_is_needless(const struct graph *graph, const struct levels *levels)
{
	enum { DOWN, UP, TRUNK, KINDS };
	struct range ranges[LEVELS_MAX][KINDS];
	g_autofree float *trunk = g_new0(float, graph->count + 1);
	bool is_even = true;

	for (unsigned i = 0; i < LEVELS_MAX * KINDS; i++)
		ranges[i / KINDS][i % KINDS] = (struct range){ INFINITY, 0 };
	for (uint32_t u = 0; is_even && u < graph->count; u++) {
		unsigned level = levels->level[u];
		float width[KINDS] = { 0 };

		for_each_channel(graph, u, c) {
			width[levels->level[graph->to[c]] > level ? UP : DOWN] +=
				1 / graph->slowness[c];
			trunk[graph->to[c]] += 1 / graph->slowness[c];
		}
		for_each_channel(graph, u, c) {
			if (trunk[graph->to[c]] && levels->level[graph->to[c]] > level)
				is_even &= widen(&ranges[level][TRUNK], trunk[graph->to[c]]);
			trunk[graph->to[c]] = 0;
		}
		is_even &= widen(&ranges[level][DOWN], width[DOWN]);
		is_even &= widen(&ranges[level][UP], width[UP]);
	}
	return is_even;
}
