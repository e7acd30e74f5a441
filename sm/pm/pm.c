#include "sm/pm/pm.h"
#include "sm/pm/dialect.h"

#include <errno.h>

#include "sm/core/json.h"
#include "sm/core/metrics.h"
#include "sm/core/receipts.h"
#include "sm/pm/ack.h"
#include "sm/pm/dismiss.h"
#include "sm/pm/history/inquiry.h"
#include "sm/pm/pa/pa.h"
#include "sm/pm/poller.h"
#include "sm/pm/problems.h"
#include "sm/pm/ranking.h"
#include "sm/pm/serials.h"
#include "sm/pm/throttle.h"

struct pm {
	struct subnet *subnet;
	const struct policy *policy;
	struct poller *poller;
	struct health_watch *health;
	struct problems *problems;
	struct draining *draining;
	struct recorder *recorder;
	struct throttle throttle;
	struct receipts *receipts;
	struct pa *pa; /* NULL where the dialect has none */

	bool active;
	uint64_t term, active_since;
	uint64_t acks_received;
	uint64_t began, began_at; /* the latest poll: on the back end's clock, and since 1970 */
	const struct readings *latest;

	_Atomic uint64_t polls, requests, lost, clears;
};

static void follow_policy(struct pm *pm)
{
	const struct policy *policy = slot_hold(&pm->subnet->policy);

	shared_release(pm->policy);
	pm->policy = policy;
	if (policy)
		recorder_set_size(pm->recorder, policy->pm.history_size);
}

static void judge(struct pm *pm, struct readings *readings)
{
	health_judge(pm->health, readings, &pm->policy->pm.thresholds);
	if (!pm->subnet->observe)
		draining_follow(pm->draining, readings, &pm->policy->pm.drain);
}

/* True if there was any. */
static bool start_swapped_afresh(struct pm *pm, const struct readings *readings)
{
	g_autoptr(GArray) swapped =
		serials_follow(pm->subnet->ledger, pm->subnet->journal, readings);

	for (unsigned i = 0; i < swapped->len; i++) {
		port_id port = g_array_index(swapped, port_id, i);

		health_start_afresh(pm->health, readings->fabric, port);
		health_start_afresh(pm->health, readings->fabric,
				    readings->fabric->ports[port].peer);
		draining_forget(pm->draining, readings->fabric, port);
	}
	return swapped->len;
}

/* Takes over `readings`. */
static void judge_and_publish(struct pm *pm, struct readings *readings)
{
	judge(pm, readings);
	if (start_swapped_afresh(pm, readings))
		judge(pm, readings);
	problems_update(pm->problems, readings, pm->health, &pm->policy->pm.thresholds);
	shared_release(pm->latest);
	pm->latest = readings;
	subnet_publish(pm->subnet, &pm->subnet->counters, shared_hold(readings));
}

static void finish_poll(struct pm *pm, struct readings *readings)
{
	struct poller_totals totals = poller_totals(pm->poller);

	pm->requests = totals.requests;
	pm->lost = totals.lost;
	pm->clears = totals.clears;
	readings->number = ++pm->polls;
	readings->time = pm->began_at;
	readings->interval = pm->latest ? readings->clock - pm->latest->clock : 0;
	readings->modules = slot_hold(&pm->subnet->modules);
	readings_follow(pm->latest, readings,
			pma_dialect(readings->fabric->dialect)->routine_errors);
	health_observe(pm->health, pm->latest, readings, &pm->policy->pm.thresholds);
	judge_and_publish(pm, readings);
	recorder_take(pm->recorder, readings);
	if (pm->pa)
		pa_add_image(pm->pa, readings);
}

/* What happens while another manager polls is not ours to count, so nothing is carried over. */
static void stand_down(struct pm *pm)
{
	poller_stop(pm->poller);
	problems_close_all(pm->problems);
	draining_stand_down(pm->draining);
	recorder_finish(pm->recorder);
	if (pm->pa)
		pa_forget_images(pm->pa);
	shared_release(g_steal_pointer(&pm->latest));
	subnet_publish(pm->subnet, &pm->subnet->counters, NULL);
	pm->active = false;
}

static void follow_role(struct pm *pm, uint64_t now)
{
	const struct subnet *subnet = pm->subnet;
	bool wanted = pm->policy->pm.enabled && (subnet->observe || subnet->role == SM_MASTER);
	uint64_t term = subnet->term;

	if (pm->active && (!wanted || term != pm->term))
		stand_down(pm);
	if (wanted && !pm->active) {
		pm->active = true;
		pm->term = term;
		pm->active_since = now;
		health_restart(pm->health, now);
		if (!subnet->observe)
			draining_resume(pm->draining);
	}
}

/* Another manager's acknowledgements arrive when two halves of a fabric rejoin. */
static void follow_acks(struct pm *pm)
{
	uint64_t received = ledger_received_at(pm->subnet->ledger, LEDGER_ACK);

	if (received == pm->acks_received || !pm->active)
		return;
	pm->acks_received = received;
	health_recall_acks(pm->health);
	if (pm->latest)
		judge_and_publish(pm, readings_copy(pm->latest));
}

static bool can_poll(const struct pm *pm, const struct snapshot *snapshot)
{
	const struct fabric *fabric = snapshot ? snapshot->fabric : NULL;

	if (!fabric || (!pm->subnet->observe && snapshot->term != pm->term))
		return false;
	return snapshot->self != NO_PORT && (node_is_switch(node_of(fabric, snapshot->self)) ||
					     fabric->ports[snapshot->self].state == PORT_ACTIVE);
}

static uint64_t next_poll(const struct pm *pm)
{
	uint64_t interval = pm->policy->pm.interval;

	/* Silent nodes are probed between polls, so even one that overran is followed by a rest. */
	if (pm->latest)
		return pm->began +
		       MAX(interval, pm->latest->duration + MIN(interval / 4, POLLER_TIMEOUT));
	/* Let the first sweep finish, but do not wait for ever on a fabric that never settles. */
	return pm->subnet->observe || pm->subnet->settled_sweeps ? 0 : pm->active_since + interval;
}

/* Returns when one is next due. If the fabric is not ready, a new snapshot will wake us. */
static uint64_t begin_due_poll(struct pm *pm, uint64_t now)
{
	const struct snapshot *snapshot;

	if (!pm->active || poller_is_polling(pm->poller))
		return NEVER;
	if (now < next_poll(pm))
		return next_poll(pm);
	snapshot = slot_hold(&pm->subnet->snapshot);
	if (can_poll(pm, snapshot)) {
		pm->began = now;
		pm->throttle.paused_for = 0;
		pm->began_at = g_get_real_time();
		poller_begin(pm->poller, snapshot, pm->policy, pm->pa ? pa_lane_count(snapshot) : 0,
			     now);
	}
	shared_release(snapshot);
	return NEVER;
}

/* For half an interval at most, so that a lasting load does not starve the poll. */
static uint64_t give_way(struct pm *pm, uint64_t now)
{
	uint64_t patience = pm->policy->pm.interval / 2;
	uint64_t pause_end = throttle_pause(&pm->throttle, pm->subnet, now, patience);
	bool yields = throttle_others_are_busy(&pm->throttle, pm->subnet, now) &&
		      now < pm->began + patience;

	poller_set_window(pm->poller, pause_end != NEVER ? 0 : yields ? 1 : pm->policy->pm.window);
	return pause_end;
}

static uint64_t follow_routes(struct pm *pm, uint64_t now)
{
	const struct snapshot *snapshot = pm->active ? slot_hold(&pm->subnet->snapshot) : NULL;
	uint64_t next =
		recorder_follow(pm->recorder, can_poll(pm, snapshot) ? snapshot : NULL, now);

	shared_release(snapshot);
	return next;
}

static uint64_t earlier(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static uint64_t step(void *state, uint64_t now)
{
	struct pm *pm = state;
	struct readings *readings;
	uint64_t next;

	follow_policy(pm);
	if (!pm->policy)
		return NEVER;
	follow_role(pm, now);
	follow_acks(pm);
	next = begin_due_poll(pm, now);
	next = earlier(next, give_way(pm, now));
	next = earlier(next, poller_step(pm->poller, now, &readings));
	if (readings)
		finish_poll(pm, readings);
	next = earlier(next, follow_routes(pm, now));
	next = earlier(next, receipts_step(pm->receipts, now));
	return pm->pa ? earlier(next, pa_step(pm->pa, now)) : next;
}

static void destroy(void *state)
{
	struct pm *pm = state;

	receipts_free(pm->receipts);
	recorder_free(pm->recorder);
	draining_free(pm->draining);
	if (pm->pa)
		pa_free(pm->pa);
	poller_free(pm->poller);
	problems_free(pm->problems);
	health_free(pm->health);
	shared_release(pm->latest);
	shared_release(pm->policy);
	g_free(pm);
}

static void *create(struct task *task, struct subnet *subnet, struct error *err)
{
	struct recorder *recorder;
	struct pa *pa = NULL;
	IBhandle_t channel;
	struct pm *pm;

	if (task_open(task, MAI_GSI_QP, &channel, err))
		return NULL;
	recorder = recorder_new(subnet);
	if (subnet->dialect == DIALECT_OMNIPATH && !(pa = pa_new(task, subnet, recorder, err))) {
		recorder_free(recorder);
		return NULL;
	}
	pm = g_new0(struct pm, 1);
	pm->subnet = subnet;
	pm->poller = poller_new(channel, subnet);
	pm->health = health_new(subnet->ledger);
	pm->problems = problems_new(subnet->journal);
	pm->draining = draining_new(subnet->ledger, subnet->journal);
	pm->recorder = recorder;
	pm->receipts = receipts_new(subnet);
	pm->pa = pa;
	return pm;
}

static void report_status(void *state, json_t *status)
{
	struct pm *pm = state;
	const struct readings *readings = slot_hold(&pm->subnet->counters);
	struct readings_summary summary = readings_summarize(readings);

	if (!readings)
		return;
	json_object_set_new(
		status, "counters",
		json_pack("{sf sf si si si si so}", "time", readings->time / 1e6, "seconds",
			  readings->duration / 1e6, "ports", summary.ports, "unanswered_ports",
			  summary.unanswered, "saturated_ports", summary.saturated, "findings",
			  summary.findings, "text",
			  json_sprintf("%u ports polled in %.2f s; unanswered: %u, saturated: %u, "
				       "findings: %u",
				       summary.ports, readings->duration / 1e6, summary.unanswered,
				       summary.saturated, summary.findings)));
	shared_release(readings);
}

static void report_metrics(void *state, struct metrics *metrics)
{
	struct pm *pm = state;
	const struct readings *readings = slot_hold(&pm->subnet->counters);
	struct readings_summary summary = readings_summarize(readings);

	metrics_counter(metrics, "maism_pm_polls_total", "Polls of every port.", pm->polls);
	metrics_counter(metrics, "maism_pm_requests_total", "Requests sent for counters.",
			pm->requests);
	metrics_counter(metrics, "maism_pm_lost_requests_total", "Those that got no answer.",
			pm->lost);
	metrics_counter(metrics, "maism_pm_clears_total", "Clears of counters about to saturate.",
			pm->clears);
	if (!readings)
		return;
	metrics_gauge(metrics, "maism_pm_last_poll_timestamp_seconds", "When the last poll began.",
		      readings->time / 1e6);
	metrics_gauge(metrics, "maism_pm_last_poll_duration_seconds", "How long it took.",
		      readings->duration / 1e6);
	metrics_gauge(metrics, "maism_pm_ports", "Ports that were due in it.", summary.ports);
	metrics_gauge(metrics, "maism_pm_unanswered_ports", "Those that did not answer.",
		      summary.unanswered);
	metrics_gauge(metrics, "maism_pm_saturated_ports",
		      "Those with a counter that sticks at its maximum.", summary.saturated);
	metrics_gauge(metrics, "maism_pm_findings", "Findings that are not acknowledged.",
		      summary.findings);
	shared_release(readings);
}

static int silence_findings(struct pm *pm, const json_t *request, json_t *list, struct error *err)
{
	g_autoptr(GArray) changed = NULL;

	if (!pm->latest)
		return error_set(err, -ENOENT, "no open problem goes by that name, and %s",
				 why_no_readings(pm->subnet));
	changed =
		ack_apply(pm->health, pm->draining, pm->latest, request, pm->subnet->journal, err);
	if (!changed)
		return -ENOENT;
	judge_and_publish(pm, readings_copy(pm->latest));
	for (unsigned i = 0; i < changed->len; i++)
		json_array_append_new(
			list, port_findings_json(pm->latest, g_array_index(changed, port_id, i)));
	return 0;
}

/* The result of `ack` is a bare list, so what the receipt adds goes beside it. */
static void answer_ack(void *call, json_t *answer)
{
	json_auto_t *owned = answer;
	json_t *receipt = json_object_get(owned, "result");

	if (*json_text_at(receipt, "warning"))
		control_fail(call, "it is acknowledged, but %s", json_text_at(receipt, "warning"));
	else
		control_answer(call,
			       json_pack("{sO sO*}", "result", json_object_get(receipt, "list"),
					 "notice", json_object_get(receipt, "note")));
}

static void acknowledge(struct subnet *subnet, void *state, struct control_call *call)
{
	const json_t *request = control_arguments(call);
	json_auto_t *list = json_array();
	struct error err;

	if (dismiss_apply(subnet, request, list, &err) == 0)
		silence_findings(state, request, list, &err);
	if (json_array_size(list))
		receipts_add(((struct pm *)state)->receipts,
			     control_call_new(NULL, answer_ack, call),
			     json_pack("{sO}", "list", list), LANE_ORDERS,
			     task_now(subnet->tasks[TASK_PM]));
	else
		control_fail(call, "%s", err.text);
}

static void show_history(struct subnet *subnet, void *state, struct control_call *call)
{
	inquiry_begin(subnet, ((struct pm *)state)->recorder, call, answer_history, NULL);
}

static void show_report(struct subnet *subnet, void *state, struct control_call *call)
{
	inquiry_begin(subnet, ((struct pm *)state)->recorder, call, answer_report, NULL);
}

/* An inquiry that began on another thread. */
struct errand {
	struct control_call *call;
	inquiry_answer *answer;
	json_t *given;
};

static void run_errand(void *state, void *argument)
{
	g_autofree struct errand *errand = argument;
	struct pm *pm = state;

	inquiry_begin(pm->subnet, pm->recorder, errand->call, errand->answer, errand->given);
}

static void send_errand(struct subnet *subnet, struct errand errand)
{
	if (subnet->tasks[TASK_PM]) {
		task_call(subnet->tasks[TASK_PM], run_errand, g_memdup2(&errand, sizeof(errand)));
		return;
	}
	json_decref(errand.given);
	control_refuse(errand.call, -EAGAIN, "this daemon runs no performance manager");
}

void pm_sift_events(struct subnet *subnet, struct control_call *call, json_t *result)
{
	send_errand(subnet, (struct errand){ call, answer_events, result });
}

static void show_top(struct subnet *subnet, G_GNUC_UNUSED void *state, struct control_call *call)
{
	const json_t *arguments = control_arguments(call);
	json_int_t count = json_integer_at(arguments, "count");

	if (count < 1 || count > RANKING_MAX)
		control_fail(call, "the count must be from 1 to %d", RANKING_MAX);
	else if (json_object_get(arguments, "since") || json_object_get(arguments, "until"))
		send_errand(subnet, (struct errand){ call, .answer = answer_top });
	else
		ranking_answer(subnet, call, count);
}

static const struct control_command commands[] = {
	{ .name = "top", .run = show_top },
	{ .name = "findings", .run = findings_command },
	{ .name = "ack", .changes = true, .on_task_thread = true, .run = acknowledge },
	{ .name = "history", .on_task_thread = true, .run = show_history },
	{ .name = "report", .on_task_thread = true, .run = show_report },
	{ 0 },
};

const struct task_type pm_task = {
	.name = "pm",
	.id = TASK_PM,
	.create = create,
	.destroy = destroy,
	.step = step,
	.status = report_status,
	.metrics = report_metrics,
	.commands = commands,
};
