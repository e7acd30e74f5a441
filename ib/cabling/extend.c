#include "ib/cabling/extend.h"

#include <errno.h>
#include <glib.h>

#include "ib/cabling/matching.h"
#include "ib/names.h"
#include "ib/topology/topology.h"

/* That of another cable on either node, or else of any. */
static struct link_rate usual_rate(const struct fabric *fabric, port_id a, port_id b)
{
	const port_id firsts[] = { node_of(fabric, a)->first_port, node_of(fabric, b)->first_port,
				   0 };
	const uint32_t counts[] = { node_of(fabric, a)->port_count + 1,
				    node_of(fabric, b)->port_count + 1, fabric->port_count };

	for (size_t i = 0; i < G_N_ELEMENTS(firsts); i++)
		for (port_id id = firsts[i]; id < firsts[i] + counts[i]; id++)
			if (fabric->ports[id].peer != NO_PORT)
				return fabric->ports[id].rate;
	return (struct link_rate){ 4, fabric->dialect == DIALECT_OMNIPATH ? SPEED_OPA_25G :
									    SPEED_SDR };
}

static uint64_t free_guid(const struct fabric *fabric, uint64_t wanted)
{
	while (!wanted || fabric_find_node(fabric, wanted) != NO_NODE ||
	       fabric_find_port(fabric, wanted) != NO_PORT)
		wanted = wanted * 31 + 1;
	return wanted;
}

static int plug_in(struct fabric *fabric, port_id a, port_id b, struct link_rate rate,
		   struct error *err)
{
	const port_id ends[] = { a, b };
	struct link_rate usual = usual_rate(fabric, a, b);

	if (a == b || !fabric->ports[a].number || !fabric->ports[b].number)
		return error_set(err, -EINVAL, "no cable can join %s and %s",
				 port_name(fabric, a).text, port_name(fabric, b).text);
	for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
		struct port *port = &fabric->ports[ends[i]];

		if (port->peer != NO_PORT)
			return error_set(
				err, -EBUSY,
				"%s <-> %s cannot be added, since %s is there; choose a free port",
				port_name(fabric, a).text, port_name(fabric, b).text,
				cable_name(fabric, ends[i]).text);
		port->rate = port->rate_cap =
			(struct link_rate){ rate.width ?: usual.width, rate.speed ?: usual.speed };
		if (!port->guid && !node_is_switch(node_of(fabric, ends[i])))
			fabric_set_port_guid(
				fabric, ends[i],
				free_guid(fabric, node_of(fabric, ends[i])->guid + port->number));
	}
	fabric_connect(fabric, a, b);
	return 0;
}

static int find_end(const struct fabric *fabric, char *name, port_id *port, struct error *err)
{
	node_id node;
	int failure = names_resolve(fabric, g_strstrip(name), &node, port, err);

	for (unsigned number = 1; !failure && *port == NO_PORT; number++)
		if (number > fabric->nodes[node].port_count)
			failure = error_set(err, -ENOSPC, "%s has no free port",
					    node_name(fabric, node).text);
		else if (port_of(fabric, node, number)->peer == NO_PORT)
			*port = port_id_of(fabric, node, number);
	return failure;
}

static node_id add_node(struct fabric *fabric, const struct node *model)
{
	node_id id = fabric_add_node(fabric, model->type, free_guid(fabric, model->guid),
				     model->port_count);
	struct node *node = &fabric->nodes[id], added = *node;

	*node = *model;
	node->first_port = added.first_port;
	node->guid = node->system_guid = added.guid;
	if (node_is_switch(node))
		fabric_set_port_guid(fabric, node->first_port, node->guid);
	return id;
}

static int end_for(const struct fabric *fabric, const struct matching *matching, port_id planned,
		   port_id *port, struct error *err)
{
	node_id node = matching->twins[matching->intended->ports[planned].node];
	unsigned number = matching->intended->ports[planned].number;

	if (number > fabric->nodes[node].port_count)
		return error_set(err, -ENOENT, "%s has no port %u; its ports are 1 to %u",
				 node_name(fabric, node).text, number,
				 fabric->nodes[node].port_count);
	*port = port_id_of(fabric, node, number);
	return 0;
}

static int add_plan(struct fabric *fabric, const struct cabling_plan *plan, const char *name,
		    struct error *err)
{
	const struct fabric *more = plan->fabric;
	uint32_t cables = fabric_size(fabric).cables;
	int failure = 0;

	if (more->dialect != fabric->dialect)
		return error_set(
			err, -EINVAL,
			"%s is an Omni-Path topology, and the fabric is not; give --omnipath",
			name);
	if (fabric->node_count + more->node_count > 2 * TOPOLOGY_NODES_MAX)
		return error_set(err, -E2BIG, "with %s the fabric has too many nodes", name);
	struct matching matching = matching_make(plan, fabric);

	for (node_id id = 0; id < more->node_count; id++)
		if (matching.twins[id] == NO_NODE)
			matching.twins[id] = add_node(fabric, &more->nodes[id]);
	for (port_id id = 0, a, b; id < more->port_count && !failure; id++) {
		if (more->ports[id].peer == NO_PORT || more->ports[id].peer < id)
			continue;
		failure = end_for(fabric, &matching, id, &a, err) ?:
				  end_for(fabric, &matching, more->ports[id].peer, &b, err);
		if (!failure && fabric->ports[a].peer != b)
			failure = plug_in(fabric, a, b, more->ports[id].rate, err);
	}
	matching_free(&matching);
	names_mark_namesakes(fabric);
	if (!failure && fabric_size(fabric).cables == cables)
		return error_set(err, -EEXIST, "%s adds nothing: the fabric has all its cables",
				 name);
	return failure;
}

int fabric_extend(struct fabric *fabric, const char *what, struct error *err)
{
	g_auto(GStrv) names = g_strsplit(what, "<->", 2);
	struct cabling_plan *plan = NULL;
	port_id a, b;

	if (g_strv_length(names) == 2)
		return find_end(fabric, names[0], &a, err)	   ?:
			       find_end(fabric, names[1], &b, err) ?:
			       plug_in(fabric, a, b, (struct link_rate){ 0 }, err);
	int failure = cabling_plan_load(what, fabric->dialect, &plan, err) ?:
			      add_plan(fabric, plan, what, err);

	shared_release(plan);
	return failure;
}
