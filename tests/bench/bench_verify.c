/* Reading a topology, and verifying its routes: whole, and after one cable is cut. */
#include <glib.h>
#include <unistd.h>

#include "ib/lids.h"
#include "ib/topology/topology.h"
#include "ib/verify/verify.h"
#include "sm/route/plan.h"

enum { ROUNDS = 7 };

/* The shortest of several runs, in milliseconds. */
#define best_time(statement)                                                                       \
	({                                                                                         \
		gint64 best = G_MAXINT64;                                                          \
		for (unsigned round = 0; round < ROUNDS; round++) {                                \
			gint64 start = g_get_monotonic_time();                                     \
			statement;                                                                 \
			gint64 took = g_get_monotonic_time() - start;                              \
			best = MIN(best, took);                                                    \
		}                                                                                  \
		best / 1e3;                                                                        \
	})

static void require(bool holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "bench_verify: %s\n", what);
	exit(1);
}

static struct fabric *load(const char *topology)
{
	struct fabric *fabric = NULL;
	struct error err;

	require(!topology_load(topology, DIALECT_INFINIBAND, &fabric, &err), err.text);
	return fabric;
}

static double time_reading(const struct fabric *fabric)
{
	FILE *file = tmpfile();

	require(file, "cannot make a scratch file");
	topology_write(fabric, file);
	fflush(file);

	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fileno(file));
	double milliseconds = best_time(shared_release(load(path)));

	fclose(file);
	return milliseconds;
}

static void check(struct verifier *verifier, const struct plan *plan)
{
	require(verifier ? verifier_check(verifier, plan->fabric, plan->routes, VERIFY_ALL, NULL) :
			   verify_routes(plan->fabric, plan->routes, VERIFY_ALL, NULL),
		"the routes are not sound");
}

static void measure(const char *topology)
{
	struct fabric *fabric = load(topology);
	struct verifier *verifier = verifier_new(0);
	struct plan *plans[2] = { NULL };
	struct error err;
	port_id cut = fabric->port_count / 2;

	lids_assign(fabric, &(struct lid_rules){ 0 });

	struct fabric *damaged = fabric_copy(fabric);

	while (!port_joins_switches(fabric, cut))
		cut++;
	fabric_disconnect(damaged, cut);
	require(!plan_make(fabric, &(struct plan_options){ 0 }, &plans[0], &err) &&
			!plan_repair(plans[0], damaged, &plans[1], &err),
		err.text);
	check(verifier, plans[1]);
	printf("%-12s %6u hosts: read in %5.1f ms, verified in %5.1f ms, and after a cut in %4.1f "
	       "ms\n",
	       topology, fabric_size(fabric).host_ports, time_reading(fabric),
	       best_time(check(NULL, plans[0])), best_time(check(verifier, plans[round % 2])));
	verifier_free(verifier);
	shared_release(plans[1]);
	shared_release(plans[0]);
	shared_release(damaged);
	shared_release(fabric);
}

int main(void)
{
	measure("fattree3:16");
	measure("fattree3:36");
	measure("fattree3:56");
	return 0;
}
