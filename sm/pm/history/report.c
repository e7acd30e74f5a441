/* The command "report": what went wrong on the cables that some hosts' paths used at the time. */
#include <errno.h>

#include "sm/core/journal.h"
#include "sm/core/json.h"
#include "sm/pm/history/inquiry.h"
#include "sm/pm/history/suspects.h"
#include "sm/pm/ranking.h"

enum { USUAL_COUNT = 20, LISTED_MAX = 100 };

/* A poll and its minute may lie this far from either end of the range. */
#define SLACK SECONDS(120)

static json_t *latest_events(const struct inquiry *inquiry, const struct usage *usage,
			     const GArray *own)
{
	uint64_t last = journal_last(inquiry->journal);
	json_t *events = json_array();

	for (uint64_t after = 0; after < last;) {
		g_autofree struct event *event = journal_next(inquiry->journal, after);

		after = event->id;
		if (!event->site.guid || (uint64_t)event->time < inquiry->since ||
		    (uint64_t)event->time > inquiry->until)
			continue;
		json_auto_t *json = event_json(event);

		if (event_bears_on(json, inquiry->archive->fabric, usage, own))
			json_array_append(events, json);
		if (json_array_size(events) > LISTED_MAX)
			json_array_remove(events, 0);
	}
	return events;
}

static json_t *latest_reroutes(const GArray *reroutes)
{
	json_t *list = json_array();

	for (unsigned i = reroutes->len - MIN(reroutes->len, LISTED_MAX); i < reroutes->len; i++) {
		const struct reroute *reroute = &g_array_index(reroutes, struct reroute, i);

		json_array_append_new(list,
				      json_pack("{so si si si}", "time", json_time(reroute->time),
						"cables_changed", reroute->changed, "cables_left",
						reroute->left, "cables_taken", reroute->taken));
	}
	return list;
}

/* Of the adapters that had no link at all, unless another of their name had. */
static void note_missing(const struct inquiry *inquiry, const struct usage *usage,
			 const GArray *own, json_t *notes)
{
	const struct fabric *fabric = inquiry->archive->fabric;
	g_autoptr(GHashTable) linked = g_hash_table_new(g_str_hash, g_str_equal);
	g_autofree bool *missing = g_new0(bool, fabric->port_count);
	bool any = false;

	for (unsigned i = 0; i < own->len; i++)
		if (usage->ever[g_array_index(own, port_id, i)])
			g_hash_table_add(
				linked,
				node_of(fabric, g_array_index(own, port_id, i))->description);
	for (unsigned i = 0; i < own->len; i++) {
		port_id port = g_array_index(own, port_id, i);

		missing[port] = !g_hash_table_contains(linked, node_of(fabric, port)->description);
		any |= missing[port];
	}
	json_auto_t *names = any ? inquiry_hosts_json(inquiry, own, missing) : NULL;

	if (names)
		json_array_append_new(notes, json_sprintf("Without a link in all that time: %s.",
							  json_string_value(names)));
}

static json_t *notes_on(const struct inquiry *inquiry, const struct evidence *evidence,
			const GArray *own)
{
	const GArray *pieces = evidence->troubles->pieces;
	const struct piece *first = pieces->len ? &g_array_index(pieces, struct piece, 0) : NULL;
	uint64_t until = MAX(MIN(inquiry->until, inquiry->now), inquiry->since);
	double share =
		(double)evidence->troubles->measured / (double)MAX(until - inquiry->since, 1);
	json_t *notes = json_array();

	if (!first || evidence->troubles->measured + SLACK + 2 * inquiry->policy->pm.interval <
			      until - inquiry->since)
		json_array_append_new(
			notes, json_sprintf("This manager has counters for %.0f%% of that time. If "
					    "another was master, ask that one too.",
					    MIN(share * 100, 99)));
	if (first && first->span != SPAN_MINUTE)
		json_array_append_new(
			notes, json_sprintf("The minutes of that time are no longer kept, so "
					    "whole %s count.",
					    first->span == SPAN_HOUR ? "hours" : "days"));
	if (first && MAX(first->began, inquiry->since) + SLACK < evidence->usage->known_from)
		json_array_append_new(
			notes, json_string("The routes from the start of that time are not kept, "
					   "so the oldest that are stand in for them."));
	if (evidence->usage->is_in_doubt)
		json_array_append_new(
			notes,
			json_string("This manager's clock was later set back over that time, "
				    "so the routes may be those of another time."));
	note_missing(inquiry, evidence->usage, own, notes);
	return notes;
}

static void add_cables(const struct inquiry *inquiry, const struct evidence *evidence,
		       unsigned count, json_t *report)
{
	const struct fabric *fabric = evidence->fabric;
	g_autoptr(GArray) suspects = suspects_rank(evidence);
	json_t *cables = json_array(), *all = NULL;
	unsigned used = 0;

	if (json_is_true(json_object_get(inquiry->arguments, "all")))
		all = json_array();
	for (port_id port = 0; port < fabric->port_count; port++) {
		used += evidence_leads(evidence, port);
		if (all && evidence_leads(evidence, port))
			json_array_append_new(all, json_pack("[oi]",
							     json_guid(node_of(fabric, port)->guid),
							     fabric->ports[port].number));
	}
	for (unsigned i = 0; i < MIN(count, suspects->len); i++)
		json_array_append_new(
			cables,
			suspect_json(evidence, &g_array_index(suspects, struct suspect, i)));
	json_object_update_new(report,
			       json_pack("{si si so so*}", "cables_used", used, "suspect_cables",
					 suspects->len, "cables", cables, "used", all));
}

json_t *answer_report(struct inquiry *inquiry)
{
	json_int_t count = json_integer_at(inquiry->arguments, "count") ?: USUAL_COUNT;
	unsigned host_ports = 0;

	if (!json_is_integer(json_object_get(inquiry->arguments, "since")))
		return inquiry_refuse(inquiry, -EINVAL,
				      "say from when on, with `since` in microseconds from 1970");
	if (count < 1 || count > RANKING_MAX)
		return inquiry_refuse(inquiry, -EINVAL, "the count must be from 1 to %d",
				      RANKING_MAX);
	g_autoptr(GArray) own = inquiry_ports(inquiry, "hosts");
	struct usage *usage =
		own ? inquiry_usage(inquiry, own, inquiry->since, inquiry->until) : NULL;

	if (!usage)
		return NULL;
	struct troubles troubles =
		troubles_gather(inquiry->archive, usage, inquiry->since, inquiry->until);
	struct evidence evidence = { inquiry->archive->fabric, usage, &troubles,
				     &inquiry->policy->pm.thresholds };

	for (unsigned i = 0; i < own->len; i++)
		host_ports += usage->ever[g_array_index(own, port_id, i)];
	json_t *report =
		json_pack("{so si so so sf so so si so}", "hosts",
			  inquiry_hosts_json(inquiry, own, usage->ever), "host_ports", host_ports,
			  "since", json_time(inquiry->since), "until",
			  json_time(MAX(MIN(inquiry->until, inquiry->now), inquiry->since)),
			  "measured_seconds", (double)troubles.measured / SECONDS(1), "notes",
			  notes_on(inquiry, &evidence, own), "reroutes",
			  latest_reroutes(usage->reroutes), "reroute_count", usage->reroutes->len,
			  "events", latest_events(inquiry, usage, own));

	add_cables(inquiry, &evidence, count, report);
	troubles_clear(&troubles);
	usage_free(usage);
	return report;
}
