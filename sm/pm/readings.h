/* readings: what one poll found out about every port. Nothing in it changes once it is published.
 */
#pragma once

#include <jansson.h>

#include "ib/fabric.h"
#include "ib/pma.h"

/* These numbers are stored with an acknowledgement. */
enum finding {
	FINDING_SYMBOL_ERRORS,
	FINDING_LINK_RECOVERIES,
	FINDING_LINK_DOWNS,
	FINDING_RECEIVE_ERRORS,
	FINDING_TRANSMIT_DISCARDS,
	FINDING_INTEGRITY_ERRORS,
	FINDING_BUFFER_OVERRUNS,
	FINDING_CONSTRAINT_ERRORS,
	FINDING_CONGESTION,
	FINDING_NARROW_LINK,
	FINDING_SLOW_LINK,
	FINDING_SILENT,
	FINDING_COUNT
};

/* The findings before this one are each about a rate of errors. */
enum { ERROR_FINDING_COUNT = FINDING_CONGESTION };

/* In rising order of concern. Acknowledged findings do not count. */
enum health { HEALTH_UNKNOWN, HEALTH_GOOD, HEALTH_CONGESTED, HEALTH_SILENT, HEALTH_BAD };

struct port_reading {
	uint64_t totals[COUNTER_COUNT]; /* in the device's units; they never fall */
	uint32_t counters; /* a bit for each enum counter that the port has */
	uint32_t recent_errors; /* in the last hour, or since the port was started afresh */
	float xmit_rate, rcv_rate; /* bytes a second, between its last two answers */
	float load; /* the share of the link's rate that it sent, from 0 to 1 */
	float congestion; /* the share of the time that it waited to send */
	uint16_t findings, acknowledged; /* a bit for each enum finding */
	uint8_t health; /* enum health */
	uint8_t link_quality; /* Omni-Path: from 1 to 5, the best */
	bool polled; /* it was asked in this poll */
	bool answered;
};

struct readings {
	struct shared shared;
	const struct fabric *fabric; /* as it was polled */
	uint64_t number; /* counts polls from 1 */
	uint64_t time; /* when the poll began, since 1970 */
	uint64_t duration, interval; /* how long it took, and since the one before */
	struct port_reading *ports; /* by port of `fabric` */
};

/* All zeros, holding a reference to `fabric`. Release with shared_release(). */
struct readings *readings_new(const struct fabric *fabric);
/*
 * The reading for a port of any version of the fabric, or NULL if there is none. `readings` may be
 * NULL, as it is before the first poll.
 */
const struct port_reading *readings_find(const struct readings *readings,
					 const struct fabric *fabric, port_id port);

/* The sum of its error counters. */
uint64_t reading_errors(const struct port_reading *reading);
/*
 * {"health", "findings": [names], "acknowledged": [names], "load", "congestion",
 * "xmit_bytes_per_second", "rcv_bytes_per_second", "recent_errors", "errors": {name: total}}, with
 * only the errors that are not 0. JSON's null for NULL.
 */
json_t *reading_json(const struct port_reading *reading);

bool counter_is_error(enum counter counter);
/* Lasting names, such as "symbol_errors" and "good". */
const char *finding_name(enum finding finding);
const char *health_name(enum health health);
