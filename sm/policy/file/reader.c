#include "sm/policy/file/reader.h"
#include "sm/policy/arena.h"
#include "sm/policy/file/values.h"

static const char *const kind_names[] = {
	[ITEM_NOTHING] = "nothing",
	[ITEM_TEXT] = "a single value",
	[ITEM_LIST] = "a list",
	[ITEM_MAP] = "\"key: value\" lines",
};

void reader_set_defaults(const struct section *section, void *base, struct arena *arena)
{
	for (const struct setting *setting = section->settings; setting->key; setting++) {
		void *field = (char *)base + setting->offset;

		if (setting->shape == SHAPE_SECTION)
			reader_set_defaults(setting->section, field, arena);
		else if (setting->fallback)
			value_read(setting, setting->fallback, (struct place){ 0 }, arena, field);
		else if (setting->unset)
			memset(field, 0xff, setting->size);
	}
}

static bool expect_kind(const struct reader *reader, const struct item *item, enum item_kind kind,
			const char *key)
{
	if (item->kind == kind)
		return true;
	if (item->kind == ITEM_NOTHING)
		return faults_error(reader->faults, item->place,
				    "\"%s\" has no value; give it %s, or remove it", key,
				    kind_names[kind]);
	return faults_error(reader->faults, item->place, "\"%s\" takes %s, not %s%s", key,
			    kind_names[kind], kind_names[item->kind],
			    kind == ITEM_MAP && item->kind == ITEM_TEXT && strchr(item->text, ':') ?
				    "; a space must follow the colon" :
				    "");
}

static void refuse_value(const struct reader *reader, const struct setting *setting,
			 const struct item *item)
{
	const struct value_type *type = setting->type;
	g_autoptr(GString) text = g_string_new(type->expected);
	struct suggestion suggestion = { .word = item->text };

	for (const char *const *word = type->words; !type->expected && *word; word++) {
		if (!**word)
			continue;
		g_string_append_printf(text, "%s%s",
				       !text->len ? "" :
				       word[1]	  ? ", " :
						    " or ",
				       *word);
		suggestion_offer(&suggestion, *word);
	}
	if (setting->max)
		g_string_append_printf(text, ", from %s to %s",
				       value_format(type, setting->min).text,
				       value_format(type, setting->max).text);
	if (!reader->secret)
		g_string_append_printf(text, ", not \"%s\"", item->text);
	faults_error(reader->faults, item->place, "\"%s\" must be %s%s", setting->key, text->str,
		     suggestion_text(&suggestion, ""));
}

static bool read_value(const struct reader *reader, const struct setting *setting,
		       const struct item *item, void *value)
{
	if (!expect_kind(reader, item, ITEM_TEXT, setting->key))
		return false;
	if (value_read(setting, item->text, item->place, reader->arena, value))
		return true;
	refuse_value(reader, setting, item);
	return false;
}

/* Where in the policy a key of this name belongs, for one that is indented wrongly. */
static char *find_home(const struct section *section, const char *key)
{
	for (const struct setting *setting = section->settings; setting->key; setting++)
		if (strcmp(setting->key, key) == 0)
			return g_strdup(key);
	for (const struct setting *setting = section->settings; setting->key; setting++) {
		g_autofree char *rest = setting->section ? find_home(setting->section, key) : NULL;

		if (rest)
			return g_strconcat(setting->key,
					   setting->shape == SHAPE_NAMED_SECTIONS ? ".NAME." : ".",
					   rest, NULL);
	}
	return NULL;
}

static void refuse_key(const struct reader *reader, const struct section *section,
		       const struct item *key)
{
	struct suggestion suggestion = { .word = key->text };
	g_autoptr(GString) hint = g_string_new(NULL);

	for (const struct setting *setting = section->settings; setting->key; setting++) {
		suggestion_offer(&suggestion, setting->key);
		g_string_append_printf(hint, "%s%s", hint->len ? ", " : "; the keys here are ",
				       setting->key);
	}
	if (reader->secret) {
		faults_error(reader->faults, key->place, "unknown key%s",
			     suggestion_text(&suggestion, hint->str));
		return;
	}
	g_autofree char *home = find_home(&policy_section, key->text);
	bool secret = schema_find(&secrets_section, key->text);

	if (secret)
		g_string_assign(hint, "; it belongs in the file that \"keys.file\" names");
	else if (home)
		g_string_printf(hint, "; did you mean \"%s\"%s? Check the indentation", home,
				strchr(home, '.') ? "" : " at the top level");
	if (secret || (home && suggestion.distance > 2))
		suggestion.best = NULL;
	faults_error(reader->faults, key->place, "unknown key \"%s\"%s", key->text,
		     suggestion_text(&suggestion, hint->str));
}

static void read_setting(const struct reader *reader, const struct setting *setting,
			 const struct item *item, void *field);

static void read_section(const struct reader *reader, const struct section *section,
			 const struct item *map, const char *name, struct place place, void *base)
{
	if (section->has_place)
		*(struct place *)((char *)base + section->place_offset) = place;
	if (map->kind != ITEM_NOTHING && !expect_kind(reader, map, ITEM_MAP, name))
		return;
	for (unsigned i = 0; i < map->count; i++) {
		const struct item *key = item_key(map, i);
		const struct setting *setting =
			strchr(key->text, '.') ? NULL : schema_find(section, key->text);

		if (!setting) {
			refuse_key(reader, section, key);
			continue;
		}
		read_setting(reader, setting, item_value(map, i), (char *)base + setting->offset);
		if (setting->given_offset)
			*setting_given(setting, base) = true;
	}
	for (const struct setting *setting = section->settings; setting->key; setting++)
		if (setting->required && !item_find(map, setting->key))
			faults_error(reader->faults, place, "this needs the key \"%s\"",
				     setting->key);
}

static bool read_named(const struct reader *reader, const struct setting *setting,
		       const struct item *key, const struct item *map, void *element)
{
	if (!value_is_name(key->text))
		faults_error(reader->faults, key->place,
			     "\"%s\" cannot be a name: start with a letter, and use at most 64 "
			     "letters, digits, \"-\", \"_\" and \".\"",
			     key->text);
	*(const char **)element = arena_string(reader->arena, key->text);
	read_section(reader, setting->section, map, key->text, key->place, element);
	return true;
}

static bool read_by_guid(const struct reader *reader, const struct setting *setting,
			 const struct item *key, const struct item *item, GHashTable *seen,
			 uint64_t *element)
{
	if (!type_guid.parse(key->text, element))
		return faults_error(reader->faults, key->place, "each key of \"%s\" must be %s",
				    setting->key, type_guid.expected);

	const struct item *first = g_hash_table_lookup(seen, element);

	if (first)
		return faults_error(reader->faults, key->place,
				    "duplicate GUID: it is on line %u already; keep one of the two",
				    first->place.line);
	if (!read_value(reader, setting, item, element + 1))
		return false;
	g_hash_table_insert(seen, element, (void *)key);
	return true;
}

static bool read_element(const struct reader *reader, const struct setting *setting,
			 const struct item *list, unsigned index, GHashTable *seen, void *element)
{
	if (setting->section)
		reader_set_defaults(setting->section, element, reader->arena);
	switch (setting->shape) {
	case SHAPE_BY_GUID:
		return read_by_guid(reader, setting, item_key(list, index), item_value(list, index),
				    seen, element);
	case SHAPE_NAMED_SECTIONS:
		return read_named(reader, setting, item_key(list, index), item_value(list, index),
				  element);
	case SHAPE_SECTIONS:
		read_section(reader, setting->section, list->children[index], setting->key,
			     list->children[index]->place, element);
		return true;
	default:
		return read_value(reader, setting, list->children[index], element);
	}
}

static void read_list(const struct reader *reader, const struct setting *setting,
		      const struct item *item, void *field)
{
	const struct item *only = item;
	const struct item list_of_one = { .kind = ITEM_LIST, .count = 1, .children = &only };
	bool keyed = setting->shape == SHAPE_BY_GUID || setting->shape == SHAPE_NAMED_SECTIONS;

	if (setting->shape == SHAPE_VALUES && item->kind == ITEM_TEXT)
		item = &list_of_one;
	if (!expect_kind(reader, item, keyed ? ITEM_MAP : ITEM_LIST, setting->key))
		return;
	if (setting->filled && !item->count)
		faults_error(reader->faults, item->place,
			     "\"%s\" is empty, which would lift every restriction; list at least "
			     "one, or remove the key",
			     setting->key);

	g_autoptr(GHashTable) seen = keyed ? g_hash_table_new(g_int64_hash, g_int64_equal) : NULL;
	size_t stride = setting_stride(setting);
	/* The spare element tells an empty list from one that was not given. */
	struct any_list list = { .at = arena_alloc(reader->arena, (item->count + 1) * stride) };

	for (unsigned i = 0; i < item->count; i++)
		list.count += read_element(reader, setting, item, i, seen,
					   (char *)list.at + list.count * stride);
	memcpy(field, &list, sizeof(list));
}

static void read_setting(const struct reader *reader, const struct setting *setting,
			 const struct item *item, void *field)
{
	if (setting_is_list(setting))
		read_list(reader, setting, item, field);
	else if (setting->section)
		read_section(reader, setting->section, item, setting->key, item->place, field);
	else
		read_value(reader, setting, item, field);
}

void reader_read(const struct reader *reader, const struct section *section,
		 const struct item *root, void *base)
{
	if (root->kind == ITEM_MAP)
		read_section(reader, section, root, "", root->place, base);
	else
		faults_error(reader->faults, root->place,
			     "this file must hold \"key: value\" lines, not %s; `maism import` "
			     "converts another manager's files",
			     kind_names[root->kind]);
}
