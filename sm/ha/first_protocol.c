/*
 * Following a master that speaks only version 1, as during an upgrade: one request at a time, for
 * what changed after a cursor. A first copy is gathered aside, and replaces the ledger when whole.
 *
 * In its packets `run` names the master's term, `subject` is an offset into an entry that spans
 * packets, and `sender` is a digest of the policy. It has no lineages, and sends no policy.
 */
#include "sm/ha/batch.h"
#include "sm/ha/state.h"

#define PULL_INTERVAL MILLISECONDS(100)

enum { PULLS_BEFORE_DOUBT = 10, ALL_BUT_POLICY = (1 << LANE_COUNT) - 1 - (1 << LANE_POLICY) };

enum {
	FLAG_WHOLE = 1, /* in a request: the copy is; in an answer: nothing more is due */
	FLAG_RESTART = 2, /* this answer starts from nothing */
	FLAG_PARTIAL = 4, /* the body is a part of the one entry numbered `cursor.sequence` */
};

enum { REQUEST_GUID = FIELD(0, 0, 64), REQUEST_PARTIAL = FIELD(8, 0, 64), REQUEST_SIZE = 16 };

enum {
	ENTRY_KIND = FIELD(0, 0, 8),
	ENTRY_KEY_SIZE = FIELD(1, 0, 8),
	ENTRY_VALUE_SIZE = FIELD(2, 0, 16),
	ENTRY_DELETED = 0xffff,
	ENTRY_HEADER = 4,
	ENTRY_MAX = ENTRY_HEADER + LEDGER_KEY_MAX + LEDGER_VALUE_MAX,
};

struct first_copy {
	uint64_t master_guid, term;
	uint64_t settled; /* later requests all ask for the same, and await an answer */
	struct ledger_cursor cursor;
	struct ledger *staging;
	uint64_t next_pull;
	unsigned misses;
	uint64_t partial_sequence;
	unsigned partial_size;
	uint8_t partial[ENTRY_MAX];
};

static void forget_copy(struct ha *ha)
{
	struct first_copy *copy = ha->replica.first_copy;

	ledger_free(copy->staging);
	*copy = (struct first_copy){ copy->master_guid, .settled = ha->replica.serial };
}

void first_copy_stop(struct ha *ha)
{
	if (!ha->replica.first_copy)
		return;
	forget_copy(ha);
	g_free(g_steal_pointer(&ha->replica.first_copy));
	journal_close_problem(ha->subnet->journal, "policy_differs", NULL);
	journal_close_problem(ha->subnet->journal, "replication_refused", NULL);
}

static struct packet_key key_of(const struct ha *ha)
{
	return (struct packet_key){ .secret = ha->policy->secrets.replication_secret };
}

static bool is_whole(const struct first_copy *copy)
{
	return copy->term && !copy->staging;
}

static void pull(struct ha *ha, const struct peer *master)
{
	const struct first_copy *copy = ha->replica.first_copy;
	struct packet request = {
		.version = PACKET_FIRST_VERSION,
		.flags = is_whole(copy) ? FLAG_WHOLE : 0,
		.subject = copy->partial_size,
		.serial = ++ha->replica.serial,
		.run = copy->term,
		.cursor = copy->cursor,
		.sender = ha->policy_digest,
		.body_size = REQUEST_SIZE,
	};

	field_put(request.body, REQUEST_GUID, ha->subnet->port_guid);
	field_put(request.body, REQUEST_PARTIAL, copy->partial_sequence);
	packet_request(ha->gsi, master->lid, &request, key_of(ha));
}

void first_copy_step(struct ha *ha, struct peer *master)
{
	struct first_copy *copy = ha->replica.first_copy;

	if (!copy || copy->master_guid != master->as.info.port_guid) {
		replica_stop(ha);
		copy = ha->replica.first_copy = g_new(struct first_copy, 1);
		*copy = (struct first_copy){ master->as.info.port_guid,
					     .settled = ha->replica.serial };
	}
	if (ha->now >= copy->next_pull) {
		if (!master->lid || copy->misses % PULLS_BEFORE_DOUBT == 2)
			roster_ask_lid(ha, master);
		if (master->lid)
			pull(ha, master);
		copy->misses++;
		copy->next_pull = ha->now + PULL_INTERVAL;
	}
	ha->replica.in_sync = is_whole(copy) && copy->misses <= PULLS_BEFORE_DOUBT;
	ha_step_by(ha, copy->next_pull);
}

/* Returns how many bytes were whole entries, or -1 if one was invalid. */
static int apply_entries(struct ledger *ledger, const uint8_t *bytes, size_t size)
{
	size_t at = 0;

	while (size - at >= ENTRY_HEADER) {
		const uint8_t *entry = bytes + at, *key = entry + ENTRY_HEADER;
		unsigned kind = field_get(entry, ENTRY_KIND);
		bool deleted = field_get(entry, ENTRY_VALUE_SIZE) == ENTRY_DELETED;
		size_t key_size = field_get(entry, ENTRY_KEY_SIZE);
		size_t value_size = deleted ? 0 : field_get(entry, ENTRY_VALUE_SIZE);

		if (!ledger_accepts(kind, key_size, value_size) ||
		    !(ALL_BUT_POLICY >> ledger_lane(kind) & 1) ||
		    ledger_count(ledger) >= RECORDS_MAX)
			return -1;
		if (size - at < ENTRY_HEADER + key_size + value_size)
			break;
		if (deleted)
			ledger_delete(ledger, kind, key, key_size);
		else
			ledger_put(ledger, kind, key, key_size, key + key_size, value_size);
		at += ENTRY_HEADER + key_size + value_size;
	}
	return at;
}

static bool take_part(struct first_copy *copy, struct ledger *ledger, const struct packet *answer)
{
	unsigned offset = answer->subject;

	if (!offset) {
		copy->partial_sequence = answer->cursor.sequence;
		copy->partial_size = 0;
	}
	if (answer->cursor.sequence != copy->partial_sequence || !answer->body_size ||
	    offset != copy->partial_size || offset + answer->body_size > ENTRY_MAX)
		return false;
	memcpy(copy->partial + offset, answer->body, answer->body_size);
	copy->partial_size += answer->body_size;

	int applied = apply_entries(ledger, copy->partial, copy->partial_size);

	if (applied > 0) {
		copy->cursor.sequence = copy->partial_sequence;
		copy->partial_size = 0;
	}
	return applied >= 0;
}

static bool take_changes(struct ha *ha, const struct packet *answer)
{
	struct first_copy *copy = ha->replica.first_copy;

	if (answer->flags & FLAG_RESTART) {
		forget_copy(ha);
		copy->staging = ledger_new();
		copy->term = answer->run;
		copy->cursor.began = answer->cursor.began;
	}
	struct ledger *ledger = copy->staging ?: ha->subnet->ledger;

	if (!copy->term || answer->run != copy->term)
		return false;
	if (answer->flags & FLAG_PARTIAL)
		return take_part(copy, ledger, answer);
	copy->partial_size = 0;
	copy->cursor.sequence = answer->cursor.sequence;
	return apply_entries(ledger, answer->body, answer->body_size) == answer->body_size;
}

static void finish_first_copy(struct ha *ha, const struct peer *master)
{
	struct first_copy *copy = ha->replica.first_copy;

	ledger_mirror(ha->subnet->ledger, copy->staging, ALL_BUT_POLICY);
	strays_read_custody(ha);
	journal_event(ha->subnet->journal, SEVERITY_INFO, "replicated",
		      "copied %zu records from the master on %s, and follows it",
		      ledger_count(copy->staging), master->name);
	ledger_free(g_steal_pointer(&copy->staging));
}

static void compare_policies(struct ha *ha, const struct peer *master, uint64_t digest)
{
	if (digest == ha->policy_digest)
		journal_close_problem(ha->subnet->journal, "policy_differs", master->name);
	else
		journal_open_problem(ha->subnet->journal, SEVERITY_WARNING, "policy_differs",
				     master->name,
				     "the policy on %s differs from this one, so a takeover would "
				     "change the fabric. Give both the same, and reload",
				     master->name);
}

void first_copy_take_answer(struct ha *ha, const Mai_t *mad, const struct packet *answer)
{
	struct first_copy *copy = ha->replica.first_copy;
	const struct peer *master = replica_source(ha);

	if (!copy || !master || master->as.info.port_guid != copy->master_guid ||
	    answer->serial <= copy->settled || answer->serial > ha->replica.serial)
		return;
	if (mad->base.status == PACKET_STATUS_DENIED)
		report_other_secret(ha, master);
	/* Once the master's process has died, its kernel sends each request back with a status. */
	if (mad->base.status || !packet_is_signed(mad, key_of(ha)))
		return;
	journal_close_problem(ha->subnet->journal, "replication_refused", master->name);
	compare_policies(ha, master, answer->sender);
	if (!take_changes(ha, answer)) {
		forget_copy(ha);
		copy->next_pull = ha->now + 5 * PULL_INTERVAL;
		return;
	}
	copy->misses = 0;
	copy->settled = ha->replica.serial;
	/* Asking again at once also tells the master how far the copy has come. */
	copy->next_pull =
		answer->body_size || answer->flags & FLAG_RESTART ? 0 : ha->now + PULL_INTERVAL;
	if (answer->flags & FLAG_WHOLE && copy->staging)
		finish_first_copy(ha, master);
}
