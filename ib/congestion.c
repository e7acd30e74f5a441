#include "ib/congestion.h"

#include <glib.h>

#include "ib/attr_opa.h"

static const struct congestion_layout layouts[DIALECT_COUNT] = {
	[DIALECT_INFINIBAND] = {
		.id = { 0x11, 0x14, 0x15, 0x16, 0x17 },
		.host = { .size = 132, .sl_count = 16, .first_sl = 4, .sl_size = 8,
			  .valid_sls = FIELD(2, 0, 16), .per_sl = FIELD(1, 7, 1),
			  .timer = FIELD(0, 0, 16), .increase = FIELD(2, 0, 8),
			  .trigger = FIELD(3, 0, 8), .minimum = FIELD(4, 0, 8) },
		.first_step = 4,
		.marking_rate_max = UINT16_MAX,
	},
	[DIALECT_OMNIPATH] = {
		.id = { OPA_ATTR_CONGESTION_INFO, OPA_ATTR_SWITCH_CONGESTION_SETTING,
			OPA_ATTR_SWITCH_PORT_CONGESTION_SETTING, OPA_ATTR_HFI_CONGESTION_SETTING,
			OPA_ATTR_HFI_CONGESTION_TABLE },
		.host = { .size = OPA_HFI_CONGESTION_SETTING_SIZE, .sl_count = OPA_LANES,
			  .first_sl = 6, .sl_size = 6,
			  .valid_sls = FIELD(0, 0, 32), .per_sl = FIELD(5, 7, 1),
			  .increase = FIELD(0, 0, 8), .timer = FIELD(2, 0, 16),
			  .trigger = FIELD(4, 0, 8), .minimum = FIELD(5, 0, 8) },
		.first_step = 2,
		.marking_rate_max = UINT8_MAX,
	},
};

/* In the order of enum congestion_part. */
static const struct {
	uint8_t offset, size;
} switch_parts[] = {
	{ CC_SWITCH_VICTIMS_OFFSET, CC_MASK_BITS / 8 },
	{ CC_SWITCH_STARVED_OFFSET, CC_MASK_BITS / 8 },
	{ 68, 2 },
	{ 70, 4 },
	{ 74, 2 },
};

const struct congestion_layout *congestion_layout(enum dialect dialect)
{
	return &layouts[dialect];
}

void congestion_copy_parts(uint8_t *to, const uint8_t *from, unsigned parts)
{
	for (unsigned i = 0; i < G_N_ELEMENTS(switch_parts); i++)
		if (parts >> i & 1)
			memcpy(to + switch_parts[i].offset, from + switch_parts[i].offset,
			       switch_parts[i].size);
}

unsigned congestion_differing_parts(const uint8_t *a, const uint8_t *b)
{
	unsigned parts = 0;

	for (unsigned i = 0; i < G_N_ELEMENTS(switch_parts); i++)
		if (memcmp(a + switch_parts[i].offset, b + switch_parts[i].offset,
			   switch_parts[i].size) != 0)
			parts |= 1U << i;
	return parts;
}
