/* The SMPs of a visit to one node: its capabilities, its firmware, and then each wanted port. */
#include <infiniband/umad_sm.h>

#include "ib/attr_ib.h"
#include "ib/attr_opa.h"
#include "ib/base/text.h"
#include "ib/mellanox.h"
#include "sm/core/device.h"
#include "sm/modules/private.h"
#include "sm/pipeline/smp_request.h"

#define LEISURE MILLISECONDS(20) /* between two reads of a round */
#define BUSY_WAIT MILLISECONDS(100)

enum { STEP_CAPABILITIES, STEP_FIRMWARE };
enum { IDENTITY_STEPS = 2, OPA_SPAN = 64, BUSY_REPLIES_MAX = 5 };

static bool is_omnipath(const struct stock *stock)
{
	return stock->fabric->dialect == DIALECT_OMNIPATH;
}

static void find_routes(struct stock *stock)
{
	const struct fabric *fabric = stock->fabric;
	port_id self = stock->snapshot->self;
	g_autofree node_id *queue = g_new(node_id, fabric->node_count);
	unsigned count = 1;

	for (node_id node = 0; node < fabric->node_count; node++)
		stock->nodes[node].via = NO_PORT;
	queue[0] = fabric->ports[self].node;
	for (unsigned at = 0; at < count; at++) {
		const struct node *node = &fabric->nodes[queue[at]];

		for (port_id exit = node->first_port; exit <= node->first_port + node->port_count;
		     exit++) {
			port_id peer = fabric->ports[exit].peer;

			if (peer == NO_PORT || !(node_is_switch(node) || exit == self))
				continue;
			node_id next = fabric->ports[peer].node;

			if (next != queue[0] && node_is_switch(&fabric->nodes[next]) &&
			    stock->nodes[next].via == NO_PORT)
				stock->nodes[queue[count++] = next].via = exit;
		}
	}
	stock->has_routes = true;
}

/* An adapter is asked through the port in question, and about itself through any. */
static port_id asked_port(const struct stock *stock, port_id port)
{
	const struct fabric *fabric = stock->fabric;
	const struct node *node = node_of(fabric, port);

	if (node_is_switch(node))
		return node->first_port;
	if (!fabric->ports[port].number)
		while (port < node->first_port + node->port_count &&
		       fabric->ports[port].peer == NO_PORT)
			port++;
	return port;
}

static bool find_path(struct stock *stock, port_id end, struct smp_path *path)
{
	const struct fabric *fabric = stock->fabric;
	port_id self = stock->snapshot->self;
	uint8_t backwards[SMP_HOPS_MAX];

	path->hops = 0;
	if (!stock->has_routes)
		find_routes(stock);
	for (port_id exit = end; end_port_of(fabric, exit) != self;) {
		if (path->hops && !node_is_switch(node_of(fabric, exit)))
			return false;
		exit = node_is_switch(node_of(fabric, exit)) ?
			       stock->nodes[fabric->ports[exit].node].via :
			       fabric->ports[exit].peer;
		if (exit == NO_PORT || path->hops == SMP_HOPS_MAX)
			return false;
		backwards[path->hops++] = fabric->ports[exit].number;
	}
	for (unsigned hop = 1; hop <= path->hops; hop++)
		path->port[hop] = backwards[path->hops - hop];
	return true;
}

static struct module_span span_of(const struct stock *stock, const struct visit *visit)
{
	unsigned length = is_omnipath(stock) ? OPA_SPAN : MODULE_SPAN_MAX;

	if (visit->step < IDENTITY_STEPS)
		return (struct module_span){ MODULE_PAGE_SIZE + visit->step * length, length };
	return module_monitors(visit->reading.upper_page, visit->step - IDENTITY_STEPS);
}

static bool build(void *owner, const struct request *request, Mai_t *mad)
{
	struct stock *stock = owner;
	const struct visit *visit = &stock->visits[request->tag];
	unsigned number = stock->fabric->ports[visit->port].number;
	port_id end = asked_port(stock, visit->port);
	struct module_span span = span_of(stock, visit);
	struct smp_path path;
	struct smp_request smp = { &path, snapshot_m_key(stock->snapshot, end), number,
				   MELLANOX_ATTR_CABLE_INFO, .method = UMAD_METHOD_GET };

	find_path(stock, end, &path);
	if (!number) {
		smp.attribute = MELLANOX_ATTR_GENERAL_INFO;
		smp.modifier = visit->step == STEP_FIRMWARE ? GENERAL_INFO_FIRMWARE :
							      GENERAL_INFO_CAPABILITIES;
	} else if (is_omnipath(stock)) {
		smp.attribute = UMAD_SM_ATTR_CABLE_INFO;
		smp.modifier |= span.address << OPA_CABLE_ADDRESS_SHIFT |
				(span.length - 1) << OPA_CABLE_LENGTH_SHIFT;
	}
	uint8_t *data = smp_request_build(stock->fabric->dialect, &smp, mad);

	if (smp.attribute == MELLANOX_ATTR_CABLE_INFO) {
		unsigned page = MAX(span.address / MODULE_PAGE_SIZE, 1) - 1;

		field_put(data, MELLANOX_CABLE_BUS_ADDRESS, MODULE_BUS_ADDRESS);
		field_put(data, MELLANOX_CABLE_PAGE, page);
		field_put(data, MELLANOX_CABLE_OFFSET, span.address - page * MODULE_PAGE_SIZE);
		field_put(data, MELLANOX_CABLE_LENGTH, span.length);
	}
	return true;
}

static void conclude(struct stock *stock, struct visit *visit, enum outcome outcome)
{
	struct port_stock *port = &stock->ports[visit->port];
	struct module_reading *reading = &visit->reading;

	reading->guid = stock->fabric->nodes[visit->node].guid;
	reading->port = stock->fabric->ports[visit->port].number;
	reading->time = g_get_real_time();
	if (outcome == OUTCOME_READ && reading->port)
		modules_put(&stock->modules, reading);
	else if (outcome != OUTCOME_SILENT)
		modules_forget(&stock->modules, reading->guid, reading->port);
	*port = (struct port_stock){ stock->now, port->link_downs, outcome, false };
	visit->port = NO_PORT;
}

static void take_firmware(struct node_stock *node, const uint8_t *info)
{
	unsigned parts[3];
	bool is_long = field_get(info, FIELD(FIRMWARE_LONG_VERSION, 0, 32));

	for (unsigned i = 0; i < G_N_ELEMENTS(parts); i++)
		parts[i] = is_long ? field_get(info, FIELD(FIRMWARE_LONG_VERSION + 4 * i, 0, 32)) :
				     info[FIRMWARE_SHORT_VERSION + i];
	if (parts[0])
		g_snprintf(node->firmware, sizeof(node->firmware), "%u.%u.%04u", parts[0], parts[1],
			   parts[2]);
	text_clean(node->psid, info + FIRMWARE_PSID, FIRMWARE_PSID_SIZE);
}

/* `info` is NULL if the device refused. */
static void take_general_info(struct stock *stock, struct visit *visit, const uint8_t *info)
{
	struct node_stock *node = &stock->nodes[visit->node];

	if (visit->step++ == STEP_CAPABILITIES) {
		node->reads_modules =
			info && field_get(info, general_info_field(GENERAL_CABLE_INFO));
		return;
	}
	if (info)
		take_firmware(node, info);
	conclude(stock, visit, info ? OUTCOME_READ : OUTCOME_UNTOLD);
}

static enum outcome outcome_of(uint16_t status)
{
	if (status >> 8 == CABLE_IS_ABSENT)
		return OUTCOME_EMPTY;
	return status >> 8 == CABLE_IS_INTERNAL || status >> 8 == CABLE_HAS_NO_MEMORY ||
			       (status && status <= UINT8_MAX && status != UMAD_STATUS_BUSY) ?
		       OUTCOME_UNTOLD :
		       OUTCOME_FAILED;
}

static void take_span(struct stock *stock, struct visit *visit, const Mai_t *reply)
{
	struct module_reading *reading = &visit->reading;
	struct module_span span = span_of(stock, visit);
	unsigned skipped = is_omnipath(stock) ? 0 : MELLANOX_CABLE_DATA;
	const uint8_t *data =
		smp_status(reply) ? NULL :
				    smp_data(stock->fabric->dialect, reply, skipped + span.length);

	if (!data) {
		/* A module that will not tell its live values has still said what it is. */
		conclude(stock, visit,
			 visit->step < IDENTITY_STEPS ? outcome_of(smp_status(reply)) :
							OUTCOME_READ);
		return;
	}
	if (visit->step < IDENTITY_STEPS)
		memcpy(reading->upper_page + (span.address - MODULE_PAGE_SIZE), data + skipped,
		       span.length);
	else
		module_take_monitors(&reading->module, reading->upper_page,
				     visit->step - IDENTITY_STEPS, data + skipped);
	if (++visit->step == IDENTITY_STEPS)
		reading->module = module_identify(reading->upper_page);
	if (!span_of(stock, visit).length)
		conclude(stock, visit, reading->upper_page[0] ? OUTCOME_READ : OUTCOME_UNTOLD);
}

static void give_up(struct stock *stock, struct visit *visit)
{
	const struct node *node = &stock->fabric->nodes[visit->node];

	for (port_id port = node->first_port; port <= node->first_port + node->port_count; port++) {
		visit->port = port;
		if (stock->ports[port].wanted)
			conclude(stock, visit, OUTCOME_SILENT);
	}
	visit->port = NO_PORT;
}

static void done(void *owner, const struct request *request, const Mai_t *reply)
{
	struct stock *stock = owner;
	struct visit *visit = &stock->visits[request->tag];
	uint16_t status = reply ? smp_status(reply) : 0;

	visit->in_flight = false;
	visit->due = stock->now + LEISURE;
	if (!reply && !stock->fabric->ports[visit->port].number && visit->step == STEP_FIRMWARE)
		conclude(stock, visit, OUTCOME_UNTOLD);
	else if (!reply)
		give_up(stock, visit);
	else if ((status == UMAD_STATUS_BUSY || status >> 8 == CABLE_BUS_BUSY) &&
		 ++visit->busy_replies <= BUSY_REPLIES_MAX)
		visit->busy_until = stock->now + BUSY_WAIT;
	else if (stock->fabric->ports[visit->port].number)
		take_span(stock, visit, reply);
	else
		take_general_info(
			stock, visit,
			status ? NULL : smp_data(stock->fabric->dialect, reply, IB_SMP_DATA_SIZE));
}

const struct pipeline_owner stock_calls = { .build = build, .done = done };

/* A device that lacks a vendor's attribute may not even answer, so only those known to are asked.
 */
static bool may_tell(const struct stock *stock, port_id id)
{
	const struct port *port = &stock->fabric->ports[id];
	const struct node *node = &stock->fabric->nodes[port->node];

	if (is_omnipath(stock)) {
		const uint8_t *info = device_get(stock->snapshot->devices[port->node],
						 UMAD_SM_ATTR_PORT_INFO, port->number, 0);

		return port->number && info && field_get(info, OPA_PORT_TYPE) == OPA_PORT_TYPE_QSFP;
	}
	if (!port->number || mellanox_has_general_info(node))
		return mellanox_has_general_info(node) &&
		       (!port->number || stock->nodes[port->node].reads_modules);
	return mellanox_has_port_info(node);
}

/* False once the node has nothing left that is wanted. */
static bool choose_port(struct stock *stock, struct visit *visit)
{
	const struct node *node = &stock->fabric->nodes[visit->node];
	struct port_stock *device = &stock->ports[node->first_port];
	struct smp_path path;

	for (port_id port = node->first_port; visit->port == NO_PORT; port++) {
		if (port > node->first_port + node->port_count)
			return false;
		if (!stock->ports[port].wanted)
			continue;
		/* The device itself says whether it can read modules. */
		if (!device->outcome ||
		    (device->outcome == OUTCOME_SILENT && device->read_at != stock->now))
			port = node->first_port;
		*visit = (struct visit){ true, .is_urgent = visit->is_urgent, .node = visit->node,
					 .port = port, .due = visit->due };
		if (node->absent || !find_path(stock, asked_port(stock, port), &path))
			conclude(stock, visit, OUTCOME_SILENT);
		else if (!may_tell(stock, port))
			conclude(stock, visit, OUTCOME_UNTOLD);
	}
	return true;
}

void stock_visit(struct stock *stock, struct visit *visit, node_id node, bool is_urgent)
{
	*visit = (struct visit){ true, .is_urgent = is_urgent, .node = node, .port = NO_PORT,
				 .due = visit->due };
	stock->nodes[node].visited = true;
}

uint64_t stock_step_visits(struct stock *stock)
{
	uint64_t next = NEVER;

	for (struct visit *visit = stock->visits; visit < stock->visits + VISITS_MAX; visit++) {
		if (!visit->active || visit->in_flight)
			continue;
		if (!choose_port(stock, visit)) {
			visit->active = stock->nodes[visit->node].visited = false;
			next = 0;
			continue;
		}
		uint64_t due = MAX(visit->is_urgent ? 0 : visit->due, visit->busy_until);

		visit->in_flight = due <= stock->now;
		if (visit->in_flight)
			pipeline_add(stock->pipeline,
				     (struct request){ visit->node, .tag = visit - stock->visits,
						       .slow = true });
		next = MIN(next, due);
	}
	return next;
}

void stock_cancel_visits(struct stock *stock)
{
	pipeline_cancel(stock->pipeline);
	for (struct visit *visit = stock->visits; visit < stock->visits + VISITS_MAX; visit++) {
		if (!visit->active)
			continue;
		visit->active = stock->nodes[visit->node].visited = false;
		stock_hurry(stock, visit->node, visit->is_urgent);
	}
}
