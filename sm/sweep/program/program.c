#include "sm/sweep/program/lanes.h"

struct program *program_new(const struct writer *writer, struct slices *slices,
			    struct adaptive *adaptive)
{
	struct program *program = g_new(struct program, 1);

	*program = (struct program){
		.writer = *writer,
		.model = writer->model,
		.fabric = writer->fabric,
		.exchange = writer->exchange,
		.dialect = writer->dialect,
		.intent = writer->intent,
		.adaptive = adaptive,
		.multicast.branches = g_array_new(false, false, sizeof(port_id)),
		.lanes_due = NEVER,
		.audit.slices = slices,
		.alias_ports = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
		.port_orders = g_array_new(false, false, sizeof(struct port_order)),
	};
	model_keep_by_node(program->model, program->nodes, NULL);
	model_keep_by_port(program->model, program->lanes, NULL);
	model_keep_by_node(program->model, program->audit.nodes, NULL);
	return program;
}

void program_free(struct program *program)
{
	shared_release(program->multicast.written);
	g_array_unref(program->multicast.branches);
	g_hash_table_unref(program->alias_ports);
	g_array_unref(program->port_orders);
	g_free(program->broken_lids);
	g_free(program);
}

void program_follow(struct program *program)
{
	const struct intent *intent = program->intent;

	if (!intent->plan)
		program->wave_open = program->mending = program->was_flushing =
			program->has_backlog = false;
	if (!intent->waves)
		program->waves = NULL;
	if (program->waves_number == intent->waves_number)
		return;
	program->waves = intent->waves;
	program->waves_number = intent->waves_number;
	program->wave = 0;
	program->wave_begun = false;
	for (node_id node = 0; node < program->fabric->node_count; node++)
		program->nodes[node].tables_current = false;
}
