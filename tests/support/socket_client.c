#include "tests/support/socket_client.h"

#include <sys/socket.h>
#include <unistd.h>

#include "sm/daemon/protocol.h"

int socket_connect(struct testbed_daemon *daemon)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
	struct sockaddr_un address;

	if (protocol_address(daemon->socket_path, &address, NULL) ||
	    connect(fd, (struct sockaddr *)&address, sizeof(address)))
		g_error("cannot connect to %s", daemon->socket_path);
	daemon_step(daemon->daemon);
	return fd;
}

char *socket_converse(struct testbed_daemon *daemon, int fd, const void *request, size_t size)
{
	uint64_t limit = sim_now(daemon->bed->sim) + SECONDS(60);
	GString *answer = g_string_new(NULL);
	char chunk[1 << 16];
	ssize_t got;

	send(fd, request, size, MSG_NOSIGNAL);
	shutdown(fd, SHUT_WR);
	do {
		got = recv(fd, chunk, sizeof(chunk), 0);
		g_string_append_len(answer, chunk, MAX(got, 0));
	} while (got > 0 || (got < 0 && errno == EAGAIN && testbed_step(daemon->bed, limit)));
	close(fd);
	return g_string_free(answer, FALSE);
}
