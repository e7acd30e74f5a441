/*
 * policy: everything that an administrator can set, checked whole and in ready units.
 *
 * A policy is immutable once shared; release it with shared_release(). Durations are microseconds,
 * MTUs and lifetimes are codes as on the wire, and a string that is not set is NULL. It knows no
 * fabric: grants.h says what it means for one.
 */
#pragma once

#include <stddef.h>

#include "ib/base/error.h"
#include "ib/base/shared.h"
#include "ib/lids.h"

#define POLICY_DEFAULT_PATH "/etc/maism/policy.yaml"

/* Every list in a policy has this shape, so that one reader fills them all. */
#define POLICY_LIST(type)                                                                          \
	struct {                                                                                   \
		const type *at;                                                                    \
		unsigned count;                                                                    \
	}

/* On Omni-Path, the partition that applications use unless told otherwise. */
enum { OMNIPATH_DEFAULT_PKEY = 0x0001 };

enum { SL_COUNT = 16, ARBITRATION_MAX = 64, LIFETIME_NEVER = 20, RULES_MAX = 1024 };

/* Where something was written, counting from 1. Line 0 stands for nowhere. */
struct place {
	unsigned line, column;
};

struct policy_manager {
	const char *device;
	unsigned port; /* 0: choose one */
	uint64_t port_guid; /* 0, or the port to use in place of `device` and `port` */
	unsigned priority;
	POLICY_LIST(uint64_t) allowed; /* ask policy_allows_manager() */
	const char *node_name_map;
};

struct policy_subnet {
	uint64_t prefix;
	unsigned lmc;
	bool prefix_given,
		lmc_given; /* if not, they hold the defaults, for a fabric that has none */
	POLICY_LIST(struct lid_claim) pinned_lids;
	unsigned mtu_cap; /* no link is given more */
	unsigned vl_cap; /* no link is given more data VLs */
	bool enforce_partitions; /* ask grants_enforced() */
	bool virtual_ports;
	/* Codes: 4.096 us << n. The lifetimes may be LIFETIME_NEVER. */
	unsigned timeout;
	unsigned switch_lifetime, hoq_lifetime, host_hoq_lifetime; /* 0: the dialect's own */
	unsigned vl_stall_count;
	unsigned physical_error_threshold, overrun_threshold;
};

struct policy_sweep {
	uint64_t interval;
	unsigned window, per_device; /* requests in flight */
	uint64_t timeout; /* the longest wait for one try */
	unsigned retries;
};

struct policy_routing {
	unsigned lanes; /* the most that routes may use */
	unsigned router; /* enum router: the one to try first */
	unsigned threads; /* 0: one for each core */
	bool adaptive;
	bool rebalance;
	uint64_t rebalance_delay;
	unsigned rebalance_gain; /* per cent off the busiest link's load */
};

/* Of ports or SLs. Number n is bit n of a big-endian integer, as in the devices' masks. */
struct number_set {
	enum set_kind { SET_UNSTATED, SET_LISTED, SET_ALL, SET_HOSTS } kind;
	uint8_t listed[32];
};

/* A packet is followed by a gap of its own sending time, times `multiplier` >> `shift`. */
struct packet_delay {
	uint16_t shift, multiplier;
	bool stated;
};

/* The last value stands for the further SLs too. */
struct by_sl {
	const unsigned *at;
	unsigned count;
};

enum { CONGESTION_STEPS_MAX = 896 }; /* what one directed SMP holds */

struct policy_congestion {
	bool enabled, enabled_given; /* unless it is given, devices are left alone */
	struct policy_marking {
		unsigned threshold, packet_size, marking_rate;
		struct number_set victim_ports, starvation_ports;
		unsigned starvation_threshold;
		struct packet_delay starvation_delay;
	} switches;
	struct policy_throttling {
		struct number_set sls;
		bool per_sl;
		struct by_sl increase, timer, trigger, minimum;
		unsigned max_delay_ns, delay_mtu, table_size;
		POLICY_LIST(struct packet_delay) table;
	} hosts;
};

struct link_rules {
	unsigned min_width, min_rate_mbps; /* or 0 */
	bool full_width, full_speed;
	unsigned max_dropped_lanes; /* or POLICY_UNSET */
};

struct policy_links {
	bool check_guids;
	POLICY_LIST(uint64_t) unchecked_guids;
	struct link_rules hosts, switches;
};

enum enforcement { ENFORCE_CABLES, ENFORCE_GUIDS, ENFORCE_NAMES, ENFORCE_RATES };

struct policy_topology {
	const char *file;
	bool partial;
	POLICY_LIST(unsigned) enforce; /* enum enforcement; ask guards.h */
	const struct cabling_plan *plan; /* NULL, or what `text` describes */
	const char *text;
	const char *fault; /* NULL, or why the file could not be used */
};

struct policy_damping {
	bool enabled;
	unsigned flaps; /* a link that goes down this often within `window` is held out */
	unsigned error_traps; /* and so is one that sends this many of traps 129 to 131 */
	uint64_t window;
	uint64_t hold, hold_max; /* the first hold; each repeat doubles it */
	unsigned trap_rate; /* traps heeded each second from one device */
};

/* Events an hour on one port that make a finding; 0 never does. */
struct policy_thresholds {
	unsigned symbol_errors, link_recoveries, link_downs, receive_errors, transmit_discards;
	unsigned integrity_errors, buffer_overruns, constraint_errors;
	unsigned congestion; /* per cent of the time spent waiting to send */
};

struct policy_drain {
	bool enabled;
	unsigned max_cables;
	uint64_t quiet; /* the first wait; each relapse doubles it */
};

struct policy_pm {
	bool enabled;
	uint64_t interval;
	bool clear_counters;
	unsigned window;
	uint64_t history_size; /* bytes; 0 keeps none */
	struct policy_thresholds thresholds;
	struct policy_drain drain;
};

struct policy_metrics {
	const char *listen; /* "192.0.2.1:9315" or "[::1]:9315", always numeric; NULL is off */
};

struct policy_api {
	const char *listen; /* as that of the metrics */
	const char *certificate, *private_key; /* paths; both or neither */
};

enum path_key { PATH_KEY_INDEX0, PATH_KEY_OPENSM };

struct policy_sa {
	unsigned groups_per_port, services_per_port, subscriptions_per_port;
	uint64_t reply_size; /* bytes */
	unsigned rate; /* requests a second from one port; 0 for no limit */
	bool share_solicited_node_mlids;
	unsigned path_key; /* enum path_key; ask grants_shared_key() */
};

struct port_m_key {
	uint64_t port_guid, m_key;
};

enum api_role { API_VIEWER, API_ADMIN };

struct api_user {
	const char *name;
	struct place place;
	unsigned role; /* enum api_role */
	const char *password_hash;
};

/* What the keys file holds. Never print, log or replicate any of it. */
struct policy_secrets {
	unsigned version;
	uint64_t m_key; /* ask policy_m_key() */
	bool m_key_given;
	POLICY_LIST(uint64_t) previous_m_keys;
	POLICY_LIST(struct port_m_key) port_m_keys; /* sorted by GUID */
	uint64_t sm_key; /* ask policy_sm_key() */
	bool sm_key_given;
	uint64_t sa_key, cc_key;
	const char *replication_secret;
	POLICY_LIST(struct api_user) api_users;
	const char *certificate, *private_key; /* the text of the API's two files */
};

struct policy_keys {
	const char *file;
	unsigned m_key_level;
	uint64_t m_key_lease; /* whole seconds' worth; 0 never expires */
};

/* The rest of a policy is for grants.h to interpret. */

struct policy_group {
	const char *name;
	struct place place;
	POLICY_LIST(uint64_t) port_guids, node_guids;
	POLICY_LIST(char *const) descriptions;
	unsigned type; /* enum node_type, or 0 for any */
	bool whole_type; /* it gives a type and no list */
};

/* In rising order of precedence, but the three types are equal. */
enum member_kind {
	MEMBER_ALL,
	MEMBER_HOSTS = NODE_ADAPTER,
	MEMBER_SWITCHES = NODE_SWITCH,
	MEMBER_ROUTERS = NODE_ROUTER,
	MEMBER_GROUP,
	MEMBER_MANAGERS,
	MEMBER_PORT,
};

struct policy_member {
	const char *name; /* NULL for a port */
	struct place place;
	enum member_kind kind;
	unsigned group; /* index */
	uint64_t port_guid;
};

struct policy_members {
	const struct policy_member *at;
	unsigned count;
};

#define POLICY_UNSET UINT32_MAX

/* A number that is POLICY_UNSET follows from the partition. */
struct policy_multicast {
	struct place place;
	uint8_t mgid[16];
	uint64_t qkey; /* or UINT64_MAX */
	unsigned mtu, rate_mbps, sl, traffic_class, flow_label, scope;
	bool traffic_class_given, flow_label_given, scope_given;
};

struct policy_partition {
	const char *name;
	struct place place;
	unsigned pkey; /* without the membership bit; 0 for the dialect's default partition */
	struct policy_members full, limited, index0_for;
	bool index0, ipoib;
	struct policy_multicast broadcast;
	POLICY_LIST(struct policy_multicast) multicast;
};

struct policy_class {
	const char *name;
	struct place place;
	unsigned share; /* 0 if not given */
	bool priority;
	unsigned sl; /* or POLICY_UNSET for policy_class_sls() to choose */
	unsigned mtu, rate_mbps; /* caps on its paths, or 0 */
};

struct policy_range {
	uint64_t first, last;
};

struct policy_reference {
	const char *name;
	struct place place;
	unsigned index;
};

struct policy_rule {
	struct place place;
	struct policy_reference class;
	POLICY_LIST(struct policy_reference) partitions;
	POLICY_LIST(struct policy_range) pkeys, asked_pkeys, service_ids, qos_classes;
	struct policy_members sources, destinations, either_end;
	/* What its paths get besides their class. */
	POLICY_LIST(struct policy_range) use_pkeys;
	unsigned mtu, rate_mbps; /* caps, or 0 */
	unsigned timeout; /* or POLICY_UNSET */
};

struct arbitration_entry {
	uint8_t vl, weight; /* weights count 64 bytes */
};

struct policy_tables {
	struct place place;
	POLICY_LIST(unsigned) sl_to_vl;
	POLICY_LIST(struct arbitration_entry) high, low;
	unsigned high_limit; /* or POLICY_UNSET */
};

enum port_role { ROLE_HOST, ROLE_ROUTER, ROLE_SWITCH_PORT0, ROLE_SWITCH_EXTERNAL, ROLE_COUNT };

struct policy_qos {
	POLICY_LIST(struct policy_class) classes; /* the first is always "default" */
	POLICY_LIST(struct policy_rule) rules;
	bool any_sl;
	unsigned high_limit;
	struct policy_raw_tables {
		struct place place;
		struct policy_tables all, by_role[ROLE_COUNT];
	} tables;
};

struct policy {
	struct shared shared;
	struct arena *arena; /* owns every string and list; copies share it */
	const char *path;
	bool from_file; /* false for policy_default() */
	unsigned version;

	struct policy_manager manager;
	struct policy_subnet subnet;
	struct policy_sweep sweep;
	struct policy_routing routing;
	struct policy_congestion congestion;
	struct policy_links links;
	struct policy_topology topology;
	struct policy_damping damping;
	struct policy_pm pm;
	struct policy_metrics metrics;
	struct policy_api api;
	struct policy_sa sa;
	struct policy_keys keys;
	struct policy_secrets secrets;
	const struct name_map *names; /* from manager.node_name_map, or NULL */

	POLICY_LIST(struct policy_group) groups;
	POLICY_LIST(struct policy_partition) partitions; /* none: one open IPoIB partition */
	struct policy_qos qos;

	/* NULL, or a rival: a port then gets a key only as far as that one gives it too. */
	const struct policy *limit;
};

struct policy *policy_default(void);

/*
 * Reads a policy and its keys file, or returns NULL. `err` then holds the first fault as
 * "FILE:LINE:COLUMN: ...", and says how many more `maism check` would list.
 */
struct policy *policy_load(const char *path, struct error *err);
/* The same, but a plan that cannot be used only sets `topology.fault`. */
struct policy *policy_load_leniently(const char *path, struct error *err);
/* The same as the first, from memory. `path` names it in messages, and anchors relative file names.
 */
struct policy *policy_parse(const char *text, const char *path, struct error *err);

/* A copy whose plain fields may be changed until it is shared. A string put there must outlive it.
 */
struct policy *policy_copy(const struct policy *policy);
/* For such a copy: makes that text its plan. `name` is for the message. */
int policy_set_plan(struct policy *policy, const char *name, const char *text, struct error *err);

/* Gives the SL of each class; false if they do not all fit. */
bool policy_class_sls(const struct policy *policy, uint8_t sls[SL_COUNT]);

/* Gives each node that is in the node name map that name as its description. */
void policy_name_nodes(const struct policy *policy, struct fabric *fabric);

/* True for every GUID unless the policy lists its managers. */
bool policy_allows_manager(const struct policy *policy, uint64_t port_guid);

/* Unless the keys file gives one, the default of the dialect's usual manager. */
uint64_t policy_sm_key(const struct policy *policy, enum dialect dialect);

/* The M_Key that this end port should hold. */
uint64_t policy_m_key(const struct policy *policy, uint64_t port_guid);
/*
 * The keys that a port may hold now, likeliest first and each once: false when `attempt`, counted
 * from 0, is past the last. With a GUID of 0, for a port that is not yet known, that includes every
 * port's own key.
 */
bool policy_m_key_guess(const struct policy *policy, uint64_t port_guid, unsigned attempt,
			uint64_t *m_key);

/*
 * Equal for two managers that would treat the fabric alike. It leaves out comments, layout, secrets
 * and what belongs to one host, such as its device and priority. It is not cached.
 */
uint64_t policy_digest(const struct policy *policy);
