#include "sm/pm/courtesy.h"

#include <glib.h>

#include "sm/core/manager.h"

#define SAMPLE MILLISECONDS(10)

enum { BUSY_MADS_PER_SECOND = 2000 };

static uint64_t received_by(const struct manager *manager)
{
	unsigned count = 0;
	const IBhandle_t *channels = manager ? manager_channels(manager, &count) : NULL;
	uint64_t received = 0;
	MaiStats_t stats;

	for (unsigned i = 0; i < count; i++)
		if (mai_get_stats(channels[i], &stats) == VSTATUS_OK)
			received += stats.received;
	return received;
}

bool courtesy_others_are_busy(struct courtesy *courtesy, const struct subnet *subnet, uint64_t now)
{
	uint64_t elapsed = now - courtesy->sampled_at, received;

	if (elapsed < SAMPLE)
		return courtesy->busy;
	received = received_by(subnet->managers[MANAGER_SA]) +
		   received_by(subnet->managers[MANAGER_SWEEP]);
	courtesy->busy = SECONDS(received - courtesy->received) / elapsed >= BUSY_MADS_PER_SECOND;
	courtesy->received = received;
	courtesy->sampled_at = now;
	return courtesy->busy;
}

uint64_t courtesy_pause(struct courtesy *courtesy, const struct subnet *subnet, uint64_t now,
			uint64_t patience)
{
	uint64_t deadline = subnet->repair_deadline;

	if (courtesy->last_paused)
		courtesy->paused_for += now - courtesy->last_paused;
	courtesy->last_paused = now < deadline && courtesy->paused_for < patience ? now : 0;
	return courtesy->last_paused ? MIN(deadline, now + patience - courtesy->paused_for) : NEVER;
}
