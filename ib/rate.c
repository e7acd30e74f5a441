#include "ib/rate.h"

#include <glib.h>
#include <stdio.h>
#include <stdlib.h>

static const struct {
	const char *name;
	uint32_t lane_mbps;
} speeds[SPEED_COUNT] = {
	[SPEED_UNKNOWN] = { "???", 0 },	      [SPEED_SDR] = { "SDR", 2500 },
	[SPEED_DDR] = { "DDR", 5000 },	      [SPEED_QDR] = { "QDR", 10000 },
	[SPEED_FDR10] = { "FDR10", 10000 },   [SPEED_FDR] = { "FDR", 14000 },
	[SPEED_EDR] = { "EDR", 25000 },	      [SPEED_HDR] = { "HDR", 50000 },
	[SPEED_NDR] = { "NDR", 100000 },      [SPEED_XDR] = { "XDR", 200000 },
	[SPEED_OPA_12G] = { "12.5G", 12500 }, [SPEED_OPA_25G] = { "25G", 25000 },
	[SPEED_OPA_50G] = { "50G", 50000 },   [SPEED_OPA_100G] = { "100G", 100000 },
};

static const uint32_t mbps_by_code[] = {
	[2] = 2500,    [3] = 10000,   [4] = 30000,   [5] = 5000,    [6] = 20000,    [7] = 40000,
	[8] = 60000,   [9] = 80000,   [10] = 120000, [11] = 14000,  [12] = 56000,   [13] = 112000,
	[14] = 168000, [15] = 25000,  [16] = 100000, [17] = 200000, [18] = 300000,  [19] = 28000,
	[20] = 50000,  [21] = 400000, [22] = 600000, [23] = 800000, [24] = 1200000, [25] = 1600000,
};

static const uint32_t bytes_by_mtu_code[] = { 0, 256, 512, 1024, 2048, 4096, 8192, 10240 };

uint32_t rate_mbps(struct link_rate rate)
{
	return rate.speed < SPEED_COUNT ? rate.width * speeds[rate.speed].lane_mbps : 0;
}

struct rate_name rate_name(struct link_rate rate)
{
	struct rate_name name;

	snprintf(name.text, sizeof(name.text), "%ux%s", rate.width,
		 speeds[rate.speed < SPEED_COUNT ? rate.speed : SPEED_UNKNOWN].name);
	return name;
}

bool rate_parse(const char *text, struct link_rate *rate)
{
	char *rest;
	unsigned long width = strtoul(text, &rest, 10);

	if (!((width >= 1 && width <= 4) || width == 8 || width == 12) ||
	    g_ascii_tolower(*rest) != 'x')
		return false;
	for (unsigned speed = SPEED_SDR; speed < SPEED_COUNT; speed++) {
		size_t length = strlen(speeds[speed].name);

		if (g_ascii_strncasecmp(rest + 1, speeds[speed].name, length) == 0 &&
		    !g_ascii_isalnum(rest[1 + length])) {
			*rate = (struct link_rate){ width, speed };
			return true;
		}
	}
	return false;
}

uint8_t rate_code(uint32_t mbps)
{
	uint8_t best = 2;

	for (size_t code = best; code < G_N_ELEMENTS(mbps_by_code); code++)
		if (mbps_by_code[code] <= mbps && mbps_by_code[code] > mbps_by_code[best])
			best = code;
	return best;
}

uint32_t rate_code_mbps(uint8_t code)
{
	return code < G_N_ELEMENTS(mbps_by_code) ? mbps_by_code[code] : 0;
}

uint32_t mtu_bytes(uint8_t code)
{
	return code < G_N_ELEMENTS(bytes_by_mtu_code) ? bytes_by_mtu_code[code] : 0;
}

uint8_t mtu_code(uint32_t bytes)
{
	for (size_t code = 1; code < G_N_ELEMENTS(bytes_by_mtu_code); code++)
		if (bytes_by_mtu_code[code] == bytes)
			return code;
	return 0;
}
