#include "sm/sa/mlids.h"

#include "sm/core/journal.h"
#include "sm/sa/groups.h"
#include "sm/sa/mgid.h"

enum { HELD_PER_FREE = 3 };

struct mlid {
	GQueue groups;
	uint64_t keeper,
		host; /* the GUIDs of a full member, and of the node that is charged; or 0 */
	struct mlid_members *exported;
	bool changed;
};

struct mlids {
	GArray *all; /* from MLID_FIRST */
	unsigned first_free; /* none below it is */
	unsigned beyond, reported_beyond; /* in use, though the smallest table lacks them */
	uint64_t refused_host;
	bool changed;
};

static struct mlid *mlid_at(const struct sa *sa, lid_t mlid)
{
	return &g_array_index(sa->mlids->all, struct mlid, mlid - MLID_FIRST);
}

lid_t mlids_end(const struct sa *sa)
{
	return MLID_FIRST + sa->mlids->all->len;
}

struct group *groups_at_mlid(const struct sa *sa, lid_t mlid)
{
	return mlid >= MLID_FIRST && mlid < mlids_end(sa) ?
		       g_queue_peek_head(&mlid_at(sa, mlid)->groups) :
		       NULL;
}

unsigned mlids_free(const struct sa *sa)
{
	return sa->snapshot->mlid_count - (sa->counts[SA_MLIDS] - sa->mlids->beyond);
}

/* The ports of one adapter have one share, and each virtual port has its own. */
static uint64_t host_of(const struct sa *sa, uint64_t port_guid)
{
	port_id port = snapshot_find_guid(sa->snapshot, port_guid);

	return port == NO_PORT || is_vport(port) ? port_guid :
						   node_of(sa->snapshot->fabric, port)->guid;
}

static bool may_take(const struct sa *sa, uint64_t host)
{
	return mlids_free(sa) > sa->waiting_groups &&
	       sa_quota_used(sa, host, QUOTA_MLIDS) <=
		       HELD_PER_FREE * (mlids_free(sa) - sa->waiting_groups - 1);
}

bool mlids_are_short(const struct sa *sa)
{
	return sa->mlids->refused_host && !may_take(sa, sa->mlids->refused_host);
}

static void refuse(struct sa *sa, const uint8_t *mgid, uint64_t sponsor)
{
	sa->mlids->refused_host = host_of(sa, sponsor);
	sa_count(sa, SA_OVER_LIMIT, 1);
	journal_open_problem(
		sa->subnet->journal, SEVERITY_WARNING, NO_MLIDS, "",
		"multicast group %s was refused to %s: the smallest switch table holds %u MLIDs, "
		"%u are free, and that host has %u. Stop the programs whose groups are not "
		"needed; `maism query member --trusted` lists them",
		mgid_name(mgid).text,
		endpoint_name(sa->snapshot->fabric, snapshot_find_guid(sa->snapshot, sponsor)).text,
		sa->snapshot->mlid_count, mlids_free(sa),
		sa_quota_used(sa, sa->mlids->refused_host, QUOTA_MLIDS));
}

static bool may_share(const uint8_t *record, const struct group *other)
{
	return mgid_is_solicited_node(record) && memcmp(record, other->record, GID_SIZE - 3) == 0 &&
	       field_get(record, MEMBER_PKEY) == group_pkey(other);
}

lid_t mlids_choose(struct sa *sa, const uint8_t *record, uint64_t sponsor)
{
	if (sa->snapshot->policy->sa.share_solicited_node_mlids && mgid_is_solicited_node(record))
		for (lid_t mlid = MLID_FIRST; mlid < mlids_end(sa); mlid++)
			if (groups_at_mlid(sa, mlid) && may_share(record, groups_at_mlid(sa, mlid)))
				return mlid;
	if (sponsor && !may_take(sa, host_of(sa, sponsor))) {
		refuse(sa, record, sponsor);
		return 0;
	}
	while (groups_at_mlid(sa, MLID_FIRST + sa->mlids->first_free))
		sa->mlids->first_free++;
	return mlids_free(sa) ? MLID_FIRST + sa->mlids->first_free : 0;
}

bool mlids_may_keep(const struct sa *sa, const uint8_t *record)
{
	lid_t mlid = field_get(record, MEMBER_MLID);
	const struct group *other = groups_at_mlid(sa, mlid);

	return mlid - MLID_FIRST < MLID_COUNT && (!other || may_share(record, other));
}

void mlids_mark_changed(struct sa *sa, const struct group *group)
{
	mlid_at(sa, group_mlid(group))->changed = sa->mlids->changed = true;
}

static void count_mlid(struct sa *sa, lid_t mlid, int change)
{
	sa_count(sa, SA_MLIDS, change);
	if (mlid - MLID_FIRST >= sa->snapshot->mlid_count)
		sa->mlids->beyond += change;
}

void mlids_add(struct sa *sa, struct group *group, lid_t mlid)
{
	field_put(group->record, MEMBER_MLID, mlid);
	if (mlid >= mlids_end(sa))
		g_array_set_size(sa->mlids->all, mlid - MLID_FIRST + 1);
	count_mlid(sa, mlid, !groups_at_mlid(sa, mlid));
	group->link.data = group;
	g_queue_push_tail_link(&mlid_at(sa, mlid)->groups, &group->link);
	mlids_mark_changed(sa, group);
}

void mlids_remove(struct sa *sa, struct group *group)
{
	lid_t mlid = group_mlid(group);

	g_queue_unlink(&mlid_at(sa, mlid)->groups, &group->link);
	mlids_mark_changed(sa, group);
	mlids_charge(sa, group);
	if (groups_at_mlid(sa, mlid))
		return;
	count_mlid(sa, mlid, -1);
	sa->mlids->first_free = MIN(sa->mlids->first_free, mlid - MLID_FIRST);
}

static gboolean is_full_member(void *guid G_GNUC_UNUSED, void *member, void *unused G_GNUC_UNUSED)
{
	return ((struct member *)member)->state & JOIN_FULL;
}

/* The one who made the group pays for as long as it stays, and then any other. */
static const struct member *find_keeper(const struct group *group, uint64_t last)
{
	if (!group || group->granted)
		return NULL;
	const struct member *member = g_hash_table_lookup(group->members, &last);

	return member && member->state & JOIN_FULL ?
		       member :
		       g_hash_table_find(group->members, is_full_member, NULL);
}

void mlids_charge(struct sa *sa, const struct group *group)
{
	struct mlid *mlid = mlid_at(sa, group_mlid(group));
	const struct member *keeper = find_keeper(g_queue_peek_head(&mlid->groups), mlid->keeper);
	uint64_t host = keeper ? host_of(sa, keeper->sponsor) : 0;

	mlid->keeper = keeper ? keeper->guid : 0;
	if (host == mlid->host)
		return;
	if (mlid->host)
		sa_quota_change(sa, mlid->host, QUOTA_MLIDS, -1);
	if (host)
		sa_quota_change(sa, host, QUOTA_MLIDS, 1);
	mlid->host = host;
}

void mlids_review(struct sa *sa)
{
	sa->mlids->beyond = 0;
	for (lid_t mlid = MLID_FIRST + sa->snapshot->mlid_count; mlid < mlids_end(sa); mlid++)
		sa->mlids->beyond += !!groups_at_mlid(sa, mlid);
}

void mlids_report(struct sa *sa)
{
	struct mlids *mlids = sa->mlids;

	if (mlids->refused_host && !mlids_are_short(sa)) {
		mlids->refused_host = 0;
		journal_close_problem(sa->subnet->journal, NO_MLIDS, "");
	}
	if (mlids->beyond == mlids->reported_beyond)
		return;
	mlids->reported_beyond = mlids->beyond;
	if (!mlids->beyond)
		journal_close_problem(sa->subnet->journal, NO_MLIDS, "table");
	else
		journal_open_problem(
			sa->subnet->journal, SEVERITY_WARNING, NO_MLIDS, "table",
			"a switch's table holds only %u MLIDs, so it does not forward %s. Replace "
			"it "
			"(`maism query switch` shows the sizes), or have the members of those "
			"groups "
			"leave and join again",
			sa->snapshot->mlid_count,
			counted(mlids->beyond, "that is in use", "that are in use").text);
}

void mlids_start(struct sa *sa)
{
	sa->mlids = g_new0(struct mlids, 1);
	sa->mlids->all = g_array_new(false, true, sizeof(struct mlid));
	sa->mlids->changed = true;
}

void mlids_stop(struct sa *sa)
{
	for (lid_t mlid = MLID_FIRST; mlid < mlids_end(sa); mlid++)
		shared_release(mlid_at(sa, mlid)->exported);
	journal_close_problem(sa->subnet->journal, NO_MLIDS, NULL);
	g_array_free(sa->mlids->all, true);
	g_clear_pointer(&sa->mlids, g_free);
}

bool mlids_changed(const struct sa *sa)
{
	return sa->mlids->changed;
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
				(struct mlid_member){ member->host_guid,
						      member->state & JOIN_RECEIVES };
	}
	return all;
}

void mlids_export(struct sa *sa, struct membership *membership)
{
	struct mlids *mlids = sa->mlids;

	membership->mlids = g_new0(const struct mlid_members *, mlids->all->len);
	for (unsigned index = 0; index < mlids->all->len; index++) {
		struct mlid *mlid = mlid_at(sa, MLID_FIRST + index);

		if (mlid->changed) {
			shared_release(mlid->exported);
			mlid->exported = mlid->groups.length ? gather(mlid) : NULL;
			mlid->changed = false;
		}
		membership->mlids[index] = shared_hold(mlid->exported);
		if (mlid->exported)
			membership->mlid_count = index + 1;
	}
	mlids->changed = false;
}
