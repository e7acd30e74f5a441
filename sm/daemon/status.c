/* The answers to `status` and `events`. */
#include <errno.h>

#include "sm/core/json.h"
#include "sm/core/snapshot.h"
#include "sm/daemon/state.h"
#include "sm/ha/ha.h"
#include "sm/pm/pm.h"

enum { PROBLEMS_SHOWN = 100 };

json_t *policy_path_json(const struct daemon *daemon)
{
	const char *given = daemon->options.policy_path;
	g_autofree char *path = given ? g_utf8_make_valid(given, -1) : NULL;

	return path ? json_string(path) : json_null();
}

/* True if, as master, it has brought this fabric up. */
static bool add_fabric(struct subnet *subnet, json_t *status)
{
	const struct snapshot *snapshot = slot_hold(&subnet->snapshot);

	if (!snapshot)
		return false;
	struct fabric_size size = fabric_size(snapshot->fabric);
	bool programmed = snapshot->term == subnet->term;

	json_object_set_new(status, "fabric",
			    json_pack("{si si si si}", "switches", size.switches, "host_ports",
				      size.host_ports, "aggregation_nodes", size.aggregation_nodes,
				      "cables", size.cables));
	shared_release(snapshot);
	return programmed;
}

/* True if the fabric has a master that this daemon can vouch for. */
static bool add_port(struct daemon *daemon, json_t *status)
{
	static const char *const dialects[DIALECT_COUNT] = { "infiniband", "omnipath" };
	struct subnet *subnet = &daemon->subnet;
	enum sm_state role = subnet->role;

	json_object_set_new(status, "port",
			    json_pack("{ss si so ss}", "device", daemon->port.device, "number",
				      daemon->port.number, "guid", json_guid(subnet->port_guid),
				      "dialect", dialects[subnet->dialect]));
	for (enum task_id id = 0; id < TASK_COUNT; id++) {
		struct task *task = subnet->tasks[id];

		if (task && task_type(task)->status)
			task_type(task)->status(task_state(task), status);
	}
	bool programmed = add_fabric(subnet, status);

	if (role == SM_MASTER)
		return programmed;
	return json_is_object(json_object_get(status, "master")) &&
	       (role == SM_STANDBY || subnet->observe);
}

char *status_other_master(struct daemon *daemon)
{
	struct task *ha = daemon->subnet.tasks[TASK_HA];
	json_auto_t *status = json_object();

	if (daemon->subnet.role == SM_MASTER)
		return NULL;
	task_type(ha)->status(task_state(ha), status);
	const json_t *master = json_object_get(status, "master");

	if (!json_is_false(json_object_get(master, "self")))
		return NULL;
	return g_strdup_printf("%s, port GUID %s", json_text_at(master, "name"),
			       json_text_at(master, "guid"));
}

json_t *status_gather(struct daemon *daemon)
{
	struct journal *journal = daemon->subnet.journal;
	json_t *status =
		json_pack("{ss ss ss sb so sn sn sn s[]}", "version", MAISM_VERSION, "role",
			  sm_state_name(SM_DISCOVERING), "reason", "it is waiting for its adapter",
			  "observing", daemon->options.observe, "policy", policy_path_json(daemon),
			  "port", "master", "fabric", "managers");
	bool managed = daemon->attached && add_port(daemon, status);
	unsigned count;

	json_object_set_new(status, "problems", journal_problems(journal, PROBLEMS_SHOWN, &count));
	json_object_set_new(status, "problem_count", json_integer(count));
	json_object_set_new(
		status, "healthy",
		json_boolean(managed && !journal_count_problems(journal, SEVERITY_ERROR)));
	json_object_update_new(status,
			       json_pack("{so sb}", "policy_generation",
					 json_count(daemon->succession.generation),
					 "policy_from_file", daemon->succession.is_from_file));
	bulletin_add_problems(&daemon->subnet, status);
	return status;
}

/* Takes over both. Each is in order, and its own order is kept even if a clock has jumped. */
static json_t *merge_by_time(json_t *own, json_t *copied, size_t limit)
{
	size_t i = json_array_size(own), j = json_array_size(copied);
	size_t count = limit ? MIN(limit, i + j) : i + j;
	json_t *all = json_array();

	while (json_array_size(all) < count)
		json_array_append_new(all, json_null());
	while (count--) {
		json_t *ours = json_array_get(own, i - 1), *theirs = json_array_get(copied, j - 1);
		bool is_ours = !theirs || (ours && strcmp(json_text_at(ours, "time"),
							  json_text_at(theirs, "time")) >= 0);

		json_array_set(all, count, is_ours ? ours : theirs);
		--*(is_ours ? &i : &j);
	}
	json_decref(own);
	json_decref(copied);
	return all;
}

void events_command(struct subnet *subnet, void *state, struct control_call *call)
{
	const struct daemon *daemon = state;
	const json_t *arguments = control_arguments(call);
	uint64_t last = journal_last(subnet->journal);
	uint64_t after = MAX(json_integer_at(arguments, "after"), 0);
	uint64_t after_copied = MAX(json_integer_at(arguments, "after_copied"), 0);
	uint64_t limit = MAX(json_integer_at(arguments, "limit"), 0);
	int64_t since = json_integer_at(arguments, "since");
	int64_t until = json_integer_at(arguments, "until") ?: INT64_MAX;
	bool has_hosts = *json_text_at(arguments, "hosts"), follows = after;
	/* A client that follows by "after" alone would be sent the same copies again and again. */
	bool wants_copies = !after || json_object_get(arguments, "after_copied");
	json_t *events = json_array();
	json_t *copied = wants_copies && daemon->attached ?
				 bulletin_events(subnet, since, until, &after_copied) :
				 json_array();

	if (has_hosts)
		limit = 0;
	if (limit && limit < last && until == INT64_MAX)
		after = MAX(after, last - limit);
	while (after < last) {
		g_autofree struct event *event = journal_next(subnet->journal, after);

		if (event->time >= since && event->time <= until)
			json_array_append_new(events, event_json(event));
		after = event->id;
	}
	json_t *all = merge_by_time(events, copied, limit);
	json_t *result = json_pack("{so so so}", "events", all, "last", json_count(after),
				   "last_copied", json_count(after_copied));

	/* One who follows asks several times a second, and mostly there is nothing to sift. */
	if (!has_hosts || (follows && !json_array_size(all))) {
		control_reply(call, result);
	} else if (daemon->attached) {
		pm_sift_events(subnet, call, result);
	} else {
		json_decref(result);
		control_refuse(call, -EAGAIN,
			       "the daemon is waiting for its adapter; see `maism status`");
	}
}
