/*
 * LIDs that take the same ways form a bundle, and a band of bundles is followed at once: a switch
 * passes on each run of them that has the same ports as one vector.
 */
#include "ib/shares.h"

#include <glib.h>
#include <math.h>

#include "ib/base/vectors.h"
#include "ib/port_groups.h"

enum { FLOWS_WANTED = 1 << 14, PATTERNS_MAX = 64 };

enum { BAND = 64, CHUNK = 8, CHUNKS = BAND / CHUNK };

typedef float chunk __attribute__((vector_size(CHUNK * sizeof(float)), aligned(sizeof(float))));

/* A figure for each bundle of the band. */
union row {
	float at[BAND];
	chunk chunks[CHUNKS];
};

/* The switches and their cables, compactly: nodes and ports themselves would not stay in cache. */
struct station {
	const uint8_t *table;
	const struct group_table *groups;
	uint32_t first_cable; /* of port 0 */
	uint8_t port_count;
	uint64_t waiting; /* the bundles that have flowed in and not yet out */
};

struct cable {
	uint32_t to; /* `count` if it leads to no switch */
	float mbps, load;
};

/* Bundles that leave one switch by the same ports. */
struct leg {
	uint32_t at;
	uint64_t bundles;
	struct port_set ports;
};

struct model {
	const struct fabric *fabric;
	const struct routes *routes;
	struct station *stations;
	union row *rows; /* by station: what is waiting, or else the Mb/s that it can pass on */
	uint32_t count, *station_of; /* by node */
	struct cable *cables;
	uint32_t cable_count;
	uint32_t *queue, head, tail; /* a ring of the stations where something waits */
	bool *goes_as_one; /* by class */
	GArray *legs; /* NULL unless they are wanted */
};

struct flow {
	uint32_t from, home; /* stations */
	lid_t lid;
	uint16_t class_id;
	float mbps; /* of the slower host */
	uint8_t bundle;
};

/* Flows, and the first of each of their bundles. */
struct band {
	struct flow *first, *end;
	struct flow leaders[BAND];
	unsigned first_leg, end_leg;
};

static unsigned group_at(const struct station *at, lid_t lid, unsigned class_id)
{
	return at->groups && lid <= at->groups->top_lid ? at->groups->entries[class_id] : NO_GROUP;
}

/* The LIDs of a class part where they have neither one group nor one port, but for their home. */
static void compare_classes(struct model *model)
{
	const struct port_groups *groups = model->routes->groups;
	g_autofree lid_t *first = g_new0(lid_t, groups->class_count);
	g_autofree lid_t *next = g_new0(lid_t, groups->top + 1);
	g_autofree lid_t *last = g_new0(lid_t, groups->class_count);
	g_autofree lid_t *size = g_new0(lid_t, groups->class_count);

	model->goes_as_one = g_new0(bool, groups->class_count);
	for (lid_t lid = groups->top; lid; lid--) {
		unsigned class_id = groups->class_of[lid];

		next[lid] = first[class_id];
		first[class_id] = lid;
		size[class_id]++;
		last[class_id] = last[class_id] ?: lid;
		model->goes_as_one[class_id] = class_id && next[lid];
	}
	for (const struct station *at = model->stations; at < model->stations + model->count;
	     at++) {
		for (unsigned class_id = 1; class_id < groups->class_count; class_id++) {
			if (!model->goes_as_one[class_id] || group_at(at, last[class_id], class_id))
				continue;
			uint8_t port = at->table[first[class_id]], differs = 0;

			if (port > at->port_count ||
			    model->cables[at->first_cable + port].to == model->count)
				continue;
			if (last[class_id] - first[class_id] + 1 == size[class_id])
				differs = memcmp(at->table + first[class_id],
						 at->table + first[class_id] + 1,
						 size[class_id] - 1) != 0;
			else
				for (lid_t lid = first[class_id]; lid; lid = next[lid])
					differs |= at->table[lid] ^ port;
			model->goes_as_one[class_id] =
				!differs && !group_at(at, first[class_id], class_id);
		}
	}
}

static void list_cables(struct model *model)
{
	const struct fabric *fabric = model->fabric;
	struct cable *cable = model->cables = g_new(struct cable, model->cable_count + 1);

	for (node_id node = 0; node < fabric->node_count; node++) {
		const struct port *port = port_of(fabric, node, 0);

		for (const struct port *end = port + fabric->nodes[node].port_count;
		     model->station_of[node] < model->count && port <= end; port++)
			*cable++ = (struct cable){
				port->peer == NO_PORT ?
					model->count :
					MIN(model->station_of[fabric->ports[port->peer].node],
					    model->count),
				.mbps = (float)rate_mbps(port->rate)
			};
	}
}

static struct model model_new(const struct fabric *fabric, const struct routes *routes)
{
	uint32_t room = fabric_size(fabric).switches + 1;
	struct model model = { fabric,
			       routes,
			       g_new0(struct station, room),
			       g_new0(union row, room),
			       .station_of = g_new(uint32_t, fabric->node_count + 1),
			       .queue = g_new(uint32_t, room) };

	memset(model.station_of, 0xff, fabric->node_count * sizeof(uint32_t));
	for (node_id node = 0; node < MIN(fabric->node_count, routes->node_count); node++) {
		if (!routes->lft[node] || fabric->nodes[node].absent)
			continue;
		model.stations[model.station_of[node] = model.count++] =
			(struct station){ routes->lft[node]->port, routes_group_table(routes, node),
					  model.cable_count,
					  .port_count = fabric->nodes[node].port_count };
		model.cable_count += fabric->nodes[node].port_count + 1;
	}
	list_cables(&model);
	if (routes->groups)
		compare_classes(&model);
	return model;
}

static void model_destroy(struct model *model)
{
	g_free(model->stations);
	g_free(model->rows);
	g_free(model->station_of);
	g_free(model->cables);
	g_free(model->queue);
	g_free(model->goes_as_one);
}

/* The station that a host is cabled to, or `count`. */
static uint32_t station_of_host(const struct model *model, port_id host)
{
	const struct port *ports = model->fabric->ports;

	return MIN(model->station_of[ports[ports[host].peer].node], model->count);
}

static struct flow flow_to(const struct model *model, port_id host, lid_t lid)
{
	return (struct flow){ .home = station_of_host(model, host),
			      .lid = lid,
			      .class_id = routes_class_of(model->routes, lid) };
}

/* Neighbours in this order mostly take the same ways. */
static int by_destination(const void *left, const void *right)
{
	const struct flow *a = left, *b = right;

	return a->home != b->home ? (a->home > b->home) - (a->home < b->home) :
				    (a->lid > b->lid) - (a->lid < b->lid);
}

static struct band take_band(const struct model *model, struct flow *first, const struct flow *end)
{
	struct band band = { .first = first, .end = first };

	for (unsigned count = 0; band.end < end; band.end++) {
		if (!count || !band.end->class_id || band.end->class_id != band.end[-1].class_id ||
		    !model->goes_as_one[band.end->class_id]) {
			if (count == BAND)
				break;
			band.leaders[count++] = *band.end;
		}
		band.end->bundle = count - 1;
	}
	return band;
}

static inline void expect(struct model *model, uint32_t at, uint64_t bundles)
{
	if (!model->stations[at].waiting) {
		model->queue[model->tail] = at;
		model->tail = model->tail == model->count ? 0 : model->tail + 1;
	}
	model->stations[at].waiting |= bundles;
}

static inline unsigned first_chunk(uint64_t bundles)
{
	return __builtin_ctzll(bundles) / CHUNK;
}

static inline unsigned last_chunk(uint64_t bundles)
{
	return (BAND - 1 - __builtin_clzll(bundles)) / CHUNK;
}

static void run_leg(struct model *model, const struct leg *leg)
{
	struct cable *cables = model->cables + model->stations[leg->at].first_cable;
	unsigned first = first_chunk(leg->bundles), last = last_chunk(leg->bundles);
	float *waiting = model->rows[leg->at].at, total = 0;
	float share = 1.0F / (float)MAX(port_set_count(&leg->ports), 1);
	union row part;

	for (unsigned i = first; i <= last; i++)
		part.chunks[i] = (chunk){ 0 };
	for (uint64_t left = leg->bundles; left; left &= left - 1) {
		total += part.at[__builtin_ctzll(left)] = waiting[__builtin_ctzll(left)] * share;
		waiting[__builtin_ctzll(left)] = 0;
	}
	for_each_port_in(&leg->ports, port) {
		uint32_t to = cables[port].to;

		if (to == model->count)
			continue;
		cables[port].load += total;
		expect(model, to, leg->bundles);
		for (unsigned i = first; i <= last; i++)
			model->rows[to].chunks[i] += part.chunks[i];
	}
	if (model->legs)
		g_array_append_val(model->legs, *leg);
}

/* Whether a switch gives two LIDs the same ports. A group holds its static ports. */
static inline bool goes_alike(const struct station *at, const struct flow *a, const struct flow *b)
{
	unsigned x = group_at(at, a->lid, a->class_id), y = group_at(at, b->lid, b->class_id);

	if (!x || !y)
		return x == y && at->table[a->lid] == at->table[b->lid];
	const uint64_t *ports = at->groups->ports;
	unsigned words = at->groups->words, w = 0;

	while (w < words && ports[x * words + w] == ports[y * words + w])
		w++;
	return w == words;
}

/* Passes on all that is waiting until it has arrived, and adds it to the cables' loads. */
WIDE_VECTORS static void follow(struct model *model, const struct band *band)
{
	while (model->head != model->tail) {
		uint32_t u = model->queue[model->head];
		const struct station at = model->stations[u];

		model->head = model->head == model->count ? 0 : model->head + 1;
		model->stations[u].waiting = 0;
		for (uint64_t left = at.waiting; left;) {
			const struct flow *leader = &band->leaders[__builtin_ctzll(left)];
			unsigned group = group_at(&at, leader->lid, leader->class_id);
			struct leg leg = { u, left, group_table_ports(at.groups, group) };

			if (!group && at.table[leader->lid] <= at.port_count)
				port_set_add(&leg.ports, at.table[leader->lid]);
			do
				left &= left - 1;
			while (left &&
			       goes_alike(&at, leader, &band->leaders[__builtin_ctzll(left)]));
			leg.bundles ^= left;
			run_leg(model, &leg);
		}
	}
}

/* The switches ahead know their limits. A port that leads to no switch is the host's own. */
WIDE_VECTORS static void limit_leg(struct model *model, const struct leg *leg)
{
	const struct cable *cables = model->cables + model->stations[leg->at].first_cable;
	float limits[BAND], own = port_set_is_empty(&leg->ports) ? 0 : INFINITY;
	unsigned first = first_chunk(leg->bundles) * CHUNK,
		 end = (last_chunk(leg->bundles) + 1) * CHUNK;

	for (unsigned i = first; i < end; i++)
		limits[i] = INFINITY;
	for_each_port_in(&leg->ports, port) {
		if (cables[port].to == model->count)
			continue;
		const float *ahead = model->rows[cables[port].to].at;

		own = MIN(own, cables[port].mbps / cables[port].load);
		for (size_t at = first; at < end; at += CHUNK)
			for (size_t i = at; i < at + CHUNK; i++)
				limits[i] = MIN(limits[i], ahead[i]);
	}
	for (uint64_t left = leg->bundles; left; left &= left - 1)
		model->rows[leg->at].at[__builtin_ctzll(left)] =
			MIN(own, limits[__builtin_ctzll(left)]);
}

/* In Mb/s, of all together. */
static double run_flows(struct model *model, struct flow *flows, const struct flow *end)
{
	g_autoptr(GArray) bands = g_array_new(false, false, sizeof(struct band));
	g_autoptr(GArray) legs = model->legs = g_array_new(false, false, sizeof(struct leg));
	double total = 0;

	memset(model->rows, 0, model->count * sizeof(*model->rows));
	for (uint32_t i = 0; i < model->cable_count; i++)
		model->cables[i].load = 0;
	while (flows < end) {
		struct band band = take_band(model, flows, end);

		for (; flows < band.end; flows++) {
			expect(model, flows->from, UINT64_C(1) << flows->bundle);
			model->rows[flows->from].at[flows->bundle]++;
		}
		band.first_leg = legs->len;
		follow(model, &band);
		band.end_leg = legs->len;
		g_array_append_val(bands, band);
	}
	for (unsigned b = 0; b < bands->len; b++) {
		const struct band *band = &g_array_index(bands, struct band, b);

		for (unsigned i = band->end_leg; i-- > band->first_leg;)
			limit_leg(model, &g_array_index(legs, struct leg, i));
		for (const struct flow *flow = band->first; flow < band->end; flow++)
			total += MIN(flow->mbps, model->rows[flow->from].at[flow->bundle]);
	}
	model->legs = NULL;
	return total;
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
	tally->got += run_flows(model, flows, end);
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
static void send_from_all(struct model *model, const float *senders, const struct band *band)
{
	union row lids = { 0 };
	uint64_t bundles = 0;

	for (const struct flow *flow = band->first; flow < band->end; flow++) {
		lids.at[flow->bundle]++;
		bundles |= UINT64_C(1) << flow->bundle;
	}
	for (uint32_t from = 0; from < model->count; from++) {
		if (!senders[from])
			continue;
		expect(model, from, bundles);
		for (unsigned i = 0; i < CHUNKS; i++)
			model->rows[from].chunks[i] = lids.chunks[i] * senders[from];
	}
	follow(model, band);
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
	for (struct flow *flow = (void *)list->data, *end = flow + list->len; flow < end;) {
		struct band band = take_band(&model, flow, end);

		send_from_all(&model, senders, &band);
		flow = band.end;
	}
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
