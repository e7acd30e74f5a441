#include "tests/support/sample.h"

#include <check.h>
#include <string.h>

#include "ib/lids.h"
#include "ib/names.h"
#include "ib/topology/topology.h"
#include "sm/route/plan.h"

struct fabric *sample_fabric(const char *topology)
{
	struct fabric *fabric = NULL;
	struct error err = { "" };
	int result = strchr(topology, '\n') ?
			     topology_parse("sample", topology, DIALECT_INFINIBAND, &fabric, &err) :
			     topology_load(topology, DIALECT_INFINIBAND, &fabric, &err);

	ck_assert_msg(!result, "%s", err.text);
	return fabric;
}

struct fabric *sample_addressed(const char *topology, unsigned lmc)
{
	struct fabric *fabric = sample_fabric(topology);

	ck_assert_uint_eq(lids_assign(fabric, &(struct lid_rules){ .lmc = lmc }), 0);
	return fabric;
}

struct routes *sample_routes(const struct fabric *fabric, unsigned lanes)
{
	struct plan *plan = NULL;
	struct error err = { "" };

	ck_assert_msg(!plan_make(fabric, &(struct plan_options){ .lanes = lanes }, &plan, &err),
		      "%s", err.text);

	struct routes *routes =
		routes_copy(plan->routes, plan->routes->node_count, plan->routes->top);

	shared_release(plan);
	return routes;
}

port_id sample_port(const struct fabric *fabric, const char *name)
{
	struct error err = { "" };
	node_id node;
	port_id port;

	ck_assert_msg(!names_resolve(fabric, name, &node, &port, &err), "%s", err.text);
	return port != NO_PORT ? port :
				 port_id_of(fabric, node, !node_is_switch(&fabric->nodes[node]));
}

node_id sample_node(const struct fabric *fabric, const char *name)
{
	return fabric->ports[sample_port(fabric, name)].node;
}

lid_t sample_lid(const struct fabric *fabric, const char *name)
{
	return fabric->ports[sample_port(fabric, name)].lid;
}
