/*
 * dialect: all that the sweep does differently on InfiniBand and on Omni-Path.
 *
 * The shared code decides what each device should hold, and when. Fields that both dialects have
 * are reached through ib/attr.h. A port is set up in this order, and each step is finished for the
 * whole fabric before the next: P_Keys, PortInfo, lanes, Armed, Active.
 */
#pragma once

#include "sm/pipeline/smp_request.h"
#include "sm/sweep/exchange.h"

/* One operation, as it goes on the wire. */
struct smp_part {
	uint16_t attribute, size;
	uint32_t modifier;
	const uint8_t *data; /* NULL in a Get, until unpack() points it into the reply */
};

enum { SMP_PARTS_MAX = 64, SMP_DATA_MAX = 2048 };

struct sweep_dialect {
	/* Defaults, as lifetime codes. */
	uint8_t switch_lifetime, hoq_lifetime, host_hoq_lifetime;

	/* A block of the multicast table holds this many masks, each for so many ports. */
	uint8_t mlids_per_block, ports_per_mask;
	lid_t first_mlid; /* on the wire */
	bool (*has_multicast_top)(const struct sweep *sweep, node_id node);

	/* The attribute modifier for a single port or block. */
	uint32_t (*modifier)(const struct sweep *sweep, const struct operation *operation);

	/*
	 * Operations of one method on one device share an SMP while their sizes, each padded to 8
	 * bytes and with `part_overhead` added, fit in `batch_room`; 0 if they never do. These two
	 * are called for two parts or more. pack() sets the request's attribute, modifier and data
	 * size, and writes the data. If unpack() finds anything amiss, each part is sent again by
	 * itself.
	 */
	uint16_t batch_room, part_overhead;
	void (*pack)(const struct smp_part *parts, unsigned count, struct smp_request *request,
		     uint8_t *data);
	bool (*unpack)(struct smp_part *parts, unsigned count, const uint8_t *data, unsigned size);

	/*
	 * These change a copy of what the device holds into what it should hold, after the shared
	 * fields have been put in. If the two then are equal no Set is sent, unless
	 * want_port_info() returns true. want_switch_info() is optional.
	 */
	bool (*want_port_info)(const struct sweep *sweep, port_id port, uint8_t *info);
	void (*want_switch_info)(const struct sweep *sweep, node_id node, uint8_t *info);
	/* Sets the fields that must not be echoed to "no change". Both states are 0 already. */
	void (*prepare_port_set)(uint8_t *info);

	/* The first step for a port that is being set up. Optional. */
	void (*begin_port)(struct sweep *sweep, port_id port);
	/* Lane maps, arbitration and buffers of a port that is being set up, by table_ensure(). */
	void (*configure_lanes)(struct sweep *sweep, port_id port);
	/* An Armed port for which this is false is read again first. Optional. */
	bool (*may_activate)(const uint8_t *info);
	/* Reads, by table_read(), what only the SA needs. Optional. */
	void (*take_inventory)(struct sweep *sweep, port_id port);
	/* Attributes that a port may lose with its link, beside its P_Keys. The list ends with 0.
	 */
	const uint16_t *port_tables;
	bool has_alias_guids;
	bool always_reregisters; /* hosts obey ClientReregister without announcing that they do */
};

extern const struct sweep_dialect infiniband_dialect, omnipath_dialect;
