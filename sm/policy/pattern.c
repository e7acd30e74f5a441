#include <stdlib.h>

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

bool pattern_matches(const char *pattern, const char *description)
{
	size_t length = strlen(description);
	positions reached = AT(0);

	for (; *pattern && reached; pattern++) {
		if (*pattern == '*')
			reached = AT(length + 1) - AT(lowest(reached));
		else if (*pattern == '[')
			reached = step_range(&pattern, description, reached);
		else
			reached = step_byte(*pattern, description, reached);
	}
	return reached & (AT(length) | AT(strcspn(description, " ")));
}

struct description_index {
	const struct fabric *fabric;
	unsigned count;
	const struct node *sorted[];
};

static int by_description(const void *a, const void *b)
{
	return strcmp((*(const struct node *const *)a)->description,
		      (*(const struct node *const *)b)->description);
}

struct description_index *description_index_new(const struct fabric *fabric)
{
	struct description_index *index =
		g_malloc(sizeof(*index) + fabric->node_count * sizeof(index->sorted[0]));

	index->fabric = fabric;
	index->count = fabric->node_count;
	for (node_id node = 0; node < fabric->node_count; node++)
		index->sorted[node] = &fabric->nodes[node];
	qsort(index->sorted, index->count, sizeof(index->sorted[0]), by_description);
	return index;
}

void description_index_free(struct description_index *index)
{
	g_free(index);
}

/* Tries the nodes whose descriptions start with anything from `first` to `last`. */
static void find_between(const struct description_index *index, const char *pattern,
			 const char *first, const char *last, GArray *nodes)
{
	unsigned low = 0, high = index->count;
	size_t length = strlen(last);

	while (low < high) {
		unsigned middle = (low + high) / 2;

		if (strcmp(index->sorted[middle]->description, first) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < index->count && strncmp(index->sorted[low]->description, last, length) <= 0;
	     low++) {
		node_id node = index->sorted[low] - index->fabric->nodes;

		if (pattern_matches(pattern, index->sorted[low]->description))
			g_array_append_val(nodes, node);
	}
}

/* Numbers of equal length sort as text does, so a span is one stretch for each length. */
static void find_in_span(const struct description_index *index, const char *pattern,
			 const char *prefix, struct span span, GArray *nodes)
{
	unsigned limit = 1;

	for (unsigned digits = 1; digits <= DIGITS_MAX && span.first <= span.last; digits++) {
		limit *= 10;
		if (digits < span.width)
			continue;
		g_autofree char *first = g_strdup_printf("%s%0*u", prefix, digits, span.first);
		g_autofree char *last =
			g_strdup_printf("%s%0*u", prefix, digits, MIN(span.last, limit - 1));

		find_between(index, pattern, first, last, nodes);
		span.first = limit;
	}
}

void description_index_find(const struct description_index *index, const char *pattern,
			    GArray *nodes)
{
	const char *at = pattern + strcspn(pattern, "*?[");
	g_autofree char *prefix = g_strndup(pattern, at - pattern);
	struct span span;

	if (*at != '[')
		find_between(index, pattern, prefix, prefix, nodes);
	else
		while (*at != ']' && take_span(&at, &span))
			find_in_span(index, pattern, prefix, span, nodes);
}
