/*
 * modules: what the plug in each port said when it was last read. It is published in
 * subnet->modules, and nothing in it changes afterwards. NULL is empty.
 */
#pragma once

#include "ib/fabric.h"
#include "ib/module.h"

struct module_reading {
	struct shared shared;
	uint64_t guid; /* the node's */
	uint8_t port;
	uint64_t time; /* since 1970 */
	struct module module;
	uint8_t upper_page[MODULE_PAGE_SIZE];
};

/* Hold and release it with shared_hold() and shared_release(). */
struct modules;

/* NULL if the port has not been read since its link last came up, or had nothing to say. */
const struct module_reading *modules_find(const struct modules *modules, uint64_t node_guid,
					  unsigned port);
/* The serial number in the port, or else at the far end of its cable. "" means unknown. */
const char *modules_serial(const struct modules *modules, const struct fabric *fabric,
			   port_id port);
/* These copy what is shared first. */
void modules_put(struct modules **modules, const struct module_reading *reading);
void modules_forget(struct modules **modules, uint64_t node_guid, unsigned port);
