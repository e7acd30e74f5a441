/*
 * recorder: hands the PM's readings to the store's thread once a minute, and answers the command
 * "history". It never waits: what the store has no room for now goes with the next minute.
 */
#pragma once

#include "sm/core/control.h"
#include "sm/core/subnet.h"
#include "sm/pm/readings.h"

/* Set `store`, which may be NULL, and leave the rest zero. */
struct recorder {
	struct store *store;
	uint64_t size; /* the policy's cap; with 0 nothing is added */
	const struct readings *recorded, *latest;
};

void recorder_set_size(struct recorder *recorder, uint64_t size);
void recorder_take(struct recorder *recorder, const struct readings *readings);
/* Queues what is still to be recorded, and lets go of the readings. */
void recorder_finish(struct recorder *recorder);

/*
 * Ends `call`, now or later, with {"cable", "by", "periods"}. It takes "by", "count" and "port",
 * which may be on a node that has left `fabric`.
 */
void recorder_answer(struct recorder *recorder, const struct fabric *fabric,
		     struct control_call *call);
