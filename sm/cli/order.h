/* order: gives the daemon a command whose result has "text" and "complete", and prints that. */
#pragma once

#include "sm/daemon/client.h"

/* It takes over `arguments`, and returns an exit_status. */
int command_order(const struct client_options *client, const char *command, json_t *arguments);
