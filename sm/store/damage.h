/*
 * damage: a file that cannot be trusted is kept under another name, and is an open problem until an
 * operator acknowledges it. The link NAME.unacknowledged carries that over a restart.
 */
#pragma once

#include "sm/store/database.h"

/* It is empty, or only its journal is left. SQLite would take either for a new file. */
const char *damage_at_a_glance(const char *path);
/* `loss` is what it costs, as a sentence. Returns 0, or -errno if the file cannot be moved. */
int damage_set_aside(struct database *database, const char *loss);
/* Opens the problem that an earlier run left unacknowledged, if any. */
void damage_recall(struct database *database);
void damage_follow_ack(struct database *database);
