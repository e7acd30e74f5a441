/* Orders that reach this master's ledger from elsewhere: from another manager, or from the PM. */
#include "sm/sweep/private.h"

struct disputes {
	const struct model *model;
	GString *text;
};

static void add_dispute(void *context, const struct ledger_record *record)
{
	const struct disputes *disputes = context;
	struct port_key key;

	if (!record->contested || record->key_size != sizeof(key))
		return;
	memcpy(&key, record->key, sizeof(key));

	port_id port = port_key_find(disputes->model->fabric, &key);
	g_autofree char *name =
		port == NO_PORT ?
			g_strdup_printf("%s[%u]",
					names_recall(disputes->model, port_key_guid(&key)).text,
					key.number) :
			drain_name(disputes->model->fabric, port);

	g_string_append_printf(disputes->text, "%s%s stays %s", disputes->text->len ? ", " : "",
			       name, record->kind == LEDGER_DRAIN ? "drained" : "disabled");
}

static void report_disputes(const struct model *model)
{
	g_autoptr(GString) text = g_string_new(NULL);
	struct disputes disputes = { model, text };

	if (model->term) {
		ledger_each(model->ledger, LEDGER_DRAIN, add_dispute, &disputes);
		ledger_each(model->ledger, LEDGER_DISABLED_PORT, add_dispute, &disputes);
	}
	if (text->len)
		journal_open_problem(model->journal, SEVERITY_WARNING, "order_conflict", "",
				     "something was drained or disabled on one manager and put "
				     "back on another, while they could not reach each other. "
				     "Repeat the command that you want. Until then %s",
				     text->str);
	else
		journal_close_problem(model->journal, "order_conflict", "");
}

static void reload_names(struct model *model)
{
	names_load(model);
	for (port_id port = 0; port < model->fabric->port_count; port++)
		if (port_is_addressable(model->fabric, port))
			model_mark_dirty(model, port);
	model_changed(model, CHANGE_NAME);
}

void orders_load(struct sweep *sweep)
{
	sweep->orders.taken = ledger_head(sweep->model->ledger, LANE_ORDERS);
	drains_load(sweep->holds);
	port_control_load(sweep->program);
}

void orders_follow(struct sweep *sweep)
{
	struct model *model = sweep->model;
	struct orders *orders = &sweep->orders;
	uint64_t taken = orders->taken, head = ledger_head(model->ledger, LANE_ORDERS);

	sick_follow(sweep->holds);
	if (head == taken && orders->reported_term == model->term)
		return;
	orders->taken = head;
	orders->reported_term = model->term;
	report_disputes(model);
	if (!model->term)
		return;
	bool drains = ledger_received_at(model->ledger, LEDGER_DRAIN) > taken;
	bool ports = ledger_received_at(model->ledger, LEDGER_DISABLED_PORT) > taken;
	bool names = ledger_received_at(model->ledger, LEDGER_NAME) > taken;

	if (drains) {
		drains_load(sweep->holds);
		model_changed(model, CHANGE_HOLDS);
	}
	if (ports)
		port_control_reload(sweep->program);
	if (names)
		reload_names(model);
	if (drains || ports || names)
		agenda_ask(model, WORK_PASS);
}
