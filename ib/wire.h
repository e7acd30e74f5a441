/*
 * wire: big-endian fields of any width at any bit offset.
 *
 * A field is one integer constant, so layouts are plain enums that tables can hold. With a constant
 * field the accessors compile to a load and a shift.
 */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

/* Bit 0 is the most significant bit of `byte`. `bit` + `bits` is at most 64. */
#define FIELD(byte, bit, bits) (((byte)*8 + (bit)) << 8 | (bits))

static inline unsigned field_offset(uint32_t field)
{
	return field >> 8;
}

static inline unsigned field_bits(uint32_t field)
{
	return field & 0xff;
}

static inline uint64_t field_max(uint32_t field)
{
	return UINT64_MAX >> (64 - field_bits(field));
}

static inline uint64_t field_get(const void *data, uint32_t field)
{
	unsigned end = field_offset(field) % 8 + field_bits(field);
	uint64_t word = 0;

	memcpy(&word, (const uint8_t *)data + field_offset(field) / 8, (end + 7) / 8);
	return be64toh(word) >> (64 - end) & field_max(field);
}

static inline void field_put(void *data, uint32_t field, uint64_t value)
{
	unsigned end = field_offset(field) % 8 + field_bits(field);
	uint8_t *first = (uint8_t *)data + field_offset(field) / 8;
	uint64_t mask = field_max(field) << (64 - end), word = 0;

	memcpy(&word, first, (end + 7) / 8);
	word = htobe64((be64toh(word) & ~mask) | (value << (64 - end) & mask));
	memcpy(first, &word, (end + 7) / 8);
}

/* The same field in element `index` of an array of such fields. */
static inline uint32_t field_at(uint32_t first, unsigned index)
{
	return first + (index * field_bits(first) << 8);
}
