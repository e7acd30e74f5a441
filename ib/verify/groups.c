/*
 * LIDs that have one home and the same groups everywhere are read together, as a bundle. Bundles
 * that follow each other differ at few switches, and only the turns at those are looked at again.
 */
#include "ib/verify/groups.h"

#include "ib/base/parallel.h"

enum { HOMES_PER_ITEM = 64, TURNS_PER_THREAD = 1 << 22 };

/* What one switch does with a bundle. */
struct usage {
	struct port_set group, exits; /* those include the static ports of all its LIDs */
	bool relays; /* only known where there are lanes */
};

struct reader {
	const struct switch_map *map;
	struct usage *last, *now; /* by switch */
	uint64_t *rows; /* as those of the waits */
	bool doubtful;
};

struct job {
	const struct switch_map *map;
	struct port_set *onward; /* by switch: the ports that lead to a switch of its own part */
	lid_t bundled_top; /* no higher LID is sure to have the groups of its class */
	lid_t top; /* no higher one has a group */
	struct reader readers[PARALLEL_THREADS_MAX];
};

static void find_usage(struct reader *reader, const lid_t *lids, unsigned count)
{
	const struct switch_map *map = reader->map;

	for (uint32_t s = 0; s < map->switch_count; s++) {
		const uint8_t *table = map->switches[s].table;
		struct port_set group = map_group(map, s, *lids), exits = group;
		uint64_t low = 0, any = 0;

		for (unsigned i = 0; i < count; i++) {
			low |= UINT64_C(1) << table[lids[i]] % 64;
			any |= table[lids[i]];
		}
		if (any < 64)
			exits.word[0] |= low;
		for (unsigned i = 0; any >= 64 && i < count; i++)
			port_set_add(&exits, table[lids[i]]);
		reader->now[s] = (struct usage){ group, exits, false };
	}
	for (uint32_t s = 0; map->lanes && s < map->switch_count; s++) {
		const struct mapped_switch *at = &map->switches[s];

		for_each_port_in(&reader->now[s].exits, port)
			if (port <= at->port_count &&
			    map->exits[at->first_exit + port].to != NOWHERE)
				reader->now[map->exits[at->first_exit + port].to].relays = true;
	}
}

/* Two static ports may be those of different LIDs, and their true turns are known already. */
static inline void read_exit(struct reader *reader, uint32_t index)
{
	const struct switch_map *map = reader->map;
	const struct mapped_exit *exit = &map->exits[index];
	const struct usage *near = &reader->now[exit->from], *far = &reader->now[exit->to];

	if (!port_set_has(&near->exits, exit->port) || (exit->split && !near->relays))
		return;
	const struct port_set *next =
		map->lanes || port_set_has(&near->group, exit->port) ? &far->exits : &far->group;

	for (unsigned w = 0; w < map->words; w++)
		reader->rows[(size_t)index * map->words + w] |= next->word[w];
}

static void read_bundle(const struct job *job, struct reader *reader, const lid_t *lids,
			unsigned count)
{
	const struct switch_map *map = job->map;
	struct usage *last = reader->now;

	reader->now = reader->last;
	reader->last = last;
	find_usage(reader, lids, count);
	for (uint32_t s = 0; s < map->switch_count; s++) {
		const struct mapped_switch *at = &map->switches[s];
		const struct usage *now = &reader->now[s];

		if (port_set_equals(&now->group, &last[s].group) &&
		    port_set_equals(&now->exits, &last[s].exits) && now->relays == last[s].relays)
			continue;
		reader->doubtful |= !port_set_covers(&job->onward[s], &now->group);
		for (uint32_t index = at->first_exit + 1; index <= at->first_exit + at->port_count;
		     index++) {
			const struct mapped_exit *exit = &map->exits[index];

			if (exit->to == NOWHERE)
				continue;
			read_exit(reader, index);
			read_exit(reader, map->switches[exit->to].first_exit + exit->far_port);
		}
	}
}

static void read_home(const struct job *job, struct reader *reader, uint32_t home)
{
	enum { BUNDLE_MAX = 256 };
	const struct switch_map *map = job->map;
	lid_t lids[BUNDLE_MAX];
	unsigned count = 0, class = 0;

	for (lid_t lid = map->switches[home].first_lid; lid != NOWHERE; lid = map->next_lid[lid]) {
		unsigned its_class = routes_class_of(map->routes, lid);

		if (lid > job->top || (lid <= job->bundled_top && !its_class))
			continue;
		if (lid > job->bundled_top || map->lanes) {
			read_bundle(job, reader, &lid, 1);
			continue;
		}
		if (count && (its_class != class || count == BUNDLE_MAX)) {
			read_bundle(job, reader, lids, count);
			count = 0;
		}
		class = its_class;
		lids[count++] = lid;
	}
	if (count)
		read_bundle(job, reader, lids, count);
}

static void read_homes(void *context, unsigned item, unsigned worker)
{
	struct job *job = context;
	const struct switch_map *map = job->map;
	struct reader *reader = &job->readers[worker];

	if (!reader->map)
		*reader = (struct reader){ map, g_new0(struct usage, map->switch_count),
					   g_new0(struct usage, map->switch_count),
					   .rows = g_new0(uint64_t,
							  (size_t)map->exit_count * map->words) };
	for (uint32_t home = item * HOMES_PER_ITEM;
	     home < MIN((item + 1) * HOMES_PER_ITEM, map->switch_count); home++)
		read_home(job, reader, home);
}

static void survey(struct job *job)
{
	const struct switch_map *map = job->map;

	for (uint32_t s = 0; s < map->switch_count; s++) {
		const struct mapped_switch *at = &map->switches[s];
		const struct group_table *table = routes_group_table(map->routes, at->node);

		if (!table)
			continue;
		job->bundled_top = MIN(job->bundled_top, table->by_lid ? 0 : table->top_lid);
		job->top = MAX(job->top, table->top_lid);
		for (unsigned p = 1; p <= at->port_count; p++) {
			uint32_t to = map->exits[at->first_exit + p].to;

			if (to != NOWHERE && map->switches[to].part == at->part)
				port_set_add(&job->onward[s], p);
		}
	}
}

bool groups_read(struct waits *waits, const struct switch_map *map, unsigned threads)
{
	g_autofree struct port_set *onward = g_new0(struct port_set, map->switch_count + 1);
	struct job job = { map, onward, .bundled_top = map->top };
	bool doubtful = false;

	survey(&job);
	threads = MIN(threads, 1 + (uint64_t)map->exit_count * map->size / TURNS_PER_THREAD);
	parallel_for(threads, (map->switch_count + HOMES_PER_ITEM - 1) / HOMES_PER_ITEM, read_homes,
		     &job);
	for (struct reader *reader = job.readers; reader < job.readers + threads; reader++) {
		for (size_t i = 0; reader->map && i < (size_t)map->exit_count * map->words; i++) {
			if (reader->rows[i] & ~waits->rows[i])
				waits_doubt(waits, i / map->words);
			waits->rows[i] |= reader->rows[i];
		}
		doubtful |= reader->doubtful;
		g_free(reader->last);
		g_free(reader->now);
		g_free(reader->rows);
	}
	return doubtful;
}

static bool may_use(const struct switch_map *map, uint32_t s, lid_t lid, unsigned port)
{
	if (map->switches[s].table[lid] == port)
		return true;
	struct port_set group = map_group(map, s, lid);

	return port_set_has(&group, port);
}

bool groups_make_turn(const struct switch_map *map, lid_t lid, uint32_t in, uint32_t out)
{
	const struct mapped_exit *first = &map->exits[in], *second = &map->exits[out];
	const struct mapped_switch *at = &map->switches[first->from];

	if (!may_use(map, first->from, lid, first->port) ||
	    !may_use(map, second->from, lid, second->port))
		return false;
	for (unsigned p = 1; first->split && p <= at->port_count; p++) {
		const struct mapped_exit *back = &map->exits[at->first_exit + p];

		if (back->to != NOWHERE && may_use(map, back->to, lid, back->far_port))
			return true;
	}
	return !first->split;
}

/* By switch, for one LID: the exits that are not yet known to deliver whatever is chosen later. */
static struct port_set *find_unsure(const struct switch_map *map, lid_t lid)
{
	struct port_set *unsure = g_new(struct port_set, map->switch_count);
	g_autofree uint32_t *queue = g_new(uint32_t, map->switch_count);
	uint32_t home = map->home[lid], count = 0;

	for (uint32_t s = 0; s < map->switch_count; s++) {
		unsure[s] = map_group(map, s, lid);
		port_set_add(&unsure[s], map->switches[s].table[lid]);
	}
	port_set_remove(&unsure[home], map->home_port[lid]);
	if (port_set_is_empty(&unsure[home]))
		queue[count++] = home;
	for (uint32_t head = 0; head < count; head++) {
		const struct mapped_switch *at = &map->switches[queue[head]];

		for (unsigned p = 1; p <= at->port_count; p++) {
			const struct mapped_exit *back = &map->exits[at->first_exit + p];

			if (back->to == NOWHERE || !port_set_has(&unsure[back->to], back->far_port))
				continue;
			port_set_remove(&unsure[back->to], back->far_port);
			if (port_set_is_empty(&unsure[back->to]))
				queue[count++] = back->to;
		}
	}
	return unsure;
}

/* Follows bad choices from a switch to where one ends, or until they must be circling. */
static uint32_t find_bad_end(const struct switch_map *map, const struct port_set *unsure,
			     uint32_t s, lid_t lid, enum loss_cause *cause)
{
	*cause = LOSS_CIRCLES;
	for (uint32_t left = map->switch_count; left; left--) {
		const struct mapped_switch *at = &map->switches[s];
		unsigned port = port_set_next(&unsure[s], 0);

		if (port > at->port_count || map->exits[at->first_exit + port].to == NOWHERE) {
			*cause = port == at->table[lid] ? losses_cause_at(map, s, lid) :
							  LOSS_BAD_CHOICE;
			break;
		}
		s = map->exits[at->first_exit + port].to;
	}
	return s;
}

void groups_trace(const struct switch_map *map, lid_t lid, bool hosts_only, uint8_t *fates,
		  struct lid_losses *losses)
{
	g_autofree struct port_set *unsure = find_unsure(map, lid);

	for (uint32_t s = 0; s < map->switch_count; s++) {
		enum loss_cause cause = LOSS_BAD_CHOICE;

		if (fates[s] != FATE_ARRIVES || port_set_is_empty(&unsure[s]) ||
		    map->switches[s].part != map->part[lid] ||
		    (hosts_only && !map->switches[s].has_hosts))
			continue;
		uint32_t at = losses_wants_example(map, lid, s, losses) ?
				      find_bad_end(map, unsure, s, lid, &cause) :
				      s;

		fates[s] = FATE_LOST;
		losses_add(map, lid, s, at, cause, losses);
	}
}
