/* The kinds of value that are text or a struct, and what works on any kind. */
#include <arpa/inet.h>
#include <crypt.h>
#include <inttypes.h>

#include "ib/base/text.h"
#include "sm/policy/arena.h"
#include "sm/policy/file/values.h"
#include "sm/policy/pattern.h"

enum { NAME_MAX_LENGTH = 64, SECRET_MIN_LENGTH = 16 };

static bool read_text(const char *text, G_GNUC_UNUSED struct place place, struct arena *arena,
		      void *value)
{
	*(const char **)value = arena_string(arena, text);
	return *text;
}

static json_t *show_text(const void *value)
{
	return json_string(*(const char *const *)value);
}

const struct value_type type_text = {
	"text", "some text", JSON_SCHEMA_SCALAR, .read = read_text, .show = show_text,
};

const struct value_type type_path = {
	"path", "a file's name", JSON_SCHEMA_STRING, .read = read_text, .show = show_text,
};

static bool read_secret(const char *text, struct place place, struct arena *arena, void *value)
{
	return strlen(text) >= SECRET_MIN_LENGTH && read_text(text, place, arena, value);
}

const struct value_type type_secret = {
	"text",
	"text of at least 16 characters",
	JSON_SCHEMA_STRING,
	.read = read_secret,
	.show = show_text,
};

/* DES and MD5 are left out, and so a password that was pasted as it is cannot pass for a hash. */
static bool read_password_hash(const char *text, struct place place, struct arena *arena,
			       void *value)
{
	return g_regex_match_simple("^\\$(y|gy|7|2[aby]|5|6)\\$.*\\$[./0-9A-Za-z]{43,86}$", text,
				    G_REGEX_DOLLAR_ENDONLY, 0) &&
	       crypt_checksalt(text) != CRYPT_SALT_INVALID && read_text(text, place, arena, value);
}

const struct value_type type_password_hash = {
	"hash",
	"a hash by yescrypt, scrypt, bcrypt or SHA-2, such as `openssl passwd -6` prints",
	JSON_SCHEMA_STRING,
	.read = read_password_hash,
	.show = show_text,
};

const struct value_type type_role = {
	"word",
	.words = (const char *const[]){ [API_VIEWER] = "viewer", [API_ADMIN] = "admin", NULL },
};

static bool read_address(const char *text, struct place place, struct arena *arena, void *value)
{
	const char *colon = strrchr(text, ':');
	struct in6_addr address;

	if (!colon || !g_ascii_string_to_unsigned(colon + 1, 10, 1, UINT16_MAX, NULL, NULL))
		return false;

	bool v6 = text[0] == '[' && colon[-1] == ']';
	g_autofree char *host = g_strndup(text + v6, colon - text - 2 * v6);

	return inet_pton(v6 ? AF_INET6 : AF_INET, host, &address) == 1 &&
	       read_text(text, place, arena, value);
}

const struct value_type type_address = {
	"address",	    "a numeric address and a port, such as 127.0.0.1:9315 or \"[::]:9315\"",
	JSON_SCHEMA_STRING, .read = read_address,
	.show = show_text,
};

static bool read_mgid(const char *text, G_GNUC_UNUSED struct place place,
		      G_GNUC_UNUSED struct arena *arena, void *value)
{
	return inet_pton(AF_INET6, text, value) == 1 && *(uint8_t *)value == 0xff;
}

static json_t *show_mgid(const void *value)
{
	char text[INET6_ADDRSTRLEN];

	return json_string(inet_ntop(AF_INET6, value, text, sizeof(text)));
}

const struct value_type type_mgid = {
	"MGID",
	"a multicast GID, such as ff12:401b::1",
	JSON_SCHEMA_STRING ", \"pattern\": \"^[fF]{2}[0-9a-fA-F:.]+$\"",
	.read = read_mgid,
	.show = show_mgid,
};

static bool read_pattern(const char *text, struct place place, struct arena *arena, void *value)
{
	return pattern_is_valid(text) && read_text(text, place, arena, value);
}

const struct value_type type_pattern = {
	"pattern",
	"a description with any of *, ? and rising ranges, as in \"gpu[001-128,200]\"",
	JSON_SCHEMA_SCALAR,
	.read = read_pattern,
	.show = show_text,
};

bool value_is_name(const char *text)
{
	uint64_t guid;

	return g_ascii_isalpha(text[0]) && strlen(text) <= NAME_MAX_LENGTH &&
	       !text[strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-.")] &&
	       !text_parse_guid(text, &guid);
}

static bool read_member(const char *text, struct place place, struct arena *arena, void *value)
{
	struct policy_member *member = value;

	*member = (struct policy_member){ .place = place, .kind = MEMBER_PORT };
	return value_is_name(text) ? read_text(text, place, arena, &member->name) :
				     type_guid.parse(text, &member->port_guid);
}

static json_t *show_member(const void *value)
{
	const struct policy_member *member = value;

	return json_string(member->name ?: value_format(&type_guid, member->port_guid).text);
}

const struct value_type type_member = {
	"member",
	"a port GUID, the name of a group, or all, hosts, switches, routers or managers "
	"(descriptions belong in a group)",
	JSON_SCHEMA_SCALAR,
	.read = read_member,
	.show = show_member,
};

static bool read_reference(const char *text, struct place place, struct arena *arena, void *value)
{
	struct policy_reference *reference = value;

	reference->place = place;
	return value_is_name(text) && read_text(text, place, arena, &reference->name);
}

const struct value_type type_reference = {
	"name", "a name", JSON_SCHEMA_STRING, .read = read_reference, .show = show_text,
};

bool value_parse_pair(const char *text, const char *separator, uint64_t *first, uint64_t *second)
{
	g_auto(GStrv) parts = g_strsplit(text, separator, 2);

	return parts[0] && value_parse_number(parts[0], first) &&
	       value_parse_number(parts[1] ?: parts[0], second);
}

static bool read_range(const char *text, G_GNUC_UNUSED struct place place,
		       G_GNUC_UNUSED struct arena *arena, void *value)
{
	struct policy_range *range = value;

	return value_parse_pair(text, "-", &range->first, &range->last) &&
	       range->first <= range->last;
}

static json_t *show_range(const void *value)
{
	const struct policy_range *range = value;

	if (range->first == range->last)
		return json_sprintf("0x%" PRIx64, range->first);
	return json_sprintf("0x%" PRIx64 "-0x%" PRIx64, range->first, range->last);
}

const struct value_type type_range = {
	"range",
	"a number, or a rising range such as 0x10-0x1f",
	JSON_SCHEMA_SCALAR,
	.read = read_range,
	.show = show_range,
};

static bool read_arbitration(const char *text, G_GNUC_UNUSED struct place place,
			     G_GNUC_UNUSED struct arena *arena, void *value)
{
	uint64_t vl, weight;

	if (!strchr(text, ':') || !value_parse_pair(text, ":", &vl, &weight) || vl > 14 ||
	    weight > 255)
		return false;
	*(struct arbitration_entry *)value = (struct arbitration_entry){ vl, weight };
	return true;
}

static json_t *show_arbitration(const void *value)
{
	const struct arbitration_entry *entry = value;

	return json_sprintf("%u:%u", entry->vl, entry->weight);
}

const struct value_type type_arbitration = {
	"VL:weight",
	"a VL from 0 to 14 and a weight from 0 to 255, such as \"1:64\"",
	JSON_SCHEMA_SCALAR,
	.read = read_arbitration,
	.show = show_arbitration,
};

static bool parse_word(const char *const *words, const char *text, uint64_t *number)
{
	for (*number = 0; *text && words[*number]; ++*number)
		if (g_ascii_strcasecmp(words[*number], text) == 0)
			return true;
	return false;
}

bool value_in_range(const struct setting *setting, uint64_t number)
{
	return !setting->max || (number >= setting->min && number <= setting->max);
}

bool value_read(const struct setting *setting, const char *text, struct place place,
		struct arena *arena, void *value)
{
	const struct value_type *type = setting->type;
	uint64_t number;

	if (type->read)
		return type->read(text, place, arena, value);
	if (!(type->parse ? type->parse(text, &number) : parse_word(type->words, text, &number)) ||
	    !value_in_range(setting, number))
		return false;
	if (setting->size == sizeof(bool))
		*(bool *)value = number;
	else if (setting->size == sizeof(unsigned))
		*(unsigned *)value = number;
	else
		*(uint64_t *)value = number;
	return true;
}

json_t *value_show_number(const struct value_type *type, uint64_t number)
{
	struct value_text value = value_format(type, number);

	if (type == &type_boolean)
		return json_boolean(number);
	if (g_ascii_string_to_unsigned(value.text, 10, 0, INT64_MAX, &number, NULL))
		return json_integer(number);
	return json_string(value.text);
}

json_t *value_show(const struct setting *setting, const void *value)
{
	if (setting->type->show)
		return setting->type->show(value);

	uint64_t number = setting->size == sizeof(bool)	    ? *(const bool *)value :
			  setting->size == sizeof(unsigned) ? *(const unsigned *)value :
							      *(const uint64_t *)value;
	uint64_t not_set = setting->unset ? UINT64_MAX >> (64 - 8 * setting->size) : 0;

	if (setting->shape == SHAPE_VALUE && !setting->fallback && number == not_set)
		return NULL;
	return value_show_number(setting->type, number);
}
