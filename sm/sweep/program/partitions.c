/* The P_Key tables of end ports, and of the switch ports that check them. */
#include "ib/attr_ib.h"
#include "sm/sweep/program/private.h"

enum { FIRST_KEY = FIELD(0, 0, 16), BLOCK_SIZE = 2 * IB_PKEYS_PER_BLOCK };

static unsigned capacity_of(const struct model *model, port_id port)
{
	const struct node *node = node_of(model->fabric, port);

	return MIN(PKEYS_MAX,
		   is_end_port(model->fabric, port) ? node->partition_cap : node->enforcement_cap);
}

unsigned partitions_held(const struct model *model, port_id port, uint16_t *keys)
{
	unsigned capacity = capacity_of(model, port);
	const uint8_t *block = NULL;

	for (unsigned index = 0; index < capacity; index++) {
		if (index % IB_PKEYS_PER_BLOCK == 0 &&
		    !(block = cache_get(model, port, UMAD_SM_ATTR_PKEY_TABLE,
					index / IB_PKEYS_PER_BLOCK)))
			return 0;
		keys[index] = field_get(block, field_at(FIRST_KEY, index % IB_PKEYS_PER_BLOCK));
	}
	return capacity;
}

bool partitions_are_enforced(const struct program *program, port_id port)
{
	return capacity_of(program->model, port) && grants_enforced(program->intent->grants, port);
}

static void write_keys(struct program *program, port_id port, const uint16_t *keys,
		       unsigned capacity)
{
	for (unsigned first = 0; first < capacity; first += IB_PKEYS_PER_BLOCK) {
		struct operation place = table_at(program->model, port, UMAD_SM_ATTR_PKEY_TABLE,
						  first / IB_PKEYS_PER_BLOCK, BLOCK_SIZE);
		const uint8_t *held =
			cache_get(program->model, port, UMAD_SM_ATTR_PKEY_TABLE, place.block);
		uint8_t block[BLOCK_SIZE] = { 0 };

		if (held)
			memcpy(block, held, sizeof(block));
		for (unsigned index = 0; index < MIN(IB_PKEYS_PER_BLOCK, capacity - first); index++)
			field_put(block, field_at(FIRST_KEY, index), keys[first + index]);
		table_ensure(program->exchange, place, block);
	}
}

/* NULL if all is well. */
static const char *trouble_with(const struct program *program, port_id port,
				struct key_layout layout)
{
	const struct model *model = program->model;

	if (is_end_port(model->fabric, port))
		return layout.left_out ? "is in more partitions than it holds P_Keys, so it lacks "
					 "some. Take it out of some partitions" :
		       layout.needs_bounce ? "has another key in use at index 0 than the policy "
					     "wants. `maism port reset` moves it" :
					     NULL;
	if (grants_enforced(program->intent->grants, port) && !capacity_of(model, port))
		return "cannot check P_Keys, so its host can join any partition. Move the host to "
		       "a switch that can";
	return layout.left_out ? "cannot check as many P_Keys as its host has, and drops the "
				 "packets of the rest. Take the host out of some partitions" :
				 NULL;
}

/* False if the port has no table that matters. */
static bool lay_keys(const struct program *program, port_id port, uint16_t *table,
		     struct key_layout *layout)
{
	const struct model *model = program->model;
	unsigned capacity = capacity_of(model, port);
	bool is_end = is_end_port(model->fabric, port);
	uint16_t have[PKEYS_MAX];

	*layout = (struct key_layout){ 0 };
	if (!capacity || (!is_end && !partitions_are_enforced(program, port)))
		return false;
	bool known = partitions_held(model, port, have);

	if (!known)
		memset(have, 0, capacity * sizeof(*have));
	*layout = key_list_lay(grants_keys(program->intent->grants, port), have, capacity,
			       is_end && model->fabric->ports[port].state == PORT_ACTIVE, table);
	layout->changed |= !known;
	return true;
}

void partitions_configure(struct program *program, port_id port)
{
	struct model *model = program->model;
	uint16_t table[PKEYS_MAX];
	struct key_layout layout;

	/* Keys in use must keep their indexes, so an end port's table is never written blind. */
	if (is_end_port(model->fabric, port) && capacity_of(model, port) &&
	    !partitions_held(model, port, table)) {
		operation_failed(model, &(struct operation){ .port = port }, STATUS_SILENT);
		return;
	}
	if (lay_keys(program, port, table, &layout))
		write_keys(program, port, table, capacity_of(model, port));
	const char *trouble = trouble_with(program, port, layout);

	if (trouble)
		port_problem_open(model, port, PROBLEM_PARTITIONS_UNFIT, "%s %s",
				  port_name(model->fabric, port).text, trouble);
	else
		port_problem_close(model, port, PROBLEM_PARTITIONS_UNFIT);
}

/* A switch's own port often holds few keys, and runs no jobs. */
bool partitions_are_held(const struct program *program, port_id port)
{
	uint16_t table[PKEYS_MAX];
	struct key_layout layout;

	lay_keys(program, port, table, &layout);
	return !layout.changed && (!layout.left_out || !program->fabric->ports[port].number);
}

unsigned partitions_count_losers(const struct program *program, port_id *example,
				 uint16_t *example_key)
{
	uint16_t keys[PKEYS_MAX];
	unsigned losers = 0;

	for (port_id port = 0; port < program->fabric->port_count; port++) {
		if (!port_is_addressable(program->fabric, port) ||
		    program->fabric->ports[port].state != PORT_ACTIVE)
			continue;
		for (unsigned index = 0, count = partitions_held(program->model, port, keys);
		     index < count; index++) {
			if (!(keys[index] & ~PKEY_FULL) ||
			    grants_membership(program->intent->grants, port, keys[index]))
				continue;
			losers++;
			*example = port;
			*example_key = keys[index] & ~PKEY_FULL;
			break;
		}
	}
	return losers;
}
