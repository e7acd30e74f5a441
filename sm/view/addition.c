#include "sm/view/addition.h"

#include <math.h>

#include "ib/shares.h"
#include "sm/core/json.h"
#include "sm/view/words.h"

json_t *addition_json(const struct fabric *before, const struct plan *after, struct error *err)
{
	struct fabric_size was = fabric_size(before), now = fabric_size(after->fabric);
	struct plan *old = NULL, *repaired = NULL;

	if (plan_make(before, &after->options, &old, err))
		return NULL;
	struct shares shares = shares_find(before, old->routes, plan_outline(old)->host_order,
					   plan_outline(old)->host_count);
	/* As the daemon does, until it rebalances. If no repair passes, it plans afresh. */
	bool is_repaired = plan_repair(old, after->fabric, &repaired, NULL) == 0;
	json_t *addition =
		json_pack("{si si si si so so sf}", "switches", now.switches - was.switches,
			  "host_ports", now.host_ports - was.host_ports, "aggregation_nodes",
			  now.aggregation_nodes - was.aggregation_nodes, "cables",
			  now.cables - was.cables, "busiest_load_before",
			  json_count(old->busiest_load), "busiest_load_until_rebalance",
			  json_count((is_repaired ? repaired : after)->busiest_load),
			  "bisection_gbps_before", round(shares.bisection_gbps));

	shared_release(repaired);
	shared_release(old);
	return addition;
}

void addition_print(const json_t *addition, FILE *out)
{
	fprintf(out,
		"Addition       %s\n"
		"  before it, the busiest link had %s, and the bisection was about %.0f Gb/s\n"
		"  until a running daemon rebalances, the busiest link has %lld\n",
		words_size(addition).text,
		words_count(addition, "busiest_load_before", "path", "paths").text,
		json_number_at(addition, "bisection_gbps_before"),
		json_integer_at(addition, "busiest_load_until_rebalance"));
}
