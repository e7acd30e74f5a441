/* How much of this ledger each partner has, and which standbys are in step. */
#include "sm/ha/state.h"

#define LAG_ALLOWED SECONDS(10)
#define COMPLAINT_DELAY SECONDS(20)

static bool has_reached(const struct ha *ha, const struct partner *partner, uint64_t sequence)
{
	for (enum ledger_lane lane = 0; lane < LANE_COUNT; lane++)
		if (partner->said.has[lane] < MIN(sequence, ledger_head(ha->subnet->ledger, lane)))
			return false;
	return partner->said.whole && partner_is_heard(ha, partner);
}

bool progress_has_reached(const struct ha *ha, const struct peer *peer, uint64_t sequence)
{
	const struct partner *partner = partner_find(ha, peer->as.info.port_guid);

	return partner && has_reached(ha, partner, sequence);
}

bool progress_is_in_step(const struct ha *ha, const struct peer *peer)
{
	const struct partner *partner = partner_find(ha, peer->as.info.port_guid);

	return ha->subnet->role == SM_MASTER && partner && has_reached(ha, partner, 0) &&
	       ha->now < partner->in_step_until;
}

bool progress_lags(const struct ha *ha, const struct peer *peer)
{
	return ha->subnet->role == SM_MASTER && peer_is(peer, SM_STANDBY) && peer->as.version &&
	       !ha_distrust(ha, &peer->as.info) && !progress_is_in_step(ha, peer);
}

static void set_goals(struct ha *ha, struct partner *partner)
{
	/* Twice, so that one which has all that there is counts as in step from now. */
	for (unsigned i = 0; i < 2 && has_reached(ha, partner, partner->goal); i++) {
		if (partner->goal_set_at)
			partner->in_step_until = partner->goal_set_at + LAG_ALLOWED;
		partner->goal = ledger_sequence(ha->subnet->ledger);
		partner->goal_set_at = ha->now;
	}
}

static void complain(struct ha *ha, struct peer *peer)
{
	struct journal *journal = ha->subnet->journal;
	struct partner *partner = partner_find(ha, peer->as.info.port_guid);

	if (!progress_lags(ha, peer)) {
		if (partner)
			partner->complain_at = 0;
		journal_close_problem(journal, "standby_out_of_step", peer->name);
		return;
	}
	if (partner && !partner->complain_at)
		partner->complain_at = ha->now + COMPLAINT_DELAY;
	if (!partner || ha->now >= partner->complain_at)
		journal_open_problem(
			journal, SEVERITY_WARNING, "standby_out_of_step", peer->name,
			"the standby on %s lacks this master's state, and is not handed "
			"the fabric. %s",
			peer->name,
			partner ? "Run `maism status` there, and check its disk and link" :
				  "It runs an older maism; upgrade it");
}

static void describe(struct ha *ha, const struct partner *partner, struct copy *copy)
{
	copy->port_guid = partner->port_guid;
	g_strlcpy(copy->name, roster_find(ha, partner->port_guid)->name, sizeof(copy->name));
	copy->awaited = partner_is_heard(ha, partner);
	memcpy(copy->reached, partner->said.has, sizeof(copy->reached));
	if (copy->awaited)
		ha_step_by(ha, partner->heard_until);
}

static void publish(struct ha *ha)
{
	const struct copies *old = slot_hold(&ha->subnet->copies);
	size_t size = ha->replica.partners->len * sizeof(struct copy);
	struct copies *copies = g_malloc0(sizeof(*copies) + size);

	shared_init(copies, g_free);
	for_each_partner(ha, partner)
		describe(ha, partner, &copies->at[copies->count++]);
	if (old && old->count == copies->count && memcmp(old->at, copies->at, size) == 0)
		shared_release(copies);
	else
		subnet_publish(ha->subnet, &ha->subnet->copies, copies);
	shared_release(old);
}

void progress_step(struct ha *ha)
{
	for_each_partner(ha, partner)
		set_goals(ha, partner);
	for_each_peer(ha, peer)
		complain(ha, peer);
	publish(ha);
}
