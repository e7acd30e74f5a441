/* Reads and writes the maps by which switches choose a packet's lane, one for each turn. */
#include "sm/sweep/program/lanes.h"

static bool has_maps(const struct program *program, port_id port)
{
	const struct port *near = &program->fabric->ports[port];

	return near->number ? near->peer != NO_PORT : !program->dialect->lanes->first_port;
}

/* The other ports of its switch that packets may turn to or come from. */
#define for_each_partner(program, port, other)                                                     \
	for (port_id other = node_of((program)->fabric, port)->first_port,                         \
		     last = (other) + node_of((program)->fabric, port)->port_count;                \
	     (other) <= last; (other)++)                                                           \
		if ((other) != (port) && has_maps(program, other))

static struct operation map_at(const struct program *program, port_id in, port_id out)
{
	const struct lane_dialect *dialect = program->dialect->lanes;

	return table_at(program->model, out, dialect->attribute, program->fabric->ports[in].number,
			dialect->size);
}

static const uint8_t *held_map(const struct program *program, port_id in, port_id out)
{
	return cache_get(program->model, out, program->dialect->lanes->attribute,
			 program->fabric->ports[in].number);
}

static bool shows_lane(const struct program *program, port_id in, port_id out)
{
	const uint8_t *map = held_map(program, in, out);
	unsigned width = lane_width(link_vls(program->model, out));

	return map && width &&
	       program->dialect->lanes->keeps_to(map, width,
						 port_joins_switches(program->fabric, in));
}

/* The link is up, and has VLs for two lanes. */
static bool may_be_split(const struct program *program, port_id port)
{
	const struct fabric *fabric = program->fabric;

	return port_joins_switches(fabric, port) && port_is_live(fabric, port) &&
	       fabric->ports[port].vls > 1 &&
	       !program->model->nodes[node_id_of(fabric, port)].silent;
}

/* A turn of that switch that would show whether it has lanes. False if there is none. */
static bool find_sample(const struct program *program, node_id node, port_id *in, port_id *out)
{
	*in = *out = NO_PORT;
	for (unsigned number = 1; number <= program->fabric->nodes[node].port_count; number++) {
		port_id port = port_id_of(program->fabric, node, number);

		if (*out == NO_PORT && may_be_split(program, port))
			*out = port;
		else if (port_joins_switches(program->fabric, port) &&
			 port_is_live(program->fabric, port))
			*in = port;
	}
	return *in != NO_PORT && *out != NO_PORT;
}

void lanes_sample(struct program *program)
{
	port_id in, out;

	for (node_id node = 0; lanes_are_unknown(program) && node < program->fabric->node_count;
	     node++)
		if (is_live_switch(program->fabric, node) && find_sample(program, node, &in, &out))
			table_read(program->exchange, map_at(program, in, out));
}

/* It keeps only those that do, since the others would pass for all that a switch has. */
static bool any_sample_shows_lanes(struct program *program)
{
	bool any = false;
	port_id in, out;

	for (node_id node = 0; node < program->fabric->node_count; node++) {
		if (!is_live_switch(program->fabric, node) ||
		    !find_sample(program, node, &in, &out))
			continue;
		struct operation place = map_at(program, in, out);

		if (shows_lane(program, in, out))
			any = true;
		else
			cache_doubt(program->model, node, place.attribute, place.index,
				    place.block);
	}
	return any;
}

void lanes_read(struct program *program)
{
	program->found_lanes = lanes_are_unknown(program) && any_sample_shows_lanes(program);
	for (port_id out = 0; program->found_lanes && out < program->fabric->port_count; out++) {
		if (!may_be_split(program, out))
			continue;
		for_each_partner(program, out, in)
			table_read(program->exchange, map_at(program, in, out));
		if (program->dialect->lanes->read)
			program->dialect->lanes->read(&program->writer, out);
	}
}

bool lane_maps_split(const struct program *program, port_id out)
{
	for_each_partner(program, out, in)
		if (port_is_live(program->fabric, in) && !shows_lane(program, in, out))
			return false;
	return true;
}

/* A map that was set for all inputs at once is about to have exceptions. */
static void file_singly(struct program *program, port_id out)
{
	struct operation place = map_at(program, out, out);
	const uint8_t *common = cache_get(program->model, out, place.attribute, DEVICE_ANY_PORT);
	uint8_t map[LANE_MAP_MAX];

	if (!common)
		return;
	memcpy(map, common, place.size);
	cache_doubt(program->model, place.node, place.attribute, place.index, CACHE_ALL);
	for (place.block = 0; place.block <= node_of(program->fabric, out)->port_count;
	     place.block++)
		operation_cache(program->model, &place, map);
}

/* `owner` is one of the two, and is kept from being armed if the write fails. */
static void ensure(struct program *program, port_id in, port_id out, port_id owner,
		   const uint8_t *map)
{
	struct operation place = map_at(program, in, out);

	file_singly(program, out);
	place.port = owner;
	table_ensure(program->exchange, place, map);
}

static unsigned lane_wanted(const struct program *program, port_id in, port_id out)
{
	return program->lanes[out].stage == SPLIT_ON && port_joins_switches(program->fabric, in);
}

/* A live port whose maps have yet to send anything on lane 1. */
static bool is_being_split(const struct program *program, port_id port)
{
	return program->lanes[port].stage == SPLIT_ON && !program->lanes[port].ready_at;
}

/* Lets the switch take in packets on lane 1. It puts none there that it did not before. */
static void lower(struct program *program, port_id in, port_id out, port_id owner)
{
	uint8_t map[LANE_MAP_MAX];

	if (program->model->ports[out].is_split &&
	    (!is_being_split(program, out) || shows_lane(program, in, out)))
		return;
	program->dialect->lanes->want(&program->writer, out, 0, map);
	ensure(program, in, out, owner, map);
}

static void raise_lane(struct program *program, port_id in, port_id out, port_id owner)
{
	uint8_t map[LANE_MAP_MAX];

	if (!program->model->ports[out].is_split)
		return;
	/* Both ends must have room for lane 1, and the far one a way off it. */
	if (is_being_split(program, out) && port_is_live(program->fabric, in) &&
	    !(port_is_usable(program->model, out) &&
	      port_is_usable(program->model, program->fabric->ports[out].peer)))
		return;
	program->dialect->lanes->want(&program->writer, out, lane_wanted(program, in, out), map);
	ensure(program, in, out, owner, map);
}

typedef void turn_writer(struct program *program, port_id in, port_id out, port_id owner);

/* A turn is its output's to write until that is live. Then it is the input's, if that is due too.
 */
static port_id owner_of(const struct program *program, port_id in, port_id out)
{
	return port_is_live(program->fabric, out) && program->model->ports[in].dirty &&
			       port_is_usable(program->model, in) ?
		       in :
		       out;
}

static void write_turn(struct program *program, port_id in, port_id out, port_id port,
		       turn_writer *write)
{
	if (owner_of(program, in, out) == port &&
	    !(program->keeps_maps && port_is_live(program->fabric, in) &&
	      port_is_live(program->fabric, out)))
		write(program, in, out, port);
}

static void write_turns(struct program *program, port_id port, turn_writer *write)
{
	if (!node_is_switch(node_of(program->fabric, port)) || !has_maps(program, port))
		return;
	for_each_partner(program, port, other) {
		write_turn(program, port, other, port, write);
		write_turn(program, other, port, port, write);
	}
}

static void lower_turns(struct program *program, port_id port)
{
	write_turns(program, port, lower);
}

static void raise_turns(struct program *program, port_id port)
{
	write_turns(program, port, raise_lane);
}

void lanes_write_lowering(struct program *program)
{
	if (program->intent->manages_lanes && program->dialect->lanes->marks_packets)
		for_each_dirty(program, lower_turns);
}

void lanes_write_raising(struct program *program)
{
	if (program->intent->manages_lanes)
		for_each_dirty(program, raise_turns);
}

/* The switch took a Set to no effect, so nothing that it has acknowledged can be believed. */
static void distrust_maps(struct model *model, const struct operation *operation)
{
	const struct node *node = &model->fabric->nodes[operation->node];

	cache_doubt(model, operation->node, operation->attribute, DEVICE_ANY_PORT, CACHE_ALL);
	for (port_id port = node->first_port + 1; port <= node->first_port + node->port_count;
	     port++) {
		model_mark_dirty(model, port);
		model->ports[port].failed = true;
	}
	agenda_ask(model, WORK_RETRY);
}

/* The operation's `value` is the lane. */
static void check_map(struct model *model, const struct operation *operation, const uint8_t *map)
{
	const struct program *program = operation->owner;
	port_id out = port_id_of(model->fabric, operation->node, operation->index);

	if (!program->dialect->lanes->keeps_to(map, lane_width(link_vls(model, out)),
					       operation->value))
		distrust_maps(model, operation);
}

/* False if that turn is not believed to be split. */
static bool read_back(struct program *program, port_id in, port_id out, port_id owner)
{
	static const struct operation_type type = { .answered = check_map,
						    .failed = operation_failed };
	struct operation read = map_at(program, in, out);

	if (program->lanes[out].stage != SPLIT_ON || !shows_lane(program, in, out))
		return false;
	read.type = &type;
	read.port = owner;
	read.value = lane_wanted(program, in, out);
	exchange_add(program->exchange, program, read, NULL);
	return true;
}

/* A new split has a map of each lane read, and a new input one of its maps to a live cable. */
static void read_back_turns(struct program *program, port_id port)
{
	bool is_new = !port_is_live(program->fabric, port), has_output = !is_new,
	     has_input[2] = { false, false };

	if (!node_is_switch(node_of(program->fabric, port)) ||
	    !(is_new || is_being_split(program, port)))
		return;
	for_each_partner(program, port, other) {
		bool *has_lane = &has_input[port_joins_switches(program->fabric, other)];

		*has_lane = *has_lane || read_back(program, other, port, port);
		has_output = has_output || (port_is_live(program->fabric, other) &&
					    read_back(program, port, other, port));
	}
}

void lanes_read_back(struct program *program)
{
	if (program->intent->manages_lanes)
		for_each_dirty(program, read_back_turns);
}
