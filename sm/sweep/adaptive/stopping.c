/*
 * A Mellanox switch's way back to its plain table. That cannot be written while it is idle, and
 * comes into force whole. Stale entries could close a loop. So the linear top is kept below the
 * first of them until their blocks have been written.
 */
#include "sm/sweep/adaptive/private.h"

static struct idle_table *idle_table_of(const struct adaptive *adaptive, node_id node)
{
	struct idle_table *table =
		g_hash_table_lookup(adaptive->idle_tables, GUINT_TO_POINTER(node));

	if (!table) {
		table = g_new0(struct idle_table, 1);
		g_hash_table_insert(adaptive->idle_tables, GUINT_TO_POINTER(node), table);
	}
	return table;
}

void idle_table_free(void *table)
{
	shared_release(((struct idle_table *)table)->written);
	g_free(table);
}

bool idle_table_remember(struct adaptive *adaptive, node_id node)
{
	struct idle_table *table = idle_table_of(adaptive, node);

	table->written = shared_hold(adaptive->wave.routes->lft[node]);
	table->top = adaptive->wave.top;
	return true;
}

static void distrust_from(const struct operation *operation, lid_t lid)
{
	struct switch_state *state = state_of(operation);

	state->linear_top = MIN(state->linear_top, MAX(lid, 1) - 1);
	idle_table_of(operation->owner, operation->node)->blocks[operation->block] = BLOCK_IS_DUE;
}

static const uint8_t *wanted_block(const struct operation *operation)
{
	const struct adaptive *adaptive = operation->owner;

	return adaptive->wave.routes->lft[operation->node]->port + operation->block * LFT_BLOCK;
}

/*
 * An idle table may read as empty. If it really is, that closes no loop. A switch that is stuck has
 * been sent the whole table before, and must not lose packets at each new try.
 */
static bool is_stale(const struct operation *operation, const struct idle_table *table,
		     unsigned index, uint8_t read)
{
	lid_t lid = operation->block * LFT_BLOCK + index;
	uint8_t wanted = wanted_block(operation)[index];

	if (read == NO_ROUTE && table->written && lid <= table->top)
		return table->written->port[lid] != wanted;
	return read != wanted && !(read == NO_ROUTE && state_of(operation)->is_stuck);
}

static void plain_read(struct model *model G_GNUC_UNUSED, const struct operation *operation,
		       const uint8_t *data)
{
	const struct idle_table *table = idle_table_of(operation->owner, operation->node);
	unsigned same = !operation->block;

	while (same < LFT_BLOCK && !is_stale(operation, table, same, data[same]))
		same++;
	if (same < LFT_BLOCK)
		distrust_from(operation, operation->block * LFT_BLOCK + same);
	job_answered(operation);
}

static void plain_unread(struct model *model, const struct operation *operation, int status)
{
	static const uint8_t empty[LFT_BLOCK] = { [0 ... LFT_BLOCK - 1] = NO_ROUTE };

	if (is_refusal(status))
		plain_read(model, operation, empty);
	else
		job_failed(model, operation, status);
}

/* A top is raised only when the whole wave has been written. */
static lid_t full_top(const struct adaptive *adaptive, node_id node)
{
	return MIN(adaptive->switches[node].old_linear_top, adaptive->wave.top);
}

static bool read_plain(struct adaptive *adaptive, node_id node)
{
	static const struct operation_type type = { .answered = plain_read,
						    .failed = plain_unread };
	struct switch_state *state = &adaptive->switches[node];

	if (!state->job.cursor) {
		state->old_linear_top = switch_unicast_top(adaptive->model, node);
		state->linear_top = full_top(adaptive, node);
		memset(idle_table_of(adaptive, node)->blocks, 0, PLAIN_BLOCKS_MAX);
	}
	return job_queue(adaptive, block_at(adaptive, node, UMAD_SM_ATTR_LINEAR_FT, 0, &type), NULL,
			 full_top(adaptive, node) / LFT_BLOCK + 1);
}

static bool lower_top(struct adaptive *adaptive, node_id node)
{
	settings_set_linear_top(adaptive, node, adaptive->switches[node].linear_top);
	return true;
}

/* The plain blocks may turn it off all the same. */
static void not_turned_off(struct model *model, const struct operation *operation, int status)
{
	if (is_refusal(status))
		job_answered(operation);
	else
		job_failed(model, operation, status);
}

static bool switch_off(struct adaptive *adaptive, node_id node)
{
	static const struct operation_type type = {
		.set = true, .alone = true, .answered = job_cache, .failed = not_turned_off
	};
	uint8_t info[ADAPTIVE_BLOCK_SIZE];

	adaptive->switches[node].job.has_set = true;
	if (has_private_tables(adaptive, node)) {
		memcpy(info,
		       device_get(adaptive->model->devices[node], MELLANOX_ATTR_PRIVATE_INFO, 0, 0),
		       sizeof(info));
		field_put(info, MELLANOX_PRIVATE_MODE, 0);
		job_add(adaptive, node,
			block_at(adaptive, node, MELLANOX_ATTR_PRIVATE_INFO, 0, &type), info);
	}
	if (held_settings(adaptive, node)) {
		mellanox_turn_off(memcpy(info, held_settings(adaptive, node), sizeof(info)));
		job_add(adaptive, node,
			block_at(adaptive, node, MELLANOX_ATTR_ADAPTIVE_INFO, 0, &type), info);
	}
	return true;
}

static void fill_plain(struct model *model G_GNUC_UNUSED, const struct operation *operation,
		       uint8_t *data)
{
	memcpy(data, wanted_block(operation), LFT_BLOCK);
}

static void plain_written(struct model *model G_GNUC_UNUSED, const struct operation *operation,
			  const uint8_t *data G_GNUC_UNUSED)
{
	((struct adaptive *)operation->owner)->blocks_written++;
	job_answered(operation);
}

static void plain_unwritten(struct model *model, const struct operation *operation, int status)
{
	state_of(operation)->job.differs = true;
	not_turned_off(model, operation, status);
}

static bool write_plain(struct adaptive *adaptive, node_id node)
{
	static const struct operation_type type = { .set = true,
						    .fill = fill_plain,
						    .answered = plain_written,
						    .failed = plain_unwritten };

	return job_queue(adaptive, block_at(adaptive, node, UMAD_SM_ATTR_LINEAR_FT, 0, &type),
			 idle_table_of(adaptive, node)->blocks, adaptive->wave.top / LFT_BLOCK + 1);
}

static bool restore_top(struct adaptive *adaptive, node_id node)
{
	if (!adaptive->switches[node].job.differs)
		settings_set_linear_top(adaptive, node, full_top(adaptive, node));
	return true;
}

/* What an idle table reads as is no proof. */
static bool mark_the_rest(struct adaptive *adaptive, node_id node)
{
	uint8_t *blocks = idle_table_of(adaptive, node)->blocks;

	for (unsigned block = 0; block < PLAIN_BLOCKS_MAX; block++)
		blocks[block] ^= BLOCK_IS_DUE;
	return true;
}

static bool is_still_on(const struct adaptive *adaptive, node_id node)
{
	return has_private_tables(adaptive, node) ||
	       adaptive_is_on(DIALECT_INFINIBAND, held_settings(adaptive, node));
}

static bool restore_top_if_stuck(struct adaptive *adaptive, node_id node)
{
	if (is_still_on(adaptive, node))
		settings_set_linear_top(adaptive, node, adaptive->switches[node].old_linear_top);
	return true;
}

static bool judge_stop(struct adaptive *adaptive, node_id node)
{
	struct model *model = adaptive->model;
	struct switch_state *state = &adaptive->switches[node];
	struct name subject = port_subject(model, port_id_of(model->fabric, node, 0));

	state->is_stuck = is_still_on(adaptive, node);
	state->job.failed = state->job.differs || state->is_stuck;
	if (state->is_stuck)
		journal_open_problem_at(
			model->journal, site_of_node(model->fabric, node), SEVERITY_ERROR,
			"adaptive_stuck", subject.text,
			"switch %s does not turn adaptive routing off, and so takes no "
			"new routes. Restart it",
			node_name(model->fabric, node).text);
	return true;
}

step_fn *const mellanox_stop[] = {
	read_plain,	      lower_top,     switch_off,	 write_plain,
	restore_top,	      mark_the_rest, write_plain,	 mellanox_ask_settings,
	restore_top_if_stuck, judge_stop,    waves_note_stopped, NULL,
};
