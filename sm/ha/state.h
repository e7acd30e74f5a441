/* state: what the parts of the HA manager share. All of it is under `lock`. */
#pragma once

#include <glib.h>

#include "sm/core/journal.h"
#include "sm/core/ledger.h"
#include "sm/core/snapshot.h"
#include "sm/core/survey.h"
#include "sm/ha/replication.h"
#include "sm/ha/sm_info.h"
#include "sm/policy/policy.h"

/*
 * Silence is counted in unanswered polls, not in time, so that a stall of our own condemns nobody.
 * A silent master that still shows IsSM is given longer than its write lease.
 */
#define POLL_RETRY MILLISECONDS(50)
#define WRITE_LEASE SECONDS(3)
enum {
	MISSES_SUSPECT = 8, /* time to look at the fabric */
	MISSES_GONE = 20, /* enough for one that the discovery did not find */
	MISSES_HUNG = 100, /* and for one that it did */
	MISSES_HUNG_FOREIGN = 200, /* a master that may not answer while it routes */
};

enum { PEERS_MAX = 64, PEER_TIDS = 16, VIOLATION_SLOTS = 64, HELD_MAX = 8 };

/* Something that is repeated at ever longer intervals. A pause of 0 starts it afresh. */
struct backoff {
	uint64_t due, pause;
};

struct peer {
	struct candidate as; /* as it last answered; before that, only the GUID */
	char name[sizeof(struct name) + 24];
	struct smp_path path;
	uint64_t m_key;
	lid_t lid;
	bool present; /* in the latest survey */
	bool heard, heard_since_survey;
	bool holds_up; /* Gets are held until it has answered */
	bool by_lid; /* its last answer came that way */
	unsigned misses;
	uint64_t next_poll;
	uint64_t declined_until; /* it refused a handover, and is passed over until then */
	struct backoff nudges;
	struct poll {
		uint32_t tid;
		bool open, by_lid;
	} polls[PEER_TIDS];
	unsigned poll_count;

	/* As a stray. */
	bool kept_out; /* so, if it is inactive, that is taken to be our doing */
	enum sm_control last_order;
	uint64_t ordered_at;
	uint64_t override_at; /* 0 unless it is master */
	struct backoff audits;
};

struct ha {
	pthread_mutex_t lock;
	struct task *task;
	struct subnet *subnet;
	/* Traps have their own queue, so that a storm of them drops no SMInfo. */
	IBhandle_t smi, traps, gsi;
	uint64_t now, next_step;

	const struct policy *policy;
	uint64_t policy_digest;
	const struct survey *survey;
	const struct snapshot *snapshot; /* only during a step */
	GPtrArray *peers;
	struct peer *leader; /* the master, or whoever should become it; not this one */

	/* A decision needs a survey that is newer than both of these. */
	uint64_t doubt_time, doubt_survey;
	bool discovery_requested;
	uint64_t survey_time, discovery_duration, next_hinted_discovery;

	bool decided; /* its first election is over */
	bool yielded, disabled, contested;
	bool has_custody;
	bool custody_is_open; /* it is for tenants alone, and the policy declares no partitions */
	bool reclaiming; /* a stray is master, and is shown the top priority */
	struct peer *heir; /* no stray, since an operator gave it the fabric */
	uint64_t handed_by, handed_at;
	struct handover handover;
	struct claim {
		bool is_shown; /* opa-fm is told that this standby is master */
		uint64_t until; /* when that ends, or else the pause before the next */
	} claim;
	char reason[512];
	Mai_t held[HELD_MAX];
	unsigned held_count;
	uint64_t held_until;

	struct replica replica;

	bool adapter_present;
	uint32_t adapter_generation;
	uint64_t next_reattach, reattached_at;

	struct violation {
		uint64_t quiet_until;
		lid_t lid;
		uint16_t number;
	} violations[VIOLATION_SLOTS];
	uint64_t traps_repressed;

	atomic_bool retiring, retired, knows_role;
};

static inline void ha_step_by(struct ha *ha, uint64_t time)
{
	ha->next_step = MIN(ha->next_step, time);
}

/* True at once, then after 1 s, and then after four times as long each time, up to 5 minutes. */
static inline bool backoff_is_due(struct ha *ha, struct backoff *backoff)
{
	bool due = !backoff->pause || ha->now >= backoff->due;

	if (due) {
		backoff->pause = CLAMP(4 * backoff->pause, SECONDS(1), SECONDS(300));
		backoff->due = ha->now + backoff->pause;
	}
	ha_step_by(ha, backoff->due);
	return due;
}

#define for_each_peer(ha, peer)                                                                    \
	for (struct peer **_at = (struct peer **)(ha)->peers->pdata, *(peer);                      \
	     _at < (struct peer **)(ha)->peers->pdata + (ha)->peers->len && ((peer) = *_at);       \
	     _at++)

/* roster.c: the other managers. */

struct peer *roster_find(const struct ha *ha, uint64_t port_guid);
void roster_take_survey(struct ha *ha);
/* An end port of the snapshot, or NO_PORT, is said to have a manager that no survey has shown. */
void roster_take_newcomer(struct ha *ha, port_id id);
void roster_poll(struct ha *ha);
void roster_take_answer(struct ha *ha, const Mai_t *mad);
void roster_publish(struct ha *ha);
void roster_send(struct ha *ha, struct peer *peer, enum sm_control control, enum sm_state as);
/* Reads its LID, which may have been given out since the survey. */
void roster_ask_lid(struct ha *ha, struct peer *peer);
/* Answers to what was asked before now no longer count. */
void peer_assume_state(struct peer *peer, enum sm_state state);
/* Why it may not be a manager here, to follow its name; NULL if it may. */
const char *ha_distrust(const struct ha *ha, const struct sm_info *info);

static inline bool peer_is_alive(const struct peer *peer)
{
	return peer->heard && peer->misses < MISSES_SUSPECT;
}

static inline bool peer_is(const struct peer *peer, enum sm_state state)
{
	return peer_is_alive(peer) && peer->as.info.state == state;
}

/* `than` may be NULL. */
static inline bool peer_is_better(const struct peer *peer, const struct peer *than)
{
	return !than || candidate_outranks(&peer->as, &than->as);
}

/* strays.c: keeping a partitioned fabric from managers that would open it. */

/* Why it is a stray, to follow its name; NULL if it is none. */
const char *stray_fault(const struct ha *ha, const struct peer *peer);
/* A stray master whose time to hand over has run out. */
bool stray_is_overridden(const struct ha *ha, const struct peer *peer);
void strays_read_custody(struct ha *ha);
/* The best stray that an operator may give the fabric to, or NULL. */
struct peer *strays_best_heir(const struct ha *ha);
/* Gives up custody. It is no stray until this manager is master again. */
void strays_name_heir(struct ha *ha, struct peer *peer);
void strays_report(struct ha *ha, const struct peer *peer);
void strays_step(struct ha *ha);

/* election.c: the role. */

struct candidate election_self(const struct ha *ha);
/* Other kinds of manager are told that it is inactive. */
bool election_hides(const struct ha *ha);
enum sm_state election_shown_state(const struct ha *ha);
void election_step(struct ha *ha);
void election_set_role(struct ha *ha, enum sm_state role, const char *format, ...)
	G_GNUC_PRINTF(3, 4);
/* What was known of the fabric no longer justifies taking it, or writing to it. */
void election_doubt(struct ha *ha);
/* The best standby that could be master; with SM_DISCOVERING, those still looking count too. */
struct peer *election_best_other(const struct ha *ha, enum sm_state least);

/* requests.c: SMInfo Gets and Sets from others. */

void requests_serve(struct ha *ha, Mai_t *mad);
void requests_release(struct ha *ha);

/* opa_fm.c: getting the fabric from opa-fm, and standing by under it. */

enum { CLASS_OPA_FM_SYNC = 0x31 };

Status_t opa_fm_listen(struct ha *ha);
/* Takes a request of that class. */
void opa_fm_serve(struct ha *ha, Mai_t *mad);
void opa_fm_step(struct ha *ha);
/* `why` follows "was asked for the fabric, and". */
void opa_fm_withdraw_claim(struct ha *ha, const char *why);

/* traps.c */

void traps_serve(struct ha *ha, Mai_t *mad);
/* Makes a master that we outrank look at us again. */
void traps_nudge(struct ha *ha, struct peer *master);

/* report.c */

void report_status(void *state, json_t *status);
void report_metrics(void *state, struct metrics *metrics);
