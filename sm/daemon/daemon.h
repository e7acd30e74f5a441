/*
 * daemon: all the tasks of one port, with their policy, journal, store and control socket.
 *
 * It is either run, with threads and an event loop, or stepped by a test that moves the clock. The
 * caller has called mai_init(), and may have several daemons at once.
 */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "ib/base/error.h"
#include "sm/core/subnet.h"

struct daemon;
struct hw_backend;

/* All zeros is a daemon that keeps and logs nothing. The strings must outlive it. */
struct daemon_options {
	struct hw_backend *backend; /* NULL: libibumad */
	const char *policy_path; /* NULL: the default policy */
	const char *state_directory;
	const char *socket_path;
	FILE *log;
	/* These override the policy, unless they are zero. */
	const char *device;
	unsigned port, lanes;
	bool has_priority;
	unsigned priority;

	bool once; /* start no PM, and stop when the fabric has settled */
	bool observe, force;
	/*
	 * The process is this daemon: it talks to systemd, and takes SIGHUP, SIGINT and SIGTERM.
	 * Call daemon_block_signals() before any thread is started.
	 */
	bool service;
};

void daemon_block_signals(void);

/* An adapter that is not there yet is waited for, except with `once`. */
struct daemon *daemon_new(const struct daemon_options *options, struct error *err);
/* Hands nothing over. A daemon that was stepped stores nothing more, as if it had been killed. */
void daemon_free(struct daemon *daemon);
/* Its tasks are created once the adapter is there. */
struct subnet *daemon_subnet(struct daemon *daemon);

/* Starts the threads, and serves on the caller's until it has stopped. Call it once. */
int daemon_run(struct daemon *daemon, struct error *err);
/* One turn of everything, with no thread. Returns when the next is due; 0 for at once. */
uint64_t daemon_step(struct daemon *daemon);

/* From any thread: hand the fabric over, if there is a standby, and then stop. */
void daemon_stop(struct daemon *daemon);
bool daemon_has_stopped(const struct daemon *daemon);

/*
 * From any thread: a control command, with every right. It takes over `arguments`, an object or
 * NULL. `done` is called once, on any thread, and takes over an answer for protocol_result().
 */
void daemon_submit(struct daemon *daemon, const char *command, json_t *arguments,
		   void (*done)(void *context, json_t *answer), void *context);
/* The same as client_call(), from another thread than the one in daemon_run(). */
json_t *daemon_call(struct daemon *daemon, const char *command, json_t *arguments,
		    struct error *err);
