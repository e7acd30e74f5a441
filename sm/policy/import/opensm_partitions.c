/*
 * OpenSM's partitions.conf: "name=pkey, flags : members ;". What OpenSM passes over is a warning
 * here. What makes it drop the whole file, and open the fabric, is an error.
 */
#include "sm/policy/import/opensm.h"

enum { THEIR_NAME_MAX = 31, THEIR_LINE_MAX = 4093 };

struct parser {
	struct draft *draft;
	struct place place;
	GPtrArray *partitions;
	GHashTable *by_name;
	struct opensm_partition **by_pkey;
	unsigned last_chosen_pkey;
	GArray *mentions;
	struct opensm_groups groups;
	bool told_of_both;

	/* The rule that is being read, between its ':' and its ';'. */
	struct opensm_partition *open;
	struct group_flags flags;
	bool full, index0;
	bool skipping; /* to the ';' of a rule whose head was at fault */
};

char *opensm_split_pair(char *text)
{
	char *value = strchr(text, '=');

	if (value)
		*value++ = '\0';
	g_strstrip(text);
	return value ? g_strstrip(value) : NULL;
}

static void partition_free(void *element)
{
	struct opensm_partition *partition = element;

	g_free(partition->name);
	g_free(partition->key);
	g_free(partition);
}

/* Among partitions of one name, OpenSM finds that whose key has the lowest low byte. */
static void remember_name(struct parser *parser, struct opensm_partition *partition)
{
	const struct opensm_partition *namesake =
		g_hash_table_lookup(parser->by_name, partition->name);

	if (namesake && GUINT16_SWAP_LE_BE(namesake->pkey) < GUINT16_SWAP_LE_BE(partition->pkey))
		return;
	g_hash_table_replace(parser->by_name, partition->name, partition);
	json_object_set(parser->draft->opensm.partitions, partition->name, partition->settings);
}

static struct opensm_partition *partition_with(struct parser *parser, unsigned pkey,
					       const char *name)
{
	if (parser->by_pkey[pkey])
		return parser->by_pkey[pkey];

	json_t *partitions = draft_object(parser->draft->policy, "partitions");
	struct opensm_partition *partition = g_new(struct opensm_partition, 1);

	*partition = (struct opensm_partition){
		.name = *name ? g_strndup(name, THEIR_NAME_MAX) : g_strdup_printf("%04x", pkey),
		.key = draft_name(partitions, pkey == PKEY_DEFAULT ? "default" : name, "partition"),
		.pkey = pkey,
		.settings = json_pack("{so}", "pkey", value_show_number(&type_pkey, pkey)),
	};
	json_object_set_new(partitions, partition->key, partition->settings);
	g_ptr_array_add(parser->partitions, partition);
	remember_name(parser, partition);
	return parser->by_pkey[pkey] = partition;
}

/* Whether the word makes a full member. */
static bool parse_standing(struct parser *parser, const char *word, bool otherwise)
{
	if (word && opensm_abbreviates(word, "full"))
		return true;
	if (word && opensm_abbreviates(word, "limited"))
		return false;
	if (!word || !opensm_abbreviates(word, "both")) {
		draft_lose(parser->draft, parser->place, false,
			   "\"%.64s\" is no membership, so as under OpenSM this is %s; write full "
			   "or limited",
			   word ?: "", otherwise ? "full" : "limited");
		return otherwise;
	}
	if (!parser->told_of_both)
		draft_lose(parser->draft, parser->place, false,
			   "\"both\" becomes full, as under an OpenSM without allow_both_pkeys");
	return parser->told_of_both = true;
}

static struct opensm_partition *choose_pkey(struct parser *parser, const char *name)
{
	while (parser->last_chosen_pkey < PKEY_DEFAULT &&
	       parser->by_pkey[++parser->last_chosen_pkey])
		continue;
	if (parser->last_chosen_pkey == PKEY_DEFAULT) {
		faults_error(parser->draft->faults, parser->place,
			     "no P_Key is left for this partition");
		return NULL;
	}
	draft_lose(
		parser->draft, parser->place, false,
		"partition \"%.64s\" has no P_Key: it gets 0x%04x, as from an OpenSM that has just "
		"started; compare that with a member's table",
		name, parser->last_chosen_pkey);
	return partition_with(parser, parser->last_chosen_pkey, name);
}

static struct opensm_partition *parse_identity(struct parser *parser, char *text)
{
	const char *id = opensm_split_pair(text), *name = text;
	uint64_t pkey = 0;

	if (!id && g_ascii_isdigit(*name)) {
		id = name;
		name = "";
	}
	if (id && !opensm_number(id, &pkey)) {
		faults_error(parser->draft->faults, parser->place,
			     "\"%.64s\" is not a P_Key, such as 0x0010", id);
		return NULL;
	}
	if (pkey > UINT16_MAX)
		draft_lose(parser->draft, parser->place, false,
			   "only the last four digits of this P_Key count, as under OpenSM");
	if (pkey & PKEY_DEFAULT)
		return partition_with(parser, pkey & PKEY_DEFAULT, name);
	return g_hash_table_lookup(parser->by_name, name) ?: choose_pkey(parser, name);
}

static void parse_head(struct parser *parser, const char *head)
{
	g_auto(GStrv) parts = g_strsplit(*head ? head : " ", ",", 0);
	bool ipoib = false;

	parser->open = parse_identity(parser, parts[0]);
	parser->skipping = !parser->open;
	parser->full = parser->index0 = false;
	parser->flags = GROUP_FLAGS_DEFAULT;
	if (!parser->open)
		return;
	for (char **part = parts + 1; *part; part++) {
		const char *value = opensm_split_pair(*part);

		if (**part && opensm_abbreviates(*part, "ipoib"))
			ipoib = true;
		else if (**part && opensm_abbreviates(*part, "defmember"))
			parser->full = parse_standing(parser, value, parser->full);
		else if (strcmp(*part, "indx0") == 0)
			parser->index0 = true;
		else
			opensm_group_flag(&parser->groups, &parser->flags, *part, value);
	}
	if (parser->flags.sl && !parser->draft->opensm.qos) {
		draft_lose(
			parser->draft, parser->place, false,
			"sl is not carried over, since OpenSM ignores it with QoS off: if it runs "
			"with QoS, give --conf a file with the line \"qos TRUE\"");
		parser->flags.sl = 0;
	}
	parser->open->sl = parser->flags.sl;
	if (ipoib)
		opensm_add_broadcast(&parser->groups, parser->open, &parser->flags);
}

static void parse_member(struct parser *parser, char *text)
{
	const char *flag = opensm_split_pair(text);
	struct suggestion suggestion = { .word = text };
	struct mention mention = { parser->open, MEMBER_ALL, .index0 = parser->index0 };

	if (opensm_abbreviates(text, "NONE"))
		return;
	mention.full = flag ? parse_standing(parser, flag, false) : parser->full;
	for (; mention.kind < MEMBER_PORT; mention.kind++) {
		const char *keyword = member_keywords[mention.kind].theirs;

		if (keyword && opensm_abbreviates(text, keyword))
			break;
		if (keyword)
			suggestion_offer(&suggestion, keyword);
	}
	if (mention.kind < MEMBER_PORT || (opensm_number(text, &mention.guid) && mention.guid))
		g_array_append_val(parser->mentions, mention);
	else
		faults_error(parser->draft->faults, parser->place,
			     "\"%.64s\" is neither a port GUID with its 0x nor a keyword%s", text,
			     suggestion_text(&suggestion,
					     "; is a \",\" or the last rule's \";\" missing?"));
}

/* Takes the next head, group or member off a line, and returns how many bytes that was. */
static size_t parse_piece(struct parser *parser, const char *text)
{
	bool group = parser->open && g_str_has_prefix(text, "mgid") &&
		     text[4 + strspn(text + 4, " \t")] == '=';
	size_t length = strcspn(text, parser->skipping || group ? ";" : parser->open ? ",;" : ":;");
	g_autofree char *piece = g_strndup(text, length);

	if (group)
		opensm_add_group(&parser->groups, parser->open, &parser->flags,
				 strchr(piece, '=') + 1);
	else if (parser->open)
		parse_member(parser, piece);
	else if (!parser->skipping && text[length] == ':')
		parse_head(parser, piece);
	else if (!parser->skipping)
		faults_error(parser->draft->faults, parser->place,
			     "a rule starts with \"name=pkey :\" on one line");
	if (text[length] == ';') {
		parser->open = NULL;
		parser->skipping = false;
	}
	return length + (text[length] != '\0');
}

static void parse_line(struct parser *parser, const struct lines *lines)
{
	if (*lines->line == ';' || strlen(lines->line) > THEIR_LINE_MAX)
		draft_lose(parser->draft, lines->place, false,
			   "OpenSM may misread a line that %s, and then ignores the whole file; "
			   "compare the policy with the hosts' P_Key tables",
			   *lines->line == ';' ? "starts with \";\"" : "is this long");
	for (const char *at = lines->line; *(at += strspn(at, " \t"));
	     at += parse_piece(parser, at))
		parser->place = (struct place){ lines->place.line,
						lines->place.column + (at - lines->line) };
}

/* With QoS on and no QoS policy, a path has the SL of its partition's last rule. */
static void add_sl_rules(struct parser *parser)
{
	json_t *rule_by_sl[SL_COUNT] = { 0 };

	for (unsigned i = 0; i < parser->partitions->len; i++) {
		const struct opensm_partition *partition = parser->partitions->pdata[i];
		json_t **rule = &rule_by_sl[partition->sl];

		if (!partition->sl)
			continue;
		if (!*rule) {
			opensm_class(parser->draft, 0, NULL);
			*rule = json_pack("{ss}", "class",
					  opensm_class(parser->draft, partition->sl, NULL));
			json_array_append_new(draft_array(parser->draft->policy, "qos.rules"),
					      *rule);
		}
		json_array_append_new(draft_array(*rule, "partitions"),
				      json_string(partition->key));
	}
}

/* Members read best above a long list of groups. */
static void move_groups_last(json_t *settings)
{
	for (const char *const *key =
		     (const char *const[]){ "ipoib", "broadcast", "multicast", NULL };
	     *key; key++) {
		json_t *value = json_incref(json_object_get(settings, *key));

		json_object_del(settings, *key);
		json_object_set_new(settings, *key, value);
	}
}

void import_opensm_partitions(struct draft *draft, const char *text)
{
	g_autoptr(GPtrArray) partitions = g_ptr_array_new_with_free_func(partition_free);
	g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) mgids = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
							    (GDestroyNotify)g_bytes_unref, NULL);
	g_autoptr(GArray) waiting = g_array_new(FALSE, FALSE, sizeof(struct group_line));
	g_autoptr(GArray) mentions = g_array_new(FALSE, FALSE, sizeof(struct mention));
	g_autofree struct opensm_partition **by_pkey = g_new0(struct opensm_partition *, PKEY_FULL);
	struct parser parser = { draft,
				 .partitions = partitions,
				 .by_name = by_name,
				 .by_pkey = by_pkey,
				 .mentions = mentions,
				 .groups = { draft, &parser.place, mgids, waiting } };
	struct mention everyone = { .partition = partition_with(&parser, PKEY_DEFAULT, "Default"),
				    .kind = MEMBER_ALL };

	g_array_append_val(mentions, everyone);
	for (struct lines lines = { .rest = text }; lines_next(&lines);)
		parse_line(&parser, &lines);
	if (parser.open)
		draft_lose(draft, parser.place, false,
			   "the last rule has no \";\": is the file whole?");
	opensm_finish_groups(&parser.groups);
	opensm_add_members(draft, &g_array_index(mentions, struct mention, 0), mentions->len);
	for (unsigned i = 0; i < partitions->len; i++)
		move_groups_last(((struct opensm_partition *)partitions->pdata[i])->settings);
	if (partitions->len > 1)
		draft_put(draft->policy, "sa.path_pkey", json_string("opensm"));
	if (!draft->opensm.qos_policy)
		add_sl_rules(&parser);
}
