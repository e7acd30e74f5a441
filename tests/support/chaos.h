/* chaos: random fabrics under random faults, with every table write watched for a credit loop. */
#pragma once

#include "ib/base/error.h"
#include "ib/types.h"

/*
 * One fabric, which the seed chooses, under that many faults. After each few the fabric must carry
 * all traffic again, and a full sweep must find nothing to put right. Returns 0, or else prints
 * what happened and says in `err` what went wrong.
 */
int chaos_run(uint32_t seed, enum dialect dialect, unsigned count, struct error *err);
/* The same with adaptive routing, which restarts and reloads now and then turn off and on. */
int chaos_run_adaptive(uint32_t seed, enum dialect dialect, unsigned count, struct error *err);
