#include "ib/name_map.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>

#include "ib/base/shared.h"
#include "ib/base/text.h"
#include "ib/types.h"

enum { FILE_SIZE_MAX = 16 << 20, QUOTED_MAX = 40 };

struct entry {
	uint64_t guid; /* first, as the key of the table */
	unsigned line;
	char name[DESCRIPTION_SIZE + 1];
};

struct name_map {
	struct shared shared;
	GHashTable *entries;
};

static void destroy(void *object)
{
	struct name_map *map = object;

	g_hash_table_unref(map->entries);
	g_free(map);
}

/* Cuts the name out of what follows the GUID. Like the stock tools, it takes one without quotes. */
static int cut_name(char **text, struct error *why)
{
	char *name = *text, *end;

	if (*name == '"') {
		end = strchr(++name, '"');
		if (!end)
			return error_set(why, -EINVAL, "the name has no closing quote; add one");
		*end++ = '\0';
		end += strspn(end, " \t");
		if (*end && *end != '#')
			return error_set(why, -EINVAL,
					 "text follows the name; give each node a line of its own, "
					 "and start a comment with #");
	} else {
		name[strcspn(name, "#")] = '\0';
		if (strstr(name, "\u201c") || strstr(name, "\u201d"))
			return error_set(why, -EINVAL,
					 "the name has curly quotes; use straight ones");
		if (strchr(name, '"'))
			return error_set(why, -EINVAL, "the name has no opening quote; add one");
	}
	*text = g_strstrip(name);
	if (!**text)
		return error_set(why, -EINVAL,
				 "no name follows the GUID; add one, in double quotes");
	if (strlen(*text) > DESCRIPTION_SIZE)
		return error_set(why, -EINVAL, "the name has %zu bytes; shorten it to %d",
				 strlen(*text), DESCRIPTION_SIZE);
	return 0;
}

static int parse_line(struct name_map *map, char *line, unsigned number, struct error *why)
{
	size_t guid_length = strcspn(line, " \t\"");
	g_autofree char *guid = g_strndup(line, guid_length);
	char *name = line + guid_length + strspn(line + guid_length, " \t");
	struct entry entry = { .line = number };
	const struct entry *earlier;

	if (!text_parse_guid(guid, &entry.guid) || !entry.guid) {
		char shown[QUOTED_MAX + 1];

		text_clean(shown, guid, MIN(guid_length, QUOTED_MAX));
		return error_set(
			why, -EINVAL,
			"\"%s\" is not a node GUID; write a line as "
			"0x0002c90300001234 \"leaf1\", or start it with # if it is a comment",
			shown);
	}
	if (cut_name(&name, why))
		return -EINVAL;
	text_clean(entry.name, name, strlen(name));
	earlier = g_hash_table_lookup(map->entries, &entry.guid);
	if (!earlier)
		g_hash_table_add(map->entries, g_memdup2(&entry, sizeof(entry)));
	else if (strcmp(earlier->name, entry.name) != 0)
		return error_set(why, -EINVAL,
				 "line %u already names 0x%016" PRIx64
				 " \"%s\"; remove one of them",
				 earlier->line, entry.guid, earlier->name);
	return 0;
}

struct name_map *name_map_parse(const char *text, const char *path, struct error *err)
{
	struct name_map *map = g_new(struct name_map, 1);
	g_autofree char *copy = g_strdup(text);
	char *rest = copy;
	struct error why;

	shared_init(map, destroy);
	map->entries = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	for (unsigned number = 1; rest; number++) {
		char *line = g_strstrip(strsep(&rest, "\n"));

		if (*line && *line != '#' && parse_line(map, line, number, &why)) {
			error_set(err, -EINVAL, "%s:%u: %s", path, number, why.text);
			shared_release(map);
			return NULL;
		}
	}
	return map;
}

struct name_map *name_map_load(const char *path, struct error *err)
{
	g_autofree char *text = NULL;

	if (text_read_file(path, FILE_SIZE_MAX, &text, NULL, err))
		return NULL;
	return name_map_parse(text, path, err);
}

const char *name_map_find(const struct name_map *map, uint64_t node_guid)
{
	const struct entry *entry = map ? g_hash_table_lookup(map->entries, &node_guid) : NULL;

	return entry ? entry->name : NULL;
}
