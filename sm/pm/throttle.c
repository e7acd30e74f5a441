#include "sm/pm/throttle.h"

#include <glib.h>

#include "sm/core/task.h"

#define SAMPLE MILLISECONDS(10)

enum { BUSY_MADS_PER_SECOND = 2000 };

static uint64_t received_by(const struct task *task)
{
	unsigned count = 0;
	const IBhandle_t *channels = task ? task_channels(task, &count) : NULL;
	uint64_t received = 0;
	MaiStats_t stats;

	for (unsigned i = 0; i < count; i++)
		if (mai_get_stats(channels[i], &stats) == VSTATUS_OK)
			received += stats.received;
	return received;
}

bool throttle_others_are_busy(struct throttle *throttle, const struct subnet *subnet, uint64_t now)
{
	uint64_t elapsed = now - throttle->sampled_at, received;

	if (elapsed < SAMPLE)
		return throttle->busy;
	received = received_by(subnet->tasks[TASK_SA]) + received_by(subnet->tasks[TASK_SWEEP]);
	throttle->busy = SECONDS(received - throttle->received) / elapsed >= BUSY_MADS_PER_SECOND;
	throttle->received = received;
	throttle->sampled_at = now;
	return throttle->busy;
}

uint64_t throttle_pause(struct throttle *throttle, const struct subnet *subnet, uint64_t now,
			uint64_t patience)
{
	uint64_t deadline = subnet->repair_deadline;

	if (throttle->last_paused)
		throttle->paused_for += now - throttle->last_paused;
	throttle->last_paused = now < deadline && throttle->paused_for < patience ? now : 0;
	return throttle->last_paused ? MIN(deadline, now + patience - throttle->paused_for) : NEVER;
}
