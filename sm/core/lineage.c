#include "sm/core/lineage.h"

#include <glib.h>

#include "ib/wire.h"

enum { MARK_NUMBER = FIELD(0, 0, 32), MARK_WRITER = FIELD(4, 0, 32) };

static bool has_writer(const struct lineage *lineage, const uint8_t *mark)
{
	for (unsigned at = 0; at < lineage->size; at += LINEAGE_MARK)
		if (field_get(lineage->marks + at, MARK_WRITER) == field_get(mark, MARK_WRITER))
			return true;
	return false;
}

static void append(struct lineage *lineage, const uint8_t *mark)
{
	if (lineage->size == LINEAGE_MAX || has_writer(lineage, mark))
		return;
	memcpy(lineage->marks + lineage->size, mark, LINEAGE_MARK);
	lineage->size += LINEAGE_MARK;
}

bool lineage_read(struct lineage *lineage, const void *bytes, size_t size)
{
	const uint8_t *marks = bytes;

	*lineage = (struct lineage){ 0 };
	for (size_t at = 0; at + LINEAGE_MARK <= size; at += LINEAGE_MARK)
		if (!at || memcmp(marks + at - LINEAGE_MARK, marks + at, LINEAGE_MARK) > 0)
			append(lineage, marks + at);
	return lineage->size == size;
}

uint32_t lineage_length(const struct lineage *lineage)
{
	return lineage->size ? field_get(lineage->marks, MARK_NUMBER) : 0;
}

struct lineage lineage_extend(const struct lineage *lineage, uint32_t writer, uint32_t floor)
{
	struct lineage change = { .size = LINEAGE_MARK };
	uint32_t last = MAX(lineage_length(lineage), floor);

	field_put(change.marks, MARK_NUMBER, MIN(last, UINT32_MAX - 1) + 1);
	field_put(change.marks, MARK_WRITER, writer);
	return lineage_join(&change, lineage);
}

struct lineage lineage_join(const struct lineage *a, const struct lineage *b)
{
	struct lineage joined = { 0 };

	for (unsigned i = 0, j = 0; i < a->size || j < b->size;) {
		bool from_a = j == b->size ||
			      (i < a->size && memcmp(a->marks + i, b->marks + j, LINEAGE_MARK) > 0);

		append(&joined, from_a ? a->marks + i : b->marks + j);
		*(from_a ? &i : &j) += LINEAGE_MARK;
	}
	return joined;
}

bool lineage_equal(const struct lineage *a, const struct lineage *b)
{
	return a->size == b->size && memcmp(a->marks, b->marks, a->size) == 0;
}
