/*
 * native: paths, groups and services in Omni-Path's own format.
 *
 * The SA keeps and judges these in InfiniBand's format, which is all that opa-fm speaks. So a
 * native request is translated as it comes in, and each record of its answer as it goes out.
 */
#pragma once

#include "sm/sa/request.h"

/* NULL for any other record. */
const struct sa_layout *native_layout(enum sa_record type);
/* Fills in the request's record and components, from a native record. Returns a status. */
uint16_t native_read(struct sa_request *request, const uint8_t *record);
/* What of that needs the snapshot. Returns a status. */
uint16_t native_resolve(struct sa_request *request);
/* `out` gets request->native->size bytes. */
void native_write(const struct sa_request *request, const uint8_t *record, uint8_t *out);
