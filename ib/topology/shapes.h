/* shapes: the switches and links of each kind of generated fabric. Private to the generator. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum { SIZES_MAX = 3, AXES_MAX = 8 };

struct shape_switch {
	char name[48];
	unsigned hosts, ports;
};

struct shape_link {
	uint32_t a, b;
};

struct shape {
	unsigned sizes[SIZES_MAX], size_count; /* for a lattice, the first stands for `axes` */
	unsigned axes[AXES_MAX], axis_count;
	GRand *random;
	GArray *switches, *links;
	uint64_t node_count, port_count;
	/* Why it cannot be built. Once that is set, nothing more is added. */
	const char *fault;
};

struct shape_kind {
	const char *name, *usage;
	unsigned sizes_min, sizes_max;
	bool lattice;
	void (*build)(struct shape *shape);
};

/* Ends with an entry that has no name. */
extern const struct shape_kind shape_kinds[];

void shape_shuffle(struct shape *shape, void *items, size_t count, size_t size);
/* True with the probability `share`. */
bool shape_chance(struct shape *shape, double share);
