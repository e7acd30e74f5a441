#include "ib/verify/verify.h"

#include "ib/base/parallel.h"
#include "ib/verify/groups.h"
#include "ib/verify/turns.h"

struct verifier {
	unsigned threads;
	struct switch_map *map;
	struct turns *turns;
	bool doubts_groups;
};

/* The exit by which a switch hangs from the multicast tree, or NOWHERE. */
static uint32_t uplink_of(const struct switch_map *map, uint32_t s)
{
	const struct mapped_switch *at = &map->switches[s];
	unsigned port = at->tree_uplink;

	return port <= at->port_count && map->exits[at->first_exit + port].to != NOWHERE ?
		       at->first_exit + port :
		       NOWHERE;
}

/* A multicast packet may leave by every branch but the one that it came by. */
static void add_tree_turns(struct waits *waits, const struct switch_map *map)
{
	unsigned words = map->words;
	g_autofree uint64_t *branches = g_new0(uint64_t, (size_t)map->switch_count * words + 1);
	g_autofree uint32_t *exits = g_new(uint32_t, 2 * map->switch_count + 1);
	uint32_t count = 0;

	for (uint32_t s = 0; s < map->switch_count; s++) {
		uint32_t up = uplink_of(map, s);

		if (up == NOWHERE)
			continue;
		const struct mapped_exit *exit = &map->exits[up];

		exits[count++] = up;
		exits[count++] = map->switches[exit->to].first_exit + exit->far_port;
		branches[s * words + exit->port / 64] |= UINT64_C(1) << exit->port % 64;
		branches[exit->to * words + exit->far_port / 64] |= UINT64_C(1)
								    << exit->far_port % 64;
	}
	while (count--) {
		const struct mapped_exit *exit = &map->exits[exits[count]];
		uint64_t *row = waits_row(waits, exits[count]);

		for (unsigned w = 0; w < words; w++) {
			uint64_t turns =
				branches[exit->to * words + w] &
				~((uint64_t)(exit->far_port / 64 == w) << exit->far_port % 64);

			if (turns & ~row[w])
				waits_doubt(waits, exits[count]);
			row[w] |= turns;
		}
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
	else if (map->switches[at].tree_uplink == 0)
		roots[s] = at + 1;
	return roots[s] - 1;
}

/* Aggregation nodes join no multicast group. */
static bool needs_multicast(const struct switch_map *map, const struct fabric *fabric,
			    const struct mapped_switch *at)
{
	for (unsigned p = 1; at->has_hosts && p <= at->port_count; p++) {
		const struct mapped_exit *exit = &map->exits[at->first_exit + p];

		if (exit->to == NOWHERE && exit->far_port &&
		    !node_is_aggregation(node_of(fabric, port_of(fabric, at->node, p)->peer)))
			return true;
	}
	return false;
}

static void check_tree(const struct switch_map *map, const struct fabric *fabric,
		       struct verdict *verdict)
{
	g_autofree uint32_t *roots = g_new0(uint32_t, map->switch_count + 1);
	g_autofree uint32_t *part_roots = g_new0(uint32_t, map->switch_count + 1);
	bool planted = false;

	for (uint32_t s = 0; s < map->switch_count; s++)
		planted |= map->switches[s].tree_uplink != NO_ROUTE;
	for (uint32_t s = 0; planted && s < map->switch_count; s++) {
		const struct mapped_switch *at = &map->switches[s];
		uint32_t root = root_of(map, s, roots);

		if ((root != NOWHERE && part_roots[at->part] == root + 1) ||
		    !needs_multicast(map, fabric, at))
			continue;
		if (!part_roots[at->part])
			part_roots[at->part] = root + 1;
		if ((root == NOWHERE || part_roots[at->part] != root + 1) &&
		    !verdict->off_tree_count++)
			verdict->off_tree = at->node;
	}
}

/* A LID whose packets make this turn, a host's if there is one; or 0. */
static lid_t witness(const struct switch_map *map, uint32_t in, uint32_t out)
{
	lid_t found = 0;

	for (lid_t lid = 1; lid < map->size; lid++)
		if (!map->unheld[lid] && groups_make_turn(map, lid, in, out) &&
		    (!found || (map->home_port[lid] && !map->home_port[found])))
			found = lid;
	return found;
}

static bool find_loop(struct verifier *verifier, const struct fabric *fabric,
		      struct verdict *verdict)
{
	const struct switch_map *map = verifier->map;
	struct waits *waits = &verifier->turns->waits;

	add_tree_turns(waits, map);
	verifier->doubts_groups = map->routes->groups && groups_read(waits, map, verifier->threads);
	g_autoptr(GArray) loop = waits_find_loop(waits, map);

	if (!loop)
		return false;
	waits_report(waits, map, fabric, loop, verdict);
	for (unsigned i = 0; i < MIN(loop->len, VERDICT_LOOP_MAX); i++)
		verdict->loop[i].lid = witness(map, g_array_index(loop, uint32_t, i),
					       g_array_index(loop, uint32_t, (i + 1) % loop->len));
	return true;
}

/* Brings the map up to date, and returns whether the turns could follow. */
static bool follow(struct verifier *verifier, const struct fabric *fabric,
		   const struct routes *routes, bool settle)
{
	g_autoptr(GArray) recabled = g_array_new(false, false, sizeof(uint32_t));
	g_autoptr(GArray) lids = g_array_new(false, false, sizeof(lid_t));
	g_autoptr(GArray) entries = g_array_new(false, false, sizeof(struct entry));
	struct map_changes changes = { recabled, lids, entries };

	if (verifier->map && switch_map_follow(verifier->map, fabric, routes, &changes)) {
		verifier->map->routes = routes;
		turns_update(verifier->turns, verifier->map, &changes, settle, verifier->threads);
		return true;
	}
	switch_map_free(verifier->map);
	verifier->map = switch_map_new(fabric, routes);
	return false;
}

bool verifier_check(struct verifier *verifier, const struct fabric *fabric,
		    const struct routes *routes, enum verify_scope scope, struct verdict *verdict)
{
	bool updated = follow(verifier, fabric, routes, scope == VERIFY_ALL);
	const struct switch_map *map = verifier->map;
	struct verdict unwanted;

	verdict = verdict ?: &unwanted;
	*verdict = (struct verdict){ 0 };
	/* A loop among updated turns may run through some that are gone. */
	if (!updated || find_loop(verifier, fabric, verdict)) {
		*verdict = (struct verdict){ 0 };
		turns_free(verifier->turns);
		verifier->turns = turns_new(map, verifier->threads);
		find_loop(verifier, fabric, verdict);
	}
	if (scope == VERIFY_ALL) {
		if (verdict->loop_length || verifier->doubts_groups ||
		    memchr(verifier->turns->doubtful, true, map->switch_count))
			losses_find(map, fabric, verifier->threads, verdict);
		check_tree(map, fabric, verdict);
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
