/*
 * OpenSM's qos-policy.conf: blocks from "word" to "end-word", which hold "key: value" lines. It is
 * read into JSON first, since a rule may name a group or a level that comes later.
 */
#include <inttypes.h>

#include "sm/core/json.h"
#include "sm/policy/import/draft.h"

enum { GUID_RANGE_MAX = 4096, GUIDS_MAX = 200000, BLOCKS_MAX = 1024 };
enum block_kind { BLOCK_GROUP, BLOCK_LEVEL, BLOCK_RULE, BLOCK_ULPS, BLOCK_SETUP, BLOCK_COUNT };

static const struct {
	const char *word, *keys;
} block_kinds[BLOCK_COUNT] = {
	[BLOCK_GROUP] = { "port-group", "name use port-guid port-name partition pkey node-type" },
	[BLOCK_LEVEL] = { "qos-level",
			  "name use sl mtu-limit rate-limit pkey packet-life path-bits" },
	[BLOCK_RULE] = { "qos-match-rule",
			 "use qos-class source destination service-id pkey qos-level-name" },
	[BLOCK_ULPS] = { "qos-ulps", "*" },
	[BLOCK_SETUP] = { "qos-setup", "*" },
};

struct converter {
	struct draft *draft;
	struct place place;
	json_t *blocks[BLOCK_COUNT]; /* each an array of {line, pairs: [{line, key, value}]} */
	json_t *groups; /* their name to a list of members */
	json_t *levels; /* their name to a class's name */
	char *class_by_sl[SL_COUNT];
	unsigned guid_count;
};

static bool fail(struct converter *c, const char *what, const char *word)
{
	return faults_error(c->draft->faults, c->place, "\"%.64s\" is not %s", word, what);
}

static void read_line(struct converter *c, const char *line, int *open)
{
	const char *colon = strchr(line, ':');

	if (*open < 0) {
		for (int kind = 0; kind < BLOCK_COUNT; kind++)
			if (g_ascii_strcasecmp(line, block_kinds[kind].word) == 0)
				*open = kind;
		g_autofree char *lower = g_ascii_strdown(line, -1);

		if (*open >= 0)
			json_array_append_new(c->blocks[*open], json_pack("{si s[]}", "line",
									  c->place.line, "pairs"));
		else if (!matches_any("*port-groups *qos-levels *qos-match-rules", lower))
			fail(c, "the start of a section or block of qos-policy.conf", line);
		return;
	}
	if (g_ascii_strncasecmp(line, "end-", 4) == 0 &&
	    g_ascii_strcasecmp(line + 4, block_kinds[*open].word) == 0) {
		*open = -1;
		return;
	}
	if (*open == BLOCK_SETUP)
		return;

	g_autofree char *key = g_strchomp(g_ascii_strdown(line, colon ? colon - line : 0));
	json_t *block = json_array_get(c->blocks[*open], json_array_size(c->blocks[*open]) - 1);

	if (!colon || !matches_any(block_kinds[*open].keys, key))
		faults_error(c->draft->faults, c->place,
			     "\"%.64s\" is not a \"key: value\" line of a %s; is its \"end-%s\" "
			     "missing?",
			     line, block_kinds[*open].word, block_kinds[*open].word);
	else
		json_array_append_new(json_object_get(block, "pairs"),
				      json_pack("{si ss ss}", "line", c->place.line, "key", key,
						"value", colon + 1 + strspn(colon + 1, " \t")));
}

static void move_to(struct converter *c, const json_t *block_or_pair)
{
	c->place = (struct place){ json_integer_at(block_or_pair, "line"), 0 };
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
		g_auto(GStrv) parts = g_strsplit(json_text_at(pair, "value"), ",", 0);

		move_to(c, pair);
		for (char **part = parts; *part; part++)
			if (*g_strstrip(g_strdelimit(*part, "\"", ' ')))
				g_strv_builder_add(words, *part);
	}
	return g_strv_builder_end(words);
}

static bool parse_range(struct converter *c, const char *word, struct policy_range *range)
{
	g_auto(GStrv) pieces = g_strsplit_set(word, " \t", 0);
	g_autofree char *tight = g_strjoinv("", pieces);

	return type_range.read(tight, c->place, NULL, range) || fail(c, type_range.expected, word);
}

static void add_guids(struct converter *c, json_t *list, char **words)
{
	struct policy_range range;

	for (; *words && parse_range(c, *words, &range); words++) {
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

static void add_ranges(struct converter *c, json_t *rule, const char *key, char **words,
		       uint64_t offset)
{
	struct policy_range range;

	for (; *words && parse_range(c, *words, &range); words++) {
		range = (struct policy_range){ range.first + offset, range.last + offset };
		if (strcmp(key, "pkeys") == 0 && range.first >= PKEY_FULL)
			range = (struct policy_range){ range.first - PKEY_FULL,
						       range.last - PKEY_FULL };
		if (strcmp(key, "pkeys") == 0)
			range.last = MIN(range.last, PKEY_DEFAULT);
		json_array_append_new(draft_array(rule, key), type_range.show(&range));
	}
}

static void add_partition_members(struct converter *c, json_t *members, char **words, bool by_name)
{
	for (; *words; words++) {
		struct policy_range range = { 0 };
		const char *name;
		json_t *partition;
		bool found = false;
		uint64_t pkey;

		if (!by_name && !parse_range(c, *words, &range))
			return;
		json_object_foreach(json_object_get(c->draft->policy, "partitions"), name,
				    partition) {
			value_parse_number(json_text_at(partition, "pkey"), &pkey);
			if (by_name ? g_ascii_strcasecmp(name, *words) != 0 :
				      pkey < (range.first & ~PKEY_FULL) ||
					      pkey > (range.last & ~PKEY_FULL))
				continue;
			found = true;
			if (json_array_size(members) < GUIDS_MAX) {
				json_array_extend(members, json_object_get(partition, "full"));
				json_array_extend(members, json_object_get(partition, "limited"));
			}
		}
		if (!found)
			draft_lose(c->draft, c->place, false,
				   "the members of partition %.64s are left out of this group: "
				   "give its "
				   "file with --partitions",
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

static void add_port_names(struct converter *c, json_t *group, char **words)
{
	if (*words)
		draft_lose(c->draft, c->place, false,
			   "port-name now stands for every port of its node");
	for (; *words; words++) {
		char *port = g_strrstr(*words, "/P");

		if (!port || port == *words) {
			fail(c, "a port's name, such as \"node1 HCA-1/P1\"", *words);
			continue;
		}
		*port = '\0';
		json_array_append_new(draft_array(group, "descriptions"),
				      json_string(g_strdelimit(*words, "[]*", '?')));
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
	json_object_set(c->groups, their_name, members);
}

/* A class is an SL, so levels with the same SL become one. Returns its name. */
static const char *class_with(struct converter *c, unsigned sl, const char *wish, json_t *settings)
{
	json_t *classes = draft_object(c->draft->policy, "qos.classes");

	json_object_set_new(settings, "sl", json_integer(sl));
	if (!c->class_by_sl[sl]) {
		c->class_by_sl[sl] = draft_name(classes, wish, "class");
		json_object_set(classes, c->class_by_sl[sl], settings);
	} else if (!json_equal(settings, json_object_get(classes, c->class_by_sl[sl]))) {
		draft_lose(c->draft, c->place, false,
			   "this shares SL %u with class \"%s\", and takes its MTU and rate limits",
			   sl, c->class_by_sl[sl]);
	}
	return c->class_by_sl[sl];
}

static bool parse_code(struct converter *c, const char *word, uint64_t max, uint64_t *code)
{
	return word &&
	       ((value_parse_number(word, code) && *code <= max) || fail(c, "a valid code", word));
}

static bool is_default(const char *name)
{
	return name && g_ascii_strcasecmp(name, "default") == 0;
}

static void convert_level(struct converter *c, const json_t *block, bool defaults)
{
	g_auto(GStrv) first_name = words_of(c, block, "name");

	if (is_default(first_name[0]) != defaults)
		return;

	g_autofree char *name = name_of(c, block, "name"), *sl = name_of(c, block, "sl");
	const struct section *section = draft_section("qos.classes");
	json_auto_t *settings = json_object();
	uint64_t code;

	WORDS(mtu, "mtu-limit");
	if (parse_code(c, mtu[0], 5, &code) && !draft_number(settings, section, "max_mtu", code))
		fail(c, "an MTU's code", mtu[0]);
	WORDS(rate, "rate-limit");
	if (parse_code(c, rate[0], 63, &code) &&
	    !draft_number(settings, section, "max_rate", rate_code_mbps(code)))
		fail(c, "a rate's code", rate[0]);
	for (const char *const *key =
		     (const char *const[]){ "pkey", "packet-life", "path-bits", NULL };
	     *key; key++) {
		WORDS(lost, *key);

		if (lost[0])
			draft_lose(c->draft, c->place, false,
				   "a level's %s is not carried over: a class sets only SL, MTU "
				   "and rate",
				   *key);
	}
	move_to(c, block);
	if (name && parse_code(c, sl, SL_COUNT - 1, &code))
		json_object_set_new(
			c->levels, name,
			json_string(class_with(c, code, defaults ? "default" : name, settings)));
}

/* False if the rule can match no port. */
static bool add_ends(struct converter *c, json_t *rule, const char *key, char **names)
{
	for (char **name = names; *name; name++) {
		json_t *members = json_object_get(c->groups, *name);

		if (!members)
			fail(c, "the name of a port-group", *name);
		else if (json_array_size(json_object_get(rule, key)) < GUIDS_MAX)
			json_array_extend(draft_array(rule, key), members);
	}
	return !*names || json_array_size(json_object_get(rule, key));
}

static void convert_rule(struct converter *c, const json_t *block)
{
	g_autofree char *level = name_of(c, block, "qos-level-name");
	const char *class = level ? json_string_value(json_object_get(c->levels, level)) : NULL;
	json_auto_t *rule = json_pack("{ss}", "class", class ?: "default");

	if (level && !class && !is_default(level))
		fail(c, "the name of a qos-level", level);
	WORDS(pkeys, "pkey");
	add_ranges(c, rule, "pkeys", pkeys, 0);
	WORDS(services, "service-id");
	add_ranges(c, rule, "service_ids", services, 0);
	WORDS(classes, "qos-class");
	add_ranges(c, rule, "qos_classes", classes, 0);
	WORDS(sources, "source");
	WORDS(destinations, "destination");
	if (add_ends(c, rule, "from", sources) && add_ends(c, rule, "to", destinations))
		json_array_append(draft_array(c->draft->policy, "qos.rules"), rule);
	else
		draft_lose(c->draft, c->place, false,
			   "this rule is left out, since its group is empty");
}

static const struct {
	const char *protocols, *option, *key;
	const char *fallback; /* for a line with no option */
	uint64_t offset;
} ulps[] = {
	{ "sdp", "port-num", "service_ids", "0-0xffff", 0x10000 },
	{ "rds", "port-num", "service_ids", "0x48ca", 0x1060000 },
	{ "iser", "port-num", "service_ids", "3260", 0x1060000 },
	{ "ipoib", "pkey", "pkeys", "0x7fff", 0 },
	{ "any", "pkey", "pkeys", NULL, 0 },
	{ "any", "service-id", "service_ids", NULL, 0 },
	{ "any srp", "target-port-guid", "to", NULL, 0 },
	{ "any", "source-port-guid", "from", NULL, 0 },
	{ "any", "source-target-port-guid", "either_end", NULL, 0 },
};

/* Fills in a rule from "protocol[, option value, ...]". False if it is to be left out. */
static bool match_ulp(struct converter *c, const char *text, json_t *rule)
{
	g_auto(GStrv) halves = g_strsplit(text, ",", 2);
	const char *option = halves[1] ? g_strstrip(halves[1]) : NULL;

	for (size_t i = 0; i < G_N_ELEMENTS(ulps); i++) {
		if (!matches_any(ulps[i].protocols, g_strstrip(halves[0])) ||
		    !(option ? g_str_has_prefix(option, ulps[i].option) : ulps[i].fallback != NULL))
			continue;
		g_auto(GStrv) words = g_strsplit(
			option ? option + strlen(ulps[i].option) : ulps[i].fallback, ",", 0);

		if (g_str_has_suffix(ulps[i].option, "guid"))
			add_guids(c, draft_array(rule, ulps[i].key), words);
		else
			add_ranges(c, rule, ulps[i].key, words, ulps[i].offset);
		return words[0] ? json_array_size(json_object_get(rule, ulps[i].key)) :
				  fail(c, "a whole rule", text);
	}
	return fail(c, "a rule of qos-ulps", text);
}

static void convert_ulps(struct converter *c, const json_t *block, bool defaults)
{
	const json_t *pair;
	size_t index;
	uint64_t sl;

	json_array_foreach(json_object_get(block, "pairs"), index, pair) {
		json_auto_t *rule = json_pack("{sn}", "class"), *settings = json_object();
		const char *key = json_text_at(pair, "key");

		move_to(c, pair);
		if (is_default(key) != defaults ||
		    !parse_code(c, json_text_at(pair, "value"), SL_COUNT - 1, &sl))
			continue;
		g_autofree char *wish = g_strdup_printf("sl%" PRIu64, sl);

		if (defaults && !json_object_size(draft_object(c->draft->policy, "qos.classes")))
			class_with(c, sl, "default", settings);
		if (defaults || !match_ulp(c, key, rule))
			continue;
		json_object_set_new(rule, "class", json_string(class_with(c, sl, wish, settings)));
		json_array_append(draft_array(c->draft->policy, "qos.rules"), rule);
	}
}

static void convert_blocks(struct converter *c)
{
	json_auto_t *plain = json_object();
	const json_t *block;
	size_t index;

	json_array_foreach(c->blocks[BLOCK_GROUP], index, block)
		convert_group(c, block);
	json_array_foreach(c->blocks[BLOCK_LEVEL], index, block)
		convert_level(c, block, true);
	json_array_foreach(c->blocks[BLOCK_ULPS], index, block)
		convert_ulps(c, block, true);
	if (!json_object_size(draft_object(c->draft->policy, "qos.classes")))
		class_with(c, 0, "default", plain);
	json_array_foreach(c->blocks[BLOCK_LEVEL], index, block)
		convert_level(c, block, false);
	json_array_foreach(c->blocks[BLOCK_RULE], index, block)
		convert_rule(c, block);
	json_array_foreach(c->blocks[BLOCK_ULPS], index, block)
		convert_ulps(c, block, false);
}

void import_opensm_qos_policy(struct draft *draft, const char *text)
{
	struct converter c = { draft, .groups = json_object(), .levels = json_object() };
	unsigned errors_before = draft->faults->errors;
	int open = -1;

	for (int kind = 0; kind < BLOCK_COUNT; kind++)
		c.blocks[kind] = json_array();
	for (struct lines lines = { .rest = text }; lines_next(&lines);) {
		c.place = lines.place;
		read_line(&c, lines.line, &open);
	}
	if (open >= 0)
		faults_error(draft->faults, c.place, "the file ends before \"end-%s\"",
			     block_kinds[open].word);
	for (int kind = 0; kind < BLOCK_COUNT; kind++)
		if (json_array_size(c.blocks[kind]) > BLOCKS_MAX)
			faults_error(draft->faults, (struct place){ 0 },
				     "there are more than %d blocks of %s", BLOCKS_MAX,
				     block_kinds[kind].word);
	if (draft->faults->errors == errors_before)
		convert_blocks(&c);
	for (int kind = 0; kind < BLOCK_COUNT; kind++)
		json_decref(c.blocks[kind]);
	for (int sl = 0; sl < SL_COUNT; sl++)
		g_free(c.class_by_sl[sl]);
	json_decref(c.groups);
	json_decref(c.levels);
}
