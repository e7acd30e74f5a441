/* socket_client: raw bytes to and from the control socket of a daemon that is stepped. */
#pragma once

#include "tests/support/testbed.h"

/* Returns a descriptor that the daemon has accepted. */
int socket_connect(struct testbed_daemon *daemon);
/* Sends, runs until the daemon hangs up or a minute has passed, and closes. Free with g_free(). */
char *socket_converse(struct testbed_daemon *daemon, int fd, const void *request, size_t size);
