/* Operations in flight, and the SMPs that carry them. */
#include "sm/sweep/smp/private.h"

#define NONE UINT32_MAX

enum {
	SHARED_QUEUES = 3,
	BRIEF_ATTEMPTS = 3,
	BUSY_REPLIES_MAX = 4,
	BACKLOG_WINDOWS = 2,
	MISSED_TURNS_MAX = 6
};

/* A request that has not been sent yet, and may take more operations. */
struct open_batch {
	uint32_t first, last;
	uint16_t bytes, count; /* a count of 0: there is none */
	bool stands_aside; /* the target has a request set aside */
};

static struct operation *operation_at(const struct exchange *exchange, uint32_t index)
{
	return &g_array_index(exchange->operations, struct operation, index);
}

/*
 * Probes into the unknown share a few queues, since all of them may lead to one device. Those are
 * served first, or the rest of a discovery would run dry behind them.
 */
static uint32_t target_of(const struct model *model, const struct operation *operation)
{
	port_id port = operation->expected ?: asked_port(model, operation);

	return port == NO_PORT || operation->type->urgent ?
		       operation->port % SHARED_QUEUES :
		       SHARED_QUEUES + node_id_of(model->fabric, port);
}

static struct open_batch *open_batch_of(const struct exchange *exchange, uint32_t target)
{
	if (target >= exchange->open_batches->len)
		g_array_set_size(exchange->open_batches, target + 1);
	return &g_array_index(exchange->open_batches, struct open_batch, target);
}

static uint32_t store(struct exchange *exchange, struct operation operation)
{
	uint32_t index = exchange->first_free;

	operation.next = NONE;
	if (index == NONE) {
		g_array_append_val(exchange->operations, operation);
		return exchange->operations->len - 1;
	}
	exchange->first_free = operation_at(exchange, index)->next;
	*operation_at(exchange, index) = operation;
	return index;
}

/* Takes an operation out of the pool, and moves `index` on to the next of its batch. */
static struct operation take(struct exchange *exchange, uint32_t *index)
{
	struct operation operation = *operation_at(exchange, *index);

	*operation_at(exchange, *index) = (struct operation){ .next = exchange->first_free };
	exchange->first_free = *index;
	*index = operation.next;
	return operation;
}

static uint32_t send_alone(struct exchange *exchange, struct operation operation)
{
	uint32_t target = target_of(exchange->model, &operation);
	struct request request = {
		.target = target,
		.tag = store(exchange, operation),
		.alone = operation.type->alone,
		.indirect = operation.type->probe || operation.type->urgent,
		.urgent = target < SHARED_QUEUES,
		.slow = operation.slow,
	};

	open_batch_of(exchange, request.target)->count = 0;
	pipeline_add(exchange->pipeline, request);
	return request.tag;
}

static bool travels_together(const struct model *model, const struct operation *a,
			     const struct operation *b)
{
	return a->type->set == b->type->set &&
	       end_port_of(model->fabric, a->port) == end_port_of(model->fabric, b->port);
}

void exchange_add(struct exchange *exchange, void *owner, struct operation operation,
		  const void *data)
{
	const struct operation_type *type = operation.type;
	unsigned room = exchange->dialect->batch_room,
		 bytes = (operation.size + 7U) / 8 * 8 + exchange->dialect->part_overhead;

	if (operation.port != NO_PORT) {
		operation.node = node_id_of(exchange->fabric, operation.port);
		agenda_list_cable(exchange->model, operation.port);
	}
	operation.owner = owner;
	operation.data = data ? g_memdup2(data, operation.size) : NULL;
	operation.guess = operation.busy_replies = operation.turns_missed = 0;
	operation.was_sent = false;
	if (!room || operation.port == NO_PORT || type->probe || type->alone || type->needed ||
	    type->urgent || type->by_lid || operation.slow) {
		send_alone(exchange, operation);
		return;
	}
	struct open_batch *batch = open_batch_of(exchange, target_of(exchange->model, &operation));

	if (batch->count && batch->count < SMP_PARTS_MAX && batch->bytes + bytes <= room &&
	    travels_together(exchange->model, operation_at(exchange, batch->first), &operation)) {
		uint32_t index = store(exchange, operation);

		operation_at(exchange, batch->last)->next = index;
		batch->last = index;
		batch->bytes += bytes;
		batch->count++;
	} else {
		uint32_t index = send_alone(exchange, operation);

		*batch = (struct open_batch){ index, index, bytes, 1, batch->stands_aside };
	}
}

static void fail(struct model *model, struct operation operation, int status)
{
	if (operation.type->failed)
		operation.type->failed(model, &operation, status);
	g_free(operation.data);
}

static unsigned list_parts(const struct exchange *exchange, uint32_t index, struct smp_part *parts)
{
	unsigned count = 0;

	for (; index != NONE; index = operation_at(exchange, index)->next) {
		const struct operation *operation = operation_at(exchange, index);

		parts[count++] =
			(struct smp_part){ operation->attribute, operation->size,
					   exchange->dialect->modifier(exchange->model, operation),
					   NULL };
	}
	return count;
}

static void write_data(struct model *model, const struct operation *operation, uint8_t *data)
{
	if (operation->type->fill)
		operation->type->fill(model, operation, data);
	else
		memcpy(data, operation->data, operation->size);
}

static void build_batch(struct exchange *exchange, uint32_t index, struct smp_request *request,
			Mai_t *mad)
{
	struct smp_part parts[SMP_PARTS_MAX];
	uint8_t pieces[SMP_DATA_MAX], packed[SMP_DATA_MAX] = { 0 }, *piece = pieces;
	unsigned count = list_parts(exchange, index, parts);

	for (struct smp_part *part = parts; index != NONE; part++) {
		struct operation *operation = operation_at(exchange, index);

		operation->m_key = request->m_key;
		operation->was_sent = true;
		index = operation->next;
		if (!operation->type->set)
			continue;
		write_data(exchange->model, operation, piece);
		part->data = piece;
		piece += part->size;
	}
	exchange->dialect->pack(parts, count, request, packed);
	memcpy(smp_request_build(exchange->fabric->dialect, request, mad), packed,
	       request->data_size);
}

static bool may_send(struct exchange *exchange, const struct operation *operation,
		     struct smp_path *path)
{
	struct model *model = exchange->model;

	if (operation->type->needed && !operation->type->needed(model, operation))
		return false;
	/* The clock is read anew, since the process may have stalled inside this very step. */
	if (operation->type->set &&
	    !(model->term && subnet_may_write(model->subnet, mai_now(exchange->channel))))
		return false;
	if (operation->port == NO_PORT)
		return true;
	return operation->type->probe ? directed_route_through(model, operation->port, path) :
					directed_route_to(model, operation->port, path);
}

static bool is_known_silent(const struct model *model, const struct operation *operation)
{
	if (operation->port == NO_PORT || operation->port == model->self)
		return false;
	port_id asked = asked_port(model, operation);

	if (asked == NO_PORT)
		return model->ports[operation->port].mute_rounds >= EAGER_TRIES;
	const struct node_status *status = &model->nodes[node_id_of(model->fabric, asked)];

	return status->silent && status->silent_rounds >= EAGER_TRIES;
}

/* An Active link to an unknown device may lead to a switch that carries traffic. */
static bool matters_to_a_repair(const struct model *model, const struct operation *operation)
{
	if (operation->port == NO_PORT || operation->port == model->self)
		return true;
	port_id asked = asked_port(model, operation);

	return asked == NO_PORT ? model->fabric->ports[operation->port].state == PORT_ACTIVE :
				  is_live_switch(model->fabric, node_id_of(model->fabric, asked));
}

static void fail_batch(struct exchange *exchange, uint32_t index, int status)
{
	while (index != NONE)
		fail(exchange->model, take(exchange, &index), status);
}

/* A host that is slow or dead must not keep a repair waiting. Which it is, is found out later. */
static bool put_off(void *owner, const struct request *request)
{
	struct exchange *exchange = owner;
	const struct model *model = exchange->model;
	const struct operation *first = operation_at(exchange, request->tag);

	if (!exchange->yielding &&
	    (!model->routed || !agenda_wants(model, WORK_REPAIR | WORK_SWITCH_TRAP) ||
	     (matters_to_a_repair(model, first) && !is_known_silent(model, first))))
		return false;
	fail_batch(exchange, request->tag, STATUS_PUT_OFF);
	return true;
}

/*
 * After a mass failure, requests to dead switches would fill the window, and keep out those that
 * show them to be dead. So what a discovery has asked in vain waits for the rest.
 */
static bool set_aside(struct exchange *exchange, const struct request *request)
{
	struct open_batch *batch = open_batch_of(exchange, request->target);
	struct operation *first = operation_at(exchange, request->tag);

	if (!exchange->model->routed || !exchange->model->agenda.discovering ||
	    first->turns_missed == MISSED_TURNS_MAX ||
	    !(request->attempts ?
		      exchange_flow(exchange) >= FLOW_CLOGGED || exchange->set_aside->len :
		      batch->stands_aside))
		return false;
	first->turns_missed += request->attempts > 0;
	batch->stands_aside |= !request->indirect;
	g_array_append_vals(exchange->set_aside, request, 1);
	return true;
}

static void take_up_again(struct exchange *exchange)
{
	for (unsigned i = 0; i < exchange->set_aside->len; i++) {
		struct request request = g_array_index(exchange->set_aside, struct request, i);

		open_batch_of(exchange, request.target)->stands_aside = false;
		pipeline_add(exchange->pipeline, request);
	}
	g_array_set_size(exchange->set_aside, 0);
}

static bool build(void *owner, const struct request *request, Mai_t *mad)
{
	struct exchange *exchange = owner;
	struct open_batch *batch = open_batch_of(exchange, request->target);
	struct operation first = *operation_at(exchange, request->tag);
	struct smp_path path = { 0 };

	if (batch->first == request->tag)
		batch->count = 0;
	if (exchange->yielding) {
		fail_batch(exchange, request->tag,
			   first.was_sent ? STATUS_PUT_OFF : STATUS_WITHDRAWN);
		return false;
	}
	if (request->attempts == 1 && first.type->set)
		exchange->late_node = first.node;
	if (request->attempts == 1 && first.type->delayed)
		first.type->delayed(exchange->model, &first);
	/* What has long been silent must not keep each sweep waiting. */
	bool gives_up = request->attempts >= BRIEF_ATTEMPTS && !exchange->model->agenda.patient &&
			is_known_silent(exchange->model, &first);

	if (gives_up || !may_send(exchange, &first, &path)) {
		fail_batch(exchange, request->tag, gives_up ? STATUS_SILENT : STATUS_UNSENT);
		return false;
	}
	if (set_aside(exchange, request))
		return false;
	struct smp_request smp = {
		.path = &path,
		.m_key = operation_at(exchange, request->tag)->m_key = m_key_for(exchange, &first),
		.method = first.type->set ? UMAD_METHOD_SET : UMAD_METHOD_GET,
		.attribute = first.attribute,
		.modifier = exchange->dialect->modifier(exchange->model, &first),
		.data_size = first.type->set ? first.size : 0,
	};

	operation_at(exchange, request->tag)->was_sent = true;
	if (first.next != NONE) {
		build_batch(exchange, request->tag, &smp, mad);
	} else if (first.type->by_lid) {
		routed_smp_build(exchange->fabric->dialect,
				 &(Mad_t){ .method = smp.method,
					   .aid = smp.attribute,
					   .amod = smp.modifier },
				 exchange->fabric->ports[first.port].lid, smp.m_key, 0, mad);
	} else {
		uint8_t *data = smp_request_build(exchange->fabric->dialect, &smp, mad);

		if (first.type->set)
			write_data(exchange->model, &first, data);
	}
	return true;
}

static bool try_next_key(struct exchange *exchange, struct operation operation)
{
	if (!m_key_next_guess(exchange, &operation))
		return false;
	send_alone(exchange, operation);
	return true;
}

static void answer(struct exchange *exchange, struct operation operation, const uint8_t *data)
{
	if (operation.port != NO_PORT &&
	    exchange->fabric->nodes[node_id_of(exchange->fabric, operation.port)].absent) {
		fail(exchange->model, operation, STATUS_UNSENT);
		return;
	}
	if (!m_key_learn(exchange, &operation, data) && try_next_key(exchange, operation))
		return;
	operation.type->answered(exchange->model, &operation, data);
	g_free(operation.data);
}

static void finish_batch(struct exchange *exchange, uint32_t index, const Mai_t *reply)
{
	enum dialect dialect = exchange->fabric->dialect;
	struct smp_part parts[SMP_PARTS_MAX];
	unsigned count = list_parts(exchange, index, parts);
	const uint8_t *data = smp_data(dialect, reply, 0);
	bool whole = data && !smp_status(reply) &&
		     exchange->dialect->unpack(parts, count, data,
					       mai_data_size(reply) - (data - mai_data(reply)));

	for (unsigned part = 0; part < count; part++) {
		if (whole)
			answer(exchange, take(exchange, &index), parts[part].data);
		else
			send_alone(exchange, take(exchange, &index));
	}
}

static void done(void *owner, const struct request *request, const Mai_t *reply)
{
	struct exchange *exchange = owner;
	uint32_t index = request->tag;

	if (!reply) {
		struct open_batch *batch = open_batch_of(exchange, request->target);

		if (batch->first == index)
			batch->count = 0;
		/* A protected port drops a request with the wrong key, as a dead one would. */
		while (index != NONE) {
			struct operation operation = take(exchange, &index);

			if (!try_next_key(exchange, operation))
				fail(exchange->model, operation, STATUS_SILENT);
		}
	} else if (operation_at(exchange, index)->next != NONE) {
		finish_batch(exchange, index, reply);
	} else {
		struct operation operation = take(exchange, &index);
		const uint8_t *data = smp_data(exchange->fabric->dialect, reply, operation.size);

		if (smp_status(reply) & UMAD_STATUS_BUSY &&
		    operation.busy_replies++ < BUSY_REPLIES_MAX)
			send_alone(exchange, operation);
		else if (smp_status(reply))
			fail(exchange->model, operation, smp_status(reply));
		else if (!data || reply->base.aid != operation.attribute)
			fail(exchange->model, operation, STATUS_SHORT);
		else
			answer(exchange, operation, data);
	}
}

static struct pipeline_limits limits_of(const struct policy *policy)
{
	return (struct pipeline_limits){ .window = policy->sweep.window,
					 .per_target = policy->sweep.per_device,
					 .timeout = policy->sweep.timeout,
					 .attempts = policy->sweep.retries + 1 };
}

struct exchange *exchange_new(struct model *model, const struct sweep_dialect *dialect,
			      IBhandle_t channel)
{
	static const struct pipeline_owner calls = { build, done, put_off };
	struct exchange *exchange = g_new(struct exchange, 1);
	struct pipeline_limits limits = limits_of(model->policy);

	*exchange = (struct exchange){
		.model = model,
		.fabric = model->fabric,
		.dialect = dialect,
		.channel = channel,
		.pipeline = pipeline_new(channel, &limits, &calls, exchange),
		.operations = g_array_new(false, false, sizeof(struct operation)),
		.first_free = NONE,
		.late_node = NO_NODE,
		.open_batches = g_array_new(false, true, sizeof(struct open_batch)),
		.set_aside = g_array_new(false, false, sizeof(struct request)),
		.old_keys = g_array_new(false, false, sizeof(uint64_t)),
		.likely_key = model->policy->secrets.m_key,
	};
	return exchange;
}

void exchange_configure(struct exchange *exchange)
{
	struct pipeline_limits limits = limits_of(exchange->model->policy);

	pipeline_set_limits(exchange->pipeline, &limits);
}

static void empty_pool(struct exchange *exchange)
{
	g_free(g_array_steal(exchange->operations, NULL));
	exchange->first_free = NONE;
	exchange->yielding = false;
	exchange->late_node = NO_NODE;
}

void exchange_cancel(struct exchange *exchange)
{
	pipeline_cancel(exchange->pipeline);
	for (uint32_t index = 0; index < exchange->operations->len; index++)
		g_free(operation_at(exchange, index)->data);
	empty_pool(exchange);
	g_array_set_size(exchange->open_batches, 0);
	g_array_set_size(exchange->set_aside, 0);
}

void exchange_free(struct exchange *exchange)
{
	exchange_cancel(exchange);
	pipeline_free(exchange->pipeline);
	g_array_unref(exchange->operations);
	g_array_unref(exchange->open_batches);
	g_array_unref(exchange->set_aside);
	g_array_unref(exchange->old_keys);
	g_free(exchange);
}

uint64_t exchange_step(struct exchange *exchange, uint64_t now)
{
	uint64_t next = pipeline_step(exchange->pipeline, now);

	exchange->model->subnet->smps_sent = pipeline_totals(exchange->pipeline).sent;
	if (exchange_is_idle(exchange) && exchange->set_aside->len) {
		take_up_again(exchange);
		return 0;
	}
	if (exchange_is_idle(exchange) && exchange->operations->len)
		empty_pool(exchange);
	return next;
}

bool exchange_is_idle(const struct exchange *exchange)
{
	return pipeline_is_idle(exchange->pipeline);
}

bool exchange_has_backlog(const struct exchange *exchange)
{
	return pipeline_backlog(exchange->pipeline) >
	       BACKLOG_WINDOWS * exchange->model->policy->sweep.window;
}

enum flow exchange_flow(const struct exchange *exchange)
{
	return pipeline_flow(exchange->pipeline);
}

node_id exchange_take_late_node(struct exchange *exchange)
{
	node_id node = exchange->late_node;

	exchange->late_node = NO_NODE;
	return node;
}

void exchange_yield(struct exchange *exchange)
{
	exchange->yielding = true;
}

struct pipeline_totals exchange_totals(const struct exchange *exchange)
{
	return pipeline_totals(exchange->pipeline);
}
