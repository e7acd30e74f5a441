/* annals: a history.db in memory, written from made-up polls at times that the test chooses. */
#pragma once

#include "sm/pm/history/charts.h"
#include "sm/pm/history/history.h"
#include "sm/pm/history/inquiry.h"

enum { ANNALS_MIDNIGHT = 20000 * SPAN_DAY };

struct annals {
	struct sql sql;
	uint64_t size; /* the cap; at first there is none */
	struct fabric *fabric; /* with LIDs. Change it or the routes only through annals_edit() */
	struct routes *routes;
	struct charted charted;
	struct readings *latest, *next; /* the test adds to the totals of `next` */
};

/* It begins at ANNALS_MIDNIGHT, with verified routes that are not yet charted. */
struct annals *annals_new(const char *topology, enum dialect dialect, const char *path);
void annals_free(struct annals *annals);

/* Gives it a fabric and routes that no chart holds. */
void annals_edit(struct annals *annals);
void annals_chart(struct annals *annals);
/* Ends a poll that many seconds after the last, and records it. Returns SQLite's verdict. */
int annals_pass(struct annals *annals, unsigned seconds);

/* A command's result, or NULL with `err` set. `arguments` is JSON text, with ' for ". */
json_t *annals_ask(struct annals *annals, inquiry_answer *answer, const char *arguments,
		   struct error *err);
