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
	int slow = socket_connect(daemon), idle[SERVER_CLIENTS_MAX - 1];

	for (unsigned i = 0; i < 5 * JOURNAL_BURST; i++)
		journal_event(daemon->subnet->journal, SEVERITY_INFO, &"abcde"[i % 5], "%2000u", i);
	ck_assert_int_gt(send(slow, request, strlen(request), 0), 0);
	testbed_run_for(daemon->bed, SECONDS(1));
	assert_answers(daemon, socket_connect(daemon), "{\"command\":\"status\"}\n", "\"role\"");

	for (unsigned i = 0; i < G_N_ELEMENTS(idle); i++)
		idle[i] = socket_connect(daemon);
	assert_answers(daemon, socket_connect(daemon), "", "too many clients");
	for (unsigned i = 0; i < G_N_ELEMENTS(idle); i++)
		close(idle[i]);
	assert_answers(daemon, slow, "", " 999\"}");
	testbed_free(daemon->bed);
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
      a_socket_is_replaced_only_if_it_is_stale, a_guest_may_only_read,
      a_body_follows_its_line_unescaped)
