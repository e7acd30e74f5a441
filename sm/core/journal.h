/*
 * journal: one readable line for each change, and the problems that stand open. For any thread;
 * no call waits for a disk or a client. Each kind of line is rate-limited.
 */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "sm/core/site.h"

enum severity { SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_INFO };

struct journal;

/* Logs a line and keeps it as an event. `kind` is a lasting name, such as "link_down". */
#define journal_event(journal, ...) journal_event_at(journal, (struct site){ 0 }, __VA_ARGS__)

/* The same about one node, port or cable, which the event then has as fields. */
void journal_event_at(struct journal *journal, struct site site, enum severity severity,
		      const char *kind, const char *format, ...)
	__attribute__((format(printf, 5, 6)));

/* The same for who has changed what, which no rate limit holds back. */
void journal_audit(struct journal *journal, const char *kind, const char *text);

/*
 * Opens a problem, which `status` shows until it is closed. It is an event too, unless it was
 * already open. `subject` tells problems of one kind apart, and may be "".
 */
#define journal_open_problem(journal, ...)                                                         \
	journal_open_problem_at(journal, (struct site){ 0 }, __VA_ARGS__)
void journal_open_problem_at(struct journal *journal, struct site site, enum severity severity,
			     const char *kind, const char *subject, const char *format, ...)
	__attribute__((format(printf, 6, 7)));
/* A NULL subject closes all of that kind. True if any was open. */
bool journal_close_problem(struct journal *journal, const char *kind, const char *subject);
bool journal_has_problem(struct journal *journal, const char *kind, const char *subject);
/*
 * Lets `maism ack NAME` close a problem that is open. `names` ends with NULL, and starts with the
 * one for people: "leaf2" and its GUID, or "leaf4[5]", "0x...[5]" and the other end's. A node's
 * name also means its ports. Every task is then woken, and the owner finds journal_has_problem()
 * false; so open such a problem once, and not on each pass.
 */
void journal_allow_ack(struct journal *journal, const char *kind, const char *subject,
		       const char *const *names);

/* The rest is for the daemon. */

enum {
	JOURNAL_EVENTS = 10000, /* the latest are kept */
	JOURNAL_TEXT_MAX = 2048,
	JOURNAL_BURST = 200, /* lines of one kind at once, and then ... */
	JOURNAL_RATE = 10, /* ... each second */
	JOURNAL_PROBLEMS_MAX = 4096, /* of one kind */
};

struct event {
	uint64_t id; /* counts from 1 in each run */
	int64_t time; /* since 1970 */
	enum severity severity;
	const char *kind, *text;
	struct site site;
};

struct journal_hooks {
	uint64_t (*now)(void *context); /* the clock of the rate limit */
	void (*changed)(void *context); /* may be NULL */
	void *context;
};

struct journal *journal_new(const struct journal_hooks *hooks);
void journal_free(struct journal *journal);
const char *severity_name(enum severity severity);
json_t *event_json(const struct event *event);
/* That JSON as a line of the log. */
void event_print(const json_t *event, FILE *out);

/* Puts back an event of an earlier run, before any of this one. */
void journal_restore(struct journal *journal, const struct event *event);
/* The ID of the last event that was put back, and of the last of all. */
uint64_t journal_last_restored(struct journal *journal);
uint64_t journal_last(struct journal *journal);
/* A copy of the first event that is kept after `id`, to free with g_free(), or NULL. */
struct event *journal_next(struct journal *journal, uint64_t id);
/* Says how many lines the rate limit has held back. Call it every second or so. */
void journal_report_suppressed(struct journal *journal);

/* Up to `limit` open problems, the gravest and then the oldest first, and how many there are. */
json_t *journal_problems(struct journal *journal, unsigned limit, unsigned *count);
/* The same, each as a struct event. */
GPtrArray *journal_copy_problems(struct journal *journal, unsigned limit, unsigned *count);
/* Those that may be acknowledged, in the same order, each with its "subject" and "names". */
json_t *journal_ackable_problems(struct journal *journal);
unsigned journal_count_problems(struct journal *journal, enum severity severity);
