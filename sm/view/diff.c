#include "sm/view/diff.h"

#include "sm/core/json.h"
#include "sm/view/words.h"

/* Each kind's key in JSON, and its word at the start of a line. */
static const struct {
	const char *key, *word;
} kinds[] = {
	[DEPARTURE_MISSING] = { "missing", "missing" },
	[DEPARTURE_EXTRA] = { "extra", "extra" },
	[DEPARTURE_MISWIRED] = { "miswired", "miswired" },
	[DEPARTURE_RATE] = { "degraded", "degraded" },
	[DEPARTURE_MISSING_NODE] = { "missing_nodes", "missing" },
	[DEPARTURE_EXTRA_NODE] = { "extra_nodes", "extra" },
	[DEPARTURE_REPLACED] = { "replaced", "replaced" },
	[DEPARTURE_UNPLANNED] = { "unplanned", "unplanned" },
};

/* A plan may leave the speed open, or the whole rate. */
static json_t *planned_cable(const struct cabling_plan *plan, port_id port)
{
	struct link_rate rate = plan->fabric->ports[port].rate;
	json_t *cable = json_cable(plan->fabric, port);

	if (!rate.speed)
		json_object_set_new(cable, "rate",
				    rate.width ? json_sprintf("%ux", rate.width) : json_string(""));
	return cable;
}

static json_t *departure_json(const struct cabling_plan *plan, const struct fabric *found,
			      const struct departure *departure)
{
	const struct fabric *intended = plan->fabric;
	const port_id *there = departure->found;

	switch (departure->kind) {
	case DEPARTURE_MISSING:
		return planned_cable(plan, departure->intended);
	case DEPARTURE_MISWIRED:
		return json_pack("{so s[oo*]}", "intended",
				 planned_cable(plan, departure->intended), "found",
				 json_cable(found, there[0]),
				 there[1] == NO_PORT ? NULL : json_cable(found, there[1]));
	case DEPARTURE_RATE:
		return json_pack("{so so}", "intended", planned_cable(plan, departure->intended),
				 "found", json_cable(found, there[0]));
	case DEPARTURE_MISSING_NODE:
		return json_node(intended, intended->ports[departure->intended].node);
	case DEPARTURE_EXTRA_NODE:
		return json_node(found, found->ports[there[0]].node);
	case DEPARTURE_REPLACED:
		return json_pack("{so so}", "intended",
				 json_node(intended, intended->ports[departure->intended].node),
				 "found", json_node(found, found->ports[there[0]].node));
	default:
		return json_cable(found, there[0]);
	}
}

json_t *diff_cabling(const struct cabling_plan *plan, const struct fabric *found, unsigned flags)
{
	struct comparison *comparison = cabling_compare(plan, found, flags);
	json_t *diff = json_pack("{sb}", "matches", !comparison->faults);

	for (size_t kind = 0; kind < G_N_ELEMENTS(kinds); kind++)
		json_object_set_new(diff, kinds[kind].key, json_array());
	for (unsigned at = 0; at < comparison->departures->len; at++) {
		const struct departure *departure =
			&g_array_index(comparison->departures, struct departure, at);

		json_array_append_new(json_object_get(diff, kinds[departure->kind].key),
				      departure_json(plan, found, departure));
	}
	json_object_update_new(diff,
			       json_pack("{si si si}", "internal_links", comparison->internal_links,
					 "outside_links", comparison->outside_links, "faster_links",
					 comparison->faster_links));
	comparison_free(comparison);
	return diff;
}

static void print_departure(enum departure_kind kind, const json_t *item, FILE *out)
{
	const json_t *intended = json_object_get(item, "intended"),
		     *found = json_object_get(item, "found"), *cable;
	size_t i;

	fprintf(out, "%-9s ", kinds[kind].word);
	switch (kind) {
	case DEPARTURE_MISWIRED:
		fprintf(out, "%s is intended\n", words_cable(intended, "<->").text);
		json_array_foreach(found, i, cable)
			fprintf(out, "          %s is there\n", words_cable(cable, "<->").text);
		break;
	case DEPARTURE_RATE:
		fprintf(out, "%s runs at %s, and %s is intended\n", words_cable(found, "<->").text,
			json_text_at(found, "rate"), json_text_at(intended, "rate"));
		break;
	case DEPARTURE_MISSING_NODE:
	case DEPARTURE_EXTRA_NODE:
		fprintf(out, "node %s (%s)\n", json_text_at(item, "name"),
			json_text_at(item, "guid"));
		break;
	case DEPARTURE_REPLACED:
		fprintf(out, "switch %s by %s (%s), which has its neighbours\n",
			words_node(intended).text, json_text_at(found, "name"),
			json_text_at(found, "guid"));
		break;
	default:
		fprintf(out, "%s\n", words_cable(item, "<->").text);
	}
}

static size_t count_of(const json_t *diff, enum departure_kind kind)
{
	return json_array_size(json_object_get(diff, kinds[kind].key));
}

void diff_print(const json_t *diff, FILE *out)
{
	static const enum departure_kind order[] = {
		DEPARTURE_REPLACED, DEPARTURE_UNPLANNED,  DEPARTURE_MISSING_NODE,
		DEPARTURE_MISSING,  DEPARTURE_EXTRA_NODE, DEPARTURE_EXTRA,
		DEPARTURE_MISWIRED, DEPARTURE_RATE,
	};
	static const char *const notes[][3] = {
		{ "internal_links", "Not compared", "inside switches" },
		{ "outside_links", "Not compared", "beyond the plan" },
		{ "faster_links", "No fault", "faster than intended" },
	};
	const json_t *item;
	size_t at;

	for (size_t i = 0; i < G_N_ELEMENTS(order); i++)
		json_array_foreach(json_object_get(diff, kinds[order[i]].key), at, item)
			print_departure(order[i], item, out);
	for (size_t i = 0; i < G_N_ELEMENTS(notes); i++)
		if (json_integer_at(diff, notes[i][0]))
			fprintf(out, "%s: %s %s\n", notes[i][1],
				words_count(diff, notes[i][0], "link", "links").text, notes[i][2]);
	if (count_of(diff, DEPARTURE_EXTRA_NODE) > 1 && !count_of(diff, DEPARTURE_MISSING_NODE))
		fputs("If the plan is of a part of the fabric, give --partial\n", out);
	fprintf(out, "Cables: %zu missing, %zu extra, %zu miswired, %zu degraded\n",
		count_of(diff, DEPARTURE_MISSING), count_of(diff, DEPARTURE_EXTRA),
		count_of(diff, DEPARTURE_MISWIRED), count_of(diff, DEPARTURE_RATE));
}
