/* The attributes through which a manager finds virtual ports, and brings them up. */
#include "hw/sim/model.h"
#include "ib/attr_vport.h"

enum { NO_LID = 0xffff };

/* Returns a status. */
static uint16_t check_support(struct sma_request *request)
{
	const struct sim_virtualization *all = sim_virtualization(request->sim, request->end);

	request->length = IB_SMP_DATA_SIZE;
	if (!all || has_quirk(request->sim, QUIRK_LACKS_ATTRIBUTES))
		return sim_sma_refuse(request, SIM_REFUSED_UNSUPPORTED,
				      "the port has no virtual ports");
	if (!all->enabled && request->attribute != ATTR_VIRTUALIZATION_INFO &&
	    (request->set || has_quirk(request->sim, QUIRK_HIDES_WHILE_OFF)))
		return sim_sma_refuse(request, SIM_REFUSED_STATE, "virtualization is not enabled");
	return 0;
}

static enum port_state state_at(const struct sim *sim, port_id port, unsigned index)
{
	const struct sim_vport *vport = sim_vport(sim, vport_id(port, index));

	if (vport && !index && has_quirk(sim, QUIRK_HOST_KEEPS_RUNNING))
		return live_port(sim, port)->state;
	return vport ? vport->state : PORT_DOWN;
}

static void set_virtualization(struct sma_request *request, struct sim_virtualization *all)
{
	struct sim *sim = request->sim;
	bool enabled = field_get(request->data, VIRTUALIZATION_ENABLE);

	if (field_get(request->data, VIRTUALIZATION_STATE_CHANGE) !=
	    has_quirk(sim, QUIRK_ZERO_CLEARS))
		all->changed = false;
	if (enabled != all->enabled)
		sim_vports_enable(sim, request->end, enabled);
	if (field_get(request->data, VIRTUALIZATION_REREGISTER))
		for (unsigned index = 0; index < all->count; index++)
			if (state_at(sim, request->end, index) == PORT_ACTIVE)
				sim_host_rejoin(sim, vport_id(request->end, index));
}

uint16_t sim_virtualization_info(struct sma_request *request)
{
	struct sim_virtualization *all = sim_virtualization(request->sim, request->end);
	uint16_t status = check_support(request);
	bool reregister = request->set && field_get(request->data, VIRTUALIZATION_REREGISTER);

	if (status)
		return status;
	if (request->set && has_quirk(request->sim, QUIRK_CHECKS_FIELDS) &&
	    field_get(request->data, VIRTUALIZATION_CAP) != SIM_VPORT_CAP)
		return sim_sma_refuse(request, SIM_REFUSED_VALUE, "a read-only field differs");
	if (request->set)
		set_virtualization(request, all);
	uint64_t top = 0;

	for (uint64_t index = 1; index < all->count; index++)
		if (state_at(request->sim, request->end, index) != PORT_DOWN)
			top = index;
	memset(request->data, 0, IB_SMP_DATA_SIZE);
	field_put(request->data, VIRTUALIZATION_CAP, SIM_VPORT_CAP);
	field_put(request->data, VIRTUALIZATION_TOP, top);
	field_put(request->data, VIRTUALIZATION_ENABLE, all->enabled);
	field_put(request->data, VIRTUALIZATION_REREGISTER, reregister);
	field_put(request->data, VIRTUALIZATION_STATE_CHANGE, all->changed);
	field_put(request->data, VIRTUALIZATION_REVISION,
		  has_quirk(request->sim, QUIRK_NEW_REVISION));
	return 0;
}

static uint16_t refuse_modifier(struct sma_request *request)
{
	return sim_sma_refuse(request, SIM_REFUSED_MODIFIER, "there is no such index or block");
}

uint16_t sim_vport_states(struct sma_request *request)
{
	uint16_t status = check_support(request);

	if (status || request->modifier >= SIM_VPORT_CAP / VPORT_STATES_PER_BLOCK)
		return status ?: refuse_modifier(request);
	for (unsigned at = 0; at < VPORT_STATES_PER_BLOCK; at++)
		field_put(request->data, field_at(VPORT_FIRST_STATE, at),
			  state_at(request->sim, request->end,
				   request->modifier * VPORT_STATES_PER_BLOCK + at));
	return 0;
}

/* What a modifier names. An index that is not in use reads as a blank one. */
struct named {
	port_id id;
	unsigned block;
	enum port_state state;
	uint64_t guid;
	struct sim_vport *vport;
};

static void show_info(const struct named *named, uint8_t *info)
{
	memset(info, 0, IB_SMP_DATA_SIZE);
	field_put(info, VPORT_STATE, named->state);
	field_put(info, VPORT_LID_REQUIRED, named->vport->own_lid);
	field_put(info, VPORT_GUID_CAP, 1);
	field_put(info, VPORT_CAPABILITIES, VPORT_CAP_CM);
	field_put(info, VPORT_LID, named->vport->own_lid ? named->vport->lid ?: NO_LID : 0);
	field_put(info, VPORT_LID_BY_INDEX, named->vport->lid_index);
	field_put(info, VPORT_GUID, named->guid);
	field_put(info, VPORT_PROFILE, endpoint_index(named->id));
}

static bool echoes(const struct named *named, const uint8_t *info)
{
	static const uint32_t writable[] = { VPORT_STATE, VPORT_REREGISTER, 0 };
	uint8_t held[IB_SMP_DATA_SIZE];

	show_info(named, held);
	sim_copy_fields(held, info, writable, false);
	if (named->vport->own_lid && !field_get(info, VPORT_STATE))
		field_put(held, VPORT_LID, field_get(info, VPORT_LID));
	return !memcmp(held, info, sizeof(held));
}

static const char *check_values(const struct sma_request *request, const struct named *named)
{
	const struct sim *sim = request->sim;
	unsigned lid = field_get(request->data, VPORT_LID);

	if (has_quirk(sim, QUIRK_CHECKS_FIELDS) && !echoes(named, request->data))
		return "a field differs that this Set cannot change";
	if (named->vport->own_lid && lid > LID_UNICAST_MAX)
		return "the LID must be a unicast LID";
	if (named->vport->own_lid && has_quirk(sim, QUIRK_LMC_APPLIES) &&
	    lid % (1U << live_port(sim, request->end)->lmc))
		return "the LID is not aligned to the port's LMC";
	return NULL;
}

static const char *check_state(const struct sma_request *request, const struct named *named,
			       unsigned state)
{
	enum port_state next =
		named->state == PORT_INIT && !has_quirk(request->sim, QUIRK_SKIPS_ARMED) ?
			PORT_ARMED :
			PORT_ACTIVE;

	if (named->state == PORT_DOWN)
		return "the virtual port is Down";
	if (!state || state == named->state)
		return NULL;
	if (state != next)
		return "that state does not follow the present one";
	if (state == PORT_ACTIVE && live_port(request->sim, request->end)->state != PORT_ACTIVE)
		return "the physical port is not Active";
	if (state == PORT_ACTIVE && named->vport->own_lid && !field_get(request->data, VPORT_LID))
		return "it requires a LID, and has none";
	return NULL;
}

static uint16_t set_info(struct sma_request *request, struct named *named)
{
	unsigned state = field_get(request->data, VPORT_STATE);
	const char *rule = check_state(request, named, state);
	bool activates = state == PORT_ACTIVE && named->state != state;

	if (rule)
		return sim_sma_refuse(request, SIM_REFUSED_STATE, rule);
	if (state == named->state && !has_quirk(request->sim, QUIRK_TAKES_REPEATS))
		return sim_sma_refuse(request, SIM_REFUSED_SAME_STATE,
				      "it is in that state already");
	if ((rule = check_values(request, named)))
		return sim_sma_refuse(request, SIM_REFUSED_VALUE, rule);
	if (named->vport->own_lid)
		named->vport->lid = field_get(request->data, VPORT_LID);
	named->vport->state = named->state = state ?: named->state;
	if (activates || field_get(request->data, VPORT_REREGISTER))
		sim_host_rejoin(request->sim, named->id);
	sim_endpoints_port_changed(request->sim, request->end);
	return 0;
}

static uint16_t info(struct sma_request *request, struct named *named)
{
	bool reregister = request->set && field_get(request->data, VPORT_REREGISTER);
	uint16_t status = request->set ? set_info(request, named) : 0;

	show_info(named, request->data);
	field_put(request->data, VPORT_REREGISTER, reregister);
	return status;
}

static uint16_t pkeys(struct sma_request *request, const struct named *named)
{
	struct sim *sim = request->sim;

	if (named->block * IB_PKEYS_PER_BLOCK >= sim_pkey_capacity(sim, named->id))
		return refuse_modifier(request);
	if (request->set && named->state == PORT_DOWN)
		return sim_sma_refuse(request, SIM_REFUSED_STATE, "the virtual port is Down");
	uint8_t *table =
		named->state == PORT_DOWN ? named->vport->pkeys : sim_pkeys_of(sim, named->id);
	size_t first = (size_t)named->block * IB_SMP_DATA_SIZE,
	       size = MIN(IB_SMP_DATA_SIZE, 2 * sim_pkey_capacity(sim, named->id) - first);

	sim_exchange(request, 0, table + first, size);
	memset(request->data + size, 0, IB_SMP_DATA_SIZE - size);
	request->length = IB_SMP_DATA_SIZE;
	if (request->set)
		sim_endpoints_port_changed(sim, request->end);
	return 0;
}

static void show_node(const struct sma_request *request, const struct named *named)
{
	const struct sim *sim = request->sim;
	bool is_host = !is_vport(named->id);

	memset(request->data, 0, IB_SMP_DATA_SIZE);
	if (request->attribute == ATTR_VPORT_GUID_INFO) {
		field_put(request->data, FIELD(0, 0, 64), named->guid);
	} else if (request->attribute == ATTR_VNODE_DESCRIPTION) {
		memcpy(request->data,
		       is_host ? sim->nodes[request->node].description : named->vport->description,
		       DESCRIPTION_SIZE);
	} else {
		field_put(request->data, VNODE_PARTITION_CAP, sim_pkey_capacity(sim, named->id));
		field_put(request->data, VNODE_LOCAL_PORT, 1);
		field_put(request->data, VNODE_PORT_COUNT, 1);
		field_put(request->data, VNODE_GUID,
			  is_host ? sim->fabric->nodes[request->node].guid : named->guid);
	}
}

uint16_t sim_vport_attribute(struct sma_request *request)
{
	struct sim *sim = request->sim;
	unsigned high = request->modifier >> VPORT_INDEX_SHIFT, low = request->modifier & 0xffff;
	bool swapped = has_quirk(sim, QUIRK_INDEX_IS_LOW);
	unsigned index = swapped ? low : high;
	uint16_t status = check_support(request);
	struct sim_vport unused = { 0 };

	if (status || index >= SIM_VPORT_CAP)
		return status ?: refuse_modifier(request);
	struct named named = { .id = vport_id(request->end, index),
			       .block = swapped ? high : low,
			       .state = state_at(sim, request->end, index) };

	named.vport = named.state == PORT_DOWN ? &unused : sim_vport(sim, named.id);
	named.guid = index ? named.vport->guid : live_port(sim, request->end)->guid;
	if (request->attribute == ATTR_VPORT_PKEY_TABLE)
		return pkeys(request, &named);
	if (request->attribute == ATTR_VPORT_INFO)
		return info(request, &named);
	if (request->attribute == ATTR_VPORT_GUID_INFO && named.block)
		return refuse_modifier(request);
	show_node(request, &named);
	return 0;
}
