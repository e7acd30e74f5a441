/* readings: what one poll found out about every port. Nothing in it changes once it is published.
 */
#pragma once

#include <jansson.h>

#include "ib/names.h"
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
	FINDING_LINK_QUALITY,
	FINDING_COUNT
};

/* The findings before this one are each about a rate of errors. */
enum { ERROR_FINDING_COUNT = FINDING_CONGESTION };

/* Those that another cable would mend. */
enum {
	CABLE_FINDINGS = 1 << FINDING_SYMBOL_ERRORS | 1 << FINDING_LINK_RECOVERIES |
			 1 << FINDING_LINK_DOWNS | 1 << FINDING_RECEIVE_ERRORS |
			 1 << FINDING_INTEGRITY_ERRORS | 1 << FINDING_BUFFER_OVERRUNS |
			 1 << FINDING_NARROW_LINK | 1 << FINDING_SLOW_LINK |
			 1 << FINDING_LINK_QUALITY
};

/* Omni-Path counts each VL apart. A lane is VL15, or else a data VL. History stores these numbers.
 */
enum { LANE_MANAGEMENT, LANE_OF_VL0, LANE_ROOM = LANE_OF_VL0 + 8, LANE_COUNTER_COUNT = 14 };

/* In the order of the wire. */
extern const enum counter lane_counters[LANE_COUNTER_COUNT];

/* In rising order of concern. Acknowledged findings do not count. */
enum health { HEALTH_UNKNOWN, HEALTH_GOOD, HEALTH_CONGESTED, HEALTH_SILENT, HEALTH_BAD };

struct port_reading {
	uint64_t totals[COUNTER_COUNT]; /* in the device's units; they never fall */
	/* Its latest run of errors lies between these times, since 1970. A quiet minute ends a run.
	 */
	uint64_t erring_since, erred_at;
	uint32_t counters; /* a bit for each enum counter that the port has */
	uint32_t recent_errors; /* in the last hour, or since the port was started afresh */
	float xmit_rate, rcv_rate; /* bytes a second, between its last two answers */
	float load; /* the share of the link's rate that it sent, from 0 to 1 */
	float congestion; /* the share of the time that it waited to send */
	float strain; /* this poll's errors of the cable, as a share of their hourly thresholds */
	uint16_t lanes; /* a bit for each lane that has been read */
	uint16_t findings, acknowledged; /* a bit for each enum finding */
	uint8_t health; /* enum health */
	uint8_t link_quality; /* Omni-Path: from 1 to 5, the best */
	uint8_t misses; /* polls in a row that it has not answered */
	bool polled; /* it was due in this poll */
	bool saturated; /* a counter sticks at its maximum, and so is blind */
	bool cleared; /* a counter fell in this poll, and not by our doing */
	bool suspect; /* its cable has drained itself, or is on trial */
	bool never_down; /* the device's own count of link losses is 0 */
};

struct readings {
	struct shared shared;
	const struct fabric *fabric; /* as it was polled */
	uint64_t number; /* counts polls from 1 */
	uint64_t time; /* when the poll began, since 1970 */
	uint64_t clock; /* the same moment on the back end's clock */
	uint64_t duration, interval; /* how long it took, and since the one before (or 0) */
	struct port_reading *ports; /* by port of `fabric` */
	unsigned lane_count;
	uint64_t *lanes; /* see readings_lane() */
	const struct modules *modules; /* as they were known then, or NULL */
};

/* All zeros, holding a reference to `fabric`. Release with shared_release(). */
struct readings *readings_new(const struct fabric *fabric);
struct readings *readings_copy(const struct readings *readings);
/*
 * The reading for a port of any version of the fabric, or NULL if there is none. `readings` may be
 * NULL, as it is before the first poll.
 */
const struct port_reading *readings_find(const struct readings *readings,
					 const struct fabric *fabric, port_id port);

/* Carries over the runs of errors, and the lanes of ports that were silent. `before` may be NULL.
 */
void readings_follow(const struct readings *before, struct readings *after,
		     uint32_t routine_errors);
/* ". Its serial number is X", or nothing if that is unknown. */
struct name readings_serial_in_words(const struct readings *readings, port_id port);

/* Makes room for so many lanes at each port. */
void readings_make_lanes(struct readings *readings, unsigned lane_count);

/* LANE_COUNTER_COUNT values, as the device shows them. */
static inline uint64_t *readings_lane(const struct readings *readings, port_id port, unsigned lane)
{
	return readings->lanes + ((size_t)port * readings->lane_count + lane) * LANE_COUNTER_COUNT;
}

/* How far each of those rose at a port of `after`. All zeros unless both have read the lane. */
void readings_lane_rises(const struct readings *before, const struct readings *after, port_id port,
			 unsigned lane, uint64_t *rises);

/* All in bytes a second, of which `waited` could have been sent meanwhile. `capacity` may be 0. */
void reading_set_rates(struct port_reading *reading, double sent, double received, double waited,
		       double capacity);

/* How far a counter rose. It is 0 if `before` is NULL or had not read it. */
static inline uint64_t reading_rise(const struct port_reading *before,
				    const struct port_reading *after, enum counter counter)
{
	return before && before->counters >> counter & 1 &&
			       after->totals[counter] > before->totals[counter] ?
		       after->totals[counter] - before->totals[counter] :
		       0;
}

/*
 * {"health", "findings": [names], "acknowledged": [names], "load", "congestion",
 * "xmit_bytes_per_second", "rcv_bytes_per_second", "recent_errors", "errors": {name: total}}, with
 * only the errors that are not 0. JSON's null for NULL.
 */
json_t *reading_json(const struct port_reading *reading);

/* {name: count} for the errors that are not 0, of counts by enum counter. */
json_t *errors_json(const uint64_t *counts);

bool counter_is_error(enum counter counter);
/* Lasting names, such as "symbol_errors" and "good". */
const char *finding_name(enum finding finding);
const char *health_name(enum health health);
bool finding_parse(const char *name, enum finding *finding);
/* The names of those in a mask, as an array. */
json_t *findings_json(unsigned findings);
