#include <errno.h>
#include <stdio.h>

#include "ib/base/text.h"
#include "sm/policy/faults.h"

enum { WORD_MAX = 64 };

static void fault_clear(void *element)
{
	struct fault *fault = element;

	g_free(fault->file);
	g_free(fault->text);
}

void faults_clear(struct faults *faults)
{
	g_clear_pointer(&faults->list, g_array_unref);
}

G_GNUC_PRINTF(4, 0)
static void add(struct faults *faults, struct place place, bool warning, const char *format,
		va_list args)
{
	if (++*(warning ? &faults->warnings : &faults->errors) > FAULTS_LISTED_MAX)
		return;
	if (!faults->list) {
		faults->list = g_array_new(FALSE, FALSE, sizeof(struct fault));
		g_array_set_clear_func(faults->list, fault_clear);
	}
	g_autofree char *raw = g_strdup_vprintf(format, args);
	struct fault fault = { g_strdup(faults->file), g_malloc(strlen(raw) + 1), place, warning };

	text_clean(fault.text, raw, strlen(raw));
	g_array_append_val(faults->list, fault);
}

bool faults_error(struct faults *faults, struct place place, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	add(faults, place, false, format, args);
	va_end(args);
	return false;
}

void faults_warn(struct faults *faults, struct place place, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	add(faults, place, true, format, args);
	va_end(args);
}

void faults_explain_blanks(struct faults *faults, const char *text)
{
	const char *blank = strstr(text, "\u00a0"), *line = text;
	struct place place = { .line = 1 };

	if (!blank)
		return;
	for (const char *end; (end = memchr(line, '\n', blank - line)); line = end + 1)
		place.line++;
	place.column = g_utf8_strlen(line, blank - line) + 1;
	faults_warn(faults, place,
		    "this is a no-break space, as text copied from a web page has; replace each "
		    "with a plain one");
}

static int by_place(const void *left, const void *right)
{
	const struct fault *a = left, *b = right;

	return g_strcmp0(a->file, b->file)		    ?:
		       (int)(a->place.line - b->place.line) ?:
		       (int)(a->place.column - b->place.column);
}

void faults_sort(struct faults *faults)
{
	if (faults->list)
		g_array_sort(faults->list, by_place);
}

char *fault_describe(const struct fault *fault)
{
	GString *text = g_string_new(fault->file);

	if (fault->place.line)
		g_string_append_printf(text, ":%u", fault->place.line);
	if (fault->place.column)
		g_string_append_printf(text, ":%u", fault->place.column);
	g_string_append_printf(text, "%s%s%s", text->len ? ": " : "",
			       fault->warning ? "warning: " : "", fault->text);
	return g_string_free(text, FALSE);
}

void faults_print(struct faults *faults)
{
	unsigned unlisted = faults->errors + faults->warnings - faults_listed(faults);

	faults_sort(faults);
	for (unsigned i = 0; i < faults_listed(faults); i++) {
		g_autofree char *text = fault_describe(faults_at(faults, i));

		fprintf(stderr, "%s\n", text);
	}
	if (unlisted)
		fprintf(stderr, "%u more are not listed\n", unlisted);
}

int faults_summarize(struct faults *faults, struct error *err)
{
	faults_sort(faults);
	for (unsigned i = 0; i < faults_listed(faults); i++) {
		if (faults_at(faults, i)->warning)
			continue;
		g_autofree char *text = fault_describe(faults_at(faults, i));

		if (faults->errors == 1)
			return error_set(err, -EINVAL, "%s", text);
		return error_set(err, -EINVAL, "%s (and %u more, which `maism check` lists)", text,
				 faults->errors - 1);
	}
	return 0;
}

/* Edits between two words of at most WORD_MAX letters. Swapping two neighbours is one edit. */
static unsigned edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	uint8_t cost[WORD_MAX + 1][WORD_MAX + 1];

	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			if (!i || !j) {
				cost[i][j] = i + j;
				continue;
			}
			bool differ = g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1]);
			int best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;

			best = MIN(best, cost[i - 1][j - 1] + differ);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[a_length][b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
	size_t length = strlen(suggestion->word), candidate_length = strlen(candidate);

	if (length > WORD_MAX || candidate_length > WORD_MAX)
		return;
	unsigned distance = edit_distance(suggestion->word, length, candidate, candidate_length);
	bool part = MIN(length, candidate_length) >= 3 &&
		    (strstr(candidate, suggestion->word) || strstr(suggestion->word, candidate));

	if (distance > MAX(length, 3) / 3 && !part)
		return;
	if (!suggestion->best || distance < suggestion->distance) {
		suggestion->best = candidate;
		suggestion->distance = distance;
	}
}

const char *suggestion_text(struct suggestion *suggestion, const char *otherwise)
{
	if (!suggestion->best)
		return otherwise;
	g_snprintf(suggestion->text, sizeof(suggestion->text), "; did you mean \"%s\"?",
		   suggestion->best);
	return suggestion->text;
}
