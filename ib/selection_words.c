/* The shortest words for some ports. */
#include "ib/base/hostlist.h"
#include "ib/selection.h"

#define HOST_CHARACTERS G_CSET_a_2_z G_CSET_DIGITS G_CSET_A_2_Z "._-"

/* Each item of a folded list gets the rest of the description. */
static void put_hosts(GPtrArray *phrases, const GPtrArray *names, const char *rest)
{
	g_autofree char *folded = hostlist_fold((const char *const *)names->pdata, names->len);

	for (const char *item = folded, *end; *item; item = end + (*end == ',')) {
		end = item + strcspn(item, "[,");
		if (*end == '[')
			end = strchrnul(strchr(end, ']'), ',');
		g_ptr_array_add(phrases, g_strdup_printf("%.*s%s", (int)(end - item), item, rest));
	}
}

static char *join(const GPtrArray *phrases, size_t room)
{
	GString *text = g_string_new(NULL);

	for (unsigned at = 0; at < phrases->len; at++) {
		const char *phrase = phrases->pdata[at];

		if (text->len + strlen(phrase) <= room) {
			g_string_append_printf(text, "%s%s", at ? ", " : "", phrase);
			continue;
		}
		if (!at)
			g_string_append_len(text, phrase,
					    g_utf8_find_prev_char(phrase, phrase + room + 1) -
						    phrase);
		g_string_append(text, at ? " and more" : "...");
		break;
	}
	return g_string_free(text, false);
}

/* `hosts` has, for each text that follows a host's name, those names. */
static bool add_host(GHashTable *hosts, const char *name)
{
	const char *rest = name + strspn(name, HOST_CHARACTERS);
	GPtrArray *names = g_hash_table_lookup(hosts, rest);

	if (rest == name || !strchr(" [", *rest) || strstr(name, "0x") || strchr(rest, ','))
		return false;
	if (!names)
		g_hash_table_insert(hosts, (char *)rest,
				    names = g_ptr_array_new_with_free_func(g_free));
	g_ptr_array_add(names, g_strndup(name, rest - name));
	return true;
}

char *names_in_words(const GPtrArray *names, size_t room)
{
	g_autoptr(GHashTable) hosts = g_hash_table_new_full(g_str_hash, g_str_equal, NULL,
							    (GDestroyNotify)g_ptr_array_unref);
	g_autoptr(GPtrArray) phrases = g_ptr_array_new_with_free_func(g_free);
	GPtrArray *others = g_ptr_array_new_with_free_func(g_free);

	for (unsigned at = 0; at < names->len; at++)
		if (!add_host(hosts, names->pdata[at]))
			g_ptr_array_add(others, g_strdup(names->pdata[at]));

	g_autoptr(GList) rests = g_list_sort(g_hash_table_get_keys(hosts), (GCompareFunc)strcmp);

	for (const GList *rest = rests; rest; rest = rest->next)
		put_hosts(phrases, g_hash_table_lookup(hosts, rest->data), rest->data);
	g_ptr_array_extend_and_steal(phrases, others);
	return join(phrases, room);
}

static bool is_wholly_chosen(const struct fabric *fabric, const bool *chosen,
			     const struct node *node)
{
	for (port_id port = node->first_port; port <= node->first_port + node->port_count; port++)
		if (fabric->ports[port].peer != NO_PORT && !chosen[port])
			return false;
	return true;
}

/* What is the same in all spellings of a host's name. */
static char *stem_of(struct name name)
{
	return g_ascii_strdown(name.text, (gssize)strcspn(name.text, " ./"));
}

/* `partial` has the stems of switches, and of servers with a cabled port that is not chosen. */
static struct name shortest_name(const struct fabric *fabric, const bool *chosen,
				 GHashTable *partial, port_id port)
{
	const struct node *node = node_of(fabric, port);
	struct name host = node_host_name(node), name = node_name(fabric, fabric->ports[port].node);
	bool is_whole = *host.text && is_wholly_chosen(fabric, chosen, node);
	g_autofree char *stem = stem_of(host);

	if (is_whole && !g_hash_table_contains(partial, stem))
		return host;
	g_strchomp(name.text);
	return !fabric->ports[port].number || (is_whole && !g_str_equal(name.text, host.text)) ?
		       name :
		       port_name(fabric, port);
}

char *ports_in_words(const struct fabric *fabric, const port_id *ports, unsigned count, size_t room)
{
	g_autofree bool *chosen = g_new0(bool, fabric->port_count + 1);
	g_autoptr(GHashTable) partial =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

	for (unsigned i = 0; i < count; i++)
		chosen[ports[i]] = true;
	for (const struct node *node = fabric->nodes; node < fabric->nodes + fabric->node_count;
	     node++)
		if (node_is_switch(node))
			g_hash_table_add(partial, stem_of(node_short_name(node)));
		else if (!is_wholly_chosen(fabric, chosen, node))
			g_hash_table_add(partial, stem_of(node_host_name(node)));
	for (port_id port = 0; port < fabric->port_count; port++)
		if (chosen[port])
			g_ptr_array_add(
				names, g_strdup(shortest_name(fabric, chosen, partial, port).text));
	return names_in_words(names, room);
}
