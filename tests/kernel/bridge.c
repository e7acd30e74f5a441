/*
 * bridge SOCKET DIALECT TOPOLOGY PIPE HOST...: `maism sim serve`, with a guest's kernel on each
 * HOST.
 *
 * Endpoints already play the kernel's part, so this stands below them: it gives the guest's module
 * every packet that reaches those ports, and is their firmware. The frames go through QEMU's
 * PIPE.in and PIPE.out. A host's adapter is in the guest while it is plugged in in the simulator.
 * HOST+GUID is a virtual function there, which shares the host's LID and so requires a GRH.
 * Each packet is logged, since nothing else shows which keys it really carried.
 */
#include <fcntl.h>
#include <infiniband/umad_sm.h>
#include <infiniband/umad_types.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "hw/sim/model.h"
#include "hw/sim/server/server.h"
#include "ib/names.h"
#include "ib/topology/topology.h"
#include "tests/kernel/module/frame.h"

/* The simulator announces most changes of a port, but not that its adapter is back. */
enum { LOOK_MILLISECONDS = 20 };
enum { ARG_SOCKET = 1, ARG_DIALECT, ARG_TOPOLOGY, ARG_PIPE, ARG_HOSTS };

#define GID_PREFIX FIELD(0, 0, 64)
#define GID_GUID FIELD(8, 0, 64)

struct adapter {
	port_id port; /* perhaps a virtual one */
	struct sim_endpoint *endpoint; /* holds IsSM; NULL while it is unplugged */
	struct frame_facts told;
};

struct bridge {
	struct sim_driver driver;
	struct sim *sim;
	struct adapter adapters[FRAME_ADAPTERS];
	unsigned count;
	FILE *to_guest;
	int from_guest, news;
	/* Under the simulator's lock. */
	GByteArray *outbox;
	struct mad_packet *question; /* while the firmware has it */
	bool answered;
};

static int adapter_at(const struct bridge *bridge, port_id port)
{
	for (unsigned number = 0; number < bridge->count; number++)
		if (bridge->adapters[number].port == port)
			return number;
	return -1;
}

static void log_frame(const char *way, const struct frame *frame, const uint8_t *body,
		      const char *outcome)
{
	const struct frame_route *route = &frame->route;

	printf("%.3f %u %s LID %u>%u QP %u>%u P_Key 0x%04x SL %u%s, %u bytes",
	       g_get_monotonic_time() / 1e6, frame->adapter, way, route->slid, route->dlid,
	       route->source_qp, route->destination_qp, route->pkey, route->sl,
	       route->has_grh ? " GRH" : "", frame->length);
	if (route->destination_qp <= 1) {
		const struct umad_hdr *mad = (const void *)body;

		printf(", class 0x%02x method 0x%02x attribute 0x%04x status 0x%04x",
		       mad->mgmt_class, mad->method, be16toh(mad->attr_id), be16toh(mad->status));
	}
	printf("%s%s\n", outcome ? ": " : "", outcome ?: "");
}

/* With the lock held. */
static void post(struct bridge *bridge, const struct frame *frame, const void *body)
{
	if (frame->kind == FRAME_PACKET)
		log_frame("receives", frame, body, NULL);
	g_byte_array_append(bridge->outbox, (const uint8_t *)frame, sizeof(*frame));
	g_byte_array_append(bridge->outbox, body, frame->length);
	eventfd_write(bridge->news, 1);
}

static bool is_directed(const uint8_t *mad)
{
	return field_get(mad, MAD_CLASS) == UMAD_CLASS_SUBN_DIRECTED_ROUTE;
}

static unsigned qp_of(const uint8_t *mad)
{
	return !is_smp_class(field_get(mad, MAD_CLASS));
}

static void put_gid(const struct sim *sim, port_id port, uint64_t guid, uint8_t *gid)
{
	field_put(gid, GID_PREFIX, info_get(sim, port, sim->layout->port.gid_prefix));
	field_put(gid, GID_GUID, guid);
}

static uint64_t addressed_guid(const struct frame_route *route)
{
	return route->has_grh ? field_get(route->dgid, GID_GUID) : 0;
}

/* An Omni-Path adapter checks who may manage it before its driver sees the request. */
static bool is_admitted(struct sim *sim, const struct mad_packet *packet)
{
	uint8_t class = field_get(packet->mad, MAD_CLASS);
	uint8_t method = field_get(packet->mad, MAD_METHOD);

	return (!is_smp_class(class) && class != UMAD_CLASS_PERF_MGMT) ||
	       method & UMAD_METHOD_RESP_MASK || method == UMAD_METHOD_TRAP ||
	       sim_sma_admits_pkey(sim, packet);
}

static bool take(struct sim_driver *driver, const struct mad_packet *packet)
{
	struct bridge *bridge = (struct bridge *)driver;
	int number = adapter_at(bridge, vport_id(packet->to, packet->to_index));
	port_id sender = vport_id(packet->from, packet->from_index);

	if (number < 0)
		return false;
	if (packet == bridge->question)
		return bridge->answered = true;
	if (packet->length > PACKET_MAX || !is_admitted(bridge->sim, packet))
		return true;

	struct frame frame = { FRAME_PACKET, number, packet->length,
			       .route = { .source_qp = qp_of(packet->mad),
					  .destination_qp = qp_of(packet->mad),
					  .slid = packet->slid,
					  .dlid = packet->dlid,
					  .pkey = packet->pkey,
					  .sl = packet->sl,
					  .has_grh = packet->has_grh } };

	put_gid(bridge->sim, packet->from, sim_guid_of(bridge->sim, sender), frame.route.sgid);
	put_gid(bridge->sim, packet->to, packet->to_guid, frame.route.dgid);
	/* The kernel takes the last step, so it wants the pointer as it was on the last link. */
	if (is_directed(packet->mad))
		field_put(packet->mad, MAD_HOP_POINTER,
			  field_get(packet->mad, MAD_RETURNING) ?:
				  field_get(packet->mad, MAD_HOP_COUNT));
	post(bridge, &frame, packet->mad);
	return true;
}

/* A port that has just become Active has an event of its own. */
static void rejoin(struct sim_driver *driver, port_id port)
{
	struct bridge *bridge = (struct bridge *)driver;
	int number = adapter_at(bridge, port);

	if (number >= 0 && bridge->adapters[number].told.state == PORT_ACTIVE)
		post(bridge, &(struct frame){ .kind = FRAME_REREGISTER, .adapter = number }, NULL);
}

static struct mad_packet packet_of(const struct bridge *bridge, const struct frame *frame,
				   uint8_t *mad)
{
	port_id sender = bridge->adapters[frame->adapter].port;

	return (struct mad_packet){ .mad = mad,
				    .length = frame->length,
				    .from = endpoint_host(sender),
				    .from_index = endpoint_index(sender),
				    .to_guid = addressed_guid(&frame->route),
				    .slid = frame->route.slid,
				    .dlid = frame->route.dlid,
				    .pkey = frame->route.pkey,
				    .sl = frame->route.sl,
				    .has_grh = frame->route.has_grh };
}

static void send_mad(struct bridge *bridge, const struct frame *frame, uint8_t *mad)
{
	struct mad_packet packet = packet_of(bridge, frame, mad);
	const struct frame_route *route = &frame->route;
	bool fits = route->source_qp == qp_of(mad) && route->destination_qp == qp_of(mad) &&
		    (!qp_of(mad) || route->qkey == UMAD_QKEY);

	SIM_LOCKED(bridge->sim);
	log_frame("sends", frame, mad, fits ? NULL : "its QP or Q_Key is wrong");
	if (fits)
		sim_wire_send(bridge->sim, &packet);
}

static void send_data(struct bridge *bridge, struct frame frame, const uint8_t *data)
{
	struct sim_packet packet = { .from = bridge->adapters[frame.adapter].port,
				     .to = frame.route.dlid,
				     .to_guid = addressed_guid(&frame.route),
				     .pkey = frame.route.pkey,
				     .sl = frame.route.sl,
				     .bytes = frame.length };
	struct sim_delivery delivery = sim_send_packet(bridge->sim, &packet);

	SIM_LOCKED(bridge->sim);
	log_frame("sends", &frame, data, delivery.dropped);
	for (unsigned i = 0; i < delivery.count; i++) {
		int number = adapter_at(bridge, delivery.receivers[i]);

		frame.adapter = number;
		if (number >= 0)
			post(bridge, &frame, data);
	}
	g_free(delivery.receivers);
}

/* The reply comes to take(), in place of the request. The kernel sends it on. */
static void serve_mad(struct bridge *bridge, struct frame frame, uint8_t *mad)
{
	struct mad_packet packet = packet_of(bridge, &frame, mad);
	uint8_t pointer = field_get(mad, MAD_HOP_POINTER);

	SIM_LOCKED(bridge->sim);
	packet.to = packet.entry = packet.from;
	packet.to_index = packet.from_index;
	packet.local = true;
	bridge->question = &packet;
	bridge->answered = false;
	if (qp_of(mad))
		sim_pma_receive(bridge->sim, &packet);
	else
		sim_sma_receive(bridge->sim, &packet);
	bridge->question = NULL;
	field_put(mad, MAD_HOP_POINTER, pointer);
	frame.kind = FRAME_ANSWER;
	frame.length = bridge->answered ? packet.length : 0;
	post(bridge, &frame, mad);
}

static void change_is_sm(struct bridge *bridge, struct frame frame)
{
	sim_hold_issm(bridge->adapters[frame.adapter].endpoint, frame.kind == FRAME_SET_IS_SM);
	SIM_LOCKED(bridge->sim);
	frame.kind = FRAME_ANSWER;
	post(bridge, &frame, NULL);
}

static void read_whole(int fd, void *to, size_t size)
{
	for (ssize_t got; size; size -= got, to = (char *)to + got)
		if ((got = read(fd, to, size)) <= 0)
			g_error("the guest has gone");
}

static void take_frame(struct bridge *bridge)
{
	struct frame frame;
	uint8_t body[FRAME_BODY_MAX] __attribute__((aligned(8))) = { 0 };

	read_whole(bridge->from_guest, &frame, sizeof(frame));
	g_assert(frame.length <= sizeof(body) && frame.adapter < bridge->count);
	read_whole(bridge->from_guest, body, frame.length);
	if (!bridge->adapters[frame.adapter].endpoint)
		return;
	if (frame.kind == FRAME_MAD)
		serve_mad(bridge, frame, body);
	else if (frame.kind != FRAME_PACKET)
		change_is_sm(bridge, frame);
	else if (frame.route.destination_qp <= 1)
		send_mad(bridge, &frame, body);
	else
		send_data(bridge, frame, body);
}

static void tell(struct bridge *bridge, enum frame_kind kind, unsigned number, const void *body,
		 size_t length)
{
	fwrite(&(struct frame){ .kind = kind, .adapter = number, .length = length },
	       sizeof(struct frame), 1, bridge->to_guest);
	fwrite(body, 1, length, bridge->to_guest);
}

static void unplug(struct bridge *bridge, unsigned number)
{
	if (bridge->adapters[number].endpoint)
		tell(bridge, FRAME_UNPLUG, number, "", 0);
	g_clear_pointer(&bridge->adapters[number].endpoint, sim_detach);
}

static void describe(const struct sim_port_facts *port, struct frame_facts *facts)
{
	facts->node_guid = port->node_guid;
	facts->system_guid = port->system_guid;
	facts->port_guid = port->port_guid;
	facts->gid_prefix = port->gid_prefix;
	facts->capabilities = port->capabilities;
	facts->lid = port->lid;
	facts->sm_lid = port->sm_lid;
	facts->lmc = port->lmc;
	facts->sm_sl = port->sm_sl;
	facts->state = port->state;
	facts->physical_state = port->physical_state;
	facts->grh_required = port->grh_required;
	facts->pkey_count = port->pkey_count;
	memcpy(facts->pkeys, port->pkeys, port->pkey_count * sizeof(*port->pkeys));
}

static void tell_facts(struct bridge *bridge, unsigned number)
{
	struct adapter *adapter = &bridge->adapters[number];
	struct sim_port_facts port;
	struct frame_facts facts;

	sim_port_facts(bridge->sim, adapter->port, &port);
	if (port.unplugged) {
		unplug(bridge, number);
		return;
	}
	memset(&facts, 0, sizeof(facts));
	describe(&port, &facts);
	facts.is_virtual = is_vport(adapter->port);
	facts.omnipath = sim_dialect(bridge->sim) == DIALECT_OMNIPATH;
	if (adapter->endpoint && !memcmp((void *)&facts, (void *)&adapter->told, sizeof(facts)))
		return;
	adapter->endpoint = adapter->endpoint ?: sim_attach(bridge->sim, adapter->port, NULL, NULL);
	tell(bridge, FRAME_FACTS, number, &facts, sizeof(facts));
	SIM_LOCKED(bridge->sim);
	memcpy(&adapter->told, &facts, sizeof(facts));
}

static GByteArray *empty_outbox(struct bridge *bridge)
{
	SIM_LOCKED(bridge->sim);
	GByteArray *frames = bridge->outbox;

	bridge->outbox = g_byte_array_new();
	return frames;
}

/* Facts go first, so that a driver has raised its events by the time that it answers a Set. */
static void tell_all(struct bridge *bridge)
{
	g_autoptr(GByteArray) frames = empty_outbox(bridge);

	for (unsigned number = 0; number < bridge->count; number++)
		tell_facts(bridge, number);
	if (frames->len)
		fwrite(frames->data, 1, frames->len, bridge->to_guest);
	fflush(bridge->to_guest);
}

static void run(struct bridge *bridge, int ending)
{
	struct pollfd waits[] = { { ending, POLLIN, 0 },
				  { bridge->news, POLLIN, 0 },
				  { bridge->from_guest, POLLIN, 0 } };
	eventfd_t count;

	while (poll(waits, G_N_ELEMENTS(waits), LOOK_MILLISECONDS) >= 0 && !waits[0].revents) {
		if (waits[2].revents)
			take_frame(bridge);
		eventfd_read(bridge->news, &count);
		tell_all(bridge);
	}
	for (unsigned number = 0; number < bridge->count; number++)
		unplug(bridge, number);
}

static void open_pipes(struct bridge *bridge, const char *stem)
{
	g_autofree char *in = g_strconcat(stem, ".in", NULL);
	g_autofree char *out = g_strconcat(stem, ".out", NULL);
	char stale[BUFSIZ];

	bridge->to_guest = fopen(in, "w");
	bridge->from_guest = open(out, O_RDONLY | O_NONBLOCK);
	if (!bridge->to_guest || bridge->from_guest < 0)
		g_error("cannot open %s and %s", in, out);
	/* What the last fabric's adapters sent as they went. */
	while (read(bridge->from_guest, stale, sizeof(stale)) > 0)
		;
	fcntl(bridge->from_guest, F_SETFL, 0);
}

static port_id find_port(struct sim *sim, const struct fabric *fabric, const char *host)
{
	g_auto(GStrv) words = g_strsplit(host, "+", 2);
	struct error err;
	node_id node;
	port_id port;

	if (names_resolve(fabric, words[0], &node, &port, &err))
		g_error("%s", err.text);
	port = fabric->nodes[node].first_port + 1;
	return words[1] ? sim_vport_add(sim, port, g_ascii_strtoull(words[1], NULL, 0), false) :
			  port;
}

static void stand_in(struct bridge *bridge)
{
	SIM_LOCKED(bridge->sim);
	bridge->sim->driver = &bridge->driver;
}

int main(int argc, char **argv)
{
	struct bridge bridge = { .driver = { take, rejoin },
				 .news = eventfd(0, EFD_NONBLOCK),
				 .outbox = g_byte_array_new() };
	struct sim_options options = { .clock = SIM_CLOCK_REAL };
	struct sim_server *server;
	struct fabric *fabric;
	struct error err;
	sigset_t ending;

	g_assert(argc >= ARG_HOSTS && argc <= ARG_HOSTS + FRAME_ADAPTERS);
	setlinebuf(stdout);
	sigemptyset(&ending);
	sigaddset(&ending, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &ending, NULL);
	if (g_str_equal(argv[ARG_DIALECT], "omnipath"))
		options.dialect = DIALECT_OMNIPATH;
	if (topology_load(argv[ARG_TOPOLOGY], options.dialect, &fabric, &err))
		g_error("%s", err.text);
	open_pipes(&bridge, argv[ARG_PIPE]);
	bridge.sim = sim_new(fabric, &options);
	for (char **host = argv + ARG_HOSTS; *host; host++)
		bridge.adapters[bridge.count++].port = find_port(bridge.sim, fabric, *host);
	stand_in(&bridge);
	if (sim_server_start(bridge.sim, fabric, argv[ARG_SOCKET], &server, &err))
		g_error("%s", err.text);
	run(&bridge, signalfd(-1, &ending, 0));
	sim_server_stop(server);
	sim_free(bridge.sim);
	shared_release(fabric);
	g_byte_array_unref(bridge.outbox);
	return fclose(bridge.to_guest) != 0;
}
