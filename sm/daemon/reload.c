/* Loading the policy, and replacing it whole or not at all. */
#include "sm/core/json.h"
#include "sm/core/snapshot.h"
#include "sm/daemon/state.h"
#include "sm/policy/change.h"
#include "sm/sweep/sweep.h"

struct policy *load_policy(const struct daemon_options *options, struct error *err)
{
	struct policy *policy =
		options->policy_path ? policy_load(options->policy_path, err) : policy_default();

	if (!policy)
		return NULL;
	if (options->device || options->port)
		policy->manager.port_guid = 0;
	policy->manager.device = options->device ?: policy->manager.device;
	policy->manager.port = options->port ?: policy->manager.port;
	policy->routing.lanes = options->lanes ?: policy->routing.lanes;
	if (options->has_priority)
		policy->manager.priority = options->priority;
	if (policy_check_lanes(policy, err) == 0)
		return policy;
	shared_release(policy);
	return NULL;
}

/* Returns what would change, or NULL if `next` cannot take the place of the running policy. */
static json_t *prepare(struct subnet *subnet, struct policy *next, bool force, struct error *err)
{
	const struct policy *running = slot_hold(&subnet->policy);
	const struct snapshot *snapshot = slot_hold(&subnet->snapshot);
	const struct fabric *fabric = snapshot ? snapshot->named ?: snapshot->fabric : NULL;
	port_id self = snapshot ? snapshot->self : NO_PORT;
	json_t *changes = policy_compare(running, next, fabric, self);

	if (policy_succeed(next, running, fabric, self, err) ||
	    (!force && policy_check_opening(next, running, fabric, self, err)))
		json_decref(g_steal_pointer(&changes));
	shared_release(snapshot);
	shared_release(running);
	return changes;
}

static void report(struct journal *journal, const struct policy *policy, const json_t *changes)
{
	json_t *settings = json_object_get(changes, "settings"), *setting;
	g_autoptr(GString) postponed = g_string_new(NULL);
	size_t i;

	journal_close_problem(journal, "policy_refused", "");
	journal_close_problem(journal, "restart_needed", "");
	if (policy->from_file)
		journal_event(journal, SEVERITY_INFO, "policy_reloaded",
			      "reloaded %s; settings that differ: %zu", policy->path,
			      json_array_size(settings));
	json_array_foreach(settings, i, setting) {
		const char *name = json_text_at(setting, "setting");

		if (strcmp(json_text_at(setting, "needs"), "restart") == 0)
			g_string_append_printf(postponed, "%s%s", postponed->len ? ", " : "", name);
		if (strcmp(json_text_at(setting, "needs"), "bounce") == 0)
			journal_event(journal, SEVERITY_WARNING, "bounce_needed",
				      "%s takes effect on each link only once it has been down",
				      name);
	}
	if (postponed->len)
		journal_open_problem(journal, SEVERITY_WARNING, "restart_needed", "",
				     "these settings take effect only at a restart: %s",
				     postponed->str);
}

void reload_command(struct subnet *subnet, void *state, struct control_call *call)
{
	struct daemon *daemon = state;
	bool dry_run = json_is_true(json_object_get(control_arguments(call), "dry_run"));
	bool force = json_is_true(json_object_get(control_arguments(call), "force"));
	struct error err;
	struct policy *next = load_policy(&daemon->options, &err);
	json_t *changes = next ? prepare(subnet, next, force, &err) : NULL;

	if (!changes && !dry_run) {
		/* Closed first, so that each refusal is logged. */
		journal_close_problem(subnet->journal, "policy_refused", "");
		journal_open_problem(subnet->journal, SEVERITY_ERROR, "policy_refused", "",
				     "the policy was refused, and the previous one stays: %s",
				     err.text);
	}
	if (changes && !dry_run) {
		report(subnet->journal, next, changes);
		if (next->from_file) {
			slot_publish(&subnet->policy, shared_hold(next));
			daemon_wake_tasks(daemon);
		}
	}
	if (changes) {
		json_object_set_new(changes, "applied", json_boolean(!dry_run));
		json_object_set_new(changes, "policy", policy_path_json(next));
	}
	if (!changes)
		control_fail(call, "%s", err.text);
	else if (dry_run || !next->from_file || !daemon->attached)
		control_reply(call, changes);
	else
		sweep_await_policy(subnet->tasks[TASK_SWEEP], call, changes);
	shared_release(next);
}
