/* Callers on several threads, while the daemon reloads and then stops under them. */
#include <arpa/inet.h>
#include <crypt.h>
#include <unistd.h>

#include "sm/http/listen.h"
#include "tests/support/managers.h"

enum { CALLERS = 4, CALLS_WANTED = 60 };

struct crowd {
	struct sockaddr_in address;
	atomic_uint done, next;
	atomic_bool stop;
};

static void *serve(void *daemon)
{
	ck_assert_int_eq(daemon_run(daemon, NULL), 0);
	return NULL;
}

/* One call in four does not wait for its answer. */
static void *call(void *context)
{
	struct crowd *crowd = context;

	while (!crowd->stop) {
		unsigned number = ++crowd->next;
		g_autofree char *body = g_strdup_printf(
			"{\"pkey\": \"0x10\", \"hosts_names\": \"node%05u\"}", number);
		g_autofree char *request = g_strdup_printf(
			"%s HTTP/1.0\r\nAuthorization: Basic cm9ib3Q6cGFzcw==\r\nContent-Type: "
			"application/json\r\nContent-Length: %zu\r\n\r\n%s",
			number % 3 ? "POST /ufmRest/resources/pkeys/hosts" :
				     "GET /ufmRest/resources/pkeys?guids_data=true",
			strlen(body), body);
		char answer[sizeof("HTTP/1.1 200")] = "";
		int client = socket(AF_INET, SOCK_STREAM, 0);

		if (!connect(client, (struct sockaddr *)&crowd->address, sizeof(crowd->address)) &&
		    send(client, request, strlen(request), MSG_NOSIGNAL) > 0 && number % 4)
			recv(client, answer, sizeof(answer) - 1, MSG_WAITALL);
		crowd->done += g_str_has_suffix(answer, " 200");
		close(client);
		g_usleep(MILLISECONDS(5));
	}
	return NULL;
}

static char *policy_on_a_free_port(struct sockaddr_in *address)
{
	int probe = http_listen("127.0.0.1:0", 1, NULL);

	ck_assert(
		!getsockname(probe, (struct sockaddr *)address, &(socklen_t){ sizeof(*address) }));
	close(probe);
	return g_strdup_printf("keys: {file: keys}\napi: {listen: '127.0.0.1:%u'}\n",
			       ntohs(address->sin_port));
}

START_TEST(calls_are_served_until_the_daemon_stops)
{
	struct testbed *bed =
		testbed_new("fattree2:4", &(struct sim_options){ .clock = SIM_CLOCK_REAL });
	struct crowd crowd = { 0 };
	g_autofree char *policy = policy_on_a_free_port(&crowd.address);
	g_autofree char *keys =
		g_strdup_printf("api_users: {robot: {role: admin, password_hash: '%s'}}",
				crypt("pass", "$5$rounds=1000$salt$"));
	pthread_t server, callers[CALLERS];

	testbed_write(bed, "keys", keys);

	struct testbed_daemon *master =
		testbed_start(bed, &(struct testbed_options){ .policy = policy, .store = true });

	pthread_create(&server, NULL, serve, master->daemon);
	for (unsigned i = 0; i < CALLERS; i++)
		pthread_create(&callers[i], NULL, call, &crowd);
	for (; crowd.done < CALLS_WANTED; g_usleep(MILLISECONDS(100)))
		json_decref(daemon_call(master->daemon, "reload", NULL, NULL));
	ck_assert_uint_gt(testbed_count_events(master, "tenant_changed", "by robot at 127.0.0.1"),
			  9);
	daemon_stop(master->daemon);
	pthread_join(server, NULL);
	testbed_free(bed);
	crowd.stop = true;
	for (unsigned i = 0; i < CALLERS; i++)
		pthread_join(callers[i], NULL);
}
END_TEST

SUITE("API threads", calls_are_served_until_the_daemon_stops)
