/* replication: what copying the ledger and handing over keep in `struct ha`. */
#pragma once

#include "sm/core/control.h"
#include "sm/ha/packet.h"

struct ha;
struct peer;

/* What a standby has told this master. */
struct partner {
	uint64_t serial, at, sequence;
	bool whole;
};

enum handover_phase { HANDOVER_NONE, HANDOVER_CATCHING_UP, HANDOVER_OFFERED };

struct handover {
	enum handover_phase phase;
	struct peer *to;
	uint64_t sequence; /* of the ledger, which it should have first */
	uint64_t deadline, next_try;
	bool voluntary; /* not for its rank */
	struct control_call *call;
};

/* This standby's copy of the master's ledger. */
struct replica {
	uint64_t own_epoch; /* names this term's ledger to standbys */
	uint64_t master_guid, epoch;
	/* Requests after `settled`, up to `serial`, all ask for the same and await an answer. */
	uint64_t serial, settled;
	struct ledger_cursor cursor;
	struct ledger *staging; /* until it has caught up for the first time */
	uint64_t next_pull;
	unsigned misses;
	bool in_sync;
	uint64_t current_at; /* when it last had all of the master's LANE_TABLES, or 0 */
	/* A record that is longer than one packet, as far as it has come. */
	uint64_t partial_sequence;
	unsigned partial_size;
	uint8_t partial[ENTRY_MAX];
};

/* handover.c: giving the fabric away. */

void handover_begin(struct ha *ha, struct peer *to, bool voluntary, uint64_t patience);
void handover_step(struct ha *ha);
void handover_take_answer(struct ha *ha, struct peer *peer, uint16_t status);
void handover_abandon(struct ha *ha, const char *why);
void handover_command(struct subnet *subnet, void *state, struct control_call *call);

/* feed.c is the master's side of replication, and replica.c the standby's. */

void feed_serve(struct ha *ha, Mai_t *mad);
/* A standby that has lately asked for changes, and has all of them up to `sequence`. */
bool feed_has_reached(const struct ha *ha, const struct peer *peer, uint64_t sequence);
void compare_policies(struct ha *ha, const struct peer *peer, uint64_t digest);
void report_other_secret(struct ha *ha, const struct peer *peer);
void replica_step(struct ha *ha);
void replica_take_answer(struct ha *ha, const Mai_t *mad);
void replica_stop(struct ha *ha);
