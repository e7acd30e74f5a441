/* Assigns LIDs, and remembers each port's LID in the ledger. */
#include "ib/guid_index.h"
#include "sm/sweep/model/lid_records.h"
#include "sm/sweep/plan/private.h"

/* One port a LID, so that it stays bounded however many ports come and go. */
struct address_book {
	uint64_t holders[LID_UNICAST_MAX + 1];
	bool is_virtual[LID_UNICAST_MAX + 1];
	struct guid_index *lids;
};

void address_book_free(struct address_book *book)
{
	shared_release(book ? book->lids : NULL);
	g_free(book);
}

static void enter(struct address_book *book, uint64_t guid, lid_t lid, bool is_virtual)
{
	lid_t old = guid_index_find(book->lids, guid);

	if (old <= LID_UNICAST_MAX)
		book->holders[old] = 0;
	guid_index_set(&book->lids, book->holders[lid], UINT32_MAX);
	guid_index_set(&book->lids, guid, lid);
	book->holders[lid] = guid;
	book->is_virtual[lid] = is_virtual;
}

static void recall(void *context, const struct ledger_record *record)
{
	if (record->key_size != sizeof(uint64_t) || record->value_size < RECORD_SIZE)
		return;
	lid_t lid = field_get(record->value, RECORD_LID);

	if (lid && lid <= LID_UNICAST_MAX)
		enter(context, field_get(record->key, RECORD_GUID), lid,

		      lid_record_is_virtual(record->value, record->value_size));
}

void addresses_reset(struct planner *planner)
{
	struct model *model = planner->model;

	address_book_free(planner->addresses);
	planner->addresses = g_new0(struct address_book, 1);
	ledger_each(model->ledger, LEDGER_LID, recall, planner->addresses);
	for (port_id port = 0; port < model->fabric->port_count; port++) {
		if (model->ports[port].addressed && port_info_of(model, port))
			attr_read_port_info(model->fabric, port, port_info_of(model, port));
		model->ports[port].lid = 0;
		model->ports[port].addressed = false;
	}
}

unsigned addresses_plan(struct planner *planner, struct fabric *fabric)
{
	virtual_lids_keep(planner);
	g_autoptr(GArray) reserved = virtual_lids_list(planner);
	const struct policy_subnet *wanted = &planner->model->policy->subnet;
	g_autofree struct lid_claim *remembered = g_new(struct lid_claim, LID_UNICAST_MAX);
	struct lid_rules rules = { .lmc = wanted->lmc,
				   .manager_guid = fabric->ports[planner->model->self].guid,
				   .pinned = wanted->pinned_lids.at,
				   .pinned_count = wanted->pinned_lids.count,
				   .remembered = remembered,
				   .reserved = (void *)reserved->data,
				   .reserved_count = reserved->len };

	for (lid_t lid = 1; lid <= LID_UNICAST_MAX; lid++)
		if (planner->addresses->holders[lid])
			remembered[rules.remembered_count++] =
				(struct lid_claim){ planner->addresses->holders[lid], lid };
	return lids_assign(fabric, &rules);
}

static void report_shortage(struct model *model, unsigned lidless_ports)
{
	if (lidless_ports)
		journal_open_problem(model->journal, SEVERITY_ERROR, "lids_exhausted", "",
				     "%u ports get no LID and stay inactive, because the smallest "
				     "switch table is full. Lower subnet.lmc, or split the fabric",
				     lidless_ports);
	else
		journal_close_problem(model->journal, "lids_exhausted", "");
}

/* A LID that a booting host brings from elsewhere is not worth longer tables on every switch. */
static void drop_far_lids(struct planner *planner)
{
	for (port_id port = 0; planner->intent->plan && port < planner->fabric->port_count;
	     port++) {
		struct port *near = &planner->fabric->ports[port];

		if (!planner->model->ports[port].lid && near->number &&
		    near->state != PORT_ACTIVE &&
		    near->lid > planner->intent->plan->routes->top + LFT_BLOCK)
			near->lid = 0;
	}
}

static void assign_to_ports(struct planner *planner)
{
	struct model *model = planner->model;

	model_changed(model, CHANGE_ADDRESSING);
	drop_far_lids(planner);
	planner->lidless_ports = addresses_plan(planner, model->fabric);
	report_shortage(model, planner->lidless_ports);
	for (port_id port = 0; port < model->fabric->port_count; port++) {
		const struct port *near = &model->fabric->ports[port];
		struct port_status *status = &model->ports[port];

		if (!port_is_addressable(model->fabric, port) ||
		    (status->addressed && status->lid == near->lid && status->lmc == near->lmc))
			continue;
		lid_t held = field_get(port_info_of(model, port), model->layout->port.lid);

		if (near->lid && held && held <= LID_UNICAST_MAX && held != near->lid)
			journal_event_at(
				model->journal, site_of(model->fabric, port), SEVERITY_WARNING,
				"lid_moved",
				"%s moves from LID %u to %u, since the old one is taken or "
				"does not suit this fabric",
				port_name(model->fabric, port).text, held, near->lid);
		status->addressed = true;
		status->lid = near->lid;
		status->lmc = near->lmc;
		model_changed(model, CHANGE_LID);
		if (port == model->self)
			model_mark_all_dirty(model);
		model_mark_dirty(model, port);
	}
}

void addresses_assign(struct planner *planner)
{
	struct model *model = planner->model;
	bool has_room = model_take_stale(model, STALE_LID_ROOM) &&
			(planner->lidless_ports || planner->lidless_vports);
	bool for_vports = model_take_stale(model, STALE_VIRTUAL_LIDS);

	if (model_take_stale(model, STALE_LIDS) || has_room)
		assign_to_ports(planner);
	else if (for_vports)
		virtual_lids_keep(planner);
	else
		return;
	virtual_lids_assign(planner);
}

static void record(struct planner *planner, uint64_t guid, lid_t lid, bool is_virtual)
{
	struct address_book *book = planner->addresses;
	struct ledger *ledger = planner->model->ledger;
	uint64_t key = htobe64(guid), ousted = htobe64(book->holders[lid]);
	uint8_t value[RECORD_SIZE + 1] = { 0 };

	if (ousted == key)
		return;
	if (ousted)
		ledger_delete(ledger, LEDGER_LID, &ousted, sizeof(ousted));
	enter(book, guid, lid, is_virtual);
	field_put(value, RECORD_LID, lid);
	field_put(value, RECORD_IS_VIRTUAL, is_virtual);
	ledger_put(ledger, LEDGER_LID, &key, sizeof(key), value, RECORD_SIZE + is_virtual);
}

void addresses_record_virtual(struct planner *planner, uint64_t guid, lid_t lid)
{
	record(planner, guid, lid, true);
}

uint64_t addresses_holder(const struct planner *planner, lid_t lid, bool *is_virtual)
{
	*is_virtual = planner->addresses->is_virtual[lid];
	return planner->addresses->holders[lid];
}

lid_t addresses_remembered(const struct planner *planner, uint64_t guid)
{
	uint32_t lid = guid_index_find(planner->addresses->lids, guid);

	return lid <= LID_UNICAST_MAX ? lid : 0;
}

void addresses_record(struct planner *planner)
{
	struct model *model = planner->model;
	const struct routes *routes = planner->intent->plan->routes;

	if (!model_take_stale(model, STALE_LID_RECORDS))
		return;
	/* A rebalanced plan may be for an earlier model, and lack the newest LIDs. */
	if (planner->intent->plan->fabric != model->frozen)
		model_changed(model, CHANGE_ADDRESSING);
	for (port_id port = 0; port < model->fabric->port_count; port++) {
		const struct port *near = &model->fabric->ports[port];

		if (near->lid && near->lid <= routes->top &&
		    port_is_addressable(model->fabric, port))
			record(planner, near->guid, near->lid, false);
	}
}

port_id addresses_find(const struct planner *planner, lid_t lid)
{
	port_id port = lid <= LID_UNICAST_MAX ?
			       fabric_find_port(planner->fabric, planner->addresses->holders[lid]) :
			       NO_PORT;

	if (port == NO_PORT)
		port = endpoint_host(virtual_lids_find(planner, lid));
	return port != NO_PORT && port_is_addressable(planner->fabric, port) ? port : NO_PORT;
}
