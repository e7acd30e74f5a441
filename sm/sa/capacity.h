/*
 * capacity: the MTU and rate that a route can carry.
 *
 * Following a route costs a cache miss at every switch. But most fabrics have one kind of cable
 * between switches, and a few worse ones. So a capacity map notes, once a snapshot, which LIDs some
 * table sends over a worse cable, and follows only the routes to those.
 */
#pragma once

#include "sm/core/snapshot.h"

/* What every port can do: 2,048 bytes at 10 Gb/s. */
enum { MODEST_MTU = 4, MODEST_MBPS = 10000 };

struct capacity {
	uint8_t mtu; /* a code */
	uint32_t mbps; /* UINT32_MAX if nothing limits it */
};

/* 0 is no limit. */
static inline void capacity_lower(struct capacity *capacity, uint8_t mtu, uint32_t mbps)
{
	if (mtu && mtu < capacity->mtu)
		capacity->mtu = mtu;
	if (mbps && mbps < capacity->mbps)
		capacity->mbps = mbps;
}

/* What an endpoint can send and receive. What is unknown is taken to be no limit. */
struct capacity port_capacity(const struct fabric *fabric, port_id id);
/* The best code up to `mbps` that an endpoint understands. */
uint8_t port_rate_code(const struct fabric *fabric, port_id port, uint32_t mbps);

struct capacity_map;

/* It holds the snapshot's fabric and routes. Release it with shared_release(). */
struct capacity_map *capacity_map_new(const struct snapshot *snapshot);
/* Whether it serves that snapshot too. `capacities` may be NULL. */
bool capacity_map_fits(const struct capacity_map *capacities, const struct snapshot *snapshot);
/* Starts loading what capacity_map_measure() needs for both ways. */
void capacity_map_prefetch(const struct capacity_map *capacities, lid_t a, lid_t b);
/*
 * Lowers `capacity` to that of the cables between two end ports' switches. False if there is no
 * route. One that breaks off between switches passes: that is a repair under way.
 */
bool capacity_map_measure(const struct capacity_map *capacities, port_id from, lid_t from_lid,
			  lid_t to, struct capacity *capacity);
