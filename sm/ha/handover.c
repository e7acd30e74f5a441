/*
 * Giving the fabric away. The master first lets a maism standby catch up, then stops writing, and
 * only then offers the fabric: there may be no master for a moment, but never two.
 */
#include "sm/core/json.h"
#include "sm/ha/state.h"

#define OFFER_PATIENCE SECONDS(1)
#define OFFER_RETRY MILLISECONDS(100)
#define REQUEST_PATIENCE SECONDS(15)
#define DECLINED_PAUSE SECONDS(60)

enum { ROUNDS_MAX = 3 };

/* If one is under way, it is only redirected or hurried. */
void handover_begin(struct ha *ha, struct peer *to, bool voluntary, uint64_t patience)
{
	struct handover *handover = &ha->handover;

	if (!voluntary && to->as.version && peer_is(to, SM_STANDBY) && !progress_is_in_step(ha, to))
		return;
	if (handover->phase == HANDOVER_NONE) {
		*handover = (struct handover){
			.phase = HANDOVER_CATCHING_UP,
			.sequence = ledger_sequence(ha->subnet->ledger),
			.deadline = NEVER,
		};
		ha_step_by(ha, 0);
	}
	handover->to = to;
	handover->voluntary |= voluntary;
	handover->deadline = MIN(handover->deadline, ha->now + patience);
	ha_step_by(ha, handover->deadline);
}

void handover_abandon(struct ha *ha, const char *why)
{
	struct handover *handover = &ha->handover;

	if (handover->phase == HANDOVER_NONE)
		return;
	journal_event(ha->subnet->journal, SEVERITY_WARNING, "handover_failed",
		      "the handover to %s failed: %s", handover->to->name, why);
	if (handover->call)
		control_fail(handover->call, "the handover to %s failed: %s", handover->to->name,
			     why);
	ha->yielded = false;
	ha->heir = NULL;
	*handover = (struct handover){ 0 };
	ha_step_by(ha, 0);
}

static void give_up(struct ha *ha, const char *why)
{
	ha->handover.to->declined_until = ha->now + DECLINED_PAUSE;
	handover_abandon(ha, why);
}

void handover_take_answer(struct ha *ha, struct peer *peer, uint16_t status)
{
	struct handover *handover = &ha->handover;

	if (handover->phase != HANDOVER_OFFERED || peer != handover->to)
		return;
	if (status) {
		give_up(ha, "it refused; see its log");
		return;
	}
	journal_event(ha->subnet->journal, SEVERITY_INFO, "handover",
		      "handed the fabric over to %s", peer->name);
	if (handover->call)
		control_reply(handover->call, json_pack("{ss so}", "name", peer->name, "guid",
							json_guid(peer->as.info.port_guid)));
	*handover = (struct handover){ 0 };
	peer->next_poll = 0;
}

/* What changed while it caught up is copied too, but a busy ledger must not put it off for ever. */
static bool has_caught_up(struct ha *ha)
{
	struct handover *handover = &ha->handover;

	for (; progress_has_reached(ha, handover->to, handover->sequence); handover->rounds++) {
		if (handover->rounds == ROUNDS_MAX)
			return true;
		handover->sequence = ledger_sequence(ha->subnet->ledger);
	}
	return false;
}

/*
 * An heir waits for the disk, so that a restart here does not take the fabric back from it. A maism
 * waits for the sweep too, which alone knows that it disabled a port on an order since withdrawn.
 */
static bool is_ready(struct ha *ha, const struct peer *to)
{
	struct subnet *subnet = ha->subnet;

	if (to->as.version)
		return has_caught_up(ha) &&
		       subnet->orders_followed >=
			       ledger_received_at(subnet->ledger, LEDGER_DISABLED_PORT);
	return to != ha->heir || ledger_is_stored(subnet->ledger, ha->handover.sequence);
}

/* With another master, or when stopping, to keep the fabric is no choice. */
static bool is_still_copying(const struct ha *ha, const struct peer *to)
{
	return to->as.version && peer_is(to, SM_STANDBY) && !ha->retiring && !ha->handover.rounds;
}

static void catch_up(struct ha *ha)
{
	struct handover *handover = &ha->handover;
	struct peer *to = handover->to;

	if (ha->subnet->role != SM_MASTER) {
		handover_abandon(ha, "this manager is master no longer");
	} else if (to == ha->heir && peer_is(to, SM_NOT_ACTIVE)) {
		if (ha->now >= handover->deadline)
			give_up(ha, "it stays inactive; restart it");
	} else if (!peer_is(to, SM_STANDBY) && !peer_is(to, SM_MASTER)) {
		handover_abandon(ha, "it is a standby no longer");
	} else if (ha->now >= handover->deadline && is_still_copying(ha, to)) {
		give_up(ha, "it has not yet copied this master's state; see `maism status`");
	} else if (is_ready(ha, to) || ha->now >= handover->deadline) {
		ha->yielded = handover->voluntary;
		election_set_role(ha, SM_STANDBY, "it is handing over to %s", to->name);
		handover->phase = HANDOVER_OFFERED;
		handover->deadline = ha->now + OFFER_PATIENCE;
	}
}

static void offer(struct ha *ha)
{
	struct handover *handover = &ha->handover;

	if (ha->now >= handover->deadline) {
		give_up(ha, "it did not answer");
		return;
	}
	if (ha->now >= handover->next_try) {
		roster_send(ha, handover->to, SM_HANDOVER, SM_MASTER);
		handover->next_try = ha->now + OFFER_RETRY;
	}
	ha_step_by(ha, handover->next_try);
}

void handover_step(struct ha *ha)
{
	if (ha->handover.phase == HANDOVER_CATCHING_UP)
		catch_up(ha);
	if (ha->handover.phase == HANDOVER_OFFERED)
		offer(ha);
	if (ha->handover.phase != HANDOVER_NONE)
		ha_step_by(ha, ha->handover.deadline);
}

void handover_command(struct subnet *subnet, void *state, struct control_call *call)
{
	struct ha *ha = state;

	pthread_mutex_lock(&ha->lock);
	struct peer *successor = election_best_other(ha, SM_STANDBY) ?: strays_best_heir(ha);

	if (subnet->role != SM_MASTER) {
		control_fail(call, "this manager is %s; ask the master to hand over",
			     sm_state_name(subnet->role));
	} else if (ha->handover.phase != HANDOVER_NONE) {
		control_fail(call, "a handover to %s is already under way", ha->handover.to->name);
	} else if (!successor) {
		control_fail(call, "there is no standby to hand over to; start one, and check "
				   "that `maism status` lists it and finds no fault with it");
	} else {
		if (stray_fault(ha, successor))
			strays_name_heir(ha, successor);
		handover_begin(ha, successor, true, REQUEST_PATIENCE);
		ha->handover.call = call;
	}
	pthread_mutex_unlock(&ha->lock);
}
