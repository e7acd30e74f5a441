/* One virtual port, as its adapter's answers have shown it. */
#include "sm/sweep/virtual/private.h"

struct guest *guest_new(struct host *host, unsigned index)
{
	struct guest *guest = g_new0(struct guest, 1);

	guest->host = host;
	guest->id = vport_id(host->port, index);
	if (index >= host->guests->len)
		g_ptr_array_set_size(host->guests, index + 1);
	return host->guests->pdata[index] = guest;
}

void guest_free(struct guest *guest)
{
	guest_withdraw(guest);
	if (is_vport(guest->id))
		troubles_forget(guest->host->virtual, guest->id);
	guest->host->guests->pdata[endpoint_index(guest->id)] = NULL;
	g_clear_pointer(&guest->kept, g_array_unref);
	g_free(guest->keys);
	g_free(guest);
}

struct guest *guest_from(const struct host *host, unsigned index)
{
	while (index < host->guests->len && !guest_at(host, index))
		index++;
	return guest_at(host, index);
}

struct guest *guest_of(const struct operation *operation)
{
	return guest_at(operation->owner, operation->value);
}

void guest_doubt(struct guest *guest)
{
	guest->parts = 0;
	guest->key_blocks = 0;
}

bool guest_note_info(struct guest *guest, const uint8_t *info)
{
	bool same_guid = field_get(info, VPORT_GUID) == guest_guid(guest);
	bool goes_on = same_guid && field_get(info, VPORT_STATE) >= guest_state(guest);

	if (!goes_on) {
		guest_doubt(guest);
		guest->reregistered = false;
	}
	if (!same_guid)
		g_clear_pointer(&guest->kept, g_array_unref);
	memcpy(guest->info, info, sizeof(guest->info));
	field_put(guest->info, VPORT_REREGISTER, 0);
	guest->parts |= PART_INFO;
	return goes_on;
}

void guest_note_keys(struct guest *guest, unsigned block, const uint8_t *data)
{
	unsigned first = block * IB_PKEYS_PER_BLOCK;

	for (unsigned at = 0; at < IB_PKEYS_PER_BLOCK && first + at < guest->key_capacity; at++)
		guest->keys[first + at] = field_get(data, field_at(FIELD(0, 0, 16), at));
	guest->key_blocks |= 1U << block;
}

bool guest_is_wanted(const struct guest *guest)
{
	const struct virtual *virtual = guest->host->virtual;
	uint64_t guid = guest_guid(guest);

	return !is_vport(guest->id) || guest_state(guest) == PORT_ACTIVE ||
	       (guid &&
		(vports_are_wanted(virtual) || g_hash_table_contains(virtual->were_up, &guid)));
}

bool guest_is_read(const struct guest *guest)
{
	unsigned blocks = (guest->key_capacity + IB_PKEYS_PER_BLOCK - 1) / IB_PKEYS_PER_BLOCK;

	return guest->proved && guest->parts == (PART_INFO | PART_NODE | PART_DESCRIPTION) &&
	       guest->key_blocks == (UINT64_C(1) << blocks) - 1;
}

static bool requires_lid(const struct guest *guest)
{
	return guest && is_vport(guest->id) && field_get(guest->info, VPORT_LID_REQUIRED);
}

const struct guest *guest_lid_holder(const struct guest *guest)
{
	const struct guest *other =
		guest_at(guest->host, field_get(guest->info, VPORT_LID_BY_INDEX));

	if (requires_lid(guest))
		return guest;
	return is_vport(guest->id) && requires_lid(other) ? other : NULL;
}

lid_t guest_held_lid(const struct guest *guest)
{
	lid_t lid = field_get(guest->info, VPORT_LID);

	return lid <= LID_UNICAST_MAX ? lid : 0;
}

/* A LID is set only when its switch delivers it. */
lid_t guest_wanted_lid(const struct guest *guest)
{
	const struct virtual *virtual = guest->host->virtual;
	const struct fabric *fabric = virtual->model->fabric;
	const struct port *facing = &fabric->ports[fabric->ports[guest->host->port].peer];
	lid_t lid = guid_index_find(virtual->intent->virtual_lids, guest_guid(guest));

	if (lid > LID_UNICAST_MAX)
		return 0;
	return !is_live_switch(fabric, facing->node) ||
			       routes_port(virtual->model->have, facing->node, lid) ==
				       facing->number ?
		       lid :
		       0;
}
