/* Decides which cables new routes keep off, without ever cutting a switch off. */
#include "ib/base/union_find.h"
#include "sm/sweep/holds/private.h"

struct holds *holds_new(struct model *model)
{
	struct holds *holds = g_new(struct holds, 1);

	*holds = (struct holds){ .model = model,
				 .fabric = model->fabric,
				 .drains = g_array_new(false, false, sizeof(struct drain)),
				 .sick = g_array_new(false, false, sizeof(struct site)),
				 .offenders = g_hash_table_new_full(NULL, NULL, NULL, g_free),
				 .next_step = NEVER };
	model_keep_by_node(model, holds->noisy_until, NULL);
	return holds;
}

void holds_free(struct holds *holds)
{
	g_array_unref(holds->drains);
	g_array_unref(holds->sick);
	g_hash_table_unref(holds->offenders);
	g_free(holds);
}

static bool is_avoided(const struct fabric *fabric, const bool *avoid, port_id port)
{
	return avoid[port] || avoid[fabric->ports[port].peer];
}

/* The parts into which the switches fall without those cables. */
static uint32_t *find_parts(const struct fabric *fabric, const bool *avoid)
{
	uint32_t *parts = union_find_new(fabric->node_count);

	for (port_id port = 0; port < fabric->port_count; port++)
		if (fabric->ports[port].peer < port && port_joins_switches(fabric, port) &&
		    !is_avoided(fabric, avoid, port))
			union_find_join(parts, fabric->ports[port].node,
					fabric->ports[fabric->ports[port].peer].node);
	return parts;
}

static void set_unrouted(struct model *model, port_id port, bool unrouted)
{
	struct port *near = &model->fabric->ports[port];

	if (near->unrouted == unrouted)
		return;
	near->unrouted = model->fabric->ports[near->peer].unrouted = unrouted;
	model_changed(model, CHANGE_TRUNK_USE);
}

/*
 * In the order in which an unwanted cable is used after all: sick, drained by an operator, damped.
 * Among equals, one that is in use already comes first.
 */
static unsigned reluctance(const struct fabric *fabric, const bool *held, const bool *ordered,
			   port_id port)
{
	return 2 * (is_avoided(fabric, held, port) + is_avoided(fabric, ordered, port)) +
	       fabric->ports[port].unrouted;
}

enum { RELUCTANCES = 6 };

void holds_apply(struct holds *holds)
{
	const struct fabric *fabric = holds->fabric;
	g_autofree bool *held = g_new0(bool, fabric->port_count);
	g_autoptr(GArray) unwanted = g_array_new(false, false, sizeof(port_id));

	damping_mark(holds, held);
	g_autofree bool *ordered = g_memdup2(held, fabric->port_count);

	drains_recognise_replacements(holds);
	drains_mark(holds, ordered);
	g_autofree bool *avoid = g_memdup2(ordered, fabric->port_count);

	sick_mark(holds, avoid);
	for (port_id port = 0; port < fabric->port_count; port++) {
		if (fabric->ports[port].peer >= port)
			continue;
		if (is_avoided(fabric, avoid, port) && port_joins_switches(fabric, port))
			g_array_append_val(unwanted, port);
		else
			set_unrouted(holds->model, port, false);
	}
	if (!unwanted->len)
		return;
	g_autofree uint32_t *parts = find_parts(fabric, avoid);
	g_autofree bool *needed = g_new0(bool, unwanted->len);

	for (unsigned round = 0; round < RELUCTANCES; round++) {
		for (unsigned i = 0; i < unwanted->len; i++) {
			port_id port = g_array_index(unwanted, port_id, i);

			if (reluctance(fabric, held, ordered, port) == round)
				needed[i] = union_find_join(
					parts, fabric->ports[port].node,
					fabric->ports[fabric->ports[port].peer].node);
		}
	}
	for (unsigned i = 0; i < unwanted->len; i++)
		set_unrouted(holds->model, g_array_index(unwanted, port_id, i), !needed[i]);
}

static node_id switch_of(const struct fabric *fabric, port_id end_port)
{
	return fabric
		->ports[fabric->ports[end_port].number ? fabric->ports[end_port].peer : end_port]
		.node;
}

GArray *holds_stranded(const struct model *model, const bool *avoid)
{
	const struct fabric *fabric = model->fabric;
	g_autofree uint32_t *parts = find_parts(fabric, avoid);
	GArray *stranded = g_array_new(false, false, sizeof(port_id));
	uint32_t home = union_find_root(parts, switch_of(fabric, model->self));

	for (port_id port = 0; port < fabric->port_count; port++) {
		const struct node *node = node_of(fabric, port);

		if (node_is_switch(node) || fabric->ports[port].peer == NO_PORT ||
		    node_is_aggregation(node))
			continue;
		if (is_avoided(fabric, avoid, port) ||
		    union_find_root(parts, switch_of(fabric, port)) != home)
			g_array_append_val(stranded, port);
	}
	return stranded;
}
