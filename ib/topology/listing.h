/*
 * listing: a topology that is given as a list of cables. Private to the readers.
 *
 * Such a file has no record for a node: its type, its size and often its GUID must be gathered from
 * all the lines that mention it. So readers only collect cables, and listing_build() makes the
 * nodes.
 */
#pragma once

#include "ib/topology/builder.h"

/* A node of unknown type that has a higher port is a switch. */
enum { ADAPTER_PORTS_MAX = 2 };

/* What one line says of a port and its node. Whatever it leaves out is 0. */
struct listed_port {
	enum node_type type;
	uint64_t node_guid, port_guid, system_guid;
	const char *description; /* from listing_text(); without a node GUID, it names the node */
	uint32_t number, port_count, lid, vendor, device;
};

struct listed_cable {
	struct listed_port near, far;
	bool empty; /* there is only `near`, a port with no cable */
	bool once; /* no other line need give this cable from its far end */
	struct link_rate rate;
	unsigned line;
};

int listing_add(struct builder *builder, const struct listed_cable *cable);
/* A clean copy, without blanks at either end, that lasts as long as the builder. */
const char *listing_text(struct builder *builder, const char *text, const char *end);
G_GNUC_PRINTF(2, 3) const char *listing_name(struct builder *builder, const char *format, ...);
/* A GUID that follows from a name, so that two plans agree on it and no real device has it. */
uint64_t listing_guid_for(const char *name);
int listing_build(struct builder *builder);

static inline struct listed_cable *listing_at(const struct builder *builder, unsigned index)
{
	return &g_array_index(builder->listed, struct listed_cable, index);
}

/* Reads "SW", "CA" or "RT"; 0 for anything else. */
enum node_type listing_scan_type(struct scan *scan);
/* Reads a lane's Gb/s, nominal or signalled, or "FDR10". All 0 if it is no InfiniBand rate. */
struct link_rate listing_scan_speed(struct scan *scan, uint32_t width);
struct link_rate listing_rate(uint32_t width, double lane_gbps);
/* Whether a host calls an adapter so: "mlx5_0", "HCA-1", "ibp11s0f0". */
bool listing_is_interface(const char *word);
/* "7", "Port 7", "P7", or "1/4/1" on a switch with two ports in each cage; or else 0. */
uint32_t listing_port_number(const char *label);
