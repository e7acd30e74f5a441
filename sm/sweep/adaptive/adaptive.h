/*
 * adaptive: all that adaptive routing asks of devices. The groups themselves come with the plan.
 *
 * A switch's static ports are always a safe part of a wave. So every switch comes up on its plain
 * table, and has adaptive routing started later, a few at a time, with its tables written while
 * they are idle. From then on they follow the waves, and a wave also stops it again.
 *
 * On InfiniBand the adaptive table then takes the plain one's place, and no hardware has confirmed
 * how it is addressed. So one device of each model is tried first, and one that surprises us stays
 * static. Plans learn what they may use from the model's `group_room` and `reorders`.
 *
 * Calls that return nothing start their requests, and have ended when the exchange is idle.
 */
#pragma once

#include <jansson.h>

#include "sm/sweep/smp/smp.h"

struct adaptive *adaptive_new(struct model *model, struct exchange *exchange,
			      const struct intent *intent);
void adaptive_free(struct adaptive *adaptive);
/* When the role has changed, after exchange_cancel(). */
void adaptive_reset(struct adaptive *adaptive);
/* There is a new policy, so the devices that surprised us get another try. */
void adaptive_follow_policy(struct adaptive *adaptive);

/* Before tables are read: finds out which of them each switch forwards by, whatever the policy. */
void adaptive_probe(struct adaptive *adaptive);
/* The switch's plain table is not in force, or may not be. Then its static ports are ours too. */
bool adaptive_has_ports(const struct adaptive *adaptive, node_id node);
/* Reads into model->have what is unknown of a switch's adaptive tables, up to that LID. */
void adaptive_read(struct adaptive *adaptive, node_id node, lid_t top);
/* Something that it forwards by is still unknown. */
bool adaptive_is_in_doubt(const struct adaptive *adaptive, node_id node);

/* Tells adapters that packets may come out of order, or no longer do. Call it until it is true. */
bool adaptive_tell_hosts(struct adaptive *adaptive);
/* Before planning: brings the model's `group_room` up to date. */
void adaptive_set_limits(struct adaptive *adaptive);

struct adaptive_wave {
	const struct routes *routes;
	lid_t top;
	/* If it is set, entries are written only in the blocks that have one which mends a path. */
	bool (*mends)(void *context, node_id node, lid_t lid);
	void (*written)(void *context, node_id node); /* the switch holds all that was due */
	void *context;
};

/* For each switch of a wave, these three in turn. The first counts the blocks that are due. */
unsigned adaptive_open_wave(struct adaptive *adaptive, const struct adaptive_wave *wave,
			    node_id node);
void adaptive_write(struct adaptive *adaptive, const struct adaptive_wave *wave, node_id node);
/* Takes out of `reached` what the switch has not acknowledged. True if it holds the whole wave. */
bool adaptive_close_wave(struct adaptive *adaptive, node_id node, struct routes *reached);
bool adaptive_is_due(const struct adaptive *adaptive, node_id node);
/* Some entries change their group, which in a repair may be all that jobs still wait for. */
bool adaptive_goes_first(const struct adaptive *adaptive, node_id node);
uint64_t adaptive_blocks_written(const struct adaptive *adaptive);

/* Starts it on a few switches, if all hold the whole plan. */
void adaptive_start(struct adaptive *adaptive, bool waves_are_done);
/* When those requests have ended, or have given way to a repair. */
void adaptive_end_start(struct adaptive *adaptive);
/* When there are more to start, or NEVER. */
uint64_t adaptive_next_start(const struct adaptive *adaptive);

/* Offers a read of each block that a node is known to hold. */
void adaptive_audit(const struct adaptive *adaptive, node_id node,
		    void (*add)(void *context, struct operation read), void *context);
/* False if a switch forwards by something else. An adapter that differs is told again. */
bool adaptive_confirm(struct adaptive *adaptive, const struct operation *read, const uint8_t *data);

struct adaptive_figures {
	unsigned switches, able, on, recovering;
	unsigned foreign; /* of those that are on: with settings or tables that are not ours */
	unsigned unreadable; /* of those: with private tables */
	unsigned host_ports, reordering;
};

struct adaptive_figures adaptive_count(const struct adaptive *adaptive);
/* For `status`, with a "text". NULL while it is neither wanted nor on. */
json_t *adaptive_describe(const struct adaptive *adaptive, const struct adaptive_figures *figures);
/* For an observer: the switches on which a takeover would stop it, for good or to set it up anew.
 */
unsigned adaptive_count_stops(const struct adaptive *adaptive);
