/*
 * LIDs that have one home and the same groups everywhere are read together, as a bundle. Bundles
 * that follow each other differ at few switches, and only the turns at those are looked at again.
 */
#include "ib/verify/groups.h"

#include "ib/base/parallel.h"

enum { BATCH = 64, MEMOS = 24, TURNS_PER_THREAD = 1 << 22 };

/* What one switch does with a bundle. */
struct usage {
	struct port_set group, exits; /* those include the static ports of all its LIDs */
};

struct change {
	uint32_t at;
	struct usage usage;
};

struct reader {
	const struct switch_map *map;
	/* By switch. */
	struct usage *usage;
	bool *relays; /* only known where there are lanes */
	GArray *changes[BATCH]; /* from each bundle of a batch to the next */
	uint64_t *rows; /* as those of the waits */
	bool doubtful;
};

struct job {
	const struct switch_map *map;
	struct port_set *onward; /* by switch: the ports that lead to a switch of its own part */
	lid_t bundled_top; /* no higher LID is sure to have the groups of its class */
	lid_t top; /* no higher one has a group */
	lid_t *lids;
	uint32_t *starts, bundle_count; /* of each bundle's LIDs, and then their end */
	uint64_t bit_of[NO_ROUTE + 1]; /* by port; the highest bit for all from there on */
	struct reader readers[PARALLEL_THREADS_MAX];
};

static struct port_set static_ports(const struct job *job, const uint8_t *table, unsigned bundle)
{
	const lid_t *first = job->lids + job->starts[bundle],
		    *end = job->lids + job->starts[bundle + 1];
	uint64_t low = 0;

#pragma GCC unroll 4
	for (const lid_t *lid = first; lid < end; lid++)
		low |= job->bit_of[table[*lid]];
	if (low <= INT64_MAX)
		return (struct port_set){ { low } };
	struct port_set ports = { 0 };

	for (const lid_t *lid = first; lid < end; lid++)
		port_set_add(&ports, table[*lid]);
	return ports;
}

/* The static ports of a batch in the last tables that differed, of which a tree has few kinds. */
struct memos {
	lid_t low, high;
	unsigned made, last[2]; /* found for the last two switches, which may be of two levels */
	struct memo {
		const uint8_t *table;
		struct port_set ports[BATCH];
	} at[MEMOS];
};

static const struct port_set *recall(const struct job *job, struct memos *memos, uint32_t s,
				     unsigned first, unsigned count)
{
	const uint8_t *table = job->map->switches[s].table;
	unsigned *last = &memos->last[s % 2], kept = MIN(memos->made, MEMOS);

	for (unsigned tries = 0; tries < kept; tries++, *last = (*last + 1) % kept)
		if (!memcmp(table + memos->low, memos->at[*last].table + memos->low,
			    memos->high - memos->low + 1))
			return memos->at[*last].ports;
	struct memo *memo = &memos->at[ *last = memos->made++ % MEMOS];

	memo->table = table;
	for (unsigned i = 0; i < count; i++)
		memo->ports[i] = static_ports(job, table, first + i);
	return memo->ports;
}

/* Switch by switch, so that each table is read in one go. */
static void find_changes(const struct job *job, struct reader *reader, unsigned first,
			 unsigned count)
{
	const struct switch_map *map = job->map;
	const struct routes routes = *map->routes;
	struct memos memos;
	lid_t leaders[BATCH];

	memos.low = map->top;
	memos.high = memos.made = memos.last[0] = memos.last[1] = 0;
	for (uint32_t i = job->starts[first]; i < job->starts[first + count]; i++) {
		memos.low = MIN(memos.low, job->lids[i]);
		memos.high = MAX(memos.high, job->lids[i]);
	}
	for (unsigned i = 0; i < count; i++)
		leaders[i] = job->lids[job->starts[first + i]];
	for (uint32_t s = 0; s < map->switch_count; s++) {
		const struct mapped_switch *at = &map->switches[s];
		const struct group_table *groups = routes_group_table(&routes, at->node);
		const struct port_set *fixed = recall(job, &memos, s, first, count);
		struct usage last = reader->usage[s];

		for (unsigned i = 0; i < count; i++) {
			struct port_set ports = group_table_ports(
				groups, group_table_entry(groups, &routes, leaders[i]));
			struct port_set exits = ports;

			port_set_join(&exits, &fixed[i]);
			if (port_set_equals(&ports, &last.group) &&
			    port_set_equals(&exits, &last.exits))
				continue;
			struct change change = { s, last = (struct usage){ ports, exits } };

			g_array_append_val(reader->changes[i], change);
		}
	}
}

/* Two static ports may be those of different LIDs, and their true turns are known already. */
static inline void read_exit(struct reader *reader, uint32_t index)
{
	const struct switch_map *map = reader->map;
	const struct mapped_exit *exit = &map->exits[index];
	const struct usage *near = &reader->usage[exit->from], *far = &reader->usage[exit->to];

	if (!port_set_has(&near->exits, exit->port) || (exit->split && !reader->relays[exit->from]))
		return;
	const struct port_set *next =
		map->lanes || port_set_has(&near->group, exit->port) ? &far->exits : &far->group;

	for (unsigned w = 0; w < map->words; w++)
		reader->rows[(size_t)index * map->words + w] |= next->word[w];
}

static void read_switch(struct reader *reader, uint32_t s)
{
	const struct switch_map *map = reader->map;
	const struct mapped_switch *at = &map->switches[s];

	for (uint32_t index = at->first_exit + 1; index <= at->first_exit + at->port_count;
	     index++) {
		const struct mapped_exit *exit = &map->exits[index];

		if (exit->to == NOWHERE)
			continue;
		read_exit(reader, index);
		read_exit(reader, map->switches[exit->to].first_exit + exit->far_port);
	}
}

/* On lanes every exit in use is read, since one change may make another switch a relay. */
static void read_all(struct reader *reader)
{
	const struct switch_map *map = reader->map;

	memset(reader->relays, 0, map->switch_count);
	for (unsigned pass = 0; pass < 2; pass++) {
		for (uint32_t s = 0; s < map->switch_count; s++) {
			const struct mapped_switch *at = &map->switches[s];

			for_each_port_in(&reader->usage[s].exits, port) {
				if (port > at->port_count ||
				    map->exits[at->first_exit + port].to == NOWHERE)
					continue;
				if (pass)
					read_exit(reader, at->first_exit + port);
				else
					reader->relays[map->exits[at->first_exit + port].to] = true;
			}
		}
	}
}

static void read_bundle(const struct job *job, struct reader *reader, GArray *changes)
{
	const struct change *first = (void *)changes->data;

	for (unsigned i = 0; i < changes->len; i++) {
		reader->usage[first[i].at] = first[i].usage;
		reader->doubtful |=
			!port_set_covers(&job->onward[first[i].at], &first[i].usage.group);
	}
	if (job->map->lanes && changes->len)
		read_all(reader);
	for (unsigned i = 0; !job->map->lanes && i < changes->len; i++)
		read_switch(reader, first[i].at);
	g_array_set_size(changes, 0);
}

static void read_batch(void *context, unsigned item, unsigned worker)
{
	struct job *job = context;
	const struct switch_map *map = job->map;
	struct reader *reader = &job->readers[worker];
	unsigned first = item * BATCH, count = MIN(BATCH, job->bundle_count - first);

	if (!reader->map) {
		*reader = (struct reader){ map, g_new0(struct usage, map->switch_count),
					   g_new0(bool, map->switch_count),
					   .rows = g_new0(uint64_t,
							  (size_t)map->exit_count * map->words) };
		for (unsigned i = 0; i < BATCH; i++)
			reader->changes[i] = g_array_new(false, false, sizeof(struct change));
	}
	find_changes(job, reader, first, count);
	for (unsigned i = 0; i < count; i++)
		read_bundle(job, reader, reader->changes[i]);
}

/* Adds the reader's turns, and frees it. */
static void finish_reader(struct reader *reader, struct waits *waits)
{
	const struct switch_map *map = reader->map;

	for (size_t i = 0; i < (size_t)map->exit_count * map->words; i++) {
		if (reader->rows[i] & ~waits->rows[i])
			waits_doubt(waits, i / map->words);
		waits->rows[i] |= reader->rows[i];
	}
	for (unsigned i = 0; i < BATCH; i++)
		g_array_unref(reader->changes[i]);
	g_free(reader->usage);
	g_free(reader->relays);
	g_free(reader->rows);
}

/* On lanes, which LID makes a turn matters. */
static void make_bundles(struct job *job)
{
	const struct switch_map *map = job->map;
	uint32_t count = 0;

	for (uint32_t home = 0; home < map->switch_count; home++) {
		unsigned open_class = 0;

		for (lid_t lid = map->switches[home].first_lid; lid != NOWHERE;
		     lid = map->next_lid[lid]) {
			unsigned class_id = routes_class_of(map->routes, lid);

			if (lid > job->top || (lid <= job->bundled_top && !class_id))
				continue;
			if (lid > job->bundled_top || map->lanes)
				class_id = 0;
			if (!class_id || class_id != open_class)
				job->starts[job->bundle_count++] = count;
			open_class = class_id;
			job->lids[count++] = lid;
		}
	}
	job->starts[job->bundle_count] = count;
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
	g_autofree lid_t *lids = g_new(lid_t, map->size);
	g_autofree uint32_t *starts = g_new(uint32_t, map->size + 1);
	struct job job = { map, onward, .bundled_top = map->top, .lids = lids, .starts = starts };
	bool doubtful = false;

	for (unsigned port = 0; port <= NO_ROUTE; port++)
		job.bit_of[port] = UINT64_C(1) << MIN(port, 63);
	survey(&job);
	make_bundles(&job);
	threads = MIN(threads, 1 + (uint64_t)map->exit_count * job.bundle_count / TURNS_PER_THREAD);
	parallel_for(threads, (job.bundle_count + BATCH - 1) / BATCH, read_batch, &job);
	for (struct reader *reader = job.readers; reader < job.readers + threads; reader++) {
		doubtful |= reader->doubtful;
		if (reader->map)
			finish_reader(reader, waits);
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
