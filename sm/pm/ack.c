#include "sm/pm/ack.h"

#include <errno.h>

#include "ib/names.h"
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
	const struct readings *readings;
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

	if (!reading->polled && !reading->counters)
		return;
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

GArray *ack_apply(struct health_watch *health, const struct readings *readings,
		  const json_t *request, struct journal *journal, struct error *err)
{
	const struct fabric *fabric = readings->fabric;
	struct ack ack = { .health = health, .readings = readings };
	struct name name;
	node_id node;
	port_id port;

	if (parse(&ack, request, err) ||
	    names_resolve(fabric, json_text_at(request, "port"), &node, &port, err))
		return NULL;
	name = port == NO_PORT ? node_name(fabric, node) : cable_name(fabric, port);
	ack.changed = g_array_new(FALSE, FALSE, sizeof(port_id));
	for (unsigned number = 0; number <= fabric->nodes[node].port_count; number++)
		if (port == NO_PORT || port == port_id_of(fabric, node, number))
			apply_to_cable(&ack, port_id_of(fabric, node, number));
	if (!ack.changed->len) {
		error_set(err, -ENOENT, "%s %s", name.text, actions[ack.action].nothing);
		g_array_unref(ack.changed);
		return NULL;
	}
	journal_event_at(journal,
			 port == NO_PORT ? site_of_node(fabric, node) : site_of(fabric, port),
			 SEVERITY_INFO, "ack", "%s: %s by an operator", name.text,
			 actions[ack.action].event);
	return ack.changed;
}
