#include "sm/pm/dialect.h"

#include <glib.h>
#include <infiniband/umad_types.h>
#include <mai.h>

#include "ib/attr_opa.h"
#include "ib/pma_ib.h"
#include "ib/pma_opa.h"

enum {
	USUAL_WIDTH = 4,
	CAPABILITIES2_SHIFT = 16,
	IB_DATA_SIZE = IB_MAX_MAD_DATA - IB_PMA_DATA_OFFSET,
	IB_EXTENDED = IB_PMA_CAP_EXTENDED | IB_PMA_CAP_EXTENDED_BASIC,
	IB_EXTENDED_ERRORS = IB_PMA_CAP2_EXTENDED_ERRORS << CAPABILITIES2_SHIFT,
};

static unsigned write_ib_clear(uint8_t *data, unsigned port, uint32_t select)
{
	field_put(data, IB_PMA_PORT, port);
	field_put(data, IB_PMA_SELECT, select);
	field_put(data, IB_PMA_SELECT2, select >> field_bits(IB_PMA_SELECT));
	return IB_DATA_SIZE;
}

static unsigned write_opa_clear(uint8_t *data, unsigned port, uint32_t select)
{
	field_put(data, OPA_PMA_PORT_BIT(port), 1);
	field_put(data, OPA_PMA_SELECT, select);
	return OPA_PMA_REQUEST_SIZE;
}

static const struct pma_dialect dialects[DIALECT_COUNT] = {
	[DIALECT_INFINIBAND] = {
		.base_version = UMAD_BASE_VERSION,
		.class_version = IB_PMA_VERSION,
		.data_offset = IB_PMA_DATA_OFFSET - MAD_BASEHDR_SIZE,
		.data_unit = 4,
		.capabilities = FIELD(2, 0, 16),
		.capabilities2 = FIELD(4, 11, 16),
		.redirect_lid = FIELD(28, 0, 16),
		.redirect_qp = FIELD(33, 0, 24),
		.redirect_qkey = FIELD(36, 0, 32),
		.sources = { {
			.attribute = IB_PMA_PORT_COUNTERS_EXTENDED,
			.size = IB_DATA_SIZE,
			.request_size = IB_DATA_SIZE,
			.port = IB_PMA_PORT,
			.parts = { { &ib_extended_traffic, 0, IB_EXTENDED },
				   { &ib_extended_casts, 0, IB_PMA_CAP_EXTENDED },
				   { &ib_extended_errors, 0, IB_EXTENDED_ERRORS } },
		}, {
			.attribute = IB_PMA_PORT_COUNTERS,
			.size = IB_DATA_SIZE,
			.request_size = IB_DATA_SIZE,
			.port = IB_PMA_PORT,
			.wait_needs = IB_PMA_CAP_XMIT_WAIT,
			.parts = { { &ib_port_counters, 0, 0 } },
		} },
		.clear_attribute = IB_PMA_PORT_COUNTERS,
		.write_clear = write_ib_clear,
	},
	[DIALECT_OMNIPATH] = {
		.base_version = OPA_VERSION,
		.class_version = OPA_VERSION,
		.data_offset = OPA_PMA_DATA_OFFSET - MAD_BASEHDR_SIZE,
		.data_unit = 8,
		.polls_port0 = true,
		.routine_errors = 1U << COUNTER_LOCAL_LINK_INTEGRITY_ERRORS, /* retries */
		.modifier = 1 << 24,
		.sources = { {
			.attribute = OPA_PMA_PORT_STATUS,
			.size = OPA_STATUS_SIZE,
			.request_size = OPA_STATUS_TRAFFIC_OFFSET,
			.port = OPA_STATUS_PORT,
			.vl_mask = OPA_STATUS_VL_MASK,
			.link_quality = OPA_STATUS_LINK_QUALITY,
			.parts = { { &opa_traffic_counters, OPA_STATUS_TRAFFIC_OFFSET, 0 },
				   { &opa_error_counters, OPA_STATUS_ERRORS_OFFSET, 0 } },
		} },
		.clear_attribute = OPA_PMA_CLEAR_PORT_STATUS,
		.write_clear = write_opa_clear,
	},
};

const struct pma_dialect *pma_dialect(enum dialect dialect)
{
	return &dialects[dialect];
}

uint32_t pma_capabilities(const struct pma_dialect *dialect, const uint8_t *class_port_info)
{
	if (!dialect->capabilities)
		return 0;
	return field_get(class_port_info, dialect->capabilities) |
	       field_get(class_port_info, dialect->capabilities2) << CAPABILITIES2_SHIFT;
}

static uint32_t counters_in(const struct pma_source *source, uint32_t capabilities)
{
	uint32_t counters = 0;

	for (unsigned i = 0; i < PMA_PARTS_MAX && source->parts[i].layout; i++) {
		const struct pma_part *part = &source->parts[i];

		if (part->needs && !(part->needs & capabilities))
			continue;
		for (unsigned f = 0; f < part->layout->count; f++)
			counters |= 1U << part->layout->fields[f].counter;
	}
	if (source->wait_needs & ~capabilities)
		counters &= ~(1U << COUNTER_XMIT_WAIT);
	return counters;
}

void pma_choose_sources(const struct pma_dialect *dialect, uint32_t capabilities,
			uint32_t taken[PMA_SOURCES_MAX])
{
	uint32_t covered = 0;

	for (unsigned i = 0; i < PMA_SOURCES_MAX; i++) {
		taken[i] = counters_in(&dialect->sources[i], capabilities) & ~covered;
		covered |= taken[i];
	}
}

double link_capacity(struct link_rate rate)
{
	/* Up to QDR the nominal rate includes the 8b/10b code. */
	return rate_mbps(rate) * 1e6 / (rate.speed <= SPEED_QDR ? 10 : 8);
}

double link_ticks(enum dialect dialect, struct link_rate rate)
{
	return link_capacity(rate) / dialects[dialect].data_unit;
}

struct link_rate link_best_rate(const struct fabric *fabric)
{
	struct link_rate best = { .width = USUAL_WIDTH };

	for (const struct port *port = fabric->ports; port < fabric->ports + fabric->port_count;
	     port++)
		if (port->peer != NO_PORT)
			best = (struct link_rate){ MAX(best.width, port->rate.width),
						   MAX(best.speed, port->rate.speed) };
	return best;
}

static struct link_rate lower_of(struct link_rate a, struct link_rate b)
{
	return (struct link_rate){ MIN(a.width, b.width), MIN(a.speed, b.speed) };
}

struct link_rate link_supported_rate(const struct fabric *fabric, port_id port)
{
	return lower_of(fabric->ports[port].rate_cap,
			fabric->ports[fabric->ports[port].peer].rate_cap);
}

struct link_rate link_due_rate(const struct fabric *fabric, port_id port, struct link_rate best)
{
	return lower_of(link_supported_rate(fabric, port), best);
}
