/*
 * First a walk finds the nodes, by probing through every link from both ends. Then come the rounds
 * of questions. A device has one Get to answer at a time, which spares it and times it truly.
 */
#include <infiniband/umad_types.h>
#include <inttypes.h>

#include "ib/identity.h"
#include "sm/doctor/private.h"
#include "sm/pipeline/pacing.h"
#include "sm/pipeline/smp_request.h"

/* Probes share a few queues, since all of them may lead to one device. */
enum { WINDOW = 16, PROBE_QUEUES = 4, TURNS_MAX = 4, KEY_GUESSES_MAX = 8, SILENCES_MAX = 3 };

struct visit {
	port_id via; /* of an end port: the first way to it leaves the node before by this port */
	port_id sees;
	uint64_t m_key; /* of the last probe through this port */
	uint64_t own_m_key; /* of an end port: that with which it answered */
};

struct timing {
	uint64_t sent_at;
	uint32_t quick, slow, silences;
};

struct census {
	IBhandle_t channel;
	const struct policy *policy;
	struct twin *twin;
	struct fabric *fabric;
	struct evidence *evidence;
	struct pipeline *pipeline;
	GArray *visits, *timings; /* by port, and by node */
	struct visit home; /* for the probe of our own device */
	uint64_t likely_key;
	unsigned round, asked;
	bool overflowed, finished;
	uint64_t replies, total_time, longest_time;
};

/*
 * A request's `tag` is the port that it concerns or, if it is indirect, that it probes through.
 * `kind` counts the M_Keys that were tried in vain, and `port` how often it was put off.
 */

static struct visit *visit_of(struct census *census, port_id port)
{
	return port == NO_PORT ? &census->home : &g_array_index(census->visits, struct visit, port);
}

static struct timing *timing_of(const struct census *census, node_id node)
{
	return &g_array_index(census->timings, struct timing, node);
}

void census_ask(struct census *census, port_id port, uint16_t attribute, uint32_t modifier)
{
	/* The rest is kept for NodeInfo, which comes unasked. */
	census->overflowed |= census->asked >= TWIN_ANSWERS_MAX - TWIN_PORTS_MAX;
	if (census->overflowed)
		return;
	census->asked++;
	pipeline_add(census->pipeline,
		     (struct request){ .target = PROBE_QUEUES + census->fabric->ports[port].node,
				       .tag = port,
				       .attribute = attribute,
				       .modifier = modifier });
}

static void probe(struct census *census, port_id port)
{
	pipeline_add(census->pipeline, (struct request){ .target = port % PROBE_QUEUES,
							 .tag = port,
							 .attribute = UMAD_SM_ATTR_NODE_INFO,
							 .indirect = true });
}

static port_id way_to(struct census *census, port_id port)
{
	return visit_of(census, end_port_of(census->fabric, port))->via;
}

/* The route that ends by leaving through `last`. False if it is too long. */
static bool find_path(struct census *census, port_id last, struct smp_path *path)
{
	unsigned hops = 0;

	for (port_id port = last; port != NO_PORT; port = way_to(census, port))
		hops++;
	path->hops = hops;
	for (port_id port = last; hops && hops <= SMP_HOPS_MAX; port = way_to(census, port))
		path->port[hops--] = census->fabric->ports[port].number;
	return !hops;
}

static bool guess_key(const struct census *census, unsigned guess, uint64_t *key)
{
	*key = census->likely_key;
	return !guess ||
	       (guess <= KEY_GUESSES_MAX && policy_m_key_guess(census->policy, 0, guess - 1, key));
}

static bool build(void *owner, const struct request *request, Mai_t *mad)
{
	struct census *census = owner;
	bool aggregate = request->attribute == OPA_ATTR_AGGREGATE;
	struct smp_path path;
	struct smp_request smp = { .path = &path,
				   .method = UMAD_METHOD_GET,
				   .attribute = request->attribute,
				   .modifier = request->modifier,
				   .data_size = aggregate ? BATCH_SIZE : 0 };

	if (!find_path(census, request->indirect ? request->tag : way_to(census, request->tag),
		       &path))
		return weigh(census->evidence, BELIEF_NEIGHBOURS, false, request->tag,
			     "leads further than the %u hops of a directed route", SMP_HOPS_MAX);
	if (request->indirect) {
		if (!request->attempts)
			guess_key(census, request->kind, &visit_of(census, request->tag)->m_key);
		smp.m_key = visit_of(census, request->tag)->m_key;
	} else {
		smp.m_key = visit_of(census, end_port_of(census->fabric, request->tag))->own_m_key;
		if (!request->attempts)
			timing_of(census, request->target - PROBE_QUEUES)->sent_at =
				mai_now(census->channel);
	}
	uint8_t *data = smp_request_build(census->fabric->dialect, &smp, mad);

	if (aggregate)
		batch_write_aggregate(data);
	return true;
}

static node_id add_node(struct census *census, enum node_type type, uint64_t guid,
			unsigned port_count)
{
	static const struct visit blank = { .via = NO_PORT, .sees = NO_PORT };
	node_id node = fabric_add_node(census->fabric, type, guid, port_count);

	g_array_set_size(census->timings, node + 1);
	while (census->visits->len < census->fabric->port_count)
		g_array_append_val(census->visits, blank);
	return node;
}

static void enter(struct census *census, port_id near, port_id found, uint8_t *info)
{
	struct fabric *fabric = census->fabric;
	port_id end = end_port_of(fabric, found);

	fabric_set_port_guid(fabric, end,
			     field_get(info, attr_layout(fabric->dialect)->node.port_guid));
	twin_add(census->twin,
		 (struct answer){ .port = end, .attribute = UMAD_SM_ATTR_NODE_INFO, .data = info });
	visit_of(census, end)->via = near;
	visit_of(census, end)->own_m_key = visit_of(census, near)->m_key;
	if (near != NO_PORT)
		fabric_connect(fabric, near, found);
	census_ask(census, end, UMAD_SM_ATTR_PORT_INFO, port_info_modifier(fabric, end));
}

static void weigh_guid(struct census *census, port_id near, bool is_unique)
{
	weigh(census->evidence, BELIEF_UNIQUE_GUIDS, is_unique, near,
	      "leads to a device with the GUID of another");
}

static void take_node_info(struct census *census, port_id near, uint8_t *info)
{
	struct fabric *fabric = census->fabric;
	struct identity id;
	bool is_possible = identity_read(fabric->dialect, info, &id);
	node_id node = fabric_find_node(fabric, id.guid);
	port_id holder = fabric_find_port(fabric, id.port_guid);

	if (!weigh(census->evidence, BELIEF_NODE_INFO,
		   is_possible && (id.local_port || near == NO_PORT), near,
		   "%s a device with GUID 0, or type %u and port %u of %u",
		   near == NO_PORT ? "this port is on" : "leads to", id.type, id.local_port,
		   id.port_count))
		return;
	if (node == NO_NODE && holder == NO_PORT) {
		census->overflowed |= !twin_has_room(census->twin, id.port_count);
		if (census->overflowed)
			return;
		node = add_node(census, id.type, id.guid, id.port_count);
	}
	if (node == NO_NODE || !identity_fits(&id, &fabric->nodes[node])) {
		weigh_guid(census, near, false);
		return;
	}
	port_id found = port_id_of(fabric, node, id.local_port);

	if (fabric->ports[end_port_of(fabric, found)].guid) {
		visit_of(census, near)->sees = found;
		return;
	}
	bool is_unique = holder == NO_PORT || is_further_plane(fabric, near, node, holder);

	weigh_guid(census, near, is_unique);
	if (is_unique)
		enter(census, near, found, info);
}

/* A cable to a node that was known already counts if both its ends agree. */
static void join_claims(struct census *census)
{
	struct fabric *fabric = census->fabric;

	for (port_id near = 0; near < fabric->port_count; near++) {
		port_id far = visit_of(census, near)->sees;

		if (far == NO_PORT || fabric->ports[near].peer == far)
			continue;
		/* If the far end's probe went unanswered, that has been weighed already. */
		if (is_on_switch(fabric, far) && fabric->ports[far].state != PORT_DOWN &&
		    fabric->ports[far].peer == NO_PORT && visit_of(census, far)->sees == NO_PORT)
			continue;
		bool agree = far != near && visit_of(census, far)->sees == near &&
			     fabric->ports[near].peer == NO_PORT &&
			     fabric->ports[far].peer == NO_PORT;

		weigh_guid(census, near, agree);
		if (agree)
			fabric_connect(fabric, near, far);
	}
}

static void take_port_info(struct census *census, port_id port, const uint8_t *info)
{
	struct fabric *fabric = census->fabric;

	if (info)
		attr_read_port_info(fabric, port, info);
	/* Port 0 holds the capabilities that the others' modifier needs. */
	if (!fabric->ports[port].number)
		for (port_id next = port + 1; next <= port + node_of(fabric, port)->port_count;
		     next++)
			census_ask(census, next, UMAD_SM_ATTR_PORT_INFO,
				   port_info_modifier(fabric, next));
	else if (fabric->ports[port].state > PORT_DOWN &&
		 (is_on_switch(fabric, port) || way_to(census, port) == NO_PORT))
		probe(census, port);
}

/* A protected port drops a request with the wrong key, as a dead one would. */
static bool try_next_key(struct census *census, struct request request)
{
	uint64_t key;

	while (guess_key(census, ++request.kind, &key)) {
		if (key && key != visit_of(census, request.tag)->m_key) {
			pipeline_add(census->pipeline, request);
			return true;
		}
	}
	return false;
}

static void take_probe(struct census *census, const struct request *request,
		       const struct answer *answer)
{
	port_id near = request->tag;

	if (answer->status == ANSWER_SILENT && try_next_key(census, *request))
		return;
	if (!weigh(census->evidence, BELIEF_NEIGHBOURS, answer->data, near, "%s",
		   near == NO_PORT ? "this host's own port gives no NodeInfo" :
				     "is up, but no NodeInfo comes from behind it"))
		return;
	census->likely_key = visit_of(census, near)->m_key;
	take_node_info(census, near, answer->data);
}

static struct answer read_reply(struct census *census, const struct request *request,
				const Mai_t *reply)
{
	enum dialect dialect = census->fabric->dialect;
	const struct twin_attribute *row = twin_attribute(dialect, request->attribute);
	struct answer answer = { request->tag, request->modifier, request->attribute,
				 reply ? smp_status(reply) : ANSWER_SILENT, NULL };

	if (answer.status)
		return answer;
	answer.data = (uint8_t *)smp_data(dialect, reply, row->size);
	if (weigh(census->evidence, BELIEF_REPLY_FORM,
		  answer.data && reply->base.aid == request->attribute, request->tag,
		  "%sanswered Get(%s) with attribute %#x and %u bytes",
		  request->indirect ? "leads to a device that " : "", row->name, reply->base.aid,
		  mai_data_size(reply)))
		return answer;
	answer.status = ANSWER_MALFORMED;
	answer.data = NULL;
	return answer;
}

static void note_time(struct census *census, node_id node, uint64_t arrival)
{
	struct timing *timing = timing_of(census, node);
	uint64_t time = arrival - MIN(arrival, timing->sent_at);

	++*(time <= SHORTEST_FOR_GET ? &timing->quick : &timing->slow);
	census->replies++;
	census->total_time += time;
	census->longest_time = MAX(census->longest_time, time);
}

/* One silence fails all that is queued for a device, which may have passed over just that Get. */
static bool deserves_a_turn(struct census *census, const struct request *request)
{
	uint32_t *silences = &timing_of(census, request->target - PROBE_QUEUES)->silences;

	*silences += request->attempts > 0;
	return !request->attempts && *silences < SILENCES_MAX;
}

static void done(void *owner, const struct request *request, const Mai_t *reply)
{
	struct census *census = owner;
	struct request again = *request;
	bool is_put_off = reply ? smp_status(reply) & UMAD_STATUS_BUSY :
				  !request->indirect && deserves_a_turn(census, request);

	if (is_put_off && again.port++ < TURNS_MAX) {
		pipeline_add(census->pipeline, again);
		return;
	}
	/* A manager gives SMInfo, not the device. */
	if (reply && !request->indirect && request->attribute != UMAD_SM_ATTR_SM_INFO)
		note_time(census, request->target - PROBE_QUEUES, reply->intime);
	if (is_batch(census->fabric->dialect, request->attribute, request->modifier)) {
		batch_judge(census->twin, census->evidence, request->tag, request->attribute,
			    reply);
		return;
	}
	struct answer answer = read_reply(census, request, reply);

	if (request->indirect) {
		take_probe(census, request, &answer);
		return;
	}
	twin_add(census->twin, answer);
	if (request->attribute == UMAD_SM_ATTR_PORT_INFO)
		take_port_info(census, request->tag, answer.data);
}

static void judge_times(struct census *census)
{
	struct pipeline_totals totals = pipeline_totals(census->pipeline);

	for (node_id node = 0; node < census->fabric->node_count; node++) {
		const struct timing *timing = timing_of(census, node);

		if (timing->quick + timing->slow)
			weigh(census->evidence, BELIEF_REPLY_TIMES, timing->quick >= timing->slow,
			      port_id_of(census->fabric, node, 0), "took longer over %u of %u",
			      timing->slow, timing->quick + timing->slow);
	}
	if (census->replies)
		remark(census->evidence, BELIEF_REPLY_TIMES,
		       "mean %.2f ms, longest %.2f ms; %" PRIu64 " of %" PRIu64 " tries timed out",
		       (double)census->total_time / (double)census->replies / 1000,
		       (double)census->longest_time / 1000, totals.lost, totals.sent);
}

bool census_step(struct census *census, uint64_t *next)
{
	*next = pipeline_step(census->pipeline, mai_now(census->channel));
	while (!census->finished && pipeline_is_idle(census->pipeline)) {
		*next = 0;
		if (!census->round)
			join_claims(census);
		twin_settle(census->twin);
		census->finished = !questions_ask(census, census->twin, census->round++);
		if (census->finished)
			judge_times(census);
	}
	return !census->finished;
}

struct census *census_new(IBhandle_t channel, const struct policy *policy, struct twin *twin,
			  struct evidence *evidence)
{
	static const struct pipeline_owner calls = { .build = build, .done = done };
	struct census *census = g_new(struct census, 1);
	struct pipeline_limits limits = { .window = MIN(WINDOW, policy->sweep.window),
					  .per_target = 1,
					  .timeout = policy->sweep.timeout,
					  .attempts = policy->sweep.retries + 1 };

	*census = (struct census){
		.channel = channel,
		.policy = policy,
		.twin = twin,
		.fabric = twin->fabric,
		.evidence = evidence,
		.pipeline = pipeline_new(channel, &limits, &calls, census),
		.visits = g_array_new(false, false, sizeof(struct visit)),
		.timings = g_array_new(false, true, sizeof(struct timing)),
		.likely_key = policy->secrets.m_key,
	};
	probe(census, NO_PORT);
	return census;
}

void census_free(struct census *census)
{
	if (!census)
		return;
	pipeline_free(census->pipeline);
	g_array_unref(census->visits);
	g_array_unref(census->timings);
	g_free(census);
}

bool census_overflowed(const struct census *census)
{
	return census->overflowed;
}
