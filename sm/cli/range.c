#include "sm/cli/range.h"

#include <glib.h>

#include "sm/policy/file/values.h"

enum { OPTION_HOSTS = 0x200, OPTION_UNTIL };

/* A date, a time of day or both, and a zone. Seconds may be left out. */
static const char moment_pattern[] = "^(?:(\\d{4}-\\d\\d-\\d\\d)(?:[Tt ]|$))?"
				     "(?:(\\d\\d?):(\\d\\d)(:[\\d.,]+)? ?(Z|[-+][\\d:]+)?)?$";

/* ISO 8601 in full, in any of its spellings. */
static GDateTime *parse_whole(const char *text)
{
	g_autoptr(GTimeZone) local = g_time_zone_new_local();

	return g_date_time_new_from_iso8601(text, local);
}

static GDateTime *parse_on_day(char **parts, GDateTime *day)
{
	g_autofree char *date = *parts[1] ? g_strdup(parts[1]) : g_date_time_format(day, "%F");
	g_autofree char *whole = g_strdup_printf(
		"%sT%02d:%s%s%s", date, (int)strtol(parts[2], NULL, 10),
		*parts[3] ? parts[3] : "00", *parts[4] ? parts[4] : ":00", parts[5]);

	return parse_whole(whole);
}

static bool is_time_of_day(const char *text)
{
	return g_regex_match_simple("^\\d\\d?:", text, 0, 0);
}

static int64_t microseconds(GDateTime *moment)
{
	return g_date_time_to_unix(moment) * G_USEC_PER_SEC + g_date_time_get_microsecond(moment);
}

/* A time of day alone is the last such up to `anchor`, or with `way` 1 the first from then on. */
static GDateTime *parse_moment(const char *text, int64_t anchor, int way)
{
	g_auto(GStrv) parts = g_regex_split_simple(moment_pattern, text, 0, 0);
	g_autoptr(GDateTime) near = g_date_time_new_from_unix_local(anchor / G_USEC_PER_SEC);
	char *padded[6];

	if (g_strv_length(parts) < 2) {
		g_autofree char *day = g_strconcat(text, "T00:00:00", NULL);

		return parse_whole(text) ?: parse_whole(day);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(padded); i++)
		padded[i] = i < g_strv_length(parts) ? parts[i] : (char *)"";

	/* With a zone of its own, it may be up to two days from the local date. */
	for (int days = -2 * way;; days += way) {
		g_autoptr(GDateTime) day = near ? g_date_time_add_days(near, days) : NULL;
		g_autoptr(GDateTime) moment = day ? parse_on_day(padded, day) : NULL;

		if (!moment || *parts[1] || (microseconds(moment) - anchor) * way >= 0)
			return g_steal_pointer(&moment);
	}
}

static bool parse_time(const char *text, int64_t anchor, int way, int64_t *time)
{
	const struct setting duration = { .type = &type_duration, .size = sizeof(uint64_t) };
	g_autoptr(GDateTime) moment =
		*text && g_str_is_ascii(text) ? parse_moment(text, anchor, way) : NULL;
	uint64_t ago = 0;

	if (moment)
		*time = microseconds(moment);
	else if (!strcmp(text, "now") ||
		 value_read(&duration, text, (struct place){ 0 }, NULL, &ago))
		*time = g_get_real_time() - MIN(ago, (uint64_t)g_get_real_time());
	else
		return false;
	*time = MAX(*time, 1);
	return true;
}

static void take_time(struct argp_state *state, const char *flag, const char *text, int64_t *time)
{
	if (!parse_time(text, g_get_real_time(), -1, time))
		argp_error(
			state,
			"--%s takes an age such as 90s, 15m or 2h, a date such as 2026-03-01, or a "
			"time such as 22:30 or 2026-03-01T14:30:00; not \"%s\"",
			flag, text);
}

/* 22:00 to 06:00 is one night: the last that is over, unless one end has a date. */
static void join_ends(struct range_options *range)
{
	if (is_time_of_day(range->since_text))
		parse_time(range->since_text, range->until, -1, &range->since);
	else if (is_time_of_day(range->until_text))
		parse_time(range->until_text, range->since, 1, &range->until);
}

static error_t parse(int key, char *value, struct argp_state *state)
{
	struct range_options *range = state->input;

	switch (key) {
	case OPTION_HOSTS:
		if (!*value || range->hosts)
			argp_error(state, "--hosts takes one list, such as gpu[01-64],login1");
		range->hosts = value;
		return 0;
	case 's':
		range->has_since = true;
		range->since_text = value;
		take_time(state, "since", value, &range->since);
		return 0;
	case OPTION_UNTIL:
		range->has_until = true;
		range->until_text = value;
		take_time(state, "until", value, &range->until);
		return 0;
	case ARGP_KEY_END:
		if (range->since_text && range->until_text)
			join_ends(range);
		if (range->has_since && range->has_until && range->until < range->since)
			argp_error(state, "--until, %s, is before --since, %s",
				   range_time((double)range->until / G_USEC_PER_SEC).text,
				   range_time((double)range->since / G_USEC_PER_SEC).text);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp_option flags[] = {
	{ "hosts", OPTION_HOSTS, "LIST", 0, "Servers, as Slurm lists them: gpu[01-64],login1", 0 },
	{ "since", 's', "WHEN", 0,
	  "From then on: an age such as 15m, a date, or a time such as 22:30 or "
	  "2026-03-01T14:30:00 (local, unless it ends in Z or +01:00)",
	  0 },
	{ "until", OPTION_UNTIL, "WHEN", 0, "Up to then (default: now)", 0 },
	{ 0 },
};

const struct argp range_argp = { .options = flags, .parser = parse };

json_t *range_add(const struct range_options *range, json_t *arguments)
{
	g_autofree char *hosts = range->hosts ? g_utf8_make_valid(range->hosts, -1) : NULL;

	json_object_update_new(
		arguments, json_pack("{ss* so* so*}", "hosts", hosts, "since",
				     range->has_since ? json_integer(range->since) : NULL, "until",
				     range->has_until ? json_integer(range->until) : NULL));
	return arguments;
}

struct name range_time(double seconds)
{
	g_autoptr(GDateTime) time = g_date_time_new_from_unix_local((gint64)seconds);
	g_autofree char *text = time ? g_date_time_format(time, "%F %T %:z") : NULL;
	struct name name;

	g_strlcpy(name.text, text ?: "?", sizeof(name.text));
	return name;
}
