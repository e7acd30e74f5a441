/* shape: what can be told from the cables alone. */
#pragma once

#include "sm/route/graph/levels.h"
#include "sm/route/graph/load.h"
#include "sm/route/plan.h"

struct shape {
	struct shared shared;
	const struct fabric *fabric;
	struct graph *graph;
	unsigned threads;

	/* A repair does without the rest, which is only there after shape_complete(). */
	pthread_mutex_t lock;
	bool is_complete;
	struct levels *levels; /* NULL unless it is a fat tree */
	uint8_t *dimension; /* NULL unless it is a grid */
	unsigned dimension_count;
	struct load_limits limits;
	struct plan_outline outline;
};

struct shape *shape_new(const struct fabric *fabric, unsigned threads);
struct shape *shape_after(const struct shape *old, const struct fabric *fabric);
/* For any thread, at any time. Returns the shape. */
const struct shape *shape_complete(const struct shape *shape);
