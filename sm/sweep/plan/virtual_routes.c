/*
 * Every switch forwards a virtual port's LID exactly as it forwards the host's LID, in
 * each wave, so the routers never see them, and what the verifier has proved holds for them too.
 *
 * Entries that lead to two hosts could close a credit loop between them. So a LID is blanked, and
 * rests until its packets are gone, before it leads anywhere else.
 */
#include "ib/guid_index.h"
#include "ib/port_groups.h"
#include "sm/sweep/plan/columns.h"

/* What the switches hold for it is nothing, or a part of the host's own routes. */
static bool fits_beside(const struct routes *have, lid_t lid, lid_t host)
{
	for (node_id node = 0; lid <= have->top && node < have->node_count; node++)
		if (have->lft[node] && have->lft[node]->port[lid] != NO_ROUTE &&
		    have->lft[node]->port[lid] != routes_port(have, node, host))
			return false;
	return true;
}

static void route_column(struct planner *planner, struct column *column)
{
	struct model *model = planner->model;
	const struct vport *vport = vports_find(&model->vports, column->vport);
	lid_t lid = lid_of(planner->virtual_lids, column);

	if (!vport || !column->guid || vport->guid != column->guid)
		return;
	if (!column->follows && column->rests_until <= model->now) {
		lid_t host = host_lid(planner, vport->id);

		if (is_up_on(vport, lid) || fits_beside(model->have, lid, host))
			column->follows = host;
		else
			column->rests_until = NEVER;
	}
	if (!column->follows || !model->term)
		return;
	column->stuck = false;
	guid_index_set(&planner->intent->virtual_lids, vport->guid, lid);
	addresses_record_virtual(planner, vport->guid, lid);
}

/* An entry that is copied from that of another LID, or with `from` 0 blanked. */
struct copy {
	lid_t lid, from;
};

struct cover {
	struct virtual_lids *all;
	lid_t top;
	GArray *copies, *changes; /* all of them, and those that all->covered lacks */
};

static void list_copies(struct cover *cover)
{
	struct virtual_lids *all = cover->all;

	for (lid_t lid = 1; lid < all->end; lid++) {
		struct column *column = &all->columns[lid];
		struct copy copy = { lid, column->used ? column->follows : lid };
		lid_t laid = column->used ? column->follows + 1 : 0;

		if (column->used)
			g_array_append_val(cover->copies, copy);
		if (all->laid[lid] != laid)
			g_array_append_val(cover->changes, copy);
		all->laid[lid] = laid;
	}
}

static struct lft *cover_table(const struct cover *cover, const struct routes *bare, node_id node)
{
	const struct routes *last = cover->all->bare;
	const struct lft *start = last && node < last->node_count && last->top == bare->top &&
						  last->lft[node] == bare->lft[node] ?
					  cover->all->covered->lft[node] :
					  NULL;
	const GArray *copies = start ? cover->changes : cover->copies;

	if (start && !copies->len && start->size > cover->top)
		return shared_hold(start);
	struct lft *table = lft_new(cover->top, start);

	if (!start)
		memcpy(table->port, bare->lft[node]->port, bare->top + 1);
	for (const struct copy *copy = (void *)copies->data, *end = copy + copies->len; copy < end;
	     copy++)
		if (copy->lid < table->size)
			table->port[copy->lid] = copy->from && copy->from <= bare->top ?
							 bare->lft[node]->port[copy->from] :
							 NO_ROUTE;
	return table;
}

static struct routes *cover_routes(struct cover *cover, const struct routes *bare)
{
	struct routes *hollow = routes_copy(bare, bare->node_count, bare->top);

	for (node_id node = 0; node < bare->node_count; node++)
		shared_release(g_steal_pointer(&hollow->lft[node]));
	struct routes *covered = routes_copy(hollow, bare->node_count, cover->top);

	shared_release(hollow);
	for (node_id node = 0; node < bare->node_count; node++)
		if (bare->lft[node])
			covered->lft[node] = cover_table(cover, bare, node);
	for (unsigned at = 0; covered->groups && at < cover->copies->len; at++) {
		struct copy copy = g_array_index(cover->copies, struct copy, at);

		if (copy.lid <= cover->top)
			routes_alias_group(covered, copy.lid,
					   copy.from <= bare->top ? copy.from : 0);
	}
	forget_cover(cover->all);
	cover->all->bare = shared_hold(bare);
	cover->all->covered = shared_hold(covered);
	g_array_set_size(cover->changes, 0);
	return covered;
}

lid_t virtual_lids_cover(struct planner *planner, struct wave *waves, unsigned count)
{
	struct virtual_lids *all = planner->virtual_lids;
	lid_t top = MAX(waves[count - 1].routes->top, planner->model->virtual_top);

	shared_release(g_steal_pointer(&planner->intent->virtual_lids));
	if (!planner->model->virtual_top) {
		if (all)
			forget_cover(all);
		return top;
	}
	g_autoptr(GArray) copies = g_array_new(false, false, sizeof(struct copy));
	g_autoptr(GArray) changes = g_array_new(false, false, sizeof(struct copy));
	struct cover cover = { all, top, copies, changes };

	for_each_column(all, column)
		route_column(planner, column);
	list_copies(&cover);
	for (struct wave *wave = waves; wave < waves + count; wave++) {
		struct routes *bare = wave->routes;

		wave->routes = cover_routes(&cover, bare);
		shared_release(bare);
	}
	return top;
}

static struct routes *uncover(const struct planner *planner, const struct routes *goal)
{
	struct virtual_lids *all = planner->virtual_lids;
	const struct routes *have = planner->model->have;

	if (!planner->model->virtual_top)
		return shared_hold(have);
	struct routes *bare = routes_copy(have, have->node_count, goal->top);
	g_autoptr(GArray) lids = virtual_lids_list(planner);
	const lid_t *first = (void *)lids->data, *end = first;

	while (end < first + lids->len && *end <= (goal->top | (LFT_BLOCK - 1)))
		end++;
	for (const lid_t *lid = first; lid < end && *lid <= goal->top; lid++)
		routes_alias_group(bare, *lid, 0);
	for (node_id node = 0; node < have->node_count; node++) {
		if (!have->lft[node])
			continue;
		if (all->bare && node < all->bare->node_count && all->bare->top == goal->top &&
		    have->lft[node] == all->covered->lft[node]) {
			shared_release(bare->lft[node]);
			bare->lft[node] = shared_hold(all->bare->lft[node]);
			continue;
		}
		for (const lid_t *lid = first; lid < end; lid++)
			if (bare->lft[node]->port[*lid] != NO_ROUTE)
				routes_edit(bare, node)[*lid] = NO_ROUTE;
	}
	return bare;
}

struct waves *virtual_lids_plan_waves(const struct planner *planner, const struct plan *plan)
{
	struct routes *bare = uncover(planner, plan->routes);
	struct waves *waves = plan_waves(plan, bare);

	shared_release(bare);
	return waves;
}

struct routes *virtual_lids_foresee(struct planner *planner, const struct routes *routes)
{
	struct wave wave = { .routes = shared_hold(routes) };

	virtual_lids_assign(planner);
	virtual_lids_cover(planner, &wave, 1);
	return wave.routes;
}

void virtual_lids_note_waves(struct planner *planner, bool complete, bool given_up)
{
	struct model *model = planner->model;
	struct virtual_lids *all = planner->virtual_lids;

	if (!all || !model->virtual_top || all->noted_waves == planner->intent->waves_number)
		return;
	if (complete || given_up)
		all->noted_waves = planner->intent->waves_number;
	all->due = NEVER;
	for_each_column(all, column) {
		const struct vport *vport = vports_find(&model->vports, column->vport);

		if (column->rests_until == NEVER && complete) {
			column->rests_until = model->now + packet_lifetime(model);
		} else if (column->rests_until == NEVER && given_up) {
			column->stuck = true;
			if (vport && !is_up_on(vport, lid_of(all, column))) {
				column->vport = NO_PORT;
				all->due = 0;
			}
		}
		bool is_awaited = vport ? column->guid : planner->lidless_vports;

		if (is_awaited && !column->follows && column->rests_until)
			all->due = MIN(all->due, column->rests_until);
		else if (vport && column->follows && !is_up_on(vport, lid_of(all, column)))
			g_array_append_val(model->regrants.changed, vport->id);
	}
}

uint64_t virtual_lids_step(struct planner *planner)
{
	struct virtual_lids *all = planner->virtual_lids;

	if (all && all->due <= planner->model->now) {
		all->due = NEVER;
		model_changed(planner->model, CHANGE_VPORT_LID);
		agenda_ask(planner->model, WORK_PASS);
	}
	return all ? all->due : NEVER;
}
