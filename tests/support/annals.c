#include "tests/support/annals.h"

#include "ib/lids.h"
#include "ib/topology/topology.h"
#include "sm/core/journal.h"
#include "sm/core/json.h"
#include "sm/pm/dialect.h"
#include "sm/pm/history/tables.h"
#include "sm/route/plan.h"

static void route(struct annals *annals)
{
	struct error err;
	struct plan *plan;

	if (plan_make(annals->fabric, &(struct plan_options){ 0 }, &plan, &err))
		g_error("%s", err.text);
	annals->routes = routes_copy(plan->routes, plan->routes->node_count, plan->routes->top);
	shared_release(plan);
}

struct annals *annals_new(const char *topology, enum dialect dialect, const char *path)
{
	struct annals *annals = g_new0(struct annals, 1);
	struct error err;

	if (topology_load(topology, dialect, &annals->fabric, &err))
		g_error("%s", err.text);
	lids_assign(annals->fabric, &(struct lid_rules){ 0 });
	route(annals);
	annals->size = INT64_MAX;
	annals->sql.status = sqlite3_open(path ?: ":memory:", &annals->sql.db);
	tables_prepare(&annals->sql);
	annals->latest = readings_new(annals->fabric);
	annals->latest->time = SECONDS(ANNALS_MIDNIGHT);
	readings_make_lanes(annals->latest, dialect == DIALECT_OMNIPATH ? LANE_OF_VL0 + 1 : 0);
	for (port_id port = 0; port < annals->fabric->port_count; port++) {
		annals->fabric->ports[port].rate_cap = annals->fabric->ports[port].rate;
		annals->latest->ports[port] = (struct port_reading){
			.counters = UINT32_MAX,
			.polled = true,
			.lanes = (1U << annals->latest->lane_count) - 1,
		};
	}
	annals->next = readings_copy(annals->latest);
	return annals;
}

void annals_free(struct annals *annals)
{
	chart_keep(&annals->charted.chart, (struct chart){ 0 });
	shared_release(annals->latest);
	shared_release(annals->next);
	shared_release(annals->routes);
	shared_release(annals->fabric);
	sqlite3_close(annals->sql.db);
	g_free(annals);
}

void annals_edit(struct annals *annals)
{
	struct chart old = { annals->fabric, annals->routes };

	annals->fabric = fabric_copy(old.fabric);
	annals->routes = routes_copy(old.routes, old.routes->node_count, old.routes->top);
	shared_release(annals->next->fabric);
	annals->next->fabric = shared_hold(annals->fabric);
	chart_keep(&old, (struct chart){ 0 });
}

void annals_chart(struct annals *annals)
{
	sql_script(&annals->sql, "BEGIN");
	charts_add(&annals->sql, &annals->charted, (struct chart){ annals->fabric, annals->routes },
		   annals->latest->time);
	sql_script(&annals->sql, "COMMIT");
}

int annals_pass(struct annals *annals, unsigned seconds)
{
	struct readings *next = annals->next;

	next->number++;
	next->interval = SECONDS(seconds);
	next->time = annals->latest->time + next->interval;
	next->clock += next->interval;
	readings_follow(annals->latest, next, pma_dialect(next->fabric->dialect)->routine_errors);
	sql_script(&annals->sql, "BEGIN");
	history_thin(&annals->sql, annals->size);
	history_add(&annals->sql, annals->latest, next, annals->size);
	history_thin(&annals->sql, annals->size);
	sql_script(&annals->sql, "PRAGMA incremental_vacuum; COMMIT");
	shared_release(annals->latest);
	annals->latest = next;
	annals->next = readings_copy(next);
	return annals->sql.status;
}

static uint64_t no_time(G_GNUC_UNUSED void *context)
{
	return 0;
}

json_t *annals_ask(struct annals *annals, inquiry_answer *answer, const char *arguments,
		   struct error *err)
{
	g_autofree char *text = g_strdelimit(g_strdup(arguments), "'", '"');
	json_auto_t *parsed = json_loads(text, 0, NULL);
	struct archive archive;
	struct inquiry inquiry = {
		.arguments = parsed,
		.since = json_integer_at(parsed, "since"),
		.until = json_integer_at(parsed, "until") ?: (json_int_t)NEVER,
		.now = annals->latest->time,
		.policy = policy_default(),
		.journal = journal_new(&(struct journal_hooks){ .now = no_time }),
		.archive = &archive,
	};

	archive_open(&archive, &annals->sql, annals->fabric);

	json_t *result = answer(&inquiry);

	if (err)
		*err = inquiry.err;
	archive_close(&archive);
	journal_free(inquiry.journal);
	shared_release(inquiry.policy);
	return result;
}
