#include "sm/sa/review.h"

#include "sm/sa/aliases.h"
#include "sm/sa/granted.h"
#include "sm/sa/notices.h"
#include "sm/sa/services.h"
#include "sm/sa/subscriptions.h"

/* With more that have lost something, one look at every member is quicker. */
enum { LOSERS_MAX = 32 };

struct changes {
	const struct snapshot *old, *new;
	GArray *arrived, *departed; /* virtual ports, by their ids in `new` and in `old` */
	GArray *losers; /* the GUIDs of endpoints that have gone, or have lost a key */
};

static void compare_vport(void *context, uint64_t key, const void *before, const void *after)
{
	struct changes *changes = context;
	const struct vport *old = vport_in_service(before) ? before : NULL,
			   *new = vport_in_service(after) ? after : NULL;
	port_id id = key;

	if (old && new && old->guid == new->guid)
		return;
	if (old) {
		g_array_append_val(changes->departed, id);
		g_array_append_val(changes->losers, old->guid);
	}
	if (new)
		g_array_append_val(changes->arrived, id);
}

static bool loses_key(const struct changes *changes, port_id id)
{
	const struct key_list *had = grants_keys(changes->old->grants, id);

	for (unsigned at = 0; at < had->count; at++)
		if (!grants_membership(changes->new->grants, id, had->keys[at]))
			return true;
	return false;
}

static void find_losers(struct changes *changes)
{
	g_autoptr(GArray) changed = g_array_new(false, false, sizeof(port_id));

	grants_compare(changes->old->grants, changes->new->grants, changed);
	for (unsigned at = 0; at < changed->len; at++) {
		port_id id = g_array_index(changed, port_id, at);

		if (loses_key(changes, id) &&
		    (!is_vport(id) || vports_find(&changes->old->vports, id)))
			g_array_append_vals(changes->losers,
					    &(uint64_t){ snapshot_guid(changes->old, id) }, 1);
	}
}

/* A machine that has moved registers again, from its new place. */
static void forget_departed(struct sa *sa, const struct changes *changes)
{
	g_autoptr(GHashTable) holders = g_hash_table_new(g_int64_hash, g_int64_equal);

	for (unsigned at = 0; at < changes->departed->len; at++) {
		const struct vport *vport = vports_find(
			&changes->old->vports, g_array_index(changes->departed, port_id, at));

		if (sa_quota_used(sa, vport->guid, QUOTA_SERVICES) ||
		    sa_quota_used(sa, vport->guid, QUOTA_SUBSCRIPTIONS))
			g_hash_table_add(holders, (void *)&vport->guid);
	}
	if (!g_hash_table_size(holders))
		return;
	services_drop_guids(sa, holders);
	subscriptions_drop_guids(sa, holders);
}

static void announce(struct sa *sa, uint16_t number, const struct snapshot *having,
		     const GArray *ids)
{
	for (unsigned at = 0; at < ids->len; at++) {
		port_id id = g_array_index(ids, port_id, at);

		notices_raise_port(sa, number, having, id, snapshot_guid(having, id));
	}
}

static void review_all(struct sa *sa, const struct snapshot *old)
{
	mlids_review(sa);
	subscriptions_review(sa);
	notices_compare(sa, old);
	aliases_review(sa, old);
	granted_review(sa);
}

static bool same_groups(const struct grants *a, const struct grants *b)
{
	unsigned count;

	return grants_groups(a, &count) == grants_groups(b, &count);
}

void sa_review(struct sa *sa, const struct snapshot *old)
{
	const struct snapshot *new = sa->snapshot;
	g_autoptr(GArray) arrived = g_array_new(false, false, sizeof(port_id));
	g_autoptr(GArray) departed = g_array_new(false, false, sizeof(port_id));
	g_autoptr(GArray) losers = g_array_new(false, false, sizeof(uint64_t));
	struct changes changes = { old, new, arrived, departed, losers };

	vports_compare(&old->vports, &new->vports, compare_vport, &changes);
	forget_departed(sa, &changes);
	announce(sa, UMAD_SM_GID_OUT_OF_SERVICE_TRAP, old, departed);
	announce(sa, UMAD_SM_GID_IN_SERVICE_TRAP, new, arrived);
	if (old->fabric != new->fabric || !grants_are_akin(old->grants, new->grants)) {
		review_all(sa, old);
		return;
	}
	find_losers(&changes);
	if (sa->counts[SA_ALIASES] && arrived->len)
		aliases_review(sa, old);
	if (!same_groups(old->grants, new->grants))
		granted_review(sa);
	/* Aliases are members under GUIDs of their own. */
	else if (losers->len > LOSERS_MAX || (sa->counts[SA_ALIASES] && losers->len + arrived->len))
		groups_review(sa);
	else
		groups_review_members(sa, losers);
}
