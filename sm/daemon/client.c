#include "sm/daemon/client.h"

#include <errno.h>
#include <glib.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "sm/core/json.h"
#include "sm/daemon/protocol.h"

enum { OPTION_SOCKET = 0x1000, OPTION_JSON };
enum { STATUS_SECONDS = 10 };

const char *client_default_socket(void)
{
	const char *path = getenv("MAISM_SOCKET");

	return path && *path ? path : "/run/maism/maism.sock";
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct client_options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		options->socket = client_default_socket();
		return 0;
	case OPTION_SOCKET:
		options->socket = value;
		return 0;
	case OPTION_JSON:
		options->json = true;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp_option flags[] = {
	{ "socket", OPTION_SOCKET, "PATH", 0,
	  "The daemon's socket (default: $MAISM_SOCKET, or /run/maism/maism.sock)", 0 },
	{ "json", OPTION_JSON, NULL, 0, "Print JSON", 0 },
	{ 0 },
};

const struct argp client_argp = { .options = flags, .parser = parse_option };

static int connect_to(const char *path, int seconds, struct error *err)
{
	const struct timeval patience = { .tv_sec = seconds };
	struct sockaddr_un address;
	int status = protocol_address(path, &address, err);

	if (status)
		return status;
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return error_set(err, -errno, "cannot make a socket: %s", g_strerror(errno));
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return fd;
	status = errno;
	close(fd);
	return error_set(err, -status, "cannot reach the daemon at %s: %s. %s", path,
			 g_strerror(status),
			 status == EACCES ? "Run this as root, or as a member of its group" :
					    "Start `maism run`, or name its socket with --socket");
}

/* A daemon that refuses a request early may have answered and hung up, so a failure is no news. */
static void send_request(int fd, const char *command, json_t *arguments)
{
	json_auto_t *request = json_pack("{ss sO*}", "command", command, "arguments", arguments);
	g_autofree char *line = protocol_line(request);

	for (size_t at = 0, size = strlen(line); at < size;) {
		ssize_t sent = send(fd, line + at, size - at, MSG_NOSIGNAL);

		if (sent < 0 && errno != EINTR)
			return;
		at += MAX(sent, 0);
	}
}

static int receive_more(int fd, GString *text, const char *path, int seconds, struct error *err)
{
	char chunk[1 << 16];
	ssize_t size = recv(fd, chunk, sizeof(chunk), 0);

	if (size < 0 && errno == EAGAIN)
		return error_set(err, -ETIMEDOUT, "the daemon at %s gave no answer in %d s", path,
				 seconds);
	if (size == 0 || (size < 0 && errno != EINTR))
		return error_set(err, -EPIPE, "the daemon at %s hung up; see its log", path);
	g_string_append_len(text, chunk, MAX(size, 0));
	return 0;
}

static json_t *receive_answer(int fd, const char *path, int seconds, struct error *err)
{
	g_autoptr(GString) text = g_string_new(NULL);
	const char *newline;

	for (size_t seen = 0; !(newline = memchr(text->str + seen, '\n', text->len - seen));) {
		seen = text->len;
		if (receive_more(fd, text, path, seconds, err))
			return NULL;
	}
	size_t start = newline + 1 - text->str;
	json_auto_t *answer = json_loadb(text->str, start, 0, NULL);
	const json_t *length = json_object_get(answer, "body_bytes");
	size_t size = json_integer_value(length);

	while (text->len - start < size)
		if (receive_more(fd, text, path, seconds, err))
			return NULL;
	if (length)
		json_object_set_new(json_object_get(answer, "result"), "body",
				    json_stringn_nocheck(text->str + start, size));
	if (*json_text_at(answer, "notice"))
		fprintf(stderr, "maism: %s\n", json_text_at(answer, "notice"));
	return protocol_result(answer, err);
}

json_t *client_call(const struct client_options *options, const char *command, json_t *arguments,
		    struct error *err)
{
	json_auto_t *owned = arguments;
	/* A health check must not hang with a daemon that does. */
	int seconds = protocol_never_waits(command) ? STATUS_SECONDS : PROTOCOL_CALL_SECONDS;
	int fd = connect_to(options->socket, seconds, err);

	if (fd < 0)
		return NULL;
	send_request(fd, command, owned);

	json_t *result = receive_answer(fd, options->socket, seconds, err);

	close(fd);
	return result;
}
