/* The events that bear on some hosts. */
#include "sm/core/json.h"
#include "sm/core/site.h"
#include "sm/pm/history/inquiry.h"

/* What is said of a cable soon after paths have left it is part of their story. */
#define AFTERMATH SECONDS(300)
#define FORETASTE SECONDS(2)

static uint64_t time_of(const json_t *event)
{
	g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(json_text_at(event, "time"), NULL);

	return time ? SECONDS(g_date_time_to_unix(time)) + g_date_time_get_microsecond(time) : 0;
}

static int by_value(const void *a, const void *b)
{
	return (*(const port_id *)a > *(const port_id *)b) -
	       (*(const port_id *)a < *(const port_id *)b);
}

static bool end_bears_on(struct site site, uint64_t time, const struct fabric *fabric,
			 const struct usage *usage, const GArray *own)
{
	port_id first = site_find(fabric, site);

	if (first == NO_PORT)
		return false;
	for (port_id port = first;
	     port <= first + (site.port ? 0 : node_of(fabric, first)->port_count); port++)
		if (bsearch(&port, own->data, own->len, sizeof(port), by_value) ||
		    usage_during(usage, port, time - MIN(time, AFTERMATH), time + FORETASTE,
				 RECEIVES))
			return true;
	return false;
}

bool event_bears_on(const json_t *event, const struct fabric *fabric, const struct usage *usage,
		    const GArray *own)
{
	struct site site = site_from_json(event);
	uint64_t time = site.guid ? time_of(event) : 0;

	return end_bears_on(site, time, fabric, usage, own) ||
	       end_bears_on(site_reversed(site), time, fabric, usage, own);
}

json_t *answer_events(struct inquiry *inquiry)
{
	json_t *events = json_object_get(inquiry->given, "events"), *event;
	json_int_t limit = json_integer_at(inquiry->arguments, "limit");
	g_autoptr(GArray) own = inquiry_ports(inquiry, "hosts");
	uint64_t earliest = inquiry->now;
	size_t index;

	json_array_foreach(events, index, event)
		if (json_object_get(event, "guid"))
			earliest = MIN(earliest, time_of(event));
	earliest -= MIN(earliest, AFTERMATH);

	struct usage *usage =
		own ? inquiry_usage(inquiry, own, MAX(earliest, inquiry->since), inquiry->until) :
		      NULL;

	if (!usage)
		return NULL;
	json_t *kept = json_array();

	for (index = json_array_size(events);
	     index-- && (limit < 1 || json_array_size(kept) < (size_t)limit);)
		if (event_bears_on(json_array_get(events, index), inquiry->archive->fabric, usage,
				   own))
			json_array_insert(kept, 0, json_array_get(events, index));
	usage_free(usage);
	json_object_set_new(inquiry->given, "events", kept);
	return json_incref(inquiry->given);
}
