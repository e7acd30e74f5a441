#include "ib/verify/losses.h"

#include <glib.h>

#include "ib/base/parallel.h"

struct job {
	const struct chart *chart;
	struct lid_losses *losses;
};

/* The next switch, or NOWHERE. */
static uint32_t hop(const struct chart *chart, uint32_t s, lid_t lid)
{
	const struct chart_switch *at = &chart->switches[s];

	return at->table[lid] <= at->port_count ? chart->exits[at->first_exit + at->table[lid]].to :
						  NOWHERE;
}

static enum loss_cause cause_at(const struct chart *chart, uint32_t s, lid_t lid)
{
	const struct chart_switch *at = &chart->switches[s];
	unsigned port = at->table[lid];

	if (hop(chart, s, lid) != NOWHERE)
		return LOSS_CIRCLES;
	if (port == NO_ROUTE)
		return LOSS_NO_ENTRY;
	if (port > at->port_count || (port && !chart->exits[at->first_exit + port].far_port))
		return LOSS_NO_CABLE;
	return LOSS_WRONG_PORT;
}

static bool is_between_switches(const struct chart *chart, lid_t lid, uint32_t from)
{
	return !chart->home_port[lid] && !chart->switches[from].has_hosts;
}

static bool makes_better_example(const struct chart *chart, lid_t lid, uint32_t from,
				 const struct lid_losses *losses)
{
	return !losses->count || (losses->count == losses->between_switches &&
				  !is_between_switches(chart, lid, from));
}

void losses_add(const struct chart *chart, lid_t lid, uint32_t from, uint32_t at,
		enum loss_cause cause, struct lid_losses *losses)
{
	if (makes_better_example(chart, lid, from, losses))
		losses->example = (struct lost_path){ .from = chart->switches[from].node,
						      .at = chart->switches[at].node,
						      .lid = lid,
						      .cause = cause };
	losses->count++;
	losses->between_switches += is_between_switches(chart, lid, from);
}

/* A walk of as many hops as there are switches has stopped, or is going in circles. */
static uint32_t last_stop(const struct chart *chart, uint32_t s, lid_t lid)
{
	for (uint32_t left = chart->switch_count; left && hop(chart, s, lid) != NOWHERE; left--)
		s = hop(chart, s, lid);
	return s;
}

static void settle(const struct chart *chart, uint32_t from, lid_t lid, uint8_t *fates)
{
	uint32_t s;

	for (s = from; s != NOWHERE && fates[s] == FATE_UNKNOWN; s = hop(chart, s, lid))
		fates[s] = FATE_PENDING;
	enum fate fate = s != NOWHERE && fates[s] == FATE_ARRIVES ? FATE_ARRIVES : FATE_LOST;

	for (s = from; s != NOWHERE && fates[s] == FATE_PENDING; s = hop(chart, s, lid))
		fates[s] = fate;
}

void losses_trace(const struct chart *chart, lid_t lid, bool hosts_only, uint8_t *fates,
		  struct lid_losses *losses)
{
	uint32_t home = chart->home[lid];
	bool has_lane = chart->routes->lane[lid] == chart->lane[lid];

	memset(fates, FATE_UNKNOWN, chart->switch_count);
	if (has_lane && chart->switches[home].table[lid] == chart->home_port[lid])
		fates[home] = FATE_ARRIVES;
	for (uint32_t s = 0; s < chart->switch_count; s++) {
		if (chart->switches[s].part != chart->part[lid] ||
		    (hosts_only && !chart->switches[s].has_hosts))
			continue;
		settle(chart, s, lid, fates);
		if (fates[s] == FATE_ARRIVES)
			continue;
		bool is_example = has_lane && makes_better_example(chart, lid, s, losses);
		uint32_t at = is_example ? last_stop(chart, s, lid) : s;

		losses_add(chart, lid, s, at, has_lane ? cause_at(chart, at, lid) : LOSS_NO_LANE,
			   losses);
	}
}

void losses_report(const struct chart *chart, const struct fabric *fabric,
		   const struct lid_losses *losses, struct verdict *verdict)
{
	for (unsigned pass = 0; pass < 2; pass++)
		for (lid_t lid = 0; lid < chart->size; lid++) {
			const struct lid_losses *lost = &losses[lid];

			if (!lost->count || (lost->count == lost->between_switches) != pass)
				continue;
			verdict->lost_count += lost->count;
			verdict->lost_between_switches += lost->between_switches;
			if (verdict->lost_lids++ >= VERDICT_LOST_MAX)
				continue;
			verdict->lost[verdict->lost_lids - 1] = lost->example;
			verdict->lost[verdict->lost_lids - 1].to = chart_holder(chart, fabric, lid);
		}
}

static void trace_block(void *context, unsigned block, unsigned worker G_GNUC_UNUSED)
{
	const struct job *job = context;
	g_autofree uint8_t *fates = g_malloc(job->chart->switch_count + 1);

	for (lid_t lid = block * LFT_BLOCK; lid < (block + 1) * LFT_BLOCK; lid++)
		if (!job->chart->unheld[lid])
			losses_trace(job->chart, lid, false, fates, &job->losses[lid]);
}

void losses_find(const struct chart *chart, const struct fabric *fabric, unsigned threads,
		 struct verdict *verdict)
{
	g_autofree struct lid_losses *losses = g_new0(struct lid_losses, chart->size);

	parallel_for(threads, chart->size / LFT_BLOCK, trace_block, &(struct job){ chart, losses });
	losses_report(chart, fabric, losses, verdict);
}
