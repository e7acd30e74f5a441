/*
 * receipts: answers to commands, held back until the change is on disk and on every standby that is
 * in step. A task keeps its own, and steps them.
 *
 * The wait is bounded. If the disk lacks the change then, the result gets "complete": false and a
 * "warning". If another manager does, it gets "lacking", a list of them, and a "note" for people.
 */
#pragma once

#include "sm/core/control.h"
#include "sm/core/ledger.h"

struct receipts *receipts_new(struct subnet *subnet);
/* Those that still wait are answered as things stand. */
void receipts_free(struct receipts *receipts);
/* For all that the ledger has in that lane by now. Takes over `result`, an object. */
void receipts_add(struct receipts *receipts, struct control_call *call, json_t *result,
		  enum ledger_lane lane, uint64_t now);
/* Call it at the end of each step. Returns when to call again. */
uint64_t receipts_step(struct receipts *receipts, uint64_t now);
