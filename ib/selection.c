#include "ib/selection.h"

#include <errno.h>
#include <inttypes.h>

#include "ib/base/hostlist.h"
#include "ib/base/text.h"

enum { CANDIDATES_SHOWN = 6, GUID_TAG_SIZE = sizeof(" (0x0123456789abcdef)") - 1 };

struct search {
	const struct fabric *fabric;
	bool gone_too;
	/* A whole description then means just that, even if it is a server's name. */
	bool wants_one;
	bool in_words; /* of a list that blanks separate, where a number is not taken for a LID */
	/* An adapter whose description looks like a port or a list: whether to skip it, and one. */
	bool skips_odd;
	const struct node *odd;
	/* Every name of a node has the same stem, so a look-up walks one chain. */
	node_id *chains, *next;
	port_id *lid_owners; /* up to `top`; NULL until they are needed */
	lid_t top;
	GArray *found; /* struct selected */
	struct error *err;
};

static node_id *chain_of(const struct search *search, const char *name)
{
	unsigned hash = 0;

	name += strspn(name, " ");
	if (!g_ascii_strncasecmp(name, "MF", 2) && name[2] && name[3] == ';')
		name += strlen("MF0;");
	for (size_t length = strcspn(name, " .:/"); length--;)
		hash = hash * 31 + g_ascii_tolower(*name++);
	return &search->chains[hash % (search->fabric->node_count + 1)];
}

static void index_names(struct search *search)
{
	const struct fabric *fabric = search->fabric;

	search->chains = g_new(node_id, fabric->node_count + 1);
	search->next = g_new(node_id, fabric->node_count + 1);
	memset(search->chains, 0xff, (fabric->node_count + 1) * sizeof(node_id));
	for (node_id node = fabric->node_count; node--;) {
		node_id *chain = chain_of(search, fabric->nodes[node].description);

		search->next[node] = *chain;
		*chain = node;
	}
}

static struct search search_begin(const struct fabric *fabric, struct error *err)
{
	return (struct search){ fabric, .found = g_array_new(false, false, sizeof(struct selected)),
				.err = err };
}

static void search_end(struct search *search)
{
	g_free(search->chains);
	g_free(search->next);
	g_free(search->lid_owners);
	g_array_unref(search->found);
}

static struct selected *found_at(const struct search *search, unsigned index)
{
	return &g_array_index(search->found, struct selected, index);
}

static const struct node *node_at(const struct search *search, unsigned index)
{
	return &search->fabric->nodes[found_at(search, index)->node];
}

static void offer(struct search *search, node_id node, port_id port)
{
	const struct fabric *fabric = search->fabric;

	if (node == NO_NODE || (fabric->nodes[node].absent && !search->gone_too))
		return;
	struct selected one = { node, port, fabric->nodes[node].guid,
				port == NO_PORT ? WHOLE_NODE : fabric->ports[port].number };

	g_array_append_val(search->found, one);
}

static void offer_end_port(struct search *search, port_id port)
{
	if (port != NO_PORT)
		offer(search, search->fabric->ports[port].node,
		      node_is_switch(node_of(search->fabric, port)) ? NO_PORT : port);
}

static void offer_lid(struct search *search, uint64_t lid)
{
	if (!search->lid_owners) {
		search->top = fabric_top_lid(search->fabric);
		search->lid_owners = fabric_lid_owners(search->fabric, search->top);
	}
	if (lid && lid <= search->top)
		offer_end_port(search, search->lid_owners[lid]);
}

static void offer_by_number(struct search *search, const char *text)
{
	/* ibnetdiscover calls nodes "S-GUID", "H-GUID" and "R-GUID". */
	bool tagged = text[0] && strchr("SHR", text[0]) && text[1] == '-';
	guint64 number;

	if (g_ascii_string_to_unsigned(text, 10, 1, LID_UNICAST_MAX, &number, NULL) &&
	    text[0] != '0') {
		offer_lid(search, search->in_words ? 0 : number);
	} else if (text_parse_guid(text + (tagged ? 2 : 0), &number)) {
		node_id node = fabric_find_node(search->fabric, number);
		port_id port = fabric_find_port(search->fabric, number);

		offer_end_port(search, port);
		if (port == NO_PORT || search->fabric->ports[port].node != node)
			offer(search, node, NO_PORT);
		if (node == NO_NODE && port == NO_PORT && text[0] == '0' && !strchr(text, ':'))
			offer_lid(search, number);
	}
}

/* As node_name() writes a namesake. */
static bool offer_by_tag(struct search *search, const char *text)
{
	size_t length = strlen(text);
	uint64_t guid;

	if (length < GUID_TAG_SIZE ||
	    !g_pattern_match_simple(" (0x*)", text + length - GUID_TAG_SIZE))
		return false;
	g_autofree char *digits = g_strndup(text + length - GUID_TAG_SIZE + 2, GUID_TAG_SIZE - 3);
	node_id node =
		text_parse_guid(digits, &guid) ? fabric_find_node(search->fabric, guid) : NO_NODE;

	if (node == NO_NODE)
		return false;
	/* What stands before it must be its name, and not the rest of a list. */
	g_autofree char *before = g_strstrip(g_strndup(text, length - GUID_TAG_SIZE));
	struct name name = node_bare_name(search->fabric, node);

	if (!g_str_equal(before, g_strstrip(name.text)))
		return false;
	offer(search, node, NO_PORT);
	return true;
}

static bool is_whole(const struct node *node, const char *text)
{
	size_t length = strlen(text);

	return strncmp(node->description, text, length) == 0 &&
	       !node->description[length + strspn(node->description + length, " ")];
}

static bool begins_with(const char *name, const char *text, const char *followers)
{
	return g_ascii_strncasecmp(name, text, strlen(text)) == 0 &&
	       strchr(followers, name[strlen(text)]);
}

static bool is_first_word(const struct node *node, const char *text)
{
	return begins_with(node->description, text, " ");
}

static bool is_short_name(const struct node *node, const char *text)
{
	struct node as_typed = { .type = NODE_SWITCH };

	if (!node_is_switch(node))
		return !g_ascii_isdigit(text[0]) &&
		       begins_with(node_host_name(node).text, text, ".");
	return g_strlcpy(as_typed.description, text, DESCRIPTION_SIZE + 1) <= DESCRIPTION_SIZE &&
	       (g_str_equal(node_plain_name(node).text, node_plain_name(&as_typed).text) ||
		!g_ascii_strcasecmp(node_director_name(node).text, text));
}

/* Neither hides the other, or a host could take a switch's name from it. */
static bool is_any_name(const struct node *node, const char *text)
{
	return is_first_word(node, text) || is_short_name(node, text);
}

static void offer_by_name(struct search *search, const char *text,
			  bool (*fits)(const struct node *, const char *))
{
	for (node_id id = *chain_of(search, text); *text && id != NO_NODE; id = search->next[id]) {
		const struct node *node = &search->fabric->nodes[id];
		bool is_odd = !node_is_switch(node) && strpbrk(text, ",[:/");

		if (!fits(node, text) || (is_odd && search->skips_odd))
			continue;
		if (is_odd && (!node->absent || search->gone_too))
			search->odd = node;
		offer(search, id, NO_PORT);
	}
}

static void drop_replaced(struct search *search, unsigned from)
{
	g_autoptr(GHashTable) present = g_hash_table_new(g_str_hash, g_str_equal);

	for (unsigned at = from; at < search->found->len; at++)
		if (!node_at(search, at)->absent)
			g_hash_table_add(present, (char *)node_at(search, at)->description);
	for (unsigned at = search->found->len; at-- > from;)
		if (node_at(search, at)->absent &&
		    g_hash_table_contains(present, node_at(search, at)->description))
			g_array_remove_index(search->found, at);
}

/* The server or the director that it is a part of, or nothing. */
static struct name box_of(const struct node *node)
{
	return node_is_switch(node) ? node_director_name(node) : node_host_name(node);
}

/* Several are one thing only if `text` is the name of the box that they are all in. */
static bool is_one_thing(const struct search *search, unsigned from, const char *text)
{
	const struct node *first = node_at(search, from);
	struct name box = box_of(first);

	for (unsigned at = from + 1; at < search->found->len; at++) {
		const struct node *node = node_at(search, at);
		struct name other = box_of(node);

		if (node == first)
			continue;
		/* Some of a server's adapters may show its domain, and others not. */
		if (!g_ascii_strcasecmp(box.text, text) && begins_with(other.text, text, "."))
			box = other;
		if (!begins_with(box.text, text, ".") || node->type != first->type ||
		    (g_ascii_strcasecmp(other.text, box.text) &&
		     g_ascii_strcasecmp(other.text, text)))
			return false;
	}
	return true;
}

static int refuse_several(const struct search *search, unsigned from, const char *text,
			  const char *why)
{
	g_autoptr(GString) list = g_string_new(NULL);
	unsigned count = search->found->len - from;

	for (unsigned i = 0; i < MIN(count, CANDIDATES_SHOWN); i++)
		g_string_append_printf(
			list, "%s%s (0x%016" PRIx64 ")", i ? ", " : "",
			node_bare_name(search->fabric, found_at(search, from + i)->node).text,
			found_at(search, from + i)->guid);
	return error_set(search->err, -EINVAL,
			 "\"%s\" %s: it names %u nodes: %s%s. Give a whole description, or a GUID",
			 text, why, count, list->str, count > CANDIDATES_SHOWN ? " and more" : "");
}

static bool begins_with_guid(const struct fabric *fabric, const char *text)
{
	uint64_t guid = g_str_has_prefix(text, "0x") ? g_ascii_strtoull(text, NULL, 16) : 0;

	return guid && (fabric_find_node(fabric, guid) != NO_NODE ||
			fabric_find_port(fabric, guid) != NO_PORT);
}

static void offer_all(struct search *search, const char *text)
{
	unsigned from = search->found->len;

	if (offer_by_tag(search, text))
		return;
	if (!search->chains)
		index_names(search);
	offer_by_number(search, text);
	/* A GUID must work whatever others call themselves. */
	if (begins_with_guid(search->fabric, text))
		return;
	unsigned named = search->found->len;

	offer_by_name(search, text, is_whole);
	/* One of a server's adapters may be called just that. */
	if (search->found->len > named && named == from && !search->wants_one &&
	    g_str_equal(node_host_name(node_at(search, from)).text, text))
		g_array_set_size(search->found, from);
	if (search->found->len == from)
		offer_by_name(search, text, is_any_name);
	if (search->gone_too && search->found->len > from + 1)
		drop_replaced(search, from);
}

/* Cuts "[7]", ":7" or "/7" off the end. Returns the number, or WHOLE_NODE. */
static int cut_port(char *text)
{
	size_t end = strlen(text);
	bool bracket = end && text[end - 1] == ']';
	size_t start = end -= bracket;

	while (start && g_ascii_isdigit(text[start - 1]))
		start--;
	if (start < 2 || start == end || end - start > 3 ||
	    !strchr(bracket ? "[" : ":/", text[start - 1]))
		return WHOLE_NODE;
	text[start - 1] = '\0';
	g_strchomp(text);
	return strtol(text + start, NULL, 10);
}

static int narrow_to_port(struct search *search, struct selected *one, int number)
{
	const struct node *node = &search->fabric->nodes[one->node];

	if (node->port_count && (number > node->port_count || (!number && !node_is_switch(node))))
		return error_set(search->err, -ENXIO, "%s has no port %d; its ports are 1 to %u",
				 node_name(search->fabric, one->node).text, number,
				 node->port_count);
	one->number = number;
	one->port = node->port_count ? node->first_port + number : NO_PORT;
	return 0;
}

/* These add nothing if they fail, and -ENOENT means that no node has such a name. */
static int find_name(struct search *search, const char *text)
{
	unsigned from = search->found->len;
	int number = WHOLE_NODE, failure = 0;
	struct name shown, bare;

	text_clean(shown.text, text, sizeof(shown.text) - 1);
	bare = shown;
	offer_all(search, g_strchomp(bare.text));
	if (search->found->len == from && (number = cut_port(bare.text)) != WHOLE_NODE)
		offer_all(search, bare.text);
	if (search->found->len == from)
		return error_set(search->err, -ENOENT,
				 "no node is called \"%s\"; give a server's or a switch's name, a "
				 "description, a GUID or a LID",
				 shown.text);
	if (!is_one_thing(search, from, bare.text))
		failure = refuse_several(search, from, shown.text, "is ambiguous");
	for (unsigned at = from; number != WHOLE_NODE && !failure && at < search->found->len; at++)
		failure = narrow_to_port(search, found_at(search, at), number);
	if (failure)
		g_array_set_size(search->found, from);
	return failure;
}

static int find_expanded(struct search *search, const char *text)
{
	g_auto(GStrv) names = hostlist_expand_phrases(text, search->err);
	unsigned from = search->found->len;
	int failure = names ? 0 : -EINVAL;

	for (unsigned i = 0; !failure && names[i]; i++)
		failure = find_name(search, names[i]);
	if (failure)
		g_array_set_size(search->found, from);
	return failure;
}

/* "leaf1[1-4]" may be ports of leaf1, or leaf11 to leaf14. */
static int find_ranges(struct search *search, const char *text)
{
	const char *bracket = strrchr(text, '[');
	g_autofree char *ports = g_strdup_printf("%.*s:%s", (int)(bracket - text), text, bracket);
	struct error *err = g_steal_pointer(&search->err);
	bool are_ports = g_str_has_suffix(text, "]") && !find_expanded(search, ports);

	search->err = err;
	int failure = find_expanded(search, text);

	if (are_ports && !failure)
		return error_set(err, -EINVAL,
				 "\"%s\" is ambiguous: for ports write \"%s\", and for nodes put "
				 "their whole numbers in the brackets",
				 text, ports);
	return are_ports ? 0 : failure;
}

static int find_list(struct search *search, const char *text, const char *separators);

static int find_item(struct search *search, const char *text)
{
	unsigned from = search->found->len;
	int failure = find_name(search, text);

	if (failure == -ENOENT && strchr(text, '['))
		failure = find_ranges(search, text);
	if (failure != -ENOENT || !strchr(text, ' '))
		return failure;
	/* Blanks may separate names, but only if every word is one is that what was meant. */
	struct error *err = g_steal_pointer(&search->err);

	search->in_words = true;
	failure = find_list(search, text, " ") ? failure : 0;
	search->in_words = false;
	search->err = err;
	if (failure)
		g_array_set_size(search->found, from);
	return failure;
}

static int find_list(struct search *search, const char *text, const char *separators)
{
	int failure = 0;

	for (const char *end; !failure && *(text += strspn(text, separators)); text = end) {
		bool in_brackets = false;

		for (end = text; *end && (in_brackets || !strchr(separators, *end)); end++)
			in_brackets = *end == '[' || (in_brackets && *end != ']');
		g_autofree char *item = g_strndup(text, end - text);

		text_clean(item, text, end - text);
		if (*g_strstrip(item))
			failure = find_item(search, item);
		if (!failure && search->found->len > 2 * HOSTLIST_NAMES_MAX)
			return error_set(
				search->err, -E2BIG,
				"the list comes to more than 131,072 nodes and ports; split it");
	}
	return failure;
}

static int find_once(struct search *search, const char *text)
{
	/* A description may hold commas and brackets itself. */
	int failure = find_name(search, text);

	if (failure != -ENOENT)
		return failure;
	failure = find_list(search, text, ",\t\r\n");
	if (failure || !search->found->len)
		return failure ?: -ENOENT;

	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	unsigned kept = 0;

	for (unsigned at = 0; at < search->found->len; at++) {
		struct selected one = *found_at(search, at);

		if (g_hash_table_add(seen,
				     GSIZE_TO_POINTER((size_t)one.node << 10 | (one.number + 1))))
			*found_at(search, kept++) = one;
	}
	g_array_set_size(search->found, kept);
	return 0;
}

/* A host that calls itself "leaf1[7]" or "gpu[01-64]" must not stand in for those. */
static int find(struct search *search, const char *text)
{
	int failure = find_once(search, text);

	if (failure || !search->odd)
		return failure;
	struct search other = search_begin(search->fabric, NULL);

	other.gone_too = search->gone_too;
	other.skips_odd = true;
	if (!find_once(&other, text))
		failure = error_set(search->err, -EINVAL,
				    "that is ambiguous, because the adapter 0x%016" PRIx64
				    " calls itself \"%s\". Give GUIDs",
				    search->odd->guid, search->odd->description);
	search_end(&other);
	return failure;
}

GArray *selection_find(const struct fabric *fabric, const char *text, unsigned flags,
		       struct error *err)
{
	struct search search = search_begin(fabric, err);

	search.gone_too = flags & SELECT_GONE_TOO;
	GArray *found = find(&search, text) ? NULL : g_array_ref(search.found);

	search_end(&search);
	return found;
}

int names_resolve(const struct fabric *fabric, const char *text, node_id *node, port_id *port,
		  struct error *err)
{
	struct search search = search_begin(fabric, err);
	struct name shown;

	search.wants_one = true;
	text_clean(shown.text, text, sizeof(shown.text) - 1);
	int failure = find(&search, text);

	if (!failure && search.found->len > 1)
		failure = refuse_several(&search, 0, shown.text, "is ambiguous here");
	if (!failure) {
		*node = found_at(&search, 0)->node;
		*port = found_at(&search, 0)->port;
	}
	search_end(&search);
	return failure == -ENXIO ? -ENOENT : failure;
}

GArray *selection_ports(const struct fabric *fabric, const GArray *selection)
{
	GArray *ports = g_array_new(false, false, sizeof(port_id));
	g_autofree bool *taken = g_new0(bool, fabric->port_count + 1);

	for (unsigned at = 0; at < selection->len; at++) {
		const struct selected *one = &g_array_index(selection, struct selected, at);

		for (unsigned number = 0;
		     one->node != NO_NODE && number <= fabric->nodes[one->node].port_count;
		     number++) {
			port_id port = port_id_of(fabric, one->node, number);

			if (taken[port] ||
			    (one->number == WHOLE_NODE ? fabric->ports[port].peer == NO_PORT :
							 port != one->port))
				continue;
			taken[port] = true;
			g_array_append_val(ports, port);
		}
	}
	return ports;
}
