/* Which devices may route adaptively, and what people are told of that. */
#include "sm/sweep/adaptive/private.h"

struct adaptive *adaptive_new(struct model *model, struct exchange *exchange,
			      const struct intent *intent)
{
	struct adaptive *adaptive = g_new(struct adaptive, 1);

	*adaptive = (struct adaptive){
		model,
		model->fabric,
		exchange,
		intent,
		model->fabric->dialect == DIALECT_OMNIPATH ? &omnipath_adaptive :
							     &mellanox_adaptive,
		.blocks = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.idle_tables = g_hash_table_new_full(NULL, NULL, NULL, idle_table_free),
		.verdicts = g_hash_table_new(NULL, NULL),
		.speaks = g_hash_table_new(NULL, NULL),
	};
	model_keep_by_node(model, adaptive->switches, NULL);
	model_keep_by_port(model, adaptive->hosts, NULL);
	return adaptive;
}

void adaptive_free(struct adaptive *adaptive)
{
	g_hash_table_unref(adaptive->blocks);
	g_hash_table_unref(adaptive->idle_tables);
	g_hash_table_unref(adaptive->verdicts);
	g_hash_table_unref(adaptive->speaks);
	g_queue_clear(&adaptive->waiting);
	shared_release(adaptive->trial_routes);
	g_free(adaptive);
}

void adaptive_reset(struct adaptive *adaptive)
{
	for (node_id node = 0; find_switch(adaptive, &node); node++)
		adaptive->switches[node] = (struct switch_state){ .is_lost = true };
	g_hash_table_remove_all(adaptive->idle_tables);
	g_hash_table_remove_all(adaptive->verdicts);
	g_hash_table_remove_all(adaptive->speaks);
	g_queue_clear(&adaptive->waiting);
	shared_release(g_steal_pointer(&adaptive->trial_routes));
	adaptive->stopping = adaptive->calm_at = 0;
	adaptive->was_on = adaptive->has_announced = adaptive->is_starting = adaptive->has_more =
		false;
	adapters_reset(adaptive);
	journal_close_problem(adaptive->model->journal, "adaptive_failed", NULL);
	journal_close_problem(adaptive->model->journal, "adaptive_stuck", NULL);
	journal_close_problem(adaptive->model->journal, "adaptive_unsupported", NULL);
}

static gboolean has_failed(void *id G_GNUC_UNUSED, void *verdict, void *unused G_GNUC_UNUSED)
{
	return GPOINTER_TO_UINT(verdict) == MODEL_FAILED;
}

void adaptive_follow_policy(struct adaptive *adaptive)
{
	g_hash_table_foreach_remove(adaptive->verdicts, has_failed, NULL);
	for (node_id node = 0; find_switch(adaptive, &node); node++)
		adaptive->switches[node].is_benched = false;
	for (port_id port = 0; port < adaptive->fabric->port_count; port++)
		if (adaptive->hosts[port].stage == HOST_BENCHED)
			adaptive->hosts[port].stage = HOST_UNREAD;
	adaptive->hosts_due = true;
	journal_close_problem(adaptive->model->journal, "adaptive_failed", NULL);
}

enum verdict model_verdict(const struct adaptive *adaptive, node_id node)
{
	if (!adaptive->dialect->trial)
		return MODEL_PROVEN;
	return GPOINTER_TO_UINT(g_hash_table_lookup(adaptive->verdicts, model_key(adaptive, node)));
}

void pass_verdict(struct adaptive *adaptive, node_id node, enum verdict verdict)
{
	g_hash_table_insert(adaptive->verdicts, model_key(adaptive, node),
			    GUINT_TO_POINTER(verdict));
}

bool may_adapt(const struct adaptive *adaptive, node_id node)
{
	const struct switch_state *state = &adaptive->switches[node];

	return is_wanted(adaptive) && state->is_able && !state->is_benched &&
	       model_verdict(adaptive, node) != MODEL_FAILED;
}

void report_surprise(struct adaptive *adaptive, node_id node, const char *what)
{
	struct model *model = adaptive->model;
	bool was_on_trial = model_verdict(adaptive, node) == MODEL_ON_TRIAL;

	if (was_on_trial)
		pass_verdict(adaptive, node, MODEL_FAILED);
	journal_open_problem_at(model->journal, site_of_node(model->fabric, node), SEVERITY_WARNING,
				"adaptive_failed",
				port_subject(model, port_id_of(model->fabric, node, 0)).text,
				"%s %s, so %s on static routes. Please report this, with a twin "
				"from `maism doctor`. "
				"`maism reload` tries again",
				node_name(model->fabric, node).text, what,
				was_on_trial ? "every device of its model stays" : "it stays");
	model_changed(model, CHANGE_TABLES);
	agenda_ask(model, WORK_PASS);
}

static struct group_room room_of(const struct adaptive *adaptive, node_id node)
{
	const struct switch_state *state = &adaptive->switches[node];

	/* One that is silent for a while keeps its groups. */
	if (state->mode == MODE_UNKNOWN && may_adapt(adaptive, node))
		return adaptive->model->nodes[node].group_room;
	if (!may_adapt(adaptive, node) || state->mode == MODE_FOREIGN ||
	    model_verdict(adaptive, node) != MODEL_PROVEN)
		return (struct group_room){ 0 };
	return adaptive->dialect->room(&adaptive->fabric->nodes[node],
				       held_settings(adaptive, node));
}

static void announce_predecessor(struct adaptive *adaptive)
{
	struct adaptive_figures figures = adaptive_count(adaptive);
	unsigned stops = adaptive_count_stops(adaptive);

	adaptive->has_announced = true;
	if (stops)
		journal_event(adaptive->model->journal, SEVERITY_WARNING, "adaptive_found",
			      "adaptive routing is on in %s, and %s",
			      counted(stops, "switch", "switches").text,
			      is_wanted(adaptive) ?
				      "will be set up anew there. Routes are static meanwhile" :
				      "will be turned off. Set routing.adaptive to have it");
	else if (figures.on)
		journal_event(adaptive->model->journal, SEVERITY_INFO, "adaptive_found",
			      "adaptive routing is on in %s, and stays so",
			      counted(figures.on, "switch", "switches").text);
}

void adaptive_set_limits(struct adaptive *adaptive)
{
	struct model *model = adaptive->model;
	unsigned unable = 0, others = 0, stuck = 0;

	if (!model_is_stale(model, STALE_PLAN | STALE_WAVES))
		return;
	if (!adaptive->has_announced)
		announce_predecessor(adaptive);
	for (node_id node = 0; find_switch(adaptive, &node); node++) {
		const struct switch_state *state = &adaptive->switches[node];
		struct group_room room = room_of(adaptive, node),
				  *old = &model->nodes[node].group_room;

		if (room.groups != old->groups || room.top_lid != old->top_lid)
			model_changed(model, CHANGE_ROUTER);
		adaptive->hosts_due |= room.groups && !old->groups;
		*old = room;
		*(state->mode == MODE_OFF && !state->is_able ? &unable : &others) += 1;
		stuck += state->is_stuck && (is_on(state) || state->mode == MODE_UNKNOWN);
	}
	if (!stuck)
		journal_close_problem(model->journal, "adaptive_stuck", NULL);
	if (is_wanted(adaptive) && unable && !others)
		journal_open_problem(
			model->journal, SEVERITY_WARNING, "adaptive_unsupported", "",
			"routing.adaptive is set, but no switch says that it can route "
			"adaptively, so routes are static. Check the switches' firmware, "
			"or take the setting out");
	else
		journal_close_problem(model->journal, "adaptive_unsupported", "");
}

struct adaptive_figures adaptive_count(const struct adaptive *adaptive)
{
	const struct fabric *fabric = adaptive->fabric;
	bool is_omnipath = fabric->dialect == DIALECT_OMNIPATH;
	struct adaptive_figures figures = { 0 };

	for (node_id node = 0; find_switch(adaptive, &node); node++) {
		const struct switch_state *state = &adaptive->switches[node];
		const uint8_t *settings = is_on(state) ? held_settings(adaptive, node) : NULL;

		figures.switches++;
		figures.able += state->is_able;
		figures.on += is_on(state);
		figures.foreign += state->mode == MODE_FOREIGN;
		figures.unreadable += is_on(state) && has_private_tables(adaptive, node);
		figures.recovering +=
			settings && (is_omnipath || field_get(settings, MELLANOX_RECOVERY_ENABLED));
	}
	for (port_id port = 0; is_wanted(adaptive) && port < fabric->port_count; port++) {
		if (!is_host_port(fabric, port))
			continue;
		figures.host_ports++;
		figures.reordering += adaptive->model->ports[port].reorders;
	}
	return figures;
}

json_t *adaptive_describe(const struct adaptive *adaptive, const struct adaptive_figures *figures)
{
	if (!figures->on && !(is_wanted(adaptive) && adaptive->model->term))
		return NULL;
	g_autoptr(GString) text = g_string_new(NULL);

	g_string_printf(text, "on in %u of %s, with recovery in %u", figures->on,
			counted(figures->switches, "switch", "switches").text, figures->recovering);
	if (is_wanted(adaptive) && adaptive->model->term)
		g_string_append_printf(text, "; towards %u of %s%s", figures->reordering,
				       counted(figures->host_ports, "host port", "host ports").text,
				       adaptive->has_more ? "; being started" : "");
	return json_pack("{sb si si si si si ss}", "wanted", is_wanted(adaptive), "switches",
			 figures->on, "able_switches", figures->able, "recovering_switches",
			 figures->recovering, "foreign_switches", figures->foreign, "host_ports",
			 figures->reordering, "text", text->str);
}

unsigned adaptive_count_stops(const struct adaptive *adaptive)
{
	struct adaptive_figures figures = adaptive_count(adaptive);

	return is_wanted(adaptive) ? figures.foreign : figures.on;
}
