#include "sm/core/metrics.h"

#include <stdarg.h>
#include <string.h>

enum { DIGITS_MAX = 20 };

void metrics_family(struct metrics *metrics, enum metric_type type, const char *name,
		    const char *help)
{
	metrics->family = name;
	g_string_append_printf(metrics->text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
			       type == METRIC_COUNTER ? "counter" : "gauge");
}

void metrics_add_label(GString *labels, const char *name, const char *value)
{
	if (labels->len)
		g_string_append_c(labels, ',');
	g_string_append(labels, name);
	g_string_append(labels, "=\"");
	for (; *value; value++) {
		if (*value == '"' || *value == '\\' || *value == '\n')
			g_string_append_c(labels, '\\');
		g_string_append_c(labels, *value == '\n' ? 'n' : *value);
	}
	g_string_append_c(labels, '"');
}

/* A large fabric has over a million lines, so each costs one append and no printf(). */
static void add_line(struct metrics *metrics, const char *labels, const char *value, size_t length)
{
	size_t name_length = strlen(metrics->family), labels_length = strlen(labels);
	size_t start = metrics->text->len;
	char *at;

	g_string_set_size(metrics->text, start + name_length +
						 (labels_length ? labels_length + 2 : 0) + length +
						 2);
	at = mempcpy(metrics->text->str + start, metrics->family, name_length);
	if (labels_length) {
		*at++ = '{';
		at = mempcpy(at, labels, labels_length);
		*at++ = '}';
	}
	*at++ = ' ';
	at = mempcpy(at, value, length);
	*at = '\n';
}

void metrics_labelled_count(struct metrics *metrics, const char *labels, uint64_t value)
{
	char digits[DIGITS_MAX];
	size_t first = sizeof(digits);

	do {
		digits[--first] = '0' + value % 10;
		value /= 10;
	} while (value);
	add_line(metrics, labels, digits + first, sizeof(digits) - first);
}

void metrics_labelled_real(struct metrics *metrics, const char *labels, double value)
{
	char text[G_ASCII_DTOSTR_BUF_SIZE];

	if (value >= 0 && value < 0x1p64 && value == (double)(uint64_t)value) {
		metrics_labelled_count(metrics, labels, (uint64_t)value);
		return;
	}
	g_ascii_formatd(text, sizeof(text), "%.15g", value);
	add_line(metrics, labels, text, strlen(text));
}

void metrics_sample(struct metrics *metrics, double value, ...)
{
	g_autoptr(GString) labels = g_string_new(NULL);
	const char *name;
	va_list pairs;

	va_start(pairs, value);
	while ((name = va_arg(pairs, const char *)))
		metrics_add_label(labels, name, va_arg(pairs, const char *));
	va_end(pairs);
	metrics_labelled_real(metrics, labels->str, value);
}

void metrics_counter(struct metrics *metrics, const char *name, const char *help, uint64_t value)
{
	metrics_family(metrics, METRIC_COUNTER, name, help);
	metrics_labelled_count(metrics, "", value);
}

void metrics_gauge(struct metrics *metrics, const char *name, const char *help, double value)
{
	metrics_family(metrics, METRIC_GAUGE, name, help);
	metrics_labelled_real(metrics, "", value);
}
