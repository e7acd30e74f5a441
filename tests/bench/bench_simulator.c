/*
 * The simulator's size and the cost of its watch. With an argument, "sim" or "umad", it prints only
 * how many SMPs a second that back end answers: bench_simulator.py compares the two.
 */
#include <glib.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/resource.h>

#include "hw/sim/backend.h"
#include "hw/umad/umad.h"
#include "ib/attr_ib.h"
#include "tests/support/probe.h"

enum { WINDOW = 32, TARGETS = 16, CHECKS = 200 };

static double seconds_since(uint64_t start)
{
	return (double)(hw_real_time(NULL) - start) / SECONDS(1);
}

static void count_answers(void *window, const struct hw_mad *mads, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (mads[i].status)
			g_error("an SMP was not answered");
		sem_post(window);
	}
}

static void ignore(void *context G_GNUC_UNUSED)
{
}

/* Get(PortInfo) to the neighbours of the first switch, for two seconds. */
static void print_rate(struct hw_backend *backend)
{
	const struct hw_ops *ops = backend->ops;
	struct hw_class directed = { .mgmt_class = UMAD_CLASS_SUBN_DIRECTED_ROUTE, .version = 1 };
	struct umad_smp smp = { 1,
				directed.mgmt_class,
				1,
				UMAD_METHOD_GET,
				.hop_cnt = 2,
				.attr_id = htobe16(UMAD_SM_ATTR_PORT_INFO),
				.dr_slid = LID_PERMISSIVE,
				.dr_dlid = LID_PERMISSIVE,
				.initial_path = { 0, 1 } };
	struct hw_mad mad = { &smp, sizeof(smp), { .lid = LID_PERMISSIVE }, .timeout = SECONDS(5) };
	sem_t window;
	struct hw_sink sink = { count_answers, ignore, ignore, &window };
	struct hw_port_info info;
	struct hw_port *port;
	struct error err;
	uint64_t sent = 0;

	sem_init(&window, 0, WINDOW);
	if (ops->list(backend, &info, 1, &err) < 0 ||
	    ops->open(backend, &info, &sink, &port, &err) ||
	    ops->register_class(port, &directed, &err))
		g_error("%s", err.text);

	uint64_t start = hw_real_time(NULL);

	while (sent % 1024 || seconds_since(start) < 2) {
		sem_wait(&window);
		smp.tid = htobe64(++sent);
		smp.initial_path[2] = 1 + sent % TARGETS;
		if (ops->post(port, &mad, 1) != 1)
			g_error("an SMP could not be sent");
	}
	for (unsigned i = 0; i < WINDOW; i++)
		sem_wait(&window);
	printf("%.0f\n", sent / seconds_since(start));
	ops->close(port);
}

static void print_watch_cost(const char *topology)
{
	struct probe *probe = probe_new(topology, (struct sim_options){ 0 });

	probe_bring_up(probe);

	uint64_t start = hw_real_time(NULL);

	for (unsigned i = 0; i < CHECKS; i++)
		sim_has_credit_loop(probe->sim, NULL);
	printf("%s: %.2f ms a full search for credit loops\n", topology,
	       seconds_since(start) * 1000 / CHECKS);
	probe_free(probe);
}

/* Reading a block makes the switch hold its table up to there, as writing it does. */
static void print_size(const char *topology)
{
	struct probe *probe = probe_new(topology, (struct sim_options){ 0 });
	const struct fabric *fabric = probe->fabric;
	uint8_t data[SIM_ATTRIBUTE_MAX];
	struct rusage usage;

	for (port_id id = 0; id < fabric->port_count; id++) {
		unsigned number = fabric->ports[id].number;

		sim_read(probe->sim, id, UMAD_SM_ATTR_LINEAR_FT, LID_UNICAST_MAX / LFT_BLOCK, data);
		sim_read(probe->sim, id, UMAD_SM_ATTR_MCAST_FT, 1024 / IB_MLIDS_PER_BLOCK - 1,
			 data);
		sim_read(probe->sim, id, UMAD_SM_ATTR_PKEY_TABLE, number << 16, data);
		sim_read(probe->sim, id, UMAD_SM_ATTR_SLVL_TABLE, number, data);
		sim_read(probe->sim, id, UMAD_SM_ATTR_VL_ARB_TABLE, 1 << 16 | number, data);
	}
	getrusage(RUSAGE_SELF, &usage);
	printf("%s: %u hosts and %u switches with full tables and 1,024 groups: %ld MB\n", topology,
	       fabric_size(fabric).host_ports, fabric_size(fabric).switches,
	       usage.ru_maxrss / 1024);
	probe_free(probe);
}

int main(int argc, char **argv)
{
	if (argc == 1) {
		print_watch_cost("fattree2:8");
		print_watch_cost("fattree3:8");
		print_size("fattree3:56");
	} else if (!strcmp(argv[1], "umad")) {
		print_rate(hw_umad_backend());
	} else {
		struct probe *probe =
			probe_new("fattree2:16", (struct sim_options){ .clock = SIM_CLOCK_REAL });
		struct hw_backend *backend = sim_backend_new(probe->sim, 0);

		print_rate(backend);
		sim_backend_free(backend);
		probe_free(probe);
	}
	return 0;
}
