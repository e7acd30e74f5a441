#include "sm/sweep/partitions.h"

#include "ib/attr_ib.h"
#include "sm/sweep/tables.h"

enum { FIRST_KEY = FIELD(0, 0, 16), BLOCK_SIZE = 2 * IB_PKEYS_PER_BLOCK };

void partitions_update_grants(struct sweep *sweep)
{
	if (!sweep->pending.grants && sweep->grants)
		return;
	shared_release(sweep->grants);
	sweep->grants = grants_make(sweep->policy, sweep->fabric, sweep->self);
	sweep->pending.grants = false;
	sweep->pending.snapshot = true;
}

static unsigned capacity_of(const struct sweep *sweep, port_id port)
{
	const struct node *node = node_of(sweep->fabric, port);

	return MIN(PKEYS_MAX,
		   is_end_port(sweep, port) ? node->partition_cap : node->enforcement_cap);
}

static const uint8_t *block_of(const struct sweep *sweep, port_id port, unsigned block)
{
	return device_get(sweep->devices[node_id_of(sweep, port)], UMAD_SM_ATTR_PKEY_TABLE,
			  sweep->fabric->ports[port].number, block);
}

unsigned partitions_held(const struct sweep *sweep, port_id port, uint16_t *keys)
{
	unsigned capacity = capacity_of(sweep, port);
	const uint8_t *block = NULL;

	for (unsigned index = 0; index < capacity; index++) {
		if (index % IB_PKEYS_PER_BLOCK == 0 &&
		    !(block = block_of(sweep, port, index / IB_PKEYS_PER_BLOCK)))
			return 0;
		keys[index] = field_get(block, field_at(FIRST_KEY, index % IB_PKEYS_PER_BLOCK));
	}
	return capacity;
}

bool partitions_are_enforced(const struct sweep *sweep, port_id port)
{
	unsigned capacity = capacity_of(sweep, port);

	return capacity && grants_enforced(sweep->grants, port) &&
	       grants_keys(sweep->grants, port)->count <= capacity;
}

static void write_keys(struct sweep *sweep, port_id port, const uint16_t *keys, unsigned capacity)
{
	for (unsigned first = 0; first < capacity; first += IB_PKEYS_PER_BLOCK) {
		struct operation place = table_at(sweep, port, UMAD_SM_ATTR_PKEY_TABLE,
						  first / IB_PKEYS_PER_BLOCK, BLOCK_SIZE);
		const uint8_t *held = block_of(sweep, port, place.block);
		uint8_t block[BLOCK_SIZE] = { 0 };

		if (held)
			memcpy(block, held, sizeof(block));
		for (unsigned index = 0; index < MIN(IB_PKEYS_PER_BLOCK, capacity - first); index++)
			field_put(block, field_at(FIRST_KEY, index), keys[first + index]);
		table_ensure(sweep, place, block);
	}
}

static void report_layout(struct sweep *sweep, port_id port, const char *trouble)
{
	struct port_status *status = &sweep->ports[port];

	if (trouble)
		journal_open_problem(sweep->subnet->journal, SEVERITY_WARNING, "partitions_unfit",
				     state_subject(sweep, port).text, "%s %s",
				     port_name(sweep->fabric, port).text, trouble);
	else if (status->keys_unfit)
		journal_close_problem(sweep->subnet->journal, "partitions_unfit",
				      state_subject(sweep, port).text);
	status->keys_unfit = trouble != NULL;
}

void partitions_configure(struct sweep *sweep, port_id port)
{
	unsigned capacity = capacity_of(sweep, port);
	uint16_t have[PKEYS_MAX], table[PKEYS_MAX];
	bool is_end = is_end_port(sweep, port);

	if (!capacity || (!is_end && !partitions_are_enforced(sweep, port))) {
		report_layout(sweep, port,
			      capacity && !is_end && grants_enforced(sweep->grants, port) ?
				      "checks no P_Keys, since its host has more than the switch "
				      "holds. Take the host out of some partitions" :
				      NULL);
		return;
	}
	if (!partitions_held(sweep, port, have)) {
		/* Keys in use must keep their indexes, so an end port's table is never written
		 * blind. */
		if (is_end) {
			state_note_failure(sweep, &(struct operation){ .port = port },
					   STATUS_SILENT);
			return;
		}
		memset(have, 0, capacity * sizeof(*have));
	}
	struct key_layout layout =
		key_list_lay(grants_keys(sweep->grants, port), have, capacity,
			     is_end && sweep->fabric->ports[port].state == PORT_ACTIVE, table);

	write_keys(sweep, port, table, capacity);
	if (layout.left_out)
		report_layout(sweep, port,
			      "is in more partitions than it holds P_Keys, so it lacks some. Take "
			      "it out of some partitions");
	else
		report_layout(sweep, port,
			      layout.needs_bounce ? "has another key in use at index 0 than the "
						    "policy wants. `maism port reset` moves it" :
						    NULL);
}

unsigned partitions_count_losers(const struct sweep *sweep, port_id *example, uint16_t *example_key)
{
	uint16_t keys[PKEYS_MAX];
	unsigned losers = 0;

	for (port_id port = 0; port < sweep->fabric->port_count; port++) {
		if (!port_is_addressable(sweep->fabric, port) ||
		    sweep->fabric->ports[port].state != PORT_ACTIVE)
			continue;
		for (unsigned index = 0, count = partitions_held(sweep, port, keys); index < count;
		     index++) {
			if (!(keys[index] & ~PKEY_FULL) ||
			    grants_membership(sweep->grants, port, keys[index]))
				continue;
			losers++;
			*example = port;
			*example_key = keys[index] & ~PKEY_FULL;
			break;
		}
	}
	return losers;
}
