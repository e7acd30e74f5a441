/* What the blocks of OpenSM's qos-policy.conf mean. A class is an SL, and a level's limits go on
 * its rules. */
#include "sm/core/json.h"
#include "sm/policy/import/opensm.h"
#include "sm/policy/pattern.h"

enum { GUID_RANGE_MAX = 4096, GUIDS_MAX = 200000 };

struct converter {
	struct draft *draft;
	struct place place;
	json_t *blocks[BLOCK_COUNT];
	/* By their names in lower case. Of two with one name, the first holds. */
	json_t *groups; /* lists of members */
	json_t *levels; /* {name, sl, limits} */
	json_t *partitions; /* the policy's, or the one that OpenSM has without a file */
	unsigned guid_count;
};

static bool fail(struct converter *c, const char *what, const char *word)
{
	return faults_error(c->draft->faults, c->place, "\"%.64s\" is not %s", word, what);
}

static void move_to(struct converter *c, const json_t *block_or_pair)
{
	c->place = (struct place){ json_integer_at(block_or_pair, "line"), 0 };
}

/* OpenSM drops the blanks in a name, unless they are within quotes. */
static void add_words(GStrvBuilder *words, const char *text, bool names)
{
	g_autoptr(GString) word = g_string_new(NULL);
	bool quoted = false;

	for (const char *at = text; at == text || at[-1]; at++) {
		if (*at == '"') {
			quoted = !quoted;
		} else if (!*at || (*at == ',' && !quoted)) {
			if (*g_strstrip(word->str))
				g_strv_builder_add(words, word->str);
			g_string_truncate(word, 0);
		} else if (quoted || !names || !g_ascii_isspace(*at)) {
			g_string_append_c(word, *at);
		}
	}
}

/* The words of every line of a block that has this key. Free them with g_strfreev(). */
static char **words_of(struct converter *c, const json_t *block, const char *key)
{
	g_autoptr(GStrvBuilder) words = g_strv_builder_new();
	const json_t *pair;
	size_t index;

	json_array_foreach(json_object_get(block, "pairs"), index, pair) {
		if (strcmp(json_text_at(pair, "key"), key) != 0)
			continue;
		move_to(c, pair);
		add_words(words, json_text_at(pair, "value"),
			  matches_any("*name partition source destination", key));
	}
	return g_strv_builder_end(words);
}

/* Its ends may come in either order, and only the bits of `mask` count. */
static bool parse_range(struct converter *c, const char *word, uint64_t mask,
			struct policy_range *range)
{
	g_auto(GStrv) ends = g_strsplit(*word ? word : " ", "-", 2);
	uint64_t first, last;

	if (!opensm_number(g_strstrip(ends[0]), &first) ||
	    !opensm_number(g_strstrip(ends[1] ?: ends[0]), &last))
		return fail(c, "a number or a range", word);
	*range = (struct policy_range){ MIN(first & mask, last & mask),
					MAX(first & mask, last & mask) };
	return true;
}

static void add_guids(struct converter *c, json_t *list, char **words)
{
	struct policy_range range;

	for (; *words && parse_range(c, *words, UINT64_MAX, &range); words++) {
		if (range.last - range.first >= GUID_RANGE_MAX || c->guid_count > GUIDS_MAX) {
			draft_lose(c->draft, c->place, true,
				   "the GUID range %.64s is too wide to carry over: list its ports",
				   *words);
			continue;
		}
		for (uint64_t offset = 0; offset <= range.last - range.first;
		     offset++, c->guid_count++)
			if (range.first + offset)
				json_array_append_new(
					list, value_show_number(&type_guid, range.first + offset));
	}
}

static int by_first(const void *a, const void *b)
{
	const struct policy_range *left = a, *right = b;

	return (left->first > right->first) - (left->first < right->first);
}

/* In rising order, which is how OpenSM tries a level's keys. `base` makes services of TCP ports. */
static void add_ranges(struct converter *c, json_t *rule, const char *key, char **words,
		       uint64_t base)
{
	g_autoptr(GArray) ranges = g_array_new(FALSE, FALSE, sizeof(struct policy_range));
	uint64_t mask = g_str_has_suffix(key, "pkeys") ? PKEY_DEFAULT : UINT64_MAX;
	struct policy_range range = { 0 };

	for (; *words && parse_range(c, *words, mask, &range); words++) {
		if (base && range.last > UINT16_MAX)
			fail(c, "a port number", *words);
		range = (struct policy_range){ range.first + base, range.last + base };
		g_array_append_val(ranges, range);
	}
	g_array_sort(ranges, by_first);
	for (unsigned i = 0; i < ranges->len; i++)
		json_array_append_new(
			draft_array(rule, key),
			type_range.show(&g_array_index(ranges, struct policy_range, i)));
}

static bool in_range(const json_t *partition, struct policy_range range)
{
	uint64_t pkey = 0;

	value_parse_number(json_text_at(partition, "pkey"), &pkey);
	return pkey >= range.first && pkey <= range.last;
}

static void add_partition(json_t *members, const json_t *partition)
{
	if (json_array_size(members) < GUIDS_MAX) {
		json_array_extend(members, json_object_get(partition, "full"));
		json_array_extend(members, json_object_get(partition, "limited"));
	}
}

static bool lacks_partitions(struct converter *c, const char *word)
{
	if (c->draft->request->sources[SOURCE_PARTITIONS].text)
		return false;
	draft_lose(c->draft, c->place, true,
		   "partition %.64s is not known: give its file with --partitions", word);
	return true;
}

static void add_partition_members(struct converter *c, json_t *members, char **words, bool by_name)
{
	for (; *words; words++) {
		json_t *found = json_object_get(c->draft->opensm.partitions, by_name ? *words : "");
		struct policy_range range = { 0 };
		const char *name;
		json_t *partition;

		if (!by_name && !parse_range(c, *words, PKEY_DEFAULT, &range))
			return;
		add_partition(members, found);
		json_object_foreach(by_name ? NULL : c->partitions, name, partition)
			if (in_range(partition, range))
				add_partition(members, found = partition);
		if (!found && !lacks_partitions(c, *words))
			draft_lose(c->draft, c->place, false,
				   "there is no partition %.64s, so it adds no port to this group",
				   *words);
	}
}

static void add_node_types(struct converter *c, json_t *members, char **words)
{
	static const char *const names[][2] = {
		{ "ALL", "all" },	 { "CA", "hosts" },	 { "SWITCH", "switches" },
		{ "ROUTER", "routers" }, { "SELF", "managers" },
	};

	for (; *words; words++) {
		size_t i = 0;

		while (i < G_N_ELEMENTS(names) && g_ascii_strcasecmp(*words, names[i][0]) != 0)
			i++;
		if (i < G_N_ELEMENTS(names))
			json_array_append_new(members, json_string(names[i][1]));
		else
			fail(c, "CA, SWITCH, ROUTER, SELF or ALL", *words);
	}
}

/* A pattern has no escapes, and only in a loose one does "?" stand for any byte. */
static json_t *pattern_for(char *description)
{
	if (strpbrk(description, "[]*?"))
		return json_string(g_strdelimit(description, "[]*=", '?'));
	return json_sprintf("%c%s", PATTERN_STRICT, description);
}

static void add_port_names(struct converter *c, json_t *group, char **words)
{
	for (; *words; words++) {
		char *port = strrchr(*words, '/');

		if (!port || port == *words || g_ascii_toupper(port[1]) != 'P') {
			fail(c, "a port's name, such as \"node1 HCA-1/P1\"", *words);
			continue;
		}
		*port = '\0';
		draft_lose(c->draft, c->place, false,
			   "this stands for every port of the node \"%.64s\"%s", *words,
			   strchr(*words, ' ') ?
				   "" :
				   "; as under OpenSM, blanks count only within quotes");
		json_array_append_new(draft_array(group, "descriptions"), pattern_for(*words));
	}
}

#define WORDS(name, key) g_auto(GStrv)(name) = words_of(c, block, key)

/* The block's one name, or NULL. Free it with g_free(). */
static char *name_of(struct converter *c, const json_t *block, const char *key)
{
	move_to(c, block);
	WORDS(words, key);

	if (words[0])
		return g_strjoinv(",", words);
	faults_error(c->draft->faults, c->place, "this block needs a line \"%s: ...\"", key);
	return NULL;
}

static void convert_group(struct converter *c, const json_t *block)
{
	g_autofree char *their_name = name_of(c, block, "name");
	json_auto_t *members = json_array(), *group = json_object(), *guid_list = json_array();

	WORDS(guids, "port-guid");
	add_guids(c, guid_list, guids);
	if (json_array_size(guid_list))
		json_object_set(group, "port_guids", guid_list);
	WORDS(port_names, "port-name");
	add_port_names(c, group, port_names);
	WORDS(partitions, "partition");
	add_partition_members(c, members, partitions, true);
	WORDS(pkeys, "pkey");
	add_partition_members(c, members, pkeys, false);
	WORDS(types, "node-type");
	add_node_types(c, members, types);
	if (!their_name)
		return;
	if (json_object_size(group)) {
		json_t *groups = draft_object(c->draft->policy, "groups");
		g_autofree char *name = draft_name(groups, their_name, "group");

		json_object_set(groups, name, group);
		json_array_append_new(members, json_string(name));
	}

	g_autofree char *key = g_ascii_strdown(their_name, -1);

	if (!json_object_get(c->groups, key))
		json_object_set(c->groups, key, members);
}

const char *opensm_class(struct draft *draft, unsigned sl, const char *wish)
{
	json_t *classes = draft_object(draft->policy, "qos.classes"), *class;
	const char *known;

	json_object_foreach(classes, known, class)
		if (json_integer_at(class, "sl") == sl)
			return known;

	g_autofree char *plain = g_strdup_printf("sl%u", sl);
	g_autofree char *name =
		draft_name(classes, json_object_size(classes) ? wish ?: plain : "default", "class");

	json_object_set_new(classes, name, json_pack("{si}", "sl", sl));
	return json_object_iter_key(json_object_iter_at(classes, name));
}

static bool parse_code(struct converter *c, const char *word, uint64_t max, uint64_t *code)
{
	return word &&
	       ((opensm_number(word, code) && *code <= max) || fail(c, "a valid code", word));
}

static void add_level(struct converter *c, const char *name, unsigned sl, json_t *limits)
{
	g_autofree char *key = g_ascii_strdown(name, -1);

	if (!json_object_get(c->levels, key))
		json_object_set_new(
			c->levels, key,
			json_pack("{ss si sO}", "name", name, "sl", sl, "limits", limits));
}

/* OpenSM reads path-bits, and does nothing with them. */
static void convert_level(struct converter *c, const json_t *block)
{
	g_autofree char *name = name_of(c, block, "name"), *sl = name_of(c, block, "sl");
	const struct section *section = draft_section("qos.rules");
	json_auto_t *limits = json_object();
	uint64_t code;

	WORDS(pkeys, "pkey");
	add_ranges(c, limits, "use_pkeys", pkeys, 0);
	WORDS(mtu, "mtu-limit");
	if (parse_code(c, mtu[0], 5, &code) && !draft_number(limits, section, "max_mtu", code))
		fail(c, "an MTU's code", mtu[0]);
	WORDS(rate, "rate-limit");
	if (parse_code(c, rate[0], 63, &code) &&
	    !draft_number(limits, section, "max_rate", rate_code_mbps(code)))
		fail(c, "a rate's code", rate[0]);
	WORDS(life, "packet-life");
	if (parse_code(c, life[0], UINT64_MAX, &code) &&
	    (code > 31 || !draft_number(limits, section, "timeout", code)))
		draft_lose(c->draft, c->place, false,
			   "this packet-life is out of maism's range, so subnet.timeout holds");
	move_to(c, block);
	if (name && parse_code(c, sl, SL_COUNT - 1, &code))
		add_level(c, name, code, limits);
}

static const json_t *find_named(const json_t *map, const char *name)
{
	g_autofree char *key = g_ascii_strdown(name, -1);

	return json_object_get(map, key);
}

static void add_rule(struct converter *c, json_t *conditions, unsigned sl, const json_t *level)
{
	json_t *rule =
		json_pack("{ss}", "class",
			  opensm_class(c->draft, sl, level ? json_text_at(level, "name") : NULL));

	json_object_update(rule, conditions);
	json_object_update(rule, json_object_get(level, "limits"));
	json_array_append_new(draft_array(c->draft->policy, "qos.rules"), rule);
}

/* False if the rule can match no port. */
static bool add_ends(struct converter *c, json_t *rule, const char *key, char **names)
{
	for (char **name = names; *name; name++) {
		const json_t *members = find_named(c->groups, *name);

		if (!members)
			fail(c, "the name of a port-group", *name);
		else if (json_array_size(json_object_get(rule, key)) < GUIDS_MAX)
			json_array_extend(draft_array(rule, key), (json_t *)members);
	}
	return !*names || json_array_size(json_object_get(rule, key));
}

static void convert_rule(struct converter *c, const json_t *block)
{
	g_autofree char *name = name_of(c, block, "qos-level-name");
	const json_t *level = name ? find_named(c->levels, name) : NULL;
	json_auto_t *rule = json_object();

	if (name && !level)
		fail(c, "the name of a qos-level", name);
	WORDS(pkeys, "pkey");
	add_ranges(c, rule, "asked_pkeys", pkeys, 0);
	WORDS(services, "service-id");
	add_ranges(c, rule, "service_ids", services, 0);
	WORDS(classes, "qos-class");
	add_ranges(c, rule, "qos_classes", classes, 0);
	WORDS(sources, "source");
	WORDS(destinations, "destination");
	if (!add_ends(c, rule, "from", sources) || !add_ends(c, rule, "to", destinations))
		draft_lose(c->draft, c->place, false,
			   "this rule is left out, since its group is empty");
	else if (level)
		add_rule(c, rule, json_integer_at(level, "sl"), level);
}

static const struct {
	const char *protocols, *option, *key;
	const char *fallback; /* for a line with no option */
	uint64_t base;
} ulps[] = {
	{ "sdp", "port-num", "service_ids", "0-0xffff", 0x10000 },
	{ "rds", "port-num", "service_ids", "0x48ca", 0x1060000 },
	{ "iser", "port-num", "service_ids", "3260", 0x1060000 },
	{ "ipoib", "pkey", "asked_pkeys", "0x7fff", 0 },
	{ "any", "pkey", "asked_pkeys", NULL, 0 },
	{ "any", "service-id", "service_ids", NULL, 0 },
	{ "any srp", "target-port-guid", "to", NULL, 0 },
	{ "any", "source-port-guid", "from", NULL, 0 },
	{ "any", "source-target-port-guid", "from", NULL, 0 },
};

/* False only if the partition is sure to have fewer than two full members. */
static bool may_carry_ipoib(const json_t *partition, bool has_manager)
{
	const json_t *full = json_object_get(partition, "full");
	const char *first = json_string_value(json_array_get(full, 0)) ?: "managers";

	if (json_array_size(full) > 1)
		return true;
	return strcmp(first, "managers") != 0 && (has_manager || value_is_name(first));
}

static void check_ipoib(struct converter *c, char **words)
{
	struct policy_range range = { 0 };

	for (; *words && parse_range(c, *words, PKEY_DEFAULT, &range); words++) {
		unsigned usable = 0;
		const char *name;
		json_t *partition;

		json_object_foreach(c->partitions, name, partition)
			usable += in_range(partition, range) &&
				  may_carry_ipoib(partition, strcmp(name, "default") == 0);
		if (usable <= range.last - range.first && !lacks_partitions(c, *words))
			faults_error(
				c->draft->faults, c->place,
				"OpenSM rejects this file, since %.64s is not a partition with "
				"two full members; remove the line",
				*words);
	}
}

/* Fills in a rule from "protocol[, option value, ...]". False if it is to be left out. */
static bool match_ulp(struct converter *c, const char *text, json_t *rule)
{
	g_auto(GStrv) halves = g_strsplit(*text ? text : " ", ",", 2);
	g_autofree char *protocol = g_ascii_strdown(g_strstrip(halves[0]), -1);
	const char *option = halves[1] ? g_strstrip(halves[1]) : NULL;

	for (size_t i = 0; i < G_N_ELEMENTS(ulps); i++) {
		if (!matches_any(ulps[i].protocols, protocol) ||
		    !(option ? g_str_has_prefix(option, ulps[i].option) : ulps[i].fallback != NULL))
			continue;
		g_auto(GStrv) words = g_strsplit(
			option ? option + strlen(ulps[i].option) : ulps[i].fallback, ",", 0);

		if (g_str_has_suffix(ulps[i].option, "guid"))
			add_guids(c, draft_array(rule, ulps[i].key), words);
		else
			add_ranges(c, rule, ulps[i].key, words, ulps[i].base);
		/* Both ends must be listed, whatever OpenSM's manual says. */
		if (g_str_has_prefix(ulps[i].option, "source-target"))
			json_object_set(rule, "to", json_object_get(rule, "from"));
		if (strcmp(protocol, "ipoib") == 0 && json_object_size(rule))
			check_ipoib(c, words);
		return words[0] ? json_array_size(json_object_get(rule, ulps[i].key)) :
				  fail(c, "a whole rule", text);
	}
	return fail(c, "a rule of qos-ulps", text);
}

/* Converts either the lines for "default", of which the last holds, or the others. */
static void convert_ulps(struct converter *c, const json_t *block, json_t *fallback)
{
	const json_t *pair;
	size_t index;
	uint64_t sl;

	json_array_foreach(json_object_get(block, "pairs"), index, pair) {
		const char *key = json_text_at(pair, "key");
		json_auto_t *rule = json_object();

		move_to(c, pair);
		if ((g_ascii_strcasecmp(key, "default") == 0) != (fallback != NULL) ||
		    !parse_code(c, json_text_at(pair, "value"), SL_COUNT - 1, &sl))
			continue;
		if (fallback)
			json_object_set_new(fallback, "sl", json_integer(sl));
		else if (match_ulp(c, key, rule))
			add_rule(c, rule, sl, NULL);
	}
}

/* No level reaches a multicast group, so the broadcast group needs an SL of its own. */
static void keep_broadcast_sl(struct converter *c)
{
	const json_t *qos = json_object_get(c->draft->policy, "qos"), *rule;
	bool moved =
		json_integer_at(json_object_get(json_object_get(qos, "classes"), "default"), "sl");
	size_t index;

	json_array_foreach(json_object_get(qos, "rules"), index, rule)
		moved |= !json_object_get(rule, "asked_pkeys") && !json_object_get(rule, "from") &&
			 !json_object_get(rule, "to") && !json_object_get(rule, "service_ids") &&
			 !json_object_get(rule, "qos_classes") &&
			 strcmp(json_text_at(rule, "class"), "default") != 0;
	if (moved)
		json_object_set(c->draft->policy, "partitions", c->partitions);
}

static void convert_blocks(struct converter *c)
{
	json_auto_t *from_ulps = json_object(), *always = json_object();
	const json_t *block, *fallback;
	size_t index;

	json_array_foreach(c->blocks[BLOCK_GROUP], index, block)
		convert_group(c, block);
	json_array_foreach(c->blocks[BLOCK_LEVEL], index, block)
		convert_level(c, block);
	json_array_foreach(c->blocks[BLOCK_ULPS], index, block)
		convert_ulps(c, block, from_ulps);
	fallback = find_named(c->levels, "default") ?: from_ulps;
	if (!json_object_size(fallback))
		faults_error(
			c->draft->faults, (struct place){ 0 },
			"no qos-level is named DEFAULT, and qos-ulps has no default, so OpenSM "
			"runs without this file; add that level, or leave --qos-policy out and "
			"say \"qos TRUE\" in opensm.conf");
	opensm_class(c->draft, json_integer_at(fallback, "sl"), NULL);
	json_array_foreach(c->blocks[BLOCK_RULE], index, block)
		convert_rule(c, block);
	json_array_foreach(c->blocks[BLOCK_ULPS], index, block)
		convert_ulps(c, block, NULL);
	if (json_object_size(json_object_get(fallback, "limits")))
		add_rule(c, always, json_integer_at(fallback, "sl"), fallback);
	keep_broadcast_sl(c);
}

/* The partitions of the draft, or else the one that OpenSM has without a file. */
static json_t *hold_partitions(struct draft *draft)
{
	if (json_object_get(draft->policy, "partitions"))
		return json_incref(json_object_get(draft->policy, "partitions"));

	json_t *open = json_pack("{ss s[s] sb s{si}}", "pkey", "0x7fff", "full", "all", "ipoib",
				 true, "broadcast", "sl", 0);

	json_object_set(draft->opensm.partitions, "Default", open);
	return json_pack("{so}", "default", open);
}

void import_opensm_qos_policy(struct draft *draft, const char *text)
{
	json_auto_t *groups = json_object(), *levels = json_object();
	json_auto_t *partitions = hold_partitions(draft);
	struct converter c = { draft, .groups = groups, .levels = levels,
			       .partitions = partitions };

	for (int kind = 0; kind < BLOCK_COUNT; kind++)
		c.blocks[kind] = json_array();
	if (opensm_read_blocks(draft, text, c.blocks))
		convert_blocks(&c);
	for (int kind = 0; kind < BLOCK_COUNT; kind++)
		json_decref(c.blocks[kind]);
}
