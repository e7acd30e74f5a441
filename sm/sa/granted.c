#include "sm/sa/granted.h"

#include "sm/core/journal.h"
#include "sm/sa/mgid.h"

enum {
	/* Linux's join names all of these. */
	IPOIB_PARAMETERS = ASKS(QKEY) | ASKS(MTU_SEL) | ASKS(MTU) | ASKS(RATE_SEL) | ASKS(RATE) |
			   ASKS(SL) | ASKS(TCLASS) | ASKS(FLOW_LABEL) | ASKS(HOP_LIMIT),
};

#define PRIVILEGED_QKEY 0x80000000

static struct group *broadcast_of(const struct sa *sa, const uint8_t *mgid)
{
	uint8_t broadcast[GID_SIZE];

	mgid_of_broadcast(mgid, broadcast);
	return mgid_is_ipoib(mgid) ? groups_find(sa, broadcast) : NULL;
}

static const struct granted_group *find_grant(const struct sa *sa, const uint8_t *mgid)
{
	unsigned count;
	const struct granted_group *granted = grants_groups(sa->snapshot->grants, &count);

	for (unsigned at = 0; at < count; at++)
		if (memcmp(granted[at].mgid, mgid, GID_SIZE) == 0)
			return &granted[at];
	return NULL;
}

bool granted_includes(const struct sa *sa, const uint8_t *mgid)
{
	return find_grant(sa, mgid);
}

/* `old` is the group as it is now, or NULL. */
static void design(const struct sa *sa, const struct granted_group *granted,
		   const struct group *old, uint8_t *record)
{
	const struct policy *policy = sa->snapshot->policy;
	const uint8_t *mgid = old ? old->record : granted->mgid;
	const struct group *sources[] = { broadcast_of(sa, mgid), old };

	memset(record, 0, MEMBER_SIZE);
	memcpy(record, mgid, GID_SIZE);
	field_put(record, MEMBER_MLID, old ? group_mlid(old) : 0);
	field_put(record, MEMBER_QKEY, granted->qkey);
	field_put(record, MEMBER_TRAFFIC_CLASS, granted->traffic_class);
	field_put(record, MEMBER_PKEY, granted->pkey);
	field_put(record, MEMBER_SL, granted->sl);
	field_put(record, MEMBER_FLOW_LABEL, granted->flow_label);
	field_put(record, MEMBER_SCOPE, field_get(mgid, MGID_SCOPE));
	sa_put_exactly(record, MEMBER_MTU, granted->mtu);
	sa_put_exactly(record, MEMBER_RATE, granted->rate);
	sa_put_exactly(record, MEMBER_LIFETIME, policy->subnet.timeout);
	for (size_t at = 0; at < G_N_ELEMENTS(sources); at++)
		if (sources[at])
			group_copy_parameters(record, sources[at]->record,
					      sources[at]->found & ~granted->stated);
	if (!(granted->stated & STATED_MTU))
		field_put(record, MEMBER_MTU,
			  MIN(field_get(record, MEMBER_MTU), policy->subnet.mtu_cap));
}

static void update(struct sa *sa, const struct granted_group *granted, struct group *group)
{
	uint8_t record[MEMBER_SIZE];

	design(sa, granted, group, record);
	memcpy(group->record, record, MEMBER_SIZE);
	group->granted = true;
	/* What the policy has once stated returns to the default with it. */
	group->found &= ~granted->stated;
	groups_store(sa, group);
}

/* The group of a grant, or in another scope the broadcast group that was found there; or NULL. */
static struct group *group_in_scope(const struct sa *sa, const struct granted_group *granted,
				    unsigned scope)
{
	uint8_t mgid[GID_SIZE];

	if (scope == granted->scope)
		return groups_find(sa, granted->mgid);
	if (granted->stated & STATED_SCOPE)
		return NULL;
	memcpy(mgid, granted->mgid, GID_SIZE);
	field_put(mgid, MGID_SCOPE, scope);
	struct group *group = groups_find(sa, mgid);

	return group && group->found & STATED_SCOPE && !find_grant(sa, mgid) ? group : NULL;
}

/* Returns whether the grant has a group. */
static bool update_all(struct sa *sa, const struct granted_group *granted)
{
	bool exists = false;

	for (unsigned scope = 0; scope <= field_max(MGID_SCOPE); scope++) {
		struct group *group = group_in_scope(sa, granted, scope);

		if (group)
			update(sa, granted, group);
		exists |= !!group;
	}
	return exists;
}

/* Returns false if the grant is left without a group. */
static bool provide(struct sa *sa, const struct granted_group *granted, bool at_start)
{
	uint8_t record[MEMBER_SIZE];

	if (update_all(sa, granted))
		return true;
	design(sa, granted, NULL, record);
	struct group *group = groups_create(sa, record, 0);

	if (group) {
		group->granted = true;
		group->guessed = at_start && granted->broadcast;
	}
	return group;
}

/* Makes the groups that are missing, broadcast groups first. Returns the first that is left. */
static const struct granted_group *provide_all(struct sa *sa, bool at_start)
{
	unsigned count;
	const struct granted_group *granted = grants_groups(sa->snapshot->grants, &count);
	const struct granted_group *first = NULL;

	sa->waiting_groups = 0;
	for (int broadcast = true; broadcast >= false; broadcast--)
		for (const struct granted_group *next = granted; next < granted + count; next++)
			if (next->broadcast == broadcast && !provide(sa, next, at_start)) {
				first = first ?: next;
				sa->waiting_groups++;
			}
	return first;
}

static void fill(struct sa *sa, bool at_start)
{
	const struct granted_group *first = provide_all(sa, at_start);

	if (first) {
		groups_end_grace(sa);
		first = provide_all(sa, false);
	}
	if (!first) {
		journal_close_problem(sa->subnet->journal, NO_MLIDS, "policy");
		return;
	}
	journal_open_problem(
		sa->subnet->journal, SEVERITY_ERROR, NO_MLIDS, "policy",
		"there is no MLID for %s of the policy, such as %s in partition %s: the smallest "
		"switch table holds %u, and all are in use. The next that come free go to these. "
		"Declare fewer groups, or stop the programs whose groups are not needed; `maism "
		"query group` lists them",
		counted(sa->waiting_groups, "multicast group", "multicast groups").text,
		mgid_name(first->mgid).text,
		grants_partition_name(sa->snapshot->grants, first->pkey), sa->snapshot->mlid_count);
}

static void review(struct sa *sa, bool at_start)
{
	g_autoptr(GList) all = groups_list(sa);
	unsigned count;
	const struct granted_group *granted = grants_groups(sa->snapshot->grants, &count);

	for (GList *item = all; item; item = item->next)
		((struct group *)item->data)->granted = false;
	for (unsigned at = 0; at < count; at++)
		update_all(sa, &granted[at]);
	for (GList *item = all; item && at_start; item = item->next) {
		const struct group *group = item->data;

		if (group->unclaimed && !group->granted && mgid_is_broadcast(group->record))
			journal_event(
				sa->subnet->journal, SEVERITY_WARNING, "group_not_declared",
				"the last manager had the broadcast group %s, and the policy "
				"does not, so it lasts only while it has members. To keep it, "
				"give its partition `ipoib: true`",
				mgid_name(group->record).text);
	}
	groups_review(sa);
	fill(sa, at_start);
}

void granted_start(struct sa *sa)
{
	review(sa, true);
}

void granted_review(struct sa *sa)
{
	review(sa, false);
}

uint64_t granted_step(struct sa *sa)
{
	if (sa->waiting_groups && mlids_free(sa))
		fill(sa, false);
	return NEVER;
}

/* One host's word must not shut another out, nor make the group worse than the default. */
static bool is_harmless(const struct sa *sa, const struct group *guess, const struct group *heard)
{
	const struct fabric *fabric = sa->snapshot->fabric;

	if (field_get(heard->record, MEMBER_QKEY) & PRIVILEGED_QKEY ||
	    !mtu_bytes(field_get(heard->record, MEMBER_MTU)) ||
	    field_get(heard->record, MEMBER_MTU) < field_get(guess->record, MEMBER_MTU) ||
	    rate_code_mbps(field_get(heard->record, MEMBER_RATE)) <
		    rate_code_mbps(field_get(guess->record, MEMBER_RATE)))
		return false;
	for (port_id port = 0; port < fabric->port_count; port++)
		if (node_of(fabric, port)->type != NODE_SWITCH &&
		    snapshot_find_guid(sa->snapshot, fabric->ports[port].guid) == port &&
		    grants_membership(sa->snapshot->grants, port, group_pkey(guess)) &&
		    group_obstacle(sa->snapshot, heard, port))
			return false;
	return true;
}

/* Nobody has joined it, so the host has these parameters from an earlier manager. */
static void learn(struct sa *sa, struct group *broadcast, const struct sa_request *request)
{
	const struct granted_group *granted = find_grant(sa, broadcast->record);
	struct group heard = *broadcast;

	broadcast->guessed = false;
	group_copy_parameters(heard.record, request->data, ALL_PARAMETERS & ~granted->stated);
	if (memcmp(heard.record, broadcast->record, MEMBER_SIZE) == 0 ||
	    !is_harmless(sa, broadcast, &heard))
		return;
	memcpy(broadcast->record, heard.record, MEMBER_SIZE);
	broadcast->found = ALL_PARAMETERS;
	fill(sa, false);
	journal_event(sa->subnet->journal, SEVERITY_INFO, "groups_found",
		      "broadcast group %s keeps the parameters that %s had from the last manager",
		      mgid_name(broadcast->record).text,
		      endpoint_name(sa->snapshot->fabric, request->from).text);
}

void granted_hear_ipoib_join(struct sa *sa, const struct sa_request *request)
{
	struct group *broadcast = broadcast_of(sa, request->data);
	struct group *group = groups_find(sa, request->data);
	struct sa_pattern parameters = { request->data, IPOIB_PARAMETERS, false };

	if (!broadcast || !sa_asks(request, IPOIB_PARAMETERS))
		return;
	if (broadcast->guessed && broadcast->granted)
		learn(sa, broadcast, request);
	if (!group || group->granted || group_pkey(group) != group_pkey(broadcast) ||
	    !group_mismatch(group, &parameters) || group_mismatch(broadcast, &parameters))
		return;
	group_copy_parameters(group->record, broadcast->record, ALL_PARAMETERS);
	groups_store(sa, group);
}
