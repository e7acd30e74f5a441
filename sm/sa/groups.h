/*
 * groups: multicast groups and their members.
 *
 * Every change goes to the ledger at once, and to the sweep with the next export. Whether a change
 * is allowed is for joins.c to say.
 */
#pragma once

#include <infiniband/umad_sa_mcm.h>

#include "sm/sa/mlids.h"

enum {
	/* The states that make a group and keep it alive, and those that get its packets. */
	JOIN_FULL =
		UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER | UMAD_SA_MCM_JOIN_STATE_SEND_ONLY_FULL_MEMBER,
	JOIN_RECEIVES = UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER | UMAD_SA_MCM_JOIN_STATE_NON_MEMBER,
};

#define ASKS(name) UMAD_SA_MCM_COMP_MASK_##name

enum { ABOUT_MEMBER = ASKS(PORT_GID) | ASKS(JOIN_STATE) | ASKS(PROXY_JOIN) };

/* What the ledger holds under a group's MGID, after its record: two bytes, 0 if missing. */
enum { STORED_FOUND = MEMBER_SIZE, STORED_UNCLAIMED, STORED_GROUP_SIZE };

/* Parameters are named by their STATED_ flags, and one more that no policy states. */
enum { FOUND_HOP_LIMIT = 0x80, ALL_PARAMETERS = 0xff };

G_STATIC_ASSERT(STATED_MTU == 1 && STATED_SCOPE == 0x40); /* these flags are stored */

struct member {
	uint64_t guid; /* as it joined: perhaps an alias */
	uint64_t port_guid; /* perhaps a virtual port's */
	uint64_t sponsor; /* the port that asked, against whose limit it counts */
	uint8_t state;
	uint64_t host_guid; /* the physical port, at which the tree ends */
};

struct group {
	uint8_t record[MEMBER_SIZE]; /* an MCMemberRecord that names no port */
	bool granted; /* by the policy, so it needs no member */
	uint8_t found; /* the parameters that it has from an earlier manager */
	bool unclaimed; /* it was found, and has since had neither a grant nor a full member */
	bool guessed; /* a broadcast group that this term began without, and nobody has joined */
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

/* Says which endpoint it is. */
void member_place(struct member *member, const struct snapshot *snapshot, port_id endpoint);
void group_copy_parameters(uint8_t *to, const uint8_t *from, unsigned flags);
/* The first parameter that a join asks for and the group lacks, or NULL. */
const struct sa_field *group_mismatch(const struct group *group, const struct sa_pattern *join);
/* STATED_MTU or STATED_RATE if the group's is too much for the port, and else 0. */
unsigned group_obstacle(const struct snapshot *snapshot, const struct group *group, port_id port);
/* False if it is no group. `stored` gets STORED_GROUP_SIZE bytes. */
bool group_read_stored(const struct ledger_record *record, uint8_t *stored);

/* Call groups_review() next. */
void groups_start(struct sa *sa);
void groups_stop(struct sa *sa);
/* Drops members that have gone or lost the P_Key, and groups that nothing keeps. */
void groups_review(struct sa *sa);
/* Ends the time in which unclaimed groups wait for their members. */
void groups_end_grace(struct sa *sa);
/* Returns when to call it next. */
uint64_t groups_expire(struct sa *sa);
/* The same for these members alone, which are GUIDs. */
void groups_review_members(struct sa *sa, const GArray *guids);
void groups_drop_guid(struct sa *sa, uint64_t guid);

struct group *groups_find(const struct sa *sa, const uint8_t *mgid);
/* Free it with g_list_free(). */
GList *groups_list(const struct sa *sa);
/* NULL if it gets no MLID. `sponsor` is as for mlids_choose(). Grant it or add a member next. */
struct group *groups_create(struct sa *sa, const uint8_t *record, uint64_t sponsor);
/* After a change to its record. */
void groups_store(struct sa *sa, const struct group *group);
/* Adds, changes or, with state 0, removes a member. The group goes with its last full member. */
void groups_put_member(struct sa *sa, struct group *group, const struct member *member);
