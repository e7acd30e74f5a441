#include "sm/sa/query/values.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>

#include "ib/base/text.h"
#include "ib/rate.h"
#include "sm/core/json.h"

enum { WORDS = 12, TEXT_MAX = 64 };

static const char *const units[SA_KIND_COUNT] = {
	[SA_MTU] = "_bytes", [SA_RATE] = "_gbps", [SA_LIFETIME] = "_seconds"
};

static const char *const words[SA_KIND_COUNT][WORDS] = {
	[SA_FLAG] = { "false", "true" },
	[SA_NODE_TYPE] = { NULL, "host", "switch", "router" },
	[SA_PORT_STATE] = { NULL, "down", "init", "armed", "active" },
	[SA_PHYSICAL_STATE] = { NULL, "sleep", "polling", "disabled", "training", "link_up",
				"recovering", "test", NULL, "offline", NULL, "test" },
	[SA_MANAGER_STATE] = { "not_active", "discovering", "standby", "master" },
};

static const char *const join_states[] = { "full", "non_member", "send_only", "send_only_full" };

struct value_key value_key(const struct sa_field *field)
{
	struct value_key key;

	g_snprintf(key.text, sizeof(key.text), "%s%s", field->name, units[field->kind] ?: "");
	return key;
}

static json_t *long_json(const struct sa_field *field, const uint8_t *bytes)
{
	char text[2 * TEXT_MAX + 3] = "0x";

	if (field->kind == SA_GID)
		inet_ntop(AF_INET6, bytes, text, sizeof(text));
	else if (field->kind == SA_TEXT)
		text_clean(text, bytes, field->bits / 8);
	else
		for (unsigned at = 0; at < field->bits / 8U; at++)
			g_snprintf(text + 2 + 2 * at, 3, "%02x", bytes[at]);
	return json_string(text);
}

static json_t *join_state_json(uint64_t value)
{
	json_t *states = json_array();

	for (size_t bit = 0; bit < G_N_ELEMENTS(join_states); bit++)
		if (value & 1U << bit)
			json_array_append_new(states, json_string(join_states[bit]));
	return states;
}

static json_t *element_json(const struct sa_field *field, uint64_t value)
{
	switch (field->kind) {
	case SA_NUMBER:
	case SA_LID:
		return json_count(value);
	case SA_FLAG:
		return json_boolean(value);
	case SA_MTU:
		return mtu_bytes(value) ? json_integer(mtu_bytes(value)) : json_null();
	case SA_RATE:
		return rate_code_mbps(value) ? json_real(rate_code_mbps(value) / 1000.0) :
					       json_null();
	case SA_LIFETIME:
		return json_real(4.096e-6 * (double)SA_BIT(value));
	case SA_JOIN_STATE:
		return join_state_json(value);
	case SA_WEIGHT:
		return json_pack("{sisi}", "vl", (int)(value >> 8), "weight", (int)(value & 0xff));
	case SA_LIMITS:
		return json_pack("{sisi}", "dedicated", (int)(value >> 16), "shared",
				 (int)(value & 0xffff));
	case SA_NODE_TYPE:
	case SA_PORT_STATE:
	case SA_PHYSICAL_STATE:
	case SA_MANAGER_STATE:
		return value < WORDS && words[field->kind][value] ?
			       json_string(words[field->kind][value]) :
			       json_null();
	default:
		return json_sprintf("0x%0*" PRIx64, (field->bits + 3) / 4, value);
	}
}

json_t *value_json(const struct sa_field *field, const uint8_t *record, bool whole)
{
	unsigned count = field->count;

	if (field->bits > 64)
		return long_json(field, record + field->offset / 8);
	if (!field->count)
		return element_json(field, field_get(record, sa_element(field, 0)));
	json_t *array = json_array();

	while (!whole && field->kind != SA_NUMBER && count &&
	       !field_get(record, sa_element(field, count - 1)))
		count--;
	for (unsigned at = 0; at < count; at++)
		json_array_append_new(
			array, element_json(field, field_get(record, sa_element(field, at))));
	return array;
}

static bool parse_number(const char *text, uint64_t most, uint64_t *value)
{
	bool hex = g_ascii_strncasecmp(text, "0x", 2) == 0;

	return g_ascii_string_to_unsigned(text + (hex ? 2 : 0), hex ? 16 : 10, 0, most, value,
					  NULL);
}

static bool parse_word(const char *const *list, size_t count, const char *text, uint64_t *value)
{
	for (*value = 0; *value < count; ++*value)
		if (list[*value] && g_ascii_strcasecmp(list[*value], text) == 0)
			return true;
	return false;
}

/* The code whose value, in the field's unit, is within a hundredth of the one given. */
static bool parse_measure(const struct sa_field *field, const char *text, uint64_t *code)
{
	char *end;
	double given = g_ascii_strtod(text, &end);

	for (*code = 0; !*end && *code <= field_max(sa_element(field, 0)); ++*code) {
		json_auto_t *value = element_json(field, *code);

		if (given > 0.99 * json_number_value(value) &&
		    given < 1.01 * json_number_value(value))
			return true;
	}
	return false;
}

static bool parse_element(const struct sa_field *field, const char *text, uint64_t *value)
{
	if (units[field->kind])
		return parse_measure(field, text, value);
	if (field->kind == SA_GUID)
		return text_parse_guid(text, value);
	if (field->kind == SA_JOIN_STATE &&
	    parse_word(join_states, G_N_ELEMENTS(join_states), text, value)) {
		*value = SA_BIT(*value);
		return true;
	}
	return parse_word(words[field->kind], WORDS, text, value) ||
	       parse_number(text, field_max(sa_element(field, 0)), value);
}

static bool parse_long(const struct sa_field *field, const char *text, uint8_t *bytes)
{
	size_t size = field->bits / 8;

	if (field->kind == SA_GID)
		return inet_pton(AF_INET6, text, bytes) == 1;
	if (field->kind == SA_TEXT)
		return g_strlcpy((char *)bytes, text, size + 1) <= size;
	if (!g_str_has_prefix(text, "0x") || strlen(text) != 2 + 2 * size)
		return false;
	for (size_t at = 0; at < 2 * size; at++) {
		if (!g_ascii_isxdigit(text[2 + at]))
			return false;
		bytes[at / 2] = bytes[at / 2] << 4 | g_ascii_xdigit_value(text[2 + at]);
	}
	return true;
}

int value_parse(const struct sa_field *field, const char *text, struct sa_question *question,
		struct error *err)
{
	static const char *const forms[SA_KIND_COUNT] = {
		[SA_FLAG] = "true or false",
		[SA_GUID] = "a GUID, such as 0x0002c90300001234",
		[SA_GID] = "a GID, such as fe80::2:c903:0:1234",
		[SA_TEXT] = "at most 64 bytes of text",
		[SA_BYTES] = "0x and two hex digits for each byte",
		[SA_MTU] = "an MTU in bytes, such as 4096",
		[SA_RATE] = "a link rate in Gb/s, such as 100",
		[SA_LIFETIME] = "4.096 microseconds times a power of two, in seconds",
		[SA_NODE_TYPE] = "host, switch or router",
		[SA_PORT_STATE] = "down, init, armed or active",
		[SA_PHYSICAL_STATE] = "a state such as polling, disabled or link_up",
		[SA_MANAGER_STATE] = "not_active, discovering, standby or master",
		[SA_JOIN_STATE] = "full, non_member, send_only or send_only_full",
	};
	uint8_t bytes[TEXT_MAX + 1] = { 0 };
	uint64_t value;

	if (field->bits > 64 && parse_long(field, text, bytes))
		sa_question_put_bytes(question, field->name, bytes, sizeof(bytes));
	else if (field->bits <= 64 && parse_element(field, text, &value))
		sa_question_put(question, field->name, value);
	else if (forms[field->kind])
		return error_set(err, -EINVAL, "%s=%s: give %s", field->name, text,
				 forms[field->kind]);
	else
		return error_set(err, -EINVAL, "%s=%s: give a number from 0 to %" PRIu64,
				 field->name, text, field_max(sa_element(field, 0)));
	return 0;
}
