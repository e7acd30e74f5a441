/* The kinds of value that are held as a number. */
#include <arpa/inet.h>
#include <inttypes.h>

#include "ib/base/text.h"
#include "ib/base/time.h"
#include "sm/policy/file/values.h"

#define NUMBER_OR_HEX "\"type\": [\"integer\", \"string\"], \"pattern\": \"^0[xX][0-9a-fA-F]+$\""
#define QUANTITY(units) JSON_SCHEMA_SCALAR ", \"pattern\": \"^([0-9.]+ ?(" units ")|0)$\""
#define TIME_UNITS "us|ms|s|m|min|h|d"

enum { CODE_0_NANOSECONDS = 4096 };

struct unit {
	const char *name;
	uint64_t size;
};

/* The first unit that divides a number is the one that it is printed in. */
static const struct unit time_units[] = {
	{ "d", SECONDS(86400) },   { "h", SECONDS(3600) },
	{ "m", SECONDS(60) },	   { "s", SECONDS(1) },
	{ "ms", MILLISECONDS(1) }, { "us", 1 },
	{ "min", SECONDS(60) },	   { 0 },
};
static const struct unit size_units[] = {
	{ "GiB", 1 << 30 }, { "MiB", 1 << 20 }, { "KiB", 1 << 10 }, { "B", 1 },
	{ "G", 1 << 30 },   { "M", 1 << 20 },	{ "K", 1 << 10 },   { 0 },
};
static const struct unit rate_units[] = { { "G", 1000 }, { "Gb/s", 1000 }, { 0 } };
static const struct unit percent_units[] = { { "%", 1 }, { 0 } };

G_GNUC_PRINTF(1, 2)
static struct value_text text_of(const char *format, ...)
{
	struct value_text value;
	va_list args;

	va_start(args, format);
	g_vsnprintf(value.text, sizeof(value.text), format, args);
	va_end(args);
	return value;
}

bool value_parse_number(const char *text, uint64_t *number)
{
	bool hex = g_ascii_strncasecmp(text, "0x", 2) == 0;

	return g_ascii_string_to_unsigned(text + 2 * hex, hex ? 16 : 10, 0, UINT64_MAX, number,
					  NULL);
}

static bool parse_quantity(const char *text, const struct unit *units, uint64_t *number)
{
	size_t digits = strspn(text, "0123456789.");
	const char *name = text + digits + (text[digits] == ' ');
	g_autofree char *figure = g_strndup(text, digits);
	char *end;
	double amount = g_ascii_strtod(figure, &end);

	*number = 0;
	if (!digits || *end || amount > 1e12)
		return false;
	for (; units->name; units++) {
		if (g_ascii_strcasecmp(name, units->name) != 0 || amount * units->size > 1e18)
			continue;
		*number = (uint64_t)(amount * units->size * 2 + 1) / 2;
		return true;
	}
	return strcmp(text, "0") == 0;
}

static struct value_text format_quantity(uint64_t number, const struct unit *units)
{
	while (number % units->size)
		units++;
	return number ? text_of("%" PRIu64 "%s", number / units->size, units->name) : text_of("0");
}

static struct value_text format_number(uint64_t number)
{
	return text_of("%" PRIu64, number);
}

const struct value_type type_number = {
	"number",
	"a whole number",
	NUMBER_OR_HEX,
	.parse = value_parse_number,
	.format = format_number,
};

static struct value_text format_hex(uint64_t number)
{
	return text_of("0x%04" PRIx64, number);
}

const struct value_type type_hex = {
	"number",
	"a whole number",
	NUMBER_OR_HEX,
	.parse = value_parse_number,
	.format = format_hex,
};

static bool parse_boolean(const char *text, uint64_t *number)
{
	g_autofree char *word = g_ascii_strdown(text, -1);

	*number = g_strv_contains((const char *[]){ "true", "yes", "on", NULL }, word);
	return *number || g_strv_contains((const char *[]){ "false", "no", "off", NULL }, word);
}

const struct value_type type_boolean = {
	"boolean",
	"true or false",
	"\"enum\": [true, false, \"yes\", \"no\", \"on\", \"off\"]",
	.parse = parse_boolean,
	.words = (const char *const[]){ "false", "true", NULL },
};

static bool parse_duration(const char *text, uint64_t *number)
{
	return parse_quantity(text, time_units, number);
}

static struct value_text format_duration(uint64_t number)
{
	return format_quantity(number, time_units);
}

const struct value_type type_duration = {
	"duration",
	"a duration with its unit, such as 500ms, 10s or 5m",
	QUANTITY(TIME_UNITS),
	.parse = parse_duration,
	.format = format_duration,
};

static bool parse_seconds(const char *text, uint64_t *number)
{
	return parse_duration(text, number) && *number % SECONDS(1) == 0;
}

const struct value_type type_seconds = {
	"duration",
	"whole seconds with their unit, such as 60s or 5m",
	QUANTITY(TIME_UNITS),
	.parse = parse_seconds,
	.format = format_duration,
};

/* Devices count in doublings of 4.096 us, so a time is rounded up to the next of those. */
static bool parse_time_code(const char *text, uint64_t *code)
{
	uint64_t time;

	if (!parse_duration(text, &time))
		return false;
	for (*code = 0; *code < 32; ++*code)
		if (((uint64_t)CODE_0_NANOSECONDS << *code) / 1000 >= time)
			return true;
	return false;
}

static struct value_text format_time_code(uint64_t code)
{
	uint64_t time = ((uint64_t)CODE_0_NANOSECONDS << code) / 1000;
	uint64_t step = time > SECONDS(1) ? SECONDS(1) : time > 1000 ? 1000 : 1;

	return format_duration(time / step * step);
}

const struct value_type type_time_code = {
	"device time",
	"a duration with its unit, such as 250ms or 1s",
	QUANTITY(TIME_UNITS),
	.parse = parse_time_code,
	.format = format_time_code,
};

static bool parse_lifetime(const char *text, uint64_t *code)
{
	*code = strcmp(text, "never") == 0 ? LIFETIME_NEVER : 0;
	return *code || strcmp(text, "auto") == 0 ||
	       (parse_time_code(text, code) && *code && *code < LIFETIME_NEVER);
}

static struct value_text format_lifetime(uint64_t code)
{
	if (code && code < LIFETIME_NEVER)
		return format_time_code(code);
	return text_of("%s", code ? "never" : "auto");
}

const struct value_type type_lifetime = {
	"lifetime",
	"auto, never, or a duration from 8us to 2s",
	JSON_SCHEMA_STRING ", \"pattern\": \"^([0-9.]+ ?(" TIME_UNITS ")|auto|never)$\"",
	.parse = parse_lifetime,
	.format = format_lifetime,
};

static bool parse_size(const char *text, uint64_t *number)
{
	return parse_quantity(text, size_units, number);
}

static struct value_text format_size(uint64_t number)
{
	return format_quantity(number, size_units);
}

const struct value_type type_size = {
	"size",
	"a size with its unit, such as 64KiB, 256MiB or 1GiB",
	QUANTITY("B|[KMG](iB)?"),
	.parse = parse_size,
	.format = format_size,
};

static bool parse_percent(const char *text, uint64_t *number)
{
	return !strchr(text, '.') && parse_quantity(text, percent_units, number);
}

static struct value_text format_percent(uint64_t number)
{
	return format_quantity(number, percent_units);
}

const struct value_type type_percent = {
	"percentage",		"a whole percentage, such as 25%", QUANTITY("%"),
	.parse = parse_percent, .format = format_percent,
};

static bool parse_mtu(const char *text, uint64_t *code)
{
	uint64_t bytes;

	*code = value_parse_number(text, &bytes) && bytes <= UINT32_MAX ? mtu_code(bytes) : 0;
	return *code;
}

static struct value_text format_mtu(uint64_t code)
{
	return format_number(mtu_bytes(code));
}

const struct value_type type_mtu = {
	"MTU",
	"256, 512, 1024, 2048 or 4096 bytes, or on Omni-Path 8192 or 10240",
	"\"enum\": [256, 512, 1024, 2048, 4096, 8192, 10240]",
	.parse = parse_mtu,
	.format = format_mtu,
};

static bool parse_rate(const char *text, uint64_t *mbps)
{
	return parse_quantity(text, rate_units, mbps) && *mbps &&
	       rate_code_mbps(rate_code(*mbps)) == *mbps;
}

static struct value_text format_rate(uint64_t mbps)
{
	return text_of("%gG", (double)mbps / 1000);
}

const struct value_type type_rate = {
	"rate",
	"a link rate, such as 2.5G, 10G, 40G, 56G, 100G, 200G or 400G",
	QUANTITY("G|Gb/s"),
	.parse = parse_rate,
	.format = format_rate,
};

static bool parse_guid(const char *text, uint64_t *guid)
{
	return text_parse_guid(text, guid) && *guid;
}

static struct value_text format_64_bits(uint64_t number)
{
	return text_of("0x%016" PRIx64, number);
}

const struct value_type type_guid = {
	"GUID",
	"a GUID other than 0, such as 0x0002c90300a1b2c3 or 0002:c903:00a1:b2c3",
	JSON_SCHEMA_SCALAR,
	.parse = parse_guid,
	.format = format_64_bits,
};

const struct value_type type_key = {
	"key",
	"a 64-bit number, in decimal or after 0x",
	NUMBER_OR_HEX,
	.parse = value_parse_number,
	.format = format_64_bits,
};

static bool parse_prefix(const char *text, uint64_t *prefix)
{
	uint64_t halves[2];

	if (inet_pton(AF_INET6, text, halves) != 1)
		return parse_guid(text, prefix) && *prefix >> 56 != 0xff;
	*prefix = GUINT64_FROM_BE(halves[0]);
	return !halves[1] && *prefix && *prefix >> 56 != 0xff;
}

const struct value_type type_prefix = {
	"prefix",
	"the first 64 bits of a unicast GID, such as 0xfe80000000000000",
	JSON_SCHEMA_SCALAR,
	.parse = parse_prefix,
	.format = format_64_bits,
};

static bool parse_pkey(const char *text, uint64_t *pkey)
{
	if (!value_parse_number(text, pkey) || *pkey > UINT16_MAX)
		return false;
	*pkey &= ~PKEY_FULL;
	return *pkey;
}

const struct value_type type_pkey = {
	"P_Key",
	"a P_Key from 0x0001 to 0x7fff",
	NUMBER_OR_HEX,
	.parse = parse_pkey,
	.format = format_hex,
};

const struct value_type type_node_type = {
	"word",
	.words = (const char *const[]){ "", "host", "switch", "router", NULL },
};

/* In the order of enum path_key. */
const struct value_type type_path_key = {
	"word",
	.words = (const char *const[]){ "index0", "opensm", NULL },
};

/* In the order of enum router. */
const struct value_type type_router = {
	"word",
	.words = (const char *const[]){ "auto", "fat-tree", "dimension", "general", "up-down",
					NULL },
};

struct value_text value_format(const struct value_type *type, uint64_t number)
{
	return type->words ? text_of("%s", type->words[number]) : type->format(number);
}
