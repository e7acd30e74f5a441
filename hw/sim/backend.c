#include "hw/sim/backend.h"

#include <errno.h>
#include <infiniband/umad_types.h>

#include "hw/sim/model.h"

struct backend {
	struct hw_backend base;
	struct sim *sim;
	node_id node;
};

struct open_port {
	struct hw_port base;
	struct sim *sim;
	port_id id;
	struct sim_endpoint *endpoint;
	struct hw_sink sink;
	uint16_t classes[SIM_AGENTS_MAX]; /* by agent: its class and version, or 0 */
};

static void deliver(void *context, const struct sim_message *message)
{
	const struct open_port *port = context;
	struct hw_mad mad = {
		.data = message->mad,
		.length = message->length,
		.address = message->address,
		.status = message->status,
	};

	mad.address.qkey = mad.address.qp ? UMAD_QKEY : 0;
	port->sink.deliver(port->sink.context, &mad, 1);
}

/*
 * With its messages diverted, an endpoint's only news of them is that its device has gone. New
 * P_Keys go untold, as they do through libibumad.
 */
static void notify(void *context, enum sim_news news)
{
	const struct hw_sink *sink = &((struct open_port *)context)->sink;

	if (news != SIM_NEWS_PORT && sink->removed)
		sink->removed(sink->context);
}

/* The node's end ports, as the first and how many. These never change, so no lock is needed. */
static unsigned end_ports(const struct backend *backend, port_id *first)
{
	const struct node *node = &backend->sim->fabric->nodes[backend->node];

	*first = node->first_port + !node_is_switch(node);
	return node_is_switch(node) ? 1 : node->port_count;
}

static bool describe(struct sim *sim, port_id port, struct hw_port_info *info)
{
	struct sim_port_facts facts;

	sim_port_facts(sim, port, &facts);
	*info = (struct hw_port_info){
		.device = "sim0",
		.number = facts.number,
		.guid = facts.port_guid,
		.dialect = sim_dialect(sim),
		.capabilities = hw_flags_from_native(hw_capability_flags, facts.capabilities),
		.link_up = facts.physical_state == PHYSICAL_LINK_UP,
	};
	return !facts.unplugged;
}

static int list(struct hw_backend *base, struct hw_port_info *ports, size_t room, struct error *err)
{
	const struct backend *backend = (struct backend *)base;
	port_id first;
	unsigned count = end_ports(backend, &first);

	count = MIN(count, room);
	for (unsigned i = 0; i < count; i++)
		if (!describe(backend->sim, first + i, &ports[i]))
			return error_set(err, -ENODEV, "the simulated device is unplugged");
	return count;
}

static uint64_t now(struct hw_backend *base)
{
	return sim_now(((struct backend *)base)->sim);
}

static int open_port(struct hw_backend *base, const struct hw_port_info *which,
		     const struct hw_sink *sink, struct hw_port **opened, struct error *err)
{
	const struct backend *backend = (struct backend *)base;
	struct sim *sim = backend->sim;
	struct open_port *port = g_new0(struct open_port, 1);
	port_id first;
	unsigned count = end_ports(backend, &first);

	port->base.backend = base;
	port->sim = sim;
	port->id = port_id_of(sim->fabric, backend->node, which->number);
	port->sink = *sink;
	if (port->id - first < count)
		port->endpoint = sim_attach(sim, port->id, notify, port);
	if (!port->endpoint) {
		g_free(port);
		return error_set(err, -ENODEV, "the simulated device has no port %u now",
				 which->number);
	}
	sim_endpoint_divert(port->endpoint, deliver);
	describe(sim, port->id, &port->base.info);
	*opened = &port->base;
	return 0;
}

static void close_port(struct hw_port *base)
{
	sim_detach(((struct open_port *)base)->endpoint);
	g_free(base);
}

static int register_class(struct hw_port *base, const struct hw_class *class, struct error *err)
{
	struct open_port *port = (struct open_port *)base;
	struct sim_agent wanted = {
		.class = class->mgmt_class,
		.class_version = class->version,
		.oui = class->oui,
		.methods = { hw_flags_to_native(hw_method_flags, class->access) },
		.rmpp = class->rmpp,
	};
	int agent = sim_register(port->endpoint, &wanted);

	if (agent == -EINVAL)
		return error_set(err, -EBUSY,
				 "another program on this port serves class 0x%02x; stop it first",
				 class->mgmt_class);
	if (agent < 0)
		return error_set(err, agent, "cannot register class 0x%02x: %s", class->mgmt_class,
				 g_strerror(-agent));
	SIM_LOCKED(port->sim);
	port->classes[agent] = class->mgmt_class << 8 | class->version;
	return 0;
}

static int hold_sm(struct hw_port *base, struct error *err)
{
	int result = sim_hold_issm(((struct open_port *)base)->endpoint, true);

	if (result == -EAGAIN)
		return error_set(err, -EBUSY,
				 "another subnet manager holds this port; stop it first");
	return result ? error_set(err, result, "the simulated device is unplugged") : 0;
}

/* The agent of that class and version, or else any of that class, or else none that exists. */
static unsigned agent_for(const struct open_port *port, const struct hw_mad *mad)
{
	unsigned found = SIM_AGENTS_MAX;
	unsigned wanted = mad->length < MAD_HEADER_SIZE ? 0 : field_get(mad->data, FIELD(1, 0, 16));

	for (unsigned agent = 0; agent < SIM_AGENTS_MAX && port->classes[agent]; agent++) {
		if (port->classes[agent] == wanted)
			return agent;
		if (port->classes[agent] >> 8 == wanted >> 8)
			found = agent;
	}
	return found;
}

/* One call is one burst, so it can overrun a device's buffer. */
static int post(struct hw_port *base, const struct hw_mad *mads, size_t count)
{
	struct open_port *port = (struct open_port *)base;
	int sent = 0, result = 0;

	SIM_LOCKED(port->sim);
	for (const struct hw_mad *mad = mads; mad < mads + count && !result; mad++) {
		struct sim_message message = {
			.agent = agent_for(port, mad),
			.address = mad->address,
			.timeout = mad->timeout,
			.retries = mad->retries,
			.length = mad->length,
			.mad = mad->data,
		};

		result = sim_endpoint_send(port->endpoint, &message);
		sent += !result;
	}
	return sent ?: result;
}

static int read_pkeys(struct hw_port *base, uint16_t *pkeys, size_t room)
{
	const struct open_port *port = (struct open_port *)base;
	struct sim_port_facts facts;

	sim_port_facts(port->sim, port->id, &facts);
	room = MIN(room, facts.pkey_count);
	memcpy(pkeys, facts.pkeys, room * sizeof(*pkeys));
	return facts.unplugged ? -ENODEV : (int)room;
}

static int read_pkey(struct hw_port *base, unsigned index)
{
	const struct open_port *port = (struct open_port *)base;

	SIM_LOCKED(port->sim);
	return sim_pkey_at(port->sim, port->id, index);
}

static const struct hw_ops operations = {
	.list = list,
	.now = now,
	.open = open_port,
	.close = close_port,
	.register_class = register_class,
	.hold_sm = hold_sm,
	.post = post,
	.read_pkeys = read_pkeys,
	.read_pkey = read_pkey,
};

struct hw_backend *sim_backend_new(struct sim *sim, node_id node)
{
	struct backend *backend = g_new(struct backend, 1);

	*backend = (struct backend){ .base.ops = &operations, .sim = sim, .node = node };
	return &backend->base;
}

void sim_backend_free(struct hw_backend *backend)
{
	g_free(backend);
}
