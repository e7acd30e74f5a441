/* What the sweep tells people: its part of `status`, its metrics, and lines in the log. */
#include "sm/core/metrics.h"
#include "sm/sweep/private.h"

/* Passes that follow each other this closely are reported as one piece of work. */
#define SAME_EFFORT SECONDS(6)

struct figures {
	struct pipeline_totals smps;
	struct fabric_size size;
	uint64_t passes, blocks_written, traps_heard, traps_merged, duration;
	unsigned inactive_links, held;
	uint64_t busiest_load;
	struct balance balance;
	struct adaptive_figures adaptive;
};

struct report {
	pthread_mutex_t lock; /* for the two members that other threads read */
	json_t *status;
	struct figures figures;
	_Atomic(const char *) phase;
	atomic_bool warm;

	uint64_t started, smps_before;
	const char *kind;
	/* Since the fabric was last settled. */
	uint64_t busy_until;
	uint64_t busy_since, busy_smps_before, busy_blocks_before;
	uint64_t first_written; /* when the first pass that wrote a table ended, or 0 */
	uint64_t announced_term;
};

struct report *report_new(void)
{
	struct report *report = g_new0(struct report, 1);

	pthread_mutex_init(&report->lock, NULL);
	report->status = json_object();
	return report;
}

void report_free(struct report *report)
{
	pthread_mutex_destroy(&report->lock);
	json_decref(report->status);
	g_free(report);
}

/* The discovery that an election has just waited for is part of the bring-up. A standby's is not.
 */
void report_standby(struct sweep *sweep)
{
	sweep->report->busy_until = 0;
}

void report_warmth(struct sweep *sweep, bool warm)
{
	sweep->report->warm = warm;
}

void report_start(struct sweep *sweep, bool periodic)
{
	struct model *model = sweep->model;
	struct report *report = sweep->report;

	report->started = model->now;
	report->smps_before = exchange_totals(sweep->exchange).sent;
	report->kind = agenda_wants(model, WORK_FULL) ? "full" : periodic ? "periodic" : "partial";
	if (model->now < report->busy_until)
		return;
	report->busy_since = report->started;
	report->first_written = 0;
	report->busy_smps_before = report->smps_before;
	report->busy_blocks_before = unicast_blocks_written(sweep->program);
}

void report_phase(struct sweep *sweep, const char *name)
{
	sweep->report->phase = name;
}

/* Cables that are not Active at both ends, and links that lead to nothing usable. */
static unsigned count_inactive_links(const struct model *model)
{
	const struct port *ports = model->fabric->ports;
	unsigned count = 0;

	for (port_id port = 0; port < model->fabric->port_count; port++)
		count += model->ports[port].mute ||
			 (ports[port].peer < port &&
			  MIN(ports[port].state, ports[ports[port].peer].state) != PORT_ACTIVE);
	return count;
}

static json_t *describe_routing(const struct sweep *sweep)
{
	const struct plan *plan = sweep->intent.plan;

	if (!plan)
		return NULL;
	unsigned lanes = lanes_count(plan->routes->lanes);

	return json_pack(
		"{ss ss ss si so so sb so}", "router", router_name(plan->router), "reason",
		plan->reason, "shape", plan_outline(plan)->shape, "lanes", lanes, "busiest_load",
		json_count(plan->busiest_load), "load_bound",
		json_count(plan_outline(plan)->load_bound), "written",
		unicast_is_complete(sweep->program), "text",
		json_sprintf("%s, on %u lane%s, verified%s: %s", router_name(plan->router), lanes,
			     lanes == 1 ? "" : "s",
			     unicast_is_complete(sweep->program) ? "" : " and being written",
			     plan->reason));
}

static json_t *describe_pass(const struct sweep *sweep, const struct figures *figures)
{
	const struct report *report = sweep->report;
	uint64_t smps = figures->smps.sent - report->smps_before;

	return json_pack(
		"{ss sf sf so si so}", "kind", report->kind, "ended",
		(double)g_get_real_time() / 1e6, "seconds", figures->duration / 1e6, "smps",
		json_count(smps), "inactive_links", figures->inactive_links, "text",
		json_sprintf("%s, %" G_GUINT64_FORMAT " SMPs in %.3f s; %u link%s not Active",
			     report->kind, smps, figures->duration / 1e6, figures->inactive_links,
			     figures->inactive_links == 1 ? "" : "s"));
}

static void set_member(json_t *status, const char *key, json_t *value)
{
	if (value)
		json_object_set_new(status, key, value);
	else
		json_object_del(status, key);
}

void report_pass(struct sweep *sweep, bool wrote)
{
	struct model *model = sweep->model;
	struct report *report = sweep->report;
	struct figures figures = {
		.smps = exchange_totals(sweep->exchange),
		.size = fabric_size(model->fabric),
		.passes = report->figures.passes + 1,
		.blocks_written = unicast_blocks_written(sweep->program),
		.traps_heard = sweep->traps.heard,
		.traps_merged = sweep->traps.merged,
		.duration = model->now - report->started,
		.inactive_links = count_inactive_links(model),
		.busiest_load = sweep->intent.plan ? sweep->intent.plan->busiest_load : 0,
		.balance = *rebalance_findings(sweep->planner),
		.adaptive = adaptive_count(sweep->adaptive),
	};
	json_t *held = json_array(), *routing = describe_routing(sweep);

	if (model->term) {
		damping_describe(sweep->holds, held);
		drains_describe(sweep->holds, held);
		port_control_describe(sweep->program, held);
		quarantine_describe(sweep->discovery, held);
	}
	figures.held = json_array_size(held);
	if (wrote ||
	    (sweep->pass.reach == REACH_ALL && !model->term && report->figures.passes == 0))
		report->busy_until = model->now + SAME_EFFORT;
	if (!report->first_written &&
	    unicast_blocks_written(sweep->program) != report->busy_blocks_before)
		report->first_written = model->now;
	pthread_mutex_lock(&report->lock);
	report->figures = figures;
	set_member(report->status, "held", held);
	set_member(report->status, "routing", routing);
	set_member(report->status, "congestion_control", congestion_describe(sweep->congestion));
	set_member(report->status, "adaptive",
		   adaptive_describe(sweep->adaptive, &figures.adaptive));
	set_member(report->status, "balance", balance_describe(sweep));
	if (wrote || sweep->pass.reach != REACH_AGENDA || model->subnet->observe)
		set_member(report->status, "sweep", describe_pass(sweep, &figures));
	pthread_mutex_unlock(&report->lock);
}

static bool is_sound(const struct sweep *sweep)
{
	return !sweep->report->figures.inactive_links && unicast_is_complete(sweep->program) &&
	       !sweep->intent.refused && !model_is_stale(sweep->model, STALE_PORTS);
}

void report_settled(struct sweep *sweep)
{
	struct model *model = sweep->model;
	struct report *report = sweep->report;
	const struct figures *figures = &report->figures;
	struct journal *journal = model->journal;
	uint64_t smps = figures->smps.sent - report->busy_smps_before,
		 blocks = unicast_blocks_written(sweep->program) - report->busy_blocks_before;
	double seconds = (model->now - report->busy_since) / 1e6;

	if (report->announced_term != model->term)
		journal_event(journal, SEVERITY_INFO, "fabric_up",
			      "the fabric is up: %s, after %s and %.3f s",
			      size_in_words(figures->size).text, counted(smps, "SMP", "SMPs").text,
			      seconds);
	else if (blocks)
		journal_event(journal, SEVERITY_INFO, "routes_written",
			      "routes are up to date: %s written with %s; the first wave was done "
			      "after %.3f s, and the last after %.3f s",
			      counted(blocks, "table block", "table blocks").text,
			      counted(smps, "SMP", "SMPs").text,
			      (report->first_written - report->busy_since) / 1e6, seconds);
	if (figures->inactive_links)
		journal_open_problem(journal, SEVERITY_WARNING, "links_inactive", "",
				     "some links are up but could not be activated; `maism events` "
				     "says why, and each sweep tries again");
	else
		journal_close_problem(journal, "links_inactive", "");
	report->announced_term = model->term;
	report->busy_until = 0;
	subnet_report_settled(model->subnet, is_sound(sweep));
}

void report_takeover(struct sweep *sweep, json_t *takeover)
{
	pthread_mutex_lock(&sweep->report->lock);
	set_member(sweep->report->status, "takeover", takeover);
	pthread_mutex_unlock(&sweep->report->lock);
}

/* From the snapshot, since they come and go with no pass. Only the counts may be used. */
static struct vports count_vports(const struct sweep *sweep)
{
	const struct snapshot *snapshot = slot_hold(&sweep->model->subnet->snapshot);
	struct vports vports = snapshot ? snapshot->vports : (struct vports){ 0 };

	shared_release(snapshot);
	return vports;
}

void sweep_status(void *state, json_t *status)
{
	struct report *report = ((struct sweep *)state)->report;
	struct vports vports = count_vports(state);

	pthread_mutex_lock(&report->lock);
	json_object_update_new(status, json_deep_copy(report->status));
	pthread_mutex_unlock(&report->lock);
	if (vports.count)
		json_object_set_new(status, "virtual_ports",
				    json_pack("{si si so}", "count", vports.count, "active",
					      vports.in_service, "text",
					      json_sprintf("%u Active, of %u", vports.in_service,
							   vports.count)));
	json_object_set_new(status, "sweep_phase", json_pack("s?", report->phase));
	if (((struct sweep *)state)->model->subnet->role == SM_STANDBY)
		json_object_set_new(status, "warm", json_boolean(report->warm));
}

void sweep_metrics(void *state, struct metrics *metrics)
{
	struct report *report = ((struct sweep *)state)->report;

	pthread_mutex_lock(&report->lock);
	struct figures figures = report->figures;

	pthread_mutex_unlock(&report->lock);
	struct vports vports = count_vports(state);

	metrics_counter(metrics, "maism_sweeps_total", "Sweeps of any extent.", figures.passes);
	metrics_gauge(metrics, "maism_sweep_duration_seconds", "How long the last sweep took.",
		      figures.duration / 1e6);
	metrics_counter(metrics, "maism_sweep_smps_sent_total", "SMPs sent, retries included.",
			figures.smps.sent);
	metrics_counter(metrics, "maism_sweep_smps_lost_total", "SMPs that went unanswered.",
			figures.smps.lost);
	metrics_counter(metrics, "maism_sweep_requests_failed_total",
			"Requests given up after every retry.", figures.smps.failed);
	metrics_counter(metrics, "maism_sweep_table_blocks_written_total",
			"Blocks of unicast tables written.", figures.blocks_written);
	metrics_counter(metrics, "maism_sweep_traps_total", "Traps heard as master.",
			figures.traps_heard);
	metrics_counter(metrics, "maism_sweep_traps_merged_total",
			"Traps that shared a read with an earlier one.", figures.traps_merged);
	metrics_gauge(metrics, "maism_fabric_switches", "Switches in reach.",
		      figures.size.switches);
	metrics_gauge(metrics, "maism_fabric_host_ports", "Cabled ports of adapters and routers.",
		      figures.size.host_ports);
	metrics_gauge(metrics, "maism_fabric_aggregation_nodes",
		      "SHARP aggregation nodes, which are not counted as host ports.",
		      figures.size.aggregation_nodes);
	metrics_gauge(metrics, "maism_fabric_virtual_ports", "Virtual ports that are not Down.",
		      vports.count);
	metrics_gauge(metrics, "maism_fabric_active_virtual_ports",
		      "Those that are Active and served.", vports.in_service);
	metrics_gauge(metrics, "maism_fabric_cables", "Cables whose link is up.",
		      figures.size.cables);
	metrics_gauge(metrics, "maism_fabric_inactive_links", "Links that are up but not Active.",
		      figures.inactive_links);
	metrics_gauge(metrics, "maism_fabric_held",
		      "Cables and switches that are damped, drained or disabled.", figures.held);
	metrics_gauge(metrics, "maism_routes_busiest_link_paths",
		      "Paths between hosts on the busiest link.", figures.busiest_load);
	metrics_gauge(metrics, "maism_routes_adaptive_switches",
		      "Switches that have adaptive routing on.", figures.adaptive.on);
	metrics_gauge(metrics, "maism_routes_adaptive_host_ports",
		      "Host ports to which packets may be routed adaptively.",
		      figures.adaptive.reordering);
	if (!figures.balance.is_known)
		return;
	metrics_gauge(metrics, "maism_routes_fresh_busiest_link_paths",
		      "The same in a fresh plan, when one was last compared.",
		      figures.balance.measured.fresh_load);
	metrics_gauge(metrics, "maism_routes_idle_cables",
		      "Healthy cables between switches that only that plan used.",
		      figures.balance.measured.idle_cables);
}
