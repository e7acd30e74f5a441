/* planning: keeps a verified plan that fits the model, and the waves that lead to it. */
#pragma once

#include "sm/sweep/state.h"

/* The phase. If no plan passes the verifier the last good tables stay, and nothing is activated. */
bool planning_update(struct sweep *sweep);
/* What a new master would do on `fabric`: keep the switches' tables if they are sound, or else
 * route. */
int planning_take_over(const struct sweep *sweep, const struct fabric *fabric, struct plan **plan,
		       struct error *why_not_kept, struct error *err);
/* Puts a plan in force, and takes over the caller's reference. */
void planning_adopt(struct sweep *sweep, struct plan *plan);
void planning_forget(struct sweep *sweep);
