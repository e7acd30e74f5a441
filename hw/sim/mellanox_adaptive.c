/* Mellanox's adaptive routing. Its tables are apart from the plain one, and start as rubbish. */
#include "hw/sim/choices.h"

enum { USUAL_MASKS = 2048, SUBGROUPS = 2, RUBBISH = 0x41 };

static struct sim_adaptive *adaptive_of(const struct sma_request *request)
{
	return request->sim->nodes[request->node].adaptive;
}

bool sim_mellanox_is_able(const struct sim *sim, node_id id)
{
	const struct node *node = &sim->fabric->nodes[id];

	return !sim->nodes[id].adaptive->unable && mellanox_has_general_info(node) &&
	       !node_is_aggregation(node);
}

static unsigned mask_room(const struct sim_adaptive *adaptive)
{
	return MIN(adaptive->group_room ?: USUAL_MASKS, MELLANOX_GROUPS_MAX);
}

void sim_mellanox_reset(struct sim *sim, node_id id)
{
	struct sim_adaptive *adaptive = sim->nodes[id].adaptive;
	const struct node *node = &sim->fabric->nodes[id];

	memset(adaptive->info, 0, sizeof(adaptive->info));
	adaptive->private_mode = 0;
	for (port_id port = node->first_port; port <= node->first_port + node->port_count; port++)
		if (sim_reordered_sls(sim, port))
			field_put(sim->ports[port].tables[TABLE_VENDOR_PORT],
				  MELLANOX_PORT_REORDERED_SLS, 0);
}

uint16_t sim_reordered_sls(const struct sim *sim, port_id port)
{
	const uint8_t *info = sim->ports[port].tables[TABLE_VENDOR_PORT];

	return info ? field_get(info, MELLANOX_PORT_REORDERED_SLS) : 0;
}

static uint16_t check_request(struct sma_request *request, unsigned blocks)
{
	if (!sim_mellanox_is_able(request->sim, request->node))
		return sim_sma_refuse(request, SIM_REFUSED_UNSUPPORTED,
				      "GeneralInfo does not announce it");
	if (request->modifier >= blocks)
		return sim_sma_refuse(request, SIM_REFUSED_MODIFIER,
				      "there is no such block, or the modifier has other bits");
	request->length = ADAPTIVE_BLOCK_SIZE;
	return 0;
}

static unsigned group_cap(const struct sim_adaptive *adaptive, const uint8_t *info)
{
	return mask_room(adaptive) / (field_get(info, MELLANOX_EXTRA_SUBGROUPS) + 1);
}

static uint16_t set_info(struct sma_request *request)
{
	static const uint32_t settings[] = {
		MELLANOX_NO_FALLBACK,	   MELLANOX_BY_SL_ENABLED,     MELLANOX_EXTRA_SUBGROUPS,
		MELLANOX_ADAPTIVE_ENABLED, MELLANOX_RECOVERY_ENABLED,  MELLANOX_GROUP_TOP,
		MELLANOX_SL_MASK,	   MELLANOX_STATIC_TRANSPORTS, 0
	};
	struct sim_adaptive *adaptive = adaptive_of(request);
	uint8_t *info = request->data;

	if (field_get(info, MELLANOX_EXTRA_SUBGROUPS) >= SUBGROUPS ||
	    field_get(info, MELLANOX_GROUP_TOP) >= group_cap(adaptive, info))
		return sim_sma_refuse(request, SIM_REFUSED_VALUE,
				      "GroupTop or the subgroups are beyond the switch's");
	if (field_get(info, MELLANOX_NOTIFICATIONS_ENABLED) ||
	    field_get(info, MELLANOX_EXTRAS_ENABLED) ||
	    (field_get(info, MELLANOX_RECOVERY_ENABLED) &&
	     has_adaptive_quirk(adaptive, ADAPTIVE_LACKS_RECOVERY)))
		return sim_sma_refuse(request, SIM_REFUSED_VALUE,
				      "it enables what the switch lacks");
	if (has_adaptive_quirk(adaptive, ADAPTIVE_IGNORES_OFF) ||
	    has_adaptive_quirk(adaptive, ADAPTIVE_STAYS_ON))
		sim_copy_fields(info, adaptive->info,
				(const uint32_t[]){ MELLANOX_ADAPTIVE_ENABLED, 0 }, true);
	request->rerouted = mellanox_adapts(info) || mellanox_adapts(adaptive->info);
	sim_copy_fields(adaptive->info, info, settings, false);
	return 0;
}

uint16_t sim_adaptive_info(struct sma_request *request)
{
	const struct sim_adaptive *adaptive = adaptive_of(request);
	uint16_t status = check_request(request, 1) ?: request->set ? set_info(request) : 0;
	uint8_t *info = request->data;

	if (status)
		return status;
	memcpy(info, adaptive->info, ADAPTIVE_BLOCK_SIZE);
	field_put(info, MELLANOX_BY_SL_SUPPORTED, 1);
	field_put(info, MELLANOX_BY_TRANSPORT_SUPPORTED, 1);
	field_put(info, MELLANOX_RECOVERY_SUPPORTED,
		  !has_adaptive_quirk(adaptive, ADAPTIVE_LACKS_RECOVERY));
	field_put(info, MELLANOX_SUBGROUPS_SUPPORTED, SUBGROUPS);
	field_put(info, MELLANOX_GROUP_CAP, group_cap(adaptive, info));
	return 0;
}

/* Of private tables only the first is modelled, which is the adaptive table. */
uint16_t sim_private_info(struct sma_request *request)
{
	struct sim_adaptive *adaptive = adaptive_of(request);
	uint16_t status = check_request(request, 1);

	if (status)
		return status;
	if (request->set) {
		request->rerouted = true;
		adaptive->private_mode = field_get(request->data, MELLANOX_PRIVATE_MODE);
	}
	memset(request->data, 0, ADAPTIVE_BLOCK_SIZE);
	field_put(request->data, MELLANOX_PRIVATE_MODE, adaptive->private_mode);
	return 0;
}

static uint16_t serve_table(struct sma_request *request, struct sim_blocks *table, unsigned width)
{
	const struct sim_adaptive *adaptive = adaptive_of(request);

	if (request->set && has_adaptive_quirk(adaptive, ADAPTIVE_REFUSES_WHILE_OFF) &&
	    !sim_adapts(request->sim, request->node))
		return sim_sma_refuse(request, SIM_REFUSED_STATE, "adaptive routing is off");
	sim_adaptive_blocks(
		request, table,
		has_adaptive_quirk(adaptive, ADAPTIVE_OTHER_MODIFIER) ? 0 : request->modifier, 1,
		RUBBISH, width);
	return 0;
}

static bool names_only_ports(const uint8_t *mask, unsigned port_count)
{
	for (unsigned number = port_count + 1; number < 8 * MELLANOX_MASK_SIZE; number++)
		if (field_get(mask, mellanox_mask_field(number)))
			return false;
	return !field_get(mask, mellanox_mask_field(0));
}

uint16_t sim_adaptive_groups(struct sma_request *request)
{
	struct sim_adaptive *adaptive = adaptive_of(request);
	unsigned ports = request->sim->fabric->nodes[request->node].port_count;
	uint16_t status = check_request(request, (mask_room(adaptive) + 1) / 2);

	if (!status && request->set &&
	    !(names_only_ports(request->data, ports) &&
	      names_only_ports(request->data + MELLANOX_MASK_SIZE, ports)))
		return sim_sma_refuse(request, SIM_REFUSED_VALUE,
				      "a group has port 0, or a port that the switch lacks");
	return status ?: serve_table(request, &adaptive->groups, 0);
}

uint16_t sim_adaptive_lft(struct sma_request *request)
{
	unsigned lids = request->sim->fabric->nodes[request->node].lft_cap;

	return check_request(request, (lids - 1) / MELLANOX_ENTRIES_PER_BLOCK + 1) ?:
		       serve_table(request, &adaptive_of(request)->entries, MELLANOX_ENTRY_SIZE);
}

uint16_t sim_mellanox_plain_block(struct sma_request *request)
{
	struct sim_adaptive *adaptive = adaptive_of(request);
	bool was_on = mellanox_adapts(adaptive->info);

	if (was_on && request->set && field_get(adaptive->info, MELLANOX_NO_FALLBACK))
		return sim_sma_refuse(request, SIM_REFUSED_STATE, "NoFallback is set");
	uint16_t status = sim_lft_blocks(request, request->modifier, 1);

	if (status || !was_on || (request->set && has_adaptive_quirk(adaptive, ADAPTIVE_STAYS_ON)))
		return status;
	if (request->set) {
		field_put(adaptive->info, MELLANOX_ADAPTIVE_ENABLED, 0);
		field_put(adaptive->info, MELLANOX_RECOVERY_ENABLED, 0);
		request->rerouted = true;
		sim_watch_forget(request->sim);
	} else if (has_adaptive_quirk(adaptive, ADAPTIVE_HIDES_PLAIN_TABLE)) {
		memset(request->data, NO_ROUTE, LFT_BLOCK);
	}
	return 0;
}

/* Rubbish has port 0, which no Set can put there. */
static void add_subgroup(const struct sim_adaptive *adaptive, unsigned index, unsigned port_count,
			 struct sim_choices *choices)
{
	const uint8_t *mask = index * MELLANOX_MASK_SIZE < adaptive->groups.size ?
				      adaptive->groups.bytes + index * MELLANOX_MASK_SIZE :
				      NULL;

	if (!mask || field_get(mask, mellanox_mask_field(0))) {
		choices->fault = "its group has never been written";
		return;
	}
	for (unsigned number = 1; number <= port_count; number++)
		if (field_get(mask, mellanox_mask_field(number)) &&
		    !memchr(choices->group, number, choices->count))
			choices->group[choices->count++] = number;
}

void sim_mellanox_choices(const struct sim *sim, node_id node, lid_t lid,
			  struct sim_choices *choices)
{
	static const uint8_t rubbish[MELLANOX_ENTRY_SIZE] = { RUBBISH, RUBBISH, RUBBISH, RUBBISH };
	const struct sim_adaptive *adaptive = sim->nodes[node].adaptive;
	const uint8_t *info = adaptive->info,
		      *entry = lid * MELLANOX_ENTRY_SIZE < adaptive->entries.size ?
				       adaptive->entries.bytes + lid * MELLANOX_ENTRY_SIZE :
				       rubbish;
	unsigned group = field_get(entry, MELLANOX_ENTRY_GROUP),
		 subgroups = field_get(info, MELLANOX_EXTRA_SUBGROUPS) + 1;

	choices->port = has_adaptive_quirk(adaptive, ADAPTIVE_OTHER_ENTRIES) ?
				NO_ROUTE :
				field_get(entry, MELLANOX_ENTRY_PORT);
	if (field_get(entry, MELLANOX_ENTRY_STATE) == ENTRY_STATIC)
		return;
	if (group > field_get(info, MELLANOX_GROUP_TOP) || field_get(entry, MELLANOX_ENTRY_TABLE)) {
		choices->fault = "its group lies above GroupTop, or in another table";
		return;
	}
	for (unsigned i = 0; i < subgroups; i++)
		add_subgroup(adaptive, group * subgroups + i, sim->fabric->nodes[node].port_count,
			     choices);
	if (!choices->count && !choices->fault)
		choices->fault = "its group is empty";
	if (field_get(info, MELLANOX_ADAPTIVE_ENABLED))
		choices->sls = field_get(info, MELLANOX_BY_SL_ENABLED) ?
				       field_get(info, MELLANOX_SL_MASK) :
				       ALL_SLS;
	choices->recovers = field_get(info, MELLANOX_RECOVERY_ENABLED);
	choices->reorders_all =
		~field_get(info, MELLANOX_STATIC_TRANSPORTS) & (TRANSPORT_UD | TRANSPORT_UC);
}
