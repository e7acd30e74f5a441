#include "ib/verify/verify.h"

#include "ib/base/parallel.h"
#include "ib/verify/losses.h"
#include "ib/verify/turns.h"

struct verifier {
	unsigned threads;
	struct chart *chart;
	struct turns *turns;
};

/* The exit by which a switch hangs from the multicast tree, or NOWHERE. */
static uint32_t uplink_of(const struct chart *chart, uint32_t s)
{
	const struct chart_switch *at = &chart->switches[s];
	unsigned port = chart->routes->tree_uplink[at->node];

	return port <= at->port_count && chart->exits[at->first_exit + port].to != NOWHERE ?
		       at->first_exit + port :
		       NOWHERE;
}

/* A multicast packet may leave by every branch but the one that it came by. */
static void add_tree_turns(struct waits *waits, const struct chart *chart)
{
	unsigned words = chart->words;
	g_autofree uint64_t *branches = g_new0(uint64_t, (size_t)chart->switch_count * words + 1);
	g_autoptr(GArray) exits = g_array_new(false, false, sizeof(uint32_t));

	for (uint32_t s = 0; s < chart->switch_count; s++) {
		uint32_t up = uplink_of(chart, s);

		if (up == NOWHERE)
			continue;
		const struct chart_exit *exit = &chart->exits[up];
		uint32_t both[] = { up, chart->switches[exit->to].first_exit + exit->far_port };

		g_array_append_vals(exits, both, 2);
		for (unsigned i = 0; i < 2; i++) {
			unsigned port = chart_exit_port(chart, both[i]);

			branches[chart->exits[both[i]].from * words + port / 64] |= UINT64_C(1)
										    << port % 64;
		}
	}
	for (unsigned i = 0; i < exits->len; i++) {
		uint32_t channel = g_array_index(exits, uint32_t, i);
		const struct chart_exit *exit = &chart->exits[channel];

		for (unsigned w = 0; w < words; w++)
			waits_row(waits, channel)[w] |=
				branches[exit->to * words + w] &
				~((uint64_t)(exit->far_port / 64 == w) << exit->far_port % 64);
	}
}

/* NOWHERE for a switch whose uplinks lead to no root. `roots` remembers the answers, plus one. */
static uint32_t root_of(const struct chart *chart, uint32_t s, uint32_t *roots)
{
	uint32_t at = s, left = chart->switch_count;

	for (; left && !roots[at] && uplink_of(chart, at) != NOWHERE; left--)
		at = chart->exits[uplink_of(chart, at)].to;
	if (roots[at])
		roots[s] = roots[at];
	else if (chart->routes->tree_uplink[chart->switches[at].node] == 0)
		roots[s] = at + 1;
	return roots[s] - 1;
}

static void check_tree(const struct chart *chart, struct verdict *verdict)
{
	g_autofree uint32_t *roots = g_new0(uint32_t, chart->switch_count + 1);
	g_autofree uint32_t *part_roots = g_new0(uint32_t, chart->switch_count + 1);
	bool planted = false;

	for (uint32_t s = 0; s < chart->switch_count; s++)
		planted |= chart->routes->tree_uplink[chart->switches[s].node] != NO_ROUTE;
	for (uint32_t s = 0; planted && s < chart->switch_count; s++) {
		const struct chart_switch *at = &chart->switches[s];

		if (!at->has_workers)
			continue;
		uint32_t root = root_of(chart, s, roots);

		if (!part_roots[at->part])
			part_roots[at->part] = root + 1;
		if ((root == NOWHERE || part_roots[at->part] != root + 1) &&
		    !verdict->off_tree_count++)
			verdict->off_tree = at->node;
	}
}

/* A LID whose packets make this turn, a host's if there is one; or 0. */
static lid_t witness(const struct chart *chart, unsigned lane, uint32_t in, uint32_t out)
{
	const uint8_t *near = chart->switches[chart->exits[in].from].table;
	const uint8_t *far = chart->switches[chart->exits[out].from].table;
	lid_t found = 0;

	for (lid_t lid = 1; lid < chart->size; lid++)
		if (!chart->unheld[lid] && chart->lane[lid] == lane &&
		    near[lid] == chart_exit_port(chart, in) &&
		    far[lid] == chart_exit_port(chart, out) &&
		    (!found || (chart->home_port[lid] && !chart->home_port[found])))
			found = lid;
	return found;
}

static bool find_loop(struct verifier *verifier, const struct fabric *fabric,
		      struct verdict *verdict)
{
	const struct chart *chart = verifier->chart;

	add_tree_turns(&verifier->turns->lanes[0], chart);
	for (unsigned lane = 0; lane < chart->lane_count; lane++) {
		const struct waits *waits = &verifier->turns->lanes[lane];
		g_autoptr(GArray) loop = waits_find_loop(waits, chart);

		if (!loop)
			continue;
		waits_report(waits, chart, fabric, loop, lane, verdict);
		for (unsigned i = 0; i < MIN(loop->len, VERDICT_LOOP_MAX); i++)
			verdict->loop[i].lid =
				witness(chart, lane, g_array_index(loop, uint32_t, i),
					g_array_index(loop, uint32_t, (i + 1) % loop->len));
		return true;
	}
	return false;
}

bool verifier_check(struct verifier *verifier, const struct fabric *fabric,
		    const struct routes *routes, enum verify_scope scope, struct verdict *verdict)
{
	struct chart *chart = chart_new(fabric, routes);
	struct verdict unwanted;
	bool updated = verifier->chart && turns_update(verifier->turns, verifier->chart, chart,
						       scope == VERIFY_ALL, verifier->threads);

	verdict = verdict ?: &unwanted;
	*verdict = (struct verdict){ 0 };
	chart_free(verifier->chart);
	verifier->chart = chart;
	/* A loop among updated turns may run through some that are gone. */
	if (!updated || find_loop(verifier, fabric, verdict)) {
		*verdict = (struct verdict){ 0 };
		turns_free(verifier->turns);
		verifier->turns = turns_new(chart, verifier->threads);
		find_loop(verifier, fabric, verdict);
	}
	if (scope == VERIFY_ALL) {
		if (verdict->loop_length || chart->lane_missing ||
		    memchr(verifier->turns->doubtful, true, chart->switch_count))
			losses_find(chart, fabric, verifier->threads, verdict);
		check_tree(chart, verdict);
		verdict->clash_count = chart->clash_count;
		memcpy(verdict->clash, chart->clash, sizeof(verdict->clash));
	}
	return verdict_is_sound(verdict);
}

struct verifier *verifier_new(unsigned threads)
{
	struct verifier *verifier = g_new0(struct verifier, 1);

	verifier->threads = parallel_threads(threads);
	return verifier;
}

void verifier_free(struct verifier *verifier)
{
	if (!verifier)
		return;
	chart_free(verifier->chart);
	turns_free(verifier->turns);
	g_free(verifier);
}

bool verify_routes(const struct fabric *fabric, const struct routes *routes,
		   enum verify_scope scope, struct verdict *verdict)
{
	struct verifier *verifier = verifier_new(0);
	bool sound = verifier_check(verifier, fabric, routes, scope, verdict);

	verifier_free(verifier);
	return sound;
}
