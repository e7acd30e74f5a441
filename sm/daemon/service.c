/* The daemon as a process: signals, systemd's notifications and watchdog, and the log. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>
#include <systemd/sd-journal.h>
#include <unistd.h>

#include "sm/core/json.h"
#include "sm/daemon/state.h"
#include "sm/ha/ha.h"

enum { TICKS_PER_WATCHDOG = 4 };

/* The longest that one step may take. Routing a large fabric is one step. */
static const uint64_t longest_step[TASK_COUNT] = {
	[TASK_HA] = SECONDS(5),	 [TASK_SWEEP] = SECONDS(300),  [TASK_SA] = SECONDS(30),
	[TASK_PM] = SECONDS(60), [TASK_MODULES] = SECONDS(60),
};

static sigset_t our_signals(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	return signals;
}

void daemon_block_signals(void)
{
	sigset_t signals = our_signals();

	/* These become errors from write(): a closed log, and a limit on file size. */
	sigaddset(&signals, SIGPIPE);
	sigaddset(&signals, SIGXFSZ);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

/* The journal has the outcome. The sweep comes after, so that it has the new policy. */
static void reloaded(void *context, json_t *answer)
{
	struct daemon *daemon = context;

	json_decref(answer);
	daemon->subnet.sweep_requests |= SWEEP_FULL;
	daemon_wake_tasks(daemon);
	daemon->service.reloads_pending--;
	daemon_nudge(daemon);
}

static void reload(struct daemon *daemon)
{
	struct service *service = &daemon->service;

	/* One may be running, and the one behind it will read the latest file. */
	if (service->reloads_pending > 1 || daemon->stop_requested)
		return;
	if (service->ready)
		sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRId64, g_get_monotonic_time());
	service->ready = false;
	service->reloads_pending++;
	daemon_submit(daemon, "reload", json_pack("{sb}", "by_signal", true), reloaded, daemon);
}

static void on_signal(G_GNUC_UNUSED struct ev_loop *loop, ev_io *io, G_GNUC_UNUSED int events)
{
	struct signalfd_siginfo signal;

	if (read(io->fd, &signal, sizeof(signal)) != sizeof(signal))
		return;
	if (signal.ssi_signo == SIGHUP)
		reload(io->data);
	else
		daemon_stop(io->data);
}

bool service_is_supervised(const struct daemon *daemon)
{
	return daemon->options.service && g_getenv("NOTIFY_SOCKET");
}

int service_start(struct daemon *daemon, struct error *err)
{
	struct service *service = &daemon->service;
	sigset_t signals = our_signals();

	if (!daemon->options.service)
		return 0;
	int fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);

	if (fd < 0)
		return error_set(err, -errno, "cannot take signals: %s", g_strerror(errno));
	ev_io_init(&service->signals, on_signal, fd, EV_READ);
	service->signals.data = daemon;
	ev_io_start(daemon->loop, &service->signals);
	if (sd_watchdog_enabled(0, &service->watchdog) > 0)
		daemon->tick.repeat =
			MIN(daemon->tick.repeat, service->watchdog / 1e6 / TICKS_PER_WATCHDOG);
	return 0;
}

void service_end(struct daemon *daemon)
{
	if (!ev_is_active(&daemon->service.signals))
		return;
	ev_io_stop(daemon->loop, &daemon->service.signals);
	close(daemon->service.signals.fd);
}

/* A wait for the adapter has no end, so it must not hold up the boot. */
static bool is_electing(const struct daemon *daemon)
{
	return daemon->attached && !ha_knows_role(daemon->subnet.tasks[TASK_HA]);
}

static void notify_status(struct daemon *daemon)
{
	json_auto_t *status = status_gather(daemon);
	json_t *fabric = json_object_get(status, "fabric");
	g_autoptr(GString) line = g_string_new(NULL);

	g_string_printf(line, "%s: %s", json_text_at(status, "role"),
			json_text_at(status, "reason"));
	if (json_is_object(fabric))
		g_string_append_printf(line, "; switches: %lld, host ports: %lld",
				       json_integer_at(fabric, "switches"),
				       json_integer_at(fabric, "host_ports"));
	g_string_append_printf(line, "; open problems: %lld",
			       json_integer_at(status, "problem_count"));
	if (strcmp(line->str, daemon->service.status) != 0)
		sd_notifyf(0, "STATUS=%s", line->str);
	g_strlcpy(daemon->service.status, line->str, sizeof(daemon->service.status));
}

void service_update(struct daemon *daemon)
{
	struct service *service = &daemon->service;

	if (!daemon->options.service || service->ready || service->reloads_pending ||
	    daemon->stop_requested || is_electing(daemon))
		return;
	service->ready = true;
	notify_status(daemon);
	sd_notify(0, "READY=1");
}

bool tasks_make_progress(struct daemon *daemon, uint64_t now)
{
	/* If the whole process stood still, no thread is to blame. */
	uint64_t elapsed = MIN(now - daemon->service.last_check, SECONDS(2));
	struct journal *journal = daemon->subnet.journal;
	bool all = true;

	daemon->service.last_check = now;
	for (enum task_id id = 0; id < TASK_COUNT; id++) {
		struct task *task = daemon->subnet.tasks[id];
		struct pulse *pulse = &daemon->service.pulses[id];

		if (!task)
			continue;
		const char *name = task_type(task)->name;

		pulse->still_for += elapsed;
		if (task_heartbeat(task) != pulse->beats) {
			*pulse = (struct pulse){ .beats = task_heartbeat(task) };
			journal_close_problem(journal, "manager_stuck", name);
		} else if (pulse->still_for > longest_step[id]) {
			all = false;
			journal_open_problem(
				journal, SEVERITY_ERROR, "manager_stuck", name,
				"the %s thread has been stuck for %.0f s; restart the daemon", name,
				pulse->still_for / 1e6);
		}
	}
	return all;
}

void service_tick(struct daemon *daemon)
{
	bool alive = tasks_make_progress(daemon, g_get_monotonic_time());

	if (!daemon->options.service)
		return;
	if (alive && daemon->service.watchdog)
		sd_notify(0, "WATCHDOG=1");
	/* The first discovery of a large or lossy fabric may outlast the unit's start timeout. */
	if (alive && !daemon->service.ready && is_electing(daemon))
		sd_notify(0, "EXTEND_TIMEOUT_USEC=10000000");
	notify_status(daemon);
}

void service_stopping(struct daemon *daemon)
{
	if (daemon->options.service)
		sd_notify(0, "STOPPING=1");
}

static void log_event(const struct daemon *daemon, const struct event *event)
{
	static const int priorities[] = { LOG_ERR, LOG_WARNING, LOG_INFO };
	FILE *log = daemon->options.log;

	if (daemon->options.service && g_log_writer_is_journald(fileno(log)) &&
	    sd_journal_send("MESSAGE=%s", event->text, "PRIORITY=%d", priorities[event->severity],
			    "SYSLOG_IDENTIFIER=maism", "MAISM_EVENT=%s", event->kind,
			    "MAISM_PORT_GUID=0x%016" PRIx64,
			    daemon->attached ? daemon->subnet.port_guid : 0, NULL) == 0)
		return;
	json_auto_t *json = event_json(event);

	event_print(json, log);
}

uint64_t log_events(void *context, G_GNUC_UNUSED uint64_t now)
{
	struct daemon *daemon = context;
	struct event *event;

	while (daemon->options.log &&
	       (event = journal_next(daemon->subnet.journal, daemon->logged))) {
		log_event(daemon, event);
		daemon->logged = event->id;
		g_free(event);
	}
	return NEVER;
}
