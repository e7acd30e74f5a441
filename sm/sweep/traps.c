#include "sm/sweep/traps.h"

#include <errno.h>

#include "ib/attr_opa.h"
#include "sm/sweep/addresses.h"
#include "sm/sweep/agenda.h"
#include "sm/sweep/damping.h"
#include "sm/sweep/look.h"

enum { TRAPS_PER_STEP = 1024, TRAP_QUEUE = 8192, TRAP_BURST = 4 };

/* A trap does not say which port has changed, so one flapping link costs a whole switch each time.
 */
#define NOISY_INTERVAL SECONDS(1)

int traps_listen(struct sweep *sweep, struct error *err)
{
	int failure = task_open(sweep->task, MAI_SMI_QP, &sweep->trap_channel, err);

	if (failure)
		return failure;
	Status_t status = mai_filter_method(sweep->trap_channel, VFILTER_SHARE, MAI_TYPE_EXTERNAL,
					    NULL, UMAD_CLASS_SUBN_LID_ROUTED, UMAD_METHOD_TRAP);

	if (status != VSTATUS_OK)
		return error_set(err, -EIO, "the sweep cannot listen for traps: %s",
				 mai_status_text(status));
	mai_set_queue_limit(sweep->trap_channel, TRAP_QUEUE);
	sweep->traps_due = NEVER;
	return 0;
}

/* Only a switch joins a running look, and only a few times, so that every look comes to an end. */
static void heed(struct sweep *sweep, node_id node)
{
	const struct node *model = &sweep->fabric->nodes[node];
	struct node_status *status = &sweep->nodes[node];

	status->trap_due = 0;
	if (is_live_switch(sweep, node) && sweep->looking && status->traps_joined < TRAP_BURST) {
		status->traps_joined++;
		look_request(sweep, model->first_port);
		return;
	}
	sweep->pending.pass = true;
	agenda_add_with_neighbours(sweep, node);
	if (is_live_switch(sweep, node)) {
		status->wants_examining = sweep->pending.switch_trap = true;
		return;
	}
	for (port_id port = model->first_port + 1; port <= model->first_port + model->port_count;
	     port++)
		if (sweep->fabric->ports[port].peer != NO_PORT)
			sweep->ports[port == sweep->self ? port : sweep->fabric->ports[port].peer]
				.wants_probe = true;
}

/* Each look moves the device's credit on by one interval; it may run a few ahead of the clock. */
static void heed_in_turn(struct sweep *sweep, node_id node)
{
	struct node_status *status = &sweep->nodes[node];
	bool noisy = sweep->now < status->noisy_until;
	uint64_t interval =
		noisy ? NOISY_INTERVAL : SECONDS(1) / MAX(1, sweep->policy->damping.trap_rate);
	uint64_t lead = noisy ? 0 : TRAP_BURST * interval,
		 credit = MAX(status->trap_credit_at, sweep->now);

	if (status->trap_due || status->examining ||
	    (status->wants_examining && sweep->pending.pass)) {
		sweep->traps_merged++;
		return;
	}
	status->trap_credit_at = credit + interval;
	if (credit <= sweep->now + lead) {
		heed(sweep, node);
		return;
	}
	status->trap_due = credit - lead;
	sweep->traps_due = MIN(sweep->traps_due, status->trap_due);
}

static void take_trap(struct sweep *sweep, const Mai_t *mad)
{
	const struct attr_layout *layout = sweep->layout;
	const uint8_t *notice = smp_data(sweep->fabric->dialect, mad, layout->notice.size);

	if (!notice || mad->base.aid != UMAD_ATTR_NOTICE ||
	    !field_get(notice, layout->notice.is_generic))
		return;
	unsigned number = field_get(notice, layout->notice.number);
	port_id issuer = addresses_find(sweep, field_get(notice, layout->notice.issuer_lid) ?:
						       mad->addrInfo.slid);

	port_id sender = addresses_find(sweep, mad->addrInfo.slid);

	sweep->traps_heard++;
	if (issuer == NO_PORT || (sender != NO_PORT && sender != issuer))
		return;
	/* Our own tries at a port whose key we lack raise these. */
	if (number == UMAD_SM_BAD_MKEY_TRAP && sweep->nodes[node_id_of(sweep, issuer)].silent)
		return;
	switch (number) {
	case UMAD_SM_LINK_INTEGRITY_THRESHOLD_TRAP:
	case UMAD_SM_BUFFER_OVERRUN_THRESHOLD_TRAP:
	case UMAD_SM_WATCHDOG_TIMER_EXPIRED_TRAP: {
		unsigned port = field_get(notice, layout->notice.port_number);

		/* A device speaks for its own ports only. */
		if (port <= node_of(sweep->fabric, issuer)->port_count)
			damping_note_error(
				sweep, port_id_of(sweep->fabric, node_id_of(sweep, issuer), port));
		break;
	}
	case UMAD_SM_LINK_STATE_CHANGED_TRAP:
	case UMAD_SM_LOCAL_CHANGES_TRAP:
	case UMAD_SM_SYS_IMG_GUID_CHANGED_TRAP:
	case UMAD_SM_BAD_MKEY_TRAP: /* a request with the right key renews the lease that has begun
				       to run */
	case OPA_TRAP_LINK_WIDTH:
		heed_in_turn(sweep, node_id_of(sweep, issuer));
		break;
	default:
		break;
	}
}

static void heed_due(struct sweep *sweep)
{
	sweep->traps_due = NEVER;
	for (node_id node = 0; node < sweep->fabric->node_count; node++) {
		uint64_t due = sweep->nodes[node].trap_due;

		if (due && due <= sweep->now)
			heed(sweep, node);
		else if (due)
			sweep->traps_due = MIN(sweep->traps_due, due);
	}
}

uint64_t traps_step(struct sweep *sweep)
{
	Mai_t mad;

	for (unsigned count = 0; mai_recv(sweep->trap_channel, &mad, MAI_RECV_NOWAIT) == VSTATUS_OK;
	     count++) {
		if (sweep->term)
			take_trap(sweep, &mad);
		if (count == TRAPS_PER_STEP)
			break;
	}
	if (sweep->traps_due <= sweep->now)
		heed_due(sweep);
	return sweep->traps_due;
}
