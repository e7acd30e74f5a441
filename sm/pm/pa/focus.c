/* A group's links, picked out and ordered by their scores. */
#include "sm/pm/pa/query.h"

enum { AND = 1, OR };
enum comparator { UNUSED, ABOVE, BELOW, AT_LEAST, AT_MOST };

static const struct selector {
	uint32_t code;
	enum pa_score score;
	bool lowest_first;
	bool of_lanes; /* those of the virtual fabric, and not the whole port */
	enum pa_port_status status; /* if set, it lists the ports in that state, by LID */
} selectors[] = {
	{ 0x10101, .status = PA_PORT_CLEARED },
	{ 0x10102, .status = PA_PORT_SILENT },
	{ 0x10103, .status = PA_PORT_SKIPPED },
	{ 0x20001, .score = PA_UTILIZATION },
	{ 0x20082, .score = PA_SENT_KPPS },
	{ 0x20083, .score = PA_UTILIZATION, .of_lanes = true },
	{ 0x20084, .score = PA_SENT_KPPS, .of_lanes = true },
	{ 0x20101, .score = PA_UTILIZATION, .lowest_first = true },
	{ 0x20103, .score = PA_UTILIZATION, .lowest_first = true, .of_lanes = true },
	{ 0x30001, .score = PA_INTEGRITY },
	{ 0x30002, .score = PA_CONGESTION },
	{ 0x30003, .score = PA_SMA_CONGESTION },
	{ 0x30004, .score = PA_BUBBLE },
	{ 0x30005, .score = PA_SECURITY },
	{ 0x30006, .score = PA_ROUTING },
	{ 0x30007, .score = PA_CONGESTION, .of_lanes = true },
	{ 0x30008, .score = PA_BUBBLE, .of_lanes = true },
};

struct focus {
	struct test {
		const struct selector *selector;
		enum comparator comparator;
		uint64_t argument;
	} tests[PA_TUPLES_MAX]; /* the first gives the order */
	unsigned count, value_room;
	bool needs_all;
	uint32_t start, range;
};

struct pick {
	int64_t rank; /* the lowest first */
	uint64_t place; /* LID and port */
	port_id port;
};

static const struct selector *find_selector(const struct pa_query *query, uint32_t code)
{
	for (size_t i = 0; i < G_N_ELEMENTS(selectors); i++)
		if (selectors[i].code == code && (query->virtual_fabric || !selectors[i].of_lanes))
			return &selectors[i];
	return NULL;
}

static bool passes(const struct test *test, uint64_t value)
{
	const bool results[] = { [UNUSED] = true,
				 [ABOVE] = (value > test->argument),
				 [BELOW] = (value < test->argument),
				 [AT_LEAST] = value >= test->argument,
				 [AT_MOST] = value <= test->argument };

	return results[test->comparator];
}

/* False if the port is not wanted. */
static bool rank_port(const struct pa_query *query, const struct focus *focus, port_id port,
		      struct pick *pick)
{
	const struct selector *first = focus->tests[0].selector;
	struct pa_scores scores = pa_score(query, port, first->of_lanes);
	unsigned passed = 0;

	*pick = (struct pick){ .port = port,
			       .place = (uint64_t)pa_lid_of(query->fabric, port) << 8 |
					query->fabric->ports[port].number };
	if (first->status)
		return pa_port_status(query->image, port) == first->status;
	pick->rank = (first->lowest_first ? 1 : -1) * (int64_t)scores.of[first->score];
	for (unsigned i = 0; i < focus->count; i++)
		passed += passes(&focus->tests[i], scores.of[focus->tests[i].selector->score]);
	return focus->needs_all ? passed == focus->count : passed > 0;
}

static int by_rank(const void *a, const void *b)
{
	const struct pick *x = a, *y = b;

	if (x->rank != y->rank)
		return x->rank < y->rank ? -1 : 1;
	return (x->place > y->place) - (x->place < y->place);
}

/* Each link is there once, by the end in the group that ranks first, at the rank of either. */
static GArray *pick_links(const struct pa_query *query, const struct focus *focus)
{
	GArray *picks = g_array_new(FALSE, FALSE, sizeof(struct pick));

	for (port_id port = 0; port < query->fabric->port_count; port++) {
		port_id peer = query->fabric->ports[port].peer;
		struct pick near, far;
		bool wanted;

		if (!pa_group_holds(query, port))
			continue;
		wanted = rank_port(query, focus, port, &near);
		if (peer != NO_PORT && rank_port(query, focus, peer, &far) &&
		    (!wanted || by_rank(&far, &near) < 0)) {
			wanted = !pa_group_holds(query, peer);
			near.rank = far.rank;
		}
		if (wanted)
			g_array_append_val(picks, near);
	}
	g_array_sort(picks, by_rank);
	return picks;
}

/* Returns where the next end goes. */
static uint8_t *write_end(const struct pa_query *query, const struct focus *focus, port_id port,
			  uint8_t *end)
{
	uint32_t guid = field_at(PA_END_VALUES, focus->value_room);
	uint8_t *name = end + field_offset(guid) / 8 + sizeof(uint64_t);
	struct pa_scores scores = pa_score(query, port, focus->tests[0].selector->of_lanes);

	field_put(end, PA_END_LID, pa_lid_of(query->fabric, port));
	field_put(end, PA_END_PORT, query->fabric->ports[port].number);
	for (unsigned i = 0; i < focus->count; i++)
		if (!focus->tests[i].selector->status)
			field_put(end, field_at(PA_END_VALUES, i),
				  scores.of[focus->tests[i].selector->score]);
	field_put(end, guid, node_of(query->fabric, port)->guid);
	pa_write_name(name, node_of(query->fabric, port)->description);
	return name + PA_NAME_SIZE;
}

static uint16_t list_links(struct pa_query *query, const struct focus *focus)
{
	g_autoptr(GArray) picks = NULL;

	if (!focus->range)
		return PA_BAD_PARAMETER;
	picks = pick_links(query, focus);
	for (unsigned i = focus->start; i < picks->len && i - focus->start < focus->range; i++) {
		port_id id = g_array_index(picks, struct pick, i).port;
		const struct port *port = &query->fabric->ports[id];
		uint8_t *record = pa_add_record(query), *near = record + PA_IMAGE_ID_SIZE;
		uint8_t *far = write_end(query, focus, id, near);

		image_write_id(query->image, record);
		field_put(near, PA_END_RATE, pa_rate_code(rate_mbps(port->rate)));
		field_put(near, PA_END_MTU, port->mtu);
		field_put(near, PA_END_STATUSES, pa_port_status(query->image, id));
		field_put(near, field_at(PA_END_STATUSES, 1),
			  pa_port_status(query->image, port->peer));
		if (port->peer != NO_PORT)
			write_end(query, focus, port->peer, far);
	}
	return 0;
}

uint16_t pa_focus(struct pa_query *query)
{
	const uint8_t *tail = query->image_id + PA_IMAGE_ID_SIZE;
	struct focus focus = { .tests[0].selector =
				       find_selector(query, field_get(tail, PA_FOCUS_SELECT)),
			       .count = 1,
			       .value_room = 1,
			       .start = field_get(tail, PA_FOCUS_START),
			       .range = field_get(tail, PA_FOCUS_RANGE) };

	return focus.tests[0].selector ? list_links(query, &focus) : PA_BAD_PARAMETER;
}

uint16_t pa_focus_multiselect(struct pa_query *query)
{
	unsigned joiner = field_get(query->request, PA_MULTISELECT_OPERATOR);
	struct focus focus = { .value_room = PA_TUPLES_MAX,
			       .needs_all = joiner == AND,
			       .start = field_get(query->request, PA_MULTISELECT_START),
			       .range = field_get(query->request, PA_MULTISELECT_RANGE) };

	for (; focus.count < PA_TUPLES_MAX; focus.count++) {
		const uint8_t *tuple =
			query->request + PA_MULTISELECT_TUPLES_AT + focus.count * PA_TUPLE_SIZE;
		struct test test = { find_selector(query, field_get(tuple, PA_TUPLE_SELECT)),
				     field_get(tuple, PA_TUPLE_COMPARATOR),
				     field_get(tuple, PA_TUPLE_ARGUMENT) };

		if (test.comparator == UNUSED)
			break;
		if (!test.selector || test.selector->status || test.comparator > AT_MOST)
			return PA_BAD_PARAMETER;
		focus.tests[focus.count] = test;
	}
	if (!focus.count || (focus.count > 1 && joiner != AND && joiner != OR))
		return PA_BAD_PARAMETER;
	return list_links(query, &focus);
}
