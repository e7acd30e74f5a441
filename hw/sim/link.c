/* Links: training, which takes no time, and the states of their ends. */
#include <infiniband/umad_sm.h>

#include "hw/sim/model.h"

static void announce(struct sim *sim, port_id port)
{
	if (sim->dialect->link_changed)
		sim->dialect->link_changed(sim, port);
	if (on_switch(sim, port)) {
		field_put(device_of(sim, port)->switch_info, sim->layout->sw.port_state_change, 1);
		sim_trap_raise(
			sim, port,
			(struct sim_trap_details){ .number = UMAD_SM_LINK_STATE_CHANGED_TRAP });
	} else {
		sim_vports_follow_link(sim, port);
		sim_host_lose_groups(sim, port);
		sim_endpoints_port_changed(sim, port);
	}
}

static void set_link(struct sim *sim, port_id id, port_id peer, struct link_rate rate)
{
	struct port *port = live_port(sim, id);

	sim_watch_forget(sim);
	port->peer = peer;
	port->rate = rate;
	port->state = peer == NO_PORT ? PORT_DOWN : PORT_INIT;
	port->physical_state = peer == NO_PORT ? PHYSICAL_POLLING : PHYSICAL_LINK_UP;
}

void sim_link_drop(struct sim *sim, port_id port)
{
	port_id ends[] = { port, live_port(sim, port)->peer };

	for (unsigned i = 0; i < 2 && ends[1] != NO_PORT; i++) {
		set_link(sim, ends[i], NO_PORT, (struct link_rate){ 0 });
		sim_count(sim, ends[i], COUNTER_LINK_DOWNED, 1);
		announce(sim, ends[i]);
	}
}

static bool can_train(const struct sim *sim, port_id port)
{
	return !sim->ports[port].cut && !sim->ports[port].disabled &&
	       !node_of(sim->fabric, port)->absent;
}

/* The bits of `enabled` up to the lower of the two limits, of which the second may be 0. */
static unsigned up_to(unsigned enabled, unsigned cap, unsigned limit)
{
	return enabled & ((2U << MIN(cap, limit ?: cap)) - 2);
}

static struct link_rate negotiate(const struct sim *sim, const port_id ends[2])
{
	unsigned widths = UINT16_MAX, speeds = UINT16_MAX;

	for (unsigned i = 0; i < 2; i++) {
		const struct sim_port *port = &sim->ports[ends[i]];
		struct link_rate cap = live_port(sim, ends[i])->rate_cap;
		bool foreign = (port->limit.speed >= SPEED_OPA_12G) != (cap.speed >= SPEED_OPA_12G);

		widths &= up_to(port->widths, cap.width, port->limit.width);
		speeds &= up_to(port->speeds, cap.speed, foreign ? 0 : port->limit.speed);
	}
	if (!widths || !speeds)
		return (struct link_rate){ 0 };
	return (struct link_rate){ g_bit_storage(widths) - 1, g_bit_storage(speeds) - 1 };
}

void sim_link_train(struct sim *sim, port_id port)
{
	port_id ends[] = { port, sim->ports[port].cable };

	if (ends[1] == NO_PORT || live_port(sim, port)->peer != NO_PORT || !can_train(sim, port) ||
	    !can_train(sim, ends[1]))
		return;

	struct link_rate rate = negotiate(sim, ends);

	if (!rate.width)
		return;
	set_link(sim, ends[0], ends[1], rate);
	set_link(sim, ends[1], ends[0], rate);
	announce(sim, ends[0]);
	announce(sim, ends[1]);
}

void sim_link_advance(struct sim *sim, port_id port, enum port_state state)
{
	live_port(sim, port)->state = state;
	sim_endpoints_port_changed(sim, port);
	if (state == PORT_ACTIVE && !on_switch(sim, port))
		sim_host_rejoin(sim, port);
}
