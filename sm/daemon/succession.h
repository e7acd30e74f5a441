/*
 * succession: which policy is in force.
 *
 * The local part always comes from this host's file, and the shared part from the ledger. Only a
 * master commits a file's shared part: on a reload, or when its term begins if the file was edited
 * while the ledger's policy stood still. Any other file is left aside, and that is an open problem.
 */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "sm/daemon/editions.h"
#include "sm/policy/policy.h"

struct daemon;

/* A policy as it was written, without the options that override it. */
struct policy_source {
	const struct policy *policy;
	GBytes *shared;
	struct digest digest;
};

/* What becomes of a source's shared part. */
enum verdict {
	VERDICT_SAME, /* it is in force already */
	VERDICT_COMMIT,
	VERDICT_WAIT, /* for a reload on the master, or for this manager to become master */
	VERDICT_OLDER, /* the ledger's stays */
};

struct offer {
	struct policy_source source;
	bool force, dry_run;
	bool by_signal; /* which also asks for a sweep, so only an edit counts */
	/* The results. The caller releases `changes`, which is policy_compare()'s report. */
	enum verdict verdict;
	json_t *changes;
};

/* This host's record of its file. */
struct file_record {
	struct digest digest;
	uint64_t mark; /* of the editions when it was first read, or 0 */
	bool waits, forced; /* it is an edit of those editions, yet to be committed */
	bool from_older; /* it is, or was made from, an earlier policy, so it may only take access
			    away */
};

struct succession {
	pthread_mutex_t lock;
	struct policy_source file;
	struct file_record record;
	struct error refusal; /* why the edit that waits would open the fabric, or "" */
	GBytes *shared; /* what is in force, leaving rivals aside */
	uint64_t mark; /* of the editions that limit it, or 0 */
	bool has_started; /* from then on, some settings keep their running values */
	/* These need no lock. */
	_Atomic uint64_t followed, swept_term, generation;
	atomic_bool is_from_file;
};

/* Reads the policy file, or takes the default. A daemon that `is_starting` can do without the plan.
 */
bool source_load(const struct daemon *daemon, struct policy_source *source, bool is_starting,
		 struct error *err);
void source_clear(struct policy_source *source);

void succession_init(struct succession *succession);
void succession_destroy(struct succession *succession);
/* Takes over `file`, once the ledger has been restored, and publishes the first policy. */
void succession_start(struct daemon *daemon, struct policy_source *file);

/* The rest is for any thread. */

/*
 * The one way to a new policy. With an offer, which it takes over, it checks that and commits it
 * whole or not at all. Without, it puts in force what the ledger has received.
 */
int succession_commit(struct daemon *daemon, struct offer *offer, struct error *err);
/* Whether the ledger or the role has changed since the last commit. It never waits. */
bool succession_is_due(struct daemon *daemon);
/* For subnet->follow_policy. */
void succession_follow(void *listener, const struct fabric *fabric, port_id self);
/* A reference to the file's policy, and to the shared part in force unless `shared` is NULL. */
const struct policy *succession_hold_file(struct daemon *daemon, GBytes **shared);
