#include "sm/pm/scrape.h"

#include <inttypes.h>

#include "ib/names.h"
#include "sm/core/readings.h"
#include "sm/pm/dialect.h"

struct scrape {
	const struct readings *readings;
	char **labels; /* by port, made when first needed */
	GStringChunk *label_texts;
	GString *scratch;
	unsigned family; /* the counters, then the gauges */
	port_id port;
};

/* A counter with no help is left out: unicast packets are the difference of two others. */
static const struct {
	const char *help, *bytes_name;
} counters[COUNTER_COUNT] = {
	[COUNTER_XMIT_DATA] = { "Bytes sent.", "xmit_bytes" },
	[COUNTER_RCV_DATA] = { "Bytes received.", "rcv_bytes" },
	[COUNTER_XMIT_PACKETS] = { "Packets sent.", NULL },
	[COUNTER_RCV_PACKETS] = { "Packets received.", NULL },
	[COUNTER_MULTICAST_XMIT_PACKETS] = { "Multicast packets sent.", NULL },
	[COUNTER_MULTICAST_RCV_PACKETS] = { "Multicast packets received.", NULL },
	[COUNTER_XMIT_WAIT] = { "Ticks in which it had data but could not send.", NULL },
	[COUNTER_RCV_CONSTRAINT_ERRORS] = { "Packets refused on entry for their P_Key.", NULL },
	[COUNTER_RCV_SWITCH_RELAY_ERRORS] = { "Packets received that had no route.", NULL },
	[COUNTER_XMIT_DISCARDS] = { "Packets dropped as the port was down or congested.", NULL },
	[COUNTER_XMIT_CONSTRAINT_ERRORS] = { "Packets refused on exit for their P_Key.", NULL },
	[COUNTER_RCV_REMOTE_PHYSICAL_ERRORS] = { "Packets received already marked bad.", NULL },
	[COUNTER_LOCAL_LINK_INTEGRITY_ERRORS] = { "Bursts of physical errors, or retries.", NULL },
	[COUNTER_RCV_ERRORS] = { "Packets received with an error.", NULL },
	[COUNTER_EXCESSIVE_BUFFER_OVERRUNS] = { "Overruns of the receive buffer.", NULL },
	[COUNTER_LINK_ERROR_RECOVERIES] = { "Times that the link retrained and stayed up.", NULL },
	[COUNTER_LINK_DOWNED] = { "Times that the link went down.", NULL },
	[COUNTER_SYMBOL_ERRORS] = { "Minor errors on a physical lane.", NULL },
	[COUNTER_VL15_DROPPED] = { "Management packets dropped for want of a buffer.", NULL },
	[COUNTER_CONGESTION_DISCARDS] = { "Packets that a switch dropped for congestion.", NULL },
	[COUNTER_RCV_FECN] = { "Packets received with a forward congestion mark.", NULL },
	[COUNTER_RCV_BECN] = { "Packets received with a backward congestion mark.", NULL },
	[COUNTER_XMIT_TIME_CONGESTED] = { "Flit times spent congested.", NULL },
	[COUNTER_XMIT_WASTED_BANDWIDTH] = { "Flit times in which a packet was stalled.", NULL },
	[COUNTER_XMIT_WAIT_DATA] = { "Flit times spent waiting for the rest of a packet.", NULL },
	[COUNTER_RCV_BUBBLE] = { "Idle flits received inside a packet.", NULL },
	[COUNTER_MARK_FECN] = { "Packets given a forward congestion mark.", NULL },
	[COUNTER_FM_CONFIG_ERRORS] = { "Packets that showed the two ends to disagree.", NULL },
	[COUNTER_UNCORRECTABLE_ERRORS] = { "Uncorrectable errors inside the device.", NULL },
};

static void add_port_labels(GString *labels, const struct fabric *fabric, port_id port,
			    const char *prefix)
{
	g_string_append_printf(labels, "%s%sguid=\"0x%016" PRIx64 "\",%sport=\"%u\"",
			       labels->len ? "," : "", prefix, node_of(fabric, port)->guid, prefix,
			       fabric->ports[port].number);
	metrics_add_label(labels, *prefix ? "peer_name" : "name",
			  node_bare_name(fabric, fabric->ports[port].node).text);
}

static const char *labels_of(struct scrape *scrape, port_id port)
{
	if (!scrape->labels[port]) {
		add_port_labels(g_string_truncate(scrape->scratch, 0), scrape->readings->fabric,
				port, "");
		scrape->labels[port] =
			g_string_chunk_insert(scrape->label_texts, scrape->scratch->str);
	}
	return scrape->labels[port];
}

/* Valid until the next labels are asked for. */
static GString *cable_labels(struct scrape *scrape, port_id port)
{
	const struct fabric *fabric = scrape->readings->fabric;

	g_string_assign(scrape->scratch, labels_of(scrape, port));
	if (fabric->ports[port].peer != NO_PORT)
		add_port_labels(scrape->scratch, fabric, fabric->ports[port].peer, "peer_");
	return scrape->scratch;
}

static void write_link(struct scrape *scrape, struct metrics *metrics, port_id id)
{
	const struct port *port = &scrape->readings->fabric->ports[id];

	if (port->peer == NO_PORT)
		return;
	metrics_add_label(cable_labels(scrape, id), "rate", rate_name(port->rate).text);
	metrics_labelled_count(metrics, scrape->scratch->str, 1);
}

static void write_capacity(struct scrape *scrape, struct metrics *metrics, port_id id)
{
	const struct port *port = &scrape->readings->fabric->ports[id];

	if (port->peer != NO_PORT)
		metrics_labelled_real(metrics, labels_of(scrape, id), link_capacity(port->rate));
}

static void write_congestion(struct scrape *scrape, struct metrics *metrics, port_id port)
{
	const struct port_reading *reading = &scrape->readings->ports[port];

	if (reading->counters & 1U << COUNTER_XMIT_WAIT)
		metrics_labelled_real(metrics, labels_of(scrape, port),
				      (unsigned)(reading->congestion * 1e4 + .5) / 1e4);
}

static void write_quality(struct scrape *scrape, struct metrics *metrics, port_id port)
{
	unsigned quality = scrape->readings->ports[port].link_quality;

	if (quality)
		metrics_labelled_count(metrics, labels_of(scrape, port), quality);
}

static void write_findings(struct scrape *scrape, struct metrics *metrics, port_id port)
{
	const struct port_reading *reading = &scrape->readings->ports[port];

	for (unsigned left = reading->findings; left; left &= left - 1) {
		enum finding finding = __builtin_ctz(left);

		metrics_add_label(cable_labels(scrape, port), "finding", finding_name(finding));
		metrics_labelled_count(metrics, scrape->scratch->str,
				       !(reading->acknowledged >> finding & 1));
	}
}

static const struct gauge {
	const char *name, *help;
	void (*write)(struct scrape *scrape, struct metrics *metrics, port_id port);
} gauges[] = {
	{ "maism_port_link_info", "The far end of the port's cable, and its rate.", write_link },
	{ "maism_port_capacity_bytes_per_second", "The data that its link can carry each way.",
	  write_capacity },
	{ "maism_port_congestion_ratio",
	  "The share of the last poll interval spent waiting to send.", write_congestion },
	{ "maism_port_link_quality", "Omni-Path's link quality, from 1 to 5, the best.",
	  write_quality },
	{ "maism_port_finding", "A health finding: 1 if it is open, 0 if it is acknowledged.",
	  write_findings },
};

enum { FAMILY_COUNT = COUNTER_COUNT + G_N_ELEMENTS(gauges) };

static void write_counter(struct scrape *scrape, struct metrics *metrics, port_id port)
{
	const struct port_reading *reading = &scrape->readings->ports[port];
	uint64_t total = reading->totals[scrape->family];

	if (!(reading->counters >> scrape->family & 1))
		return;
	if (counters[scrape->family].bytes_name &&
	    __builtin_mul_overflow(total, pma_dialect(scrape->readings->fabric->dialect)->data_unit,
				   &total))
		total = UINT64_MAX;
	metrics_labelled_count(metrics, labels_of(scrape, port), total);
}

/* Goes on from the present port. True if it reached the family's end. */
static bool write_family(struct scrape *scrape, GString *text, size_t size)
{
	const struct readings *readings = scrape->readings;
	struct metrics metrics = { .text = text };
	g_autofree char *name = NULL;
	struct gauge family;

	if (scrape->family < COUNTER_COUNT) {
		name = g_strdup_printf("maism_port_%s_total", counters[scrape->family].bytes_name ?:
								      counter_name(scrape->family));
		family = (struct gauge){ name, counters[scrape->family].help, write_counter };
	} else {
		family = gauges[scrape->family - COUNTER_COUNT];
	}
	if (!family.help)
		return true;
	metrics.family = family.name;
	if (!scrape->port)
		metrics_family(&metrics, name ? METRIC_COUNTER : METRIC_GAUGE, family.name,
			       family.help);
	while (scrape->port < readings->fabric->port_count) {
		if (readings->ports[scrape->port].polled)
			family.write(scrape, &metrics, scrape->port);
		scrape->port++;
		if (text->len >= size)
			return false;
	}
	return true;
}

struct scrape *scrape_new(struct subnet *subnet)
{
	struct scrape *scrape = g_new0(struct scrape, 1);

	scrape->readings = slot_hold(&subnet->counters);
	if (scrape->readings)
		scrape->labels = g_new0(char *, scrape->readings->fabric->port_count);
	scrape->label_texts = g_string_chunk_new(1 << 16);
	scrape->scratch = g_string_new(NULL);
	return scrape;
}

void scrape_free(struct scrape *scrape)
{
	if (!scrape)
		return;
	shared_release(scrape->readings);
	g_free(scrape->labels);
	g_string_chunk_free(scrape->label_texts);
	g_string_free(scrape->scratch, TRUE);
	g_free(scrape);
}

bool scrape_write(struct scrape *scrape, GString *text, size_t size)
{
	for (; scrape->readings && scrape->family < FAMILY_COUNT; scrape->family++) {
		if (!write_family(scrape, text, size))
			return true;
		scrape->port = 0;
	}
	return false;
}

uint64_t scrape_place(const struct scrape *scrape)
{
	return (uint64_t)scrape->family << 32 | scrape->port;
}

void scrape_seek(struct scrape *scrape, uint64_t place)
{
	scrape->family = place >> 32;
	scrape->port = (uint32_t)place;
}
