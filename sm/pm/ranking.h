/* ranking: the cables that an operator should look at first. */
#pragma once

#include "sm/core/control.h"
#include "sm/core/subnet.h"
#include "sm/pm/readings.h"

enum { RANKING_MAX = 1000 };

/*
 * The command "top", which takes "count": {"time", "interval", "ports", "unanswered_ports",
 * "findings", "bytes_per_second", "busiest", "sickest"}. The last two list cables, with a "reading"
 * at each end and the worse end first.
 */
void ranking_command(struct subnet *subnet, void *state, struct control_call *call);
/* The command "findings": [{"from", "to", "rate", "open": [names], "acknowledged": [names]}]. */
void findings_command(struct subnet *subnet, void *state, struct control_call *call);
/* One element of that list. */
json_t *port_findings_json(const struct readings *readings, port_id port);

struct readings_summary {
	unsigned ports, unanswered, saturated, findings; /* findings that are not acknowledged */
	double bytes_per_second; /* sent by hosts */
};

/* All zeros for NULL. */
struct readings_summary readings_summarize(const struct readings *readings);

/* For an operator who asks while subnet->counters is empty. */
const char *why_no_readings(struct subnet *subnet);
