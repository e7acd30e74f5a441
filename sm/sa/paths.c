#include "sm/sa/paths.h"

#include "sm/sa/aliases.h"
#include "sm/sa/capacity.h"
#include "sm/sa/groups.h"
#include "sm/sa/services.h"

/* Linux gives a path a GRH only with a hop limit, and older kernels only with one above 1. */
enum { HOP_LIMIT_VIRTUAL = 2, HOP_LIMIT_ROUTED = 255 };

struct end {
	port_id port; /* perhaps a virtual one. NO_PORT: any */
	lid_t lid; /* 0: any of the port's */
	const uint8_t *gid; /* as it was asked for, or NULL */
	bool routed; /* the port is a router, and the GID lies beyond it */
};

/* A PathRecord query, which a MultiPathRecord is turned into. */
struct query {
	struct sa_request *request;
	struct sa_pattern pattern;
	unsigned pair_limit, total_limit;
};

static bool asks(const struct query *query, enum sa_path_component component)
{
	return query->pattern.components & SA_BIT(component);
}

static uint64_t asked(const struct query *query, enum sa_path_component component, uint32_t field)
{
	return asks(query, component) ? field_get(query->pattern.record, field) : 0;
}

/* A virtual port's LID is routed like its host's first. */
static lid_t routed_lid(const struct snapshot *snapshot, const struct end *end)
{
	return is_vport(end->port) ? snapshot_lid(snapshot, endpoint_host(end->port)) : end->lid;
}

/* Both ways count, since a connection sends its acknowledgements and reads on the way back. */
static bool measure(const struct sa_request *request, const struct end *from, const struct end *to,
		    struct capacity *capacity, bool *reversible)
{
	struct capacity far = port_capacity(request->snapshot->fabric, to->port);
	lid_t source = routed_lid(request->snapshot, from),
	      target = routed_lid(request->snapshot, to);

	*capacity = port_capacity(request->snapshot->fabric, from->port);
	capacity_lower(capacity, far.mtu, far.mbps);
	if (!capacity_map_measure(request->capacities, endpoint_host(from->port), source, target,
				  capacity))
		return false;
	*reversible = capacity_map_measure(request->capacities, endpoint_host(to->port), target,
					   source, capacity);
	if (capacity->mbps == UINT32_MAX) /* no link is on the way, or none has told its rate */
		capacity_lower(capacity, MODEST_MTU, MODEST_MBPS);
	return true;
}

/* Raw packets have no P_Key, but the ends must share one all the same. */
static uint16_t asked_pkey(const struct query *query)
{
	return asked(query, ASKS_RAW, PATH_RAW) ? 0 : asked(query, ASKS_PKEY, PATH_PKEY);
}

static uint16_t choose_pkey(const struct query *query, port_id from, port_id to)
{
	const struct snapshot *snapshot = query->request->snapshot;
	uint16_t pkey = asked_pkey(query);

	if (!pkey && to == snapshot->self &&
	    asked(query, ASKS_SERVICE_ID, PATH_SERVICE_ID) == PA_SERVICE_ID)
		pkey = PKEY_DEFAULT | PKEY_FULL;
	if (!pkey)
		return grants_shared_key(snapshot->grants, from, to);
	if (!grants_share(snapshot->grants, from, to, pkey))
		return 0;
	return sa_format(snapshot->fabric->dialect)->completes_pkeys ?
		       pkey | grants_membership(snapshot->grants, from, pkey) :
		       pkey;
}

static struct path_grant ask_policy(const struct query *query, const struct end *from,
				    const struct end *to, uint16_t pkey)
{
	const struct snapshot *snapshot = query->request->snapshot;
	struct path_query wish = {
		.from = from->port,
		.to = to->port,
		.pkey = pkey,
		.pkey_asked = asked_pkey(query),
		.has_service_id = asks(query, ASKS_SERVICE_ID),
		.has_qos_class = asks(query, ASKS_QOS_CLASS),
		.service_id = asked(query, ASKS_SERVICE_ID, PATH_SERVICE_ID),
		.qos_class = asked(query, ASKS_QOS_CLASS, PATH_QOS_CLASS),
	};
	struct path_grant grant = grants_path(snapshot->grants, &wish);

	if (asks(query, ASKS_SL) && grants_any_sl(snapshot->grants))
		grant.sl = asked(query, ASKS_SL, PATH_SL);
	return grant;
}

/* Only an adapter that talks to itself, or to one at its cable's other end, passes no switch. */
static bool is_discarded(const struct snapshot *snapshot, port_id from, port_id to, uint8_t sl)
{
	enum port_role role = port_role_of(snapshot->fabric, from);

	if (role == ROLE_SWITCH_PORT0)
		role = ROLE_SWITCH_EXTERNAL;
	return grants_discard(snapshot->grants, role, sl) ||
	       (grants_discard(snapshot->grants, ROLE_SWITCH_EXTERNAL, sl) && from != to &&
		snapshot->fabric->ports[from].peer != to);
}

static bool put_selected(const struct query *query, uint8_t *record, enum sa_kind kind,
			 enum sa_path_component component, uint32_t field, uint8_t code)
{
	if (asks(query, component) && asks(query, component - 1) &&
	    !sa_select(kind, query->pattern.record, field, &code))
		return false;
	sa_put_exactly(record, field, code);
	return true;
}

static void put_end(const struct snapshot *snapshot, const struct end *end, uint8_t *record,
		    unsigned gid_at, uint32_t lid_field)
{
	if (end->gid)
		memcpy(record + gid_at, end->gid, GID_SIZE);
	else
		sa_write_gid(snapshot, snapshot_guid(snapshot, end->port), record + gid_at);
	field_put(record, lid_field, end->lid);
}

static bool make_path(const struct query *query, const struct end *from, const struct end *to,
		      uint16_t pkey, uint8_t *record)
{
	const struct snapshot *snapshot = query->request->snapshot;
	struct path_grant grant = ask_policy(query, from, to, pkey);
	struct capacity capacity;
	bool reversible;

	if (!grant.pkey || (asks(query, ASKS_SL) && asked(query, ASKS_SL, PATH_SL) != grant.sl) ||
	    is_discarded(snapshot, endpoint_host(from->port), endpoint_host(to->port), grant.sl) ||
	    !measure(query->request, from, to, &capacity, &reversible) ||
	    (!reversible && asked(query, ASKS_REVERSIBLE, PATH_REVERSIBLE)))
		return false;
	capacity_lower(&capacity, grant.mtu, grant.rate_mbps);
	uint8_t rate = port_rate_code(snapshot->fabric, to->port, capacity.mbps);

	rate = port_rate_code(snapshot->fabric, from->port, rate_code_mbps(rate));
	memset(record, 0, PATH_SIZE);
	put_end(snapshot, from, record, PATH_SGID, PATH_SLID);
	put_end(snapshot, to, record, PATH_DGID, PATH_DLID);
	field_put(record, PATH_SERVICE_ID, asked(query, ASKS_SERVICE_ID, PATH_SERVICE_ID));
	field_put(record, PATH_FLOW_LABEL, asked(query, ASKS_FLOW_LABEL, PATH_FLOW_LABEL));
	field_put(record, PATH_HOP_LIMIT,
		  to->routed				     ? HOP_LIMIT_ROUTED :
		  is_vport(from->port) || is_vport(to->port) ? HOP_LIMIT_VIRTUAL :
							       0);
	field_put(record, PATH_TRAFFIC_CLASS, asked(query, ASKS_TRAFFIC_CLASS, PATH_TRAFFIC_CLASS));
	field_put(record, PATH_REVERSIBLE, reversible);
	field_put(record, PATH_PKEY, asked(query, ASKS_RAW, PATH_RAW) ? 0 : grant.pkey);
	field_put(record, PATH_QOS_CLASS, asked(query, ASKS_QOS_CLASS, PATH_QOS_CLASS));
	field_put(record, PATH_SL, grant.sl);
	return put_selected(query, record, SA_MTU, ASKS_MTU, PATH_MTU, capacity.mtu) &&
	       put_selected(query, record, SA_RATE, ASKS_RATE, PATH_RATE, rate) &&
	       put_selected(query, record, SA_LIFETIME, ASKS_LIFETIME, PATH_LIFETIME,
			    from->port == to->port ? 0 : grant.timeout);
}

static bool is_full(const struct query *query)
{
	return query->request->count >= query->total_limit;
}

static unsigned count_lids(const struct snapshot *snapshot, const struct end *end)
{
	return end->lid || is_vport(end->port) ? 1 : 1U << snapshot->fabric->ports[end->port].lmc;
}

/* With several LIDs a port, the paths that share no LID come first. */
static void add_pair(const struct query *query, const struct end *from, const struct end *to)
{
	struct sa_request *request = query->request;
	lid_t source = snapshot_lid(request->snapshot, from->port);
	lid_t target = snapshot_lid(request->snapshot, to->port);
	unsigned sources = count_lids(request->snapshot, from);
	unsigned targets = count_lids(request->snapshot, to), found = 0;
	uint16_t pkey = choose_pkey(query, from->port, to->port);
	struct end near = *from, far = *to;
	uint8_t record[PATH_SIZE];

	if (!pkey || !sa_sees_port(request, from->port) || !sa_sees_port(request, to->port))
		return;
	for (unsigned at = 0; at < sources * targets; at++) {
		unsigned round = at / sources, index = at % sources;

		near.lid = from->lid ?: source + index;
		far.lid = to->lid ?: target + (index + round) % targets;
		request->work += 4;
		if (!make_path(query, &near, &far, pkey, record))
			continue;
		field_put(record, PATH_PREFERENCE, round);
		sa_add(request, record);
		if (++found == query->pair_limit || is_full(query) || request->status)
			return;
	}
}

/* Returns a status; "no records" if there is no such port. */
static uint16_t resolve_gid(struct sa *sa, const struct snapshot *snapshot, const uint8_t *gid,
			    bool may_be_routed, struct end *end)
{
	uint64_t guid = field_get(gid, GID_GUID);

	end->gid = gid;
	if (!sa_gid_is_local(snapshot, gid)) {
		if (!may_be_routed || gid[0] == GID_MULTICAST || sa->router == NO_PORT)
			return SA_STATUS(INVALID_GID);
		guid = sa->snapshot->fabric->ports[sa->router].guid;
		end->routed = true;
	}
	end->port = aliases_find_port(sa, snapshot, guid);
	return end->port == NO_PORT ? SA_STATUS(NO_RECORDS) : 0;
}

static uint16_t resolve(struct sa *sa, const struct query *query, bool is_target, struct end *end)
{
	const struct snapshot *snapshot = query->request->snapshot;
	const uint8_t *record = query->pattern.record;
	uint16_t status = 0;

	*end = (struct end){ .port = NO_PORT };
	if (asks(query, is_target ? ASKS_DGID : ASKS_SGID))
		status = resolve_gid(sa, snapshot, record + (is_target ? PATH_DGID : PATH_SGID),
				     is_target, end);
	if (status || !asks(query, is_target ? ASKS_DLID : ASKS_SLID))
		return status;
	end->lid = field_get(record, is_target ? PATH_DLID : PATH_SLID);
	port_id owner = is_vport(end->port) && snapshot_lid(snapshot, end->port) == end->lid ?
				end->port :
				snapshot_endpoint_by_lid(snapshot, end->lid);

	if (owner == NO_PORT || (end->gid && owner != end->port))
		return SA_STATUS(NO_RECORDS);
	end->port = owner;
	return 0;
}

static void add_group_path(struct sa *sa, const struct query *query, const struct end *from)
{
	struct sa_request *request = query->request;
	const struct group *group =
		asks(query, ASKS_DGID) ?
			groups_find(sa, query->pattern.record + PATH_DGID) :
			groups_at_mlid(sa, field_get(query->pattern.record, PATH_DLID));
	struct end source = *from;
	uint8_t record[PATH_SIZE] = { 0 };

	if (source.port == NO_PORT)
		source.port = request->from;
	if (!group || !sa_sees_partition(request, group_pkey(group)) ||
	    !sa_sees_port(request, source.port) ||
	    !grants_membership(request->snapshot->grants, source.port, group_pkey(group)))
		return;
	source.lid = source.lid ?: snapshot_lid(request->snapshot, source.port);
	sa_translate(sa_layout(DIALECT_INFINIBAND, SA_MEMBER), group->record, request->layout,
		     record);
	put_end(request->snapshot, &source, record, PATH_SGID, PATH_SLID);
	memcpy(record + PATH_DGID, group->record + MEMBER_MGID, GID_SIZE);
	field_put(record, PATH_DLID, group_mlid(group));

	struct sa_pattern filter = query->pattern;

	filter.components &=
		~(SA_BIT(ASKS_SERVICE_ID) | SA_BIT(ASKS_QOS_CLASS) | SA_BIT(ASKS_TRAFFIC_CLASS) |
		  SA_BIT(ASKS_COUNT) | SA_BIT(ASKS_REVERSIBLE));
	if (sa_matches(request->layout, &filter, record))
		sa_add(request, record);
}

static bool names_group(const struct query *query)
{
	if (asks(query, ASKS_DGID))
		return query->pattern.record[PATH_DGID] == GID_MULTICAST;
	return asked(query, ASKS_DLID, PATH_DLID) >= MLID_FIRST;
}

/* The `index`th port that an end stands for: itself, or else the one with that first LID. */
static bool pick(const struct snapshot *snapshot, const struct end *end, lid_t index,
		 struct end *picked)
{
	*picked = *end;
	if (end->port != NO_PORT)
		return true;
	picked->port = snapshot_endpoint_by_lid(snapshot, index);
	return picked->port != NO_PORT && snapshot_lid(snapshot, picked->port) == index;
}

static bool add_pairs(const struct query *query, const struct end *from, const struct end *to)
{
	struct sa_request *request = query->request;
	const struct snapshot *snapshot = request->snapshot;
	uint64_t sources = from->port == NO_PORT ? snapshot_top_lid(snapshot) + 1 : 1;
	uint64_t targets = to->port == NO_PORT ? snapshot_top_lid(snapshot) + 1 : 1;
	struct end near, far;

	while (request->cursor < sources * targets && !is_full(query)) {
		if (sa_must_pause(request))
			return false;
		request->work++;
		if (!pick(snapshot, from, request->cursor / targets, &near) ||
		    !sa_sees_port(request, near.port))
			request->cursor += targets;
		else if (pick(snapshot, to, request->cursor++ % targets, &far))
			add_pair(query, &near, &far);
	}
	return true;
}

static port_id guess_end(const struct snapshot *snapshot, const struct sa_request *request,
			 enum sa_path_component component, unsigned gid_at, uint32_t lid_field)
{
	return sa_asks(request, SA_BIT(component)) ?
		       fabric_find_port(snapshot->fabric,
					field_get(request->data + gid_at, GID_GUID)) :
		       snapshot_port_by_lid(snapshot, field_get(request->data, lid_field));
}

void paths_prefetch(const struct sa *sa, struct sa_request *const *requests, unsigned count)
{
	uint32_t ends[2 * PATHS_PREFETCH_MAX]; /* ports, and then their LIDs */
	unsigned used = 0;

	for (unsigned at = 0; sa->capacities && at < count; at++) {
		if (!requests[at] || requests[at]->status || requests[at]->type != SA_PATH)
			continue;
		ends[used++] =
			guess_end(sa->snapshot, requests[at], ASKS_SGID, PATH_SGID, PATH_SLID);
		ends[used++] =
			guess_end(sa->snapshot, requests[at], ASKS_DGID, PATH_DGID, PATH_DLID);
	}
	for (unsigned at = 0; at < used; at++) {
		if (ends[at] != NO_PORT)
			__builtin_prefetch(grants_keys(sa->snapshot->grants, ends[at]));
		ends[at] = ends[at] == NO_PORT ? 0 : sa->snapshot->fabric->ports[ends[at]].lid;
	}
	for (unsigned at = 0; at < used; at += 2)
		capacity_map_prefetch(sa->capacities, ends[at], ends[at + 1]);
}

/* A long request keeps the capacities of its own snapshot. */
static void lend_capacities(struct sa *sa, struct sa_request *request)
{
	if (request->capacities)
		return;
	sa->capacities = sa->capacities ?: capacity_map_new(sa->snapshot);
	request->capacities = shared_hold(sa->capacities);
}

bool list_paths(struct sa *sa, struct sa_request *request)
{
	struct query query = { request, request->pattern, 0, UINT_MAX };
	struct end from, to;
	uint16_t status = resolve(sa, &query, false, &from);

	if (asks(&query, ASKS_SERVICE_ID) != asks(&query, ASKS_SERVICE_ID_HIGH))
		return sa_fail(request, SA_STATUS(INSUF_COMPS));
	if (!status && names_group(&query)) {
		add_group_path(sa, &query, &from);
		return true;
	}
	status = status ?: resolve(sa, &query, true, &to);
	if (status)
		return status == SA_STATUS(NO_RECORDS) || sa_fail(request, status);
	query.pair_limit = asked(&query, ASKS_COUNT, PATH_COUNT);
	if (request->base.method == UMAD_METHOD_GET)
		query.total_limit = 1;
	lend_capacities(sa, request);
	return add_pairs(&query, &from, &to);
}

static struct sa_pattern as_path_query(const struct sa_request *request,
				       const struct sa_layout *multi, uint8_t *record)
{
	struct sa_pattern pattern = { .record = record };

	sa_translate(multi, request->data, request->layout, record);
	for (const struct sa_field *field = multi->fields; field->name; field++)
		if (sa_asks(request, sa_field_mask(field)))
			pattern.components |= sa_field_mask(sa_field(request->layout, field->name));
	if (sa_asks(request, sa_field_mask(sa_field(multi, "service_id_low")))) {
		pattern.components |= SA_BIT(ASKS_SERVICE_ID);
		field_put(record, PATH_SERVICE_ID,
			  sa_get(multi, request->data, "service_id_high") << 56 |
				  sa_get(multi, request->data, "service_id_low"));
	}
	return pattern;
}

bool list_multipaths(struct sa *sa, struct sa_request *request)
{
	const struct sa_layout *multi = sa_layout(request->format, SA_MULTIPATH);
	unsigned sources = sa_get(multi, request->data, "sources");
	unsigned targets = sa_get(multi, request->data, "destinations");
	uint8_t record[PATH_SIZE] = { 0 };
	struct query query = { request, as_path_query(request, multi, record), 0, UINT_MAX };
	struct end ends[2 * UINT8_MAX];

	if (!sa_asks(request, sa_field_mask(sa_field(multi, "sources")) |
				      sa_field_mask(sa_field(multi, "destinations"))))
		return sa_fail(request, SA_STATUS(INSUF_COMPS));
	if (!sources || !targets || request->size < MULTIPATH_GIDS + (sources + targets) * GID_SIZE)
		return sa_fail(request, SA_STATUS(REQ_INVALID));
	for (unsigned at = 0; at < sources + targets; at++) {
		ends[at] = (struct end){ 0 };
		if (resolve_gid(sa, request->snapshot,
				request->data + MULTIPATH_GIDS + at * GID_SIZE, at >= sources,
				&ends[at]))
			return sa_fail(request, SA_STATUS(INVALID_GID));
	}
	lend_capacities(sa, request);
	/* Here the count is of all paths, so each pair gets its share. */
	query.total_limit = asked(&query, ASKS_COUNT, PATH_COUNT) ?: UINT_MAX;
	query.pair_limit = (query.total_limit - 1) / (sources * targets) + 1;
	for (; request->cursor < sources * targets && !is_full(&query); request->cursor++) {
		if (sa_must_pause(request))
			return false;
		request->work++;
		add_pair(&query, &ends[request->cursor / targets],
			 &ends[sources + request->cursor % targets]);
	}
	return true;
}
