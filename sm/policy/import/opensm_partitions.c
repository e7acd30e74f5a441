/*
 * OpenSM's partitions.conf: "name=pkey, flags : members ;". There the last mention of a port wins,
 * and here the most specific one does, so a mention that a later one overrides is dropped.
 */
#include <arpa/inet.h>

#include "sm/policy/file/validate.h"
#include "sm/policy/import/draft.h"

enum standing { OUTSIDE, LIMITED, FULL };

struct partition {
	char *name;
	unsigned pkey;
	enum standing by_kind[MEMBER_PORT];
	json_t *ports; /* GUID to standing, in order */
	json_t *settings;
};

struct parser {
	struct draft *draft;
	struct place place;
	GPtrArray *partitions;
	GHashTable *by_name;
	struct partition **by_pkey;
	unsigned last_chosen_pkey;
	struct partition *open; /* between its ':' and its ';' */
	enum standing default_standing;
	bool skipping; /* to the ';' of a rule whose head was at fault */
};

static const struct {
	const char *theirs, *ours;
} keywords[MEMBER_PORT] = {
	[MEMBER_ALL] = { "ALL", "all" },
	[MEMBER_HOSTS] = { "ALL_CAS", "hosts" },
	[MEMBER_SWITCHES] = { "ALL_SWITCHES", "switches" },
	[MEMBER_ROUTERS] = { "ALL_ROUTERS", "routers" },
	[MEMBER_MANAGERS] = { "SELF", "managers" },
};

static const struct {
	const char *theirs, *ours;
} group_flags[] = {
	{ "mtu", "mtu" },
	{ "rate", "rate" },
	{ "sl", "sl" },
	{ "scope", "scope" },
	{ "Q_Key", "qkey" },
	{ "TClass", "traffic_class" },
	{ "FlowLabel", "flow_label" },
};

/* OpenSM takes the start of a word for the whole. */
static bool abbreviates(const char *word, const char *whole)
{
	return *word && g_str_has_prefix(whole, word);
}

/* Cuts "name = value" in two, and returns the value or NULL. */
static char *split_pair(char *text)
{
	char *value = strchr(text, '=');

	if (value)
		*value++ = '\0';
	g_strstrip(text);
	return value ? g_strstrip(value) : NULL;
}

static void partition_free(void *element)
{
	struct partition *partition = element;

	g_free(partition->name);
	json_decref(partition->ports);
	json_decref(partition->settings);
	g_free(partition);
}

static struct partition *partition_with(struct parser *parser, unsigned pkey, const char *name)
{
	if (parser->by_pkey[pkey])
		return parser->by_pkey[pkey];

	struct partition *partition = g_new(struct partition, 1);

	*partition =
		(struct partition){ g_strdup(name), pkey, { 0 }, json_object(), json_object() };
	g_ptr_array_add(parser->partitions, partition);
	if (*name && !g_hash_table_contains(parser->by_name, name))
		g_hash_table_insert(parser->by_name, partition->name, partition);
	return parser->by_pkey[pkey] = partition;
}

static bool parse_standing(struct parser *parser, const char *word, enum standing *standing)
{
	*standing = abbreviates(word, "full") || abbreviates(word, "both") ? FULL : LIMITED;
	if (abbreviates(word, "both"))
		draft_lose(parser->draft, parser->place, false,
			   "\"both\" becomes full, since a port holds each key once");
	return *standing == FULL || abbreviates(word, "limited") ||
	       faults_error(
		       parser->draft->faults, parser->place,
		       "\"%.64s\" is no membership, and OpenSM may not read it as you mean; write "
		       "full or limited",
		       word);
}

static bool set_group_flag(struct parser *parser, json_t *group, const char *key, uint64_t number)
{
	const struct draft *draft = parser->draft;

	if (strcmp(key, "rate") == 0)
		number = number <= UINT8_MAX ? rate_code_mbps(number) : 0;
	if (strcmp(key, "qkey") == 0 && !number)
		return true;
	if (strcmp(key, "mtu") == 0 && number > 5)
		return false;
	if (strcmp(key, "sl") == 0 && number && !draft->qos &&
	    draft->request->sources[SOURCE_CONF].text) {
		draft_lose(parser->draft, parser->place, false,
			   "sl is not carried over, since OpenSM ignores it with QoS off");
		return true;
	}
	if (strcmp(key, "scope") == 0 && json_object_get(group, key))
		draft_lose(parser->draft, parser->place, false,
			   "only a group's last scope is carried over");
	return draft_number(group, draft_section("partitions.broadcast"), key, number);
}

static void parse_group_flag(struct parser *parser, json_t *group, const char *name,
			     const char *value)
{
	struct suggestion suggestion = { .word = name };
	uint64_t number;

	for (size_t i = 0; i < G_N_ELEMENTS(group_flags); i++) {
		suggestion_offer(&suggestion, group_flags[i].theirs);
		if (!abbreviates(name, group_flags[i].theirs))
			continue;
		if (!value || !value_parse_number(value, &number) ||
		    !set_group_flag(parser, group, group_flags[i].ours, number))
			faults_error(parser->draft->faults, parser->place,
				     "%s needs a valid code, as in mtu=4, rate=3 or sl=0",
				     group_flags[i].theirs);
		return;
	}
	suggestion_offer(&suggestion, "ipoib");
	suggestion_offer(&suggestion, "indx0");
	suggestion_offer(&suggestion, "defmember");
	faults_error(parser->draft->faults, parser->place, "unknown flag \"%.64s\"%s", name,
		     suggestion_text(&suggestion, ""));
}

static struct partition *parse_identity(struct parser *parser, char *text)
{
	const char *id = split_pair(text), *name = text;
	uint64_t pkey;

	if (!id && g_ascii_isdigit(*name)) {
		id = name;
		name = "";
	}
	if (id && (!type_pkey.parse(id, &pkey) || (id[0] == '0' && g_ascii_isdigit(id[1])))) {
		faults_error(parser->draft->faults, parser->place,
			     "\"%.64s\" is not a P_Key, such as 0x0010", id);
		return NULL;
	}
	if (id)
		return partition_with(parser, pkey, name);
	if (g_hash_table_contains(parser->by_name, name))
		return g_hash_table_lookup(parser->by_name, name);
	while (parser->last_chosen_pkey < PKEY_DEFAULT &&
	       parser->by_pkey[++parser->last_chosen_pkey])
		continue;
	draft_lose(
		parser->draft, parser->place, false,
		"partition \"%.64s\" has no P_Key: it gets 0x%04x, as from an OpenSM that has just "
		"started; compare that with a member's table",
		name, parser->last_chosen_pkey);
	if (parser->last_chosen_pkey < PKEY_DEFAULT)
		return partition_with(parser, parser->last_chosen_pkey, name);
	faults_error(parser->draft->faults, parser->place, "no P_Key is left for this partition");
	return NULL;
}

static void parse_head(struct parser *parser, const char *head)
{
	g_auto(GStrv) parts = g_strsplit(*head ? head : " ", ",", 0);
	json_auto_t *broadcast = json_object();
	bool ipoib = false;

	parser->open = parse_identity(parser, parts[0]);
	parser->skipping = !parser->open;
	parser->default_standing = LIMITED;
	if (!parser->open)
		return;
	for (char **part = parts + 1; *part; part++) {
		const char *value = split_pair(*part);

		if (abbreviates(*part, "ipoib"))
			ipoib = true;
		else if (abbreviates(*part, "indx0"))
			json_object_set(parser->open->settings, "index0", json_true());
		else if (abbreviates(*part, "defmember"))
			parse_standing(parser, value ?: "", &parser->default_standing);
		else if (**part)
			parse_group_flag(parser, broadcast, *part, value);
	}
	if (!ipoib || json_object_get(parser->open->settings, "ipoib"))
		return;
	json_object_set(parser->open->settings, "ipoib", json_true());
	if (json_object_size(broadcast))
		json_object_set(parser->open->settings, "broadcast", broadcast);
}

/* `text` runs from after "mgid=" to the end of its line. */
static void parse_group(struct parser *parser, const char *text)
{
	g_auto(GStrv) parts = g_strsplit(*text ? text : " ", ",", 0);
	const json_t *broadcast = json_object_get(parser->open->settings, "broadcast");
	json_auto_t *group = json_pack("{sn}", "mgid");
	uint8_t mgid[16];

	if (!type_mgid.read(g_strstrip(parts[0]), parser->place, NULL, mgid)) {
		faults_error(parser->draft->faults, parser->place, "\"%.64s\" is not %s", parts[0],
			     type_mgid.expected);
		return;
	}
	/* Only here would a group that is not IP's follow the broadcast group. */
	if (!mgid_is_ip(mgid) && json_object_get(broadcast, "mtu"))
		json_object_set_new(group, "mtu", json_integer(2048));
	if (!mgid_is_ip(mgid) && json_object_get(broadcast, "rate"))
		json_object_set_new(group, "rate", json_string("10G"));
	for (char **part = parts + 1; *part; part++) {
		const char *value = split_pair(*part);

		if (**part)
			parse_group_flag(parser, group, *part, value);
	}
	mgid[1] = (mgid[1] & 0xf0) | (json_integer_value(json_object_get(group, "scope")) ?: 2);
	json_object_del(group, "scope");
	json_object_set_new(group, "mgid", type_mgid.show(mgid));
	json_array_append(draft_array(parser->open->settings, "multicast"), group);
}

static void mention_kind(struct parser *parser, enum member_kind kind, enum standing standing)
{
	struct partition *partition = parser->open;
	const char *guid;
	json_t *earlier;

	partition->by_kind[kind] = standing;
	if (kind == MEMBER_ALL)
		for (unsigned type = NODE_ADAPTER; type <= NODE_ROUTER; type++)
			partition->by_kind[type] = standing;
	if (kind != MEMBER_ALL && kind != MEMBER_HOSTS)
		return;
	json_object_foreach(kind == MEMBER_HOSTS ? partition->ports : NULL, guid, earlier)
		if (json_integer_value(earlier) != standing)
			draft_lose(
				parser->draft, parser->place, false,
				"%s is taken for a host, so ALL_CAS overrides its earlier mention",
				guid);
	json_object_clear(partition->ports);
	partition->by_kind[MEMBER_MANAGERS] = OUTSIDE;
}

static void parse_member(struct parser *parser, char *text)
{
	const char *flag = split_pair(text);
	struct suggestion suggestion = { .word = text };
	enum standing standing = parser->default_standing;
	uint64_t guid;

	if (!*text || strcmp(text, "NONE") == 0)
		return;
	for (unsigned kind = 0; kind < MEMBER_PORT; kind++) {
		if (!keywords[kind].theirs)
			continue;
		suggestion_offer(&suggestion, keywords[kind].theirs);
		if (!abbreviates(text, keywords[kind].theirs))
			continue;
		if (!flag || parse_standing(parser, flag, &standing))
			mention_kind(parser, kind, standing);
		return;
	}
	/* To OpenSM, bare digits are decimal. */
	if (!(*text != '0' && value_parse_number(text, &guid)) && !type_guid.parse(text, &guid))
		faults_error(parser->draft->faults, parser->place,
			     "\"%.64s\" is neither a port GUID nor a keyword%s", text,
			     suggestion_text(&suggestion,
					     "; is a \",\" or the last rule's \";\" missing?"));
	else if (!flag || parse_standing(parser, flag, &standing))
		json_object_set_new(parser->open->ports, value_format(&type_guid, guid).text,
				    json_integer(standing));
}

/* Takes the next head, group or member off a line, and returns how many bytes that was. */
static size_t parse_piece(struct parser *parser, const char *text)
{
	bool group = parser->open && g_str_has_prefix(text, "mgid") &&
		     text[4 + strspn(text + 4, " \t")] == '=';
	size_t length = strcspn(text, parser->skipping || group ? ";" : parser->open ? ",;" : ":;");
	g_autofree char *piece = g_strndup(text, length);

	if (group)
		parse_group(parser, strchr(piece, '=') + 1);
	else if (parser->open)
		parse_member(parser, piece);
	else if (!parser->skipping && text[length] == ':')
		parse_head(parser, piece);
	else if (!parser->skipping && length)
		faults_error(parser->draft->faults, parser->place,
			     "a rule starts with \"name=pkey :\" on one line");
	if (text[length] == ';') {
		parser->open = NULL;
		parser->skipping = false;
	}
	return length + (text[length] != '\0');
}

static void add_member(json_t *settings, enum standing standing, const char *member)
{
	if (standing != OUTSIDE)
		json_array_append_new(draft_array(settings, standing == FULL ? "full" : "limited"),
				      json_string(member));
}

static void add_partition(json_t *partitions, const struct partition *partition)
{
	json_t *settings =
		json_pack("{so}", "pkey", value_show_number(&type_pkey, partition->pkey));
	g_autofree char *name = draft_name(
		partitions, partition->pkey == PKEY_DEFAULT ? "default" : partition->name,
		"partition");
	enum standing all = partition->by_kind[MEMBER_ALL];
	const char *guid;
	json_t *standing;

	add_member(settings, all, keywords[MEMBER_ALL].ours);
	for (unsigned kind = MEMBER_HOSTS; kind < MEMBER_PORT; kind++)
		if (partition->by_kind[kind] !=
		    (kind == MEMBER_MANAGERS ? partition->by_kind[MEMBER_HOSTS] : all))
			add_member(settings, partition->by_kind[kind], keywords[kind].ours);
	json_object_foreach(partition->ports, guid, standing)
		add_member(settings, json_integer_value(standing), guid);
	json_object_update(settings, partition->settings);
	json_object_set_new(partitions, name, settings);
}

void import_opensm_partitions(struct draft *draft, const char *text)
{
	g_autoptr(GPtrArray) partitions = g_ptr_array_new_with_free_func(partition_free);
	g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
	g_autofree struct partition **by_pkey = g_new0(struct partition *, PKEY_FULL);
	struct parser parser = { draft, .partitions = partitions, .by_name = by_name,
				 .by_pkey = by_pkey };

	parser.open = partition_with(&parser, PKEY_DEFAULT, "Default");
	mention_kind(&parser, MEMBER_ALL, LIMITED);
	parser.open = NULL;
	for (struct lines lines = { .rest = text }; lines_next(&lines);) {
		for (const char *at = lines.line; *(at += strspn(at, " \t"));
		     at += parse_piece(&parser, at))
			parser.place = (struct place){ lines.place.line,
						       lines.place.column + (at - lines.line) };
	}
	if (parser.open)
		draft_lose(draft, parser.place, false,
			   "the last rule has no \";\": is the file whole?");
	for (unsigned i = 0; i < partitions->len; i++)
		add_partition(draft_object(draft->policy, "partitions"), partitions->pdata[i]);
}
