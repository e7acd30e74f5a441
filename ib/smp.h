/*
 * smp: where the parts of a subnet management packet lie, in each dialect.
 *
 * Offsets and fields count from the start of the payload, which follows the 24-byte MAD header.
 */
#pragma once

#include <stdbool.h>

#include "ib/types.h"
#include "ib/wire.h"

enum {
	SMP_HOPS_MAX = 63,
	SMP_M_KEY = FIELD(0, 0, 64),
	SMP_STATUS_BAD_VALUE = 0x1c,
};

/* A directed route: the ports to leave by are port[1] to port[hops]. */
struct smp_path {
	uint8_t hops;
	uint8_t port[SMP_HOPS_MAX + 1];
};

struct smp_format {
	uint8_t base_version, class_version;
	uint32_t directed_slid, directed_dlid; /* fields; all ones is the permissive LID */
	uint16_t initial_path, return_path, directed_data, routed_data;
	uint16_t directed_room, routed_room; /* the most data that fits */
	bool fixed_size; /* otherwise a packet is as long as its content, padded to 8 */
};

const struct smp_format *smp_format(enum dialect dialect);

/* Where the attribute starts, in an SMP of that management class. */
unsigned smp_data_offset(enum dialect dialect, uint8_t mgmt_class);
/* The length of a payload that carries `data_size` bytes. */
unsigned smp_payload_size(enum dialect dialect, uint8_t mgmt_class, unsigned data_size);
/* Starts the payload of a purely directed request, with `data_size` zero bytes of data. */
void smp_frame_directed(enum dialect dialect, uint8_t *payload, const struct smp_path *path,
			uint64_t m_key, unsigned data_size);
