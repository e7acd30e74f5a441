/* Follows each path with its own SLs, through lane maps that may change its lane at any switch. */
#include "ib/verify/losses.h"
#include "ib/verify/waits.h"

enum { SLS = 16 };

struct walk {
	const struct fabric *fabric;
	const struct switch_map *map;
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
	const struct mapped_switch *at = &walk->map->switches[s];
	const struct mapped_exit *exits = &walk->map->exits[at->first_exit];

	return traffic->lane ? traffic->lane(traffic->context, at->node, in, out, sl) :
			       exits[out].split && exits[in].to != NOWHERE;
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
	const struct switch_map *map = walk->map;

	for (uint32_t channel = NOWHERE; s != NOWHERE;) {
		const struct mapped_switch *at = &map->switches[s];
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
		in = map->exits[at->first_exit + out].far_port;
		s = map->exits[at->first_exit + out].to;
	}
	return NOWHERE;
}

/* Returns a switch that drops some of what this one's senders send, or NOWHERE. */
static uint32_t send_from(struct walk *walk, uint32_t s, lid_t lid)
{
	const struct mapped_switch *at = &walk->map->switches[s];
	const struct traffic *traffic = walk->traffic;
	uint32_t dropper = NOWHERE;

	for (unsigned in = traffic->hosts_only; in <= at->port_count; in++) {
		const struct mapped_exit *exit = &walk->map->exits[at->first_exit + in];
		port_id port = port_id_of(walk->fabric, at->node, in);

		if (in && (exit->to != NOWHERE || !exit->far_port))
			continue;
		if (walk->map->home[lid] == s && walk->map->home_port[lid] == in)
			continue;
		unsigned levels =
			traffic->levels ?
				traffic->levels(traffic->context,
						in ? walk->fabric->ports[port].peer : port, lid) :
				1;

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
	const struct switch_map *map = walk->map;
	bool hosts_only = walk->traffic->hosts_only;

	for (lid_t lid = 0; lid < map->size; lid++) {
		if (map->unheld[lid] || (hosts_only && !map->home_port[lid]))
			continue;
		losses[lid] = (struct lid_losses){ 0 };
		losses_trace(map, lid, hosts_only, walk->fates, &losses[lid]);
		memset(walk->cleared, 0, map->switch_count * sizeof(*walk->cleared));
		for (uint32_t s = 0; s < map->switch_count; s++) {
			uint32_t dropper = send_from(walk, s, lid);

			if (dropper == NOWHERE)
				continue;
			/* Those who come later must meet the drop too. */
			if (walk->fates[s] == FATE_ARRIVES) {
				losses_add(map, lid, s, dropper, LOSS_NO_LANE, &losses[lid]);
				memset(walk->cleared, 0,
				       map->switch_count * sizeof(*walk->cleared));
			}
		}
	}
}

bool verify_traffic(const struct fabric *fabric, const struct routes *routes,
		    const struct traffic *traffic, struct verdict *verdict)
{
	struct switch_map *map = switch_map_new(fabric, routes);
	unsigned lanes = traffic->lane ? LANES_MAX : lanes_count(map->lanes);
	g_autofree struct lid_losses *losses = g_new0(struct lid_losses, map->size);
	g_autofree uint8_t *fates = g_malloc(map->switch_count + 1);
	g_autofree void *cleared = g_malloc_n(map->switch_count + 1, SLS);
	g_autofree uint32_t *place = g_new0(uint32_t, map->exit_count * lanes + 1);
	struct walk walk = { fabric, map,   traffic, waits_new(map, lanes), fates, cleared,
			     NULL,   place, verdict };

	*verdict = (struct verdict){ .clash_count = map->clash_count,
				     .clash = { map->clash[0], map->clash[1] } };
	walk_all(&walk, losses);
	losses_report(map, fabric, losses, verdict);

	g_autoptr(GArray) loop = waits_find_loop(&walk.waits, map);

	if (loop) {
		waits_report(&walk.waits, map, fabric, loop, verdict);
		for (unsigned i = 0; i < loop->len; i++)
			place[g_array_index(loop, uint32_t, i)] = i + 1;
		walk.loop = loop;
		walk_all(&walk, losses);
	}
	waits_destroy(&walk.waits);
	switch_map_free(map);
	return verdict_is_sound(verdict);
}
