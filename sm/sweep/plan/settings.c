/* The subnet's settings that the policy leaves to the fabric, and the record of them. */
#include "sm/sweep/plan/private.h"

enum { RECORD_PREFIX = FIELD(0, 0, 64), RECORD_LMC = FIELD(8, 5, 3), RECORD_SIZE = 9 };

static void recall(void *record, const struct ledger_record *stored)
{
	if (stored->value_size >= RECORD_SIZE)
		memcpy(record, stored->value, RECORD_SIZE);
}

static int by_value(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(uint64_t));
}

/* The commonest value of a PortInfo field among the hosts that are up, so that none can sway it. */
static uint64_t commonest(const struct model *model, uint32_t field, uint64_t otherwise)
{
	g_autoptr(GArray) values = g_array_new(false, false, sizeof(uint64_t));
	unsigned best = 0;

	for (port_id port = 0; port < model->fabric->port_count; port++) {
		const uint8_t *info = port_info_of(model, port);

		if (info && !node_is_switch(node_of(model->fabric, port)) &&
		    model->fabric->ports[port].state >= PORT_ARMED)
			g_array_append_vals(values, &(uint64_t){ field_get(info, field) }, 1);
	}
	g_array_sort(values, by_value);
	for (unsigned i = 0, run = 0; i < values->len; i++) {
		uint64_t value = g_array_index(values, uint64_t, i);

		run = i && value == g_array_index(values, uint64_t, i - 1) ? run + 1 : 1;
		if (run > best)
			otherwise = value;
		best = MAX(best, run);
	}
	return otherwise;
}

static void put_in_force(struct planner *planner, uint64_t prefix, unsigned lmc)
{
	struct policy *policy = tenants_lay_over(planner->model->tenants, planner->given,
						 planner->model->fabric->dialect);

	if (!policy->subnet.prefix_given)
		policy->subnet.prefix = prefix;
	if (!policy->subnet.lmc_given)
		policy->subnet.lmc = lmc;
	shared_release(planner->model->policy);
	planner->model->policy = policy;
}

void settings_follow_tenants(struct planner *planner)
{
	const struct policy_subnet *subnet = &planner->model->policy->subnet;

	put_in_force(planner, subnet->prefix, subnet->lmc);
}

const struct policy *settings_given(const struct planner *planner)
{
	return planner->given;
}

bool settings_follow_policy(struct planner *planner)
{
	const struct policy *old = planner->given;
	struct model *model = planner->model;

	if (model->term && model->subnet->follow_policy)
		model->subnet->follow_policy(model->subnet->listener, model->fabric, model->self);
	planner->given = slot_hold(&model->subnet->policy);
	bool is_new = planner->given != old;

	if (is_new) {
		put_in_force(planner, model->policy->subnet.prefix, model->policy->subnet.lmc);
		for (node_id node = 0; node < model->fabric->node_count; node++)
			names_note(model, node);
		model_mark_all_dirty(model);
		model_changed(model, CHANGE_POLICY);
	}
	if (planner->given->routing.router != old->routing.router)
		model_changed(model, CHANGE_ROUTER);
	rebalance_follow_policy(planner, &old->routing);
	shared_release(old);
	return is_new;
}

/* What a live fabric holds, or else what it held under us, or else the default. */
static void adopt(struct planner *planner)
{
	struct model *model = planner->model;
	const struct policy_subnet *given = &planner->given->subnet;
	uint8_t record[RECORD_SIZE] = { 0 };

	field_put(record, RECORD_PREFIX, given->prefix);
	field_put(record, RECORD_LMC, given->lmc);
	ledger_each(model->ledger, LEDGER_SUBNET, recall, record);
	uint64_t prefix =
		commonest(model, model->layout->port.gid_prefix, field_get(record, RECORD_PREFIX));

	put_in_force(planner, prefix ?: given->prefix,
		     commonest(model, model->layout->port.lmc, field_get(record, RECORD_LMC)));
	const struct policy_subnet *kept = &model->policy->subnet;

	if (model->term && (kept->prefix != given->prefix || kept->lmc != given->lmc))
		journal_event(model->journal, SEVERITY_INFO, "settings_kept",
			      "the fabric keeps its subnet prefix 0x%016" G_GINT64_MODIFIER
			      "x and LMC %u; state subnet.prefix and subnet.lmc to change them",
			      kept->prefix, kept->lmc);
}

void settings_update(struct planner *planner)
{
	struct model *model = planner->model;
	uint8_t record[RECORD_SIZE] = { 0 };

	if (!model_take_stale(model, STALE_SETTINGS) && model->term)
		return;
	if (!model->routed)
		adopt(planner);
	field_put(record, RECORD_PREFIX, model->policy->subnet.prefix);
	field_put(record, RECORD_LMC, model->policy->subnet.lmc);
	if (model->term)
		ledger_put(model->ledger, LEDGER_SUBNET, "", 1, record, sizeof(record));
}
