/*
 * The standby's side of replication: one request at a time, for what changed after its cursor.
 *
 * A first copy is gathered aside, and replaces the ledger only when it is whole.
 */
#include "sm/ha/state.h"

#define PULL_INTERVAL MILLISECONDS(100)
#define PULL_TIMEOUT MILLISECONDS(500)

enum { PULLS_BEFORE_DOUBT = 10, RECORDS_MAX = 1 << 21 };

static void forget_copy(struct replica *replica)
{
	ledger_free(replica->staging);
	*replica = (struct replica){ .serial = replica->serial,
				     .settled = replica->serial,
				     .master_guid = replica->master_guid };
}

void replica_stop(struct ha *ha)
{
	forget_copy(&ha->replica);
	ha->replica.master_guid = 0;
	ha->replica.own_epoch = (uint64_t)g_random_int() << 32 | g_random_int() | 1;
	for_each_peer(ha, peer)
		peer->partner.whole = false;
	journal_close_problem(ha->subnet->journal, "policy_differs", NULL);
	journal_close_problem(ha->subnet->journal, "replication_refused", NULL);
}

static struct peer *source(const struct ha *ha)
{
	struct peer *master = ha->leader;

	return ha->subnet->role == SM_STANDBY && master && peer_is(master, SM_MASTER) &&
			       master->as.version && !stray_fault(ha, master) ?
		       master :
		       NULL;
}

static void pull(struct ha *ha, const struct peer *master)
{
	struct replica *replica = &ha->replica;
	struct packet request = {
		.flags = replica->epoch && !replica->staging ? PACKET_WHOLE : 0,
		.offset = replica->partial_size,
		.serial = ++replica->serial,
		.epoch = replica->epoch,
		.cursor = replica->cursor,
		.policy_digest = ha->policy_digest,
		.body_size = REQUEST_BODY_SIZE,
	};
	Mai_t mad = {
		.active = MAI_ACT_TYPE | MAI_ACT_BASE | MAI_ACT_ADDRINFO | MAI_ACT_DATA |
			  MAI_ACT_DATASIZE,
		.type = MAI_TYPE_EXTERNAL,
		.addrInfo.dlid = master->lid,
		.base = { .bversion = UMAD_BASE_VERSION,
			  .mclass = UMAD_CLASS_SUBN_ADM,
			  .cversion = UMAD_SA_CLASS_VERSION,
			  .method = UMAD_METHOD_GET,
			  .aid = PACKET_ATTRIBUTE },
	};

	field_put(request.body, REQUEST_GUID, ha->subnet->port_guid);
	field_put(request.body, REQUEST_PARTIAL, replica->partial_sequence);
	packet_write(&request, ha->policy->secrets.replication_secret, &mad);
	mai_request(ha->gsi, &mad, PULL_TIMEOUT, 0);
}

void replica_step(struct ha *ha)
{
	struct replica *replica = &ha->replica;
	struct peer *master = source(ha);

	if (!master) {
		replica->in_sync = false;
		return;
	}
	if (replica->master_guid != master->as.info.port_guid) {
		replica_stop(ha);
		replica->master_guid = master->as.info.port_guid;
	}
	if (ha->now >= replica->next_pull) {
		if (!master->lid || replica->misses % PULLS_BEFORE_DOUBT == 2)
			roster_ask_lid(ha, master);
		if (master->lid)
			pull(ha, master);
		if (++replica->misses > PULLS_BEFORE_DOUBT)
			replica->in_sync = false;
		replica->next_pull = ha->now + PULL_INTERVAL;
	}
	ha_step_by(ha, replica->next_pull);
}

/* Returns how many bytes were whole entries, or -1 if one was invalid. */
static int apply_entries(struct ledger *ledger, const uint8_t *bytes, size_t size)
{
	struct ledger_record record;
	size_t at = 0;
	int length;

	while ((length = entry_read(bytes + at, size - at, &record)) > 0) {
		if (record.deleted)
			ledger_delete(ledger, record.kind, record.key, record.key_size);
		else if (ledger_count(ledger) < RECORDS_MAX)
			ledger_put(ledger, record.kind, record.key, record.key_size, record.value,
				   record.value_size);
		else
			return -1;
		at += length;
	}
	return length < 0 ? -1 : (int)at;
}

static bool take_part(struct replica *replica, struct ledger *ledger, const struct packet *answer)
{
	if (!answer->offset) {
		replica->partial_sequence = answer->cursor.sequence;
		replica->partial_size = 0;
	}
	if (answer->cursor.sequence != replica->partial_sequence || !answer->body_size ||
	    answer->offset != replica->partial_size ||
	    answer->offset + answer->body_size > ENTRY_MAX)
		return false;
	memcpy(replica->partial + answer->offset, answer->body, answer->body_size);
	replica->partial_size += answer->body_size;

	int applied = apply_entries(ledger, replica->partial, replica->partial_size);

	if (applied > 0) {
		replica->cursor.sequence = replica->partial_sequence;
		replica->partial_size = 0;
	}
	return applied >= 0;
}

static bool take_changes(struct ha *ha, const struct packet *answer)
{
	struct replica *replica = &ha->replica;

	if (answer->flags & PACKET_RESTART) {
		forget_copy(replica);
		replica->staging = ledger_new();
		replica->epoch = answer->epoch;
		replica->cursor.began = answer->cursor.began;
	}
	struct ledger *ledger = replica->staging ?: ha->subnet->ledger;

	if (!replica->epoch || answer->epoch != replica->epoch)
		return false;
	if (answer->flags & PACKET_PARTIAL)
		return take_part(replica, ledger, answer);
	replica->partial_size = 0;
	replica->cursor.sequence = answer->cursor.sequence;
	return apply_entries(ledger, answer->body, answer->body_size) == answer->body_size;
}

static void finish_first_copy(struct ha *ha, const struct peer *master)
{
	struct replica *replica = &ha->replica;

	ledger_mirror(ha->subnet->ledger, replica->staging, ledger_is_replicated);
	strays_read_custody(ha);
	journal_event(ha->subnet->journal, SEVERITY_INFO, "replicated",
		      "copied %zu records from the master on %s, and follows it",
		      ledger_count(replica->staging), master->name);
	ledger_free(g_steal_pointer(&replica->staging));
}

void replica_take_answer(struct ha *ha, const Mai_t *mad)
{
	struct replica *replica = &ha->replica;
	struct peer *master = source(ha);
	struct packet answer;
	enum packet_verdict verdict =
		packet_read(mad, ha->policy->secrets.replication_secret, &answer);

	if (!master || master->as.info.port_guid != replica->master_guid ||
	    verdict == PACKET_MALFORMED || answer.serial <= replica->settled ||
	    answer.serial > replica->serial)
		return;
	if (mad->base.status == PACKET_STATUS_DENIED)
		report_other_secret(ha, master);
	/* Once the master's process has died, its kernel sends each request back with a status. */
	if (verdict == PACKET_FORGED || mad->base.status)
		return;
	journal_close_problem(ha->subnet->journal, "replication_refused", master->name);
	compare_policies(ha, master, answer.policy_digest);
	if (!take_changes(ha, &answer)) {
		forget_copy(replica);
		replica->next_pull = ha->now + PULL_TIMEOUT;
		return;
	}
	bool progressed = answer.body_size || answer.flags & PACKET_RESTART;

	replica->misses = 0;
	replica->settled = replica->serial;
	/* Asking again at once also tells the master how far the copy has come. */
	replica->next_pull = progressed ? 0 : ha->now + PULL_INTERVAL;
	if (answer.flags & PACKET_WHOLE && replica->staging)
		finish_first_copy(ha, master);
	replica->in_sync = !replica->staging;
}
