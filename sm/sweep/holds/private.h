/* What drains and damping share. */
#pragma once

#include "sm/core/json.h"
#include "sm/sweep/holds/holds.h"

enum { NEIGHBOURS_MAX = LEDGER_VALUE_MAX / sizeof(struct port_key) };

struct drain {
	struct port_key name;
	unsigned neighbour_count;
	struct port_key neighbours[NEIGHBOURS_MAX]; /* the far ends of its cables */
};

struct holds {
	struct model *model;
	struct fabric *fabric;
	GArray *drains;
	GArray *sick; /* struct site */
	GHashTable *offenders;
	uint64_t *noisy_until; /* by node */
	uint64_t next_step;
};

void drains_recognise_replacements(struct holds *holds);
void sick_mark(const struct holds *holds, bool *avoid);
void sick_describe(const struct holds *holds, json_t *held);
void damping_mark(const struct holds *holds, bool *avoid);
