/*
 * The reader for the link list of OpenSM (opensm-subnet.lst) and ibdiagnet (ibdiagnet2.lst). A line
 * holds both ends of a cable, with numbers in hex:
 *
 *   { SW Ports:24 SystemGUID:20 NodeGUID:20 PortGUID:20 VenID:2C9 DevID:C738 Rev:0 {leaf} LID:2
 *   PN:14 } { CA-SM Ports:01 ... {host} LID:1 PN:01 } PHY=4x LOG=ACT SPD=25
 */
#include "ib/topology/listing.h"

static bool scan_field(struct scan *scan, const char *name, uint64_t *value)
{
	return scan_word(scan, name) && scan_char(scan, ':') && scan_hex(scan, value);
}

static bool scan_start_of_end(struct scan *scan, struct listed_port *port)
{
	uint64_t count;

	if (!scan_char(scan, '{') || !(port->type = listing_scan_type(scan)))
		return false;
	scan_word(scan, "-sm");
	if (!scan_field(scan, "ports", &count))
		return false;
	port->port_count = MIN(count, UINT32_MAX);
	return true;
}

/* The description may hold braces, so it ends where the rest of the end can be read. */
static bool scan_end(struct builder *builder, struct scan *scan, struct listed_port *port)
{
	uint64_t vendor, device, revision, lid, number;

	if (!scan_start_of_end(scan, port) || !scan_field(scan, "systemguid", &port->system_guid) ||
	    !scan_field(scan, "nodeguid", &port->node_guid) ||
	    !scan_field(scan, "portguid", &port->port_guid) ||
	    !scan_field(scan, "venid", &vendor) || !scan_field(scan, "devid", &device) ||
	    !scan_field(scan, "rev", &revision) || !scan_char(scan, '{'))
		return false;
	for (const char *description = scan->at; scan_past(scan, '}');) {
		struct scan rest = *scan;

		if (!scan_field(&rest, "lid", &lid) || !scan_field(&rest, "pn", &number) ||
		    !scan_char(&rest, '}'))
			continue;
		port->description = listing_text(builder, description, scan->at - 1);
		port->vendor = vendor;
		/* OpenSM prints a far end's 16 bits in the upper half of 32. */
		port->device = device > UINT16_MAX ? device >> 16 : device;
		port->lid = MIN(lid, UINT32_MAX);
		port->number = MIN(number, UINT32_MAX);
		*scan = rest;
		return true;
	}
	return false;
}

static bool scan_cable(struct builder *builder, struct scan *scan, struct listed_cable *cable)
{
	uint32_t width = 0;

	if (!scan_end(builder, scan, &cable->near) || !scan_end(builder, scan, &cable->far) ||
	    !scan_word(scan, "phy="))
		return false;
	scan_number(scan, &width);
	/* The oldest lists have no speed, from when there was only one. */
	cable->rate = listing_rate(width, 2.5);
	for (struct scan rest = *scan; scan_past(&rest, '=');)
		if (g_ascii_strncasecmp(rest.at - strlen("spd="), "spd", strlen("spd")) == 0)
			cable->rate = listing_scan_speed(&rest, width);
	return true;
}

static const char *end_key(struct builder *builder, const struct listed_port *port)
{
	return listing_name(builder, "%" G_GINT64_MODIFIER "x %u", port->node_guid, port->number);
}

/* OpenSM gives each cable from both ends, which shows if the file is whole; ibdiagnet need not. */
static void settle_ends(struct builder *builder)
{
	g_autoptr(GHashTable) near = g_hash_table_new(NULL, NULL);

	for (unsigned i = 0; i < builder->listed->len; i++) {
		if (g_hash_table_contains(near, end_key(builder, &listing_at(builder, i)->far)))
			return;
		g_hash_table_add(near, (void *)end_key(builder, &listing_at(builder, i)->near));
	}
	for (unsigned i = 0; i < builder->listed->len; i++)
		listing_at(builder, i)->once = true;
}

static bool recognises(struct scan line)
{
	return scan_start_of_end(&line, &(struct listed_port){ 0 });
}

static int read_lst(struct builder *builder, const char *text)
{
	int result = 0;

	for (struct scan lines = scan_start(text); !result && scan_next_line(&lines);) {
		struct scan scan = lines, first = lines;
		struct listed_cable cable = { .line = scan.line };

		if (!scan_char(&first, '{'))
			continue;
		result = scan_cable(builder, &scan, &cable) ?
				 listing_add(builder, &cable) :
				 builder_incomplete(builder, cable.line, "link list");
	}
	settle_ends(builder);
	return result;
}

const struct topology_format lst_format = { recognises, read_lst };
