/*
 * The plugs of cables, and the firmware of devices. A host's cable is passive copper, and any other
 * is optical. From NDR on, a plug follows CMIS, and before that SFF-8636.
 */
#include <errno.h>

#include "hw/sim/model.h"
#include "ib/attr_ib.h"
#include "ib/attr_opa.h"
#include "ib/cable_info.h"
#include "ib/mellanox.h"
#include "ib/module.h"

enum {
	PAGES = 0x13,
	LANE_PAGE = 0x11 * MODULE_PAGE_SIZE,
	USUAL_CELSIUS = 42,
	USUAL_MICROWATTS = 800
};

static void put_text(uint8_t *place, const char *text)
{
	memset(place, ' ', MODULE_TEXT_SIZE);
	memcpy(place, text,
	       strnlen(text, MODULE_TEXT_SIZE)); // NOLINT(bugprone-not-null-terminated-result)
}

static void put_words(uint8_t *place, unsigned count, unsigned value)
{
	for (size_t at = 0; at < count; at++)
		field_put(place + 2 * at, FIELD(0, 0, 16), value);
}

static bool follows_cmis(const struct sim *sim, port_id port)
{
	uint8_t speed = live_port(sim, port)->rate_cap.speed;

	return speed == SPEED_NDR || speed == SPEED_XDR;
}

static bool is_copper(const struct sim *sim, port_id port)
{
	return !on_switch(sim, port) || !on_switch(sim, sim->ports[port].cable);
}

static void show_memory(const struct sim *sim, port_id port, uint8_t *memory)
{
	const struct sim_module *module = &sim->ports[port].module;
	bool cmis = follows_cmis(sim, port), copper = is_copper(sim, port);
	unsigned lanes = cmis ? 8 : 4, metres = copper ? 2 : 10;

	memory[0] = memory[128] = cmis ? 0x19 : 0x11;
	put_text(memory + (cmis ? 129 : 148), "Simulated");
	put_text(memory + (cmis ? 148 : 168), copper ? "DAC-002" : "AOC-010");
	put_text(memory + (cmis ? 166 : 196), module->serial);
	memory[cmis ? 202 : 146] = cmis ? 1 << 6 | metres : metres;
	memory[cmis ? 212 : 147] = !copper ? 0 : cmis ? 0x0a : 0xa0;
	if (copper)
		return;
	if (!cmis)
		memory[220] = 0x0c; /* it measures both powers */
	put_words(memory + (cmis ? 14 : 22), 1, (module->celsius ?: USUAL_CELSIUS) << 8);
	put_words(memory + (cmis ? LANE_PAGE + 154 : 50), lanes, 10 * USUAL_MICROWATTS);
	put_words(memory + (cmis ? LANE_PAGE + 186 : 34), lanes,
		  sim->ports[port].cut ? 1 : 10 * (module->microwatts ?: USUAL_MICROWATTS));
}

static void read_memory(struct sma_request *request, port_id port, unsigned address,
			unsigned length, unsigned to)
{
	uint8_t memory[PAGES * MODULE_PAGE_SIZE] = { 0 };

	show_memory(request->sim, port, memory);
	memset(request->data + to, 0, length);
	if (address + length <= sizeof(memory))
		memcpy(request->data + to, memory + address, length);
}

/* An adapter speaks of the port that it is asked through. NO_PORT if a switch has none such. */
static port_id asked_port(const struct sma_request *request)
{
	const struct node *node = &request->sim->fabric->nodes[request->node];
	unsigned number = request->modifier & 0xff;

	if (!node_is_switch(node))
		return request->entry;
	return number && number <= node->port_count ? node->first_port + number : NO_PORT;
}

uint16_t sim_omnipath_cable_info(struct sma_request *request)
{
	unsigned address = request->modifier >> OPA_CABLE_ADDRESS_SHIFT & 0xfff;
	unsigned length = (request->modifier >> OPA_CABLE_LENGTH_SHIFT & 0x3f) + 1;
	port_id port = asked_port(request);

	if (length > request->room || address % MODULE_PAGE_SIZE + length > MODULE_PAGE_SIZE ||
	    port == NO_PORT)
		return sim_sma_refuse(request, SIM_REFUSED_MODIFIER,
				      "no such port, or a read across pages");
	if (request->sim->ports[port].cable == NO_PORT ||
	    request->sim->ports[port].module.is_faulty)
		return UMAD_STATUS_ATTR_NOT_SUPPORTED;
	read_memory(request, port, address, length, 0);
	request->length = length;
	return 0;
}

static enum mellanox_cable_status objection(const struct sma_request *request, port_id port)
{
	const struct sim *sim = request->sim;
	const uint8_t *asked = request->data;
	unsigned page = field_get(asked, MELLANOX_CABLE_PAGE),
		 length = field_get(asked, MELLANOX_CABLE_LENGTH);

	if (port == NO_PORT)
		return CABLE_BAD_PORT;
	if (sim->ports[port].cable == NO_PORT)
		return CABLE_IS_ABSENT;
	if (node_is_aggregation(node_of(sim->fabric, port)) ||
	    node_is_aggregation(node_of(sim->fabric, sim->ports[port].cable)))
		return CABLE_IS_INTERNAL;
	if (sim->ports[port].module.is_faulty)
		return CABLE_DISTURBS_BUS;
	if (field_get(asked, MELLANOX_CABLE_BUS_ADDRESS) != MODULE_BUS_ADDRESS)
		return CABLE_BAD_BUS_ADDRESS;
	if (page > (is_copper(sim, port) ? 0 : follows_cmis(sim, port) ? 0x11 : 3))
		return CABLE_BAD_PAGE;
	if (!length || length > MODULE_SPAN_MAX ||
	    field_get(asked, MELLANOX_CABLE_OFFSET) + length > 256)
		return CABLE_BAD_OFFSET;
	return 0;
}

uint16_t sim_mellanox_cable_info(struct sma_request *request)
{
	port_id port = asked_port(request);
	unsigned offset = field_get(request->data, MELLANOX_CABLE_OFFSET);
	unsigned page =
		offset < MODULE_PAGE_SIZE ? 0 : field_get(request->data, MELLANOX_CABLE_PAGE);

	if (!mellanox_has_port_info(&request->sim->fabric->nodes[request->node]))
		return sim_sma_refuse(request, SIM_REFUSED_UNSUPPORTED,
				      "the device has no such attribute");
	if (objection(request, port))
		return objection(request, port) << 8;
	read_memory(request, port, page * MODULE_PAGE_SIZE + offset,
		    field_get(request->data, MELLANOX_CABLE_LENGTH), MELLANOX_CABLE_DATA);
	request->length = IB_SMP_DATA_SIZE;
	return 0;
}

uint16_t sim_mellanox_firmware(struct sma_request *request)
{
	static const unsigned versions[][3] = { { 20, 39, 1002 }, { 27, 2012, 1010 } };
	bool is_switch = on_switch(request->sim, request->entry);

	memset(request->data, 0, IB_SMP_DATA_SIZE);
	for (unsigned i = 0; i < G_N_ELEMENTS(versions[0]); i++)
		field_put(request->data, FIELD(FIRMWARE_LONG_VERSION + 4 * i, 0, 32),
			  versions[is_switch][i]);
	g_strlcpy((char *)request->data + FIRMWARE_PSID,
		  is_switch ? "SIM0000000002" : "SIM0000000001", FIRMWARE_PSID_SIZE);
	request->length = IB_SMP_DATA_SIZE;
	return 0;
}

int sim_change_cable(struct sim *sim, port_id port, const char *serial)
{
	SIM_LOCKED(sim);
	port_id far = sim->ports[port].cable;
	struct sim_module module = { .serial = "" };

	if (far == NO_PORT)
		return -EINVAL;
	g_strlcpy(module.serial, serial, sizeof(module.serial));
	sim_link_drop(sim, port);
	sim->ports[port].module = sim->ports[far].module = module;
	sim->ports[port].limit = sim->ports[far].limit = (struct link_rate){ 0 };
	sim->ports[port].cut = sim->ports[far].cut = false;
	sim_link_train(sim, port);
	return 0;
}

void sim_set_module(struct sim *sim, port_id port, uint8_t celsius, uint16_t microwatts,
		    bool is_faulty)
{
	SIM_LOCKED(sim);
	struct sim_module *module = &sim->ports[port].module;

	module->celsius = celsius;
	module->microwatts = microwatts;
	module->is_faulty = is_faulty;
}
