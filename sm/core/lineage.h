/*
 * lineage: which changes a record has been through, so that of two copies one can tell the newer,
 * or that they were changed apart. No clock is involved.
 *
 * It lists the record's latest writers, newest first, each as the number of its last change (4
 * bytes) and its name (4). That is a stored format. A writer is one run of one manager, so a lost
 * or restored disk never makes a new change look old.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LINEAGE_MARK = 8, LINEAGE_MAX = 8 * LINEAGE_MARK };

struct lineage {
	uint8_t size;
	uint8_t marks[LINEAGE_MAX];
};

/* False if the bytes are no lineage. */
bool lineage_read(struct lineage *lineage, const void *bytes, size_t size);
/* The number of the latest change, or 0. */
uint32_t lineage_length(const struct lineage *lineage);
/* The new change's number is above `floor` too. */
struct lineage lineage_extend(const struct lineage *lineage, uint32_t writer, uint32_t floor);
/* It equals one of the two if that one descends from the other. */
struct lineage lineage_join(const struct lineage *a, const struct lineage *b);
bool lineage_equal(const struct lineage *a, const struct lineage *b);
