/*
 * groups: multicast groups, their MLIDs and their members.
 *
 * Every change goes to the ledger at once, and to the sweep with the next export. Whether a change
 * is allowed is for joins.c to say.
 */
#pragma once

#include <infiniband/umad_sa_mcm.h>

#include "sm/core/membership.h"
#include "sm/sa/state.h"

enum {
	/* The states that make a group and keep it alive, and those that get its packets. */
	JOIN_FULL =
		UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER | UMAD_SA_MCM_JOIN_STATE_SEND_ONLY_FULL_MEMBER,
	JOIN_RECEIVES = UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER | UMAD_SA_MCM_JOIN_STATE_NON_MEMBER,
};

struct member {
	uint64_t guid; /* as it joined: perhaps an alias */
	uint64_t port_guid;
	uint64_t sponsor; /* the port that asked, against whose limit it counts */
	uint8_t state;
};

struct group {
	uint8_t record[MEMBER_SIZE]; /* an MCMemberRecord that names no port */
	bool granted; /* by the policy, so it needs no member */
	unsigned full_members;
	GHashTable *members; /* by GUID */
	GList link; /* among the groups of its MLID */
};

static inline lid_t group_mlid(const struct group *group)
{
	return field_get(group->record, MEMBER_MLID);
}

static inline uint16_t group_pkey(const struct group *group)
{
	return field_get(group->record, MEMBER_PKEY);
}

void groups_start(struct sa *sa);
void groups_stop(struct sa *sa);
/* Makes the groups that the policy grants, and drops members that have gone or lost the P_Key. */
void groups_review(struct sa *sa);
void groups_drop_guid(struct sa *sa, uint64_t guid);

struct group *groups_find(const struct sa *sa, const uint8_t *mgid);
/* The first group that has this MLID, or NULL. `link.next` leads to the others. */
struct group *groups_at_mlid(const struct sa *sa, lid_t mlid);
/* No group has this MLID or a higher one. */
lid_t groups_mlid_end(const struct sa *sa);

/* Gives it an MLID, or returns NULL if none is left. Add a full member next. */
struct group *groups_create(struct sa *sa, const uint8_t *record);
/* Adds, changes or, with state 0, removes a member. The group goes with its last full member. */
void groups_put_member(struct sa *sa, struct group *group, const struct member *member);

/* Whether any MLID's members changed since groups_export(). */
bool groups_changed(const struct sa *sa);
void groups_export(struct sa *sa, struct membership *membership);
