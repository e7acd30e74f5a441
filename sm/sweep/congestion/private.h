/* What this folder's files share. */
#pragma once

#include "ib/congestion.h"
#include "sm/pipeline/pipeline.h"
#include "sm/sweep/congestion/congestion.h"

/* In their order. An adapter gets its table before the setting that puts it to use. */
enum stage { STAGE_INFO, STAGE_SWITCH, STAGE_PORTS, STAGE_TABLE, STAGE_HOST, STAGE_COUNT };

enum outcome { OUTCOME_NONE, OUTCOME_HOLDS, OUTCOME_LACKS, OUTCOME_FAILS, OUTCOME_COUNT };

enum fault { FAULT_SILENT, FAULT_REFUSES, FAULT_KEEPS_OTHERS };

/* An end port. */
struct agent {
	bool is_due, is_visited;
	uint8_t outcome, fault;
	uint8_t failures; /* in a row */
	uint8_t mtu; /* this and the next: those of its link at the last visit */
	struct link_rate rate;
};

struct visit {
	struct congestion *congestion;
	port_id port; /* NO_PORT while it is free */
	uint64_t guid;
	enum stage stage;
	unsigned block; /* of InfiniBand's table, from the last one down */
	bool sets;
	uint8_t info[CC_INFO_SIZE];
	uint8_t wanted[SMP_DATA_MAX];
};

enum { VISITS_MAX = 32 };

struct congestion {
	struct model *model;
	const struct intent *intent;
	const struct congestion_layout *layout;
	IBhandle_t channel;
	struct pipeline *pipeline;
	unsigned window;
	struct agent *agents; /* by port */
	struct visit visits[VISITS_MAX];
	port_id next_due; /* none before it is due; NO_PORT if none is at all */
	bool was_reset, is_active, has_news, has_announced;
	uint64_t pending_until, retry_at;
	unsigned retry_round;
	unsigned counts[OUTCOME_COUNT];
};

static inline const struct policy_congestion *settings_of(const struct visit *visit)
{
	return &visit->congestion->model->policy->congestion;
}

static inline bool is_omnipath(const struct congestion *congestion)
{
	return congestion->model->fabric->dialect == DIALECT_OMNIPATH;
}

/* visits.c */

extern const struct pipeline_owner visit_calls;
void visit_start(struct visit *visit, port_id port);
bool port_is_ready(const struct model *model, port_id port);

/* settings.c */

/* How many blocks the port's delay table is to have. */
unsigned settings_table_blocks(const struct visit *visit);
/*
 * Turns the device's answer for the present stage, which `visit->wanted` holds, into what it should
 * hold. True if that is different.
 */
bool settings_want(struct visit *visit);
/* Whether the answer to a Set has what matters of it. A device may leave other parts out. */
bool settings_were_taken(const struct visit *visit, const uint8_t *reply);
