/* The parts of the sweep's Omni-Path dialect. "sm/sweep/dialect.h" says what each call is for. */
#pragma once

#include "sm/sweep/state.h"

/* dialect.c: the Get(PortInfo) that starts a port's configuration. */
extern const struct operation_type opa_begin;

/* requests.c */
uint32_t opa_modifier(const struct sweep *sweep, const struct operation *operation);
void opa_pack(const struct smp_part *parts, unsigned count, struct smp_request *request,
	      uint8_t *data);
bool opa_unpack(struct smp_part *parts, unsigned count, const uint8_t *data, unsigned size);

/* lanes.c */
/* Puts in the PortInfo fields that go by VL. */
void opa_want_lanes(const struct sweep *sweep, port_id port, uint8_t *info);
void opa_configure_lanes(struct sweep *sweep, port_id port);
