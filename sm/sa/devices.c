#include "sm/sa/devices.h"

#include <infiniband/umad_sm.h>

#include "ib/attr.h"
#include "ib/attr_opa.h"
#include "ib/attr_vport.h"
#include "sm/core/device.h"
#include "sm/core/peers.h"

enum { RESPONSE_TIME = 18 }; /* about a second */

/* Where a device files the attribute that a record holds. */
static const uint16_t filed_as[SA_RECORD_COUNT] = {
	[SA_SWITCH] = UMAD_SM_ATTR_SWITCH_INFO,
	[SA_MFT] = UMAD_SM_ATTR_MCAST_FT,
	[SA_PKEYS] = UMAD_SM_ATTR_PKEY_TABLE,
	[SA_SL_TO_VL] = UMAD_SM_ATTR_SLVL_TABLE,
	[SA_ARBITRATION] = UMAD_SM_ATTR_VL_ARB_TABLE,
	[SA_SC_TO_SC] = OPA_ATTR_SC_TO_SC,
	[SA_SL_TO_SC] = OPA_ATTR_SL_TO_SC,
	[SA_SC_TO_SL] = OPA_ATTR_SC_TO_SL,
	[SA_SC_TO_VLT] = OPA_ATTR_SC_TO_VLT,
	[SA_SC_TO_VLNT] = OPA_ATTR_SC_TO_VLNT,
	[SA_BUFFERS] = OPA_ATTR_BUFFER_CONTROL,
	[SA_PORT_GROUPS] = OPA_ATTR_PORT_GROUP,
	[SA_PORT_GROUP_LFT] = OPA_ATTR_PORT_GROUP_FORWARDING,
	[SA_CONGESTION] = OPA_ATTR_CONGESTION_INFO,
	[SA_SWITCH_CONGESTION] = OPA_ATTR_SWITCH_CONGESTION_SETTING,
	[SA_PORT_CONGESTION] = OPA_ATTR_SWITCH_PORT_CONGESTION_SETTING,
	[SA_HOST_CONGESTION] = OPA_ATTR_HFI_CONGESTION_SETTING,
	[SA_QUARANTINE] = OPA_FILED_QUARANTINE,
};

/* Narrows a range to what the query asks of that field, so that a lookup is no scan. */
static struct sa_range narrow(const struct sa_request *request, const char *name, unsigned first,
			      unsigned last)
{
	uint64_t asked;

	if (!sa_asks_for(request, name, &asked))
		return (struct sa_range){ first, last };
	return (struct sa_range){ MAX(first, asked), MIN(last, asked) };
}

struct sa_range sa_ports_behind(const struct sa_request *request, port_id end)
{
	const struct fabric *fabric = request->snapshot->fabric;
	const struct node *node = node_of(fabric, end);
	unsigned number = fabric->ports[end].number;

	return narrow(request, "port", number, node_is_switch(node) ? node->port_count : number);
}

/* Records bear a port's first LID, but any of its LIDs finds them. */
static void ask_for_base_lid(struct sa_request *request, const char *name)
{
	uint64_t lid;
	port_id port = sa_asks_for(request, name, &lid) ?
			       snapshot_endpoint_by_lid(request->snapshot, lid) :
			       NO_PORT;

	if (port != NO_PORT)
		sa_put(request->layout, request->data, name, snapshot_lid(request->snapshot, port));
}

/* Only one with a LID of its own has records, and only these two. */
static bool has_records(const struct sa_request *request, port_id port)
{
	return !is_vport(port) || request->type == SA_NODE || request->type == SA_PORT;
}

bool sa_each_end_port(struct sa *sa, struct sa_request *request, sa_visit_t *visit)
{
	const struct snapshot *snapshot = request->snapshot;
	uint64_t guid;

	if (request->type == SA_LINK)
		ask_for_base_lid(request, "to_lid");
	sa_ignore_guesses(request);
	ask_for_base_lid(request, "lid");
	struct sa_range lids = narrow(request, "lid", 1, snapshot_top_lid(snapshot));

	if (sa_asks_for(request, "port_guid", &guid)) {
		port_id port = snapshot_find_guid(snapshot, guid);

		if (port == NO_PORT)
			return true;
		lids.first = lids.last = snapshot_lid(snapshot, port);
	}
	for (lid_t lid = MAX(lids.first, request->cursor); lid <= lids.last; lid++) {
		port_id port = snapshot_endpoint_by_lid(snapshot, lid);

		if (sa_must_pause(request)) {
			request->cursor = lid;
			return false;
		}
		request->work++;
		if (port != NO_PORT && has_records(request, port) &&
		    snapshot_lid(snapshot, port) == lid && sa_sees_port(request, port))
			visit(sa, request, port);
	}
	return true;
}

const struct device *sa_device_of(const struct sa_request *request, port_id port)
{
	return request->snapshot->devices[request->snapshot->fabric->ports[port].node];
}

void sa_start_record(const struct sa_request *request, const struct sa_layout *layout,
		     uint8_t *record, port_id end, const uint8_t *body, size_t size)
{
	memset(record, 0, layout->size);
	if (size)
		memcpy(record + layout->body, body, MIN(size, (size_t)layout->size - layout->body));
	sa_put(layout, record, "lid", snapshot_lid(request->snapshot, end));
}

/* InfiniBand's nearest words for an Omni-Path link. */
static void describe_foreign_link(const struct sa_layout *layout, uint8_t *record,
				  struct link_rate rate)
{
	static const uint8_t widths[] = { [1] = 1, [2] = 16, [3] = 16, [4] = 2 };
	static const char *const aspects[] = { "supported", "enabled", "active" };

	for (size_t at = 0; at < G_N_ELEMENTS(aspects); at++) {
		char name[32];

		g_snprintf(name, sizeof(name), "width_%s", aspects[at]);
		sa_put(layout, record, name, widths[MIN(rate.width, 4)]);
		g_snprintf(name, sizeof(name), "speed_%s", aspects[at]);
		sa_put(layout, record, name, 1);
		g_snprintf(name, sizeof(name), "extended_speed_%s", aspects[at]);
		sa_put(layout, record, name, opa_speed_bit(rate.speed) ?: 1);
	}
}

/* Offers a record that is in the fabric's own format, in that of the request. */
static void offer_native(struct sa_request *request, const struct sa_layout *native,
			 const uint8_t *record, port_id port)
{
	if (native == request->layout) {
		sa_offer(request, record);
		return;
	}
	uint8_t foreign[SA_RECORD_MAX] = { 0 };

	sa_translate(native, record, request->layout, foreign);
	sa_put(request->layout, foreign, "base_version", request->base.bversion);
	sa_put(request->layout, foreign, "class_version", 1);
	if (request->type == SA_PORT)
		describe_foreign_link(request->layout, foreign,
				      request->snapshot->fabric->ports[port].rate);
	sa_offer(request, foreign);
}

static void describe_vnode(const struct sa_layout *layout, uint8_t *record,
			   const struct vport *vport)
{
	uint8_t *info = record + layout->body;

	field_put(info, IB_NODE_PORT_COUNT, vport->node_port_count);
	field_put(info, IB_NODE_GUID, vport->node_guid);
	field_put(info, IB_NODE_PORT_GUID, vport->guid);
	field_put(info, IB_NODE_PARTITION_CAP, vport->partition_cap);
	field_put(info, IB_NODE_LOCAL_PORT, vport->node_port);
	memcpy(sa_bytes(layout, record, "description"), vport->description, DESCRIPTION_SIZE);
}

void visit_node(struct sa *sa, struct sa_request *request, port_id endpoint)
{
	port_id end = endpoint_host(endpoint);
	const struct sa_layout *layout = sa_layout(sa->subnet->dialect, SA_NODE);
	const struct device *device = sa_device_of(request, end);
	const uint8_t *info = device_get(device, UMAD_SM_ATTR_NODE_INFO,
					 request->snapshot->fabric->ports[end].number, 0);
	const uint8_t *description = device_get(device, UMAD_SM_ATTR_NODE_DESC, 0, 0);
	uint8_t record[SA_RECORD_MAX];

	if (!info)
		return;
	sa_start_record(request, layout, record, endpoint, info,
			attr_layout(sa->subnet->dialect)->node.size);
	if (description)
		memcpy(sa_bytes(layout, record, "description"), description, DESCRIPTION_SIZE);
	if (is_vport(endpoint))
		describe_vnode(layout, record, vports_find(&request->snapshot->vports, endpoint));
	offer_native(request, layout, record, end);
}

/* A guest may claim IsSM, but has no QP 0. Tools would take it for a manager, so that stays off. */
static uint32_t capabilities_of(const struct vport *vport, uint32_t of_host)
{
	static const uint32_t bits[][2] = {
		{ VPORT_CAP_CM, 0x10000 },
		{ VPORT_CAP_SNMP, 0x20000 },
		{ VPORT_CAP_DEVICE_MANAGEMENT, 0x80000 },
		{ VPORT_CAP_VENDOR_CLASS, 0x100000 },
		{ VPORT_CAP_BOOT, 0x800000 },
	};
	uint32_t mask = of_host & ~IB_CAP_IS_SM;

	for (size_t at = 0; at < G_N_ELEMENTS(bits); at++)
		mask = vport->capabilities & bits[at][0] ? mask | bits[at][1] : mask & ~bits[at][1];
	return mask;
}

static void visit_vport(struct sa_request *request, const struct vport *vport)
{
	port_id host = endpoint_host(vport->id);
	const uint8_t *of_host = device_get(sa_device_of(request, host), UMAD_SM_ATTR_PORT_INFO,
					    request->snapshot->fabric->ports[host].number, 0);
	uint8_t record[SA_RECORD_MAX], *info = record + request->layout->body;

	if (!of_host)
		return;
	sa_start_record(request, request->layout, record, vport->id, of_host, IB_PORT_INFO_SIZE);
	sa_put(request->layout, record, "port", vport->node_port);
	field_put(info, IB_PORT_M_KEY, 0);
	field_put(info, IB_PORT_LID, vport->lid);
	field_put(info, IB_PORT_LMC, 0);
	field_put(info, IB_PORT_LOCAL_PORT, vport->node_port);
	field_put(info, IB_PORT_CAPABILITIES,
		  capabilities_of(vport, field_get(info, IB_PORT_CAPABILITIES)));
	sa_offer(request, record);
}

void visit_ports(struct sa *sa, struct sa_request *request, port_id end)
{
	if (is_vport(end)) {
		visit_vport(request, vports_find(&request->snapshot->vports, end));
		return;
	}
	const struct sa_layout *layout = sa_layout(sa->subnet->dialect, SA_PORT);
	const struct fabric *fabric = request->snapshot->fabric;
	struct sa_range ports = sa_ports_behind(request, end);
	uint8_t record[SA_RECORD_MAX];

	for (unsigned number = ports.first; number <= ports.last; number++) {
		const uint8_t *info =
			device_get(sa_device_of(request, end), UMAD_SM_ATTR_PORT_INFO, number, 0);

		if (!info)
			continue;
		sa_start_record(request, layout, record, end, info,
				attr_layout(sa->subnet->dialect)->port.size);
		sa_put(layout, record, "port", number);
		offer_native(request, layout, record,
			     port_id_of(fabric, fabric->ports[end].node, number));
	}
}

void visit_links(struct sa *sa G_GNUC_UNUSED, struct sa_request *request, port_id end)
{
	const struct fabric *fabric = request->snapshot->fabric;
	struct sa_range ports = sa_ports_behind(request, end);
	uint8_t record[SA_RECORD_MAX];

	for (unsigned number = ports.first; number <= ports.last; number++) {
		port_id peer = port_of(fabric, fabric->ports[end].node, number)->peer;

		if (peer == NO_PORT || !sa_sees_port(request, end_port_of(fabric, peer)))
			continue;
		sa_start_record(request, request->layout, record, end, NULL, 0);
		sa_put(request->layout, record, "port", number);
		sa_put(request->layout, record, "to_port", fabric->ports[peer].number);
		sa_put(request->layout, record, "to_lid",
		       fabric->ports[end_port_of(fabric, peer)].lid);
		sa_offer(request, record);
	}
}

void visit_lft(struct sa *sa G_GNUC_UNUSED, struct sa_request *request, port_id end)
{
	const struct routes *routes = request->snapshot->routes;
	node_id node = request->snapshot->fabric->ports[end].node;
	struct sa_range blocks = narrow(request, "block", 0, routes->top / LFT_BLOCK);
	uint8_t record[SA_RECORD_MAX];

	if (node >= routes->node_count || !routes->lft[node])
		return;
	for (unsigned block = blocks.first; block <= blocks.last; block++) {
		sa_start_record(request, request->layout, record, end,
				&routes->lft[node]->port[block * LFT_BLOCK], LFT_BLOCK);
		sa_put(request->layout, record, "block", block);
		sa_offer(request, record);
	}
}

/* A host port's LID says which port is meant, so tools often ask for port 0 there. */
static unsigned host_port_number(const struct sa_request *request, port_id end)
{
	uint64_t asked;

	return sa_asks_for(request, "port", &asked) && !asked ?
		       0 :
		       request->snapshot->fabric->ports[end].number;
}

static void offer_filed(struct sa_request *request, port_id end, const struct device_entry *entry)
{
	bool is_switch = node_is_switch(node_of(request->snapshot->fabric, end));
	uint8_t record[SA_RECORD_MAX];

	sa_start_record(request, request->layout, record, end, entry->data, entry->size);
	sa_put(request->layout, record, "port",
	       is_switch ? entry->port : host_port_number(request, end));
	sa_put(request->layout, record, "position", entry->port);
	sa_put(request->layout, record, "block", entry->block);
	sa_offer(request, record);
}

void visit_filed(struct sa *sa, struct sa_request *request, port_id end)
{
	const struct device *device = sa_device_of(request, end);
	unsigned number = request->snapshot->fabric->ports[end].number;
	bool pads =
		request->type == SA_ARBITRATION && sa_format(sa->subnet->dialect)->pads_arbitration;
	struct device_entry entry;

	for (unsigned at = 0; device_next(device, filed_as[request->type], &at, &entry);) {
		if (number && entry.port && entry.port != number)
			continue;
		offer_filed(request, end, &entry);
		if (pads && entry.block % 2 &&
		    !device_get(device, entry.attribute, entry.port, entry.block + 1))
			offer_filed(request, end,
				    &(struct device_entry){ .port = entry.port,
							    .block = entry.block + 1 });
	}
}

/* A switch's ports share one. */
void visit_receive_maps(struct sa *sa G_GNUC_UNUSED, struct sa_request *request, port_id end)
{
	unsigned filed_under = request->snapshot->fabric->ports[end].number;
	struct sa_range ports = filed_under ? (struct sa_range){ filed_under, filed_under } :
					      sa_ports_behind(request, end);
	struct device_entry entry = { .size = OPA_MAP_SIZE,
				      .data = device_get(sa_device_of(request, end),
							 OPA_ATTR_SC_TO_VLR, filed_under, 0) };

	for (unsigned number = ports.first; entry.data && number <= ports.last; number++) {
		entry.port = number;
		offer_filed(request, end, &entry);
	}
}

/* It is filed whole. Each record has its last index, and then one block. */
void visit_congestion_table(struct sa *sa G_GNUC_UNUSED, struct sa_request *request, port_id end)
{
	enum { INDEX_SIZE = 2, BLOCK_ENTRIES = 64, BLOCK_SIZE = 2 * BLOCK_ENTRIES };
	struct device_entry entry;
	uint8_t record[SA_RECORD_MAX];

	for (unsigned at = 0;
	     device_next(sa_device_of(request, end), OPA_ATTR_HFI_CONGESTION_TABLE, &at, &entry);) {
		unsigned last = field_get(entry.data, FIELD(0, 0, 8 * INDEX_SIZE)) / BLOCK_ENTRIES;

		for (unsigned block = 0;
		     entry.port == request->snapshot->fabric->ports[end].number && block <= last &&
		     INDEX_SIZE + (block + 1) * BLOCK_SIZE <= entry.size;
		     block++) {
			sa_start_record(request, request->layout, record, end, entry.data,
					INDEX_SIZE);
			memcpy(sa_bytes(request->layout, record, "entries"),
			       entry.data + INDEX_SIZE + block * BLOCK_SIZE, BLOCK_SIZE);
			sa_put(request->layout, record, "block", block);
			sa_offer(request, record);
		}
	}
}

static void offer_map(struct sa_request *request, port_id end, const uint8_t *map, unsigned in,
		      unsigned out)
{
	uint8_t record[SA_RECORD_MAX];

	request->work++;
	if (!map)
		return;
	sa_start_record(request, request->layout, record, end, map, request->layout->size);
	sa_put(request->layout, record, "in_port", in);
	sa_put(request->layout, record, "port", out);
	sa_offer(request, record);
}

void visit_maps(struct sa *sa G_GNUC_UNUSED, struct sa_request *request, port_id end)
{
	const struct fabric *fabric = request->snapshot->fabric;
	const struct node *node = node_of(fabric, end);
	const struct device *device = sa_device_of(request, end);
	uint16_t attribute = filed_as[request->type];

	if (!node_is_switch(node)) {
		uint64_t in = 0; /* a host has one map, whatever the input */

		sa_asks_for(request, "in_port", &in);
		offer_map(request, end,
			  device_get_map(device, attribute, fabric->ports[end].number, 0), in,
			  host_port_number(request, end));
		return;
	}
	/* Port 0 has a map between SLs and VLs if it is enhanced, and none between SCs. */
	bool has_vls = request->type == SA_SL_TO_VL;
	struct sa_range ins = narrow(request, "in_port", !has_vls, node->port_count);
	struct sa_range outs =
		narrow(request, "port", !(has_vls && node->enhanced_port0), node->port_count);

	/*
	 * Where the sweep had no need to write, it has read only the maps from port 0. osmtest
	 * demands each pair, so one that is asked for by name gets that sample.
	 */
	bool names_pair = ins.first == ins.last && outs.first == outs.last;

	for (unsigned in = ins.first; in <= ins.last; in++)
		for (unsigned out = outs.first; out <= outs.last; out++) {
			const uint8_t *map = device_get_map(device, attribute, out, in);

			if (!map && has_vls && names_pair)
				map = device_get(device, attribute, out, 0);
			offer_map(request, end, map, in, out);
		}
}

bool list_class_port_info(struct sa *sa G_GNUC_UNUSED, struct sa_request *request)
{
	const struct sa_format *format = sa_format(request->format);
	uint8_t record[SA_RECORD_MAX] = { 0 };

	sa_put(request->layout, record, "base_version", format->base_version);
	sa_put(request->layout, record, "class_version", format->class_version);
	sa_put(request->layout, record, "capabilities", format->capabilities);
	sa_put(request->layout, record, "capabilities2", format->capabilities2);
	sa_put(request->layout, record, "response_time", RESPONSE_TIME);
	sa_add(request, record);
	return true;
}

bool list_managers(struct sa *sa, struct sa_request *request)
{
	const struct peers *peers = slot_hold(&sa->subnet->peers);
	uint8_t record[SA_RECORD_MAX];

	sa_ignore_guesses(request);
	ask_for_base_lid(request, "lid");
	for (unsigned at = 0; peers && at < peers->count; at++) {
		struct sm_info info = peers->managers[at];
		port_id port = snapshot_find_guid(request->snapshot, info.port_guid);

		if (port == NO_PORT || is_vport(port) || !sa_sees_port(request, port))
			continue;
		if (port == request->snapshot->self)
			info.activity = sa->subnet->smps_sent;
		sa_start_record(request, request->layout, record, port, NULL, 0);
		sm_info_write(request->format, &info, record + request->layout->body);
		sa_offer(request, record);
	}
	shared_release(peers);
	return true;
}

static void raise_field(const struct sa_layout *layout, uint8_t *record, const char *name)
{
	sa_put(layout, record, name, sa_get(layout, record, name) + 1);
}

static bool is_degraded(const struct port *a, const struct port *b)
{
	return rate_mbps(a->rate) < MIN(rate_mbps(a->rate_cap), rate_mbps(b->rate_cap));
}

bool list_fabric(struct sa *sa G_GNUC_UNUSED, struct sa_request *request)
{
	/* By whether the link joins switches. */
	static const struct {
		const char *internal, *external, *degraded, *omitted;
	} names[] = {
		{ "internal_host_links", "host_links", "degraded_host_links",
		  "omitted_host_links" },
		{ "internal_switch_links", "switch_links", "degraded_switch_links",
		  "omitted_switch_links" },
	};
	const struct fabric *fabric = request->snapshot->fabric;
	const struct sa_layout *layout = request->layout;
	struct fabric_size size = fabric_size(fabric);
	uint8_t record[SA_RECORD_MAX] = { 0 };

	sa_put(layout, record, "hosts", size.host_ports);
	sa_put(layout, record, "switches", size.switches);
	for (port_id id = 0; id < fabric->port_count; id++) {
		const struct port *port = &fabric->ports[id];

		if (port->peer == NO_PORT || port->peer < id)
			continue;
		const struct node *near = node_of(fabric, id), *far = node_of(fabric, port->peer);
		bool inside = near->system_guid && near->system_guid == far->system_guid;
		typeof(*names) *kind = &names[node_is_switch(near) && node_is_switch(far)];

		raise_field(layout, record, inside ? kind->internal : kind->external);
		if (port->state != PORT_ACTIVE || port->unrouted)
			raise_field(layout, record, kind->omitted);
		else if (is_degraded(port, &fabric->ports[port->peer]))
			raise_field(layout, record, kind->degraded);
	}
	request->work += fabric->port_count / 64;
	sa_add(request, record);
	return true;
}
