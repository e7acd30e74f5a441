#include "sm/pm/history/chunk.h"

#include <glib.h>
#include <math.h>

#define TOP_MAX (UINT64_C(1) << 62)

static uint32_t code_field(const struct chunk *chunk)
{
	return FIELD(0, 0, 8 * chunk->width);
}

struct chunk chunk_plan(const uint64_t *values, unsigned widest)
{
	struct chunk chunk = { .width = 1 };
	unsigned filled = 0, end = 0;

	for (unsigned slot = 0; slot < CHUNK_SLOTS; slot++) {
		chunk.top = MAX(chunk.top, values[slot]);
		filled += values[slot] != 0;
		end = values[slot] ? slot + 1 : end;
	}
	chunk.top = MIN(chunk.top, TOP_MAX);
	while (chunk.width < widest && chunk.top > field_max(code_field(&chunk)))
		chunk.width++;
	chunk.size = MIN(filled * (CHUNK_OFFSET_SIZE + chunk.width), end * chunk.width);
	chunk.sparse = chunk.size < end * chunk.width;
	return chunk;
}

void chunk_write(const struct chunk *chunk, const uint64_t *values, uint8_t *data)
{
	uint64_t most = field_max(code_field(chunk));
	const uint8_t *end = memset(data, 0, chunk->size) + chunk->size;

	for (unsigned slot = 0; data < end; slot++) {
		uint64_t code = MIN(values[slot], chunk->top);

		if (chunk->sparse && !code)
			continue;
		if (chunk->sparse) {
			field_put(data, FIELD(0, 0, 16), slot);
			data += CHUNK_OFFSET_SIZE;
		}
		if (chunk->top > most)
			code = (uint64_t)(cbrt((double)code / (double)chunk->top) * (double)most +
					  .5);
		field_put(data, code_field(chunk), code);
		data += chunk->width;
	}
}

bool chunk_open(struct chunk *chunk)
{
	if (chunk->width < 1 || chunk->width > CHUNK_EXACT || chunk->top > TOP_MAX ||
	    chunk->size > CHUNK_SIZE_MAX)
		return false;
	double most = (double)field_max(code_field(chunk));

	chunk->count = chunk->size / (chunk->width + chunk->sparse * CHUNK_OFFSET_SIZE);
	chunk->step = chunk->top > field_max(code_field(chunk)) ?
			      (double)chunk->top / (most * most * most) :
			      0;
	return chunk->count <= CHUNK_SLOTS;
}

void chunk_spread(const struct chunk *chunk, float *values)
{
	if (chunk->width == 1 && chunk->step && !chunk->sparse) {
		uint8_t codes[CHUNK_SLOTS] = { 0 };
		float step = (float)chunk->step;

		if (chunk->count)
			memcpy(codes, chunk->data, chunk->count);
		for (unsigned slot = 0; slot < CHUNK_SLOTS; slot++)
			values[slot] =
				step * (float)codes[slot] * (float)codes[slot] * (float)codes[slot];
		return;
	}
	memset(values, 0, CHUNK_SLOTS * sizeof(*values));
	for (unsigned entry = 0; entry < chunk->count; entry++) {
		unsigned slot = chunk->sparse ? chunk_offset(chunk, entry) : entry;

		if (slot < CHUNK_SLOTS)
			values[slot] = (float)(int64_t)chunk_value(chunk, entry);
	}
}
