/* tamperer: stands between a back end and MAI, and lets a test change each MAD that arrives. */
#pragma once

#include "hw/hw.h"

struct tamperer {
	struct hw_ops ops; /* first, so that the back end's pointer leads here */
	const struct hw_ops *real_ops;
	struct hw_sink real_sink;
	/* The test sets these two. The MAD is in wire order, and may be made shorter. */
	void (*change)(void *context, uint8_t *mad, uint32_t *length);
	void *context;
};

/* Before a port is opened. The tamperer must outlive the back end. */
void tamperer_install(struct tamperer *tamperer, struct hw_backend *backend);
