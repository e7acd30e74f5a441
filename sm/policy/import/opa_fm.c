/* opafm.xml: finds the instance to import, and the common part that it builds on. */
#include "sm/policy/import/opa_fm.h"

const struct element *opa_setting(const struct element *const scopes[SCOPE_COUNT], const char *path)
{
	return opa_either(scopes[SCOPE_INSTANCE], path) ?: opa_either(scopes[SCOPE_COMMON], path);
}

static bool starts(struct draft *draft, const struct element *root, const struct element *instance)
{
	const struct element *const scopes[] = { xml_find(root, "Common"), instance };

	return opa_flag(draft, instance, "Shared/Start", false) &&
	       opa_number(draft, opa_setting(scopes, "Sm/Start"), UINT32_MAX, 1);
}

static const struct element *choose_instance(struct draft *draft, const struct element *root)
{
	const char *wanted = draft->request->instance;
	const struct element *chosen = NULL, *last = NULL;
	unsigned count = 0;

	XML_EACH(instance, root, "Fm") {
		g_autofree char *by_number = g_strdup_printf("fm%u", count++);
		const char *given = xml_text(instance, "Shared/Name");
		const char *name = *given ? given : by_number;

		last = instance;
		if (wanted ? strcmp(wanted, name) != 0 : !starts(draft, root, instance))
			continue;
		if (chosen && !wanted)
			draft_lose(draft, instance->place, false,
				   "the instance \"%.64s\" starts too: import it with --instance",
				   name);
		chosen = chosen ?: instance;
	}
	if (!chosen && !wanted && count == 1)
		return last;
	if (!chosen)
		faults_error(draft->faults, root->place,
			     "%s%s; give the <Name> of an <Fm> with --instance",
			     wanted ? "no instance is named " : "no instance starts", wanted ?: "");
	return chosen;
}

static const struct element *find_common(struct draft *draft, const struct element *root,
					 const struct element *instance)
{
	const struct element *found = NULL;

	XML_EACH(common, root, "Common")
		if (found || xml_later(common, instance) == common)
			faults_error(
				draft->faults, common->place,
				"there must be one <Common>, before every <Fm>; move what this "
				"one holds there");
		else
			found = common;
	return found;
}

/* opafmconfigpp puts the files of a folder in place of such a comment, if that folder exists. */
static void list_includes(struct draft *draft, const char *text)
{
	g_autoptr(GRegex) include =
		g_regex_new("^<!--\\s*INCLUDE:(DG|VF)_DIR=", G_REGEX_RAW, 0, NULL);
	struct lines lines = { .rest = text };

	while (lines_next(&lines))
		if (g_regex_match(include, lines.line, 0, NULL))
			draft_lose(draft, lines.place, !strstr(text, "<!-- Generated file."),
				   "the files of this folder are left out: if there are any, run "
				   "opafmconfigpp and import the opafm.xml that it writes");
}

static void import_config(struct draft *draft, const struct element *root)
{
	const struct element *instance = choose_instance(draft, root);

	if (!instance)
		return;

	const struct element *const scopes[] = { find_common(draft, root, instance), instance };

	opa_check_tags(draft, root, "XmlDebug Common Fm");
	import_opa_settings(draft, scopes);
	import_opa_guards(draft, scopes);
	import_virtual_fabrics(draft, scopes);
}

void import_opa_fm(struct draft *draft, const char *text)
{
	struct element *root = xml_read(text, draft->faults);

	if (root && strcmp(root->name, "Config") != 0) {
		faults_error(draft->faults, root->place,
			     "this is not an opafm.xml, which starts with <Config>");
	} else if (root) {
		import_config(draft, root);
		list_includes(draft, text);
	}
	xml_free(root);
}
