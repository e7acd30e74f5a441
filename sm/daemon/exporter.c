#include "sm/daemon/exporter.h"

#include "sm/core/journal.h"
#include "sm/core/json.h"
#include "sm/core/task.h"
#include "sm/http/http.h"
#include "sm/pm/scrape.h"
#include "sm/policy/policy.h"

#define LISTEN_RETRY SECONDS(10)
#define LISTEN_PROBLEM "metrics_listen"

enum { PAGE_BYTES = 1 << 20 };

static const struct {
	enum metric_type type;
	const char *name, *help;
} queue_families[] = {
	{ METRIC_COUNTER, "maism_mai_sent_total", "MADs sent on a channel." },
	{ METRIC_COUNTER, "maism_mai_send_failures_total", "MADs that could not be sent." },
	{ METRIC_COUNTER, "maism_mai_received_total", "MADs queued for a channel." },
	{ METRIC_COUNTER, "maism_mai_timeouts_total", "MADs that came back unanswered." },
	{ METRIC_COUNTER, "maism_mai_dropped_total", "MADs lost to a full queue." },
	{ METRIC_GAUGE, "maism_mai_queued", "MADs waiting in a channel's queue." },
	{ METRIC_GAUGE, "maism_mai_queue_limit", "MADs that its queue can hold." },
};

static void write_queues(struct metrics *metrics, const struct task *task, size_t family)
{
	unsigned count;
	const IBhandle_t *channels = task_channels(task, &count);
	MaiStats_t stats;

	for (unsigned i = 0; i < count && !mai_get_stats(channels[i], &stats); i++) {
		const double values[] = { stats.sent,	    stats.send_failures, stats.received,
					  stats.errors,	    stats.dropped,	 stats.queued,
					  stats.queue_limit };
		g_autofree char *channel = g_strdup_printf("%u", i);

		metrics_sample(metrics, values[family], "manager", task_type(task)->name, "channel",
			       channel, NULL);
	}
}

static void write_tasks(const struct subnet *subnet, GString *text)
{
	struct metrics metrics = { .text = text };
	struct task *const *tasks = subnet->tasks;

	metrics_family(&metrics, METRIC_GAUGE, "maism_build_info", "The daemon's version.");
	metrics_sample(&metrics, 1, "version", MAISM_VERSION, NULL);
	for (unsigned id = 0; id < TASK_COUNT; id++)
		if (tasks[id] && task_type(tasks[id])->metrics)
			task_type(tasks[id])->metrics(task_state(tasks[id]), &metrics);
	for (size_t f = 0; f < G_N_ELEMENTS(queue_families); f++) {
		metrics_family(&metrics, queue_families[f].type, queue_families[f].name,
			       queue_families[f].help);
		for (unsigned id = 0; id < TASK_COUNT; id++)
			if (tasks[id])
				write_queues(&metrics, tasks[id], f);
	}
}

static void *open_scrape(void *subnet)
{
	return scrape_new(subnet);
}

static bool write_metrics(void *subnet, void *scrape, GString *text, size_t size)
{
	if (!scrape_place(scrape))
		write_tasks(subnet, text);
	return scrape_write(scrape, text, size);
}

static void close_scrape(void *scrape)
{
	scrape_free(scrape);
}

static const struct http_route routes[] = {
	{ "/metrics", "text/plain; version=0.0.4; charset=utf-8", open_scrape, write_metrics,
	  close_scrape },
	{ 0 },
};

void exporter_step(struct exporter *exporter, struct subnet *subnet, uint64_t now)
{
	const struct policy *policy = slot_hold(&subnet->policy);
	struct error err;

	if (g_strcmp0(policy->metrics.listen, exporter->address)) {
		http_stop(g_steal_pointer(&exporter->server));
		journal_close_problem(subnet->journal, LISTEN_PROBLEM, NULL);
		g_free(exporter->address);
		exporter->address = g_strdup(policy->metrics.listen);
		exporter->listen_at = now;
	}
	shared_release(policy);
	if (!exporter->address || exporter->server || now < exporter->listen_at)
		return;
	exporter->listen_at = now + LISTEN_RETRY;
	exporter->server = http_start(exporter->address, routes, subnet, &err);
	if (exporter->server)
		journal_close_problem(subnet->journal, LISTEN_PROBLEM, NULL);
	else
		journal_open_problem(subnet->journal, SEVERITY_WARNING, LISTEN_PROBLEM, "",
				     "cannot serve metrics on %s: %s; free that address, or change "
				     "metrics.listen in the policy and reload",
				     exporter->address, err.text);
}

void exporter_stop(struct exporter *exporter)
{
	http_stop(exporter->server);
	scrape_free(exporter->paged);
	g_free(exporter->address);
}

/* Ports keep their indexes from poll to poll, so clients that overlap can share one scrape. */
static void answer_page(struct subnet *subnet, void *state, struct control_call *call)
{
	uint64_t from = json_integer_at(control_arguments(call), "from");
	g_autoptr(GString) text = g_string_new(NULL);
	struct exporter *exporter = state;
	json_t *next = json_null();

	if (!exporter->paged || !from) {
		scrape_free(exporter->paged);
		exporter->paged = scrape_new(subnet);
	}
	scrape_seek(exporter->paged, from);
	if (write_metrics(subnet, exporter->paged, text, PAGE_BYTES))
		next = json_count(scrape_place(exporter->paged));
	else
		scrape_free(g_steal_pointer(&exporter->paged));
	control_reply(call, json_pack("{so so}", "body", json_stringn_nocheck(text->str, text->len),
				      "next", next));
}

const struct control_command exporter_commands[] = { { "metrics", .run = answer_page }, { 0 } };
