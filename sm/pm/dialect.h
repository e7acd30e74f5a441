/* dialect: how each kind of fabric is asked for its counters, and told to clear them. */
#pragma once

#include "ib/fabric.h"
#include "ib/pma.h"

enum { PMA_PARTS_MAX = 3, PMA_SOURCES_MAX = 2 };

/* An attribute that holds one port's counters. */
struct pma_source {
	uint16_t attribute, size;
	uint16_t request_size;
	uint32_t port; /* the field that names the port */
	uint32_t link_quality; /* a field, or 0 */
	uint32_t vl_mask; /* a field, or 0. The blocks of those VLs follow the attribute */
	uint32_t wait_needs; /* the capability without which its XmitWait is noise, or 0 */
	struct pma_part {
		const struct counter_layout *layout;
		uint16_t offset;
		uint32_t needs; /* any one of these capabilities; 0 for none */
	} parts[PMA_PARTS_MAX];
};

struct pma_dialect {
	uint8_t base_version, class_version;
	uint8_t data_offset; /* from the end of the common header */
	uint8_t data_unit; /* bytes in one count of data, and in the time of one of XmitWait */
	bool polls_port0;
	uint32_t routine_errors; /* a mask of counters that rise on a sound link too */
	uint32_t modifier; /* of a request about one port */
	uint32_t capabilities, capabilities2; /* fields of ClassPortInfo; 0 where none matters */
	/* Fields of a redirecting ClassPortInfo. */
	uint32_t redirect_lid, redirect_qp, redirect_qkey;
	/* The best first: a counter is taken from the first source that has it. */
	struct pma_source sources[PMA_SOURCES_MAX];
	uint16_t clear_attribute;
	/* `select` is of struct counter_field. Returns the size of the request. */
	unsigned (*write_clear)(uint8_t *data, unsigned port, uint32_t select);
};

const struct pma_dialect *pma_dialect(enum dialect dialect);

/* The capabilities in a ClassPortInfo, in the terms of `needs`. */
uint32_t pma_capabilities(const struct pma_dialect *dialect, const uint8_t *class_port_info);
/* For each source, a mask of the counters to take from it. */
void pma_choose_sources(const struct pma_dialect *dialect, uint32_t capabilities,
			uint32_t taken[PMA_SOURCES_MAX]);
/* The bytes of data that a link carries each second. */
double link_capacity(struct link_rate rate);
/* What XmitWait counts in a second of waiting. */
double link_ticks(enum dialect dialect, struct link_rate rate);
/* The best width and speed of any cable, and at least 4x. */
struct link_rate link_best_rate(const struct fabric *fabric);
/* The best that both ends of a port's cable support. */
struct link_rate link_supported_rate(const struct fabric *fabric, port_id port);
/*
 * What it should run at: that, but no more than `best`. A site that runs all its links below their
 * devices means to.
 */
struct link_rate link_due_rate(const struct fabric *fabric, port_id port, struct link_rate best);
