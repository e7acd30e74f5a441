#include "sm/sa/groups.h"

#include <infiniband/umad_sm.h>

#include "sm/sa/aliases.h"
#include "sm/sa/capacity.h"
#include "sm/sa/mgid.h"
#include "sm/sa/notices.h"

/* In the ledger, a member is this, under its MGID and GUID. */
enum {
	STORED_GUID = FIELD(GID_SIZE, 0, 64),
	STORED_SPONSOR = FIELD(0, 0, 64),
	STORED_STATE = FIELD(8, 0, 8),
};

enum { STORED_KEY_SIZE = GID_SIZE + 8, STORED_SIZE = 9 };

/* For hosts to join again after a takeover. Linux tries every 16 s at the least. */
#define GRACE SECONDS(60)

struct groups {
	GHashTable *by_mgid;
	uint64_t grace_end; /* NEVER once it is over */
	unsigned rank; /* of the stored groups that are being restored */
};

void member_place(struct member *member, const struct snapshot *snapshot, port_id endpoint)
{
	member->port_guid = snapshot_guid(snapshot, endpoint);
	member->host_guid = snapshot_guid(snapshot, endpoint_host(endpoint));
}

void group_copy_parameters(uint8_t *to, const uint8_t *from, unsigned flags)
{
	static const struct {
		unsigned flag;
		uint32_t field;
	} parameters[] = {
		{ STATED_MTU, MEMBER_MTU },
		{ STATED_RATE, MEMBER_RATE },
		{ STATED_QKEY, MEMBER_QKEY },
		{ STATED_SL, MEMBER_SL },
		{ STATED_TRAFFIC_CLASS, MEMBER_TRAFFIC_CLASS },
		{ STATED_FLOW_LABEL, MEMBER_FLOW_LABEL },
		{ FOUND_HOP_LIMIT, MEMBER_HOP_LIMIT },
	};

	for (size_t at = 0; at < G_N_ELEMENTS(parameters); at++)
		if (flags & parameters[at].flag)
			field_put(to, parameters[at].field, field_get(from, parameters[at].field));
}

const struct sa_field *group_mismatch(const struct group *group, const struct sa_pattern *join)
{
	struct sa_pattern pattern = { join->record,
				      join->components & ~(uint64_t)(ABOUT_MEMBER | ASKS(SCOPE)),
				      false };

	return sa_mismatch(sa_layout(DIALECT_INFINIBAND, SA_MEMBER), &pattern, group->record);
}

unsigned group_obstacle(const struct snapshot *snapshot, const struct group *group, port_id port)
{
	struct capacity most = port_capacity(snapshot->fabric, port);

	if (most.mtu < field_get(group->record, MEMBER_MTU))
		return STATED_MTU;
	return most.mbps < rate_code_mbps(field_get(group->record, MEMBER_RATE)) ? STATED_RATE : 0;
}

struct group *groups_find(const struct sa *sa, const uint8_t *mgid)
{
	return g_hash_table_lookup(sa->groups->by_mgid, mgid);
}

GList *groups_list(const struct sa *sa)
{
	return g_hash_table_get_keys(sa->groups->by_mgid);
}

void groups_store(struct sa *sa, const struct group *group)
{
	uint8_t stored[STORED_GROUP_SIZE] = { 0 };

	memcpy(stored, group->record, MEMBER_SIZE);
	stored[STORED_FOUND] = group->found;
	stored[STORED_UNCLAIMED] = group->unclaimed;
	ledger_put(sa->subnet->ledger, LEDGER_GROUP, stored, GID_SIZE, stored, sizeof(stored));
}

static struct group *add_group(struct sa *sa, const uint8_t *record, lid_t mlid)
{
	struct group *group = g_new0(struct group, 1);

	memcpy(group->record, record, MEMBER_SIZE);
	group->members = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	g_hash_table_add(sa->groups->by_mgid, group);
	sa_count(sa, SA_GROUPS, 1);
	mlids_add(sa, group, mlid);
	return group;
}

struct group *groups_create(struct sa *sa, const uint8_t *record, uint64_t sponsor)
{
	lid_t mlid = mlids_choose(sa, record, sponsor);

	if (!mlid)
		return NULL;
	struct group *group = add_group(sa, record, mlid);

	groups_store(sa, group);
	notices_raise_group(sa, UMAD_SM_MGID_CREATED_TRAP, group->record, group_pkey(group));
	return group;
}

/* Accounts for a member's new state, and leaves the table of members to the caller. */
static void change_state(struct sa *sa, struct group *group, struct member *member, uint8_t state)
{
	uint8_t key[STORED_KEY_SIZE] = { 0 }, value[STORED_SIZE] = { 0 };
	int joined = !!state - !!member->state;

	memcpy(key, group->record, GID_SIZE);
	field_put(key, STORED_GUID, member->guid);
	field_put(value, STORED_SPONSOR, member->sponsor);
	field_put(value, STORED_STATE, state);
	if (state)
		ledger_put(sa->subnet->ledger, LEDGER_MEMBER, key, sizeof(key), value,
			   sizeof(value));
	else
		ledger_delete(sa->subnet->ledger, LEDGER_MEMBER, key, sizeof(key));
	group->full_members += !!(state & JOIN_FULL) - !!(member->state & JOIN_FULL);
	member->state = state;
	sa_quota_change(sa, member->sponsor, QUOTA_GROUPS, joined);
	sa_count(sa, SA_MEMBERS, joined);
	group->guessed = false;
	mlids_mark_changed(sa, group);
}

static void drop_members(struct sa *sa, struct group *group,
			 bool (*stays)(struct sa *, const struct group *, const struct member *))
{
	GHashTableIter walk;
	struct member *member;

	g_hash_table_iter_init(&walk, group->members);
	while (g_hash_table_iter_next(&walk, (void **)&member, NULL)) {
		if (stays && stays(sa, group, member))
			continue;
		change_state(sa, group, member, 0);
		g_hash_table_iter_remove(&walk);
	}
}

static void free_group(void *object)
{
	struct group *group = object;

	g_hash_table_destroy(group->members);
	g_free(group);
}

/* After a change of what keeps a group. Returns false if nothing does, and it has gone. */
static bool settle(struct sa *sa, struct group *group)
{
	bool wanted = group->granted || group->full_members;

	if (wanted && group->unclaimed) {
		group->unclaimed = false;
		groups_store(sa, group);
	}
	if (wanted || (group->unclaimed && sa->groups->grace_end != NEVER)) {
		mlids_charge(sa, group);
		return true;
	}
	drop_members(sa, group, NULL);
	ledger_delete(sa->subnet->ledger, LEDGER_GROUP, group->record, GID_SIZE);
	notices_raise_group(sa, UMAD_SM_MGID_DESTROYED_TRAP, group->record, group_pkey(group));
	mlids_remove(sa, group);
	g_hash_table_remove(sa->groups->by_mgid, group);
	sa_count(sa, SA_GROUPS, -1);
	return false;
}

static void put_member(struct sa *sa, struct group *group, const struct member *wanted)
{
	struct member *member = g_hash_table_lookup(group->members, &wanted->guid);

	if (!member) {
		member = g_memdup2(wanted, sizeof(*wanted));
		member->state = 0;
		g_hash_table_add(group->members, member);
	}
	bool new_sponsor = wanted->state && member->sponsor != wanted->sponsor;

	if (new_sponsor) {
		sa_quota_change(sa, member->sponsor, QUOTA_GROUPS, -1);
		sa_quota_change(sa, wanted->sponsor, QUOTA_GROUPS, 1);
		member->sponsor = wanted->sponsor;
	}
	if (new_sponsor || member->state != wanted->state)
		change_state(sa, group, member, wanted->state);
	if (!member->state)
		g_hash_table_remove(group->members, member);
}

void groups_put_member(struct sa *sa, struct group *group, const struct member *member)
{
	put_member(sa, group, member);
	settle(sa, group);
}

void groups_drop_guid(struct sa *sa, uint64_t guid)
{
	g_autoptr(GList) all = groups_list(sa);

	for (GList *item = all; item; item = item->next) {
		struct group *group = item->data;

		if (g_hash_table_contains(group->members, &guid))
			groups_put_member(sa, group, &(struct member){ .guid = guid });
	}
}

static bool still_belongs(struct sa *sa, const struct group *group, const struct member *member)
{
	port_id port = aliases_find_port(sa, sa->snapshot, member->guid);

	return port != NO_PORT && snapshot_guid(sa->snapshot, port) == member->port_guid &&
	       snapshot_guid(sa->snapshot, endpoint_host(port)) == member->host_guid &&
	       grants_membership(sa->snapshot->grants, port, group_pkey(group));
}

void groups_review_members(struct sa *sa, const GArray *guids)
{
	g_autoptr(GList) all = guids->len ? groups_list(sa) : NULL;

	for (GList *item = all; item; item = item->next) {
		struct group *group = item->data;
		unsigned before = g_hash_table_size(group->members);

		for (unsigned at = 0; at < guids->len; at++) {
			const struct member *member = g_hash_table_lookup(
				group->members, &g_array_index(guids, uint64_t, at));

			if (member && !still_belongs(sa, group, member))
				put_member(sa, group, &(struct member){ .guid = member->guid });
		}
		if (g_hash_table_size(group->members) != before)
			settle(sa, group);
	}
}

/* Members go on using the MLID that they were given, so only a group without any can move. */
static void move_into_table(struct sa *sa, struct group *group)
{
	if (group_mlid(group) - MLID_FIRST < sa->snapshot->mlid_count ||
	    g_hash_table_size(group->members) || !mlids_free(sa))
		return;
	mlids_remove(sa, group);
	mlids_add(sa, group, mlids_choose(sa, group->record, 0));
	groups_store(sa, group);
}

void groups_review(struct sa *sa)
{
	g_autoptr(GList) all = groups_list(sa);

	for (GList *item = all; item; item = item->next) {
		drop_members(sa, item->data, still_belongs);
		if (!settle(sa, item->data))
			item->data = NULL;
	}
	for (GList *item = all; item; item = item->next)
		if (item->data && ((struct group *)item->data)->granted)
			move_into_table(sa, item->data);
}

void groups_end_grace(struct sa *sa)
{
	g_autoptr(GList) all = groups_list(sa);

	sa->groups->grace_end = NEVER;
	for (GList *item = all; item; item = item->next) {
		((struct group *)item->data)->guessed = false;
		settle(sa, item->data);
	}
}

uint64_t groups_expire(struct sa *sa)
{
	if (sa->now >= sa->groups->grace_end)
		groups_end_grace(sa);
	return sa->groups->grace_end;
}

bool group_read_stored(const struct ledger_record *record, uint8_t *stored)
{
	if (record->key_size != GID_SIZE || record->value_size < MEMBER_SIZE ||
	    record->key[0] != GID_MULTICAST || memcmp(record->key, record->value, GID_SIZE) != 0)
		return false;
	memset(stored, 0, STORED_GROUP_SIZE);
	memcpy(stored, record->value, MIN(record->value_size, STORED_GROUP_SIZE));
	return true;
}

/* Where two want one MLID, what was last seen on the fabric wins, and then a broadcast group. */
enum { RANK_PLAIN = 1, RANK_OURS = 2, RANKS = 4 };

static bool restore_group(struct sa *sa, const struct ledger_record *record)
{
	uint8_t stored[STORED_GROUP_SIZE];

	if (!group_read_stored(record, stored))
		return false;
	bool unclaimed = stored[STORED_UNCLAIMED], broadcast = mgid_is_broadcast(stored);
	lid_t mlid = field_get(stored, MEMBER_MLID);

	if (sa->groups->rank != (broadcast ? 0U : RANK_PLAIN) + (unclaimed ? 0U : RANK_OURS))
		return true;
	if (!mlids_may_keep(sa, stored) ||
	    (unclaimed && mlid - MLID_FIRST >= sa->snapshot->mlid_count))
		mlid = broadcast ? mlids_choose(sa, stored, 0) : 0;
	if (!mlid)
		return false;
	struct group *group = add_group(sa, stored, mlid);

	group->found = stored[STORED_FOUND];
	group->unclaimed = unclaimed;
	if (memcmp(group->record, stored, MEMBER_SIZE) != 0)
		groups_store(sa, group);
	return true;
}

static bool restore_member(struct sa *sa, const struct ledger_record *record)
{
	if (record->key_size != STORED_KEY_SIZE || record->value_size < STORED_SIZE)
		return false;
	struct group *group = groups_find(sa, record->key);
	struct member member = { .guid = field_get(record->key, STORED_GUID),
				 .sponsor = field_get(record->value, STORED_SPONSOR),
				 .state = field_get(record->value, STORED_STATE) };
	port_id port = aliases_find_port(sa, sa->snapshot, member.guid);

	if (!group || port == NO_PORT || !member.state ||
	    member.state > field_max(MEMBER_JOIN_STATE))
		return false;
	member_place(&member, sa->snapshot, port);
	put_member(sa, group, &member);
	return true;
}

void groups_start(struct sa *sa)
{
	sa->groups = g_new0(struct groups, 1);
	sa->groups->by_mgid = mgid_set_new(free_group);
	sa->groups->grace_end = sa->now + GRACE;
	mlids_start(sa);
	for (; sa->groups->rank < RANKS; sa->groups->rank++)
		sa_restore(sa, LEDGER_GROUP, restore_group);
	sa_restore(sa, LEDGER_MEMBER, restore_member);
}

void groups_stop(struct sa *sa)
{
	mlids_stop(sa);
	g_hash_table_destroy(sa->groups->by_mgid);
	g_clear_pointer(&sa->groups, g_free);
}
