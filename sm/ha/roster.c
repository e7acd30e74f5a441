/* The other managers: who they are, what they last said, and polling them. */
#include <infiniband/umad_sm.h>
#include <inttypes.h>

#include "ib/attr.h"
#include "sm/ha/state.h"
#include "sm/pipeline/smp_request.h"

#define POLL_LEADER MILLISECONDS(200)
#define POLL_OTHERS MILLISECONDS(500)
#define POLL_HUNG SECONDS(1)
#define ANSWER_TIMEOUT MILLISECONDS(500)

/* The modifier of a Get(PortInfo) for the port that receives it. */
static const uint32_t own_port_modifier[DIALECT_COUNT] = { [DIALECT_OMNIPATH] = 1 << 24 };

struct peer *roster_find(const struct ha *ha, uint64_t port_guid)
{
	for_each_peer(ha, peer)
		if (peer->as.info.port_guid == port_guid)
			return peer;
	return NULL;
}

const char *ha_distrust(const struct ha *ha, const struct sm_info *info)
{
	if (info->sm_key != policy_sm_key(ha->policy, ha->subnet->dialect))
		return "has another SM_Key";
	if (!policy_allows_manager(ha->policy, info->port_guid))
		return "is not among the managers that the policy allows";
	return NULL;
}

static bool is_gone(const struct peer *peer)
{
	return !peer->present && peer->misses >= MISSES_GONE;
}

/* A full roster gives up one that has gone, or for a rival that matters more, one that is silent.
 */
static struct peer *add_peer(struct ha *ha, uint64_t port_guid)
{
	struct peer *place = NULL;

	if (ha->peers->len < PEERS_MAX)
		g_ptr_array_add(ha->peers, place = g_new(struct peer, 1));
	for_each_peer(ha, peer)
		if (!place && peer != ha->leader && peer != ha->handover.to && peer != ha->heir &&
		    peer->misses >= MISSES_GONE)
			place = peer;
	if (place)
		*place = (struct peer){ .as.info.port_guid = port_guid };
	return place;
}

static void set_name(struct peer *peer, const struct name *node)
{
	g_snprintf(peer->name, sizeof(peer->name), "%s (0x%016" PRIx64 ")", node->text,
		   peer->as.info.port_guid);
}

/* It is polled by LID at once, since the sweep may be busy. */
void roster_take_newcomer(struct ha *ha, port_id id)
{
	if (id == NO_PORT || id == ha->snapshot->self || !ha->snapshot->fabric->ports[id].lid)
		return;
	const struct port *port = &ha->snapshot->fabric->ports[id];
	struct name name = node_name(ha->snapshot->fabric, port->node);
	struct peer *peer = roster_find(ha, port->guid) ?: add_peer(ha, port->guid);

	if (!peer || !(is_gone(peer) || !peer->name[0]))
		return;
	ha_step_by(ha, 0);
	*peer = (struct peer){ .as.info.port_guid = port->guid,
			       .m_key = snapshot_m_key(ha->snapshot, id),
			       .lid = port->lid,
			       .by_lid = true };
	set_name(peer, &name);
}

static void take_rival(struct ha *ha, struct peer *peer, const struct rival *rival)
{
	bool moved = peer->path.hops != rival->path.hops ||
		     memcmp(peer->path.port + 1, rival->path.port + 1, rival->path.hops) != 0;

	if (!peer->present && !peer_is_alive(peer))
		*peer = (struct peer){ .as.info.port_guid = rival->port_guid };
	else if (moved)
		peer->misses = MIN(peer->misses, MISSES_SUSPECT);
	set_name(peer, &rival->name);
	peer->path = rival->path;
	peer->m_key = rival->m_key;
	peer->lid = rival->lid;
	peer->present = true;
	peer->by_lid = false;
	peer->next_poll = ha->now;
}

static bool is_in_survey(const struct survey *survey, uint64_t port_guid)
{
	for (unsigned i = 0; i < survey->rival_count; i++)
		if (survey->rivals[i].port_guid == port_guid)
			return true;
	return false;
}

static void note_departure(struct ha *ha, struct peer *peer)
{
	journal_close_problem(ha->subnet->journal, "stranger", peer->name);
	journal_close_problem(ha->subnet->journal, "stray_manager", peer->name);
	journal_close_problem(ha->subnet->journal, "policy_differs", peer->name);
	journal_close_problem(ha->subnet->journal, "replication_refused", peer->name);
	if (peer == ha->heir)
		ha->heir = NULL;
	if (peer->heard)
		journal_event(ha->subnet->journal, SEVERITY_WARNING, "manager_gone",
			      "the manager on %s has gone", peer->name);
}

void roster_take_survey(struct ha *ha)
{
	const struct survey *survey = ha->survey;
	unsigned ignored = 0;

	for_each_peer(ha, peer) {
		bool left = peer->present && !is_in_survey(survey, peer->as.info.port_guid);

		peer->heard_since_survey = false;
		peer->present &= !left;
		if (left && is_gone(peer))
			note_departure(ha, peer);
		else if (!is_gone(peer))
			peer->next_poll = MIN(peer->next_poll, ha->now + POLL_RETRY);
	}
	for (const struct rival *rival = survey->rivals;
	     rival < survey->rivals + survey->rival_count; rival++) {
		struct peer *peer =
			roster_find(ha, rival->port_guid) ?: add_peer(ha, rival->port_guid);

		if (peer)
			take_rival(ha, peer, rival);
		ignored += !peer;
	}
	if (ignored)
		journal_open_problem(ha->subnet->journal, SEVERITY_ERROR, "too_many_managers", "",
				     "%u ports claim to be managers, and only %d are followed; "
				     "stop those that are not needed",
				     survey->rival_count, PEERS_MAX);
	else
		journal_close_problem(ha->subnet->journal, "too_many_managers", "");
}

static void send_request(struct ha *ha, struct peer *peer, Mai_t *mad, bool by_lid)
{
	if (mai_request(ha->smi, mad, ANSWER_TIMEOUT, 0) == VSTATUS_OK)
		peer->polls[peer->poll_count++ % PEER_TIDS] =
			(struct poll){ MAI_MASK_TID(mad->base.tid), true, by_lid };
}

/* A Get describes its sender too, so that a manager learns of one that it had missed. */
static void send_sm_info(struct ha *ha, struct peer *peer, enum sm_control control,
			 enum sm_state as, bool by_lid)
{
	enum dialect dialect = ha->subnet->dialect;
	struct sm_info self = election_self(ha).info;
	struct smp_request request = {
		.path = &peer->path,
		.m_key = peer->m_key,
		.modifier = control,
		.attribute = UMAD_SM_ATTR_SM_INFO,
		.data_size = attr_layout(dialect)->sm.size,
		.method = control ? UMAD_METHOD_SET : UMAD_METHOD_GET,
	};
	Mad_t header = { .method = request.method, .aid = request.attribute, .amod = control };
	Mai_t mad;
	uint8_t *data = by_lid ? routed_smp_build(dialect, &header, peer->lid, peer->m_key,
						  request.data_size, &mad) :
				 smp_request_build(dialect, &request, &mad);

	self.state = as;
	/* opa-fm logs a line for each Get from an inactive manager. */
	if (!ha->subnet->observe && (as != SM_NOT_ACTIVE || peer->as.version || !peer->heard))
		sm_info_write(dialect, &self, data);
	send_request(ha, peer, &mad, by_lid);
}

void roster_send(struct ha *ha, struct peer *peer, enum sm_control control, enum sm_state as)
{
	send_sm_info(ha, peer, control, as, peer->by_lid);
}

void roster_ask_lid(struct ha *ha, struct peer *peer)
{
	struct smp_request request = {
		.path = &peer->path,
		.m_key = peer->m_key,
		.modifier = own_port_modifier[ha->subnet->dialect],
		.attribute = UMAD_SM_ATTR_PORT_INFO,
		.method = UMAD_METHOD_GET,
	};
	Mai_t mad;

	if (peer->by_lid)
		return;
	smp_request_build(ha->subnet->dialect, &request, &mad);
	send_request(ha, peer, &mad, false);
}

/* A master's snapshot has the LIDs and keys that it gave out after the survey. */
static void refresh_address(struct ha *ha, struct peer *peer)
{
	if (ha->subnet->role != SM_MASTER || !ha->snapshot ||
	    ha->snapshot->term != ha->subnet->term)
		return;
	port_id port = fabric_find_port(ha->snapshot->fabric, peer->as.info.port_guid);

	if (port == NO_PORT || !port_is_addressable(ha->snapshot->fabric, port))
		return;
	peer->lid = ha->snapshot->fabric->ports[port].lid;
	peer->m_key = snapshot_m_key(ha->snapshot, port) ?: peer->m_key;
}

/* After a miss it tries the other way too: a cut seldom breaks both the path and the tables. */
static void poll_peer(struct ha *ha, struct peer *peer)
{
	bool by_lid = peer->lid && (!peer->path.hops || peer->by_lid != peer->misses % 2);

	send_sm_info(ha, peer, 0, election_shown_state(ha), by_lid);
	peer->misses++;
	peer->next_poll = ha->now + (peer->misses > MISSES_HUNG_FOREIGN ? POLL_HUNG : POLL_RETRY);
	if (is_gone(peer))
		note_departure(ha, peer);
}

void roster_poll(struct ha *ha)
{
	for_each_peer(ha, peer) {
		if (is_gone(peer))
			continue;
		refresh_address(ha, peer);
		if (ha->now >= peer->next_poll)
			poll_peer(ha, peer);
		ha_step_by(ha, peer->next_poll);
	}
}

void peer_assume_state(struct peer *peer, enum sm_state state)
{
	peer->as.info.state = state;
	peer->next_poll = 0;
	memset(peer->polls, 0, sizeof(peer->polls));
}

static void take_sm_info(struct ha *ha, struct peer *peer, const struct candidate *answer)
{
	struct journal *journal = ha->subnet->journal;
	const char *distrust = ha_distrust(ha, &answer->info);

	if (distrust)
		journal_open_problem(journal, SEVERITY_WARNING, "stranger", peer->name,
				     "the manager on %s %s, and is %s. Stop it, or correct its "
				     "SM_Key or manager.allowed",
				     peer->name, distrust, sm_state_name(answer->info.state));
	else
		journal_close_problem(journal, "stranger", peer->name);
	if (!distrust && !peer->heard)
		journal_event(journal, SEVERITY_INFO, "manager_found",
			      "found %s on %s, with priority %u: it is %s",
			      answer->version ? "maism" : "another manager", peer->name,
			      answer->info.priority, sm_state_name(answer->info.state));
	if (answer->info.state != peer->as.info.state)
		peer->nudges.pause = 0;
	/* A master drops its partitions only by a forced reload. */
	if (peer == ha->leader && peer_is(peer, SM_MASTER) && peer->as.version &&
	    !peer->as.lacks_partitions && answer->lacks_partitions)
		strays_name_heir(ha, peer);
	peer->as = *answer;
	peer->heard = peer->heard_since_survey = true;
	peer->misses = 0;
	peer->holds_up = false;
	peer->next_poll = ha->now + (peer == ha->leader || !ha->leader ? POLL_LEADER : POLL_OTHERS);
	strays_report(ha, peer);
}

static void take_answer(struct ha *ha, struct peer *peer, const Mai_t *mad, bool by_lid)
{
	const struct attr_layout *layout = attr_layout(ha->subnet->dialect);
	uint16_t status = smp_status(mad);
	struct candidate answer;

	if (mad->base.aid == UMAD_SM_ATTR_PORT_INFO) {
		const uint8_t *info = smp_data(ha->subnet->dialect, mad, layout->port.size);

		if (info && !status && field_get(info, layout->port.lid) <= LID_UNICAST_MAX)
			peer->lid = field_get(info, layout->port.lid);
	} else if (mad->base.amod == SM_HANDOVER) {
		handover_take_answer(ha, peer, status);
	} else if (!mad->base.amod && !status &&
		   candidate_read(ha->subnet->dialect, mad, &answer) &&
		   answer.info.port_guid == peer->as.info.port_guid) {
		peer->by_lid = by_lid;
		take_sm_info(ha, peer, &answer);
	}
}

void roster_take_answer(struct ha *ha, const Mai_t *mad)
{
	for_each_peer(ha, peer) {
		for (struct poll *poll = peer->polls; poll < peer->polls + PEER_TIDS; poll++) {
			if (!poll->open || poll->tid != MAI_MASK_TID(mad->base.tid))
				continue;
			poll->open = false;
			take_answer(ha, peer, mad, poll->by_lid);
			return;
		}
	}
}

static bool same_managers(const struct peers *a, const struct peers *b)
{
	if (!a || a->count != b->count)
		return false;
	for (const struct sm_info *x = a->managers, *y = b->managers; x < a->managers + a->count;
	     x++, y++)
		if (x->port_guid != y->port_guid || x->sm_key != y->sm_key ||
		    x->priority != y->priority || x->state != y->state)
			return false;
	return true;
}

void roster_publish(struct ha *ha)
{
	const struct peers *old = slot_hold(&ha->subnet->peers);
	struct peers *peers =
		g_malloc0(sizeof(*peers) + (1 + ha->peers->len) * sizeof(struct sm_info));

	shared_init(peers, g_free);
	peers->managers[peers->count++] = election_self(ha).info;
	for_each_peer(ha, peer)
		if (peer_is_alive(peer))
			peers->managers[peers->count++] = peer->as.info;
	if (same_managers(old, peers))
		shared_release(peers);
	else
		subnet_publish(ha->subnet, &ha->subnet->peers, peers);
	shared_release(old);
}
