#include "sm/policy/file/reference.h"
#include "sm/policy/file/values.h"

enum { COMMENT_WIDTH = 100 };

static const char *const effect_notes[] = {
	[EFFECT_RELOAD] = "",
	[EFFECT_BOUNCE] = " A link that is up needs a bounce.",
	[EFFECT_RESTART] = " A change needs a restart.",
};

static const char *const path_suffixes[] = {
	[SHAPE_SECTION] = "",
	[SHAPE_SECTIONS] = "[]",
	[SHAPE_NAMED_SECTIONS] = ".NAME",
};

static void append_type(GString *text, const struct setting *setting)
{
	const struct value_type *type = setting->type;
	const char *separator = "";

	if (setting->shape != SHAPE_VALUE)
		g_string_append(text, setting->shape == SHAPE_VALUES ? "list of " : "GUID: ");
	if (type->expected)
		g_string_append(text, type->name);
	for (const char *const *word = type->words; !type->expected && *word; word++) {
		if (**word)
			g_string_append_printf(text, "%s`%s`", separator, *word);
		separator = **word ? ", " : "";
	}
	if (setting->min != setting->max && setting->max != UINT64_MAX)
		g_string_append_printf(text, ", %s to %s", value_format(type, setting->min).text,
				       value_format(type, setting->max).text);
}

static void append_rows(GString *text, const struct section *section)
{
	g_string_append(text, "\n| Key | Value | Default | Meaning |\n| --- | --- | --- | --- |\n");
	for (const struct setting *setting = section->settings; setting->key; setting++) {
		if (setting->section)
			continue;
		g_string_append_printf(text, "| `%s` | ", setting->key);
		append_type(text, setting);
		if (setting->fallback)
			g_string_append_printf(text, " | `%s` | ", setting->fallback);
		else
			g_string_append(text, setting->required ? " | required | " : " | | ");
		g_string_append_printf(text, "%s%s |\n", setting->help,
				       effect_notes[setting->effect]);
	}
}

static bool has_values(const struct section *section)
{
	for (const struct setting *setting = section->settings; setting->key; setting++)
		if (setting->type)
			return true;
	return false;
}

static void append_sections(GString *text, const struct section *section, const char *prefix)
{
	const struct section *previous = NULL;

	for (const struct setting *setting = section->settings; setting->key; setting++) {
		if (!setting->section)
			continue;
		g_autofree char *path = g_strconcat(prefix, *prefix ? "." : "", setting->key,
						    path_suffixes[setting->shape], NULL);

		g_string_append_printf(text, "\n### `%s`\n\n%s%s\n", path, setting->help,
				       setting->section == previous ? " The keys are as above." :
								      "");
		if (setting->section != previous && has_values(setting->section))
			append_rows(text, setting->section);
		append_sections(text, setting->section, path);
		previous = setting->section;
	}
}

char *reference_markdown(void)
{
	GString *text = g_string_new("## Reference\n\n### Top level\n");

	append_rows(text, &policy_section);
	append_sections(text, &policy_section, "");
	g_string_append(text, "\n### The keys file\n");
	append_rows(text, &secrets_section);
	append_sections(text, &secrets_section, "");
	return g_string_free(text, FALSE);
}

static json_t *value_schema(const struct setting *setting)
{
	const struct value_type *type = setting->type;
	g_autofree char *text = g_strdup_printf("{%s}", type->json_schema ?: "\"enum\": []");
	json_t *schema = json_loads(text, 0, NULL);

	for (const char *const *word = type->words; !type->json_schema && *word; word++)
		if (**word)
			json_array_append_new(json_object_get(schema, "enum"), json_string(*word));
	if (type->parse == value_parse_number && setting->max && setting->max <= UINT32_MAX)
		json_object_update_new(schema,
				       json_pack("{sI sI}", "minimum", (json_int_t)setting->min,
						 "maximum", (json_int_t)setting->max));
	return schema;
}

static json_t *section_schema(const struct section *section);

static json_t *setting_schema(const struct setting *setting)
{
	json_t *one = setting->section ? section_schema(setting->section) : value_schema(setting);

	switch (setting->shape) {
	case SHAPE_VALUES:
		return json_pack("{s[O {ss so si}]}", "anyOf", one, "type", "array", "items", one,
				 "minItems", setting->filled);
	case SHAPE_SECTIONS:
		return json_pack("{ss so}", "type", "array", "items", one);
	case SHAPE_BY_GUID:
	case SHAPE_NAMED_SECTIONS:
		return json_pack("{ss so si}", "type", "object", "additionalProperties", one,
				 "minProperties", setting->filled);
	default:
		return one;
	}
}

static json_t *section_schema(const struct section *section)
{
	json_t *properties = json_object();
	json_auto_t *required = json_array();

	for (const struct setting *setting = section->settings; setting->key; setting++) {
		json_t *schema = setting_schema(setting);
		uint64_t number;

		json_object_set_new(
			schema, "description",
			json_sprintf("%s%s", setting->help, effect_notes[setting->effect]));
		if (setting->fallback)
			json_object_set_new(
				schema, "default",
				setting->type->parse &&
						setting->type->parse(setting->fallback, &number) ?
					value_show_number(setting->type, number) :
					json_string(setting->fallback));
		if (setting->required)
			json_array_append_new(required, json_string(setting->key));
		json_object_set_new(properties, setting->key, schema);
	}
	return json_pack("{s[ss] sb so sO*}", "type", "object", "null", "additionalProperties",
			 false, "properties", properties, "required",
			 json_array_size(required) ? required : NULL);
}

char *reference_json_schema(void)
{
	json_auto_t *schema =
		json_pack("{ss ss}", "$schema", "http://json-schema.org/draft-07/schema#", "title",
			  "maism policy");

	json_object_update_new(schema, section_schema(&policy_section));
	json_object_set_new(schema, "type", json_string("object"));

	g_autofree char *text = json_dumps(schema, JSON_INDENT(1));

	return g_strconcat(text, "\n", NULL);
}

static void append_comment(GString *text, unsigned indent, const struct setting *setting)
{
	g_autofree char *help = g_strconcat(setting->help, effect_notes[setting->effect], NULL);
	g_auto(GStrv) words = g_strsplit(help, " ", 0);
	size_t line_start = 0;

	for (char **word = words; *word; word++) {
		if (word == words || text->len - line_start + strlen(*word) >= COMMENT_WIDTH) {
			g_string_append_c(text, '\n');
			line_start = text->len;
			g_string_append_printf(text, "%*s#", indent, "");
		}
		g_string_append_printf(text, " %s", *word);
	}
	g_string_append_c(text, '\n');
}

static void append_defaults(GString *text, const struct section *section, unsigned indent)
{
	static const char *const empty[] = {
		[SHAPE_VALUE] = "",   [SHAPE_VALUES] = " []",	[SHAPE_BY_GUID] = " {}",
		[SHAPE_SECTION] = "", [SHAPE_SECTIONS] = " []", [SHAPE_NAMED_SECTIONS] = " {}",
	};

	for (const struct setting *setting = section->settings; setting->key; setting++) {
		bool open = setting->shape == SHAPE_SECTION && !setting->section->has_place;

		append_comment(text, indent, setting);
		/* A file of comments alone would count as empty. */
		g_string_append_printf(text, "%*s%s%s:%s%s\n", indent, "",
				       open || (!indent && setting->fallback) ? "" : "#",
				       setting->key, setting->fallback ? " " : "",
				       setting->fallback ?: empty[setting->shape]);
		if (open)
			append_defaults(text, setting->section, indent + 2);
	}
}

char *reference_default_policy(void)
{
	GString *text = g_string_new("# The policy of maism. Each setting is shown with its "
				     "default: remove the \"#\" to "
				     "change it.\n"
				     "# After a change, run `maism check` on this file, `maism "
				     "reload --dry-run`, and then "
				     "`maism reload`.\n"
				     "# The manual's policy page describes groups, partitions and "
				     "QoS, and examples come "
				     "with it.\n");

	append_defaults(text, &policy_section, 0);
	return g_string_free(text, FALSE);
}
