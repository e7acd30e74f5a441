/* Reads an adapter's virtual ports, each answer leading to the next request, and enables them. */
#include "ib/base/text.h"
#include "sm/sweep/virtual/private.h"

static void go_on(struct host *host);

static void missed(struct model *model G_GNUC_UNUSED, const struct operation *operation, int status)
{
	host_note_failure(operation->owner, operation, status);
}

static void keys_read(struct model *model G_GNUC_UNUSED, const struct operation *operation,
		      const uint8_t *data)
{
	guest_note_keys(guest_of(operation), operation->block, data);
}

static void read_keys(struct guest *guest)
{
	static const struct operation_type type = { .answered = keys_read, .failed = missed };

	for (unsigned block = 0; block * IB_PKEYS_PER_BLOCK < guest->key_capacity; block++)
		if (!(guest->key_blocks >> block & 1))
			host_request(guest->host, &type, ATTR_VPORT_PKEY_TABLE,
				     endpoint_index(guest->id), block, NULL);
}

static void node_read(struct model *model G_GNUC_UNUSED, const struct operation *operation,
		      const uint8_t *data)
{
	struct guest *guest = guest_of(operation);
	unsigned capacity = MIN(field_get(data, VNODE_PARTITION_CAP), PKEYS_MAX);

	memcpy(guest->node, data, sizeof(guest->node));
	guest->parts |= PART_NODE;
	if (capacity != guest->key_capacity) {
		g_free(guest->keys);
		guest->keys = g_new0(uint16_t, capacity);
		guest->key_capacity = capacity;
		guest->key_blocks = 0;
	}
	read_keys(guest);
}

static void description_read(struct model *model G_GNUC_UNUSED, const struct operation *operation,
			     const uint8_t *data)
{
	struct guest *guest = guest_of(operation);

	memset(guest->description, 0, sizeof(guest->description));
	text_clean(guest->description, (const char *)data, DESCRIPTION_SIZE);
	guest->parts |= PART_DESCRIPTION;
}

static void read_details(struct guest *guest)
{
	static const struct operation_type node = { .answered = node_read, .failed = missed };
	static const struct operation_type description = { .answered = description_read,
							   .failed = missed };
	unsigned index = endpoint_index(guest->id);

	if (!index)
		guest->parts |= PART_DESCRIPTION;
	if (!(guest->parts & PART_DESCRIPTION))
		host_request(guest->host, &description, ATTR_VNODE_DESCRIPTION, index, 0, NULL);
	if (guest->parts & PART_NODE)
		read_keys(guest);
	else
		host_request(guest->host, &node, ATTR_VNODE_INFO, index, 0, NULL);
}

/* It may just have changed between two answers, so it gets a few more chances. */
static void note_mismatch(struct guest *guest)
{
	guest_doubt(guest);
	guest->mismatches = MIN(guest->mismatches + 1, EAGER_TRIES);
	guest->host->failed |= guest->mismatches < EAGER_TRIES;
	guest->proved &= guest->mismatches < EAGER_TRIES;
}

static void info_read(struct model *model, const struct operation *operation, const uint8_t *info)
{
	struct guest *guest = guest_of(operation);
	struct host *host = guest->host;

	if (field_get(info, VPORT_STATE) != guest->shown) {
		note_mismatch(guest);
		return;
	}
	guest_note_info(guest, info);
	guest->proved = true;
	guest->mismatches = 0;
	guest->may_inherit = guest->shown == PORT_ACTIVE && host_is_active(host) &&
			     (!model->routed || host->is_new || guest->may_inherit);
	if (guest_is_wanted(guest))
		read_details(guest);
}

static void info_missed(struct model *model, const struct operation *operation, int status)
{
	if (status > 0)
		note_mismatch(guest_of(operation));
	else
		missed(model, operation, status);
}

/* One that is not Active may have been made anew since, with nothing to show for it. */
static void note_state(struct host *host, unsigned index, unsigned state)
{
	static const struct operation_type type = { .answered = info_read, .failed = info_missed };
	struct guest *guest = guest_at(host, index);

	if (state < PORT_INIT || state > PORT_ACTIVE) {
		if (guest)
			guest->shown = PORT_DOWN;
		return;
	}
	guest = guest ?: guest_new(host, index);
	guest->shown = state;
	if (state != PORT_ACTIVE || host->looking == LOOK_ALL)
		guest_doubt(guest);
	if (guest->has_changed)
		guest->parts &= ~(PART_INFO | PART_DESCRIPTION);
	guest->has_changed = false;
	if (!guest_is_read(guest) || guest_state(guest) != state ||
	    (index && host->looking >= LOOK_PORTS))
		host_request(host, &type, ATTR_VPORT_INFO, index, 0, NULL);
}

static unsigned top_of(const struct host *host)
{
	return MIN(VPORT_INDEX_MAX, MIN(field_get(host->info, VIRTUALIZATION_TOP),
					field_get(host->info, VIRTUALIZATION_CAP)));
}

static void states_read(struct model *model G_GNUC_UNUSED, const struct operation *operation,
			const uint8_t *states)
{
	struct host *host = operation->owner;
	unsigned first = operation->block * VPORT_STATES_PER_BLOCK;

	for (unsigned at = 0; at < VPORT_STATES_PER_BLOCK && first + at <= top_of(host); at++)
		note_state(host, first + at, field_get(states, field_at(VPORT_FIRST_STATE, at)));
}

static void note_gone_from(struct host *host, unsigned first)
{
	for (unsigned index = first; index < host->guests->len; index++)
		note_state(host, index, PORT_DOWN);
}

static void read_states(struct host *host)
{
	static const struct operation_type type = { .answered = states_read, .failed = missed };

	trouble_note(host->virtual, host->port, TROUBLE_TOO_MANY,
		     field_get(host->info, VIRTUALIZATION_TOP) > top_of(host));
	note_gone_from(host, top_of(host) + 1);
	for (unsigned block = 0; block <= top_of(host) / VPORT_STATES_PER_BLOCK; block++)
		host_request(host, &type, ATTR_VPORT_STATE, 0, block, NULL);
}

static bool may_set(const struct host *host)
{
	return host->virtual->may_set && !host_takes_no_sets(host);
}

/* Whether a 1 or a 0 clears the flag is not known. Without that, traps may cease. */
static void cleared(struct model *model G_GNUC_UNUSED, const struct operation *operation,
		    const uint8_t *info)
{
	struct host *host = operation->owner;

	memcpy(host->info, info, sizeof(host->info));
	if (field_get(info, VIRTUALIZATION_STATE_CHANGE) &&
	    field_get(operation->data, VIRTUALIZATION_STATE_CHANGE))
		host_set(host, operation->type, VIRTUALIZATION_STATE_CHANGE, 0);
	else
		read_states(host);
}

static void not_cleared(struct model *model, const struct operation *operation, int status)
{
	if (status > 0)
		read_states(operation->owner);
	else
		missed(model, operation, status);
}

/* The flag is cleared before the states are read, so that no change can fall between the two. */
static void clear_and_read(struct host *host)
{
	static const struct operation_type type = { .set = true,
						    .answered = cleared,
						    .failed = not_cleared };

	if (field_get(host->info, VIRTUALIZATION_STATE_CHANGE) && may_set(host))
		host_set(host, &type, VIRTUALIZATION_STATE_CHANGE, 1);
	else
		read_states(host);
}

static void switched(struct model *model G_GNUC_UNUSED, const struct operation *operation,
		     const uint8_t *info)
{
	struct host *host = operation->owner;

	memcpy(host->info, info, sizeof(host->info));
	if (host_is_enabled(host) != field_get(operation->data, VIRTUALIZATION_ENABLE)) {
		host->failed = true;
		return;
	}
	if (host_is_enabled(host))
		host->verdict = UNTRIED;
	go_on(host);
}

static void switch_to(struct host *host, bool enabled)
{
	static const struct operation_type type = { .set = true,
						    .answered = switched,
						    .failed = missed };

	host->enabled_by_us = true;
	host_set(host, &type, VIRTUALIZATION_ENABLE, enabled);
}

/* Until it is enabled an adapter may refuse these reads, and then they prove nothing either way. */
static void end_proof(struct host *host)
{
	if (--host->pending || host->failed)
		return;
	host->verdict = host->went_astray ? DISPROVED : PROVED;
	go_on(host);
}

static void proof_read(struct model *model G_GNUC_UNUSED, const struct operation *operation,
		       const uint8_t *info)
{
	struct host *host = operation->owner;
	uint64_t guid = field_get(info, VPORT_GUID);

	if (operation->value) {
		host->went_astray |= guid == host->guid;
	} else {
		host->went_astray |= guid != host->guid && (guid || host_is_enabled(host));
		host->own_state = field_get(info, VPORT_STATE);
	}
	end_proof(host);
}

static void proof_missed(struct model *model, const struct operation *operation, int status)
{
	struct host *host = operation->owner;

	if (status > 0)
		host->went_astray |= !operation->value && host_is_enabled(host);
	else
		missed(model, operation, status);
	end_proof(host);
}

/* Index 0 must give the port's own GUID. The last does so too if the index is not heeded. */
static void prove(struct host *host)
{
	static const struct operation_type type = { .answered = proof_read,
						    .failed = proof_missed };
	unsigned last = CLAMP(field_get(host->info, VIRTUALIZATION_CAP), 2, VPORT_INDEX_MAX) - 1;

	host->went_astray = false;
	host->pending = 2;
	host_request(host, &type, ATTR_VPORT_INFO, 0, 0, NULL);
	host_request(host, &type, ATTR_VPORT_INFO, last, 0, NULL);
}

static bool may_enable(const struct host *host)
{
	return host_needs_enabling(host) && may_set(host) &&
	       (host->may_enable || !host_is_active(host));
}

static void go_on(struct host *host)
{
	bool enabled = host_is_enabled(host);

	if (host->verdict == UNTRIED && (enabled || may_enable(host))) {
		prove(host);
	} else if (host->verdict == PROVED && enabled) {
		clear_and_read(host);
	} else {
		note_gone_from(host, 0);
		if (may_enable(host))
			switch_to(host, true);
		/* Otherwise the host itself would stay down. */
		else if (host->verdict == DISPROVED && enabled && may_set(host) &&
			 (host->enabled_by_us ||
			  (host->own_state == PORT_INIT && host_is_active(host))))
			switch_to(host, false);
	}
}

static void virtualization_read(struct model *model G_GNUC_UNUSED,
				const struct operation *operation, const uint8_t *info)
{
	struct host *host = operation->owner;

	memcpy(host->info, info, sizeof(host->info));
	if (field_get(info, VIRTUALIZATION_REVISION))
		host->verdict = UNSUPPORTED;
	/* Enabling again what had to be disabled would stop the host each time. */
	else if (host->verdict == UNSUPPORTED ||
		 (host->verdict == DISPROVED && (!host->enabled_by_us || host_is_enabled(host))))
		host->verdict = UNTRIED;
	go_on(host);
}

static void virtualization_missed(struct model *model, const struct operation *operation,
				  int status)
{
	struct host *host = operation->owner;
	bool is_mute = status == STATUS_SILENT && host->failures + 1 >= EAGER_TRIES;

	if (host_is_enabled(host) || !(status == UMAD_STATUS_ATTR_NOT_SUPPORTED || is_mute)) {
		missed(model, operation, status);
		return;
	}
	host->verdict = UNSUPPORTED;
}

static bool lacks_details(const struct host *host)
{
	for_each_guest(host, guest)
		if (guest->proved && guest_is_wanted(guest) && !guest_is_read(guest))
			return true;
	return false;
}

void host_read(struct host *host)
{
	static const struct operation_type type = { .answered = virtualization_read,
						    .failed = virtualization_missed };
	const struct model *model = host->virtual->model;
	bool has_flag = may_set(host) && host->verdict == PROVED && host_is_enabled(host) &&
			field_get(host->info, VIRTUALIZATION_STATE_CHANGE);

	if (may_enable(host) || lacks_details(host) || has_flag)
		host->look = MAX(host->look, LOOK_STATES);
	if (!host->look || model->nodes[node_id_of(model->fabric, host->port)].silent)
		return;
	host->looking = MAX(host->looking, host->look);
	host->look = LOOK_NONE;
	host->was_read = true;
	host->failed = false;
	host_request(host, &type, ATTR_VIRTUALIZATION_INFO, 0, 0, NULL);
}
