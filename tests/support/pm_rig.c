#include "tests/support/pm_rig.h"

#include <glib.h>
#include <infiniband/umad_types.h>

#include "ib/lids.h"
#include "ib/names.h"
#include "ib/pma_ib.h"
#include "ib/pma_opa.h"
#include "ib/topology/topology.h"
#include "sm/core/journal.h"
#include "sm/core/ledger.h"
#include "sm/core/snapshot.h"
#include "sm/daemon/protocol.h"
#include "sm/policy/grants/grants.h"
#include "sm/store/store.h"

enum { METHOD = FIELD(3, 0, 8), STATUS = FIELD(4, 0, 16), ATTRIBUTE = FIELD(16, 0, 16) };

static void clear(const struct counter_layout *layout, uint64_t *values, uint32_t select)
{
	for (unsigned i = 0; i < layout->count; i++)
		if (layout->fields[i].select & select)
			values[layout->fields[i].counter] = 0;
}

static uint32_t answer_ib(struct pm_rig *rig, node_id node, uint32_t qp, uint8_t *mad)
{
	struct rig_agent *agent = &rig->agents[node];
	uint8_t *data = mad + IB_PMA_DATA_OFFSET;
	struct umad_class_port_info *info = (void *)data;
	uint64_t *values = rig->counters[port_id_of(rig->fabric, node, data[1])];

	if (agent->qp && qp != agent->qp) {
		field_put(mad, STATUS, UMAD_STATUS_REDIRECT);
		info->redir_qp = htobe32(agent->qp);
	} else if (field_get(mad, ATTRIBUTE) == UMAD_ATTR_CLASS_PORT_INFO) {
		info->cap_mask = htobe16(agent->capabilities);
		info->cap_mask2_resp_time = htobe32(agent->capabilities2 << 5);
	} else if (field_get(mad, ATTRIBUTE) == IB_PMA_PORT_COUNTERS) {
		if (field_get(mad, METHOD) == UMAD_METHOD_SET && !agent->ignores_clears)
			clear(&ib_port_counters, values,
			      field_get(data, IB_PMA_SELECT) | field_get(data, IB_PMA_SELECT2)
								       << 16);
		counters_encode(&ib_port_counters, data, values);
	} else if (agent->lacks_extended) {
		field_put(mad, STATUS, UMAD_STATUS_ATTR_NOT_SUPPORTED);
	} else {
		counters_encode(&ib_extended_traffic, data, values);
		counters_encode(&ib_extended_casts, data, values);
		counters_encode(&ib_extended_errors, data, values);
	}
	return IB_MAX_MAD_DATA;
}

/* Returns the size of the blocks. */
static unsigned answer_vls(const struct pm_rig *rig, port_id port, uint8_t *data)
{
	uint32_t mask = field_get(data, OPA_STATUS_VL_MASK);
	uint64_t vl0[COUNTER_COUNT];

	for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
		vl0[counter] = rig->counters[port][counter] - rig->vl1_counters[port][counter];
	if (mask & 1)
		counters_encode(&opa_vl_counters, data + OPA_STATUS_SIZE, vl0);
	if (mask & 2)
		counters_encode(&opa_vl_counters, data + OPA_STATUS_SIZE + OPA_STATUS_VL_SIZE,
				rig->vl1_counters[port]);
	return __builtin_popcount(mask) * OPA_STATUS_VL_SIZE;
}

static uint32_t answer_opa(struct pm_rig *rig, node_id node, uint8_t *mad)
{
	uint8_t *data = mad + OPA_PMA_DATA_OFFSET;

	if (field_get(mad, ATTRIBUTE) == OPA_PMA_PORT_STATUS) {
		const uint64_t *values = rig->counters[port_id_of(rig->fabric, node, data[0])];

		counters_encode(&opa_traffic_counters, data + OPA_STATUS_TRAFFIC_OFFSET, values);
		counters_encode(&opa_error_counters, data + OPA_STATUS_ERRORS_OFFSET, values);
		field_put(data, OPA_STATUS_LINK_QUALITY, OPA_LINK_QUALITY_BEST);
		if (rig->agents[node].lacks_vls && field_get(data, OPA_STATUS_VL_MASK))
			field_put(mad, STATUS, UMAD_STATUS_INVALID_ATTR_VALUE);
		return OPA_PMA_DATA_OFFSET + OPA_STATUS_SIZE +
		       answer_vls(rig, port_id_of(rig->fabric, node, data[0]), data);
	} else if (field_get(mad, ATTRIBUTE) == OPA_PMA_CLEAR_PORT_STATUS) {
		for (unsigned number = 0; number <= rig->fabric->nodes[node].port_count; number++)
			if (field_get(data, OPA_PMA_PORT_BIT(number)))
				clear(&opa_error_counters,
				      rig->counters[port_id_of(rig->fabric, node, number)],
				      field_get(data, OPA_PMA_SELECT));
	}
	return OPA_PMA_DATA_OFFSET + OPA_STATUS_SIZE;
}

static void answer(struct pm_rig *rig, const struct hw_mad *request)
{
	const struct snapshot *snapshot = slot_hold(&rig->subnet.snapshot);
	port_id port = snapshot_port_by_lid(snapshot, request->address.lid);
	_Alignas(8) uint8_t mad[STL_MAX_MAD_DATA] = { 0 };
	struct hw_mad reply = { .data = mad, .address = request->address };
	struct rig_agent *agent;

	shared_release(snapshot);
	if (hw_is_response(field_get(request->data, METHOD))) {
		rig->responses++;
		return;
	}
	if (port == NO_PORT)
		return;
	agent = &rig->agents[rig->fabric->ports[port].node];
	memcpy(mad, request->data, request->length);
	++*(field_get(mad, METHOD) == UMAD_METHOD_SET ? &agent->sets : &agent->gets);
	if (agent->silent)
		return;
	reply.length = rig->fabric->dialect == DIALECT_OMNIPATH ?
			       answer_opa(rig, agent - rig->agents, mad) :
			       answer_ib(rig, agent - rig->agents, request->address.qp, mad);
	if (agent->busy) {
		agent->busy--;
		field_put(mad, STATUS, UMAD_STATUS_BUSY);
	}
	field_put(mad, METHOD, UMAD_METHOD_GET_RESP);
	if (rig->tamper)
		rig->tamper(rig->context, mad, &reply.length);
	puppet_deliver_mad(rig->puppet, &reply);
}

static int post(struct hw_port *port, const struct hw_mad *mads, size_t count)
{
	for (size_t i = 0; i < count; i++)
		answer((struct pm_rig *)port->backend->ops, &mads[i]);
	return (int)count;
}

static uint64_t journal_now(void *puppet)
{
	return ((struct puppet *)puppet)->now;
}

static void require(bool condition, const struct error *err)
{
	if (!condition)
		g_error("%s", err->text);
}

static void bring_up(struct pm_rig *rig, const char *topology, enum dialect dialect)
{
	struct error err;

	require(!topology_load(topology, dialect, &rig->fabric, &err), &err);
	lids_assign(rig->fabric, &(struct lid_rules){ 0 });
	rig->counters = g_malloc0_n(rig->fabric->port_count, sizeof(*rig->counters));
	rig->vl1_counters = g_malloc0_n(rig->fabric->port_count, sizeof(*rig->counters));
	rig->agents = g_new0(struct rig_agent, rig->fabric->node_count);
	for (node_id node = 0; node < rig->fabric->node_count; node++) {
		rig->agents[node].capabilities = IB_PMA_CAP_EXTENDED | IB_PMA_CAP_XMIT_WAIT;
		rig->agents[node].capabilities2 = IB_PMA_CAP2_EXTENDED_ERRORS;
	}
	for (port_id port = 0; port < rig->fabric->port_count; port++) {
		rig->fabric->ports[port].state = PORT_ACTIVE;
		rig->fabric->ports[port].rate_cap = rig->fabric->ports[port].rate;
	}
}

struct pm_rig *pm_rig_new(const char *topology, enum dialect dialect, const char *policy)
{
	struct pm_rig *rig = g_new0(struct pm_rig, 1);
	struct subnet *subnet = &rig->subnet;
	MaiPortInfo_t info;
	struct error err;

	rig->puppet = puppet_new();
	rig->puppet->port_count = 1;
	rig->puppet->pkeys[1] = PKEY_DEFAULT;
	rig->puppet->ports[0].dialect = dialect;
	rig->operations = *rig->puppet->backend.ops;
	rig->operations.post = post;
	rig->puppet->backend.ops = &rig->operations;
	bring_up(rig, topology, dialect);
	mai_init();
	require(!mai_attach(&(MaiPortSpec_t){ .backend = &rig->puppet->backend }, &info, err.text,
			    sizeof(err.text)),
		&err);
	subnet_init(subnet);
	subnet->device = (int)info.dev;
	subnet->port = (int)info.port;
	subnet->dialect = dialect;
	subnet->journal = journal_new(&(struct journal_hooks){ journal_now, NULL, rig->puppet });
	subnet->ledger = ledger_new();
	subnet_set_role(subnet, SM_MASTER);
	subnet->write_lease = NEVER;
	subnet->settled_sweeps = 1;
	pm_rig_set_policy(rig, policy);
	rig->pm = task_new(&pm_task, subnet, &err);
	require(rig->pm, &err);
	return rig;
}

void pm_rig_free(struct pm_rig *rig)
{
	task_free(rig->pm);
	store_close(rig->subnet.store);
	ledger_free(rig->subnet.ledger);
	journal_free(rig->subnet.journal);
	subnet_destroy(&rig->subnet);
	mai_shut_down();
	puppet_free(rig->puppet);
	shared_release(rig->readings);
	shared_release(rig->fabric);
	g_free(rig->counters);
	g_free(rig->vl1_counters);
	g_free(rig->agents);
	g_free(rig);
}

void pm_rig_set_policy(struct pm_rig *rig, const char *text)
{
	struct error err;
	struct policy *policy = *text ? policy_parse(text, "policy.yaml", &err) : policy_default();

	require(policy, &err);
	subnet_publish(&rig->subnet, &rig->subnet.policy, policy);
	pm_rig_publish(rig);
}

void pm_rig_publish(struct pm_rig *rig)
{
	const struct policy *policy = slot_hold(&rig->subnet.policy);
	struct fabric *fabric = fabric_copy(rig->fabric);
	port_id self = port_id_of(fabric, 0, 1);
	struct routes *routes = routes_new(fabric->node_count, fabric_top_lid(fabric));
	struct grants *grants = grants_make(policy, fabric, self);
	struct snapshot *snapshot = snapshot_new(fabric, routes, NULL, policy, grants, self);

	snapshot->term = rig->subnet.term;
	subnet_publish(&rig->subnet, &rig->subnet.snapshot, snapshot);
	shared_release(grants);
	shared_release(routes);
	shared_release(fabric);
	shared_release(policy);
}

/* Returns when the PM is next due. */
static uint64_t step(struct pm_rig *rig)
{
	uint64_t next;

	do
		next = task_step(rig->pm);
	while (next <= rig->puppet->now);
	shared_release(rig->readings);
	rig->readings = slot_hold(&rig->subnet.counters);
	return next;
}

void pm_rig_run(struct pm_rig *rig, uint64_t duration)
{
	uint64_t end = rig->puppet->now + duration, next;

	while ((next = step(rig)) <= end)
		rig->puppet->now = next;
	rig->puppet->now = end;
}

void pm_rig_poll(struct pm_rig *rig)
{
	uint64_t last = rig->readings ? rig->readings->number : 0, next;

	while (next = step(rig), !rig->readings || rig->readings->number == last) {
		g_assert(next != NEVER);
		rig->puppet->now = next;
	}
}

port_id pm_rig_port(const struct pm_rig *rig, const char *name)
{
	struct error err;
	node_id node;
	port_id port;

	require(!names_resolve(rig->fabric, name, &node, &port, &err), &err);
	return port;
}

static void keep_answer(void *place, json_t *answer)
{
	*(json_t **)place = answer;
}

json_t *pm_rig_call(struct pm_rig *rig, const char *name, const char *arguments, struct error *err)
{
	const struct control_command *command = pm_task.commands;
	json_auto_t *reply = NULL;

	while (strcmp(command->name, name) != 0)
		command++;
	command->run(&rig->subnet, task_state(rig->pm),
		     control_call_new(json_loads(arguments, 0, NULL), keep_answer, &reply));
	step(rig);
	g_assert(reply);
	return protocol_result(reply, err);
}

char *pm_rig_problems(struct pm_rig *rig)
{
	unsigned count;
	json_auto_t *problems = journal_problems(rig->subnet.journal, UINT_MAX, &count);

	return json_dumps(problems, 0);
}
