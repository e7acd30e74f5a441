/* One end port's requests, one after the other. Each stage is a Get, and then perhaps a Set. */
#include <infiniband/umad_types.h>

#include "ib/attr_opa.h"
#include "sm/pipeline/smp_request.h"
#include "sm/sweep/congestion/private.h"

static const struct node *node_visited(const struct visit *visit)
{
	return node_of(visit->congestion->model->fabric, visit->port);
}

static bool has_stage(const struct visit *visit, enum stage stage)
{
	const struct node *node = node_visited(visit);
	bool omnipath = is_omnipath(visit->congestion);

	if (stage == STAGE_SWITCH || stage == STAGE_PORTS)
		return node_is_switch(node) && (stage == STAGE_SWITCH || omnipath);
	return field_get(visit->info, CC_INFO_TABLE_BLOCKS) &&
	       (!node_is_switch(node) || (node->enhanced_port0 && omnipath)) &&
	       (stage == STAGE_HOST || settings_of(visit)->enabled);
}

struct attribute {
	uint16_t id, size;
	uint32_t modifier;
};

static struct attribute attribute_of(const struct visit *visit)
{
	const struct congestion_layout *layout = visit->congestion->layout;
	unsigned ports = node_visited(visit)->port_count + 1, blocks = settings_table_blocks(visit);

	switch (visit->stage) {
	case STAGE_INFO:
		return (struct attribute){ layout->id.info, CC_INFO_SIZE, 0 };
	case STAGE_SWITCH:
		return (struct attribute){ layout->id.switch_setting, CC_SWITCH_SIZE, 0 };
	case STAGE_PORTS:
		return (struct attribute){ layout->id.port_setting, ports * CC_PORT_SIZE,
					   ports << OPA_COUNT_SHIFT };
	case STAGE_TABLE:
		/* hfi1 refuses a last index that lies beyond the blocks of the same Set. */
		if (is_omnipath(visit->congestion))
			return (struct attribute){ layout->id.table,
						   layout->first_step + blocks * CC_BLOCK_SIZE,
						   blocks << OPA_COUNT_SHIFT };
		return (struct attribute){ layout->id.table, layout->first_step + CC_BLOCK_SIZE,
					   visit->block };
	default:
		return (struct attribute){ layout->id.host_setting, layout->host.size, 0 };
	}
}

bool port_is_ready(const struct model *model, port_id port)
{
	const struct port *end = &model->fabric->ports[port];

	return port_is_addressable(model->fabric, port) && end->lid && !model->ports[port].dirty &&
	       !model->nodes[end->node].silent &&
	       (!port_has_link(model, port) || end->state == PORT_ACTIVE);
}

static void request(struct visit *visit, bool sets)
{
	struct congestion *congestion = visit->congestion;

	visit->sets = sets;
	pipeline_add(congestion->pipeline,
		     (struct request){ .target = node_id_of(congestion->model->fabric, visit->port),
				       .tag = visit - congestion->visits });
}

void visit_start(struct visit *visit, port_id port)
{
	struct congestion *congestion = visit->congestion;
	const struct port *end = &congestion->model->fabric->ports[port];
	struct agent *agent = &congestion->agents[port];

	*visit = (struct visit){ .congestion = congestion, .port = port, .guid = end->guid };
	agent->is_visited = true;
	agent->rate = end->rate;
	agent->mtu = end->mtu;
	request(visit, false);
}

static void leave(struct visit *visit)
{
	struct congestion *congestion = visit->congestion;

	congestion->agents[visit->port].is_visited = false;
	if (congestion->agents[visit->port].is_due)
		congestion->next_due = MIN(congestion->next_due, visit->port);
	visit->port = NO_PORT;
}

static void end(struct visit *visit, enum outcome outcome)
{
	struct agent *agent = &visit->congestion->agents[visit->port];

	visit->congestion->has_news |= agent->outcome != outcome;
	agent->outcome = outcome;
	agent->failures = outcome == OUTCOME_FAILS ? MIN(agent->failures + 1, UINT8_MAX) : 0;
	leave(visit);
}

static void fail(struct visit *visit, enum fault fault)
{
	visit->congestion->agents[visit->port].fault = fault;
	end(visit, OUTCOME_FAILS);
}

/* A port that has dropped out is dirty when it returns, and so is visited again. */
static bool leaves_early(struct visit *visit)
{
	const struct model *model = visit->congestion->model;

	if (model->fabric->ports[visit->port].guid == visit->guid &&
	    port_is_ready(model, visit->port))
		return false;
	leave(visit);
	return true;
}

/* Both return the place for the attribute, or NULL. */
static uint8_t *build_smp(const struct visit *visit, struct attribute attribute, Mai_t *mad)
{
	struct model *model = visit->congestion->model;
	struct smp_path path = { 0 };
	struct smp_request smp = { .path = &path,
				   .m_key = model->ports[visit->port].m_key,
				   .method = visit->sets ? UMAD_METHOD_SET : UMAD_METHOD_GET,
				   .attribute = attribute.id,
				   .modifier = attribute.modifier,
				   .data_size = visit->sets ? attribute.size : 0 };

	return directed_route_to(model, visit->port, &path) ?
		       smp_request_build(DIALECT_OMNIPATH, &smp, mad) :
		       NULL;
}

static uint8_t *build_gmp(const struct visit *visit, struct attribute attribute, Mai_t *mad)
{
	const struct model *model = visit->congestion->model;
	const struct intent *intent = visit->congestion->intent;
	lid_t lid = model->fabric->ports[visit->port].lid;
	struct path_query way = { .from = model->self, .to = visit->port, .pkey = PKEY_DEFAULT };

	mad->addrInfo = (MaiAddrInfo_t){ .dlid = lid, .sl = grants_path(intent->grants, &way).sl };
	mad->base = (Mad_t){ .bversion = UMAD_BASE_VERSION,
			     .mclass = UMAD_CLASS_CONG_MGMT,
			     .cversion = CC_CLASS_VERSION,
			     .method = visit->sets ? UMAD_METHOD_SET : UMAD_METHOD_GET,
			     .aid = attribute.id,
			     .amod = attribute.modifier };
	mad->datasize = IB_MAD_PAYLOAD_SIZE;
	memset(mad->data, 0, mad->datasize);
	field_put(mad->data, CC_KEY, model->policy->secrets.cc_key);
	return mad->data + CC_DATA_OFFSET;
}

static bool build(void *owner, const struct request *request, Mai_t *mad)
{
	struct congestion *congestion = owner;
	struct visit *visit = &congestion->visits[request->tag];

	if (leaves_early(visit))
		return false;
	struct attribute attribute = attribute_of(visit);
	uint8_t *data = (is_omnipath(congestion) ? build_smp : build_gmp)(visit, attribute, mad);

	if (!data || (visit->sets &&
		      !subnet_may_write(congestion->model->subnet, mai_now(congestion->channel)))) {
		fail(visit, FAULT_SILENT);
		return false;
	}
	if (visit->sets)
		memcpy(data, visit->wanted, attribute.size);
	return true;
}

/* Omni-Path's SA serves these. */
static void file(const struct visit *visit, struct attribute attribute, const uint8_t *data)
{
	struct model *model = visit->congestion->model;
	const struct port *end = &model->fabric->ports[visit->port];
	unsigned size = visit->stage == STAGE_PORTS ? CC_PORT_SIZE : attribute.size;

	for (unsigned i = 0; i < attribute.size / size; i++)
		cache_put(model, end->node,
			  (struct device_entry){ attribute.id, size, end->number + i, 0,
						 data + i * size });
	visit->congestion->has_news |= model_is_stale(model, STALE_SNAPSHOT);
}

static void go_on(struct visit *visit)
{
	if (visit->block) {
		visit->block--;
		request(visit, false);
		return;
	}
	while (++visit->stage < STAGE_COUNT && !has_stage(visit, visit->stage))
		continue;
	if (visit->stage == STAGE_COUNT) {
		end(visit, has_stage(visit, STAGE_SWITCH) || has_stage(visit, STAGE_HOST) ?
				   OUTCOME_HOLDS :
				   OUTCOME_LACKS);
		return;
	}
	if (visit->stage == STAGE_TABLE && !is_omnipath(visit->congestion))
		visit->block = settings_table_blocks(visit) - 1;
	request(visit, false);
}

/* NULL unless the reply holds that attribute whole. */
static const uint8_t *data_of(const struct visit *visit, struct attribute attribute,
			      const Mai_t *reply)
{
	if (smp_status(reply) || reply->base.aid != attribute.id)
		return NULL;
	if (is_omnipath(visit->congestion))
		return smp_data(DIALECT_OMNIPATH, reply, attribute.size);
	return mai_data_size(reply) >= CC_DATA_OFFSET + (size_t)attribute.size ?
		       mai_data(reply) + CC_DATA_OFFSET :
		       NULL;
}

static void take_answer(struct visit *visit, struct attribute attribute, const uint8_t *data)
{
	if (is_omnipath(visit->congestion))
		file(visit, attribute, data);
	if (visit->stage == STAGE_INFO)
		memcpy(visit->info, data, sizeof(visit->info));
	if (!visit->sets)
		memcpy(visit->wanted, data, attribute.size);
	if (visit->sets && !settings_were_taken(visit, data))
		fail(visit, FAULT_KEEPS_OTHERS);
	else if (!visit->sets && settings_want(visit))
		request(visit, true);
	else
		go_on(visit);
}

static void done(void *owner, const struct request *request, const Mai_t *reply)
{
	struct visit *visit = &((struct congestion *)owner)->visits[request->tag];

	if (leaves_early(visit))
		return;
	struct attribute attribute = attribute_of(visit);
	const uint8_t *data = reply ? data_of(visit, attribute, reply) : NULL;

	if (data)
		take_answer(visit, attribute, data);
	else if (!reply)
		fail(visit, FAULT_SILENT);
	else if (visit->stage == STAGE_PORTS)
		go_on(visit);
	else if (visit->stage == STAGE_INFO && smp_status(reply) & UMAD_STATUS_INVALID_FIELD_MASK)
		end(visit, OUTCOME_LACKS);
	else
		fail(visit, FAULT_REFUSES);
}

const struct pipeline_owner visit_calls = { .build = build, .done = done };
