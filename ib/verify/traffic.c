/* Follows each path with its own SLs, through lane maps that may change its lane at any switch. */
#include "ib/verify/groups.h"

enum { SLS = 16 };

/* The ports of a switch by the lane that they give one SL from one input; then those that drop it.
 */
struct fan {
	struct port_set ports[LANES_MAX + 1];
	unsigned lanes; /* a bit for each of those that has any */
};

/* A packet that has reached a switch. */
struct arrival {
	uint32_t at, channel; /* that is NOWHERE where it starts */
	unsigned in;
};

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
	GArray *arrivals; /* that are yet to be followed */
	/* Only for port groups. */
	struct port_set (*taken)[SLS][LANES_MAX]; /* the ports behind each bit of `cleared` */
	const struct fan *(*fans)[SLS]; /* by input; NULL until needed */
	GPtrArray *all_fans;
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

static const struct fan *fan_of(struct walk *walk, struct arrival arrival, unsigned sl)
{
	const struct mapped_switch *at = &walk->map->switches[arrival.at];
	const struct fan **known = &walk->fans[at->first_exit + arrival.in][sl];
	GPtrArray *all = walk->all_fans;
	struct fan fan;

	if (*known)
		return *known;
	memset(&fan, 0, sizeof(fan));
	for (unsigned out = 1; out <= at->port_count; out++) {
		unsigned lane = MIN(lane_through(walk, arrival.at, arrival.in, out, sl), LANES_MAX);

		port_set_add(&fan.ports[lane], out);
		fan.lanes |= 1U << lane;
	}
	if (!all->len || memcmp(all->pdata[all->len - 1], (void *)&fan, sizeof(fan)) != 0)
		g_ptr_array_add(all, g_memdup2(&fan, sizeof(fan)));
	return *known = all->pdata[all->len - 1];
}

static struct arrival next_arrival(const struct walk *walk, uint32_t s, unsigned out, unsigned lane)
{
	uint32_t exit = walk->map->switches[s].first_exit + out;

	return (struct arrival){ walk->map->exits[exit].to, waits_channel(&walk->waits, exit, lane),
				 walk->map->exits[exit].far_port };
}

/* The packet may leave by any of these ports, on this lane. */
static void branch(struct walk *walk, struct arrival from, const struct port_set *ports,
		   unsigned sl, unsigned lane, lid_t lid)
{
	struct port_set *taken = &walk->taken[from.at][sl][lane];

	if (!(walk->cleared[from.at][sl] >> lane & 1))
		*taken = (struct port_set){ 0 };
	walk->cleared[from.at][sl] |= 1 << lane;
	for (unsigned w = 0; from.channel != NOWHERE && w < walk->map->words; w++)
		waits_row(&walk->waits, from.channel)[lane * walk->map->words + w] |=
			ports->word[w];
	if (port_set_covers(taken, ports) && !walk->loop)
		return;
	for_each_port_in(ports, out) {
		struct arrival next = next_arrival(walk, from.at, out, lane);

		if (from.channel != NOWHERE)
			note_turn(walk, from.channel, next.channel, lid);
		if (!port_set_has(taken, out) && next.at != NOWHERE)
			g_array_append_val(walk->arrivals, next);
	}
	port_set_join(taken, ports);
}

/* False if one of the ports has no lane for the packet. */
static bool spread(struct walk *walk, struct arrival from, struct port_set exits, unsigned sl,
		   lid_t lid)
{
	const struct fan *fan = fan_of(walk, from, sl);

	port_set_add(&exits, walk->map->switches[from.at].table[lid]);
	for (unsigned lanes = fan->lanes; lanes; lanes &= lanes - 1) {
		unsigned lane = __builtin_ctz(lanes);
		struct port_set ports = fan->ports[lane];

		port_set_intersect(&ports, &exits);
		if (port_set_is_empty(&ports))
			continue;
		if (lane == LANES_MAX)
			return false;
		branch(walk, from, &ports, sl, lane, lid);
	}
	return true;
}

/* Follows static ports as far as a group. Returns the switch that has no lane, or NOWHERE. */
static uint32_t follow_one(struct walk *walk, struct arrival from, unsigned sl, lid_t lid)
{
	while (from.at != NOWHERE) {
		const struct mapped_switch *at = &walk->map->switches[from.at];
		unsigned out = at->table[lid];

		if (routes_group_of(walk->map->routes, at->node, lid))
			return spread(walk, from, map_group(walk->map, from.at, lid), sl, lid) ?
				       NOWHERE :
				       from.at;
		if (!out || out > at->port_count)
			break;
		unsigned lane = lane_through(walk, from.at, from.in, out, sl);

		if (lane >= LANES_MAX)
			return from.at;
		struct arrival next = next_arrival(walk, from.at, out, lane);

		if (from.channel != NOWHERE) {
			waits_add(&walk->waits, from.channel, lane, out);
			note_turn(walk, from.channel, next.channel, lid);
		}
		if (walk->cleared[from.at][sl] >> lane & 1)
			break;
		walk->cleared[from.at][sl] |= 1 << lane;
		from = next;
	}
	return NOWHERE;
}

/* Returns a switch that has no lane for the packet on one of its ways, or NOWHERE. */
static uint32_t follow(struct walk *walk, uint32_t s, unsigned in, unsigned sl, lid_t lid)
{
	uint32_t dropper = follow_one(walk, (struct arrival){ s, NOWHERE, in }, sl, lid);

	for (unsigned i = 0; i < walk->arrivals->len; i++) {
		uint32_t dropped =
			follow_one(walk, g_array_index(walk->arrivals, struct arrival, i), sl, lid);

		dropper = MIN(dropper, dropped);
	}
	if (walk->arrivals->len)
		g_array_set_size(walk->arrivals, 0);
	return dropper;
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
	g_autoptr(GArray) arrivals = g_array_new(false, false, sizeof(struct arrival));
	g_autoptr(GPtrArray) all_fans = g_ptr_array_new_with_free_func(g_free);
	struct walk walk = { fabric, map,     traffic,	waits_new(map, lanes), fates, cleared, NULL,
			     place,  verdict, arrivals, .all_fans = all_fans };

	if (routes->groups) {
		walk.taken = g_malloc_n(map->switch_count + 1, sizeof(*walk.taken));
		walk.fans = g_malloc0_n(map->exit_count + 1, sizeof(*walk.fans));
	}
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
	g_free(walk.taken);
	g_free(walk.fans);
	waits_destroy(&walk.waits);
	switch_map_free(map);
	return verdict_is_sound(verdict);
}
