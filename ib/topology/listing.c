#include "ib/topology/listing.h"

#include "ib/base/text.h"
#include "ib/topology/topology.h"

enum { CAGE_PORTS = 2, HASH_DIGITS = 12, PORT_BITS = 8 };

/* Marks an EUI-64 that no vendor has assigned. */
#define LOCAL_GUID 0x0200000000000000ULL

struct listed_node {
	struct listed_port known; /* `port_count` is the highest that any line implies */
	unsigned line;
	bool several_ports, faces_adapter;
	node_id id;
};

int listing_add(struct builder *builder, const struct listed_cable *cable)
{
	if (builder->listed->len >= TOPOLOGY_PORTS_MAX)
		return builder_error(builder, cable->line, "a topology holds at most %d ports",
				     TOPOLOGY_PORTS_MAX);
	if (!cable->empty && (!cable->near.number || !cable->far.number))
		return builder_error(builder, cable->line, "port 0 cannot hold a cable");
	g_array_append_vals(builder->listed, cable, 1);
	return 0;
}

const char *listing_text(struct builder *builder, const char *text, const char *end)
{
	struct scan scan = { text, end, 0 };
	char clean[2 * DESCRIPTION_SIZE + 1];

	scan_blanks(&scan);
	text_clean(clean, scan.at, CLAMP(end - scan.at, 0, (ptrdiff_t)sizeof(clean) - 1));
	return g_string_chunk_insert_const(builder->texts, g_strchomp(clean));
}

const char *listing_name(struct builder *builder, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *name = g_strdup_vprintf(format, args);

	va_end(args);
	return listing_text(builder, name, name + strlen(name));
}

enum node_type listing_scan_type(struct scan *scan)
{
	return scan_word(scan, "sw") ? NODE_SWITCH :
	       scan_word(scan, "ca") ? NODE_ADAPTER :
	       scan_word(scan, "rt") ? NODE_ROUTER :
				       0;
}

struct link_rate listing_rate(uint32_t width, double lane_gbps)
{
	bool valid = (width >= 1 && width <= 4) || width == 8 || width == 12;

	for (unsigned speed = SPEED_SDR; valid && speed <= SPEED_XDR; speed++) {
		double share = lane_gbps * 1000 / rate_mbps((struct link_rate){ 1, speed });

		if (share > 0.99 && share < 1.1)
			return (struct link_rate){ width, speed };
	}
	return (struct link_rate){ 0 };
}

struct link_rate listing_scan_speed(struct scan *scan, uint32_t width)
{
	char *rest = NULL;
	double gbps = !scan_at_end(scan) && g_ascii_isdigit(*scan->at) ?
			      g_ascii_strtod(scan->at, &rest) :
			      0;

	scan->at = rest ?: scan->at;
	scan_word(scan, "gbps");
	scan_char(scan, '(');
	if (!scan_word(scan, "fdr10"))
		return listing_rate(width, gbps);
	struct link_rate rate = listing_rate(width, 10);

	rate.speed = rate.speed ? SPEED_FDR10 : SPEED_UNKNOWN;
	return rate;
}

uint32_t listing_port_number(const char *label)
{
	struct scan scan = scan_text(label);
	uint32_t first, cage, port;

	if (!scan_word(&scan, "port"))
		scan_word(&scan, "p");
	if (!scan_number(&scan, &first))
		return 0;
	if (scan_at_end(&scan))
		return first;
	if (first != 1 || !scan_char(&scan, '/') || !scan_number(&scan, &cage) ||
	    !scan_char(&scan, '/') || !scan_number(&scan, &port) || !scan_at_end(&scan) || !cage ||
	    cage > PORT_NUMBER_MAX || !port || port > CAGE_PORTS)
		return 0;
	return (cage - 1) * CAGE_PORTS + port;
}

bool listing_is_interface(const char *word)
{
	static const char *const starts[] = { "mlx", "hca", "hfi", "qib", "mthca", "ib" };

	for (size_t i = 0; i < G_N_ELEMENTS(starts); i++) {
		struct scan scan = scan_text(word);

		if (scan_word(&scan, starts[i]))
			return strpbrk(word, "0123456789");
	}
	return false;
}

/* Ends are numbered through the list, near before far. NULL where a cable has no far end. */
static struct listed_port *end_at(const struct builder *builder, unsigned index)
{
	struct listed_cable *cable = listing_at(builder, index / 2);

	return index % 2 == 0 ? &cable->near : cable->empty ? NULL : &cable->far;
}

uint64_t listing_guid_for(const char *name)
{
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, name, -1);

	digest[HASH_DIGITS] = '\0';
	return LOCAL_GUID | g_ascii_strtoull(digest, NULL, 16) << PORT_BITS;
}

/* A node that is only named is the one that has this name and a GUID elsewhere, if any does. */
static void settle_guids(struct builder *builder)
{
	g_autoptr(GHashTable) named = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (unsigned with_guid = 2; with_guid--;)
		for (unsigned i = 0; i < 2 * builder->listed->len; i++) {
			struct listed_port *end = end_at(builder, i);

			if (!end || !end->description || !*end->description ||
			    !!end->node_guid != with_guid)
				continue;
			char *name = g_ascii_strdown(end->description, -1);
			const struct listed_port *earlier = g_hash_table_lookup(named, name);

			if (!with_guid)
				end->node_guid =
					earlier ? earlier->node_guid :
						  builder_made_up(builder, listing_guid_for(name));
			g_hash_table_insert(named, name, end);
		}
}

static int note_end(struct builder *builder, GHashTable *nodes, GPtrArray *order, unsigned index)
{
	const struct listed_cable *cable = listing_at(builder, index / 2);
	const struct listed_port *end = end_at(builder, index), *other = end_at(builder, index ^ 1);
	struct listed_node *node = g_hash_table_lookup(nodes, &end->node_guid);

	if (!node) {
		node = g_new(struct listed_node, 1);
		*node = (struct listed_node){ .known = *end, .line = cable->line };
		g_hash_table_insert(nodes, &node->known.node_guid, node);
		g_ptr_array_add(order, node);
	}
	struct listed_port *known = &node->known;

	if (end->type && known->type && end->type != known->type)
		return builder_error(builder, cable->line,
				     "a node here has the GUID or name of one of another type at "
				     "line %u; correct one of them",
				     node->line);
	if (MAX(end->number, end->port_count) > PORT_NUMBER_MAX)
		return builder_error(builder, cable->line, "a node has 1 to %d ports, not %u",
				     PORT_NUMBER_MAX, MAX(end->number, end->port_count));
	known->type = known->type ?: end->type;
	known->description = known->description ?: end->description;
	known->number = known->number ?: end->number;
	known->port_count = MAX(known->port_count, MAX(end->number, end->port_count));
	node->several_ports |= end->number && end->number != known->number;
	node->faces_adapter |= other && other->type == NODE_ADAPTER;
	return 0;
}

static enum node_type type_of(const struct listed_node *node)
{
	bool forwards = node->several_ports || node->faces_adapter ||
			node->known.port_count > ADAPTER_PORTS_MAX;

	return node->known.type ?: forwards ? NODE_SWITCH : NODE_ADAPTER;
}

static int add_node(struct builder *builder, struct listed_node *listed)
{
	const struct listed_port *known = &listed->known;
	const char *description = known->description ?: "";
	int result = builder_add_node(builder, listed->line, type_of(listed),
				      (struct node_key){ .guid = known->node_guid },
				      MAX(known->port_count, 1), &listed->id);

	if (result)
		return result;
	struct node *node = &builder->fabric->nodes[listed->id];

	node->system_guid = known->system_guid ?: node->guid;
	node->vendor_id = known->vendor;
	node->device_id = known->device;
	builder_describe(builder, listed->id, description, description + strlen(description));
	return node_is_switch(node) ?
		       builder_address(builder, listed->line, node->first_port,
				       known->port_guid ?: node->guid, known->lid, 0) :
		       0;
}

static int add_end(struct builder *builder, unsigned index)
{
	const struct listed_cable *cable = listing_at(builder, index / 2);
	const struct listed_port *near = end_at(builder, index), *far = end_at(builder, index ^ 1);
	struct fabric *fabric = builder->fabric;
	node_id node = fabric_find_node(fabric, near->node_guid);
	struct cable_end end = { .far_node.guid = far->node_guid,
				 .far_number = far->number,
				 .port = port_id_of(fabric, node, near->number),
				 .line = cable->line,
				 .may_repeat = cable->once };
	struct port *port = &fabric->ports[end.port];

	g_array_append_val(builder->ends, end);
	if (cable->rate.speed || !port->rate.width)
		port->rate = cable->rate;
	if (node_is_switch(&fabric->nodes[node]) || (port->guid && !near->port_guid))
		return 0;
	return builder_address(builder, cable->line, end.port,
			       near->port_guid ?:
				       builder_made_up(builder, near->node_guid + near->number),
			       near->lid, 0);
}

/* Where each end has a line of its own, what another line says of it proves nothing. */
static bool counts(const struct builder *builder, unsigned index)
{
	const struct listed_cable *cable = listing_at(builder, index / 2);

	return index % 2 == 0 || (cable->once && !cable->empty);
}

int listing_build(struct builder *builder)
{
	g_autoptr(GPtrArray) order = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GHashTable) nodes = g_hash_table_new(g_int64_hash, g_int64_equal);
	unsigned ends = 2 * builder->listed->len;
	int result = 0;

	settle_guids(builder);
	for (unsigned i = 0; !result && i < ends && order->len <= TOPOLOGY_NODES_MAX; i++)
		if (counts(builder, i))
			result = note_end(builder, nodes, order, i);
	for (unsigned i = 0; !result && i < order->len; i++)
		result = add_node(builder, order->pdata[i]);
	for (unsigned i = 0; !result && i < ends; i++)
		if (counts(builder, i) && !listing_at(builder, i / 2)->empty)
			result = add_end(builder, i);
	return result;
}
