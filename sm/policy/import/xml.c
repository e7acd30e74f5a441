#include <expat.h>

#include "sm/policy/import/xml.h"

enum { DEPTH_MAX = 16, ELEMENTS_MAX = 200000 };

struct builder {
	XML_Parser parser;
	struct element *root, *open;
	unsigned depth, count;
	const char *refusal;
};

static struct place place_now(XML_Parser parser)
{
	return (struct place){ XML_GetCurrentLineNumber(parser),
			       XML_GetCurrentColumnNumber(parser) + 1 };
}

static void refuse(struct builder *builder, const char *why)
{
	builder->refusal = why;
	XML_StopParser(builder->parser, XML_FALSE);
}

static void start_element(void *context, const char *name, G_GNUC_UNUSED const char **attributes)
{
	struct builder *builder = context;
	struct element *parent = builder->open, *element = g_new0(struct element, 1);

	*element = (struct element){ g_strdup(name), g_string_new(NULL), place_now(builder->parser),
				     .parent = parent, .serial = builder->count };
	if (!parent)
		builder->root = element;
	else if (parent->last_child)
		parent->last_child = parent->last_child->next = element;
	else
		parent->first_child = parent->last_child = element;
	builder->open = element;
	if (++builder->depth > DEPTH_MAX)
		refuse(builder, "it is nested more than 16 deep");
	else if (++builder->count > ELEMENTS_MAX)
		refuse(builder, "it has more than 200,000 elements");
}

static void end_element(void *context, G_GNUC_UNUSED const char *name)
{
	struct builder *builder = context;
	GString *text = builder->open->text;

	g_string_truncate(text, strlen(g_strstrip(text->str)));
	builder->open = builder->open->parent;
	builder->depth--;
}

static void add_text(void *context, const char *text, int length)
{
	g_string_append_len(((struct builder *)context)->open->text, text, length);
}

static void start_doctype(void *context, G_GNUC_UNUSED const char *name,
			  G_GNUC_UNUSED const char *system_id, G_GNUC_UNUSED const char *public_id,
			  G_GNUC_UNUSED int has_subset)
{
	refuse(context, "it has a DOCTYPE, which could define entities");
}

struct element *xml_read(const char *text, struct faults *faults)
{
	struct builder builder = { .parser = XML_ParserCreate("UTF-8") };

	XML_SetUserData(builder.parser, &builder);
	XML_SetElementHandler(builder.parser, start_element, end_element);
	XML_SetCharacterDataHandler(builder.parser, add_text);
	XML_SetStartDoctypeDeclHandler(builder.parser, start_doctype);
	if (XML_Parse(builder.parser, text, strlen(text), XML_TRUE) != XML_STATUS_OK) {
		faults_error(faults, place_now(builder.parser), "this XML cannot be read: %s",
			     builder.refusal ?: XML_ErrorString(XML_GetErrorCode(builder.parser)));
		g_clear_pointer(&builder.root, xml_free);
	}
	XML_ParserFree(builder.parser);
	return builder.root;
}

void xml_free(struct element *root)
{
	while (root) {
		struct element *next = root->next;

		xml_free(root->first_child);
		g_free(root->name);
		g_string_free(root->text, TRUE);
		g_free(root);
		root = next;
	}
}

struct element *xml_seek(struct element *element, const char *name)
{
	while (element && strcmp(element->name, name) != 0)
		element = element->next;
	return element;
}

struct element *xml_find(const struct element *parent, const char *path)
{
	const char *slash = strchrnul(path, '/');
	g_autofree char *name = g_strndup(path, slash - path);
	struct element *found = NULL;

	XML_EACH(child, parent, name)
		found = (*slash ? xml_find(child, slash + 1) : child) ?: found;
	return found;
}

const char *xml_text(const struct element *parent, const char *path)
{
	const struct element *element = xml_find(parent, path);

	return element ? element->text->str : "";
}

const struct element *xml_later(const struct element *a, const struct element *b)
{
	return !a || (b && b->serial > a->serial) ? b : a;
}
