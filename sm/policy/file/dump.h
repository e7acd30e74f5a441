/* dump: a policy as the JSON that would read back into it, and such JSON as YAML. */
#pragma once

#include "sm/policy/file/schema.h"

/* Every setting that has a value, in the schema's order. Secrets are never among them. */
json_t *policy_to_json(const struct policy *policy);
/* NULL if it is not set. `base` is the struct of the setting's section. */
json_t *setting_to_json(const struct setting *setting, const void *base);

/* Free the text with g_free(). */
char *yaml_from_json(json_t *root);
