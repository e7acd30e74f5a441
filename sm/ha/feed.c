/* The master's side of replication. Each request says where its standby is, so no state is kept. */
#include "sm/ha/state.h"

/* After this long a standby no longer counts as following, and may start its serials again. */
#define COPY_LIFETIME SECONDS(2)

struct filling {
	const struct packet *request;
	struct packet *answer;
	uint64_t partial_sequence;
	bool full;
};

static void add_part(struct filling *filling, uint64_t sequence, const uint8_t *entry, size_t size)
{
	const struct packet *request = filling->request;
	struct packet *answer = filling->answer;
	bool continues = !(answer->flags & PACKET_RESTART) && request->offset < size &&
			 field_get(request->body, REQUEST_PARTIAL) == sequence;

	filling->partial_sequence = sequence;
	answer->offset = continues ? request->offset : 0;
	answer->body_size = MIN(size - answer->offset, PACKET_BODY_MAX);
	memcpy(answer->body, entry + answer->offset, answer->body_size);
}

static bool add_record(void *context, const struct ledger_record *record)
{
	struct filling *filling = context;
	struct packet *answer = filling->answer;
	uint8_t entry[ENTRY_MAX];

	if (!ledger_is_replicated(record->kind) || record->value_size > LEDGER_VALUE_MAX)
		return true;
	size_t size = entry_write(record, entry);

	filling->full = answer->body_size + size > PACKET_BODY_MAX;
	if (!filling->full) {
		memcpy(answer->body + answer->body_size, entry, size);
		answer->body_size += size;
	} else if (!answer->body_size) {
		add_part(filling, record->sequence, entry, size);
	}
	return !filling->full;
}

static void fill(struct ha *ha, const struct packet *request, struct packet *answer)
{
	struct ledger *ledger = ha->subnet->ledger;
	struct filling filling = { request, answer, 0, false };

	answer->cursor = request->cursor;
	if (request->epoch != ha->replica.own_epoch ||
	    !ledger_follow(ledger, &answer->cursor, add_record, &filling)) {
		answer->flags |= PACKET_RESTART;
		do
			answer->cursor = ledger_rewind(ledger);
		while (!ledger_follow(ledger, &answer->cursor, add_record, &filling));
	}
	if (filling.partial_sequence) {
		answer->flags |= PACKET_PARTIAL;
		answer->cursor.sequence = filling.partial_sequence;
	}
	if (!filling.full)
		answer->flags |= PACKET_WHOLE;
}

bool feed_has_reached(const struct ha *ha, const struct peer *peer, uint64_t sequence)
{
	return peer->partner.whole && peer->partner.sequence >= sequence &&
	       ha->now < peer->partner.at + COPY_LIFETIME;
}

static void note_progress(struct ha *ha, struct peer *peer, const struct packet *request)
{
	struct journal *journal = ha->subnet->journal;

	/* Only a standby asks for a copy, and the next poll may be a while off. */
	if (peer_is(peer, SM_DISCOVERING))
		peer_assume_state(peer, SM_STANDBY);
	peer->partner.serial = request->serial;
	peer->partner.at = ha->now;
	peer->partner.sequence = request->cursor.sequence;
	peer->partner.whole =
		request->epoch == ha->replica.own_epoch && request->flags & PACKET_WHOLE;
	journal_close_problem(journal, "replication_refused", peer->name);
	compare_policies(ha, peer, request->policy_digest);
}

void compare_policies(struct ha *ha, const struct peer *peer, uint64_t digest)
{
	if (digest == ha->policy_digest)
		journal_close_problem(ha->subnet->journal, "policy_differs", peer->name);
	else
		journal_open_problem(ha->subnet->journal, SEVERITY_WARNING, "policy_differs",
				     peer->name,
				     "the policy on %s differs from this one, so a takeover would "
				     "change the fabric. Give both the same, and reload",
				     peer->name);
}

void report_other_secret(struct ha *ha, const struct peer *peer)
{
	journal_open_problem(ha->subnet->journal, SEVERITY_WARNING, "replication_refused",
			     peer->name,
			     "nothing is replicated with %s, which has another replication secret. "
			     "Give both the same, and reload",
			     peer->name);
}

void feed_serve(struct ha *ha, Mai_t *mad)
{
	const char *secret = ha->policy->secrets.replication_secret;
	struct packet request;
	enum packet_verdict verdict = packet_read(mad, secret, &request);

	if (ha->subnet->role != SM_MASTER || verdict == PACKET_MALFORMED)
		return;
	struct peer *peer = roster_find(ha, field_get(request.body, REQUEST_GUID));
	struct packet answer = { .serial = request.serial };

	if (!peer || !peer_is_alive(peer) || !peer->as.version || ha_distrust(ha, &peer->as.info) ||
	    mad->addrInfo.slid != peer->lid)
		return;
	mad->base.method = UMAD_METHOD_GET_RESP;
	mad->base.status = verdict == PACKET_FORGED ? PACKET_STATUS_DENIED : 0;
	if (verdict == PACKET_FORGED) {
		report_other_secret(ha, peer);
	} else if (request.serial <= peer->partner.serial &&
		   ha->now < peer->partner.at + COPY_LIFETIME) {
		return;
	} else {
		note_progress(ha, peer, &request);
		answer.epoch = ha->replica.own_epoch;
		answer.policy_digest = ha->policy_digest;
		fill(ha, &request, &answer);
	}
	packet_write(&answer, secret, mad);
	mai_send(ha->gsi, mad);
}
