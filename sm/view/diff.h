/* diff: how a fabric's cabling departs from a plan, as a report. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "ib/cabling/compare.h"

/* `flags` are those of cabling_compare(). */
json_t *diff_cabling(const struct cabling_plan *plan, const struct fabric *found, unsigned flags);
void diff_print(const json_t *diff, FILE *out);
