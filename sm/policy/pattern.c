#include "sm/policy/pattern.h"

enum { DIGITS_MAX = 9 };

/* Bit n is set when the pattern so far can match the first n bytes of a description. */
typedef unsigned __int128 positions;

#define AT(n) ((positions)1 << (n))

struct span {
	unsigned first, last, width;
};

static bool take_number(const char **text, unsigned *number, unsigned *digits)
{
	for (*number = *digits = 0; g_ascii_isdigit(**text) && *digits < DIGITS_MAX; ++*digits)
		*number = *number * 10 + *(*text)++ - '0';
	return *digits;
}

/* Steps from a '[' or ',' over one number or span, to the next ',' or ']'. */
static bool take_span(const char **text, struct span *span)
{
	unsigned digits;

	++*text;
	if (!take_number(text, &span->first, &span->width))
		return false;
	span->last = span->first;
	if (**text == '-') {
		++*text;
		if (!take_number(text, &span->last, &digits))
			return false;
	}
	return span->first <= span->last && (**text == ',' || **text == ']');
}

bool pattern_is_valid(const char *pattern)
{
	struct span span;

	for (; *pattern; pattern++) {
		if (*pattern == ']')
			return false;
		if (*pattern != '[')
			continue;
		while (*pattern != ']')
			if (!take_span(&pattern, &span))
				return false;
	}
	return true;
}

/* The lengths of the numbers at the start of `text` that are in the span. */
static positions span_lengths(const struct span *span, const char *text)
{
	positions lengths = 0;
	unsigned number = 0;

	for (unsigned digits = 1; digits <= DIGITS_MAX && g_ascii_isdigit(text[digits - 1]);
	     digits++) {
		number = number * 10 + text[digits - 1] - '0';
		if ((digits == span->width || (digits > span->width && text[0] != '0')) &&
		    number >= span->first && number <= span->last)
			lengths |= AT(digits);
	}
	return lengths;
}

static unsigned lowest(positions set)
{
	return (uint64_t)set ? __builtin_ctzll(set) : 64 + __builtin_ctzll(set >> 64);
}

static positions step_range(const char **pattern, const char *text, positions from)
{
	positions to = 0;
	struct span span;

	while (**pattern != ']' && take_span(pattern, &span))
		for (positions left = from; left; left &= left - 1)
			to |= span_lengths(&span, text + lowest(left)) << lowest(left);
	return to;
}

static positions step_byte(char wanted, const char *text, positions from)
{
	positions to = 0;

	for (; from; from &= from - 1) {
		unsigned at = lowest(from);

		if (text[at] && wanted == '?')
			to |= AT(g_utf8_find_next_char(text + at, NULL) - text);
		else if (text[at] == wanted)
			to |= AT(at + 1);
	}
	return to;
}

static positions step_any(const char *text, positions from)
{
	return AT(strlen(text) + 1) - AT(lowest(from));
}

/* The positions at which one of these bytes stands. */
static positions holding(const char *text, const char *bytes)
{
	positions found = 0;

	for (unsigned at = 0; text[at]; at++)
		found |= strchr(bytes, text[at]) ? AT(at) : 0;
	return found;
}

/* Adding a bit to a run of ones carries to the run's end, and so flips every bit on the way. */
static positions step_run(positions run, positions from)
{
	return from | ((run + (from & run)) ^ run);
}

static bool matches_strictly(const char *pattern, const char *text)
{
	positions reached = AT(0);

	for (const char *at = pattern; *at && reached; at++) {
		if (*at == '*' && (at == pattern || !at[1])) {
			reached = step_any(text, reached);
		} else if (*at == '*') {
			reached = step_run(holding(text, PATTERN_PLAIN_BYTES), reached);
		} else if (*at == '?') {
			reached |= (reached & holding(text, PATTERN_PLAIN_BYTES)) << 1;
		} else if (*at == '[') {
			reached = step_range(&at, text, reached);
			if (at[1] == '*' || at[1] == '?')
				reached &= ~holding(text, G_CSET_DIGITS);
		} else {
			reached = step_byte(*at, text, reached);
		}
	}
	return reached & AT(strlen(text));
}

bool pattern_matches(const char *pattern, const char *description)
{
	positions reached = AT(0);

	if (*pattern == PATTERN_STRICT)
		return matches_strictly(pattern + 1, description);
	for (; *pattern && reached; pattern++) {
		if (*pattern == '*')
			reached = step_any(description, reached);
		else if (*pattern == '[')
			reached = step_range(&pattern, description, reached);
		else
			reached = step_byte(*pattern, description, reached);
	}
	return reached & (AT(strlen(description)) | AT(strcspn(description, " ")));
}

/* Sorting every tail of every description costs about as much as this many scans of the fabric. */
enum { SCANS_BEFORE_TAILS = 32 };

struct entry {
	const char *text;
	node_id node;
};

struct description_index {
	const struct fabric *fabric;
	GArray *whole, *tails; /* of struct entry, sorted */
	size_t tried;
};

struct stretch {
	const struct entry *first, *end;
};

static int by_text(const void *a, const void *b)
{
	return strcmp(((const struct entry *)a)->text, ((const struct entry *)b)->text);
}

static GArray *sorted_entries(const struct fabric *fabric, bool tails)
{
	GArray *entries = g_array_sized_new(FALSE, FALSE, sizeof(struct entry), 1);

	for (node_id node = 0; node < fabric->node_count; node++) {
		struct entry entry = { fabric->nodes[node].description, node };

		do
			g_array_append_val(entries, entry);
		while (tails && *entry.text && *++entry.text);
	}
	g_array_sort(entries, by_text);
	return entries;
}

struct description_index *description_index_new(const struct fabric *fabric)
{
	struct description_index *index = g_new0(struct description_index, 1);

	index->fabric = fabric;
	index->whole = sorted_entries(fabric, false);
	return index;
}

void description_index_free(struct description_index *index)
{
	if (!index)
		return;
	g_array_unref(index->whole);
	g_clear_pointer(&index->tails, g_array_unref);
	g_free(index);
}

/* The first entry that starts with `prefix` or, with `past`, the first after all of those. */
static const struct entry *bound(const GArray *entries, const char *prefix, bool past)
{
	unsigned low = 0, high = entries->len;

	while (low < high) {
		unsigned middle = (low + high) / 2;

		if (strncmp(g_array_index(entries, struct entry, middle).text, prefix,
			    strlen(prefix)) < past)
			low = middle + 1;
		else
			high = middle;
	}
	return &g_array_index(entries, struct entry, low);
}

static size_t add_stretch(GArray *stretches, const GArray *entries, const char *first,
			  const char *last)
{
	struct stretch stretch = { bound(entries, first, false), bound(entries, last, true) };

	g_array_append_val(stretches, stretch);
	return stretch.end - stretch.first;
}

/* Numbers of equal length sort as text does, so a span is one stretch for each length. */
static size_t add_span(GArray *stretches, const GArray *entries, const char *prefix,
		       struct span span)
{
	unsigned limit = 1;
	size_t count = 0;

	for (unsigned digits = 1; digits <= DIGITS_MAX && span.first <= span.last; digits++) {
		limit *= 10;
		if (digits < span.width)
			continue;
		g_autofree char *first = g_strdup_printf("%s%0*u", prefix, digits, span.first);
		g_autofree char *last =
			g_strdup_printf("%s%0*u", prefix, digits, MIN(span.last, limit - 1));

		count += add_stretch(stretches, entries, first, last);
		span.first = limit;
	}
	return count;
}

/* Finds the entries that start as this piece of a pattern does, and returns how many they are. */
static size_t add_candidates(GArray *stretches, const GArray *entries, const char *piece)
{
	const char *at = piece + strcspn(piece, "*?[");
	g_autofree char *prefix = g_strndup(piece, at - piece);
	struct span span;
	size_t count = 0;

	if (*at != '[')
		return add_stretch(stretches, entries, prefix, prefix);
	while (*at != ']' && take_span(&at, &span))
		count += add_span(stretches, entries, prefix, span);
	return count;
}

/* From the pattern's start or, once there are tails, from whichever piece of it leaves fewest. */
static GArray *fewest_candidates(struct description_index *index, const char *pattern)
{
	GArray *best = g_array_new(FALSE, FALSE, sizeof(struct stretch));
	size_t fewest = add_candidates(best, index->whole, pattern);

	for (const char *at = pattern; index->tails && (at = strpbrk(at, "*?]"));) {
		GArray *stretches = g_array_new(FALSE, FALSE, sizeof(struct stretch));
		size_t count = add_candidates(stretches, index->tails, ++at);

		g_array_unref(count < fewest ? best : stretches);
		best = count < fewest ? stretches : best;
		fewest = MIN(fewest, count);
	}
	index->tried += fewest;
	return best;
}

void description_index_find(struct description_index *index, const char *pattern, GArray *nodes)
{
	if (!index->tails && index->tried > (size_t)SCANS_BEFORE_TAILS * index->whole->len)
		index->tails = sorted_entries(index->fabric, true);

	g_autoptr(GArray) stretches =
		fewest_candidates(index, pattern + (*pattern == PATTERN_STRICT));

	for (unsigned i = 0; i < stretches->len; i++) {
		struct stretch stretch = g_array_index(stretches, struct stretch, i);

		for (const struct entry *entry = stretch.first; entry < stretch.end; entry++)
			if (pattern_matches(pattern, index->fabric->nodes[entry->node].description))
				g_array_append_val(nodes, entry->node);
	}
}
