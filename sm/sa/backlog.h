/*
 * backlog: where requests wait, so that no port can keep another from being answered.
 *
 * Ports take turns, one request or one slice a turn. A request that outlasts its first slice starts
 * again in a second line, where a few long answers are built at a time and each port has one. Its
 * port's short requests do not wait for it.
 */
#pragma once

#include "sm/sa/state.h"

struct backlog;

struct backlog *backlog_new(struct sa *sa);
void backlog_free(struct backlog *backlog);
/* At the end of a term. What was waiting is answered in the next, if that comes at once. */
void backlog_clear(struct backlog *backlog);

/* Returns whether more may be waiting in the channel. */
bool backlog_receive(struct backlog *backlog);
/* After a new snapshot: looks again at requests that came from ports which were not known. */
void backlog_reconsider(struct backlog *backlog);
/* Answers for a short while. Returns when to call it next: 0 for at once, or NEVER. */
uint64_t backlog_serve(struct backlog *backlog);
