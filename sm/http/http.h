/*
 * http: a small HTTP server on a thread of its own. It knows nothing of the subnet: its user gives
 * the routes, which answer GET and HEAD.
 *
 * A body is made a piece at a time, as the client reads, so its size costs no memory. Connections
 * are few and idle ones are closed, which bounds what the routes hold for them.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "ib/base/error.h"

/* Its functions run on the server's thread. */
struct http_route {
	const char *path, *content_type;
	void *(*open)(void *context);
	/* Appends about `size` bytes of the body that open() began. False with the last. */
	bool (*write)(void *context, void *body, GString *text, size_t size);
	void (*close)(void *body);
};

struct http_server;

/*
 * `address` is numeric, as "192.0.2.1:9315" or "[::1]:9315". `routes` ends with an empty one. NULL
 * if it cannot start; `err` then has only the cause.
 */
struct http_server *http_start(const char *address, const struct http_route *routes, void *context,
			       struct error *err);
/* Ends every connection. It accepts NULL. */
void http_stop(struct http_server *server);
