/*
 * metrics: a writer of Prometheus's text format.
 *
 * Give whole names, as "maism_sweeps_total": a counter's ends in "_total", and units are seconds
 * and bytes. Each family is written once, with all its samples straight after it.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

enum metric_type { METRIC_COUNTER, METRIC_GAUGE };

/* The caller makes and frees `text`. */
struct metrics {
	GString *text;
	const char *family;
};

/* A family of one sample, with no labels. */
void metrics_counter(struct metrics *metrics, const char *name, const char *help, uint64_t value);
void metrics_gauge(struct metrics *metrics, const char *name, const char *help, double value);

/* Starts a family. `name` must last until the next one starts. */
void metrics_family(struct metrics *metrics, enum metric_type type, const char *name,
		    const char *help);
/* One sample of it. Pairs of label name and value follow, then NULL. Values are escaped here. */
void metrics_sample(struct metrics *metrics, double value, ...) __attribute__((sentinel));

/* For families with very many samples: escape the labels once, and use them in each. */
void metrics_add_label(GString *labels, const char *name, const char *value);
void metrics_labelled_count(struct metrics *metrics, const char *labels, uint64_t value);
void metrics_labelled_real(struct metrics *metrics, const char *labels, double value);
