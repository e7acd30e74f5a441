/* faults: everything that is wrong with some input, each with its place, gathered in one pass. */
#pragma once

#include <glib.h>

#include "sm/policy/policy.h"

enum { FAULTS_LISTED_MAX = 1000 };

struct fault {
	char *file, *text;
	struct place place;
	bool warning;
};

struct faults {
	GArray *list; /* of struct fault; the first FAULTS_LISTED_MAX errors, and as many warnings
		       */
	unsigned errors, warnings;
	const char *file; /* the one being read */
};

void faults_clear(struct faults *faults);

/* Declares an empty list that is cleared when it goes out of scope. */
#define FAULTS(name) __attribute__((cleanup(faults_clear))) struct faults name = { 0 }

static inline unsigned faults_listed(const struct faults *faults)
{
	return faults->list ? faults->list->len : 0;
}

static inline const struct fault *faults_at(const struct faults *faults, unsigned index)
{
	return &g_array_index(faults->list, struct fault, index);
}

/* Always returns false, so that a reader can fail in one line. */
bool faults_error(struct faults *faults, struct place place, const char *format, ...)
	G_GNUC_PRINTF(3, 4);
void faults_warn(struct faults *faults, struct place place, const char *format, ...)
	G_GNUC_PRINTF(3, 4);
/* For a text that was refused: points out its first no-break space, which nobody can see. */
void faults_explain_blanks(struct faults *faults, const char *text);
/* By file, and then by place. */
void faults_sort(struct faults *faults);
/* "FILE:LINE:COLUMN: text". Free it with g_free(). */
char *fault_describe(const struct fault *fault);
/* All of them, in order, on standard error. */
void faults_print(struct faults *faults);
/* The first error, and how many follow. Returns -EINVAL, or 0 if there is none. */
int faults_summarize(struct faults *faults, struct error *err);

/* Finds the likeliest meaning of a misspelt word among those that it is offered. */
struct suggestion {
	const char *word, *best;
	unsigned distance;
	char text[96];
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);
/* `; did you mean "best"?`, or `otherwise`. */
const char *suggestion_text(struct suggestion *suggestion, const char *otherwise);
