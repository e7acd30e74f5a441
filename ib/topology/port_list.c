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

#include "ib/topology/listing.h"

static bool scan_port(struct scan *scan, struct listed_port *port)
{
	port->type = listing_scan_type(scan);
	if (!port->type || !scan_number(scan, &port->lid) || !scan_number(scan, &port->number) ||
	    !scan_hex(scan, &port->port_guid))
		return false;
	port->node_guid = port->port_guid;
	return true;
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

static bool scan_cable(struct builder *builder, struct scan *scan, struct listed_cable *cable)
{
	struct scan rest;

	scan_rate(scan, &cable->rate);
	rest = *scan;
	if (!scan_past(&rest, '\''))
		return false;
	scan->end = rest.at;
	cable->empty = !scan_past(scan, '-');

	const char *end =
		cable->empty ? memrchr(rest.at, '\'', rest.end - rest.at) : end_of_first(rest);

	if (!end)
		return false;
	cable->near.description = listing_text(builder, rest.at, end);
	return cable->empty || scan_port(scan, &cable->far);
}

static bool recognises(struct scan line)
{
	return scan_port(&line, &(struct listed_port){ 0 });
}

static int read_port_list(struct builder *builder, const char *text)
{
	int result = 0;

	for (struct scan lines = scan_start(text); !result && scan_next_line(&lines);) {
		struct scan scan = lines;
		struct listed_cable cable = { .line = scan.line };

		if (!scan_port(&scan, &cable.near))
			continue;
		if (!scan_cable(builder, &scan, &cable))
			return builder_incomplete(builder, cable.line, "port list");
		if (!cable.empty || cable.near.type == NODE_SWITCH)
			result = listing_add(builder, &cable);
	}
	return result;
}

const struct topology_format port_list_format = { recognises, read_port_list };
