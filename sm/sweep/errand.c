/*
 * An errand is what is done between passes for a few hosts: their virtual ports, and their keys. It
 * walks over no part of the fabric. A pass does the same steps, so one may start between any two.
 */
#include "sm/sweep/private.h"

static bool may_rewrite(const struct model *model, port_id port)
{
	return model->fabric->ports[port].state == PORT_ACTIVE && !model->ports[port].dirty &&
	       !model->ports[port].failed && !model->nodes[node_id_of(model->fabric, port)].silent;
}

void errand_take_changes(struct sweep *sweep)
{
	struct model *model = sweep->model;
	GArray *changed = model->regrants.changed;

	planner_update_grants(sweep->planner);
	model->regrants.taken = model->regrants.granted;
	for (unsigned at = 0; at < changed->len; at++) {
		port_id id = g_array_index(changed, port_id, at);

		virtual_visit(sweep->virtual, id);
		if (is_vport(id) ||
		    (model->fabric->ports[id].number && model->fabric->ports[id].peer == NO_PORT))
			continue;
		if (sweep->pass.running || !may_rewrite(model, id)) {
			model_mark_dirty(model, id);
			agenda_ask(model, sweep->pass.running ? 0 : WORK_PASS);
		} else if (g_hash_table_add(sweep->errand.rewritten, GUINT_TO_POINTER(id))) {
			partitions_configure(sweep->program, id);
		}
	}
	g_array_set_size(changed, 0);
}

/* Leaves to a pass the ports that have failed, or else all that were to be rewritten. */
static void end(struct sweep *sweep, bool leaves_all)
{
	struct model *model = sweep->model;
	GHashTableIter all;
	void *port;

	g_hash_table_iter_init(&all, sweep->errand.rewritten);
	while (g_hash_table_iter_next(&all, &port, NULL)) {
		if (leaves_all || model->ports[GPOINTER_TO_UINT(port)].failed) {
			model_mark_dirty(model, GPOINTER_TO_UINT(port));
			agenda_ask(model, WORK_PASS);
		}
		g_hash_table_iter_remove(&all);
	}
	sweep->errand.step = ERRAND_READ;
}

/* Writes that were withdrawn for a repair have not failed, but are still due. */
void errand_stop(struct sweep *sweep)
{
	end(sweep, true);
}

static void finish(struct sweep *sweep)
{
	struct model *model = sweep->model;

	end(sweep, false);
	virtual_finish(sweep->virtual);
	publish_snapshot(sweep);
	/* A port that was left to a pass holds the tickets back until then. */
	if (!agenda_wants(model, WORK_PASS))
		model->regrants.done = model->regrants.taken;
	/* Those who wait for the fabric to settle hear of it from a pass. */
	if (sweep->errand.is_enabling && !virtual_is_enabling(sweep->virtual))
		agenda_ask(model, WORK_PASS);
}

static bool may_run(const struct sweep *sweep)
{
	const struct pass *pass = &sweep->pass;

	return sweep->model->routed && !pass->writes_due && !pass->blocked &&
	       pass->published_term == sweep->model->term && may_write(sweep->model) &&
	       own_link_is_up(sweep->model);
}

static bool is_due(const struct sweep *sweep)
{
	const struct regrants *regrants = &sweep->model->regrants;

	return regrants->asked != regrants->done || regrants->changed->len ||
	       virtual_has_work(sweep->virtual);
}

bool errand_step(struct sweep *sweep)
{
	struct errand *errand = &sweep->errand;

	if (!may_run(sweep) || (errand->step == ERRAND_READ && !is_due(sweep)))
		return false;
	switch (errand->step++) {
	case ERRAND_READ:
		errand->is_enabling = virtual_is_enabling(sweep->virtual);
		virtual_read(sweep->virtual, false);
		break;
	case ERRAND_GRANT:
		if (virtual_judge(sweep->virtual))
			errand_take_changes(sweep);
		else
			errand->step--;
		break;
	case ERRAND_WRITE:
		virtual_write(sweep->virtual);
		break;
	case ERRAND_FINISH:
		finish(sweep);
	}
	return true;
}

/* The switch port that faces it, or NO_PORT. */
static port_id facing_port(const struct fabric *fabric, port_id endpoint)
{
	const struct port *host = &fabric->ports[endpoint_host(endpoint)];

	return host->number && !is_end_port(fabric, host->peer) ? host->peer : NO_PORT;
}

bool member_is_present(const struct sweep *sweep, uint64_t guid)
{
	return model_find_endpoint(sweep->model, guid) != NO_PORT;
}

bool member_is_held(const struct sweep *sweep, uint64_t guid)
{
	const struct fabric *fabric = sweep->model->fabric;
	port_id id = model_find_endpoint(sweep->model, guid);

	if (id == NO_PORT || fabric->ports[endpoint_host(id)].state != PORT_ACTIVE)
		return true;
	port_id facing = facing_port(fabric, id);

	return virtual_keys_are_held(sweep->virtual, id) &&
	       (is_vport(id) || partitions_are_held(sweep->program, id)) &&
	       (facing == NO_PORT || partitions_are_held(sweep->program, facing));
}

/* A capacity of 0 is not known, or sets no limit. */
static bool has_room(const struct grants *grants, port_id id, unsigned capacity, uint16_t pkey)
{
	return !capacity || grants_keys(grants, id)->count < MIN(capacity, PKEYS_MAX) ||
	       grants_membership(grants, id, pkey);
}

bool member_has_room(struct sweep *sweep, uint64_t guid, uint16_t pkey)
{
	const struct model *model = sweep->model;
	port_id id = model_find_endpoint(model, guid);

	if (id == NO_PORT)
		return true;
	port_id facing = facing_port(model->fabric, id);
	unsigned capacity = is_vport(id) ? vports_find(&model->vports, id)->partition_cap :
					   node_of(model->fabric, id)->partition_cap;

	planner_update_grants(sweep->planner);
	return has_room(sweep->intent.grants, id, capacity, pkey) &&
	       (facing == NO_PORT || !model->policy->subnet.enforce_partitions ||
		has_room(sweep->intent.grants, facing,
			 node_of(model->fabric, facing)->enforcement_cap, pkey));
}
