/* listen: the socket of either server. */
#pragma once

#include "ib/base/error.h"

/* `address` is numeric, as "192.0.2.1:9315" or "[::1]:9315". Returns it, or a negative errno. */
int http_listen(const char *address, int backlog, struct error *err);
