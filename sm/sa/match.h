/* match: whether a record is one that a query asks for, and what a selector makes of a value. */
#pragma once

#include "sm/sa/record.h"

struct sa_pattern {
	const uint8_t *record;
	uint64_t components;
	bool capability_subset; /* a record may have more capabilities than those asked for */
};

/* Compares one field, whatever the pattern's components say. */
bool sa_field_matches(const struct sa_field *field, const struct sa_pattern *pattern,
		      const uint8_t *record);
/* The first field that is not as the pattern asks, or NULL. */
const struct sa_field *sa_mismatch(const struct sa_layout *layout, const struct sa_pattern *pattern,
				   const uint8_t *record);

static inline bool sa_matches(const struct sa_layout *layout, const struct sa_pattern *pattern,
			      const uint8_t *record)
{
	return !sa_mismatch(layout, pattern, record);
}

/*
 * `code` is the most that can be had of an MTU, a rate or a lifetime. Lowers it until it meets the
 * selector before `field` in `asked`; false if nothing does.
 */
bool sa_select(enum sa_kind kind, const uint8_t *asked, uint32_t field, uint8_t *code);
/* Writes a value, with the selector that says "exactly". */
static inline void sa_put_exactly(uint8_t *record, uint32_t field, uint8_t code)
{
	record[field_offset(field) / 8] =
		umad_sa_set_rate_mtu_or_life(UMAD_SA_SELECTOR_EXACTLY, code);
}
