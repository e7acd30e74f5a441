/* report: the records that a query found, as JSON with the names of their nodes. */
#pragma once

#include <jansson.h>

#include "sm/sa/query/query.h"

struct report {
	const struct query_kind *kind;
	enum dialect dialect;
	const struct sa_table *table;
	struct directory *directory;
};

/* One record, with every field. A new reference. */
json_t *report_record(const struct report *report, unsigned index);
/*
 * The rows that a table shows for it, each with the same members in the same order: usually one,
 * but one for each group of a multicast table. A new array. It is not for unicast tables.
 */
json_t *report_rows(const struct report *report, unsigned index);
