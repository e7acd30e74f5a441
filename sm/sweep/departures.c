/* Between passes: how the fabric departs from the policy's plan and link rules, as problems. */
#include "sm/policy/guards.h"
#include "sm/sweep/private.h"

#define REVIEW_INTERVAL SECONDS(1)

/* Of each kind. One more problem counts the rest. */
enum { LISTED_MAX = 20 };

struct findings {
	const char *kind;
	enum severity severity;
	GHashTable *subjects; /* those that are open */
	unsigned count;
};

struct departures {
	struct model *model;
	const struct fabric *fabric; /* these two are what was last reviewed, or NULL */
	const struct policy *policy;
	uint64_t next_review;
	struct findings differences, exceptions;
};

static GHashTable *subjects_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

struct departures *departures_new(struct model *model)
{
	struct departures *departures = g_new(struct departures, 1);

	*departures = (struct departures){
		.model = model,
		.differences = { "topology_departure", SEVERITY_WARNING, subjects_new(), 0 },
		.exceptions = { "link_not_allowed", SEVERITY_ERROR, subjects_new(), 0 },
	};
	return departures;
}

void departures_free(struct departures *departures)
{
	shared_release(departures->fabric);
	shared_release(departures->policy);
	g_hash_table_unref(departures->differences.subjects);
	g_hash_table_unref(departures->exceptions.subjects);
	g_free(departures);
}

/* Takes over `subject` and `text`. */
static void note(const struct departures *departures, struct findings *findings, struct site site,
		 char *subject, char *text)
{
	journal_open_problem_at(departures->model->journal, site, findings->severity,
				findings->kind, subject, "%s", text);
	g_hash_table_add(findings->subjects, subject);
	g_free(text);
}

/* A node that is missing stands for its cables, and an extra one is told by its own. */
static bool is_worth_telling(const struct comparison *comparison, const struct departure *departure)
{
	const struct matching *matching = &comparison->matching;
	const struct port *ports = matching->intended->ports;

	if (departure->kind != DEPARTURE_MISSING)
		return departure->kind <= DEPARTURE_MISSING_NODE;
	return matching->twins[ports[departure->intended].node] != NO_NODE &&
	       matching->twins[ports[ports[departure->intended].peer].node] != NO_NODE;
}

static char *describe(const struct comparison *comparison, const struct departure *departure)
{
	const struct fabric *plan = comparison->matching.intended;
	const struct fabric *fabric = comparison->matching.found;
	port_id planned = departure->intended, found = departure->found[0];

	switch (departure->kind) {
	case DEPARTURE_MISSING:
		return g_strdup_printf("the plan has %s, which is not up. Check that cable",
				       cable_name(plan, planned).text);
	case DEPARTURE_EXTRA:
		return g_strdup_printf("%s is not in the plan. Take that cable out",
				       cable_name(fabric, found).text);
	case DEPARTURE_MISWIRED:
		return g_strdup_printf("%s is cabled where the plan has %s. Move that cable",
				       cable_name(fabric, found).text,
				       cable_name(plan, planned).text);
	case DEPARTURE_RATE:
		return g_strdup_printf("%s runs at %s, which is less than the plan says. Reseat or "
				       "replace that cable",
				       cable_name(fabric, found).text,
				       rate_name(fabric->ports[found].rate).text);
	default:
		return g_strdup_printf("the plan has %s, which is not in the fabric. Bring it up",
				       node_name(plan, plan->ports[planned].node).text);
	}
}

static void note_departure(struct departures *departures, const struct comparison *comparison,
			   const struct departure *departure)
{
	const struct matching *matching = &comparison->matching;
	bool is_planned = departure->intended != NO_PORT;
	struct site named = is_planned ? site_of(matching->intended, departure->intended) :
					 site_of(matching->found, departure->found[0]);
	port_id here = departure->found[0] != NO_PORT ?
			       departure->found[0] :
			       matching_port(matching, departure->intended);
	g_autofree char *what = describe(comparison, departure);

	note(departures, &departures->differences, site_of(matching->found, here),
	     g_strdup_printf("0x%016" G_GINT64_MODIFIER "x/%u/%u", named.guid, named.port,
			     departure->kind),
	     g_strconcat(what, ", or correct the plan and reload", NULL));
}

static void find_differences(struct departures *departures, const struct comparison *comparison)
{
	struct findings *findings = &departures->differences;

	for (unsigned i = 0; comparison && i < comparison->departures->len; i++) {
		const struct departure *departure =
			&g_array_index(comparison->departures, struct departure, i);

		if (is_worth_telling(comparison, departure) && findings->count++ < LISTED_MAX)
			note_departure(departures, comparison, departure);
	}
	if (findings->count > LISTED_MAX)
		note(departures, findings, (struct site){ 0 }, g_strdup(""),
		     g_strdup_printf("the fabric departs from the plan in %u more places; `maism "
				     "topology --diff` lists them",
				     findings->count - LISTED_MAX));
}

static void find_exceptions(struct departures *departures, struct guards *guards)
{
	const struct fabric *fabric = departures->fabric;
	struct findings *findings = &departures->exceptions;

	for (port_id port = 0; port < fabric->port_count; port++) {
		if (fabric->ports[port].peer >= port || !cable_is_live(fabric, port) ||
		    !(guards_judge(guards, port) & ~GROUND_NO_PLAN) ||
		    findings->count++ >= LISTED_MAX)
			continue;
		g_autofree char *why = guards_explain(guards, port);

		note(departures, findings, site_of(fabric, port),
		     g_strdup(port_subject(departures->model, port).text),
		     g_strdup_printf(
			     "%s %s. It was running already, so it stays up, but will not be "
			     "activated again. Correct it or the policy, or shut it out now "
			     "with `maism port reset`",
			     cable_name(fabric, port).text, why));
	}
	if (findings->count > LISTED_MAX)
		note(departures, findings, (struct site){ 0 }, g_strdup(""),
		     g_strdup_printf(
			     "%u more running links would not be activated again. Check that "
			     "the plan and the link rules are those of this fabric",
			     findings->count - LISTED_MAX));
}

static GHashTable *start_afresh(struct findings *findings)
{
	GHashTable *before = findings->subjects;

	findings->subjects = subjects_new();
	findings->count = 0;
	return before;
}

static void close_mended(struct journal *journal, const struct findings *findings,
			 GHashTable *before)
{
	GHashTableIter each;
	void *subject;

	g_hash_table_iter_init(&each, before);
	while (g_hash_table_iter_next(&each, &subject, NULL))
		if (!g_hash_table_contains(findings->subjects, subject))
			journal_close_problem(journal, findings->kind, subject);
	g_hash_table_unref(before);
}

/* With no fabric, it only closes what is open. */
static void review(struct departures *departures, const struct fabric *fabric)
{
	const struct model *model = departures->model;
	GHashTable *differences = start_afresh(&departures->differences);
	GHashTable *exceptions = start_afresh(&departures->exceptions);

	shared_release(departures->fabric);
	shared_release(departures->policy);
	departures->fabric = shared_hold(fabric);
	departures->policy = fabric ? shared_hold(model->policy) : NULL;
	if (fabric) {
		g_autoptr(guards_t) guards = guards_new(model->policy, fabric, model->self);

		find_differences(departures, guards_comparison(guards));
		if (policy_has_guards(model->policy))
			find_exceptions(departures, guards);
	}
	close_mended(model->journal, &departures->differences, differences);
	close_mended(model->journal, &departures->exceptions, exceptions);
}

static bool same_guards(const struct policy *a, const struct policy *b)
{
	if (!b || a->topology.plan != b->topology.plan)
		return false;
	/* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): a copy has the padding too. */
	return !memcmp(&a->links, &b->links, sizeof(a->links));
}

uint64_t departures_step(struct departures *departures, bool is_calm)
{
	const struct model *model = departures->model;
	bool is_in_charge = model->term || (model->subnet->observe && !model->subnet->inspect);

	if (!is_in_charge || !(model->policy->topology.plan || policy_has_guards(model->policy))) {
		if (departures->fabric)
			review(departures, NULL);
		return NEVER;
	}
	bool is_news = !same_guards(model->policy, departures->policy);

	if (!is_calm || !own_link_is_up(model) || (!is_news && model->frozen == departures->fabric))
		return NEVER;
	if (!is_news && model->now < departures->next_review)
		return departures->next_review;
	departures->next_review = model->now + REVIEW_INTERVAL;
	review(departures, model->frozen);
	return NEVER;
}
