/*
 * journal: one readable line for each change, and the problems that stand open. For any thread;
 * no call waits for a disk or a client. Each kind of line is rate-limited.
 */
#pragma once

#include <stdbool.h>

enum severity { SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_INFO };

struct journal;

/* Logs a line and keeps it as an event. `kind` is a lasting name, such as "link_down". */
void journal_event(struct journal *journal, enum severity severity, const char *kind,
		   const char *format, ...) __attribute__((format(printf, 4, 5)));

/*
 * Opens a problem, which `status` shows until it is closed. It is an event too, unless it was
 * already open. `subject` tells problems of one kind apart, and may be "".
 */
void journal_open_problem(struct journal *journal, enum severity severity, const char *kind,
			  const char *subject, const char *format, ...)
	__attribute__((format(printf, 5, 6)));
/* A NULL subject closes all of that kind. True if any was open. */
bool journal_close_problem(struct journal *journal, const char *kind, const char *subject);
