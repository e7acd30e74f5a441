/*
 * tally: one port's totals, from counters that saturate, and that reboots and other tools clear.
 *
 * A total starts at what the device shows, and then adds each rise. A fall means a clear, so all
 * that the device then shows is new. Our own clears are no different: the port is read again after
 * one, so it does not matter whether the clear was acknowledged, or even obeyed.
 */
#pragma once

#include "sm/core/readings.h"
#include "sm/pm/dialect.h"

struct tally {
	struct port_reading reading;
	uint64_t last[COUNTER_COUNT]; /* as the device showed them */
	uint32_t comparable; /* the counters whose next value can be held against `last` */
	uint8_t owed; /* a bit for each source that has not answered in this poll */
	bool clearing; /* we sent a clear, and have not read the port since */
	bool lacks_lanes; /* it refused to be asked for them */
	uint64_t read_at;
	struct {
		uint64_t at, xmit, rcv, wait;
		bool valid;
	} rated; /* what the next rates are measured from */
};

void tally_begin_poll(struct tally *tally, bool polled);
/*
 * Takes the counters in `taken` from a source's attribute. Returns the bits that would clear those
 * that are about to saturate.
 */
uint32_t tally_take(struct tally *tally, const struct pma_source *source, uint32_t taken,
		    const uint8_t *data);
/* Works out the rates. `capacity` is in bytes a second, and may be 0. */
void tally_end_poll(struct tally *tally, unsigned data_unit, double capacity);
