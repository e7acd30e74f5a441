#include "sm/policy/file/value_congestion.h"

#include "ib/congestion.h"

static bool add_range(uint8_t *mask, char *text, unsigned last)
{
	struct policy_range range;

	if (!type_range.read(g_strstrip(text), (struct place){ 0 }, NULL, &range) ||
	    range.last > last)
		return false;
	for (unsigned number = range.first; number <= range.last; number++)
		field_put(mask, CC_MASK_BIT(number), 1);
	return true;
}

static bool read_set(const char *text, unsigned last, struct number_set *set)
{
	g_auto(GStrv) ranges = g_strsplit(text, ",", 0);

	*set = (struct number_set){ .kind = strcmp(text, "all") == 0 ? SET_ALL : SET_LISTED };
	if (set->kind == SET_ALL || strcmp(text, "none") == 0)
		return true;
	for (char **range = ranges; *range; range++)
		if (!add_range(set->listed, *range, last))
			return false;
	return *ranges;
}

static bool read_ports(const char *text, G_GNUC_UNUSED struct place place,
		       G_GNUC_UNUSED struct arena *arena, void *value)
{
	*(struct number_set *)value = (struct number_set){ .kind = SET_HOSTS };
	return strcmp(text, "hosts") == 0 || read_set(text, CC_MASK_BITS - 1, value);
}

static bool read_sls(const char *text, G_GNUC_UNUSED struct place place,
		     G_GNUC_UNUSED struct arena *arena, void *value)
{
	return read_set(text, CC_SLS_MAX - 1, value);
}

static json_t *show_set(const void *value)
{
	const struct number_set *set = value;
	g_autoptr(GString) text = g_string_new(NULL);

	if (set->kind == SET_UNSTATED)
		return NULL;
	if (set->kind != SET_LISTED)
		return json_string(set->kind == SET_ALL ? "all" : "hosts");
	for (unsigned first = 0, end; first < CC_MASK_BITS; first = end + 1) {
		for (end = first; end < CC_MASK_BITS && field_get(set->listed, CC_MASK_BIT(end));)
			end++;
		if (end > first)
			g_string_append_printf(text, "%s%u", text->len ? "," : "", first);
		if (end > first + 1)
			g_string_append_printf(text, "-%u", end - 1);
	}
	return json_string(text->len ? text->str : "none");
}

const struct value_type type_ports = {
	"ports",
	"all, none, hosts, or port numbers such as \"1-18,20\"",
	JSON_SCHEMA_SCALAR,
	.read = read_ports,
	.show = show_set,
};

const struct value_type type_sls = {
	"SLs",
	"all, none, or SLs such as \"0-3,8\"",
	JSON_SCHEMA_SCALAR,
	.read = read_sls,
	.show = show_set,
};

static bool read_delay(const char *text, G_GNUC_UNUSED struct place place,
		       G_GNUC_UNUSED struct arena *arena, void *value)
{
	uint64_t shift, multiplier;

	if (!strchr(text, ':') || !value_parse_pair(text, ":", &shift, &multiplier) ||
	    shift > field_max(CC_DELAY_SHIFT) || multiplier > field_max(CC_DELAY_MULTIPLIER))
		return false;
	*(struct packet_delay *)value = (struct packet_delay){ shift, multiplier, true };
	return true;
}

static json_t *show_delay(const void *value)
{
	const struct packet_delay *delay = value;

	return delay->stated ? json_sprintf("%u:%u", delay->shift, delay->multiplier) : NULL;
}

const struct value_type type_packet_delay = {
	"shift:multiplier",
	"a shift from 0 to 3 and a multiplier from 0 to 16383, such as \"3:40\"",
	JSON_SCHEMA_SCALAR,
	.read = read_delay,
	.show = show_delay,
};
