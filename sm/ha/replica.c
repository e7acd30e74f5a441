/* Who this manager's partners are, and which of their packets are believed. */
#include "sm/ha/state.h"

/* For so long, the answer to an order names a manager that has gone as lacking it. */
#define PARTNER_MEMORY SECONDS(600)

static uint64_t random_number(void)
{
	return (uint64_t)g_random_int() << 31 | g_random_int() | 1;
}

static void partner_free(void *partner)
{
	fetch_reset(partner, LANE_ORDERS);
	fetch_withdraw_offers(partner);
	g_free(partner);
}

static void wake(void *task)
{
	task_wake(task);
}

void replica_init(struct ha *ha)
{
	ha->replica = (struct replica){ .run = random_number(),
					.serial = g_get_real_time(),
					.partners = g_ptr_array_new_with_free_func(partner_free) };
	standing_load(ha);
}

void replica_destroy(struct ha *ha)
{
	ledger_watch(ha->subnet->ledger, NULL, NULL);
	first_copy_stop(ha);
	g_ptr_array_unref(ha->replica.partners);
}

struct partner *partner_find(const struct ha *ha, uint64_t port_guid)
{
	for_each_partner(ha, partner)
		if (partner->port_guid == port_guid)
			return partner;
	return NULL;
}

static bool may_be_partner(const struct ha *ha, const struct peer *peer)
{
	return peer && peer->heard && peer->as.version >= PACKET_VERSION &&
	       !ha_distrust(ha, &peer->as.info) && !ha->subnet->observe;
}

static void meet(struct ha *ha, const struct peer *peer)
{
	if (!may_be_partner(ha, peer) || !peer_is_alive(peer))
		return;
	struct partner *partner = partner_find(ha, peer->as.info.port_guid);

	if (!partner) {
		g_ptr_array_add(ha->replica.partners, partner = g_new0(struct partner, 1));
		partner->port_guid = peer->as.info.port_guid;
		partner->serial = partner->answered = random_number();
	}
	partner->forget_at = ha->now + PARTNER_MEMORY;
}

struct peer *replica_source(const struct ha *ha)
{
	struct peer *master = ha->leader;

	return ha->subnet->role == SM_STANDBY && master && peer_is(master, SM_MASTER) &&
			       master->as.version && !stray_fault(ha, master) ?
		       master :
		       NULL;
}

static void set_source(struct partner *partner, bool is_source)
{
	if (is_source == partner->is_source)
		return;
	fetch_reset(partner, LANE_BULK);
	partner->is_source = is_source;
}

void replica_stop(struct ha *ha)
{
	first_copy_stop(ha);
	ha->replica.in_sync = false;
	for_each_partner(ha, partner) {
		set_source(partner, false);
		partner->in_step_until = partner->complain_at = partner->newer_since = 0;
	}
}

/* It does not sign with the M_Key. Once an upgrade is over, any host could use that to get in. */
static bool may_follow_first_version(const struct ha *ha)
{
	const struct policy_secrets *secrets = &ha->policy->secrets;

	return secrets->replication_secret || !secrets->m_key ||
	       !ledger_has(ha->subnet->ledger, LEDGER_POLICY);
}

static void follow(struct ha *ha, struct peer *master)
{
	const struct partner *source = partner_find(ha, master->as.info.port_guid);

	if (master->as.version == PACKET_FIRST_VERSION && may_follow_first_version(ha)) {
		first_copy_step(ha, master);
		return;
	}
	first_copy_stop(ha);
	/* A master that is only late in answering keeps its place, and the copy with it. */
	for_each_partner(ha, partner)
		set_source(partner, partner == source);
	ha->replica.in_sync = source && fetch_is_whole(source) && partner_is_heard(ha, source);
}

void replica_step(struct ha *ha)
{
	struct replica *replica = &ha->replica;
	struct peer *master = replica_source(ha);

	/* Not sooner: the task cannot be woken while it is being created. */
	if (!replica->greetings++)
		ledger_watch(ha->subnet->ledger, wake, ha->task);
	if (replica->refuses_tenants != copies_are_exposed(ha->subnet, ha->policy)) {
		replica->refuses_tenants = !replica->refuses_tenants;
		for_each_partner(ha, partner)
			fetch_reset(partner, LANE_ORDERS);
	}
	for_each_peer(ha, peer)
		meet(ha, peer);
	replica->in_sync = false;
	if (master)
		follow(ha, master);
	standing_step(ha);
	for (unsigned i = replica->partners->len; i--;) {
		struct partner *partner = replica->partners->pdata[i];
		struct peer *peer = roster_find(ha, partner->port_guid);

		if (!peer || ha->now >= partner->forget_at ||
		    (peer->heard && !may_be_partner(ha, peer))) {
			g_ptr_array_remove_index(replica->partners, i);
			continue;
		}
		fetch_step(ha, partner);
		if (peer_is_alive(peer))
			greeting_step(ha, partner, peer);
	}
	progress_step(ha);
}

static void stamp(const struct ha *ha, struct packet *packet)
{
	packet->version = PACKET_VERSION;
	packet->run = ha->replica.run;
	packet->sender = ha->subnet->port_guid;
}

void partner_ask(struct ha *ha, const struct partner *partner, struct packet *request)
{
	const struct peer *peer = roster_find(ha, partner->port_guid);

	stamp(ha, request);
	field_put(request->body, BODY_OTHER_RUN, partner->run);
	request->body_size = MAX(request->body_size, sizeof(uint64_t));
	if (peer && peer->lid)
		packet_request(ha->gsi, peer->lid, request,
			       packet_key(ha->policy, partner->key % packet_key_count(ha->policy)));
}

void report_other_secret(struct ha *ha, const struct peer *peer)
{
	journal_open_problem(ha->subnet->journal, SEVERITY_WARNING, "replication_refused",
			     peer->name,
			     "nothing is replicated with %s, which has another replication secret "
			     "or, if there is none, another M_Key. Give both the same, and reload",
			     peer->name);
}

static bool find_key(const struct ha *ha, const Mai_t *mad, struct packet_key *key)
{
	for (unsigned i = 0; i < packet_key_count(ha->policy); i++)
		if (packet_is_signed(mad, *key = packet_key(ha->policy, i)))
			return true;
	/* A refusal is signed with nothing, so that it gives a stranger nothing to work on. */
	*key = (struct packet_key){ 0 };
	return false;
}

void replica_serve(struct ha *ha, Mai_t *mad)
{
	struct packet request;
	struct packet_key key;

	if (!packet_read(mad, &request) || request.version != PACKET_VERSION)
		return;
	const struct peer *peer = roster_find(ha, request.sender);
	struct partner *partner = partner_find(ha, request.sender);
	struct packet answer = { .subject = request.subject, .serial = request.serial };

	if (!partner || !may_be_partner(ha, peer) || mad->addrInfo.slid != peer->lid)
		return;
	bool is_signed = find_key(ha, mad, &key);

	if (is_signed && request.subject == SUBJECT_GREETING)
		greeting_serve(ha, partner, &request, &answer);
	else if (is_signed && !fetch_serve(ha, partner, &request, &answer))
		return;
	mad->base.method = UMAD_METHOD_GET_RESP;
	mad->base.status = is_signed ? 0 : PACKET_STATUS_DENIED;
	stamp(ha, &answer);
	packet_write(&answer, key, mad);
	mai_send(ha->gsi, mad);
}

/* During a rotation the other may know only an earlier key, so each is tried in turn. */
static void take_refusal(struct ha *ha, struct partner *partner, const struct peer *peer,
			 const struct packet *answer)
{
	if (answer->subject != SUBJECT_GREETING || answer->serial != partner->serial)
		return;
	partner->key++;
	if (++partner->denials >= packet_key_count(ha->policy))
		report_other_secret(ha, peer);
}

void replica_take_answer(struct ha *ha, const Mai_t *mad)
{
	struct packet answer;
	struct packet_key key;

	if (!packet_read(mad, &answer))
		return;
	if (answer.version == PACKET_FIRST_VERSION) {
		first_copy_take_answer(ha, mad, &answer);
		return;
	}
	const struct peer *peer = roster_find(ha, answer.sender);
	struct partner *partner = partner_find(ha, answer.sender);

	if (answer.version != PACKET_VERSION || !partner || !may_be_partner(ha, peer))
		return;
	if (mad->base.status == PACKET_STATUS_DENIED)
		take_refusal(ha, partner, peer, &answer);
	if (mad->base.status || !find_key(ha, mad, &key))
		return;
	if (answer.subject == SUBJECT_GREETING)
		greeting_take_answer(ha, partner, &answer);
	else
		fetch_take_answer(ha, partner, &answer);
	if (!partner->denials && answer.subject == SUBJECT_GREETING)
		journal_close_problem(ha->subnet->journal, "replication_refused", peer->name);
}
