/* A slow device: it works on one SMP at a time, while the others wait. */
#include "hw/sim/model.h"

static void serve_first(struct sim *sim, struct sim_timer *timer)
{
	struct sim_backlog *backlog = (struct sim_backlog *)timer;
	g_autofree struct mad_packet *packet = g_queue_pop_head(&backlog->packets);

	if (backlog->packets.length)
		sim_timer_start(sim, timer, backlog->service.time);
	sim_sma_serve(sim, packet);
}

void sim_backlog_add(struct sim *sim, struct sim_backlog *backlog, const struct mad_packet *packet)
{
	struct mad_packet *copy = g_malloc0(sizeof(*copy) + MAX(packet->length, PACKET_MAX));

	*copy = *packet;
	copy->mad = memcpy(copy + 1, packet->mad, packet->length);
	g_queue_push_tail(&backlog->packets, copy);
	backlog->timer.fire = serve_first;
	if (backlog->packets.length == 1)
		sim_timer_start(sim, &backlog->timer, backlog->service.time);
}

void sim_backlog_clear(struct sim_backlog *backlog)
{
	sim_timer_stop(&backlog->timer);
	g_queue_clear_full(&backlog->packets, g_free);
}

void sim_set_service(struct sim *sim, node_id node, struct sim_service service)
{
	SIM_LOCKED(sim);
	for (node_id id = 0; id < sim->fabric->node_count; id++)
		if (node == NO_NODE || node == id)
			sim->nodes[id].backlog.service = service;
}
