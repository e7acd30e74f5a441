#include <yaml.h>

#include "sm/policy/file/dump.h"
#include "sm/policy/file/values.h"

enum { YAML_WIDTH = 80 };

static json_t *section_to_json(const struct section *section, const void *base)
{
	json_t *object = json_object();

	for (const struct setting *setting = section->settings; setting->key; setting++) {
		json_t *value = setting_to_json(setting, base);

		if (value)
			json_object_set_new(object, setting->key, value);
	}
	return object;
}

static json_t *list_to_json(const struct setting *setting, struct any_list list)
{
	bool keyed = setting->shape == SHAPE_BY_GUID || setting->shape == SHAPE_NAMED_SECTIONS;
	json_t *all = keyed ? json_object() : json_array();

	for (unsigned i = 0; i < list.count; i++) {
		const void *element = (const char *)list.at + i * setting_stride(setting);
		const uint64_t *guid = element;

		if (setting->shape == SHAPE_BY_GUID)
			json_object_set_new(all, value_format(&type_guid, *guid).text,
					    value_show(setting, guid + 1));
		else if (keyed)
			json_object_set_new(all, *(const char *const *)element,
					    section_to_json(setting->section, element));
		else
			json_array_append_new(
				all, setting->section ? section_to_json(setting->section, element) :
							value_show(setting, element));
	}
	return all;
}

json_t *setting_to_json(const struct setting *setting, const void *base)
{
	const void *field = (const char *)base + setting->offset;
	const struct section *section = setting->section;

	if (setting_is_list(setting)) {
		struct any_list list = setting_list(setting, base);

		return list.at ? list_to_json(setting, list) : NULL;
	}
	if (setting->given_offset && !*setting_given(setting, base))
		return NULL;
	if (!section)
		return value_show(setting, field);
	if (section->has_place &&
	    !((const struct place *)((const char *)field + section->place_offset))->line)
		return NULL;
	return section_to_json(section, field);
}

json_t *policy_to_json(const struct policy *policy)
{
	return section_to_json(&policy_section, policy);
}

static void drop_local(const struct section *section, json_t *object)
{
	for (const struct setting *setting = section->settings; setting->key; setting++) {
		if (setting->local)
			json_object_del(object, setting->key);
		else if (setting->shape == SHAPE_SECTION)
			drop_local(setting->section, json_object_get(object, setting->key));
	}
}

uint64_t policy_digest(const struct policy *policy)
{
	json_auto_t *root = policy_to_json(policy);

	drop_local(&policy_section, root);

	g_autofree char *text = json_dumps(root, JSON_COMPACT);
	g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);

	hash[2 * sizeof(uint64_t)] = '\0';
	return g_ascii_strtoull(hash, NULL, 16);
}

static int add_text(yaml_document_t *document, const char *text)
{
	/* Other YAML readers take "1:4" for a number in base 60. */
	bool quoted = strchr(text, ':') || g_ascii_strcasecmp(text, "null") == 0 || *text == '~';

	return yaml_document_add_scalar(document, NULL, (const yaml_char_t *)text, -1,
					quoted ? YAML_DOUBLE_QUOTED_SCALAR_STYLE :
						 YAML_ANY_SCALAR_STYLE);
}

static int add_json(yaml_document_t *document, json_t *json)
{
	const char *key;
	json_t *value;
	size_t index;
	int node;

	if (json_is_object(json)) {
		node = yaml_document_add_mapping(document, NULL, YAML_BLOCK_MAPPING_STYLE);
		json_object_foreach(json, key, value)
			yaml_document_append_mapping_pair(document, node, add_text(document, key),
							  add_json(document, value));
	} else if (json_is_array(json)) {
		node = yaml_document_add_sequence(document, NULL,
						  json_is_object(json_array_get(json, 0)) ?
							  YAML_BLOCK_SEQUENCE_STYLE :
							  YAML_FLOW_SEQUENCE_STYLE);
		json_array_foreach(json, index, value)
			yaml_document_append_sequence_item(document, node,
							   add_json(document, value));
	} else {
		g_autofree char *literal = json_dumps(json, JSON_ENCODE_ANY);

		node = add_text(document, json_string_value(json) ?: literal);
	}
	return node;
}

static int append_output(void *text, unsigned char *bytes, size_t length)
{
	g_string_append_len(text, (const char *)bytes, length);
	return 1;
}

char *yaml_from_json(json_t *root)
{
	GString *text = g_string_new(NULL);
	yaml_document_t document;
	yaml_emitter_t emitter;

	yaml_document_initialize(&document, NULL, NULL, NULL, 1, 1);
	add_json(&document, root);
	yaml_emitter_initialize(&emitter);
	yaml_emitter_set_output(&emitter, append_output, text);
	yaml_emitter_set_unicode(&emitter, 1);
	yaml_emitter_set_width(&emitter, YAML_WIDTH);
	yaml_emitter_dump(&emitter, &document);
	yaml_emitter_flush(&emitter);
	yaml_emitter_delete(&emitter);
	return g_string_free(text, FALSE);
}
