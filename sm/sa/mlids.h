/*
 * mlids: which groups have which multicast LID, and who may have the next.
 *
 * Every switch must hold every MLID, so there are as many as the smallest table has. The policy's
 * groups come first. Any other counts against the host of one full member, and a host may have
 * three for each that it leaves free.
 */
#pragma once

#include "sm/core/membership.h"
#include "sm/sa/state.h"

#define NO_MLIDS "mlids_exhausted"

struct group;

void mlids_start(struct sa *sa);
void mlids_stop(struct sa *sa);
/* After the fabric has changed, and perhaps its smallest table. */
void mlids_review(struct sa *sa);
/* Brings the open problems up to date. */
void mlids_report(struct sa *sa);

/* The first group that has this MLID, or NULL. `link.next` leads to the others. */
struct group *groups_at_mlid(const struct sa *sa, lid_t mlid);
/* No group has this MLID or a higher one. */
lid_t mlids_end(const struct sa *sa);
unsigned mlids_free(const struct sa *sa);
/* Whether the last host that was refused one would be again. */
bool mlids_are_short(const struct sa *sa);

/* An MLID for a group that the port `sponsor` asks for, or with 0 the SA. 0 if it gets none. */
lid_t mlids_choose(struct sa *sa, const uint8_t *record, uint64_t sponsor);
/* Whether the MLID in the record is one, and no other group is in the way. */
bool mlids_may_keep(const struct sa *sa, const uint8_t *record);
void mlids_add(struct sa *sa, struct group *group, lid_t mlid);
void mlids_remove(struct sa *sa, struct group *group);
/* After a change of members or of `granted`: counts the group's MLID against the right host. */
void mlids_charge(struct sa *sa, const struct group *group);

void mlids_mark_changed(struct sa *sa, const struct group *group);
/* Whether any MLID's members changed since mlids_export(). */
bool mlids_changed(const struct sa *sa);
void mlids_export(struct sa *sa, struct membership *membership);
