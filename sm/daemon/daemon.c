#include <errno.h>

#include "hw/umad/umad.h"
#include "sm/api/api.h"
#include "sm/core/json.h"
#include "sm/core/ledger.h"
#include "sm/core/survey.h"
#include "sm/daemon/server.h"
#include "sm/daemon/state.h"
#include "sm/ha/ha.h"
#include "sm/store/store.h"

#define TICK SECONDS(1)
#define STOP_PATIENCE MILLISECONDS(2500)

static uint64_t daemon_now(const struct daemon *daemon)
{
	return daemon->backend->ops->now(daemon->backend);
}

void daemon_nudge(struct daemon *daemon)
{
	ev_async_send(daemon->loop, &daemon->news);
}

void daemon_wake_tasks(struct daemon *daemon)
{
	pthread_mutex_lock(&daemon->attachment);
	for (enum task_id id = 0; daemon->attached && id < TASK_COUNT; id++)
		if (daemon->subnet.tasks[id])
			task_wake(daemon->subnet.tasks[id]);
	pthread_mutex_unlock(&daemon->attachment);
}

static uint64_t journal_now(void *daemon)
{
	return daemon_now(daemon);
}

static void journal_changed(void *context)
{
	struct daemon *daemon = context;

	worker_wake(&daemon->logger);
	daemon_nudge(daemon);
	if (daemon->subnet.store)
		store_wake(daemon->subnet.store);
}

static void ledger_changed(void *context, bool stored)
{
	struct daemon *daemon = context;

	if (stored)
		daemon_wake_tasks(daemon);
	else if (daemon->subnet.store)
		store_wake(daemon->subnet.store);
}

static void subnet_changed(void *daemon)
{
	daemon_nudge(daemon);
}

/*
 * A new device is root's until udev has run, which at boot may be after we have. Only one who has
 * just typed the command is better served by an exit.
 */
static bool may_pass(const struct daemon *daemon, int status)
{
	bool has_waited = daemon->next_attach != 0;

	return status == -ENODEV ||
	       (status == -EACCES && (has_waited || service_is_supervised(daemon)));
}

/* A missing adapter is no failure, unless there is only one chance. */
static int try_to_attach(struct daemon *daemon, struct error *err)
{
	int status = port_attach(daemon, err);

	if (may_pass(daemon, status) && !daemon->options.once) {
		daemon->next_attach = daemon_now(daemon) + TICK / 2;
		journal_open_problem(daemon->subnet.journal, SEVERITY_ERROR, "adapter_missing", "",
				     "waiting for an adapter: %s", err->text);
		return 0;
	}
	return status || !daemon->threaded ? status : port_start(daemon, err);
}

static bool has_lost_link(struct subnet *subnet)
{
	const struct survey *survey = slot_hold(&subnet->survey);
	bool lost = survey && !survey->link_up;

	shared_release(survey);
	return lost || journal_has_problem(subnet->journal, "adapter_missing", "");
}

static void judge_single_run(struct daemon *daemon)
{
	struct subnet *subnet = &daemon->subnet;
	enum sm_state role = subnet->role;

	if (subnet->settled_sweeps) {
		if (!subnet->sound)
			daemon->outcome = error_set(&daemon->failure, -EIO,
						    "not every link is Active on verified routes; "
						    "the log says why");
	} else if (role == SM_MASTER || !ha_knows_role(subnet->tasks[TASK_HA]) ||
		   (role == SM_DISCOVERING && !has_lost_link(subnet))) {
		return;
	} else {
		json_auto_t *status = status_gather(daemon);

		daemon->outcome =
			error_set(&daemon->failure, -EBUSY, "the fabric was not brought up: %s",
				  json_text_at(status, "reason"));
	}
	daemon->stop_requested = true;
}

static void go_on_stopping(struct daemon *daemon, uint64_t now)
{
	struct task *ha = daemon->attached ? daemon->subnet.tasks[TASK_HA] : NULL;

	if (!daemon->stop_deadline) {
		daemon->stop_deadline = now + STOP_PATIENCE;
		service_stopping(daemon);
		if (ha)
			ha_retire(ha);
	}
	if (!ha || ha_has_retired(ha) || now >= daemon->stop_deadline)
		daemon->stopped = true;
}

static void supervise(struct daemon *daemon)
{
	uint64_t now = daemon_now(daemon);

	if (!daemon->attached && !daemon->stop_requested && now >= daemon->next_attach) {
		daemon->outcome = try_to_attach(daemon, &daemon->failure);
		daemon->stop_requested |= daemon->outcome != 0;
	}
	if (daemon->attached && !daemon->options.once)
		exporter_step(&daemon->exporter, &daemon->subnet, now);
	if (!daemon->options.once)
		api_step(daemon->api, now);
	if (daemon->attached)
		bulletin_step(&daemon->bulletin, &daemon->subnet, now);
	if (succession_is_due(daemon))
		worker_wake(&daemon->queues[QUEUE_DAEMON].worker);
	if (daemon->options.once && !daemon->stop_requested)
		judge_single_run(daemon);
	if (daemon->stop_requested)
		go_on_stopping(daemon, now);
	if (now >= daemon->next_report) {
		journal_report_suppressed(daemon->subnet.journal);
		daemon->next_report = now + TICK;
	}
}

static void on_news(struct ev_loop *loop, ev_async *news, G_GNUC_UNUSED int events)
{
	struct daemon *daemon = news->data;

	supervise(daemon);
	service_update(daemon);
	if (daemon->stopped)
		ev_break(loop, EVBREAK_ALL);
}

static void on_tick(struct ev_loop *loop, ev_timer *tick, int events)
{
	struct daemon *daemon = tick->data;

	service_tick(daemon);
	on_news(loop, &daemon->news, events);
}

static struct daemon *make_empty(const struct daemon_options *options, struct ev_loop *loop)
{
	struct daemon *daemon = g_new0(struct daemon, 1);
	struct subnet *subnet = &daemon->subnet;

	daemon->options = *options;
	daemon->backend = options->backend ?: hw_umad_backend();
	daemon->loop = loop;
	pthread_mutex_init(&daemon->attachment, NULL);
	ev_async_init(&daemon->news, on_news);
	ev_timer_init(&daemon->tick, on_tick, 0, TICK / 1e6);
	daemon->news.data = daemon->tick.data = daemon;
	ev_async_start(loop, &daemon->news);
	worker_init(&daemon->logger, log_events, daemon);
	commands_init(daemon);
	succession_init(&daemon->succession);
	subnet_init(subnet);
	subnet->observe = options->observe;
	subnet->force = options->force;
	subnet->changed = subnet_changed;
	subnet->follow_policy = succession_follow;
	subnet->listener = daemon;
	subnet->journal =
		journal_new(&(struct journal_hooks){ journal_now, journal_changed, daemon });
	subnet->ledger = ledger_new();
	daemon->api = api_new(subnet, commands_dispatch, daemon);
	ledger_listen(subnet->ledger, ledger_changed, daemon);
	return daemon;
}

/* The port comes last, since taking it is the first thing that the fabric can see. */
static bool equip(struct daemon *daemon, struct error *err)
{
	const struct daemon_options *options = &daemon->options;
	struct subnet *subnet = &daemon->subnet;
	struct policy_source file;

	if (!source_load(daemon, &file, true, err))
		return false;
	if (options->state_directory)
		subnet->store =
			store_open(options->state_directory, subnet->ledger, subnet->journal, err);
	daemon->logged = daemon->bulletin.posted = journal_last_restored(subnet->journal);
	if (options->state_directory && !subnet->store) {
		source_clear(&file);
		return false;
	}
	succession_start(daemon, &file);
	if (options->socket_path)
		daemon->server = server_new(daemon->loop, options->socket_path, commands_dispatch,
					    daemon, err);
	if (options->socket_path && !daemon->server)
		return false;
	return try_to_attach(daemon, err) == 0;
}

struct daemon *daemon_new(const struct daemon_options *options, struct error *err)
{
	struct ev_loop *loop = ev_loop_new(EVFLAG_NOENV | EVFLAG_NOSIGMASK);

	if (!loop) {
		error_set(err, -errno, "cannot make an event loop: %s", g_strerror(errno));
		return NULL;
	}
	struct daemon *daemon = make_empty(options, loop);

	if (equip(daemon, &daemon->failure))
		return daemon;
	error_set(err, -EINVAL, "%s", daemon->failure.text);
	daemon_free(daemon);
	return NULL;
}

void daemon_free(struct daemon *daemon)
{
	if (!daemon)
		return;
	struct subnet *subnet = &daemon->subnet;

	api_free(daemon->api);
	port_stop(daemon);
	commands_destroy(daemon);
	exporter_stop(&daemon->exporter);
	port_free_tasks(daemon);
	server_free(daemon->server);
	/* The port goes last: ibsim's preload library crashes if a MAD arrives while the disk is
	 * awaited. */
	store_close(subnet->store);
	port_detach(daemon);
	worker_destroy(&daemon->logger);
	log_events(daemon, 0);
	service_end(daemon);
	ev_loop_destroy(daemon->loop);
	ledger_free(subnet->ledger);
	journal_free(subnet->journal);
	subnet_destroy(subnet);
	succession_destroy(&daemon->succession);
	pthread_mutex_destroy(&daemon->attachment);
	g_free(daemon);
}

struct subnet *daemon_subnet(struct daemon *daemon)
{
	return &daemon->subnet;
}

static int start_threads(struct daemon *daemon, struct error *err)
{
	struct store *store = daemon->subnet.store;
	int status = worker_start(&daemon->logger, "log", err) ?: commands_start(daemon, err);

	if (!status && store)
		status = store_start(store, err);
	return status ?: port_start(daemon, err);
}

int daemon_run(struct daemon *daemon, struct error *err)
{
	daemon->threaded = true;
	int status = service_start(daemon, err) ?: start_threads(daemon, err);

	if (!status) {
		ev_timer_start(daemon->loop, &daemon->tick);
		ev_run(daemon->loop, 0);
	}
	daemon->stopped = true;
	if (!status && daemon->outcome)
		status = error_set(err, daemon->outcome, "%s", daemon->failure.text);
	return status;
}

uint64_t daemon_step(struct daemon *daemon)
{
	struct subnet *subnet = &daemon->subnet;
	uint64_t now = daemon_now(daemon), next = NEVER;

	if (daemon->server)
		ev_run(daemon->loop, EVRUN_NOWAIT);
	supervise(daemon);
	commands_run(daemon);
	for (enum task_id id = 0; id < TASK_COUNT && !daemon->stopped; id++) {
		struct task *task = subnet->tasks[id];

		if (task && (task_has_work(task) || now >= daemon->due[id])) {
			daemon->due[id] = task_step(task);
			next = 0;
		} else if (task) {
			next = MIN(next, daemon->due[id]);
		}
	}
	uint64_t store_due = subnet->store ? store_step(subnet->store, now) : NEVER;

	log_events(daemon, now);
	if (daemon->stopped)
		return NEVER;
	return MIN(MIN(next, store_due), daemon->attached ? NEVER : daemon->next_attach);
}

void daemon_stop(struct daemon *daemon)
{
	daemon->stop_requested = true;
	daemon_nudge(daemon);
}

bool daemon_has_stopped(const struct daemon *daemon)
{
	return daemon->stopped;
}
