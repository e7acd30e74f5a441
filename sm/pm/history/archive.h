/* archive: history.db as one question sees it, with ports in place of slots. */
#pragma once

#include "ib/base/error.h"
#include "sm/pm/history/pieces.h"

struct archive {
	struct sql *sql;
	/* The present one, with the same indexes, and after those the nodes that have gone. */
	struct fabric *fabric;
	GArray *pieces; /* as pieces_load() gives them */
	GArray *slot_ports; /* port_id by slot */
};

void archive_open(struct archive *archive, struct sql *sql, const struct fabric *present);
void archive_close(struct archive *archive);

/*
 * Pieces that hold each moment from `since` to `until` once, in the order in which they were
 * measured. They are the shortest that are kept; or with `few`, the longest that lie within.
 */
GArray *archive_cover(const struct archive *archive, uint64_t since, uint64_t until, bool few);
/* Its targets are ports. `wanted` goes by port; NULL is all. */
struct piece_reader *archive_reader(const struct archive *archive, const bool *wanted);

/*
 * Of port_id: all that a list of names stands for, with or without a cable. An adapter comes with
 * those that had its name before. NULL if the list is at fault.
 */
GArray *archive_select(const struct fabric *fabric, const char *names, struct error *err);
