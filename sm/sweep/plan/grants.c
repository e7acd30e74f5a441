/* Keeps the grants in step with the policy, the tenants, the ports and the virtual ports. */
#include "sm/sweep/plan/private.h"

static bool is_open(const struct policy *policy)
{
	return !policy->partitions.count;
}

void planner_update_grants(struct planner *planner)
{
	struct model *model = planner->model;
	struct intent *intent = planner->intent;
	struct regrants *regrants = &model->regrants;
	const struct grants *old = intent->grants;
	bool is_asked = regrants->asked != regrants->granted;

	/* Switches check keys only where there are partitions. */
	if (old && is_asked && is_open(grants_policy(old)) != is_open(model->policy)) {
		model_mark_all_dirty(model);
		model_changed(model, CHANGE_MEMBERS);
		agenda_ask(model, WORK_PASS);
	}
	bool afresh = model_take_stale(model, STALE_GRANTS) || !old;

	if (!afresh && !is_asked)
		return;
	if (afresh) {
		shared_release(intent->named);
		intent->named = names_as_accepted(model);
	}
	struct grant_basis basis = { model->policy, model->tenants, intent->named ?: model->fabric,
				     &model->vports, model->self };

	intent->grants = afresh ? grants_make_all(&basis) :
				  grants_revise(old, &basis, (void *)regrants->endpoints->data,
						regrants->endpoints->len);
	if (old && is_asked && model->routed)
		grants_compare(old, intent->grants, regrants->changed);
	g_array_set_size(regrants->endpoints, 0);
	regrants->granted = regrants->asked;
	shared_release(old);
	model_changed(model, CHANGE_GRANTS);
}
