/*
 * The reader for iblinkinfo, which gives a line to each port, under a heading for its node:
 *
 *   Switch: 0x20 leaf:
 *           2    1[  ] ==( 4X  25.78125 Gbps Active/  LinkUp)==>   4    1[  ] "host" ( )
 *   CA: host:
 *      0x11 4    1[  ] ==( 4X  25.78125 Gbps Active/  LinkUp)==>   2    1[  ] "leaf" ( )
 *
 * With -l there are no headings and no types. A line then starts with a GUID and a description,
 * and the far end has a GUID too. All GUIDs are those of ports.
 */
#include "ib/topology/listing.h"

struct reader {
	struct builder *builder;
	struct listed_port heading;
};

static bool scan_guid(struct scan *scan, uint64_t *guid)
{
	struct scan ahead = *scan;

	return scan_word(&ahead, "0x") && scan_hex(scan, guid);
}

/* Leaves the description, without its colon. Old versions have no colon after "Switch". */
static bool scan_heading(struct scan *scan, struct listed_port *node)
{
	struct scan rest = *scan;

	*node = (struct listed_port){ .type = scan_word(&rest, "switch")  ? NODE_SWITCH :
					      scan_word(&rest, "ca:")	  ? NODE_ADAPTER :
					      scan_word(&rest, "router:") ? NODE_ROUTER :
									    0 };
	if (node->type == NODE_SWITCH) {
		scan_char(&rest, ':');
		if (!scan_guid(&rest, &node->node_guid))
			return false;
	}
	const char *description = rest.at;

	if (!node->type || !scan_past_last(&rest, ':'))
		return false;
	*scan = (struct scan){ description, rest.at - 1, scan->line };
	return scan_at_end(&rest);
}

/* "4 1[  ]": a LID, a port, and the number that a chassis shows for it. */
static bool scan_place(struct scan *scan, struct listed_port *port)
{
	uint32_t label;

	if (!scan_number(scan, &port->lid) || !scan_number(scan, &port->number) ||
	    !scan_char(scan, '['))
		return false;
	scan_number(scan, &label);
	return scan_char(scan, ']');
}

static bool scan_place_and_link(struct scan *scan, struct listed_port *port)
{
	return scan_place(scan, port) && scan_word(scan, "==(");
}

/* With -l, `description` is left around the near end's, which may hold quotes. */
static bool scan_near(struct scan *scan, struct listed_port *port, struct scan *description)
{
	if (!scan_guid(scan, &port->port_guid) || !scan_char(scan, '"'))
		return scan_place_and_link(scan, port);
	for (description->at = scan->at; scan_past(scan, '"');) {
		struct scan rest = *scan;

		description->end = scan->at - 1;
		if (scan_place_and_link(&rest, port)) {
			*scan = rest;
			return true;
		}
	}
	return false;
}

static bool scan_far(struct builder *builder, struct scan *scan, struct listed_cable *cable)
{
	uint32_t width;

	if (scan_number(scan, &width) && scan_word(scan, "x"))
		cable->rate = listing_scan_speed(scan, width);
	if (!scan_past(scan, '>'))
		return false;
	/* A port that is down, or whose far end does not answer. */
	cable->empty = scan_char(scan, '[') || scan_word(scan, "\"port not available");
	if (cable->empty)
		return true;
	scan_guid(scan, &cable->far.port_guid);
	cable->far.node_guid = cable->far.port_guid;
	if (!scan_place(scan, &cable->far) || !scan_char(scan, '"'))
		return false;
	const char *description = scan->at;

	if (!scan_past_last(scan, '"'))
		return false;
	cable->far.description = listing_text(builder, description, scan->at - 1);
	return true;
}

static int read_line(struct reader *reader, struct scan line)
{
	struct builder *builder = reader->builder;
	struct listed_cable cable = { .line = line.line };
	struct listed_port *near = &cable.near, heading;
	struct scan scan = line, description = { 0 };

	if (scan_heading(&scan, &heading)) {
		heading.description = listing_text(builder, scan.at, scan.end);
		reader->heading = heading;
		return 0;
	}
	scan = line;
	if (!memmem(line.at, line.end - line.at, "==(", strlen("==(")))
		return 0;
	if (!scan_near(&scan, near, &description) || !scan_far(builder, &scan, &cable))
		return builder_incomplete(builder, cable.line, "output of iblinkinfo");
	if (description.at) {
		near->description = listing_text(builder, description.at, description.end);
		near->node_guid = near->port_guid;
		return listing_add(builder, &cable);
	}
	if (!reader->heading.type || (reader->heading.type == NODE_SWITCH) == !!near->port_guid)
		return builder_error(builder, cable.line,
				     "this port is not under its node's \"Switch:\" or \"CA:\" "
				     "line; save the whole output of iblinkinfo, unfiltered");
	/* An adapter's first port stands for it. */
	near->node_guid = reader->heading.node_guid = reader->heading.node_guid ?: near->port_guid;
	near->type = reader->heading.type;
	near->description = reader->heading.description;
	return listing_add(builder, &cable);
}

static char *cable_key(const struct listed_port *from, const struct listed_port *to)
{
	return g_strdup_printf("%u %u %s\n%u %u %s", from->lid, from->number, from->description,
			       to->lid, to->number, to->description);
}

/* LIDs may be missing and descriptions alike, so a far end is the line that says the reverse. */
static int find_far_ends(struct builder *builder)
{
	g_autoptr(GHashTable) lines = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (unsigned i = 0; i < builder->listed->len; i++) {
		struct listed_cable *cable = listing_at(builder, i);

		if (!cable->empty && !cable->far.node_guid &&
		    !g_hash_table_insert(lines, cable_key(&cable->near, &cable->far), cable))
			return builder_error(
				builder, cable->line,
				"an earlier line has the same LIDs, ports and names as this one; "
				"keep one listing, or save the output of `iblinkinfo -l`");
	}
	for (unsigned i = 0; i < builder->listed->len; i++) {
		struct listed_cable *cable = listing_at(builder, i);

		if (cable->empty || cable->far.node_guid)
			continue;
		g_autofree char *key = cable_key(&cable->far, &cable->near);
		const struct listed_cable *reverse = g_hash_table_lookup(lines, key);

		cable->far.node_guid = reverse ? reverse->near.node_guid : 0;
	}
	return 0;
}

/* Returns whether any host has lines of its own. Only a switch has one GUID on several lines. */
static bool count_lines(const struct builder *builder, GHashTable *lines)
{
	bool hosts = false;

	for (unsigned i = 0; i < builder->listed->len; i++) {
		uint64_t *guid = &listing_at(builder, i)->near.node_guid;

		g_hash_table_insert(
			lines, guid,
			GUINT_TO_POINTER(GPOINTER_TO_UINT(g_hash_table_lookup(lines, guid)) + 1));
	}
	for (unsigned i = 0; i < builder->listed->len; i++) {
		const struct listed_port *near = &listing_at(builder, i)->near;

		hosts |=
			near->type ?
				near->type != NODE_SWITCH :
				GPOINTER_TO_UINT(g_hash_table_lookup(lines, &near->node_guid)) == 1;
	}
	return hosts;
}

/* With --switches-only, and in old versions, hosts are seen only from the switches' side. */
static int add_unlisted_hosts(struct builder *builder)
{
	g_autoptr(GHashTable) lines = g_hash_table_new(g_int64_hash, g_int64_equal);
	g_autoptr(GHashTable) lids = g_hash_table_new(NULL, NULL);
	bool hosts_listed = count_lines(builder, lines);

	for (unsigned i = 0; i < builder->listed->len; i++) {
		struct listed_cable *cable = listing_at(builder, i);
		struct listed_port *far = &cable->far;

		if (cable->empty || g_hash_table_contains(lines, &far->node_guid))
			continue;
		if (hosts_listed || far->number > ADAPTER_PORTS_MAX ||
		    (far->lid && !g_hash_table_add(lids, GUINT_TO_POINTER(far->lid))))
			return builder_error(builder, cable->line,
					     "no line gives this cable from port %u of %s; if the "
					     "file was cut short or filtered, save it again",
					     far->number, far->description);
		cable->once = true;
		far->type = NODE_ADAPTER;
		far->node_guid =
			far->node_guid ?:
					 builder_made_up(
						 builder,
						 listing_guid_for(listing_name(
							 builder, "%" G_GINT64_MODIFIER "x %u",
							 cable->near.node_guid, cable->near.number)));
	}
	return 0;
}

static bool recognises(struct scan line)
{
	struct scan heading = line;
	struct listed_port port;

	return scan_heading(&heading, &port) || scan_near(&line, &port, &heading);
}

static int read_iblinkinfo(struct builder *builder, const char *text)
{
	struct reader reader = { .builder = builder };
	int result = 0;

	for (struct scan lines = scan_start(text); !result && scan_next_line(&lines);)
		result = read_line(&reader, lines);
	return result ?: find_far_ends(builder) ?: add_unlisted_hosts(builder);
}

const struct topology_format iblinkinfo_format = { recognises, read_iblinkinfo };
