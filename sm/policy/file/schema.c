#include "sm/policy/file/schema.h"
#include "ib/base/time.h"
#include "ib/routes.h"
#include "sm/policy/file/value_congestion.h"

/* Each table defines OWNER as the struct that it fills. */
#define MEMBER(field) (((struct OWNER *)0)->field)
#define ROW(name, field, its_shape)                                                                \
	.key = (name), .shape = (its_shape), .offset = offsetof(struct OWNER, field)

#define VALUE(name, field, kind, its_default, ...)                                                 \
	{                                                                                          \
		ROW(name, field, SHAPE_VALUE), .size = sizeof(MEMBER(field)),                      \
					       .type = &type_##kind, .fallback = its_default,      \
					       .help = __VA_ARGS__                                 \
	}
#define LIST(name, field, kind, ...)                                                               \
	{                                                                                          \
		ROW(name, field, SHAPE_VALUES), .size = sizeof(*MEMBER(field).at),                 \
						.type = &type_##kind, .help = __VA_ARGS__          \
	}
#define BY_GUID(name, field, value, kind, ...)                                                     \
	{                                                                                          \
		ROW(name, field, SHAPE_BY_GUID), .size = sizeof(MEMBER(field).at->value),          \
						 .type = &type_##kind, .help = __VA_ARGS__         \
	}
#define NESTED(its_shape, name, field, table, ...)                                                 \
	{                                                                                          \
		ROW(name, field, its_shape), .section = &table##_section, .help = __VA_ARGS__      \
	}
#define SECTION(...) NESTED(SHAPE_SECTION, __VA_ARGS__)
#define RANGE(low, high) .min = (low), .max = (high)
#define TABLE(...)                                                                                 \
	.settings = (const struct setting[]){ __VA_ARGS__, { 0 } }, .size = sizeof(struct OWNER)
#define PLACED .has_place = true, .place_offset = offsetof(struct OWNER, place)
#define RESTART .effect = EFFECT_RESTART
#define BOUNCE .effect = EFFECT_BOUNCE
#define LOCAL .local = true
#define UNSET .unset = true
#define FILLED .filled = true
#define GIVEN(field) .given_offset = offsetof(struct OWNER, field##_given)

#define HOURS(n) SECONDS(3600 * (n))

/* clang-format off */

#define OWNER policy_manager
static const struct section manager_section = { TABLE(
	VALUE("device", device, text, NULL,
	      "The adapter to manage through, such as mlx5_0. Without it, the first that has a link.", RESTART, LOCAL),
	VALUE("port", port, number, "0",
	      "The adapter's port. 0 takes the first that has a link.", RANGE(0, PORT_NUMBER_MAX), RESTART, LOCAL),
	VALUE("port_guid", port_guid, guid, NULL,
	      "The port to manage through, in place of device and port.", RESTART, LOCAL),
	VALUE("priority", priority, number, "0",
	      "The highest priority is master; among equals, the lowest GUID.", RANGE(0, 15), LOCAL),
	LIST("allowed", allowed, guid,
	     "Port GUIDs of the only managers that may be given the fabric. Without this list, any manager with the SM_Key may; but once partitions are declared, only a maism whose policy has partitions too.", FILLED),
	VALUE("node_name_map", node_name_map, path, NULL,
	      "A node-name-map file. Its names replace those nodes' descriptions, in groups too.", LOCAL)
) };
#undef OWNER

#define OWNER policy_subnet
static const struct section subnet_section = { TABLE(
	VALUE("prefix", prefix, prefix, "0xfe80000000000000",
	      "The first half of every GID. Unless it is stated, a live fabric keeps its own, and only a new one gets the default.",
	      RESTART, GIVEN(prefix)),
	VALUE("lmc", lmc, number, "0",
	      "The LID mask control: 0 gives each host port one LID, 1 gives two, 2 gives four, and so on. Unless it is stated, a live fabric keeps its own, and only a new one gets the default.",
	      RANGE(0, 7), RESTART, GIVEN(lmc)),
	BY_GUID("pinned_lids", pinned_lids, lid, number,
		"LIDs that these ports always get, and that no other port does.", RANGE(1, LID_UNICAST_MAX)),
	VALUE("max_mtu", mtu_cap, mtu, "10240",
	      "No link gets a larger MTU.", BOUNCE),
	VALUE("max_vls", vl_cap, number, "15",
	      "No link gets more data VLs.", RANGE(1, 15), BOUNCE),
	VALUE("enforce_partitions", enforce_partitions, boolean, "true",
	      "Switch ports that face hosts drop packets of partitions that the host is not in."),
	VALUE("virtual_ports", virtual_ports, boolean, "false",
	      "Bring up the SR-IOV functions of ConnectX-4 and later adapters. Those that are up already are served either way."),
	VALUE("timeout", timeout, time_code, "1s",
	      "The longest that a packet may take across the subnet. Hosts derive their timeouts from it."),
	VALUE("switch_lifetime", switch_lifetime, lifetime, "auto",
	      "How long a packet may stay in a switch. auto is 1s, or 33ms on Omni-Path."),
	VALUE("head_of_queue_lifetime", hoq_lifetime, lifetime, "auto",
	      "How long a packet may wait to leave for another switch. auto is 1s, or 8ms on Omni-Path."),
	VALUE("host_head_of_queue_lifetime", host_hoq_lifetime, lifetime, "auto",
	      "How long a packet may wait to leave for a host. auto is 268ms, or 8ms on Omni-Path. With never, one stuck host can block the fabric."),
	VALUE("vl_stall_count", vl_stall_count, number, "7",
	      "After this many packets time out in a row, a VL discards for a while.", RANGE(1, 7)),
	VALUE("physical_error_threshold", physical_error_threshold, number, "8",
	      "Physical errors at which a port sends a trap.", RANGE(0, 15)),
	VALUE("overrun_threshold", overrun_threshold, number, "8",
	      "Buffer overruns at which a port sends a trap.", RANGE(0, 15))
) };
#undef OWNER

#define OWNER policy_sweep
static const struct section sweep_section = { TABLE(
	VALUE("interval", interval, duration, "10s",
	      "The time between sweeps, which find changes whose traps were lost.", RANGE(MILLISECONDS(100), HOURS(24))),
	VALUE("window", window, number, "32",
	      "Requests in flight in the whole fabric.", RANGE(1, 128)),
	VALUE("per_device", per_device, number, "2",
	      "Requests in flight to one device. Switches drop what they cannot hold.", RANGE(1, 128)),
	VALUE("timeout", timeout, duration, "200ms",
	      "The longest wait for one try, unless the device has shown itself slow. A request gets four times this in all.", RANGE(MILLISECONDS(1), SECONDS(10))),
	VALUE("retries", retries, number, "7",
	      "How often an unanswered request is sent again.", RANGE(0, 100))
) };
#undef OWNER

#define OWNER policy_routing
static const struct section routing_section = { TABLE(
	VALUE("lanes", lanes, number, "2",
	      "The most data VLs that routes may use, like --vls. Routes use a second one only where it helps and QoS leaves it free, and never a third.",
	      RANGE(1, LANES_MAX), RESTART),
	VALUE("router", router, router, "auto",
	      "The routing algorithm to try first."),
	VALUE("threads", threads, number, "0",
	      "Threads that compute routes. 0 is one for each core.", RANGE(0, 256), LOCAL),
	VALUE("adaptive", adaptive, boolean, "false",
	      "Whether switches choose among ports by load, and avoid a failed link by themselves. This has not been tested on hardware."),
	VALUE("rebalance", rebalance, boolean, "true",
	      "Whether working routes are ever moved to spread the load."),
	VALUE("rebalance_delay", rebalance_delay, duration, "30s",
	      "How long no link between switches must have changed before a rebalance. If they keep changing, it waits five times this at most.", RANGE(0, HOURS(24))),
	VALUE("rebalance_gain", rebalance_gain, percent, "8%",
	      "How much a rebalance must lower the busiest link's load. One that puts an idle cable to use is always made.", RANGE(0, 100))
) };
#undef OWNER

#define OWNER policy_marking
static const struct section marking_section = { TABLE(
	VALUE("threshold", threshold, number, "8",
	      "How readily a port whose queue fills marks packets: 0 never, 15 soonest.", RANGE(0, 15)),
	VALUE("packet_size", packet_size, number, "0",
	      "Packets shorter than so many times 64 bytes are not marked.", RANGE(0, 255)),
	VALUE("marking_rate", marking_rate, number, "0",
	      "Packets let through between two marked ones. On Omni-Path, 255 at most is written.", RANGE(0, UINT16_MAX)),
	VALUE("victim_ports", victim_ports, ports, NULL,
	      "Ports that mark packets even when the congestion is further downstream. By default hosts, or all on Omni-Path."),
	VALUE("starvation_ports", starvation_ports, ports, NULL,
	      "Ports that return credits slowly when they are congested. By default none."),
	VALUE("starvation_threshold", starvation_threshold, number, "0",
	      "How readily they do so: 0 never, 15 soonest.", RANGE(0, 15)),
	VALUE("starvation_delay", starvation_delay, packet_delay, NULL,
	      "How long they keep a credit back.")
) };
#undef OWNER

#define OWNER policy_throttling
static const struct section throttling_section = { TABLE(
	VALUE("sls", sls, sls, NULL,
	      "The SLs that get these settings. By default all."),
	VALUE("per_sl", per_sl, boolean, "false",
	      "Whether a mark slows a whole SL, and not only one queue pair."),
	LIST("increase", increase, number,
	     "Steps up the delay table for each mark. By default 5. This and the next three take one value, or one for each SL from 0 on.", RANGE(0, 255)),
	LIST("timer", timer, number,
	     "The time between steps back down, in units of 1.024 us. By default 10.", RANGE(0, UINT16_MAX)),
	LIST("trigger", trigger, number,
	     "The step at which an adapter logs an event. By default 8.", RANGE(0, 255)),
	LIST("minimum", minimum, number,
	     "The lowest step. By default 0.", RANGE(0, 255)),
	VALUE("table_size", table_size, number, "128",
	      "Steps in the delay table. It rises evenly from no delay.", RANGE(2, CONGESTION_STEPS_MAX)),
	VALUE("max_delay_ns", max_delay_ns, number, "8300",
	      "The gap after a full packet at the last step, in nanoseconds.", RANGE(0, UINT32_MAX)),
	VALUE("delay_mtu", delay_mtu, mtu, NULL,
	      "The size of that packet, where it is less than the link's MTU."),
	LIST("table", table, packet_delay,
	     "The delay table as it is to be written, in place of those three.")
) };
#undef OWNER

#define OWNER policy_congestion
static const struct section congestion_section = { TABLE(
	VALUE("enabled", enabled, boolean, "false",
	      "Whether it is on. Unless this is stated, devices keep what they have, which is off after power-on.", GIVEN(enabled)),
	SECTION("switches", switches, marking, "When switches mark packets."),
	SECTION("hosts", hosts, throttling, "How adapters slow down when their packets are marked.")
) };
#undef OWNER

#define OWNER link_rules
static const struct section link_rules_section = { TABLE(
	VALUE("min_width", min_width, number, "0", "The least width, in physical lanes.", RANGE(0, 12)),
	VALUE("min_rate", min_rate_mbps, rate, NULL, "The lowest rate."),
	VALUE("full_width", full_width, boolean, "false", "Whether it must be as wide as both ends support."),
	VALUE("full_speed", full_speed, boolean, "false", "Whether its lanes must be as fast as both ends support."),
	VALUE("max_dropped_lanes", max_dropped_lanes, number, NULL,
	      "On Omni-Path, the lanes that a running link may lose before it goes down. By default ports keep their own setting.", RANGE(0, 3), UNSET)
) };
#undef OWNER

#define OWNER policy_links
static const struct section links_section = { TABLE(
	VALUE("check_guids", check_guids, boolean, "true",
	      "On Omni-Path, whether a node is quarantined if it claims to be other than what its neighbour's port reports."),
	LIST("unchecked_guids", unchecked_guids, guid,
	     "Node GUIDs, as their neighbours report them, that are spared that check."),
	SECTION("hosts", hosts, link_rules, "A link to a host is activated only if it meets these."),
	SECTION("switches", switches, link_rules, "The same for a link between switches.")
) };
#undef OWNER

static const struct value_type type_enforcement = {
	"word", .words = (const char *const[]){ "cables", "guids", "names", "rates", NULL }
};

#define OWNER policy_topology
static const struct section topology_section = { TABLE(
	VALUE("file", file, path, NULL,
	      "The cabling plan, in any form that `maism topology --diff` takes. Each difference from it is listed as a problem. Standbys get its contents from the master.", LOCAL),
	VALUE("partial", partial, boolean, "false",
	      "Whether it is a plan of only part of the fabric."),
	LIST("enforce", enforce, enforcement,
	     "A link that differs from the plan in one of these ways is not activated.")
) };
#undef OWNER

#define OWNER policy_damping
static const struct section damping_section = { TABLE(
	VALUE("enabled", enabled, boolean, "true",
	      "Whether routes keep off a bad link. A node's only link is always used."),
	VALUE("flaps", flaps, number, "3",
	      "A link is bad once it goes down this often within the window.", RANGE(1, 1000)),
	VALUE("error_traps", error_traps, number, "10",
	      "Or once it sends this many error traps within the window.", RANGE(1, 100000)),
	VALUE("window", window, duration, "1m",
	      "The time over which both are counted.", RANGE(SECONDS(1), HOURS(24))),
	VALUE("hold", hold, duration, "1m",
	      "How long routes avoid a bad link. Each repeat doubles it.", RANGE(MILLISECONDS(100), HOURS(24))),
	VALUE("max_hold", hold_max, duration, "1h",
	      "The longest that routes avoid it.", RANGE(MILLISECONDS(100), HOURS(24 * 30))),
	VALUE("trap_rate", trap_rate, number, "10",
	      "The most traps that are handled each second from one device.", RANGE(1, 100000))
) };
#undef OWNER

#define OWNER policy_thresholds
#define HOURLY(field, its_default, help) VALUE(#field, field, number, its_default, help, RANGE(0, 1000000000))
static const struct section thresholds_section = { TABLE(
	HOURLY(symbol_errors, "120", "Symbols that arrived damaged."),
	HOURLY(link_recoveries, "10", "Times that the link retrained without going down."),
	HOURLY(link_downs, "3", "Times that the link went down."),
	HOURLY(receive_errors, "10", "Packets that arrived damaged."),
	HOURLY(transmit_discards, "100", "Packets dropped because they could not be sent."),
	HOURLY(integrity_errors, "10", "Times that the physical error threshold was passed."),
	HOURLY(buffer_overruns, "10", "Times that the overrun threshold was passed."),
	HOURLY(constraint_errors, "100", "Packets dropped for their P_Key."),
	VALUE("congestion", congestion, percent, "10%",
	      "The share of its time that a port may spend waiting to send.", RANGE(0, 100))
) };
#undef OWNER

#define OWNER policy_drain
static const struct section drain_section = { TABLE(
	VALUE("enabled", enabled, boolean, "false",
	      "Whether a cable between switches is drained when it has a finding."),
	VALUE("max_cables", max_cables, number, "8",
	      "The most cables that are drained in this way at once. A switch always keeps half of its cables to other switches.", RANGE(1, 1000)),
	VALUE("quiet", quiet, duration, "1h",
	      "How long a drained cable must be free of errors before it is tried again. This doubles each time that it fails again.", RANGE(MILLISECONDS(100), HOURS(24 * 30)))
) };
#undef OWNER

#define OWNER policy_pm
static const struct section pm_section = { TABLE(
	VALUE("enabled", enabled, boolean, "true",
	      "Whether port counters are polled."),
	VALUE("interval", interval, duration, "10s",
	      "The time between polls.", RANGE(MILLISECONDS(100), HOURS(24))),
	VALUE("clear_counters", clear_counters, boolean, "true",
	      "Whether a counter that is about to saturate is cleared."),
	VALUE("window", window, number, "64",
	      "Requests in flight.", RANGE(1, 128)),
	VALUE("history_size", history_size, size, "256MiB",
	      "The most that the history takes on disk. 0 keeps none.", RANGE(0, UINT64_C(1) << 40), LOCAL),
	SECTION("thresholds", thresholds, thresholds,
		"How many of each error, on one port in an hour, open a finding. 0 turns that finding off."),
	SECTION("drain", drain, drain, "Automatic draining of cables that count errors.")
) };
#undef OWNER

#define OWNER policy_metrics
static const struct section metrics_section = { TABLE(
	VALUE("listen", listen, address, NULL,
	      "Where /metrics is served, with no authentication. Without it, no network port is opened.", LOCAL)
) };
#undef OWNER

#define OWNER policy_api
static const struct section api_section = { TABLE(
	VALUE("listen", listen, address, NULL,
	      "Where the API is served, to the api_users of the keys file. Any address but loopback needs a certificate.", LOCAL),
	VALUE("certificate", certificate, path, NULL,
	      "The server's certificate and its chain, in PEM. With one, only HTTPS is served. A reload reads it again.", LOCAL),
	VALUE("private_key", private_key, path, NULL, "The certificate's key, in PEM and with no passphrase.", LOCAL)
) };
#undef OWNER

#define OWNER policy_sa
static const struct section sa_section = { TABLE(
	VALUE("groups_per_port", groups_per_port, number, "1024",
	      "Multicast groups that one port may be in.", RANGE(1, 1000000)),
	VALUE("services_per_port", services_per_port, number, "64",
	      "Services that one port may register.", RANGE(1, 1000000)),
	VALUE("subscriptions_per_port", subscriptions_per_port, number, "32",
	      "Subscriptions to notices that one port may hold.", RANGE(1, 1000000)),
	VALUE("reply_size", reply_size, size, "64MiB",
	      "A query whose answer would be larger is refused.", RANGE(1 << 10, 1 << 30)),
	VALUE("rate", rate, number, "0",
	      "Requests answered each second for one port. 0 is no limit.", RANGE(0, 100000000)),
	VALUE("share_solicited_node_mlids", share_solicited_node_mlids, boolean, "true",
	      "Whether a partition's IPv6 solicited-node groups share MLIDs, so that they cannot run out."),
	VALUE("path_pkey", path_key, path_key, "index0",
	      "Which P_Key a path gets if its query names none, of those that both ends have. index0 takes the one at the source's index 0, or else the lowest. opensm takes the one with the lowest low byte, as OpenSM does.")
) };
#undef OWNER

#define OWNER policy_keys
static const struct section keys_section = { TABLE(
	VALUE("file", file, path, NULL,
	      "The keys file. A relative name starts from the policy's folder.", LOCAL),
	VALUE("m_key_level", m_key_level, number, "1",
	      "What a Get without the M_Key sees: 0 everything, the key too; 1 all but the key; 2 and 3 nothing.", RANGE(0, 3)),
	VALUE("m_key_lease", m_key_lease, seconds, "1m",
	      "After a request with a wrong M_Key, a port waits this long for one with the right key, and otherwise drops its protection. 0 keeps it for ever.",
	      RANGE(0, SECONDS(UINT16_MAX)))
) };
#undef OWNER

#define OWNER api_user
static const struct section api_user_section = { PLACED, TABLE(
	VALUE("role", role, role, "viewer", "A viewer reads. An admin also gives orders and changes tenants."),
	VALUE("password_hash", password_hash, password_hash, NULL,
	      "What `openssl passwd -6` or `mkpasswd` prints.", .required = true)
) };
#undef OWNER

#define OWNER policy_secrets
const struct section secrets_section = { TABLE(
	VALUE("version", version, number, "1", "The version of this format.", RANGE(1, 1)),
	VALUE("m_key", m_key, key, "0",
	      "Ports refuse changes from anyone who lacks it. 0 removes it. Unless it is stated, ports keep the key that they have.", GIVEN(m_key)),
	LIST("previous_m_keys", previous_m_keys, key,
	     "Keys that ports may still hold. They are tried, and replaced."),
	BY_GUID("port_m_keys", port_m_keys, m_key, key,
		"Keys that single ports hold. They are kept while m_key is 0, and replaced otherwise."),
	VALUE("sm_key", sm_key, key, "1",
	      "Managers work together only if they have the same one. The default is OpenSM's; on Omni-Path it is opa-fm's, which is 0.", GIVEN(sm_key)),
	VALUE("sa_key", sa_key, key, "1",
	      "A query that carries it is trusted.", RANGE(1, UINT64_MAX)),
	VALUE("cc_key", cc_key, key, "0",
	      "On InfiniBand, the CC_Key that devices hold. It is sent with each request, and never set."),
	VALUE("replication_secret", replication_secret, secret, NULL,
	      "Signs what the master sends to its standbys. At least 16 characters."),
	NESTED(SHAPE_NAMED_SECTIONS, "api_users", api_users, api_user, "Who may call the API.")
) };
#undef OWNER

#define OWNER policy_group
static const struct section group_section = { PLACED, TABLE(
	LIST("port_guids", port_guids, guid, "These ports."),
	LIST("node_guids", node_guids, guid, "Every port of these nodes."),
	LIST("descriptions", descriptions, pattern,
	     "Every port of the nodes whose description, or its first word, matches."),
	VALUE("type", type, node_type, NULL,
	      "Only nodes of this type; on its own, all of them.")
) };
#undef OWNER

#define OWNER policy_multicast
#define GROUP_SETTINGS \
	VALUE("mtu", mtu, mtu, NULL, "A port with a smaller MTU cannot join. By default the broadcast group's, which is 2048.", UNSET), \
	VALUE("rate", rate_mbps, rate, NULL, "A slower port cannot join. By default the broadcast group's, which is 10G.", UNSET), \
	VALUE("sl", sl, number, NULL, "By default that of the partition's QoS class.", RANGE(0, SL_COUNT - 1), UNSET), \
	VALUE("qkey", qkey, hex, NULL, "By default 0x0b1b for IP groups, and 0 for others.", RANGE(0, UINT32_MAX), UNSET), \
	VALUE("traffic_class", traffic_class, number, "0", "For the global route header.", RANGE(0, 255), GIVEN(traffic_class)), \
	VALUE("flow_label", flow_label, number, "0", "For the global route header.", RANGE(0, 0xfffff), GIVEN(flow_label))
static const struct section broadcast_section = { PLACED, TABLE(
	GROUP_SETTINGS,
	VALUE("scope", scope, number, "2", "The scope in its MGID. 2 is this subnet.", RANGE(1, 14), GIVEN(scope))
) };
static const struct section multicast_section = { PLACED, TABLE(
	VALUE("mgid", mgid, mgid, NULL,
	      "In an IP group, a P_Key of 0 stands for the partition's.", .required = true),
	GROUP_SETTINGS
) };
#undef OWNER

#define OWNER policy_partition
static const struct section partition_section = { PLACED, TABLE(
	VALUE("pkey", pkey, pkey, NULL,
	      "Its key; the top bit is ignored. Only a partition named default may go without."),
	LIST("full", full, member, "Members that can talk to every member."),
	LIST("limited", limited, member, "Members that can talk to full members only."),
	VALUE("index0", index0, boolean, "false",
	      "Whether its key goes first in its members' tables, which is where most applications look.", BOUNCE),
	LIST("index0_for", index0_for, member,
	     "The same for these members only, unless they are in a partition with index0.", BOUNCE),
	VALUE("ipoib", ipoib, boolean, "false",
	      "Whether it has the broadcast group that IPoIB needs."),
	SECTION("broadcast", broadcast, broadcast, "The IPoIB broadcast group. Its MTU sets the interfaces' MTU."),
	NESTED(SHAPE_SECTIONS, "multicast", multicast, multicast, "Groups that exist even without members.")
) };
#undef OWNER

#define OWNER policy_class
static const struct section class_section = { PLACED, TABLE(
	VALUE("share", share, percent, NULL,
	      "Its part of a busy link. Classes that give none divide what is left.", RANGE(1, 100)),
	VALUE("priority", priority, boolean, "false",
	      "Whether it is sent ahead of the classes that share."),
	VALUE("sl", sl, number, NULL,
	      "Its SL. By default the lowest that is free.", RANGE(0, SL_COUNT - 1), UNSET),
	VALUE("max_mtu", mtu, mtu, NULL, "The largest MTU that its paths are given."),
	VALUE("max_rate", rate_mbps, rate, NULL, "The highest rate that its paths are given.")
) };
#undef OWNER

#define OWNER policy_rule
static const struct section rule_section = { PLACED, TABLE(
	VALUE("class", class, reference, NULL, "The class of the paths that match.", .required = true),
	LIST("partitions", partitions, reference, "The path is in one of these partitions.", FILLED),
	LIST("pkeys", pkeys, range, "The path has one of these P_Keys, without the top bit.", FILLED),
	LIST("asked_pkeys", asked_pkeys, range, "The query names one of these P_Keys.", FILLED),
	LIST("service_ids", service_ids, range, "The query names one of these services.", FILLED),
	LIST("qos_classes", qos_classes, range, "The query holds one of these QoSClass values.", FILLED),
	LIST("from", sources, member, "The path starts at one of these.", FILLED),
	LIST("to", destinations, member, "The path ends at one of these.", FILLED),
	LIST("either_end", either_end, member, "The path starts or ends at one of these.", FILLED),
	LIST("use_pkeys", use_pkeys, range,
	     "Paths that match may have only these P_Keys, and get the first that both ends share.", FILLED),
	VALUE("max_mtu", mtu, mtu, NULL, "The largest MTU that they are given."),
	VALUE("max_rate", rate_mbps, rate, NULL, "The highest rate that they are given."),
	VALUE("timeout", timeout, time_code, NULL, "Their packet lifetime, in place of subnet.timeout.", UNSET)
) };
#undef OWNER

#define OWNER policy_tables
static const struct section tables_section = { PLACED, TABLE(
	LIST("sl_to_vl", sl_to_vl, number,
	     "The VL of each of the 16 SLs; 15 discards. By default VL n for SL n.", RANGE(0, 15)),
	LIST("high", high, arbitration, "The high-priority arbitration table. By default empty."),
	LIST("low", low, arbitration, "The low-priority arbitration table. By default every VL alike."),
	VALUE("high_limit", high_limit, number, NULL, "In place of qos.high_limit.", RANGE(0, 255), UNSET)
) };
#undef OWNER

#define OWNER policy_raw_tables
static const struct section raw_section = { PLACED, TABLE(
	SECTION("all", all, tables, "For every port, unless its kind says otherwise."),
	SECTION("hosts", by_role[ROLE_HOST], tables, "For adapters' ports."),
	SECTION("routers", by_role[ROLE_ROUTER], tables, "For routers' ports."),
	SECTION("switch_ports", by_role[ROLE_SWITCH_EXTERNAL], tables, "For switches' external ports."),
	SECTION("switch_port0", by_role[ROLE_SWITCH_PORT0], tables, "For switches' own port 0.")
) };
#undef OWNER

#define OWNER policy_qos
static const struct section qos_section = { TABLE(
	NESTED(SHAPE_NAMED_SECTIONS, "classes", classes, class,
	       "Kinds of traffic. The class named default always exists, and takes what no rule matches."),
	NESTED(SHAPE_SECTIONS, "rules", rules, rule,
	       "A path takes the first rule whose conditions all hold."),
	VALUE("any_sl", any_sl, boolean, "false",
	      "Whether a query that names an SL gets it whatever its class."),
	VALUE("high_limit", high_limit, number, "16",
	      "How many 4 KiB of priority traffic may pass before another packet gets a turn. 255 is no limit.", RANGE(0, 255)),
	SECTION("tables", tables, raw,
		"Tables to write as they are, in place of shares and priorities. Routes then keep to one lane.")
) };
#undef OWNER

#define OWNER policy
const struct section policy_section = { TABLE(
	VALUE("version", version, number, "1", "The version of this format.", RANGE(1, 1)),
	SECTION("manager", manager, manager, "This manager, and its peers."),
	SECTION("subnet", subnet, subnet, "Addresses, and what every port is given."),
	SECTION("sweep", sweep, sweep, "How often and how fast the manager queries devices."),
	SECTION("routing", routing, routing, "How routes are made."),
	SECTION("congestion_control", congestion, congestion, "Switches mark packets in full queues, and their senders slow down."),
	SECTION("links", links, links, "Which links may be activated."),
	SECTION("topology", topology, topology, "The intended cabling."),
	SECTION("damping", damping, damping, "Links that flap or keep reporting errors."),
	SECTION("pm", pm, pm, "The performance manager."),
	SECTION("metrics", metrics, metrics, "Prometheus metrics over HTTP."),
	SECTION("api", api, api, "The HTTP API and the web page."),
	SECTION("sa", sa, sa, "Limits on what one host may ask of the subnet administrator."),
	SECTION("keys", keys, keys, "Management keys."),
	NESTED(SHAPE_NAMED_SECTIONS, "groups", groups, group,
	       "Named sets of ports, for partitions and QoS rules."),
	NESTED(SHAPE_NAMED_SECTIONS, "partitions", partitions, partition,
	       "Who may talk to whom. Without this key, every port is a full member of one IPoIB partition.", FILLED),
	SECTION("qos", qos, qos, "Quality of service.")
) };
#undef OWNER

/* clang-format on */

const struct setting *schema_find(const struct section *section, const char *path)
{
	size_t length = strcspn(path, ".");

	for (const struct setting *setting = section->settings; setting->key; setting++) {
		if (strncmp(setting->key, path, length) != 0 || setting->key[length])
			continue;
		if (!path[length])
			return setting;
		return setting->section ? schema_find(setting->section, path + length + 1) : NULL;
	}
	return NULL;
}

size_t setting_stride(const struct setting *setting)
{
	G_STATIC_ASSERT(sizeof(struct lid_claim) == sizeof(struct port_m_key));

	if (setting->shape == SHAPE_BY_GUID)
		return sizeof(struct port_m_key);
	return setting->section ? setting->section->size : setting->size;
}

struct any_list setting_list(const struct setting *setting, const void *base)
{
	struct any_list list;

	memcpy(&list, (const char *)base + setting->offset, sizeof(list));
	return list;
}
