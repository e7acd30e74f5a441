#include "sm/pm/problems.h"

#include <glib.h>
#include <inttypes.h>

#include "ib/names.h"

#define OVERFLOW_KIND "port_findings"

static const char check_cable[] =
	"reseat or replace the cable, then run `maism ack --reset` on either end";

static const struct wording {
	const char *what, *remedy;
} wordings[FINDING_COUNT] = {
	[FINDING_SYMBOL_ERRORS] = { "symbol errors", check_cable },
	[FINDING_LINK_RECOVERIES] = { "link recoveries", check_cable },
	[FINDING_LINK_DOWNS] = { "losses of the link", check_cable },
	[FINDING_RECEIVE_ERRORS] = { "receive errors", check_cable },
	[FINDING_TRANSMIT_DISCARDS] = { "discarded packets",
					"look for a stalled or missing node beyond it" },
	[FINDING_INTEGRITY_ERRORS] = { "link integrity errors", check_cable },
	[FINDING_BUFFER_OVERRUNS] = { "buffer overruns", check_cable },
	[FINDING_CONSTRAINT_ERRORS] = { "packets refused for their P_Key",
					"check the partitions of the host there" },
	[FINDING_NARROW_LINK] = { "narrower", check_cable },
	[FINDING_SLOW_LINK] = { "slower", "check that the cable is rated for that speed" },
};

struct problem {
	char kind[32], subject[32];
};

struct problems {
	struct journal *journal;
	GArray *open; /* of struct problem, with unused bytes zero */
	bool told_of_spared;
};

struct review {
	const struct readings *readings;
	const struct health_watch *health;
	const struct policy_thresholds *thresholds;
	GArray *wanted;
	unsigned left_out;
};

struct problems *problems_new(struct journal *journal)
{
	struct problems *problems = g_new0(struct problems, 1);

	problems->journal = journal;
	problems->open = g_array_new(FALSE, FALSE, sizeof(struct problem));
	return problems;
}

void problems_free(struct problems *problems)
{
	g_array_unref(problems->open);
	g_free(problems);
}

static bool is_open(const struct readings *readings, port_id port, enum finding finding)
{
	const struct port_reading *reading = &readings->ports[port];

	return (reading->findings & ~reading->acknowledged) >> finding & 1;
}

/* A cable has one problem about its rate, and a switch one about its silence. */
static bool is_repeat(const struct readings *readings, port_id port, enum finding finding)
{
	const struct fabric *fabric = readings->fabric;
	port_id peer = fabric->ports[port].peer;

	if (finding == FINDING_NARROW_LINK || finding == FINDING_SLOW_LINK)
		return peer < port && is_open(readings, peer, finding);
	if (finding == FINDING_SILENT)
		for (port_id other = end_port_of(fabric, port); other < port; other++)
			if (is_open(readings, other, finding))
				return true;
	return false;
}

static char *describe(const struct review *review, port_id port, enum finding finding)
{
	const struct fabric *fabric = review->readings->fabric;
	const struct wording *wording = &wordings[finding];
	struct name cable = cable_name(fabric, port);

	if (finding == FINDING_SILENT)
		return g_strdup_printf(
			"%s: %s does not answer for its counters; check whether it is hung",
			cable.text, node_name(fabric, fabric->ports[port].node).text);
	if (finding == FINDING_LINK_QUALITY)
		return g_strdup_printf("%s: the first port rates the link %u out of 5; %s",
				       cable.text, review->readings->ports[port].link_quality,
				       check_cable);
	if (finding == FINDING_CONGESTION)
		return g_strdup_printf(
			"%s: congested; the first port waits to send %.0f%% of the time. "
			"`maism top` shows what else is busy",
			cable.text, review->readings->ports[port].congestion * 100.);
	if (finding == FINDING_NARROW_LINK || finding == FINDING_SLOW_LINK)
		return g_strdup_printf(
			"%s: runs at %s, %s than the %s that both ends support; %s", cable.text,
			rate_name(fabric->ports[port].rate).text, wording->what,
			rate_name(health_due_rate(review->health, fabric, port)).text,
			wording->remedy);
	return g_strdup_printf("%s: %" PRIu64 " %s at the first port within an hour (limit %u); %s",
			       cable.text, health_recent(review->health, fabric, port, finding),
			       wording->what, health_threshold(review->thresholds, finding),
			       wording->remedy);
}

static void report(struct problems *problems, struct review *review, port_id port,
		   enum finding finding)
{
	const struct fabric *fabric = review->readings->fabric;
	struct problem problem = { 0 };
	g_autofree char *text = NULL;

	if (review->wanted->len == PROBLEMS_MAX) {
		review->left_out++;
		return;
	}
	g_snprintf(problem.kind, sizeof(problem.kind), "port_%s", finding_name(finding));
	g_snprintf(problem.subject, sizeof(problem.subject), "0x%016" PRIx64 "[%u]",
		   node_of(fabric, port)->guid, fabric->ports[port].number);
	text = describe(review, port, finding);
	journal_open_problem_at(problems->journal, site_of(fabric, port),
				finding == FINDING_CONGESTION ? SEVERITY_INFO : SEVERITY_WARNING,
				problem.kind, problem.subject, "%s%s", text,
				CABLE_FINDINGS >> finding & 1 ?
					readings_serial_in_words(review->readings, port).text :
					"");
	g_array_append_val(review->wanted, problem);
}

static bool holds(const GArray *list, const struct problem *problem)
{
	for (unsigned i = 0; i < list->len; i++)
		if (!memcmp(&g_array_index(list, struct problem, i), problem, sizeof(*problem)))
			return true;
	return false;
}

/* Takes over `wanted`. */
static void close_others(struct problems *problems, GArray *wanted)
{
	for (unsigned i = 0; i < problems->open->len; i++) {
		const struct problem *problem = &g_array_index(problems->open, struct problem, i);

		if (!holds(wanted, problem))
			journal_close_problem(problems->journal, problem->kind, problem->subject);
	}
	g_array_unref(problems->open);
	problems->open = wanted;
}

static void review_findings(struct problems *problems, struct review *review, unsigned findings)
{
	const struct readings *readings = review->readings;

	for (port_id port = 0; port < readings->fabric->port_count; port++) {
		const struct port_reading *reading = &readings->ports[port];

		for (unsigned left = reading->findings & ~reading->acknowledged & findings; left;
		     left &= left - 1)
			if (!is_repeat(readings, port, __builtin_ctz(left)))
				report(problems, review, port, __builtin_ctz(left));
	}
}

void problems_update(struct problems *problems, const struct readings *readings,
		     const struct health_watch *health, const struct policy_thresholds *thresholds)
{
	struct review review = { readings, health, thresholds,
				 g_array_new(FALSE, FALSE, sizeof(struct problem)), 0 };
	unsigned errors = (1U << ERROR_FINDING_COUNT) - 1, congestion = 1U << FINDING_CONGESTION;

	/* The gravest first, in case there is no room for all. */
	review_findings(problems, &review, errors);
	review_findings(problems, &review, ~(errors | congestion));
	review_findings(problems, &review, congestion);
	if (review.left_out) {
		const struct problem overflow = { .kind = OVERFLOW_KIND };

		journal_open_problem(problems->journal, SEVERITY_INFO, OVERFLOW_KIND, "",
				     "%u more findings on ports; `maism ack` lists them all",
				     review.left_out);
		g_array_append_val(review.wanted, overflow);
	}
	close_others(problems, review.wanted);
	if (health_spared_cables(health) && !problems->told_of_spared)
		journal_event(problems->journal, SEVERITY_INFO, "links_below_devices",
			      "cables that run below what both ends support, but as fast as any in "
			      "the fabric: %u; these are not findings",
			      health_spared_cables(health));
	problems->told_of_spared = health_spared_cables(health);
}

void problems_close_all(struct problems *problems)
{
	close_others(problems, g_array_new(FALSE, FALSE, sizeof(struct problem)));
}
