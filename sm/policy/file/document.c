#include <errno.h>
#include <stdio.h>
#include <yaml.h>

#include "sm/policy/arena.h"
#include "sm/policy/file/document.h"

struct loader {
	yaml_parser_t parser;
	yaml_event_t event;
	const char *text;
	struct arena *arena;
	struct faults *faults;
	GHashTable *anchors;
	unsigned weight;
};

static struct place place_of(yaml_mark_t mark)
{
	return (struct place){ mark.line + 1, mark.column + 1 };
}

/* The usual reasons why a line is not YAML. */
static const char *syntax_hint(const char *text, size_t line)
{
	static const struct {
		const char *regex, *hint;
	} hints[] = {
		{ "^ *\t", "; indent with spaces, not tabs" },
		{ "^[^\"'#]*(\\w\\[|[ ,\\[]\\*)",
		  "; a pattern needs quotes, as in \"gpu[001-128]\"" },
	};

	for (; line && strchr(text, '\n'); line--)
		text = strchr(text, '\n') + 1;
	g_autofree char *start = g_strndup(text, MIN(strcspn(text, "\n"), DOCUMENT_TEXT_MAX));

	for (size_t i = 0; i < G_N_ELEMENTS(hints); i++)
		if (g_regex_match_simple(hints[i].regex, start, G_REGEX_RAW, 0))
			return hints[i].hint;
	return "";
}

static struct place place_at_offset(const char *text, size_t offset)
{
	struct place place = { 1, 1 };

	for (size_t i = 0; i < offset && text[i]; i++)
		place = text[i] == '\n' ? (struct place){ place.line + 1, 1 } :
					  (struct place){ place.line, place.column + 1 };
	return place;
}

static bool advance(struct loader *loader)
{
	const yaml_parser_t *parser = &loader->parser;

	yaml_event_delete(&loader->event);
	if (yaml_parser_parse(&loader->parser, &loader->event))
		return true;

	struct place place = parser->error == YAML_READER_ERROR ?
				     place_at_offset(loader->text, parser->problem_offset) :
				     place_of(parser->problem_mark);
	g_autofree char *context =
		parser->context ? g_strdup_printf(" %s that starts on line %zu", parser->context,
						  parser->context_mark.line + 1) :
				  g_strdup("");

	return faults_error(loader->faults, place, "this is not valid YAML: %s%s%s",
			    parser->problem, context, syntax_hint(loader->text, place.line - 1));
}

static bool weigh(struct loader *loader, unsigned weight)
{
	loader->weight += weight;
	return loader->weight <= DOCUMENT_ITEMS_MAX ||
	       faults_error(loader->faults, place_of(loader->event.start_mark),
			    "the file holds more than %d items, counting each alias as a copy; "
			    "use groups and host ranges",
			    DOCUMENT_ITEMS_MAX);
}

static bool load_text(struct loader *loader, struct item *item)
{
	const char *text = (const char *)loader->event.data.scalar.value;
	size_t length = loader->event.data.scalar.length;

	if (length > DOCUMENT_TEXT_MAX)
		return faults_error(loader->faults, item->place,
				    "this value is longer than %d bytes", DOCUMENT_TEXT_MAX);
	for (size_t i = 0; i < length; i++)
		if (g_ascii_iscntrl(text[i]))
			return faults_error(loader->faults, item->place,
					    "this value holds a line break or a control character");
	if (loader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
	    g_strv_contains((const char *[]){ "", "~", "null", "Null", "NULL", NULL }, text))
		return true;
	item->kind = ITEM_TEXT;
	item->text = arena_string(loader->arena, text);
	return true;
}

/* Reports each key that is not text or is not new, and drops its pair. */
static void drop_bad_keys(struct loader *loader, struct item *map)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
	unsigned kept = 0;

	for (unsigned i = 0; i < map->count; i++) {
		const struct item *key = item_key(map, i);
		const struct item *first = g_hash_table_lookup(seen, key->text);

		if (key->kind != ITEM_TEXT) {
			faults_error(loader->faults, key->place, "a key must be a word");
		} else if (first) {
			faults_error(loader->faults, key->place,
				     "duplicate key: it is on line %u already; keep one of the two",
				     first->place.line);
		} else {
			g_hash_table_insert(seen, (char *)key->text, (void *)key);
			map->children[2 * kept + 1] = item_value(map, i);
			map->children[2 * kept++] = key;
		}
	}
	map->count = kept;
}

static const struct item *load_item(struct loader *loader, unsigned depth);

static bool load_children(struct loader *loader, struct item *item, unsigned depth)
{
	g_autoptr(GPtrArray) children = g_ptr_array_new();

	if (depth == DOCUMENT_DEPTH_MAX)
		return faults_error(loader->faults, item->place,
				    "this is nested more than %d deep, which no setting needs",
				    DOCUMENT_DEPTH_MAX);
	item->kind = loader->event.type == YAML_MAPPING_START_EVENT ? ITEM_MAP : ITEM_LIST;
	for (;;) {
		if (!advance(loader))
			return false;
		if (loader->event.type == YAML_MAPPING_END_EVENT ||
		    loader->event.type == YAML_SEQUENCE_END_EVENT)
			break;
		const struct item *child = load_item(loader, depth + 1);

		if (!child)
			return false;
		g_ptr_array_add(children, (void *)child);
	}
	item->children = arena_alloc(loader->arena, children->len * sizeof(*item->children));
	for (unsigned i = 0; i < children->len; i++)
		item->children[i] = children->pdata[i];
	item->count = item->kind == ITEM_MAP ? children->len / 2 : children->len;
	if (item->kind == ITEM_MAP)
		drop_bad_keys(loader, item);
	return true;
}

static const struct item *load_alias(struct loader *loader)
{
	const struct item *item =
		g_hash_table_lookup(loader->anchors, loader->event.data.alias.anchor);

	if (!item)
		faults_error(loader->faults, place_of(loader->event.start_mark),
			     "no anchor has this name; a pattern that starts with * needs quotes");
	return item && weigh(loader, item->weight) ? item : NULL;
}

static const char *anchor_of(const yaml_event_t *event)
{
	return (const char *)(event->type == YAML_SCALAR_EVENT ? event->data.scalar.anchor :
			      event->type == YAML_MAPPING_START_EVENT ?
								 event->data.mapping_start.anchor :
								 event->data.sequence_start.anchor);
}

static const yaml_char_t *tag_of(const yaml_event_t *event)
{
	return event->type == YAML_SCALAR_EVENT	       ? event->data.scalar.tag :
	       event->type == YAML_MAPPING_START_EVENT ? event->data.mapping_start.tag :
							 event->data.sequence_start.tag;
}

static const struct item *load_item(struct loader *loader, unsigned depth)
{
	if (loader->event.type == YAML_ALIAS_EVENT)
		return load_alias(loader);

	g_autofree char *anchor = g_strdup(anchor_of(&loader->event));
	struct item *item = arena_alloc(loader->arena, sizeof(*item));
	unsigned weight_before = loader->weight;

	item->place = place_of(loader->event.start_mark);
	item->text = "";
	/* Ignoring a tag would read "! guests" as "guests". */
	if (tag_of(&loader->event)) {
		faults_error(loader->faults, item->place,
			     "\"!\" starts a YAML tag, which means nothing here; remove it, or "
			     "quote the value");
		return NULL;
	}
	if (!weigh(loader, 1) ||
	    !(loader->event.type == YAML_SCALAR_EVENT ? load_text(loader, item) :
							load_children(loader, item, depth)))
		return NULL;
	item->weight = loader->weight - weight_before;
	if (anchor)
		g_hash_table_insert(loader->anchors, g_steal_pointer(&anchor), item);
	return item;
}

static bool advance_twice(struct loader *loader)
{
	return advance(loader) ? advance(loader) : false;
}

static const struct item *load_stream(struct loader *loader)
{
	const struct item *root = NULL;

	if (!advance_twice(loader))
		return NULL;
	if (loader->event.type == YAML_DOCUMENT_START_EVENT) {
		root = advance(loader) ? load_item(loader, 0) : NULL;
		if (!root || !advance_twice(loader))
			return NULL;
	}
	if (loader->event.type != YAML_STREAM_END_EVENT) {
		faults_error(loader->faults, place_of(loader->event.start_mark),
			     "a second document starts here; join the two");
		return NULL;
	}
	if (!root || root->kind == ITEM_NOTHING) {
		faults_error(loader->faults, (struct place){ 1, 1 },
			     "the file is empty, as one that is half written would be; to mean "
			     "the defaults, write \"version: 1\"");
		return NULL;
	}
	return root;
}

char *document_read_file(const char *path, struct place named_at, struct faults *faults)
{
	g_autofree char *text = g_malloc(DOCUMENT_BYTES_MAX + 1);
	FILE *file = fopen(path, "re");
	size_t size = file ? fread(text, 1, DOCUMENT_BYTES_MAX + 1, file) : 0;
	int failure = !file || ferror(file) ? errno : 0;
	const char *end;

	if (file)
		fclose(file);
	if (failure) {
		faults_error(faults, named_at, "%s: cannot read it: %s", path, g_strerror(failure));
	} else if (size > DOCUMENT_BYTES_MAX) {
		faults_error(faults, named_at,
			     "%s: it is larger than the limit of %d bytes; is it the right file?",
			     path, DOCUMENT_BYTES_MAX);
	} else if (!g_utf8_validate_len(text, size, &end)) {
		faults->file = path;
		faults_error(faults, place_at_offset(text, end - text),
			     "this is not UTF-8 text; save the file as UTF-8");
	} else {
		return g_strndup(text, size);
	}
	return NULL;
}

const struct item *document_read(const char *text, struct arena *arena, struct faults *faults)
{
	g_autoptr(GHashTable) anchors =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct loader loader = {
		.text = text, .arena = arena, .faults = faults, .anchors = anchors
	};

	yaml_parser_initialize(&loader.parser);
	yaml_parser_set_input_string(&loader.parser, (const unsigned char *)text, strlen(text));

	const struct item *root = load_stream(&loader);

	yaml_event_delete(&loader.event);
	yaml_parser_delete(&loader.parser);
	return root;
}

const struct item *item_find(const struct item *map, const char *key)
{
	for (unsigned i = 0; map && map->kind == ITEM_MAP && i < map->count; i++)
		if (strcmp(item_key(map, i)->text, key) == 0)
			return item_value(map, i);
	return NULL;
}

struct place item_place(const struct item *root, const char *section, const char *key)
{
	const struct item *item =
		item_find(item_find(root, section), key) ?: item_find(root, section);

	return item ? item->place : (struct place){ 0 };
}
