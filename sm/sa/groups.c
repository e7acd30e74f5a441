#include "sm/sa/groups.h"

#include <arpa/inet.h>
#include <infiniband/umad_sm.h>

#include "sm/core/journal.h"
#include "sm/sa/aliases.h"
#include "sm/sa/notices.h"

/* In the ledger, a group is its record under its MGID. A member is this, under MGID and GUID. */
enum {
	STORED_GUID = FIELD(GID_SIZE, 0, 64),
	STORED_SPONSOR = FIELD(0, 0, 64),
	STORED_STATE = FIELD(8, 0, 8),
};

enum { STORED_KEY_SIZE = GID_SIZE + 8, STORED_SIZE = 9 };

#define NO_MLIDS "mlids_exhausted"

struct mlid {
	GQueue groups;
	struct mlid_members *exported;
	bool changed;
};

struct groups {
	GHashTable *by_mgid;
	GArray *mlids; /* from MLID_FIRST */
	unsigned first_free; /* none below it is */
	bool changed, exhausted;
};

static struct mlid *mlid_at(const struct groups *groups, unsigned index)
{
	return &g_array_index(groups->mlids, struct mlid, index);
}

static void mark_changed(struct sa *sa, const struct group *group)
{
	mlid_at(sa->groups, group_mlid(group) - MLID_FIRST)->changed = sa->groups->changed = true;
}

struct group *groups_find(const struct sa *sa, const uint8_t *mgid)
{
	return g_hash_table_lookup(sa->groups->by_mgid, mgid);
}

lid_t groups_mlid_end(const struct sa *sa)
{
	return MLID_FIRST + sa->groups->mlids->len;
}

struct group *groups_at_mlid(const struct sa *sa, lid_t mlid)
{
	return mlid >= MLID_FIRST && mlid < groups_mlid_end(sa) ?
		       g_queue_peek_head(&mlid_at(sa->groups, mlid - MLID_FIRST)->groups) :
		       NULL;
}

/* IPv6 makes one of these for each address: ff1S:601b:PKEY::1:ffXX:XXXX. */
static bool is_solicited_node(const uint8_t *mgid)
{
	static const uint8_t middle[] = { 0, 0, 0, 0, 0, 1, 0xff };

	return mgid[2] == 0x60 && mgid[3] == 0x1b && memcmp(mgid + 6, middle, sizeof(middle)) == 0;
}

static bool may_share(const uint8_t *record, const struct group *other)
{
	return is_solicited_node(record) && memcmp(record, other->record, GID_SIZE - 3) == 0 &&
	       field_get(record, MEMBER_PKEY) == group_pkey(other);
}

/* 0 if none is left. */
static lid_t choose_mlid(struct sa *sa, const uint8_t *record)
{
	struct groups *groups = sa->groups;

	if (sa->snapshot->policy->sa.share_solicited_node_mlids && is_solicited_node(record))
		for (lid_t mlid = MLID_FIRST; mlid < groups_mlid_end(sa); mlid++)
			if (groups_at_mlid(sa, mlid) && may_share(record, groups_at_mlid(sa, mlid)))
				return mlid;
	while (groups_at_mlid(sa, MLID_FIRST + groups->first_free))
		groups->first_free++;
	return groups->first_free < sa->snapshot->mlid_count ? MLID_FIRST + groups->first_free : 0;
}

static void store_group(struct sa *sa, const struct group *group)
{
	ledger_put(sa->subnet->ledger, LEDGER_GROUP, group->record, GID_SIZE, group->record,
		   MEMBER_SIZE);
}

static struct group *add_group(struct sa *sa, const uint8_t *record, lid_t mlid)
{
	struct groups *groups = sa->groups;
	struct group *group = g_new0(struct group, 1);

	memcpy(group->record, record, MEMBER_SIZE);
	field_put(group->record, MEMBER_MLID, mlid);
	group->members = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	group->link.data = group;
	if (mlid >= groups_mlid_end(sa))
		g_array_set_size(groups->mlids, mlid - MLID_FIRST + 1);
	sa_count(sa, SA_MLIDS, !groups_at_mlid(sa, mlid));
	sa_count(sa, SA_GROUPS, 1);
	g_queue_push_tail_link(&mlid_at(groups, mlid - MLID_FIRST)->groups, &group->link);
	g_hash_table_add(groups->by_mgid, group);
	mark_changed(sa, group);
	return group;
}

struct group *groups_create(struct sa *sa, const uint8_t *record)
{
	lid_t mlid = choose_mlid(sa, record);
	char name[INET6_ADDRSTRLEN];

	if (!mlid) {
		sa->groups->exhausted = true;
		journal_open_problem(
			sa->subnet->journal, SEVERITY_WARNING, NO_MLIDS, "",
			"multicast group %s was refused: the smallest switch table holds "
			"%u MLIDs, and all are in use; `maism query group` lists them",
			inet_ntop(AF_INET6, record, name, sizeof(name)), sa->snapshot->mlid_count);
		return NULL;
	}
	struct group *group = add_group(sa, record, mlid);

	store_group(sa, group);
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
	mark_changed(sa, group);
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

static void end_if_unused(struct sa *sa, struct group *group)
{
	struct groups *groups = sa->groups;
	unsigned index = group_mlid(group) - MLID_FIRST;

	if (group->granted || group->full_members)
		return;
	drop_members(sa, group, NULL);
	ledger_delete(sa->subnet->ledger, LEDGER_GROUP, group->record, GID_SIZE);
	notices_raise_group(sa, UMAD_SM_MGID_DESTROYED_TRAP, group->record, group_pkey(group));
	mark_changed(sa, group);
	g_queue_unlink(&mlid_at(groups, index)->groups, &group->link);
	g_hash_table_remove(groups->by_mgid, group);
	sa_count(sa, SA_GROUPS, -1);
	if (groups_at_mlid(sa, MLID_FIRST + index))
		return;
	sa_count(sa, SA_MLIDS, -1);
	groups->first_free = MIN(groups->first_free, index);
	if (groups->exhausted)
		journal_close_problem(sa->subnet->journal, NO_MLIDS, NULL);
	groups->exhausted = false;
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
	end_if_unused(sa, group);
}

void groups_drop_guid(struct sa *sa, uint64_t guid)
{
	g_autoptr(GList) all = g_hash_table_get_keys(sa->groups->by_mgid);

	for (GList *item = all; item; item = item->next) {
		struct group *group = item->data;

		if (g_hash_table_contains(group->members, &guid))
			groups_put_member(sa, group, &(struct member){ .guid = guid });
	}
}

static void grant(struct sa *sa, const struct granted_group *granted)
{
	struct group *group = groups_find(sa, granted->mgid);
	uint8_t record[MEMBER_SIZE] = { 0 };

	memcpy(record, granted->mgid, GID_SIZE);
	field_put(record, MEMBER_QKEY, granted->qkey);
	field_put(record, MEMBER_TRAFFIC_CLASS, granted->traffic_class);
	field_put(record, MEMBER_PKEY, granted->pkey);
	field_put(record, MEMBER_SL, granted->sl);
	field_put(record, MEMBER_FLOW_LABEL, granted->flow_label);
	field_put(record, MEMBER_SCOPE, granted->scope);
	sa_put_exactly(record, MEMBER_MTU, granted->mtu);
	sa_put_exactly(record, MEMBER_RATE, granted->rate);
	sa_put_exactly(record, MEMBER_LIFETIME, sa->snapshot->policy->subnet.timeout);
	if (group) {
		field_put(record, MEMBER_MLID, group_mlid(group));
		memcpy(group->record, record, MEMBER_SIZE);
		store_group(sa, group);
	} else {
		group = groups_create(sa, record);
	}
	if (group)
		group->granted = true;
}

static bool still_belongs(struct sa *sa, const struct group *group, const struct member *member)
{
	port_id port = aliases_find_port(sa, sa->snapshot, member->guid);

	return port != NO_PORT && sa->snapshot->fabric->ports[port].guid == member->port_guid &&
	       grants_membership(sa->snapshot->grants, port, group_pkey(group));
}

void groups_review(struct sa *sa)
{
	g_autoptr(GList) all = g_hash_table_get_keys(sa->groups->by_mgid);
	unsigned count;
	const struct granted_group *granted = grants_groups(sa->snapshot->grants, &count);

	for (GList *item = all; item; item = item->next)
		((struct group *)item->data)->granted = false;
	for (unsigned at = 0; at < count; at++)
		grant(sa, &granted[at]);
	for (GList *item = all; item; item = item->next) {
		drop_members(sa, item->data, still_belongs);
		end_if_unused(sa, item->data);
	}
}

static bool restore_group(struct sa *sa, const struct ledger_record *record)
{
	if (record->key_size != GID_SIZE || record->value_size < MEMBER_SIZE ||
	    record->key[0] != GID_MULTICAST || memcmp(record->key, record->value, GID_SIZE) != 0)
		return false;
	lid_t mlid = field_get(record->value, MEMBER_MLID);
	const struct group *other = groups_at_mlid(sa, mlid);

	if (mlid - MLID_FIRST >= MLID_COUNT || (other && !may_share(record->value, other)))
		return false;
	add_group(sa, record->value, mlid);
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
	member.port_guid = sa->snapshot->fabric->ports[port].guid;
	put_member(sa, group, &member);
	return true;
}

static guint hash_mgid(gconstpointer mgid)
{
	return sa_hash_bytes(mgid, GID_SIZE);
}

static gboolean same_mgid(gconstpointer a, gconstpointer b)
{
	return memcmp(a, b, GID_SIZE) == 0;
}

void groups_start(struct sa *sa)
{
	sa->groups = g_new0(struct groups, 1);
	sa->groups->by_mgid = g_hash_table_new_full(hash_mgid, same_mgid, free_group, NULL);
	sa->groups->mlids = g_array_new(false, true, sizeof(struct mlid));
	sa->groups->changed = true;
	sa_restore(sa, LEDGER_GROUP, restore_group);
	sa_restore(sa, LEDGER_MEMBER, restore_member);
	groups_review(sa);
}

void groups_stop(struct sa *sa)
{
	for (unsigned index = 0; index < sa->groups->mlids->len; index++)
		shared_release(mlid_at(sa->groups, index)->exported);
	if (sa->groups->exhausted)
		journal_close_problem(sa->subnet->journal, NO_MLIDS, NULL);
	g_array_free(sa->groups->mlids, true);
	g_hash_table_destroy(sa->groups->by_mgid);
	g_clear_pointer(&sa->groups, g_free);
}

bool groups_changed(const struct sa *sa)
{
	return sa->groups->changed;
}

static struct mlid_members *gather(const struct mlid *mlid)
{
	size_t count = 0;

	for (const GList *item = mlid->groups.head; item; item = item->next)
		count += g_hash_table_size(((struct group *)item->data)->members);
	struct mlid_members *all = g_malloc0(sizeof(*all) + count * sizeof(struct mlid_member));

	shared_init(all, g_free);
	for (const GList *item = mlid->groups.head; item; item = item->next) {
		GHashTableIter walk;
		const struct member *member;

		g_hash_table_iter_init(&walk, ((struct group *)item->data)->members);
		while (g_hash_table_iter_next(&walk, (void **)&member, NULL))
			all->members[all->count++] =
				(struct mlid_member){ member->port_guid,
						      member->state & JOIN_RECEIVES };
	}
	return all;
}

void groups_export(struct sa *sa, struct membership *membership)
{
	struct groups *groups = sa->groups;

	membership->mlids = g_new0(const struct mlid_members *, groups->mlids->len);
	for (unsigned index = 0; index < groups->mlids->len; index++) {
		struct mlid *mlid = mlid_at(groups, index);

		if (mlid->changed) {
			shared_release(mlid->exported);
			mlid->exported = mlid->groups.length ? gather(mlid) : NULL;
			mlid->changed = false;
		}
		membership->mlids[index] = shared_hold(mlid->exported);
		if (mlid->exported)
			membership->mlid_count = index + 1;
	}
	groups->changed = false;
}
