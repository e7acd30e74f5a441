/* Turns what devices report into reads, at a rate that a storm cannot exploit. */
#include <errno.h>

#include "ib/attr_opa.h"
#include "ib/attr_vport.h"
#include "sm/sweep/private.h"

enum { TRAPS_PER_STEP = 1024, TRAP_QUEUE = 8192, TRAP_BURST = 4 };

/* A trap does not say which port has changed, so one flapping link costs a whole switch each time.
 */
#define NOISY_INTERVAL SECONDS(1)

int traps_listen(struct sweep *sweep, struct error *err)
{
	int failure = task_open(sweep->task, MAI_SMI_QP, &sweep->traps.channel, err);

	if (failure)
		return failure;
	Status_t status = mai_filter_method(sweep->traps.channel, VFILTER_SHARE, MAI_TYPE_EXTERNAL,
					    NULL, UMAD_CLASS_SUBN_LID_ROUTED, UMAD_METHOD_TRAP);

	if (status != VSTATUS_OK)
		return error_set(err, -EIO, "the sweep cannot listen for traps: %s",
				 mai_status_text(status));
	mai_set_queue_limit(sweep->traps.channel, TRAP_QUEUE);
	model_keep_by_node(sweep->model, sweep->traps.turns, NULL);
	sweep->traps.due = NEVER;
	return 0;
}

static void heed(struct sweep *sweep, node_id node)
{
	struct model *model = sweep->model;

	sweep->traps.turns[node].due = 0;
	if (discovery_join(sweep->discovery, node))
		return;
	lookout_note(sweep, node);
	agenda_ask(model, WORK_PASS | (is_live_switch(model->fabric, node) ? WORK_SWITCH_TRAP : 0));
	for (unsigned number = 0; number <= model->fabric->nodes[node].port_count; number++)
		if (port_is_addressable(model->fabric, port_id_of(model->fabric, node, number)))
			agenda_read(model, port_id_of(model->fabric, node, number), READ_EXAMINE);
}

/* Each round moves the device's credit on by one interval; it may run a few ahead of the clock. */
static void heed_in_turn(struct sweep *sweep, node_id node)
{
	struct model *model = sweep->model;
	struct trap_turn *turn = &sweep->traps.turns[node];
	bool noisy = damping_is_noisy(sweep->holds, node);
	uint64_t interval =
		noisy ? NOISY_INTERVAL : SECONDS(1) / MAX(1, model->policy->damping.trap_rate);
	uint64_t lead = noisy ? 0 : TRAP_BURST * interval,
		 credit = MAX(turn->credit_at, model->now);

	if (!sweep->model->agenda.discovering)
		lookout_note(sweep, node);
	if (turn->due || discovery_is_examining(sweep->discovery, node) ||
	    (model->nodes[node].wants_examining && agenda_wants(model, WORK_PASS))) {
		sweep->traps.merged++;
		return;
	}
	turn->credit_at = credit + interval;
	if (credit <= model->now + lead) {
		heed(sweep, node);
		return;
	}
	turn->due = credit - lead;
	sweep->traps.due = MIN(sweep->traps.due, turn->due);
}

/* It speaks for the port that sent it, whatever LID it names. */
static void take_vport_trap(struct sweep *sweep, const Mai_t *mad, const uint8_t *notice)
{
	port_id host = addresses_find(sweep->planner, mad->addrInfo.slid);

	sweep->traps.heard++;
	if (host != NO_PORT)
		virtual_hear_trap(sweep->virtual, host, notice);
}

static void take_trap(struct sweep *sweep, const Mai_t *mad)
{
	struct model *model = sweep->model;
	const struct attr_layout *layout = model->layout;
	const uint8_t *notice = smp_data(model->fabric->dialect, mad, layout->notice.size);

	if (!notice || mad->base.aid != UMAD_ATTR_NOTICE)
		return;
	if (model->fabric->dialect == DIALECT_INFINIBAND && vport_trap_of(notice)) {
		take_vport_trap(sweep, mad, notice);
		return;
	}
	if (!field_get(notice, layout->notice.is_generic))
		return;
	unsigned number = field_get(notice, layout->notice.number);
	port_id issuer = addresses_find(
		sweep->planner, field_get(notice, layout->notice.issuer_lid) ?: mad->addrInfo.slid);

	port_id sender = addresses_find(sweep->planner, mad->addrInfo.slid);

	sweep->traps.heard++;
	if (issuer == NO_PORT || (sender != NO_PORT && sender != issuer))
		return;
	/* Our own tries at a port whose key we lack raise these. */
	if (number == UMAD_SM_BAD_MKEY_TRAP &&
	    model->nodes[node_id_of(model->fabric, issuer)].silent)
		return;
	switch (number) {
	case UMAD_SM_LINK_INTEGRITY_THRESHOLD_TRAP:
	case UMAD_SM_BUFFER_OVERRUN_THRESHOLD_TRAP:
	case UMAD_SM_WATCHDOG_TIMER_EXPIRED_TRAP: {
		unsigned port = field_get(notice, layout->notice.port_number);

		/* A device speaks for its own ports only. */
		if (port <= node_of(model->fabric, issuer)->port_count)
			damping_note_error(
				sweep->holds,
				port_id_of(model->fabric, node_id_of(model->fabric, issuer), port));
		break;
	}
	case UMAD_SM_LINK_STATE_CHANGED_TRAP:
	case UMAD_SM_LOCAL_CHANGES_TRAP:
	case UMAD_SM_SYS_IMG_GUID_CHANGED_TRAP:
	case UMAD_SM_BAD_MKEY_TRAP: /* a request with the right key renews the lease that has begun
				       to run */
	case OPA_TRAP_LINK_WIDTH:
		heed_in_turn(sweep, node_id_of(model->fabric, issuer));
		break;
	default:
		break;
	}
}

static void heed_due(struct sweep *sweep)
{
	sweep->traps.due = NEVER;
	for (node_id node = 0; node < sweep->model->fabric->node_count; node++) {
		uint64_t due = sweep->traps.turns[node].due;

		if (due && due <= sweep->model->now)
			heed(sweep, node);
		else if (due)
			sweep->traps.due = MIN(sweep->traps.due, due);
	}
}

uint64_t traps_step(struct sweep *sweep)
{
	Mai_t mad;

	for (unsigned count = 0;
	     mai_recv(sweep->traps.channel, &mad, MAI_RECV_NOWAIT) == VSTATUS_OK; count++) {
		if (sweep->model->term)
			take_trap(sweep, &mad);
		if (count == TRAPS_PER_STEP)
			break;
	}
	if (sweep->traps.due <= sweep->model->now)
		heed_due(sweep);
	return sweep->traps.due;
}
