#include "sm/sa/joins.h"

#include "sm/sa/aliases.h"
#include "sm/sa/capacity.h"
#include "sm/sa/granted.h"
#include "sm/sa/mgid.h"
#include "sm/sa/refusals.h"

enum {
	TO_LEAVE = ASKS(MGID) | ASKS(PORT_GID) | ASKS(JOIN_STATE),
	TO_JOIN = ASKS(PORT_GID) | ASKS(JOIN_STATE),
	TO_CREATE = TO_JOIN | ASKS(QKEY) | ASKS(TCLASS) | ASKS(PKEY) | ASKS(SL) | ASKS(FLOW_LABEL),
};

static void write_member(const struct sa_request *request, const struct group *group,
			 const struct member *member, uint8_t *record)
{
	memcpy(record, group->record, MEMBER_SIZE);
	sa_write_gid(request->snapshot, member->guid, record + MEMBER_PORT_GID);
	field_put(record, MEMBER_JOIN_STATE, member->state);
	field_put(record, MEMBER_PROXY, member->sponsor != member->port_guid);
}

static void offer_member(struct sa_request *request, const struct group *group,
			 const struct member *member)
{
	uint8_t record[MEMBER_SIZE];

	write_member(request, group, member, record);
	if (sa_asks(request, ASKS(PORT_GID)))
		memcpy(record + MEMBER_PORT_GID, request->data + MEMBER_PORT_GID, GID_SIZE);
	sa_offer(request, record);
}

/* Omni-Path's tools list the groups by one member of each, and then ask for each group. */
static bool wants_every_member(const struct sa_request *request)
{
	return request->has_key || request->pattern.components & (ASKS(MGID) | ASKS(MLID));
}

/* Only a trusted reader sees each member. To others a group is one record. */
static void offer_group(struct sa_request *request, const struct group *group)
{
	struct sa_pattern about_group = request->pattern;
	const struct member *member;
	GHashTableIter walk;

	request->work++;
	about_group.components &= ~(uint64_t)ABOUT_MEMBER;
	if (!sa_sees_partition(request, group_pkey(group)) ||
	    !sa_matches(request->layout, &about_group, group->record))
		return;
	if (sa_asks(request, ASKS(PORT_GID))) {
		uint64_t guid = field_get(request->data + MEMBER_PORT_GID, GID_GUID);

		member = g_hash_table_lookup(group->members, &guid);
		if (member &&
		    (sa_is_trusted(request) || member->port_guid == sa_asker_guid(request) ||
		     member->sponsor == sa_asker_guid(request)))
			offer_member(request, group, member);
	} else if (sa_is_trusted(request) && g_hash_table_size(group->members)) {
		g_hash_table_iter_init(&walk, group->members);
		unsigned first = request->count;

		while (g_hash_table_iter_next(&walk, (void **)&member, NULL) &&
		       (request->count == first || wants_every_member(request)))
			offer_member(request, group, member);
	} else {
		sa_add(request, group->record);
	}
}

bool list_members(struct sa *sa, struct sa_request *request)
{
	const struct group *group;

	if (sa_asks(request, ASKS(MGID))) {
		group = groups_find(sa, request->data + MEMBER_MGID);
		if (group)
			offer_group(request, group);
		return true;
	}
	for (; MLID_FIRST + request->cursor < mlids_end(sa); request->cursor++) {
		if (sa_must_pause(request))
			return false;
		group = groups_at_mlid(sa, MLID_FIRST + request->cursor);
		for (const GList *item = group ? &group->link : NULL; item; item = item->next)
			offer_group(request, item->data);
	}
	return true;
}

/* The member that a request is about, or NO_PORT if there is no such port that the asker sees. */
static port_id identify(struct sa *sa, const struct sa_request *request, struct member *member)
{
	const uint8_t *gid = request->data + MEMBER_PORT_GID;
	uint64_t guid = field_get(gid, GID_GUID);
	port_id port = aliases_find_port(sa, sa->snapshot, guid);

	if (port == NO_PORT || !sa_sees_port(request, port))
		return NO_PORT;
	*member = (struct member){ .guid = guid,
				   .sponsor = sa_asker_guid(request),
				   .state = field_get(request->data, MEMBER_JOIN_STATE) };
	member_place(member, sa->snapshot, port);
	return port;
}

static bool may_use(const struct sa_request *request, port_id port, uint16_t pkey)
{
	return sa_sees_partition(request, pkey) &&
	       grants_membership(request->snapshot->grants, port, pkey);
}

/* What a port joined by itself is its own to change. What a proxy joined, others may. */
static bool may_change(const struct sa_request *request, const struct member *member)
{
	return member->port_guid == sa_asker_guid(request) || member->sponsor != member->port_guid;
}

static void invent_mgid(struct sa *sa, const struct sa_request *request, uint8_t *mgid)
{
	uint32_t serial = sa->now;

	mgid[0] = GID_MULTICAST;
	field_put(mgid, MGID_FLAGS, MGID_TRANSIENT);
	field_put(mgid, MGID_SCOPE,
		  sa_asks(request, ASKS(SCOPE)) ? field_get(request->data, MEMBER_SCOPE) :
						  UMAD_SA_MCM_ADDR_SCOPE_LINK_LOCAL);
	field_put(mgid, MGID_SIGNATURE, SIGNATURE_OF_SA);
	field_put(mgid, MGID_PREFIX, sa->snapshot->policy->subnet.prefix);
	do
		field_put(mgid, MGID_SERIAL, serial++);
	while (groups_find(sa, mgid));
}

/* Takes what any port can use if that meets the selector, and else up to what the creator can. */
static bool settle(const struct sa_request *request, uint64_t components, enum sa_kind kind,
		   uint32_t field, uint8_t usual, uint8_t most, uint8_t *record)
{
	uint8_t code = usual;
	bool wants_most = kind != SA_LIFETIME && field_get(request->data, sa_selector(field)) ==
							 UMAD_SA_SELECTOR_LARGEST_AVAIL;

	if (sa_asks(request, components) &&
	    (wants_most || !sa_select(kind, request->data, field, &code))) {
		code = most;
		if (!sa_select(kind, request->data, field, &code))
			return false;
	}
	sa_put_exactly(record, field, code);
	return true;
}

static bool settle_limits(const struct sa_request *request, port_id port, uint8_t *record)
{
	const struct fabric *fabric = request->snapshot->fabric;
	struct capacity most = port_capacity(fabric, port);
	uint8_t lifetime = request->snapshot->policy->subnet.timeout;
	uint8_t longer =
		MIN(field_get(request->data, MEMBER_LIFETIME) + 1, field_max(MEMBER_LIFETIME));

	if (most.mbps == UINT32_MAX)
		most = (struct capacity){ MIN(most.mtu, MODEST_MTU), MODEST_MBPS };
	return settle(request, ASKS(MTU_SEL) | ASKS(MTU), SA_MTU, MEMBER_MTU,
		      MIN(most.mtu, MODEST_MTU), most.mtu, record) &&
	       settle(request, ASKS(RATE_SEL) | ASKS(RATE), SA_RATE, MEMBER_RATE,
		      rate_code(MIN(most.mbps, MODEST_MBPS)),
		      port_rate_code(fabric, port, most.mbps), record) &&
	       settle(request, ASKS(LIFE_TIME_SEL) | ASKS(LIFE_TIME), SA_LIFETIME, MEMBER_LIFETIME,
		      lifetime, longer, record);
}

/* Works out the record of the group that a request would create. Returns a status. */
static uint16_t design(struct sa *sa, const struct sa_request *request, port_id port,
		       uint8_t *record)
{
	static const uint8_t no_mgid[GID_SIZE];
	const uint8_t *asked = request->data;
	bool named = sa_asks(request, ASKS(MGID)) && memcmp(asked, no_mgid, GID_SIZE) != 0;
	uint16_t pkey = field_get(asked, MEMBER_PKEY) | PKEY_FULL;

	if (!(field_get(asked, MEMBER_JOIN_STATE) & JOIN_FULL))
		return SA_STATUS(REQ_INVALID);
	/* Omni-Path's own format has no flow label. */
	if (!sa_asks(request, request->native ? TO_CREATE & ~ASKS(FLOW_LABEL) : TO_CREATE))
		return SA_STATUS(INSUF_COMPS);
	if ((named && !mgid_is_valid(asked, pkey)) || !may_use(request, port, pkey) ||
	    !settle_limits(request, port, record))
		return SA_STATUS(REQ_INVALID);
	if (named)
		memcpy(record, asked, GID_SIZE);
	else
		invent_mgid(sa, request, record);
	field_put(record, MEMBER_QKEY, field_get(asked, MEMBER_QKEY));
	field_put(record, MEMBER_TRAFFIC_CLASS, field_get(asked, MEMBER_TRAFFIC_CLASS));
	field_put(record, MEMBER_PKEY, pkey);
	field_put(record, MEMBER_SL, field_get(asked, MEMBER_SL));
	field_put(record, MEMBER_FLOW_LABEL, field_get(asked, MEMBER_FLOW_LABEL));
	if (sa_asks(request, ASKS(HOP_LIMIT)))
		field_put(record, MEMBER_HOP_LIMIT, field_get(asked, MEMBER_HOP_LIMIT));
	field_put(record, MEMBER_SCOPE, field_get(record, MGID_SCOPE));
	return 0;
}

static bool suits(const struct sa_request *request, const struct group *group, port_id port)
{
	return may_use(request, port, group_pkey(group)) &&
	       !group_mismatch(group, &request->pattern) &&
	       !group_obstacle(request->snapshot, group, port);
}

/* The answer is the whole group, with the port's GID as it was given. */
static void answer(struct sa_request *request, const struct group *group,
		   const struct member *member)
{
	uint8_t gid[GID_SIZE];

	memcpy(gid, request->data + MEMBER_PORT_GID, GID_SIZE);
	write_member(request, group, member, request->data);
	memcpy(request->data + MEMBER_PORT_GID, gid, GID_SIZE);
}

static uint16_t try_join(struct sa *sa, struct sa_request *request)
{
	struct member member;
	port_id port = identify(sa, request, &member);
	struct group *group = sa_asks(request, ASKS(MGID)) ? groups_find(sa, request->data) : NULL;
	uint8_t record[MEMBER_SIZE] = { 0 };

	if (!sa_asks(request, TO_JOIN))
		return SA_STATUS(INSUF_COMPS);
	if (port == NO_PORT || !member.state)
		return SA_STATUS(REQ_INVALID);
	if (sa_asks(request, ASKS(MGID)) && mgid_is_ipoib(request->data) &&
	    may_use(request, port, field_get(request->data, MGID_PKEY)))
		granted_hear_ipoib_join(sa, request);
	if (group && !suits(request, group, port))
		return SA_STATUS(REQ_INVALID);
	const struct member *old = group ? g_hash_table_lookup(group->members, &member.guid) : NULL;
	uint16_t status = group ? 0 : design(sa, request, port, record);

	if (status)
		return status;
	if (old && !may_change(request, old))
		return SA_STATUS(REQ_INVALID);
	if (!old && !sa_quota_allows(sa, member.sponsor, QUOTA_GROUPS))
		return SA_STATUS(NO_RESOURCES);
	group = group ?: groups_create(sa, record, member.sponsor);
	if (!group)
		return SA_STATUS(NO_RESOURCES);
	if (old) {
		member.state |= old->state;
		/* A port that joins by itself takes its membership over from a proxy. */
		if (member.sponsor != member.port_guid)
			member.sponsor = old->sponsor;
	}
	answer(request, group, &member);
	groups_put_member(sa, group, &member);
	return 0;
}

uint16_t join_group(struct sa *sa, struct sa_request *request)
{
	uint16_t status = try_join(sa, request);

	if (sa_asks(request, TO_LEAVE) && mgid_is_ipoib(request->data))
		refusals_note(sa, request, status);
	return status;
}

uint16_t leave_group(struct sa *sa, struct sa_request *request)
{
	struct member leaving, member;
	port_id port = identify(sa, request, &leaving);
	struct group *group = groups_find(sa, request->data);

	if (!sa_asks(request, TO_LEAVE))
		return SA_STATUS(INSUF_COMPS);
	const struct member *old = group && port != NO_PORT ?
					   g_hash_table_lookup(group->members, &leaving.guid) :
					   NULL;

	if (!old || !leaving.state || leaving.state & ~old->state || !may_change(request, old) ||
	    !sa_sees_partition(request, group_pkey(group)))
		return SA_STATUS(REQ_INVALID);
	member = *old;
	member.state &= ~leaving.state;
	answer(request, group, &member);
	groups_put_member(sa, group, &member);
	return 0;
}
