/*
 * congestion: the attributes of congestion control. InfiniBand has a management class for them
 * (Annex A10), and Omni-Path sends them in SMPs.
 */
#pragma once

#include "ib/types.h"
#include "ib/wire.h"

enum {
	CC_CLASS_VERSION = 2,
	/* InfiniBand's, after the common header. */
	CC_KEY = FIELD(0, 0, 64),
	CC_LOG_OFFSET = 8,
	CC_DATA_OFFSET = 40,

	CC_INFO_SIZE = 4,
	CC_SWITCH_SIZE = 76,
	CC_PORT_SIZE = 4,
	CC_MASK_BITS = 256,
	CC_SLS_MAX = 32,
	CC_STEPS_PER_BLOCK = 64,
	CC_BLOCK_SIZE = 2 * CC_STEPS_PER_BLOCK,
};

/* What both dialects lay out alike. */
enum congestion_field {
	CC_INFO_STARVATION = FIELD(1, 7, 1),
	CC_INFO_TABLE_BLOCKS = FIELD(2, 0, 8),

	CC_SWITCH_VALID = FIELD(0, 0, 32), /* enum congestion_part */
	CC_SWITCH_THRESHOLD = FIELD(68, 0, 4),
	CC_SWITCH_PACKET_SIZE = FIELD(69, 0, 8),
	CC_SWITCH_STARVATION_THRESHOLD = FIELD(70, 0, 4),
	CC_SWITCH_STARVATION_DELAY = FIELD(72, 0, 16),
	CC_SWITCH_MARKING_RATE = FIELD(74, 0, 16),

	CC_TABLE_LAST_STEP = FIELD(0, 0, 16),
	/* The parts of a step, and of the starvation delay. */
	CC_DELAY_SHIFT = FIELD(0, 0, 2),
	CC_DELAY_MULTIPLIER = FIELD(0, 2, 14),
};

enum { CC_SWITCH_VICTIMS_OFFSET = 4, CC_SWITCH_STARVED_OFFSET = 36 };

/* A port's bit in either of those masks. */
#define CC_MASK_BIT(number) field_at(FIELD(0, 0, 1), CC_MASK_BITS - 1 - (number))

/* A Set of a switch's setting changes only the parts that it calls valid. */
enum congestion_part {
	CC_PART_VICTIMS = 1,
	CC_PART_STARVED = 2,
	CC_PART_THRESHOLD = 4,
	CC_PART_STARVATION = 8,
	CC_PART_RATE = 16,
	CC_PARTS = 31,
};

struct congestion_layout {
	struct {
		uint16_t info, switch_setting, port_setting, host_setting, table;
	} id;
	struct {
		uint16_t size, sl_count, first_sl, sl_size;
		uint32_t valid_sls, per_sl; /* fields */
		uint32_t increase, timer, trigger, minimum; /* fields of one SL's entry */
	} host;
	uint16_t first_step; /* its offset in the table */
	uint16_t marking_rate_max;
};

const struct congestion_layout *congestion_layout(enum dialect dialect);

/* Copies those parts of a switch's setting. */
void congestion_copy_parts(uint8_t *to, const uint8_t *from, unsigned parts);
/* The parts in which two of them differ. */
unsigned congestion_differing_parts(const uint8_t *a, const uint8_t *b);
