/* The parts of the Omni-Path dialect. */
#pragma once

#include "ib/attr_opa.h"
#include "sm/sweep/dialect/dialect.h"
#include "sm/sweep/smp/lane_maps.h"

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
/* For a port's own link. */
struct vl_query opa_vl_query(const struct model *model, port_id port);
/* Whether the neighbour has room for a packet on each of so many data VLs. */
bool opa_can_buffer(const struct model *model, port_id port, unsigned vls);

/* Classes have the first SCs, and lane 1 as many from the second on. */
enum { OPA_DATA_CHANNELS = 8, OPA_RAISED_CHANNELS = 16 };

extern const struct lane_dialect omnipath_lanes;

/* The SC on lane 0 of a packet that has this one. */
unsigned opa_class_of(unsigned sc);
