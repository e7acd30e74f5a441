#include "ib/module.h"

#include <glib.h>
#include <math.h>

#include "ib/base/text.h"

/* Addresses, but for the shift and the count of lanes. */
struct module_layout {
	uint8_t vendor, part, serial, length, technology, technology_shift;
	uint8_t lanes;
	uint16_t temperature, rx_power, tx_power;
	struct module_span spans[3];
};

enum {
	CMIS_LANES = 0x11 * MODULE_PAGE_SIZE,
	SFF_CONNECTOR = 130,
	SFF_DIAGNOSTICS = 220,
	SFF_HAS_TX_POWER = 0x04,
	FIRST_COPPER = 0x0a,
	FIRST_ACTIVE_COPPER = 0x0c,
	LAST_COPPER = 0x0f,
};

enum { CONNECTOR_UNKNOWN = 0, CONNECTOR_PIGTAIL = 0x0b, CONNECTOR_NONE = 0x23 };

static const struct module_layout sff_8636 = {
	.vendor = 148,
	.part = 168,
	.serial = 196,
	.length = 146,
	.technology = 147,
	.technology_shift = 4,
	.lanes = 4,
	.temperature = 22,
	.rx_power = 34,
	.tx_power = 50,
	.spans = { { 22, 36 } },
};

static const struct module_layout cmis = {
	.vendor = 129,
	.part = 148,
	.serial = 166,
	.length = 202,
	.technology = 212,
	.lanes = 8,
	.temperature = 14,
	.rx_power = CMIS_LANES + 186,
	.tx_power = CMIS_LANES + 154,
	.spans = { { 14, 2 }, { CMIS_LANES + 154, 48 } },
};

static const struct form {
	uint8_t identifier;
	const char *name;
	const struct module_layout *layout;
} forms[] = {
	{ 0x0c, "QSFP", &sff_8636 }, { 0x0d, "QSFP+", &sff_8636 }, { 0x11, "QSFP28", &sff_8636 },
	{ 0x18, "QSFP-DD", &cmis },  { 0x19, "OSFP", &cmis },	   { 0x1e, "QSFP CMIS", &cmis },
};

static const struct form *form_of(const uint8_t *upper_page)
{
	for (size_t i = 0; i < G_N_ELEMENTS(forms); i++)
		if (forms[i].identifier == upper_page[0])
			return &forms[i];
	return NULL;
}

const char *module_form(const uint8_t *upper_page)
{
	return form_of(upper_page) ? form_of(upper_page)->name : NULL;
}

static void take_text(char *text, const uint8_t *upper_page, unsigned address)
{
	text_clean(text, upper_page + (address - MODULE_PAGE_SIZE), MODULE_TEXT_SIZE);
	g_strstrip(text);
}

static enum module_medium medium_of(const struct module_layout *layout, const uint8_t *upper_page)
{
	unsigned code =
		upper_page[layout->technology - MODULE_PAGE_SIZE] >> layout->technology_shift;

	if (code > LAST_COPPER)
		return MEDIUM_UNKNOWN;
	if (code < FIRST_COPPER)
		return MEDIUM_OPTICAL;
	return code < FIRST_ACTIVE_COPPER ? MEDIUM_COPPER : MEDIUM_ACTIVE_COPPER;
}

static bool has_socket(const uint8_t *upper_page)
{
	uint8_t connector = upper_page[SFF_CONNECTOR - MODULE_PAGE_SIZE];

	return connector != CONNECTOR_UNKNOWN && connector != CONNECTOR_PIGTAIL &&
	       connector != CONNECTOR_NONE;
}

struct module module_identify(const uint8_t *upper_page)
{
	static const float cmis_units[] = { 0.1F, 1, 10, 100 };
	struct module module = { .temperature = NAN };

	if (!form_of(upper_page))
		return module;
	const struct module_layout *layout = form_of(upper_page)->layout;
	uint8_t length = upper_page[layout->length - MODULE_PAGE_SIZE];

	take_text(module.vendor, upper_page, layout->vendor);
	take_text(module.part, upper_page, layout->part);
	take_text(module.serial, upper_page, layout->serial);
	module.medium = medium_of(layout, upper_page);
	/* A transceiver by SFF-8636 has its reach over OM4 fibre in that byte. */
	if (layout == &cmis)
		module.length = cmis_units[length >> 6] * (float)(length & 0x3f);
	else if (module.medium != MEDIUM_OPTICAL || !has_socket(upper_page))
		module.length = length;
	return module;
}

struct module_span module_monitors(const uint8_t *upper_page, unsigned index)
{
	const struct module_layout *layout =
		form_of(upper_page) ? form_of(upper_page)->layout : NULL;

	if (!layout || medium_of(layout, upper_page) == MEDIUM_COPPER ||
	    (index && medium_of(layout, upper_page) != MEDIUM_OPTICAL))
		return (struct module_span){ 0, 0 };
	return layout->spans[index];
}

static bool covers(struct module_span span, unsigned address)
{
	return address - span.address < span.length;
}

static uint16_t word_at(const uint8_t *data)
{
	return data[0] << 8 | data[1];
}

/* A module that does not measure leaves all at 0; a dark lane reads 1 or has lit neighbours. */
static uint8_t take_powers(uint16_t *powers, const uint8_t *data, unsigned lanes)
{
	bool measures = false;

	for (size_t lane = 0; lane < lanes; lane++)
		measures |= (powers[lane] = word_at(data + 2 * lane)) != 0;
	return measures ? lanes : 0;
}

void module_take_monitors(struct module *module, const uint8_t *upper_page, unsigned index,
			  const uint8_t *data)
{
	const struct module_layout *layout = form_of(upper_page)->layout;
	struct module_span span = layout->spans[index];

	if (covers(span, layout->temperature) && word_at(data + layout->temperature - span.address))
		module->temperature =
			(float)(int16_t)word_at(data + layout->temperature - span.address) / 256;
	if (module->medium != MEDIUM_OPTICAL || !covers(span, layout->rx_power))
		return;
	module->rx_lanes = take_powers(module->rx_power, data + layout->rx_power - span.address,
				       layout->lanes);
	if (layout == &cmis || upper_page[SFF_DIAGNOSTICS - MODULE_PAGE_SIZE] & SFF_HAS_TX_POWER)
		module->tx_lanes = take_powers(
			module->tx_power, data + layout->tx_power - span.address, layout->lanes);
}
