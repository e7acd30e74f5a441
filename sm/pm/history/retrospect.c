/* The command "top" for a stretch of the past, which it takes for one long poll. */
#include "sm/core/json.h"
#include "sm/pm/dialect.h"
#include "sm/pm/health.h"
#include "sm/pm/history/inquiry.h"
#include "sm/pm/ranking.h"

struct summing {
	struct readings *readings;
	const struct usage *usage; /* or NULL */
	const struct piece *piece;
	enum counter counter;
};

static void add_to_totals(void *context, const struct rise *rises, unsigned count)
{
	const struct summing *summing = context;

	for (unsigned i = 0; i < count; i++)
		if (!summing->usage ||
		    usage_during(summing->usage, rises[i].target, summing->piece->began,
				 summing->piece->ended, RECEIVES))
			summing->readings->ports[rises[i].target].totals[summing->counter] +=
				rises[i].value;
}

static void sum_pieces(const struct inquiry *inquiry, struct summing *summing)
{
	g_autoptr(GArray) pieces =
		archive_cover(inquiry->archive, inquiry->since, inquiry->until, true);
	struct piece_reader *reader =
		archive_reader(inquiry->archive, summing->usage ? summing->usage->ever : NULL);

	for (unsigned i = 0; i < pieces->len; i++) {
		summing->piece = &g_array_index(pieces, struct piece, i);
		summing->readings->interval += summing->piece->measured;
		for (summing->counter = 0; summing->counter < COUNTER_COUNT; summing->counter++)
			if (counter_is_always_kept(summing->counter))
				piece_read(reader, summing->piece, (enum column)summing->counter,
					   add_to_totals, summing);
	}
	piece_reader_free(reader);
}

static void work_out(struct readings *readings, port_id port, const struct usage *usage,
		     const struct policy_thresholds *thresholds)
{
	const struct port *end = &readings->fabric->ports[port];
	struct port_reading *reading = &readings->ports[port];
	double seconds = (double)readings->interval / SECONDS(1);

	reading_set_rates(reading, (double)reading->totals[COUNTER_XMIT_DATA] / seconds,
			  (double)reading->totals[COUNTER_RCV_DATA] / seconds,
			  (double)reading->totals[COUNTER_XMIT_WAIT] *
				  pma_dialect(readings->fabric->dialect)->data_unit / seconds,
			  link_capacity(end->rate));
	reading->polled = true;
	health_judge_totals(reading, readings->fabric->dialect, readings->interval, thresholds);
	reading->polled =
		usage ? usage->ever[port] :
			end->peer != NO_PORT || reading->recent_errors || reading->xmit_rate;
}

json_t *answer_top(struct inquiry *inquiry)
{
	g_autoptr(GArray) own = NULL;
	struct usage *usage = NULL;

	if (*json_text_at(inquiry->arguments, "hosts") &&
	    !((own = inquiry_ports(inquiry, "hosts")) &&
	      (usage = inquiry_usage(inquiry, own, inquiry->since, inquiry->until))))
		return NULL;
	struct readings *readings = readings_new(inquiry->archive->fabric);

	readings->time = MIN(inquiry->until, inquiry->now);
	sum_pieces(inquiry, &(struct summing){ readings, .usage = usage });
	for (port_id port = 0; readings->interval && port < readings->fabric->port_count; port++)
		work_out(readings, port, usage, &inquiry->policy->pm.thresholds);

	json_t *result = ranking_json(readings, NULL, json_integer_at(inquiry->arguments, "count"));

	json_object_set_new(result, "since", json_time(inquiry->since));
	json_object_set_new(result, "until", json_time(readings->time));
	shared_release(readings);
	usage_free(usage);
	return result;
}
