/* Who is visited and when, and what people are told of it. */
#include "sm/sweep/congestion/private.h"

#define PENDING_MAX SECONDS(10)
#define RETRY_INTERVAL SECONDS(5)

enum { RETRY_DOUBLINGS_MAX = 6 };

static const char problem[] = "congestion_control_failed";

static void set_window(struct congestion *congestion, unsigned window)
{
	const struct policy_sweep *sweep = &congestion->model->policy->sweep;

	congestion->window = window;
	pipeline_set_limits(
		congestion->pipeline,
		&(struct pipeline_limits){ window, 1, sweep->timeout, sweep->retries + 1 });
}

struct congestion *congestion_new(struct task *task, struct model *model,
				  const struct intent *intent, struct error *err)
{
	enum dialect dialect = model->fabric->dialect;
	IBhandle_t channel;

	if (task_open(task, dialect == DIALECT_OMNIPATH ? MAI_SMI_QP : MAI_GSI_QP, &channel, err))
		return NULL;
	struct congestion *congestion = g_new0(struct congestion, 1);

	congestion->model = model;
	congestion->intent = intent;
	congestion->layout = congestion_layout(dialect);
	congestion->channel = channel;
	congestion->pipeline = pipeline_new(
		channel, &(struct pipeline_limits){ 0, 1, model->policy->sweep.timeout, 1 },
		&visit_calls, congestion);
	model_keep_by_port(model, congestion->agents, NULL);
	congestion_reset(congestion);
	return congestion;
}

void congestion_free(struct congestion *congestion)
{
	if (congestion)
		pipeline_free(congestion->pipeline);
	g_free(congestion);
}

static void forget_all(struct congestion *congestion)
{
	struct model *model = congestion->model;
	const struct congestion_layout *layout = congestion->layout;
	const uint16_t filed[] = { layout->id.info, layout->id.switch_setting,
				   layout->id.port_setting, layout->id.host_setting,
				   layout->id.table };

	for (node_id node = 0; is_omnipath(congestion) && node < model->fabric->node_count; node++)
		for (size_t i = 0; i < G_N_ELEMENTS(filed); i++)
			cache_doubt(model, node, filed[i], DEVICE_ANY_PORT, CACHE_ALL);
	for (port_id port = 0; port < model->fabric->port_count; port++)
		congestion->agents[port] = (struct agent){ 0 };
	memset(congestion->counts, 0, sizeof(congestion->counts));
	congestion->has_announced = false;
	journal_close_problem(model->journal, problem, "");
}

void congestion_reset(struct congestion *congestion)
{
	const struct model *model = congestion->model;
	bool is_active = model->term && model->policy->congestion.enabled_given;

	pipeline_cancel(congestion->pipeline);
	for (struct visit *visit = congestion->visits; visit < congestion->visits + VISITS_MAX;
	     visit++) {
		if (visit->congestion && visit->port != NO_PORT)
			congestion->agents[visit->port].is_visited = false;
		visit->congestion = congestion;
		visit->port = NO_PORT;
	}
	if (congestion->is_active && !is_active)
		forget_all(congestion);
	congestion->is_active = congestion->was_reset = is_active;
	congestion->next_due = NO_PORT;
	congestion->pending_until = 0;
	congestion->retry_at = NEVER;
	set_window(congestion, 0);
}

/* Aggregation nodes and routers send no traffic of their own that it could slow. */
static bool has_agent(const struct fabric *fabric, port_id port)
{
	const struct node *node = node_of(fabric, port);

	return port_is_addressable(fabric, port) && node->type != NODE_ROUTER &&
	       !node_is_aggregation(node);
}

static void make_due(struct congestion *congestion, port_id port)
{
	if (!has_agent(congestion->model->fabric, port))
		return;
	congestion->agents[port].is_due = true;
	congestion->next_due = MIN(congestion->next_due, port);
}

void congestion_audit(struct congestion *congestion)
{
	for (port_id port = 0;
	     congestion->is_active && port < congestion->model->fabric->port_count; port++)
		make_due(congestion, port);
}

static unsigned count_known(const struct congestion *congestion)
{
	return congestion->counts[OUTCOME_HOLDS] + congestion->counts[OUTCOME_LACKS] +
	       congestion->counts[OUTCOME_FAILS];
}

static struct name in_words(const struct congestion *congestion)
{
	const unsigned *counts = congestion->counts;
	struct name words;

	g_snprintf(words.text, sizeof(words.text),
		   "%s at %u of %u switches and host ports; %u %s it",
		   congestion->model->policy->congestion.enabled ? "on" : "off",
		   counts[OUTCOME_HOLDS], count_known(congestion) + counts[OUTCOME_NONE],
		   counts[OUTCOME_LACKS], counts[OUTCOME_LACKS] == 1 ? "lacks" : "lack");
	return words;
}

static void report_failures(struct congestion *congestion, port_id example)
{
	static const char *const faults[] = {
		[FAULT_SILENT] = "does not answer. Check it, and on InfiniBand the cc_key",
		[FAULT_REFUSES] = "refuses them. Check its firmware, and the policy's values",
		[FAULT_KEEPS_OTHERS] = "keeps other values. Choose some that it supports",
	};
	struct model *model = congestion->model;

	if (example == NO_PORT) {
		journal_close_problem(model->journal, problem, "");
		return;
	}
	journal_open_problem(
		model->journal, SEVERITY_WARNING, problem, "",
		"the settings of congestion control are not in force at %s, and are tried again; "
		"%s %s",
		counted(congestion->counts[OUTCOME_FAILS], "port", "ports").text,
		port_name(model->fabric, example).text, faults[congestion->agents[example].fault]);
	congestion->retry_at = MIN(congestion->retry_at, model->now + RETRY_INTERVAL);
}

static void take_stock(struct congestion *congestion)
{
	const struct fabric *fabric = congestion->model->fabric;
	port_id example = NO_PORT;

	memset(congestion->counts, 0, sizeof(congestion->counts));
	for (port_id port = fabric->port_count; port--;) {
		if (!has_agent(fabric, port))
			continue;
		congestion->counts[congestion->agents[port].outcome]++;
		if (congestion->agents[port].outcome == OUTCOME_FAILS)
			example = port;
	}
	report_failures(congestion, example);
}

void congestion_note_ports(struct congestion *congestion)
{
	const struct model *model = congestion->model;
	const struct fabric *fabric = model->fabric;

	if (!congestion->is_active)
		return;
	if (congestion->was_reset)
		congestion->pending_until = model->now + PENDING_MAX;
	for (port_id port = 0; port < fabric->port_count; port++) {
		const struct port *near = &fabric->ports[port];
		const struct agent *agent = &congestion->agents[port];

		/* A switch may forget a port's part with its link. */
		if (model->ports[port].dirty)
			make_due(congestion, end_port_of(fabric, port));
		else if (congestion->was_reset ||
			 (agent->outcome && (rate_mbps(agent->rate) != rate_mbps(near->rate) ||
					     agent->mtu != near->mtu)))
			make_due(congestion, port);
	}
	congestion->was_reset = false;
	take_stock(congestion);
}

static void retry(struct congestion *congestion)
{
	congestion->retry_round++;
	congestion->retry_at = NEVER;
	for (port_id port = 0; port < congestion->model->fabric->port_count; port++) {
		unsigned failures = congestion->agents[port].failures;

		if (failures &&
		    congestion->retry_round % (1U << MIN(failures - 1, RETRY_DOUBLINGS_MAX)) == 0)
			make_due(congestion, port);
	}
	take_stock(congestion);
}

static port_id take_due(struct congestion *congestion)
{
	for (; congestion->next_due < congestion->model->fabric->port_count;
	     congestion->next_due++) {
		struct agent *agent = &congestion->agents[congestion->next_due];

		if (!agent->is_due || agent->is_visited)
			continue;
		agent->is_due = false;
		if (port_is_ready(congestion->model, congestion->next_due))
			return congestion->next_due;
	}
	return congestion->next_due = NO_PORT;
}

static bool start_visits(struct congestion *congestion)
{
	bool any = false;

	for (struct visit *visit = congestion->visits; visit < congestion->visits + VISITS_MAX;
	     visit++) {
		port_id port = visit->port == NO_PORT ? take_due(congestion) : NO_PORT;

		if (port != NO_PORT)
			visit_start(visit, port);
		any |= port != NO_PORT;
	}
	return any;
}

/* The pass publishes what was learnt, and answers those who wait for the fabric to settle. */
static void conclude(struct congestion *congestion)
{
	struct model *model = congestion->model;

	take_stock(congestion);
	if (!congestion->has_announced)
		journal_event(model->journal, SEVERITY_INFO, "congestion_control",
			      "congestion control is %s", in_words(congestion).text);
	congestion->has_announced = true;
	congestion->has_news = false;
	congestion->pending_until = 0;
	agenda_ask(model, WORK_PASS);
}

uint64_t congestion_step(struct congestion *congestion, bool may_send)
{
	struct model *model = congestion->model;
	unsigned window = may_send ? MIN(model->policy->sweep.window, VISITS_MAX) : 0;

	if (window != congestion->window)
		set_window(congestion, window);
	/* Replies to what was cancelled must be taken too. */
	uint64_t next = pipeline_step(congestion->pipeline, model->now);

	if (!congestion->is_active || !may_send)
		return next;
	if (congestion->retry_at <= model->now)
		retry(congestion);
	if (start_visits(congestion))
		return 0;
	if (pipeline_is_idle(congestion->pipeline) &&
	    (congestion->has_news || congestion->pending_until)) {
		conclude(congestion);
		return 0;
	}
	if (congestion->pending_until && !congestion_is_pending(congestion)) {
		congestion->pending_until = 0;
		agenda_ask(model, WORK_PASS);
		return 0;
	}
	return MIN(MIN(next, congestion->retry_at), congestion->pending_until ?: NEVER);
}

bool congestion_is_pending(const struct congestion *congestion)
{
	return congestion->model->now < congestion->pending_until;
}

json_t *congestion_describe(const struct congestion *congestion)
{
	if (!congestion->is_active)
		return NULL;
	return json_pack(
		"{sb si si si si ss}", "enabled", congestion->model->policy->congestion.enabled,
		"set", congestion->counts[OUTCOME_HOLDS], "lacking",
		congestion->counts[OUTCOME_LACKS], "failed", congestion->counts[OUTCOME_FAILS],
		"waiting", congestion->counts[OUTCOME_NONE], "text", in_words(congestion).text);
}
