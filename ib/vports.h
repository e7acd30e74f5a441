/*
 * vports: the virtual ports of a fabric, which are kept beside it so that one may come or go at no
 * cost to the rest.
 *
 * An endpoint is an end port or a virtual port. Both are named by a port_id: a virtual port's has
 * the top bit set, and holds its host port and its index. Index 0 is the host port itself.
 */
#pragma once

#include <glib.h>

#include "ib/base/trie.h"
#include "ib/names.h"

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

bool port_can_virtualize(const struct fabric *fabric, port_id port);

/* Why a virtual port is not served. */
enum vport_fault { VPORT_SOUND, VPORT_NO_GUID, VPORT_DUPLICATE, VPORT_NOT_WANTED };

/* One that is not Down, as its adapter last showed it. */
struct vport {
	struct shared shared;
	port_id id;
	/* The one that it holds, or that of the virtual port whose LID it shares. 0: its host's. */
	lid_t lid;
	uint64_t guid, node_guid;
	uint16_t capabilities, partition_cap;
	uint8_t state, fault;
	uint8_t node_port, node_port_count;
	bool own_lid; /* it requires one */
	bool lacks_lid; /* that one, or the one that it shares, has not been given yet */
	char description[DESCRIPTION_SIZE + 1]; /* has been through text_clean() */
	/* The P_Keys that it holds, and then those that it keeps from an earlier manager. */
	uint16_t key_count, kept_count;
	uint16_t keys[];
};

static inline bool vport_in_service(const struct vport *vport)
{
	return vport && !vport->fault && vport->state == PORT_ACTIVE && !vport->lacks_lid;
}

/* All zeros is an empty table. A copy shares all that does not change afterwards. */
struct vports {
	struct trie *by_host; /* of tries, by index */
	struct trie *by_guid; /* those without a fault */
	struct trie *by_lid; /* those that are Active on a LID of their own; the first keeps it */
	uint32_t count, in_service;
	lid_t top; /* none has had a higher LID */
};

struct vports vports_copy(const struct vports *vports);
void vports_clear(struct vports *vports);
/* Takes a reference of its own. NULL removes the one with that id. */
void vports_put(struct vports *vports, port_id id, const struct vport *vport);

/* NULL if there is none. */
const struct vport *vports_find(const struct vports *vports, port_id id);

static inline const struct vport *vports_find_guid(const struct vports *vports, uint64_t guid)
{
	return trie_find(vports->by_guid, guid);
}

static inline const struct vport *vports_find_lid(const struct vports *vports, lid_t lid)
{
	return trie_find(vports->by_lid, lid);
}

/* Those of one host port, or with NO_PORT all, by rising id. The caller frees the array. */
GPtrArray *vports_list(const struct vports *vports, port_id host);
/* Visits each id whose struct vport is not the same in both. */
void vports_compare(const struct vports *before, const struct vports *after, trie_visitor *visit,
		    void *context);

/* "node7[1]/3": a virtual port goes by its host, since a guest chooses its own description. */
struct name endpoint_name(const struct fabric *fabric, port_id endpoint);
