/* The cables and switches that an operator has taken out of the routes. */
#include "sm/sweep/holds/private.h"

static struct drain *drain_at(const struct holds *holds, unsigned index)
{
	return &g_array_index(holds->drains, struct drain, index);
}

static void recall(void *context, const struct ledger_record *record)
{
	struct drain drain = { .neighbour_count = record->value_size / sizeof(struct port_key) };

	if (record->key_size != sizeof(drain.name))
		return;
	memcpy(&drain.name, record->key, sizeof(drain.name));
	if (drain.neighbour_count)
		memcpy(drain.neighbours, record->value,
		       drain.neighbour_count * sizeof(struct port_key));
	g_array_append_val(context, drain);
}

void drains_load(struct holds *holds)
{
	g_array_set_size(holds->drains, 0);
	ledger_each(holds->model->ledger, LEDGER_DRAIN, recall, holds->drains);
}

static void store(struct model *model, const struct drain *drain)
{
	ledger_restate(model->ledger, LEDGER_DRAIN, &drain->name, sizeof(drain->name),
		       drain->neighbours, drain->neighbour_count * sizeof(struct port_key));
}

static void add_neighbour(const struct fabric *fabric, struct drain *drain, port_id port)
{
	if (fabric->ports[port].peer != NO_PORT && drain->neighbour_count < NEIGHBOURS_MAX)
		drain->neighbours[drain->neighbour_count++] =
			port_key_of(fabric, fabric->ports[port].peer);
}

/* Two managers may each have drained a cable by one of its ends. `successor` keeps its record. */
static bool remove_all(struct holds *holds, const struct port_key *name,
		       const struct drain *successor)
{
	unsigned before = holds->drains->len;

	for (unsigned i = before; i--;) {
		const struct drain *drain = drain_at(holds, i);

		if (!port_key_equal(&drain->name, name) &&
		    !(drain->name.number && port_key_equal(&drain->neighbours[0], name)))
			continue;
		if (!successor || !port_key_equal(&drain->name, &successor->name))
			ledger_delete(holds->model->ledger, LEDGER_DRAIN, &drain->name,
				      sizeof(drain->name));
		g_array_remove_index(holds->drains, i);
		model_changed(holds->model, CHANGE_HOLDS);
	}
	return holds->drains->len < before;
}

void drains_add(struct holds *holds, port_id port)
{
	const struct fabric *fabric = holds->fabric;
	struct drain drain = { .name = port_key_of(fabric, port) };

	add_neighbour(fabric, &drain, port);
	for (unsigned number = 1; !drain.name.number && number <= node_of(fabric, port)->port_count;
	     number++)
		if (port_joins_switches(fabric, port + number))
			add_neighbour(fabric, &drain, port + number);
	store(holds->model, &drain);
	remove_all(holds, &drain.name, &drain);
	g_array_append_val(holds->drains, drain);
	model_changed(holds->model, CHANGE_HOLDS);
}

bool drains_remove(struct holds *holds, const struct port_key *name)
{
	return remove_all(holds, name, NULL);
}

/* The switch now behind a neighbour's port, or NO_NODE. */
static node_id switch_behind(const struct fabric *fabric, const struct port_key *neighbour)
{
	port_id port = port_key_find(fabric, neighbour);

	return port != NO_PORT && port_joins_switches(fabric, port) ?
		       fabric->ports[fabric->ports[port].peer].node :
		       NO_NODE;
}

/* Most of its cables to switches end where the old one's did. It may still be half cabled. */
static bool stands_in(const struct fabric *fabric, const struct drain *drain, node_id node)
{
	unsigned inherited = 0, cables = 0;

	for (unsigned i = 0; i < drain->neighbour_count; i++)
		inherited += switch_behind(fabric, &drain->neighbours[i]) == node;
	for (unsigned number = 1; number <= fabric->nodes[node].port_count; number++)
		cables += port_joins_switches(fabric, port_id_of(fabric, node, number));
	return 2 * inherited > cables || inherited == drain->neighbour_count;
}

static void pass_on(struct model *model, struct drain *drain)
{
	for (unsigned i = 0; i < drain->neighbour_count; i++) {
		node_id node = switch_behind(model->fabric, &drain->neighbours[i]);

		if (node == NO_NODE || !stands_in(model->fabric, drain, node))
			continue;
		journal_event_at(model->journal, site_of_node(model->fabric, node), SEVERITY_INFO,
				 "switch_replaced",
				 "%s replaces drained switch %s (0x%016" G_GINT64_MODIFIER
				 "x), and stays drained until `maism undrain`",
				 node_name(model->fabric, node).text,
				 names_recall(model, port_key_guid(&drain->name)).text,
				 port_key_guid(&drain->name));
		struct port_key old = drain->name;

		drain->name = port_key_of(model->fabric, port_id_of(model->fabric, node, 0));
		store(model, drain);
		ledger_delete(model->ledger, LEDGER_DRAIN, &old, sizeof(old));
		return;
	}
}

void drains_recognise_replacements(struct holds *holds)
{
	for (unsigned i = 0; i < holds->drains->len; i++)
		if (!drain_at(holds, i)->name.number &&
		    port_key_find(holds->fabric, &drain_at(holds, i)->name) == NO_PORT)
			pass_on(holds->model, drain_at(holds, i));
}

/* A cable is found by its other end if the first has been replaced. */
static port_id find_drained(const struct fabric *fabric, const struct drain *drain)
{
	port_id port = port_key_find(fabric, &drain->name);

	return port == NO_PORT && drain->name.number ?
		       port_key_find(fabric, &drain->neighbours[0]) :
		       port;
}

void drain_mark_one(const struct fabric *fabric, port_id port, bool *avoid)
{
	memset(avoid + port, true,
	       fabric->ports[port].number ? 1 : node_of(fabric, port)->port_count + 1);
}

void drains_mark(const struct holds *holds, bool *avoid)
{
	for (unsigned i = 0; i < holds->drains->len; i++) {
		port_id port = find_drained(holds->fabric, drain_at(holds, i));

		if (port != NO_PORT)
			drain_mark_one(holds->fabric, port, avoid);
	}
}

char *drain_name(const struct fabric *fabric, port_id port)
{
	if (fabric->ports[port].number)
		return g_strdup(cable_name(fabric, port).text);
	return g_strconcat("switch ", node_name(fabric, fabric->ports[port].node).text, NULL);
}

void drains_describe(const struct holds *holds, json_t *held)
{
	for (unsigned i = 0; i < holds->drains->len; i++) {
		const struct drain *drain = drain_at(holds, i);
		port_id port = find_drained(holds->fabric, drain);
		g_autofree char *name =
			port == NO_PORT ? g_strdup_printf("%s[%u], which is away,",
							  names_recall(holds->model,
								       port_key_guid(&drain->name))
								  .text,
							  drain->name.number) :
					  drain_name(holds->fabric, port);

		json_array_append_new(
			held, json_pack("{ss so? so}", "why", "drained", "port",
					port == NO_PORT ? NULL : json_port(holds->fabric, port),
					"text", json_sprintf("%s is drained", name)));
	}
	sick_describe(holds, held);
}
