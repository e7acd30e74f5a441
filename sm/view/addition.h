/* addition: what new equipment does for a fabric, as a part of the report on its plan. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "sm/route/plan.h"

/* `after` is a fresh plan for `before` and more. NULL if `before` cannot be routed. */
json_t *addition_json(const struct fabric *before, const struct plan *after, struct error *err);
void addition_print(const json_t *addition, FILE *out);
