#include "ib/base/hostlist.h"

#include <errno.h>
#include <glib.h>
#include <stdbool.h>
#include <stdlib.h>

/* Each name costs a step for each of its brackets. */
enum { DIGITS_MAX = 9, BRACKETS_MAX = 4 };

struct expansion {
	GPtrArray *names;
	GHashTable *seen;
	unsigned count; /* with repeats, which cost as much */
	GString *name;
	unsigned brackets; /* in that so far */
	const char *ends; /* what may follow the plain part of a name */
	const char *item; /* for messages */
	struct error *err;
};

static bool refuse(const struct expansion *expansion, const char *why)
{
	error_set(expansion->err, -EINVAL, "the host list at \"%.64s\" %s", expansion->item, why);
	return false;
}

static bool take_number(const char **text, unsigned *number)
{
	const char *start = *text;

	for (*number = 0; g_ascii_isdigit(**text) && *text - start < DIGITS_MAX; ++*text)
		*number = *number * 10 + **text - '0';
	return *text > start;
}

static bool emit(struct expansion *expansion)
{
	if (++expansion->count > HOSTLIST_NAMES_MAX)
		return refuse(expansion, "comes to more than 65,536 names; split it");
	if (!g_hash_table_contains(expansion->seen, expansion->name->str)) {
		char *name = g_strdup(expansion->name->str);

		g_hash_table_add(expansion->seen, name);
		g_ptr_array_add(expansion->names, name);
	}
	return true;
}

static bool expand(struct expansion *expansion, const char *rest, const char **end);

/* `at` is the opening bracket. */
static bool expand_range(struct expansion *expansion, const char *at, const char **end)
{
	const char *close = strchr(at, ']');
	size_t length = expansion->name->len;

	if (++expansion->brackets > BRACKETS_MAX)
		return refuse(expansion, "has a name with more than 4 brackets; split it");
	while (*at != ']') {
		const char *digits = ++at;
		unsigned first, last;
		bool is_sound = take_number(&at, &first);
		int width = at - digits;

		last = first;
		if (is_sound && *at == '-') {
			at++;
			is_sound = take_number(&at, &last);
		}
		if (!close || !is_sound || first > last || (*at != ',' && *at != ']'))
			return refuse(expansion, "needs rising numbers between its brackets, as in "
						 "gpu[01-18,20]");
		for (unsigned number = first; number <= last; number++) {
			g_string_append_printf(g_string_truncate(expansion->name, length), "%0*u",
					       width, number);
			if (!expand(expansion, close + 1, end))
				return false;
		}
	}
	expansion->brackets--;
	return true;
}

static bool expand(struct expansion *expansion, const char *rest, const char **end)
{
	size_t plain = strcspn(rest, expansion->ends);

	if (expansion->name->len + plain > HOSTLIST_NAME_MAX)
		return refuse(expansion, "has a name of more than 255 bytes");
	g_string_append_len(expansion->name, rest, plain);
	*end = rest + plain;
	if (**end == ']')
		return refuse(expansion, "closes a bracket that it has not opened");
	return **end == '[' ? expand_range(expansion, *end, end) : emit(expansion);
}

static char **expand_all(const char *text, const char *separators, struct error *err)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GString) name = g_string_new(NULL);
	g_autofree char *ends = g_strconcat("[]", separators, NULL);
	struct expansion expansion = { names, seen, .name = name, .ends = ends, .err = err };

	while (*(text += strspn(text, separators))) {
		expansion.item = text;
		g_string_truncate(name, 0);
		if (!expand(&expansion, text, &text))
			return NULL;
	}
	g_ptr_array_add(names, NULL);
	return (char **)g_ptr_array_free(g_steal_pointer(&names), false);
}

char **hostlist_expand(const char *text, struct error *err)
{
	return expand_all(text, ", \t\r\n", err);
}

char **hostlist_expand_phrases(const char *text, struct error *err)
{
	return expand_all(text, ",", err);
}

/* A name, cut round its last number. */
struct numbered {
	const char *name, *suffix;
	int prefix, width; /* in bytes; the width is 0 if there is no number */
	unsigned number;
};

static struct numbered split(const char *name)
{
	const char *end = name + strlen(name), *start;

	while (end > name && !g_ascii_isdigit(end[-1]))
		end--;
	for (start = end; start > name && g_ascii_isdigit(start[-1]);)
		start--;
	if (start == end || end - start > DIGITS_MAX)
		return (struct numbered){ name, "", .prefix = strlen(name) };
	return (struct numbered){ name, end, start - name, end - start, strtoul(start, NULL, 10) };
}

static int compare_stems(const struct numbered *a, const struct numbered *b)
{
	return memcmp(a->name, b->name, MIN(a->prefix, b->prefix)) ?:
		       a->prefix - b->prefix			   ?:
		       !b->width - !a->width			   ?:
								     strcmp(a->suffix, b->suffix);
}

static int compare_numbered(const void *one, const void *other)
{
	const struct numbered *a = one, *b = other;

	return compare_stems(a, b) ?: a->width - b->width ?: (int)a->number - (int)b->number;
}

/* Whether the range from `first` would spell `next` as it is: 9 leads to 10, but not to 010. */
static bool continues(const struct numbered *first, const struct numbered *next)
{
	return next->number == next[-1].number + 1 &&
	       (next->width == first->width || next->name[next->prefix] != '0');
}

static void put_ranges(GString *text, const struct numbered *from, const struct numbered *end)
{
	g_string_append_len(text, from->name, from->prefix);
	for (const struct numbered *first = from, *next; first < end; first = next) {
		for (next = first + 1; next < end && continues(first, next);)
			next++;
		g_string_append_printf(text, "%c%0*u", first == from ? '[' : ',', first->width,
				       first->number);
		if (next - first > 1)
			g_string_append_printf(text, "-%0*u", first->width, next[-1].number);
	}
	g_string_append_printf(text, "]%s", from->suffix);
}

char *hostlist_fold(const char *const *names, unsigned count)
{
	g_autofree struct numbered *all = g_new(struct numbered, count + 1);
	struct numbered *end = all;
	GString *text = g_string_new(NULL);

	for (unsigned i = 0; i < count; i++)
		all[i] = split(names[i]);
	qsort(all, count, sizeof(*all), compare_numbered);
	for (unsigned i = 0; i < count; i++)
		if (end == all || compare_numbered(&end[-1], &all[i]))
			*end++ = all[i];
	for (const struct numbered *first = all, *next; first < end; first = next) {
		for (next = first + 1; next < end && !compare_stems(first, next);)
			next++;
		if (first > all)
			g_string_append_c(text, ',');
		if (next - first > 1)
			put_ranges(text, first, next);
		else
			g_string_append(text, first->name);
	}
	return g_string_free(text, false);
}
