#include "ib/base/hostlist.h"

#include <errno.h>
#include <glib.h>
#include <stdbool.h>

#define SEPARATORS ", \t\r\n"

/* Each name costs a step for each of its brackets. */
enum { DIGITS_MAX = 9, BRACKETS_MAX = 4 };

struct expansion {
	GPtrArray *names;
	GHashTable *seen;
	unsigned count; /* with repeats, which cost as much */
	GString *name;
	unsigned brackets; /* in that so far */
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
	size_t plain = strcspn(rest, "[]" SEPARATORS);

	if (expansion->name->len + plain > HOSTLIST_NAME_MAX)
		return refuse(expansion, "has a name of more than 255 bytes");
	g_string_append_len(expansion->name, rest, plain);
	*end = rest + plain;
	if (**end == ']')
		return refuse(expansion, "closes a bracket that it has not opened");
	return **end == '[' ? expand_range(expansion, *end, end) : emit(expansion);
}

char **hostlist_expand(const char *text, struct error *err)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GString) name = g_string_new(NULL);
	struct expansion expansion = { names, seen, .name = name, .err = err };

	while (*(text += strspn(text, SEPARATORS))) {
		expansion.item = text;
		g_string_truncate(name, 0);
		if (!expand(&expansion, text, &text))
			return NULL;
	}
	g_ptr_array_add(names, NULL);
	return (char **)g_ptr_array_free(g_steal_pointer(&names), false);
}
