/* The bytes are the settings in YAML, the name map and any plan, each ended by a NUL. */
#include "sm/policy/shared.h"

#include <errno.h>

#include "ib/base/text.h"
#include "ib/name_map.h"
#include "sm/policy/arena.h"
#include "sm/policy/file/dump.h"
#include "sm/policy/file/load.h"
#include "sm/policy/file/values.h"

static bool is_default(const struct setting *setting, const json_t *value)
{
	uint64_t number;

	if (!setting->fallback || setting->given_offset || setting->type->read ||
	    !value_read(setting, setting->fallback, (struct place){ 0 }, NULL, &number))
		return false;
	json_auto_t *fallback = value_show(setting, &number);

	return json_equal(value, fallback);
}

static void prune(const struct section *section, json_t *object, bool keep_local);

static void prune_below(const struct setting *setting, json_t *value, bool keep_local)
{
	const char *name;
	json_t *element;
	size_t index;

	if (setting->shape == SHAPE_SECTION)
		prune(setting->section, value, keep_local);
	if (setting->shape == SHAPE_NAMED_SECTIONS)
		json_object_foreach(value, name, element)
			prune(setting->section, element, keep_local);
	if (setting->shape == SHAPE_SECTIONS)
		json_array_foreach(value, index, element)
			prune(setting->section, element, keep_local);
}

static void prune(const struct section *section, json_t *object, bool keep_local)
{
	for (const struct setting *setting = section->settings; setting->key; setting++) {
		json_t *value = json_object_get(object, setting->key);

		if (!value)
			continue;
		prune_below(setting, value, keep_local);
		/* A section that has a place means something by being there. */
		bool is_bare = setting->shape == SHAPE_SECTION && !setting->section->has_place &&
			       !json_object_size(value);

		if (is_bare || is_default(setting, value) || (setting->local && !keep_local))
			json_object_del(object, setting->key);
	}
}

static json_t *stated(const struct policy *policy, bool keep_local)
{
	json_auto_t *all = policy_to_json(policy);
	json_t *root = json_pack("{si}", "version", policy->version);

	prune(&policy_section, all, keep_local);
	json_object_update(root, all);
	return root;
}

json_t *policy_stated_json(const struct policy *policy)
{
	return stated(policy, true);
}

static int append_names(GString *bytes, const char *path, struct error *err)
{
	g_autofree char *text = NULL;
	int status = path ? text_read_file(path, POLICY_SHARED_MAX, &text, NULL, err) : 0;

	for (char *rest = text; rest;) {
		const char *line = g_strstrip(strsep(&rest, "\n"));

		if (*line && *line != '#')
			g_string_append_printf(bytes, "%s\n", line);
	}
	return status;
}

GBytes *policy_share(const struct policy *policy, struct error *err)
{
	json_auto_t *settings = stated(policy, false);
	g_autofree char *yaml = yaml_from_json(settings);
	g_autoptr(GString) bytes = g_string_new_len(yaml, strlen(yaml) + 1);

	if (append_names(bytes, policy->manager.node_name_map, err))
		return NULL;
	if (policy->topology.plan)
		g_string_append(g_string_append_c(bytes, '\0'), policy->topology.text);
	if (bytes->len < POLICY_SHARED_MAX)
		return g_bytes_new(bytes->str, bytes->len + 1);
	error_set(err, -EFBIG,
		  "%s comes to more than %d MiB when it is written out; name ports by groups",
		  policy->path, POLICY_SHARED_MAX >> 20);
	return NULL;
}

const char *policy_shared_names(GBytes *shared)
{
	return strchr(g_bytes_get_data(shared, NULL), '\0') + 1;
}

const char *policy_shared_plan(GBytes *shared)
{
	size_t size;
	const char *bytes = g_bytes_get_data(shared, &size);
	const char *plan = strchr(policy_shared_names(shared), '\0') + 1;

	return plan < bytes + size ? plan : NULL;
}

/* Strings and lists stay where they are. */
static void copy_local(const struct section *section, void *to, const void *from)
{
	for (const struct setting *setting = section->settings; setting->key; setting++) {
		void *field = (char *)to + setting->offset;
		const void *source = (const char *)from + setting->offset;

		if (setting->shape == SHAPE_SECTION)
			copy_local(setting->section, field, source);
		if (!setting->local)
			continue;
		if (setting->given_offset)
			*setting_given(setting, to) = *setting_given(setting, from);
		memcpy(field, source,
		       setting_is_list(setting) ? sizeof(struct any_list) : setting->size);
	}
}

static bool is_text(GBytes *shared)
{
	size_t size;
	const char *bytes = g_bytes_get_data(shared, &size);

	return size && !bytes[size - 1] && strlen(bytes) < size - 1 &&
	       g_utf8_validate(bytes, -1, NULL) &&
	       g_utf8_validate(policy_shared_names(shared), -1, NULL) &&
	       g_utf8_validate(policy_shared_plan(shared) ?: "", -1, NULL);
}

struct policy *policy_compose(GBytes *shared, const struct policy *local, struct error *err)
{
	FAULTS(faults);

	if (!is_text(shared)) {
		error_set(err, -EINVAL, "it is not text");
		return NULL;
	}
	struct policy *policy =
		policy_read_text(g_bytes_get_data(shared, NULL), "the stored policy", "", &faults);

	if (faults_summarize(&faults, err))
		return NULL;
	arena_keep(policy->arena, local->arena);
	copy_local(&policy_section, policy, local);
	policy->secrets = local->secrets;
	if (*policy_shared_names(shared))
		policy->names = name_map_parse(policy_shared_names(shared));
	if (policy_shared_plan(shared) &&
	    policy_set_plan(policy, "the stored plan", policy_shared_plan(shared), err))
		shared_release(g_steal_pointer(&policy));
	return policy;
}
