#include "sm/policy/import/draft.h"

enum { NAME_STEM_MAX = 56 };

void draft_lose(struct draft *draft, struct place place, bool grave, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *text = g_strdup_vprintf(format, args);

	va_end(args);
	draft->grave_losses += grave;
	faults_warn(draft->faults, place, "%s%s", text, grave ? " [needs --accept-loss]" : "");
}

static json_t *descend(json_t *root, const char *path, json_t *(*make_last)(void))
{
	g_auto(GStrv) keys = g_strsplit(path, ".", 0);

	for (char **key = keys; *key; key++) {
		if (!json_object_get(root, *key))
			json_object_set_new(root, *key, key[1] ? json_object() : make_last());
		root = json_object_get(root, *key);
	}
	return root;
}

json_t *draft_object(json_t *root, const char *path)
{
	return descend(root, path, json_object);
}

json_t *draft_array(json_t *root, const char *path)
{
	return descend(root, path, json_array);
}

void draft_put(json_t *root, const char *path, json_t *value)
{
	const char *dot = strchr(path, '.');

	if (!dot) {
		if (json_object_set_new(root, path, value))
			json_object_del(root, path);
		return;
	}
	g_autofree char *key = g_strndup(path, dot - path);
	json_t *child = draft_object(root, key);

	draft_put(child, dot + 1, value);
	if (!json_object_size(child))
		json_object_del(root, key);
}

bool draft_number(json_t *object, const struct section *section, const char *path, uint64_t number)
{
	const struct setting *setting = schema_find(section, path);
	const struct value_type *type = setting->type;
	uint64_t read_back, fallback;

	if (!value_in_range(setting, number) ||
	    !type->parse(value_format(type, number).text, &read_back) || read_back != number)
		return false;

	bool is_default = setting->fallback && !setting->given_offset &&
			  type->parse(setting->fallback, &fallback) && fallback == number;

	draft_put(object, path, is_default ? NULL : value_show_number(type, number));
	return true;
}

const struct section *draft_section(const char *path)
{
	return schema_find(&policy_section, path)->section;
}

void draft_plan(struct draft *draft, const char *file, struct place place)
{
	g_autofree char *path = g_canonicalize_filename(file, NULL);

	draft_put(draft->policy, "topology.file", json_string(path));
	if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
		draft_lose(draft, place, false,
			   "%.256s is not on this host: put it there, since the policy needs it",
			   path);
}

void draft_add_once(json_t *array, const char *text)
{
	for (size_t i = 0; i < json_array_size(array); i++)
		if (strcmp(json_string_value(json_array_get(array, i)), text) == 0)
			return;
	json_array_append_new(array, json_string(text));
}

char *draft_name(const json_t *map, const char *wish, const char *fallback)
{
	g_autofree char *clean = g_strcanon(g_strndup(wish, NAME_STEM_MAX - strlen(fallback)),
					    G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-", '-');
	bool usable =
		value_is_name(clean) && !matches_any("all hosts switches routers managers", clean);
	g_autofree char *stem =
		usable ? g_strdup(clean) : g_strconcat(fallback, *clean ? "-" : "", clean, NULL);

	if (!json_object_get(map, stem))
		return g_steal_pointer(&stem);
	for (size_t number = json_object_size(map);; number++) {
		char *name = g_strdup_printf("%s-%zu", stem, number);

		if (!json_object_get(map, name))
			return name;
		g_free(name);
	}
}

bool matches_any(const char *globs, const char *text)
{
	g_auto(GStrv) list = g_strsplit(globs, " ", 0);

	for (char **glob = list; *glob; glob++)
		if (g_pattern_match_simple(*glob, text))
			return true;
	return false;
}

void draft_leftover(struct draft *draft, const struct leftover *table, const char *name,
		    const char *value, struct place place)
{
	g_autofree char *lower = g_ascii_strdown(value, -1);
	g_autofree char *plain = NULL;
	uint64_t number;

	while (!matches_any(table->names, name))
		table++;
	plain = value_parse_number(value, &number) ?
			g_strdup(value_format(&type_number, number).text) :
			g_steal_pointer(&lower);
	if (*plain && !matches_any(table->harmless ?: "0 false (null) none off", plain))
		draft_lose(draft, place, table->grave, "%.64s is not carried over: %s", name,
			   table->remark);
}

bool lines_next(struct lines *lines)
{
	g_clear_pointer(&lines->line, g_free);
	while (*lines->rest) {
		const char *start = lines->rest + strspn(lines->rest, " \t\r\v\f");
		size_t length = strcspn(start, "#\n");

		lines->place = (struct place){ lines->place.line + 1, start - lines->rest + 1 };
		lines->rest = strchrnul(start, '\n');
		lines->rest += *lines->rest == '\n';
		if (length) {
			lines->line = g_strchomp(g_strndup(start, length));
			return true;
		}
	}
	return false;
}
