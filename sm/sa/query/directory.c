#include "sm/sa/query/directory.h"

#include <errno.h>

#include "ib/base/text.h"
#include "ib/selection.h"

enum { SINGLE_LOOKUPS = 48 };

struct directory {
	const struct sa_client *client;
	const struct name_map *map;
	struct fabric *fabric;
	GHashTable *by_lid; /* -> port + 1, or NO_PORT + 1 if the SA knows none */
	unsigned lookups;
	bool complete;
};

struct directory *directory_new(const struct sa_client *client, const struct name_map *map)
{
	struct directory *directory = g_new(struct directory, 1);

	*directory = (struct directory){ .client = client,
					 .map = map,
					 .fabric = fabric_new(client->dialect),
					 .by_lid = g_hash_table_new(NULL, NULL) };
	return directory;
}

void directory_free(struct directory *directory)
{
	shared_release(directory->fabric);
	g_hash_table_destroy(directory->by_lid);
	g_free(directory);
}

static port_id learn_node(struct directory *directory, const struct sa_layout *layout,
			  const uint8_t *record)
{
	struct fabric *fabric = directory->fabric;
	uint64_t guid = sa_get(layout, record, "node_guid");
	uint64_t port_guid = sa_get(layout, record, "port_guid");
	node_id node = guid ? fabric_find_node(fabric, guid) : NO_NODE;

	if (!guid || !port_guid || sa_get(layout, record, "ports") > PORT_NUMBER_MAX)
		return NO_PORT;
	if (node == NO_NODE) {
		const char *mapped = name_map_find(directory->map, guid);

		node = fabric_add_node(fabric, sa_get(layout, record, "type"), guid,
				       sa_get(layout, record, "ports"));
		text_clean(fabric->nodes[node].description,
			   mapped ?: (char *)sa_bytes(layout, record, "description"),
			   mapped ? strlen(mapped) : DESCRIPTION_SIZE);
	}
	unsigned number = node_is_switch(&fabric->nodes[node]) ? 0 : sa_get(layout, record, "port");

	if (number > fabric->nodes[node].port_count)
		return NO_PORT;
	port_id port = port_id_of(fabric, node, number);

	if (fabric_find_port(fabric, port_guid) == NO_PORT)
		fabric_set_port_guid(fabric, port, port_guid);
	fabric->ports[port].lid = sa_get(layout, record, "lid");
	fabric->ports[port].lmc = number ? directory->client->lmc : 0;
	/* It has a cable, or the SA would not know it. Where that leads does not matter here. */
	fabric->ports[port].peer = port;
	g_hash_table_insert(directory->by_lid, GUINT_TO_POINTER(fabric->ports[port].lid),
			    GUINT_TO_POINTER(port + 1));
	return port;
}

void directory_learn(struct directory *directory, const struct sa_table *nodes)
{
	for (unsigned at = 0; at < nodes->count; at++)
		learn_node(directory, nodes->layout, sa_table_record(nodes, at));
}

/* With no field, asks for all. `first` gets the first port of the answer, or NO_PORT. */
static int fetch(struct directory *directory, const char *field, uint64_t value, const char *text,
		 port_id *first, struct error *err)
{
	struct sa_question question;
	struct sa_table table;

	sa_question_init(&question, directory->client->dialect, SA_NODE);
	if (text)
		sa_question_put_bytes(&question, field, text, strlen(text));
	else if (field)
		sa_question_put(&question, field, value);
	directory->complete |= !field;
	int failure = sa_client_ask(directory->client, &question, &table, err);

	directory_learn(directory, &table);
	*first = table.count ? learn_node(directory, table.layout, table.records) : NO_PORT;
	g_free(table.records);
	/* One silence is enough: the rest of the rows go without names. */
	if (failure == -ETIMEDOUT)
		directory->lookups = UINT_MAX;
	return failure;
}

/* The SA knows of further LIDs that a port has, so `by_lid` remembers whom it names. */
static int fetch_lid(struct directory *directory, lid_t lid, port_id *port, struct error *err)
{
	int failure = fetch(directory, "lid", lid, NULL, port, err);

	g_hash_table_insert(directory->by_lid, GUINT_TO_POINTER(lid), GUINT_TO_POINTER(*port + 1));
	return failure;
}

/* Whether it is worth asking for one node. If not, it has fetched them all, once. */
static bool may_look_up(struct directory *directory)
{
	port_id port;

	if (directory->lookups < SINGLE_LOOKUPS)
		return ++directory->lookups;
	if (!directory->complete && directory->lookups != UINT_MAX)
		fetch(directory, NULL, 0, NULL, &port, NULL);
	return false;
}

static const char *name_of(const struct directory *directory, port_id port)
{
	return port == NO_PORT ? NULL : node_of(directory->fabric, port)->description;
}

static port_id port_at(const struct directory *directory, lid_t lid)
{
	return GPOINTER_TO_UINT(g_hash_table_lookup(directory->by_lid, GUINT_TO_POINTER(lid))) - 1;
}

const char *directory_name_of_lid(struct directory *directory, lid_t lid)
{
	port_id port;

	if (!lid || lid > LID_UNICAST_MAX)
		return NULL;
	if (!g_hash_table_contains(directory->by_lid, GUINT_TO_POINTER(lid)) &&
	    may_look_up(directory))
		fetch_lid(directory, lid, &port, NULL);
	/* The table has only first LIDs, and a port's further ones follow in an aligned run. */
	if (!g_hash_table_contains(directory->by_lid, GUINT_TO_POINTER(lid)))
		lid &= ~0U << directory->client->lmc;
	return name_of(directory, port_at(directory, lid));
}

const char *directory_name_of_guid(struct directory *directory, uint64_t port_guid)
{
	port_id port;

	if (!port_guid)
		return NULL;
	if (fabric_find_port(directory->fabric, port_guid) == NO_PORT && may_look_up(directory))
		fetch(directory, "port_guid", port_guid, NULL, &port, NULL);
	return name_of(directory, fabric_find_port(directory->fabric, port_guid));
}

/* Fetches the nodes that `text` names exactly, which spares most queries the whole table. */
static int fetch_exact(struct directory *directory, const char *text, bool *found,
		       struct error *err)
{
	port_id port = NO_PORT, other = NO_PORT;
	guint64 number;
	int failure = 0;

	if (g_ascii_string_to_unsigned(text, 10, 1, LID_UNICAST_MAX, &number, NULL)) {
		failure = fetch_lid(directory, number, &port, err);
	} else if (text_parse_guid(text, &number)) {
		failure = fetch(directory, "node_guid", number, NULL, &port, err) ?:
				  fetch(directory, "port_guid", number, NULL, &other, err);
	} else if (!directory->map && *text && strlen(text) <= DESCRIPTION_SIZE) {
		failure = fetch(directory, "description", 0, text, &port, err);
		/* That may be a server's name, and it may have other adapters. */
		if (port != NO_PORT &&
		    g_str_equal(node_host_name(node_of(directory->fabric, port)).text, text))
			port = NO_PORT;
	}
	*found = port != NO_PORT || other != NO_PORT;
	return failure;
}

/* A virtual port that shares a LID has no NodeRecord. A path to it gives that LID. */
static bool find_by_path(const struct directory *directory, const char *text, GArray *ports)
{
	struct sa_question question;
	struct sa_table paths;
	uint64_t guid;

	if (!text_parse_guid(text, &guid) || !directory->client->own_guid)
		return false;
	sa_question_init(&question, directory->client->dialect, SA_PATH);
	sa_question_put_gid(&question, "gid", directory->client, directory->client->own_guid);
	sa_question_put_gid(&question, "to_gid", directory->client, guid);
	sa_client_ask(directory->client, &question, &paths, NULL);
	if (paths.count)
		g_array_append_vals(
			ports,
			&(struct named_port){ sa_get(paths.layout, paths.records, "to_lid"), guid,
					      -1, true },
			1);
	g_free(paths.records);
	return paths.count;
}

static int add_ends(const struct fabric *fabric, const struct selected *one, GArray *ports,
		    struct error *err)
{
	bool is_switch = node_is_switch(&fabric->nodes[one->node]);
	unsigned before = ports->len;

	for (unsigned number = 0; number <= fabric->nodes[one->node].port_count; number++) {
		const struct port *end = port_of(fabric, one->node, number);
		struct named_port named = { end->lid, end->guid, is_switch ? one->number : -1,
					    false };

		if (end->lid &&
		    (is_switch || one->port == NO_PORT || end == &fabric->ports[one->port]))
			g_array_append_val(ports, named);
	}
	if (ports->len == before)
		return error_set(err, -ENOENT, "%s has no LID; see that its link is up",
				 one->port == NO_PORT ? node_name(fabric, one->node).text :
							port_name(fabric, one->port).text);
	return 0;
}

int directory_resolve(struct directory *directory, const char *text, GArray *ports,
		      struct error *err)
{
	port_id port;
	bool found;
	int failure = fetch_exact(directory, text, &found, err);

	if (!failure && !found && find_by_path(directory, text, ports))
		return 0;
	if (!failure && !found && !directory->complete)
		failure = fetch(directory, NULL, 0, NULL, &port, err);
	if (failure)
		return failure;
	g_autoptr(GArray) selection = selection_find(directory->fabric, text, 0, err);

	if (!selection)
		return -ENOENT;
	for (unsigned at = 0; at < selection->len && !failure; at++)
		failure = add_ends(directory->fabric,
				   &g_array_index(selection, struct selected, at), ports, err);
	return failure;
}
