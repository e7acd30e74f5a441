/* The one thing that a simulated host does of its own accord: keep its multicast memberships. */
#include <infiniband/umad_sa.h>
#include <infiniband/umad_sa_mcm.h>

#include "hw/sim/model.h"
#include "ib/attr_vport.h"

enum {
	GID_SIZE = 16,
	IPOIB_Q_KEY = 0xb1b,
	RETRY_SECONDS = 1,
	BACKOFF_SECONDS_MAX = 16,
	LEAVE_TRIES = 4,
	LEAVE_MASK = UMAD_SA_MCM_COMP_MASK_MGID | UMAD_SA_MCM_COMP_MASK_PORT_GID |
		     UMAD_SA_MCM_COMP_MASK_JOIN_STATE,
	JOIN_MASK = LEAVE_MASK | UMAD_SA_MCM_COMP_MASK_PKEY,
	CREATE_MASK = JOIN_MASK | UMAD_SA_MCM_COMP_MASK_QKEY | UMAD_SA_MCM_COMP_MASK_TCLASS |
		      UMAD_SA_MCM_COMP_MASK_SL | UMAD_SA_MCM_COMP_MASK_FLOW_LABEL,
};

/* No endpoint's agent has this upper half. */
#define HOST_TID UINT64_C(0xffffffff00000000)

struct membership {
	struct sim_timer timer;
	port_id port; /* perhaps a virtual one, which shares its host's list */
	uint8_t mgid[GID_SIZE];
	uint16_t pkey;
	lid_t mlid;
	uint64_t tid; /* of the open request, or 0 */
	unsigned refusals, tries;
	bool broadcast; /* IPoIB's own, which only the manager creates */
	bool creating, leaving;
};

static GSList **list_of(struct sim *sim, port_id endpoint)
{
	return &sim->ports[endpoint_host(endpoint)].memberships;
}

static void drop_membership(struct sim *sim, struct membership *membership)
{
	GSList **list = list_of(sim, membership->port);

	*list = g_slist_remove(*list, membership);
	sim_timer_stop(&membership->timer);
	g_free(membership);
}

static void ask(struct sim *sim, struct sim_timer *timer)
{
	struct membership *membership = (struct membership *)timer;
	port_id port = membership->port;
	union {
		struct umad_sa_packet sa;
		uint8_t bytes[PACKET_MAX];
	} mad;
	struct umad_sa_mcmember_record *record = (void *)mad.sa.data;
	struct mad_packet packet =
		sim_wire_request(sim, endpoint_host(port), mad.bytes, UMAD_CLASS_SUBN_ADM,
				 membership->leaving ? UMAD_SA_METHOD_DELETE : UMAD_METHOD_SET,
				 UMAD_SA_ATTR_MCMEMBER_REC);

	if (membership->leaving && ++membership->tries > LEAVE_TRIES) {
		drop_membership(sim, membership);
		return;
	}
	membership->tid = membership->tid ?: HOST_TID | ++sim->last_tid;
	mad.sa.mad_hdr.base_version = UMAD_BASE_VERSION;
	mad.sa.mad_hdr.class_version = UMAD_SA_CLASS_VERSION;
	mad.sa.mad_hdr.tid = htobe64(membership->tid);
	mad.sa.comp_mask = htobe64(membership->leaving	? LEAVE_MASK :
				   membership->creating ? CREATE_MASK :
							  JOIN_MASK);
	memcpy(record->mgid, membership->mgid, GID_SIZE);
	field_put(record->portgid, FIELD(0, 0, 64),
		  info_get(sim, packet.from, sim->layout->port.gid_prefix));
	field_put(record->portgid, FIELD(8, 0, 64), sim_guid_of(sim, port));
	record->pkey = htobe16(membership->pkey);
	record->qkey = htobe32(IPOIB_Q_KEY);
	record->scope_state = UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER;
	packet.pkey = sim_pkey_at(sim, port, sim_pkey_match(sim, port, PKEY_FULL | PKEY_DEFAULT));
	packet.from_index = endpoint_index(port);
	packet.slid = sim_lid_of(sim, port);
	packet.has_grh = sim_needs_grh(sim, port);
	packet.to_guid = SA_WELL_KNOWN_GUID;
	sim->stats.joins += !membership->leaving;
	sim_timer_start(sim, timer, SECONDS(RETRY_SECONDS));
	sim_wire_send(sim, &packet);
}

static void start_asking(struct sim *sim, struct membership *membership)
{
	membership->tid = membership->refusals = membership->tries = 0;
	membership->creating = false;
	if (!membership->leaving)
		membership->mlid = 0;
	if (sim_state_of(sim, membership->port) == PORT_ACTIVE)
		sim_timer_start(sim, &membership->timer, 0);
}

static void take_answer(struct sim *sim, struct membership *membership, const uint8_t *mad)
{
	unsigned status = field_get(mad, MAD_STATUS_CODE);
	const uint8_t *record = mad + offsetof(struct umad_sa_packet, data);

	membership->tid = 0;
	if (membership->leaving) {
		drop_membership(sim, membership);
	} else if (!status) {
		membership->mlid = field_get(
			record + offsetof(struct umad_sa_mcmember_record, mlid), FIELD(0, 0, 16));
		sim_timer_stop(&membership->timer);
	} else if (status >> 8 == UMAD_SA_STATUS_INSUF_COMPS && !membership->creating &&
		   !membership->broadcast) {
		membership->creating = true;
		sim_timer_start(sim, &membership->timer, 0);
	} else {
		membership->creating = false;
		membership->refusals += RETRY_SECONDS << membership->refusals < BACKOFF_SECONDS_MAX;
		sim_timer_start(sim, &membership->timer,
				SECONDS(RETRY_SECONDS << membership->refusals));
	}
}

bool sim_host_receive(struct sim *sim, const struct mad_packet *packet)
{
	uint64_t tid = field_get(packet->mad, MAD_TID);

	if (tid < HOST_TID || !(field_get(packet->mad, MAD_METHOD) & UMAD_METHOD_RESP_MASK) ||
	    packet->length <
		    offsetof(struct umad_sa_packet, data) + sizeof(struct umad_sa_mcmember_record))
		return false;
	for (GSList *link = sim->ports[packet->to].memberships; link; link = link->next) {
		struct membership *membership = link->data;

		if (membership->tid == tid &&
		    endpoint_index(membership->port) == packet->to_index) {
			take_answer(sim, membership, packet->mad);
			break;
		}
	}
	return true;
}

static struct membership *find_membership(struct sim *sim, port_id port, const uint8_t *mgid)
{
	for (GSList *link = *list_of(sim, port); link; link = link->next) {
		struct membership *membership = link->data;

		if (membership->port == port && !memcmp(membership->mgid, mgid, GID_SIZE))
			return membership;
	}
	return NULL;
}

static struct membership *want(struct sim *sim, port_id port, const uint8_t *mgid, uint16_t pkey)
{
	struct membership *membership = find_membership(sim, port, mgid);

	if (!membership) {
		membership = g_new0(struct membership, 1);
		membership->timer.fire = ask;
		membership->port = port;
		memcpy(membership->mgid, mgid, GID_SIZE);
		*list_of(sim, port) = g_slist_append(*list_of(sim, port), membership);
	}
	membership->pkey = pkey;
	membership->leaving = false;
	return membership;
}

/* IPoIB follows the first P_Key, which may have changed. */
static void want_broadcast(struct sim *sim, port_id port)
{
	uint16_t pkey = sim_pkey_at(sim, port, 0) | PKEY_FULL;
	uint8_t mgid[GID_SIZE] = { 0xff,	0x12,	     0x40, 0x1b, pkey >> 8,
				   pkey & 0xff, [12] = 0xff, 0xff, 0xff, 0xff };

	for (GSList *link = *list_of(sim, port); link; link = link->next) {
		struct membership *membership = link->data;

		if (membership->port == port && membership->broadcast) {
			drop_membership(sim, membership);
			break;
		}
	}
	if (pkey != PKEY_FULL)
		want(sim, port, mgid, pkey)->broadcast = true;
}

void sim_host_rejoin(struct sim *sim, port_id port)
{
	if (sim->driver)
		sim->driver->rejoin(sim->driver, port);
	if (sim->options.ipoib && !node_is_aggregation(node_of(sim->fabric, endpoint_host(port))))
		want_broadcast(sim, port);
	for (GSList *link = *list_of(sim, port); link; link = link->next)
		if (((struct membership *)link->data)->port == port)
			start_asking(sim, link->data);
}

void sim_host_lose_groups(struct sim *sim, port_id port)
{
	for (GSList *link = sim->ports[port].memberships; link; link = link->next) {
		struct membership *membership = link->data;

		membership->tid = membership->mlid = 0;
		sim_timer_stop(&membership->timer);
	}
}

void sim_host_free(struct sim *sim, port_id port)
{
	for (GSList *link = *list_of(sim, port), *next; link; link = next) {
		next = link->next;
		if (((struct membership *)link->data)->port == port)
			drop_membership(sim, link->data);
	}
}

void sim_join(struct sim *sim, port_id port, const uint8_t mgid[16], uint16_t pkey)
{
	SIM_LOCKED(sim);
	if (is_end_port(sim, endpoint_host(port)))
		start_asking(sim, want(sim, port, mgid, pkey));
}

void sim_leave(struct sim *sim, port_id port, const uint8_t mgid[16])
{
	SIM_LOCKED(sim);
	struct membership *membership = find_membership(sim, port, mgid);

	if (membership) {
		membership->leaving = true;
		start_asking(sim, membership);
	}
}

lid_t sim_joined(struct sim *sim, port_id port, const uint8_t mgid[16])
{
	SIM_LOCKED(sim);
	const struct membership *membership = find_membership(sim, port, mgid);

	return membership ? membership->mlid : 0;
}
