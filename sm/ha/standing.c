/*
 * Records cannot be copied over a fabric that nobody has brought up. So SMInfo shows how new each
 * manager's state is, and the newest takes a vacant fabric; a better one then copies it first.
 *
 * The upper half counts the changes to the policy, and the lower half terms and orders. Only a
 * master raises it, and its standbys after it, so it stands still during an election.
 */
#include "sm/ha/state.h"

#define GREETING_PATIENCE SECONDS(1)
#define POLICY_PATIENCE SECONDS(25)

static uint64_t standing_of(const struct ha *ha, uint32_t count)
{
	return (uint64_t)ledger_generation(ha->subnet->ledger, LEDGER_POLICY) << 32 | count;
}

void standing_load(struct ha *ha)
{
	g_autoptr(GBytes) stored = ledger_get(ha->subnet->ledger, LEDGER_STANDING, "", 1);
	uint32_t count = 0;

	if (stored && g_bytes_get_size(stored) >= sizeof(count))
		count = field_get(g_bytes_get_data(stored, NULL), FIELD(0, 0, 32));
	ha->replica.standing = standing_of(ha, count);
}

/* What a partner has seen counts for us, once we have its orders. */
static uint32_t count_from(const struct partner *partner)
{
	const struct intake *orders = &partner->intakes[LANE_ORDERS];

	return orders->whole && orders->reached >= partner->said.heads[LANE_ORDERS] ?
		       (uint32_t)partner->said.standing :
		       0;
}

static uint32_t count_as_master(struct ha *ha, uint32_t count)
{
	struct replica *replica = &ha->replica;
	uint64_t orders = ledger_head(ha->subnet->ledger, LANE_ORDERS);
	bool has_moved =
		replica->counted_term != ha->subnet->term || replica->counted_orders != orders;

	replica->counted_term = ha->subnet->term;
	replica->counted_orders = orders;
	for_each_partner(ha, partner)
		count = MAX(count, count_from(partner));
	return count + (has_moved && count < UINT32_MAX);
}

void standing_step(struct ha *ha)
{
	const struct peer *master = replica_source(ha);
	const struct partner *source = master ? partner_find(ha, master->as.info.port_guid) : NULL;
	uint32_t before = ha->replica.standing, count = before;

	if (ha->subnet->role == SM_MASTER)
		count = count_as_master(ha, count);
	else if (!source)
		return;
	else if (fetch_is_whole(source))
		count = MAX(count, count_from(source));
	ha->replica.standing = standing_of(ha, count);
	if (count != before)
		ledger_put(ha->subnet->ledger, LEDGER_STANDING, "", 1,
			   &(uint32_t){ htobe32(count) }, sizeof(count));
}

static bool is_candidate(const struct ha *ha, const struct peer *peer)
{
	return peer_is_alive(peer) && peer->as.info.state != SM_NOT_ACTIVE &&
	       !stray_fault(ha, peer) && !ha_distrust(ha, &peer->as.info);
}

/* If no Active link leads there yet, that manager must bring the fabric up. */
static bool defers_to(struct ha *ha, const struct peer *peer, struct partner *partner)
{
	bool is_heard = partner_is_heard(ha, partner);

	partner->newer_since = partner->newer_since ?: ha->now;

	uint64_t until = partner->newer_since + (is_heard ? POLICY_PATIENCE : GREETING_PATIENCE);

	if (ha->now < until)
		ha_step_by(ha, until);
	else if (!is_heard)
		election_set_role(ha, SM_DISCOVERING, "%s has a newer policy", peer->name);
	return ha->now < until || !is_heard;
}

bool standing_defers(struct ha *ha)
{
	uint64_t ours = standing_of(ha, UINT32_MAX);

	for_each_peer(ha, peer) {
		struct partner *partner = partner_find(ha, peer->as.info.port_guid);

		if (peer->as.standing > ours && is_candidate(ha, peer) &&
		    (!partner || (!partner->denials && defers_to(ha, peer, partner))))
			return true;
	}
	for_each_partner(ha, partner)
		partner->newer_since = 0;
	return false;
}

/* A candidate that knows nothing of standings would rank the others differently, so none counts. */
uint64_t standing_shown(const struct ha *ha)
{
	for_each_peer(ha, peer)
		if (peer->as.version < PACKET_VERSION && is_candidate(ha, peer))
			return 0;
	return ha->replica.standing;
}
