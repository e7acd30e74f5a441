/*
 * How long virtual ports take to come up, many at once and then one at a time, on a small fabric
 * and a large one. The whole daemon and the simulator run in one thread, and each MAD takes 25 us
 * each way. An argument names another topology.
 */
#include <time.h>

#include "tests/support/guests.h"

enum { SINGLES = 200, TENANT_COUNT = 100 };

struct trial {
	struct testbed *bed;
	struct testbed_daemon *master;
	unsigned hosts, made;
};

struct cost {
	double work, waiting, smps;
};

/* The simulator's clock counts only waiting, so the work is added to it. */
static struct cost cost_so_far(const struct trial *trial)
{
	return (struct cost){ (double)clock() / CLOCKS_PER_SEC, sim_now(trial->bed->sim) / 1e6,
			      guests_stats(trial->bed).smps };
}

static struct cost cost_since(const struct trial *trial, struct cost start, unsigned rounds)
{
	struct cost end = cost_so_far(trial);

	return (struct cost){ (end.work - start.work) / rounds,
			      (end.waiting - start.waiting) / rounds,
			      (end.smps - start.smps) / rounds };
}

/* Until the SA knows them all. Returns the cost of each round. */
static struct cost bring_up(struct trial *trial, unsigned rounds, unsigned count, bool own_lid)
{
	struct cost start = cost_so_far(trial);

	for (unsigned round = 0; round < rounds; round++) {
		for (unsigned left = count; left; left--, trial->made++)
			guests_add(trial->bed, 1 + trial->made % (trial->hosts - 1),
				   MACHINE(trial->made), own_lid);
		if (!testbed_run_until(trial->bed,
				       testbed_snapshot(trial->master)->vports.in_service ==
					       trial->made,
				       SECONDS(60)))
			g_error("only %u of %u came up",
				testbed_snapshot(trial->master)->vports.in_service, trial->made);
	}
	return cost_since(trial, start, rounds);
}

static struct cost repair(struct trial *trial)
{
	struct testbed *bed = trial->bed;
	const struct fabric *before = testbed_snapshot(trial->master)->fabric;
	port_id trunk = bed->fabric->ports[generated_host(bed->fabric, trial->hosts / 2)].peer;

	while (!port_joins_switches(bed->fabric, trunk))
		trunk++;
	struct cost start = cost_so_far(trial);

	sim_cut(bed->sim, trunk);
	testbed_run_until(bed, testbed_snapshot(trial->master)->fabric != before, SECONDS(60));
	return cost_since(trial, start, 1);
}

static char *policy_for(unsigned machines)
{
	GString *text = g_string_new(VPORTS_ON "pm: {enabled: false}\nsweep: {interval: 600s}\n"
					       "partitions:\n");

	for (unsigned tenant = 0; tenant < TENANT_COUNT; tenant++) {
		g_string_append_printf(text, "  t%u: {pkey: %u, full: [", tenant, tenant + 1);
		for (unsigned machine = tenant; machine < machines; machine += TENANT_COUNT)
			g_string_append_printf(text, "%#" G_GINT64_MODIFIER "x, ",
					       MACHINE(machine));
		g_string_append(text, "]}\n");
	}
	return g_string_free(text, false);
}

static void report(const char *what, struct cost cost)
{
	printf("  %-34s %9.3f ms: %9.3f of CPU time, %8.3f of waiting, %8.0f SMPs\n", what,
	       1e3 * (cost.work + cost.waiting), 1e3 * cost.work, 1e3 * cost.waiting, cost.smps);
}

static void run(const char *topology, bool own_lid)
{
	struct trial trial = { .bed = testbed_new(topology, NULL) };

	trial.hosts = fabric_size(trial.bed->fabric).host_ports;
	unsigned many = MIN(10000, trial.hosts), singles = own_lid ? SINGLES / 10 : SINGLES;
	g_autofree char *policy = policy_for(many + SINGLES);
	g_autofree char *all = g_strdup_printf("%u at once (goal 10 s)", many);

	trial.master = testbed_start(trial.bed, &(struct testbed_options){ .policy = policy });
	if (!testbed_settle(trial.bed))
		g_error("the fabric did not come up");
	sim_set_noise(trial.bed->sim, NO_NODE, &(struct sim_noise){ .delay = 25 });
	printf("%u hosts, %s:\n", trial.hosts,
	       own_lid ? "each with its own LID" : "on shared LIDs");
	report(all, bring_up(&trial, 1, many, own_lid));
	testbed_settle(trial.bed);
	report("one more", bring_up(&trial, singles, 1, own_lid));
	testbed_settle(trial.bed);
	report("a cut, until the next snapshot", repair(&trial));
	testbed_free(trial.bed);
}

int main(int argc, char **argv)
{
	for (unsigned own_lid = 0; own_lid < 2; own_lid++) {
		run("fattree3:8", own_lid);
		run(argc > 1 ? argv[1] : "fattree3:36", own_lid);
	}
	return 0;
}
