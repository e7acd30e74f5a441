/* The command "inventory": has what it lists read, and waits a little for that. */
#include <errno.h>

#include "ib/cabling/matching.h"
#include "ib/selection.h"
#include "sm/core/json.h"
#include "sm/modules/private.h"

#define PATIENCE SECONDS(5)
/* So that no caller keeps a bus busy. */
#define LEAST_AGE SECONDS(10)

enum { FEW_PORTS = 256 };

struct waiter {
	struct control_call *call;
	GArray *ports;
	unsigned read; /* so many of the first ones are */
	uint64_t deadline;
};

GArray *inventory_waiters_new(void)
{
	return g_array_new(false, false, sizeof(struct waiter));
}

static void choose_cable(const struct fabric *fabric, port_id port, bool *chosen)
{
	const port_id ends[] = { port, fabric->ports[port].peer };

	if (port_joins_aggregation_node(fabric, port))
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(ends) && ends[i] != NO_PORT; i++)
		chosen[ends[i]] = chosen[node_of(fabric, ends[i])->first_port] = true;
}

/* Both ends of each cable, and port 0 of each device that has one of them. */
static GArray *choose_ports(const struct fabric *fabric, const json_t *nodes, struct error *err)
{
	g_autoptr(GArray) selection =
		nodes ? selection_find(fabric, json_string_value(nodes) ?: "", 0, err) : NULL;
	g_autoptr(GArray) named = selection ? selection_ports(fabric, selection) : NULL;
	g_autofree bool *chosen = g_new0(bool, fabric->port_count);

	if (nodes && !named)
		return NULL;
	GArray *ports = g_array_new(false, false, sizeof(port_id));

	for (unsigned at = 0; named && at < named->len; at++)
		choose_cable(fabric, g_array_index(named, port_id, at), chosen);
	for (port_id port = 0; !named && port < fabric->port_count; port++)
		if (fabric->ports[port].peer != NO_PORT)
			choose_cable(fabric, port, chosen);
	for (port_id port = 0; port < fabric->port_count; port++)
		if (chosen[port])
			g_array_append_val(ports, port);
	return ports;
}

void inventory_command(struct subnet *subnet, void *state, struct control_call *call)
{
	struct stock *stock = state;
	const json_t *arguments = control_arguments(call);
	bool refresh = json_is_true(json_object_get(arguments, "refresh"));
	struct waiter waiter = { .call = call };
	struct error err;

	stock->now = task_now(stock->task);
	if (!g_strv_contains((const char *[]){ "", "json", "csv", NULL },
			     json_text_at(arguments, "format"))) {
		control_refuse(call, -EINVAL, "the format is json or csv");
		return;
	}
	if (!stock->snapshot) {
		control_refuse(
			call, -EAGAIN,
			subnet->role == SM_MASTER || subnet->observe ?
				"the fabric is still being brought up; try again in a moment" :
				"this manager is not the master, and only that reads modules");
		return;
	}
	if (!(waiter.ports =
		      choose_ports(stock->fabric, json_object_get(arguments, "nodes"), &err))) {
		control_refuse(call, -ENOENT, err.text);
		return;
	}
	for (unsigned at = 0; at < waiter.ports->len; at++) {
		port_id port = g_array_index(waiter.ports, port_id, at);

		if (stock_want(stock, port, refresh ? LEAST_AGE : NEVER))
			stock_hurry(stock, stock->fabric->ports[port].node,
				    waiter.ports->len <= FEW_PORTS);
	}
	waiter.deadline = stock->now + PATIENCE;
	g_array_append_val(stock->waiters, waiter);
}

static void answer(const struct stock *stock, const struct waiter *waiter)
{
	const json_t *arguments = control_arguments(waiter->call);
	g_autofree char *body = NULL;
	unsigned unread = 0;

	for (unsigned at = 0; at < waiter->ports->len; at++)
		unread += stock->ports[g_array_index(waiter->ports, port_id, at)].wanted;
	if (!unread || !json_is_true(json_object_get(arguments, "only_whole")))
		body = g_str_equal(json_text_at(arguments, "format"), "csv") ?
			       inventory_csv(stock, waiter->ports) :
			       inventory_json(stock, waiter->ports, unread);
	control_reply(waiter->call,
		      json_pack("{si si so*}", "unread", unread, "all", waiter->ports->len, "body",
				body ? json_string_nocheck(body) : NULL));
}

uint64_t inventory_step(struct stock *stock)
{
	uint64_t next = NEVER;

	for (unsigned at = stock->waiters->len; at--;) {
		struct waiter *waiter = &g_array_index(stock->waiters, struct waiter, at);

		while (waiter->read < waiter->ports->len &&
		       !stock->ports[g_array_index(waiter->ports, port_id, waiter->read)].wanted)
			waiter->read++;
		if (waiter->read < waiter->ports->len && stock->now < waiter->deadline) {
			next = MIN(next, waiter->deadline);
			continue;
		}
		answer(stock, waiter);
		g_array_unref(waiter->ports);
		g_array_remove_index(stock->waiters, at);
	}
	return next;
}

void inventory_fail_all(struct stock *stock, const char *why)
{
	for (unsigned at = 0; at < stock->waiters->len; at++) {
		const struct waiter *waiter = &g_array_index(stock->waiters, struct waiter, at);

		control_refuse(waiter->call, -EAGAIN, why);
		g_array_unref(waiter->ports);
	}
	g_array_set_size(stock->waiters, 0);
}
