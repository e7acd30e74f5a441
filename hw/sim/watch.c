/*
 * The search for credit loops, from the devices' own tables and nothing else.
 *
 * A lane is one VL of a link between switches, in one direction. Packets are followed from every
 * Active end port to every LID that a port holds and every group, and each turn from one lane to
 * the next is noted, for every port that a switch may choose. A cycle of such turns can deadlock.
 *
 * While only forwarding tables change, the turns of the changed LIDs are added to those noted
 * before. If even that is free of cycles, so are the tables. Otherwise the search starts anew.
 */
#include <errno.h>
#include <infiniband/umad_sm.h>

#include "hw/sim/choices.h"

enum { VLS = 16, SLS = 16, CHANNELS = 32, TURN_WORDS = (PORT_NUMBER_MAX + 2) * VLS / 64 };

/* A packet that is leaving by `port`. */
struct step {
	port_id port;
	uint8_t channel, vl;
};

struct lane {
	uint64_t turns[TURN_WORDS]; /* a bit for each port number and VL of the next switch */
	uint64_t seen_in; /* the last hunt for a cycle that came here */
	bool on_path;
	unsigned next_turn;
};

struct link {
	struct lane *lanes[VLS];
	/* By channel: the last flow that was followed here, above a bit for each VL that it took.
	 */
	uint64_t followed[CHANNELS];
	/* By SL: a bit for each VL, by channel, on which this switch's own end ports put packets.
	 */
	uint16_t (*entries)[CHANNELS];
	uint32_t entry_channels[VLS];
	uint16_t entries_known;
};

struct search {
	struct sim *sim;
	struct link **links; /* by port */
	GArray *switches; /* the port 0 of each that has links */
	GArray *steps;
	bool *held; /* by LID */
	uint8_t sl_like[SLS]; /* the lowest SL that every map treats the same */
	uint16_t sls; /* a bit for each of those */
	uint64_t flow, hunt;
	bool new_turns;
};

static bool carries_data(const struct sim *sim, port_id id)
{
	const struct port *port = live_port(sim, id);

	return port->state == PORT_ACTIVE && port->peer != NO_PORT &&
	       live_port(sim, port->peer)->state >= PORT_ARMED;
}

static void note_entry(struct search *search, port_id in, port_id out, uint8_t channel, unsigned sl)
{
	struct sim_hop hop = search->sim->dialect->hop(search->sim, in, out, channel);
	struct link *link = search->links[out];

	if (!hop.dropped) {
		link->entries[sl][hop.channel] |= 1U << hop.vl;
		link->entry_channels[sl] |= 1U << hop.channel;
	}
}

/* Works out once on which lanes of `out` the packets with this SL enter the fabric. */
static void learn_entries(struct search *search, port_id out, unsigned sl)
{
	struct sim *sim = search->sim;
	const struct node *node = node_of(sim->fabric, out);
	struct link *link = search->links[out];

	if (link->entries_known >> sl & 1)
		return;
	link->entries_known |= 1U << sl;
	link->entries = link->entries ?: g_malloc0_n(VLS, sizeof(*link->entries));
	if (live_port(sim, node->first_port)->state == PORT_ACTIVE)
		note_entry(search, node->first_port, out, sl, sl);
	for (port_id in = node->first_port + 1; in <= node->first_port + node->port_count; in++) {
		port_id host = live_port(sim, in)->peer;

		if (host == NO_PORT || on_switch(sim, host) || !carries_data(sim, host))
			continue;

		struct sim_hop first = sim->dialect->hop(sim, NO_PORT, host, sl);

		if (!first.dropped)
			note_entry(search, in, out, first.channel, sl);
	}
}

static void note_turn(struct search *search, struct step from, struct step to)
{
	struct lane **lane = &search->links[from.port]->lanes[from.vl];
	unsigned turn = live_port(search->sim, to.port)->number * VLS + to.vl;

	*lane = *lane ?: g_new0(struct lane, 1);
	search->new_turns |= !((*lane)->turns[turn / 64] >> turn % 64 & 1);
	(*lane)->turns[turn / 64] |= UINT64_C(1) << turn % 64;
}

/* Notes the turns that follow `step`, and queues the steps that this flow has not taken yet. */
static void advance(struct search *search, struct step step, lid_t lid)
{
	struct sim *sim = search->sim;
	port_id in = live_port(sim, step.port)->peer, outputs[PORT_NUMBER_MAX + 1];

	for (unsigned i = sim_switch_outputs(sim, in, lid, outputs); i--;) {
		struct link *link = search->links[outputs[i]];

		if (!link)
			continue;

		struct sim_hop hop = sim->dialect->hop(sim, in, outputs[i], step.channel);
		struct step next = { outputs[i], hop.channel, hop.vl };

		if (hop.dropped)
			continue;
		note_turn(search, step, next);
		if (link->followed[next.channel] >> VLS != search->flow)
			link->followed[next.channel] = search->flow << VLS;
		if (!(link->followed[next.channel] >> next.vl & 1)) {
			link->followed[next.channel] |= 1U << next.vl;
			g_array_append_val(search->steps, next);
		}
	}
}

static void follow(struct search *search, lid_t lid, unsigned sl)
{
	const GArray *switches = search->switches;
	port_id outputs[PORT_NUMBER_MAX + 1];

	search->flow++;
	for (unsigned index = 0; index < switches->len; index++) {
		port_id port0 = g_array_index(switches, port_id, index);

		for (unsigned i = sim_switch_outputs(search->sim, port0, lid, outputs); i--;) {
			const struct link *link = search->links[outputs[i]];

			if (!link)
				continue;
			learn_entries(search, outputs[i], sl);
			for (uint32_t channels = link->entry_channels[sl]; channels;
			     channels &= channels - 1) {
				unsigned channel = __builtin_ctz(channels);

				for (unsigned vls = link->entries[sl][channel]; vls; vls &= vls - 1)
					advance(search,
						(struct step){ outputs[i], channel,
							       __builtin_ctz(vls) },
						lid);
			}
		}
	}
	for (unsigned next = 0; next < search->steps->len; next++)
		advance(search, g_array_index(search->steps, struct step, next), lid);
	g_array_set_size(search->steps, 0);
}

static void follow_lids(struct search *search, lid_t first, lid_t end)
{
	const struct sim *sim = search->sim;

	for (lid_t lid = first; lid < MIN(end, LID_PERMISSIVE); lid++) {
		bool known = sim->watched_sls && lid <= sim->watched_top;

		if (lid < MLID_FIRST && !search->held[lid])
			continue;
		for (unsigned sls = known ? sim->watched_sls[lid] : search->sls; sls;
		     sls &= sls - 1)
			follow(search, lid, __builtin_ctz(sls));
	}
}

static struct lane *lane_of(const struct search *search, struct step step)
{
	return search->links[step.port]->lanes[step.vl];
}

/* Takes the next turn of the lane that `step` is on. */
static bool next_turn(const struct search *search, struct step step, struct step *next)
{
	struct lane *lane = lane_of(search, step);
	const struct node *node =
		node_of(search->sim->fabric, live_port(search->sim, step.port)->peer);

	while (lane->next_turn < (node->port_count + 1U) * VLS) {
		uint64_t left = lane->turns[lane->next_turn / 64] >> lane->next_turn % 64;

		if (left) {
			unsigned turn = lane->next_turn + __builtin_ctzll(left);

			lane->next_turn = turn + 1;
			*next = (struct step){ .port = node->first_port + turn / VLS,
					       .vl = turn % VLS };
			return true;
		}
		lane->next_turn = (lane->next_turn | 63) + 1;
	}
	return false;
}

static void describe_loop(const struct search *search, struct step start, struct error *loop)
{
	g_autoptr(GString) text = g_string_new(NULL);

	for (unsigned i = 0; i < search->steps->len; i++) {
		struct step step = g_array_index(search->steps, struct step, i);

		if (text->len || lane_of(search, step) == lane_of(search, start))
			g_string_append_printf(text, "%s\"%s\" port %u VL%u",
					       text->len ? " -> " : "",
					       node_of(search->sim->fabric, step.port)->description,
					       live_port(search->sim, step.port)->number, step.vl);
	}
	error_set(loop, -EDEADLK, "%s", text->str);
}

/* Depth first, with the path in `steps`. */
static bool leads_to_cycle(struct search *search, struct step next, struct error *loop)
{
	GArray *path = search->steps;

	for (;;) {
		struct lane *lane = lane_of(search, next);

		if (lane && lane->on_path) {
			describe_loop(search, next, loop);
			return true;
		}
		if (lane && lane->seen_in != search->hunt) {
			lane->seen_in = search->hunt;
			lane->on_path = true;
			lane->next_turn = 0;
			g_array_append_val(path, next);
		}
		while (path->len &&
		       !next_turn(search, g_array_index(path, struct step, path->len - 1), &next)) {
			lane_of(search, g_array_index(path, struct step, path->len - 1))->on_path =
				false;
			g_array_set_size(path, path->len - 1);
		}
		if (!path->len)
			return false;
	}
}

static bool has_cycle(struct search *search, struct error *loop)
{
	search->hunt++;
	search->new_turns = false;
	for (port_id id = 0; id < search->sim->fabric->port_count; id++)
		for (unsigned vl = 0; search->links[id] && vl < VLS; vl++)
			if (leads_to_cycle(search, (struct step){ .port = id, .vl = vl }, loop))
				return true;
	return false;
}

void sim_watch_forget(struct sim *sim)
{
	g_autofree struct search *search = g_steal_pointer(&sim->search);

	if (!search)
		return;
	for (port_id id = 0; id < sim->fabric->port_count; id++) {
		g_autofree struct link *link = search->links[id];

		if (!link)
			continue;
		for (unsigned vl = 0; vl < VLS; vl++)
			g_free(link->lanes[vl]);
		g_free(link->entries);
	}
	g_array_unref(search->switches);
	g_array_unref(search->steps);
	g_free(search->links);
	g_free(search->held);
}

static void add_link(struct search *search, port_id id)
{
	port_id port0 = node_of(search->sim->fabric, id)->first_port;
	GArray *switches = search->switches;

	search->links[id] = g_new0(struct link, 1);
	if (!switches->len || g_array_index(switches, port_id, switches->len - 1) != port0)
		g_array_append_val(switches, port0);
}

/* Parts the SLs to which one map gives different values. */
static void tell_apart(struct search *search, const uint8_t values[SLS])
{
	uint8_t was[SLS];

	memcpy(was, search->sl_like, SLS);
	for (unsigned sl = 0; sl < SLS; sl++) {
		unsigned like = was[sl];

		while (was[like] != was[sl] || values[like] != values[sl])
			like++;
		search->sl_like[sl] = like;
		search->sls |= 1U << like;
	}
}

/* On Omni-Path only the sender looks at the SL. */
static void compare_sls(struct search *search, port_id id)
{
	struct sim *sim = search->sim;
	uint8_t vls[SLS];

	if (sim->fabric->dialect == DIALECT_OMNIPATH) {
		if (end_port_of(sim->fabric, id) == id && live_port(sim, id)->state == PORT_ACTIVE)
			tell_apart(search, sim_table(sim, id, TABLE_SL_TO_SC));
		return;
	}
	for (unsigned in = 0; search->links[id] && in <= node_of(sim->fabric, id)->port_count;
	     in++) {
		const uint8_t *map = sim_table(sim, id, TABLE_CHANNELS) + in * SLS / 2;

		if (in && !memcmp(map, map - SLS / 2, SLS / 2))
			continue;
		for (unsigned sl = 0; sl < SLS; sl++)
			vls[sl] = field_get(map, field_at(FIELD(0, 0, 4), sl));
		tell_apart(search, vls);
	}
}

/* Starts anew. What it has noted is kept only if there is no loop. */
static bool find_loop(struct sim *sim, struct error *loop)
{
	struct search *search = g_new0(struct search, 1);
	lid_t end = 0, groups = 0;

	sim_watch_forget(sim);
	sim->search = search;
	search->sim = sim;
	search->sls = 1;
	search->links = g_new0(struct link *, sim->fabric->port_count);
	search->switches = g_array_new(false, false, sizeof(port_id));
	search->steps = g_array_new(false, false, sizeof(struct step));
	search->held = g_new0(bool, MLID_FIRST);
	for (port_id id = 0; id < sim->fabric->port_count; id++) {
		const struct port *port = live_port(sim, id);

		if (on_switch(sim, id) && carries_data(sim, id) && on_switch(sim, port->peer))
			add_link(search, id);
		compare_sls(search, id);
		for (lid_t lid = port->lid;
		     lid && lid < MIN(port->lid + (1U << port->lmc), MLID_FIRST); lid++) {
			search->held[lid] = true;
			end = MAX(end, lid + 1);
		}
		groups = MAX(groups, device_of(sim, id)->mft_size);
	}
	follow_lids(search, 1, end);
	follow_lids(search, MLID_FIRST, MLID_FIRST + groups);

	bool found = has_cycle(search, loop);

	if (found || !sim->options.watch)
		sim_watch_forget(sim);
	return found;
}

static bool is_forwarding_table(uint16_t attribute)
{
	return attribute == UMAD_SM_ATTR_LINEAR_FT || attribute == UMAD_SM_ATTR_MCAST_FT ||
	       attribute == MELLANOX_ATTR_ADAPTIVE_GROUPS ||
	       attribute == MELLANOX_ATTR_ADAPTIVE_LFT || attribute == OPA_ATTR_PORT_GROUP ||
	       attribute == OPA_ATTR_PORT_GROUP_FORWARDING;
}

/* A change at a host concerns its own LID, at every switch. */
static void check_choices(const struct sma_request *request)
{
	struct sim *sim = request->sim;
	lid_t lid = live_port(sim, request->end)->lid;

	if (is_forwarding_table(request->attribute))
		sim_choices_check(sim, request->node, request->first_lid, request->end_lid);
	else if (on_switch(sim, request->end))
		sim_choices_check(sim, request->node, 1, MLID_FIRST);
	else
		for (node_id node = 0; node < sim->fabric->node_count; node++)
			sim_choices_check(sim, node, lid, lid + 1);
}

void sim_watch_check(const struct sma_request *request)
{
	struct sim *sim = request->sim;
	struct error loop;

	if (!is_forwarding_table(request->attribute))
		sim_watch_forget(sim);
	if (!sim->options.watch || !request->rerouted)
		return;
	sim->stats.watched_writes++;
	check_choices(request);
	if (sim->search) {
		follow_lids(sim->search, request->first_lid, request->end_lid);
		if (!sim->search->new_turns || !has_cycle(sim->search, NULL))
			return;
	}
	if (find_loop(sim, &loop) && !sim->stats.credit_loops++)
		g_strlcpy(sim->stats.first_loop, loop.text, sizeof(sim->stats.first_loop));
}

void sim_watch(struct sim *sim, bool on)
{
	SIM_LOCKED(sim);
	sim->options.watch = on;
	sim_watch_forget(sim);
}

void sim_watch_sls(struct sim *sim, const uint16_t *sls, lid_t top)
{
	SIM_LOCKED(sim);
	g_free(sim->watched_sls);
	sim->watched_sls = g_memdup2(sls, (top + 1) * sizeof(*sls));
	sim->watched_top = top;
	sim_watch_forget(sim);
}

bool sim_has_credit_loop(struct sim *sim, struct error *loop)
{
	SIM_LOCKED(sim);
	return find_loop(sim, loop);
}
