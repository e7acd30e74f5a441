#include "sm/sa/predecessor.h"

#include <errno.h>
#include <infiniband/umad_sm.h>

#include "ib/attr.h"
#include "sm/core/device.h"
#include "sm/core/journal.h"
#include "sm/core/peers.h"
#include "sm/sa/groups.h"
#include "sm/sa/mgid.h"
#include "sm/sa/query/client.h"

#define ANSWER_TIMEOUT SECONDS(3)
#define DEADLINE (ANSWER_TIMEOUT + SECONDS(1)) /* the kernel does not report every failure */
#define PATIENCE SECONDS(5) /* with a new master */
#define QUICK_RETRY MILLISECONDS(250)
#define INTERVAL SECONDS(30)

enum {
	UNCLAIMED_MAX = MLID_COUNT,
	RECORDS_MAX = 4 * MLID_COUNT, /* of one answer */
	/* A path has no Q_Key, and OpenSM garbles its flow label and hop limit. */
	IN_A_PATH = STATED_MTU | STATED_RATE | STATED_SL | STATED_TRAFFIC_CLASS,
};

struct known {
	uint8_t stored[STORED_GROUP_SIZE];
	bool seen; /* in this reading */
};

struct predecessor {
	struct subnet *subnet;
	struct sa_client client;
	uint64_t now;
	uint64_t master; /* its port's GUID, or 0 */
	bool distrusted, reported;
	bool released; /* subnet->reading_groups */
	uint64_t patience_end, due; /* `due` is the next reading, or the deadline of a question */

	/* The rest is of the reading under way, if there is a snapshot. */
	const struct snapshot *snapshot;
	struct sa_question question;
	uint32_t tid;
	GHashTable *known; /* the ledger's groups, once the table has come */
	unsigned unclaimed, changed, next_grant;
};

static void end_reading(struct predecessor *predecessor, uint64_t pause)
{
	shared_release(g_steal_pointer(&predecessor->snapshot));
	g_clear_pointer(&predecessor->known, g_hash_table_destroy);
	predecessor->due = pause == NEVER ? NEVER : predecessor->now + pause;
}

static void fail(struct predecessor *predecessor, const struct error *err)
{
	bool hurries = predecessor->now + QUICK_RETRY < predecessor->patience_end;

	if (!hurries && !predecessor->reported)
		journal_event(predecessor->subnet->journal, SEVERITY_WARNING, "groups_not_read",
			      "the master's multicast groups cannot be read: %s. Unless the policy "
			      "states their MTU and rate, a takeover may change them",
			      err->text);
	predecessor->reported |= !hurries;
	end_reading(predecessor, hurries ? QUICK_RETRY : INTERVAL);
}

static void ask(struct predecessor *predecessor)
{
	struct error err;
	Mai_t mad;

	if (sa_client_send(&predecessor->client, &predecessor->question, &mad, &err)) {
		fail(predecessor, &err);
		return;
	}
	predecessor->tid = MAI_MASK_TID(mad.base.tid);
	predecessor->due = predecessor->now + DEADLINE;
}

static void begin_reading(struct predecessor *predecessor)
{
	enum dialect dialect = predecessor->subnet->dialect;
	const struct snapshot *snapshot = slot_hold(&predecessor->subnet->snapshot);
	port_id master = snapshot ? snapshot_find_guid(snapshot, predecessor->master) : NO_PORT;

	predecessor->snapshot = snapshot;
	if (master == NO_PORT || is_vport(master)) {
		end_reading(predecessor,
			    predecessor->now < predecessor->patience_end ? QUICK_RETRY : PATIENCE);
		return;
	}
	const struct port *self = &snapshot->fabric->ports[snapshot->self];
	const uint8_t *info =
		device_get(snapshot->devices[self->node], UMAD_SM_ATTR_PORT_INFO, self->number, 0);

	predecessor->distrusted |= !policy_allows_manager(snapshot->policy, predecessor->master);
	predecessor->client.sm_lid = snapshot->fabric->ports[master].lid;
	predecessor->client.sm_sl = info ? field_get(info, attr_layout(dialect)->port.sm_sl) : 0;
	predecessor->unclaimed = predecessor->changed = predecessor->next_grant = 0;
	sa_question_init(&predecessor->question, dialect, SA_MEMBER);
	ask(predecessor);
}

static void recall(void *context, const struct ledger_record *record)
{
	struct predecessor *predecessor = context;
	struct known known = { 0 };

	if (!group_read_stored(record, known.stored))
		return;
	predecessor->unclaimed += !!field_get(known.stored, STORED_UNCLAIMED);
	g_hash_table_add(predecessor->known, g_memdup2(&known, sizeof(known)));
}

/* Hosts make their solicited-node groups again, and here they share an MLID. */
static bool is_worth_keeping(const uint8_t *record)
{
	uint16_t pkey = field_get(record, MEMBER_PKEY);

	return record[0] == GID_MULTICAST && pkey_base(pkey) && mgid_is_valid(record, pkey) &&
	       mtu_bytes(field_get(record, MEMBER_MTU)) &&
	       rate_code_mbps(field_get(record, MEMBER_RATE)) && !mgid_is_solicited_node(record);
}

/* `found` says which of the record's parameters are known. */
static void keep(struct predecessor *predecessor, const uint8_t *record, unsigned found)
{
	struct known *known = g_hash_table_lookup(predecessor->known, record);
	uint8_t stored[STORED_GROUP_SIZE] = { 0 };

	if (!is_worth_keeping(record) ||
	    (known ? known->seen : predecessor->unclaimed >= UNCLAIMED_MAX))
		return;
	if (!known) {
		known = g_new0(struct known, 1);
		memcpy(known->stored, record, GID_SIZE);
		known->stored[STORED_UNCLAIMED] = true;
		g_hash_table_add(predecessor->known, known);
		predecessor->unclaimed++;
	}
	known->seen = true;
	memcpy(stored, known->stored, sizeof(stored));
	group_copy_parameters(stored, record, found);
	field_put(stored, MEMBER_MLID, field_get(record, MEMBER_MLID));
	field_put(stored, MEMBER_PKEY, field_get(record, MEMBER_PKEY) | PKEY_FULL);
	/* Any host can claim to be master, so a stranger changes no group that we have served. */
	if (memcmp(stored, known->stored, sizeof(stored)) == 0 ||
	    (predecessor->distrusted && !stored[STORED_UNCLAIMED]))
		return;
	sa_put_exactly(stored, MEMBER_MTU, field_get(record, MEMBER_MTU));
	sa_put_exactly(stored, MEMBER_RATE, field_get(record, MEMBER_RATE));
	sa_put_exactly(stored, MEMBER_LIFETIME, predecessor->snapshot->policy->subnet.timeout);
	field_put(stored, MEMBER_SCOPE, field_get(record, MGID_SCOPE));
	stored[STORED_FOUND] |= found;
	stored[STORED_UNCLAIMED] = true;
	ledger_put(predecessor->subnet->ledger, LEDGER_GROUP, stored, GID_SIZE, stored,
		   sizeof(stored));
	predecessor->changed++;
}

/* Broadcast groups first, in case there is no room for all. */
static void take_groups(struct predecessor *predecessor, const struct sa_table *table)
{
	unsigned count = MIN(table->count, RECORDS_MAX);

	predecessor->known = mgid_set_new(g_free);
	ledger_each(predecessor->subnet->ledger, LEDGER_GROUP, recall, predecessor);
	for (int broadcast = true; broadcast >= false; broadcast--)
		for (unsigned at = 0; at < count; at++)
			if (mgid_is_broadcast(sa_table_record(table, at)) == broadcast)
				keep(predecessor, sa_table_record(table, at), ALL_PARAMETERS);
}

static void take_path(struct predecessor *predecessor, const struct sa_table *table)
{
	uint8_t record[MEMBER_SIZE] = { 0 };

	if (!table->count || memcmp(table->records + PATH_DGID,
				    predecessor->question.record + PATH_DGID, GID_SIZE) != 0)
		return;
	sa_translate(table->layout, table->records, sa_layout(DIALECT_INFINIBAND, SA_MEMBER),
		     record);
	memcpy(record, table->records + PATH_DGID, GID_SIZE);
	field_put(record, MEMBER_MLID, field_get(table->records, PATH_DLID));
	keep(predecessor, record, IN_A_PATH);
}

/* OpenSM lists only the groups of our port's partitions, but gives a path to any. */
static bool ask_for_unlisted(struct predecessor *predecessor)
{
	unsigned count;
	const struct granted_group *granted = grants_groups(predecessor->snapshot->grants, &count);

	while (predecessor->next_grant < count) {
		const struct granted_group *next = &granted[predecessor->next_grant++];
		const struct known *known = g_hash_table_lookup(predecessor->known, next->mgid);

		if (known && known->seen)
			continue;
		sa_question_init(&predecessor->question, predecessor->subnet->dialect, SA_PATH);
		sa_question_put_bytes(&predecessor->question, "to_gid", next->mgid, GID_SIZE);
		ask(predecessor);
		return true;
	}
	return false;
}

static void conclude(struct predecessor *predecessor)
{
	const struct known *known;
	GHashTableIter walk;

	g_hash_table_iter_init(&walk, predecessor->known);
	while (g_hash_table_iter_next(&walk, (void **)&known, NULL))
		if (!known->seen && known->stored[STORED_UNCLAIMED] && !predecessor->distrusted)
			ledger_delete(predecessor->subnet->ledger, LEDGER_GROUP, known->stored,
				      GID_SIZE);
	if (predecessor->changed && !predecessor->reported)
		journal_event(
			predecessor->subnet->journal, SEVERITY_INFO, "groups_found",
			"read %s from the master at LID %u, to keep at a takeover",
			counted(predecessor->changed, "multicast group", "multicast groups").text,
			predecessor->client.sm_lid);
	predecessor->reported = true;
	predecessor->patience_end = 0;
	end_reading(predecessor, INTERVAL);
}

/* `answer` is NULL if none came. */
static void take_answer(struct predecessor *predecessor, const Mai_t *answer)
{
	if (answer && mai_data_size(answer) >= SA_HEADER_SIZE &&
	    field_get(mai_data(answer), SA_MARK) == MARK_ANSWERS) {
		predecessor->patience_end = 0;
		end_reading(predecessor, NEVER);
		return;
	}
	bool is_path = predecessor->question.type == SA_PATH;
	struct sa_table table;
	struct error err;
	int failure =
		sa_client_read(&predecessor->client, &predecessor->question, answer, &table, &err);

	/* Not every SA gives such a path. */
	if (failure && (!is_path || failure == -ETIMEDOUT)) {
		fail(predecessor, &err);
		return;
	}
	(is_path ? take_path : take_groups)(predecessor, &table);
	g_free(table.records);
	if (!ask_for_unlisted(predecessor))
		conclude(predecessor);
}

/* Returns whether HA has yet to say if there is a master. */
static bool follow_master(struct predecessor *predecessor, bool serving)
{
	const struct subnet *subnet = predecessor->subnet;
	const struct peers *peers = slot_hold(&predecessor->subnet->peers);
	const struct sm_info *master = NULL;

	for (unsigned at = 1; peers && at < peers->count && !serving; at++)
		if (peers->managers[at].state == SM_MASTER &&
		    (!master || peers->managers[at].port_guid == predecessor->master))
			master = &peers->managers[at];
	if ((master ? master->port_guid : 0) != predecessor->master) {
		predecessor->master = master ? master->port_guid : 0;
		predecessor->patience_end = master ? predecessor->now + PATIENCE : 0;
		predecessor->reported = false;
		end_reading(predecessor, master ? 0 : NEVER);
	}
	if (master && !predecessor->snapshot)
		predecessor->distrusted =
			!subnet->observe && master->sm_key != peers->managers[0].sm_key;
	/* Our own state here, unlike subnet->role, is of one moment with the others'. */
	bool undecided =
		!master && !serving && (!peers || peers->managers[0].state == SM_DISCOVERING);

	shared_release(peers);
	return undecided;
}

uint64_t predecessor_step(struct predecessor *predecessor, const struct sa *sa)
{
	uint64_t now = predecessor->now = sa->now;
	bool undecided = follow_master(predecessor, sa->snapshot);
	Mai_t mad;

	while (mai_recv(predecessor->client.channel, &mad, MAI_RECV_NOWAIT) == VSTATUS_OK)
		if (predecessor->snapshot && MAI_MASK_TID(mad.base.tid) == predecessor->tid)
			take_answer(predecessor, &mad);
	if (now >= predecessor->due && predecessor->snapshot)
		take_answer(predecessor, NULL);
	else if (now >= predecessor->due)
		begin_reading(predecessor);
	bool holds_up = now < predecessor->patience_end;

	if (!undecided && !holds_up && !predecessor->released) {
		predecessor->released = true;
		subnet_set_reading_groups(sa->subnet, false);
	}
	return MIN(predecessor->due, holds_up ? predecessor->patience_end : NEVER);
}

struct predecessor *predecessor_new(struct subnet *subnet, IBhandle_t channel)
{
	struct predecessor *predecessor = g_new0(struct predecessor, 1);

	predecessor->subnet = subnet;
	predecessor->client = (struct sa_client){ .channel = channel,
						  .dialect = subnet->dialect,
						  .mark = MARK_ASKS,
						  .timeout = ANSWER_TIMEOUT };
	predecessor->due = NEVER;
	subnet->reading_groups = true;
	return predecessor;
}

void predecessor_free(struct predecessor *predecessor)
{
	end_reading(predecessor, NEVER);
	g_free(predecessor);
}
