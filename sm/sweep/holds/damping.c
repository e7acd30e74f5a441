/* Links that flap or keep reporting errors are held out of the routes, for ever longer. */
#include "sm/sweep/holds/private.h"

enum { HOLD_DOUBLINGS_MAX = 20 };

/* For so long after a held link has flapped, the traps of its ends are heeded slowly. */
#define NOISE_MEMORY SECONDS(10)

enum offence { OFFENCE_FLAPS, OFFENCE_ERRORS, OFFENCE_COUNT };

static const char *const reasons[OFFENCE_COUNT] = { "keeps going down", "keeps reporting errors" };

/* A hold in the ledger. The end with the lower key is the record's key, and the rest its value. */
struct stored_hold {
	struct port_key near, far;
	uint8_t offence, holds;
	uint8_t lapses[8]; /* since 1970: by then it has ended, unless it is stored again */
};

#define HOLD_LAPSES FIELD(0, 0, 64)
#define HOLD_VALUE_SIZE (sizeof(struct stored_hold) - sizeof(struct port_key))

/* One cable's recent past, kept under the lower of its two ports. */
struct offender {
	port_id port, peer;
	uint64_t window_start, last_offence;
	unsigned flaps, errors, holds;
	uint32_t last_round;
	uint64_t held_until; /* 0 unless it is held */
	enum offence offence;
	struct stored_hold stored;
	uint64_t stored_until;
	struct name name; /* from when it had its cable */
};

static struct offender *offender_between(struct holds *holds, port_id port, port_id peer)
{
	struct model *model = holds->model;
	const struct policy_damping *rules = &model->policy->damping;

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

static struct offender *offender_at(struct holds *holds, port_id port)
{
	return offender_between(holds, port, holds->fabric->ports[port].peer);
}

static uint64_t hold_duration(const struct policy_damping *rules, unsigned holds)
{
	return MIN(rules->hold_max, rules->hold << MIN(holds - 1, HOLD_DOUBLINGS_MAX));
}

/* The record lasts for two holds, so a cable that offends all the time is seldom written. */
static void store(struct model *model, struct offender *offender, uint64_t duration)
{
	struct port_key a = port_key_of(model->fabric, offender->port);
	struct port_key b = port_key_of(model->fabric, offender->peer);
	bool a_first = memcmp(&a, &b, sizeof(a)) < 0;
	struct stored_hold *stored = &offender->stored;

	if (offender->held_until <= offender->stored_until)
		return;
	offender->stored_until = model->now + 2 * duration;
	*stored = (struct stored_hold){ .near = a_first ? a : b,
					.far = a_first ? b : a,
					.offence = offender->offence,
					.holds = MIN(offender->holds, UINT8_MAX) };
	field_put(stored->lapses, HOLD_LAPSES, g_get_real_time() + 2 * duration);
	ledger_put(model->ledger, LEDGER_HOLD, &stored->near, sizeof(stored->near),
		   (const uint8_t *)stored + sizeof(stored->near), HOLD_VALUE_SIZE);
}

/* An offence during a hold starts that hold again. */
static void hold(struct model *model, struct offender *offender, enum offence offence)
{
	bool is_new = !offender->held_until;

	offender->holds += is_new;
	uint64_t duration = hold_duration(&model->policy->damping, offender->holds);

	offender->held_until = model->now + duration;
	if (is_new)
		offender->offence = offence;
	store(model, offender, duration);
	if (!is_new)
		return;
	model_changed(model, CHANGE_HOLDS);
	journal_open_problem_at(
		model->journal, site_of(model->fabric, offender->port), SEVERITY_WARNING,
		"link_held", port_subject(model, offender->port).text,
		"%s %s; routes keep off it until it has been quiet for %.0f s, unless "
		"it is a node's only way in. Check the cable",
		offender->name.text, reasons[offence], duration / 1e6);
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
	hold(model, offender, OFFENCE_FLAPS);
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
		hold(holds->model, offender, OFFENCE_ERRORS);
}

static void release(struct model *model, struct offender *offender)
{
	if (model->term)
		ledger_delete(model->ledger, LEDGER_HOLD, &offender->stored.near,
			      sizeof(offender->stored.near));
	offender->held_until = offender->window_start = offender->stored_until = 0;
	offender->last_offence = model->now;
	model_changed(model, CHANGE_HOLDS);
	journal_close_problem(model->journal, "link_held",
			      port_subject(model, offender->port).text);
	journal_event_at(model->journal, site_of(model->fabric, offender->port), SEVERITY_INFO,
			 "link_released", "%s has been quiet, and may carry routes again",
			 offender->name.text);
}

static void gather(void *list, const struct ledger_record *record)
{
	struct stored_hold stored;

	if (record->key_size != sizeof(stored.near) || record->value_size < HOLD_VALUE_SIZE)
		return;
	memcpy(&stored.near, record->key, sizeof(stored.near));
	memcpy((uint8_t *)&stored + sizeof(stored.near), record->value, HOLD_VALUE_SIZE);
	g_array_append_val(list, stored);
}

/* False if it has lapsed, or its cable has gone. A new master starts the hold again. */
static bool resume(struct holds *holds, const struct stored_hold *stored)
{
	port_id port = port_key_find(holds->fabric, &stored->near);
	port_id peer = port_key_find(holds->fabric, &stored->far);

	if (port == NO_PORT || stored->offence >= OFFENCE_COUNT || !stored->holds ||
	    field_get(stored->lapses, HOLD_LAPSES) < (uint64_t)g_get_real_time())
		return false;
	struct offender *offender = offender_between(holds, port, peer);

	if (offender && !offender->held_until) {
		offender->holds = stored->holds - 1;
		hold(holds->model, offender, stored->offence);
	}
	return offender;
}

static void resume_all(struct holds *holds)
{
	g_autoptr(GArray) list = g_array_new(false, false, sizeof(struct stored_hold));

	ledger_each(holds->model->ledger, LEDGER_HOLD, gather, list);
	for (unsigned i = 0; i < list->len; i++) {
		const struct stored_hold *stored = &g_array_index(list, struct stored_hold, i);

		if (!resume(holds, stored))
			ledger_delete(holds->model->ledger, LEDGER_HOLD, &stored->near,
				      sizeof(stored->near));
	}
}

uint64_t damping_step(struct holds *holds)
{
	struct model *model = holds->model;
	const struct policy_damping *rules = &model->policy->damping;
	GHashTableIter all;
	void *value;

	if (model->term && !model->established)
		resume_all(holds);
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
				  json_sprintf("%s %s: %s", offender->name.text,
					       reasons[offender->offence],
					       in_use ? "still in use, as a node's only way in" :
							"held out of the routes")));
	}
}
