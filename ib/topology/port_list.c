/*
 * The reader for `ibnetdiscover -p`, which gives a line to each port:
 *
 *   SW  19  4 0x0000000000000020 4x QDR - CA  195  1 0x0000000000000011 ( 'leaf' - 'host' )
 *   SW  19  5 0x0000000000000020 4x SDR                                   'leaf'
 *
 * The GUIDs are those of ports. Nothing ties two ports of one adapter together, so each becomes a
 * node of its own.
 */
#include <stdio.h>

#include "ib/topology/builder.h"
#include "ib/topology/scan.h"

struct listed_port {
	enum node_type type;
	uint32_t lid, number;
	uint64_t guid;
};

struct row {
	struct listed_port near, far; /* far.type is 0 without a cable */
	struct link_rate rate;
	const char *description, *description_end;
	unsigned line;
};

static bool scan_port(struct scan *scan, struct listed_port *port)
{
	port->type = scan_word(scan, "sw") ? NODE_SWITCH :
		     scan_word(scan, "ca") ? NODE_ADAPTER :
		     scan_word(scan, "rt") ? NODE_ROUTER :
					     0;
	return port->type && scan_number(scan, &port->lid) && scan_number(scan, &port->number) &&
	       scan_hex(scan, &port->guid);
}

/* "4x QDR" */
static void scan_rate(struct scan *scan, struct link_rate *rate)
{
	char text[sizeof(struct rate_name) * 2];
	uint32_t width;

	if (!scan_number(scan, &width) || !scan_word(scan, "x"))
		return;
	scan_blanks(scan);
	snprintf(text, sizeof(text), "%ux%.8s", width, scan->at);
	rate_parse(text, rate);
}

/* The quote that parts the two descriptions, which may hold quotes themselves; or NULL. */
static const char *end_of_first(struct scan scan)
{
	while (scan_past(&scan, '\'')) {
		struct scan ahead = scan;

		if (scan_char(&ahead, '-') && scan_char(&ahead, '\''))
			return scan.at - 1;
	}
	return NULL;
}

static bool scan_row(struct scan *scan, struct row *row)
{
	struct scan rest;

	scan_rate(scan, &row->rate);
	rest = *scan;
	if (!scan_past(&rest, '\''))
		return false;
	row->description = rest.at;
	scan->end = rest.at;
	if (scan_past(scan, '-')) {
		if (!scan_port(scan, &row->far))
			return false;
		row->description_end = end_of_first(rest);
	} else {
		row->description_end = memrchr(rest.at, '\'', rest.end - rest.at);
	}
	return row->description_end;
}

static int add_row(struct builder *builder, const struct row *row, uint32_t port_count)
{
	struct fabric *fabric = builder->fabric;
	node_id node = fabric_find_node(fabric, row->near.guid);
	bool is_switch = row->near.type == NODE_SWITCH;

	if (node == NO_NODE || !is_switch || !node_is_switch(&fabric->nodes[node])) {
		int result = builder_add_node(builder, row->line, row->near.type,
					    (struct node_key){ .guid = row->near.guid }, port_count,
					    &node) ?:
			     builder_address(builder, row->line,
					   port_id_of(fabric, node, is_switch ? 0 : row->near.number),
					   row->near.guid, row->near.lid, 0);

		if (result)
			return result;
		builder_describe(builder, node, row->description, row->description_end);
	}
	if (!row->far.type)
		return 0;
	if (!row->near.number)
		return builder_error(builder, row->line, "port 0 cannot hold a cable");
	struct cable_end end = { .far_node.guid = row->far.guid,
				 .far_number = row->far.number,
				 .port = port_id_of(fabric, node, row->near.number),
				 .line = row->line };

	fabric->ports[end.port].rate = row->rate;
	g_array_append_val(builder->ends, end);
	return 0;
}

static int add_rows(struct builder *builder, const struct row *rows, unsigned count)
{
	g_autoptr(GHashTable) highest = g_hash_table_new(g_int64_hash, g_int64_equal);
	int result = 0;

	for (unsigned i = 0; i < count; i++) {
		const struct listed_port *port = &rows[i].near;

		if (port->number > GPOINTER_TO_UINT(g_hash_table_lookup(highest, &port->guid)))
			g_hash_table_insert(highest, (void *)&port->guid,
					    GUINT_TO_POINTER(port->number));
	}
	for (unsigned i = 0; !result && i < count; i++)
		result =
			add_row(builder, &rows[i],
				GPOINTER_TO_UINT(g_hash_table_lookup(highest, &rows[i].near.guid)));
	return result;
}

int read_port_list(struct builder *builder, const char *text)
{
	g_autoptr(GArray) rows = g_array_new(false, false, sizeof(struct row));

	for (struct scan lines = scan_start(text); scan_next_line(&lines);) {
		struct scan scan = lines;
		struct row row = { .line = scan.line };

		if (!scan_port(&scan, &row.near))
			continue;
		if (!scan_row(&scan, &row))
			return builder_error(builder, row.line,
					     "this line of the port list is incomplete; if it was "
					     "wrapped or cut, or its quotes were changed, mend it");
		if (row.far.type || row.near.type == NODE_SWITCH)
			g_array_append_val(rows, row);
	}
	return add_rows(builder, (struct row *)rows->data, rows->len);
}
