/*
 * server: the control socket. Anybody may connect, and the kernel says who it is.
 *
 * It never blocks. An answer is turned into text by the thread that gives it, so a slow client
 * holds only that text.
 *
 * No connection is turned away. Clients that are slow to ask or to read make room for newer ones,
 * and only a command that would have to wait can be refused. Guests, who may change nothing, are
 * counted apart from the others.
 */
#pragma once

#include <ev.h>

#include "ib/base/error.h"
#include "sm/core/control.h"

enum {
	/* How many may be asking, how many reading, and how many waiting for any one command. */
	SERVER_CLIENTS_MAX = 64,
	SERVER_GUESTS_MAX = 16, /* the same for guests, whose commands all count as one */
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
