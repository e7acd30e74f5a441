#include <errno.h>
#include <infiniband/umad_sm.h>
#include <infiniband/umad_types.h>

#include "hw/sim/model.h"
#include "ib/attr_ib.h"

enum { MAD_SIZE_MIN = offsetof(struct umad_rmpp_packet, data) };

struct sim_endpoint {
	struct sim *sim;
	port_id port, id; /* the end port, and the endpoint: that, or one of its virtual ports */
	uint32_t first_owner; /* the upper half of agent 0's TIDs */
	sim_notify *notify;
	void (*deliver)(void *context, const struct sim_message *message);
	void *context;
	uint32_t registered; /* a bit for each agent */
	struct sim_agent agents[SIM_AGENTS_MAX];
	GHashTable *requests; /* a set of those that await their response */
	struct request *sending; /* the one on the wire now, until it is answered */
	GQueue messages;
	bool unplugged;
};

struct request {
	struct sim_timer timer;
	struct sim_endpoint *endpoint;
	uint64_t tid;
	uint8_t class;
	struct sim_message message;
	uint8_t mad[];
};

static guint hash_request(const void *request)
{
	return ((const struct request *)request)->tid;
}

static gboolean same_request(const void *left, const void *right)
{
	const struct request *a = left, *b = right;

	return a->tid == b->tid && a->class == b->class;
}

static void free_request(void *object)
{
	struct request *request = object;

	if (request->endpoint->sending == request)
		request->endpoint->sending = NULL;
	sim_timer_stop(&request->timer);
	g_free(request);
}

static bool is_registered(const struct sim_endpoint *endpoint, unsigned agent)
{
	return agent < SIM_AGENTS_MAX && endpoint->registered >> agent & 1;
}

static void tell(struct sim_endpoint *endpoint, enum sim_news news)
{
	if (endpoint->notify)
		endpoint->notify(endpoint->context, news);
}

static void hand_over(struct sim_endpoint *endpoint, const struct sim_message *message)
{
	if (endpoint->deliver) {
		endpoint->deliver(endpoint->context, message);
	} else if (endpoint->messages.length < SIM_QUEUE_MAX) {
		struct sim_message *copy = g_malloc(sizeof(*copy) + message->length);

		*copy = *message;
		copy->mad = memcpy(copy + 1, message->mad, message->length);
		g_queue_push_tail(&endpoint->messages, copy);
		if (endpoint->messages.length == 1)
			tell(endpoint, SIM_NEWS_MESSAGE);
	}
}

/* Only Omni-Path's own format has packets of any length. */
static bool is_padded(const struct sim *sim, const uint8_t *mad)
{
	return sim->format->fixed_size || field_get(mad, MAD_BASE_VERSION) == UMAD_BASE_VERSION;
}

static size_t packet_size(const struct sim *sim, const uint8_t *mad)
{
	return is_padded(sim, mad) ? IB_PACKET_SIZE : sim->dialect->packet_size;
}

static void receive(struct sim_endpoint *endpoint, unsigned agent, const struct mad_packet *packet)
{
	struct sim *sim = endpoint->sim;
	const struct port *port = live_port(sim, endpoint->port);
	int pkey_index = sim_pkey_match(sim, endpoint->id, packet->pkey);
	struct sim_message message = {
		.agent = agent,
		.address = { .lid = packet->slid,
			     .qp = !is_smp_class(field_get(packet->mad, MAD_CLASS)),
			     .pkey_index =
				     pkey_index >= 0 ?
					     pkey_index :
					     MAX(sim_pkey_find(sim, endpoint->id, packet->pkey), 0),
			     .sl = packet->sl,
			     .path_bits = packet->dlid & ((1U << port->lmc) - 1),
			     .has_grh = packet->has_grh },
		.length = packet->length,
		.mad = packet->mad,
	};

	if (packet->has_grh) {
		field_put(message.address.grh.gid, FIELD(0, 0, 64),
			  info_get(sim, packet->from, sim->layout->port.gid_prefix));
		field_put(message.address.grh.gid, FIELD(8, 0, 64),
			  sim_guid_of(sim, vport_id(packet->from, packet->from_index)));
	}
	if (!endpoint->agents[agent].rmpp)
		message.length = MIN(message.length, packet_size(sim, packet->mad));
	hand_over(endpoint, &message);
}

/* The agent that takes any of the same requests as `wanted`, or -1. */
static int find_agent(const struct sim_endpoint *endpoint, const struct sim_agent *wanted)
{
	for (uint32_t left = endpoint->registered; left; left &= left - 1) {
		const struct sim_agent *agent = &endpoint->agents[__builtin_ctz(left)];

		if (agent->class && agent->class == wanted->class &&
		    agent->class_version == wanted->class_version &&
		    (!hw_class_has_oui(agent->class) || agent->oui == wanted->oui) &&
		    (agent->methods[0] & wanted->methods[0] ||
		     agent->methods[1] & wanted->methods[1]))
			return __builtin_ctz(left);
	}
	return -1;
}

static bool take_request(struct sim_endpoint *endpoint, const struct mad_packet *packet)
{
	unsigned method = field_get(packet->mad, MAD_METHOD);
	struct sim_agent wanted = { .class = field_get(packet->mad, MAD_CLASS),
				    .class_version = field_get(packet->mad, MAD_CLASS_VERSION),
				    .oui = field_get(packet->mad, IN_MAD(VENDOR_OUI)) };

	wanted.methods[method / 64] = UINT64_C(1) << method % 64;

	int agent = find_agent(endpoint, &wanted);

	if (agent >= 0)
		receive(endpoint, agent, packet);
	return agent >= 0;
}

/* A reply has a GRH if its request had one, and else comes to the very LID that asked. */
static bool comes_back_as_sent(const struct request *request, const struct mad_packet *packet)
{
	const struct hw_address *sent = &request->message.address;
	unsigned lmc = live_port(request->endpoint->sim, request->endpoint->port)->lmc;

	return request->class == UMAD_CLASS_SUBN_DIRECTED_ROUTE ||
	       (sent->has_grh == packet->has_grh &&
		(sent->has_grh || !((sent->path_bits ^ packet->dlid) & ((1U << lmc) - 1))));
}

static bool take_response(struct sim_endpoint *endpoint, const struct mad_packet *packet)
{
	struct request key = { .tid = field_get(packet->mad, MAD_TID),
			       .class = field_get(packet->mad, MAD_CLASS) };
	struct request *request = g_hash_table_lookup(endpoint->requests, &key);
	uint32_t agent = field_get(packet->mad, MAD_TID_OWNER) - endpoint->first_owner;
	/* An agent that does RMPP itself gets every segment, asked for or not. */
	bool segment = is_registered(endpoint, agent) && !endpoint->agents[agent].rmpp &&
		       hw_is_rmpp(packet->mad, packet->length);

	if (request && comes_back_as_sent(request, packet))
		g_hash_table_remove(endpoint->requests, &key);
	else if (!segment)
		return false;
	receive(endpoint, agent, packet);
	return true;
}

bool sim_endpoints_receive(struct sim *sim, const struct mad_packet *packet)
{
	bool response = hw_is_response(field_get(packet->mad, MAD_METHOD));

	for (GSList *link = sim->ports[packet->to].endpoints; link; link = link->next) {
		struct sim_endpoint *endpoint = link->data;

		if (endpoint_index(endpoint->id) == packet->to_index &&
		    (response ? take_response(endpoint, packet) : take_request(endpoint, packet)))
			return true;
	}
	return false;
}

static void transmit(struct sim_endpoint *endpoint, const struct sim_message *message, uint64_t tid)
{
	struct sim *sim = endpoint->sim;
	const struct port *port = live_port(sim, endpoint->port);
	uint8_t buffer[PACKET_MAX];
	g_autofree uint8_t *large = message->length > PACKET_MAX ? g_malloc(message->length) : NULL;
	struct mad_packet packet = {
		.mad = memcpy(large ?: buffer, message->mad, message->length),
		.length = message->length,
		.from = endpoint->port,
		.from_index = endpoint_index(endpoint->id),
		.to_guid = field_get(message->address.grh.gid, FIELD(8, 0, 64)),
		.slid = sim_lid_of(sim, endpoint->id) |
			(message->address.path_bits & ((1U << port->lmc) - 1)),
		.dlid = message->address.lid,
		.pkey = sim_pkey_at(sim, endpoint->id, message->address.pkey_index),
		.sl = message->address.sl,
		.has_grh = message->address.has_grh,
	};

	if (packet.length < IB_PACKET_SIZE) {
		memset(packet.mad + packet.length, 0, IB_PACKET_SIZE - packet.length);
		if (is_padded(sim, packet.mad) && !hw_is_rmpp(packet.mad, packet.length))
			packet.length = IB_PACKET_SIZE;
	}
	field_put(packet.mad, MAD_TID, tid);
	sim_wire_send(sim, &packet);
}

static void try_request(struct request *request)
{
	struct sim_endpoint *endpoint = request->endpoint;

	endpoint->sending = request;
	transmit(endpoint, &request->message, request->tid);
	if (endpoint->sending)
		sim_timer_start(endpoint->sim, &request->timer, request->message.timeout);
	endpoint->sending = NULL;
}

static void time_out(struct sim *sim G_GNUC_UNUSED, struct sim_timer *timer)
{
	struct request *request = (struct request *)timer;

	if (request->message.retries) {
		request->message.retries--;
		try_request(request);
		return;
	}
	request->message.status = ETIMEDOUT;
	request->message.length = MAD_HEADER_SIZE;
	field_put(request->mad, MAD_TID, request->tid);
	hand_over(request->endpoint, &request->message);
	g_hash_table_remove(request->endpoint->requests, request);
}

static bool is_sendable(const struct sim_endpoint *endpoint, const struct sim_message *message)
{
	const struct sim *sim = endpoint->sim;

	if (!is_registered(endpoint, message->agent) || message->length < MAD_SIZE_MIN ||
	    message->length > SIM_MESSAGE_MAX ||
	    (sim_needs_grh(sim, endpoint->id) && !message->address.has_grh))
		return false;
	if (message->length > packet_size(sim, message->mad) &&
	    !(endpoint->agents[message->agent].rmpp && hw_is_rmpp(message->mad, message->length)))
		return false;
	return field_get(message->mad, MAD_CLASS) != UMAD_CLASS_SUBN_DIRECTED_ROUTE ||
	       sim_wire_path_is_valid(sim, endpoint->port, message->mad, message->length);
}

int sim_endpoint_send(struct sim_endpoint *endpoint, const struct sim_message *message)
{
	if (endpoint->unplugged)
		return -ENODEV;
	if (!is_sendable(endpoint, message))
		return -EINVAL;

	struct request key = { .timer.fire = time_out,
			       .endpoint = endpoint,
			       .tid = field_get(message->mad, MAD_TID),
			       .class = field_get(message->mad, MAD_CLASS),
			       .message = *message };
	bool response = hw_is_response(field_get(message->mad, MAD_METHOD));

	if (!response) {
		key.tid = (uint64_t)(endpoint->first_owner + message->agent) << 32 |
			  (uint32_t)key.tid;
		if (g_hash_table_contains(endpoint->requests, &key))
			return -EINVAL;
	}
	if (response || !message->timeout) {
		transmit(endpoint, message, key.tid);
		return 0;
	}

	struct request *request = g_malloc(sizeof(*request) + message->length);

	*request = key;
	request->message.mad = memcpy(request->mad, message->mad, message->length);
	g_hash_table_add(endpoint->requests, request);
	try_request(request);
	return 0;
}

int sim_send(struct sim_endpoint *endpoint, const struct sim_message *message)
{
	SIM_LOCKED(endpoint->sim);
	return sim_endpoint_send(endpoint, message);
}

int sim_receive(struct sim_endpoint *endpoint, struct sim_message **message)
{
	SIM_LOCKED(endpoint->sim);
	if (endpoint->unplugged)
		return -ENODEV;
	*message = g_queue_pop_head(&endpoint->messages);
	return *message ? 0 : -ETIMEDOUT;
}

int sim_register(struct sim_endpoint *endpoint, const struct sim_agent *agent)
{
	SIM_LOCKED(endpoint->sim);
	if (endpoint->unplugged)
		return -ENODEV;
	if (is_vport(endpoint->id) && is_smp_class(agent->class))
		return -EPROTONOSUPPORT;
	for (GSList *link = endpoint->sim->ports[endpoint->port].endpoints; link; link = link->next)
		if (((struct sim_endpoint *)link->data)->id == endpoint->id &&
		    find_agent(link->data, agent) >= 0)
			return -EINVAL;
	if (!~endpoint->registered)
		return -ENOMEM;

	int number = __builtin_ctz(~endpoint->registered);

	endpoint->agents[number] = *agent;
	endpoint->registered |= 1U << number;
	return number;
}

static gboolean belongs_to(void *request, void *same G_GNUC_UNUSED, void *agent)
{
	return ((struct request *)request)->message.agent == *(unsigned *)agent;
}

int sim_unregister(struct sim_endpoint *endpoint, unsigned agent)
{
	SIM_LOCKED(endpoint->sim);
	if (!is_registered(endpoint, agent))
		return -EINVAL;
	endpoint->registered &= ~(1U << agent);
	g_hash_table_foreach_remove(endpoint->requests, belongs_to, &agent);
	return 0;
}

static int hold_issm(struct sim_endpoint *endpoint, bool hold)
{
	struct sim *sim = endpoint->sim;
	struct sim_endpoint **holder = &sim->ports[endpoint->port].issm;

	if (hold && endpoint->unplugged)
		return -ENODEV;
	if (hold && is_vport(endpoint->id))
		return -EPERM;
	if (hold && *holder && *holder != endpoint)
		return -EAGAIN;
	if (hold == (*holder == endpoint))
		return 0;
	*holder = hold ? endpoint : NULL;
	live_port(sim, endpoint->port)->capabilities ^= IB_CAP_IS_SM;
	sim_trap_raise(sim, endpoint->port,
		       (struct sim_trap_details){ .number = UMAD_SM_LOCAL_CHANGES_TRAP });
	sim_endpoints_port_changed(sim, endpoint->port);
	return 0;
}

int sim_hold_issm(struct sim_endpoint *endpoint, bool hold)
{
	SIM_LOCKED(endpoint->sim);
	return hold_issm(endpoint, hold);
}

struct sim_endpoint *sim_attach(struct sim *sim, port_id id, sim_notify *notify, void *context)
{
	SIM_LOCKED(sim);
	port_id port = endpoint_host(id);

	if (!is_end_port(sim, port) || device_of(sim, port)->unplugged)
		return NULL;
	struct sim_endpoint *endpoint = g_new0(struct sim_endpoint, 1);

	endpoint->sim = sim;
	endpoint->port = port;
	endpoint->id = id;
	endpoint->first_owner = ++sim->last_endpoint * SIM_AGENTS_MAX;
	endpoint->notify = notify;
	endpoint->context = context;
	endpoint->requests = g_hash_table_new_full(hash_request, same_request, free_request, NULL);
	sim->ports[port].endpoints = g_slist_append(sim->ports[port].endpoints, endpoint);
	return endpoint;
}

static void withdraw(struct sim_endpoint *endpoint)
{
	GSList **list = &endpoint->sim->ports[endpoint->port].endpoints;

	*list = g_slist_remove(*list, endpoint);
	hold_issm(endpoint, false);
	g_hash_table_remove_all(endpoint->requests);
	g_queue_clear_full(&endpoint->messages, g_free);
}

void sim_detach(struct sim_endpoint *endpoint)
{
	SIM_LOCKED(endpoint->sim);
	withdraw(endpoint);
	g_hash_table_destroy(endpoint->requests);
	g_free(endpoint);
}

void sim_endpoints_unplug(struct sim *sim, port_id port)
{
	while (sim->ports[port].endpoints) {
		struct sim_endpoint *endpoint = sim->ports[port].endpoints->data;

		withdraw(endpoint);
		endpoint->unplugged = true;
		tell(endpoint, SIM_NEWS_MESSAGE);
	}
}

void sim_endpoints_port_changed(struct sim *sim, port_id port)
{
	for (GSList *link = sim->ports[port].endpoints; link; link = link->next)
		tell(link->data, SIM_NEWS_PORT);
}

void sim_endpoint_divert(struct sim_endpoint *endpoint,
			 void (*deliver)(void *context, const struct sim_message *message))
{
	SIM_LOCKED(endpoint->sim);
	endpoint->deliver = deliver;
}
