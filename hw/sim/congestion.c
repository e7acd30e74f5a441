#include "hw/sim/congestion.h"

enum { IB_BLOCKS = 2, LOG_OF_SWITCH = 1, LOG_OF_HOST = 2 };

enum {
	PORT_VALID = FIELD(0, 0, 1),
	PORT_STARVES = FIELD(0, 1, 1),
	PORT_THRESHOLD = FIELD(0, 4, 4),
	PORT_PACKET_SIZE = FIELD(1, 0, 8),
	PORT_MARKING_RATE = FIELD(2, 0, 16),
};

static const struct node *node_asked(const struct sma_request *request)
{
	return &request->sim->fabric->nodes[request->node];
}

static bool is_omnipath(const struct sma_request *request)
{
	return sim_dialect(request->sim) == DIALECT_OMNIPATH;
}

unsigned sim_congestion_blocks(const struct sma_request *request)
{
	const struct node *node = node_asked(request);

	if (node_is_switch(node) && !(node->enhanced_port0 && is_omnipath(request)))
		return 0;
	return is_omnipath(request) ? SIM_CC_BLOCKS_MAX : IB_BLOCKS;
}

struct sim_congestion *sim_congestion_of(const struct sma_request *request)
{
	uint8_t **table = &request->sim->ports[request->end].tables[TABLE_CONGESTION];
	size_t steps = sim_congestion_blocks(request) * CC_BLOCK_SIZE;

	if (*table)
		return (void *)*table;
	struct sim_congestion *held = g_malloc0(
		sizeof(*held) + steps + (node_asked(request)->port_count + 1) * CC_PORT_SIZE);

	held->steps = held->rest;
	held->ports = held->rest + steps;
	*table = (void *)held;
	return held;
}

uint16_t sim_congestion_refuse_kind(struct sma_request *request)
{
	return sim_sma_refuse(request, SIM_REFUSED_UNSUPPORTED,
			      "this kind of port has no such attribute");
}

uint16_t sim_congestion_info(struct sma_request *request)
{
	request->length = CC_INFO_SIZE;
	memset(request->data, 0, request->length);
	field_put(request->data, CC_INFO_STARVATION, node_is_switch(node_asked(request)));
	field_put(request->data, CC_INFO_TABLE_BLOCKS, sim_congestion_blocks(request));
	return 0;
}

/* What is set for a switch is set for each of its ports. */
static void spread_to_ports(const struct sma_request *request, unsigned parts)
{
	struct sim_congestion *held = sim_congestion_of(request);

	for (unsigned number = 1; number <= node_asked(request)->port_count; number++) {
		uint8_t *port = held->ports + number * CC_PORT_SIZE;

		if (parts & CC_PART_THRESHOLD) {
			field_put(port, PORT_VALID, 1);
			field_put(port, PORT_STARVES, 0);
			field_put(port, PORT_THRESHOLD,
				  field_get(held->switch_setting, CC_SWITCH_THRESHOLD));
			field_put(port, PORT_PACKET_SIZE,
				  field_get(held->switch_setting, CC_SWITCH_PACKET_SIZE));
		}
		if (parts & CC_PART_RATE)
			field_put(port, PORT_MARKING_RATE,
				  field_get(held->switch_setting, CC_SWITCH_MARKING_RATE));
	}
}

static uint16_t take_switch_setting(struct sma_request *request, uint8_t *held)
{
	unsigned parts = field_get(request->data, CC_SWITCH_VALID);

	if (parts & ~CC_PARTS)
		return sim_sma_refuse(request, SIM_REFUSED_VALUE, "it calls unknown parts valid");
	if (parts & CC_PART_RATE &&
	    field_get(request->data, CC_SWITCH_MARKING_RATE) >
		    congestion_layout(sim_dialect(request->sim))->marking_rate_max)
		return sim_sma_refuse(request, SIM_REFUSED_VALUE, "the marking rate is too high");
	congestion_copy_parts(held, request->data, parts);
	field_put(held, CC_SWITCH_VALID, parts);
	for (unsigned number = node_asked(request)->port_count + 1; number < CC_MASK_BITS;
	     number++) {
		field_put(held + CC_SWITCH_VICTIMS_OFFSET, CC_MASK_BIT(number), 0);
		field_put(held + CC_SWITCH_STARVED_OFFSET, CC_MASK_BIT(number), 0);
	}
	spread_to_ports(request, parts);
	return 0;
}

uint16_t sim_congestion_switch_setting(struct sma_request *request)
{
	if (!node_is_switch(node_asked(request)))
		return sim_congestion_refuse_kind(request);
	uint8_t *held = sim_congestion_of(request)->switch_setting;
	uint16_t status = request->set ? take_switch_setting(request, held) : 0;

	request->length = CC_SWITCH_SIZE;
	memcpy(request->data, held, request->length);
	/* Omni-Path's header makes this a setting like any other. Here it says what a reply holds.
	 */
	if (!is_omnipath(request))
		field_put(request->data, CC_SWITCH_VALID, CC_PARTS);
	return status;
}

uint16_t sim_congestion_ports(struct sma_request *request, unsigned first, unsigned count)
{
	unsigned last = node_asked(request)->port_count;

	if (!node_is_switch(node_asked(request)))
		return sim_congestion_refuse_kind(request);
	if (first > last)
		return sim_sma_refuse(request, SIM_REFUSED_MODIFIER, "there is no such port");
	for (unsigned i = 0; i < count; i++) {
		uint8_t *given = request->data + i * CC_PORT_SIZE;

		if (first + i > last) {
			memset(given, 0, CC_PORT_SIZE);
			continue;
		}
		uint8_t *held = sim_congestion_of(request)->ports + (first + i) * CC_PORT_SIZE;

		if (request->set && field_get(given, PORT_VALID))
			memcpy(held, given, CC_PORT_SIZE);
		memcpy(given, held, CC_PORT_SIZE);
	}
	request->length = count * CC_PORT_SIZE;
	return 0;
}

/* hfi1 takes every SL's entry, valid or not, and says that it works by SL whatever it was told. */
uint16_t sim_congestion_host_setting(struct sma_request *request)
{
	const struct congestion_layout *layout = congestion_layout(sim_dialect(request->sim));

	if (!sim_congestion_blocks(request))
		return sim_congestion_refuse_kind(request);
	uint8_t *held = sim_congestion_of(request)->host_setting;
	uint32_t sls = field_get(request->data, layout->host.valid_sls);

	if (request->set)
		memcpy(held, request->data, layout->host.first_sl);
	for (unsigned sl = 0; request->set && sl < layout->host.sl_count; sl++) {
		size_t at = layout->host.first_sl + sl * layout->host.sl_size;

		if (sls >> sl & 1 || is_omnipath(request))
			memcpy(held + at, request->data + at, layout->host.sl_size);
	}
	request->length = layout->host.size;
	memcpy(request->data, held, request->length);
	if (is_omnipath(request))
		field_put(request->data, layout->host.per_sl, 1);
	return 0;
}

uint16_t sim_congestion_table(struct sma_request *request, unsigned first, unsigned count)
{
	unsigned blocks = sim_congestion_blocks(request);
	unsigned last_step = field_get(request->data, CC_TABLE_LAST_STEP);
	size_t offset = congestion_layout(sim_dialect(request->sim))->first_step;

	if (!blocks)
		return sim_congestion_refuse_kind(request);
	if (first >= blocks || count > blocks - first)
		return sim_sma_refuse(request, SIM_REFUSED_MODIFIER,
				      "the block is beyond the table's capacity");
	if (request->set &&
	    last_step >= (is_omnipath(request) ? first + count : blocks) * CC_STEPS_PER_BLOCK)
		return sim_sma_refuse(request, SIM_REFUSED_VALUE,
				      "the last index is beyond the blocks");
	struct sim_congestion *held = sim_congestion_of(request);

	if (request->set)
		held->last_step = last_step;
	memset(request->data, 0, offset);
	field_put(request->data, CC_TABLE_LAST_STEP, held->last_step);
	sim_exchange(request, offset, held->steps + first * CC_BLOCK_SIZE, count * CC_BLOCK_SIZE);
	return 0;
}

uint16_t sim_congestion_log(struct sma_request *request, size_t size)
{
	request->length = size;
	memset(request->data, 0, size);
	request->data[0] = node_is_switch(node_asked(request)) ? LOG_OF_SWITCH : LOG_OF_HOST;
	return 0;
}

void sim_set_congestion_control(struct sim *sim, node_id node, bool has_it)
{
	SIM_LOCKED(sim);
	sim->nodes[node].lacks_congestion_control = !has_it;
}
