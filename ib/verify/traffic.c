/* Follows each path with its own SLs, through lane maps that may change its lane at any switch. */
#include "ib/verify/losses.h"
#include "ib/verify/waits.h"

enum { SLS = 16 };

struct walk {
	const struct fabric *fabric;
	const struct chart *chart;
	const struct traffic *traffic;
	struct waits waits;
	uint8_t *fates;
	/* By switch and SL: the lanes on which packets for this LID have left it, and arrived. */
	uint8_t (*cleared)[SLS];
	/* Once a loop is known, a second walk learns whose packets make its turns. */
	const GArray *loop;
	uint32_t *place; /* by channel: its index in the loop, plus one */
	struct verdict *verdict;
};

static unsigned lane_through(const struct walk *walk, uint32_t s, unsigned in, unsigned out,
			     unsigned sl)
{
	const struct traffic *traffic = walk->traffic;

	return traffic->lane ?
		       traffic->lane(traffic->context, walk->chart->switches[s].node, in, out, sl) :
		       sl;
}

static void note_turn(struct walk *walk, uint32_t channel, uint32_t next, lid_t lid)
{
	uint32_t place = walk->loop ? walk->place[channel] : 0;

	if (place && place <= VERDICT_LOOP_MAX && !walk->verdict->loop[place - 1].lid &&
	    g_array_index(walk->loop, uint32_t, place % walk->loop->len) == next)
		walk->verdict->loop[place - 1].lid = lid;
}

/* Returns the switch that has no lane for the packet, or NOWHERE. */
static uint32_t follow(struct walk *walk, uint32_t s, unsigned in, unsigned sl, lid_t lid)
{
	const struct chart *chart = walk->chart;

	for (uint32_t channel = NOWHERE; s != NOWHERE;) {
		const struct chart_switch *at = &chart->switches[s];
		unsigned out = at->table[lid];

		if (!out || out > at->port_count)
			break;
		unsigned lane = lane_through(walk, s, in, out, sl);

		if (lane >= LANES_MAX)
			return s;
		uint32_t next = waits_channel(&walk->waits, at->first_exit + out, lane);

		if (channel != NOWHERE) {
			waits_add(&walk->waits, channel, lane, out);
			note_turn(walk, channel, next, lid);
		}
		if (walk->cleared[s][sl] >> lane & 1)
			break;
		walk->cleared[s][sl] |= 1 << lane;
		channel = next;
		in = chart->exits[at->first_exit + out].far_port;
		s = chart->exits[at->first_exit + out].to;
	}
	return NOWHERE;
}

/* Returns a switch that drops some of what this one's senders send, or NOWHERE. */
static uint32_t send_from(struct walk *walk, uint32_t s, lid_t lid)
{
	const struct chart_switch *at = &walk->chart->switches[s];
	const struct traffic *traffic = walk->traffic;
	uint32_t dropper = NOWHERE;

	for (unsigned in = traffic->hosts_only; in <= at->port_count; in++) {
		const struct chart_exit *exit = &walk->chart->exits[at->first_exit + in];
		port_id port = port_id_of(walk->fabric, at->node, in);

		if (in && (exit->to != NOWHERE || !exit->far_port))
			continue;
		if (walk->chart->home[lid] == s && walk->chart->home_port[lid] == in)
			continue;
		unsigned levels =
			traffic->levels ?
				traffic->levels(traffic->context,
						in ? walk->fabric->ports[port].peer : port, lid) :
				1U << walk->chart->lane[lid];

		for (; levels; levels &= levels - 1) {
			uint32_t dropped = follow(walk, s, in, __builtin_ctz(levels), lid);

			dropper = MIN(dropper, dropped);
		}
		if (!traffic->levels && !traffic->lane)
			break;
	}
	return dropper;
}

static void walk_all(struct walk *walk, struct lid_losses *losses)
{
	const struct chart *chart = walk->chart;
	bool hosts_only = walk->traffic->hosts_only;

	for (lid_t lid = 0; lid < chart->size; lid++) {
		if (chart->unheld[lid] || (hosts_only && !chart->home_port[lid]))
			continue;
		losses[lid] = (struct lid_losses){ 0 };
		losses_trace(chart, lid, hosts_only, walk->fates, &losses[lid]);
		memset(walk->cleared, 0, chart->switch_count * sizeof(*walk->cleared));
		for (uint32_t s = 0; s < chart->switch_count; s++) {
			uint32_t dropper = send_from(walk, s, lid);

			if (dropper == NOWHERE)
				continue;
			/* Those who come later must meet the drop too. */
			if (walk->fates[s] == FATE_ARRIVES) {
				losses_add(chart, lid, s, dropper, LOSS_NO_LANE, &losses[lid]);
				memset(walk->cleared, 0,
				       chart->switch_count * sizeof(*walk->cleared));
			}
		}
	}
}

bool verify_traffic(const struct fabric *fabric, const struct routes *routes,
		    const struct traffic *traffic, struct verdict *verdict)
{
	struct chart *chart = chart_new(fabric, routes);
	unsigned lanes = traffic->levels || traffic->lane ? LANES_MAX : chart->lane_count;
	g_autofree struct lid_losses *losses = g_new0(struct lid_losses, chart->size);
	g_autofree uint8_t *fates = g_malloc(chart->switch_count + 1);
	g_autofree void *cleared = g_malloc_n(chart->switch_count + 1, SLS);
	g_autofree uint32_t *place = g_new0(uint32_t, chart->exit_count * lanes + 1);
	struct walk walk = { fabric, chart, traffic, waits_new(chart, lanes), fates, cleared,
			     NULL,   place, verdict };

	*verdict = (struct verdict){ .clash_count = chart->clash_count,
				     .clash = { chart->clash[0], chart->clash[1] } };
	walk_all(&walk, losses);
	losses_report(chart, fabric, losses, verdict);

	g_autoptr(GArray) loop = waits_find_loop(&walk.waits, chart);

	if (loop) {
		waits_report(&walk.waits, chart, fabric, loop, 0, verdict);
		for (unsigned i = 0; i < loop->len; i++)
			place[g_array_index(loop, uint32_t, i)] = i + 1;
		walk.loop = loop;
		walk_all(&walk, losses);
	}
	g_free(walk.waits.rows);
	chart_free(chart);
	return verdict_is_sound(verdict);
}
