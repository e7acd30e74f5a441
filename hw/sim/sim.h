/*
 * sim: a strict model of a fabric's devices, in either dialect.
 *
 * Packets follow the cables and the tables that were really programmed, and devices refuse what
 * hardware refuses. Every device starts as after power-on: links in Init, no LID and no table.
 * Node and port indexes are those of the fabric that it was made from, whatever happens later.
 * Any thread may call anything. MADs get in and out through "hw/sim/endpoint.h".
 */
#pragma once

#include <stddef.h>

#include "ib/base/time.h"
#include "ib/fabric.h"
#include "ib/pma.h"
#include "ib/routes.h"
#include "ib/vports.h"

struct sim;

enum sim_clock {
	/* Stands still until sim_advance(). No thread is started. */
	SIM_CLOCK_VIRTUAL,
	/* CLOCK_MONOTONIC. A thread of the simulator's own runs the timers. */
	SIM_CLOCK_REAL,
};

enum { SIM_SMP_BUFFER = 8, SIM_SMP_BUFFER_MAX = 1 << 16 };

/* All zeros is a good choice for a test. */
struct sim_options {
	enum dialect dialect;
	enum sim_clock clock;
	uint32_t seed;
	/* Unanswered SMPs that a device holds before it drops more; 0 for SIM_SMP_BUFFER. */
	unsigned smp_buffer;
	/* Hosts join the broadcast group of their first P_Key once Active, as IPoIB does. */
	bool ipoib;
	/* Devices hold the fabric's LIDs already, as if another manager had left them. */
	bool keep_lids;
	/* Look for a credit loop after every table write. */
	bool watch;
};

/* Takes cables, GUIDs, names, rates and any capacity that is not 0 from `fabric`. */
struct sim *sim_new(const struct fabric *fabric, const struct sim_options *options);
/* Close every endpoint first. */
void sim_free(struct sim *sim);
enum dialect sim_dialect(const struct sim *sim);

uint64_t sim_now(struct sim *sim);
/* Moves a virtual clock, running each timer on the way. */
void sim_advance(struct sim *sim, uint64_t duration);
/* When the next timer is due, or NEVER. */
uint64_t sim_next_timer(struct sim *sim);

/* Faults. Those that return int give -EINVAL, and change nothing, if the port has no cable. */

int sim_cut(struct sim *sim, port_id port);
int sim_restore(struct sim *sim, port_id port);
/* The two plugs change places. One of the ports may be empty, which moves the other's cable. */
int sim_swap_cables(struct sim *sim, port_id a, port_id b);
/* The link retrains, to no more than this. A width or speed of 0 lifts that limit. */
int sim_degrade(struct sim *sim, port_id port, struct link_rate limit);
/* A new cable, with this serial number of up to 16 bytes, takes the place of the port's. */
int sim_change_cable(struct sim *sim, port_id port, const char *serial);
/* What the plug in a port measures, if it is optical; 0 for the usual. A faulty one cannot be read.
 */
void sim_set_module(struct sim *sim, port_id port, uint8_t celsius, uint16_t microwatts,
		    bool is_faulty);
/* A node that is off has lost all that it was told, and its links are down. */
void sim_power(struct sim *sim, node_id node, bool on);
/* Off and on again at once. */
void sim_reboot(struct sim *sim, node_id node);
/* A new device takes over the cables. -EINVAL for GUID 0, -EEXIST for one in use. */
int sim_replace(struct sim *sim, node_id node, uint64_t guid);
/* From now on it claims the GUIDs of `original`, as a badly flashed device does. */
void sim_duplicate_guid(struct sim *sim, node_id node, node_id original);
/* Its NodeInfo claims this GUID, while its links still tell the true one. 0 ends that. */
void sim_spoof_guid(struct sim *sim, node_id node, uint64_t guid);
/* Every device has it unless told otherwise. */
void sim_set_congestion_control(struct sim *sim, node_id node, bool has_it);
/* Its links stay up and it still forwards, but it answers and sends nothing. */
void sim_silence(struct sim *sim, node_id node, bool silent);
/* Sets the description, which may be any bytes, and raises trap 144. */
void sim_rename(struct sim *sim, node_id node, const char *description);
/* While a host's device is unplugged it is off, and its endpoints fail for good with -ENODEV. */
void sim_unplug(struct sim *sim, node_id node, bool unplugged);
/* Omni-Path: whether this host port may hold the full management P_Key. The link retrains. */
int sim_allow_management(struct sim *sim, port_id port, bool allowed);
/* The device raises a trap about this port, as 129 for link integrity. */
void sim_raise_trap(struct sim *sim, port_id port, uint16_t number);

/* What befalls each MAD, request or reply, that leaves its node. Chances are from 0 to 1. */
struct sim_noise {
	double loss, duplication;
	uint64_t delay;
	uint64_t jitter; /* a random further delay of up to this, which reorders */
};

/* For MADs to or from one node, or for all with NO_NODE. All zeros ends it. */
void sim_set_noise(struct sim *sim, node_id node, const struct sim_noise *noise);

/* How a device deals with SMPs from other nodes. */
struct sim_service {
	uint64_t time; /* for each, one after the other; a Set takes effect at its end */
	unsigned queue; /* how many it holds, counting the one in hand; 0 for `smp_buffer` */
};

/* For one node, or for every node with NO_NODE. It outlasts a reboot, and all zeros ends it. */
void sim_set_service(struct sim *sim, node_id node, struct sim_service service);

void sim_set_counter(struct sim *sim, port_id port, enum counter counter, uint64_t value);
/* From now on it grows by this much every second. */
void sim_set_counter_rate(struct sim *sim, port_id port, enum counter counter, uint64_t rate);
uint64_t sim_counter(struct sim *sim, port_id port, enum counter counter);

/*
 * Virtual ports, which every InfiniBand adapter can have. Their ids, from vport_id(), also serve in
 * sim_attach(), sim_port_facts(), the hosts' calls and data packets. A reboot removes them.
 */

enum { SIM_VPORT_CAP = 256 };

/* What is not known of real adapters. Without the quirk, the opposite holds. */
enum sim_quirk {
	QUIRK_SKIPS_ARMED, /* Armed is refused, and Active follows Init */
	QUIRK_TAKES_REPEATS, /* a Set of the state that it has succeeds */
	QUIRK_CHECKS_FIELDS, /* a Set must echo what is read-only, and give a LID by itself */
	QUIRK_FORGETS_ENABLE, /* when its link goes down */
	QUIRK_LMC_APPLIES, /* a virtual LID is the first of as many as the port has */
	QUIRK_HOST_KEEPS_RUNNING, /* index 0 follows the port, and needs no activating */
	QUIRK_SHARES_HOST_KEYS, /* index 0's P_Key table is the port's */
	QUIRK_KEEPS_OLD_SETTINGS, /* a new one has the keys and the LID of the last at its index */
	QUIRK_HIDES_WHILE_OFF, /* only VirtualizationInfo is served until it is enabled */
	QUIRK_INDEX_IS_LOW, /* the modifier has the index in its low half */
	QUIRK_GENERIC_TRAPS, /* their number is in the usual place */
	QUIRK_TRAPS_FROM_VPORT, /* they bear the virtual port's LID */
	QUIRK_TRAPS_ONCE, /* none comes while VPortStateChange is set */
	QUIRK_ZERO_CLEARS, /* that flag is written like any other field */
	QUIRK_LOSES_TRAPS,
	QUIRK_LACKS_ATTRIBUTES, /* in spite of its capability bit */
	QUIRK_NEW_REVISION,
	QUIRK_COUNT
};

/* For every adapter. */
void sim_set_quirk(struct sim *sim, enum sim_quirk quirk, bool on);
const char *sim_quirk_name(enum sim_quirk quirk);

/* At the lowest free index. The GUID may be 0, or taken. NO_PORT if the port has no room. */
port_id sim_vport_add(struct sim *sim, port_id port, uint64_t guid, bool own_lid);
/* The first with that GUID on the port, or NO_PORT. */
port_id sim_vport_find(struct sim *sim, port_id port, uint64_t guid);
bool sim_vport_exists(struct sim *sim, port_id vport);
/* These take one that exists. */
void sim_vport_remove(struct sim *sim, port_id vport);
/* It keeps its state, and raises trap 1144. A NULL description stays as it is. */
void sim_vport_change(struct sim *sim, port_id vport, uint64_t guid, const char *description);
/* One with no LID of its own uses that of another index. */
void sim_vport_share_lid(struct sim *sim, port_id vport, unsigned index);

/* Hosts. One asks the SA until it is answered, and again on ClientReregister or a new link. */

void sim_join(struct sim *sim, port_id port, const uint8_t mgid[16], uint16_t pkey);
void sim_leave(struct sim *sim, port_id port, const uint8_t mgid[16]);
/* The MLID that the SA gave it, or 0 while it is no member. */
lid_t sim_joined(struct sim *sim, port_id port, const uint8_t mgid[16]);

/* What devices hold. Reading has no effect on them, and needs no key and no route. */

enum { SIM_PKEYS_MAX = 256, SIM_ATTRIBUTE_MAX = 2016 };

/* An end port as sysfs shows it. */
struct sim_port_facts {
	bool unplugged, grh_required;
	enum node_type node_type;
	uint64_t node_guid, system_guid, port_guid, gid_prefix;
	uint32_t capabilities;
	lid_t lid, sm_lid;
	uint8_t number, lmc, sm_sl, state, physical_state;
	struct link_rate rate;
	unsigned pkey_count;
	uint16_t pkeys[SIM_PKEYS_MAX];
};

void sim_port_facts(struct sim *sim, port_id id, struct sim_port_facts *facts);
/*
 * What a Get that came in by `port` would give, into SIM_ATTRIBUTE_MAX bytes. Returns the length,
 * or -EINVAL if the device would refuse.
 */
int sim_read(struct sim *sim, port_id port, uint16_t attribute, uint32_t modifier, uint8_t *data);
/* A Set behind the manager's back, with no key and no route. 0, or -EINVAL for a refusal. */
int sim_write(struct sim *sim, port_id port, uint16_t attribute, uint32_t modifier,
	      const uint8_t *data, size_t size);
/* Nodes that are on, links that are up, LIDs and states. Release both with shared_release(). */
struct fabric *sim_fabric(struct sim *sim);
/* Each switch's static ports up to its LinearFDBTop. It leaves out the lanes. */
struct routes *sim_routes(struct sim *sim);

struct sim_packet {
	port_id from; /* an end port, or a virtual one */
	lid_t to; /* from MLID_FIRST, a group */
	uint16_t pkey; /* the sender's own entry for this partition is used */
	uint8_t sl;
	uint32_t bytes; /* of payload, checked against each link's MTU */
	uint64_t to_guid; /* in its GRH; 0 if it has none */
	/*
	 * Where switches choose, it takes one way at random, unless it keeps its order as UD does.
	 * With `every_way` it takes all the adaptive ways, or if ordered those and the static one,
	 * and counts as lost if any loses it.
	 */
	bool ordered, every_way;
};

struct sim_delivery {
	port_id *receivers; /* a port that got two copies is there twice; free with g_free() */
	unsigned count;
	const char *dropped; /* why the last lost copy was lost, or NULL */
	port_id dropped_at;
	uint32_t lanes; /* a bit for each VL that it travelled on */
};

/* Sends a data packet, and moves the counters on its way. A host need not have joined a group. */
struct sim_delivery sim_send_packet(struct sim *sim, const struct sim_packet *packet);

/* What managers did. */

enum sim_refusal {
	SIM_REFUSED_UNSUPPORTED, /* a version, method or attribute that the device lacks */
	SIM_REFUSED_MODIFIER, /* no such port or block: beyond a table's capacity */
	SIM_REFUSED_VALUE,
	SIM_REFUSED_STATE, /* out of order */
	SIM_REFUSED_SAME_STATE, /* which a resend after a lost reply causes too */
	SIM_REFUSED_NEIGHBOR, /* Omni-Path: activated before NeighborNormal */
	SIM_REFUSED_M_KEY,
	SIM_REFUSED_P_KEY,
	SIM_REFUSED_OVERFLOW, /* the device's SMP buffer was full */
	SIM_REFUSAL_COUNT
};

enum { SIM_ATTRIBUTES = 384, SIM_TEXT_SIZE = 256, SIM_REFUSALS_KEPT = 32 };

/* The ID's low byte, but Mellanox's attributes from 0xff00 to 0xff7f follow the others. */
static inline unsigned sim_attribute_slot(uint16_t attribute)
{
	return attribute >> 7 == 0xff00 >> 7 ? 256 + attribute % 256 : attribute % 256;
}

struct sim_stats {
	uint64_t smps; /* Gets and Sets that reached a device */
	/* By sim_attribute_slot(). An Aggregate counts once itself, and once for each segment. */
	uint64_t gets[SIM_ATTRIBUTES], sets[SIM_ATTRIBUTES];
	uint64_t pma_requests, traps, joins;
	uint64_t congestion_requests, congestion_sets; /* of either dialect */
	uint64_t lost, undeliverable; /* MADs that noise took, and that found no way */
	uint64_t refused, refused_for[SIM_REFUSAL_COUNT];
	char last_refusal[SIM_TEXT_SIZE]; /* names the device, the attribute and the rule */
	uint64_t watched_writes, credit_loops; /* writes checked, and those that left a loop */
	char first_loop[4 * SIM_TEXT_SIZE];
	/* Writes that left an entry with a bad group, or reordering where none is allowed. */
	uint64_t unsafe_choices;
	char first_unsafe[SIM_TEXT_SIZE];
};

void sim_stats(struct sim *sim, struct sim_stats *stats);
/* The latest refusals in words, oldest first. Returns how many it stored. */
size_t sim_refusals(struct sim *sim, char (*texts)[SIM_TEXT_SIZE], size_t room);
void sim_reset_stats(struct sim *sim);
const char *sim_refusal_name(enum sim_refusal refusal);

void sim_watch(struct sim *sim, bool on);
/*
 * The watch takes hosts to send on any SL, unless it is given those in use: a mask for each LID up
 * to `top`. It keeps a copy.
 */
void sim_watch_sls(struct sim *sim, const uint16_t *sls, lid_t top);
/* One check now, whether watching or not. `loop` names the ports on one. */
bool sim_has_credit_loop(struct sim *sim, struct error *loop);
