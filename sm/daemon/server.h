/*
 * server: the control socket. Anybody may connect, and the kernel says who it is.
 *
 * It never blocks. An answer is turned into text by the thread that gives it, so a slow client
 * holds only that text.
 */
#pragma once

#include <ev.h>

#include "ib/base/error.h"
#include "sm/core/control.h"

enum {
	SERVER_CLIENTS_MAX = 64,
	SERVER_GUESTS_MAX = 16, /* of those, clients that may change nothing */
	SERVER_REQUEST_SECONDS = 5,
	SERVER_ANSWER_SECONDS = 60,
};

struct server;

/* Runs on the loop's thread, and sees that the call is ended. */
typedef void server_dispatch(void *context, const char *command, bool privileged,
			     struct control_call *call);

struct server *server_new(struct ev_loop *loop, const char *path, server_dispatch *dispatch,
			  void *context, struct error *err);
/* Every call must have ended. */
void server_free(struct server *server);
