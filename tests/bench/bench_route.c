/*
 * Time and memory to plan and to repair complete fat trees, verification included. An argument
 * names another topology. With port groups, also the SMPs that a cut costs on InfiniBand.
 */
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ib/lids.h"
#include "ib/topology/topology.h"
#include "tests/support/writes.h"

enum { CHANGES = 11, GROUPS = 1023 };

static void insist(int status, const struct error *err)
{
	if (!status)
		return;
	fprintf(stderr, "%s\n", err->text);
	exit(1);
}

static double milliseconds_since(gint64 start)
{
	return (double)(g_get_monotonic_time() - start) / 1000;
}

/* Replaces the plan with its repair, and returns how long that and its waves took. */
static double time_repair(struct plan **plan, const struct fabric *fabric)
{
	gint64 start = g_get_monotonic_time();
	struct plan *old = *plan;
	struct error err;

	insist(plan_repair(old, fabric, plan, &err), &err);
	struct waves *waves = plan_waves(*plan, old->routes);
	double time = milliseconds_since(start);

	shared_release(waves);
	shared_release(old);
	return time;
}

static bool is_host_port(const struct fabric *fabric, port_id port)
{
	return !node_is_switch(node_of(fabric, port)) && fabric->ports[port].peer != NO_PORT;
}

static int by_time(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* Pulls random cables of one kind, each put back before the next. Gives both times, sorted. */
static void pull_cables(struct plan **plan, const struct fabric *whole,
			bool (*kind)(const struct fabric *, port_id), double *out, double *back)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (unsigned i = 0; i < CHANGES;) {
		port_id port = g_rand_int_range(random, 0, (int)whole->port_count);

		if (!kind(whole, port))
			continue;
		struct fabric *fabric = fabric_copy(whole);

		fabric_disconnect(fabric, port);
		out[i] = time_repair(plan, fabric);
		back[i++] = time_repair(plan, whole);
		shared_release(fabric);
	}
	qsort(out, CHANGES, sizeof(*out), by_time);
	qsort(back, CHANGES, sizeof(*back), by_time);
}

static struct plan *adapt(const struct plan *plan, const struct routes *have)
{
	const struct fabric *fabric = plan->fabric;
	struct group_limits limits =
		group_limits_even(fabric, (struct group_room){ GROUPS, LID_UNICAST_MAX });
	struct plan *adapted;
	struct error err;

	insist(plan_adapt(plan, &limits, have, &adapted, &err), &err);
	group_limits_destroy(&limits);
	return adapted;
}

static void print_cut(const struct plan *plain, const struct plan *whole, port_id port,
		      const char *kind)
{
	struct fabric *fabric = fabric_copy(plain->fabric);
	struct plan *mended;
	struct error err;

	fabric_disconnect(fabric, port);
	gint64 start = g_get_monotonic_time();

	insist(plan_repair(whole, fabric, &mended, &err), &err);
	struct plan *plan = adapt(mended, whole->routes);
	struct waves *waves = plan_waves(plan, whole->routes);
	double time = milliseconds_since(start);
	struct waves *fixed = plan_waves(mended, plain->routes);

	printf("  with groups, a cut %s: replanned in %.0f ms; %u SMPs mend adaptive traffic and "
	       "%u all "
	       "tables, against %u on static routes\n",
	       kind, time, writes_of_waves(whole->routes, waves, 1, true),
	       writes_of_waves(whole->routes, waves, waves->count, true),
	       writes_of_waves(plain->routes, fixed, fixed->count, false));
	shared_release(fixed);
	shared_release(waves);
	shared_release(plan);
	shared_release(mended);
	shared_release(fabric);
}

/* The last cables of the last host's switch, and of the switch that this leads to. */
static void measure_groups(const struct plan *plain)
{
	static const char *const kinds[] = { "at a leaf", "above it" };
	const struct fabric *fabric = plain->fabric;
	const struct plan_outline *outline = plan_outline(plain);
	struct plan *whole = adapt(plain, NULL);
	port_id port = outline->host_order[outline->host_count - 1];

	for (unsigned i = 0; i < G_N_ELEMENTS(kinds); i++) {
		const struct node *node = node_of(fabric, fabric->ports[port].peer);

		port = node->first_port + node->port_count;
		if (!port_joins_switches(fabric, port))
			break;
		print_cut(plain, whole, port, kinds[i]);
	}
	shared_release(whole);
}

static void measure(const char *topology)
{
	double out[CHANGES], back[CHANGES];
	struct fabric *fabric;
	struct rusage usage;
	struct plan *plan;
	struct error err;

	insist(topology_load(topology, DIALECT_INFINIBAND, &fabric, &err), &err);
	lids_assign(fabric, &(struct lid_rules){ 0 });
	gint64 start = g_get_monotonic_time();

	insist(plan_make(fabric, &(struct plan_options){ 0 }, &plan, &err), &err);
	double time = milliseconds_since(start);
	double entries = (double)fabric_size(fabric).switches * plan->routes->top;

	getrusage(RUSAGE_SELF, &usage);
	printf("%s, %u hosts: planned in %.0f ms (%.1f ns an entry), peak %ld MiB for %.1f MiB of "
	       "tables, "
	       "busiest link %.2f of its bound\n",
	       topology, plan_outline(plan)->host_count, time, time * 1e6 / entries,
	       usage.ru_maxrss / 1024, entries / (1 << 20),
	       (double)plan->busiest_load / (double)MAX(plan_outline(plan)->load_bound, 1));
	if (!plan->busiest_load)
		return;
	routes_prepare_edits(plan->routes); /* as an idle manager does */
	pull_cables(&plan, fabric, port_joins_switches, out, back);
	printf("  a cut cable, with waves: median %.1f ms, longest of %d %.1f ms\n",
	       out[CHANGES / 2], CHANGES, out[CHANGES - 1]);
	pull_cables(&plan, fabric, is_host_port, out, back);
	printf("  a booting host: median %.1f ms\n", back[CHANGES / 2]);
	shared_release(plan);
	insist(plan_make(fabric, &(struct plan_options){ 0 }, &plan, &err), &err);
	measure_groups(plan);
}

int main(int argc, char **argv)
{
	const char *const sizes[] = { "fattree3:16", "fattree3:36", "fattree3:56", NULL };

	/* A process for each, so that the peak memory is its own. */
	for (const char *const *topology = argc > 1 ? (const char *const *)argv + 1 : sizes;
	     *topology; topology++) {
		int status = 1;

		if (!fork()) {
			measure(*topology);
			return 0;
		}
		if (wait(&status) < 0 || status)
			return 1;
	}
	return 0;
}
