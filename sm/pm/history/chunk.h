/*
 * chunk: one counter's rises on some hundred ports, packed into one row of history.db.
 *
 * Each value has `width` bytes. If the highest, `top`, fits those, all are exact. Otherwise a value
 * is top * (code / the highest code)^3: with one byte, within 0.6% of `top`, and far closer for
 * small values. A sparse chunk lists only what is not 0, each after two bytes of offset.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "ib/wire.h"

enum {
	CHUNK_SLOTS = 992, /* so that four rows of one byte each fill a page */
	CHUNK_EXACT = 8,
	CHUNK_OFFSET_SIZE = 2,
	CHUNK_SIZE_MAX = CHUNK_SLOTS * CHUNK_EXACT,
};

struct chunk {
	uint64_t top; /* 0 if all are */
	unsigned width;
	bool sparse;
	size_t size;
	/* For reading. */
	const uint8_t *data;
	unsigned count;
	double step; /* 0 if it is exact */
};

static inline unsigned chunks_for(unsigned slot_count)
{
	return (slot_count + CHUNK_SLOTS - 1) / CHUNK_SLOTS;
}

/* The smallest form of CHUNK_SLOTS values, each of at most `widest` bytes and below 2^63. */
struct chunk chunk_plan(const uint64_t *values, unsigned widest);
void chunk_write(const struct chunk *chunk, const uint64_t *values, uint8_t *data);

/* Takes the first four members and `data` as they were stored. False if they cannot be. */
bool chunk_open(struct chunk *chunk);

/* All CHUNK_SLOTS values, roughly, and far faster than one by one. */
void chunk_spread(const struct chunk *chunk, float *values);

/* An entry's place among the slots. In a sparse chunk that may be beyond them. */
static inline unsigned chunk_offset(const struct chunk *chunk, unsigned entry)
{
	return field_get(chunk->data + entry * (CHUNK_OFFSET_SIZE + chunk->width), FIELD(0, 0, 16));
}

static inline uint64_t chunk_value(const struct chunk *chunk, unsigned entry)
{
	const uint8_t *bytes = chunk->data + entry * chunk->width +
			       chunk->sparse * (entry + 1) * CHUNK_OFFSET_SIZE;
	int64_t code = chunk->width == 1 ?
			       *bytes :
			       field_get(bytes, FIELD(0, 0, 8 * chunk->width)) & INT64_MAX;

	return chunk->step ? (int64_t)(chunk->step * code * code * code + .5) : code;
}
