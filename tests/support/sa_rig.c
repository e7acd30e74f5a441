#include "tests/support/sa_rig.h"

#include <arpa/inet.h>
#include <errno.h>
#include <infiniband/umad_sm.h>

#include "ib/attr.h"
#include "ib/attr_ib.h"
#include "ib/attr_opa.h"
#include "ib/topology/topology.h"
#include "sm/core/device.h"
#include "sm/core/journal.h"
#include "sm/core/json.h"
#include "sm/core/ledger.h"
#include "sm/core/peers.h"
#include "sm/policy/grants/grants.h"
#include "sm/route/plan.h"
#include "sm/sa/native.h"
#include "sm/sa/query/values.h"
#include "sm/sa/sa.h"

enum { MTU_4096 = 5, GUID_CAP = 12 };

static void must(bool succeeded, const struct error *err)
{
	if (!succeeded)
		g_error("%s", err->text);
}

static uint64_t tell_time(void *rig)
{
	return ((struct sa_rig *)rig)->server.puppet->now;
}

static void keep(struct sa_rig *rig, const struct hw_mad *mad)
{
	struct rig_mad *kept = g_malloc0(sizeof(*kept) + mad->length);
	size_t start = MAD_BASEHDR_SIZE + SA_HEADER_SIZE;

	memcpy(kept->bytes, mad->data, mad->length);
	memcpy(&kept->header, mad->data, sizeof(kept->header));
	kept->to = mad->address;
	kept->length = mad->length;
	kept->status = be16toh(kept->header.status);
	kept->table.records = kept->bytes + start;
	for (enum sa_record type = 0; type < SA_RECORD_COUNT; type++) {
		const struct sa_layout *layout =
			sa_layout(kept->header.base_version == OPA_VERSION, type);

		if (!layout && kept->header.base_version == OPA_VERSION)
			layout = native_layout(type);
		if (layout && layout->attribute == be16toh(kept->header.attr_id))
			kept->table.layout = layout;
	}
	if (!kept->status)
		kept->table.count = hw_is_rmpp(mad->data, mad->length) ?
					    (mad->length - start) / sa_stride(kept->table.layout) :
					    1;
	g_queue_push_tail(&rig->sent, kept);
}

static int post(struct hw_port *port, const struct hw_mad *mads, size_t count)
{
	struct rig_port *from = (struct rig_port *)port->backend->ops;
	struct sa_rig *rig = from->rig;
	struct rig_port *peer = from == &rig->server ? &rig->client : &rig->server;

	for (size_t at = 0; at < count; at++) {
		struct hw_mad mad = mads[at];
		const struct umad_hdr *header = mad.data;
		void *tid = GUINT_TO_POINTER(be64toh(header->tid));

		if (g_hash_table_contains(rig->held, tid))
			return at ? (int)at : -EINVAL;
		if (rig->withholds_acks && hw_is_rmpp(mad.data, mad.length))
			g_hash_table_add(rig->held, tid);
		/* It asks whether a transfer has ended, and nobody waits for it. */
		if (be16toh(header->status) == UMAD_STATUS_BUSY)
			continue;
		if (!rig->client.lid) {
			rig->sent_count++;
			rig->good_count += !header->status;
			if (!rig->only_count)
				keep(rig, &mad);
			continue;
		}
		/* A request that goes nowhere comes back at once. */
		if (mad.address.lid != peer->lid) {
			mad.status = ETIMEDOUT;
			peer = from;
		}
		mad.address.lid = from->lid;
		puppet_deliver_mad(peer->puppet, &mad);
	}
	return count;
}

static void attach(struct sa_rig *rig, struct rig_port *port, unsigned host)
{
	struct puppet *puppet = puppet_new();
	MaiPortSpec_t spec = { .backend = &puppet->backend,
			       .port = 1,
			       .manager = port == &rig->server };
	struct error err;

	*port = (struct rig_port){ *puppet->backend.ops, puppet, rig,
				   .lid = sa_rig_host(rig, host)->lid };
	port->ops.post = post;
	puppet->backend.ops = &port->ops;
	puppet->ports[0].guid = sa_rig_host(rig, host)->guid;
	puppet->ports[0].dialect = rig->fabric->dialect;
	puppet->now = SECONDS(1000);
	must(!mai_attach(&spec, &port->info, err.text, sizeof(err.text)), &err);
}

static void file_port(struct device **device, const struct fabric *fabric, port_id id,
		      const struct grants *grants)
{
	const struct attr_layout *layout = attr_layout(fabric->dialect);
	const struct port *port = &fabric->ports[id];
	const struct key_list *keys = grants_keys(grants, id);
	uint8_t info[OPA_PORT_INFO_SIZE] = { 0 }, table[OPA_BLOCK_SIZE] = { 0 };
	bool infiniband = fabric->dialect == DIALECT_INFINIBAND;

	field_put(info, layout->port.lid, port->lid);
	field_put(info, layout->port.state, port->state ?: PORT_DOWN);
	field_put(info, layout->port.m_key, 0x5ec2e7);
	field_put(info, layout->port.capabilities, port->capabilities);
	field_put(info, infiniband ? IB_PORT_WIDTH_ACTIVE : OPA_PORT_DOWNGRADE_TX_ACTIVE,
		  infiniband ? 2 : OPA_WIDTH_4X);
	field_put(info, infiniband ? IB_PORT_SPEED_EXT_ACTIVE : OPA_PORT_SPEED_ACTIVE, 2);
	if (infiniband)
		field_put(info, IB_PORT_GUID_CAP, GUID_CAP);
	device_put(device, UMAD_SM_ATTR_PORT_INFO, port->number, 0, info, layout->port.size);
	for (unsigned at = 0; at < MIN(keys->count, IB_PKEYS_PER_BLOCK); at++)
		field_put(table, field_at(FIELD(0, 0, 16), at), keys->keys[at]);
	device_put(device, UMAD_SM_ATTR_PKEY_TABLE, port->number, 0, table, sizeof(table));
}

static struct device *make_device(const struct fabric *fabric, node_id id,
				  const struct grants *grants)
{
	const struct attr_layout *layout = attr_layout(fabric->dialect);
	const struct node *node = &fabric->nodes[id];
	unsigned end = !node_is_switch(node);
	uint8_t info[OPA_SWITCH_INFO_SIZE] = { 0 }, block[OPA_BLOCK_SIZE] = { 0x01, 0x23 };
	struct device *device = NULL;

	if (node_is_switch(node)) {
		device_put(&device, UMAD_SM_ATTR_SWITCH_INFO, 0, 0, info, layout->sw.size);
		device_put(&device, UMAD_SM_ATTR_MCAST_FT, 1, 2, block, sizeof(block));
		device_put(&device, OPA_ATTR_SC_TO_SC, DEVICE_ANY_PORT, DEVICE_ANY_PORT, block,
			   OPA_MAP_SIZE);
	}
	field_put(info, layout->node.type, node->type);
	field_put(info, layout->node.port_count, node->port_count);
	field_put(info, layout->node.guid, node->guid);
	field_put(info, layout->node.port_guid, port_of(fabric, id, end)->guid);
	field_put(info, layout->node.local_port, end);
	device_put(&device, UMAD_SM_ATTR_NODE_INFO, end, 0, info, layout->node.size);
	device_put(&device, UMAD_SM_ATTR_NODE_DESC, 0, 0, node->description, DESCRIPTION_SIZE);
	device_put(&device, UMAD_SM_ATTR_VL_ARB_TABLE, 1, 1, block, sizeof(block));
	if (fabric->dialect == DIALECT_INFINIBAND)
		device_put(&device, UMAD_SM_ATTR_SLVL_TABLE, DEVICE_ANY_PORT, DEVICE_ANY_PORT,
			   block, IB_SL2VL_SIZE);
	for (unsigned number = end; number <= node->port_count; number++)
		file_port(&device, fabric, node->first_port + number, grants);
	return device;
}

void sa_rig_publish(struct sa_rig *rig)
{
	struct fabric *fabric = fabric_copy(rig->fabric);
	struct routes *routes = routes_copy(rig->routes, rig->routes->node_count, rig->routes->top);
	struct policy *policy = policy_copy(rig->policy);
	port_id self = port_id_of(fabric, 0, 1);
	struct grants *grants = grants_make(policy, fabric, self);
	g_autofree struct device **devices = g_new(struct device *, fabric->node_count);

	for (node_id node = 0; node < fabric->node_count; node++)
		devices[node] = make_device(fabric, node, grants);
	struct snapshot *snapshot = snapshot_new(fabric, routes, devices, policy, grants, self);

	snapshot->term = rig->subnet.term;
	subnet_publish(&rig->subnet, &rig->subnet.snapshot, snapshot);
	for (node_id node = 0; node < fabric->node_count; node++)
		shared_release(devices[node]);
	shared_release(grants);
	shared_release(policy);
	shared_release(routes);
	shared_release(fabric);
	sa_rig_run(rig);
}

void sa_rig_file(struct sa_rig *rig, node_id node, struct device_entry entry)
{
	const struct snapshot *last = slot_hold(&rig->subnet.snapshot);
	g_autofree struct device **devices =
		g_memdup2(last->devices, last->fabric->node_count * sizeof(*devices));

	shared_hold(devices[node]);
	device_put(&devices[node], entry.attribute, entry.port, entry.block, entry.data,
		   entry.size);

	struct snapshot *next = snapshot_new(last->fabric, last->routes, devices, last->policy,
					     last->grants, last->self);

	next->term = last->term;
	subnet_publish(&rig->subnet, &rig->subnet.snapshot, next);
	shared_release(devices[node]);
	shared_release(last);
	sa_rig_run(rig);
}

void sa_rig_set_policy(struct sa_rig *rig, const char *text)
{
	struct error err;

	shared_release(rig->policy);
	rig->policy = text ? policy_parse(text, "rig.yaml", &err) : policy_default();
	must(rig->policy, &err);
}

static void make_fabric(struct sa_rig *rig, const char *topology, enum dialect dialect)
{
	struct plan_options options = { .lanes = rig->policy->routing.lanes, .threads = 1 };
	struct fabric *fabric;
	struct plan *plan;
	struct error err;

	must(!topology_load(topology, dialect, &fabric, &err), &err);
	lids_assign(fabric, &(struct lid_rules){ .lmc = rig->policy->subnet.lmc });
	for (struct port *port = fabric->ports; port < fabric->ports + fabric->port_count; port++) {
		port->state = port->peer != NO_PORT || !port->number ? PORT_ACTIVE : PORT_DOWN;
		port->mtu = port->mtu_cap = MTU_4096;
		port->capabilities = IB_CAP_EXTENDED_SPEEDS | IB_CAP_TRAPS;
	}
	must(!plan_make(fabric, &options, &plan, &err), &err);
	rig->fabric = fabric_copy(fabric);
	rig->routes = routes_copy(plan->routes, plan->routes->node_count, plan->routes->top);
	shared_release(plan);
	shared_release(fabric);
}

void sa_rig_restart(struct sa_rig *rig)
{
	struct error err;

	task_free(rig->task);
	subnet_set_role(&rig->subnet, SM_STANDBY);
	rig->task = task_new(&sa_task, &rig->subnet, &err);
	must(rig->task, &err);
	subnet_set_role(&rig->subnet, SM_MASTER);
	sa_rig_publish(rig);
}

struct sa_rig *sa_rig_new(const char *topology, enum dialect dialect, const char *policy)
{
	struct sa_rig *rig = g_new0(struct sa_rig, 1);
	struct peers *peers = g_malloc0(sizeof(*peers) + sizeof(struct sm_info));

	rig->qp = MAI_GSI_QP;
	rig->held = g_hash_table_new(NULL, NULL);
	sa_rig_set_policy(rig, policy);
	make_fabric(rig, topology, dialect);
	mai_init();
	attach(rig, &rig->server, 0);
	subnet_init(&rig->subnet);
	rig->subnet.device = rig->server.info.dev;
	rig->subnet.port = rig->server.info.port;
	rig->subnet.dialect = dialect;
	rig->subnet.port_guid = rig->server.info.guid;
	rig->subnet.journal =
		journal_new(&(struct journal_hooks){ .now = tell_time, .context = rig });
	rig->subnet.ledger = ledger_new();
	shared_init(peers, g_free);
	peers->managers[peers->count++] =
		(struct sm_info){ rig->subnet.port_guid, 1, 0, 3, SM_MASTER };
	subnet_publish(&rig->subnet, &rig->subnet.peers, peers);
	sa_rig_restart(rig);
	return rig;
}

void sa_rig_free(struct sa_rig *rig)
{
	task_stop(rig->task);
	task_free(rig->task);
	mai_shut_down();
	puppet_free(rig->server.puppet);
	g_clear_pointer(&rig->client.puppet, puppet_free);
	journal_free(rig->subnet.journal);
	ledger_free(rig->subnet.ledger);
	subnet_destroy(&rig->subnet);
	shared_release(rig->fabric);
	shared_release(rig->routes);
	shared_release(rig->policy);
	g_queue_clear_full(&rig->sent, g_free);
	g_hash_table_destroy(rig->held);
	g_free(rig->taken);
	g_free(rig);
}

void sa_rig_run(struct sa_rig *rig)
{
	while (task_step(rig->task) <= tell_time(rig))
		continue;
}

void sa_rig_wait(struct sa_rig *rig, uint64_t duration)
{
	for (uint64_t end = tell_time(rig) + duration; tell_time(rig) < end;) {
		uint64_t next = task_step(rig->task);

		rig->server.puppet->now = CLAMP(next, tell_time(rig), end);
	}
	sa_rig_run(rig);
}

struct port *sa_rig_host(const struct sa_rig *rig, unsigned host)
{
	return port_of(rig->fabric, host, !node_is_switch(&rig->fabric->nodes[host]));
}

const char *sa_rig_gid(const struct sa_rig *rig, unsigned host)
{
	uint64_t gid[] = { htobe64(GID_LINK_LOCAL), htobe64(sa_rig_host(rig, host)->guid) };
	char text[INET6_ADDRSTRLEN];

	return g_intern_string(inet_ntop(AF_INET6, gid, text, sizeof(text)));
}

struct sa_question sa_rig_question(const struct sa_rig *rig, enum sa_record type,
				   const char *fields, ...)
{
	struct sa_question question;
	struct error err;
	va_list arguments;

	va_start(arguments, fields);
	g_autofree char *text = g_strdup_vprintf(fields, arguments);
	g_auto(GStrv) words = g_strsplit(text, " ", 0);

	va_end(arguments);
	sa_question_init(&question, rig->foreign ? DIALECT_INFINIBAND : rig->fabric->dialect, type);
	for (char **word = words; *word; word++) {
		g_auto(GStrv) sides = g_strsplit(*word, "=", 2);

		if (*sides)
			must(!value_parse(sa_field(question.layout, sides[0]), sides[1], &question,
					  &err),
			     &err);
	}
	if (type == SA_PATH && question.components & SA_BIT(ASKS_SERVICE_ID))
		question.components |= SA_BIT(ASKS_SERVICE_ID_HIGH);
	return question;
}

uint32_t sa_rig_encode(struct sa_rig *rig, uint8_t method, const struct sa_question *question,
		       uint8_t *packet)
{
	const struct sa_format *format = sa_format(question->format);
	struct umad_hdr header = { format->base_version,
				   UMAD_CLASS_SUBN_ADM,
				   format->class_version,
				   method,
				   .tid = htobe64(++rig->tid),
				   .attr_id = htobe16(question->layout->attribute),
				   .attr_mod = htobe32(rig->modifier) };
	uint32_t length = MAD_BASEHDR_SIZE + SA_HEADER_SIZE + question->size;

	memset(packet, 0, IB_MAX_MAD_DATA);
	memcpy(packet, &header, sizeof(header));
	field_put(packet + MAD_BASEHDR_SIZE, SA_KEY, rig->key);
	field_put(packet + MAD_BASEHDR_SIZE, SA_COMPONENTS, question->components);
	memcpy(packet + MAD_BASEHDR_SIZE + SA_HEADER_SIZE, question->record, question->size);
	if (method == GET_MULTI)
		rmpp_start_transfer(packet + MAD_BASEHDR_SIZE);
	return method == GET_MULTI || question->format == DIALECT_OMNIPATH ? length :
									     IB_MAX_MAD_DATA;
}

void sa_rig_deliver(struct sa_rig *rig, lid_t from, const void *packet, uint32_t length)
{
	bool is_smp = ((const struct umad_hdr *)packet)->mgmt_class == UMAD_CLASS_SUBN_LID_ROUTED;
	struct hw_mad mad = { packet, length,
			      .address = { .lid = from, .qp = is_smp ? 0 : rig->qp } };

	puppet_deliver_mad(rig->server.puppet, &mad);
}

void sa_rig_send(struct sa_rig *rig, unsigned host, uint8_t method,
		 const struct sa_question *question)
{
	uint8_t packet[RIG_PACKET_MAX];

	sa_rig_deliver(rig, sa_rig_host(rig, host)->lid, packet,
		       sa_rig_encode(rig, method, question, packet));
}

const struct rig_mad *sa_rig_take(struct sa_rig *rig)
{
	g_free(rig->taken);
	return rig->taken = g_queue_pop_head(&rig->sent);
}

const struct rig_mad *sa_rig_exchange(struct sa_rig *rig, unsigned host, uint8_t method,
				      const struct sa_question *question)
{
	sa_rig_send(rig, host, method, question);
	sa_rig_run(rig);
	for (GList *item = rig->sent.head; item; item = item->next) {
		const struct rig_mad *mad = item->data;

		if (mad->header.method & UMAD_METHOD_RESP_MASK &&
		    mad->header.tid == htobe64(rig->tid)) {
			g_queue_unlink(&rig->sent, item);
			g_queue_push_head_link(&rig->sent, item);
			return sa_rig_take(rig);
		}
	}
	return NULL;
}

const struct rig_mad *sa_rig_change(struct sa_rig *rig, unsigned host, uint8_t method,
				    const char *mgid, unsigned state, const char *more)
{
	return sa_rig_ask(rig, host, method, SA_MEMBER, "mgid=%s port_gid=%s join_state=%u %s",
			  mgid, sa_rig_gid(rig, host), state, more);
}

lid_t sa_rig_create(struct sa_rig *rig, unsigned host, const char *mgid)
{
	const struct rig_mad *mad = sa_rig_change(rig, host, SET, mgid, 1, RIG_CREATE);

	return mad->status ? 0 : rig_field(mad, 0, "mlid");
}

uint64_t sa_rig_figure(struct sa_rig *rig, const char *name)
{
	json_auto_t *status = json_object();

	sa_task.status(task_state(rig->task), status);
	g_assert(json_object_get(json_object_get(status, "sa"), name));
	return json_integer_at(json_object_get(status, "sa"), name);
}

const char *sa_rig_problems(struct sa_rig *rig, const char *kind)
{
	g_autoptr(GString) texts = g_string_new(NULL);
	unsigned count;
	json_auto_t *problems = journal_problems(rig->subnet.journal, UINT_MAX, &count);

	for (unsigned at = 0; at < count; at++) {
		const json_t *problem = json_array_get(problems, at);

		if (strcmp(json_string_value(json_object_get(problem, "kind")), kind) == 0)
			g_string_append_printf(texts, "%s\n",
					       json_string_value(json_object_get(problem, "text")));
	}
	return g_intern_string(texts->str);
}

const struct mlid_members *sa_rig_members(struct sa_rig *rig, lid_t mlid)
{
	sa_rig_wait(rig, MILLISECONDS(50));
	const struct membership *membership = slot_hold(&rig->subnet.membership);
	const struct mlid_members *members = mlid - MLID_FIRST < membership->mlid_count ?
						     membership->mlids[mlid - MLID_FIRST] :
						     NULL;

	shared_release(membership);
	return members;
}

struct sa_client sa_rig_connect(struct sa_rig *rig, unsigned host)
{
	struct sa_client client = { .dialect = rig->fabric->dialect,
				    .own_lid = sa_rig_host(rig, host)->lid,
				    .sm_lid = rig->server.lid,
				    .lmc = rig->policy->subnet.lmc,
				    .timeout = SECONDS(30) };
	struct error err = { "the client cannot open QP 1" };

	attach(rig, &rig->client, host);
	must(!mai_open(MAI_GSI_QP, rig->client.info.dev, rig->client.info.port, &client.channel),
	     &err);
	must(!task_start(rig->task, &err), &err);
	return client;
}
