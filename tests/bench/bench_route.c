/*
 * Time and memory to plan and to repair complete fat trees, verification included. An argument
 * names another topology.
 */
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ib/lids.h"
#include "ib/topology/topology.h"
#include "sm/route/plan.h"

enum { CHANGES = 11 };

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
