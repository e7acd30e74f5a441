/* Finds a command's owner, checks the caller's right, and runs it on the proper thread. */
#include <semaphore.h>

#include "sm/daemon/protocol.h"
#include "sm/daemon/state.h"
#include "sm/policy/export.h"
#include "sm/view/view.h"

struct job {
	const struct control_command *command;
	struct subnet *subnet;
	void *state;
	struct control_call *call;
};

static const struct control_command own_commands[] = {
	{ "events", .run = events_command },
	{ "reload", .changes = true, .run = reload_command },
	{ 0 },
};

/* Those that belong to no manager. */
static const struct control_command *const view_tables[] = { policy_commands, view_commands, NULL };

static const struct control_command *find_in(const struct control_command *table, const char *name)
{
	for (; table && table->name; table++)
		if (strcmp(table->name, name) == 0)
			return table;
	return NULL;
}

static void run_job(G_GNUC_UNUSED void *state, void *argument)
{
	g_autofree struct job *job = argument;

	job->command->run(job->subnet, job->state, job->call);
}

static uint64_t run_lane(void *context, G_GNUC_UNUSED uint64_t now)
{
	struct lane *lane = context;

	for (;;) {
		pthread_mutex_lock(&lane->lock);
		struct job *job = g_queue_pop_head(&lane->jobs);

		pthread_mutex_unlock(&lane->lock);
		if (!job)
			return NEVER;
		run_job(NULL, job);
	}
}

static void queue_job(struct lane *lane, struct job *job)
{
	pthread_mutex_lock(&lane->lock);
	g_queue_push_tail(&lane->jobs, job);
	pthread_mutex_unlock(&lane->lock);
	worker_wake(&lane->worker);
}

/* Returns the manager that it belongs to, if any. */
static struct manager *find_command(struct daemon *daemon, const char *name, struct job *job)
{
	for (size_t i = 0; view_tables[i] && !job->command; i++)
		job->command = find_in(view_tables[i], name);
	for (enum manager_id id = 0; id < MANAGER_COUNT && !job->command; id++) {
		struct manager *manager = daemon->subnet.managers[id];

		job->command = manager ? find_in(manager_type(manager)->commands, name) : NULL;
		if (job->command) {
			job->state = manager_state(manager);
			return manager;
		}
	}
	return NULL;
}

void commands_dispatch(void *context, const char *name, bool privileged, struct control_call *call)
{
	struct daemon *daemon = context;
	struct job job = { find_in(own_commands, name), &daemon->subnet, NULL, call };
	enum lane_id lane = job.command ? LANE_DAEMON : LANE_VIEWS;
	struct manager *manager = NULL;
	bool attached = daemon->attached;

	if (job.command)
		job.state = daemon;
	else if (attached)
		manager = find_command(daemon, name, &job);

	/* A health check waits behind nothing. */
	if (strcmp(name, "status") == 0)
		control_reply(call, status_gather(daemon));
	else if (!job.command && !attached)
		control_fail(call, "the daemon is waiting for its adapter; see `maism status`");
	else if (!job.command)
		control_fail(call, "this daemon, maism " MAISM_VERSION ", has no command \"%.64s\"",
			     name);
	else if (job.command->changes && !privileged)
		control_fail(call, "only root, the daemon's user and its group may use `%s`", name);
	else if (manager && job.command->on_manager_thread)
		manager_call(manager, run_job, g_memdup2(&job, sizeof(job)));
	else
		queue_job(&daemon->lanes[lane], g_memdup2(&job, sizeof(job)));
}

void commands_init(struct daemon *daemon)
{
	for (struct lane *lane = daemon->lanes; lane < daemon->lanes + LANE_COUNT; lane++) {
		worker_init(&lane->worker, run_lane, lane);
		pthread_mutex_init(&lane->lock, NULL);
	}
}

int commands_start(struct daemon *daemon, struct error *err)
{
	return worker_start(&daemon->lanes[LANE_DAEMON].worker, "commands", err) ?:
		       worker_start(&daemon->lanes[LANE_VIEWS].worker, "views", err);
}

void commands_run(struct daemon *daemon)
{
	for (enum lane_id id = 0; id < LANE_COUNT; id++)
		run_lane(&daemon->lanes[id], 0);
}

void commands_destroy(struct daemon *daemon)
{
	for (struct lane *lane = daemon->lanes; lane < daemon->lanes + LANE_COUNT; lane++) {
		worker_destroy(&lane->worker);
		run_lane(lane, 0);
		pthread_mutex_destroy(&lane->lock);
	}
}

void daemon_submit(struct daemon *daemon, const char *command, json_t *arguments,
		   void (*done)(void *context, json_t *answer), void *context)
{
	struct control_call *call = control_call_new(arguments, done, context);

	if (daemon->stopped)
		control_fail(call, "the daemon has stopped");
	else
		commands_dispatch(daemon, command, true, call);
}

struct waiter {
	sem_t answered;
	json_t *answer;
};

static void wake_waiter(void *context, json_t *answer)
{
	struct waiter *waiter = context;

	waiter->answer = answer;
	sem_post(&waiter->answered);
}

json_t *daemon_call(struct daemon *daemon, const char *command, json_t *arguments,
		    struct error *err)
{
	struct waiter waiter;

	sem_init(&waiter.answered, 0, 0);
	daemon_submit(daemon, command, arguments, wake_waiter, &waiter);
	while (sem_wait(&waiter.answered))
		continue;
	sem_destroy(&waiter.answered);

	json_auto_t *answer = waiter.answer;

	return protocol_result(answer, err);
}
