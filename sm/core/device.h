/*
 * device: one node's attributes, in wire format, as the node last reported or acknowledged them.
 *
 * An attribute is filed under its ID, a port and a block; either is 0 where it has no meaning.
 *   NodeInfo                  port: each end port through which it was read (0 on a switch)
 *   NodeDescription, SwitchInfo
 *   PortInfo, SL-SC, SC-SL, SC-VL, buffer control     port
 *   P_Key table, GUIDInfo     port, block
 *   VL arbitration            port, block (InfiniBand: 1 to 4; Omni-Path: the section)
 *   SL2VL, SC-SC              port: the output, block: the input; see device_get_map()
 *   multicast table           port: the position, block
 * Unicast tables are in `struct routes`. What is not filed is unknown. A NULL device is empty.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { DEVICE_ANY_PORT = 0xff };

struct device;

struct device_entry {
	uint16_t attribute, size;
	uint8_t port;
	uint16_t block;
	const uint8_t *data;
};

const uint8_t *device_get(const struct device *device, uint16_t attribute, unsigned port,
			  unsigned block);
/* A map between two ports: their own, or else the one filed for DEVICE_ANY_PORT. */
const uint8_t *device_get_map(const struct device *device, uint16_t attribute, unsigned out,
			      unsigned in);
/*
 * Walks one attribute's entries in order of port and block:
 *   for (unsigned at = 0; device_next(device, attribute, &at, &entry);)
 */
bool device_next(const struct device *device, uint16_t attribute, unsigned *at,
		 struct device_entry *entry);

/* These copy the device first if it is shared. Release one with shared_release(). */
void device_put(struct device **place, uint16_t attribute, unsigned port, unsigned block,
		const void *data, size_t size);
void device_forget(struct device **place, uint16_t attribute, unsigned port, unsigned block);
/* Every block of that attribute on one port, or on all with DEVICE_ANY_PORT. */
void device_forget_all(struct device **place, uint16_t attribute, unsigned port);
