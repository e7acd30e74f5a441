/* What the files of this folder share. */
#pragma once

#include <infiniband/umad_types.h>

#include "ib/adaptive_tables.h"
#include "sm/sweep/adaptive/adaptive.h"

enum mode {
	MODE_UNKNOWN,
	MODE_UNASKED, /* no manager has touched it since power-on, so it is off */
	MODE_OFF,
	MODE_ON,
	MODE_FOREIGN, /* on, but not as we would have it. It can only be stopped */
};

enum { BLOCK_IS_DUE = 0x80, BLOCK_IS_PUT_OFF = 0x40 }; /* beside a block's state */

/* A part of a job. It returns true once it has queued its last requests, and else is called again.
 */
typedef bool step_fn(struct adaptive *adaptive, node_id node);

struct job {
	step_fn *const *step; /* the next; the list ends with NULL */
	unsigned pending, cursor;
	bool failed;
	bool differs; /* a block did not read back, or was refused */
	bool has_set; /* a Set that changes what the switch forwards by may have reached it */
};

/* What a Mellanox switch is asked, to find its mode. */
enum question { ASK_GENERAL, ASK_SETTINGS, ASK_PRIVATE, QUESTIONS };

struct switch_state {
	struct job job;
	enum mode mode;
	bool is_able;
	bool is_benched; /* it has surprised us */
	bool regroups; /* in this wave, some of its entries change their group */
	bool is_stuck; /* it stayed on when it was last stopped */
	bool is_lost; /* we no longer know its mode, nor any of its tables */
	bool is_fresh; /* its groups are about to be read from the start */
	bool is_starting, is_due, is_stopping, has_unread;
	bool has_answered[QUESTIONS];
	uint8_t silences[QUESTIONS]; /* before its first answer */
	uint8_t trials;
	uint8_t answering, answered; /* in a trial: a bit for each port that is asked by its LID */
	lid_t top; /* as far as its entries were last read or written */
	lid_t reach; /* no block above this is known */
	/* While it is stopped: the one to set, and the one before. */
	lid_t linear_top, old_linear_top;
};

enum { PLAIN_BLOCKS_MAX = LID_UNICAST_MAX / LFT_BLOCK + 1 };

/* A plain table while the adaptive one has its place. */
struct idle_table {
	const struct lft *written; /* what we left in it, up to `top`, or NULL */
	lid_t top;
	uint8_t blocks[PLAIN_BLOCKS_MAX]; /* in a stop: those that are due */
};

enum host_stage { HOST_UNKNOWN, HOST_UNABLE, HOST_UNREAD, HOST_READ, HOST_BENCHED };

struct host_state {
	enum host_stage stage;
	uint8_t silences;
	uint16_t sls; /* on which it takes packets in any order, as last read */
	uint32_t read_in, failed_in; /* rounds of discovery */
};

/* What is known of all the devices that have one ID. */
enum verdict { MODEL_UNTRIED, MODEL_ON_TRIAL, MODEL_PROVEN, MODEL_FAILED };

struct adaptive_dialect {
	step_fn *const *probe, *const *start, *const *stop;
	step_fn *const *trial; /* NULL if none is needed */
	bool replaces_plain_table;
	/* Changes a switch's settings into ours, but for the top. */
	void (*want)(uint8_t *settings, bool on);
	const uint32_t *fields; /* of the settings that we write, and then 0 */
	uint32_t group_top; /* one of those */
	struct group_room (*room)(const struct node *node, const uint8_t *settings);
};

extern const struct adaptive_dialect mellanox_adaptive, omnipath_adaptive;

struct adaptive {
	struct model *model;
	struct fabric *fabric;
	struct exchange *exchange;
	const struct intent *intent;
	const struct adaptive_dialect *dialect;

	struct switch_state *switches; /* by node */
	struct host_state *hosts; /* by port */
	GHashTable *blocks; /* by node: the states of its blocks */
	GHashTable *idle_tables; /* by node */
	GHashTable *verdicts; /* by device ID */
	GHashTable *speaks; /* by device ID: whether such switches answer GeneralInfo at all */

	struct adaptive_wave wave; /* what is being written, in a start too */
	GQueue waiting; /* switches to stop */
	unsigned stopping;
	uint64_t blocks_written;

	unsigned unheard_trials; /* in a row, in which no witness answered even before */
	bool was_on; /* in this term, so adapters may have been told */
	bool has_announced;
	bool hosts_due; /* even those that are not being set up */
	bool is_starting, has_more;
	/* When no packet is left on a way that the tables have lost; NEVER while they lose some. */
	uint64_t calm_at;
	struct routes *trial_routes;
};

static inline bool is_wanted(const struct adaptive *adaptive)
{
	return adaptive->model->policy->routing.adaptive;
}

static inline bool is_on(const struct switch_state *state)
{
	return state->mode == MODE_ON || state->mode == MODE_FOREIGN;
}

static inline bool is_host_port(const struct fabric *fabric, port_id port)
{
	const struct node *node = node_of(fabric, port);

	return fabric->ports[port].peer != NO_PORT && !node_is_switch(node) &&
	       !node_is_aggregation(node);
}

static inline bool is_refusal(int status)
{
	return (status > 0 && !(status & UMAD_STATUS_BUSY)) || status == STATUS_SHORT;
}

static inline void *model_key(const struct adaptive *adaptive, node_id node)
{
	return GUINT_TO_POINTER(adaptive->fabric->nodes[node].device_id);
}

/* Moves on to the first switch that is present, from `node` on. False if there is none. */
static inline bool find_switch(const struct adaptive *adaptive, node_id *node)
{
	while (*node < adaptive->fabric->node_count && !is_live_switch(adaptive->fabric, *node))
		++*node;
	return *node < adaptive->fabric->node_count;
}

/* adaptive.c */

enum verdict model_verdict(const struct adaptive *adaptive, node_id node);
void pass_verdict(struct adaptive *adaptive, node_id node, enum verdict verdict);
/* It is able, wanted and has never surprised us. Its model may still be untried. */
bool may_adapt(const struct adaptive *adaptive, node_id node);
/* Reports a device that has not done as expected. If it was on trial, its whole model stays static.
 */
void report_surprise(struct adaptive *adaptive, node_id node, const char *what);

/* jobs.c: a switch goes through a list of steps, each when the requests of the last have ended. */

void job_run(struct adaptive *adaptive, node_id node, step_fn *const *steps);
/* The operation's `value` becomes the switch. Its type's calls must end in one of the next two. */
void job_add(struct adaptive *adaptive, node_id node, struct operation operation, const void *data);
void job_answered(const struct operation *operation);
/* A failed() call, which ends the job. A refusal is a surprise. */
void job_failed(struct model *model, const struct operation *operation, int status);
/* An answered() call that caches the block. */
void job_cache(struct model *model, const struct operation *operation, const uint8_t *data);
/* Ends the job, and leaves the switch static until the next reload. */
void job_surprised(struct adaptive *adaptive, node_id node, const char *what);
struct operation block_at(const struct adaptive *adaptive, node_id node, uint16_t attribute,
			  unsigned block, const struct operation_type *type);
/* A step's body: queues the next few of blocks 0 to `count`, those that are due if it has states.
 */
bool job_queue(struct adaptive *adaptive, struct operation first, const uint8_t *states,
	       unsigned count);

static inline struct switch_state *state_of(const struct operation *operation)
{
	return &((struct adaptive *)operation->owner)->switches[operation->value];
}

/* settings.c */

/* NULL unless they are known. */
const uint8_t *held_settings(const struct adaptive *adaptive, node_id node);
struct adaptive_form held_form(const struct adaptive *adaptive, node_id node, lid_t top);
/* Whether it is on, and just as we would have it. */
bool settings_are_ours(const struct adaptive *adaptive, node_id node);
/* A Set of the settings, which must come back as they were sent. */
void settings_set(struct adaptive *adaptive, node_id node, const uint8_t *settings);
/* Steps. The last is for a switch whose tables are written. */
step_fn settings_prepare, settings_raise_top, settings_enable, settings_note_on;
void settings_set_linear_top(struct adaptive *adaptive, node_id node, lid_t top);

/* tables.c */

uint8_t *block_states(const struct adaptive *adaptive, node_id node, enum adaptive_table table);
/* Nothing is known of them, and they are idle or, with BLOCK_UNREAD, in force. */
void tables_forget(struct adaptive *adaptive, node_id node, enum block_state state);
void tables_discard(struct adaptive *adaptive, node_id node);
/* Steps that read the unknown blocks into model->have. */
step_fn tables_read_groups, tables_read_entries;
/* As far as the wave reaches. */
struct adaptive_form wave_form(const struct adaptive *adaptive, node_id node);
/* Steps that write the due blocks from the wave, and one that makes every block due. */
step_fn tables_write_groups, tables_write_entries, tables_mark_all;
/* Steps: the first and last block of each table must be as written, unless it has rebooted. */
step_fn tables_read_back, tables_judge;

/* reading.c: the last step of a probe, which goes by the cached settings. */
step_fn reading_note_mode;

/* waves.c: the last step of a stop. */
step_fn waves_note_stopped;

/* starting.c: it is off, a candidate, and answers. */
bool is_startable(const struct adaptive *adaptive, node_id node);

/* stopping.c */

extern step_fn *const mellanox_stop[];
/* A step of a start: notes what the plain table holds. */
step_fn idle_table_remember;
void idle_table_free(void *table);

/* mellanox.c */

enum mellanox_level { LEVEL_OFF, LEVEL_NO_SL, LEVEL_ON };

step_fn mellanox_ask_settings;
void mellanox_turn_off(uint8_t *info);
void mellanox_want(uint8_t *info, enum mellanox_level level);
bool has_private_tables(const struct adaptive *adaptive, node_id node);

/* trial.c */

extern step_fn *const mellanox_trial[];
/* The switch on which to try a model that is still untried, or NO_NODE. */
node_id trial_choose(const struct adaptive *adaptive);
void trial_begin(struct adaptive *adaptive, node_id node);
void trial_end(struct adaptive *adaptive, node_id node);

/* hosts.c */

void adapters_reset(struct adaptive *adaptive);
void adapters_audit(const struct adaptive *adaptive, node_id node,
		    void (*add)(void *context, struct operation read), void *context);
void adapters_confirm(struct adaptive *adaptive, port_id port, const uint8_t *info);
