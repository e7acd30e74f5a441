/* rate: link widths, speeds and MTUs, and their codes on the wire. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* In rising order of signalling rate within a dialect. */
enum link_speed {
	SPEED_UNKNOWN,
	SPEED_SDR,
	SPEED_DDR,
	SPEED_QDR,
	SPEED_FDR10,
	SPEED_FDR,
	SPEED_EDR,
	SPEED_HDR,
	SPEED_NDR,
	SPEED_XDR,
	SPEED_OPA_12G,
	SPEED_OPA_25G,
	SPEED_OPA_50G,
	SPEED_OPA_100G,
	SPEED_COUNT
};

struct link_rate {
	uint8_t width; /* physical lanes: 1, 2, 3, 4, 8 or 12; 0 if unknown */
	uint8_t speed; /* enum link_speed */
};

struct rate_name {
	char text[16];
};

/* Nominal Mb/s, so 4xEDR is 100,000; 0 if unknown. */
uint32_t rate_mbps(struct link_rate rate);
/* As ibnetdiscover writes it: "4xEDR". */
struct rate_name rate_name(struct link_rate rate);
/* Reads such a name, in either case, from the start of `text`. */
bool rate_parse(const char *text, struct link_rate *rate);

/* Its bit in Omni-Path's masks of speeds; 0 for any other speed. */
static inline unsigned opa_speed_bit(enum link_speed speed)
{
	return speed >= SPEED_OPA_12G ? 1U << (speed - SPEED_OPA_12G) : 0;
}

/* The SA's rate codes, which are not in order of speed. The best code that is not above `mbps`. */
uint8_t rate_code(uint32_t mbps);
/* 0 for a code that means nothing. */
uint32_t rate_code_mbps(uint8_t code);

/* Codes 1 to 7 are 256 to 10,240 bytes. Both return 0 for anything else. */
uint32_t mtu_bytes(uint8_t code);
uint8_t mtu_code(uint32_t bytes);
