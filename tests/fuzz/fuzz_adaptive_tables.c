/*
 * Whatever a switch says of its adaptive tables is decoded and judged, and there are waves that
 * lead away from it. The input is a byte for the dialect, the settings, and then blocks, each after
 * a byte for its switch and one for its table and number.
 */
#include <glib.h>

#include "ib/adaptive_tables.h"
#include "ib/lids.h"
#include "ib/topology/topology.h"
#include "ib/verify/verify.h"
#include "sm/route/plan.h"

enum {
	HEADER = 1 + OPA_SWITCH_INFO_SIZE,
	RECORD = 2 + ADAPTIVE_BLOCK_SIZE,
	HOSTS = 8,
	SWITCHES = 6
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void decode(const uint8_t *settings, const uint8_t *record, enum dialect dialect,
		   struct routes *routes)
{
	struct adaptive_form form =
		adaptive_form_of(dialect, HOSTS + record[0] % SWITCHES, settings, routes->top);
	enum adaptive_table table = record[1] % ADAPTIVE_TABLES;
	unsigned block = record[1] / ADAPTIVE_TABLES;
	uint8_t again[ADAPTIVE_BLOCK_SIZE];

	if (block >= adaptive_block_count(&form, table) ||
	    adaptive_decode(&form, table, block, record + 2, routes) == FOUND_FOREIGN ||
	    form.subgroups > 1)
		return;
	adaptive_encode(&form, table, block, routes, again);
	g_assert(adaptive_matches(&form, table, block, record + 2, routes));
	g_assert(adaptive_matches(&form, table, block, again, routes));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fabric *fabric;
	struct plan *plan;
	struct error err;

	if (size < HEADER)
		return 0;
	if (topology_load("fattree2:4", data[0] % DIALECT_COUNT, &fabric, &err))
		abort();
	lids_assign(fabric, &(struct lid_rules){ 0 });
	if (plan_make(fabric, &(struct plan_options){ .threads = 1 }, &plan, &err))
		abort();
	struct routes *found = routes_copy(plan->routes, fabric->node_count, plan->routes->top);

	for (size_t at = HEADER; at + RECORD <= size; at += RECORD)
		decode(data + 1, data + at, fabric->dialect, found);
	verify_routes(fabric, found, VERIFY_ALL, NULL);
	shared_release(plan_waves(plan, found));
	shared_release(found);
	shared_release(plan);
	shared_release(fabric);
	return 0;
}
