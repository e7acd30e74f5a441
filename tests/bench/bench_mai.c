/* How many MADs a second MAI moves from one thread to another, by each of its paths. */
#include <infiniband/umad_types.h>
#include <stdio.h>

#include "ib/base/time.h"
#include "tests/support/puppet.h"

enum { MADS = 2000000, RUNS = 5, OUTSTANDING = 10000, BACKLOG = 4096, PM = UMAD_CLASS_PERF_MGMT };

struct run {
	const struct path *path;
	struct puppet *puppet;
	IBhandle_t from, to;
	_Alignas(64) atomic_uint received;
};

struct path {
	const char *name;
	int type;
	Status_t (*send)(struct run *run, Mai_t *mad);
};

static Status_t send_internal(struct run *run, Mai_t *mad)
{
	return mai_send(run->from, mad);
}

static Status_t send_request(struct run *run, Mai_t *mad)
{
	return mai_request(run->to, mad, SECONDS(1), 0);
}

static Status_t send_with_filter(struct run *run, Mai_t *mad)
{
	mad->base.tid = mai_increment_tid(mad->base.tid);
	return mai_filter_once(run->to, 0, MAI_TYPE_EXTERNAL, NULL, PM, mad->base.tid) ?:
		       mai_send(run->from, mad);
}

static Mai_t full_mad(int type)
{
	return (Mai_t){ .active = MAI_ACT_TYPE | MAI_ACT_BASE | MAI_ACT_ADDRINFO | MAI_ACT_DATA,
			.type = type,
			.addrInfo.dlid = 1,
			.base = { 1, PM, 1, .method = UMAD_METHOD_GET } };
}

/* It keeps the backlog within the queue, so that every MAD that is counted has arrived. */
static void *produce(void *context)
{
	struct run *run = context;
	Mai_t mad = full_mad(run->path->type);

	for (unsigned sent = 0; sent < MADS; sent++) {
		while (sent % (BACKLOG / 2) == 0 && sent - run->received > BACKLOG / 2)
			g_usleep(20);
		if (run->path->send(run, &mad))
			g_error("a send failed");
	}
	return NULL;
}

/* Requests that nobody answers. */
static void leave_outstanding(struct run *run, unsigned count)
{
	Mai_t mad = full_mad(MAI_TYPE_EXTERNAL);

	for (unsigned i = 0; i < count; i++)
		if (run->path->send == send_request ? send_request(run, &mad) :
						      send_with_filter(run, &mad))
			g_error("a request failed");
}

static double measure(const struct path *path, unsigned outstanding)
{
	struct run run = { .path = path, .puppet = puppet_new() };
	pthread_t producer;
	uint64_t time;
	Mai_t mad;

	mai_init();
	if (mai_add_backend(&run.puppet->backend) || mai_open(MAI_GSI_QP, 0, 1, &run.from) ||
	    mai_open(MAI_GSI_QP, 0, 1, &run.to) || mai_set_queue_limit(run.to, BACKLOG) ||
	    mai_filter_mclass(run.to, 0, MAI_TYPE_INTERNAL, NULL, PM))
		g_error("MAI did not start");
	leave_outstanding(&run, outstanding);
	run.puppet->echoes = true;
	time = hw_real_time(NULL);
	pthread_create(&producer, NULL, produce, &run);
	for (unsigned received = 1; received <= MADS; received++) {
		if (mai_recv(run.to, &mad, SECONDS(10)) == VSTATUS_TIMEOUT)
			g_error("a MAD was lost");
		atomic_store_explicit(&run.received, received, memory_order_relaxed);
	}
	time = hw_real_time(NULL) - time;
	pthread_join(producer, NULL);
	mai_shut_down();
	puppet_free(run.puppet);
	return (double)MADS / time;
}

static int by_value(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

int main(void)
{
	static const struct path paths[] = {
		{ "INTERNAL MADs", MAI_TYPE_INTERNAL, send_internal },
		{ "replies by mai_request()", MAI_TYPE_EXTERNAL, send_request },
		{ "replies by mai_filter_once()", MAI_TYPE_EXTERNAL, send_with_filter },
	};

	printf("Million 256-byte MADs a second between two threads, one a call; median of %d\n",
	       RUNS);
	for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
		double rates[2][RUNS];

		for (int run = 0; run < 2 * RUNS; run++)
			rates[run % 2][run / 2] = measure(&paths[i], run % 2 * OUTSTANDING);
		for (int loaded = 0; loaded < 2; loaded++)
			qsort(rates[loaded], RUNS, sizeof(double), by_value);
		printf("%-29s %5.2f, and %5.2f with %d requests outstanding\n", paths[i].name,
		       rates[0][RUNS / 2], rates[1][RUNS / 2], OUTSTANDING);
	}
	return 0;
}
