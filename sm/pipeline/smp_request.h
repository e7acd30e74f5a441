/* smp_request: SMPs as MAI sees them. */
#pragma once

#include <mai.h>

#include "ib/smp.h"

struct smp_request {
	const struct smp_path *path;
	uint64_t m_key;
	uint32_t modifier;
	uint16_t attribute;
	uint16_t data_size; /* 0 in most Gets */
	uint8_t method;
};

/* Fills in all but the TID, and returns the zeroed place for the data. */
uint8_t *smp_request_build(enum dialect dialect, const struct smp_request *request, Mai_t *mad);
/* A LID-routed SMP with all but its TID. Returns the zeroed place for `size` bytes of data. */
uint8_t *routed_smp_build(enum dialect dialect, const Mad_t *header, lid_t lid, uint64_t m_key,
			  unsigned size, Mai_t *mad);
/* The attribute in an SMP of either class, or NULL if it holds fewer than `size` bytes. */
const uint8_t *smp_data(enum dialect dialect, const Mai_t *mad, unsigned size);
/* Without a directed SMP's direction bit. */
uint16_t smp_status(const Mai_t *mad);
