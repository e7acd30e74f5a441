/*
 * module: what the plug at one end of a cable says of itself, by SFF-8636 or by CMIS.
 *
 * An address is 128 times the page plus the offset, so 0 to 255 is page 0.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	MODULE_PAGE_SIZE = 128,
	MODULE_TEXT_SIZE = 16,
	MODULE_LANES_MAX = 8,
	MODULE_SPAN_MAX = 48,
};

enum module_medium { MEDIUM_UNKNOWN, MEDIUM_COPPER, MEDIUM_ACTIVE_COPPER, MEDIUM_OPTICAL };

struct module {
	/* These have been through text_clean(), and are empty if the form is unknown. */
	char vendor[MODULE_TEXT_SIZE + 1], part[MODULE_TEXT_SIZE + 1], serial[MODULE_TEXT_SIZE + 1];
	uint8_t medium; /* enum module_medium */
	uint8_t rx_lanes, tx_lanes; /* how many powers it measures */
	float length; /* in metres; 0 if it does not say, as where the fibre can be unplugged */
	float temperature; /* in degrees Celsius; NAN if it has no sensor */
	uint16_t rx_power[MODULE_LANES_MAX], tx_power[MODULE_LANES_MAX]; /* in tenths of a uW */
};

struct module_span {
	uint16_t address;
	uint8_t length;
};

/* From addresses 128 to 255. */
struct module module_identify(const uint8_t *upper_page);
/* Such as "QSFP28"; NULL if it is unknown. */
const char *module_form(const uint8_t *upper_page);
/*
 * Where its live values are, from `index` 0 until the length is 0. No span has a latched flag,
 * which a read would clear before the device's own firmware had seen it.
 */
struct module_span module_monitors(const uint8_t *upper_page, unsigned index);
void module_take_monitors(struct module *module, const uint8_t *upper_page, unsigned index,
			  const uint8_t *data);
