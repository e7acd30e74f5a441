/* Finds a command's owner, checks the caller's right, and runs it on the proper thread. */
#include <errno.h>
#include <semaphore.h>

#include "sm/core/json.h"
#include "sm/daemon/protocol.h"
#include "sm/daemon/state.h"
#include "sm/policy/tenants/tenants.h"
#include "sm/view/export.h"
#include "sm/view/partitions.h"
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

/* For a load balancer: it succeeds on the master alone. */
static void leader_command(struct subnet *subnet, G_GNUC_UNUSED void *state,
			   struct control_call *call)
{
	if (subnet->role == SM_MASTER)
		control_reply(call, json_pack("{sb}", "leader", true));
	else
		control_refuse(call, -EAGAIN, "this manager is not the master");
}

static const struct control_command own_views[] = {
	{ "leader", .run = leader_command },
	{ "policy", .run = policy_command },
	{ 0 },
};

/* Those that belong to no task. */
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

static uint64_t run_queue(void *context, G_GNUC_UNUSED uint64_t now)
{
	struct command_queue *queue = context;

	for (;;) {
		pthread_mutex_lock(&queue->lock);
		struct job *job = g_queue_pop_head(&queue->jobs);

		pthread_mutex_unlock(&queue->lock);
		if (!job)
			return NEVER;
		run_job(NULL, job);
	}
}

static uint64_t run_own_queue(void *context, uint64_t now)
{
	struct daemon *daemon = context;

	if (succession_is_due(daemon))
		succession_commit(daemon, NULL, NULL);
	return run_queue(&daemon->queues[QUEUE_DAEMON], now);
}

static void queue_job(struct command_queue *queue, struct job *job)
{
	pthread_mutex_lock(&queue->lock);
	g_queue_push_tail(&queue->jobs, job);
	pthread_mutex_unlock(&queue->lock);
	worker_wake(&queue->worker);
}

/* Returns the task that it belongs to, if any. */
static struct task *find_command(struct daemon *daemon, const char *name, struct job *job)
{
	job->command = find_in(exporter_commands, name);
	if (job->command)
		job->state = &daemon->exporter;
	else if ((job->command = find_in(partition_views, name)))
		job->state = daemon->viewed_tenants;
	for (size_t i = 0; view_tables[i] && !job->command; i++)
		job->command = find_in(view_tables[i], name);
	for (enum task_id id = 0; id < TASK_COUNT && !job->command; id++) {
		struct task *task = daemon->subnet.tasks[id];

		job->command = task ? find_in(task_type(task)->commands, name) : NULL;
		if (job->command) {
			job->state = task_state(task);
			return task;
		}
	}
	return NULL;
}

struct referral {
	struct control_call *call;
	char *master;
	bool is_view, is_reload;
};

static void refer(void *context, json_t *answer)
{
	g_autofree struct referral *referral = context;
	const char *error = json_text_at(answer, "error");

	if (*error)
		json_object_update_new(answer, json_pack("{so ss}", "error",
							 json_sprintf("%s. The master is %s", error,
								      referral->master),
							 "master", referral->master));
	else if (referral->is_reload)
		json_object_set_new(answer, "notice",
				    json_sprintf("the master is %s", referral->master));
	else if (referral->is_view)
		json_object_set_new(answer, "notice",
				    json_sprintf("this is a standby's view, which may be old or "
						 "partial. The master is %s",
						 referral->master));
	control_answer(referral->call, answer);
	g_free(referral->master);
}

/* A standby names the master in each refusal, and beside each view of the fabric. */
static struct control_call *with_referral(struct daemon *daemon, const struct job *job)
{
	char *master = daemon->options.observe ? NULL : status_other_master(daemon);
	struct referral referral = { job->call, master,
				     job->state != daemon && job->state != &daemon->exporter,
				     job->command->run == reload_command };

	if (!master)
		return job->call;
	return control_call_new(json_deep_copy(control_arguments(job->call)), refer,
				g_memdup2(&referral, sizeof(referral)));
}

static void refuse_as_standby(struct control_call *call, const char *name)
{
	g_autofree char *text =
		g_strdup_printf("this manager is not the master, and only that takes `%s`", name);

	control_refuse(call, -EAGAIN, text);
}

void commands_dispatch(void *context, const char *name, bool privileged, struct control_call *call)
{
	struct daemon *daemon = context;
	struct job job = { find_in(own_commands, name), &daemon->subnet, NULL, call };
	enum queue_id queue = job.command ? QUEUE_DAEMON : QUEUE_VIEWS;
	struct task *task = NULL;
	bool attached = daemon->attached;

	job.command = job.command ?: find_in(own_views, name);
	if (job.command)
		job.state = daemon;
	else if (attached)
		task = find_command(daemon, name, &job);
	if (job.command && attached)
		call = job.call = with_referral(daemon, &job);

	/* A health check waits behind nothing. */
	if (strcmp(name, "status") == 0)
		control_reply(call, status_gather(daemon));
	else if (!job.command && !attached)
		control_refuse(call, -EAGAIN,
			       "the daemon is waiting for its adapter; see `maism status`");
	else if (!job.command)
		control_fail(call, "this daemon, maism " MAISM_VERSION ", has no command \"%.64s\"",
			     name);
	else if (job.command->changes && !privileged)
		control_fail(call, "only root, the daemon's user and its group may use `%s`", name);
	else if (task && task_type(task)->id == TASK_SWEEP && job.command->changes &&
		 daemon->subnet.role != SM_MASTER)
		refuse_as_standby(call, name);
	else if (job.command->run == leader_command)
		leader_command(&daemon->subnet, NULL, call);
	else if (task && job.command->on_task_thread)
		task_call(task, run_job, g_memdup2(&job, sizeof(job)));
	else
		queue_job(&daemon->queues[queue], g_memdup2(&job, sizeof(job)));
}

void commands_init(struct daemon *daemon)
{
	daemon->viewed_tenants = tenants_new();
	worker_init(&daemon->queues[QUEUE_DAEMON].worker, run_own_queue, daemon);
	worker_init(&daemon->queues[QUEUE_VIEWS].worker, run_queue, &daemon->queues[QUEUE_VIEWS]);
	for (enum queue_id id = 0; id < QUEUE_COUNT; id++)
		pthread_mutex_init(&daemon->queues[id].lock, NULL);
}

int commands_start(struct daemon *daemon, struct error *err)
{
	return worker_start(&daemon->queues[QUEUE_DAEMON].worker, "commands", err) ?:
		       worker_start(&daemon->queues[QUEUE_VIEWS].worker, "views", err);
}

void commands_run(struct daemon *daemon)
{
	run_own_queue(daemon, 0);
	run_queue(&daemon->queues[QUEUE_VIEWS], 0);
}

void commands_destroy(struct daemon *daemon)
{
	for (struct command_queue *queue = daemon->queues; queue < daemon->queues + QUEUE_COUNT;
	     queue++) {
		worker_destroy(&queue->worker);
		run_queue(queue, 0);
		pthread_mutex_destroy(&queue->lock);
	}
	tenants_free(daemon->viewed_tenants);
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
