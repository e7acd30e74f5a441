#include "sm/sweep/damping.h"

#include "sm/core/json.h"

enum { HOLD_DOUBLINGS_MAX = 20 };

/* For so long after a held link has flapped, the traps of its ends are heeded slowly. */
#define NOISE_MEMORY SECONDS(10)

/* One cable's recent past, kept under the lower of its two ports. */
struct offender {
	port_id port, peer;
	uint64_t window_start, last_offence;
	unsigned flaps, errors, holds;
	uint32_t last_look;
	uint64_t held_until; /* 0 unless it is held */
	const char *reason;
	struct name name; /* from when it had its cable */
};

struct damping {
	GHashTable *offenders;
	uint64_t next_step;
};

struct damping *damping_new(void)
{
	struct damping *damping = g_new0(struct damping, 1);

	damping->offenders = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	damping->next_step = NEVER;
	return damping;
}

void damping_free(struct damping *damping)
{
	g_hash_table_unref(damping->offenders);
	g_free(damping);
}

static struct offender *offender_at(struct sweep *sweep, port_id port)
{
	const struct policy_damping *rules = &sweep->policy->damping;
	port_id peer = sweep->fabric->ports[port].peer;

	if (peer == NO_PORT || !sweep->term || !rules->enabled)
		return NULL;
	struct offender *offender =
		g_hash_table_lookup(sweep->damping->offenders, GUINT_TO_POINTER(MIN(port, peer)));

	if (!offender) {
		offender = g_new0(struct offender, 1);
		g_hash_table_insert(sweep->damping->offenders, GUINT_TO_POINTER(MIN(port, peer)),
				    offender);
	}
	if (!offender->window_start || sweep->now - offender->window_start > rules->window) {
		offender->window_start = sweep->now;
		offender->flaps = offender->errors = 0;
	}
	offender->port = MIN(port, peer);
	offender->peer = MAX(port, peer);
	offender->name = cable_name(sweep->fabric, port);
	offender->last_offence = sweep->now;
	sweep->damping->next_step = 0;
	return offender;
}

/* An offence during a hold starts that hold again. */
static void hold(struct sweep *sweep, struct offender *offender, const char *reason)
{
	const struct policy_damping *rules = &sweep->policy->damping;
	bool is_new = !offender->held_until;

	offender->holds += is_new;
	uint64_t duration =
		MIN(rules->hold_max, rules->hold << MIN(offender->holds - 1, HOLD_DOUBLINGS_MAX));

	offender->held_until = sweep->now + duration;
	if (!is_new)
		return;
	offender->reason = reason;
	sweep->pending.routes = true;
	journal_open_problem(sweep->subnet->journal, SEVERITY_WARNING, "link_held",
			     state_subject(sweep, offender->port).text,
			     "%s %s; routes keep off it until it has been quiet for %.0f s, unless "
			     "it is a node's only way in. Check the cable",
			     offender->name.text, reason, duration / 1e6);
}

void damping_note_flap(struct sweep *sweep, port_id port)
{
	struct offender *offender = offender_at(sweep, port);

	if (!offender || offender->last_look == sweep->look_number)
		return;
	offender->last_look = sweep->look_number;
	if (++offender->flaps < sweep->policy->damping.flaps && !offender->held_until)
		return;
	hold(sweep, offender, "keeps going down");
	sweep->nodes[node_id_of(sweep, offender->port)].noisy_until = sweep->now + NOISE_MEMORY;
	sweep->nodes[node_id_of(sweep, offender->peer)].noisy_until = sweep->now + NOISE_MEMORY;
}

void damping_note_error(struct sweep *sweep, port_id port)
{
	struct offender *offender = offender_at(sweep, port);

	if (offender &&
	    (++offender->errors >= sweep->policy->damping.error_traps || offender->held_until))
		hold(sweep, offender, "keeps reporting errors");
}

static void release(struct sweep *sweep, struct offender *offender)
{
	offender->held_until = offender->window_start = 0;
	offender->last_offence = sweep->now;
	sweep->pending.routes = true;
	journal_close_problem(sweep->subnet->journal, "link_held",
			      state_subject(sweep, offender->port).text);
	journal_event(sweep->subnet->journal, SEVERITY_INFO, "link_released",
		      "%s has been quiet, and may carry routes again", offender->name.text);
}

uint64_t damping_step(struct sweep *sweep)
{
	const struct policy_damping *rules = &sweep->policy->damping;
	struct damping *damping = sweep->damping;
	GHashTableIter all;
	void *value;

	if (sweep->now < damping->next_step)
		return damping->next_step;
	damping->next_step = NEVER;
	g_hash_table_iter_init(&all, damping->offenders);
	while (g_hash_table_iter_next(&all, NULL, &value)) {
		struct offender *offender = value;

		if (offender->held_until && offender->held_until <= sweep->now)
			release(sweep, offender);
		uint64_t due = offender->held_until ?:
						      offender->last_offence +
					       (offender->holds ? rules->hold_max : rules->window);

		if (due <= sweep->now)
			g_hash_table_iter_remove(&all);
		else
			damping->next_step = MIN(damping->next_step, due);
	}
	return damping->next_step;
}

void damping_mark(const struct sweep *sweep, bool *avoid)
{
	GHashTableIter all;
	void *value;

	g_hash_table_iter_init(&all, sweep->damping->offenders);
	while (g_hash_table_iter_next(&all, NULL, &value)) {
		const struct offender *offender = value;

		avoid[offender->port] |= offender->held_until != 0;
	}
}

void damping_describe(const struct sweep *sweep, json_t *held)
{
	GHashTableIter all;
	void *value;

	g_hash_table_iter_init(&all, sweep->damping->offenders);
	while (g_hash_table_iter_next(&all, NULL, &value)) {
		const struct offender *offender = value;
		const struct port *port = &sweep->fabric->ports[offender->port];

		if (!offender->held_until)
			continue;
		bool in_use = port->peer != NO_PORT && !port->unrouted;

		json_array_append_new(
			held,
			json_pack("{ss so sb so}", "why", "damped", "port",
				  json_port(sweep->fabric, offender->port), "in_use", in_use,
				  "text",
				  json_sprintf("%s %s: %s", offender->name.text, offender->reason,
					       in_use ? "still in use, as a node's only way in" :
							"held out of the routes")));
	}
}
