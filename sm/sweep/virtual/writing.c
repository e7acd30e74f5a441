/* Takes each virtual port of the batch to Active, each answer leading to its next request. */
#include "sm/sweep/virtual/private.h"

enum stage {
	STAGE_KEYS,
	STAGE_REFRESH,
	STAGE_SETTINGS,
	STAGE_ARM,
	STAGE_ACTIVATE,
	STAGE_CHECK,
	STAGE_DONE
};

static void advance(struct guest *guest);

static void request(struct guest *guest, const struct operation_type *type, uint16_t attribute,
		    unsigned block, const uint8_t *data)
{
	guest->pending++;
	host_request(guest->host, type, attribute, endpoint_index(guest->id), block, data);
}

static void end_request(struct guest *guest)
{
	if (!--guest->pending)
		advance(guest);
}

static void failed(struct model *model G_GNUC_UNUSED, const struct operation *operation, int status)
{
	struct guest *guest = guest_of(operation);

	if (operation->attribute == ATTR_VPORT_PKEY_TABLE)
		guest->key_blocks &= ~(1U << operation->block);
	else
		guest->parts &= ~PART_INFO;
	host_note_failure(guest->host, operation, status);
	guest->stage = STAGE_DONE;
	end_request(guest);
}

/* Index 0 starts from its port's table, so that the host's programs find each key where it was. */
static void copy_port_keys(const struct guest *guest, uint16_t *have)
{
	for (unsigned at = 0; at < guest->key_capacity; at++) {
		const uint8_t *block = cache_get(guest->host->virtual->model, guest->id,
						 UMAD_SM_ATTR_PKEY_TABLE, at / IB_PKEYS_PER_BLOCK);

		have[at] = block ? field_get(block,
					     field_at(FIELD(0, 0, 16), at % IB_PKEYS_PER_BLOCK)) :
				   0;
	}
}

/* One that is up with a GUID that cannot be used has no grant, and so loses every key. */
static struct key_layout lay_keys(const struct guest *guest, uint16_t *table)
{
	bool is_up = guest_state(guest) == PORT_ACTIVE,
	     follows_port = !is_vport(guest->id) && !is_up;
	uint16_t have[PKEYS_MAX];

	if (follows_port)
		copy_port_keys(guest, have);
	return key_list_lay(grants_keys(guest->host->virtual->intent->grants, guest->id),
			    follows_port ? have : guest->keys, guest->key_capacity,
			    is_up || follows_port, table);
}

static void keys_written(struct model *model G_GNUC_UNUSED, const struct operation *operation,
			 const uint8_t *data G_GNUC_UNUSED)
{
	guest_note_keys(guest_of(operation), operation->block, operation->data);
	end_request(guest_of(operation));
}

static void write_keys(struct guest *guest)
{
	static const struct operation_type type = { .set = true,
						    .answered = keys_written,
						    .failed = failed };
	uint16_t table[PKEYS_MAX];
	struct key_layout layout = lay_keys(guest, table);

	if (is_vport(guest->id))
		trouble_note(guest->host->virtual, guest->id, TROUBLE_KEYS_UNFIT,
			     layout.left_out || layout.needs_bounce);
	for (unsigned first = 0; first < guest->key_capacity; first += IB_PKEYS_PER_BLOCK) {
		uint8_t block[IB_SMP_DATA_SIZE] = { 0 };
		bool differs = false;

		for (unsigned at = first; at < MIN(first + IB_PKEYS_PER_BLOCK, guest->key_capacity);
		     at++) {
			field_put(block, field_at(FIELD(0, 0, 16), at - first), table[at]);
			differs |= table[at] != (pkey_base(guest->keys[at]) ? guest->keys[at] : 0);
		}
		if (differs)
			request(guest, &type, ATTR_VPORT_PKEY_TABLE, first / IB_PKEYS_PER_BLOCK,
				block);
	}
}

static void start(struct guest *guest, enum stage stage)
{
	guest->stage = stage;
	advance(guest);
}

static void wake_sharers(const struct guest *holder)
{
	for_each_guest(holder->host, guest)
		if (guest->awaits_lid && guest != holder && guest_lid_holder(guest) == holder)
			start(guest, STAGE_SETTINGS);
}

/* It may have been made anew since it was read, and then holds other keys. */
static void info_answered(struct model *model G_GNUC_UNUSED, const struct operation *operation,
			  const uint8_t *info)
{
	struct guest *guest = guest_of(operation);
	lid_t before = guest_held_lid(guest);

	if (!guest_note_info(guest, info)) {
		guest->host->failed = true;
		guest->stage = STAGE_DONE;
	} else if (operation->type->set) {
		guest->reregistered |= field_get(operation->data, VPORT_REREGISTER);
		if (guest_held_lid(guest) != before)
			wake_sharers(guest);
	}
	end_request(guest);
}

static const struct operation_type read_back = { .answered = info_answered, .failed = failed };

/* Armed may not exist, and a resend after a lost reply is refused although the state was reached.
 */
static void state_refused(struct model *model, const struct operation *operation, int status)
{
	struct guest *guest = guest_of(operation);

	if (status <= 0) {
		failed(model, operation, status);
		return;
	}
	request(guest, &read_back, ATTR_VPORT_INFO, 0, NULL);
	end_request(guest);
}

static void set_state(struct guest *guest, enum port_state state)
{
	static const struct operation_type type = { .set = true,
						    .answered = info_answered,
						    .failed = state_refused };
	uint8_t info[IB_SMP_DATA_SIZE];

	memcpy(info, guest->info, sizeof(info));
	field_put(info, VPORT_STATE, state);
	request(guest, &type, ATTR_VPORT_INFO, 0, info);
}

static bool has_its_lid(const struct guest *holder)
{
	return guest_wanted_lid(holder) && guest_wanted_lid(holder) == guest_held_lid(holder);
}

static void write_settings(struct guest *guest)
{
	static const struct operation_type type = { .set = true,
						    .answered = info_answered,
						    .failed = failed };
	const struct guest *holder = guest_lid_holder(guest);
	bool moves = holder == guest && !has_its_lid(guest);
	uint8_t info[IB_SMP_DATA_SIZE];

	guest->awaits_lid =
		holder && (holder == guest ? !guest_wanted_lid(guest) : !has_its_lid(holder));
	if (guest->awaits_lid || guest->fault || !host_is_active(guest->host)) {
		guest->stage = STAGE_DONE;
		return;
	}
	if (!moves &&
	    (guest->reregistered || guest_state(guest) == PORT_ACTIVE || !is_vport(guest->id)))
		return;
	memcpy(info, guest->info, sizeof(info));
	field_put(info, VPORT_STATE, 0);
	field_put(info, VPORT_REREGISTER, 1);
	if (moves)
		field_put(info, VPORT_LID, guest_wanted_lid(guest));
	request(guest, &type, ATTR_VPORT_INFO, 0, info);
}

static void run_stage(struct guest *guest, enum stage stage)
{
	struct host *host = guest->host;
	enum port_state state = guest_state(guest);

	if (stage == STAGE_KEYS) {
		write_keys(guest);
	} else if (stage == STAGE_REFRESH) {
		/* Index 0 may have followed its port since. */
		if (!is_vport(guest->id) && state != PORT_ACTIVE)
			request(guest, &read_back, ATTR_VPORT_INFO, 0, NULL);
	} else if (stage == STAGE_SETTINGS) {
		write_settings(guest);
	} else if (guest_lid_holder(guest) == guest && !has_its_lid(guest)) {
		host->failed = true;
		guest->stage = STAGE_DONE;
	} else if (stage == STAGE_ARM && state == PORT_INIT && !host->skips_armed) {
		set_state(guest, PORT_ARMED);
	} else if (stage == STAGE_ACTIVATE && state != PORT_ACTIVE) {
		host->skips_armed = state == PORT_INIT;
		set_state(guest, PORT_ACTIVE);
	} else if (stage == STAGE_CHECK && state != PORT_ACTIVE) {
		host->skips_armed = false;
		host->failed = true;
	}
}

static void advance(struct guest *guest)
{
	while (!guest->pending && guest->stage != STAGE_DONE)
		run_stage(guest, guest->stage++);
}

static void reregistered(struct model *model, const struct operation *operation,
			 const uint8_t *info G_GNUC_UNUSED)
{
	((struct host *)operation->owner)->reregistered_in = model->agenda.round;
}

static void not_reregistered(struct model *model G_GNUC_UNUSED, const struct operation *operation,
			     int status)
{
	host_note_failure(operation->owner, operation, status);
}

/* Without this, those that were up before would never tell a new master of their groups. */
static void reregister(struct host *host)
{
	static const struct operation_type type = { .set = true,
						    .answered = reregistered,
						    .failed = not_reregistered };
	const struct model *model = host->virtual->model;
	bool any = false;

	/* If the port has had to be told again, so have they. */
	if (host->reregistered_in >= MAX(1, model->ports[host->port].reregistered_in) ||
	    field_get(port_info_of(model, host->port), IB_PORT_SM_LID) !=
		    model->fabric->ports[model->self].lid)
		return;
	for_each_guest(host, guest)
		any |= is_vport(guest->id) && guest_state(guest) == PORT_ACTIVE;
	if (any)
		host_set(host, &type, VIRTUALIZATION_REREGISTER, 1);
	else if (!host->failed)
		host->reregistered_in = model->agenda.round;
}

/* It has been judged as it is now. */
static bool may_write_to(const struct guest *guest)
{
	const struct vport *vport = vports_find(&guest->host->virtual->model->vports, guest->id);

	if (!guest_is_read(guest) || !is_vport(guest->id))
		return guest_is_read(guest);
	return vport && vport->guid == guest_guid(guest) && !guest->may_inherit &&
	       (!guest->fault || guest_state(guest) == PORT_ACTIVE);
}

void virtual_write(struct virtual *virtual)
{
	for (unsigned at = 0; at < virtual->batch->len; at++) {
		struct host *host = virtual->batch->pdata[at];

		if (host->verdict != PROVED || !host_is_enabled(host) || host_takes_no_sets(host))
			continue;
		reregister(host);
		for_each_guest(host, guest) {
			guest->awaits_lid = false;
			if (may_write_to(guest))
				start(guest, STAGE_KEYS);
		}
	}
}

bool virtual_keys_are_held(const struct virtual *virtual, port_id endpoint)
{
	const struct guest *guest =
		guest_at(host_at(virtual, endpoint_host(endpoint)), endpoint_index(endpoint));
	uint16_t table[PKEYS_MAX];

	if (!guest || guest_state(guest) != PORT_ACTIVE)
		return true;
	struct key_layout layout = lay_keys(guest, table);

	return guest_is_read(guest) && !layout.changed && !layout.left_out;
}
