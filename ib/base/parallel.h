/* parallel: runs the items of one job on several threads, and returns when all are done. */
#pragma once

enum { PARALLEL_THREADS_MAX = 16 };

/* `wanted`, or one for each processor that we may use if that is 0; never above the maximum. */
unsigned parallel_threads(unsigned wanted);

/*
 * Calls `run` once for each item below `count`, in no fixed order. `worker` is below `threads`, and
 * no two calls run with the same one at once, so it can index scratch space. The caller is worker
 * 0, and does it all if no thread can be started.
 */
void parallel_for(unsigned threads, unsigned count,
		  void (*run)(void *context, unsigned item, unsigned worker), void *context);
