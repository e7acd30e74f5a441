/* Prunes the plan's spanning tree to a group's members. It does no I/O. */
#include "sm/sweep/program/private.h"

/* Those of one group at or below a switch. */
struct subtree {
	uint32_t members, receivers;
	node_id root;
};

struct tree_pruner {
	const struct fabric *fabric;
	const struct routes *routes;
	struct subtree *subtrees;
	node_id *touched;
	unsigned touched_count;
};

struct tree_pruner *tree_pruner_new(const struct fabric *fabric, const struct routes *routes)
{
	struct tree_pruner *pruner = g_new(struct tree_pruner, 1);

	*pruner = (struct tree_pruner){ fabric, routes, g_new0(struct subtree, fabric->node_count),
					g_new(node_id, fabric->node_count), 0 };
	return pruner;
}

void tree_pruner_free(struct tree_pruner *pruner)
{
	g_free(pruner->subtrees);
	g_free(pruner->touched);
	g_free(pruner);
}

/* NO_PORT on a root, and off the tree. */
static port_id uplink_of(const struct fabric *fabric, const struct routes *routes, node_id node)
{
	uint8_t number = routes->tree_uplink[node];

	if (!number || number == NO_ROUTE || port_of(fabric, node, number)->peer == NO_PORT)
		return NO_PORT;
	return port_id_of(fabric, node, number);
}

static node_id parent_of(const struct tree_pruner *pruner, node_id node)
{
	port_id uplink = uplink_of(pruner->fabric, pruner->routes, node);

	return uplink == NO_PORT ? NO_NODE :
				   pruner->fabric->ports[pruner->fabric->ports[uplink].peer].node;
}

static void count_member(struct tree_pruner *pruner, node_id first, bool receives)
{
	unsigned known = pruner->touched_count;
	node_id root = first;

	for (node_id node = first; node != NO_NODE; node = parent_of(pruner, node)) {
		if (!pruner->subtrees[node].members++)
			pruner->touched[pruner->touched_count++] = node;
		pruner->subtrees[node].receivers += receives;
		root = node;
	}
	for (; known < pruner->touched_count; known++)
		pruner->subtrees[pruner->touched[known]].root = root;
}

/* The switch port that leads to a member, or NO_PORT. */
static port_id port_facing(const struct fabric *fabric, uint64_t port_guid)
{
	port_id member = fabric_find_port(fabric, port_guid);

	if (member == NO_PORT || !port_is_addressable(fabric, member))
		return NO_PORT;
	port_id facing = fabric->ports[member].number ? fabric->ports[member].peer : member;

	return node_is_switch(node_of(fabric, facing)) ? facing : NO_PORT;
}

void tree_prune(struct tree_pruner *pruner, const struct mlid_members *group,
		void (*output)(void *context, port_id port), void *context)
{
	const struct fabric *fabric = pruner->fabric;

	for (unsigned i = 0; i < group->count; i++) {
		port_id port = port_facing(fabric, group->members[i].port_guid);

		if (port == NO_PORT)
			continue;
		count_member(pruner, fabric->ports[port].node, group->members[i].receives);
		if (group->members[i].receives)
			output(context, port);
	}
	/* A branch is used in the direction that has a sender behind it and a receiver ahead. */
	for (unsigned i = 0; i < pruner->touched_count; i++) {
		const struct subtree *below = &pruner->subtrees[pruner->touched[i]],
				     *all = &pruner->subtrees[below->root];
		port_id uplink = uplink_of(fabric, pruner->routes, pruner->touched[i]);

		if (all->receivers > below->receivers)
			output(context, uplink);
		if (below->receivers && all->members > below->members)
			output(context, fabric->ports[uplink].peer);
	}
	while (pruner->touched_count)
		pruner->subtrees[pruner->touched[--pruner->touched_count]] = (struct subtree){ 0 };
}

bool tree_excludes(const struct fabric *fabric, const struct routes *routes, port_id port)
{
	port_id peer = fabric->ports[port].peer;

	return peer != NO_PORT && node_is_switch(node_of(fabric, peer)) &&
	       uplink_of(fabric, routes, fabric->ports[port].node) != port &&
	       uplink_of(fabric, routes, fabric->ports[peer].node) != peer;
}
