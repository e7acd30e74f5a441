#include <glib.h>

#include "sm/view/figures.h"
#include "tests/support/plans.h"
#include "tests/support/suite.h"

static struct shares bisection_of(const struct fabric *fabric)
{
	struct plan *plan;

	ck_assert_int_eq(plan_make(fabric, &(struct plan_options){ 0 }, &plan, NULL), 0);

	struct shares bisection = shares_find(fabric, plan->routes, plan_outline(plan)->host_order,
					      plan_outline(plan)->host_count);

	shared_release(plan);
	return bisection;
}

START_TEST(the_bisection_follows_the_narrowest_place)
{
	struct fabric *star = sample_addressed("torus:1:8", 0),
		      *pair = sample_addressed("torus:2:40", 0);
	struct fabric *apart = sample_addressed("torus:2:40,drop-links=1", 0);

	ck_assert(bisection_of(star).permutation == 1 && bisection_of(star).bisection_gbps == 400);
	/* About half of the pairs share a switch, and the others one cable. */
	ck_assert_double_eq_tol(bisection_of(apart).permutation, 39.0 / 79, 0.03);
	ck_assert_double_eq_tol(
		bisection_of(pair).bisection_gbps - bisection_of(apart).bisection_gbps, 100, 0.001);
	shared_release(star);
	shared_release(pair);
	shared_release(apart);
}
END_TEST

/* Adds to each cable the part of a flow that crosses it. */
static void spread(const struct plan *plan, port_id exit, lid_t lid, double part, double *loads)
{
	node_id node = plan->fabric->ports[plan->fabric->ports[exit].peer].node;
	struct port_set exits = routes_exits(plan->routes, node, lid);

	loads[exit] += part;
	for_each_port_in(&exits, number)
		spread(plan, port_id_of(plan->fabric, node, number), lid,
		       part / port_set_count(&exits), loads);
}

static double plain_ring_share(const struct plan *plan, const port_id *hosts, uint32_t count)
{
	size_t ports = plan->fabric->port_count;
	g_autofree double *loads = g_new0(double, (count + 1) * ports);
	double sum = 0, *all = loads + count * ports;

	for (size_t i = 0; i < count; i++) {
		spread(plan, hosts[i], plan->fabric->ports[hosts[(i + 1) % count]].lid, 1,
		       loads + i * ports);
		for (port_id id = 0; id < ports; id++)
			all[id] += loads[i * ports + id];
	}
	for (size_t i = 0; i < count; i++) {
		double most = 1;

		for (port_id id = 0; id < ports; id++)
			most = MAX(most, loads[i * ports + id] ? all[id] : 0);
		sum += 1 / most;
	}
	return sum / count;
}

static double plain_busiest_load(const struct plan *plan, const port_id *hosts, uint32_t count)
{
	g_autofree double *loads = g_new0(double, plan->fabric->port_count);
	double most = 0;

	for (uint32_t pair = 0; pair < count * count; pair++)
		spread(plan, hosts[pair / count], plan->fabric->ports[hosts[pair % count]].lid, 1,
		       loads);
	for (port_id id = 0; id < plan->fabric->port_count; id++)
		most = MAX(most, port_joins_switches(plan->fabric, id) ? loads[id] : 0);
	return most;
}

START_TEST(the_model_is_that_of_following_each_flow)
{
	static const char *const topologies[] = { "fattree3:6,drop-links=0.08", "torus:4x4:5",
						  "fattree2:12,drop-links=0.1" };

	for (unsigned i = 0; i < 2 * G_N_ELEMENTS(topologies); i++) {
		struct plan *plain = plan_topology(topologies[i / 2], 0, 2);
		struct plan *plan = i % 2 ? plan_with_every_choice(plain, NULL, NULL) :
					    plan_adapted(plain, 2 * (i != 2), NULL);
		uint32_t count = plan_outline(plan)->host_count;
		g_autofree port_id *hosts = g_new(port_id, count);

		for (uint32_t at = 0; at < count; at++)
			hosts[at] = plan_outline(plan)->host_order[at * 23 % count];
		ck_assert_double_eq_tol(shares_find(plan->fabric, plan->routes, hosts, count).ring,
					plain_ring_share(plan, hosts, count), 1e-4);
		ck_assert_double_eq_tol(shares_busiest_load(plan->fabric, plan->routes),
					plain_busiest_load(plan, hosts, count), 0.01);
		shared_release(plan);
		shared_release(plain);
	}
}
END_TEST

START_TEST(path_lengths_and_loads_are_those_of_the_paths)
{
	for (unsigned seed = 1; seed <= 8; seed++) {
		g_autofree char *spec = g_strdup_printf(
			"random:16:3:2,drop-links=0.15,drop-hosts=0.4,seed=%u", seed);
		struct fabric *fabric = sample_addressed(spec, 0);
		struct routes *routes = sample_routes(fabric, 1);
		g_autofree float *loads = figures_loads(fabric, routes);
		g_autofree unsigned *paths = g_new0(unsigned, fabric->port_count);
		unsigned hosts = fabric_size(fabric).host_ports, longest = 0, busiest = 0;
		struct route_trace trace;

		for (unsigned pair = 0; pair < hosts * hosts; pair++) {
			if (!routes_trace(routes, fabric, port_id_of(fabric, pair / hosts, 1),
					  port_of(fabric, pair % hosts, 1)->lid, &trace))
				continue;
			for (unsigned hop = 1; hop + 1 < trace.count; hop++) {
				paths[trace.exits[hop]]++;
				busiest = MAX(busiest, paths[trace.exits[hop]]);
				longest = MAX(longest, hop);
			}
		}
		ck_assert_msg(figures_longest_path(fabric, routes).cables == longest, "%s", spec);
		for (port_id id = 0; id < fabric->port_count; id++)
			ck_assert_msg(loads[id] == (float)paths[id] / busiest, "%s", spec);
		shared_release(routes);
		shared_release(fabric);
	}
}
END_TEST

static uint32_t largest_part(const struct fabric *fabric)
{
	struct robustness found = figures_robustness(fabric);

	g_array_unref(found.weak_points);
	return found.largest_part;
}

/* By really taking it out. */
static uint32_t cut_off_by(const struct fabric *fabric, port_id port)
{
	struct fabric *damaged = fabric_copy(fabric);
	uint32_t own = 0;

	for (unsigned number = 1;
	     !fabric->ports[port].number && number <= node_of(fabric, port)->port_count; number++)
		own += port_faces_worker(fabric, port + number);
	if (fabric->ports[port].number)
		fabric_disconnect(damaged, port);
	else
		fabric_remove_node(damaged, fabric->ports[port].node);

	uint32_t left = largest_part(damaged);

	shared_release(damaged);
	return largest_part(fabric) - own - left;
}

START_TEST(weak_points_are_those_whose_loss_cuts_hosts_off)
{
	unsigned seen = 0;

	for (unsigned seed = 1; seed <= 60; seed++) {
		g_autofree char *spec = g_strdup_printf(
			"random:12:3:2,drop-links=0.2,drop-hosts=0.4,seed=%u", seed);
		struct fabric *fabric = sample_fabric(spec);
		struct robustness found = figures_robustness(fabric);
		g_autofree uint32_t *listed = g_new0(uint32_t, fabric->port_count);

		ck_assert_uint_eq(found.single_homed, fabric_size(fabric).host_ports);
		for (unsigned i = 0; i < found.weak_points->len; i++) {
			struct weak_point point =
				g_array_index(found.weak_points, struct weak_point, i);

			listed[point.port] = point.hosts;
			if (fabric->ports[point.port].number)
				listed[fabric->ports[point.port].peer] = point.hosts;
		}
		for (port_id id = 0; found.parts == 1 && id < fabric->port_count; id++)
			if (port_joins_switches(fabric, id) ||
			    (!fabric->ports[id].number && port_is_addressable(fabric, id))) {
				ck_assert_msg(listed[id] == cut_off_by(fabric, id), "%s, port %u",
					      spec, id);
				seen += listed[id] > 0;
			}
		g_array_unref(found.weak_points);
		shared_release(fabric);
	}
	ck_assert_uint_gt(seen, 50);
}
END_TEST

SUITE("figures", the_model_is_that_of_following_each_flow,
      the_bisection_follows_the_narrowest_place, path_lengths_and_loads_are_those_of_the_paths,
      weak_points_are_those_whose_loss_cuts_hosts_off)
