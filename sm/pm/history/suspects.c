#include "sm/pm/history/suspects.h"

#include <inttypes.h>
#include <math.h>

#include "ib/names.h"
#include "sm/core/json.h"
#include "sm/pm/health.h"
#include "sm/pm/history/inquiry.h"

/* Scores add up. Waiting counts least, since it spreads from its cause to sound cables. */
enum {
	SCORE_FIRST_CUT = 60,
	SCORE_TENFOLD_CUTS = 20,
	SCORE_TENFOLD_ERRORS = 30, /* beyond the hourly threshold; drops count half */
	SCORE_WHOLE_RATE = 100,
	SCORE_MEAN_WAIT = 40,
	SCORE_PEAK_WAIT = 10,
	USUAL_LIMIT = 100,
};

#define PEAK_WAIT_MIN .01

static port_id peer_of(const struct evidence *evidence, port_id port)
{
	return usage_stint(evidence->usage, evidence->usage->latest[port])->peer;
}

bool evidence_leads(const struct evidence *evidence, port_id port)
{
	return evidence->usage->ever[port] && (port < peer_of(evidence, port) ||
					       peer_of(evidence, peer_of(evidence, port)) != port);
}

static double mean_wait(const struct evidence *evidence, port_id port)
{
	return MIN(evidence->troubles->waits[port].seconds * 1e6 /
			   MAX(evidence->troubles->measured, 1),
		   1);
}

static bool is_congested(const struct evidence *evidence, port_id port)
{
	return evidence->troubles->waits[port].peak >= PEAK_WAIT_MIN;
}

static double score_end(const struct evidence *evidence, port_id port)
{
	const struct port_errors *errors = evidence->troubles->errors[port];
	double score = 0, hours = MAX(evidence->troubles->measured / 3600e6, 1);

	for (enum counter counter = 0; errors && counter < COUNTER_COUNT; counter++) {
		enum finding finding = health_finding_of(counter);
		unsigned limit = finding == FINDING_COUNT ?
					 0 :
					 health_threshold(evidence->thresholds, finding);

		if (counter != COUNTER_LINK_DOWNED)
			score += SCORE_TENFOLD_ERRORS * (CABLE_FINDINGS >> finding & 1 ? 1 : .5) *
				 log10(1 + (double)errors->counts[counter] / hours /
						   (limit ?: USUAL_LIMIT));
	}
	if (is_congested(evidence, port))
		score += SCORE_MEAN_WAIT * mean_wait(evidence, port) +
			 SCORE_PEAK_WAIT * evidence->troubles->waits[port].peak;
	return score;
}

/* The share of its due rate that it lacked. */
static double shortfall(const struct stint *stint)
{
	double rate = rate_mbps(stint->rate), due = rate_mbps(stint->due_rate);

	return rate && rate < due ? 1 - rate / due : 0;
}

static uint64_t count_at(const struct evidence *evidence, port_id port, enum counter counter)
{
	const struct port_errors *errors = evidence->troubles->errors[port];

	return errors ? errors->counts[counter] : 0;
}

static struct suspect examine(const struct evidence *evidence, port_id port)
{
	const struct usage *usage = evidence->usage;
	port_id peer = peer_of(evidence, port);
	struct suspect suspect = { .ends = { port, peer },
				   .one_sided = peer_of(evidence, peer) != port,
				   .slowest = usage_stint(usage, usage->latest[port]) };
	double near = score_end(evidence, port),
	       far = suspect.one_sided ? 0 : score_end(evidence, peer);
	uint64_t downs = count_at(evidence, port, COUNTER_LINK_DOWNED);

	for (const struct stint *stint = suspect.slowest; stint;
	     stint = usage_stint(usage, stint->earlier)) {
		suspect.cuts += stint->cut;
		if (shortfall(stint) > shortfall(suspect.slowest))
			suspect.slowest = stint;
	}
	/* The ports count a loss too brief for any chart. */
	if (!suspect.one_sided)
		downs = MAX(downs, count_at(evidence, peer, COUNTER_LINK_DOWNED));
	suspect.cuts = MAX(suspect.cuts, MIN(downs, INT32_MAX));
	suspect.score =
		near + far + SCORE_WHOLE_RATE * shortfall(suspect.slowest) +
		(suspect.cuts ? SCORE_FIRST_CUT + SCORE_TENFOLD_CUTS * log10(suspect.cuts) : 0);
	if (far > near) {
		suspect.ends[0] = peer;
		suspect.ends[1] = port;
	}
	return suspect;
}

static int by_score(const void *a, const void *b)
{
	const struct suspect *x = a, *y = b;

	return (x->score < y->score) - (x->score > y->score);
}

GArray *suspects_rank(const struct evidence *evidence)
{
	GArray *suspects = g_array_new(false, false, sizeof(struct suspect));

	for (port_id port = 0; port < evidence->fabric->port_count; port++) {
		if (!evidence_leads(evidence, port))
			continue;
		struct suspect suspect = examine(evidence, port);

		if (suspect.score > 0)
			g_array_append_val(suspects, suspect);
	}
	g_array_sort(suspects, by_score);
	return suspects;
}

struct account {
	const struct evidence *evidence;
	json_t *json;
	GString *text;
	uint64_t counts[COUNTER_COUNT], first, last;
};

static GString *next_clause(struct account *account)
{
	return g_string_append(account->text, account->text->len ? "; " : "");
}

static void tell_errors(struct account *account, port_id port)
{
	const struct port_errors *errors = account->evidence->troubles->errors[port];
	bool any = false;

	for (enum counter counter = 0; errors && counter < COUNTER_COUNT; counter++) {
		account->counts[counter] += errors->counts[counter];
		if (!errors->counts[counter] || counter == COUNTER_LINK_DOWNED)
			continue;
		g_string_append_printf(
			any ? g_string_append(account->text, ", ") : next_clause(account),
			"%" PRIu64 " %s", errors->counts[counter], counter_name(counter));
		any = true;
	}
	if (any)
		g_string_append_printf(account->text, " at %s",
				       port_name(account->evidence->fabric, port).text);
	if (errors) {
		account->first = MIN(account->first ?: errors->first, errors->first);
		account->last = MAX(account->last, errors->last);
	}
}

static void tell_waits(struct account *account, port_id port)
{
	const struct evidence *evidence = account->evidence;
	const struct port_waits *waits = &evidence->troubles->waits[port];

	if (is_congested(evidence, port))
		g_string_append_printf(next_clause(account),
				       "%s waited to send %.0f%% of the time, and %.0f%% at worst",
				       port_name(evidence->fabric, port).text,
				       100 * mean_wait(evidence, port), 100. * waits->peak);
	if (mean_wait(evidence, port) > json_number_at(account->json, "congestion"))
		json_object_set_new(account->json, "congestion",
				    json_real(mean_wait(evidence, port)));
	if (waits->peak <= json_number_at(account->json, "peak_congestion"))
		return;
	json_object_set_new(account->json, "peak_congestion", json_real(waits->peak));
	json_object_set_new(
		account->json, "peak_time",
		json_time(g_array_index(evidence->troubles->pieces, struct piece, waits->peak_piece)
				  .began));
}

static void tell_link(struct account *account, const struct suspect *suspect)
{
	const struct usage *usage = account->evidence->usage;
	const struct stint *stint = usage_stint(usage, usage->latest[suspect->ends[0]]);

	while (stint && !stint->cut)
		stint = usage_stint(usage, stint->earlier);
	if (stint)
		json_object_set_new(account->json, "last_cut", json_time(stint->to));
	if (suspect->cuts)
		g_string_append_printf(next_clause(account), "went down %s",
				       counted(suspect->cuts, "time", "times").text);
	if (!shortfall(suspect->slowest))
		return;
	g_string_append_printf(next_clause(account), "ran at %s in place of %s",
			       rate_name(suspect->slowest->rate).text,
			       rate_name(suspect->slowest->due_rate).text);
	json_object_set_new(account->json, "due_rate",
			    json_string(rate_name(suspect->slowest->due_rate).text));
}

json_t *suspect_json(const struct evidence *evidence, const struct suspect *suspect)
{
	unsigned reroutes = evidence->usage->rerouted[suspect->ends[0]];
	g_autoptr(GString) text = g_string_new(NULL);
	struct account account = {
		evidence,
		json_pack("{so so ss sf si si sf sf}", "from",
			  json_port(evidence->fabric, suspect->ends[0]), "to",
			  json_port(evidence->fabric, suspect->ends[1]), "rate",
			  rate_name(suspect->slowest->rate).text, "score",
			  round(suspect->score * 100) / 100, "cuts", suspect->cuts, "reroutes",
			  reroutes, "congestion", 0., "peak_congestion", 0.),
		.text = text,
	};

	tell_link(&account, suspect);
	for (unsigned end = 0; end < 2U - suspect->one_sided; end++)
		tell_errors(&account, suspect->ends[end]);
	for (unsigned end = 0; end < 2U - suspect->one_sided; end++)
		tell_waits(&account, suspect->ends[end]);
	if (reroutes)
		g_string_append_printf(next_clause(&account), "paths moved on or off it %s",
				       counted(reroutes, "time", "times").text);
	json_object_update_new(
		account.json,
		json_pack("{so so* so* ss}", "errors", errors_json(account.counts), "first_error",
			  account.last ? json_time(account.first) : NULL, "last_error",
			  account.last ? json_time(account.last) : NULL, "text", text->str));
	return account.json;
}
