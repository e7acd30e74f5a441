/* The parts of the Omni-Path dialect. */
#pragma once

#include "ib/attr_opa.h"
#include "sm/sweep/dialect/dialect.h"

/* A CN5000 adapter counts the packet's headers against the 2,048 bytes of a MAD. */
enum { OPA_BATCH_ROOM = OPA_DIRECTED_DATA_SIZE - 64 };

/* The Get(PortInfo) that starts a port's configuration. */
extern const struct operation_type opa_begin;

uint32_t opa_modifier(const struct model *model, const struct operation *operation);
void opa_pack(const struct smp_part *parts, unsigned count, struct smp_request *request,
	      uint8_t *data);
bool opa_unpack(struct smp_part *parts, unsigned count, const uint8_t *data, unsigned size);

/* Puts in the PortInfo fields that go by VL. */
void opa_want_vls(const struct writer *writer, port_id port, uint8_t *info);
void opa_configure_vls(struct writer *writer, port_id port);
