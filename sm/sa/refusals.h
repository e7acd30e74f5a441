/*
 * refusals: IPoIB joins that were refused, as one open problem for each cause.
 *
 * Such a host has no IP, and says why only in its own log. A refusal is forgotten when the join
 * succeeds, when its cause or its port has gone, or when the host has stopped asking.
 */
#pragma once

#include "sm/sa/state.h"

void refusals_start(struct sa *sa);
void refusals_stop(struct sa *sa);
/* For each join of an IPoIB group, with the status of its answer. */
void refusals_note(struct sa *sa, const struct sa_request *request, uint16_t status);
/* Brings the problems up to date. Returns when to call it next. */
uint64_t refusals_step(struct sa *sa);
