#include "sm/sweep/drains.h"

#include "sm/core/json.h"
#include "sm/core/ledger.h"

enum { NEIGHBOURS_MAX = LEDGER_VALUE_MAX / sizeof(struct socket_name) };

struct drain {
	struct socket_name name;
	unsigned neighbour_count;
	struct socket_name neighbours[NEIGHBOURS_MAX]; /* the far ends of its cables */
};

GArray *drains_new(void)
{
	return g_array_new(false, false, sizeof(struct drain));
}

static struct drain *drain_at(const struct sweep *sweep, unsigned index)
{
	return &g_array_index(sweep->drains, struct drain, index);
}

static void recall(void *context, const struct ledger_record *record)
{
	struct drain drain = { .neighbour_count = record->value_size / sizeof(struct socket_name) };

	if (record->key_size != sizeof(drain.name))
		return;
	memcpy(&drain.name, record->key, sizeof(drain.name));
	if (drain.neighbour_count)
		memcpy(drain.neighbours, record->value,
		       drain.neighbour_count * sizeof(struct socket_name));
	g_array_append_val(context, drain);
}

void drains_load(struct sweep *sweep)
{
	g_array_set_size(sweep->drains, 0);
	ledger_each(sweep->subnet->ledger, LEDGER_DRAIN, recall, sweep->drains);
}

static void store(struct sweep *sweep, const struct drain *drain)
{
	ledger_put(sweep->subnet->ledger, LEDGER_DRAIN, &drain->name, sizeof(drain->name),
		   drain->neighbours, drain->neighbour_count * sizeof(struct socket_name));
}

static void add_neighbour(const struct fabric *fabric, struct drain *drain, port_id port)
{
	if (fabric->ports[port].peer != NO_PORT && drain->neighbour_count < NEIGHBOURS_MAX)
		drain->neighbours[drain->neighbour_count++] =
			socket_name_of(fabric, fabric->ports[port].peer);
}

void drains_add(struct sweep *sweep, port_id port)
{
	const struct fabric *fabric = sweep->fabric;
	struct drain drain = { .name = socket_name_of(fabric, port) };

	drains_remove(sweep, &drain.name);
	add_neighbour(fabric, &drain, port);
	for (unsigned number = 1; !drain.name.number && number <= node_of(fabric, port)->port_count;
	     number++)
		if (port_joins_switches(fabric, port + number))
			add_neighbour(fabric, &drain, port + number);
	g_array_append_val(sweep->drains, drain);
	store(sweep, &drain);
	sweep->pending.routes = true;
}

bool drains_remove(struct sweep *sweep, const struct socket_name *name)
{
	for (unsigned i = 0; i < sweep->drains->len; i++) {
		const struct drain *drain = drain_at(sweep, i);

		if (!socket_is(&drain->name, name) &&
		    !(drain->name.number && socket_is(&drain->neighbours[0], name)))
			continue;
		ledger_delete(sweep->subnet->ledger, LEDGER_DRAIN, &drain->name,
			      sizeof(drain->name));
		g_array_remove_index(sweep->drains, i);
		sweep->pending.routes = true;
		return true;
	}
	return false;
}

/* The switch now behind a neighbour's port, or NO_NODE. */
static node_id switch_behind(const struct fabric *fabric, const struct socket_name *neighbour)
{
	port_id port = socket_find(fabric, neighbour);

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

static void pass_on(struct sweep *sweep, struct drain *drain)
{
	for (unsigned i = 0; i < drain->neighbour_count; i++) {
		node_id node = switch_behind(sweep->fabric, &drain->neighbours[i]);

		if (node == NO_NODE || !stands_in(sweep->fabric, drain, node))
			continue;
		journal_event(sweep->subnet->journal, SEVERITY_INFO, "switch_replaced",
			      "%s replaces drained switch 0x%016" G_GINT64_MODIFIER
			      "x, and stays drained until `maism undrain`",
			      node_name(sweep->fabric, node).text, socket_guid(&drain->name));
		ledger_delete(sweep->subnet->ledger, LEDGER_DRAIN, &drain->name,
			      sizeof(drain->name));
		drain->name = socket_name_of(sweep->fabric, port_id_of(sweep->fabric, node, 0));
		store(sweep, drain);
		return;
	}
}

void drains_recognise_replacements(struct sweep *sweep)
{
	for (unsigned i = 0; i < sweep->drains->len; i++)
		if (!drain_at(sweep, i)->name.number &&
		    socket_find(sweep->fabric, &drain_at(sweep, i)->name) == NO_PORT)
			pass_on(sweep, drain_at(sweep, i));
}

/* A cable is found by its other end if the first has been replaced. */
static port_id find_drained(const struct fabric *fabric, const struct drain *drain)
{
	port_id port = socket_find(fabric, &drain->name);

	return port == NO_PORT && drain->name.number ? socket_find(fabric, &drain->neighbours[0]) :
						       port;
}

void drain_mark_one(const struct fabric *fabric, port_id port, bool *avoid)
{
	memset(avoid + port, true,
	       fabric->ports[port].number ? 1 : node_of(fabric, port)->port_count + 1);
}

void drains_mark(const struct sweep *sweep, bool *avoid)
{
	for (unsigned i = 0; i < sweep->drains->len; i++) {
		port_id port = find_drained(sweep->fabric, drain_at(sweep, i));

		if (port != NO_PORT)
			drain_mark_one(sweep->fabric, port, avoid);
	}
}

char *drain_name(const struct fabric *fabric, port_id port)
{
	if (fabric->ports[port].number)
		return g_strdup(cable_name(fabric, port).text);
	return g_strconcat("switch ", node_name(fabric, fabric->ports[port].node).text, NULL);
}

void drains_describe(const struct sweep *sweep, json_t *held)
{
	for (unsigned i = 0; i < sweep->drains->len; i++) {
		const struct drain *drain = drain_at(sweep, i);
		port_id port = find_drained(sweep->fabric, drain);
		g_autofree char *name =
			port == NO_PORT ?
				g_strdup_printf("0x%016" G_GINT64_MODIFIER "x[%u], which is away,",
						socket_guid(&drain->name), drain->name.number) :
				drain_name(sweep->fabric, port);

		json_array_append_new(
			held, json_pack("{ss so? so}", "why", "drained", "port",
					port == NO_PORT ? NULL : json_port(sweep->fabric, port),
					"text", json_sprintf("%s is drained", name)));
	}
}
