#include "sm/pm/poller.h"

#include <glib.h>
#include <infiniband/umad_types.h>

#include "ib/attr_opa.h"
#include "ib/pma_opa.h"
#include "sm/pipeline/pipeline.h"
#include "sm/pm/tally.h"
#include "sm/policy/grants/grants.h"

enum { CLASS_PORT_INFO_USED = 40, SOURCE_BITS = 0xff, SECOND_TRY = 0x100 };

/* A read's tag is its source, perhaps with SECOND_TRY. A clear's modifier is what to clear. */
enum request_kind { ASK_CAPABILITIES, READ, CLEAR, READ_AFTER_CLEAR };

/* The performance agent behind one end port. A switch's serves all of its ports. */
struct agent {
	uint64_t guid; /* of the end port; first, as the key of the table */
	uint64_t poll; /* the last one whose fabric held it */
	port_id port;
	lid_t lid;
	uint32_t qp, qkey; /* 0 unless it redirected us */
	uint32_t taken[PMA_SOURCES_MAX];
	uint16_t tally_count;
	uint8_t first_number; /* the port of tallies[0] */
	uint8_t sl;
	bool due, known, heard, silent;
	struct tally tallies[];
};

struct poller {
	IBhandle_t channel;
	const struct subnet *subnet;
	const struct pma_dialect *dialect;
	struct pipeline *pipeline;
	GHashTable *agents_by_guid; /* owns them */
	GPtrArray *agents; /* of the latest poll; a request's target indexes it */
	const struct fabric *fabric; /* NULL between polls */
	struct readings *readings; /* of the poll under way, which has only its lanes so far */
	uint64_t poll, began, clears;
	unsigned next_probe, window;
	bool may_clear;
};

static struct tally *tally_of(struct agent *agent, unsigned number)
{
	return &agent->tallies[number - agent->first_number];
}

/* A bit for each lane to ask for. A port refuses VLs that it does not have. */
static unsigned lanes_asked(const struct poller *poller, struct agent *agent, unsigned number)
{
	if (!poller->readings || tally_of(agent, number)->lacks_lanes)
		return 0;
	unsigned vls = poller->fabric->ports[agent->port + number - agent->first_number].vls;
	unsigned count = poller->readings->lane_count;

	return (1U << (vls ? MIN(count, LANE_OF_VL0 + vls) : count)) - 1;
}

static uint32_t vl_mask_of(unsigned lanes)
{
	return lanes >> LANE_OF_VL0 | (lanes >> LANE_MANAGEMENT & 1) << OPA_MANAGEMENT_LANE;
}

static bool build(void *owner, const struct request *request, Mai_t *mad)
{
	struct poller *poller = owner;
	const struct pma_dialect *dialect = poller->dialect;
	struct agent *agent = poller->agents->pdata[request->target];
	uint8_t *data = mad->data + dialect->data_offset;
	unsigned size = 0;

	mad->active |= MAI_ACT_BASE | MAI_ACT_ADDRINFO | MAI_ACT_DATA | MAI_ACT_DATASIZE;
	mad->addrInfo = (MaiAddrInfo_t){
		.dlid = agent->lid, .sl = agent->sl, .destqp = agent->qp, .qkey = agent->qkey
	};
	mad->base = (Mad_t){ .bversion = dialect->base_version,
			     .mclass = UMAD_CLASS_PERF_MGMT,
			     .cversion = dialect->class_version,
			     .method = request->kind == CLEAR ? UMAD_METHOD_SET : UMAD_METHOD_GET,
			     .aid = request->attribute,
			     .amod = request->kind == ASK_CAPABILITIES ? 0 : dialect->modifier };
	memset(mad->data, 0, IB_MAD_PAYLOAD_SIZE);
	if (request->kind == CLEAR) {
		if (!subnet_may_write(poller->subnet, mai_now(poller->channel)))
			return false;
		tally_of(agent, request->port)->clearing = true;
		size = dialect->write_clear(data, request->port, request->modifier);
	} else if (request->kind != ASK_CAPABILITIES) {
		const struct pma_source *source = &dialect->sources[request->tag & SOURCE_BITS];

		field_put(data, source->port, request->port);
		if (source->vl_mask)
			field_put(data, source->vl_mask,
				  vl_mask_of(lanes_asked(poller, agent, request->port)));
		size = source->request_size;
	}
	mad->datasize = dialect->data_offset + size;
	return true;
}

static void ask_capabilities(struct poller *poller, uint32_t target)
{
	pipeline_add(poller->pipeline, (struct request){ .target = target,
							 .kind = ASK_CAPABILITIES,
							 .attribute = UMAD_ATTR_CLASS_PORT_INFO });
}

static void ask_counters(struct poller *poller, uint32_t target)
{
	struct agent *agent = poller->agents->pdata[target];

	for (unsigned i = 0; i < agent->tally_count; i++) {
		struct tally *tally = &agent->tallies[i];
		struct request request = { .target = target,
					   .kind = READ,
					   .port = agent->first_number + i };

		tally->owed = 0;
		for (unsigned s = 0; s < PMA_SOURCES_MAX && tally->reading.polled; s++) {
			if (!agent->taken[s])
				continue;
			tally->owed |= 1 << s;
			request.tag = s;
			request.attribute = poller->dialect->sources[s].attribute;
			pipeline_add(poller->pipeline, request);
		}
	}
}

static void set_capabilities(struct poller *poller, struct agent *agent, uint32_t capabilities)
{
	uint32_t taken[PMA_SOURCES_MAX], moved = 0;

	pma_choose_sources(poller->dialect, capabilities, taken);
	for (unsigned s = 0; s < PMA_SOURCES_MAX; s++) {
		moved |= taken[s] ^ agent->taken[s];
		agent->taken[s] = taken[s];
	}
	for (unsigned i = 0; i < agent->tally_count; i++)
		agent->tallies[i].comparable &= ~moved;
	agent->known = true;
}

/* The attribute in a reply, or NULL if it holds fewer than `size` bytes of the one asked for. */
static const uint8_t *data_of(const struct poller *poller, const struct request *request,
			      const Mai_t *reply, unsigned size)
{
	unsigned offset = poller->dialect->data_offset;

	return reply->base.aid == request->attribute && mai_data_size(reply) >= offset + size ?
		       mai_data(reply) + offset :
		       NULL;
}

/* Only to another queue pair: one node must not be able to aim our clears at another. */
static bool follow_redirect(const struct poller *poller, struct agent *agent, const Mai_t *reply)
{
	const struct pma_dialect *dialect = poller->dialect;
	const uint8_t *info = mai_data(reply) + dialect->data_offset;
	lid_t lid;

	if (!dialect->redirect_qp ||
	    mai_data_size(reply) < dialect->data_offset + (unsigned)CLASS_PORT_INFO_USED)
		return false;
	lid = field_get(info, dialect->redirect_lid);
	if (lid && lid != agent->lid)
		return false;
	agent->qp = field_get(info, dialect->redirect_qp);
	agent->qkey = field_get(info, dialect->redirect_qkey);
	return true;
}

static void ask_again(struct poller *poller, const struct request *request)
{
	struct request again = *request;

	again.tag |= SECOND_TRY;
	again.attempts = 0;
	pipeline_add(poller->pipeline, again);
}

/* A busy or redirecting agent is asked once more. */
static bool try_again(struct poller *poller, struct agent *agent, const struct request *request,
		      const Mai_t *reply)
{
	uint16_t status = reply->base.status;

	if (request->tag & SECOND_TRY ||
	    !(status & UMAD_STATUS_REDIRECT ? follow_redirect(poller, agent, reply) :
					      status & UMAD_STATUS_BUSY))
		return false;
	ask_again(poller, request);
	return true;
}

static void take_capabilities(struct poller *poller, struct agent *agent,
			      const struct request *request, const Mai_t *reply)
{
	const uint8_t *info = data_of(poller, request, reply, CLASS_PORT_INFO_USED);

	if (reply->base.status & (UMAD_STATUS_BUSY | UMAD_STATUS_REDIRECT))
		return;
	/* One that refuses to say still has the counters that every agent must have. */
	set_capabilities(poller, agent,
			 info && !reply->base.status ? pma_capabilities(poller->dialect, info) : 0);
	if (poller->fabric)
		ask_counters(poller, request->target);
}

/* The data VLs come first, and VL15 last. */
static void take_lanes(struct poller *poller, struct agent *agent, const struct request *request,
		       const Mai_t *reply, const struct pma_source *source)
{
	unsigned lanes = lanes_asked(poller, agent, request->port),
		 count = __builtin_popcount(lanes);
	const uint8_t *data =
		data_of(poller, request, reply, source->size + count * OPA_STATUS_VL_SIZE);
	port_id port = agent->port + request->port - agent->first_number;

	if (!lanes || !data || field_get(data, source->vl_mask) != vl_mask_of(lanes))
		return;
	for (size_t block = 0; block < count; block++) {
		uint64_t *values =
			readings_lane(poller->readings, port, (block + LANE_OF_VL0) % count);

		for (unsigned i = 0; i < LANE_COUNTER_COUNT; i++)
			values[i] = field_get(data + source->size + block * OPA_STATUS_VL_SIZE,
					      field_at(FIELD(0, 0, 64), i));
	}
	tally_of(agent, request->port)->reading.lanes = lanes;
}

static void take_counters(struct poller *poller, struct agent *agent, const struct request *request,
			  const Mai_t *reply)
{
	unsigned index = request->tag & SOURCE_BITS;
	const struct pma_source *source = &poller->dialect->sources[index];
	const uint8_t *data = data_of(poller, request, reply, source->size);
	struct tally *tally = tally_of(agent, request->port);
	struct request next = { .target = request->target, .port = request->port, .tag = index };

	/* It announced an optional attribute that it lacks, so do without. */
	if (reply->base.status == UMAD_STATUS_ATTR_NOT_SUPPORTED && source->parts[0].needs)
		set_capabilities(poller, agent, 0);
	/* The port's own counters matter more, so it is asked again without. */
	if (reply->base.status == UMAD_STATUS_INVALID_ATTR_VALUE && source->vl_mask &&
	    !(request->tag & SECOND_TRY)) {
		tally->lacks_lanes = true;
		ask_again(poller, request);
	}
	if (reply->base.status || !data || field_get(data, source->port) != request->port)
		return;
	take_lanes(poller, agent, request, reply, source);
	next.modifier = tally_take(tally, source, agent->taken[index], data);
	if (agent->taken[index] & 1U << COUNTER_XMIT_DATA)
		tally->read_at = reply->intime;
	tally->owed &= ~(1 << index);
	if (next.modifier && request->kind == READ && poller->may_clear) {
		next.kind = CLEAR;
		next.attribute = poller->dialect->clear_attribute;
		pipeline_add(poller->pipeline, next);
	}
}

static void read_after_clear(struct poller *poller, const struct request *clear)
{
	unsigned index = clear->tag & SOURCE_BITS;

	pipeline_add(poller->pipeline,
		     (struct request){ .target = clear->target,
				       .kind = READ_AFTER_CLEAR,
				       .port = clear->port,
				       .tag = index,
				       .attribute = poller->dialect->sources[index].attribute });
}

static void done(void *owner, const struct request *request, const Mai_t *reply)
{
	struct poller *poller = owner;
	struct agent *agent = poller->agents->pdata[request->target];

	if (!reply) {
		agent->silent |= !agent->heard;
		return;
	}
	agent->heard = true;
	agent->silent = false;
	if (try_again(poller, agent, request, reply))
		return;
	if (request->kind == ASK_CAPABILITIES) {
		take_capabilities(poller, agent, request, reply);
	} else if (request->kind == CLEAR) {
		poller->clears += !reply->base.status;
		read_after_clear(poller, request);
	} else {
		take_counters(poller, agent, request, reply);
	}
}

static struct pipeline_limits limits_for(unsigned window)
{
	return (struct pipeline_limits){ .window = window,
					 .per_target = POLLER_PER_AGENT,
					 .timeout = POLLER_TIMEOUT,
					 .attempts = POLLER_ATTEMPTS };
}

struct poller *poller_new(IBhandle_t channel, const struct subnet *subnet)
{
	static const struct pipeline_owner calls = { .build = build, .done = done };
	struct pipeline_limits limits = limits_for(1);
	struct poller *poller = g_new0(struct poller, 1);

	poller->channel = channel;
	poller->subnet = subnet;
	poller->dialect = pma_dialect(subnet->dialect);
	poller->pipeline = pipeline_new(channel, &limits, &calls, poller);
	poller->agents_by_guid = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	poller->agents = g_ptr_array_new();
	return poller;
}

void poller_free(struct poller *poller)
{
	poller_stop(poller);
	pipeline_free(poller->pipeline);
	g_ptr_array_unref(poller->agents);
	g_hash_table_unref(poller->agents_by_guid);
	g_free(poller);
}

void poller_set_window(struct poller *poller, unsigned window)
{
	struct pipeline_limits limits = limits_for(window);

	if (window != poller->window)
		pipeline_set_limits(poller->pipeline, &limits);
	poller->window = window;
}

void poller_stop(struct poller *poller)
{
	pipeline_cancel(poller->pipeline);
	shared_release(poller->fabric);
	poller->fabric = NULL;
	shared_release(g_steal_pointer(&poller->readings));
}

static bool is_reachable(const struct fabric *fabric, port_id end)
{
	const struct port *port = &fabric->ports[end];

	return port->lid && port_is_addressable(fabric, end) &&
	       (node_is_switch(node_of(fabric, end)) || port->state == PORT_ACTIVE);
}

/* NULL for a port that has never been polled and cannot be now, or whose GUID another has. */
static struct agent *agent_for(struct poller *poller, port_id end)
{
	const struct port *port = &poller->fabric->ports[end];
	const struct node *node = node_of(poller->fabric, end);
	struct agent *agent = g_hash_table_lookup(poller->agents_by_guid, &port->guid);
	unsigned count = node_is_switch(node) ? node->port_count + 1 : 1;

	if (agent && agent->poll == poller->poll)
		return NULL;
	if (agent && agent->tally_count == count && agent->first_number == port->number)
		return agent;
	if (!is_reachable(poller->fabric, end))
		return NULL;
	agent = g_malloc0(sizeof(*agent) + count * sizeof(struct tally));
	agent->guid = port->guid;
	agent->tally_count = count;
	agent->first_number = port->number;
	g_hash_table_add(poller->agents_by_guid, agent);
	return agent;
}

static uint8_t service_level(const struct snapshot *snapshot, port_id to)
{
	struct path_query query = { .from = snapshot->self, .to = to, .pkey = PKEY_DEFAULT };

	return snapshot->grants ? grants_path(snapshot->grants, &query).sl : 0;
}

static void enlist(struct poller *poller, const struct snapshot *snapshot, port_id end)
{
	const struct fabric *fabric = poller->fabric;
	struct agent *agent = agent_for(poller, end);

	if (!agent)
		return;
	agent->poll = poller->poll;
	agent->port = end;
	agent->lid = fabric->ports[end].lid;
	agent->due = is_reachable(fabric, end);
	agent->heard = false;
	for (unsigned i = 0; i < agent->tally_count; i++) {
		const struct port *port = &fabric->ports[end + i];
		struct tally *tally = &agent->tallies[i];
		bool wanted = port->number ? port->peer != NO_PORT || tally->reading.counters :
					     poller->dialect->polls_port0;

		tally_begin_poll(tally, agent->due && wanted);
		tally->lacks_lanes &= agent->known && port->state != PORT_DOWN;
	}
	g_ptr_array_add(poller->agents, agent);
	if (!agent->due || agent->silent) {
		/* It may come back with other firmware. */
		agent->known = false;
		agent->qp = agent->qkey = 0;
		agent->silent &= agent->due;
	}
	if (!agent->due)
		return;
	agent->sl = service_level(snapshot, end);
	if (agent->known)
		ask_counters(poller, poller->agents->len - 1);
	else if (!agent->silent)
		ask_capabilities(poller, poller->agents->len - 1);
}

static gboolean has_left(void *key, void *value, void *poll)
{
	(void)value;
	return ((struct agent *)key)->poll != *(uint64_t *)poll;
}

void poller_begin(struct poller *poller, const struct snapshot *snapshot,
		  const struct policy *policy, unsigned lane_count, uint64_t now)
{
	const struct fabric *fabric = snapshot->fabric;

	poller_stop(poller);
	poller->may_clear = policy->pm.clear_counters && !poller->subnet->observe;
	poller->fabric = shared_hold(fabric);
	poller->readings = readings_new(fabric);
	readings_make_lanes(poller->readings, lane_count);
	poller->began = now;
	poller->poll++;
	g_ptr_array_set_size(poller->agents, 0);
	for (port_id port = 0; port < fabric->port_count; port++)
		if (fabric->ports[port].guid && end_port_of(fabric, port) == port)
			enlist(poller, snapshot, port);
	g_hash_table_foreach_remove(poller->agents_by_guid, has_left, &poller->poll);
}

/* Each round starts at another place, in case the next poll cuts it short. */
static void probe_the_silent(struct poller *poller)
{
	unsigned count = poller->agents->len;

	poller->next_probe += count / 7 + 1;
	for (unsigned i = 0; i < count; i++) {
		unsigned target = (poller->next_probe + i) % count;
		const struct agent *agent = poller->agents->pdata[target];

		if (agent->silent)
			ask_capabilities(poller, target);
	}
}

static struct readings *end_poll(struct poller *poller, uint64_t now)
{
	const struct fabric *fabric = poller->fabric;
	struct readings *readings = g_steal_pointer(&poller->readings);

	readings->clock = poller->began;
	readings->duration = now - poller->began;
	for (unsigned a = 0; a < poller->agents->len; a++) {
		struct agent *agent = poller->agents->pdata[a];

		for (unsigned i = 0; i < agent->tally_count; i++) {
			tally_end_poll(&agent->tallies[i], poller->dialect->data_unit,
				       link_capacity(fabric->ports[agent->port + i].rate));
			readings->ports[agent->port + i] = agent->tallies[i].reading;
		}
	}
	poller_stop(poller);
	probe_the_silent(poller);
	return readings;
}

uint64_t poller_step(struct poller *poller, uint64_t now, struct readings **finished)
{
	uint64_t next = pipeline_step(poller->pipeline, now);

	*finished = NULL;
	if (!poller->fabric || !pipeline_is_idle(poller->pipeline))
		return next;
	*finished = end_poll(poller, mai_now(poller->channel));
	return 0;
}

bool poller_is_polling(const struct poller *poller)
{
	return poller->fabric;
}

struct poller_totals poller_totals(const struct poller *poller)
{
	struct pipeline_totals totals = pipeline_totals(poller->pipeline);

	return (struct poller_totals){ totals.sent, totals.lost, poller->clears };
}
