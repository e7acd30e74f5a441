#include "sm/pm/ack.h"

#include <errno.h>

#include "ib/selection.h"
#include "sm/core/json.h"

enum action { SILENCE, UNDO, RESET, ACTION_COUNT };

static const struct {
	const char *name, *event, *nothing;
} actions[ACTION_COUNT] = {
	[SILENCE] = { "silence", "findings silenced",
		      "has no open finding; `maism ack` lists them, and naming one silences it in "
		      "advance" },
	[UNDO] = { "undo", "findings no longer silenced",
		   "has nothing of that kind silenced; `maism ack` lists what is" },
	[RESET] = { "reset", "started afresh", "has never been polled; check its cable" },
};

struct ack {
	struct health_watch *health;
	struct draining *draining;
	const struct readings *readings;
	bool *done; /* by port, since a list may name both ends */
	enum action action;
	unsigned named; /* a mask of the finding that was named, or 0 */
	GArray *changed;
};

static int parse(struct ack *ack, const json_t *request, struct error *err)
{
	const char *name = json_text_at(request, "finding");
	g_autoptr(GString) known = g_string_new(NULL);
	enum finding finding;

	while (strcmp(json_text_at(request, "action"), actions[ack->action].name) != 0)
		if (++ack->action == ACTION_COUNT)
			return error_set(err, -EINVAL, "the action must be silence, undo or reset");
	if (!*name)
		return 0;
	if (finding_parse(name, &finding)) {
		ack->named = 1U << finding;
		return 0;
	}
	for (finding = 0; finding < FINDING_COUNT; finding++)
		g_string_append_printf(known, "%s%s", finding ? ", " : "", finding_name(finding));
	return error_set(err, -EINVAL, "there is no such finding; choose one of %s", known->str);
}

static void apply_to_end(struct ack *ack, port_id port, unsigned findings)
{
	const struct port_reading *reading = &ack->readings->ports[port];
	const struct fabric *fabric = ack->readings->fabric;

	if ((!reading->polled && !reading->counters) || ack->done[port])
		return;
	ack->done[port] = true;
	if (ack->action == RESET)
		draining_forget(ack->draining, fabric, port);
	if (ack->action == RESET)
		health_start_afresh(ack->health, fabric, port);
	else if (ack->action == SILENCE && findings)
		health_acknowledge(ack->health, fabric, port, reading->acknowledged | findings);
	else if (ack->action == UNDO && reading->acknowledged & findings)
		health_acknowledge(ack->health, fabric, port, reading->acknowledged & ~findings);
	else
		return;
	g_array_append_val(ack->changed, port);
}

static unsigned findings_meant(const struct ack *ack, port_id port)
{
	if (ack->named)
		return ack->named;
	return ack->action == UNDO ? UINT16_MAX : ack->readings->ports[port].findings;
}

static void apply_to_cable(struct ack *ack, port_id port)
{
	port_id peer = ack->readings->fabric->ports[port].peer;

	apply_to_end(ack, port, findings_meant(ack, port));
	if (peer != NO_PORT)
		apply_to_end(ack, peer, findings_meant(ack, peer));
}

/* False if that changed nothing. */
static bool apply_to_selected(struct ack *ack, const struct selected *one)
{
	const struct fabric *fabric = ack->readings->fabric;
	unsigned before = ack->changed->len;

	for (unsigned number = 0; number <= fabric->nodes[one->node].port_count; number++)
		if (one->port == NO_PORT || one->port == port_id_of(fabric, one->node, number))
			apply_to_cable(ack, port_id_of(fabric, one->node, number));
	return ack->changed->len > before;
}

static struct name name_of(const struct fabric *fabric, const struct selected *one)
{
	return one->port == NO_PORT ? node_name(fabric, one->node) : cable_name(fabric, one->port);
}

GArray *ack_apply(struct health_watch *health, struct draining *draining,
		  const struct readings *readings, const json_t *request, struct journal *journal,
		  struct error *err)
{
	const struct fabric *fabric = readings->fabric;
	struct ack ack = { .health = health, .draining = draining, .readings = readings };

	if (parse(&ack, request, err))
		return NULL;
	g_autoptr(GArray) selection = selection_find(fabric, json_text_at(request, "port"), 0, err);

	if (!selection)
		return NULL;
	g_autofree bool *done = g_new0(bool, fabric->port_count);

	ack.done = done;
	ack.changed = g_array_new(FALSE, FALSE, sizeof(port_id));
	for (unsigned i = 0; i < selection->len; i++) {
		const struct selected *one = &g_array_index(selection, struct selected, i);

		if (apply_to_selected(&ack, one))
			journal_event_at(journal,
					 one->port == NO_PORT ? site_of_node(fabric, one->node) :
								site_of(fabric, one->port),
					 SEVERITY_INFO, "ack", "%s: %s by an operator",
					 name_of(fabric, one).text, actions[ack.action].event);
	}
	if (ack.changed->len)
		return ack.changed;
	error_set(err, -ENOENT, "%s%s %s",
		  name_of(fabric, (const struct selected *)selection->data).text,
		  selection->len > 1 ? ", like the others," : "", actions[ack.action].nothing);
	g_array_unref(ack.changed);
	return NULL;
}
