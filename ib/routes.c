#include "ib/routes.h"

#include <glib.h>
#include <stdlib.h>

#include "ib/base/vectors.h"

/* A table, and all that were copied from it or from each other. They have one size. */
struct lineage {
	struct shared shared; /* by each table in use */
	atomic_uint_fast64_t last_version;
	_Atomic(struct lft *) spare; /* the last that was retired */
};

static void destroy_lineage(void *object)
{
	struct lineage *lineage = object;

	free(lineage->spare);
	g_free(lineage);
}

static void retire(void *object)
{
	struct lineage *lineage = ((struct lft *)object)->lineage;

	free(atomic_exchange(&lineage->spare, (struct lft *)object));
	shared_release(lineage);
}

static struct lft *allocate(lid_t size, struct lineage *lineage)
{
	struct lft *lft = aligned_alloc(LFT_BLOCK, sizeof(*lft) + size + LFT_BLOCK);

	if (!lft)
		g_error("there is no memory for a forwarding table");
	*lft = (struct lft){ .size = size, .lineage = lineage, .version = ++lineage->last_version };
	lft->port[size] = NO_ROUTE;
	return lft;
}

struct lft *lft_new(lid_t top, const struct lft *from)
{
	lid_t size = (top / LFT_BLOCK + 1) * LFT_BLOCK, kept = from ? MIN(from->size, size) : 0;
	struct lft *lft = allocate(size, g_new0(struct lineage, 1));

	shared_init(lft, retire);
	shared_init(lft->lineage, destroy_lineage);
	if (from)
		memcpy(lft->port, from->port, kept);
	memset(lft->port + kept, NO_ROUTE, size - kept);
	return lft;
}

/* Parent and child, or children of one parent. */
static bool are_kin(const struct lft *a, const struct lft *b)
{
	return a->lineage == b->lineage && (a->parent == b->version || b->parent == a->version ||
					    (a->parent && a->parent == b->parent));
}

/* The first block from `block` on in which such tables may differ, or `end`. */
static unsigned next_edited(const struct lft *a, const struct lft *b, unsigned block, unsigned end)
{
	for (; block < end; block = (block / 64 + 1) * 64) {
		uint64_t bits = (b->parent == a->version ? 0 : a->edited[block / 64]) |
				(a->parent == b->version ? 0 : b->edited[block / 64]);

		if (bits >> block % 64)
			return MIN(block + __builtin_ctzll(bits >> block % 64), end);
	}
	return end;
}

/* Not yet counted, by itself or by its lineage. It is made out of `spare`, unless that is NULL. */
static struct lft *child_of(const struct lft *parent, struct lft *spare)
{
	struct lft *lft = spare ?: allocate(parent->size, parent->lineage);
	unsigned end = parent->size / LFT_BLOCK;

	if (are_kin(lft, parent))
		for (size_t block = 0; (block = next_edited(lft, parent, block, end)) < end;
		     block++)
			memcpy(lft->port + block * LFT_BLOCK, parent->port + block * LFT_BLOCK,
			       LFT_BLOCK);
	else
		memcpy(lft->port, parent->port, parent->size);
	lft->parent = parent->version;
	memset(lft->edited, 0, (end + 63) / 64 * sizeof(*lft->edited));
	return lft;
}

unsigned table_next_difference(const uint8_t *a, const uint8_t *b, unsigned block, unsigned end)
{
	/* Most of a table is the same, and is passed over many blocks at a time. */
	for (unsigned step = 16; a != b && block < end;) {
		size_t first = (size_t)block * LFT_BLOCK;

		step = MIN(step, end - block);
		if (!memcmp(a + first, b + first, (size_t)step * LFT_BLOCK))
			block += step;
		else if (step > 1)
			step = (step + 3) / 4;
		else
			return block;
	}
	return end;
}

uint64_t lft_differences(const struct lft *a, const struct lft *b, unsigned block)
{
	return unequal_bytes(a->port + (size_t)block * LFT_BLOCK,
			     b->port + (size_t)block * LFT_BLOCK);
}

unsigned lft_next_difference(const struct lft *a, const struct lft *b, unsigned block, unsigned end)
{
	if (a == b || !are_kin(a, b))
		return table_next_difference(a->port, b->port, block, end);
	while ((block = next_edited(a, b, block, end)) < end && !lft_differences(a, b, block))
		block++;
	return block;
}

static void destroy(void *object)
{
	struct routes *routes = object;

	for (node_id node = 0; node < routes->node_count; node++)
		if (routes->lft[node])
			shared_release(routes->lft[node]);
	g_free(routes->lft);
	shared_release(routes->lanes);
	g_free(routes->tree_uplink);
	shared_release(routes->groups);
	g_free(routes);
}

struct routes *routes_new(uint32_t node_count, lid_t top)
{
	struct routes *routes = g_new0(struct routes, 1);

	shared_init(routes, destroy);
	routes->node_count = node_count;
	routes->top = top;
	routes->lft = g_new0(struct lft *, node_count);
	routes->tree_uplink = memset(g_malloc(node_count + 1), NO_ROUTE, node_count);
	return routes;
}

struct routes *routes_copy(const struct routes *routes, uint32_t node_count, lid_t top)
{
	struct routes *copy = routes_new(node_count, top);
	uint32_t common = MIN(node_count, routes->node_count);

	for (node_id node = 0; node < common; node++) {
		const struct lft *lft = routes->lft[node];

		if (lft)
			copy->lft[node] = lft->size <= top ? lft_new(top, lft) : shared_hold(lft);
	}
	copy->lanes = shared_hold(routes->lanes);
	memcpy(copy->tree_uplink, routes->tree_uplink, common);
	copy->groups = shared_hold(routes->groups);
	return copy;
}

/* With a new version, so that no earlier copy takes it for its parent any more. */
static struct lft *own_table(struct routes *routes, node_id node)
{
	struct lft *old = routes->lft[node], *lft = old ?: lft_new(routes->top, NULL);

	if (old && !shared_is_sole(old)) {
		lft = child_of(old, atomic_exchange(&old->lineage->spare, NULL));
		shared_init(lft, retire);
		shared_hold(lft->lineage);
		shared_release(old);
	}
	lft->version = ++lft->lineage->last_version;
	return routes->lft[node] = lft;
}

uint8_t *routes_edit(struct routes *routes, node_id node)
{
	struct lft *lft = own_table(routes, node);

	lft->parent = 0;
	return lft->port;
}

const uint8_t *routes_set(struct routes *routes, node_id node, lid_t lid, uint8_t port)
{
	struct lft *lft = own_table(routes, node);

	lft->edited[lid / LFT_BLOCK / 64] |= UINT64_C(1) << lid / LFT_BLOCK % 64;
	lft->port[lid] = port;
	return lft->port;
}

void routes_prepare_edits(const struct routes *routes)
{
	for (node_id node = 0; node < routes->node_count; node++) {
		const struct lft *lft = routes->lft[node];

		if (!lft)
			continue;
		struct lft *spare = atomic_exchange(&lft->lineage->spare, NULL);

		if (!spare || !are_kin(spare, lft)) {
			spare = child_of(lft, spare);
			spare->version = ++lft->lineage->last_version;
		}
		free(atomic_exchange(&lft->lineage->spare, spare));
	}
}

bool routes_trace(const struct routes *routes, const struct fabric *fabric, port_id from, lid_t to,
		  struct route_trace *trace)
{
	trace->count = 0;
	if (port_holds_lid(&fabric->ports[from], to))
		return true;
	for (port_id at = from; trace->count < ROUTE_HOPS_MAX;) {
		const struct node *node = node_of(fabric, at);

		if (node_is_switch(node)) {
			at = routes_exit(routes, fabric, fabric->ports[at].node, to);
			if (at == NO_PORT)
				return false;
			if (at == node->first_port)
				return port_holds_lid(&fabric->ports[at], to);
		} else if (trace->count) {
			return port_holds_lid(&fabric->ports[at], to);
		}
		trace->exits[trace->count++] = at;
		at = fabric->ports[at].peer;
		if (at == NO_PORT)
			return false;
	}
	return false;
}
