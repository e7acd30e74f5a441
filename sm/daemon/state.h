/* state: what the parts of the daemon share. Unless it says otherwise, the loop's thread owns it.
 */
#pragma once

#include <ev.h>
#include <glib.h>

#include "sm/core/journal.h"
#include "sm/core/task.h"
#include "sm/core/worker.h"
#include "sm/daemon/bulletin.h"
#include "sm/daemon/daemon.h"
#include "sm/daemon/exporter.h"
#include "sm/daemon/succession.h"

/* Commands that wait for one thread. */
struct command_queue {
	struct worker worker;
	pthread_mutex_t lock;
	GQueue jobs;
};

/* The daemon's own commands have a queue, so that no view of a large fabric delays a reload. */
enum queue_id { QUEUE_DAEMON, QUEUE_VIEWS, QUEUE_COUNT };

struct service {
	ev_io signals;
	uint64_t watchdog; /* systemd's timeout, or 0 */
	bool ready;
	atomic_uint reloads_pending;
	char status[1024];
	uint64_t last_check;
	struct pulse {
		uint64_t beats, still_for;
	} pulses[TASK_COUNT];
};

struct daemon {
	struct subnet subnet;
	struct daemon_options options;
	struct hw_backend *backend;

	/* Once `attached` is set, any thread may read the tasks, the port and the subnet. */
	atomic_bool attached;
	pthread_mutex_t attachment; /* keeps the tasks alive while the store wakes them */
	bool holds_port;
	MaiPortInfo_t port;
	uint64_t next_attach, next_report;
	uint64_t due[TASK_COUNT]; /* when stepped */

	struct ev_loop *loop;
	ev_async news;
	ev_timer tick;
	struct server *server;
	struct succession succession;
	struct bulletin bulletin;
	struct exporter exporter;
	struct api *api;
	struct tenants *viewed_tenants; /* the views' thread's */
	struct command_queue queues[QUEUE_COUNT];
	struct worker logger;
	uint64_t logged; /* the logger's: the last event that it wrote */
	struct service service;

	bool threaded;
	atomic_bool stop_requested, stopped;
	uint64_t stop_deadline; /* 0 until it begins to stop */
	int outcome;
	struct error failure;
};

/* Makes the loop look at everything again. From any thread. */
void daemon_nudge(struct daemon *daemon);
/* From any thread, whether or not there are any yet. */
void daemon_wake_tasks(struct daemon *daemon);

/* port.c: the adapter, and the tasks on it. */

/* -ENODEV if the adapter is not there yet, and -EACCES if this user may not open it. */
int port_attach(struct daemon *daemon, struct error *err);
int port_start(struct daemon *daemon, struct error *err);
void port_stop(struct daemon *daemon);
void port_free_tasks(struct daemon *daemon);
void port_detach(struct daemon *daemon);

/* commands.c */

void commands_init(struct daemon *daemon);
int commands_start(struct daemon *daemon, struct error *err);
/* Runs those that wait, on the caller's thread. */
void commands_run(struct daemon *daemon);
void commands_destroy(struct daemon *daemon);
void commands_dispatch(void *context, const char *name, bool privileged, struct control_call *call);

/* reload.c */

void policy_command(struct subnet *subnet, void *state, struct control_call *call);
void reload_command(struct subnet *subnet, void *state, struct control_call *call);

/* status.c */

json_t *policy_path_json(const struct daemon *daemon);
json_t *status_gather(struct daemon *daemon);
/* The name of the master if that is another manager, or NULL. Free it with g_free(). */
char *status_other_master(struct daemon *daemon);
void events_command(struct subnet *subnet, void *state, struct control_call *call);

/* service.c: systemd, signals and the log. */

/* Whether systemd started this process, and listens to it. */
bool service_is_supervised(const struct daemon *daemon);
int service_start(struct daemon *daemon, struct error *err);
void service_update(struct daemon *daemon);
/* False while one has been inside a step for longer than it may. */
bool tasks_make_progress(struct daemon *daemon, uint64_t now);
void service_tick(struct daemon *daemon);
void service_stopping(struct daemon *daemon);
void service_end(struct daemon *daemon);
uint64_t log_events(void *context, uint64_t now);
