/*
 * grants: what a policy gives each port of one fabric: P_Keys, multicast groups, SLs and VLs.
 *
 * Grants are immutable and counted, and any thread may read them. They are indexed as their fabric
 * is, and do not hold it. Make new ones when the policy changes, an end port comes or goes, or a
 * description changes. A port that is newer than the grants has no keys.
 *
 * When a virtual port comes or goes, or a tenant's members change, revise them instead: that shares
 * all the rest. Wherever an end port is asked for below, a virtual port will do.
 */
#pragma once

#include "ib/vports.h"
#include "sm/policy/policy.h"

struct grants;
struct tenants;

/* `own_port` is the manager's end port, or NO_PORT. Release grants with shared_release(). */
struct grants *grants_make(const struct policy *policy, const struct fabric *fabric,
			   port_id own_port);
/* The same once the policy's node name map is applied, which may move nodes between groups. */
struct grants *grants_when_renamed(const struct policy *policy, const struct fabric *fabric,
				   port_id own_port);
const struct policy *grants_policy(const struct grants *grants);

/* All that a running manager's grants follow from. */
struct grant_basis {
	const struct policy *policy;
	const struct tenants *tenants; /* or NULL */
	const struct fabric *fabric;
	const struct vports *vports;
	port_id own_port;
};

struct grants *grants_make_all(const struct grant_basis *basis);
/*
 * Works out these endpoints again, and the switch ports that face them. The fabric must be the same
 * as before, and so must the policy, but for partitions that list no members.
 */
struct grants *grants_revise(const struct grants *old, const struct grant_basis *basis,
			     const port_id *endpoints, unsigned count);
/* Whether both come from one grants_make_all(), and so are quick to compare. */
bool grants_are_akin(const struct grants *a, const struct grants *b);
/* Appends the port_id of each port and virtual port whose keys differ. */
void grants_compare(const struct grants *before, const struct grants *after, GArray *changed);

/* What stands in for the partitions of a policy that has none. */
extern const struct policy_partition open_partition;

/* P_Keys */

enum { KEYS_FIXED_MAX = 3 };

/* In grants_make(), ports with equal keys share one list, so its pointers can be compared. */
struct key_list {
	/*
	 * The keys that belong at the first indexes; 0 where none does. Omni-Path fixes the
	 * management keys at 1 and 2.
	 */
	uint16_t fixed[KEYS_FIXED_MAX];
	bool index0_claimed; /* by a partition, and not merely by default */
	unsigned count;
	uint16_t keys[]; /* all of them, with PKEY_FULL where it is due, by rising low 15 bits */
};

bool key_list_equal(const struct key_list *a, const struct key_list *b);
static inline uint16_t pkey_base(uint16_t pkey)
{
	return pkey & ~PKEY_FULL;
}

/* The key as the list holds it, or 0. Of Omni-Path's two management keys, the full one. */
uint16_t key_list_find(const struct key_list *list, uint16_t pkey);

/* Never NULL. An external switch port has the keys of all the endpoints that it faces. */
const struct key_list *grants_keys(const struct grants *grants, port_id port);
/*
 * Whether this external switch port should check P_Keys, provided that its switch can and they
 * fit. If not, its table does not matter.
 */
bool grants_enforced(const struct grants *grants, port_id port);
/* The partition that applications use unless told otherwise: 0x7fff, or 0x0001 on Omni-Path. */
uint16_t grants_default_pkey(const struct grants *grants);

/* These take end ports, and ignore the membership bit of `pkey`. */

/* The key as the port holds it, with PKEY_FULL for a full member, or 0. */
uint16_t grants_membership(const struct grants *grants, port_id port, uint16_t pkey);
/* Both are members and one is full, or they are the same member. */
bool grants_share(const struct grants *grants, port_id a, port_id b, uint16_t pkey);
/* A key that they share, as `a` holds it, or 0. Among several, sa.path_pkey chooses. */
uint16_t grants_shared_key(const struct grants *grants, port_id a, port_id b);
/* The policy's name for a partition, or NULL. */
const char *grants_partition_name(const struct grants *grants, uint16_t pkey);

struct key_layout {
	bool changed;
	unsigned left_out; /* keys that do not fit; management keys and those in use go in first */
	bool needs_bounce; /* index 0 cannot be given to its partition while the port is in use */
};

/*
 * Lays `want` over the table that a port holds, and fills `table`; both have `capacity` entries, in
 * host order. A key that stays keeps its index, one that goes leaves a hole, and a hole is reused
 * last, since a queue pair may still point at it. Only when the port is not `in_use` (it is not
 * Active, or is an external switch port) do keys make way for the fixed ones.
 */
struct key_layout key_list_lay(const struct key_list *want, const uint16_t *have, unsigned capacity,
			       bool in_use, uint16_t *table);

/* Multicast */

enum {
	STATED_MTU = 1 << 0,
	STATED_RATE = 1 << 1,
	STATED_QKEY = 1 << 2,
	STATED_SL = 1 << 3,
	STATED_TRAFFIC_CLASS = 1 << 4,
	STATED_FLOW_LABEL = 1 << 5,
	STATED_SCOPE = 1 << 6,
};

/* A group that exists without members: an IPoIB broadcast group, or a declared one. */
struct granted_group {
	uint8_t mgid[16];
	uint32_t qkey, flow_label;
	uint16_t pkey; /* with PKEY_FULL */
	uint8_t mtu, rate; /* codes */
	uint8_t sl, traffic_class, scope;
	uint8_t stated; /* STATED_ flags: what the policy decides; the rest are mere defaults */
	bool broadcast;
};

/* In the policy's order, each broadcast group before the others of its partition. */
const struct granted_group *grants_groups(const struct grants *grants, unsigned *count);

/* QoS */

struct path_query {
	port_id from, to; /* end ports */
	uint16_t pkey;
	bool pkey_asked; /* the query names it, and so no rule may choose another */
	bool has_service_id, has_qos_class;
	uint64_t service_id;
	uint16_t qos_class;
};

struct path_grant {
	uint8_t sl;
	uint8_t mtu; /* a cap, as a code, or 0 */
	uint32_t rate_mbps; /* a cap, or 0 */
	uint16_t pkey; /* 0 if its rule allows the path none */
	uint8_t timeout; /* a code */
};

struct path_grant grants_path(const struct grants *grants, const struct path_query *query);
/* Whether a query that names an SL may have it, in place of its class's. */
bool grants_any_sl(const struct grants *grants);
/* Whether ports of this role drop the SL's packets. */
bool grants_discard(const struct grants *grants, enum port_role role, uint8_t sl);

struct vl_query {
	enum port_role role;
	unsigned vls; /* data VLs in operation on the port's link */
	bool split; /* it has two lanes: see ib/lanes.h */
	unsigned high_cap, low_cap; /* entries in the port's arbitration tables */
};

/* Unused entries are zero, so equal tables compare equal as memory. */
struct vl_tables {
	uint8_t sl_to_vl[SL_COUNT]; /* for packets that leave by this port; 15 discards */
	uint8_t vls_used; /* the highest data VL in that map, plus 1 */
	uint8_t raise; /* the map is for lane 0, and the VLs of lane 1 are so much higher */
	uint8_t high_limit;
	uint8_t high_count, low_count;
	struct arbitration_entry high[ARBITRATION_MAX], low[ARBITRATION_MAX];
};

/* False without QoS, so that on one lane any tables will do, unless they discard an SL. */
bool grants_need_vl_tables(const struct grants *grants);
/* Whether the port could be split and still give each class VLs of its own. */
bool policy_leaves_lanes(const struct policy *policy, const struct vl_query *query);
/* How many VLs each lane has on a split link. */
unsigned lane_width(unsigned vls);
/* Classes share VLs when there are too few, the priority ones last. */
void grants_vl_tables(const struct grants *grants, const struct vl_query *query,
		      struct vl_tables *tables);
enum port_role port_role_of(const struct fabric *fabric, port_id port);
