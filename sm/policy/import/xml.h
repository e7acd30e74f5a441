/* xml: a document as a tree of elements and their texts. Attributes are dropped, entities refused.
 */
#pragma once

#include "sm/policy/faults.h"

struct element {
	char *name;
	GString *text; /* without outer blanks */
	struct place place;
	struct element *parent, *first_child, *last_child, *next;
	unsigned serial; /* rises through the document */
};

/* NULL, with the reason among `faults`, if it is not well formed or is too deep or too large. */
struct element *xml_read(const char *text, struct faults *faults);
void xml_free(struct element *root);

/* The last element at a path such as "Sm/Lmc", or NULL. `parent` may be NULL. */
struct element *xml_find(const struct element *parent, const char *path);
/* Its text, or "". */
const char *xml_text(const struct element *parent, const char *path);

/* Whichever stands later in the document. Either may be NULL. */
const struct element *xml_later(const struct element *a, const struct element *b);

/* The first element from `element` on that has this name. */
struct element *xml_seek(struct element *element, const char *name);

#define XML_EACH(child, parent, name)                                                              \
	for (struct element * (child) = xml_seek((parent) ? (parent)->first_child : NULL, name);   \
	     (child); (child) = xml_seek((child)->next, name))
