/* Two daemons with all their threads, on a real clock, asked questions while things happen. */
#include "sm/core/json.h"
#include "sm/daemon/client.h"
#include "tests/support/managers.h"

static void *serve(void *argument)
{
	struct testbed_daemon *daemon = argument;
	struct error err;

	if (daemon_run(daemon->daemon, &err))
		g_error("%s", err.text);
	return NULL;
}

static struct testbed_daemon *start(struct testbed *bed, node_id host, unsigned priority,
				    pthread_t *thread)
{
	struct testbed_options options = { .host = host,
					   .priority = priority,
					   .policy = "pm: {interval: 1s}\nsweep: {interval: 1s}\n",
					   .store = true,
					   .socket = true };
	struct testbed_daemon *daemon = testbed_start(bed, &options);

	ck_assert_int_eq(pthread_create(thread, NULL, serve, daemon), 0);
	return daemon;
}

/* Every round uses each thread that serves commands. */
static void await_status(struct testbed_daemon *daemon, const char *part)
{
	const char *commands[] = { "events", "reload",	  "metrics", "topology",
				   "top",    "inventory", "status" };
	struct client_options client = { .socket = daemon->socket_path };
	int64_t deadline = g_get_monotonic_time() + SECONDS(60);

	for (;; g_usleep(MILLISECONDS(50))) {
		for (unsigned i = 0; i < G_N_ELEMENTS(commands); i++)
			json_decref(client_call(&client, commands[i], NULL, NULL));

		json_auto_t *status = daemon_call(daemon->daemon, "status", NULL, NULL);
		g_autofree char *text = json_dumps(status, JSON_COMPACT);

		if (strstr(text, part) && json_is_true(json_object_get(status, "healthy")))
			return;
		ck_assert_msg(g_get_monotonic_time() < deadline, "no %s in %.3000s", part, text);
	}
}

static void stop(struct testbed_daemon *daemon, pthread_t thread)
{
	daemon_stop(daemon->daemon);
	pthread_join(thread, NULL);
	testbed_kill(daemon);
}

START_TEST(a_pair_of_daemons_runs_hands_over_and_stops)
{
	for_each_dialect(dialect) {
		struct sim_options options = { .dialect = dialect,
					       .clock = SIM_CLOCK_REAL,
					       .ipoib = true };
		struct testbed *bed = testbed_new("fattree2:4", &options);
		pthread_t threads[2];
		struct testbed_daemon *first = start(bed, FIRST_HOST, 9, &threads[0]);

		await_status(first, "\"role\":\"master\"");

		struct testbed_daemon *second = start(bed, LAST_HOST, 4, &threads[1]);
		struct error err;

		await_status(first, "\"standbys\":1");
		sim_cut(bed->sim, testbed_port(bed, "leaf1[3]"));
		await_status(first, "\"cables\":15");

		json_auto_t *successor = NULL;

		/* The cut may lie on the way to the standby, which is then out of touch for a
		 * moment. */
		for (unsigned tries = 0;
		     tries < 200 &&
		     !(successor = daemon_call(first->daemon, "handover", NULL, &err));
		     tries++)
			g_usleep(MILLISECONDS(50));

		ck_assert_msg(successor, "%s", err.text);
		await_status(second, "\"standbys\":1");
		stop(second, threads[1]);
		await_status(first, "\"role\":\"master\"");
		ck_assert_msg(!testbed_check_fabric(bed, &err), "%s", err.text);
		stop(first, threads[0]);
		testbed_free(bed);
	}
}
END_TEST

SUITE("daemon threads", a_pair_of_daemons_runs_hands_over_and_stops)
