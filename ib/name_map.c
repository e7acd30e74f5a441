#include "ib/name_map.h"

#include <glib.h>
#include <inttypes.h>

#include "ib/base/shared.h"
#include "ib/base/text.h"
#include "ib/types.h"

enum { FILE_SIZE_MAX = 16 << 20, QUOTED_MAX = 40, WARNINGS_MAX = 100 };

struct entry {
	uint64_t guid; /* first, as the key of the table */
	unsigned line;
	char name[DESCRIPTION_SIZE + 1];
};

struct name_map {
	struct shared shared;
	GHashTable *entries;
	GArray *warnings; /* struct name_map_warning */
};

static void destroy(void *object)
{
	struct name_map *map = object;

	g_hash_table_unref(map->entries);
	for (unsigned i = 0; i < map->warnings->len; i++)
		g_free(name_map_warning(map, i)->text);
	g_array_unref(map->warnings);
	g_free(map);
}

G_GNUC_PRINTF(3, 4) static void warn(struct name_map *map, unsigned line, const char *format, ...)
{
	struct name_map_warning warning = { line, NULL };
	va_list args;

	if (map->warnings->len > WARNINGS_MAX)
		return;
	va_start(args, format);
	warning.text =
		map->warnings->len < WARNINGS_MAX ?
			g_strdup_vprintf(format, args) :
			g_strdup("this line is odd too, and later ones are not listed; is it "
				 "the right file?");
	va_end(args);
	g_array_append_val(map->warnings, warning);
}

/* Cuts the name out of what follows the GUID. Returns what is odd about it, or NULL. */
static const char *cut_name(char **text)
{
	bool quoted = **text == '"';
	char *name = *text + quoted, *end = name + strcspn(name, quoted ? "\"" : "\"#");
	const char *oddity = NULL;

	if (quoted && !*end)
		oddity = "the name has no closing quote; add one";
	else if (!quoted && *end == '"')
		oddity = "the name has no opening quote; add one";
	else if (quoted && !strchr("#", end[1 + strspn(end + 1, " \t")]))
		oddity = "text follows the name; give each node a line of its own, and start a "
			 "comment with #";
	else if (g_str_has_prefix(name, "\u201c"))
		oddity = "the name has curly quotes; use straight ones";
	*end = '\0';
	*text = g_strstrip(name);
	return oddity;
}

/* The stock tools take a decimal number too. */
static bool parse_guid(const char *text, uint64_t *guid)
{
	return text_parse_guid(text, guid) ?
		       *guid :
		       text[0] != '0' &&
			       g_ascii_string_to_unsigned(text, 10, 1, UINT64_MAX, guid, NULL);
}

static void parse_line(struct name_map *map, char *line, unsigned number)
{
	size_t guid_length = strcspn(line, " \t\"#");
	g_autofree char *guid = g_strndup(line, guid_length);
	char *name = line + guid_length + strspn(line + guid_length, " \t");
	const char *oddity = cut_name(&name);
	struct entry entry = { .line = number };

	if (!parse_guid(guid, &entry.guid)) {
		text_clean(guid, guid, MIN(guid_length, QUOTED_MAX));
		warn(map, number,
		     "\"%s\" is not a node GUID, so the line is passed over; write it as "
		     "0x0002c90300001234 \"leaf1\", or start it with # if it is a comment",
		     guid);
		return;
	}
	if (!*name) {
		warn(map, number,
		     "no name follows the GUID, so the line is passed over; add one, in double "
		     "quotes");
		return;
	}
	text_clean(name, name, strlen(name));
	if (strlen(name) > DESCRIPTION_SIZE) {
		*g_utf8_find_prev_char(name, name + DESCRIPTION_SIZE + 1) = '\0';
		oddity = "the name is longer than the 64 bytes of a description; shorten it";
	}
	g_strlcpy(entry.name, g_strchomp(name), sizeof(entry.name));

	const struct entry *earlier = g_hash_table_lookup(map->entries, &entry.guid);

	if (!earlier)
		g_hash_table_add(map->entries, g_memdup2(&entry, sizeof(entry)));
	if (!earlier && oddity)
		warn(map, number, "%s. It is read as \"%s\"", oddity, entry.name);
	if (earlier && strcmp(earlier->name, entry.name) != 0)
		warn(map, number,
		     "line %u already names 0x%016" PRIx64 " \"%s\", and that name holds; remove "
		     "one of the lines",
		     earlier->line, entry.guid, earlier->name);
}

struct name_map *name_map_parse(const char *text)
{
	struct name_map *map = g_new(struct name_map, 1);
	g_autofree char *copy = g_strdup(text);
	char *rest = copy;

	shared_init(map, destroy);
	map->entries = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	map->warnings = g_array_new(false, false, sizeof(struct name_map_warning));
	for (unsigned number = 1; rest; number++) {
		char *line = g_strstrip(strsep(&rest, "\n"));

		if (*line && *line != '#')
			parse_line(map, line, number);
	}
	return map;
}

struct name_map *name_map_load(const char *path, struct error *err)
{
	g_autofree char *text = NULL;

	if (text_read_file(path, FILE_SIZE_MAX, &text, NULL, err))
		return NULL;
	return name_map_parse(text);
}

const struct name_map_warning *name_map_warning(const struct name_map *map, unsigned index)
{
	return index < map->warnings->len ?
		       &g_array_index(map->warnings, struct name_map_warning, index) :
		       NULL;
}

const char *name_map_find(const struct name_map *map, uint64_t node_guid)
{
	const struct entry *entry = map ? g_hash_table_lookup(map->entries, &node_guid) : NULL;

	return entry ? entry->name : NULL;
}
