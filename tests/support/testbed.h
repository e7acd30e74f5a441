/*
 * testbed: a simulated fabric and whole daemons on it, in one thread and on a virtual clock.
 *
 *   struct testbed *bed = testbed_new("fattree2:8", NULL);
 *   struct testbed_daemon *master = testbed_start(bed, NULL);
 *   ck_assert(testbed_settle(bed));
 *   sim_cut(bed->sim, testbed_port(bed, "leaf0[5]"));
 *
 * Move the clock only through these calls: a master that misses 3 s believes that it has stalled.
 * Misuse aborts. With TESTBED_LOG set in the environment, the daemons log to standard error.
 */
#pragma once

#include <glib.h>
#include <mai.h>

#include "hw/sim/sim.h"
#include "sm/core/snapshot.h"
#include "sm/daemon/daemon.h"

struct testbed {
	struct fabric *fabric; /* as it was built: its indexes are the simulator's */
	struct sim *sim;
	char *directory; /* scratch, removed at the end */
	GPtrArray *daemons;
	uint64_t steps;
};

/* All zeros is a daemon on node 0, with the default policy. */
struct testbed_options {
	node_id host;
	const char *policy; /* its text */
	unsigned priority, lanes; /* 0: the policy's */
	bool observe, force;
	bool store; /* in a directory for that host, which outlives the daemon */
	bool socket;
	struct tamperer *tamperer; /* gets every MAD that reaches the daemon */
};

struct testbed_daemon {
	struct testbed *bed;
	struct daemon *daemon;
	struct subnet *subnet;
	struct hw_backend *backend;
	char *policy_path, *state_directory, *socket_path;
	bool paused; /* set it, and it is not stepped, as after SIGSTOP */
	uint64_t term, settled_before_term;
};

/* `options` may be NULL. */
struct testbed *testbed_new(const char *topology, const struct sim_options *options);
/* Takes over the caller's reference. */
struct testbed *testbed_on(struct fabric *fabric, const struct sim_options *options);
void remove_tree(const char *directory);
/* Kills the daemons that are left. */
void testbed_free(struct testbed *bed);

/* By any name that the commands take, as "leaf0" or "leaf0[5]". A host alone means its port 1. */
node_id testbed_node(const struct testbed *bed, const char *name);
port_id testbed_port(const struct testbed *bed, const char *name);
/* Writes a file beside the policies, for the owner only, such as one of keys. */
void testbed_write(const struct testbed *bed, const char *name, const char *text);

/* `options` may be NULL. The first returns NULL if the daemon refuses to start. */
struct testbed_daemon *testbed_try_start(struct testbed *bed, const struct testbed_options *options,
					 struct error *err);
struct testbed_daemon *testbed_start(struct testbed *bed, const struct testbed_options *options);
/* As SIGKILL and as SIGTERM. Both free it. */
void testbed_kill(struct testbed_daemon *daemon);
void testbed_stop(struct testbed_daemon *daemon);
/* The master that is not paused, or NULL unless there is exactly one. */
struct testbed_daemon *testbed_master(const struct testbed *bed);

/* Steps each daemon once, or moves the clock if all are idle. False once it has reached `limit`. */
bool testbed_step(struct testbed *bed, uint64_t limit);
void testbed_run_for(struct testbed *bed, uint64_t duration);
/* Runs until the condition holds, for at most `duration`, and gives the condition. */
#define testbed_run_until(bed, condition, duration)                                                \
	({                                                                                         \
		uint64_t _limit = sim_now((bed)->sim) + (duration);                                \
		while (!(condition) && testbed_step(bed, _limit))                                  \
			continue;                                                                  \
		(bool)(condition);                                                                 \
	})
/*
 * Runs until one master has settled in its term, and for a second there has been no Set and no new
 * snapshot. False if that took over two minutes, or if the master does not call the fabric sound.
 */
bool testbed_settle(struct testbed *bed);
/* Judges what the devices hold: every link Active, and routes that verify. Returns 0 if so. */
int testbed_check_fabric(struct testbed *bed, struct error *err);
/* Sends a request from a host that runs no manager, and runs until `mad` holds its answer. */
bool testbed_exchange(struct testbed *bed, node_id host, Mai_t *mad);

/* Runs until it is answered. `arguments` is JSON text, or NULL. NULL is a refusal. */
json_t *testbed_call(struct testbed_daemon *daemon, const char *command, const char *arguments,
		     struct error *err);
/* Rewrites the policy file that it was started with, and calls "reload". */
json_t *testbed_reload(struct testbed_daemon *daemon, const char *policy, struct error *err);
/* Its latest, or NULL. Valid only until the next step. */
const struct snapshot *testbed_snapshot(const struct testbed_daemon *daemon);

/* How many events of a kind hold that text. Either may be NULL, for any. */
unsigned testbed_count_events(const struct testbed_daemon *daemon, const char *kind,
			      const char *text);
/* Every event, as lines of "kind: text". Free with g_free(). */
char *testbed_events(const struct testbed_daemon *daemon);
bool testbed_has_problem(struct testbed_daemon *daemon, const char *kind);
