/* What adaptive devices have in common in both dialects. */
#include "hw/sim/choices.h"

#include <infiniband/umad_sm.h>

#include "ib/attr_ib.h"

enum { GROWTH = 1024 };

static bool is_omnipath(const struct sim *sim)
{
	return sim_dialect(sim) == DIALECT_OMNIPATH;
}

static void empty(struct sim_blocks *table)
{
	g_free(table->bytes);
	*table = (struct sim_blocks){ 0 };
}

void sim_adaptive_reset(struct sim *sim, node_id node)
{
	struct sim_adaptive *adaptive = sim->nodes[node].adaptive;

	empty(&adaptive->groups);
	empty(&adaptive->entries);
	(is_omnipath(sim) ? sim_opa_adaptive_reset : sim_mellanox_reset)(sim, node);
}

bool sim_adapts(const struct sim *sim, node_id node)
{
	const struct sim_node *device = &sim->nodes[node];

	if (is_omnipath(sim))
		return field_get(device->switch_info, OPA_SWITCH_ADAPTIVE_ENABLED);
	return mellanox_adapts(device->adaptive->info) || device->adaptive->private_mode;
}

void sim_choices(const struct sim *sim, node_id node, lid_t lid, struct sim_choices *choices)
{
	const struct sim_node *device = &sim->nodes[node];

	choices->port =
		lid <= device->lft_top && lid < device->lft_size ? device->lft[lid] : NO_ROUTE;
	choices->count = choices->sls = 0;
	choices->recovers = choices->reorders_all = false;
	choices->fault = NULL;
	if (lid <= device->lft_top && sim_adapts(sim, node))
		(is_omnipath(sim) ? sim_opa_choices : sim_mellanox_choices)(sim, node, lid,
									    choices);
}

void sim_adaptive_blocks(struct sma_request *request, struct sim_blocks *table, uint32_t block,
			 unsigned count, uint8_t blank, unsigned width)
{
	uint32_t first = block * ADAPTIVE_BLOCK_SIZE, size = count * ADAPTIVE_BLOCK_SIZE;

	sim_grow(&table->bytes, &table->size, (first + size + GROWTH - 1) & -GROWTH, 1, blank);
	request->rerouted = request->set && sim_adapts(request->sim, request->node) &&
			    memcmp(table->bytes + first, request->data, size) != 0;
	request->first_lid = width ? first / width : 1;
	request->end_lid =
		width ? (first + size) / width : request->sim->nodes[request->node].lft_top + 1;
	sim_exchange(request, 0, table->bytes + first, size);
}

/* The Active end port to which the static ports lead, or NO_PORT. */
static port_id receiver_of(const struct sim *sim, node_id node, lid_t lid)
{
	struct sim_choices choices;

	for (unsigned hops = 0; hops < ROUTE_HOPS_MAX; hops++) {
		sim_choices(sim, node, lid, &choices);
		if (choices.port > sim->fabric->nodes[node].port_count)
			break;
		port_id out = port_id_of(sim->fabric, node, choices.port),
			next = choices.port ? live_port(sim, out)->peer : out;

		if (next == NO_PORT || live_port(sim, next)->state != PORT_ACTIVE)
			break;
		if (is_end_port(sim, next))
			return sim_port_has_lid(sim, next, lid) ? next : NO_PORT;
		node = live_port(sim, next)->node;
	}
	return NO_PORT;
}

static const char *fault_in(const struct sim *sim, node_id node, lid_t lid)
{
	struct sim_choices choices;

	sim_choices(sim, node, lid, &choices);
	if (choices.fault || !choices.count || !choices.sls || is_omnipath(sim))
		return choices.fault;
	if (choices.reorders_all)
		return "UD and UC packets may be reordered";
	port_id receiver = receiver_of(sim, node, lid);

	return receiver != NO_PORT && choices.sls & ~sim_reordered_sls(sim, receiver) ?
		       "the receiver has not been told that packets may be reordered" :
		       NULL;
}

static bool carries_traffic(const struct sim *sim, node_id node)
{
	for (unsigned number = 1; number <= sim->fabric->nodes[node].port_count; number++)
		if (port_of(sim->fabric, node, number)->state == PORT_ACTIVE)
			return true;
	return false;
}

void sim_choices_check(struct sim *sim, node_id node, lid_t first, lid_t end)
{
	if (!node_is_switch(&sim->fabric->nodes[node]) || !sim_adapts(sim, node) ||
	    !carries_traffic(sim, node))
		return;
	for (lid_t lid = MAX(first, 1); lid < MIN(end, sim->nodes[node].lft_top + 1); lid++) {
		const char *fault = fault_in(sim, node, lid);

		if (fault && !sim->stats.unsafe_choices++)
			g_snprintf(sim->stats.first_unsafe, sizeof(sim->stats.first_unsafe),
				   "\"%s\", LID %u: %s", sim->fabric->nodes[node].description, lid,
				   fault);
		if (fault)
			return;
	}
}

static node_id end_of(const struct sim *sim, node_id node)
{
	return node == NO_NODE ? sim->fabric->node_count : node + 1;
}

void sim_set_adaptive(struct sim *sim, node_id node, bool able, unsigned groups)
{
	SIM_LOCKED(sim);
	for (node_id at = node == NO_NODE ? 0 : node; at < end_of(sim, node); at++) {
		sim->nodes[at].adaptive->unable = !able;
		sim->nodes[at].adaptive->group_room = groups;
		sim_adaptive_reset(sim, at);
	}
	sim_watch_forget(sim);
}

void sim_set_adaptive_quirk(struct sim *sim, node_id node, enum adaptive_quirk quirk, bool on)
{
	SIM_LOCKED(sim);
	for (node_id at = node == NO_NODE ? 0 : node; at < end_of(sim, node); at++) {
		unsigned *quirks = &sim->nodes[at].adaptive->quirks;

		*quirks = (*quirks & ~(1U << quirk)) | (unsigned)on << quirk;
	}
	sim_watch_forget(sim);
}

const char *sim_adaptive_quirk_name(enum adaptive_quirk quirk)
{
	static const char *const names[ADAPTIVE_QUIRK_COUNT] = {
		[ADAPTIVE_REFUSES_WHILE_OFF] = "refuses-while-off",
		[ADAPTIVE_OTHER_MODIFIER] = "other-modifier",
		[ADAPTIVE_OTHER_ENTRIES] = "other-entries",
		[ADAPTIVE_HIDES_PLAIN_TABLE] = "hides-plain-table",
		[ADAPTIVE_IGNORES_OFF] = "ignores-off",
		[ADAPTIVE_STAYS_ON] = "stays-on",
		[ADAPTIVE_LACKS_RECOVERY] = "lacks-recovery",
	};

	return names[quirk];
}

struct sim_adaptive_facts sim_adaptive_facts(struct sim *sim)
{
	struct sim_adaptive_facts facts = { 0 };
	struct sim_choices choices;

	SIM_LOCKED(sim);
	for (node_id node = 0; node < sim->fabric->node_count; node++) {
		if (!node_is_switch(&sim->fabric->nodes[node]) || !sim_adapts(sim, node))
			continue;
		facts.switches++;
		for (lid_t lid = 1; lid <= sim->nodes[node].lft_top; lid++) {
			sim_choices(sim, node, lid, &choices);
			facts.entries += choices.count > 0;
		}
	}
	for (port_id port = 0; port < sim->fabric->port_count; port++)
		facts.reordering_ports += sim_reordered_sls(sim, port) != 0;
	return facts;
}
