/* The figures by which the PA's clients compare ports. */
#include "ib/pma_opa.h"
#include "sm/pm/dialect.h"
#include "sm/pm/pa/query.h"

enum { QUALITY_WEIGHT = 40, LANE_WEIGHT = 100, WAIT_WEIGHT = 1, DISCARD_WEIGHT = 100 };

/* In the order of the wire, where the weights of link quality and of lost lanes follow. */
static const struct {
	enum counter counter;
	uint8_t weight;
} integrity[] = {
	{ COUNTER_LOCAL_LINK_INTEGRITY_ERRORS, 0 }, /* retries are normal on this link layer */
	{ COUNTER_RCV_ERRORS, 100 },
	{ COUNTER_EXCESSIVE_BUFFER_OVERRUNS, 100 },
	{ COUNTER_LINK_ERROR_RECOVERIES, 0 },
	{ COUNTER_LINK_DOWNED, 25 },
	{ COUNTER_UNCORRECTABLE_ERRORS, 100 },
	{ COUNTER_FM_CONFIG_ERRORS, 100 },
};

uint32_t pa_threshold(enum pa_score category)
{
	return category == PA_SECURITY ? 10 : 100;
}

void pa_write_scoring(uint8_t *config)
{
	unsigned count = G_N_ELEMENTS(integrity);

	for (unsigned i = 0; i < count; i++)
		field_put(config, field_at(PA_CONFIG_INTEGRITY_WEIGHTS, i), integrity[i].weight);
	field_put(config, field_at(PA_CONFIG_INTEGRITY_WEIGHTS, count), QUALITY_WEIGHT);
	field_put(config, field_at(PA_CONFIG_INTEGRITY_WEIGHTS, count + 1), LANE_WEIGHT);
	field_put(config, PA_CONFIG_CONGESTION_WEIGHTS, WAIT_WEIGHT);
	field_put(config, field_at(PA_CONFIG_CONGESTION_WEIGHTS, 1), DISCARD_WEIGHT);
	for (enum pa_score category = 0; category < PA_CATEGORY_COUNT; category++)
		field_put(config, field_at(PA_CONFIG_THRESHOLDS, category), pa_threshold(category));
}

unsigned pa_lanes_down(const struct port *port)
{
	return port->peer != NO_PORT && port->rate.width < port->rate_cap.width ?
		       port->rate_cap.width - port->rate.width :
		       0;
}

static double integrity_score(const double *rises, unsigned quality, const struct port *port)
{
	double score = LANE_WEIGHT * pa_lanes_down(port);

	for (size_t i = 0; i < G_N_ELEMENTS(integrity); i++)
		score += integrity[i].weight * rises[integrity[i].counter];
	if (quality && quality < OPA_LINK_QUALITY_BEST)
		score += QUALITY_WEIGHT * ((1 << (OPA_LINK_QUALITY_BEST - quality)) - 1);
	return score;
}

static double share(double part, double whole)
{
	return whole > 0 ? MIN(part / whole, 1) * 1000 : 0;
}

struct pa_scores pa_score(const struct pa_query *query, port_id id, bool of_lanes)
{
	const struct port *port = &query->fabric->ports[id];
	struct port_reading reading = query->image->readings->ports[id];
	double seconds = (double)query->image->readings->interval / SECONDS(1);
	double values[PA_SCORE_COUNT] = { 0 }, rises[COUNTER_COUNT];
	unsigned lanes = of_lanes ? pa_lanes(query, id) : 0;
	uint64_t counts[COUNTER_COUNT];
	struct pa_scores scores;

	pa_rises(query, id, lanes, counts);
	for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
		rises[counter] = (double)counts[counter];
	if (lanes && seconds > 0) {
		double scale = pma_dialect(DIALECT_OMNIPATH)->data_unit / seconds;

		reading_set_rates(&reading, rises[COUNTER_XMIT_DATA] * scale, 0,
				  rises[COUNTER_XMIT_WAIT] * scale, link_capacity(port->rate));
	}
	values[PA_INTEGRITY] = integrity_score(rises, reading.link_quality, port);
	values[PA_CONGESTION] = reading.congestion * 1000. * WAIT_WEIGHT +
				rises[COUNTER_CONGESTION_DISCARDS] * DISCARD_WEIGHT;
	values[PA_BUBBLE] =
		share(rises[COUNTER_XMIT_WASTED_BANDWIDTH] + rises[COUNTER_XMIT_WAIT_DATA],
		      seconds * link_ticks(DIALECT_OMNIPATH, port->rate));
	values[PA_SECURITY] =
		rises[COUNTER_XMIT_CONSTRAINT_ERRORS] + rises[COUNTER_RCV_CONSTRAINT_ERRORS];
	values[PA_ROUTING] = rises[COUNTER_RCV_SWITCH_RELAY_ERRORS];
	values[PA_UTILIZATION] = reading.load * 1000.;
	values[PA_DISCARDS] = share(rises[COUNTER_XMIT_DISCARDS],
				    rises[COUNTER_XMIT_PACKETS] + rises[COUNTER_XMIT_DISCARDS]);
	values[PA_SENT_MBPS] = reading.xmit_rate / 1e6;
	values[PA_SENT_KPPS] = seconds > 0 ? rises[COUNTER_XMIT_PACKETS] / seconds / 1e3 : 0;
	for (enum pa_score score = 0; score < PA_SCORE_COUNT; score++)
		scores.of[score] = (uint32_t)MIN(values[score] + .5, UINT32_MAX);
	return scores;
}
