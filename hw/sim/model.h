/*
 * model: the simulator's state, shared by the files that implement "hw/sim/sim.h".
 *
 * Everything declared here runs with the lock held. `fabric` is the live truth: a port's `peer` is
 * set only while its link is up. Whatever one event sets off, such as a trap or a join, waits on a
 * timer until the call that caused it ends, so no handler is ever entered twice.
 */
#pragma once

#include <glib.h>
#include <pthread.h>

#include "hw/sim/endpoint.h"
#include "ib/attr.h"
#include "ib/mad.h"
#include "ib/smp.h"

struct sim_timer {
	uint64_t due, order;
	void (*fire)(struct sim *sim, struct sim_timer *timer);
	GSequenceIter *slot; /* NULL while it is stopped */
};

/* A port's tables. Each is made when it is first used, with what it holds at power-on. */
enum sim_table {
	TABLE_PKEYS,
	TABLE_GUIDS,
	TABLE_ARBITRATION,
	TABLE_CHANNELS, /* SL-VL or SC-SC: on the output port, a map for each input */
	TABLE_SL_TO_SC,
	TABLE_SC_TO_SL,
	TABLE_SC_TO_VLT,
	TABLE_SC_TO_VLNT,
	TABLE_SC_TO_VLR,
	TABLE_BUFFERS,
	TABLE_CONGESTION, /* ask sim_congestion_of() */
	TABLE_VENDOR_PORT, /* ExtendedPortInfo */
	TABLE_COUNT
};

enum { SIM_VPORT_PKEYS = 128 };

struct sim_vport {
	bool exists, own_lid;
	uint8_t state;
	uint16_t lid, lid_index;
	uint64_t guid;
	char description[DESCRIPTION_SIZE];
	uint8_t pkeys[2 * SIM_PKEYS_MAX]; /* index 0 has as many as its port */
};

struct sim_virtualization {
	bool enabled, changed;
	unsigned count; /* of those that have ever existed, and index 0 */
	struct sim_vport *vports;
};

/* The plug that is in a port. A reading of 0 stands for the usual one. */
struct sim_module {
	char serial[17];
	bool is_faulty;
	uint8_t celsius;
	uint16_t microwatts; /* received */
};

struct sim_port {
	struct sim_virtualization *virtualization; /* made when it is first used */
	uint8_t *info; /* PortInfo, but for what the dialect fills in on each Get */
	uint8_t *tables[TABLE_COUNT];
	struct sim_counters *counters;
	GSList *endpoints, *traps, *memberships;
	struct sim_endpoint *issm;
	port_id cable; /* where it leads, whether or not the link is up */
	struct sim_module module;
	struct link_rate limit; /* what the cable allows; 0 for no limit */
	uint16_t widths, speeds; /* enabled: a bit for each lane count, and each enum link_speed */
	bool cut, disabled, management_denied, enforce_inbound, enforce_outbound;
	uint64_t lease_end; /* of the M_Key; 0 while the lease is not running */
	uint64_t neighbor_normal_at; /* Omni-Path; NEVER until the far end is armed */
};

/* The SMPs that a slow device has taken in, the one that it works on first. */
struct sim_backlog {
	struct sim_timer timer;
	GQueue packets;
	struct sim_service service;
};

struct sim_node {
	char description[DESCRIPTION_SIZE];
	uint8_t *switch_info;
	uint8_t *lft;
	uint8_t *mft; /* for each MLID, mft_width() bytes: port n is bit n % 8 of byte n / 8 */
	uint32_t lft_size, mft_size; /* entries held; the rest are empty */
	lid_t lft_top, mft_top;
	struct sim_adaptive *adaptive;
	struct sim_noise *noise;
	/* SMPs in its buffer: those that came in one burst, and those whose reply is delayed. */
	uint64_t burst;
	unsigned burst_smps, slow_smps;
	struct sim_backlog backlog;
	uint64_t claimed_guid; /* in NodeInfo, or 0 for its own */
	bool silent, unplugged, lacks_congestion_control;
};

struct mad_packet;

/* Stands between some host ports and a real kernel, which then plays the endpoints' part. */
struct sim_driver {
	/* False if the MAD has reached a port that is not the driver's. */
	bool (*take)(struct sim_driver *driver, const struct mad_packet *packet);
	void (*rejoin)(struct sim_driver *driver, port_id port);
};

struct sim {
	pthread_mutex_t lock;
	pthread_cond_t timers_changed;
	pthread_t thread;
	bool stopping;
	struct sim_options options;
	const struct sim_dialect *dialect;
	const struct attr_layout *layout;
	const struct smp_format *format;
	struct sim_driver *driver; /* or NULL */
	const struct twin *twin; /* that it started from, or NULL */
	struct fabric *fabric;
	struct sim_node *nodes;
	struct sim_port *ports;
	uint8_t *port_infos;
	uint64_t now, thread_wakes_at;
	uint64_t burst; /* changes with every call and every timer */
	GSequence *timers;
	uint64_t timer_order;
	uint32_t last_tid, last_endpoint;
	uint32_t quirks; /* a bit for each */
	GRand *random;
	struct sim_noise *noise;
	struct search *search; /* the watch's, from one table write to the next */
	uint16_t *watched_sls;
	lid_t watched_top;
	struct sim_stats stats;
	char refusals[SIM_REFUSALS_KEPT][SIM_TEXT_SIZE]; /* a ring, by stats.refused */
};

enum { PACKET_MAX = 2048, IB_PACKET_SIZE = 256, MANAGEMENT_VL = 15 };

/* A MAD on its way. Devices turn a request into its reply in place. */
struct mad_packet {
	uint8_t *mad; /* has room for PACKET_MAX bytes at least */
	size_t length;
	port_id from, to; /* end ports; wire_send() finds `to` */
	port_id entry; /* the physical port by which it reached `to` */
	uint16_t from_index, to_index; /* of the virtual ports there, or 0 */
	uint64_t to_guid; /* of the GRH. Its source is the sender's GID */
	lid_t slid, dlid;
	uint16_t pkey;
	uint8_t sl;
	bool has_grh;
	bool local; /* it never left its node */
	bool fills_buffer; /* a reply from an SMA */
};

/* One attribute of an SMP. */
struct sma_request {
	struct sim *sim;
	node_id node;
	port_id entry, end; /* the port that it came in by, and that port's end port */
	lid_t sender;
	bool set;
	bool peek; /* for sim_read(): no effect, and no refusal counted */
	bool hide_m_key;
	uint16_t attribute;
	uint32_t modifier;
	uint8_t *data; /* a Set's, and then the reply's */
	size_t room; /* of `data` */
	size_t given; /* how much of it the request carried */
	size_t length; /* of the reply */
	bool rerouted; /* it changed where packets go, or on which lanes */
	/* In a forwarding table: from the first LID or MLID that changed to after the last. */
	lid_t first_lid, end_lid;
};

/* Returns the MAD status. */
typedef uint16_t sma_handler(struct sma_request *request);

enum sma_flags { SMA_SETTABLE = 1, SMA_SWITCH_ONLY = 2 };

struct sma_attribute {
	uint16_t id;
	unsigned flags;
	const char *name;
	sma_handler *handle;
};

/* The channel is what a packet carries from link to link: its SL, or on Omni-Path its SC. */
struct sim_hop {
	uint8_t channel, vl;
	uint8_t mtu; /* a code */
	const char *dropped;
};

struct sim_trap_details {
	uint16_t number;
	uint8_t port;
	bool renamed;
	lid_t sender; /* of a packet with a bad key */
	uint16_t index; /* of a virtual port */
};

struct sim_dialect {
	const struct sma_attribute *attributes; /* ends with a row of zeros */
	struct node host_caps, switch_caps; /* for what the fabric leaves unknown */
	struct port port_caps;
	unsigned packet_size;
	uint32_t first_mlid;
	const uint32_t *switch_settings; /* the fields of SwitchInfo that a Set takes, then 0 */
	uint32_t m_key_violations, p_key_violations; /* fields of PortInfo */
	uint16_t agent_pkey; /* with which devices send SMPs */
	uint8_t trap_state; /* the least in which a host sends traps */
	void (*reset_port)(struct sim *sim, port_id port);
	void (*reset_switch)(struct sim *sim, node_id node);
	void (*link_changed)(struct sim *sim, port_id port); /* optional */
	uint8_t *(*new_table)(struct sim *sim, port_id port, enum sim_table table);
	/* Leaving by `out`. `in` is NO_PORT at the source, where `channel` is still the SL. */
	struct sim_hop (*hop)(struct sim *sim, port_id in, port_id out, uint8_t channel);
	/* Optional: why an SMP is dropped for its P_Key, or NULL. */
	const char *(*check_smp_pkey)(struct sim *sim, const struct mad_packet *packet);
	void (*describe_trap)(struct sim *sim, port_id port, const struct sim_trap_details *details,
			      uint8_t *notice);
};

extern const struct sim_dialect sim_infiniband, sim_omnipath;

static inline struct port *live_port(const struct sim *sim, port_id port)
{
	return &sim->fabric->ports[port];
}

static inline struct sim_node *device_of(const struct sim *sim, port_id port)
{
	return &sim->nodes[live_port(sim, port)->node];
}

static inline bool on_switch(const struct sim *sim, port_id port)
{
	return node_is_switch(node_of(sim->fabric, port));
}

static inline bool is_end_port(const struct sim *sim, port_id port)
{
	return on_switch(sim, port) == !live_port(sim, port)->number;
}

static inline bool is_base_port0(const struct sim *sim, port_id port)
{
	return !live_port(sim, port)->number && !node_of(sim->fabric, port)->enhanced_port0;
}

static inline unsigned mft_width(const struct node *node)
{
	return (node->port_count / 64 + 1) * 8;
}

static inline uint64_t info_get(const struct sim *sim, port_id port, uint32_t field)
{
	return field_get(sim->ports[port].info, field);
}

/* sim.c */
/* Returns its argument. */
struct sim *sim_lock(struct sim *sim);
/* Runs the timers that are due first. */
void sim_unlock(struct sim *sim);
typedef struct sim sim_locked;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sim_locked, sim_unlock)
/* Holds the lock from here to the end of the block. */
#define SIM_LOCKED(sim) G_GNUC_UNUSED g_autoptr(sim_locked) locked = sim_lock(sim)
void sim_timer_start(struct sim *sim, struct sim_timer *timer, uint64_t delay);
void sim_timer_stop(struct sim_timer *timer);

/* device.c */
/* Gives a node the capacities that the fabric leaves open. */
void sim_device_build(struct sim *sim, node_id id);
/* Forgets all that it was told. */
void sim_device_reset(struct sim *sim, node_id id);
/* What that end port's GUID would be if its node had this one. */
uint64_t sim_port_guid_under(const struct sim *sim, port_id id, uint64_t node_guid);
uint8_t *sim_table(struct sim *sim, port_id port, enum sim_table table);
/* These four take virtual ports too. */
unsigned sim_pkey_capacity(const struct sim *sim, port_id port);
uint16_t sim_pkey_at(struct sim *sim, port_id port, unsigned index);
/* The index of exactly this key, or -1. */
int sim_pkey_find(struct sim *sim, port_id port, uint16_t pkey);
/* The index of the entry that lets a packet with this key in, or -1. */
int sim_pkey_match(struct sim *sim, port_id port, uint16_t pkey);
void sim_count_violation(struct sim *sim, port_id port, uint32_t field);

/* link.c */
void sim_link_drop(struct sim *sim, port_id port);
/* Brings the link up to Init, if both ends and the cable allow. */
void sim_link_train(struct sim *sim, port_id port);
/* To Armed or Active. */
void sim_link_advance(struct sim *sim, port_id port, enum port_state state);

/* forward.c */
/* Follows the forwarding tables from `packet->from` to its DLID. False if it is dropped. */
bool sim_forward_mad(struct sim *sim, struct mad_packet *packet);
/* The ports by which a switch may send on what came in by `in`. Returns how many. */
unsigned sim_switch_outputs(const struct sim *sim, port_id in, lid_t lid, port_id *outputs);

/* wire.c */
void sim_wire_send(struct sim *sim, struct mad_packet *packet);
/* Turns a request that arrived into the answer, with this status, and sends it back. */
void sim_wire_reply(struct sim *sim, struct mad_packet *packet, uint16_t status);
/* Starts a request that a device sends of its own accord, to the SM's LID. */
struct mad_packet sim_wire_request(struct sim *sim, port_id from, uint8_t *mad, uint8_t class,
				   uint8_t method, uint16_t attribute);
/* Whether the kernel would send this directed SMP from `port`. */
bool sim_wire_path_is_valid(const struct sim *sim, port_id port, const uint8_t *mad, size_t length);
/* Frees the packets that are still on their way. */
void sim_wire_discard(struct sim_timer *timer);

/* backlog.c */
/* Keeps a copy, for sim_sma_serve() when its turn has come. */
void sim_backlog_add(struct sim *sim, struct sim_backlog *backlog, const struct mad_packet *packet);
void sim_backlog_clear(struct sim_backlog *backlog);

/* sma.c */
void sim_sma_receive(struct sim *sim, struct mad_packet *packet);
/* For an SMP that the device has taken in. */
void sim_sma_serve(struct sim *sim, struct mad_packet *packet);
/* False, and a refusal counted, if the SMP is dropped for its P_Key. */
bool sim_sma_admits_pkey(struct sim *sim, const struct mad_packet *packet);
uint16_t sim_sma_handle(struct sma_request *request);
/* Counts a refusal, and returns its status. */
uint16_t sim_sma_refuse(struct sma_request *request, enum sim_refusal refusal, const char *rule);

/* attributes.c: what the dialects' attributes have in common. Those that return do so a status. */
sma_handler sim_node_description, sim_node_info, sim_switch_info;
void sim_show_node_info(const struct sma_request *request, const struct attr_layout *layout,
			uint8_t *info);
/* Copies between the request's data, from `offset`, and what the device holds. */
void sim_exchange(struct sma_request *request, size_t offset, uint8_t *held, size_t size);
/* Makes `*table` hold `wanted` entries at least. */
void sim_grow(uint8_t **table, uint32_t *size, uint32_t wanted, unsigned width, uint8_t empty);
uint16_t sim_lft_blocks(struct sma_request *request, uint32_t block, unsigned count);
/* `count` masks of `bits` ports each. */
uint16_t sim_mft_masks(struct sma_request *request, uint32_t first, unsigned count,
		       unsigned position, unsigned bits);
uint16_t sim_pkey_blocks(struct sma_request *request, port_id port, uint32_t block, unsigned count);
uint16_t sim_check_state_change(struct sma_request *request, port_id id, unsigned state,
				unsigned physical_state);
void sim_change_state(struct sma_request *request, port_id port, unsigned state,
		      unsigned physical_state);
/* Takes the fields of a Set(PortInfo) that both dialects have, but for the states. */
void sim_take_port_info(struct sim *sim, port_id id, const uint8_t *info);
/* Copies each field of a list that ends in 0. With `unless_zero`, 0 means no change. */
void sim_copy_fields(uint8_t *to, const uint8_t *from, const uint32_t *fields, bool unless_zero);
/* Starts the answer to a Get(PortInfo). */
void sim_show_port_info(const struct sma_request *request, port_id id, uint8_t *info);

/* vports.c. An endpoint is an end port, or a virtual port that may have gone. */
static inline bool has_quirk(const struct sim *sim, enum sim_quirk quirk)
{
	return sim->quirks >> quirk & 1;
}

/* NULL unless the port can have virtual ports. */
struct sim_virtualization *sim_virtualization(struct sim *sim, port_id port);
/* NULL if it has never existed, and for a port that is not virtualized. */
struct sim_vport *sim_vport(const struct sim *sim, port_id endpoint);
uint64_t sim_guid_of(const struct sim *sim, port_id endpoint);
lid_t sim_lid_of(const struct sim *sim, port_id endpoint);
enum port_state sim_state_of(const struct sim *sim, port_id endpoint);
uint8_t *sim_pkeys_of(struct sim *sim, port_id endpoint);
bool sim_needs_grh(const struct sim *sim, port_id endpoint);
/* Who takes a packet that has reached a port, or NO_PORT. `guid` is 0 if it has no GRH. */
port_id sim_addressee(struct sim *sim, port_id port, lid_t lid, uint64_t guid);
/* Whether the LID is the port's, or that of one of its virtual ports. */
bool sim_port_has_lid(const struct sim *sim, port_id port, lid_t lid);
void sim_vports_enable(struct sim *sim, port_id port, bool enabled);
/* The port's link has gone down, or come up. */
void sim_vports_follow_link(struct sim *sim, port_id port);
void sim_vports_free(struct sim *sim, port_id port);
void sim_vport_raise_trap(struct sim *sim, port_id vport, uint16_t number, lid_t sender);
void sim_vport_describe_trap(struct sim *sim, struct mad_packet *packet,
			     const struct sim_trap_details *details, uint8_t *notice);

/* vport_attributes.c */
sma_handler sim_virtualization_info, sim_vport_states, sim_vport_attribute;

/* twin.c: true if the request is answered from the twin. */
bool sim_twin_recites(struct sma_request *request, uint16_t *status);

/* modules.c */
sma_handler sim_mellanox_cable_info, sim_mellanox_firmware, sim_omnipath_cable_info;

/* trap.c */
void sim_trap_raise(struct sim *sim, port_id port, struct sim_trap_details details);
void sim_trap_repress(struct sim *sim, port_id port, uint64_t tid);
void sim_traps_forget(struct sim *sim, port_id port);

/* counters.c */
void sim_count(struct sim *sim, port_id port, enum counter counter, uint64_t amount);
void sim_pma_receive(struct sim *sim, struct mad_packet *packet);

/* host.c */
/* The endpoint became Active, or was told to reregister. */
void sim_host_rejoin(struct sim *sim, port_id port);
/* Those of its virtual ports too. */
void sim_host_lose_groups(struct sim *sim, port_id port);
/* True if the MAD answers one of the host's own requests. */
bool sim_host_receive(struct sim *sim, const struct mad_packet *packet);
/* Of this endpoint alone. */
void sim_host_free(struct sim *sim, port_id port);

/* endpoint.c */
/* False if no agent takes it. */
bool sim_endpoints_receive(struct sim *sim, const struct mad_packet *packet);
void sim_endpoints_port_changed(struct sim *sim, port_id port);
void sim_endpoints_unplug(struct sim *sim, port_id port);
/* Takes the lock itself. Messages then go straight to `deliver`, under it, and not to the queue. */
void sim_endpoint_divert(struct sim_endpoint *endpoint,
			 void (*deliver)(void *context, const struct sim_message *message));
/* sim_send() with the lock held. */
int sim_endpoint_send(struct sim_endpoint *endpoint, const struct sim_message *message);

/* watch.c */
/* After every Set. */
void sim_watch_check(const struct sma_request *request);
/* Something other than a forwarding table has changed. */
void sim_watch_forget(struct sim *sim);
