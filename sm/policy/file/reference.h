/* reference: the schema, written out for people and for editors. Free each text with g_free(). */
#pragma once

/* The tables that end docs/reference/policy.md. */
char *reference_markdown(void);
/* config/policy.schema.json */
char *reference_json_schema(void);
/* config/policy.yaml: every plain setting with its default, as a comment. */
char *reference_default_policy(void);
