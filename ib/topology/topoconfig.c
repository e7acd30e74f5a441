/*
 * The topo_config_file of NVIDIA's subnet manager. A line has a node's GUID and port, the
 * neighbour's GUID and port, the neighbour's type, and the state that the link should have.
 */
#include "ib/topology/listing.h"

static bool scan_separator(struct scan *scan)
{
	return scan_char(scan, ',') || scan_char(scan, ';');
}

static bool scan_port(struct scan *scan, struct listed_port *port)
{
	struct scan start = *scan;

	return scan_word(&start, "0x") && scan_hex(scan, &port->node_guid) && port->node_guid &&
	       scan_separator(scan) && scan_number(scan, &port->number) && scan_separator(scan);
}

static bool scan_nobody(struct scan *scan)
{
	return scan_char(scan, '-') && scan_separator(scan) && scan_char(scan, '-') &&
	       scan_separator(scan);
}

static bool scan_ends(struct scan *line, struct listed_cable *cable)
{
	return scan_port(line, &cable->near) &&
	       ((cable->empty = scan_nobody(line)) || scan_port(line, &cable->far));
}

static bool scan_type(struct scan *scan, enum node_type *type)
{
	*type = scan_word(scan, "switch")			  ? NODE_SWITCH :
		scan_word(scan, "router")			  ? NODE_ROUTER :
		scan_word(scan, "hca") || scan_word(scan, "host") ? NODE_ADAPTER :
								    listing_scan_type(scan);
	return (*type || scan_word(scan, "any")) && scan_separator(scan);
}

static bool recognises(struct scan line)
{
	return scan_ends(&line, &(struct listed_cable){ 0 });
}

static int read_line(struct builder *builder, struct scan line)
{
	struct listed_cable cable = { .once = true, .line = line.line };

	if (!scan_ends(&line, &cable) || !scan_type(&line, &cable.far.type))
		return builder_incomplete(builder, line.line, "link");
	if (scan_word(&line, "disabled") || scan_word(&line, "no-discover"))
		cable.empty = true;
	else if (!scan_word(&line, "active"))
		return builder_error(builder, line.line,
				     "the state must be Active, Disabled or No-discover");
	else if (cable.empty)
		return builder_error(
			builder, line.line,
			"a plan needs the far end of an Active link; give its GUID and "
			"port, or remove the line");
	return listing_add(builder, &cable);
}

/* Otherwise an adapter with two cables would pass for a switch. Lines start at switches. */
static void settle_types(const struct builder *builder)
{
	g_autoptr(GHashTable) starts = g_hash_table_new(g_int64_hash, g_int64_equal);

	for (unsigned i = 0; i < builder->listed->len; i++) {
		struct listed_cable *cable = listing_at(builder, i);

		g_hash_table_add(starts, &cable->near.node_guid);
		if (cable->far.type || cable->far.number > ADAPTER_PORTS_MAX)
			g_hash_table_add(starts, &cable->far.node_guid);
	}
	for (unsigned i = 0; i < builder->listed->len; i++) {
		struct listed_cable *cable = listing_at(builder, i);

		if (!cable->empty && !g_hash_table_contains(starts, &cable->far.node_guid))
			cable->far.type = NODE_ADAPTER;
	}
}

static int read_all(struct builder *builder, const char *text)
{
	for (struct scan line = scan_start(text); scan_next_line(&line);) {
		struct scan start = line;
		int result = scan_word(&start, "0x") ? read_line(builder, line) : 0;

		if (result)
			return result;
	}
	settle_types(builder);
	return 0;
}

const struct topology_format topoconfig_format = { recognises, read_all };
