#include <errno.h>
#include <infiniband/umad_sm.h>

#include "sm/ha/state.h"

#define REATTACH_PAUSE MILLISECONDS(500)

enum { MADS_PER_STEP = 64 };

static Status_t set_filters(struct ha *ha)
{
	static const uint8_t classes[] = { UMAD_CLASS_SUBN_LID_ROUTED,
					   UMAD_CLASS_SUBN_DIRECTED_ROUTE };
	static const uint8_t methods[] = { UMAD_METHOD_GET, UMAD_METHOD_SET };
	Status_t status = VSTATUS_OK;

	for (unsigned i = 0; i < 4 && !status; i++)
		status = mai_filter_aid(ha->smi, VFILTER_SHARE, MAI_TYPE_EXTERNAL, NULL,
					classes[i / 2], methods[i % 2], UMAD_SM_ATTR_SM_INFO);
	if (status)
		return status;
	return mai_filter_method(ha->traps, VFILTER_SHARE, MAI_TYPE_EXTERNAL, NULL, UMAD_CLASS_SUBN_LID_ROUTED, UMAD_METHOD_TRAP) ?:
		       mai_filter_aid(ha->gsi, VFILTER_ABSORB, MAI_TYPE_EXTERNAL, NULL, UMAD_CLASS_SUBN_ADM, UMAD_METHOD_GET, PACKET_ATTRIBUTE) ?:
		       opa_fm_listen(ha);
}

static int open_channels(struct ha *ha, struct error *err)
{
	int failure = task_open(ha->task, MAI_SMI_QP, &ha->smi, err)	       ?:
			      task_open(ha->task, MAI_SMI_QP, &ha->traps, err) ?:
			      task_open(ha->task, MAI_GSI_QP, &ha->gsi, err);
	Status_t status = failure || ha->subnet->observe ? VSTATUS_OK : set_filters(ha);

	if (status)
		return error_set(err, -EIO, "cannot listen for SMInfo: %s",
				 mai_status_text(status));
	return failure;
}

static void destroy(void *state)
{
	struct ha *ha = state;

	handover_abandon(ha, "this manager is stopping");
	replica_destroy(ha);
	g_ptr_array_unref(ha->peers);
	shared_release(ha->policy);
	shared_release(ha->survey);
	pthread_mutex_destroy(&ha->lock);
	g_free(ha);
}

static void take_policy(struct ha *ha)
{
	const struct policy *policy = slot_hold(&ha->subnet->policy);

	if (policy != ha->policy)
		ha->policy_digest = policy_digest(policy);
	shared_release(ha->policy);
	ha->policy = policy;
}

static void *create(struct task *task, struct subnet *subnet, struct error *err)
{
	struct ha *ha = g_new0(struct ha, 1);
	MaiPortInfo_t port;

	pthread_mutex_init(&ha->lock, NULL);
	ha->task = task;
	ha->subnet = subnet;
	ha->peers = g_ptr_array_new_full(PEERS_MAX, g_free);
	ha->discovery_requested = true; /* the sweep takes the first discovery unasked */
	replica_init(ha);
	g_strlcpy(ha->reason, "it has just started, and is looking for other managers",
		  sizeof(ha->reason));
	take_policy(ha);
	if (open_channels(ha, err)) {
		destroy(ha);
		return NULL;
	}
	mai_port_info(ha->smi, &port);
	ha->adapter_present = true;
	ha->adapter_generation = port.generation;
	return ha;
}

static void take_survey(struct ha *ha)
{
	const struct survey *survey = slot_hold(&ha->subnet->survey);
	bool is_new = survey != ha->survey;

	shared_release(ha->survey);
	ha->survey = survey;
	if (!is_new)
		return;
	ha->discovery_requested = false;
	ha->survey_time = ha->now;
	ha->discovery_duration = ha->now - MIN(survey->started, ha->now);
	roster_take_survey(ha);
	if (ha->subnet->role != SM_MASTER)
		strays_read_custody(ha);
}

static void watch_adapter(struct ha *ha)
{
	struct journal *journal = ha->subnet->journal;
	MaiPortInfo_t port;
	char why[512];

	if (mai_port_info(ha->smi, &port))
		return;
	if (!port.present && ha->now >= ha->next_reattach) {
		ha->next_reattach = ha->now + REATTACH_PAUSE;
		if (mai_reattach(ha->smi, why, sizeof(why)))
			journal_open_problem(journal, SEVERITY_ERROR, "adapter_missing", "",
					     "%s has gone, and is being waited for: %s",
					     port.device, why);
		mai_port_info(ha->smi, &port);
	}
	ha->adapter_present = port.present;
	if (!port.present)
		ha_step_by(ha, ha->next_reattach);
	if (!port.present || port.generation == ha->adapter_generation)
		return;
	ha->adapter_generation = port.generation;
	ha->reattached_at = ha->now;
	journal_close_problem(journal, "adapter_missing", "");
	journal_event(journal, SEVERITY_INFO, "adapter_back", "%s port %u is back", port.device,
		      port.number);
	election_set_role(ha, SM_DISCOVERING, "its adapter was reset");
	election_doubt(ha);
	subnet_request_sweep(ha->subnet, SWEEP_SURVEY);
}

static void receive_all(struct ha *ha, IBhandle_t channel, void (*serve)(struct ha *ha, Mai_t *mad),
			void (*take_answer)(struct ha *ha, const Mai_t *mad))
{
	Mai_t mad;
	uint32_t count;

	for (unsigned i = 0; i < MADS_PER_STEP; i++) {
		if (mai_recv_batch(channel, &mad, 1, MAI_RECV_NOWAIT, &count) || !count)
			return;
		if (mad.type != MAI_TYPE_EXTERNAL)
			continue;
		if (mad.base.method != UMAD_METHOD_GET_RESP)
			serve(ha, &mad);
		else if (take_answer)
			take_answer(ha, &mad);
	}
	ha_step_by(ha, 0);
}

static void serve_gsi(struct ha *ha, Mai_t *mad)
{
	(mad->base.mclass == CLASS_OPA_FM_SYNC ? opa_fm_serve : replica_serve)(ha, mad);
}

static uint64_t step(void *state, uint64_t now)
{
	struct ha *ha = state;

	pthread_mutex_lock(&ha->lock);
	uint64_t pause = now - ha->now;

	ha->now = now;
	ha->next_step = NEVER;
	ha->snapshot = slot_hold(&ha->subnet->snapshot);
	if (ha->subnet->role == SM_MASTER && pause >= WRITE_LEASE)
		election_set_role(
			ha, SM_DISCOVERING,
			"it was paused for %.1f s, so another manager may have taken over",
			pause / 1e6);
	take_policy(ha);
	watch_adapter(ha);
	take_survey(ha);
	receive_all(ha, ha->traps, traps_serve, NULL);
	receive_all(ha, ha->smi, requests_serve, roster_take_answer);
	receive_all(ha, ha->gsi, serve_gsi, replica_take_answer);
	roster_poll(ha);
	strays_step(ha);
	election_step(ha);
	opa_fm_step(ha);
	requests_release(ha);
	replica_step(ha);
	roster_publish(ha);
	shared_release(g_steal_pointer(&ha->snapshot));

	uint64_t next = ha->next_step;

	pthread_mutex_unlock(&ha->lock);
	return next;
}

void ha_retire(struct task *task)
{
	((struct ha *)task_state(task))->retiring = true;
	task_wake(task);
}

bool ha_has_retired(const struct task *task)
{
	return ((const struct ha *)task_state(task))->retired;
}

bool ha_knows_role(const struct task *task)
{
	return ((const struct ha *)task_state(task))->knows_role;
}

static const struct control_command commands[] = {
	{ "handover", .changes = true, .on_task_thread = true, .run = handover_command },
	{ 0 },
};

const struct task_type ha_task = {
	.name = "ha",
	.id = TASK_HA,
	.create = create,
	.destroy = destroy,
	.step = step,
	.status = report_status,
	.metrics = report_metrics,
	.commands = commands,
};
