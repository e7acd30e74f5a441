/*
 * warm: lets a standby serve as soon as it is master.
 *
 * The master keeps a digest of each switch's cables and routes in the ledger. A standby reads from
 * the devices whatever differs from its own copy, so the copy trails the fabric by seconds.
 *
 * A master may die between a write and its digest, and no repair waits for a standby. So the copy
 * is only ever read by the SA and the views. It stays apart from the model's tables, and no write
 * is planned on it.
 */
#pragma once

#include "sm/sweep/smp/smp.h"

struct warm *warm_new(struct model *model, struct slices *slices);
void warm_free(struct warm *warm);

/*
 * For a master whose switches hold the plan: brings some of the digests up to date with the
 * snapshot of that generation. Returns when to call again.
 */
uint64_t digests_step(struct warm *warm, uint64_t generation);

/* A term has ended: the model's tables become the copy. */
void copy_keep_tables(struct warm *warm);
/* This term has a plan. */
void copy_discard(struct warm *warm);
/* A new reference to the copy, as large as the fabric. */
struct routes *copy_routes(const struct warm *warm);
/* Finds the switches whose records have changed, and has what differs read. */
void copy_compare(struct warm *warm);
/* The same if the ledger or the snapshot is new, but not too often. Returns when to call again. */
uint64_t copy_follow(struct warm *warm, uint64_t generation);
/* The next comparison takes in every switch, and so tries again what has failed. */
void copy_distrust(struct warm *warm);
/* Sends a slice of reads. False if none is left. */
bool copy_step(struct warm *warm);
/* Each switch's table has been read, or will be once copy_step() returns false. */
bool copy_is_whole(const struct warm *warm);
/* And our port names the master that keeps the digests. */
bool copy_is_warm(const struct warm *warm);
