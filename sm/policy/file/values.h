/* values: the kinds of value that a policy holds, and how each is read and written. */
#pragma once

#include "sm/policy/file/schema.h"

#define JSON_SCHEMA_STRING "\"type\": \"string\""
#define JSON_SCHEMA_SCALAR "\"type\": [\"string\", \"number\"]"

extern const struct value_type type_number, type_hex, type_boolean, type_duration, type_seconds,
	type_time_code, type_lifetime, type_size, type_percent, type_mtu, type_rate, type_guid,
	type_key, type_prefix, type_pkey, type_node_type, type_text, type_path, type_secret,
	type_router, type_path_key, type_address, type_mgid, type_pattern, type_member,
	type_reference, type_range, type_arbitration, type_role, type_password_hash;

/* Decimal, or hex after 0x. */
bool value_parse_number(const char *text, uint64_t *number);
/* Two such numbers. One alone stands for both. */
bool value_parse_pair(const char *text, const char *separator, uint64_t *first, uint64_t *second);
bool value_is_name(const char *text);

/* False if the text is not of the setting's type, or is out of its range. */
bool value_read(const struct setting *setting, const char *text, struct place place,
		struct arena *arena, void *value);
/* As it would be written, or NULL if it is not set. */
json_t *value_show(const struct setting *setting, const void *value);

/* These three are for numbers. */
struct value_text value_format(const struct value_type *type, uint64_t number);
json_t *value_show_number(const struct value_type *type, uint64_t number);
bool value_in_range(const struct setting *setting, uint64_t number);
