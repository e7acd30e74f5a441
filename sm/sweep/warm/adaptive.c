/* The part of a switch's record, and of a standby's copy, that is about adaptive routing. */
#include "sm/sweep/warm/private.h"

static const uint8_t *settings_of(const struct model *model, node_id node)
{
	return device_get(model->devices[node], adaptive_settings_attribute(model->fabric->dialect),
			  0, 0);
}

uint32_t digest_groups(const struct routes *routes, node_id node)
{
	uint64_t digest = 0;

	for (unsigned group = 1; group <= routes_group_top(routes, node); group++) {
		struct port_set ports = routes_group(routes, node, group);

		for (unsigned word = 0; word < PORT_SET_WORDS; word++)
			if (ports.word[word])
				digest = digest_mix(
					digest_mix(digest, group * PORT_SET_WORDS + word),
					ports.word[word]);
	}
	return digest;
}

uint32_t digest_entries(const struct routes *routes, node_id node, lid_t first, lid_t end)
{
	uint64_t digest = 0;

	for (lid_t lid = first; routes_group_table(routes, node) && lid < end; lid++) {
		unsigned group = routes_group_of(routes, node, lid);

		if (group)
			digest = digest_mix(digest, (uint64_t)lid << 16 | group);
	}
	return digest;
}

unsigned record_groups(const struct model *model, node_id node, uint8_t *end)
{
	const uint8_t *settings = settings_of(model, node);

	if (!adaptive_is_on(model->fabric->dialect, settings))
		return 0;
	struct adaptive_form form =
		adaptive_form_of(model->fabric->dialect, node, settings, model->have->top);

	field_put(end, RECORD_GROUP_TOP, form.group_top);
	field_put(end, RECORD_ENTRY_TOP, form.top);
	field_put(end, RECORD_GROUPS, digest_groups(model->have, node));
	return RECORD_GROUPS_SIZE;
}

void copy_compare_groups(struct warm *warm, node_id node, const uint8_t *end)
{
	struct switch_copy *status = &warm->switches[node];
	unsigned group_top = end ? field_get(end, RECORD_GROUP_TOP) : 0;

	if ((!end || group_top < routes_group_top(warm->copy, node)) &&
	    routes_group_table(warm->copy, node)) {
		routes_drop_groups(warm->copy, node);
		model_changed(warm->model, CHANGE_PUBLISHED);
	}
	status->adapts = end;
	if (!end)
		return;
	status->form = (struct adaptive_form){ warm->model->fabric->dialect, node,
					       MIN(field_get(end, RECORD_ENTRY_TOP), status->top),
					       MIN(group_top, warm->model->fabric->dialect ==
									      DIALECT_OMNIPATH ?
								      OPA_GROUPS_MAX :
								      MELLANOX_GROUPS_MAX),
					       1 };
	status->stale_groups |= digest_groups(warm->copy, node) != field_get(end, RECORD_GROUPS);
}

static void block_read(struct model *model, const struct operation *operation, const uint8_t *data)
{
	struct warm *warm = operation->owner;
	const struct switch_copy *status = &warm->switches[operation->node];

	if (!status->adapts)
		return;
	copy_cover(warm, operation->node, status->top);
	adaptive_decode(&status->form, adaptive_table_of(operation->attribute), operation->block,
			data, warm->copy);
	model_changed(model, CHANGE_PUBLISHED);
}

bool copy_add_adaptive(struct warm *warm, node_id node)
{
	static const struct operation_type type = { .answered = block_read,
						    .failed = copy_block_failed };
	struct switch_copy *status = &warm->switches[node];
	enum dialect dialect = warm->model->fabric->dialect;

	for (enum adaptive_table table = 0; status->adapts && table < ADAPTIVE_TABLES; table++) {
		for (unsigned block = 0; block < adaptive_block_count(&status->form, table);
		     block++) {
			struct operation read = table_at(
				warm->model, port_id_of(warm->model->fabric, node, 0),
				adaptive_attribute(dialect, table), block, ADAPTIVE_BLOCK_SIZE);

			read.type = &type;
			if (table == ADAPTIVE_GROUPS ?
				    status->stale_groups :
				    status->stale_segments >>
						    block * adaptive_lids_per_block(dialect) /
							    SEGMENT_LIDS &
					    1)
				slices_add(warm->slices, warm, read);
		}
	}
	status->stale_groups = false;
	return status->adapts && dialect == DIALECT_INFINIBAND;
}
