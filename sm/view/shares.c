#include "sm/view/shares.h"

#include <math.h>

#include "ib/port_groups.h"
#include "sm/view/figures.h"

enum { FLOWS_WANTED = 1 << 14, PATTERNS_MAX = 64 };

/* The switches and their cables, compactly: nodes and ports themselves would not stay in cache. */
struct station {
	const uint8_t *table;
	const struct group_table *groups;
	node_id node;
	uint32_t first_cable; /* of port 0 */
	uint8_t port_count;
	float inflow; /* in the hop in hand */
	float limit; /* Mb/s, for the destination in hand */
};

struct cable {
	uint32_t to; /* `count` if it leads to no switch */
	float mbps, load;
};

/* What passes one switch in one hop. */
struct leg {
	uint32_t at;
	float amount;
	struct port_set ports;
};

struct model {
	const struct fabric *fabric;
	const struct routes *routes;
	struct station *stations;
	uint32_t count, *station_of; /* by node */
	struct cable *cables;
	uint32_t cable_count;
	GArray *legs;
};

struct flow {
	uint32_t from, home; /* stations */
	lid_t lid;
	unsigned class;
	float mbps; /* of the slower host */
};

static struct model model_new(const struct fabric *fabric, const struct routes *routes)
{
	struct model model = { fabric, routes,
			       g_new0(struct station, fabric_size(fabric).switches + 1),
			       .station_of = g_new(uint32_t, fabric->node_count + 1),
			       .legs = g_array_new(false, false, sizeof(struct leg)) };

	memset(model.station_of, 0xff, fabric->node_count * sizeof(uint32_t));
	for (node_id node = 0; node < MIN(fabric->node_count, routes->node_count); node++) {
		if (!routes->lft[node] || fabric->nodes[node].absent)
			continue;
		model.stations[model.station_of[node] = model.count++] =
			(struct station){ routes->lft[node]->port, routes_group_table(routes, node),
					  node, model.cable_count,
					  .port_count = fabric->nodes[node].port_count };
		model.cable_count += fabric->nodes[node].port_count + 1;
	}
	struct cable *cable = model.cables = g_new(struct cable, model.cable_count + 1);

	for (const struct station *at = model.stations; at < model.stations + model.count; at++) {
		const struct port *port = port_of(fabric, at->node, 0);

		for (const struct port *end = port + at->port_count; port <= end; port++)
			*cable++ = (struct cable){
				port->peer == NO_PORT ?
					model.count :
					MIN(model.station_of[fabric->ports[port->peer].node],
					    model.count),
				.mbps = (float)rate_mbps(port->rate)
			};
	}
	return model;
}

static void model_destroy(struct model *model)
{
	g_free(model->stations);
	g_free(model->station_of);
	g_free(model->cables);
	g_array_unref(model->legs);
}

/* The station that a host is cabled to, or `count`. */
static uint32_t station_of_host(const struct model *model, port_id host)
{
	const struct port *ports = model->fabric->ports;

	return MIN(model->station_of[ports[ports[host].peer].node], model->count);
}

/* False if the flows' LIDs do not all have the same ports here. Their home has none. */
static bool find_ports(const struct model *model, struct leg *leg, const struct flow *flows,
		       unsigned count)
{
	const struct station *at = &model->stations[leg->at];
	uint8_t port = at->table[flows->lid];

	if (leg->at == flows->home)
		return true;
	unsigned group =
		at->groups ? routes_group_of(model->routes, at->node, flows->lid) : NO_GROUP;

	if (group && at->groups->top_lid < flows[count - 1].lid)
		return false;
	leg->ports = group_table_ports(at->groups, group);
	if (port > at->port_count)
		return count == 1;
	/* The group holds the static ports of them all. */
	if (port_set_has(&leg->ports, port))
		return true;
	port_set_add(&leg->ports, port);
	for (unsigned i = 1; i < count; i++)
		if (at->table[flows[i].lid] != port)
			return false;
	return true;
}

static inline void pour(struct model *model, uint32_t to, float amount)
{
	if (!model->stations[to].inflow && to < model->count) {
		struct leg leg = { .at = to };

		g_array_append_val(model->legs, leg);
	}
	model->stations[to].inflow += amount;
}

#define for_each_cable(model, leg, cable)                                                          \
	for (unsigned w_ = 0; w_ <= (model)->stations[(leg).at].port_count / 64U; w_++)            \
		for (uint64_t bits_ = (leg).ports.word[w_]; bits_; bits_ &= bits_ - 1)             \
			for (struct cable * (cable) = (model)->cables +                            \
						      (model)->stations[(leg).at].first_cable +    \
						      64 * w_ + __builtin_ctzll(bits_);            \
			     (cable); (cable) = NULL)

/*
 * Lists the legs, hop by hop, of all that was poured in for the LIDs of these flows. False if they
 * part somewhere, and so must be followed one by one.
 */
static bool follow(struct model *model, const struct flow *flows, unsigned count)
{
	GArray *legs = model->legs;
	bool together = true;

	for (unsigned first = 0, end; first < (end = legs->len); first = end) {
		for (struct leg *leg = &g_array_index(legs, struct leg, first);
		     leg < &g_array_index(legs, struct leg, end); leg++) {
			leg->amount = model->stations[leg->at].inflow;
			model->stations[leg->at].inflow = 0;
			together = together && find_ports(model, leg, flows, count);
		}
		for (unsigned i = first; together && i < end; i++) {
			struct leg leg = g_array_index(legs, struct leg, i);
			float part = leg.amount / (float)MAX(port_set_count(&leg.ports), 1);

			g_array_index(legs, struct leg, i).amount = part;
			for_each_cable(model, leg, cable)
				pour(model, cable->to, part);
		}
	}
	return together;
}

static void add_loads(struct model *model)
{
	for (const struct leg *leg = (void *)model->legs->data, *end = leg + model->legs->len;
	     leg < end; leg++)
		for_each_cable(model, *leg, cable)
			cable->load += leg->amount;
}

static void find_limits(struct model *model, uint32_t home)
{
	for (unsigned i = model->legs->len; i--;) {
		const struct leg *leg = &g_array_index(model->legs, struct leg, i);
		float limit = leg->at == home || !port_set_is_empty(&leg->ports) ? INFINITY : 0;

		for_each_cable(model, *leg, cable)
			limit = MIN(limit, MIN(cable->mbps / cable->load,
					       model->stations[cable->to].limit));
		model->stations[leg->at].limit = limit;
	}
}

/* Adds the flows' loads, or with `total` their rates to that. */
static void run_bundle(struct model *model, const struct flow *flows, unsigned count, double *total)
{
	g_array_set_size(model->legs, 0);
	for (unsigned i = 0; i < count; i++)
		pour(model, flows[i].from, 1);
	if (!follow(model, flows, count)) {
		for (unsigned i = 0; i < count; i++)
			run_bundle(model, &flows[i], 1, total);
	} else if (!total) {
		add_loads(model);
	} else {
		find_limits(model, flows->home);
		for (unsigned i = 0; i < count; i++)
			*total += MIN(flows[i].mbps, model->stations[flows[i].from].limit);
	}
}

static struct flow flow_to(const struct model *model, port_id host, lid_t lid)
{
	return (struct flow){ .home = station_of_host(model, host),
			      .lid = lid,
			      .class = routes_class_of(model->routes, lid) };
}

/* How many flows from the first on may take the same ways. */
static unsigned bundle_size(const struct flow *flows, const struct flow *end)
{
	const struct flow *next = flows + 1;

	while (next < end && flows->class && next->class == flows->class &&
	       next->home == flows->home && next->lid > next[-1].lid)
		next++;
	return next - flows;
}

static int by_destination(const void *left, const void *right)
{
	const struct flow *a = left, *b = right;

	return a->class != b->class ? (a->class > b->class) - (a->class < b->class) :
				      (a->lid > b->lid) - (a->lid < b->lid);
}

struct tally {
	double got, possible; /* Mb/s */
};

/* Each host sends to its neighbour in a list of pairs, or else to the next of all. */
static void run_pattern(struct model *model, const port_id *hosts, uint32_t count, bool in_pairs,
			struct tally *tally)
{
	const struct port *ports = model->fabric->ports;
	g_autofree struct flow *flows = g_new(struct flow, count);
	struct flow *end = flows;

	for (uint32_t i = 0; i < count; i++) {
		port_id from = hosts[i], to = hosts[in_pairs ? i ^ 1 : (i + 1) % count];
		struct flow flow = flow_to(model, to, ports[to].lid);

		flow.from = station_of_host(model, from);
		flow.mbps = (float)MIN(rate_mbps(ports[from].rate), rate_mbps(ports[to].rate));
		tally->possible += flow.mbps;
		if (flow.from < model->count && flow.home < model->count && flow.lid)
			*end++ = flow;
		else if (ports[from].peer == to)
			tally->got += flow.mbps;
	}
	if (model->routes->groups)
		qsort(flows, end - flows, sizeof(*flows), by_destination);
	for (uint32_t i = 0; i < model->cable_count; i++)
		model->cables[i].load = 0;
	for (unsigned pass = 0; pass < 2; pass++)
		for (struct flow *flow = flows; flow < end; flow += bundle_size(flow, end))
			run_bundle(model, flow, bundle_size(flow, end), pass ? &tally->got : NULL);
}

static double share_of(struct tally tally)
{
	return tally.possible ? tally.got / tally.possible : 0;
}

struct shares shares_find(const struct fabric *fabric, const struct routes *routes,
			  const port_id *hosts, uint32_t count)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autofree port_id *workers = g_new(port_id, count + 1);
	struct tally pairs = { 0 }, ring = { 0 };
	uint32_t worker_count = 0;

	for (uint32_t i = 0; i < count; i++)
		if (port_is_addressable(fabric, hosts[i]) &&
		    !node_is_aggregation(node_of(fabric, hosts[i])))
			workers[worker_count++] = hosts[i];
	if (worker_count < 2)
		return (struct shares){ 0 };
	unsigned patterns = CLAMP(FLOWS_WANTED / worker_count, 1, PATTERNS_MAX);
	struct model model = model_new(fabric, routes);

	run_pattern(&model, workers, worker_count, false, &ring);
	for (unsigned pattern = 0; pattern < patterns; pattern++) {
		for (uint32_t i = worker_count - 1; i; i--) {
			uint32_t other = g_rand_int_range(random, 0, i + 1);
			port_id moved = workers[other];

			workers[other] = workers[i];
			workers[i] = moved;
		}
		run_pattern(&model, workers, worker_count & ~1U, true, &pairs);
	}
	model_destroy(&model);
	return (struct shares){ share_of(pairs), share_of(ring), pairs.got / patterns / 2 / 1000 };
}

/* `senders` is by station. */
static void send_from_all(struct model *model, const float *senders, const struct flow *flows,
			  unsigned count)
{
	g_array_set_size(model->legs, 0);
	for (uint32_t from = 0; from < model->count; from++)
		if (senders[from])
			pour(model, from, senders[from] * (float)count);
	if (follow(model, flows, count))
		add_loads(model);
	else
		for (unsigned i = 0; i < count; i++)
			send_from_all(model, senders, &flows[i], 1);
}

static bool is_worker(const struct fabric *fabric, port_id port)
{
	port_id peer = fabric->ports[port].peer;

	return peer != NO_PORT && fabric->ports[port].lid && port_faces_worker(fabric, peer);
}

double shares_busiest_load(const struct fabric *fabric, const struct routes *routes)
{
	struct model model = model_new(fabric, routes);
	g_autofree float *senders = g_new0(float, model.count + 1);
	g_autoptr(GArray) list = g_array_new(false, false, sizeof(struct flow));
	float fastest = 0, longest = 0;

	for (port_id host = 0; host < fabric->port_count; host++) {
		const struct port *port = &fabric->ports[host];

		if (!is_worker(fabric, host))
			continue;
		senders[station_of_host(&model, host)]++;
		for (lid_t lid = port->lid; port_holds_lid(port, lid); lid++) {
			struct flow flow = flow_to(&model, host, lid);

			g_array_append_val(list, flow);
		}
	}
	g_array_sort(list, by_destination);
	for (struct flow *flow = (void *)list->data, *end = flow + list->len; flow < end;
	     flow += bundle_size(flow, end))
		send_from_all(&model, senders, flow, bundle_size(flow, end));
	for (const struct cable *cable = model.cables; cable < model.cables + model.cable_count;
	     cable++) {
		if (cable->to == model.count || !cable->mbps)
			continue;
		fastest = MAX(fastest, cable->mbps);
		longest = MAX(longest, cable->load / cable->mbps);
	}
	model_destroy(&model);
	return (double)longest * fastest;
}

double shares_all_to_all(const struct fabric *fabric, uint32_t partners, double busiest_load)
{
	double fastest = 0, host_mbps = 0, lids = 0;

	for (port_id id = 0; id < fabric->port_count; id++) {
		const struct port *port = &fabric->ports[id];

		if (port_joins_switches(fabric, id)) {
			fastest = MAX(fastest, rate_mbps(port->rate));
		} else if (is_worker(fabric, id)) {
			host_mbps += rate_mbps(port->rate);
			lids += 1U << port->lmc;
		}
	}
	if (partners < 2 || !host_mbps)
		return 0;
	return busiest_load ? MIN(1, fastest / busiest_load * (partners - 1) * lids / host_mbps) :
			      1;
}
