/*
 * pm_rig: the performance manager alone, as master of a fabric that is already up, on a clock that
 * the test moves. Its agents are scripted, so they can have the quirks that real firmware has.
 */
#pragma once

#include "sm/pm/pm.h"
#include "tests/support/puppet.h"

struct rig_agent {
	uint16_t capabilities, capabilities2; /* InfiniBand's; at first, all that there are */
	uint32_t qp; /* if set, it redirects what comes to any other */
	unsigned busy; /* it answers "busy" this many more times */
	bool silent, lacks_extended, lacks_vls, ignores_clears;
	unsigned gets, sets;
};

struct pm_rig {
	struct hw_ops operations; /* first: the puppet's own, but for post() */
	struct puppet *puppet; /* it has the clock */

	struct fabric *fabric; /* the test may change it, and then calls pm_rig_publish() */
	uint64_t (*counters)[COUNTER_COUNT]; /* by port */
	/* Omni-Path: by port, the part of those that is on VL1. The rest is on VL0. */
	uint64_t (*vl1_counters)[COUNTER_COUNT];
	struct rig_agent *agents; /* by node */
	/* If set, it may change each reply, which is in wire order and has room for 2,048 bytes. */
	void (*tamper)(void *context, uint8_t *reply, uint32_t *length);
	void *context;
	unsigned responses; /* that the PA has sent */

	struct subnet subnet;
	struct task *pm;
	const struct readings *readings; /* the latest, or NULL */
};

/* `policy` is YAML. It calls mai_init() itself. */
struct pm_rig *pm_rig_new(const char *topology, enum dialect dialect, const char *policy);
void pm_rig_free(struct pm_rig *rig);

void pm_rig_set_policy(struct pm_rig *rig, const char *text);
void pm_rig_publish(struct pm_rig *rig);
/* Steps the PM while that much time passes. */
void pm_rig_run(struct pm_rig *rig, uint64_t duration);
/* Runs until the next poll has ended. */
void pm_rig_poll(struct pm_rig *rig);

/* By name, as "leaf0[1]". */
port_id pm_rig_port(const struct pm_rig *rig, const char *name);
/* One of the PM's commands, with its arguments as JSON text. NULL if it failed. */
json_t *pm_rig_call(struct pm_rig *rig, const char *name, const char *arguments, struct error *err);
/* The open problems, as JSON text. Free with g_free(). */
char *pm_rig_problems(struct pm_rig *rig);
