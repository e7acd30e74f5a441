/*
 * The reader for ibnetdiscover's records and for ibsim's nets, which are the same with less in
 * them:
 *
 *   switchguid=0x20(20)
 *   Switch 36 "S-0000000000000020"     # "leaf" enhanced port 0 lid 1 lmc 0
 *   [1] "H-0000000000000010"[1](11)    # "host" lid 2 4xEDR
 *
 *   Ca 1 "H-0000000000000010"          # "host"
 *   [1](11) "S-0000000000000020"[1]    # lid 2 lmc 0 "leaf" lid 1 4xEDR
 *
 * Other lines are banners, prompts and warnings. Passing over them loses no cable unnoticed, since
 * its other end is then left over.
 */
#include "ib/topology/builder.h"

enum { GUID_NAME_LENGTH = 18, FIRST_ADAPTER_GUID = 0x100000, FIRST_SWITCH_GUID = 0x200000 };

/* What the lines above a node's own have said about it. */
struct preamble {
	uint64_t vendor, device, system_guid, guid, port_guid;
};

struct reader {
	struct builder *builder;
	struct scan scan;
	node_id node;
	struct preamble next;
	uint64_t spare_guid[2]; /* for nodes that have only a name; by whether it is a switch */
	/* Most lines end as the one before did. */
	const char *rate_text;
	size_t rate_length;
	struct link_rate rate;
};

static const struct {
	const char *word;
	enum node_type type;
} node_words[] = {
	{ "ca", NODE_ADAPTER },
	{ "switch", NODE_SWITCH },
	{ "hca", NODE_ADAPTER },
	{ "rt", NODE_ROUTER },
};

static const struct {
	const char *word;
	size_t offset;
} preamble_words[] = {
	{ "vendid", offsetof(struct preamble, vendor) },
	{ "devid", offsetof(struct preamble, device) },
	{ "sysimgguid", offsetof(struct preamble, system_guid) },
	{ "caguid", offsetof(struct preamble, guid) },
	{ "switchguid", offsetof(struct preamble, guid) },
	{ "hcaguid", offsetof(struct preamble, guid) },
	{ "rtguid", offsetof(struct preamble, guid) },
};

static int fail(const struct reader *reader, const char *cause)
{
	return builder_error(reader->builder, reader->scan.line, "%s", cause);
}

static bool scan_key(struct scan *scan, struct node_key *key)
{
	if (!scan_char(scan, '"'))
		return false;
	const char *name = scan->at;

	if (scan->end - name > GUID_NAME_LENGTH && name[1] == '-' &&
	    name[GUID_NAME_LENGTH] == '"') {
		*key = (struct node_key){ 0 };
		scan->at += 2;
		if (scan_hex(scan, &key->guid) && scan_char(scan, '"'))
			return true;
		scan->at = name;
	}
	if (!scan_past(scan, '"'))
		return false;
	*key = (struct node_key){ .name = name, .length = scan->at - 1 - name };
	return true;
}

static bool scan_index(struct scan *scan, uint32_t *number)
{
	if (!scan_char(scan, '[') || !scan_number(scan, number) || !scan_char(scan, ']'))
		return false;
	/* With -g, a chassis' own number for the port follows. */
	if (*scan->at == '[')
		scan_past(scan, ']');
	return true;
}

static bool scan_port_guid(struct scan *scan, uint64_t *guid)
{
	if (!scan_char(scan, '(') || !scan_hex(scan, guid))
		return false;
	scan_char(scan, ')');
	return true;
}

static void scan_address(struct scan *scan, uint32_t *lid, uint32_t *lmc)
{
	if (scan_word(scan, "lid") && scan_number(scan, lid) && scan_word(scan, "lmc"))
		scan_number(scan, lmc);
}

static uint64_t invent_guid(struct reader *reader, enum node_type type, uint32_t port_count)
{
	uint64_t *spare = &reader->spare_guid[type == NODE_SWITCH], guid = *spare;

	*spare += type == NODE_SWITCH ? 1 : port_count + 1;
	return guid;
}

static int read_node(struct reader *reader, enum node_type type, uint32_t port_count)
{
	struct scan *scan = &reader->scan;
	struct preamble given = reader->next;
	struct node_key key;
	uint32_t lid = 0, lmc = 0, zero;

	reader->next = (struct preamble){ 0 };
	if (!scan_key(scan, &key))
		return fail(reader,
			    "the node's name is not in quotes; write it as in: Switch 36 \"name\"");
	if (key.name)
		key.guid = given.guid ?:
					builder_made_up(reader->builder,
							invent_guid(reader, type, port_count));
	int result =
		builder_add_node(reader->builder, scan->line, type, key, port_count, &reader->node);

	if (result)
		return result;
	struct node *node = &reader->builder->fabric->nodes[reader->node];

	node->vendor_id = given.vendor;
	node->device_id = given.device;
	node->system_guid = given.system_guid ?: key.guid;
	if (scan_char(scan, '#') && scan_char(scan, '"')) {
		const char *description = scan->at;

		if (!scan_past_last(scan, '"'))
			return fail(reader, "the description has no closing quote; if the line was "
					    "wrapped or cut, mend it");
		builder_describe(reader->builder, reader->node, description, scan->at - 1);
	} else if (key.name) {
		builder_describe(reader->builder, reader->node, key.name, key.name + key.length);
	}
	if (type != NODE_SWITCH)
		return 0;
	node->enhanced_port0 = scan_word(scan, "enhanced");
	scan_word(scan, "base");
	if (scan_word(scan, "port"))
		scan_number(scan, &zero);
	scan_address(scan, &lid, &lmc);
	return builder_address(
		reader->builder, scan->line, node->first_port,
		(given.guid == key.guid && given.port_guid) ? given.port_guid : key.guid, lid, lmc);
}

/* ibsim's w=, s= and e= are PortInfo's masks of widths, speeds and extended speeds. */
static struct link_rate scan_rate_masks(struct scan *scan)
{
	static const uint8_t widths[] = { 1, 4, 8, 12, 2 };
	struct link_rate rate = { 0 };
	uint32_t mask;

	for (char name; (name = scan_word(scan, "w=") ? 'w' :
				scan_word(scan, "s=") ? 's' :
				scan_word(scan, "e=") ? 'e' :
							0) &&
			scan_number(scan, &mask);) {
		rate = (struct link_rate){ rate.width ?: 4, rate.speed ?: SPEED_SDR };
		if (name == 'w') {
			uint8_t best = 0;

			for (unsigned bit = 0; bit < sizeof(widths); bit++)
				best = MAX(best, mask >> bit & 1 ? widths[bit] : 0);
			rate.width = best ?: rate.width;
		} else if (mask && mask < (name == 's' ? 8 : 16)) {
			rate.speed = MAX(rate.speed, (name == 's' ? SPEED_SDR : SPEED_FDR) +
							     g_bit_storage(mask) - 1);
		}
	}
	return rate;
}

/* The rate follows the far end's description and LID. */
static void scan_rate(struct reader *reader, struct link_rate *rate)
{
	struct scan *scan = &reader->scan;
	uint32_t far_lid;

	scan_past_last(scan, '"');
	if (scan_word(scan, "lid"))
		scan_number(scan, &far_lid);
	scan_blanks(scan);

	size_t length = scan->end - scan->at;

	if (length != reader->rate_length || memcmp(scan->at, reader->rate_text, length) != 0) {
		reader->rate_text = scan->at;
		reader->rate_length = length;
		if (!g_ascii_isdigit(*scan->at) || !rate_parse(scan->at, &reader->rate))
			reader->rate = (struct link_rate){ 0 };
	}
	if (reader->rate.speed)
		*rate = reader->rate;
}

static int read_port(struct reader *reader, uint32_t number)
{
	struct scan *scan = &reader->scan;
	struct fabric *fabric = reader->builder->fabric;
	const struct node *node = &fabric->nodes[reader->node];
	struct cable_end end = { .port = node->first_port + number, .line = scan->line };
	uint64_t guid = node->guid + number, far_guid;
	uint32_t lid = 0, lmc = 0;

	if (!number || number > node->port_count)
		return builder_error(reader->builder, scan->line,
				     "there is no port %u: the node at line %u has ports 1 to %u",
				     number,
				     g_array_index(reader->builder->lines, unsigned, reader->node),
				     node->port_count);
	if (!scan_port_guid(scan, &guid) && !node_is_switch(node))
		builder_made_up(reader->builder, guid);
	if (!scan_key(scan, &end.far_node) || !scan_index(scan, &end.far_number))
		return fail(reader,
			    "the cable's far end is unreadable; write it as in: [1] \"name\"[2]");
	g_array_append_val(reader->builder->ends, end);
	scan_port_guid(scan, &far_guid);
	if (!scan_char(scan, '#')) {
		fabric->ports[end.port].rate = scan_rate_masks(scan);
		scan_char(scan, '#');
	}
	if (!node_is_switch(node))
		scan_address(scan, &lid, &lmc);
	scan_rate(reader, &fabric->ports[end.port].rate);
	return node_is_switch(node) ?
		       0 :
		       builder_address(reader->builder, scan->line, end.port, guid, lid, lmc);
}

static bool read_preamble(struct reader *reader)
{
	for (size_t i = 0; i < G_N_ELEMENTS(preamble_words); i++) {
		struct scan scan = reader->scan;

		if (scan_word(&scan, preamble_words[i].word) && scan_char(&scan, '=')) {
			scan_hex(&scan, G_STRUCT_MEMBER_P(&reader->next, preamble_words[i].offset));
			scan_port_guid(&scan, &reader->next.port_guid);
			return true;
		}
	}
	return false;
}

/* "Switch 36", with a quote after it; 0 for any other line. */
static enum node_type scan_node(struct scan *scan, uint32_t *port_count)
{
	for (size_t i = 0; i < G_N_ELEMENTS(node_words); i++)
		if (scan_word(scan, node_words[i].word))
			return scan_number(scan, port_count) &&
					       memchr(scan->at, '"', scan->end - scan->at) ?
				       node_words[i].type :
				       0;
	return 0;
}

static bool scan_include(struct scan scan)
{
	return scan_word(&scan, "include") && scan_char(&scan, '"');
}

static int read_line(struct reader *reader)
{
	struct scan *scan = &reader->scan;
	uint32_t number;

	if (scan_at_end(scan) || *scan->at == '#')
		return 0;
	if (*scan->at == '[') {
		if (!scan_index(scan, &number))
			return 0;
		if (reader->node != NO_NODE)
			return read_port(reader, number);
		return scan_past(scan, '"') ?
			       fail(reader, "a port comes before any Switch or Ca line; if the top "
					    "of the file is missing, save it again") :
			       0;
	}
	if (read_preamble(reader))
		return 0;
	if (scan_include(*scan))
		return fail(reader, "included files are not read; join them into one with cat");
	enum node_type type = scan_node(scan, &number);

	return type ? read_node(reader, type, number) : 0;
}

static bool recognises(struct scan line)
{
	struct scan node = line;
	uint32_t number;

	return scan_node(&node, &number) || scan_include(line) ||
	       (scan_index(&line, &number) && scan_past(&line, '"'));
}

static int read_records(struct builder *builder, const char *text)
{
	struct reader reader = { .builder = builder,
				 .scan = scan_start(text),
				 .node = NO_NODE,
				 .spare_guid = { FIRST_ADAPTER_GUID, FIRST_SWITCH_GUID },
				 .rate_text = "" };
	int result = 0;

	while (!result && scan_next_line(&reader.scan))
		result = read_line(&reader);
	return result;
}

const struct topology_format records_format = { recognises, read_records };
