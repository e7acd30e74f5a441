/* The answers to `status` and `events`. */
#include "sm/core/json.h"
#include "sm/core/snapshot.h"
#include "sm/daemon/state.h"
#include "sm/ha/ha.h"

enum { PROBLEMS_SHOWN = 100 };

json_t *policy_path_json(const struct policy *policy)
{
	g_autofree char *path = policy->from_file ? g_utf8_make_valid(policy->path, -1) : NULL;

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
			    json_pack("{si si si}", "switches", size.switches, "host_ports",
				      size.host_ports, "cables", size.cables));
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

json_t *status_gather(struct daemon *daemon)
{
	struct journal *journal = daemon->subnet.journal;
	const struct policy *policy = slot_hold(&daemon->subnet.policy);
	json_t *status =
		json_pack("{ss ss ss sb so sn sn sn s[]}", "version", MAISM_VERSION, "role",
			  sm_state_name(SM_DISCOVERING), "reason", "it is waiting for its adapter",
			  "observing", daemon->options.observe, "policy", policy_path_json(policy),
			  "port", "master", "fabric", "managers");
	bool managed = daemon->attached && add_port(daemon, status);
	unsigned count;

	json_object_set_new(status, "problems", journal_problems(journal, PROBLEMS_SHOWN, &count));
	json_object_set_new(status, "problem_count", json_integer(count));
	json_object_set_new(
		status, "healthy",
		json_boolean(managed && !journal_count_problems(journal, SEVERITY_ERROR)));
	shared_release(policy);
	return status;
}

void events_command(struct subnet *subnet, G_GNUC_UNUSED void *state, struct control_call *call)
{
	const json_t *arguments = control_arguments(call);
	uint64_t last = journal_last(subnet->journal);
	uint64_t after = MAX(json_integer_at(arguments, "after"), 0);
	uint64_t limit = MAX(json_integer_at(arguments, "limit"), 0);
	int64_t since = json_integer_at(arguments, "since");
	json_t *events = json_array();

	if (limit && limit < last)
		after = MAX(after, last - limit);
	while (after < last) {
		g_autofree struct event *event = journal_next(subnet->journal, after);

		if (event->time >= since)
			json_array_append_new(events, event_json(event));
		after = event->id;
	}
	control_reply(call, json_pack("{so so}", "events", events, "last", json_count(after)));
}
