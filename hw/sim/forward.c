/* Packets that are routed by LID: through forwarding tables, lane maps and P_Key checks. */
#include <infiniband/umad_sm.h>

#include "hw/sim/choices.h"
#include "hw/sim/counters.h"
#include "ib/attr_vport.h"

/* A multicast storm ends after this many copies for each port of the fabric. */
enum { STORM_COPIES = 4, PACKET_OVERHEAD = 32 };

struct journey {
	struct sim *sim;
	lid_t from, to;
	uint64_t to_guid;
	unsigned from_index; /* of the virtual port that sends, or 0 */
	port_id receiver; /* the endpoint that took it */
	uint16_t pkey;
	uint32_t bytes;
	bool smp; /* on VL15, which needs no Active port, lane or P_Key */
	bool data; /* it moves the traffic counters */
	bool ordered; /* as every MAD is */
	GHashTable *seen; /* if it takes every way: the positions that it has been in */
	struct sim_delivery outcome;
};

/* A packet that has just come in by `port`. */
struct position {
	port_id port;
	uint8_t channel;
	unsigned hops;
};

static bool is_multicast(lid_t lid)
{
	return lid >= MLID_FIRST && lid < LID_PERMISSIVE;
}

static bool drop(struct journey *journey, port_id port, enum counter counter, const char *why)
{
	journey->outcome.dropped = why;
	journey->outcome.dropped_at = port;
	if (counter != COUNTER_COUNT)
		sim_count(journey->sim, port, counter, 1);
	return false;
}

static void count_traffic(struct journey *journey, port_id out, port_id in, unsigned vl)
{
	struct sim *sim = journey->sim;
	unsigned unit = sim_dialect(sim) == DIALECT_OMNIPATH ? 8 : 4;
	uint64_t words = ((uint64_t)journey->bytes + PACKET_OVERHEAD + unit - 1) / unit;
	bool group = is_multicast(journey->to);

	sim_count_on_vl(sim, out, vl, COUNTER_XMIT_DATA, words);
	sim_count_on_vl(sim, in, vl, COUNTER_RCV_DATA, words);
	sim_count_on_vl(sim, out, vl, COUNTER_XMIT_PACKETS, 1);
	sim_count_on_vl(sim, in, vl, COUNTER_RCV_PACKETS, 1);
	sim_count(sim, out, group ? COUNTER_MULTICAST_XMIT_PACKETS : COUNTER_UNICAST_XMIT_PACKETS,
		  1);
	sim_count(sim, in, group ? COUNTER_MULTICAST_RCV_PACKETS : COUNTER_UNICAST_RCV_PACKETS, 1);
}

/* A switch lets in no more than the membership that its table grants. */
static bool passes_inbound(struct sim *sim, port_id port, uint16_t pkey)
{
	return !sim->ports[port].enforce_inbound || sim_pkey_find(sim, port, pkey) >= 0 ||
	       sim_pkey_find(sim, port, pkey | PKEY_FULL) >= 0;
}

/* Moves a packet over the link of `out`. `at->port` is NO_PORT at its source. */
static bool cross(struct journey *journey, struct position *at, port_id out)
{
	struct sim *sim = journey->sim;
	port_id peer = live_port(sim, out)->peer;

	if (peer == NO_PORT)
		return drop(journey, out, COUNTER_XMIT_DISCARDS, "the link is down");
	if (++at->hops > ROUTE_HOPS_MAX)
		return drop(journey, out, COUNTER_XMIT_DISCARDS, "the tables loop");
	if (journey->smp) {
		at->port = peer;
		return true;
	}
	if (live_port(sim, out)->state != PORT_ACTIVE || live_port(sim, peer)->state < PORT_ARMED)
		return drop(journey, out, COUNTER_XMIT_DISCARDS, "the link is not Active");

	struct sim_hop hop = sim->dialect->hop(sim, at->port, out, at->channel);

	if (hop.dropped)
		return drop(journey, out, COUNTER_XMIT_DISCARDS, hop.dropped);
	if (journey->bytes > mtu_bytes(hop.mtu))
		return drop(journey, out, COUNTER_XMIT_DISCARDS,
			    "it is larger than the link's MTU");
	if (sim->ports[out].enforce_outbound && sim_pkey_match(sim, out, journey->pkey) < 0)
		return drop(journey, out, COUNTER_XMIT_CONSTRAINT_ERRORS,
			    "the switch does not let its P_Key out");
	if (journey->data)
		count_traffic(journey, out, peer, hop.vl);
	if (!passes_inbound(sim, peer, journey->pkey))
		return drop(journey, peer, COUNTER_RCV_CONSTRAINT_ERRORS,
			    "the switch does not let its P_Key in");
	journey->outcome.lanes |= 1U << hop.vl;
	at->port = peer;
	at->channel = hop.channel;
	return true;
}

static bool is_active(const struct sim *sim, port_id port)
{
	return live_port(sim, port)->state == PORT_ACTIVE;
}

/* For packets that may be reordered on `sls`, and with `ordered` for those that may not. */
static unsigned unicast_outputs(const struct sim *sim, port_id in, lid_t lid, uint32_t sls,
				bool ordered, port_id *outputs)
{
	const struct node *node = node_of(sim->fabric, in);
	struct sim_choices choices;
	bool takes_first = ordered || sim_dialect(sim) == DIALECT_OMNIPATH;
	unsigned count = 0;

	sim_choices(sim, live_port(sim, in)->node, lid, &choices);
	port_id first =
		choices.port <= node->port_count ? node->first_port + choices.port : NO_PORT;
	bool is_down = first != NO_PORT && choices.port && !is_active(sim, first);
	bool chooses = choices.sls & (choices.reorders_all ? UINT32_MAX : sls) ||
		       (choices.recovers && is_down);

	for (unsigned i = 0; chooses && i < choices.count; i++) {
		port_id out = node->first_port + choices.group[i];

		takes_first |= out == first;
		if (out != first && out != in && is_active(sim, out))
			outputs[count++] = out;
	}
	if (first != NO_PORT && (first != in || !choices.port) &&
	    (!count || (takes_first && !is_down)))
		outputs[count++] = first;
	return count;
}

unsigned sim_switch_outputs(const struct sim *sim, port_id in, lid_t lid, port_id *outputs)
{
	const struct node *node = node_of(sim->fabric, in);
	const struct sim_node *device = device_of(sim, in);
	unsigned count = 0, entry = in - node->first_port;

	if (!is_multicast(lid))
		return unicast_outputs(sim, in, lid, UINT32_MAX, true, outputs);
	/* A MulticastFDBTop of 0 sets no limit. */
	if (lid - MLID_FIRST >= device->mft_size || (device->mft_top && lid > device->mft_top))
		return 0;

	const uint8_t *mask = device->mft + (size_t)(lid - MLID_FIRST) * mft_width(node);

	for (unsigned out = 0; out <= node->port_count; out++)
		if (out != entry && mask[out / 8] >> out % 8 & 1)
			outputs[count++] = node->first_port + out;
	return count;
}

static bool accepts(struct journey *journey, port_id endpoint)
{
	struct sim *sim = journey->sim;
	port_id port = endpoint_host(endpoint);

	if (sim_state_of(sim, endpoint) < PORT_ARMED)
		return drop(journey, port, COUNTER_COUNT, "the receiver is not Active");
	if (sim_pkey_match(sim, endpoint, journey->pkey) >= 0)
		return true;
	if (is_vport(endpoint)) {
		sim_vport_raise_trap(sim, endpoint, TRAP_VPORT_BAD_P_KEY, journey->from);
	} else {
		sim_count_violation(sim, port, sim->dialect->p_key_violations);
		sim_trap_raise(sim, port,
			       (struct sim_trap_details){ .number = UMAD_SM_BAD_PKEY_TRAP,
							  .sender = journey->from });
	}
	return drop(journey, port, COUNTER_COUNT, "the receiver has no matching P_Key");
}

/* SMPs are for the physical port, at any of its LIDs. */
static bool is_delivered(struct journey *journey, port_id port)
{
	if (!sim_port_has_lid(journey->sim, port, journey->to))
		return drop(journey, port, COUNTER_COUNT, "it reached a port with another LID");
	journey->receiver =
		journey->smp ? port :
			       sim_addressee(journey->sim, port, journey->to, journey->to_guid);
	if (journey->receiver == NO_PORT)
		return drop(journey, port, COUNTER_COUNT, "nobody behind that LID has its GID");
	return journey->smp || accepts(journey, journey->receiver);
}

/* Each endpoint of the port that has the P_Key takes a copy. Returns how many did. */
static unsigned share_out(struct journey *journey, port_id port, port_id sender, GArray *receivers)
{
	struct sim *sim = journey->sim;
	const struct sim_virtualization *all = sim->ports[port].virtualization;
	unsigned before = receivers->len;

	for (unsigned index = 0; all && index < all->count; index++) {
		port_id endpoint = vport_id(port, index);

		if (endpoint != sender && sim_state_of(sim, endpoint) >= PORT_ARMED &&
		    sim_pkey_match(sim, endpoint, journey->pkey) >= 0)
			g_array_append_val(receivers, endpoint);
	}
	return receivers->len - before;
}

/* Leaves the end port `from`: over its link, or from port 0 into its switch. */
static bool depart(struct journey *journey, port_id from, uint8_t sl, struct position *at)
{
	struct sim *sim = journey->sim;

	*at = (struct position){ .port = NO_PORT, .channel = sl };
	if (!journey->smp && sim_state_of(sim, vport_id(from, journey->from_index)) != PORT_ACTIVE)
		return drop(journey, from, COUNTER_COUNT, "the sender is not Active");
	if (!on_switch(sim, from))
		return cross(journey, at, from);
	at->port = from;
	return true;
}

static port_id arrive(struct journey *journey, port_id port)
{
	return is_delivered(journey, end_port_of(journey->sim->fabric, port)) ? port : NO_PORT;
}

static bool has_been(const struct journey *journey, struct position at)
{
	return journey->seen &&
	       !g_hash_table_add(journey->seen,
				 GSIZE_TO_POINTER((size_t)at.port << 8 | at.channel));
}

/* Its depth is bounded by ROUTE_HOPS_MAX. NOLINTNEXTLINE(misc-no-recursion) */
static port_id go_on(struct journey *journey, struct position at)
{
	struct sim *sim = journey->sim;
	port_id outputs[PORT_NUMBER_MAX + 1], end = NO_PORT;

	if (!on_switch(sim, at.port))
		return arrive(journey, at.port);
	unsigned count =
		unicast_outputs(sim, at.port, journey->to,
				journey->ordered && !journey->seen ? 0 : 1U << at.channel % 32,
				journey->ordered, outputs);

	if (!count)
		drop(journey, at.port, COUNTER_RCV_SWITCH_RELAY_ERRORS,
		     "the switch has no route for it");
	if (count > 1 && !journey->seen) {
		outputs[0] =
			outputs[journey->ordered ? 0 : g_rand_int_range(sim->random, 0, count)];
		count = 1;
	}
	for (unsigned i = 0; i < count; i++) {
		struct position next = at;

		if (!live_port(sim, outputs[i])->number)
			end = arrive(journey, at.port);
		else if (!cross(journey, &next, outputs[i]))
			end = NO_PORT;
		/* The first way always goes on, so that one that circles is found out. */
		else if (!has_been(journey, next) || !i)
			end = go_on(journey, next);
		if (end == NO_PORT)
			break;
	}
	return end;
}

/* Returns the physical port by which it arrived, or NO_PORT. */
static port_id travel(struct journey *journey, port_id from, uint8_t sl)
{
	struct sim *sim = journey->sim;
	struct position at = { .port = from };

	if (!sim_port_has_lid(sim, from, journey->to) && !depart(journey, from, sl, &at))
		return NO_PORT;
	if (journey->from_index &&
	    sim_state_of(sim, vport_id(from, journey->from_index)) != PORT_ACTIVE) {
		drop(journey, from, COUNTER_COUNT, "the sender is not Active");
		return NO_PORT;
	}
	return at.port == from && port_holds_lid(live_port(sim, from), journey->to) ?
		       arrive(journey, from) :
		       go_on(journey, at);
}

bool sim_forward_mad(struct sim *sim, struct mad_packet *packet)
{
	struct journey journey = {
		.sim = sim,
		.from = packet->slid,
		.to = packet->dlid,
		.to_guid = packet->has_grh ? packet->to_guid : 0,
		.from_index = packet->from_index,
		.pkey = packet->pkey,
		.bytes = IB_PACKET_SIZE,
		.ordered = true,
		.smp = is_smp_class(field_get(packet->mad, MAD_CLASS)),
	};

	if (is_multicast(packet->dlid))
		return false;
	packet->entry = travel(&journey, packet->from, packet->sl);
	if (packet->entry == NO_PORT)
		return false;
	packet->to = end_port_of(sim->fabric, packet->entry);
	packet->to_index = endpoint_index(journey.receiver);
	return true;
}

static void flood(struct journey *journey, const struct sim_packet *packet, GArray *receivers)
{
	struct sim *sim = journey->sim;
	g_autoptr(GArray) copies = g_array_new(false, false, sizeof(struct position));
	port_id outputs[PORT_NUMBER_MAX + 1];
	struct position at;

	if (depart(journey, endpoint_host(packet->from), packet->sl, &at))
		g_array_append_val(copies, at);
	if (sim_state_of(sim, packet->from) == PORT_ACTIVE)
		share_out(journey, endpoint_host(packet->from), packet->from, receivers);
	for (unsigned next = 0; next < copies->len; next++) {
		at = g_array_index(copies, struct position, next);
		if (copies->len > STORM_COPIES * sim->fabric->port_count) {
			drop(journey, at.port, COUNTER_COUNT, "the tables loop");
			return;
		}
		if (!on_switch(sim, at.port)) {
			if (!share_out(journey, at.port, NO_PORT, receivers) &&
			    accepts(journey, at.port))
				g_array_append_val(receivers, at.port);
			continue;
		}
		for (unsigned i = sim_switch_outputs(sim, at.port, journey->to, outputs); i--;) {
			struct position copy = at;

			if (live_port(sim, outputs[i])->number) {
				if (cross(journey, &copy, outputs[i]))
					g_array_append_val(copies, copy);
			} else if (accepts(journey, outputs[i])) {
				g_array_append_val(receivers, outputs[i]);
			}
		}
	}
}

struct sim_delivery sim_send_packet(struct sim *sim, const struct sim_packet *packet)
{
	GArray *receivers = g_array_new(false, false, sizeof(port_id));
	g_autoptr(GHashTable) seen = packet->every_way ? g_hash_table_new(NULL, NULL) : NULL;
	struct journey journey = { .sim = sim,
				   .to = packet->to,
				   .to_guid = packet->to_guid,
				   .from_index = endpoint_index(packet->from),
				   .bytes = packet->bytes,
				   .data = true,
				   .ordered = packet->ordered,
				   .seen = seen,
				   .outcome.dropped_at = NO_PORT };

	SIM_LOCKED(sim);
	int index = sim_pkey_match(sim, packet->from, packet->pkey | PKEY_FULL);

	port_id from = endpoint_host(packet->from);

	journey.from = sim_lid_of(sim, packet->from);
	journey.pkey = sim_pkey_at(sim, packet->from, index);
	if (!is_end_port(sim, from)) {
		drop(&journey, from, COUNTER_COUNT, "the sender is no end port");
	} else if (index < 0) {
		drop(&journey, from, COUNTER_COUNT, "the sender is not in that partition");
	} else if (is_multicast(packet->to)) {
		flood(&journey, packet, receivers);
	} else if (sim_needs_grh(sim, packet->from) && !packet->to_guid) {
		drop(&journey, from, COUNTER_COUNT, "the sender requires a GRH");
	} else if (travel(&journey, from, packet->sl) != NO_PORT) {
		g_array_append_val(receivers, journey.receiver);
	}
	journey.outcome.count = receivers->len;
	journey.outcome.receivers = (port_id *)(void *)g_array_free(receivers, false);
	return journey.outcome;
}
