#include "sm/sweep/addresses.h"

#include "ib/guid_index.h"
#include "sm/core/ledger.h"

enum {
	RECORD_GUID = FIELD(0, 0, 64),
	RECORD_LID = FIELD(0, 0, 32),
	RECORD_LANE = FIELD(4, 0, 8),
	RECORD_SIZE = 5
};

/* One port a LID, so that it stays bounded however many ports come and go. */
struct address_book {
	uint64_t holders[LID_UNICAST_MAX + 1];
	uint8_t lanes[LID_UNICAST_MAX + 1];
	struct guid_index *lids;
};

struct address_book *address_book_new(void)
{
	return g_new0(struct address_book, 1);
}

void address_book_free(struct address_book *book)
{
	shared_release(book->lids);
	g_free(book);
}

static void enter(struct address_book *book, uint64_t guid, lid_t lid, uint8_t lane)
{
	lid_t old = guid_index_find(book->lids, guid);

	if (old <= LID_UNICAST_MAX)
		book->holders[old] = 0;
	guid_index_set(&book->lids, book->holders[lid], UINT32_MAX);
	guid_index_set(&book->lids, guid, lid);
	book->holders[lid] = guid;
	book->lanes[lid] = lane;
}

static void recall(void *context, const struct ledger_record *record)
{
	if (record->key_size != sizeof(uint64_t) || record->value_size < RECORD_SIZE)
		return;
	lid_t lid = field_get(record->value, RECORD_LID);

	if (lid && lid <= LID_UNICAST_MAX)
		enter(context, field_get(record->key, RECORD_GUID), lid,
		      field_get(record->value, RECORD_LANE) % LANES_MAX);
}

void addresses_reset(struct sweep *sweep)
{
	address_book_free(sweep->addresses);
	sweep->addresses = address_book_new();
	if (sweep->subnet->ledger)
		ledger_each(sweep->subnet->ledger, LEDGER_LID, recall, sweep->addresses);
	for (port_id port = 0; port < sweep->fabric->port_count; port++) {
		if (sweep->ports[port].lid && port_info_of(sweep, port))
			attr_read_port_info(sweep->fabric, port, port_info_of(sweep, port));
		sweep->ports[port].lid = 0;
	}
	sweep->pending.addresses = sweep->pending.freeze = true;
}

unsigned addresses_plan(const struct sweep *sweep, struct fabric *fabric)
{
	const struct policy_subnet *wanted = &sweep->policy->subnet;
	g_autofree struct lid_claim *remembered = g_new(struct lid_claim, LID_UNICAST_MAX);
	struct lid_rules rules = { .lmc = wanted->lmc,
				   .pinned = wanted->pinned_lids.at,
				   .pinned_count = wanted->pinned_lids.count,
				   .remembered = remembered };

	for (lid_t lid = 1; lid <= LID_UNICAST_MAX; lid++)
		if (sweep->addresses->holders[lid])
			remembered[rules.remembered_count++] =
				(struct lid_claim){ sweep->addresses->holders[lid], lid };
	return lids_assign(fabric, &rules);
}

static void report_shortage(struct sweep *sweep)
{
	if (sweep->lidless_ports)
		journal_open_problem(sweep->subnet->journal, SEVERITY_ERROR, "lids_exhausted", "",
				     "%u ports get no LID and stay inactive, because the smallest "
				     "switch table is full. Lower subnet.lmc, or split the fabric",
				     sweep->lidless_ports);
	else
		journal_close_problem(sweep->subnet->journal, "lids_exhausted", "");
}

/* A LID that a booting host brings from elsewhere is not worth longer tables on every switch. */
static void drop_far_lids(struct sweep *sweep)
{
	for (port_id port = 0; sweep->plan && port < sweep->fabric->port_count; port++) {
		struct port *model = &sweep->fabric->ports[port];

		if (!sweep->ports[port].lid && model->number && model->state != PORT_ACTIVE &&
		    model->lid > sweep->plan->routes->top + LFT_BLOCK)
			model->lid = 0;
	}
}

bool addresses_assign(struct sweep *sweep)
{
	if (!sweep->pending.addresses)
		return true;
	sweep->pending.addresses = false;
	sweep->pending.address_records = true;
	drop_far_lids(sweep);
	sweep->lidless_ports = addresses_plan(sweep, sweep->fabric);
	report_shortage(sweep);
	for (port_id port = 0; port < sweep->fabric->port_count; port++) {
		const struct port *model = &sweep->fabric->ports[port];
		struct port_status *status = &sweep->ports[port];

		if (!port_is_addressable(sweep->fabric, port) ||
		    (status->lid == model->lid && status->lmc == model->lmc))
			continue;
		lid_t held = field_get(port_info_of(sweep, port), sweep->layout->port.lid);

		if (held && held <= LID_UNICAST_MAX && held != model->lid)
			journal_event(sweep->subnet->journal, SEVERITY_WARNING, "lid_moved",
				      "%s moves from LID %u to %u, since the old one is taken or "
				      "does not suit this fabric",
				      port_name(sweep->fabric, port).text, held, model->lid);
		status->lid = model->lid;
		status->lmc = model->lmc;
		sweep->pending.freeze = sweep->pending.routes = true;
		if (port == sweep->self)
			state_mark_all_dirty(sweep);
		state_mark_dirty(sweep, port);
	}
	return true;
}

void addresses_record(struct sweep *sweep)
{
	struct address_book *book = sweep->addresses;
	const struct routes *routes = sweep->plan->routes;

	if (!sweep->pending.address_records)
		return;
	/* A rebalanced plan may be for an earlier model, and lack the newest LIDs. */
	sweep->pending.address_records = sweep->plan->fabric != sweep->frozen;
	for (port_id port = 0; port < sweep->fabric->port_count; port++) {
		const struct port *model = &sweep->fabric->ports[port];

		if (!model->lid || model->lid > routes->top ||
		    !port_is_addressable(sweep->fabric, port))
			continue;
		uint64_t key = htobe64(model->guid), ousted = htobe64(book->holders[model->lid]);
		uint8_t lane = routes->lane[model->lid], value[RECORD_SIZE] = { 0 };

		if (ousted == key && book->lanes[model->lid] == lane)
			continue;
		if (ousted && ousted != key)
			ledger_delete(sweep->subnet->ledger, LEDGER_LID, &ousted, sizeof(ousted));
		enter(book, model->guid, model->lid, lane);
		field_put(value, RECORD_LID, model->lid);
		field_put(value, RECORD_LANE, lane);
		ledger_put(sweep->subnet->ledger, LEDGER_LID, &key, sizeof(key), value,
			   sizeof(value));
	}
}

void addresses_recall_lanes(const struct sweep *sweep, const struct fabric *fabric,
			    struct routes *routes)
{
	const struct address_book *book = sweep->addresses;

	memset(routes->lane, 0, routes->top + 1);
	routes->lane_count = 1;
	for (port_id port = 0; port < fabric->port_count; port++) {
		const struct port *model = &fabric->ports[port];

		if (!model->lid || !port_is_addressable(fabric, port) ||
		    book->holders[model->lid] != model->guid)
			continue;
		for (lid_t lid = model->lid;
		     lid < model->lid + (1U << model->lmc) && lid <= routes->top; lid++)
			routes->lane[lid] = book->lanes[model->lid];
		routes->lane_count = MAX(routes->lane_count, book->lanes[model->lid] + 1U);
	}
}

port_id addresses_find(const struct sweep *sweep, lid_t lid)
{
	port_id port = lid <= LID_UNICAST_MAX ?
			       fabric_find_port(sweep->fabric, sweep->addresses->holders[lid]) :
			       NO_PORT;

	return port != NO_PORT && port_is_addressable(sweep->fabric, port) ? port : NO_PORT;
}
