#include "ib/lids.h"

#include <glib.h>

enum use { FREE, REMEMBERED, RESERVED, TAKEN };

struct applicant {
	uint64_t guid;
	port_id port;
	lid_t held, remembered;
};

struct pool {
	struct fabric *fabric;
	const struct lid_rules *rules;
	lid_t limit;
	uint8_t *use; /* enum use, by LID */
	/* No room lies below these. By the worst use allowed, and by whether the port has an LMC.
	 */
	lid_t next[RESERVED][2];
};

lid_t lids_limit(const struct fabric *fabric)
{
	lid_t limit = LID_UNICAST_MAX;

	for (const struct node *node = fabric->nodes; node < fabric->nodes + fabric->node_count;
	     node++)
		if (node_is_switch(node) && !node->absent && node->lft_cap)
			limit = MIN(limit, node->lft_cap - 1);
	return limit;
}

static bool fits(const struct pool *pool, lid_t lid, unsigned lmc, enum use worst)
{
	lid_t span = 1U << lmc;

	if (!lid || lid % span || lid > pool->limit || lid + span - 1 > pool->limit)
		return false;
	for (lid_t at = lid; at < lid + span; at++)
		if (pool->use[at] > worst)
			return false;
	return true;
}

/* Does nothing for a port that has its LID already. Returns whether it has one now. */
static bool give(struct pool *pool, port_id id, lid_t lid, enum use worst)
{
	struct port *port = &pool->fabric->ports[id];

	if (!port->lid && fits(pool, lid, port->lmc, worst)) {
		memset(pool->use + lid, TAKEN, 1U << port->lmc);
		port->lid = lid;
	}
	return port->lid;
}

static port_id claimant(const struct pool *pool, const struct lid_claim *claim)
{
	port_id id = fabric_find_port(pool->fabric, claim->port_guid);

	return id != NO_PORT && port_is_addressable(pool->fabric, id) ? id : NO_PORT;
}

/* Whether a port that is away is a host's is not known, so it gets a host's room if that fits. */
static void set_aside(struct pool *pool, const struct lid_claim *claims, unsigned count,
		      enum use use)
{
	for (const struct lid_claim *claim = claims; count--; claim++) {
		if (claimant(pool, claim) != NO_PORT)
			continue;
		unsigned lmc =
			fits(pool, claim->lid, pool->rules->lmc, FREE) ? pool->rules->lmc : 0;

		if (fits(pool, claim->lid, lmc, FREE))
			memset(pool->use + claim->lid, use, 1U << lmc);
	}
}

static int by_guid(const void *a, const void *b)
{
	const struct applicant *x = a, *y = b;

	return x->guid != y->guid ? (x->guid > y->guid) - (x->guid < y->guid) :
				    (x->port > y->port) - (x->port < y->port);
}

/* Lists the addressable ports by GUID. */
static GArray *gather(struct pool *pool)
{
	struct fabric *fabric = pool->fabric;
	GArray *list =
		g_array_sized_new(false, false, sizeof(struct applicant), fabric->node_count);
	g_autofree lid_t *remembered = g_new0(lid_t, fabric->port_count + 1);

	for (unsigned i = 0; i < pool->rules->remembered_count; i++) {
		port_id id = claimant(pool, &pool->rules->remembered[i]);

		if (id != NO_PORT)
			remembered[id] = pool->rules->remembered[i].lid;
	}
	for (port_id id = 0; id < fabric->port_count; id++) {
		struct port *port = &fabric->ports[id];

		if (!port_is_addressable(fabric, id))
			continue;
		struct applicant applicant = { port->guid, id, port->lid, remembered[id] };

		g_array_append_val(list, applicant);
		port->lmc = port->number ? pool->rules->lmc : 0;
	}
	g_array_sort(list, by_guid);
	return list;
}

static void give_lowest(struct pool *pool, port_id id)
{
	unsigned lmc = pool->fabric->ports[id].lmc;

	for (enum use worst = FREE; worst < RESERVED; worst++)
		for (lid_t *lid = &pool->next[worst][lmc > 0]; *lid <= pool->limit;
		     *lid += 1U << lmc)
			if (give(pool, id, *lid, worst))
				return;
}

/* The last to be given out, so that it most likely takes the place of the newest host. */
static void give_highest(struct pool *pool, port_id id)
{
	for (lid_t lid = pool->limit; lid && !give(pool, id, lid, FREE); lid--)
		continue;
}

/* Hosts on one switch get neighbouring LIDs, so that a change touches few table blocks. */
static void give_new(struct pool *pool, const struct applicant *list, unsigned count)
{
	const struct fabric *fabric = pool->fabric;

	for (unsigned i = 0; i < count; i++) {
		port_id first = list[i].port;
		const struct node *node = node_of(fabric, first);

		if (!node_is_switch(node))
			continue;
		give_lowest(pool, first);
		for (port_id id = first + 1; id <= first + node->port_count; id++) {
			port_id peer = fabric->ports[id].peer;

			if (peer != NO_PORT && !node_is_switch(node_of(fabric, peer)))
				give_lowest(pool, peer);
		}
	}
	for (unsigned i = 0; i < count; i++)
		give_lowest(pool, list[i].port);
}

static void give_held(struct pool *pool, const struct applicant *applicant)
{
	const struct port *port = &pool->fabric->ports[applicant->port];

	give(pool, applicant->port, applicant->held, port->state == PORT_ACTIVE ? RESERVED : FREE);
}

static void reserve(struct pool *pool)
{
	const struct lid_rules *rules = pool->rules;

	for (unsigned i = 0; i < rules->reserved_count; i++) {
		lid_t lid = rules->reserved[i];
		unsigned lmc = fits(pool, lid, rules->lmc, FREE) ? rules->lmc : 0;

		if (fits(pool, lid, lmc, FREE))
			memset(pool->use + lid, RESERVED, 1U << lmc);
	}
}

/* In a shortage the manager's port chooses before anyone, and switches before new hosts. */
static unsigned share_out(struct pool pool, const struct applicant *list, unsigned count,
			  bool shortage)
{
	const struct lid_rules *rules = pool.rules;
	g_autofree uint8_t *use = g_malloc0(pool.limit + 1);
	unsigned without = 0;

	pool.use = use;
	for (unsigned i = 0; i < count; i++)
		pool.fabric->ports[list[i].port].lid = 0;
	for (unsigned i = 0; i < rules->pinned_count; i++) {
		port_id id = claimant(&pool, &rules->pinned[i]);

		if (id != NO_PORT)
			give(&pool, id, rules->pinned[i].lid, FREE);
	}
	set_aside(&pool, rules->pinned, rules->pinned_count, TAKEN);
	for (unsigned i = 0; shortage && i < count; i++)
		if (list[i].guid == rules->manager_guid &&
		    !give(&pool, list[i].port, list[i].held, FREE))
			give_highest(&pool, list[i].port);
	if (!shortage)
		reserve(&pool);
	for (unsigned i = 0; i < count; i++)
		if (list[i].held == list[i].remembered)
			give_held(&pool, &list[i]);
	for (unsigned i = 0; i < count; i++)
		give_held(&pool, &list[i]);
	for (unsigned i = 0; i < count; i++)
		give(&pool, list[i].port, list[i].remembered, FREE);
	set_aside(&pool, rules->remembered, rules->remembered_count, REMEMBERED);
	for (unsigned i = 0; shortage && i < count; i++)
		if (!pool.fabric->ports[list[i].port].number)
			give_lowest(&pool, list[i].port);
	give_new(&pool, list, count);
	for (unsigned i = 0; i < count; i++)
		without += !pool.fabric->ports[list[i].port].lid;
	return without;
}

unsigned lids_assign(struct fabric *fabric, const struct lid_rules *rules)
{
	struct pool pool = { .fabric = fabric,
			     .rules = rules,
			     .limit = MIN(lids_limit(fabric), rules->limit ?: LID_UNICAST_MAX) };
	g_autoptr(GArray) gathered = gather(&pool);
	const struct applicant *list = (struct applicant *)gathered->data;

	return share_out(pool, list, gathered->len, false) ?
		       share_out(pool, list, gathered->len, true) :
		       0;
}
