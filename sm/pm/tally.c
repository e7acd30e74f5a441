#include "sm/pm/tally.h"

#include <glib.h>

#include "ib/base/time.h"

void tally_begin_poll(struct tally *tally, bool polled)
{
	tally->owed = UINT8_MAX;
	tally->reading.polled = polled;
	tally->reading.cleared = false;
	tally->reading.lanes = 0;
}

static void take_value(struct tally *tally, enum counter counter, uint64_t value)
{
	struct port_reading *reading = &tally->reading;
	uint64_t *total = &reading->totals[counter];
	uint32_t bit = 1U << counter;

	if (!(reading->counters & bit)) {
		*total = value;
		tally->rated.valid = false;
	} else if (tally->comparable & bit) {
		bool fell = value < tally->last[counter];

		reading->cleared |= fell && !tally->clearing;
		if (__builtin_add_overflow(*total, fell ? value : value - tally->last[counter],
					   total))
			*total = UINT64_MAX;
	}
	if (counter == COUNTER_LINK_DOWNED)
		reading->never_down = !value;
	reading->counters |= bit;
	tally->comparable |= bit;
	tally->last[counter] = value;
}

uint32_t tally_take(struct tally *tally, const struct pma_source *source, uint32_t taken,
		    const uint8_t *data)
{
	bool narrow = false, saturated = false;
	uint32_t select = 0;

	for (unsigned p = 0; p < PMA_PARTS_MAX && source->parts[p].layout; p++) {
		const struct pma_part *part = &source->parts[p];

		for (unsigned f = 0; f < part->layout->count; f++) {
			const struct counter_field *field = &part->layout->fields[f];
			uint64_t value, most = field_max(field->field);

			if (!(taken >> field->counter & 1))
				continue;
			value = field_get(data + part->offset, field->field);
			take_value(tally, field->counter, value);
			/* 64 bits never fill, and other tools count on their not being cleared. */
			if (most == UINT64_MAX)
				continue;
			narrow = true;
			saturated |= value == most;
			if (value >= most - most / 4)
				select |= field->select;
		}
	}
	if (narrow) {
		tally->reading.saturated = saturated;
		tally->clearing = false;
	}
	if (source->link_quality)
		tally->reading.link_quality = field_get(data, source->link_quality);
	return select;
}

static void work_out_rates(struct tally *tally, unsigned data_unit, double capacity)
{
	struct port_reading *reading = &tally->reading;
	double scale = (double)data_unit * SECONDS(1) / (double)(tally->read_at - tally->rated.at);

	reading_set_rates(
		reading, (double)(reading->totals[COUNTER_XMIT_DATA] - tally->rated.xmit) * scale,
		(double)(reading->totals[COUNTER_RCV_DATA] - tally->rated.rcv) * scale,
		(double)(reading->totals[COUNTER_XMIT_WAIT] - tally->rated.wait) * scale, capacity);
}

void tally_end_poll(struct tally *tally, unsigned data_unit, double capacity)
{
	struct port_reading *reading = &tally->reading;

	reading->xmit_rate = reading->rcv_rate = reading->load = reading->congestion = 0;
	if (!reading->polled || tally->owed) {
		reading->misses = reading->polled ? MIN(reading->misses + 1, UINT8_MAX) : 0;
		return;
	}
	reading->misses = 0;
	if (tally->rated.valid && tally->read_at > tally->rated.at)
		work_out_rates(tally, data_unit, capacity);
	tally->rated.valid = true;
	tally->rated.at = tally->read_at;
	tally->rated.xmit = reading->totals[COUNTER_XMIT_DATA];
	tally->rated.rcv = reading->totals[COUNTER_RCV_DATA];
	tally->rated.wait = reading->totals[COUNTER_XMIT_WAIT];
}
