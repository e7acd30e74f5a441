/*
 * fabric: nodes, ports and cables, in terms that both dialects share.
 *
 * Nodes and ports sit in two flat arrays and refer to each other by index, so a copy is cheap. A
 * node that leaves keeps its index, marked absent and uncabled, and gets it back when it returns.
 * A live fabric may hand an absent node's index to a newcomer, so whoever keeps data by index
 * compares GUIDs.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "ib/base/error.h"
#include "ib/base/shared.h"
#include "ib/rate.h"
#include "ib/types.h"

typedef uint32_t node_id;
typedef uint32_t port_id;

#define NO_NODE UINT32_MAX
#define NO_PORT UINT32_MAX

/* An end port holds a LID: a switch's port 0, or any port of an adapter or router. */
struct port {
	uint64_t guid; /* end ports only */
	node_id node;
	port_id peer; /* the far end of its cable, or NO_PORT */
	lid_t lid; /* end ports only; 0 if it has none */
	uint32_t capabilities; /* a switch has these on port 0 only */
	uint16_t capabilities2;
	uint8_t number;
	uint8_t lmc;
	uint8_t state; /* enum port_state; 0 if unknown, as in a file */
	uint8_t physical_state;
	uint8_t mtu, mtu_cap; /* codes; 0 if unknown */
	uint8_t vls, vl_cap; /* counts of data lanes; 0 if unknown */
	struct link_rate rate, rate_cap; /* in use, and the best that this end supports */
	/* Set at both ends: the cable still carries packets, but new routes keep off it. */
	bool unrouted;
	bool may_manage; /* Omni-Path: the host on this cable is allowed the management key */
};

struct node {
	uint64_t guid, system_guid;
	port_id first_port; /* port 0; only switches use theirs */
	uint32_t vendor_id;
	uint16_t device_id;
	uint16_t partition_cap; /* P_Keys that each end port holds */
	uint16_t enforcement_cap; /* P_Keys that each external switch port holds */
	uint32_t lft_cap, mft_cap; /* entries; 0 if unknown */
	uint8_t type; /* enum node_type */
	uint8_t port_count; /* not counting port 0 */
	bool enhanced_port0;
	bool absent;
	bool has_namesake; /* as of the last names_mark_namesakes() */
	char description[DESCRIPTION_SIZE + 1]; /* has been through text_clean() */
};

struct fabric {
	struct shared shared;
	enum dialect dialect;
	struct node *nodes;
	struct port *ports;
	port_id *last_peers; /* by port: where its latest cable led, if the far end says the same */
	uint32_t node_count, port_count;
	uint32_t node_room, port_room;
	struct guid_index *nodes_by_guid, *ports_by_guid;
};

/* Release a fabric with shared_release(). */
struct fabric *fabric_new(enum dialect dialect);
struct fabric *fabric_copy(const struct fabric *fabric);

/* Pointers to nodes and ports do not survive this call. The GUID must not be 0 or taken. */
node_id fabric_add_node(struct fabric *fabric, enum node_type type, uint64_t guid,
			unsigned port_count);
/* Gives an absent node's index, with blank ports, to a newcomer that has as many ports. */
void fabric_reuse_node(struct fabric *fabric, node_id id, enum node_type type, uint64_t guid);
/* Marks it absent and takes its cables out. */
void fabric_remove_node(struct fabric *fabric, node_id id);
void fabric_set_port_guid(struct fabric *fabric, port_id id, uint64_t guid);
/* Takes out any cable that either port held. */
void fabric_connect(struct fabric *fabric, port_id a, port_id b);
void fabric_disconnect(struct fabric *fabric, port_id id);

/* Both find absent nodes too. */
node_id fabric_find_node(const struct fabric *fabric, uint64_t guid);
port_id fabric_find_port(const struct fabric *fabric, uint64_t port_guid);

struct fabric_size {
	uint32_t switches, host_ports, cables, aggregation_nodes;
};

/* Host ports are the cabled ports of adapters and routers, but not of aggregation nodes. */
struct fabric_size fabric_size(const struct fabric *fabric);
/* The highest LID of any addressable port. */
lid_t fabric_top_lid(const struct fabric *fabric);
/* For LIDs 0 to `top`, the addressable port that holds each, or NO_PORT. Free with g_free(). */
port_id *fabric_lid_owners(const struct fabric *fabric, lid_t top);

/* A SHARP aggregation node needs a LID and routes, but runs no jobs. */
bool node_is_aggregation(const struct node *node);

static inline bool port_holds_lid(const struct port *port, lid_t lid)
{
	return port->lid && lid - port->lid < 1U << port->lmc;
}

static inline bool node_is_switch(const struct node *node)
{
	return node->type == NODE_SWITCH;
}

static inline port_id port_id_of(const struct fabric *fabric, node_id node, unsigned number)
{
	return fabric->nodes[node].first_port + number;
}

static inline struct port *port_of(const struct fabric *fabric, node_id node, unsigned number)
{
	return &fabric->ports[port_id_of(fabric, node, number)];
}

static inline struct node *node_of(const struct fabric *fabric, port_id port)
{
	return &fabric->nodes[fabric->ports[port].node];
}

/* Cables' far ends lie anywhere in memory, so a walk over all asks for them a node ahead. */
static inline void fabric_prefetch_peers(const struct fabric *fabric, node_id node)
{
	const struct port *ports = port_of(fabric, node, 0);

	for (unsigned number = 1; number <= fabric->nodes[node].port_count; number++)
		if (ports[number].peer != NO_PORT)
			__builtin_prefetch(&fabric->ports[ports[number].peer].node);
}

/* The port whose LID, GUID and capabilities stand for this one. */
static inline port_id end_port_of(const struct fabric *fabric, port_id port)
{
	return node_is_switch(node_of(fabric, port)) ? node_of(fabric, port)->first_port : port;
}

/* An end port that needs a LID: port 0 of a switch that is present, or a cabled host port. */
static inline bool port_is_addressable(const struct fabric *fabric, port_id port)
{
	const struct node *node = node_of(fabric, port);

	return node_is_switch(node) ? port == node->first_port && !node->absent :
				      fabric->ports[port].peer != NO_PORT;
}

/* Both ends of this port's cable are on switches, and not on the same one. */
static inline bool port_joins_switches(const struct fabric *fabric, port_id port)
{
	port_id peer = fabric->ports[port].peer;

	return peer != NO_PORT && fabric->ports[peer].node != fabric->ports[port].node &&
	       node_is_switch(node_of(fabric, port)) && node_is_switch(node_of(fabric, peer));
}
