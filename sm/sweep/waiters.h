/* waiters: commands that are answered only when the fabric has followed them. */
#pragma once

#include "sm/sweep/state.h"

GArray *waiters_new(void);
/* Takes over `result`, and starts a pass. */
void waiters_add(struct sweep *sweep, struct control_call *call, json_t *result);
/* The sweep has settled. Each result gains "complete", and "warning" if that is false. */
void waiters_answer(struct sweep *sweep);
void waiters_fail(struct sweep *sweep, const char *why);
