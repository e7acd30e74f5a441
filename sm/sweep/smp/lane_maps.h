/*
 * lane_maps: how a dialect chooses a packet's lane. A switch has one map for each turn, which is a
 * pair of an input and an output. It is cached under the output, with the input as its block.
 */
#pragma once

#include "sm/sweep/smp/smp.h"

enum { LANE_MAP_MAX = 32 };

struct lane_dialect {
	uint16_t attribute, size;
	uint8_t first_port; /* 1 if port 0 has no maps */
	/* A packet keeps its lane until a map takes that off, so unsplit outputs need maps too. */
	bool marks_packets;

	/* A port's VLs and arbitration tables. Its PortInfo must be known. */
	struct vl_query (*query)(const struct model *model, port_id port);
	/* Whether nothing else keeps it from being split, and the reads that tell. Both optional.
	 */
	bool (*allows)(const struct model *model, port_id port);
	void (*read)(struct writer *writer, port_id port);

	/* The map that sends every SL out of that port on this lane. */
	void (*want)(const struct writer *writer, port_id out, unsigned lane, uint8_t *map);
	/* Whether a map does that, whatever its classes, on a link with so many VLs a lane. */
	bool (*keeps_to)(const uint8_t *map, unsigned width, unsigned lane);
};

/* Packets may be leaving by it. A switch's port 0 counts as live. */
static inline bool port_is_live(const struct fabric *fabric, port_id port)
{
	return !fabric->ports[port].number || fabric->ports[port].state >= PORT_ARMED;
}
