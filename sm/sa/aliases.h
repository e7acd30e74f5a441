/* aliases: the further GUIDs that a port registers for its virtual functions. */
#pragma once

#include "sm/core/membership.h"
#include "sm/sa/state.h"

void aliases_start(struct sa *sa);
void aliases_stop(struct sa *sa);
/* Drops those of ports that have gone since `old`, and those that a real port now has. */
void aliases_review(struct sa *sa, const struct snapshot *old);

/* The endpoint that has this GUID, as its own or as an alias, or NO_PORT. */
port_id aliases_find_port(const struct sa *sa, const struct snapshot *snapshot, uint64_t guid);
/* Whether any changed since aliases_export(). */
bool aliases_changed(const struct sa *sa);
void aliases_export(struct sa *sa, struct membership *membership);

sa_visit_t visit_guids;
sa_change_t set_guids, delete_guids;
