/* dispatch: from a MAD to a request, and from a request to its answer, by a table of types. */
#pragma once

#include "sm/sa/state.h"

/*
 * NULL if the MAD deserves no answer. One that is refused outright becomes a request whose status
 * is set already. Free it with request_free().
 */
struct sa_request *request_parse(struct sa *sa, const Mai_t *mad);
void request_free(struct sa *sa, struct sa_request *request);
void request_free_spares(struct sa *sa);

/* Whether its key, if it has one, is right. */
bool request_is_authentic(const struct sa_request *request, const struct snapshot *snapshot);
/* Starts afresh, in the present snapshot. `reply` stays the caller's. */
void request_begin(struct sa *sa, struct sa_request *request, port_id from, GByteArray *reply);
/* Works for one slice, and returns whether the answer is complete. */
bool request_run(struct sa *sa, struct sa_request *request);
/* Lets go of the snapshot. */
void request_pause(struct sa_request *request);
/* Whether its answer, as it stands, goes by RMPP. */
bool request_gets_table(const struct sa_request *request);
/* The MAD may point into the reply. */
void request_answer(struct sa_request *request, Mai_t *mad);
