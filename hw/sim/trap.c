/* Traps. A device repeats each, once a subnet timeout, until it is repressed. */
#include <infiniband/umad_sm.h>
#include <infiniband/umad_types.h>

#include "hw/sim/model.h"
#include "ib/attr_vport.h"

enum { NOTICE_URGENT = 1, NOTICE_SECURITY = 2, NOTICE_INFORMATION = 4 };

struct trap {
	struct sim_timer timer;
	port_id port;
	struct sim_trap_details details;
	uint64_t tid;
};

static unsigned notice_type(uint16_t number)
{
	if (number <= UMAD_SM_WATCHDOG_TIMER_EXPIRED_TRAP)
		return NOTICE_URGENT;
	if ((number >= UMAD_SM_BAD_MKEY_TRAP && number <= UMAD_SM_BAD_SWITCH_PKEY_TRAP) ||
	    number == TRAP_VPORT_BAD_P_KEY)
		return NOTICE_SECURITY;
	return NOTICE_INFORMATION;
}

static void send_trap(struct sim *sim, struct sim_timer *timer)
{
	const struct trap *trap = (struct trap *)timer;
	const struct attr_layout *layout = sim->layout;
	/* 4.096 us times 2 to that power */
	uint64_t timeout =
		(UINT64_C(4096) << info_get(sim, trap->port, layout->port.subnet_timeout)) / 1000;
	uint8_t mad[PACKET_MAX];
	uint8_t *notice = mad + MAD_HEADER_SIZE +
			  smp_data_offset(sim_dialect(sim), UMAD_CLASS_SUBN_LID_ROUTED);
	struct mad_packet packet =
		sim_wire_request(sim, trap->port, mad, UMAD_CLASS_SUBN_LID_ROUTED, UMAD_METHOD_TRAP,
				 UMAD_ATTR_NOTICE);

	sim_timer_start(sim, timer, MAX(timeout, MILLISECONDS(10)));
	if (live_port(sim, trap->port)->state < sim->dialect->trap_state)
		return;
	field_put(mad, MAD_TID, trap->tid);
	field_put(notice, layout->notice.is_generic, 1);
	field_put(notice, layout->notice.type, notice_type(trap->details.number));
	field_put(notice, layout->notice.producer, node_of(sim->fabric, trap->port)->type);
	field_put(notice, layout->notice.number, trap->details.number);
	field_put(notice, layout->notice.issuer_lid, packet.slid);
	field_put(notice, layout->notice.port_number, trap->details.port);
	sim->dialect->describe_trap(sim, trap->port, &trap->details, notice);
	if (is_vport_trap(trap->details.number) && sim_dialect(sim) == DIALECT_INFINIBAND)
		sim_vport_describe_trap(sim, &packet, &trap->details, notice);
	packet.length =
		MAD_HEADER_SIZE +
		smp_payload_size(sim_dialect(sim), UMAD_CLASS_SUBN_LID_ROUTED, layout->notice.size);
	sim->stats.traps++;
	sim_wire_send(sim, &packet);
}

void sim_trap_raise(struct sim *sim, port_id port, struct sim_trap_details details)
{
	port = end_port_of(sim->fabric, port);

	lid_t sm_lid = info_get(sim, port, sim->layout->port.sm_lid);
	struct trap *trap = NULL;

	/* An adapter's driver discards the traps that its own port raises. */
	if (!sm_lid || (sm_lid == live_port(sim, port)->lid && !on_switch(sim, port)))
		return;
	for (GSList *link = sim->ports[port].traps; link && !trap; link = link->next) {
		struct trap *pending = link->data;

		if (pending->details.number == details.number &&
		    pending->details.port == details.port &&
		    (pending->details.index == details.index ||
		     details.number == TRAP_VPORT_STATE_CHANGE))
			trap = pending;
	}
	/* Violations come as fast as anybody sends, so they only keep the one trap going. */
	if (trap && notice_type(details.number) == NOTICE_SECURITY)
		return;
	if (!trap) {
		trap = g_new0(struct trap, 1);
		sim->ports[port].traps = g_slist_prepend(sim->ports[port].traps, trap);
	}
	details.renamed |= trap->details.renamed;
	trap->timer.fire = send_trap;
	trap->port = port;
	trap->details = details;
	trap->tid = ++sim->last_tid;
	sim_timer_start(sim, &trap->timer, 0);
}

static void forget(struct sim *sim, struct trap *trap)
{
	sim->ports[trap->port].traps = g_slist_remove(sim->ports[trap->port].traps, trap);
	sim_timer_stop(&trap->timer);
	g_free(trap);
}

void sim_trap_repress(struct sim *sim, port_id port, uint64_t tid)
{
	for (GSList *link = sim->ports[port].traps; link; link = link->next) {
		if (((struct trap *)link->data)->tid == tid) {
			forget(sim, link->data);
			return;
		}
	}
}

void sim_traps_forget(struct sim *sim, port_id port)
{
	while (sim->ports[port].traps)
		forget(sim, sim->ports[port].traps->data);
}
