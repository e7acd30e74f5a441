/* Links that flap or keep reporting errors are held out of the routes, for ever longer. */
#include "sm/sweep/holds/private.h"

enum { HOLD_DOUBLINGS_MAX = 20 };

/* For so long after a held link has flapped, the traps of its ends are heeded slowly. */
#define NOISE_MEMORY SECONDS(10)

/* One cable's recent past, kept under the lower of its two ports. */
struct offender {
	port_id port, peer;
	uint64_t window_start, last_offence;
	unsigned flaps, errors, holds;
	uint32_t last_round;
	uint64_t held_until; /* 0 unless it is held */
	const char *reason;
	struct name name; /* from when it had its cable */
};

static struct offender *offender_at(struct holds *holds, port_id port)
{
	struct model *model = holds->model;
	const struct policy_damping *rules = &model->policy->damping;
	port_id peer = model->fabric->ports[port].peer;

	if (peer == NO_PORT || !model->term || !rules->enabled)
		return NULL;
	struct offender *offender =
		g_hash_table_lookup(holds->offenders, GUINT_TO_POINTER(MIN(port, peer)));

	if (!offender) {
		offender = g_new0(struct offender, 1);
		g_hash_table_insert(holds->offenders, GUINT_TO_POINTER(MIN(port, peer)), offender);
	}
	if (!offender->window_start || model->now - offender->window_start > rules->window) {
		offender->window_start = model->now;
		offender->flaps = offender->errors = 0;
	}
	offender->port = MIN(port, peer);
	offender->peer = MAX(port, peer);
	offender->name = cable_name(model->fabric, port);
	offender->last_offence = model->now;
	holds->next_step = 0;
	return offender;
}

/* An offence during a hold starts that hold again. */
static void hold(struct model *model, struct offender *offender, const char *reason)
{
	const struct policy_damping *rules = &model->policy->damping;
	bool is_new = !offender->held_until;

	offender->holds += is_new;
	uint64_t duration =
		MIN(rules->hold_max, rules->hold << MIN(offender->holds - 1, HOLD_DOUBLINGS_MAX));

	offender->held_until = model->now + duration;
	if (!is_new)
		return;
	offender->reason = reason;
	model_changed(model, CHANGE_HOLDS);
	journal_open_problem(model->journal, SEVERITY_WARNING, "link_held",
			     port_subject(model, offender->port).text,
			     "%s %s; routes keep off it until it has been quiet for %.0f s, unless "
			     "it is a node's only way in. Check the cable",
			     offender->name.text, reason, duration / 1e6);
}

void damping_note_flap(struct holds *holds, port_id port)
{
	struct model *model = holds->model;
	struct offender *offender = offender_at(holds, port);

	if (!offender || offender->last_round == model->agenda.round)
		return;
	offender->last_round = model->agenda.round;
	if (++offender->flaps < model->policy->damping.flaps && !offender->held_until)
		return;
	hold(model, offender, "keeps going down");
	holds->noisy_until[node_id_of(model->fabric, offender->port)] = model->now + NOISE_MEMORY;
	holds->noisy_until[node_id_of(model->fabric, offender->peer)] = model->now + NOISE_MEMORY;
}

bool damping_is_noisy(const struct holds *holds, node_id node)
{
	return holds->model->now < holds->noisy_until[node];
}

void damping_note_error(struct holds *holds, port_id port)
{
	struct offender *offender = offender_at(holds, port);

	if (offender && (++offender->errors >= holds->model->policy->damping.error_traps ||
			 offender->held_until))
		hold(holds->model, offender, "keeps reporting errors");
}

static void release(struct model *model, struct offender *offender)
{
	offender->held_until = offender->window_start = 0;
	offender->last_offence = model->now;
	model_changed(model, CHANGE_HOLDS);
	journal_close_problem(model->journal, "link_held",
			      port_subject(model, offender->port).text);
	journal_event(model->journal, SEVERITY_INFO, "link_released",
		      "%s has been quiet, and may carry routes again", offender->name.text);
}

uint64_t damping_step(struct holds *holds)
{
	struct model *model = holds->model;
	const struct policy_damping *rules = &model->policy->damping;
	GHashTableIter all;
	void *value;

	if (model->now < holds->next_step)
		return holds->next_step;
	holds->next_step = NEVER;
	g_hash_table_iter_init(&all, holds->offenders);
	while (g_hash_table_iter_next(&all, NULL, &value)) {
		struct offender *offender = value;

		if (offender->held_until && offender->held_until <= model->now)
			release(model, offender);
		uint64_t due = offender->held_until ?:
						      offender->last_offence +
					       (offender->holds ? rules->hold_max : rules->window);

		if (due <= model->now)
			g_hash_table_iter_remove(&all);
		else
			holds->next_step = MIN(holds->next_step, due);
	}
	return holds->next_step;
}

void damping_mark(const struct holds *holds, bool *avoid)
{
	GHashTableIter all;
	void *value;

	g_hash_table_iter_init(&all, holds->offenders);
	while (g_hash_table_iter_next(&all, NULL, &value)) {
		const struct offender *offender = value;

		avoid[offender->port] |= offender->held_until != 0;
	}
}

void damping_describe(const struct holds *holds, json_t *held)
{
	GHashTableIter all;
	void *value;

	g_hash_table_iter_init(&all, holds->offenders);
	while (g_hash_table_iter_next(&all, NULL, &value)) {
		const struct offender *offender = value;
		const struct port *port = &holds->fabric->ports[offender->port];

		if (!offender->held_until)
			continue;
		bool in_use = port->peer != NO_PORT && !port->unrouted;

		json_array_append_new(
			held,
			json_pack("{ss so sb so}", "why", "damped", "port",
				  json_port(holds->fabric, offender->port), "in_use", in_use,
				  "text",
				  json_sprintf("%s %s: %s", offender->name.text, offender->reason,
					       in_use ? "still in use, as a node's only way in" :
							"held out of the routes")));
	}
}
