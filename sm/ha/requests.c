/* SMInfo Gets and Sets from other managers and from tools. No device checks these for us. */
#include <infiniband/umad_sm.h>
#include <inttypes.h>

#include "sm/ha/state.h"

#define HINTED_DISCOVERY_PAUSE SECONDS(5)
#define REPEAT_WINDOW SECONDS(2)
#define LONGEST_HOLD MILLISECONDS(300)

/* The asker says who it is. One that no survey has shown is a reason to look again. */
static void take_hint(struct ha *ha, const struct sm_info *asker)
{
	if (asker->port_guid == ha->subnet->port_guid || ha_distrust(ha, asker))
		return;
	struct peer *peer = roster_find(ha, asker->port_guid);

	if (peer && (peer->present || peer_is_alive(peer))) {
		if (asker->state != SM_NOT_ACTIVE && asker->state != peer->as.info.state)
			peer->next_poll = MIN(peer->next_poll, ha->now + POLL_RETRY);
		if (peer->misses < MISSES_GONE || asker->state != SM_MASTER)
			return;
	}
	if (ha->snapshot)
		roster_take_newcomer(ha, fabric_find_port(ha->snapshot->fabric, asker->port_guid));
	/* A master's own sweep is about to hear of a newcomer that is in no hurry. */
	if (ha->now < ha->next_hinted_discovery ||
	    (ha->subnet->role == SM_MASTER && asker->state == SM_NOT_ACTIVE))
		return;
	ha->next_hinted_discovery = ha->now + HINTED_DISCOVERY_PAUSE + 2 * ha->discovery_duration;
	if (ha->subnet->role == SM_MASTER || ha->leader)
		subnet_request_sweep(ha->subnet, SWEEP_SURVEY);
	else
		election_doubt(ha);
}

static bool knows_m_key(const struct ha *ha, uint64_t m_key)
{
	uint64_t known;

	if (!policy_m_key(ha->policy, ha->subnet->port_guid) || !ha->snapshot ||
	    ha->snapshot->self == NO_PORT)
		return true;
	known = snapshot_m_key(ha->snapshot, ha->snapshot->self);
	return !known || m_key == known || m_key == policy_m_key(ha->policy, ha->subnet->port_guid);
}

static const char *accept_handover(struct ha *ha, const struct sm_info *from, struct peer *peer)
{
	bool repeated = from->port_guid == ha->handed_by && ha->now < ha->handed_at + REPEAT_WINDOW;

	if (repeated && ha->subnet->role == SM_MASTER)
		return NULL;
	if (ha->retiring || ha->subnet->role == SM_NOT_ACTIVE ||
	    ha->handover.phase == HANDOVER_OFFERED)
		return "this manager is not standing for election";
	if (ha->subnet->reading_groups && ha->subnet->role != SM_MASTER &&
	    !(peer && peer->as.version))
		return "this manager is still reading the multicast groups";
	ha->handed_by = from->port_guid;
	ha->handed_at = ha->now;
	if (peer) {
		peer_assume_state(peer, SM_STANDBY);
		/* It may outrank us, and must not get the fabric back before it says so itself. */
		peer->as.yielded = true;
	}
	election_doubt(ha);
	if (ha->subnet->role == SM_DISCOVERING)
		return NULL;
	/* A master starts a new term too, since the other may have written anything. */
	if (ha->subnet->role == SM_MASTER)
		election_set_role(ha, SM_DISCOVERING, "another master has handed over");
	if (peer)
		election_set_role(ha, SM_MASTER, "%s handed the fabric over", peer->name);
	else
		election_set_role(ha, SM_MASTER, "0x%016" PRIx64 " handed the fabric over",
				  from->port_guid);
	return NULL;
}

/* Returns why it is refused, or NULL. */
static const char *obey(struct ha *ha, const Mai_t *mad, const struct sm_info *from)
{
	struct peer *peer = roster_find(ha, from->port_guid);

	if (ha_distrust(ha, from) || from->port_guid == ha->subnet->port_guid)
		return "its SM_Key or its GUID is not one of this fabric's managers";
	if (!knows_m_key(ha, field_get(mad->data, SMP_M_KEY)))
		return "it lacks this port's M_Key";
	if (mad->base.amod == SM_ACKNOWLEDGE)
		return NULL;
	if (from->state != SM_MASTER)
		return "only a master may ask that";
	if (mad->base.amod == SM_HANDOVER)
		return accept_handover(ha, from, peer);
	if (mad->base.amod < SM_DISABLE || mad->base.amod > SM_DISCOVER)
		return "there is no such request";
	if (!peer || peer != ha->leader || stray_fault(ha, peer))
		return "it is not the master that this one follows";
	ha->disabled = mad->base.amod == SM_DISABLE;
	if (mad->base.amod == SM_DISCOVER)
		subnet_request_sweep(ha->subnet, SWEEP_SURVEY);
	return NULL;
}

static void answer(struct ha *ha, Mai_t *mad, uint16_t status)
{
	struct candidate self = election_self(ha);

	candidate_answer(ha->subnet->dialect, &self, election_shown_state(ha), status, mad);
	mai_send(ha->smi, mad);
}

static bool may_be_owed_the_fabric(const struct ha *ha, const struct peer *peer)
{
	struct candidate self = election_self(ha);

	if (!peer->heard)
		return peer->misses < MISSES_SUSPECT;
	if (peer == ha->heir)
		return true;
	return peer_is(peer, SM_DISCOVERING) && !peer->as.version && !stray_fault(ha, peer) &&
	       !ha_distrust(ha, &peer->as.info) && candidate_outranks(&peer->as, &self);
}

/*
 * A better OpenSM polls us as soon as it is a standby, without saying who asks. Told that we are
 * master, it sends a trap and can sweep no more until that is repressed, which not every fabric
 * delivers. So it is asked first, and has been handed the fabric by the time that we answer.
 */
static bool hold(struct ha *ha, const Mai_t *mad)
{
	bool held = false;

	for_each_peer(ha, peer) {
		if (ha->subnet->role != SM_MASTER || ha->held_count == HELD_MAX ||
		    !may_be_owed_the_fabric(ha, peer))
			continue;
		peer_assume_state(peer, peer->as.info.state);
		held = peer->holds_up = true;
	}
	if (held && !ha->held_count)
		ha->held_until = ha->now + LONGEST_HOLD;
	if (held)
		ha->held[ha->held_count++] = *mad;
	return held;
}

void requests_release(struct ha *ha)
{
	bool waits = ha->handover.phase == HANDOVER_CATCHING_UP && !ha->handover.to->as.version;

	for_each_peer(ha, peer)
		waits |= peer->holds_up;
	if (ha->held_count && waits && ha->now < ha->held_until) {
		ha_step_by(ha, ha->held_until);
		return;
	}
	for_each_peer(ha, peer)
		peer->holds_up = false;
	while (ha->held_count)
		answer(ha, &ha->held[--ha->held_count], 0);
}

void requests_serve(struct ha *ha, Mai_t *mad)
{
	enum dialect dialect = ha->subnet->dialect;
	bool is_set = mad->base.method == UMAD_METHOD_SET;
	struct candidate from = { 0 };
	const char *refusal = NULL;

	if (mad->base.bversion != smp_format(dialect)->base_version ||
	    mad->active & MAI_ACT_PAYLOAD ||
	    mai_data_size(mad) < smp_payload_size(dialect, mad->base.mclass, 0))
		return;
	bool has_sender = candidate_read(dialect, mad, &from);

	if (is_set)
		refusal = has_sender ? obey(ha, mad, &from.info) : "it is too short";
	else if (from.info.port_guid)
		take_hint(ha, &from.info);
	else if (hold(ha, mad))
		return;
	if (refusal)
		journal_event(ha->subnet->journal, SEVERITY_WARNING, "sm_info_refused",
			      "refused SMInfo request %u from 0x%016" PRIx64 ": %s", mad->base.amod,
			      from.info.port_guid, refusal);

	struct peer *giver = roster_find(ha, from.info.port_guid);

	if (refusal && mad->base.amod == SM_HANDOVER && giver && giver == ha->leader)
		opa_fm_withdraw_claim(ha, "its handover had to be refused");
	answer(ha, mad, refusal ? SMP_STATUS_BAD_VALUE : 0);
	if (is_set && !refusal && mad->base.amod == SM_HANDOVER && giver)
		roster_send(ha, giver, SM_ACKNOWLEDGE, SM_STANDBY);
}
