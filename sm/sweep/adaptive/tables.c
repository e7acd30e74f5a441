/* The blocks of a switch's adaptive tables: their states, and their reads and writes. */
#include "sm/sweep/adaptive/private.h"

uint8_t *block_states(const struct adaptive *adaptive, node_id node, enum adaptive_table table)
{
	return (uint8_t *)g_hash_table_lookup(adaptive->blocks, GUINT_TO_POINTER(node)) +
	       table * ADAPTIVE_BLOCKS_MAX;
}

/* Omni-Path's SA serves them from the cache. */
static void file_block(struct model *model, const struct operation *operation, const uint8_t *data)
{
	if (model->fabric->dialect == DIALECT_OMNIPATH)
		operation_cache(model, operation, data);
}

void tables_discard(struct adaptive *adaptive, node_id node)
{
	g_hash_table_remove(adaptive->blocks, GUINT_TO_POINTER(node));
	g_hash_table_remove(adaptive->idle_tables, GUINT_TO_POINTER(node));
	for (enum adaptive_table table = 0; table < ADAPTIVE_TABLES; table++)
		cache_doubt(adaptive->model, node,
			    adaptive_attribute(adaptive->fabric->dialect, table), DEVICE_ANY_PORT,
			    CACHE_ALL);
}

void tables_forget(struct adaptive *adaptive, node_id node, enum block_state state)
{
	enum { SIZE = ADAPTIVE_TABLES * ADAPTIVE_BLOCKS_MAX };

	tables_discard(adaptive, node);
	g_hash_table_insert(adaptive->blocks, GUINT_TO_POINTER(node),
			    memset(g_malloc(SIZE), state, SIZE));
	adaptive->switches[node].has_unread = state == BLOCK_UNREAD;
}

static uint8_t *state_at(const struct operation *operation)
{
	return block_states(operation->owner, operation->node,
			    adaptive_table_of(operation->attribute)) +
	       operation->block;
}

static bool queue(struct adaptive *adaptive, const struct adaptive_form *form,
		  enum adaptive_table table, const struct operation_type *type)
{
	return job_queue(
		adaptive,
		block_at(adaptive, form->node, adaptive_attribute(form->dialect, table), 0, type),
		block_states(adaptive, form->node, table), adaptive_block_count(form, table));
}

static void take_block(struct model *model, const struct operation *operation, const uint8_t *data)
{
	struct switch_state *state = state_of(operation);
	struct adaptive_form form = held_form(operation->owner, operation->node, state->top);
	enum adaptive_finding found =
		adaptive_decode(&form, adaptive_table_of(operation->attribute), operation->block,
				data, model->have);

	*state_at(operation) = found == FOUND_AS_ENCODED ? BLOCK_KNOWN : BLOCK_DORMANT;
	if (found == FOUND_FOREIGN)
		state->mode = MODE_FOREIGN;
	file_block(model, operation, data);
	job_answered(operation);
}

/* A table that cannot be read counts as empty, and the switch goes back to its plain one. */
static void block_unread(struct model *model, const struct operation *operation, int status)
{
	if (!is_refusal(status)) {
		job_failed(model, operation, status);
		return;
	}
	*state_at(operation) = BLOCK_DORMANT;
	state_of(operation)->mode = MODE_FOREIGN;
	job_answered(operation);
}

static bool read_table(struct adaptive *adaptive, node_id node, enum adaptive_table table)
{
	static const struct operation_type type = { .answered = take_block,
						    .failed = block_unread };
	struct adaptive_form form = held_form(adaptive, node, adaptive->switches[node].top);
	uint8_t *states = block_states(adaptive, node, table);
	unsigned count = adaptive_block_count(&form, table);

	for (unsigned block = 0;
	     !adaptive->switches[node].job.cursor && block < ADAPTIVE_BLOCKS_MAX; block++)
		if (states[block] == BLOCK_UNREAD)
			states[block] = block < count ? BLOCK_UNREAD | BLOCK_IS_DUE : BLOCK_DORMANT;
	return queue(adaptive, &form, table, &type);
}

bool tables_read_groups(struct adaptive *adaptive, node_id node)
{
	return read_table(adaptive, node, ADAPTIVE_GROUPS);
}

bool tables_read_entries(struct adaptive *adaptive, node_id node)
{
	return read_table(adaptive, node, ADAPTIVE_ENTRIES);
}

struct adaptive_form wave_form(const struct adaptive *adaptive, node_id node)
{
	struct adaptive_form form = held_form(adaptive, node, adaptive->wave.top);

	form.group_top = MAX(form.group_top, routes_group_top(adaptive->wave.routes, node));
	return form;
}

static void encode(const struct operation *operation, uint8_t *data)
{
	const struct adaptive *adaptive = operation->owner;
	struct adaptive_form form = wave_form(adaptive, operation->node);

	adaptive_encode(&form, adaptive_table_of(operation->attribute), operation->block,
			adaptive->wave.routes, data);
}

/* Until it is acknowledged, the switch may hold either. */
static void fill_block(struct model *model G_GNUC_UNUSED, const struct operation *operation,
		       uint8_t *data)
{
	*state_at(operation) = BLOCK_UNREAD | BLOCK_IS_DUE;
	encode(operation, data);
}

static void block_written(struct model *model, const struct operation *operation,
			  const uint8_t *data)
{
	((struct adaptive *)operation->owner)->blocks_written++;
	*state_at(operation) = BLOCK_KNOWN;
	file_block(model, operation, data);
	job_answered(operation);
}

static bool write_table(struct adaptive *adaptive, node_id node, enum adaptive_table table)
{
	static const struct operation_type type = {
		.set = true, .fill = fill_block, .answered = block_written, .failed = job_failed
	};
	struct adaptive_form form = wave_form(adaptive, node);

	return queue(adaptive, &form, table, &type);
}

bool tables_write_groups(struct adaptive *adaptive, node_id node)
{
	return write_table(adaptive, node, ADAPTIVE_GROUPS);
}

bool tables_write_entries(struct adaptive *adaptive, node_id node)
{
	return write_table(adaptive, node, ADAPTIVE_ENTRIES);
}

bool tables_mark_all(struct adaptive *adaptive, node_id node)
{
	struct adaptive_form form = wave_form(adaptive, node);

	tables_forget(adaptive, node, BLOCK_DORMANT);
	for (enum adaptive_table table = 0; table < ADAPTIVE_TABLES; table++)
		memset(block_states(adaptive, node, table), BLOCK_DORMANT | BLOCK_IS_DUE,
		       adaptive_block_count(&form, table));
	return true;
}

static void compare_block(struct model *model G_GNUC_UNUSED, const struct operation *operation,
			  const uint8_t *data)
{
	struct adaptive *adaptive = operation->owner;
	struct adaptive_form form = wave_form(adaptive, operation->node);

	state_of(operation)->job.differs |=
		!adaptive_matches(&form, adaptive_table_of(operation->attribute), operation->block,
				  data, adaptive->wave.routes);
	job_answered(operation);
}

bool tables_read_back(struct adaptive *adaptive, node_id node)
{
	static const struct operation_type type = { .answered = compare_block,
						    .failed = job_failed };
	struct adaptive_form form = wave_form(adaptive, node);

	for (enum adaptive_table table = 0; table < ADAPTIVE_TABLES; table++) {
		unsigned count = adaptive_block_count(&form, table);

		for (unsigned block = 0; block < count; block += MAX(count - 1, 1))
			job_add(adaptive, node,
				block_at(adaptive, node, adaptive_attribute(form.dialect, table),
					 block, &type),
				NULL);
	}
	return true;
}

static void check_for_reboot(struct model *model, const struct operation *operation,
			     const uint8_t *info)
{
	if (field_get(info, model->layout->sw.linear_top) !=
	    switch_unicast_top(model, operation->node)) {
		job_failed(model, operation, STATUS_SILENT);
		return;
	}
	job_surprised(operation->owner, operation->node,
		      "does not read back the adaptive tables that it was sent");
	job_answered(operation);
}

bool tables_judge(struct adaptive *adaptive, node_id node)
{
	static const struct operation_type type = { .answered = check_for_reboot,
						    .failed = job_failed };

	if (adaptive->switches[node].job.differs)
		job_add(adaptive, node,
			info_at(adaptive->model, port_id_of(adaptive->fabric, node, 0),
				UMAD_SM_ATTR_SWITCH_INFO, &type, 0),
			NULL);
	return true;
}
