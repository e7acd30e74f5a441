/*
 * vports: the virtual ports of a fabric, which are kept beside it so that one may come or go at no
 * cost to the rest.
 *
 * An endpoint is an end port or a virtual port. Both are named by a port_id: a virtual port's has
 * the top bit set, and holds its host port and its index. Index 0 is the host port itself.
 */
#pragma once

#include "ib/attr_ib.h"
#include "ib/fabric.h"

enum { VPORT_INDEX_BITS = 10, VPORT_INDEX_MAX = (1 << VPORT_INDEX_BITS) - 1 };

#define VPORT_MARK UINT32_C(0x80000000)

static inline bool is_vport(port_id endpoint)
{
	return endpoint >= VPORT_MARK && endpoint != NO_PORT;
}

static inline port_id vport_id(port_id host, unsigned index)
{
	return index ? VPORT_MARK | host << VPORT_INDEX_BITS | index : host;
}

static inline port_id endpoint_host(port_id endpoint)
{
	return is_vport(endpoint) ? (endpoint - VPORT_MARK) >> VPORT_INDEX_BITS : endpoint;
}

static inline unsigned endpoint_index(port_id endpoint)
{
	return is_vport(endpoint) ? endpoint & VPORT_INDEX_MAX : 0;
}

static inline bool port_can_virtualize(const struct fabric *fabric, port_id port)
{
	return fabric->ports[port].capabilities2 & IB_CAP2_VIRTUALIZATION &&
	       fabric->ports[port].capabilities & IB_CAP_MASK2 &&
	       fabric->dialect == DIALECT_INFINIBAND && node_of(fabric, port)->type == NODE_ADAPTER;
}
