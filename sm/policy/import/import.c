#include "sm/policy/import/opensm.h"

#include "ib/base/text.h"
#include "sm/policy/file/dump.h"
#include "sm/policy/file/load.h"

/* In an order in which each finds what it needs from those before it. */
static void (*const importers[SOURCE_COUNT])(struct draft *draft, const char *text) = {
	[SOURCE_CONF] = import_opensm_conf,
	[SOURCE_PARTITIONS] = import_opensm_partitions,
	[SOURCE_QOS_POLICY] = import_opensm_qos_policy,
	[SOURCE_GUID2LID] = import_opensm_guid2lid,
	[SOURCE_GUID2MKEY] = import_opensm_guid2mkey,
	[SOURCE_OPA_FM] = import_opa_fm,
};

static char *in_schema_order(const struct section *section, json_t *root)
{
	json_auto_t *sorted = json_pack("{si}", "version", 1);

	for (const struct setting *setting = section->settings; setting->key; setting++)
		if (json_object_size(json_object_get(root, setting->key)) ||
		    !json_is_object(json_object_get(root, setting->key)))
			json_object_set(sorted, setting->key, json_object_get(root, setting->key));
	return yaml_from_json(sorted);
}

static void append_comment(GString *text, const char *lead, const char *words)
{
	g_autofree char *clean = g_malloc(strlen(words) + 1);

	text_clean(clean, words, strlen(words));
	g_string_append_printf(text, "# %s%s\n", lead, clean);
}

/* The losses stay with the policy, as a comment at its top. */
static char *policy_text(struct draft *draft)
{
	GString *text = g_string_new(NULL);
	g_autofree char *yaml = in_schema_order(&policy_section, draft->policy);

	for (unsigned kind = 0; kind < SOURCE_COUNT; kind++)
		if (draft->request->sources[kind].text)
			append_comment(text, "Imported from ", draft->request->sources[kind].path);
	faults_sort(draft->faults);
	for (unsigned i = 0; i < faults_listed(draft->faults); i++) {
		g_autofree char *loss = fault_describe(faults_at(draft->faults, i));

		append_comment(text, "  ", loss);
	}
	g_string_append(text, yaml);
	return g_string_free(text, FALSE);
}

static char *keys_text(struct draft *draft)
{
	if (!json_object_size(draft->secrets))
		return NULL;
	if (!draft->request->keys_path) {
		draft_lose(
			draft, (struct place){ 0 }, true,
			"the keys are not carried over, since they are never printed: name a file "
			"for them with --keys-out");
		return NULL;
	}
	draft_put(draft->policy, "keys.file", json_string(draft->request->keys_path));
	return in_schema_order(&secrets_section, draft->secrets);
}

/* Settings that are each sound may still contradict each other. */
static bool check_result(const struct import_result *result, struct faults *faults)
{
	FAULTS(found);

	shared_release(policy_read_text(result->policy, "", result->keys ?: "", &found));
	for (unsigned i = 0; i < faults_listed(&found); i++)
		if (!faults_at(&found, i)->warning)
			faults_error(faults, (struct place){ 0 },
				     "the policy would not be valid: %s",
				     faults_at(&found, i)->text);
	return !found.errors;
}

static bool is_blank(const char *text)
{
	struct lines lines = { .rest = text };
	bool blank = !lines_next(&lines);

	g_free(lines.line);
	return blank;
}

/* OpenSM runs as it would without a file that holds only comments. */
static void import_source(struct draft *draft, enum source_kind kind, const char *text)
{
	unsigned faults_before = draft->faults->errors + draft->faults->warnings;

	if (!is_blank(text) || kind == SOURCE_OPA_FM)
		importers[kind](draft, text);
	else if (kind != SOURCE_GUID2MKEY)
		draft_lose(draft, (struct place){ 0 }, !strchr(text, '#'),
			   "the file sets nothing%s: is it the right one?",
			   kind == SOURCE_PARTITIONS ? ", so every port may talk to every other" :
						       "");
	if (draft->faults->errors + draft->faults->warnings > faults_before)
		faults_explain_blanks(draft->faults, text);
}

struct import_result import_run(const struct import_request *request, struct faults *faults)
{
	json_auto_t *policy = json_object(), *secrets = json_object(), *partitions = json_object();
	const char *qos_policy = request->sources[SOURCE_QOS_POLICY].text;
	struct draft draft = { request, faults, policy, secrets,
			       .opensm = { .qos = qos_policy,
					   .qos_policy = qos_policy && !is_blank(qos_policy),
					   .partitions = partitions } };
	struct import_result result = { 0 };

	for (unsigned kind = 0; kind < SOURCE_COUNT; kind++) {
		faults->file = request->sources[kind].path;
		if (request->sources[kind].text)
			import_source(&draft, kind, request->sources[kind].text);
	}
	faults->file = NULL;
	if (faults->errors)
		return result;
	if (draft.opensm.qos)
		opensm_default_tables(&draft);
	if (draft.opensm.qos && !draft.opensm.qos_policy)
		draft_put(policy, "qos.any_sl", json_true());
	result.keys = keys_text(&draft);
	result.policy = policy_text(&draft);
	result.grave_losses = draft.grave_losses;
	if (!check_result(&result, faults)) {
		g_clear_pointer(&result.policy, g_free);
		g_clear_pointer(&result.keys, g_free);
	}
	return result;
}
