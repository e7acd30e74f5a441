/* exporter: all of a daemon's metrics, over HTTP and the control socket. It changes nothing. */
#pragma once

#include "sm/core/control.h"
#include "sm/core/subnet.h"

/* Starts as zeros. */
struct exporter {
	struct http_server *server;
	char *address; /* that it serves, or should */
	uint64_t listen_at;
	struct scrape *paged; /* between two pages of `maism metrics` */
};

/* Follows the policy's metrics.listen. Call it every second or so, while the tasks exist. */
void exporter_step(struct exporter *exporter, struct subnet *subnet, uint64_t now);
/* Before the tasks are freed, since its thread calls on them. */
void exporter_stop(struct exporter *exporter);

/*
 * "metrics": {"body", "next"}. While "next" is not null, ask again with it as "from". Its state is
 * the exporter, and its calls must not overlap.
 */
extern const struct control_command exporter_commands[];
