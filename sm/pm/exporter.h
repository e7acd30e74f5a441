/* exporter: serves GET /metrics over HTTP, on a thread of its own. It can change nothing. */
#pragma once

#include "ib/base/error.h"
#include "sm/core/subnet.h"

struct exporter;

/* `address` is numeric, as "192.0.2.1:9315" or "[::1]:9315". NULL if it cannot be had. */
struct exporter *exporter_start(struct subnet *subnet, const char *address, struct error *err);
/* Ends every connection. It accepts NULL. */
void exporter_stop(struct exporter *exporter);
