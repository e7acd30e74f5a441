/* waits: how long each port waited to send while some paths left by it. */
#pragma once

#include "sm/pm/history/usage.h"

struct port_waits {
	float seconds;
	float peak; /* the share of its worst piece */
	uint32_t peak_piece;
};

/* By port, for these pieces. Free it with g_free(). */
struct port_waits *waits_gather(const struct archive *archive, const struct usage *usage,
				const GArray *pieces);
