#include "sm/sa/query/query.h"

#include <arpa/inet.h>
#include <errno.h>

#include "sm/sa/mgid.h"
#include "sm/sa/query/values.h"

const struct query_kind query_kinds[] = {
	{ "node", "each host port and switch", SA_NODE, NULL, false },
	{ "port", "each port's state, rate and MTU", SA_PORT, NULL, false },
	{ "switch", "each switch's table sizes", SA_SWITCH, NULL, false },
	{ "link", "each cable, from both ends", SA_LINK, NULL, false },
	{ "path", "paths: [[FROM] TO]", SA_PATH, NULL, false },
	{ "multipath", "paths between sets: FROM[,FROM]... TO[,TO]...", SA_MULTIPATH, NULL, false },
	{ "group", "multicast groups: [MGID]", SA_MEMBER, NULL, false },
	{ "member", "their members (needs --trusted)", SA_MEMBER, "port_gid", true },
	{ "service", "services that hosts registered", SA_SERVICE, "gid", false },
	{ "subscription", "subscriptions to notices", SA_SUBSCRIPTION, "subscriber_gid", false },
	{ "sm", "subnet managers", SA_MANAGER, NULL, false },
	{ "lft", "unicast forwarding tables", SA_LFT, NULL, false },
	{ "mft", "multicast forwarding tables", SA_MFT, NULL, false },
	{ "pkey", "P_Key tables (needs --trusted)", SA_PKEYS, NULL, false },
	{ "vlarb", "VL arbitration tables", SA_ARBITRATION, NULL, false },
	{ "class", "what the SA can do", SA_CLASS_PORT_INFO, NULL, false },
	{ "sl2vl", "SL to VL maps (InfiniBand)", SA_SL_TO_VL, NULL, false },
	{ "guid", "port GUIDs and aliases (InfiniBand)", SA_GUIDS, NULL, false },
	{ "sl2sc", "SL to SC maps (Omni-Path, as are the rest)", SA_SL_TO_SC, NULL, false },
	{ "sc2sl", "SC to SL maps", SA_SC_TO_SL, NULL, false },
	{ "sc2sc", "SC to SC maps", SA_SC_TO_SC, NULL, false },
	{ "sc2vlt", "SC to VL maps, for sending", SA_SC_TO_VLT, NULL, false },
	{ "sc2vlnt", "SC to VL maps, the neighbour's", SA_SC_TO_VLNT, NULL, false },
	{ "sc2vlr", "SC to VL maps, for receiving", SA_SC_TO_VLR, NULL, false },
	{ "buffer", "buffer control tables", SA_BUFFERS, NULL, false },
	{ "partition", "partitions (virtual fabrics)", SA_PARTITION, NULL, false },
	{ "devicegroup", "the ports in each of the policy's groups", SA_GROUP_MEMBER, NULL, false },
	{ "portgroup", "port groups of adaptive routing", SA_PORT_GROUPS, NULL, false },
	{ "portgroupfdb", "the port group of each LID", SA_PORT_GROUP_LFT, NULL, false },
	{ "quarantine", "ports that face a quarantined node", SA_QUARANTINE, NULL, false },
	{ "fabric", "counts of nodes and links", SA_FABRIC, NULL, false },
	{ 0 },
};

enum { FILTERS_MAX = 32, NODES_MAX = 2, PATHS_MAX = 127, PAIRS_MAX = 1 << 20 };

struct inquiry {
	const struct sa_client *client;
	struct directory *directory;
	const struct query_kind *kind;
	struct sa_question question;
	/* Not every SA heeds every component, and some fields have none. */
	const struct sa_field *checked[FILTERS_MAX];
	unsigned checked_count;
	GArray *ends[NODES_MAX]; /* of struct named_port */
	unsigned node_count;
	struct sa_table *table;
	struct error *err;
};

const struct query_kind *query_kind(const char *name)
{
	for (const struct query_kind *kind = query_kinds; kind->name; kind++) {
		size_t length = strlen(kind->name);

		if (g_ascii_strncasecmp(name, kind->name, length) == 0 &&
		    g_strv_contains((const char *[]){ "", "s", "es", NULL }, name + length))
			return kind;
	}
	return NULL;
}

static bool is_path(const struct inquiry *inquiry)
{
	return inquiry->kind->type == SA_PATH || inquiry->kind->type == SA_MULTIPATH;
}

static int refuse_field(const struct inquiry *inquiry, const char *name)
{
	g_autoptr(GString) list = g_string_new(NULL);

	for (const struct sa_field *field = inquiry->question.layout->fields; field->name; field++)
		if (!field->count)
			g_string_append_printf(list, "%s%s", list->len ? ", " : "",
					       value_key(field).text);
	return error_set(inquiry->err, -EDOM, "a %s has no field \"%s\" to filter by; it has %s",
			 inquiry->kind->name, name, list->str);
}

static int add_field(struct inquiry *inquiry, const char *name, const char *text)
{
	struct sa_question *question = &inquiry->question;
	const struct sa_field *field = question->layout->fields;

	while (field->name && strcmp(field->name, name) != 0 &&
	       strcmp(value_key(field).text, name) != 0)
		field++;
	if (!field->name || field->count)
		return refuse_field(inquiry, name);
	if (inquiry->checked_count == FILTERS_MAX)
		return error_set(inquiry->err, -EDOM, "give at most %d filters", FILTERS_MAX);
	if (value_parse(field, text, question, inquiry->err))
		return -EDOM;
	if (question->type == SA_PATH && field->component == ASKS_SERVICE_ID)
		question->components |= SA_BIT(ASKS_SERVICE_ID_HIGH);
	/* These come back changed: as a port's first LID, as what the policy chose, or hidden. */
	if (!is_path(inquiry) && field->kind != SA_LID &&
	    !(field->flags & (SA_PRIVATE | SA_SECRET)))
		inquiry->checked[inquiry->checked_count++] = field;
	return 0;
}

static int add_node(struct inquiry *inquiry, const char *text)
{
	const struct query_kind *kind = inquiry->kind;
	unsigned most = is_path(inquiry) || kind->type == SA_LINK ? 2 : 1;

	if (!is_path(inquiry) && !kind->gid && !sa_field(inquiry->question.layout, "lid"))
		return error_set(
			inquiry->err, -EDOM,
			"a %s belongs to no node, so \"%s\" cannot filter it; use FIELD=VALUE",
			kind->name, text);
	if (inquiry->node_count == most)
		return error_set(
			inquiry->err, -EDOM,
			"\"%s\" is one node too many for `query %s`; join a list with commas", text,
			kind->name);
	GArray *ports = inquiry->ends[inquiry->node_count++];
	/* The SA is asked about a virtual port by itself, so a plain list is taken apart here. */
	g_auto(GStrv) names =
		g_strsplit(text, ",", kind->type == SA_MULTIPATH && !strchr(text, '[') ? 0 : 1);
	int failure = *names ? 0 : directory_resolve(inquiry->directory, text, ports, inquiry->err);

	for (char **name = names; *name && !failure; name++)
		failure = directory_resolve(inquiry->directory, *name, ports, inquiry->err);
	return failure;
}

static int add_filter(struct inquiry *inquiry, const char *filter)
{
	size_t length = strspn(filter, "abcdefghijklmnopqrstuvwxyz0123456789_");
	uint8_t gid[GID_SIZE];

	if (length && filter[length] == '=') {
		g_autofree char *name = g_strndup(filter, length);

		return add_field(inquiry, name, filter + length + 1);
	}
	if (inet_pton(AF_INET6, filter, gid) != 1)
		return add_node(inquiry, filter);
	if (gid[0] == GID_MULTICAST)
		return add_field(inquiry, inquiry->kind->type == SA_PATH ? "to_gid" : "mgid",
				 filter);
	g_autofree char *guid =
		g_strdup_printf("0x%016" G_GINT64_MODIFIER "x", field_get(gid, GID_GUID));

	return add_node(inquiry, guid);
}

static bool is_wanted(const struct inquiry *inquiry, const struct named_port *end,
		      const uint8_t *record)
{
	const struct sa_layout *layout = inquiry->table->layout;
	struct sa_pattern pattern = { inquiry->question.record, 0, false };
	const char *gid = inquiry->kind->gid;

	for (unsigned at = 0; at < inquiry->checked_count; at++)
		if (!sa_field_matches(inquiry->checked[at], &pattern, record))
			return false;
	if (!gid || !sa_field(layout, gid))
		return true;
	uint64_t guid = field_get(sa_bytes(layout, record, gid), GID_GUID);

	return end ? guid == end->guid : guid || !inquiry->kind->per_member;
}

static bool is_first_sight(GHashTable *mgids, const uint8_t *record)
{
	return g_hash_table_add(mgids, g_memdup2(record + MEMBER_MGID, GID_SIZE));
}

static int ask(struct inquiry *inquiry, const struct named_port *end)
{
	/* A trusted request gets a group once for each member. */
	bool lists_groups = inquiry->kind->type == SA_MEMBER && !inquiry->kind->per_member;
	g_autoptr(GHashTable) seen = mgid_set_new(g_free);
	struct sa_table *table = inquiry->table, part;
	int failure = sa_client_ask(inquiry->client, &inquiry->question, &part, inquiry->err);

	size_t stride = sa_stride(part.layout);
	unsigned kept = 0;

	table->layout = part.layout;
	for (unsigned at = 0; at < part.count; at++) {
		uint8_t *record = sa_table_record(&part, at);

		if (is_wanted(inquiry, end, record) &&
		    (!lists_groups || is_first_sight(seen, record)))
			memmove(sa_table_record(&part, kept++), record, stride);
	}
	/* A large answer is not copied. */
	if (!table->records) {
		table->records = g_steal_pointer(&part.records);
	} else if (kept) {
		table->records = g_realloc_n(table->records, table->count + kept, stride);
		memcpy(sa_table_record(table, table->count), part.records, kept * stride);
	}
	table->count += kept;
	g_free(part.records);
	return failure;
}

static void put_end(struct inquiry *inquiry, const char *lid, const char *gid, const char *port,
		    const struct named_port *end)
{
	const struct sa_layout *layout = inquiry->question.layout;

	if (sa_field(layout, lid))
		sa_question_put(&inquiry->question, lid, end->lid);
	if (end->shares_lid && inquiry->question.type == SA_PATH)
		sa_question_put_gid(&inquiry->question, gid, inquiry->client, end->guid);
	if (end->number >= 0 && sa_field(layout, port) && inquiry->kind->type != SA_NODE)
		sa_question_put(&inquiry->question, port, end->number);
}

static int ask_each_pair(struct inquiry *inquiry)
{
	const GArray *from = inquiry->ends[0], *to = inquiry->ends[1];
	uint64_t components = inquiry->question.components;
	int failure = 0;

	if ((uint64_t)from->len * to->len > PAIRS_MAX)
		return error_set(inquiry->err, -E2BIG,
				 "those lists make over a million pairs of ports; shorten one");
	for (unsigned pair = 0; pair < MAX(from->len, 1) * MAX(to->len, 1) && !failure; pair++) {
		const struct named_port *end =
			from->len ? &g_array_index(from, struct named_port, pair % from->len) :
				    NULL;

		inquiry->question.components = components;
		if (end)
			put_end(inquiry, "lid", "gid", "port", end);
		if (to->len)
			put_end(inquiry, "to_lid", "to_gid", "to_port",
				&g_array_index(to, struct named_port, pair / MAX(from->len, 1)));
		failure = ask(inquiry, end);
	}
	inquiry->question.components = components;
	return failure;
}

/* Omni-Path's SAs name all the members of a group only when asked for that group. */
static int ask_group_by_group(struct inquiry *inquiry)
{
	struct sa_question any;
	struct sa_table groups;
	g_autoptr(GHashTable) seen = mgid_set_new(g_free);

	sa_question_init(&any, inquiry->client->dialect, SA_MEMBER);
	int failure = sa_client_ask(inquiry->client, &any, &groups, inquiry->err);

	inquiry->table->layout = groups.layout;
	for (unsigned at = 0; at < groups.count && !failure; at++) {
		if (!is_first_sight(seen, sa_table_record(&groups, at)))
			continue;
		sa_question_put_bytes(&inquiry->question, "mgid",
				      sa_table_record(&groups, at) + MEMBER_MGID, GID_SIZE);
		failure = ask_each_pair(inquiry);
	}
	g_free(groups.records);
	return failure;
}

static int ask_paths(struct inquiry *inquiry)
{
	struct sa_question *question = &inquiry->question;

	if (inquiry->node_count == 1) {
		GArray *none = inquiry->ends[1];

		inquiry->ends[1] = inquiry->ends[0];
		inquiry->ends[0] = none;
	}
	if (inquiry->node_count < 2 &&
	    !(question->components & (SA_BIT(ASKS_SLID) | SA_BIT(ASKS_SGID)))) {
		sa_question_put(question, "lid", inquiry->client->own_lid);
		/* A virtual function may share that with its host. */
		if (inquiry->client->own_guid && inquiry->client->dialect == DIALECT_INFINIBAND)
			sa_question_put_gid(question, "gid", inquiry->client,
					    inquiry->client->own_guid);
	}
	/* Some SAs want to be told how many paths a pair may have. */
	if (!(question->components & SA_BIT(ASKS_COUNT)))
		sa_question_put(question, "path_count", PATHS_MAX);
	return ask_each_pair(inquiry);
}

static int ask_multipaths(struct inquiry *inquiry)
{
	static const char *const counts[] = { "sources", "destinations" };
	struct sa_question *question = &inquiry->question;

	if (inquiry->node_count < 2 ||
	    MAX(inquiry->ends[0]->len, inquiry->ends[1]->len) > UINT8_MAX)
		return error_set(
			inquiry->err, -EDOM,
			"`query multipath` takes two lists of up to %d ports, as in: a,b c,d",
			UINT8_MAX);
	for (unsigned side = 0; side < NODES_MAX; side++) {
		const GArray *ends = inquiry->ends[side];

		sa_question_put(question, counts[side], ends->len);
		for (unsigned at = 0; at < ends->len; at++, question->size += GID_SIZE) {
			field_put(question->record + question->size, GID_PREFIX, GID_LINK_LOCAL);
			field_put(question->record + question->size, GID_GUID,
				  g_array_index(ends, struct named_port, at).guid);
		}
	}
	if (!(question->components & sa_field_mask(sa_field(question->layout, "path_count"))))
		sa_question_put(question, "path_count",
				MIN(inquiry->ends[0]->len * inquiry->ends[1]->len, PATHS_MAX));
	return ask(inquiry, NULL);
}

int query_run(const struct sa_client *client, struct directory *directory,
	      const struct query_kind *kind, char *const *filters, struct sa_table *table,
	      struct error *err)
{
	g_autoptr(GArray) first = g_array_new(false, false, sizeof(struct named_port));
	g_autoptr(GArray) second = g_array_new(false, false, sizeof(struct named_port));
	struct inquiry inquiry = { client,	   directory, kind, .ends = { first, second },
				   .table = table, .err = err };
	const struct sa_format *format = sa_format(client->dialect);
	/* opa-fm has a MultiPathRecord of its own, and asking pair by pair suits every SA there. */
	enum sa_record type =
		kind->type == SA_MULTIPATH && !sa_layout(client->dialect, SA_MULTIPATH) ?
			SA_PATH :
			kind->type;
	int failure = 0;

	*table = (struct sa_table){ 0 };
	if (!sa_question_init(&inquiry.question, client->dialect, type))
		return error_set(err, -ENOTSUP, "%s has no %s records", format->name, kind->name);
	if (kind->per_member && !client->key && !format->trusts_management_key)
		return error_set(err, -EDOM,
				 "the SA names members only to a trusted request; add --trusted");
	for (; *filters && !failure; filters++)
		failure = add_filter(&inquiry, *filters);
	if (failure)
		return failure;
	if (type == SA_MULTIPATH)
		return ask_multipaths(&inquiry);
	if (kind->per_member && format->trusts_management_key &&
	    !(inquiry.question.components &
	      sa_field_mask(sa_field(inquiry.question.layout, "mgid"))))
		return ask_group_by_group(&inquiry);
	return type == SA_PATH ? ask_paths(&inquiry) : ask_each_pair(&inquiry);
}
