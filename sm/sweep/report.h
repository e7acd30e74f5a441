/* report: what the sweep tells people: its part of `status`, its metrics, and a line for each pass
 * that did something. */
#pragma once

#include "sm/sweep/state.h"

struct report *report_new(void);
void report_free(struct report *report);

void report_start(struct sweep *sweep, bool periodic);
void report_pass(struct sweep *sweep, bool wrote);
/* Nothing is left to try for now. */
void report_settled(struct sweep *sweep);
/* Takes over `takeover`. */
void report_takeover(struct sweep *sweep, json_t *takeover);

/* The manager's hooks, for any thread. */
void sweep_status(void *state, json_t *status);
void sweep_metrics(void *state, struct metrics *metrics);
