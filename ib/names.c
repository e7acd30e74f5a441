#include "ib/names.h"

#include <glib.h>
#include <inttypes.h>
#include <stdio.h>

enum { NAME_SIZE = DESCRIPTION_SIZE + 24, PORT_NAME_SIZE = NAME_SIZE + 8 };

struct name node_bare_name(const struct fabric *fabric, node_id node)
{
	const struct node *named = &fabric->nodes[node];
	struct name name;

	if (named->description[0])
		g_strlcpy(name.text, named->description, sizeof(name.text));
	else
		snprintf(name.text, sizeof(name.text), "0x%016" PRIx64, named->guid);
	return name;
}

struct name node_name(const struct fabric *fabric, node_id node)
{
	const struct node *named = &fabric->nodes[node];
	struct name name = node_bare_name(fabric, node);

	if (named->has_namesake)
		snprintf(name.text, sizeof(name.text), "%s (0x%016" PRIx64 ")", named->description,
			 named->guid);
	return name;
}

void names_mark_namesakes(struct fabric *fabric)
{
	g_autoptr(GHashTable) first = g_hash_table_new(g_str_hash, g_str_equal);
	struct node *end = fabric->nodes + fabric->node_count;

	for (struct node *node = fabric->nodes; node < end; node++) {
		struct node *other = g_hash_table_lookup(first, node->description);

		node->has_namesake = other;
		if (node->absent || !node->description[0])
			continue;
		if (other)
			other->has_namesake = true;
		else
			g_hash_table_insert(first, node->description, node);
	}
	for (struct node *node = fabric->nodes; node < end; node++) {
		if (node->absent)
			node->has_namesake = g_hash_table_contains(first, node->description);
		/* Pasted into an order, another's GUID in its name would be taken for that one. */
		node->has_namesake |=
			!node_is_switch(node) && (g_str_has_prefix(node->description, "0x") ||
						  strstr(node->description, " (0x"));
	}
}

struct name node_short_name(const struct node *node)
{
	const char *text = node->description;
	bool managed =
		g_str_has_prefix(text, "MF") && text[2] && text[3] == ';' && strchr(text, ':');
	struct name name;

	if (managed)
		snprintf(name.text, sizeof(name.text), "%.*s%s", (int)strcspn(text + 4, ":"),
			 text + 4, strchrnul(strchr(text, ':'), '/'));
	else
		g_strlcpy(name.text, text, sizeof(name.text));
	char *unit = strrchr(g_strstrip(name.text), '/');

	if (unit && !g_ascii_strcasecmp(unit, "/U1"))
		*unit = '\0';
	return name;
}

/* Until a host has booted, its adapters show their model or their maker. */
static bool is_model(const char *word)
{
	static const char *const makers[] = { "Mellanox", "NVIDIA", "QLogic", "Intel" };
	size_t digits = g_str_has_prefix(word, "MT") ? strspn(word + 2, G_CSET_DIGITS) : 0;

	for (size_t i = 0; i < G_N_ELEMENTS(makers); i++)
		if (g_str_equal(word, makers[i]))
			return true;
	return (digits >= 4 && !word[2 + digits]) || g_str_has_prefix(word, "localhost");
}

struct name node_host_name(const struct node *node)
{
	size_t length = strspn(node->description, G_CSET_a_2_z G_CSET_DIGITS G_CSET_A_2_Z "._-");
	struct name name;

	g_strlcpy(name.text, node->description, length + 1);
	if (node->type != NODE_ADAPTER || !g_ascii_isalnum(name.text[0]) ||
	    !strchr(" ", node->description[length]) || is_model(name.text) ||
	    g_str_has_prefix(name.text, "0x"))
		name.text[0] = '\0';
	return name;
}

struct name node_plain_name(const struct node *node)
{
	struct name spelled = node_short_name(node), name;
	char *out = name.text;

	for (const char *in = spelled.text; *in; in++) {
		bool spare_blank = *in == ' ' && out > name.text && out[-1] == ' ';
		bool padding = *in == '0' && g_ascii_isdigit(in[1]) && out - name.text >= 2 &&
			       out[-2] == '/';

		if (!spare_blank && !padding)
			*out++ = g_ascii_tolower(*in);
	}
	*out = '\0';
	return name;
}

struct name node_director_name(const struct node *node)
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
	return node_director_name(node).text[0];
}

bool port_joins_boards(const struct fabric *fabric, port_id port)
{
	return port_joins_switches(fabric, port) && node_is_board(node_of(fabric, port)) &&
	       g_str_equal(node_director_name(node_of(fabric, port)).text,
			   node_director_name(node_of(fabric, fabric->ports[port].peer)).text);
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
