/*
 * query: from the words of `maism query` to the records that they ask for.
 *
 * It is a client of whichever SA is master, and shares only the tables of record fields with ours.
 * Filters become a template and a component mask, client.c does the exchange, and the directory
 * turns names into LIDs and back by asking the same SA.
 */
#pragma once

#include "sm/sa/query/directory.h"

struct query_kind {
	const char *name, *summary;
	enum sa_record type;
	const char *gid; /* the field whose GID says which port a record is about, if no LID does */
	bool per_member; /* an MCMemberRecord for each member, not for each group */
};

/* They end with an empty one. */
extern const struct query_kind query_kinds[];

/* Takes the plural too. NULL if there is no such kind. */
const struct query_kind *query_kind(const char *name);

/*
 * A filter is a node or FIELD=VALUE. Returns -EDOM if one makes no sense for the kind, whatever
 * the fabric holds. Free the table's records even after a failure.
 */
int query_run(const struct sa_client *client, struct directory *directory,
	      const struct query_kind *kind, char *const *filters, struct sa_table *table,
	      struct error *err);
