/*
 * Strays: managers that would open a partitioned fabric if they got it. They are any unlisted one
 * of another kind, and a maism whose policy declares no partitions. While there are tenants, any
 * that knows nothing of those is one too, and counts as of another kind.
 *
 * None is handed the fabric unasked. One of another kind is disabled while it waits, or it would
 * take over when the master stops. One that is master is shown the top priority, so that it hands
 * over, and is overridden if it does not. That needs custody, a record that the fabric was ours: a
 * manager that had it first, or was given it on request, is followed like any other.
 */
#include "sm/ha/state.h"

#define ORDER_PAUSE SECONDS(2)
#define HANDOVER_PATIENCE SECONDS(5)

static bool is_listed(const struct ha *ha, const struct peer *peer)
{
	return ha->policy->manager.allowed.count &&
	       policy_allows_manager(ha->policy, peer->as.info.port_guid);
}

static bool would_drop_tenants(const struct ha *ha, const struct peer *peer)
{
	return ha->subnet->has_tenants && !peer->as.knows_tenants;
}

const char *stray_fault(const struct ha *ha, const struct peer *peer)
{
	if (!peer->heard || ha->subnet->observe || peer == ha->heir ||
	    (peer->as.info.state == SM_MASTER && !ha->has_custody))
		return NULL;
	if (would_drop_tenants(ha, peer))
		return "knows nothing of tenants";
	if (!ha->policy->partitions.count)
		return NULL;
	if (peer->as.version)
		return peer->as.lacks_partitions ? "has no partitions in its policy" : NULL;
	return is_listed(ha, peer) ? NULL : "is not maism, and is not in manager.allowed";
}

static bool is_stray_master(const struct ha *ha, const struct peer *peer)
{
	return peer_is(peer, SM_MASTER) && stray_fault(ha, peer);
}

bool stray_is_overridden(const struct ha *ha, const struct peer *peer)
{
	return is_stray_master(ha, peer) && peer->override_at && ha->now >= peer->override_at;
}

static void set_custody(struct ha *ha, bool held)
{
	bool is_open = held && !ha->policy->partitions.count;

	if (held == ha->has_custody && is_open == ha->custody_is_open)
		return;
	ha->has_custody = held;
	ha->custody_is_open = is_open;
	if (held)
		ledger_put(ha->subnet->ledger, LEDGER_CUSTODY, "", 1, "\1", is_open);
	else
		ledger_delete(ha->subnet->ledger, LEDGER_CUSTODY, "", 1);
}

void strays_read_custody(struct ha *ha)
{
	g_autoptr(GBytes) custody = ledger_get(ha->subnet->ledger, LEDGER_CUSTODY, "", 1);

	ha->has_custody = custody != NULL;
	ha->custody_is_open = custody && g_bytes_get_size(custody);
}

void strays_name_heir(struct ha *ha, struct peer *peer)
{
	ha->heir = peer;
	set_custody(ha, false);
}

struct peer *strays_best_heir(const struct ha *ha)
{
	struct peer *best = NULL;

	for_each_peer(ha, peer)
		if ((peer_is(peer, SM_STANDBY) || peer_is(peer, SM_NOT_ACTIVE)) &&
		    !peer->as.version && stray_fault(ha, peer) &&
		    !ha_distrust(ha, &peer->as.info) && peer_is_better(peer, best))
			best = peer;
	return best;
}

void strays_report(struct ha *ha, const struct peer *peer)
{
	const char *fault = stray_fault(ha, peer);
	const char *remedy =
		would_drop_tenants(ha, peer) ?
			"Run this version of maism there, with a replication_secret on "
			"every manager, or stop it" :
		peer->as.version ? "Give it this policy, and reload it" :
				   "Stop it or, if it has the same partitions, list it and every "
				   "maism in manager.allowed and reload";
	bool rules = peer->as.info.state == SM_MASTER;
	/* A stranger that only waits has its problem already. */
	bool is_open = fault && (rules || !ha_distrust(ha, &peer->as.info));

	/* One that has just become master is logged again. */
	if (!is_open || (rules && !peer->override_at))
		journal_close_problem(ha->subnet->journal, "stray_manager", peer->name);
	if (is_open)
		journal_open_problem(ha->subnet->journal,
				     rules && !ha->policy->secrets.m_key ? SEVERITY_ERROR :
									   SEVERITY_WARNING,
				     "stray_manager", peer->name, "the manager on %s %s, %s. %s",
				     peer->name, fault,
				     rules ? "yet acts as master, and may remove the partitions" :
					     "so it is kept from becoming master",
				     remedy);
}

static void order(struct ha *ha, struct peer *peer, enum sm_control control)
{
	if (control == peer->last_order && ha->now < peer->ordered_at + ORDER_PAUSE)
		return;
	roster_send(ha, peer, control, SM_MASTER);
	peer->last_order = control;
	peer->ordered_at = ha->now;
	peer->next_poll = MIN(peer->next_poll, ha->now + POLL_RETRY);
	ha_step_by(ha, peer->next_poll);
}

/* A maism is left a standby: it refuses a fabric whose partitions it would remove. */
static void disable_or_enable(struct ha *ha, struct peer *peer)
{
	if (peer->as.version ? would_drop_tenants(ha, peer) : stray_fault(ha, peer) != NULL) {
		peer->kept_out = true;
		if (peer_is(peer, SM_STANDBY))
			order(ha, peer, SM_DISABLE);
	} else if (!peer_is(peer, SM_NOT_ACTIVE)) {
		peer->kept_out &= !peer_is_alive(peer);
	} else if ((peer->kept_out || (!peer->as.version && is_listed(ha, peer))) &&
		   !ha_distrust(ha, &peer->as.info)) {
		order(ha, peer, SM_GO_STANDBY);
	}
}

/* While it is overridden, and once more when it has stopped, what it wrote is put right. */
static void undo_writes(struct ha *ha, struct peer *peer)
{
	bool overridden = stray_is_overridden(ha, peer);

	if (overridden ? backoff_is_due(ha, &peer->audits) : peer->audits.pause != 0)
		subnet_request_sweep(ha->subnet, SWEEP_FULL);
	if (!overridden)
		peer->audits.pause = 0;
}

static void time_override(struct ha *ha, struct peer *peer)
{
	if (!is_stray_master(ha, peer)) {
		/* A few lost polls do not renew its time. */
		if (peer_is_alive(peer) || !peer->present)
			peer->override_at = 0;
		return;
	}
	/* A stranger's handover would be refused, so none is awaited. */
	if (!peer->override_at)
		peer->override_at =
			ha->now + (ha_distrust(ha, &peer->as.info) ? 0 : HANDOVER_PATIENCE);
	if (ha->now < peer->override_at)
		ha_step_by(ha, peer->override_at);
}

void strays_step(struct ha *ha)
{
	bool is_master = ha->subnet->role == SM_MASTER;
	bool may_claim = is_master || !ha->leader || stray_fault(ha, ha->leader);

	if (is_master)
		set_custody(ha, !ha->heir && (ha->policy->partitions.count ||
					      ha->subnet->has_tenants || ha->custody_is_open));
	ha->reclaiming = false;
	for_each_peer(ha, peer) {
		ha->reclaiming |= may_claim && is_stray_master(ha, peer);
		time_override(ha, peer);
		if (is_master) {
			disable_or_enable(ha, peer);
			undo_writes(ha, peer);
		}
	}
}
