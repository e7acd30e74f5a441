#include "sm/view/trace.h"

#include <errno.h>
#include <glib.h>

#include "ib/base/text.h"
#include "ib/ways.h"
#include "sm/core/json.h"
#include "sm/policy/grants/grants.h"

/* An adapter that is named without a port means its first that has a cable. */
static int resolve_port(const struct fabric *fabric, const char *name, port_id *end,
			struct error *err)
{
	node_id node;
	port_id port;
	int result = names_resolve(fabric, name, &node, &port, err);

	if (result)
		return result;
	for (unsigned number = 0; port == NO_PORT && number <= fabric->nodes[node].port_count;
	     number++)
		if (port_is_addressable(fabric, port_id_of(fabric, node, number)))
			port = port_id_of(fabric, node, number);
	if (port == NO_PORT || !port_is_addressable(fabric, end_port_of(fabric, port)))
		return error_set(
			err, -ENOLINK, "%s has no cable",
			(port == NO_PORT ? node_name(fabric, node) : port_name(fabric, port)).text);
	*end = end_port_of(fabric, port);
	if (!fabric->ports[*end].lid)
		return error_set(err, -ENXIO, "%s has no LID yet", port_name(fabric, *end).text);
	return 0;
}

/* By its GUID, its own LID, or its host and index. A guest's description counts for nothing. */
static const struct vport *find_vport(const struct snapshot *snapshot, const char *name)
{
	const char *slash = strrchr(name, '/');
	g_autofree char *host_name = slash ? g_strndup(name, slash - name) : NULL;
	guint64 number;
	port_id host;

	if (g_ascii_string_to_unsigned(name, 10, 1, LID_UNICAST_MAX, &number, NULL))
		return vports_find_lid(&snapshot->vports, number);
	if (text_parse_guid(name, &number))
		return vports_find_guid(&snapshot->vports, number);
	if (!slash ||
	    !g_ascii_string_to_unsigned(slash + 1, 10, 1, VPORT_INDEX_MAX, &number, NULL) ||
	    resolve_port(snapshot->fabric, host_name, &host, NULL))
		return NULL;
	return vports_find(&snapshot->vports, vport_id(host, number));
}

static int resolve_end(const struct snapshot *snapshot, const char *name, port_id *end,
		       struct error *err)
{
	int failure = resolve_port(snapshot->fabric, name, end, err);
	const struct vport *vport = failure ? find_vport(snapshot, name) : NULL;

	if (!vport)
		return failure;
	*end = vport->id;
	return vport_in_service(vport) ?
		       0 :
		       error_set(err, -ENOLINK, "virtual port %s is not up; see `maism status`",
				 endpoint_name(snapshot->fabric, vport->id).text);
}

static json_t *end_json(const struct snapshot *snapshot, port_id end)
{
	json_t *object = json_port(snapshot->fabric, endpoint_host(end));

	if (is_vport(end))
		json_object_update_new(object, json_pack("{s:i, s:o}", "index", endpoint_index(end),
							 "virtual_guid",
							 json_guid(snapshot_guid(snapshot, end))));
	return object;
}

/* With an LMC, each of a port's LIDs has a path of its own. */
static lid_t chosen_lid(const struct port *port, const char *name)
{
	char *rest;
	uint64_t lid = strtoull(name, &rest, 0);

	return !*rest && lid - port->lid < 1U << port->lmc ? lid : port->lid;
}

static bool follow(const struct snapshot *snapshot, const struct path_query *ends, lid_t lid,
		   struct route_trace *trace)
{
	port_id from = endpoint_host(ends->from), to = endpoint_host(ends->to);

	trace->count = 0;
	if (from == to || routes_trace(snapshot->routes, snapshot->fabric, from, lid, trace))
		return true;
	/* The fabric does not know the LIDs of virtual ports. */
	return is_vport(ends->to) && trace->count &&
	       snapshot->fabric->ports[trace->exits[trace->count - 1]].peer == to;
}

/* `before` is the exit that led here, or NO_PORT. */
static unsigned vl_at(const struct snapshot *snapshot, port_id before, port_id exit, unsigned sl)
{
	const struct fabric *fabric = snapshot->fabric;
	const struct lanes *lanes = snapshot->routes->lanes;
	struct vl_query query = { .role = port_role_of(fabric, exit),
				  .vls = fabric->ports[exit].vls,
				  .split = lanes_split(lanes, exit) };
	struct vl_tables tables;

	if (!snapshot->grants || !query.vls || !(lanes || grants_need_vl_tables(snapshot->grants)))
		return sl;
	grants_vl_tables(snapshot->grants, &query, &tables);
	return tables.sl_to_vl[sl] +
	       (before != NO_PORT &&
				lanes_of_turn(lanes, fabric, fabric->ports[before].peer, exit) ?
			tables.raise :
			0);
}

static json_t *hop_json(const struct snapshot *snapshot, const struct readings *readings,
			port_id before, port_id exit, unsigned sl)
{
	const struct fabric *fabric = snapshot->fabric;
	port_id peer = fabric->ports[exit].peer;
	json_t *hop = json_cable(fabric, exit);

	json_object_update_new(
		hop,
		json_pack("{s:i, s:o, s:o}", "lane", vl_at(snapshot, before, exit, sl),
			  "from_counters", reading_json(readings_find(readings, fabric, exit)),
			  "to_counters",
			  reading_json(peer == NO_PORT ? NULL :
							 readings_find(readings, fabric, peer))));
	return hop;
}

/* The cables beside those of the static way. */
struct other_hops {
	const struct snapshot *snapshot;
	const struct readings *readings;
	const struct route_trace *trace;
	unsigned sl;
	port_id *way_in; /* by node: 1 more than an exit that leads there */
	json_t *hops;
};

static void add_other_hop(void *context, port_id exit, unsigned number)
{
	struct other_hops *others = context;
	const struct port *ports = others->snapshot->fabric->ports;

	if (ports[exit].peer != NO_PORT)
		others->way_in[ports[ports[exit].peer].node] = exit + 1;
	for (unsigned i = 0; i < others->trace->count; i++)
		if (others->trace->exits[i] == exit)
			return;
	json_t *hop = hop_json(others->snapshot, others->readings,
			       others->way_in[ports[exit].node] - 1, exit, others->sl);

	json_object_set_new(hop, "hop", json_integer(number));
	json_array_append_new(others->hops, hop);
}

/* A standby reads the cabling, but no table. */
static bool knows_tables(const struct snapshot *snapshot)
{
	for (node_id node = 0; snapshot->routes && node < snapshot->routes->node_count; node++)
		if (snapshot->routes->lft[node])
			return true;
	return snapshot->routes && !fabric_size(snapshot->fabric).switches;
}

json_t *trace_path(const struct snapshot *snapshot, const struct readings *readings,
		   const char *from, const char *to, struct error *err)
{
	const struct fabric *fabric = snapshot->fabric;
	struct path_query query = { 0 };
	struct route_trace trace;

	if (resolve_end(snapshot, from, &query.from, err) ||
	    resolve_end(snapshot, to, &query.to, err))
		return NULL;
	if (!knows_tables(snapshot)) {
		error_set(err, -ENODATA,
			  "this daemon does not know the switches' tables; ask the master, which "
			  "`maism status` names");
		return NULL;
	}
	lid_t lid = is_vport(query.to) ? snapshot_lid(snapshot, query.to) :
					 chosen_lid(&fabric->ports[query.to], to);
	bool arrives = follow(snapshot, &query, lid, &trace);
	unsigned sl = 0;
	json_t *hops = json_array();

	if (snapshot->grants) {
		query.pkey = grants_shared_key(snapshot->grants, query.from, query.to);
		sl = grants_path(snapshot->grants, &query).sl;
	}
	for (unsigned i = 0; i < trace.count; i++)
		json_array_append_new(hops,
				      hop_json(snapshot, readings, i ? trace.exits[i - 1] : NO_PORT,
					       trace.exits[i], sl));
	g_autofree port_id *way_in = g_new0(port_id, fabric->node_count);
	struct other_hops others = { snapshot, readings, &trace, sl, way_in, json_array() };

	arrives &= routes_each_way(snapshot->routes, fabric, endpoint_host(query.from),
				   endpoint_host(query.to), lid, add_other_hop, &others);
	return json_pack("{s:o, s:o, s:i, s:i, s:i, s:b, s:b, s:o, s:o}", "from",
			 end_json(snapshot, query.from), "to", end_json(snapshot, query.to),
			 "from_lid", snapshot_lid(snapshot, query.from), "to_lid", lid, "sl", sl,
			 "share_partition", query.pkey || !snapshot->grants, "arrives", arrives,
			 "hops", hops, "other_hops", others.hops);
}
