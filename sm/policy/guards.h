/* guards: what the policy's link rules and its plan have against each cable of a fabric. */
#pragma once

#include "ib/cabling/compare.h"
#include "sm/policy/policy.h"

enum ground {
	GROUND_TOO_SLOW = 1, /* by the link rules; the rest are by the plan */
	GROUND_NO_PLAN = 2, /* one is to be enforced, and could not be read */
	GROUND_UNPLANNED = 4,
	GROUND_NODE_GUID = 8,
	GROUND_PORT_GUID = 16,
	GROUND_NAME = 32,
	GROUND_RATE = 64,
};

/* Whether they can have anything against a cable. */
bool policy_has_guards(const struct policy *policy);
const struct link_rules *policy_link_rules(const struct policy *policy, const struct fabric *fabric,
					   port_id port);
/* Both ends are Armed or Active. The guards take no such link down. */
bool cable_is_live(const struct fabric *fabric, port_id port);

/*
 * They last while the policy and the fabric stay as they are. They have nothing against the cable
 * of `own_port`, without which a manager could not even say what is wrong.
 */
struct guards *guards_new(const struct policy *policy, const struct fabric *fabric,
			  port_id own_port);
void guards_free(struct guards *guards);
typedef struct guards guards_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(guards_t, guards_free)

/* NULL without a plan. It is made when it is first needed. */
const struct comparison *guards_comparison(struct guards *guards);
/* The rest take a cabled port. The first gives a mask of enum ground, alike at both ends. */
unsigned guards_judge(struct guards *guards, port_id port);
/* The plan's port that belongs at the far end, or NO_PORT. */
port_id guards_expected(struct guards *guards, port_id port);
/* Why they object, to follow the cable's name. Free it with g_free(). */
char *guards_explain(struct guards *guards, port_id port);

/* The same for a policy that objects to live links which `running` does not. NULL if it does not.
 */
char *guards_describe_closing(const struct policy *next, const struct policy *running,
			      const struct fabric *fabric, port_id own_port);
