#include "sm/pm/draining.h"

#include <inttypes.h>

#include "ib/base/time.h"
#include "ib/base/union_find.h"
#include "ib/names.h"
#include "sm/core/sick.h"
#include "sm/pm/health.h"

enum { DOUBLINGS_MAX = 6, CASES_MAX = 4096 };

#define HOUR SECONDS(3600)
#define STRAIN_MAX .25 /* of the hourly thresholds; so much also fades in an hour */
#define PROOF_BYTES 1e9 /* each way */
#define ABSENCE_MAX (24 * HOUR)
#define RATE_FINDINGS (1U << FINDING_NARROW_LINK | 1U << FINDING_SLOW_LINK)
#define STANDING_FINDINGS (CABLE_FINDINGS & ~((1U << ERROR_FINDING_COUNT) - 1))

struct sick_case {
	struct sick_cable cable;
	uint64_t clean_for, absent_for;
	double strain, received[2];
	port_id port; /* in the poll that is being judged; NO_PORT while the link is down */
	bool relapsed; /* on trial, and waiting for room */
};

struct draining {
	struct ledger *ledger;
	struct journal *journal;
	GArray *cases;
	uint64_t poll; /* the last that was counted */
	GArray *waiting; /* struct site: sick, and refused so far */
};

static struct sick_case *case_at(const struct draining *draining, unsigned index)
{
	return &g_array_index(draining->cases, struct sick_case, index);
}

struct draining *draining_new(struct ledger *ledger, struct journal *journal)
{
	struct draining *draining = g_new(struct draining, 1);

	*draining = (struct draining){ ledger, journal,
				       g_array_new(false, false, sizeof(struct sick_case)),
				       .waiting = g_array_new(false, false, sizeof(struct site)) };
	return draining;
}

void draining_free(struct draining *draining)
{
	g_array_unref(draining->cases);
	g_array_unref(draining->waiting);
	g_free(draining);
}

void draining_resume(struct draining *draining)
{
	g_autoptr(GArray) cables = sick_load(draining->ledger);

	for (unsigned i = 0; i < cables->len; i++) {
		struct sick_case sick = { .cable = g_array_index(cables, struct sick_cable, i) };

		if (sick.cable.finding < FINDING_COUNT)
			g_array_append_val(draining->cases, sick);
		else
			sick_delete(draining->ledger, &sick.cable);
	}
}

void draining_stand_down(struct draining *draining)
{
	g_array_set_size(draining->cases, 0);
	g_array_set_size(draining->waiting, 0);
	journal_close_problem(draining->journal, "cable_drained", NULL);
	journal_close_problem(draining->journal, "drain_refused", NULL);
}

static struct name subject_of(const struct sick_case *sick)
{
	struct name subject;

	g_snprintf(subject.text, sizeof(subject.text), "0x%016" PRIx64 "[%u]",
		   sick->cable.site.guid, sick->cable.site.port);
	return subject;
}

static void close_case(struct draining *draining, unsigned index)
{
	journal_close_problem(draining->journal, "cable_drained",
			      subject_of(case_at(draining, index)).text);
	sick_delete(draining->ledger, &case_at(draining, index)->cable);
	g_array_remove_index(draining->cases, index);
}

void draining_forget(struct draining *draining, const struct fabric *fabric, port_id port)
{
	for (unsigned i = draining->cases->len; i--;) {
		struct site site = case_at(draining, i)->cable.site;

		if (site_find(fabric, site) == port ||
		    site_find(fabric, site_reversed(site)) == port)
			close_case(draining, i);
	}
}

/* One poll's decisions. */
struct round {
	struct draining *draining;
	struct readings *readings;
	const struct fabric *fabric;
	const struct policy_drain *rules;
	bool is_new_poll;
	bool *out; /* by port: routes keep off its cable, for whatever reason */
	unsigned drained;
	unsigned away; /* drained, and down so briefly that they keep their room */
};

static bool has_faster_trunk(const struct fabric *fabric, port_id end)
{
	const struct node *node = node_of(fabric, end);

	for (port_id port = node->first_port + 1; port <= node->first_port + node->port_count;
	     port++)
		if (port_joins_switches(fabric, port) &&
		    rate_mbps(fabric->ports[port].rate) > rate_mbps(fabric->ports[end].rate))
			return true;
	return false;
}

/*
 * One fast host makes a finding of every trunk that could be as fast. So a low rate counts only
 * where both switches have a better cable to take its routes.
 */
static unsigned open_findings(const struct round *round, port_id port)
{
	const struct port_reading *reading = &round->readings->ports[port];
	unsigned findings = reading->findings & ~reading->acknowledged & CABLE_FINDINGS;

	if (findings & RATE_FINDINGS &&
	    !(has_faster_trunk(round->fabric, port) &&
	      has_faster_trunk(round->fabric, round->fabric->ports[port].peer)))
		findings &= ~RATE_FINDINGS;
	return findings;
}

static uint64_t wait_of(const struct round *round, const struct sick_case *sick)
{
	return round->rules->quiet << MIN(sick->cable.relapses, DOUBLINGS_MAX);
}

static void begin_wait(struct sick_case *sick)
{
	sick->clean_for = 0;
	sick->strain = sick->received[0] = sick->received[1] = 0;
}

static void count_poll(const struct round *round, struct sick_case *sick)
{
	const port_id ends[] = { sick->port, round->fabric->ports[sick->port].peer };
	uint64_t interval = round->readings->interval;
	bool is_watched = true, stands = false;

	sick->strain = MAX(sick->strain - STRAIN_MAX * (double)interval / HOUR, 0);
	for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
		const struct port_reading *reading = &round->readings->ports[ends[i]];

		sick->strain += reading->strain;
		sick->received[i] += reading->rcv_rate * (double)interval / SECONDS(1);
		is_watched &= reading->polled && !reading->misses;
		stands |= open_findings(round, ends[i]) & STANDING_FINDINGS;
	}
	if (stands || sick->strain >= STRAIN_MAX) {
		sick->relapsed = sick->cable.on_trial;
		begin_wait(sick);
	} else if (is_watched) {
		sick->clean_for += interval;
	}
}

static void tell(const struct round *round, const struct sick_case *sick, const char *kind,
		 const char *news)
{
	journal_event_at(round->draining->journal, sick->cable.site, SEVERITY_INFO, kind, "%s %s",
			 cable_name(round->fabric, sick->port).text, news);
}

static void put_on_trial(const struct round *round, struct sick_case *sick, const char *why)
{
	sick->cable.on_trial = true;
	sick_put(round->draining->ledger, &sick->cable);
	journal_close_problem(round->draining->journal, "cable_drained", subject_of(sick).text);
	tell(round, sick, "cable_on_trial", why);
	begin_wait(sick);
}

static bool is_recabled(const struct fabric *fabric, struct site site)
{
	port_id port = site_find(fabric, site);

	return port != NO_PORT && fabric->ports[port].peer != NO_PORT;
}

/* False once there is nothing more to watch. */
static bool follow_case(struct round *round, struct sick_case *sick)
{
	struct site site = sick->cable.site;

	sick->port = site_find_cable(round->fabric, site);
	if (sick->port == NO_PORT) {
		sick->clean_for = 0;
		sick->absent_for += round->is_new_poll ? round->readings->interval : 0;
		if (sick->absent_for >= ABSENCE_MAX || is_recabled(round->fabric, site) ||
		    is_recabled(round->fabric, site_reversed(site)))
			return false;
		round->away += !sick->cable.on_trial && sick->absent_for < round->rules->quiet;
		return true;
	}
	sick->absent_for = 0;
	if (round->readings->ports[sick->port].acknowledged >> sick->cable.finding & 1)
		return false;
	if (round->is_new_poll)
		count_poll(round, sick);
	if (sick->cable.on_trial) {
		if (sick->clean_for < round->rules->quiet ||
		    MIN(sick->received[0], sick->received[1]) < PROOF_BYTES)
			return true;
		tell(round, sick, "cable_recovered",
		     "has carried traffic cleanly, and its trial is over");
		return false;
	}
	if (sick->clean_for >= wait_of(round, sick))
		put_on_trial(round, sick, "has been quiet, and may carry routes again, on trial");
	else if (round->drained >= round->rules->max_cables)
		put_on_trial(round, sick,
			     "is beyond pm.drain.max_cables, and may carry routes again");
	else
		round->drained++;
	return true;
}

static void set_out(const struct round *round, port_id port, bool out)
{
	round->out[port] = round->out[round->fabric->ports[port].peer] = out;
}

static bool keeps_half(const struct round *round, port_id end)
{
	const struct node *node = node_of(round->fabric, end);
	int balance = 0;

	for (port_id port = node->first_port + 1; port <= node->first_port + node->port_count;
	     port++)
		if (port_joins_switches(round->fabric, port))
			balance += round->out[port] ? -1 : 1;
	return balance >= 0;
}

static bool ends_stay_joined(const struct round *round, port_id end)
{
	const struct port *ports = round->fabric->ports;
	g_autofree uint32_t *parts = union_find_new(round->fabric->node_count);

	for (port_id port = 0; port < round->fabric->port_count; port++)
		if (ports[port].peer < port && !round->out[port] &&
		    port_joins_switches(round->fabric, port))
			union_find_join(parts, ports[port].node, ports[ports[port].peer].node);
	return !union_find_join(parts, ports[end].node, ports[ports[end].peer].node);
}

/* Takes the cable out, and returns NULL; or else says why not. */
static const char *claim_room(struct round *round, port_id port)
{
	const char *refusal = NULL;

	if (round->drained + round->away >= round->rules->max_cables ||
	    round->draining->cases->len >= CASES_MAX)
		return "as many as pm.drain.max_cables allows are drained already";
	set_out(round, port, true);
	if (!keeps_half(round, port) || !keeps_half(round, round->fabric->ports[port].peer))
		refusal = "a switch would be left with under half of its cables to others";
	else if (!ends_stay_joined(round, port))
		refusal = "there is no other way between its switches";
	set_out(round, port, !refusal);
	round->drained += !refusal;
	return refusal;
}

struct candidate {
	port_id port;
	uint32_t errors;
	struct sick_case *relapsed; /* or NULL */
};

static int worst_first(const void *a, const void *b)
{
	const struct candidate *x = a, *y = b;

	return (x->errors < y->errors) - (x->errors > y->errors);
}

/* A finding outlasts its errors by up to an hour, so that alone is not enough. */
static GArray *find_candidates(const struct round *round)
{
	const struct draining *draining = round->draining;
	GArray *candidates = g_array_new(false, false, sizeof(struct candidate));
	g_autofree bool *waits = g_new0(bool, round->fabric->port_count);

	for (unsigned i = 0; i < draining->waiting->len; i++) {
		port_id port = site_find_cable(round->fabric,
					       g_array_index(draining->waiting, struct site, i));

		if (port != NO_PORT)
			waits[port] = true;
	}
	for (port_id port = 0; port < round->fabric->port_count; port++) {
		const struct port_reading *reading = &round->readings->ports[port];
		unsigned findings = open_findings(round, port);

		if (findings && !reading->suspect && port_joins_switches(round->fabric, port) &&
		    (findings & STANDING_FINDINGS || reading->strain > 0 || waits[port]))
			g_array_append_vals(
				candidates,
				&(struct candidate){ port, .errors = reading->recent_errors }, 1);
	}
	for (unsigned i = 0; i < draining->cases->len; i++) {
		struct sick_case *sick = case_at(draining, i);

		if (sick->relapsed && sick->port != NO_PORT)
			g_array_prepend_vals(
				candidates, &(struct candidate){ sick->port, UINT32_MAX, sick }, 1);
	}
	g_array_sort(candidates, worst_first);
	return candidates;
}

/* Relapses come first, since a new case may move the others in memory. */
static void drain(const struct round *round, const struct candidate *candidate)
{
	struct draining *draining = round->draining;
	struct sick_case *sick = candidate->relapsed;

	if (sick) {
		sick->cable.relapses += sick->cable.relapses < UINT8_MAX;
		sick->cable.on_trial = sick->relapsed = false;
		begin_wait(sick);
	} else {
		unsigned findings = open_findings(round, candidate->port);
		struct sick_case new = { { site_of(round->fabric, candidate->port),
					   .finding = __builtin_ctz(findings) },
					 .port = candidate->port };

		g_array_append_val(draining->cases, new);
		sick = case_at(draining, draining->cases->len - 1);
	}
	sick_put(draining->ledger, &sick->cable);
}

static void drain_candidates(struct round *round)
{
	struct draining *draining = round->draining;
	g_autoptr(GArray) candidates = find_candidates(round);
	const char *first_refusal = NULL;

	g_array_set_size(draining->waiting, 0);
	for (unsigned i = 0; i < candidates->len; i++) {
		const struct candidate *candidate = &g_array_index(candidates, struct candidate, i);
		struct site site = site_of(round->fabric, candidate->port);

		if (round->out[candidate->port])
			continue;
		const char *refusal = claim_room(round, candidate->port);

		if (refusal)
			g_array_append_val(draining->waiting, site);
		else
			drain(round, candidate);
		first_refusal = first_refusal ?: refusal;
	}
	if (!first_refusal) {
		journal_close_problem(draining->journal, "drain_refused", "");
		return;
	}
	struct site site = g_array_index(draining->waiting, struct site, 0);

	journal_open_problem_at(draining->journal, site, SEVERITY_WARNING, "drain_refused", "",
				"%s is sick but stays in use, since %s. Replace it or one that is "
				"drained; `maism ack` lists all that have findings",
				cable_name(round->fabric, site_find(round->fabric, site)).text,
				first_refusal);
}

static void report_case(const struct round *round, const struct sick_case *sick)
{
	journal_open_problem_at(
		round->draining->journal, sick->cable.site, SEVERITY_WARNING, "cable_drained",
		subject_of(sick).text,
		"%s has drained itself%s, for %s. It is tried again after %.0f s without errors. "
		"Reseat or replace it, then run `maism ack --reset` on either end%s",
		cable_name(round->fabric, sick->port).text, sick->cable.relapses ? " again" : "",
		finding_name(sick->cable.finding), (double)wait_of(round, sick) / SECONDS(1),
		readings_serial_in_words(round->readings, sick->port).text);
}

static void mark_suspects(const struct round *round)
{
	for (unsigned i = 0; i < round->draining->cases->len; i++) {
		struct site site = case_at(round->draining, i)->cable.site;
		const port_id ends[] = { site_find(round->fabric, site),
					 site_find(round->fabric, site_reversed(site)) };

		for (size_t end = 0; end < G_N_ELEMENTS(ends); end++)
			if (ends[end] != NO_PORT)
				round->readings->ports[ends[end]].suspect = true;
	}
}

void draining_follow(struct draining *draining, struct readings *readings,
		     const struct policy_drain *rules)
{
	const struct fabric *fabric = readings->fabric;
	g_autofree bool *out = g_new(bool, fabric->port_count);
	struct round round = {
		draining, readings, fabric, rules, readings->number != draining->poll, .out = out
	};

	draining->poll = readings->number;
	for (unsigned i = 0; i < draining->cases->len;)
		if (rules->enabled && follow_case(&round, case_at(draining, i)))
			i++;
		else
			close_case(draining, i);
	for (port_id port = 0; port < fabric->port_count; port++) {
		out[port] = fabric->ports[port].unrouted;
		readings->ports[port].suspect = false;
	}
	if (!rules->enabled) {
		draining_stand_down(draining);
		return;
	}
	for (unsigned i = 0; i < draining->cases->len; i++)
		if (case_at(draining, i)->port != NO_PORT && !case_at(draining, i)->cable.on_trial)
			set_out(&round, case_at(draining, i)->port, true);
	mark_suspects(&round);
	drain_candidates(&round);
	mark_suspects(&round);
	for (unsigned i = 0; i < draining->cases->len; i++)
		if (case_at(draining, i)->port != NO_PORT && !case_at(draining, i)->cable.on_trial)
			report_case(&round, case_at(draining, i));
}
