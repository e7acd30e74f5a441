/* What lanes.c and lane_maps.c share. */
#pragma once

#include "sm/sweep/program/private.h"
#include "sm/sweep/smp/lane_maps.h"

enum split_stage {
	SPLIT_OFF,
	SPLIT_ON,
	SPLIT_EMPTYING, /* its maps are to use lane 0 alone, but lane 1 is still served */
};

struct split {
	enum split_stage stage;
	/* While on: when routes may count on it, or 0 until its maps are known to be right. */
	uint64_t ready_at;
	uint64_t empty_at;
	bool was_tried; /* nothing had failed in this pass until its VL tables were due */
};

/* No plan of this term has been made, so the maps are whatever the last master left. */
static inline bool lanes_are_unknown(const struct program *program)
{
	return !program->model->routed && model_is_stale(program->model, STALE_PLAN | STALE_WAVES);
}

static inline bool switch_lacks_lanes(const struct program *program, node_id node)
{
	return program->nodes[node].lane_failures == EAGER_TRIES;
}

/* Whether the cached maps into this port put each live input's packets on their lane. */
bool lane_maps_split(const struct program *program, port_id out);
