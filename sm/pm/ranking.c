#include "sm/pm/ranking.h"

#include <errno.h>
#include <glib.h>

#include "sm/core/json.h"
#include "sm/core/modules.h"
#include "sm/core/site.h"
#include "sm/core/snapshot.h"
#include "sm/pm/dismiss.h"
#include "sm/pm/history/archive.h"
#include "sm/pm/history/paths.h"
#include "sm/policy/policy.h"

struct rank {
	double score;
	port_id port;
};

const char *why_no_readings(struct subnet *subnet)
{
	const struct policy *policy = slot_hold(&subnet->policy);
	bool disabled = policy && !policy->pm.enabled;

	shared_release(policy);
	if (disabled)
		return "the policy turns polling off; set pm.enabled and reload";
	if (!subnet->observe && subnet->role != SM_MASTER)
		return "this daemon is not the master, so it polls no counters";
	return "the first poll of the counters has not ended; try again in a few seconds";
}

static struct readings_summary readings_summarize_some(const struct readings *readings,
						       const bool *wanted)
{
	struct readings_summary summary = { 0 };

	for (port_id port = 0; readings && port < readings->fabric->port_count; port++) {
		const struct port_reading *reading = &readings->ports[port];

		if (!reading->polled || (wanted && !wanted[port]))
			continue;
		summary.ports++;
		summary.unanswered += reading->misses > 0;
		summary.saturated += reading->saturated;
		summary.findings += __builtin_popcount(reading->findings & ~reading->acknowledged);
		if (!node_is_switch(node_of(readings->fabric, port)))
			summary.bytes_per_second += reading->xmit_rate;
	}
	return summary;
}

struct readings_summary readings_summarize(const struct readings *readings)
{
	return readings_summarize_some(readings, NULL);
}

static double busyness(const struct port_reading *reading)
{
	return reading->load;
}

/* By health, then by errors within the hour, then by congestion. Above 0 if anything is wrong. */
static double sickness(const struct port_reading *reading)
{
	if (reading->health <= HEALTH_GOOD)
		return reading->recent_errors;
	return reading->health * 0x1p33 + reading->recent_errors + reading->congestion;
}

static int by_score(const void *a, const void *b)
{
	const struct rank *x = a, *y = b;

	return x->score < y->score ? 1 : x->score > y->score ? -1 : 0;
}

static json_t *cable_with_readings(const struct readings *readings, port_id port)
{
	const struct fabric *fabric = readings->fabric;
	json_t *cable = json_cable(fabric, port);
	port_id peer = fabric->ports[port].peer;

	json_object_set_new(json_object_get(cable, "from"), "reading",
			    reading_json(&readings->ports[port]));
	if (peer != NO_PORT)
		json_object_set_new(json_object_get(cable, "to"), "reading",
				    reading_json(readings_find(readings, fabric, peer)));
	return cable;
}

static json_t *rank_cables(const struct readings *readings, const bool *wanted, unsigned count,
			   bool even_if_zero, double (*score)(const struct port_reading *))
{
	g_autoptr(GArray) ranks = g_array_new(FALSE, FALSE, sizeof(struct rank));
	json_t *cables = json_array();

	for (port_id port = 0; port < readings->fabric->port_count; port++) {
		port_id peer = readings->fabric->ports[port].peer;
		struct rank rank = { score(&readings->ports[port]), port };

		if (!readings->ports[port].polled || (wanted && !wanted[port]) ||
		    (rank.score <= 0 && (!even_if_zero || peer == NO_PORT)))
			continue;
		if (peer != NO_PORT && readings->ports[peer].polled) {
			double other = score(&readings->ports[peer]);

			if (other > rank.score || (other == rank.score && peer < port))
				continue;
		}
		g_array_append_val(ranks, rank);
	}
	g_array_sort(ranks, by_score);
	for (unsigned i = 0; i < MIN(count, ranks->len); i++)
		json_array_append_new(
			cables,
			cable_with_readings(readings, g_array_index(ranks, struct rank, i).port));
	return cables;
}

json_t *ranking_json(const struct readings *readings, const bool *wanted, unsigned count)
{
	struct readings_summary summary = readings_summarize_some(readings, wanted);

	return json_pack("{sf sf si si si sI so so}", "time", readings->time / 1e6, "interval",
			 readings->interval / 1e6, "ports", summary.ports, "unanswered_ports",
			 summary.unanswered, "findings", summary.findings, "bytes_per_second",
			 (json_int_t)summary.bytes_per_second, "busiest",
			 rank_cables(readings, wanted, count, true, busyness), "sickest",
			 rank_cables(readings, wanted, count, false, sickness));
}

/* By port of the readings: it is on the paths of those hosts now. NULL if the list is at fault. */
static bool *find_paths(struct subnet *subnet, const struct readings *readings, const char *hosts,
			struct error *err)
{
	const struct snapshot *snapshot = slot_hold(&subnet->snapshot);
	const struct fabric *fabric = snapshot->fabric;
	g_autoptr(GArray) own = archive_select(fabric, hosts, err);
	bool *wanted = own ? g_new(bool, readings->fabric->port_count) : NULL;

	if (own) {
		struct paths *paths = paths_new(fabric, own);

		paths_walk(paths, (struct chart){ fabric, snapshot->routes }, true);
		for (port_id port = 0; port < readings->fabric->port_count; port++) {
			port_id now = site_find(fabric, site_of(readings->fabric, port));

			wanted[port] = now != NO_PORT && paths_use(paths, fabric, now) != UNUSED;
		}
		paths_free(paths);
	}
	shared_release(snapshot);
	return wanted;
}

void ranking_answer(struct subnet *subnet, struct control_call *call, unsigned count)
{
	const char *hosts = json_text_at(control_arguments(call), "hosts");
	const struct readings *readings = slot_hold(&subnet->counters);
	g_autofree bool *wanted = NULL;
	struct error err;

	if (!readings)
		control_fail(call, "%s", why_no_readings(subnet));
	else if (*hosts && !(wanted = find_paths(subnet, readings, hosts, &err)))
		control_refuse(call, -ENOENT, err.text);
	else
		control_reply(call, ranking_json(readings, wanted, count));
	shared_release(readings);
}

json_t *port_findings_json(const struct readings *readings, port_id port)
{
	const struct port_reading *reading = &readings->ports[port];
	json_t *cable = json_cable(readings->fabric, port);
	const char *serial = modules_serial(readings->modules, readings->fabric, port);

	if (*serial)
		json_object_set_new(cable, "serial", json_string(serial));
	json_object_set_new(cable, "open",
			    findings_json(reading->findings & ~reading->acknowledged));
	json_object_set_new(cable, "acknowledged", findings_json(reading->acknowledged));
	return cable;
}

void findings_command(struct subnet *subnet, void *state, struct control_call *call)
{
	const struct readings *readings = slot_hold(&subnet->counters);
	json_auto_t *list = json_array();

	(void)state;
	for (port_id port = 0; readings && port < readings->fabric->port_count; port++)
		if (readings->ports[port].findings || readings->ports[port].acknowledged)
			json_array_append_new(list, port_findings_json(readings, port));
	dismiss_list(subnet, list);
	if (readings || json_array_size(list))
		control_reply(call, json_incref(list));
	else
		control_fail(call, "%s", why_no_readings(subnet));
	shared_release(readings);
}
