/*
 * The reader for Omni-Path's topology XML, from `opareport -o topology` or opaxlattopology:
 *
 *   <Node> <NodeGUID/> <NodeType/> <NodeDesc/> </Node>
 *   <Link> <Rate/> <Port> <NodeGUID/> <PortGUID/> <PortNum/> <NodeType/> <NodeDesc/> </Port>
 *          <Port> ... </Port> </Link>
 *
 * A plan that was made from a spreadsheet has descriptions and no GUIDs.
 */
#include <expat.h>

#include "ib/base/text.h"
#include "ib/topology/listing.h"

enum { DEPTH_MAX = 32, TEXT_MAX = 1024 };

enum element { OTHER, NODE, LINK, PORT };

struct reader {
	struct builder *builder;
	XML_Parser parser;
	unsigned lines_above, depth, ports;
	enum element open[DEPTH_MAX + 1]; /* by depth, from 1 */
	struct listed_cable cable; /* of the open Link or Node */
	GString *text;
	int result;
	bool done;
};

static unsigned line_now(const struct reader *reader)
{
	return reader->lines_above + XML_GetCurrentLineNumber(reader->parser);
}

static void stop(struct reader *reader, int result)
{
	reader->result = result;
	reader->done = true;
	XML_StopParser(reader->parser, XML_FALSE);
}

static bool is(const char *name, const char *wanted)
{
	return g_ascii_strcasecmp(name, wanted) == 0;
}

static void start_element(void *context, const char *name, const char **attributes G_GNUC_UNUSED)
{
	struct reader *reader = context;
	enum element parent = reader->open[reader->depth];
	enum element element = is(name, "Node")			  ? NODE :
			       is(name, "Link")			  ? LINK :
			       is(name, "Port") && parent == LINK ? PORT :
								    OTHER;

	if (reader->done)
		return;
	if (reader->depth == DEPTH_MAX) {
		stop(reader, builder_error(reader->builder, line_now(reader),
					   "elements nest more than %d deep; is it the right file?",
					   DEPTH_MAX));
		return;
	}
	reader->open[++reader->depth] = element;
	reader->ports += element == PORT;
	g_string_truncate(reader->text, 0);
	if (element == NODE || element == LINK) {
		reader->cable = (struct listed_cable){ .empty = element == NODE,
						       .once = true,
						       .line = line_now(reader) };
		reader->ports = 0;
	}
}

static void add_text(void *context, const char *text, int length)
{
	struct reader *reader = context;

	if (reader->text->len < TEXT_MAX)
		g_string_append_len(reader->text, text, length);
}

/* Lanes of 25 Gb/s where the rate allows, and else as many lanes as can be. */
static struct link_rate parse_rate(const char *text)
{
	static const uint8_t speeds[] = { SPEED_OPA_25G, SPEED_OPA_12G, SPEED_OPA_50G,
					  SPEED_OPA_100G };
	double mbps = g_ascii_strtod(text, NULL) * 1000;

	for (size_t at = 0; at < G_N_ELEMENTS(speeds); at++)
		for (struct link_rate rate = { 1, speeds[at] }; rate.width <= 4; rate.width++)
			if (rate_mbps(rate) == mbps)
				return rate;
	return (struct link_rate){ 0 };
}

static int read_field(struct reader *reader, const char *name, const char *text,
		      struct listed_port *port)
{
	bool valid = true;

	if (is(name, "NodeGUID"))
		valid = text_parse_guid(text, &port->node_guid);
	else if (is(name, "PortGUID"))
		valid = text_parse_guid(text, &port->port_guid);
	else if (is(name, "PortNum"))
		valid = (port->number = listing_port_number(text));
	else if (is(name, "NodeType"))
		valid = (port->type = is(text, "SW") ? NODE_SWITCH :
				      is(text, "FI") ? NODE_ADAPTER :
						       0);
	else if (is(name, "NodeDesc"))
		port->description = listing_name(reader->builder, "%s", text);
	return valid ? 0 :
		       builder_error(reader->builder, line_now(reader),
				     "\"%s\" is no valid %s; correct it",
				     listing_name(reader->builder, "%s", text), name);
}

/* An HFI has one port, whose GUID is the node's, so a plan may leave either out. */
static bool complete(struct listed_port *port)
{
	port->node_guid = port->node_guid ?: port->port_guid;
	port->number = port->number ?: port->type == NODE_ADAPTER;
	return port->node_guid || port->description;
}

static int add_link(struct reader *reader)
{
	struct listed_cable *cable = &reader->cable;

	if (reader->ports != 2 || !complete(&cable->near) || !complete(&cable->far) ||
	    !cable->near.number || !cable->far.number)
		return builder_error(
			reader->builder, cable->line,
			"a Link needs two Ports, each with a PortNum and a NodeGUID or "
			"NodeDesc; add them, or save the output of `opareport -o "
			"topology`");
	return listing_add(reader->builder, cable);
}

static void end_element(void *context, const char *name)
{
	struct reader *reader = context;
	struct listed_cable *cable = &reader->cable;

	if (reader->done)
		return;
	enum element element = reader->open[reader->depth--], parent = reader->open[reader->depth];
	const char *text = g_strstrip(reader->text->str);
	int result = 0;

	if (element == LINK)
		result = add_link(reader);
	else if (element == NODE && complete(&cable->near))
		result = listing_add(reader->builder, cable);
	else if (parent == LINK && is(name, "Rate"))
		cable->rate = parse_rate(text);
	else if ((parent == NODE || parent == PORT) && *text)
		result = read_field(reader, name, text,
				    reader->ports > 1 ? &cable->far : &cable->near);
	g_string_truncate(reader->text, 0);
	/* A prompt may follow the document. */
	if (result || !reader->depth)
		stop(reader, result);
}

static void refuse_doctype(void *context, const char *name G_GNUC_UNUSED,
			   const char *system G_GNUC_UNUSED, const char *public G_GNUC_UNUSED,
			   int has_subset G_GNUC_UNUSED)
{
	struct reader *reader = context;

	stop(reader,
	     builder_error(reader->builder, line_now(reader), "a DOCTYPE is not read; remove it"));
}

static bool recognises(struct scan line)
{
	return scan_word(&line, "<?xml") || scan_word(&line, "<report") ||
	       scan_word(&line, "<topology");
}

static int read_opareport(struct builder *builder, const char *text)
{
	g_autoptr(GString) cell = g_string_new(NULL);
	struct reader reader = { .builder = builder,
				 .parser = XML_ParserCreate("UTF-8"),
				 .text = cell };
	struct scan scan = scan_start(text);

	while (scan_next_line(&scan) && !recognises(scan))
		reader.lines_above++;
	scan_blanks(&scan);
	builder->fabric->dialect = DIALECT_OMNIPATH;
	builder_note_totals(builder);
	XML_SetUserData(reader.parser, &reader);
	XML_SetElementHandler(reader.parser, start_element, end_element);
	XML_SetCharacterDataHandler(reader.parser, add_text);
	XML_SetStartDoctypeDeclHandler(reader.parser, refuse_doctype);
	XML_Parse(reader.parser, scan.at, strlen(scan.at), XML_TRUE);
	if (!reader.done)
		reader.result = builder_error(
			builder, line_now(&reader),
			"the XML is damaged (%s); if the file was cut short, save it again",
			XML_ErrorString(XML_GetErrorCode(reader.parser)));
	XML_ParserFree(reader.parser);
	return reader.result;
}

const struct topology_format opareport_format = { recognises, read_opareport };
