/* The cables that the PM has drained for their errors. */
#include "sm/core/sick.h"

#include "sm/sweep/holds/private.h"

static const struct site *site_at(const GArray *sites, unsigned index)
{
	return &g_array_index(sites, struct site, index);
}

static bool are_same(const GArray *a, const GArray *b)
{
	for (unsigned i = 0; i < MIN(a->len, b->len); i++)
		if (!site_equal(*site_at(a, i), *site_at(b, i)))
			return false;
	return a->len == b->len;
}

void sick_follow(struct holds *holds)
{
	struct model *model = holds->model;
	const struct policy_pm *rules = &model->policy->pm;
	bool obeys = model->term && rules->enabled && rules->drain.enabled;

	if (!obeys && !holds->sick->len)
		return;
	g_autoptr(GArray) cables = sick_load(model->ledger);
	g_autoptr(GArray) before = holds->sick;

	holds->sick = g_array_new(false, false, sizeof(struct site));
	for (unsigned i = 0; obeys && i < cables->len; i++)
		if (!g_array_index(cables, struct sick_cable, i).on_trial)
			g_array_append_val(holds->sick,
					   g_array_index(cables, struct sick_cable, i).site);
	if (are_same(before, holds->sick) || !model->term)
		return;
	model_changed(model, CHANGE_HOLDS);
	agenda_ask(model, WORK_PASS);
}

void sick_mark(const struct holds *holds, bool *avoid)
{
	for (unsigned i = 0; i < holds->sick->len; i++) {
		port_id port = site_find_cable(holds->fabric, *site_at(holds->sick, i));

		if (port != NO_PORT)
			avoid[port] = true;
	}
}

void sick_describe(const struct holds *holds, json_t *held)
{
	for (unsigned i = 0; i < holds->sick->len; i++) {
		port_id port = site_find_cable(holds->fabric, *site_at(holds->sick, i));

		if (port == NO_PORT)
			continue;
		bool in_use = !holds->fabric->ports[port].unrouted;

		json_array_append_new(
			held,
			json_pack("{ss so sb so}", "why", "sick", "port",
				  json_port(holds->fabric, port), "in_use", in_use, "text",
				  json_sprintf("%s is sick: %s",
					       cable_name(holds->fabric, port).text,
					       in_use ? "still in use, as a switch's only way in" :
							"it has drained itself")));
	}
}
