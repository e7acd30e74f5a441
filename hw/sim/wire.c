/* MADs in transit: directed routes, noise, and who gets what arrives. */
#include <infiniband/umad_sm.h>
#include <infiniband/umad_types.h>

#include "hw/sim/congestion.h"

struct delayed {
	struct sim_timer timer;
	struct mad_packet packet;
	uint8_t mad[];
};

/* The parts of a directed SMP that say where it goes. */
struct route {
	unsigned hops;
	bool returning;
	/* The LID-routed legs before and after the directed part, in its direction; else 0. */
	lid_t origin, target;
	const uint8_t *path;
	uint8_t *return_path;
};

static lid_t leg(const uint8_t *payload, uint32_t field)
{
	uint64_t lid = field_get(payload, field);

	if (lid == field_max(field))
		return 0;
	return lid ?: LID_PERMISSIVE; /* no port holds either */
}

/* An Omni-Path port passes SMPs in InfiniBand's format too. */
static const struct smp_format *format_of(const struct sim *sim, const uint8_t *mad)
{
	return field_get(mad, MAD_BASE_VERSION) == UMAD_BASE_VERSION ?
		       smp_format(DIALECT_INFINIBAND) :
		       sim->format;
}

static struct route read_route(const struct sim *sim, const uint8_t *mad)
{
	const struct smp_format *format = format_of(sim, mad);
	uint8_t *payload = (uint8_t *)mad + MAD_HEADER_SIZE;
	bool returning = field_get(mad, MAD_RETURNING);

	return (struct route){
		.hops = field_get(mad, MAD_HOP_COUNT),
		.returning = returning,
		.origin = leg(payload, returning ? format->directed_dlid : format->directed_slid),
		.target = leg(payload, returning ? format->directed_slid : format->directed_dlid),
		.path = payload + (returning ? format->return_path : format->initial_path),
		.return_path = payload + format->return_path,
	};
}

bool sim_wire_path_is_valid(const struct sim *sim, port_id port, const uint8_t *mad, size_t length)
{
	if (length < MAD_HEADER_SIZE + format_of(sim, mad)->return_path + SMP_HOPS_MAX + 1U)
		return false;

	struct route route = read_route(sim, mad);
	unsigned pointer = field_get(mad, MAD_HOP_POINTER);

	if (route.hops > SMP_HOPS_MAX)
		return false;
	if (route.origin || !route.hops)
		return true;
	return pointer == (route.returning ? route.hops + 1 : 0) &&
	       (on_switch(sim, port) ||
		route.path[route.returning ? route.hops : 1] == live_port(sim, port)->number);
}

/* From `packet->entry`, which moves along. */
static bool walk(struct sim *sim, struct mad_packet *packet, const struct route *route)
{
	port_id at = packet->entry;

	for (unsigned step = 1; step <= route->hops; step++) {
		const struct node *node = node_of(sim->fabric, at);
		unsigned number = route->path[route->returning ? route->hops + 1 - step : step];

		if (!node_is_switch(node) && (step > 1 || route->origin))
			return false;
		at = number <= node->port_count ? live_port(sim, node->first_port + number)->peer :
						  NO_PORT;
		if (at == NO_PORT)
			return false;
		if (!route->returning)
			route->return_path[step] = live_port(sim, at)->number;
	}
	packet->entry = at;
	packet->to = end_port_of(sim->fabric, at);
	return true;
}

static bool direct(struct sim *sim, struct mad_packet *packet)
{
	struct route route = read_route(sim, packet->mad);

	packet->entry = packet->from;
	if ((route.origin && !sim_forward_mad(sim, packet)) || !walk(sim, packet, &route))
		return false;
	field_put(packet->mad, MAD_HOP_POINTER, route.returning ? 0 : route.hops + 1);
	if (!route.target) {
		if (route.hops || !route.origin)
			packet->slid = packet->dlid = LID_PERMISSIVE;
		return true;
	}

	struct mad_packet last_leg = *packet;

	last_leg.from = packet->to;
	last_leg.dlid = packet->dlid = route.target;
	packet->slid = live_port(sim, packet->to)->lid;
	if (!sim_forward_mad(sim, &last_leg))
		return false;
	packet->to = last_leg.to;
	packet->entry = last_leg.entry;
	return true;
}

/* The driver of an HFI answers for its own counters, even before the port has a LID. */
static bool is_for_own_pma(const struct sim *sim, const struct mad_packet *packet)
{
	return sim_dialect(sim) == DIALECT_OMNIPATH &&
	       field_get(packet->mad, MAD_CLASS) == UMAD_CLASS_PERF_MGMT &&
	       (packet->dlid == LID_PERMISSIVE ||
		packet->dlid == live_port(sim, packet->from)->lid);
}

static bool find_way(struct sim *sim, struct mad_packet *packet)
{
	if (field_get(packet->mad, MAD_CLASS) == UMAD_CLASS_SUBN_DIRECTED_ROUTE)
		return direct(sim, packet);
	if (!is_for_own_pma(sim, packet))
		return sim_forward_mad(sim, packet);
	packet->to = packet->entry = packet->from;
	return true;
}

static bool is_deaf(const struct sim *sim, port_id port)
{
	return device_of(sim, port)->silent || node_of(sim->fabric, port)->absent;
}

static void arrive(struct sim *sim, struct mad_packet *packet)
{
	uint8_t class = field_get(packet->mad, MAD_CLASS);
	uint8_t method = field_get(packet->mad, MAD_METHOD);
	bool get_or_set = method == UMAD_METHOD_GET || method == UMAD_METHOD_SET;
	bool for_manager = field_get(packet->mad, MAD_ATTRIBUTE) == UMAD_SM_ATTR_SM_INFO;

	if (is_deaf(sim, packet->to) || (sim->driver && sim->driver->take(sim->driver, packet)))
		return;
	if (is_smp_class(class) &&
	    (method == UMAD_METHOD_TRAP_REPRESS || (get_or_set && !for_manager)))
		sim_sma_receive(sim, packet);
	else if (class == UMAD_CLASS_PERF_MGMT && get_or_set)
		sim_pma_receive(sim, packet);
	else if (class == UMAD_CLASS_CONG_MGMT && get_or_set &&
		 sim_dialect(sim) == DIALECT_INFINIBAND)
		sim_congestion_receive(sim, packet);
	else if (is_smp_class(class) && get_or_set && !sim_sma_admits_pkey(sim, packet))
		return;
	else if (!sim_host_receive(sim, packet) && !sim_endpoints_receive(sim, packet) &&
		 get_or_set)
		sim_wire_reply(sim, packet, UMAD_STATUS_ATTR_NOT_SUPPORTED);
}

static void arrive_late(struct sim *sim, struct sim_timer *timer)
{
	g_autofree struct delayed *delayed = (struct delayed *)timer;

	if (delayed->packet.fills_buffer)
		device_of(sim, delayed->packet.from)->slow_smps--;
	arrive(sim, &delayed->packet);
}

void sim_wire_discard(struct sim_timer *timer)
{
	sim_timer_stop(timer);
	g_free(timer);
}

static void delay(struct sim *sim, const struct mad_packet *packet, const struct sim_noise *noise)
{
	struct delayed *delayed = g_malloc0(sizeof(*delayed) + MAX(packet->length, PACKET_MAX));
	uint64_t time = noise->delay + (uint64_t)(g_rand_double(sim->random) * noise->jitter);

	delayed->packet = *packet;
	delayed->packet.mad = memcpy(delayed->mad, packet->mad, packet->length);
	delayed->timer.fire = arrive_late;
	if (packet->fills_buffer) {
		struct sim_node *device = device_of(sim, packet->from);

		device->slow_smps++;
		device->burst_smps -= !!device->burst_smps;
	}
	sim_timer_start(sim, &delayed->timer, time);
}

/* Noise at the sender, at the receiver and everywhere adds up. False if there is none. */
static bool gather_noise(const struct sim *sim, const struct mad_packet *packet,
			 struct sim_noise *sum)
{
	const struct sim_noise *sources[] = { sim->noise, device_of(sim, packet->from)->noise,
					      device_of(sim, packet->to)->noise };
	bool any = false;

	for (unsigned i = 0; i < G_N_ELEMENTS(sources); i++) {
		if (!sources[i])
			continue;
		any = true;
		sum->loss += (1 - sum->loss) * sources[i]->loss;
		sum->duplication += (1 - sum->duplication) * sources[i]->duplication;
		sum->delay += sources[i]->delay;
		sum->jitter += sources[i]->jitter;
	}
	return any;
}

void sim_wire_send(struct sim *sim, struct mad_packet *packet)
{
	struct sim_noise noise = { 0 };

	if (is_deaf(sim, packet->from) || !find_way(sim, packet)) {
		sim->stats.undeliverable++;
		return;
	}
	packet->local = packet->entry == packet->from;
	if (packet->local || !gather_noise(sim, packet, &noise)) {
		arrive(sim, packet);
	} else if (g_rand_double(sim->random) < noise.loss) {
		sim->stats.lost++;
	} else {
		if (g_rand_double(sim->random) < noise.duplication) {
			struct mad_packet twin = *packet;

			twin.fills_buffer = false;
			delay(sim, &twin, &noise);
		}
		if (noise.delay || noise.jitter)
			delay(sim, packet, &noise);
		else
			arrive(sim, packet);
	}
}

/* A base port 0 has only the full key. */
static uint16_t agent_pkey(const struct sim *sim, port_id port)
{
	return sim->dialect->agent_pkey | (is_base_port0(sim, endpoint_host(port)) ? PKEY_FULL : 0);
}

void sim_wire_reply(struct sim *sim, struct mad_packet *packet, uint16_t status)
{
	uint8_t class = field_get(packet->mad, MAD_CLASS);
	lid_t requester = packet->slid;
	unsigned requester_index = packet->from_index;
	port_id responder = vport_id(packet->to, packet->to_index);

	field_put(packet->mad, MAD_METHOD, UMAD_METHOD_GET_RESP);
	field_put(packet->mad, MAD_RETURNING, class == UMAD_CLASS_SUBN_DIRECTED_ROUTE);
	field_put(packet->mad, MAD_STATUS_CODE, status);
	packet->to_guid = sim_guid_of(sim, vport_id(packet->from, packet->from_index));
	packet->from = packet->to;
	packet->from_index = packet->to_index;
	packet->to_index = requester_index;
	packet->slid = packet->dlid;
	packet->dlid = requester;
	if (is_smp_class(class))
		packet->pkey = agent_pkey(sim, responder);
	else
		packet->pkey =
			sim_pkey_at(sim, responder, sim_pkey_match(sim, responder, packet->pkey));
	if (!packet->local) {
		sim_wire_send(sim, packet);
		return;
	}
	if (class == UMAD_CLASS_SUBN_DIRECTED_ROUTE)
		field_put(packet->mad, MAD_HOP_POINTER, 0);
	arrive(sim, packet);
}

struct mad_packet sim_wire_request(struct sim *sim, port_id from, uint8_t *mad, uint8_t class,
				   uint8_t method, uint16_t attribute)
{
	memset(mad, 0, IB_PACKET_SIZE);
	field_put(mad, MAD_BASE_VERSION, sim->format->base_version);
	field_put(mad, MAD_CLASS, class);
	field_put(mad, MAD_CLASS_VERSION, sim->format->class_version);
	field_put(mad, MAD_METHOD, method);
	field_put(mad, MAD_ATTRIBUTE, attribute);
	return (struct mad_packet){
		.mad = mad,
		.length = IB_PACKET_SIZE,
		.from = from,
		.slid = live_port(sim, from)->lid,
		.dlid = info_get(sim, from, sim->layout->port.sm_lid),
		.sl = info_get(sim, from, sim->layout->port.sm_sl),
		.pkey = agent_pkey(sim, from),
	};
}
