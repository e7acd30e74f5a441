#include "ib/base/parallel.h"

#include <glib.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

struct job {
	atomic_uint next_item, next_worker;
	unsigned count;
	void (*run)(void *context, unsigned item, unsigned worker);
	void *context;
};

unsigned parallel_threads(unsigned wanted)
{
	cpu_set_t allowed;

	if (!wanted)
		wanted = sched_getaffinity(0, sizeof(allowed), &allowed) ?
				 g_get_num_processors() :
				 (unsigned)CPU_COUNT(&allowed);
	return MIN(wanted, PARALLEL_THREADS_MAX);
}

static void work(struct job *job, unsigned worker)
{
	for (unsigned item; (item = job->next_item++) < job->count;)
		job->run(job->context, item, worker);
}

static void *help(void *argument)
{
	struct job *job = argument;

	work(job, ++job->next_worker);
	return NULL;
}

void parallel_for(unsigned threads, unsigned count,
		  void (*run)(void *context, unsigned item, unsigned worker), void *context)
{
	struct job job = { .count = count, .run = run, .context = context };
	pthread_t helpers[PARALLEL_THREADS_MAX];
	unsigned started = 0;

	threads = MIN(threads, PARALLEL_THREADS_MAX);
	while (started + 1 < MIN(threads, count) &&
	       pthread_create(&helpers[started], NULL, help, &job) == 0)
		started++;
	work(&job, 0);
	while (started)
		pthread_join(helpers[--started], NULL);
}
