/*
 * calls: an HTTP or HTTPS server for requests that have a body, and are answered later and from any
 * thread. One thread of its own moves all bytes, and never waits for a client or for its user.
 *
 * No newcomer is turned away for slow clients: beyond the limit, the one that has done least makes
 * room. A body is kept only once the request has been admitted on its headers.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "ib/base/error.h"

enum {
	CALLS_CONNECTIONS_MAX = 256,
	CALLS_HEAD_MAX = 1 << 17, /* the request's line and its headers */
	CALLS_BODY_MAX = 1 << 20,
	CALLS_ANSWERS_MAX = 1 << 28, /* bytes that wait for clients to read them */
	CALLS_REQUEST_SECONDS = 10,
	CALLS_ANSWER_SECONDS = 60, /* to read one, and then to begin the next request */
};

/* All of it is untrusted. A header that is missing is NULL. */
struct http_request {
	char *method, *target; /* the path and the query, still escaped */
	char *authorization, *content_type, *host, *origin, *fetch_site;
	char client[64]; /* its address */
	GString *body;
	void *admission; /* the user's; freed with g_free() */
};

/* Both run on the server's thread, and must not wait. */
struct call_handler {
	/* Sees that call_admit() or call_answer() follows. */
	void (*screen)(void *context, struct http_request *request);
	/* Sees that call_answer() follows. */
	void (*serve)(void *context, struct http_request *request);
	void *context;
};

/* From any thread, even once the server has stopped. Do not touch the request afterwards. */
void call_admit(struct http_request *request);
/* Takes over `body`, from malloc(). `header` is NULL, or one more as "Name: value". */
void call_answer(struct http_request *request, unsigned status, const char *content_type,
		 char *body, const char *header);

/* The two are PEM text, or NULL for plain HTTP. If it cannot start, `err` has only the cause. */
struct call_server *calls_start(const char *address, const char *certificate,
				const char *private_key, const struct call_handler *handler,
				struct error *err);
/* Closes the connections that have run out of time. Call it every second or so. */
void calls_tend(struct call_server *server);
/* Gives up the address. The calls that are under way go on. */
void calls_retire(struct call_server *server);
bool calls_are_over(struct call_server *server);
/* Ends every connection. It accepts NULL. */
void calls_stop(struct call_server *server);
