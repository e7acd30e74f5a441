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

struct interval {
	const struct port_reading *before, *after;
};

static double rise(struct interval interval, enum counter counter)
{
	return (double)reading_rise(interval.before, interval.after, counter);
}

static double integrity_score(struct interval interval, const struct port *port)
{
	unsigned quality = interval.after->link_quality;
	double score = LANE_WEIGHT * pa_lanes_down(port);

	for (size_t i = 0; i < G_N_ELEMENTS(integrity); i++)
		score += integrity[i].weight * rise(interval, integrity[i].counter);
	if (quality && quality < OPA_LINK_QUALITY_BEST)
		score += QUALITY_WEIGHT * ((1 << (OPA_LINK_QUALITY_BEST - quality)) - 1);
	return score;
}

static double share(double part, double whole)
{
	return whole > 0 ? MIN(part / whole, 1) * 1000 : 0;
}

struct pa_scores pa_score(const struct image *image, port_id id)
{
	const struct fabric *fabric = image->readings->fabric;
	double seconds = (double)image->readings->interval / SECONDS(1);
	double values[PA_SCORE_COUNT] = { 0 }, packets, flit_times;
	struct pa_scores scores = { 0 };
	struct interval interval;

	if (id == NO_PORT)
		return scores;
	interval = (struct interval){ readings_find(image->before, fabric, id),
				      &image->readings->ports[id] };
	packets = rise(interval, COUNTER_XMIT_PACKETS);
	flit_times = seconds * link_capacity(fabric->ports[id].rate) /
		     pma_dialect(DIALECT_OMNIPATH)->data_unit;
	values[PA_INTEGRITY] = integrity_score(interval, &fabric->ports[id]);
	values[PA_CONGESTION] = interval.after->congestion * 1000. * WAIT_WEIGHT +
				rise(interval, COUNTER_CONGESTION_DISCARDS) * DISCARD_WEIGHT;
	values[PA_BUBBLE] = share(rise(interval, COUNTER_XMIT_WASTED_BANDWIDTH) +
					  rise(interval, COUNTER_XMIT_WAIT_DATA),
				  flit_times);
	values[PA_SECURITY] = rise(interval, COUNTER_XMIT_CONSTRAINT_ERRORS) +
			      rise(interval, COUNTER_RCV_CONSTRAINT_ERRORS);
	values[PA_ROUTING] = rise(interval, COUNTER_RCV_SWITCH_RELAY_ERRORS);
	values[PA_UTILIZATION] = interval.after->load * 1000.;
	values[PA_DISCARDS] = share(rise(interval, COUNTER_XMIT_DISCARDS),
				    packets + rise(interval, COUNTER_XMIT_DISCARDS));
	values[PA_SENT_MBPS] = interval.after->xmit_rate / 1e6;
	values[PA_SENT_KPPS] = seconds > 0 ? packets / seconds / 1e3 : 0;
	for (enum pa_score score = 0; score < PA_SCORE_COUNT; score++)
		scores.of[score] = (uint32_t)MIN(values[score] + .5, UINT32_MAX);
	return scores;
}
