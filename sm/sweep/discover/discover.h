/*
 * discover: brings the model up to date with the devices, in rounds that read what the agenda
 * lists. It changes nothing on them, except that a master clears PortStateChange.
 *
 * reading.c asks the devices, and silence.c goes on when one is silent. cabling.c turns what probes
 * find into nodes and cables. A cable to a known node counts only when nothing contradicts it: a
 * switch must see the same cable from its own end, and a host port must have left its old one. What
 * stays contradicted is a duplicate GUID.
 */
#pragma once

#include "sm/sweep/holds/holds.h"
#include "sm/sweep/smp/smp.h"

struct discovery *discovery_new(struct model *model, struct exchange *exchange,
				struct holds *holds);
void discovery_free(struct discovery *discovery);

enum reach {
	REACH_AGENDA,
	/* Every end port too, and so every manager. One that has its LID still is the same one. */
	REACH_END_PORTS,
	REACH_ALL, /* it doubts and reads everything */
};

void discovery_start(struct discovery *discovery, enum reach reach);
/* Call it whenever the exchange is idle, until it returns true. */
bool discovery_conclude(struct discovery *discovery);
/* Forgets what was in progress, after exchange_cancel(). */
void discovery_abandon(struct discovery *discovery);

/* A switch may join the running round, but only a few times, so that every round ends. */
bool discovery_join(struct discovery *discovery, node_id node);
/* Its ports are about to be read. */
bool discovery_is_examining(const struct discovery *discovery, node_id node);
/* This end port came into reach in the latest round. */
bool discovery_just_found(const struct discovery *discovery, port_id port);

/* A switch port whose link is one of a cable's several planes, or NO_PORT. */
port_id discovery_find_plane(const struct model *model);

/* Links that are kept inactive: see quarantine.c. The first asks for new verdicts. */
void quarantine_follow_policy(struct discovery *discovery);
/* False until a discovery has given those. */
bool quarantine_is_current(const struct discovery *discovery);
/* The port_ids of switch ports whose links lead to a liar, and have yet to be taken down. */
GArray *quarantine_running_liars(const struct discovery *discovery);
/* Appends an object for each link. */
void quarantine_describe(const struct discovery *discovery, json_t *held);

/* What has gone is a problem until it returns, or an operator acknowledges it. */
void absences_load(struct discovery *discovery);
void absences_update(struct discovery *discovery);
void absences_follow_acks(struct discovery *discovery);
