/*
 * shares: a model of how much of their line rate hosts get when they all send at once.
 *
 * A switch spreads a LID's packets evenly over the ports that it may use. Flows share each cable
 * equally, and one goes as fast as its most crowded cable allows. Buffers, congestion that spreads,
 * and a real switch's liking for idle ports are left out. The routes must be a plan's.
 */
#pragma once

#include "ib/routes.h"

/* A switch's port, cabled to a host that is no aggregation node. */
static inline bool port_faces_worker(const struct fabric *fabric, port_id port)
{
	port_id peer = fabric->ports[port].peer;

	return peer != NO_PORT && node_is_switch(node_of(fabric, port)) &&
	       !node_is_switch(node_of(fabric, peer)) &&
	       !node_is_aggregation(node_of(fabric, peer));
}

/* Each is a mean over the hosts, from 0 to 1. */
struct shares {
	double permutation; /* hosts are paired at random */
	double ring; /* each sends to the next in the order given */
	double bisection_gbps; /* from one half of those pairs to the other */
};

/* The same hosts in the same order give the same figures. Aggregation nodes are left out. */
struct shares shares_find(const struct fabric *fabric, const struct routes *routes,
			  const port_id *hosts, uint32_t count);

/* As a plan's `busiest_load`, but a path counts on each of its ways by the part that goes there. */
double shares_busiest_load(const struct fabric *fabric, const struct routes *routes);
/* Each of `partners` hosts sends to all the others alike, and the busiest cable sets the pace. */
double shares_all_to_all(const struct fabric *fabric, uint32_t partners, double busiest_load);
