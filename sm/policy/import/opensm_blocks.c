/*
 * The syntax of OpenSM's qos-policy.conf: sections and blocks from "word" to "end-word", which hold
 * "key: value" lines. OpenSM runs without the file if any of it is at fault, so here that is an
 * error.
 */
#include "sm/core/json.h"
#include "sm/policy/import/opensm.h"

enum { BLOCKS_MAX = 1024, NONE = -1 };

static const struct {
	const char *section;
	const char *word; /* NULL if the section is its own block */
	const char *keys;
	bool filled;
} kinds[BLOCK_COUNT] = {
	[BLOCK_GROUP] = { "port-groups", "port-group",
			  "name use port-guid port-name partition pkey node-type", true },
	[BLOCK_LEVEL] = { "qos-levels", "qos-level",
			  "name use sl mtu-limit rate-limit pkey packet-life path-bits", false },
	[BLOCK_RULE] = { "qos-match-rules", "qos-match-rule",
			 "use qos-class source destination service-id pkey qos-level-name", false },
	[BLOCK_ULPS] = { "qos-ulps", NULL, "*", true },
	[BLOCK_SETUP] = { "qos-setup", NULL, "*", false },
};

static const char single_keys[] = "name use sl mtu-limit rate-limit packet-life qos-level-name";

struct scanner {
	struct faults *faults;
	struct place place;
	json_t *const *blocks;
	int section;
	bool section_filled;
	json_t *pairs; /* of the open block */
};

static bool ends(const char *line, const char *word)
{
	return g_str_has_prefix(line, "end-") && strcmp(line + strlen("end-"), word) == 0;
}

static const char *open_word(const struct scanner *s)
{
	return s->pairs && kinds[s->section].word ? kinds[s->section].word :
						    kinds[s->section].section;
}

static bool open_block(struct scanner *s)
{
	s->pairs = json_array();
	json_array_append_new(s->blocks[s->section],
			      json_pack("{si so}", "line", s->place.line, "pairs", s->pairs));
	return json_array_size(s->blocks[s->section]) <= BLOCKS_MAX ||
	       faults_error(s->faults, s->place, "there are more than %d blocks of %s", BLOCKS_MAX,
			    open_word(s));
}

static bool open_section(struct scanner *s, const char *line)
{
	for (s->section = 0; s->section < BLOCK_COUNT; s->section++) {
		s->section_filled = false;
		if (strcmp(line, kinds[s->section].section) == 0)
			return kinds[s->section].word || open_block(s);
	}
	return faults_error(s->faults, s->place,
			    "\"%.64s\" does not start a section: OpenSM knows port-groups, "
			    "qos-levels, qos-match-rules, qos-ulps and qos-setup",
			    line);
}

static bool close_section(struct scanner *s)
{
	if (kinds[s->section].filled && !s->section_filled)
		return faults_error(s->faults, s->place,
				    "OpenSM rejects a file whose %s is empty; remove the section",
				    kinds[s->section].section);
	s->section = NONE;
	s->pairs = NULL;
	return true;
}

static bool add_pair(struct scanner *s, const char *line)
{
	const char *colon = strchr(line, ':');
	g_autofree char *key = g_strchomp(g_strndup(line, colon ? colon - line : 0));
	const json_t *pair;
	size_t index;

	if (!colon || !matches_any(kinds[s->section].keys, key))
		return faults_error(s->faults, s->place,
				    "\"%.64s\" is not a \"key: value\" line of a %s; is its "
				    "\"end-%s\" missing?",
				    line, open_word(s), open_word(s));
	json_array_foreach(matches_any(single_keys, key) ? s->pairs : NULL, index, pair)
		if (strcmp(json_text_at(pair, "key"), key) == 0)
			return faults_error(s->faults, s->place,
					    "this block has its %s already; keep one of the two",
					    key);
	json_array_append_new(s->pairs, json_pack("{si ss ss}", "line", s->place.line, "key", key,
						  "value", colon + 1 + strspn(colon + 1, " \t")));
	return true;
}

static bool read_line(struct scanner *s, const char *line)
{
	if (s->section == NONE)
		return open_section(s, line);

	const char *word = kinds[s->section].word;

	if (!(word && s->pairs) && ends(line, kinds[s->section].section))
		return close_section(s);
	s->section_filled = true;
	if (!s->pairs && g_strcmp0(line, word) == 0)
		return open_block(s);
	if (!s->pairs)
		return faults_error(s->faults, s->place,
				    "\"%.64s\" is neither \"%s\" nor \"end-%s\"", line, word,
				    open_word(s));
	if (word && ends(line, word)) {
		s->pairs = NULL;
		return true;
	}
	/* OpenSM reads qos-setup, and does nothing with it. */
	return s->section == BLOCK_SETUP || add_pair(s, line);
}

/* A list may go on in the next line, after a comma or before one. */
static bool goes_on(const GString *line, const char *next)
{
	return line->len && !g_str_has_prefix(line->str, "use") &&
	       (line->str[line->len - 1] == ',' || *next == ',');
}

bool opensm_read_blocks(struct draft *draft, const char *text, json_t *const blocks[BLOCK_COUNT])
{
	struct scanner s = { .faults = draft->faults, .blocks = blocks, .section = NONE };
	g_autoptr(GString) line = g_string_new(NULL);
	bool sound = true;

	for (struct lines lines = { .rest = text }; lines_next(&lines);) {
		if (!goes_on(line, lines.line)) {
			sound = sound && (!line->len || read_line(&s, line->str));
			g_string_truncate(line, 0);
			s.place = lines.place;
		}
		g_string_append(line, lines.line);
	}
	return sound && read_line(&s, line->str) &&
	       (s.section == NONE ||
		faults_error(s.faults, s.place, "the file ends before \"end-%s\"", open_word(&s)));
}
