/* What the two halves of the importer for opafm.xml share. */
#pragma once

#include "sm/policy/import/draft.h"
#include "sm/policy/import/xml.h"

/* The instance adds to the common part, or overrides it. Either may be NULL. */
enum { SCOPE_COMMON, SCOPE_INSTANCE, SCOPE_COUNT };

/* Virtual fabrics, with their device groups, applications and multicast groups. */
void import_virtual_fabrics(struct draft *draft, struct element *const scopes[SCOPE_COUNT]);

/* Whether a child such as <Enable> is set to something other than 0. */
bool xml_flag(const struct element *parent, const char *path, bool fallback);
