#include "ib/topology/builder.h"

#include <errno.h>
#include <inttypes.h>

#include "ib/base/text.h"
#include "ib/guid_index.h"
#include "ib/names.h"
#include "ib/topology/topology.h"

enum { LMC_MAX = 7 };

/* As ibsim has it. */
static const struct link_rate default_rate = { 4, SPEED_SDR };

int builder_error(const struct builder *builder, unsigned line, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *cause = g_strdup_vprintf(format, args);

	va_end(args);
	text_clean(cause, cause, strlen(cause));
	return error_set(builder->err, -EINVAL, "%s:%u: %s", builder->name, line, cause);
}

int builder_incomplete(const struct builder *builder, unsigned line, const char *what)
{
	return builder_error(builder, line,
			     "this line of the %s is incomplete; if it was wrapped or cut, or its "
			     "quotes were changed, mend it",
			     what);
}

static node_id find_node(const struct builder *builder, struct node_key key)
{
	if (!key.name)
		return fabric_find_node(builder->fabric, key.guid);
	g_autofree char *name = g_strndup(key.name, key.length);

	return GPOINTER_TO_UINT(g_hash_table_lookup(builder->named, name)) - 1;
}

int builder_add_node(struct builder *builder, unsigned line, enum node_type type,
		     struct node_key key, uint32_t port_count, node_id *node)
{
	struct fabric *fabric = builder->fabric;
	node_id twin = fabric_find_node(fabric, key.guid);

	if (twin == NO_NODE && key.name)
		twin = find_node(builder, key);
	if (twin != NO_NODE)
		return builder_error(builder, line,
				     "this node has the GUID or name of the one at line %u; if the "
				     "file holds two listings, keep one",
				     g_array_index(builder->lines, unsigned, twin));
	if (!key.guid)
		return builder_error(builder, line,
				     "this node's GUID is 0; give it one of its own");
	if (!port_count || port_count > PORT_NUMBER_MAX)
		return builder_error(builder, line, "a node has 1 to %d ports, not %u",
				     PORT_NUMBER_MAX, port_count);
	if (fabric->node_count >= TOPOLOGY_NODES_MAX ||
	    fabric->port_count + port_count >= TOPOLOGY_PORTS_MAX)
		return builder_error(builder, line,
				     "a topology holds at most %d nodes and %d ports",
				     TOPOLOGY_NODES_MAX, TOPOLOGY_PORTS_MAX);
	*node = fabric_add_node(fabric, type, key.guid, port_count);
	fabric->nodes[*node].system_guid = key.guid;
	g_array_append_val(builder->lines, line);
	if (key.name)
		g_hash_table_insert(builder->named, g_strndup(key.name, key.length),
				    GUINT_TO_POINTER(*node + 1));
	return 0;
}

void builder_describe(struct builder *builder, node_id node, const char *text, const char *end)
{
	text_clean(builder->fabric->nodes[node].description, text,
		   MIN(end - text, DESCRIPTION_SIZE));
}

int builder_address(struct builder *builder, unsigned line, port_id port, uint64_t guid,
		    uint32_t lid, uint32_t lmc)
{
	struct fabric *fabric = builder->fabric;
	port_id twin = fabric_find_port(fabric, guid);

	if (twin != NO_PORT && twin != port)
		return builder_error(
			builder, line,
			"port GUID 0x%016" PRIx64 " belongs to %s already (line %u); "
			"every port needs its own",
			guid, port_name(fabric, twin).text,
			g_array_index(builder->lines, unsigned, fabric->ports[twin].node));
	if (!guid)
		return builder_error(builder, line,
				     "this port's GUID is 0; give it one of its own");
	if (lmc > LMC_MAX)
		return builder_error(builder, line, "an LMC is 0 to %d, not %u", LMC_MAX, lmc);
	fabric_set_port_guid(fabric, port, guid);
	fabric->ports[port].lid = lid <= LID_UNICAST_MAX ? lid : 0;
	fabric->ports[port].lmc = lmc;
	return 0;
}

uint64_t builder_made_up(struct builder *builder, uint64_t guid)
{
	if (builder->plan && guid)
		guid_index_set(&builder->plan->made_up, guid, 0);
	return guid;
}

void builder_note_totals(struct builder *builder)
{
	if (builder->plan)
		builder->plan->totals_only = true;
}

/* Points the port at its far end, which need not point back yet. */
static int aim(struct builder *builder, const struct cable_end *end)
{
	struct fabric *fabric = builder->fabric;
	struct node_key key = end->far_node;
	node_id far = find_node(builder, key);

	if (far == NO_NODE) {
		g_autofree char *name =
			key.name ? g_strndup(key.name, MIN(key.length, DESCRIPTION_SIZE)) :
				   g_strdup_printf("0x%016" PRIx64, key.guid);

		return builder_error(builder, end->line,
				     "%s is cabled to %s, which the file does not describe; if the "
				     "file was cut short, save it again",
				     port_name(fabric, end->port).text, name);
	}
	if (!end->far_number || end->far_number > fabric->nodes[far].port_count)
		return builder_error(builder, end->line,
				     "%s is cabled to port %u of %s, whose ports are 1 to %u",
				     port_name(fabric, end->port).text, end->far_number,
				     node_name(fabric, far).text, fabric->nodes[far].port_count);
	port_id peer = port_id_of(fabric, far, end->far_number);
	port_id earlier = fabric->ports[end->port].peer;

	if (earlier != NO_PORT && (earlier != peer || !end->may_repeat))
		return builder_error(
			builder, end->line,
			"%s is listed twice, with a cable to %s and then to %s; remove "
			"or correct one of the lines",
			port_name(fabric, end->port).text, port_name(fabric, earlier).text,
			port_name(fabric, peer).text);
	if (peer == end->port)
		return builder_error(builder, end->line,
				     "%s is cabled to itself; a cable has two ends",
				     port_name(fabric, end->port).text);
	fabric->ports[end->port].peer = peer;
	return 0;
}

static int join(struct builder *builder, const struct cable_end *end)
{
	struct fabric *fabric = builder->fabric;
	struct port *near = &fabric->ports[end->port], *far = &fabric->ports[near->peer];

	if (far->peer != end->port)
		return builder_error(
			builder, end->line,
			"%s is cabled to %s, but the file gives that port %s%s; list each cable "
			"at both of its ends",
			port_name(fabric, end->port).text, port_name(fabric, near->peer).text,
			far->peer == NO_PORT ? "no cable" : "a cable to ",
			far->peer == NO_PORT ? "" : port_name(fabric, far->peer).text);
	if (far->rate.speed ? !near->rate.speed || rate_mbps(far->rate) < rate_mbps(near->rate) :
			      !near->rate.width)
		near->rate = far->rate;
	if (!near->rate.speed && !builder->plan)
		near->rate = default_rate;
	far->rate = near->rate;
	return 0;
}

int builder_finish(struct builder *builder)
{
	const struct cable_end *ends = (struct cable_end *)builder->ends->data;
	int result = 0;

	for (unsigned i = 0; !result && i < builder->ends->len; i++)
		result = aim(builder, &ends[i]);
	for (unsigned i = 0; !result && i < builder->ends->len; i++)
		result = join(builder, &ends[i]);
	return result;
}
