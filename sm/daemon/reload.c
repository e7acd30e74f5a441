/* The commands that replace the policy, and that show it. */
#include "ib/base/text.h"
#include "sm/core/json.h"
#include "sm/daemon/state.h"
#include "sm/policy/shared.h"
#include "sm/sweep/sweep.h"

static void report(struct journal *journal, const char *path, const json_t *changes)
{
	json_t *settings = json_object_get(changes, "settings"), *setting;
	size_t i;

	journal_close_problem(journal, "policy_refused", "");
	journal_event(journal, SEVERITY_INFO, "policy_reloaded",
		      "reloaded %s; settings that differ: %zu", path, json_array_size(settings));
	json_array_foreach(settings, i, setting)
		if (strcmp(json_text_at(setting, "needs"), "bounce") == 0)
			journal_event(journal, SEVERITY_WARNING, "bounce_needed",
				      "%s takes effect on each link only once it has been down; "
				      "`maism port reset` does that",
				      json_text_at(setting, "setting"));
}

static void refuse(struct journal *journal, struct control_call *call, bool dry_run,
		   const struct error *err)
{
	if (!dry_run) {
		/* Closed first, so that each refusal is logged. */
		journal_close_problem(journal, "policy_refused", "");
		journal_open_problem(journal, SEVERITY_ERROR, "policy_refused", "",
				     "the policy was refused, and the previous one stays: %s",
				     err->text);
	}
	control_fail(call, "%s", err->text);
}

static bool is_set(const struct control_call *call, const char *flag)
{
	return json_is_true(json_object_get(control_arguments(call), flag));
}

void reload_command(struct subnet *subnet, void *state, struct control_call *call)
{
	static const char *const verdicts[] = { [VERDICT_SAME] = "same",
						[VERDICT_COMMIT] = "committed",
						[VERDICT_WAIT] = "waits",
						[VERDICT_OLDER] = "older" };
	struct daemon *daemon = state;
	const char *path = daemon->options.policy_path;
	bool dry_run = is_set(call, "dry_run");
	struct offer offer = { .force = is_set(call, "force"),
			       .dry_run = dry_run || !path,
			       .by_signal = is_set(call, "by_signal") || !path };
	struct error err;

	if (!source_load(daemon, &offer.source, false, &err) ||
	    succession_commit(daemon, &offer, &err)) {
		refuse(subnet->journal, call, dry_run, &err);
		return;
	}
	if (!offer.dry_run)
		report(subnet->journal, path, offer.changes);
	json_object_update_new(offer.changes,
			       json_pack("{sb so ss so}", "applied", !dry_run, "policy",
					 policy_path_json(daemon), "shared",
					 verdicts[offer.verdict], "generation",
					 json_count(daemon->succession.generation)));
	if (offer.dry_run || !daemon->attached)
		control_reply(call, offer.changes);
	else
		sweep_await_policy(subnet->tasks[TASK_SWEEP], call, offer.changes);
}

static json_t *names_json(GBytes *shared)
{
	g_auto(GStrv) lines = g_strsplit(policy_shared_names(shared), "\n", 0);
	json_t *list = json_array();

	for (char **line = lines; *line && **line; line++) {
		text_clean(*line, g_strdelimit(*line, "\t", ' '), strlen(*line));
		json_array_append_new(list, json_string(*line));
	}
	return list;
}

static json_t *limits_json(const struct policy *running)
{
	json_t *list = json_array();

	for (const struct policy *limit = running->limit; limit; limit = limit->limit)
		json_array_append_new(list, policy_stated_json(limit));
	return list;
}

/* It leaves out the options and running values, so that as a file it would be the same policy. */
void policy_command(struct subnet *subnet, void *state, struct control_call *call)
{
	struct daemon *daemon = state;
	g_autoptr(GBytes) shared = NULL;
	const struct policy *file = succession_hold_file(daemon, &shared);
	const struct policy *running = slot_hold(&subnet->policy);
	struct error err;
	struct policy *written = policy_compose(shared, file, &err);

	if (is_set(call, "topology"))
		control_reply(call, json_pack("{ss?}", "topology", policy_shared_plan(shared)));
	else if (written)
		control_reply(call, json_pack("{so sb so so sb so}", "generation",
					      json_count(daemon->succession.generation),
					      "from_file", daemon->succession.is_from_file,
					      "policy", policy_stated_json(written), "node_names",
					      names_json(shared), "has_topology",
					      policy_shared_plan(shared) != NULL, "limited_by",
					      limits_json(running)));
	else
		control_fail(call, "%s", err.text);
	shared_release(written);
	shared_release(running);
	shared_release(file);
}
