#include "ib/verify/losses.h"

#include <glib.h>

#include "ib/base/parallel.h"
#include "ib/verify/groups.h"

struct job {
	const struct switch_map *map;
	struct lid_losses *losses;
};

/* The next switch, or NOWHERE. */
static uint32_t hop(const struct switch_map *map, uint32_t s, lid_t lid)
{
	const struct mapped_switch *at = &map->switches[s];

	return at->table[lid] <= at->port_count ? map->exits[at->first_exit + at->table[lid]].to :
						  NOWHERE;
}

enum loss_cause losses_cause_at(const struct switch_map *map, uint32_t s, lid_t lid)
{
	const struct mapped_switch *at = &map->switches[s];
	unsigned port = at->table[lid];

	if (hop(map, s, lid) != NOWHERE)
		return LOSS_CIRCLES;
	if (port == NO_ROUTE)
		return LOSS_NO_ENTRY;
	if (port > at->port_count || (port && !map->exits[at->first_exit + port].far_port))
		return LOSS_NO_CABLE;
	return LOSS_WRONG_PORT;
}

static bool is_between_switches(const struct switch_map *map, lid_t lid, uint32_t from)
{
	return !map->home_port[lid] && !map->switches[from].has_hosts;
}

bool losses_wants_example(const struct switch_map *map, lid_t lid, uint32_t from,
			  const struct lid_losses *losses)
{
	return !losses->count ||
	       (losses->count == losses->between_switches && !is_between_switches(map, lid, from));
}

void losses_add(const struct switch_map *map, lid_t lid, uint32_t from, uint32_t at,
		enum loss_cause cause, struct lid_losses *losses)
{
	if (losses_wants_example(map, lid, from, losses))
		losses->example = (struct lost_path){ .from = map->switches[from].node,
						      .at = map->switches[at].node,
						      .lid = lid,
						      .cause = cause };
	losses->count++;
	losses->between_switches += is_between_switches(map, lid, from);
}

/* A walk of as many hops as there are switches has stopped, or is going in circles. */
static uint32_t last_stop(const struct switch_map *map, uint32_t s, lid_t lid)
{
	for (uint32_t left = map->switch_count; left && hop(map, s, lid) != NOWHERE; left--)
		s = hop(map, s, lid);
	return s;
}

static void settle(const struct switch_map *map, uint32_t from, lid_t lid, uint8_t *fates)
{
	uint32_t s;

	for (s = from; s != NOWHERE && fates[s] == FATE_UNKNOWN; s = hop(map, s, lid))
		fates[s] = FATE_PENDING;
	enum fate fate = s != NOWHERE && fates[s] == FATE_ARRIVES ? FATE_ARRIVES : FATE_LOST;

	for (s = from; s != NOWHERE && fates[s] == FATE_PENDING; s = hop(map, s, lid))
		fates[s] = fate;
}

void losses_trace(const struct switch_map *map, lid_t lid, bool hosts_only, uint8_t *fates,
		  struct lid_losses *losses)
{
	uint32_t home = map->home[lid];

	memset(fates, FATE_UNKNOWN, map->switch_count);
	if (map->switches[home].table[lid] == map->home_port[lid])
		fates[home] = FATE_ARRIVES;
	for (uint32_t s = 0; s < map->switch_count; s++) {
		if (map->switches[s].part != map->part[lid] ||
		    (hosts_only && !map->switches[s].has_hosts))
			continue;
		settle(map, s, lid, fates);
		if (fates[s] == FATE_ARRIVES)
			continue;
		bool is_example = losses_wants_example(map, lid, s, losses);
		uint32_t at = is_example ? last_stop(map, s, lid) : s;

		losses_add(map, lid, s, at, losses_cause_at(map, at, lid), losses);
	}
	if (map->routes->groups)
		groups_trace(map, lid, hosts_only, fates, losses);
}

void losses_report(const struct switch_map *map, const struct fabric *fabric,
		   const struct lid_losses *losses, struct verdict *verdict)
{
	for (unsigned pass = 0; pass < 2; pass++)
		for (lid_t lid = 0; lid < map->size; lid++) {
			const struct lid_losses *lost = &losses[lid];

			if (!lost->count || (lost->count == lost->between_switches) != pass)
				continue;
			verdict->lost_count += lost->count;
			verdict->lost_between_switches += lost->between_switches;
			if (verdict->lost_lids++ >= VERDICT_LOST_MAX)
				continue;
			verdict->lost[verdict->lost_lids - 1] = lost->example;
			verdict->lost[verdict->lost_lids - 1].to = map_holder(map, fabric, lid);
		}
}

static void trace_block(void *context, unsigned block, unsigned worker G_GNUC_UNUSED)
{
	const struct job *job = context;
	g_autofree uint8_t *fates = g_malloc(job->map->switch_count + 1);

	for (lid_t lid = block * LFT_BLOCK; lid < (block + 1) * LFT_BLOCK; lid++)
		if (!job->map->unheld[lid])
			losses_trace(job->map, lid, false, fates, &job->losses[lid]);
}

void losses_find(const struct switch_map *map, const struct fabric *fabric, unsigned threads,
		 struct verdict *verdict)
{
	g_autofree struct lid_losses *losses = g_new0(struct lid_losses, map->size);

	parallel_for(threads, map->size / LFT_BLOCK, trace_block, &(struct job){ map, losses });
	losses_report(map, fabric, losses, verdict);
}
