/*
 * protocol: what crosses the control socket. A connection carries one line of JSON each way:
 *
 *   {"command": NAME, "arguments": {...}}      {"result": ANY} or {"error": TEXT}
 *
 * Beside an error, "reason" may give its kind (see control_refuse()), and "master" names that if it
 * is another manager. A "notice" beside a result is for people, and goes to standard error.
 *
 * A result's text under "body" is too long to escape. It follows the line as it is, and the line
 * gives its length as "body_bytes".
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <string.h>
#include <sys/un.h>

#include "ib/base/error.h"

enum { PROTOCOL_REQUEST_MAX = 1 << 16, PROTOCOL_CALL_SECONDS = 120 };

/* A health check is answered at once, whatever else the daemon is doing. */
static inline bool protocol_never_waits(const char *command)
{
	return strcmp(command, "status") == 0;
}

int protocol_address(const char *path, struct sockaddr_un *address, struct error *err);
/* With its newline, and any body. Free with g_free(). */
char *protocol_line(const json_t *message);
/* A new reference to an answer's result, or NULL and its error. */
json_t *protocol_result(const json_t *answer, struct error *err);
