/* client: asks a running daemon, through its control socket. */
#pragma once

#include <argp.h>
#include <jansson.h>
#include <stdbool.h>

#include "ib/base/error.h"

struct client_options {
	const char *socket;
	bool json;
};

/* An argp child for --socket and --json. Its input is a struct client_options. */
extern const struct argp client_argp;

/* $MAISM_SOCKET, or else /run/maism/maism.sock. */
const char *client_default_socket(void);

/*
 * Sends one command and waits for its result, which the caller releases. It takes over `arguments`,
 * an object or NULL. Returns NULL if the daemon refused or could not be reached.
 */
json_t *client_call(const struct client_options *options, const char *command, json_t *arguments,
		    struct error *err);
