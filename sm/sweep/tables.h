/* tables: a device's small tables, kept in `struct device` and written only where they differ. */
#pragma once

#include "sm/sweep/exchange.h"

/*
 * `place` gives the port, attribute, size, index and block. If nothing is filed there and the port
 * is Active, the table is read first, so that a takeover writes only differences; one filed under
 * DEVICE_ANY_PORT cannot be read. A failure keeps the port from being activated in this pass.
 */
void table_ensure(struct sweep *sweep, struct operation place, const void *data);
/* Files what the device holds, unless that is known. A failure has no consequence. */
void table_read(struct sweep *sweep, struct operation place);

/* The place of a table that is filed under its port's number. */
struct operation table_at(const struct sweep *sweep, port_id port, uint16_t attribute,
			  unsigned block, unsigned size);
