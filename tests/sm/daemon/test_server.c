#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "sm/core/journal.h"
#include "sm/daemon/protocol.h"
#include "sm/daemon/server.h"
#include "sm/daemon/state.h"
#include "tests/support/socket_client.h"
#include "tests/support/suite.h"

static struct testbed_daemon *start_listening(void)
{
	return testbed_start(testbed_new("fattree2:4", NULL),
			     &(struct testbed_options){ .socket = true });
}

static void assert_answers(struct testbed_daemon *daemon, int fd, const char *request,
			   const char *part)
{
	g_autofree char *answer = socket_converse(daemon, fd, request, strlen(request));

	ck_assert_msg(strstr(answer, part), "\"%.200s\" does not hold \"%s\"", answer, part);
}

START_TEST(bad_requests_are_told_what_is_wrong)
{
	struct testbed_daemon *daemon = start_listening();
	g_autofree char *huge = g_strnfill(PROTOCOL_REQUEST_MAX + 1, ' ');
	g_autofree char *deep = g_strnfill(PROTOCOL_REQUEST_MAX, '[');
	const char *cases[][2] = {
		{ "{\"command\":\"status\"}\r\n", "{\"result\":{" },
		{ "{\"command\":\"status\"}", "{\"result\":{" },
		{ "status\n", "not one line of JSON" },
		{ "\xff\xfe\n", "not one line of JSON" },
		{ "{\"command\":\"status\",\"command\":\"reload\"}\n", "duplicate" },
		{ "[]\n", "a request is" },
		{ "{\"command\":\"events\",\"arguments\":3}\n", "a request is" },
		{ "{\"command\":\"stauts\"}\n", "has no command \\\"stauts\\\"" },
		{ huge, "at most 65536 bytes" },
		{ deep, "depth" },
	};

	for (unsigned i = 0; i < G_N_ELEMENTS(cases); i++)
		assert_answers(daemon, socket_connect(daemon), cases[i][0], cases[i][1]);
	testbed_free(daemon->bed);
}
END_TEST

START_TEST(a_client_that_does_not_read_delays_nobody)
{
	struct testbed_daemon *daemon = start_listening();
	const char *request = "{\"command\":\"events\"}\n";
	int slow = socket_connect(daemon), idle[SERVER_CLIENTS_MAX + 1];

	for (unsigned i = 0; i < 5 * JOURNAL_BURST; i++)
		journal_event(daemon->subnet->journal, SEVERITY_INFO, &"abcde"[i % 5], "%2000u", i);
	ck_assert_int_gt(send(slow, request, strlen(request), 0), 0);
	testbed_run_for(daemon->bed, SECONDS(1));
	assert_answers(daemon, socket_connect(daemon), "{\"command\":\"status\"}\n", "\"role\"");

	for (unsigned i = 0; i < G_N_ELEMENTS(idle); i++)
		idle[i] = socket_connect(daemon);
	assert_answers(daemon, socket_connect(daemon), "{\"command\":\"status\"}\n", "\"role\"");
	assert_answers(daemon, idle[0], "", "too many clients");
	for (unsigned i = 1; i < G_N_ELEMENTS(idle); i++)
		close(idle[i]);
	assert_answers(daemon, slow, "", " 999\"}");
	testbed_free(daemon->bed);
}
END_TEST

/* A server by itself. It answers "long" at length, "wait" never, and the rest at once. */
struct desk {
	struct ev_loop *loop;
	struct sockaddr_un address;
	GPtrArray *waiting;
};

static void serve(void *context, const char *command, G_GNUC_UNUSED bool privileged,
		  struct control_call *call)
{
	struct desk *desk = context;
	g_autofree char *text = g_strnfill(strcmp(command, "long") ? 1 : 1 << 19, 'x');

	if (strcmp(command, "wait") == 0)
		g_ptr_array_add(desk->waiting, call);
	else
		control_reply(call, json_string(text));
}

/* Sends the command, unless it is NULL, and lets the server do all that it can. */
static int walk_in(struct desk *desk, const char *command)
{
	g_autofree char *request = g_strdup_printf("{\"command\":\"%s\"}\n", command ?: "");
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);

	ck_assert_int_eq(connect(fd, (struct sockaddr *)&desk->address, sizeof(desk->address)), 0);
	ck_assert(!command || send(fd, request, strlen(request), MSG_NOSIGNAL) > 0);
	for (unsigned turn = 0; turn < 4; turn++)
		ev_run(desk->loop, EVRUN_NOWAIT);
	return fd;
}

static void assert_told(struct desk *desk, const char *command, const char *part)
{
	int fd = walk_in(desk, command);
	char answer[128] = "";

	recv(fd, answer, sizeof(answer) - 1, 0);
	ck_assert_contains(answer, part);
	close(fd);
}

START_TEST(idle_slow_and_waiting_clients_lock_nobody_out)
{
	struct testbed *bed = testbed_new("fattree2:4", NULL);
	g_autofree char *path = g_build_filename(bed->directory, "desk.sock", NULL);
	struct desk desk = { ev_loop_new(0), .waiting = g_ptr_array_new() };
	struct server *server = server_new(desk.loop, path, serve, &desk, NULL);
	const char *habits[] = { NULL, "long", "wait" };
	struct pollfd crowd[3 * (SERVER_CLIENTS_MAX + 5)];

	protocol_address(path, &desk.address, NULL);
	for (unsigned i = 0; i < G_N_ELEMENTS(crowd); i++)
		crowd[i] = (struct pollfd){ .fd = walk_in(&desk, habits[i % 3]) };
	/* Of each habit, those beyond the limit have been hung up on. */
	ck_assert_int_eq(poll(crowd, G_N_ELEMENTS(crowd), 0), 3 * 5 + 1);
	assert_told(&desk, "status", "result");
	assert_told(&desk, "drain", "result");
	assert_told(&desk, "wait", "too many clients are waiting");
	ck_assert_uint_eq(desk.waiting->len, SERVER_CLIENTS_MAX);

	for (unsigned i = 0; i < G_N_ELEMENTS(crowd); i++)
		close(crowd[i].fd);
	for (unsigned i = 0; i < desk.waiting->len; i++)
		control_reply(desk.waiting->pdata[i], json_null());
	g_ptr_array_unref(desk.waiting);
	server_free(server);
	ev_loop_destroy(desk.loop);
	testbed_free(bed);
}
END_TEST

START_TEST(a_socket_is_replaced_only_if_it_is_stale)
{
	struct testbed_daemon *daemon = start_listening();
	struct testbed *bed = daemon->bed;
	struct testbed_options options = { .socket = true };
	int stale = socket(AF_UNIX, SOCK_STREAM, 0);
	struct sockaddr_un address;
	struct error err;

	ck_assert_ptr_null(testbed_try_start(bed, &options, &err));
	ck_assert_contains(err.text, "another daemon listens");
	assert_answers(daemon, socket_connect(daemon), "{\"command\":\"status\"}\n", "\"role\"");
	protocol_address(daemon->socket_path, &address, NULL);
	testbed_kill(daemon);

	ck_assert_int_eq(bind(stale, (struct sockaddr *)&address, sizeof(address)), 0);
	close(stale);
	testbed_kill(testbed_start(bed, &options));

	testbed_write(bed, "host0.sock", "precious");
	ck_assert_ptr_null(testbed_try_start(bed, &options, &err));
	ck_assert_contains(err.text, "is no socket");
	ck_assert_int_eq(access(address.sun_path, F_OK), 0);
	testbed_free(bed);
}
END_TEST

static void keep_answer(void *place, json_t *answer)
{
	*(json_t **)place = answer;
}

START_TEST(a_guest_may_only_read)
{
	struct testbed_daemon *daemon = start_listening();
	const char *commands[] = { "status", "events", "reload", "handover" };

	for (unsigned i = 0; i < G_N_ELEMENTS(commands); i++) {
		json_auto_t *answer = NULL;
		struct error err = { "" };

		commands_dispatch(daemon->daemon, commands[i], false,
				  control_call_new(NULL, keep_answer, &answer));
		ck_assert(testbed_run_until(daemon->bed, answer, SECONDS(1)));
		json_decref(protocol_result(answer, &err));
		ck_assert_int_eq(strstr(err.text, "only root") != NULL, i >= 2);
	}
	testbed_free(daemon->bed);
}
END_TEST

START_TEST(a_body_follows_its_line_unescaped)
{
	json_auto_t *answer = json_pack("{s{ss si}}", "result", "body", "a=\"b\"\n", "next", 7);
	g_autofree char *text = protocol_line(answer);

	ck_assert_str_eq(text, "{\"result\":{\"next\":7},\"body_bytes\":6}\na=\"b\"\n");
}
END_TEST

SUITE("server", bad_requests_are_told_what_is_wrong, a_client_that_does_not_read_delays_nobody,
      idle_slow_and_waiting_clients_lock_nobody_out, a_socket_is_replaced_only_if_it_is_stale,
      a_guest_may_only_read, a_body_follows_its_line_unescaped)
