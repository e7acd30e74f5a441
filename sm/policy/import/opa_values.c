#include <inttypes.h>

#include "sm/policy/import/opa_values.h"

static uint64_t refuse(struct draft *draft, const struct element *element, const char *expected,
		       uint64_t fallback)
{
	faults_error(draft->faults, element->place, "%s must be %s", element->name, expected);
	return fallback;
}

uint64_t opa_number(struct draft *draft, const struct element *element, uint64_t max,
		    uint64_t fallback)
{
	uint64_t number = fallback;

	if (!element || (value_parse_number(element->text->str, &number) && number <= max))
		return number;

	g_autofree char *expected = g_strdup_printf("a number from 0 to %" PRIu64, max);

	return refuse(draft, element, expected, fallback);
}

bool opa_flag(struct draft *draft, const struct element *parent, const char *path, bool fallback)
{
	const struct element *element = xml_find(parent, path);
	uint64_t number = fallback;

	if (element && !value_parse_number(element->text->str, &number))
		return refuse(draft, element, "0 or 1", fallback);
	return number;
}

static bool parse_hex(char *text, uint64_t *number)
{
	g_strstrip(text);
	if (g_ascii_strncasecmp(text, "0x", 2) == 0)
		text += 2;
	return g_ascii_string_to_unsigned(text, 16, 0, UINT64_MAX, number, NULL);
}

uint64_t opa_guid(struct draft *draft, const struct element *element)
{
	uint64_t guid = 0;

	if (element && !parse_hex(element->text->str, &guid))
		return refuse(draft, element, "up to 16 hex digits", 0);
	return guid;
}

uint16_t opa_pkey(struct draft *draft, const struct element *element)
{
	uint64_t pkey = 0;

	if (element &&
	    (!parse_hex(element->text->str, &pkey) || pkey > UINT16_MAX || !(pkey & ~PKEY_FULL)))
		return refuse(draft, element, type_pkey.expected, 0);
	return pkey & ~PKEY_FULL;
}

static bool parse_id(const char *text, bool is_gid, wide_id *id)
{
	g_auto(GStrv) halves = g_strsplit(text, ":", 0);
	uint64_t half;

	*id = 0;
	for (char **at = halves; *at; at++) {
		if (!parse_hex(*at, &half))
			return false;
		*id = *id << 64 | half;
	}
	return g_strv_length(halves) == 1U + is_gid;
}

bool opa_id_set(struct draft *draft, const struct element *element, struct id_set *set)
{
	bool is_gid = g_str_has_prefix(element->name, "MGID");
	bool masked = g_str_has_suffix(element->name, "Masked");
	bool paired = masked || g_str_has_suffix(element->name, "Range");
	g_auto(GStrv) parts = g_strsplit(element->text->str, masked ? "*" : "-", 0);
	wide_id first, second;

	if (g_strv_length(parts) != 1U + paired || !parse_id(parts[0], is_gid, &first) ||
	    !parse_id(parts[paired], is_gid, &second)) {
		g_autofree char *expected = g_strconcat(
			masked ? "VALUE*MASK, each " :
			paired ? "FIRST-LAST, each " :
				 "",
			is_gid ? "two hex numbers joined by \":\"" : "a hex number", NULL);

		return refuse(draft, element, expected, false);
	}
	/* opa-fm masks the value of a service ID, but takes that of an MGID as it is. */
	if (masked && !is_gid)
		first &= second;
	*set = masked ? (struct id_set){ first, first, second } :
			(struct id_set){ first, MAX(first, second), ~(wide_id)0 };
	return true;
}

static bool is_unlimited(const struct element *element)
{
	return !element || g_ascii_strcasecmp(element->text->str, "unlimited") == 0;
}

unsigned opa_mtu(struct draft *draft, const struct element *element, unsigned fallback)
{
	uint64_t code;

	if (is_unlimited(element))
		return fallback;
	if (opa_is_code(element))
		return opa_number(draft, element, mtu_code(10240), 0) ?: fallback;
	if (!type_mtu.parse(element->text->str, &code))
		return refuse(draft, element, "2048, 4096, 8192, 10240 or Unlimited", fallback);
	return code;
}

unsigned opa_rate(struct draft *draft, const struct element *element, unsigned fallback)
{
	/* Omni-Path borrows the code of the nearest InfiniBand rate. */
	static const struct {
		const char *names;
		unsigned mbps;
	} rates[] = {
		{ "12.5 12.5g", 14000 }, { "25 25g", 25000 },	 { "37.5 37.5g", 40000 },
		{ "50 50g", 56000 },	 { "75 75g", 80000 },	 { "100 100g", 100000 },
		{ "200 200g", 200000 },	 { "400 400g", 400000 },
	};

	if (is_unlimited(element))
		return fallback;
	if (opa_is_code(element))
		return rate_code_mbps(opa_number(draft, element, UINT8_MAX, 0)) ?:
			       refuse(draft, element, "the code of a rate", fallback);

	g_autofree char *text = g_ascii_strdown(element->text->str, -1);

	for (size_t i = 0; i < G_N_ELEMENTS(rates); i++)
		if (matches_any(rates[i].names, text))
			return rates[i].mbps;
	return refuse(draft, element, "12.5g, 25g, 37.5g, 50g, 75g, 100g, 200g, 400g or Unlimited",
		      fallback);
}

unsigned opa_percent(struct draft *draft, const struct element *element)
{
	uint64_t percent = 0;

	if (element && (!type_percent.parse(element->text->str, &percent) || percent > 100))
		return refuse(draft, element, "from 1% to 100%", 0);
	return percent;
}

const struct element *opa_either(const struct element *parent, const char *path)
{
	g_autofree char *code_path = g_strconcat(path, "_Int", NULL);

	return xml_later(xml_find(parent, path), xml_find(parent, code_path));
}

bool opa_is_code(const struct element *element)
{
	return g_str_has_suffix(element->name, "_Int");
}

void opa_check_tags(struct draft *draft, const struct element *parent, const char *names)
{
	g_auto(GStrv) known = g_strsplit(names, " ", 0);

	for (const struct element *child = parent->first_child; child; child = child->next) {
		struct suggestion suggestion = { .word = child->name };

		if (g_strv_contains((const char *const *)known, child->name))
			continue;
		for (char **name = known; *name; name++)
			suggestion_offer(&suggestion, *name);
		draft_lose(draft, child->place, false,
			   "<%.64s> means nothing in <%s>, and is passed over as by opa-fm%s",
			   child->name, parent->name, suggestion_text(&suggestion, ""));
	}
}
