/*
 * poller: reads every port's counters, many at a time, and keeps their totals.
 *
 * It polls each port that has a cable, and each switch port that ever had one. A node that was
 * silent is left out of a poll and probed after it, so that it holds up nobody. Counters are
 * cleared only when three quarters full, and only while this manager may write.
 */
#pragma once

#include <mai.h>

#include "sm/core/readings.h"
#include "sm/core/snapshot.h"
#include "sm/core/subnet.h"

enum { POLLER_ATTEMPTS = 3, POLLER_PER_AGENT = 2 };
#define POLLER_TIMEOUT MILLISECONDS(500)

struct poller;

struct poller_totals {
	uint64_t requests, lost, clears;
};

/* `channel` is on QP 1, and has no other use. */
struct poller *poller_new(IBhandle_t channel, const struct subnet *subnet);
void poller_free(struct poller *poller);

/* How many requests may be in flight, from now on. At first it is 1. */
void poller_set_window(struct poller *poller, unsigned window);
/*
 * Starts a poll in place of any that is under way. It keeps only the snapshot's fabric.
 * `lane_count` is 0 where VLs are not counted apart.
 */
void poller_begin(struct poller *poller, const struct snapshot *snapshot,
		  const struct policy *policy, unsigned lane_count, uint64_t now);
/*
 * Returns when to call it again, or NEVER. When a poll ends, `*finished` gets its readings, without
 * findings, number, time or interval; otherwise NULL.
 */
uint64_t poller_step(struct poller *poller, uint64_t now, struct readings **finished);
bool poller_is_polling(const struct poller *poller);
/* Abandons the poll and the probes. Totals are kept. */
void poller_stop(struct poller *poller);

struct poller_totals poller_totals(const struct poller *poller);
