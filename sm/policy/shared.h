/*
 * shared: the part of a policy that all of a fabric's managers have in common, as bytes.
 *
 * It is every setting that the schema does not mark as local, the lines of the node name map, since
 * they decide who is in a group, and the plan. Nothing from the keys file is in it. Comments,
 * layout and settings at their default are left out, so files that mean the same give the same
 * bytes.
 */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "sm/policy/policy.h"

enum { POLICY_SHARED_MAX = 48 << 20 };

/* NULL if the name map cannot be read, or the whole is too large. */
GBytes *policy_share(const struct policy *policy, struct error *err);
/*
 * A policy with that shared part, and with the local settings and secrets of `local`. The bytes are
 * untrusted: they pass the checks of a file, and cause no file to be opened.
 */
struct policy *policy_compose(GBytes *shared, const struct policy *local, struct error *err);

/* The settings that are not at their default, local ones too, as a file would hold them. */
json_t *policy_stated_json(const struct policy *policy);
/* The name map's lines, in bytes that policy_compose() has taken. */
const char *policy_shared_names(GBytes *shared);
/* The plan's text in such bytes, or NULL. */
const char *policy_shared_plan(GBytes *shared);
