#include "sm/pm/dismiss.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>

#include "ib/base/text.h"
#include "sm/core/journal.h"
#include "sm/core/json.h"
#include "sm/core/roll.h"
#include "sm/core/snapshot.h"
#include "sm/core/task.h"

enum fit { FITS_NOT, FITS_NODE, FITS_WHOLLY };

/* One spelling for "Leaf4[5]" and "leaf4:5", and for a GUID with and without its zeros. */
static char *plain_name(const char *name)
{
	g_autofree char *lower = g_strstrip(g_ascii_strdown(name, -1));
	g_auto(GStrv) parts = g_strsplit_set(lower, "[]:/", 0);
	uint64_t guid;

	if (parts[0] && text_parse_guid(parts[0], &guid)) {
		g_free(parts[0]);
		parts[0] = g_strdup_printf("0x%" PRIx64, guid);
	}
	return g_strchomp(g_strjoinv("\n", parts));
}

static enum fit fit_of(const json_t *problem, const char *wanted)
{
	enum fit fit = FITS_NOT;
	json_t *name;
	size_t index;

	json_array_foreach(json_object_get(problem, "names"), index, name) {
		g_autofree char *plain = plain_name(json_string_value(name));

		if (strcmp(plain, wanted) == 0)
			return FITS_WHOLLY;
		if (g_str_has_prefix(plain, wanted) && plain[strlen(wanted)] == '\n')
			fit = FITS_NODE;
	}
	return fit;
}

static void add_row(json_t *list, const json_t *problem, bool closed)
{
	json_array_append_new(list, json_pack("{sn sn sn s[s] s[] sO ss}", "from", "to", "rate",
					      closed ? "acknowledged" : "open",
					      json_text_at(problem, "kind"),
					      closed ? "open" : "acknowledged", "names",
					      json_object_get(problem, "names"), "text",
					      json_text_at(problem, "text")));
}

void dismiss_list(struct subnet *subnet, json_t *list)
{
	json_auto_t *problems = journal_ackable_problems(subnet->journal);
	json_t *problem;
	size_t index;

	json_array_foreach(problems, index, problem)
		add_row(list, problem, false);
}

static int choose(const json_t *problems, const json_t *request, json_t *chosen, struct error *err)
{
	g_autofree char *wanted = plain_name(json_text_at(request, "port"));
	g_autoptr(GHashTable) named = g_hash_table_new(g_str_hash, g_str_equal);
	const char *only = json_text_at(request, "finding");
	json_t *problem;
	size_t index;

	json_array_foreach(problems, index, problem) {
		const char *kind = json_text_at(problem, "kind");
		enum fit fit =
			*only && strcmp(only, kind) != 0 ? FITS_NOT : fit_of(problem, wanted);

		if (fit == FITS_WHOLLY && !g_hash_table_add(named, (void *)kind))
			return error_set(err, -EINVAL,
					 "several problems of the kind %s go by that name; give a "
					 "GUID from the list that `maism ack` prints",
					 kind);
		if (fit != FITS_NOT)
			json_array_append(chosen, problem);
	}
	return 0;
}

/* Problems are known by GUIDs too, which serves for a list, a server, and a switch's own name. */
static void choose_selected(struct subnet *subnet, json_t *problems, const json_t *request,
			    json_t *chosen)
{
	const struct snapshot *snapshot = slot_hold(&subnet->snapshot);
	g_autoptr(GArray) selection = snapshot ? roll_select(subnet->ledger, snapshot->fabric,
							     json_text_at(request, "port"), NULL) :
						 NULL;
	g_autoptr(GHashTable) wanted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	const char *only = json_text_at(request, "finding");
	json_t *problem, *name;
	size_t index, at;

	shared_release(snapshot);
	for (unsigned i = 0; selection && i < selection->len; i++) {
		const struct selected *one = &g_array_index(selection, struct selected, i);

		g_hash_table_add(wanted, g_strdup_printf(one->number > 0 ? "0x%" PRIx64 "\n%d" :
									   "0x%" PRIx64,
							 one->guid, one->number));
	}
	json_array_foreach(problems, index, problem) {
		bool fits = false;

		json_array_foreach(json_object_get(problem, "names"), at, name) {
			g_autofree char *plain = plain_name(json_string_value(name));

			fits |= g_hash_table_contains(wanted, plain);
			*strchrnul(plain, '\n') = '\0';
			fits |= g_hash_table_contains(wanted, plain);
		}
		if (fits && (!*only || g_str_equal(only, json_text_at(problem, "kind"))))
			json_array_append(chosen, problem);
	}
}

int dismiss_apply(struct subnet *subnet, const json_t *request, json_t *list, struct error *err)
{
	json_auto_t *problems = journal_ackable_problems(subnet->journal), *chosen = json_array();
	json_t *problem;
	size_t index;

	if (strcmp(json_text_at(request, "action"), "silence") != 0)
		return 0;
	if (choose(problems, request, chosen, err))
		return -EINVAL;
	if (!json_array_size(chosen))
		choose_selected(subnet, problems, request, chosen);
	json_array_foreach(chosen, index, problem) {
		const char *kind = json_text_at(problem, "kind");

		journal_close_problem(subnet->journal, kind, json_text_at(problem, "subject"));
		journal_event(
			subnet->journal, SEVERITY_INFO, "ack", "%s: %s acknowledged by an operator",
			json_string_value(json_array_get(json_object_get(problem, "names"), 0)),
			kind);
		add_row(list, problem, true);
	}
	for (enum task_id id = 0; id < TASK_COUNT && json_array_size(chosen); id++)
		if (subnet->tasks[id])
			task_wake(subnet->tasks[id]);
	return 0;
}
