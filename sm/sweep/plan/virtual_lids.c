/* Gives LIDs to the virtual ports that require their own. */
#include "sm/sweep/plan/columns.h"

/* With this many LIDs kept for machines that are gone, those are reused, so tables stop growing. */
enum { IDLE_LIDS_MAX = 1024 };

void virtual_lids_reset(struct planner *planner)
{
	if (planner->virtual_lids)
		forget_cover(planner->virtual_lids);
	g_clear_pointer(&planner->virtual_lids, g_free);
	planner->lidless_vports = 0;
	shared_release(g_steal_pointer(&planner->intent->virtual_lids));
}

static void blank(struct column *column)
{
	if (column->follows)
		column->rests_until = NEVER;
	column->follows = 0;
}

static void claim(struct virtual_lids *all, lid_t lid, const struct vport *vport)
{
	struct column *column = &all->columns[lid];

	if (!column->used)
		*column = (struct column){ .used = true };
	column->vport = vport->id;
	column->guid = vport->fault ? 0 : vport->guid;
	all->end = MAX(all->end, lid + 1);
}

static void review_claim(struct planner *planner, struct column *column)
{
	const struct vport *vport = vports_find(&planner->model->vports, column->vport);
	lid_t lid = lid_of(planner->virtual_lids, column);

	if (vport && vport->own_lid &&
	    (is_up_on(vport, lid) || (!vport->fault && vport->guid == column->guid)))
		claim(planner->virtual_lids, lid, vport);
	else
		column->vport = NO_PORT;
	if (column->vport == NO_PORT || !column->guid)
		blank(column);
	if (column->vport == NO_PORT && column->rests_until <= planner->model->now)
		column->used = false;
}

/* Those that require a LID, and have claimed none. */
static GPtrArray *list_applicants(const struct planner *planner)
{
	g_autoptr(GHashTable) served = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) all = vports_list(&planner->model->vports, NO_PORT);
	GPtrArray *applicants = g_ptr_array_new();

	if (planner->virtual_lids)
		for_each_column(planner->virtual_lids, column)
			g_hash_table_add(served, GUINT_TO_POINTER(column->vport));
	for (unsigned at = 0; at < all->len; at++) {
		const struct vport *vport = all->pdata[at];

		if (vport->own_lid && !g_hash_table_contains(served, GUINT_TO_POINTER(vport->id)))
			g_ptr_array_add(applicants, (void *)vport);
	}
	return applicants;
}

static bool is_unclaimed(const struct column *column)
{
	return !column->used || column->vport == NO_PORT;
}

void virtual_lids_keep(struct planner *planner)
{
	const struct vports *vports = &planner->model->vports;

	if (planner->virtual_lids)
		for_each_column(planner->virtual_lids, column)
			review_claim(planner, column);
	g_autoptr(GPtrArray) applicants = list_applicants(planner);

	if (applicants->len && !planner->virtual_lids) {
		planner->virtual_lids = g_new0(struct virtual_lids, 1);
		planner->virtual_lids->due = NEVER;
	}
	for (unsigned at = 0; at < applicants->len; at++) {
		const struct vport *vport = applicants->pdata[at];

		if (vports_find_lid(vports, vport->lid) == vport &&
		    is_unclaimed(&planner->virtual_lids->columns[vport->lid]))
			claim(planner->virtual_lids, vport->lid, vport);
	}
}

GArray *virtual_lids_list(const struct planner *planner)
{
	GArray *lids = g_array_new(false, false, sizeof(lid_t));

	if (planner->virtual_lids)
		for_each_column(planner->virtual_lids, column)
			g_array_append_vals(lids, &(lid_t){ lid_of(planner->virtual_lids, column) },
					    1);
	return lids;
}

port_id virtual_lids_find(const struct planner *planner, lid_t lid)
{
	const struct virtual_lids *all = planner->virtual_lids;

	return all && lid < all->end && all->columns[lid].used ? all->columns[lid].vport : NO_PORT;
}

/* In the order in which they are given out. */
enum use { USE_NONE, USE_IDLE, USE_REMEMBERED, USE_TAKEN };

struct room {
	struct planner *planner;
	lid_t limit, span;
	uint8_t *use; /* by LID */
	lid_t next[USE_TAKEN]; /* no room lies below these */
	unsigned idle;
};

static void mark(struct room *room, lid_t lid, lid_t span, enum use use)
{
	for (lid_t at = lid; at < lid + span && at <= room->limit; at++)
		room->use[at] = MAX(room->use[at], use);
}

/* Whether an LMC applies to them is not known, so each gets as much room as a host. */
static bool fits(const struct room *room, lid_t lid, enum use worst)
{
	if (!lid || lid % room->span || lid > room->limit || lid + room->span - 1 > room->limit)
		return false;
	for (lid_t at = lid; at < lid + room->span; at++)
		if (room->use[at] > worst)
			return false;
	return true;
}

/* Ports have chosen first, so a column that one of them has is dropped. */
static void survey_room(struct room *room)
{
	struct planner *planner = room->planner;
	struct virtual_lids *all = planner->virtual_lids;
	g_autofree port_id *owners = fabric_lid_owners(planner->fabric, LID_UNICAST_MAX);

	for (lid_t lid = 1; lid <= room->limit; lid++) {
		bool is_virtual;

		if (owners[lid] != NO_PORT) {
			room->use[lid] = USE_TAKEN;
		} else if (addresses_holder(planner, lid, &is_virtual)) {
			mark(room, lid, lid % room->span ? 1 : room->span,
			     is_virtual ? USE_IDLE : USE_REMEMBERED);
			room->idle += is_virtual && !all->columns[lid].used;
		}
	}
	for_each_column(all, column) {
		lid_t lid = lid_of(all, column);

		if (owners[lid] != NO_PORT || lid > room->limit) {
			column->used = false;
			forget_cover(all);
			continue;
		}
		mark(room, lid, lid % room->span ? 1 : room->span, USE_TAKEN);
		if (column->vport != NO_PORT && column->follows != host_lid(planner, column->vport))
			blank(column);
	}
}

static lid_t lowest(struct room *room, enum use worst)
{
	while (room->next[worst] <= room->limit && !fits(room, room->next[worst], worst))
		room->next[worst] += room->span;
	return room->next[worst] <= room->limit ? room->next[worst] : 0;
}

/* They are taken in turn, so that the one that has been idle longest tends to go. */
static lid_t next_idle(struct room *room)
{
	lid_t *lid = &room->planner->virtual_lids->next_idle;

	for (lid_t left = room->idle > IDLE_LIDS_MAX ? room->limit : 0; left; left--) {
		*lid = *lid % room->limit + 1;
		if (room->use[*lid] == USE_IDLE && fits(room, *lid, USE_IDLE)) {
			room->idle--;
			return *lid;
		}
	}
	room->idle = 0;
	return 0;
}

/* It may wait for its own LID to have rested. */
static lid_t former_lid(const struct room *room, const struct vport *vport)
{
	lid_t lid = addresses_remembered(room->planner, vport->guid);
	const struct column *column = &room->planner->virtual_lids->columns[lid];

	if (column->used)
		return column->vport == NO_PORT && !column->stuck ? lid : 0;
	return fits(room, lid, USE_REMEMBERED) ? lid : 0;
}

static void give(struct room *room, GPtrArray *applicants, unsigned at, lid_t lid)
{
	if (!lid)
		return;
	claim(room->planner->virtual_lids, lid, g_steal_pointer(&applicants->pdata[at]));
	mark(room, lid, room->span, USE_TAKEN);
}

/* Returns how many get none. */
static unsigned share_out(struct room *room, GPtrArray *applicants)
{
	const struct policy_subnet *wanted = &room->planner->model->policy->subnet;
	unsigned without = 0;

	for (unsigned pin = 0; pin < wanted->pinned_lids.count; pin++)
		mark(room, wanted->pinned_lids.at[pin].lid, room->span, USE_TAKEN);
	for (unsigned at = 0; at < applicants->len; at++) {
		const struct vport *vport = applicants->pdata[at];

		if (vport->fault)
			applicants->pdata[at] = NULL;
		else
			give(room, applicants, at, former_lid(room, vport));
	}
	for (unsigned at = 0; at < applicants->len; at++) {
		if (applicants->pdata[at])
			give(room, applicants, at,
			     next_idle(room)		    ?:
				     lowest(room, USE_NONE) ?:
				     lowest(room, USE_IDLE) ?:
							      lowest(room, USE_REMEMBERED));
		without += applicants->pdata[at] != NULL;
	}
	return without;
}

static void report_shortage(const struct model *model, unsigned without)
{
	if (without)
		journal_open_problem(
			model->journal, SEVERITY_ERROR, "vport_lids_exhausted", "",
			"there is no LID for %s, because the smallest switch table is "
			"full. Lower subnet.lmc, or let functions share their host's LID",
			counted(without, "virtual port", "virtual ports").text);
	else
		journal_close_problem(model->journal, "vport_lids_exhausted", "");
}

/* It is the end of a block, so that most new LIDs leave the switches' tops alone. */
static void find_top(struct planner *planner, lid_t limit)
{
	struct virtual_lids *all = planner->virtual_lids;

	planner->model->virtual_top = 0;
	for_each_column(all, column)
		planner->model->virtual_top = MIN(limit, lid_of(all, column) | (LFT_BLOCK - 1));
}

void virtual_lids_assign(struct planner *planner)
{
	if (!planner->virtual_lids)
		return;
	g_autofree uint8_t *use = g_malloc0(LID_UNICAST_MAX + 1);
	struct room room = { planner, lids_limit(planner->fabric),
			     1U << planner->model->policy->subnet.lmc, .use = use };

	survey_room(&room);
	g_autoptr(GPtrArray) applicants = list_applicants(planner);

	if (planner->model->term) {
		planner->lidless_vports = share_out(&room, applicants);
		report_shortage(planner->model, planner->lidless_vports);
		model_changed(planner->model, CHANGE_TABLES);
	}
	find_top(planner, room.limit);
}
