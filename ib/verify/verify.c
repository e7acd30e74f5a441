#include "ib/verify/verify.h"

#include "ib/base/parallel.h"
#include "ib/verify/losses.h"
#include "ib/verify/turns.h"

struct verifier {
	unsigned threads;
	struct switch_map *map;
	struct turns *turns;
};

/* The exit by which a switch hangs from the multicast tree, or NOWHERE. */
static uint32_t uplink_of(const struct switch_map *map, uint32_t s)
{
	const struct mapped_switch *at = &map->switches[s];
	unsigned port = map->routes->tree_uplink[at->node];

	return port <= at->port_count && map->exits[at->first_exit + port].to != NOWHERE ?
		       at->first_exit + port :
		       NOWHERE;
}

/* A multicast packet may leave by every branch but the one that it came by. */
static void add_tree_turns(struct waits *waits, const struct switch_map *map)
{
	unsigned words = map->words;
	g_autofree uint64_t *branches = g_new0(uint64_t, (size_t)map->switch_count * words + 1);
	g_autoptr(GArray) exits = g_array_new(false, false, sizeof(uint32_t));

	for (uint32_t s = 0; s < map->switch_count; s++) {
		uint32_t up = uplink_of(map, s);

		if (up == NOWHERE)
			continue;
		const struct mapped_exit *exit = &map->exits[up];
		uint32_t both[] = { up, map->switches[exit->to].first_exit + exit->far_port };

		g_array_append_vals(exits, both, 2);
		for (unsigned i = 0; i < 2; i++) {
			unsigned port = map_exit_port(map, both[i]);

			branches[map->exits[both[i]].from * words + port / 64] |= UINT64_C(1)
										  << port % 64;
		}
	}
	for (unsigned i = 0; i < exits->len; i++) {
		uint32_t channel = g_array_index(exits, uint32_t, i);
		const struct mapped_exit *exit = &map->exits[channel];

		for (unsigned w = 0; w < words; w++)
			waits_row(waits, channel)[w] |=
				branches[exit->to * words + w] &
				~((uint64_t)(exit->far_port / 64 == w) << exit->far_port % 64);
	}
}

/* NOWHERE for a switch whose uplinks lead to no root. `roots` remembers the answers, plus one. */
static uint32_t root_of(const struct switch_map *map, uint32_t s, uint32_t *roots)
{
	uint32_t at = s, left = map->switch_count;

	for (; left && !roots[at] && uplink_of(map, at) != NOWHERE; left--)
		at = map->exits[uplink_of(map, at)].to;
	if (roots[at])
		roots[s] = roots[at];
	else if (map->routes->tree_uplink[map->switches[at].node] == 0)
		roots[s] = at + 1;
	return roots[s] - 1;
}

static void check_tree(const struct switch_map *map, struct verdict *verdict)
{
	g_autofree uint32_t *roots = g_new0(uint32_t, map->switch_count + 1);
	g_autofree uint32_t *part_roots = g_new0(uint32_t, map->switch_count + 1);
	bool planted = false;

	for (uint32_t s = 0; s < map->switch_count; s++)
		planted |= map->routes->tree_uplink[map->switches[s].node] != NO_ROUTE;
	for (uint32_t s = 0; planted && s < map->switch_count; s++) {
		const struct mapped_switch *at = &map->switches[s];

		if (!at->has_workers)
			continue;
		uint32_t root = root_of(map, s, roots);

		if (!part_roots[at->part])
			part_roots[at->part] = root + 1;
		if ((root == NOWHERE || part_roots[at->part] != root + 1) &&
		    !verdict->off_tree_count++)
			verdict->off_tree = at->node;
	}
}

/* A LID whose packets make this turn, a host's if there is one; or 0. */
static lid_t witness(const struct switch_map *map, unsigned lane, uint32_t in, uint32_t out)
{
	const uint8_t *near = map->switches[map->exits[in].from].table;
	const uint8_t *far = map->switches[map->exits[out].from].table;
	lid_t found = 0;

	for (lid_t lid = 1; lid < map->size; lid++)
		if (!map->unheld[lid] && map->lane[lid] == lane &&
		    near[lid] == map_exit_port(map, in) && far[lid] == map_exit_port(map, out) &&
		    (!found || (map->home_port[lid] && !map->home_port[found])))
			found = lid;
	return found;
}

static bool find_loop(struct verifier *verifier, const struct fabric *fabric,
		      struct verdict *verdict)
{
	const struct switch_map *map = verifier->map;

	add_tree_turns(&verifier->turns->lanes[0], map);
	for (unsigned lane = 0; lane < map->lane_count; lane++) {
		const struct waits *waits = &verifier->turns->lanes[lane];
		g_autoptr(GArray) loop = waits_find_loop(waits, map);

		if (!loop)
			continue;
		waits_report(waits, map, fabric, loop, lane, verdict);
		for (unsigned i = 0; i < MIN(loop->len, VERDICT_LOOP_MAX); i++)
			verdict->loop[i].lid =
				witness(map, lane, g_array_index(loop, uint32_t, i),
					g_array_index(loop, uint32_t, (i + 1) % loop->len));
		return true;
	}
	return false;
}

bool verifier_check(struct verifier *verifier, const struct fabric *fabric,
		    const struct routes *routes, enum verify_scope scope, struct verdict *verdict)
{
	struct switch_map *map = switch_map_new(fabric, routes);
	struct verdict unwanted;
	bool updated = verifier->map && turns_update(verifier->turns, verifier->map, map,
						     scope == VERIFY_ALL, verifier->threads);

	verdict = verdict ?: &unwanted;
	*verdict = (struct verdict){ 0 };
	switch_map_free(verifier->map);
	verifier->map = map;
	/* A loop among updated turns may run through some that are gone. */
	if (!updated || find_loop(verifier, fabric, verdict)) {
		*verdict = (struct verdict){ 0 };
		turns_free(verifier->turns);
		verifier->turns = turns_new(map, verifier->threads);
		find_loop(verifier, fabric, verdict);
	}
	if (scope == VERIFY_ALL) {
		if (verdict->loop_length || map->lane_missing ||
		    memchr(verifier->turns->doubtful, true, map->switch_count))
			losses_find(map, fabric, verifier->threads, verdict);
		check_tree(map, verdict);
		verdict->clash_count = map->clash_count;
		memcpy(verdict->clash, map->clash, sizeof(verdict->clash));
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
	switch_map_free(verifier->map);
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
