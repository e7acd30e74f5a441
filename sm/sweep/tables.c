#include "sm/sweep/tables.h"

#include "sm/sweep/state.h"

struct operation table_at(const struct sweep *sweep, port_id port, uint16_t attribute,
			  unsigned block, unsigned size)
{
	return (struct operation){ .port = port,
				   .attribute = attribute,
				   .size = size,
				   .index = sweep->fabric->ports[port].number,
				   .block = block };
}

static const uint8_t *filed(const struct sweep *sweep, const struct operation *place)
{
	return device_get(sweep->devices[node_id_of(sweep, place->port)], place->attribute,
			  place->index, place->block);
}

/* What was asked for is filed: a device may mask what it does not implement, and must not be asked
 * for ever. */
static void written(struct sweep *sweep, const struct operation *operation, const uint8_t *data)
{
	(void)data;
	state_file(sweep, operation, operation->data);
}

static void unwritten(struct sweep *sweep, const struct operation *operation, int status)
{
	device_forget(&sweep->devices[node_id_of(sweep, operation->port)], operation->attribute,
		      operation->index, operation->block);
	sweep->pending.snapshot = true;
	state_note_failure(sweep, operation, status);
}

static void write_if_different(struct sweep *sweep, struct operation place, const void *wanted)
{
	static const struct operation_type write = { .set = true,
						     .answered = written,
						     .failed = unwritten };
	const uint8_t *held = filed(sweep, &place);

	place.type = &write;
	if (!held || memcmp(held, wanted, place.size) != 0)
		exchange_add(sweep, place, wanted);
}

static void compare(struct sweep *sweep, const struct operation *operation, const uint8_t *data)
{
	state_file(sweep, operation, data);
	write_if_different(sweep, *operation, operation->data);
}

void table_ensure(struct sweep *sweep, struct operation place, const void *data)
{
	static const struct operation_type read_first = { .answered = compare,
							  .failed = state_note_failure };

	if (filed(sweep, &place) || sweep->fabric->ports[place.port].state != PORT_ACTIVE ||
	    place.index == DEVICE_ANY_PORT || place.block == DEVICE_ANY_PORT) {
		write_if_different(sweep, place, data);
		return;
	}
	place.type = &read_first;
	exchange_add(sweep, place, data);
}

void table_read(struct sweep *sweep, struct operation place)
{
	static const struct operation_type read = { .answered = state_file };

	place.type = &read;
	if (!filed(sweep, &place))
		exchange_add(sweep, place, NULL);
}
