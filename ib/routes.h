/*
 * routes: what switches forward by, whoever computed it. Plain data, indexed as the fabric is.
 *
 * Each switch's table is counted on its own, so that two sets of routes share the unchanged ones.
 * A copy notes the blocks in which it is edited. So comparing it with its parent, or making the
 * next copy out of that once it is retired, costs only what differs.
 */
#pragma once

#include "ib/lanes.h"

enum { LFT_BLOCK = 64, NO_ROUTE = 0xff };

struct lft {
	struct shared shared;
	lid_t size; /* a multiple of LFT_BLOCK */
	/* Private to routes.c. */
	struct lineage *lineage;
	uint64_t version, parent;
	uint64_t edited[(LID_UNICAST_MAX + 1) / LFT_BLOCK / 64];
	_Alignas(LFT_BLOCK) uint8_t port[]; /* by destination LID; one more byte may be read */
};

struct routes {
	struct shared shared;
	uint32_t node_count;
	lid_t top; /* every table covers LIDs 0 to this */
	struct lft **lft; /* by node; NULL where there is none */
	const struct lanes *lanes; /* held: the split cables that the tables count on */
	/*
	 * The spanning tree that every multicast group prunes. By node: a switch's port
	 * towards the root, 0 on a root, NO_ROUTE off the tree.
	 */
	uint8_t *tree_uplink;
	struct port_groups *groups; /* see port_groups.h; NULL if every entry is static */
};

/* Filled with NO_ROUTE, and then with as much of `from` as fits, unless that is NULL. */
struct lft *lft_new(lid_t top, const struct lft *from);

/* The first block from `block` on in which two tables differ, or `end`. */
unsigned table_next_difference(const uint8_t *a, const uint8_t *b, unsigned block, unsigned end);
/* The same, but far faster between a table and its copies. Both must have `end` blocks. */
unsigned lft_next_difference(const struct lft *a, const struct lft *b, unsigned block,
			     unsigned end);
/* A bit for each entry of a block that differs. */
uint64_t lft_differences(const struct lft *a, const struct lft *b, unsigned block);

/* One lane, no tables and no tree. Release routes with shared_release(). */
struct routes *routes_new(uint32_t node_count, lid_t top);
/* Shares each table that covers `top`, and copies the others into larger ones. */
struct routes *routes_copy(const struct routes *routes, uint32_t node_count, lid_t top);
/*
 * A switch's table, ready to change until it is next shared: made if it is missing, copied if it is
 * shared.
 */
uint8_t *routes_edit(struct routes *routes, node_id node);
/* Changes one entry, and returns the table as it now is. */
const uint8_t *routes_set(struct routes *routes, node_id node, lid_t lid, uint8_t port);
/* For idle times, on any thread: gives each table a spare, so that its next edit copies little. */
void routes_prepare_edits(const struct routes *routes);

static inline uint8_t routes_port(const struct routes *routes, node_id node, lid_t lid)
{
	return node < routes->node_count && routes->lft[node] && lid <= routes->top ?
		       routes->lft[node]->port[lid] :
		       NO_ROUTE;
}

/* One hop: the port by which a switch sends to a LID, 0 for itself; or NO_PORT. */
static inline port_id routes_exit(const struct routes *routes, const struct fabric *fabric,
				  node_id node, lid_t lid)
{
	uint8_t out = routes_port(routes, node, lid);

	return out <= fabric->nodes[node].port_count ? port_id_of(fabric, node, out) : NO_PORT;
}

enum { ROUTE_HOPS_MAX = 128 };

/* The port by which a packet leaves each node on its way, the sender's included. */
struct route_trace {
	unsigned count;
	port_id exits[ROUTE_HOPS_MAX];
};

/*
 * Follows the tables from an end port. False if the packet never arrives; the trace shows how far
 * it got. Only those that trace very many paths, and the simulator, follow tables by themselves.
 */
bool routes_trace(const struct routes *routes, const struct fabric *fabric, port_id from, lid_t to,
		  struct route_trace *trace);
