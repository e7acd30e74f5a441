/*
 * rivalry: three managers under random kills, stalls, lost disks, splits and loss, with orders and
 * reloads throughout. No acknowledged order may be lost while one copy survives, no revoked key may
 * return, and no two masters may write to one connected fabric.
 */
#pragma once

#include "ib/base/error.h"
#include "ib/types.h"

/* Returns 0, or prints what was done and says what went wrong. The seed decides everything. */
int rivalry_run(uint32_t seed, enum dialect dialect, unsigned count, struct error *err);
