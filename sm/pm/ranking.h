/* ranking: the cables that an operator should look at first. */
#pragma once

#include "sm/core/control.h"
#include "sm/core/readings.h"
#include "sm/core/subnet.h"

enum { RANKING_MAX = 1000 };

/*
 * The result of "top": {"time", "interval", "ports", "unanswered_ports",
 * "findings", "bytes_per_second", "busiest", "sickest"}. The last two list cables, with a "reading"
 * at each end and the worse end first. `wanted` goes by port; NULL is all.
 */
json_t *ranking_json(const struct readings *readings, const bool *wanted, unsigned count);
/* Ends that command with the latest poll, of only the paths of its "hosts" if it has any. */
void ranking_answer(struct subnet *subnet, struct control_call *call, unsigned count);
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
