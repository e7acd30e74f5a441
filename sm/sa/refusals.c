#include "sm/sa/refusals.h"

#include <inttypes.h>

#include "sm/core/journal.h"
#include "sm/sa/aliases.h"
#include "sm/sa/capacity.h"
#include "sm/sa/granted.h"
#include "sm/sa/mgid.h"
#include "sm/sa/query/values.h"

#define PROBLEM "ipoib_join_refused"
#define REVIEW_INTERVAL SECONDS(1)
/* Linux asks again every 16 s at the least. */
#define SILENCE SECONDS(60)

enum { JOINS_PER_PORT = 4 };

enum cause { NO_CAUSE, GID, PKEY, NO_GROUP, NO_MLID, MTU, RATE, MISMATCH, LIMIT, CAUSE_COUNT };

static const char *const subjects[CAUSE_COUNT] = {
	[GID] = "gid", [PKEY] = "pkey", [NO_GROUP] = "group",	   [NO_MLID] = "mlid",
	[MTU] = "mtu", [RATE] = "rate", [MISMATCH] = "parameters", [LIMIT] = "limit",
};

struct join {
	uint64_t until, components; /* `until` is 0 in a free place */
	bool lacked_room;
	uint8_t record[MEMBER_SIZE];
};

struct asker {
	uint64_t guid;
	struct join joins[JOINS_PER_PORT];
};

struct refusals {
	GHashTable *askers; /* by GUID */
	uint64_t next_review;
};

/* A refused join as things stand now. */
struct finding {
	enum cause cause;
	const struct join *join;
	const struct group *group;
	const struct sa_field *mismatch;
	port_id asker, port;
	uint16_t pkey;
};

static enum cause find_cause(const struct sa *sa, struct finding *finding)
{
	const struct snapshot *snapshot = sa->snapshot;
	const struct join *join = finding->join;
	bool at_limit = join->lacked_room &&
			!sa_quota_left(sa, snapshot_guid(snapshot, finding->asker), QUOTA_GROUPS);

	if (finding->port == NO_PORT)
		return GID;
	if (!grants_membership(snapshot->grants, finding->port, finding->pkey) ||
	    !grants_membership(snapshot->grants, finding->asker, finding->pkey))
		return PKEY;
	if (at_limit)
		return LIMIT;
	if (!finding->group && mgid_is_broadcast(join->record))
		return sa->waiting_groups && granted_includes(sa, join->record) ? NO_MLID :
										  NO_GROUP;
	/* A mere sender is often told that there is no such group, and nothing is wrong. */
	if (!finding->group)
		return join->lacked_room && mlids_are_short(sa) ? NO_MLID : NO_CAUSE;
	unsigned obstacle = group_obstacle(snapshot, finding->group, finding->port);

	if (obstacle)
		return obstacle == STATED_MTU ? MTU : RATE;
	finding->mismatch = group_mismatch(
		finding->group, &(struct sa_pattern){ join->record, join->components, false });
	return finding->mismatch ? MISMATCH : NO_CAUSE;
}

static struct finding examine(const struct sa *sa, port_id asker, const struct join *join)
{
	struct finding finding = {
		.join = join,
		.group = groups_find(sa, join->record),
		.asker = asker,
		.port = aliases_find_port(sa, sa->snapshot,
					  field_get(join->record + MEMBER_PORT_GID, GID_GUID)),
	};

	finding.pkey =
		finding.group ? group_pkey(finding.group) : field_get(join->record, MGID_PKEY);
	if (sa->now < join->until && sa_in_service(sa->snapshot, asker))
		finding.cause = find_cause(sa, &finding);
	return finding;
}

/* The place of the same join, or else of the oldest. */
static struct join *place_for(struct asker *asker, const uint8_t *record)
{
	struct join *oldest = asker->joins;

	for (struct join *join = asker->joins; join < asker->joins + JOINS_PER_PORT; join++) {
		if (memcmp(join->record, record, MEMBER_PORT_GID + GID_SIZE) == 0)
			return join;
		if (join->until < oldest->until)
			oldest = join;
	}
	return oldest;
}

void refusals_note(struct sa *sa, const struct sa_request *request, uint16_t status)
{
	uint64_t guid = sa_asker_guid(request);
	struct asker *asker = g_hash_table_lookup(sa->refusals->askers, &guid);
	struct join join = { .until = sa->now + SILENCE,
			     .components = request->pattern.components,
			     .lacked_room = status == SA_STATUS(NO_RESOURCES) };

	memcpy(join.record, request->data, MEMBER_SIZE);
	if (!status || !examine(sa, request->from, &join).cause) {
		struct join *old = asker ? place_for(asker, join.record) : NULL;

		if (old && memcmp(old->record, join.record, MEMBER_PORT_GID + GID_SIZE) == 0)
			old->until = 0;
		return;
	}
	if (!asker) {
		asker = g_new0(struct asker, 1);
		asker->guid = guid;
		g_hash_table_add(sa->refusals->askers, asker);
	}
	*place_for(asker, join.record) = join;
}

static char *explain_mismatch(const struct finding *finding)
{
	json_auto_t *asked = value_json(finding->mismatch, finding->join->record, true);
	json_auto_t *actual = value_json(finding->mismatch, finding->group->record, true);
	g_autofree char *theirs = json_dumps(asked, JSON_ENCODE_ANY);
	g_autofree char *ours = json_dumps(actual, JSON_ENCODE_ANY);

	return g_strdup_printf(
		"it asks for %s %s, and the group has %s. Take its IPoIB interface "
		"down and up, so that it reads the broadcast group again, or give the "
		"group that value in the policy",
		value_key(finding->mismatch).text, theirs, ours);
}

static char *explain(const struct sa *sa, const struct finding *finding)
{
	const struct snapshot *snapshot = sa->snapshot;
	const char *partition = grants_partition_name(snapshot->grants, finding->pkey) ?: "default";

	switch (finding->cause) {
	case GID:
		return g_strdup_printf(
			"it joins as GUID 0x%016" PRIx64 ", which is neither a port "
			"nor an alias. Correct that interface's GUID, or register it",
			field_get(finding->join->record + MEMBER_PORT_GID, GID_GUID));
	case PKEY:
		return g_strdup_printf("the policy does not give it P_Key 0x%04x. Add it to that "
				       "partition, or take down its interface for that key",
				       finding->pkey);
	case NO_GROUP:
		return g_strdup_printf(
			"there is no such group. Give partition %s `ipoib: true` and "
			"the scope that its hosts use, or take down their interfaces",
			partition);
	case NO_MLID:
		return g_strdup("there is no MLID for it. Stop the programs whose groups are not "
				"needed; `maism query group` lists them");
	case MTU:
		return g_strdup_printf(
			"the group's MTU is %u, and its link's is %u. Set a lower `broadcast: "
			"{mtu}` "
			"for partition %s, or raise the link's",
			mtu_bytes(field_get(finding->group->record, MEMBER_MTU)),
			mtu_bytes(port_capacity(snapshot->fabric, finding->port).mtu), partition);
	case RATE:
		return g_strdup_printf(
			"the group's rate is %g Gb/s, and its link's is %g. Set a lower "
			"`broadcast: "
			"{rate}` for partition %s, or repair the link if it should be faster",
			rate_code_mbps(field_get(finding->group->record, MEMBER_RATE)) / 1e3,
			port_capacity(snapshot->fabric, finding->port).mbps / 1e3, partition);
	case MISMATCH:
		return explain_mismatch(finding);
	default:
		return g_strdup_printf(
			"it is in %s already. Raise sa.groups_per_port, or stop the programs whose "
			"groups are not needed",
			counted(snapshot->policy->sa.groups_per_port, "group", "groups").text);
	}
}

struct tally {
	const struct sa *sa;
	unsigned ports[CAUSE_COUNT];
	struct finding examples[CAUSE_COUNT]; /* the first port's, so that the text stays put */
};

/* Returns whether it has no refusal left. */
static gboolean count_asker(void *key, void *value G_GNUC_UNUSED, void *context)
{
	struct asker *asker = key;
	struct tally *tally = context;
	port_id port = snapshot_find_guid(tally->sa->snapshot, asker->guid);
	unsigned counted_for = 0;

	for (struct join *join = asker->joins; join < asker->joins + JOINS_PER_PORT; join++) {
		struct finding finding =
			join->until ? examine(tally->sa, port, join) : (struct finding){ 0 };
		enum cause cause = finding.cause;

		if (!cause)
			join->until = 0;
		if (!cause || counted_for & 1U << cause)
			continue;
		counted_for |= 1U << cause;
		if (!tally->ports[cause]++ || port < tally->examples[cause].asker)
			tally->examples[cause] = finding;
	}
	return !counted_for;
}

uint64_t refusals_step(struct sa *sa)
{
	struct refusals *refusals = sa->refusals;

	if (!g_hash_table_size(refusals->askers))
		return NEVER;
	if (sa->now < refusals->next_review)
		return refusals->next_review;
	struct tally tally = { .sa = sa };

	g_hash_table_foreach_remove(refusals->askers, count_asker, &tally);
	for (enum cause cause = NO_CAUSE + 1; cause < CAUSE_COUNT; cause++) {
		const struct finding *example = &tally.examples[cause];

		if (!tally.ports[cause]) {
			journal_close_problem(sa->subnet->journal, PROBLEM, subjects[cause]);
			continue;
		}
		g_autofree char *why = explain(sa, example);

		journal_open_problem(sa->subnet->journal, SEVERITY_WARNING, PROBLEM,
				     subjects[cause],
				     "IPoIB joins are refused to %s. %s cannot join %s: %s",
				     counted(tally.ports[cause], "port", "ports").text,
				     endpoint_name(sa->snapshot->fabric, example->asker).text,
				     mgid_name(example->join->record).text, why);
	}
	return refusals->next_review = sa->now + REVIEW_INTERVAL;
}

void refusals_start(struct sa *sa)
{
	sa->refusals = g_new0(struct refusals, 1);
	sa->refusals->askers = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
}

void refusals_stop(struct sa *sa)
{
	journal_close_problem(sa->subnet->journal, PROBLEM, NULL);
	g_hash_table_destroy(sa->refusals->askers);
	g_clear_pointer(&sa->refusals, g_free);
}
