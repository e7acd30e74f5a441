/* SMInfo Gets and Sets from other managers and from tools. No device checks these for us. */
#include <infiniband/umad_sm.h>
#include <inttypes.h>

#include "sm/ha/state.h"

#define HINTED_LOOK_PAUSE SECONDS(5)
#define REPEAT_WINDOW SECONDS(2)

/* The asker says who it is. One that no survey has shown is a reason to look again. */
static void take_hint(struct ha *ha, const struct sm_info *asker)
{
	if (!asker->port_guid || asker->port_guid == ha->subnet->port_guid ||
	    ha_distrust(ha, asker))
		return;
	struct peer *peer = roster_find(ha, asker->port_guid);

	if (peer && (peer->present || peer_is_alive(peer))) {
		if (asker->state != SM_NOT_ACTIVE && asker->state != peer->as.info.state)
			peer->next_poll = MIN(peer->next_poll, ha->now + POLL_RETRY);
		if (peer->misses < MISSES_GONE || asker->state != SM_MASTER)
			return;
	}
	/* A master's own sweep is about to hear of a newcomer that is in no hurry. */
	if (ha->now < ha->next_hinted_look ||
	    (ha->subnet->role == SM_MASTER && asker->state == SM_NOT_ACTIVE))
		return;
	ha->next_hinted_look = ha->now + HINTED_LOOK_PAUSE + 2 * ha->look_duration;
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
	if (!peer || peer != ha->leader)
		return "it is not the master that this one follows";
	ha->disabled = mad->base.amod == SM_DISABLE;
	if (mad->base.amod == SM_DISCOVER)
		subnet_request_sweep(ha->subnet, SWEEP_SURVEY);
	return NULL;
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
	else
		take_hint(ha, &from.info);
	if (refusal)
		journal_event(ha->subnet->journal, SEVERITY_WARNING, "sm_info_refused",
			      "refused SMInfo request %u from 0x%016" PRIx64 ": %s", mad->base.amod,
			      from.info.port_guid, refusal);

	struct candidate self = election_self(ha);
	struct peer *giver = roster_find(ha, from.info.port_guid);

	candidate_answer(dialect, &self, election_shown_state(ha),
			 refusal ? SMP_STATUS_BAD_VALUE : 0, mad);
	mai_send(ha->smi, mad);
	if (is_set && !refusal && mad->base.amod == SM_HANDOVER && giver)
		roster_send(ha, giver, SM_ACKNOWLEDGE, SM_STANDBY);
}
