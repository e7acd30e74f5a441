/*
 * replication: how managers keep one ledger between them.
 *
 * Any two that trust each other are partners. They greet each other with where each lane of their
 * ledger stands, and how much they have of the other's. One that is behind fetches the difference
 * as a batch, many pieces at a time. The merged lanes are fetched from every partner, and the
 * others only by a standby from its master.
 */
#pragma once

#include "sm/core/control.h"
#include "sm/core/copies.h"
#include "sm/ha/packet.h"

struct ha;
struct peer;

enum { FETCH_WINDOW = 32 };

/* In the body of every request, and of a greeting's answer: whose ledger it speaks of. */
#define BODY_OTHER_RUN FIELD(0, 0, 64)

struct greeting {
	uint64_t number, standing;
	uint64_t heads[LANE_COUNT]; /* of the sender's ledger */
	uint64_t has[LANE_COUNT]; /* of the receiver's */
	bool whole; /* it follows the receiver, and has had a first copy of every lane */
};

/* Our copy of one lane of a partner's ledger. */
struct intake {
	bool whole;
	uint64_t reached, stored;
	uint64_t storing, storing_sequence; /* `stored` once our disk has that change of ours */
	uint64_t next_fetch;
	struct fetch {
		uint64_t serial; /* 0 if none is under way */
		uint64_t deadline;
		uint8_t *bytes;
		size_t size, pieces, asked, received;
		struct flight {
			size_t piece;
			uint64_t retry_at; /* 0 if this place is free */
		} flights[FETCH_WINDOW];
	} fetch;
};

/* The batch that a partner is fetching. */
struct offer {
	uint64_t serial, until;
	GBytes *batch;
};

struct partner {
	uint64_t port_guid, run;
	struct greeting said, told;
	uint64_t heard_until, forget_at;
	/* Our greetings after `answered`, up to `serial`, are open. */
	uint64_t serial, answered, sent_at, next_greeting;
	unsigned misses, denials, key;
	uint64_t newer_since; /* when this master first held back for its policy, or 0 */
	bool is_source; /* the master that this standby follows */
	struct intake intakes[LANE_COUNT];
	struct offer offers[LANE_COUNT];
	/* It is in step while it keeps reaching what the ledger held a short while ago. */
	uint64_t goal, goal_set_at, in_step_until, complain_at;
};

/* A copy of a master that speaks only the first protocol. */
struct first_copy;

struct replica {
	uint64_t run, serial, greetings;
	GPtrArray *partners;
	struct first_copy *first_copy;
	uint64_t standing;
	uint64_t counted_term, counted_orders; /* what `standing` takes account of */
	bool in_sync;
	bool refuses_tenants; /* they would let any host get round the M_Keys */
};

enum handover_phase { HANDOVER_NONE, HANDOVER_CATCHING_UP, HANDOVER_OFFERED };

struct handover {
	enum handover_phase phase;
	struct peer *to;
	uint64_t sequence; /* of the ledger, which it should have first */
	unsigned rounds; /* how often that was moved on */
	uint64_t deadline, next_try;
	bool voluntary; /* not for its rank */
	struct control_call *call;
};

#define for_each_partner(ha, partner)                                                              \
	for (struct partner **_of = (struct partner **)(ha)->replica.partners->pdata, *(partner);  \
	     _of &&                                                                                \
	     _of < (struct partner **)(ha)->replica.partners->pdata +                              \
			     (ha)->replica.partners->len &&                                        \
	     ((partner) = *_of);                                                                   \
	     _of++)

/* handover.c: giving the fabric away. */

/* Does nothing if it is for its rank alone that a standby which is not in step would get it. */
void handover_begin(struct ha *ha, struct peer *to, bool voluntary, uint64_t patience);
void handover_step(struct ha *ha);
void handover_take_answer(struct ha *ha, struct peer *peer, uint16_t status);
void handover_abandon(struct ha *ha, const char *why);
void handover_command(struct subnet *subnet, void *state, struct control_call *call);

/* replica.c: the whole, and the way in for packets. */

void replica_init(struct ha *ha);
void replica_destroy(struct ha *ha);
void replica_step(struct ha *ha);
/* For each change of role. */
void replica_stop(struct ha *ha);
void replica_serve(struct ha *ha, Mai_t *mad);
void replica_take_answer(struct ha *ha, const Mai_t *mad);
/* The master that this standby should copy, or NULL. */
struct peer *replica_source(const struct ha *ha);
struct partner *partner_find(const struct ha *ha, uint64_t port_guid);
/* Fills in what all requests have, and sends it. */
void partner_ask(struct ha *ha, const struct partner *partner, struct packet *request);
void report_other_secret(struct ha *ha, const struct peer *peer);

/* greeting.c */

void greeting_step(struct ha *ha, struct partner *partner, struct peer *peer);
void greeting_serve(struct ha *ha, struct partner *partner, const struct packet *request,
		    struct packet *answer);
void greeting_take_answer(struct ha *ha, struct partner *partner, const struct packet *answer);
bool partner_is_heard(const struct ha *ha, const struct partner *partner);

/* fetch.c: both ends of the transfer of a batch. */

void fetch_step(struct ha *ha, struct partner *partner);
void fetch_take_answer(struct ha *ha, struct partner *partner, const struct packet *answer);
/* False if it gets no answer. */
bool fetch_serve(struct ha *ha, struct partner *partner, const struct packet *request,
		 struct packet *answer);
/* Forgets how much was copied of that lane and the later ones. */
void fetch_reset(struct partner *partner, enum ledger_lane first);
void fetch_withdraw_offers(struct partner *partner);
bool fetch_is_whole(const struct partner *partner);

/* progress.c: how far the others have come, for tasks and for people. */

void progress_step(struct ha *ha);
/* A standby that follows this master, and has every change up to `sequence`. */
bool progress_has_reached(const struct ha *ha, const struct peer *peer, uint64_t sequence);
bool progress_is_in_step(const struct ha *ha, const struct peer *peer);
/* A standby of this master that is maism, and is not in step. */
bool progress_lags(const struct ha *ha, const struct peer *peer);

/* standing.c: how new this manager's state is, so that the newest takes a vacant fabric. */

void standing_load(struct ha *ha);
void standing_step(struct ha *ha);
/* A master should not write yet, since a standby has a newer policy. It may step down for that. */
bool standing_defers(struct ha *ha);
uint64_t standing_shown(const struct ha *ha);

/* first_protocol.c: following a master that speaks only version 1. */

void first_copy_step(struct ha *ha, struct peer *master);
void first_copy_take_answer(struct ha *ha, const Mai_t *mad, const struct packet *answer);
void first_copy_stop(struct ha *ha);
