/*
 * dumps: forwarding tables and lanes as text, in the forms that the usual tools print.
 *
 * Dumps can run to gigabytes, so they are streamed. Errors begin with `name` and the line. Writers
 * leave it to the caller to check `out`.
 */
#pragma once

#include <stdio.h>

#include "ib/routes.h"
#include "ib/verify/verify.h"

/* The output of dump_fts or ibroute, opensm-lfts.dump, or the .fdbs of OpenSM or ibdiagnet. */
int dumps_read_tables(FILE *in, const char *name, const struct fabric *fabric,
		      struct routes **routes, struct error *err);
/* As `dump_fts -n` prints them. */
void dumps_write_tables(const struct fabric *fabric, const struct routes *routes, FILE *out);

/* The SL of each path and the lane of each SL. What is not given is SL 0, and SL modulo 8. */
struct lane_dump;

/* The fabric must outlive it. */
struct lane_dump *lane_dump_new(const struct fabric *fabric);
void lane_dump_free(struct lane_dump *dump);
/* False if no port holds `from`, which may be 0 for every sender that has no SL of its own. */
bool lane_dump_add_level(struct lane_dump *dump, lid_t from, lid_t to, unsigned sl);
/* `map` is an SL-to-VL table as on the wire. */
void lane_dump_add_map(struct lane_dump *dump, node_id node, unsigned in, unsigned out,
		       const uint8_t *map);
/* Lines of "SLID DLID SL", where the sender may also be a GUID. */
int lane_dump_read_levels(struct lane_dump *dump, FILE *in, const char *name, struct error *err);
/* Lines of "0xGUID IN OUT" and the table's eight bytes in hex. */
int lane_dump_read_maps(struct lane_dump *dump, FILE *in, const char *name, struct error *err);
struct traffic lane_dump_traffic(const struct lane_dump *dump);

/* Both write nothing for routes that use one lane. Any SL will do, and the first gives 0. */
void dumps_write_levels(const struct fabric *fabric, const struct routes *routes, FILE *out);
void dumps_write_maps(const struct fabric *fabric, const struct routes *routes, FILE *out);
