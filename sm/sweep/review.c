/* Checks of the fabric as a whole against the policy. */
#include "sm/policy/review.h"
#include "sm/sweep/private.h"

void review_m_keys(const struct model *model)
{
	port_id example = NO_PORT;
	unsigned count = 0;

	for (port_id port = model->fabric->port_count; port--;) {
		if (model->ports[port].key_unknown && port_is_addressable(model->fabric, port)) {
			example = port;
			count++;
		}
	}
	if (count)
		journal_open_problem(
			model->journal, SEVERITY_ERROR, "unknown_m_key", "",
			"an M_Key that the keys file lacks protects %s, such as %s, so nothing can "
			"be set there. Add that key as m_key or to previous_m_keys, and reload; or "
			"wait for its lease to end, or reset those devices",
			counted(count, "port", "ports").text,
			port_name(model->fabric, example).text);
	else
		journal_close_problem(model->journal, "unknown_m_key", "");
}

void review_policy_members(struct sweep *sweep)
{
	struct model *model = sweep->model;
	FAULTS(faults);

	if (!model_take_stale(model, STALE_REVIEW))
		return;
	faults.file = model->policy->path;
	review_members(model->policy, sweep->intent.named ?: model->fabric, &model->vports,
		       &faults);
	if (!faults.warnings) {
		journal_close_problem(model->journal, "unmatched_member", "");
		return;
	}
	g_autofree char *first = fault_describe(faults_at(&faults, 0));

	journal_open_problem(
		model->journal, SEVERITY_WARNING, "unmatched_member", "",
		"%s in the policy %s nothing in the fabric. Correct it, or bring that node up: %s",
		counted(faults.warnings, "member", "members").text,
		faults.warnings == 1 ? "matches" : "match", first);
}

static bool would_gain_a_key(const struct sweep *sweep, port_id port)
{
	const struct key_list *wanted = grants_keys(sweep->intent.grants, port);
	uint16_t held[PKEYS_MAX];
	unsigned count = partitions_held(sweep->model, port, held), found = 0;

	for (unsigned i = 0; i < count; i++)
		found += held[i] && key_list_find(wanted, held[i]) &&
			 held[i] >= key_list_find(wanted, held[i]);
	return found < MIN(wanted->count, count);
}

void review_names_after_damage(struct sweep *sweep)
{
	struct model *model = sweep->model;

	if (model->routed || !journal_has_problem(model->journal, "store_damaged", "state.db") ||
	    ledger_has(model->ledger, LEDGER_SUBNET))
		return;
	planner_update_grants(sweep->planner);
	for (port_id port = 0; port < model->fabric->port_count; port++)
		if (model->fabric->ports[port].number && port_is_addressable(model->fabric, port) &&
		    model->fabric->ports[port].state == PORT_ACTIVE &&
		    would_gain_a_key(sweep, port))
			names_withhold(model, node_id_of(model->fabric, port));
}
