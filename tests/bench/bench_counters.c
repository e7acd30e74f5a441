/* Polls and scrapes a large fabric, and watches memory over many polls of a smaller one. */
#include <arpa/inet.h>
#include <malloc.h>
#include <unistd.h>

#include "sm/pm/ranking.h"
#include "tests/support/testbed.h"

enum { ROUNDS = 5, POLLS = 1000, WARM_UP_POLLS = 100 };

static double seconds_on(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static uint64_t polls_done(const struct testbed_daemon *daemon)
{
	const struct readings *readings = slot_hold(&daemon->subnet->counters);
	uint64_t number = readings ? readings->number : 0;

	shared_release(readings);
	return number;
}

static void run_polls(struct testbed_daemon *daemon, unsigned count)
{
	uint64_t last = polls_done(daemon) + count;

	if (!testbed_run_until(daemon->bed, polls_done(daemon) >= last, SECONDS(60) * count))
		g_error("the polls did not end");
}

static struct testbed_daemon *start(const char *topology, const struct testbed_options *options)
{
	struct testbed *bed = testbed_new(topology, NULL);
	struct testbed_daemon *daemon = testbed_start(bed, options);

	if (!testbed_settle(bed))
		g_error("%s did not come up", topology);
	for (port_id port = 0; port < bed->fabric->port_count; port++) {
		if (bed->fabric->ports[port].peer == NO_PORT)
			continue;
		sim_set_counter_rate(bed->sim, port, COUNTER_XMIT_DATA, 1000000000 + port);
		sim_set_counter_rate(bed->sim, port, COUNTER_RCV_DATA, 1000000000 + port);
		sim_set_counter_rate(bed->sim, port, COUNTER_XMIT_WAIT, 1000 * port);
		sim_set_counter_rate(bed->sim, port, COUNTER_SYMBOL_ERRORS, port % 100 == 0);
	}
	return daemon;
}

static struct sockaddr_in free_address(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int holder = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t size = sizeof(address);

	if (bind(holder, (struct sockaddr *)&address, size) ||
	    getsockname(holder, (struct sockaddr *)&address, &size))
		g_error("no free port");
	close(holder);
	return address;
}

static size_t scrape(const struct sockaddr_in *address)
{
	int client = socket(AF_INET, SOCK_STREAM, 0);
	char chunk[1 << 17];
	size_t bytes = 0;
	ssize_t size;

	if (connect(client, (const struct sockaddr *)address, sizeof(*address)))
		g_error("/metrics is not served");
	dprintf(client, "GET /metrics HTTP/1.1\r\nHost: bench\r\nConnection: close\r\n\r\n");
	while ((size = read(client, chunk, sizeof(chunk))) > 0)
		bytes += size;
	close(client);
	return bytes;
}

static int by_value(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static double median(double *values)
{
	qsort(values, ROUNDS, sizeof(*values), by_value);
	return values[ROUNDS / 2];
}

/* On the simulator's clock, so the processor's time comes on top of this at most. */
static void time_a_distant_poll(struct testbed_daemon *daemon, const char *topology)
{
	sim_set_noise(daemon->bed->sim, NO_NODE, &(struct sim_noise){ .delay = MILLISECONDS(1) });
	run_polls(daemon, 2);

	const struct readings *readings = slot_hold(&daemon->subnet->counters);
	struct readings_summary summary = readings_summarize(readings);

	printf("%s: at 1 ms each way, %u of %u ports polled in %.2f s of the simulator's time\n",
	       topology, summary.ports - summary.unanswered, summary.ports,
	       (double)readings->duration / 1e6);
	shared_release(readings);
}

static void time_polls_and_scrapes(const char *topology)
{
	struct sockaddr_in address = free_address();
	g_autofree char *policy =
		g_strdup_printf("metrics: {listen: '127.0.0.1:%d'}", ntohs(address.sin_port));
	struct testbed_daemon *daemon =
		start(topology, &(struct testbed_options){ .policy = policy });
	double wall[2][ROUNDS], cpu[2][ROUNDS];
	const struct readings *readings;
	struct readings_summary summary;
	size_t bytes = 0;

	run_polls(daemon, 2);
	for (unsigned round = 0; round < 2 * ROUNDS; round++) {
		double began = seconds_on(CLOCK_MONOTONIC),
		       used = seconds_on(CLOCK_PROCESS_CPUTIME_ID);

		if (round % 2)
			bytes = scrape(&address);
		else
			run_polls(daemon, 1);
		wall[round % 2][round / 2] = seconds_on(CLOCK_MONOTONIC) - began;
		cpu[round % 2][round / 2] = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - used;
	}
	readings = slot_hold(&daemon->subnet->counters);
	summary = readings_summarize(readings);
	shared_release(readings);
	printf("%s: %u of %u ports polled in %.2f s (%.2f s of CPU, simulator included)\n",
	       topology, summary.ports - summary.unanswered, summary.ports, median(wall[0]),
	       median(cpu[0]));
	printf("%s: %.0f MB scraped over HTTP in %.2f s (%.2f s of CPU, client included)\n",
	       topology, (double)bytes / 1e6, median(wall[1]), median(cpu[1]));
	time_a_distant_poll(daemon, topology);
	testbed_free(daemon->bed);
}

static double heap_megabytes(void)
{
	struct mallinfo2 heap = mallinfo2();

	return (double)(heap.uordblks + heap.hblkhd) / 1e6;
}

static void watch_memory(const char *topology)
{
	struct testbed_daemon *daemon = start(topology, &(struct testbed_options){ .store = true });
	double before;

	run_polls(daemon, WARM_UP_POLLS);
	before = heap_megabytes();
	run_polls(daemon, POLLS);
	printf("%s: %.2f MB of heap in use, and %.2f MB after %d more polls with history\n",
	       topology, before, heap_megabytes(), POLLS);
	testbed_free(daemon->bed);
}

int main(int argc, char **argv)
{
	time_polls_and_scrapes(argc > 1 ? argv[1] : "fattree3:36");
	watch_memory("fattree3:12");
	return 0;
}
