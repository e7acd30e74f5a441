/* A day of history on a busy fabric: its size, what is written, and how fast it is asked. */
#include <infiniband/umad_sa.h>
#include <inttypes.h>
#include <math.h>

#include "sm/core/json.h"
#include "sm/pm/dialect.h"
#include "sm/pm/pa/query.h"
#include "sm/pm/pa/recall.h"
#include "sm/policy/grants/grants.h"
#include "sm/route/plan.h"
#include "tests/support/annals.h"
#include "tests/support/testbed.h"

enum { JOB_HOSTS = 512, REPAIR_EVERY = 15, ROUNDS = 3 };

static double cpu_seconds(void)
{
	return (double)clock() / CLOCKS_PER_SEC;
}

static double megabytes_written(void)
{
	g_autofree char *text = NULL;

	g_file_get_contents("/proc/self/io", &text, NULL, NULL);
	return strtod(strstr(text, "wchar:") + strlen("wchar:"), NULL) / 1e6;
}

/* The worst case: every port sends and waits at random, and one in a hundred has errors. */
static void count_a_minute(struct annals *annals, GRand *random)
{
	const struct fabric *fabric = annals->fabric;

	for (port_id port = 0; port < fabric->port_count; port++) {
		port_id peer = fabric->ports[port].peer;
		double ticks = SPAN_MINUTE * link_ticks(fabric->dialect, fabric->ports[port].rate);
		uint64_t sent = (uint64_t)(ticks * g_rand_double(random));
		uint64_t *totals = annals->next->ports[port].totals;

		if (peer == NO_PORT)
			continue;
		totals[COUNTER_XMIT_DATA] += sent;
		totals[COUNTER_XMIT_PACKETS] += sent / 512;
		totals[COUNTER_XMIT_WAIT] += (uint64_t)(ticks * g_rand_double(random) / 20);
		totals[COUNTER_RCV_ERRORS] += port % 100 ? 0 : g_rand_int_range(random, 1, 200);
		annals->next->ports[peer].totals[COUNTER_RCV_DATA] += sent;
		for (unsigned i = 0; annals->next->lane_count && i < LANE_COUNTER_COUNT; i++)
			readings_lane(annals->next, port, LANE_OF_VL0)[i] =
				totals[lane_counters[i]];
	}
}

/* Charts the plan, with port groups if there are limits for them. */
static void chart_plan(struct annals *annals, const struct plan *plan,
		       const struct group_limits *limits)
{
	struct plan *adapted = NULL;
	struct error err;

	if (limits && plan_adapt(plan, limits, annals->routes, &adapted, &err))
		g_error("%s", err.text);
	shared_release(annals->routes);
	annals->routes = shared_hold((adapted ?: plan)->routes);
	annals_chart(annals);
	shared_release(adapted);
}

static struct plan *cut_and_repair(struct annals *annals, struct plan *plan, GRand *random)
{
	struct plan *repaired;
	struct error err;
	port_id port;

	do
		port = g_rand_int_range(random, 0, (int)annals->fabric->port_count);
	while (!port_joins_switches(annals->fabric, port));
	annals_edit(annals);
	fabric_disconnect(annals->fabric, port);
	if (plan_repair(plan, annals->fabric, &repaired, &err))
		g_error("%s", err.text);
	shared_release(plan);
	return repaired;
}

static void write_a_day(struct annals *annals, unsigned minutes)
{
	GRand *random = g_rand_new_with_seed(1);
	double written = megabytes_written(), spent = 0;
	struct plan *plan;

	plan_make(annals->fabric, &(struct plan_options){ 0 }, &plan, NULL);
	annals_chart(annals);
	for (unsigned minute = 1; minute <= minutes; minute++) {
		count_a_minute(annals, random);
		spent -= cpu_seconds();
		if (annals_pass(annals, SPAN_MINUTE))
			g_error("%s", sqlite3_errmsg(annals->sql.db));
		spent += cpu_seconds();
		if (minute % REPAIR_EVERY == 0) {
			plan = cut_and_repair(annals, plan, random);
			chart_plan(annals, plan, NULL);
		}
	}
	printf("%" PRId64 " of %u minutes kept, with %u repairs, in %.1f MiB; %.0f MB written; "
	       "%.0f ms of CPU a minute\n",
	       sql_run(&annals->sql, "SELECT count(*) FROM pieces WHERE span = 60", NO_VALUES),
	       minutes, minutes / REPAIR_EVERY,
	       (double)sql_run(&annals->sql, "PRAGMA page_count", NO_VALUES) * 4096 / (1 << 20),
	       megabytes_written() - written, 1e3 * spent / minutes);
	shared_release(plan);
	g_rand_free(random);
}

static void time_command(struct annals *annals, const char *what, inquiry_answer *answer,
			 const char *arguments)
{
	double best = INFINITY;
	struct error err;

	for (unsigned round = 0; round < ROUNDS; round++) {
		double began = cpu_seconds();
		json_auto_t *result = annals_ask(annals, answer, arguments, &err);

		if (!result || annals->sql.status)
			g_error("%s: %s", what, err.text);
		best = MIN(best, cpu_seconds() - began);
	}
	printf("%s: %.3f s of CPU\n", what, best);
}

static void time_reports(struct annals *annals, const char *routes)
{
	unsigned hosts = fabric_size(annals->fabric).host_ports, count = MIN(JOB_HOSTS, hosts);

	for (unsigned scattered = 0; scattered < 2; scattered++) {
		g_autoptr(GString) arguments = g_string_new("{'since': 0, 'hosts': 'node[");
		g_autofree char *what =
			g_strdup_printf("report on %u %s hosts, %s", count,
					scattered ? "scattered" : "adjacent", routes);

		for (unsigned i = 0; i < count; i++)
			g_string_append_printf(arguments, "%s%05u", i ? "," : "",
					       scattered ? i * (hosts / count) : i);
		g_string_append(arguments, "]'}");
		time_command(annals, what, answer_report, arguments->str);
	}
}

/* Charts adaptive routes in place of the day's, with a repair each hour. */
static void make_adaptive(struct annals *annals)
{
	const struct fabric *fabric = annals->fabric;
	uint64_t now = annals->latest->time;
	GRand *random = g_rand_new_with_seed(2);
	struct plan *plan;
	g_autofree struct group_room *room = g_new(struct group_room, fabric->node_count);
	g_autofree bool *reorders = memset(g_malloc(fabric->port_count), true, fabric->port_count);
	struct group_limits limits = { room, reorders };

	for (node_id node = 0; node < fabric->node_count; node++)
		room[node] = (struct group_room){ GROUPS_MAX, LID_UNICAST_MAX };
	plan_make(fabric, &(struct plan_options){ 0 }, &plan, NULL);
	sql_script(&annals->sql, "DELETE FROM charts");
	for (uint64_t time = SECONDS(ANNALS_MIDNIGHT); time < now; time += SECONDS(SPAN_HOUR)) {
		annals->latest->time = time;
		plan = cut_and_repair(annals, plan, random);
		chart_plan(annals, plan, &limits);
	}
	annals->latest->time = now;
	shared_release(plan);
	g_rand_free(random);
}

static void time_pa_request(struct pa_state *state, const char *what, uint8_t method,
			    uint16_t attribute, const uint8_t *request, unsigned rounds)
{
	uint8_t data[SA_HEADER_SIZE + PA_MULTISELECT_REQUEST_SIZE] = { 0 };
	double began = cpu_seconds();

	memcpy(data + SA_HEADER_SIZE, request, PA_MULTISELECT_REQUEST_SIZE);
	for (unsigned round = 0; round < rounds; round++) {
		Mad_t header = { 0x80, PA_CLASS, 0x80, method, .aid = attribute };

		g_byte_array_unref(pa_answer(state, &header, data, sizeof(data), 0));
		if (header.status)
			g_error("%s: status %#x", what, header.status);
	}
	printf("PA, %s: %.3f ms of CPU\n", what, 1e3 * (cpu_seconds() - began) / rounds);
}

static void time_pa_requests(struct pa_state *state, lid_t lid)
{
	uint8_t all[PA_MULTISELECT_REQUEST_SIZE] = "All", vf[sizeof(all)] = "Default";
	uint8_t port[sizeof(all)] = { 0 }, image[sizeof(all)] = { 0 };
	uint8_t table = UMAD_SA_METHOD_GET_TABLE;

	field_put(port, PA_COUNTERS_LID, lid);
	field_put(port, PA_COUNTERS_PORT, 1);
	field_put(all + PA_GROUP_IMAGE_AT + PA_IMAGE_ID_SIZE, PA_FOCUS_SELECT, 0x20001);
	field_put(all + PA_GROUP_IMAGE_AT + PA_IMAGE_ID_SIZE, PA_FOCUS_RANGE, 10);
	field_put(vf + PA_VF_IMAGE_AT + PA_IMAGE_ID_SIZE, PA_FOCUS_SELECT, 0x20083);
	field_put(vf + PA_VF_IMAGE_AT + PA_IMAGE_ID_SIZE, PA_FOCUS_RANGE, 10);
	time_pa_request(state, "portCounters", UMAD_METHOD_GET, PA_PORT_COUNTERS, port, 10000);
	time_pa_request(state, "imageInfo", table, PA_IMAGE_INFO, image, ROUNDS);
	time_pa_request(state, "groupInfo", table, PA_GROUP_INFO, all, ROUNDS);
	time_pa_request(state, "groupConfig", table, PA_GROUP_CONFIG, all, ROUNDS);
	time_pa_request(state, "focusPorts", table, PA_FOCUS, all, ROUNDS);
	time_pa_request(state, "vfInfo", table, PA_VF_INFO, vf, ROUNDS);
	time_pa_request(state, "vfFocusPorts by VL", table, PA_VF_FOCUS, vf, ROUNDS);
}

static void time_pa(struct annals *annals)
{
	struct policy *policy = policy_default();
	struct grants *grants = grants_make(policy, annals->fabric, 1);
	struct subnet subnet;
	struct pa_state state = { .subnet = &subnet };
	struct archive archive;

	subnet_init(&subnet);
	slot_publish(&subnet.snapshot,
		     snapshot_new(annals->fabric, annals->routes, NULL, policy, grants, 1));

	double began = cpu_seconds();

	archive_open(&archive, &annals->sql, annals->fabric);

	struct image oldest = recall_image(
		&archive, (struct wish){ .time = SECONDS(ANNALS_MIDNIGHT + 90) }, annals->latest);

	archive_close(&archive);
	printf("PA, recalling the day's second minute: %.3f s of CPU\n", cpu_seconds() - began);
	images_add(&state.images, oldest.readings);
	images_add(&state.images, annals->latest);
	time_pa_requests(&state, annals->fabric->ports[1].lid);
	shared_release(oldest.readings);
	shared_release(oldest.before);
	pa_state_clear(&state);
	subnet_destroy(&subnet);
	shared_release(grants);
	shared_release(policy);
}

/* Omni-Path has more to keep than InfiniBand, and the PA besides. */
int main(int argc, char **argv)
{
	const char *topology = argc > 1 ? argv[1] : "fattree3:36";
	g_autofree char *directory = g_dir_make_tmp("maism-XXXXXX", NULL);
	g_autofree char *path = g_build_filename(directory, "history.db", NULL);
	struct annals *annals = annals_new(topology, DIALECT_OMNIPATH, path);
	struct policy *policy = policy_default();

	printf("%s: %s\n", topology, size_in_words(fabric_size(annals->fabric)).text);
	annals->size = policy->pm.history_size;
	sql_script(&annals->sql, "PRAGMA auto_vacuum = INCREMENTAL; VACUUM;"
				 "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
				 "PRAGMA secure_delete = OFF");
	write_a_day(annals, argc > 2 ? strtoul(argv[2], NULL, 10) : SPAN_DAY / SPAN_MINUTE);
	time_reports(annals, "static routes");
	time_command(annals, "history of a port, by the minute", answer_history,
		     "{'port': 'node00009', 'by': 'minute', 'count': 1440}");
	time_command(annals, "top over the day", answer_top, "{'count': 10}");
	time_pa(annals);
	make_adaptive(annals);
	time_reports(annals, "adaptive routes");
	shared_release(policy);
	annals_free(annals);
	remove_tree(directory);
	return 0;
}
