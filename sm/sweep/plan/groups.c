/* Adds port groups to a plan, as far as the devices allow. */
#include "sm/sweep/plan/private.h"

struct group_limits groups_limits(const struct model *model)
{
	const struct fabric *fabric = model->fabric;
	bool any = false;

	for (node_id node = 0; model->policy->routing.adaptive && !any && node < fabric->node_count;
	     node++)
		any = model->nodes[node].group_room.groups;
	if (!any)
		return (struct group_limits){ 0 };
	struct group_room *room = g_new(struct group_room, fabric->node_count);
	bool *reorders = g_new(bool, fabric->port_count);

	for (node_id node = 0; node < fabric->node_count; node++)
		room[node] = model->nodes[node].group_room;
	for (port_id port = 0; port < fabric->port_count; port++)
		reorders[port] = model->ports[port].reorders;
	return (struct group_limits){ room, reorders };
}

void groups_free_limits(struct group_limits *limits)
{
	g_free((void *)limits->room);
	g_free((void *)limits->reorders);
	*limits = (struct group_limits){ 0 };
}

int groups_add(struct plan **plan, const struct group_limits *limits, const struct routes *have,
	       struct error *err)
{
	struct plan *adapted;
	int failure = limits->room ? plan_adapt(*plan, limits, have, &adapted, err) : 0;

	if (limits->room && !failure) {
		shared_release(*plan);
		*plan = adapted;
	}
	return failure;
}

void groups_add_now(const struct planner *planner, struct plan **plan)
{
	struct model *model = planner->model;
	struct group_limits limits = groups_limits(model);
	struct error err;

	if (groups_add(plan, &limits, model->have, &err))
		journal_open_problem(
			model->journal, SEVERITY_WARNING, "groups_refused", "",
			"no port groups passed the verifier, so routes are static: %s. "
			"Please report this, with the output of `maism topology`",
			err.text);
	else
		journal_close_problem(model->journal, "groups_refused", "");
	groups_free_limits(&limits);
}
