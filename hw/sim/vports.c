/* Virtual ports: how hosts make and remove them, and which packets each takes. */
#include "hw/sim/model.h"
#include "ib/attr_vport.h"

const char *sim_quirk_name(enum sim_quirk quirk)
{
	static const char *const names[QUIRK_COUNT] = {
		[QUIRK_SKIPS_ARMED] = "skips-armed",
		[QUIRK_TAKES_REPEATS] = "takes-repeats",
		[QUIRK_CHECKS_FIELDS] = "checks-fields",
		[QUIRK_FORGETS_ENABLE] = "forgets-enable",
		[QUIRK_LMC_APPLIES] = "lmc-applies",
		[QUIRK_HOST_KEEPS_RUNNING] = "host-keeps-running",
		[QUIRK_SHARES_HOST_KEYS] = "shares-host-keys",
		[QUIRK_KEEPS_OLD_SETTINGS] = "keeps-old-settings",
		[QUIRK_HIDES_WHILE_OFF] = "hides-while-off",
		[QUIRK_INDEX_IS_LOW] = "index-is-low",
		[QUIRK_GENERIC_TRAPS] = "generic-traps",
		[QUIRK_TRAPS_FROM_VPORT] = "traps-from-vport",
		[QUIRK_TRAPS_ONCE] = "traps-once",
		[QUIRK_ZERO_CLEARS] = "zero-clears",
		[QUIRK_LOSES_TRAPS] = "loses-traps",
		[QUIRK_LACKS_ATTRIBUTES] = "lacks-attributes",
		[QUIRK_NEW_REVISION] = "new-revision",
	};

	return names[quirk];
}

void sim_set_quirk(struct sim *sim, enum sim_quirk quirk, bool on)
{
	SIM_LOCKED(sim);
	sim->quirks = (sim->quirks & ~(1U << quirk)) | (uint32_t)on << quirk;
}

static const struct sim_vport blank = { .state = PORT_DOWN, .pkeys = { 0xff, 0xff } };

struct sim_virtualization *sim_virtualization(struct sim *sim, port_id port)
{
	struct sim_virtualization **held = &sim->ports[port].virtualization;

	if (*held || !port_can_virtualize(sim->fabric, port))
		return *held;
	*held = g_new(struct sim_virtualization, 1);
	**held = (struct sim_virtualization){ .count = 1,
					      .vports = g_memdup2(&blank, sizeof(blank)) };
	(*held)->vports->exists = true;
	return *held;
}

void sim_vports_free(struct sim *sim, port_id port)
{
	struct sim_virtualization *all = g_steal_pointer(&sim->ports[port].virtualization);

	for (unsigned index = 1; all && index < all->count; index++)
		sim_host_free(sim, vport_id(port, index));
	g_free(all ? all->vports : NULL);
	g_free(all);
}

struct sim_vport *sim_vport(const struct sim *sim, port_id endpoint)
{
	const struct sim_virtualization *all = sim->ports[endpoint_host(endpoint)].virtualization;

	if (!all || endpoint_index(endpoint) >= all->count || !(is_vport(endpoint) || all->enabled))
		return NULL;
	return &all->vports[endpoint_index(endpoint)];
}

uint64_t sim_guid_of(const struct sim *sim, port_id endpoint)
{
	if (!is_vport(endpoint))
		return live_port(sim, endpoint)->guid;
	return sim_vport(sim, endpoint) ? sim_vport(sim, endpoint)->guid : 0;
}

lid_t sim_lid_of(const struct sim *sim, port_id endpoint)
{
	port_id host = endpoint_host(endpoint);
	const struct sim_vport *vport = sim_vport(sim, endpoint);

	if (vport && !vport->own_lid && vport->lid_index <= VPORT_INDEX_MAX)
		vport = sim_vport(sim, vport_id(host, vport->lid_index));
	return vport && vport->exists && vport->own_lid ? vport->lid : live_port(sim, host)->lid;
}

enum port_state sim_state_of(const struct sim *sim, port_id endpoint)
{
	const struct sim_vport *vport = sim_vport(sim, endpoint);

	if (is_vport(endpoint))
		return vport ? vport->state : PORT_DOWN;
	return vport && !has_quirk(sim, QUIRK_HOST_KEEPS_RUNNING) ?
		       MIN(vport->state, live_port(sim, endpoint)->state) :
		       live_port(sim, endpoint)->state;
}

uint8_t *sim_pkeys_of(struct sim *sim, port_id endpoint)
{
	struct sim_vport *vport = sim_vport(sim, endpoint);

	if (vport && (is_vport(endpoint) || !has_quirk(sim, QUIRK_SHARES_HOST_KEYS)))
		return vport->pkeys;
	return sim_table(sim, endpoint_host(endpoint), TABLE_PKEYS);
}

bool sim_needs_grh(const struct sim *sim, port_id endpoint)
{
	const struct sim_vport *vport = sim_vport(sim, endpoint);

	return is_vport(endpoint) && vport && !vport->own_lid;
}

static port_id owner_of(const struct sim *sim, port_id port, lid_t lid)
{
	const struct sim_virtualization *all = sim->ports[port].virtualization;
	unsigned span = has_quirk(sim, QUIRK_LMC_APPLIES) ? 1U << live_port(sim, port)->lmc : 1;

	if (port_holds_lid(live_port(sim, port), lid))
		return port;
	for (unsigned index = 1; all && index < all->count; index++) {
		const struct sim_vport *vport = &all->vports[index];

		if (vport->state > PORT_DOWN && vport->own_lid && vport->lid &&
		    lid - vport->lid < span)
			return vport_id(port, index);
	}
	return NO_PORT;
}

bool sim_port_has_lid(const struct sim *sim, port_id port, lid_t lid)
{
	return owner_of(sim, port, lid) != NO_PORT;
}

static bool is_alias(struct sim *sim, port_id port, uint64_t guid)
{
	for (unsigned index = 1; index < info_get(sim, port, IB_PORT_GUID_CAP); index++)
		if (field_get(sim_table(sim, port, TABLE_GUIDS),
			      field_at(FIELD(0, 0, 64), index)) == guid)
			return true;
	return false;
}

port_id sim_addressee(struct sim *sim, port_id port, lid_t lid, uint64_t guid)
{
	const struct sim_virtualization *all = sim->ports[port].virtualization;
	port_id owner = owner_of(sim, port, lid);

	if (owner == NO_PORT || !guid || !all || !all->enabled || guid == sim_guid_of(sim, owner))
		return owner;
	for (unsigned index = 1; index < all->count; index++)
		if (all->vports[index].exists && all->vports[index].guid == guid &&
		    sim_lid_of(sim, vport_id(port, index)) == sim_lid_of(sim, owner))
			return vport_id(port, index);
	return owner == port && (guid == SA_WELL_KNOWN_GUID || is_alias(sim, port, guid)) ? port :
											    NO_PORT;
}

static void restart(struct sim *sim, port_id port, struct sim_vport *vport)
{
	bool is_up = vport->exists && sim->ports[port].virtualization->enabled &&
		     live_port(sim, port)->state > PORT_DOWN;

	vport->state = is_up ? PORT_INIT : PORT_DOWN;
}

void sim_vports_enable(struct sim *sim, port_id port, bool enabled)
{
	struct sim_virtualization *all = sim->ports[port].virtualization;

	all->enabled = enabled;
	for (unsigned index = 0; index < all->count; index++)
		restart(sim, port, &all->vports[index]);
	sim_endpoints_port_changed(sim, port);
}

void sim_vports_follow_link(struct sim *sim, port_id port)
{
	const struct sim_virtualization *all = sim->ports[port].virtualization;

	if (all)
		sim_vports_enable(sim, port, all->enabled && !has_quirk(sim, QUIRK_FORGETS_ENABLE));
}

void sim_vport_raise_trap(struct sim *sim, port_id vport, uint16_t number, lid_t sender)
{
	if (!has_quirk(sim, QUIRK_LOSES_TRAPS) &&
	    sim->ports[endpoint_host(vport)].virtualization->enabled)
		sim_trap_raise(sim, endpoint_host(vport),
			       (struct sim_trap_details){ .number = number,
							  .sender = sender,
							  .index = endpoint_index(vport) });
}

void sim_vport_describe_trap(struct sim *sim, struct mad_packet *packet,
			     const struct sim_trap_details *details, uint8_t *notice)
{
	if (has_quirk(sim, QUIRK_TRAPS_FROM_VPORT))
		packet->slid =
			sim_lid_of(sim, vport_id(packet->from, details->index)) ?: packet->slid;
	field_put(notice, IB_NOTICE_ISSUER_LID, packet->slid);
	field_put(notice, VPORT_NOTICE_LID, details->sender ?: packet->slid);
	if (details->number == TRAP_VPORT_LOCAL_CHANGE)
		field_put(notice, VPORT_NOTICE_CHANGED_INDEX, details->index);
	else if (details->number != TRAP_VPORT_STATE_CHANGE)
		field_put(notice, VPORT_NOTICE_VIOLATED_INDEX, details->index);
	if (has_quirk(sim, QUIRK_GENERIC_TRAPS))
		return;
	field_put(notice, IB_NOTICE_IS_GENERIC, 0);
	field_put(notice, IB_NOTICE_PRODUCER, VENDOR_MELLANOX);
	field_put(notice, IB_NOTICE_NUMBER, node_of(sim->fabric, packet->from)->device_id);
	field_put(notice, VPORT_NOTICE_NUMBER, details->number);
}

static void announce_state(struct sim *sim, port_id vport)
{
	struct sim_virtualization *all = sim->ports[endpoint_host(vport)].virtualization;

	restart(sim, endpoint_host(vport), sim_vport(sim, vport));
	if (!all->changed || !has_quirk(sim, QUIRK_TRAPS_ONCE))
		sim_vport_raise_trap(sim, vport, TRAP_VPORT_STATE_CHANGE, 0);
	all->changed |= all->enabled;
	sim_endpoints_port_changed(sim, endpoint_host(vport));
}

port_id sim_vport_add(struct sim *sim, port_id port, uint64_t guid, bool own_lid)
{
	SIM_LOCKED(sim);
	struct sim_virtualization *all = sim_virtualization(sim, port);
	unsigned index = 1;

	while (all && index < all->count && all->vports[index].exists)
		index++;
	if (!all || index == SIM_VPORT_CAP)
		return NO_PORT;
	if (index == all->count) {
		all->vports = g_renew(struct sim_vport, all->vports, ++all->count);
		all->vports[index] = blank;
	}
	struct sim_vport *vport = &all->vports[index];

	if (!has_quirk(sim, QUIRK_KEEPS_OLD_SETTINGS))
		*vport = blank;
	vport->exists = true;
	vport->guid = guid;
	vport->own_lid = own_lid;
	vport->lid_index = 0;
	g_snprintf(vport->description, sizeof(vport->description), "vm%08x mlx5_0", (uint32_t)guid);
	announce_state(sim, vport_id(port, index));
	return vport_id(port, index);
}

port_id sim_vport_find(struct sim *sim, port_id port, uint64_t guid)
{
	SIM_LOCKED(sim);
	const struct sim_virtualization *all = sim->ports[port].virtualization;

	for (unsigned index = 1; all && index < all->count; index++)
		if (all->vports[index].exists && all->vports[index].guid == guid)
			return vport_id(port, index);
	return NO_PORT;
}

bool sim_vport_exists(struct sim *sim, port_id vport)
{
	SIM_LOCKED(sim);
	return is_vport(vport) && endpoint_host(vport) < sim->fabric->port_count &&
	       sim_vport(sim, vport) && sim_vport(sim, vport)->exists;
}

void sim_vport_remove(struct sim *sim, port_id vport)
{
	SIM_LOCKED(sim);
	sim_vport(sim, vport)->exists = false;
	sim_host_free(sim, vport);
	announce_state(sim, vport);
}

void sim_vport_change(struct sim *sim, port_id vport, uint64_t guid, const char *description)
{
	SIM_LOCKED(sim);
	struct sim_vport *held = sim_vport(sim, vport);

	held->guid = guid;
	if (description)
		memcpy(memset(held->description, 0, DESCRIPTION_SIZE), description,
		       strnlen(description, DESCRIPTION_SIZE));
	sim_vport_raise_trap(sim, vport, TRAP_VPORT_LOCAL_CHANGE, 0);
	sim_endpoints_port_changed(sim, endpoint_host(vport));
}

void sim_vport_share_lid(struct sim *sim, port_id vport, unsigned index)
{
	SIM_LOCKED(sim);
	sim_vport(sim, vport)->lid_index = index;
	announce_state(sim, vport);
}
