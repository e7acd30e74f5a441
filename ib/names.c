#include "ib/names.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <stdio.h>

#include "ib/base/text.h"

enum { CANDIDATES_SHOWN = 6, NAME_SIZE = DESCRIPTION_SIZE + 1, PORT_NAME_SIZE = NAME_SIZE + 8 };

struct name node_name(const struct fabric *fabric, node_id node)
{
	const struct node *named = &fabric->nodes[node];
	struct name name;

	if (named->description[0])
		g_strlcpy(name.text, named->description, sizeof(name.text));
	else
		snprintf(name.text, sizeof(name.text), "0x%016" PRIx64, named->guid);
	return name;
}

struct name node_plain_name(const struct node *node)
{
	bool managed = g_pattern_match_simple("MF?;*:*", node->description);
	struct name name;
	char *out = name.text;

	for (const char *in = node->description + (managed ? strlen("MF0;") : 0); *in; in++) {
		if (managed && *in == ':' && !*(in = strchrnul(in, '/')))
			break;
		bool spare_blank = *in == ' ' && (out == name.text || out[-1] == ' ');
		bool padding = *in == '0' && g_ascii_isdigit(in[1]) && out - name.text >= 2 &&
			       out[-2] == '/';

		if (!spare_blank && !padding)
			*out++ = g_ascii_tolower(*in);
	}
	*out = '\0';
	if (g_str_has_suffix(g_strchomp(name.text), "/u1"))
		*strrchr(name.text, '/') = '\0';
	return name;
}

/* "core" for the leaf board "core/l7" or the spine board "core/s2"; empty for any other node. */
static struct name director_of(const struct node *node)
{
	struct name name = node_plain_name(node);
	char *board = strchrnul(name.text, '/');

	if (!node_is_switch(node) || !*board || (board[1] != 'l' && board[1] != 's') ||
	    !g_ascii_isdigit(board[2]))
		board = name.text;
	*board = '\0';
	return name;
}

bool node_is_board(const struct node *node)
{
	return director_of(node).text[0];
}

bool port_joins_boards(const struct fabric *fabric, port_id port)
{
	return port_joins_switches(fabric, port) && node_is_board(node_of(fabric, port)) &&
	       g_str_equal(director_of(node_of(fabric, port)).text,
			   director_of(node_of(fabric, fabric->ports[port].peer)).text);
}

struct name port_name(const struct fabric *fabric, port_id port)
{
	struct name name;

	snprintf(name.text, sizeof(name.text), "%.*s[%u]", NAME_SIZE,
		 node_name(fabric, fabric->ports[port].node).text, fabric->ports[port].number);
	return name;
}

struct name cable_name(const struct fabric *fabric, port_id port)
{
	struct name name;

	if (fabric->ports[port].peer == NO_PORT)
		return port_name(fabric, port);
	snprintf(name.text, sizeof(name.text), "%.*s <-> %.*s", PORT_NAME_SIZE,
		 port_name(fabric, port).text, PORT_NAME_SIZE,
		 port_name(fabric, fabric->ports[port].peer).text);
	return name;
}

struct name counted(uint64_t count, const char *one, const char *many)
{
	struct name name;

	snprintf(name.text, sizeof(name.text), "%" PRIu64 " %s", count, count == 1 ? one : many);
	return name;
}

struct name size_in_words(struct fabric_size size)
{
	struct name apart =
		counted(size.aggregation_nodes, "aggregation node", "aggregation nodes");
	struct name name;

	g_snprintf(name.text, sizeof(name.text), "%s, %s, %s%s%s",
		   counted(size.switches, "switch", "switches").text,
		   counted(size.host_ports, "host port", "host ports").text,
		   size.aggregation_nodes ? apart.text : "", size.aggregation_nodes ? ", " : "",
		   counted(size.cables, "cable", "cables").text);
	return name;
}

struct matches {
	const struct fabric *fabric;
	unsigned count;
	node_id nodes[CANDIDATES_SHOWN];
	port_id port;
};

static void offer(struct matches *matches, node_id node)
{
	if (node == NO_NODE || matches->fabric->nodes[node].absent)
		return;
	for (unsigned i = 0; i < MIN(matches->count, CANDIDATES_SHOWN); i++)
		if (matches->nodes[i] == node)
			return;
	if (matches->count < CANDIDATES_SHOWN)
		matches->nodes[matches->count] = node;
	matches->count++;
}

static void offer_port(struct matches *matches, port_id port)
{
	if (port == NO_PORT)
		return;
	offer(matches, matches->fabric->ports[port].node);
	if (!node_is_switch(node_of(matches->fabric, port)))
		matches->port = port;
}

static void offer_lid(struct matches *matches, uint64_t lid)
{
	for (port_id id = 0; id < matches->fabric->port_count; id++) {
		const struct port *port = &matches->fabric->ports[id];

		if (port_holds_lid(port, lid) && port_is_addressable(matches->fabric, id))
			offer_port(matches, id);
	}
}

static void match_numbers(struct matches *matches, const char *text)
{
	/* ibnetdiscover calls nodes "S-GUID", "H-GUID" and "R-GUID". */
	bool tagged = text[0] && strchr("SHR", text[0]) && text[1] == '-';
	guint64 number;

	if (g_ascii_string_to_unsigned(text, 10, 1, LID_UNICAST_MAX, &number, NULL) &&
	    text[0] != '0') {
		offer_lid(matches, number);
	} else if (text_parse_guid(text + (tagged ? 2 : 0), &number)) {
		offer(matches, fabric_find_node(matches->fabric, number));
		offer_port(matches, fabric_find_port(matches->fabric, number));
		if (!matches->count && text[0] == '0' && !strchr(text, ':'))
			offer_lid(matches, number);
	}
}

static bool is_whole(const char *description, const char *text, size_t length)
{
	return strncmp(description, text, length) == 0 &&
	       !description[length + strspn(description + length, " ")];
}

static bool is_first_word(const char *description, const char *text, size_t length)
{
	return g_ascii_strncasecmp(description, text, length) == 0 &&
	       (!description[length] || description[length] == ' ');
}

static void match_descriptions(struct matches *matches, const char *text,
			       bool (*fits)(const char *, const char *, size_t))
{
	size_t length = strlen(text);

	for (node_id node = 0; length && node < matches->fabric->node_count; node++)
		if (fits(matches->fabric->nodes[node].description, text, length))
			offer(matches, node);
}

static void match(struct matches *matches, const char *text)
{
	match_numbers(matches, text);
	match_descriptions(matches, text, is_whole);
	if (!matches->count)
		match_descriptions(matches, text, is_first_word);
}

/* Cuts "[7]", ":7" or "/7" off the end. Returns the number, or -1. */
static int cut_port(char *text)
{
	size_t end = strlen(text);
	bool bracket = end && text[end - 1] == ']';
	size_t start = end -= bracket;

	while (start && g_ascii_isdigit(text[start - 1]))
		start--;
	if (start < 2 || start == end || end - start > 3 ||
	    !strchr(bracket ? "[" : ":/", text[start - 1]))
		return -1;
	text[start - 1] = '\0';
	g_strchomp(text);
	return strtol(text + start, NULL, 10);
}

static int refuse_ambiguous(const struct matches *matches, const char *shown, struct error *err)
{
	g_autoptr(GString) list = g_string_new(NULL);

	for (unsigned i = 0; i < MIN(matches->count, CANDIDATES_SHOWN); i++)
		g_string_append_printf(list, "%s%s (0x%016" PRIx64 ")", i ? ", " : "",
				       node_name(matches->fabric, matches->nodes[i]).text,
				       matches->fabric->nodes[matches->nodes[i]].guid);
	return error_set(
		err, -EINVAL,
		"\"%s\" is ambiguous: it names %u nodes: %s%s. Give a whole description, or a GUID",
		shown, matches->count, list->str,
		matches->count > CANDIDATES_SHOWN ? " and more" : "");
}

int names_resolve(const struct fabric *fabric, const char *text, node_id *node, port_id *port,
		  struct error *err)
{
	struct matches matches = { .fabric = fabric, .port = NO_PORT };
	struct name shown, bare;
	int number = -1;

	text_clean(shown.text, text, sizeof(shown.text) - 1);
	bare = shown;
	match(&matches, g_strchomp(bare.text));
	if (!matches.count && (number = cut_port(bare.text)) >= 0)
		match(&matches, bare.text);
	if (!matches.count)
		return error_set(err, -ENOENT,
				 "no node is called \"%s\"; give a description or its first word, "
				 "a GUID or a LID",
				 shown.text);
	if (matches.count > 1)
		return refuse_ambiguous(&matches, shown.text, err);

	const struct node *found = &fabric->nodes[matches.nodes[0]];

	if (number > found->port_count || (!number && !node_is_switch(found)))
		return error_set(err, -ENOENT, "%s has no port %d; its ports are 1 to %u",
				 node_name(fabric, matches.nodes[0]).text, number,
				 found->port_count);
	*node = matches.nodes[0];
	*port = number >= 0 ? found->first_port + number : matches.port;
	return 0;
}
