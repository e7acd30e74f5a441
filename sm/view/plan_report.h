/* plan_report: what `maism plan` says about a plan, and the files that it leaves. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "sm/route/plan.h"

/* `before` is the plan that this one is a repair of, or NULL. `adaptive` says that groups were
 * asked for. */
json_t *plan_report(const struct plan *plan, const struct plan *before, bool adaptive);
void plan_report_print(const json_t *report, FILE *out);

/* Creates the folder. Files that are there already are replaced only once all are written. */
int plan_write_files(const struct plan *plan, bool adaptive, const char *folder, struct error *err);

/*
 * Takes out of `fabric` what `name` means in `whole`, of which it is a copy: a node, the cable on a
 * port, or with "A <-> B" every cable between two nodes.
 */
int plan_fail(struct fabric *fabric, const struct fabric *whole, const char *name,
	      struct error *err);
