/* A standby's copy of the routes, and the reads that keep it and the model current. */
#include "sm/sweep/warm/private.h"

#define COMPARISON_PAUSE MILLISECONDS(500)

struct warm *warm_new(struct model *model, struct slices *slices)
{
	struct warm *warm = g_new(struct warm, 1);

	*warm = (struct warm){ model, slices, .next_recorded = NO_NODE, .copy = routes_new(0, 0) };
	model_keep_by_node(model, warm->switches, NULL);
	return warm;
}

void warm_free(struct warm *warm)
{
	shared_release(warm->copy);
	shared_release(warm->recording);
	shared_release(warm->recorded);
	g_free(warm);
}

static void replace_copy(struct warm *warm, struct routes *routes)
{
	shared_release(warm->copy);
	warm->copy = routes;
}

void copy_cover(struct warm *warm, node_id node, lid_t top)
{
	if (node >= warm->copy->node_count || top > warm->copy->top)
		replace_copy(warm, routes_copy(warm->copy, warm->model->fabric->node_count,
					       MAX(top, warm->copy->top)));
}

void copy_discard(struct warm *warm)
{
	if (!warm->copy->node_count)
		return;
	replace_copy(warm, routes_new(0, 0));
	memset(warm->switches, 0, warm->model->fabric->node_count * sizeof(*warm->switches));
}

void copy_keep_tables(struct warm *warm)
{
	const struct model *model = warm->model;

	copy_discard(warm);
	replace_copy(warm, routes_copy(model->have, model->fabric->node_count, model->have->top));
	warm->keeper = warm->compared_sequence = 0;
	warm->next_recorded = NO_NODE;
}

struct routes *copy_routes(const struct warm *warm)
{
	const struct fabric *fabric = warm->model->fabric;
	struct routes *routes = routes_copy(warm->copy, fabric->node_count, warm->copy->top);

	for (node_id node = 0; node < fabric->node_count; node++)
		if (!is_live_switch(fabric, node)) {
			shared_release(g_steal_pointer(&routes->lft[node]));
			routes_drop_groups(routes, node);
		}
	return routes;
}

/* The digest covers the hosts on it too. */
static void read_ports_again(struct model *model, node_id node)
{
	const struct fabric *fabric = model->fabric;

	agenda_read(model, port_id_of(fabric, node, 0), READ_EXAMINE);
	cache_doubt(model, node, UMAD_SM_ATTR_PKEY_TABLE, 0, CACHE_ALL);
	for (unsigned number = 1; number <= fabric->nodes[node].port_count; number++) {
		port_id port = port_id_of(fabric, node, number), peer = fabric->ports[port].peer;

		if (peer == NO_PORT)
			continue;
		agenda_read(model, port, READ_PROBE);
		cache_doubt_vports(model, peer);
		if (is_end_port(fabric, peer))
			cache_doubt(model, node_id_of(fabric, peer), UMAD_SM_ATTR_PKEY_TABLE,
				    fabric->ports[peer].number, CACHE_ALL);
	}
	agenda_ask(model, WORK_PASS);
}

static void compare_switch(struct warm *warm, node_id node, const uint8_t *record, lid_t top)
{
	struct switch_copy *status = &warm->switches[node];
	uint8_t own[RECORD_SIZE_MAX];

	digest_switch(warm->model, warm->copy, node, top, own);
	if (field_get(own, RECORD_PORTS) != field_get(record, RECORD_PORTS))
		read_ports_again(warm->model, node);
	for (unsigned segment = 0; segment <= top / SEGMENT_LIDS; segment++) {
		uint32_t field = field_at(RECORD_FIRST_SEGMENT, segment);

		if (field_get(own, field) != field_get(record, field))
			status->stale_segments |= 1U << segment;
	}
	status->is_whole |= !status->stale_segments && !status->stale_groups;
}

static void take_record(void *context, const struct ledger_record *record)
{
	struct warm *warm = context;
	const struct fabric *fabric = warm->model->fabric;

	if (record->key_size != sizeof(uint64_t) || record->value_size < sizeof(uint64_t))
		return;
	uint64_t guid = field_get(record->key, RECORD_GUID);
	lid_t top = field_get(record->value, RECORD_TOP);
	node_id node = guid == KEEPER_KEY ? NO_NODE : fabric_find_node(fabric, guid);
	uint32_t seen = digest_bytes(record->value, record->value_size) | 1;

	if (guid == KEEPER_KEY)
		warm->keeper = field_get(record->value, RECORD_GUID);
	/* A switch that still differs once it is read is in flux, and its next record is due. */
	if (node == NO_NODE || !is_live_switch(fabric, node) || top > LID_UNICAST_MAX ||
	    record->value_size < record_size(top) || warm->switches[node].record_seen == seen)
		return;
	warm->switches[node].record_seen = seen;
	warm->switches[node].top = top;
	copy_compare_groups(warm, node,
			    record->value_size >= record_size(top) + RECORD_GROUPS_SIZE ?
				    record->value + record_size(top) :
				    NULL);
	compare_switch(warm, node, record->value, top);
}

static void find_keeper(void *context, const struct ledger_record *record)
{
	if (record->key_size == sizeof(uint64_t) &&
	    field_get(record->key, RECORD_GUID) == KEEPER_KEY)
		take_record(context, record);
}

/* Other masters pass the records on as they found them. */
static bool keeper_is_master(const struct warm *warm)
{
	const struct model *model = warm->model;
	port_id keeper = warm->keeper ? fabric_find_port(model->fabric, warm->keeper) : NO_PORT;

	return keeper != NO_PORT && keeper != model->self && own_link_is_up(model) &&
	       model->fabric->ports[model->self].state == PORT_ACTIVE &&
	       model->fabric->ports[keeper].lid &&
	       model->fabric->ports[keeper].lid == own_sm_lid(model);
}

void copy_compare(struct warm *warm)
{
	struct model *model = warm->model;

	warm->keeper = 0;
	ledger_each(model->ledger, LEDGER_SWITCH_TABLE, find_keeper, warm);
	if (keeper_is_master(warm))
		ledger_each(model->ledger, LEDGER_SWITCH_TABLE, take_record, warm);
	warm->next_copied = 0;
	warm->next_comparison = model->now + COMPARISON_PAUSE;
}

uint64_t copy_follow(struct warm *warm, uint64_t generation)
{
	/* A switch that has only now been found has a record already. */
	uint64_t sequence = ledger_sequence(warm->model->ledger) + generation;

	if (sequence == warm->compared_sequence)
		return NEVER;
	if (warm->model->now < warm->next_comparison)
		return warm->next_comparison;
	warm->compared_sequence = sequence;
	copy_compare(warm);
	return 0;
}

void copy_distrust(struct warm *warm)
{
	for (node_id node = 0; node < warm->model->fabric->node_count; node++)
		warm->switches[node].record_seen = 0;
	warm->compared_sequence = 0;
}

/* Here `value` is the switch's top. */
static void block_read(struct model *model, const struct operation *operation, const uint8_t *data)
{
	struct warm *warm = operation->owner;
	lid_t first = operation->block * LFT_BLOCK, top = operation->value;

	copy_cover(warm, operation->node, top);
	memcpy(routes_edit(warm->copy, operation->node) + first, data,
	       MIN(LFT_BLOCK, top + 1 - first));
	model_changed(model, CHANGE_PUBLISHED);
}

void copy_block_failed(struct model *model, const struct operation *operation,
		       int status G_GNUC_UNUSED)
{
	struct warm *warm = operation->owner;

	slices_drop(warm->slices, operation->node);
	warm->switches[operation->node].is_whole = false;
	agenda_read(model, operation->port, READ_EXAMINE);
	agenda_ask(model, WORK_PASS);
}

static void add_switch(struct warm *warm, node_id node)
{
	static const struct operation_type type = { .answered = block_read,
						    .failed = copy_block_failed };
	struct switch_copy *status = &warm->switches[node];
	bool plain_is_idle = copy_add_adaptive(warm, node);

	for (lid_t first = 0; !plain_is_idle && first <= status->top; first += LFT_BLOCK) {
		struct operation read =
			table_at(warm->model, port_id_of(warm->model->fabric, node, 0),
				 UMAD_SM_ATTR_LINEAR_FT, first / LFT_BLOCK, LFT_BLOCK);

		read.type = &type;
		read.value = status->top;
		if (status->stale_segments >> first / SEGMENT_LIDS & 1)
			slices_add(warm->slices, warm, read);
	}
	status->stale_segments = 0;
	status->is_whole = true;
}

bool copy_step(struct warm *warm)
{
	const struct model *model = warm->model;

	for (; warm->next_copied < model->fabric->node_count && slices_have_room(warm->slices);
	     warm->next_copied++)
		if ((warm->switches[warm->next_copied].stale_segments ||
		     warm->switches[warm->next_copied].stale_groups) &&
		    !model->nodes[warm->next_copied].silent)
			add_switch(warm, warm->next_copied);
	return slices_send(warm->slices);
}

bool copy_is_whole(const struct warm *warm)
{
	for (node_id node = 0; node < warm->model->fabric->node_count; node++)
		if (is_live_switch(warm->model->fabric, node) && !warm->switches[node].is_whole)
			return false;
	return true;
}

bool copy_is_warm(const struct warm *warm)
{
	return keeper_is_master(warm) && copy_is_whole(warm);
}
