/* The shortest words for some ports. */
#include "ib/base/hostlist.h"
#include "ib/selection.h"

struct wording {
	const struct fabric *fabric;
	bool *chosen; /* by port */
	GHashTable *partial; /* the servers that have a cabled port which is not chosen */
	GHashTable *hosts; /* what follows a host's name, or "" -> GPtrArray of those names */
	GPtrArray *phrases;
};

static bool is_wholly_chosen(const struct wording *wording, const struct node *node)
{
	for (port_id port = node->first_port; port <= node->first_port + node->port_count; port++)
		if (wording->fabric->ports[port].peer != NO_PORT && !wording->chosen[port])
			return false;
	return true;
}

static void add_host(struct wording *wording, const char *host, const char *rest)
{
	g_autofree char *key = g_strchomp(g_strdup(rest));
	GPtrArray *names = g_hash_table_lookup(wording->hosts, key);

	if (!names)
		g_hash_table_insert(wording->hosts, g_steal_pointer(&key),
				    names = g_ptr_array_new_with_free_func(g_free));
	g_ptr_array_add(names, g_strdup(host));
}

static void add_port(struct wording *wording, port_id id)
{
	const struct port *port = &wording->fabric->ports[id];
	const struct node *node = node_of(wording->fabric, id);
	struct name host = node_host_name(node);
	const char *rest = node->description + strlen(host.text);
	bool is_whole = *host.text && is_wholly_chosen(wording, node);

	if (is_whole && !g_hash_table_contains(wording->partial, host.text))
		add_host(wording, host.text, "");
	else if (is_whole && !node->has_namesake && rest[strspn(rest, " ")] &&
		 !strpbrk(rest, "[],"))
		add_host(wording, host.text, rest);
	else
		g_ptr_array_add(wording->phrases,
				g_strdup((port->number ? port_name(wording->fabric, id) :
							 node_name(wording->fabric, port->node))
						 .text));
}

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

char *ports_in_words(const struct fabric *fabric, const port_id *ports, unsigned count, size_t room)
{
	g_autofree bool *chosen = g_new0(bool, fabric->port_count + 1);
	g_autoptr(GHashTable) partial =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) hosts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
							    (GDestroyNotify)g_ptr_array_unref);
	g_autoptr(GPtrArray) others = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) phrases = g_ptr_array_new_with_free_func(g_free);
	struct wording wording = { fabric, chosen, partial, hosts, others };

	for (unsigned i = 0; i < count; i++)
		chosen[ports[i]] = true;
	for (const struct node *node = fabric->nodes; node < fabric->nodes + fabric->node_count;
	     node++)
		if (!node_is_switch(node) && !is_wholly_chosen(&wording, node))
			g_hash_table_add(partial, g_strdup(node_host_name(node).text));
	for (port_id port = 0; port < fabric->port_count; port++)
		if (chosen[port])
			add_port(&wording, port);

	g_autoptr(GList) rests = g_list_sort(g_hash_table_get_keys(hosts), (GCompareFunc)strcmp);

	for (const GList *rest = rests; rest; rest = rest->next)
		put_hosts(phrases, g_hash_table_lookup(hosts, rest->data), rest->data);
	g_ptr_array_extend_and_steal(phrases, g_steal_pointer(&others));
	return join(phrases, room);
}
