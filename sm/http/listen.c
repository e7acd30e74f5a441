#include "sm/http/listen.h"

#include <errno.h>
#include <glib.h>
#include <netdb.h>
#include <unistd.h>

static int listen_on(const char *address, int backlog)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
					.ai_socktype = SOCK_STREAM };
	const char *colon = strrchr(address, ':');
	g_autofree char *host = NULL;
	struct addrinfo *found;
	int listener, on = 1;

	if (!colon)
		return -EINVAL;
	host = g_strstrip(g_strdelimit(g_strndup(address, colon - address), "[]", ' '));
	if (getaddrinfo(host, colon + 1, &hints, &found))
		return -EINVAL;
	listener = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (listener < 0) {
		listener = -errno;
	} else if (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
		   bind(listener, found->ai_addr, found->ai_addrlen) || listen(listener, backlog)) {
		int failure = errno;

		close(listener);
		listener = -failure;
	}
	freeaddrinfo(found);
	return listener;
}

int http_listen(const char *address, int backlog, struct error *err)
{
	int listener = listen_on(address, backlog);

	return listener < 0 ? error_set(err, listener, "%s", g_strerror(-listener)) : listener;
}
