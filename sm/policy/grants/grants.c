#include "sm/policy/arena.h"
#include "sm/policy/file/validate.h"
#include "sm/policy/grants/grants_private.h"
#include "sm/policy/tenants/tenants.h"

enum { IPOIB_MTU_BYTES = 2048, IPOIB_RATE_MBPS = 10000 };

static const struct {
	uint16_t default_pkey;
	bool always_enforce; /* Omni-Path protects management by P_Key */
} dialects[DIALECT_COUNT] = {
	[DIALECT_INFINIBAND] = { PKEY_DEFAULT, false },
	[DIALECT_OMNIPATH] = { 0x0001, true },
};

const struct policy_partition open_partition = {
	.name = "default",
	.full = { &(const struct policy_member){ .name = "all", .kind = MEMBER_ALL }, 1 },
	.ipoib = true,
	.broadcast = { .qkey = UINT64_MAX,
		       .mtu = POLICY_UNSET,
		       .rate_mbps = POLICY_UNSET,
		       .sl = POLICY_UNSET,
		       .scope = SCOPE_SUBNET },
};

static const struct key_list no_keys;

const struct policy_partition *grants_partitions(const struct grants *grants, unsigned *count)
{
	*count = grants->policy->partitions.count ?: 1;
	return grants->policy->partitions.count ? grants->policy->partitions.at : &open_partition;
}

static unsigned first_set(unsigned own, unsigned inherited, unsigned fallback)
{
	return own != POLICY_UNSET ? own : inherited != POLICY_UNSET ? inherited : fallback;
}

/* A group's SL may be stated by way of QoS, and its MTU by way of a cap that lowers it. */
static uint8_t stated_of(const struct policy *policy, const struct policy_multicast *declared,
			 const struct policy_multicast *broadcast,
			 const struct granted_group *group)
{
	bool mtu = first_set(declared->mtu, broadcast->mtu, 0) ||
		   policy->subnet.mtu_cap < mtu_code(IPOIB_MTU_BYTES);
	bool rate = first_set(declared->rate_mbps, broadcast->rate_mbps, 0);
	bool qkey = declared->qkey != UINT64_MAX ||
		    (mgid_is_ip(group->mgid) && broadcast->qkey != UINT64_MAX);
	bool sl = declared->sl != POLICY_UNSET || policy->qos.classes.count > 1 || group->sl;

	return mtu * STATED_MTU | rate * STATED_RATE | qkey * STATED_QKEY | sl * STATED_SL |
	       declared->traffic_class_given * STATED_TRAFFIC_CLASS |
	       declared->flow_label_given * STATED_FLOW_LABEL |
	       (declared->scope_given || !group->broadcast) * STATED_SCOPE;
}

static void grant_group(struct grants *grants, const struct policy_partition *partition,
			const struct policy_multicast *declared)
{
	const struct policy_multicast *broadcast = &partition->broadcast;
	struct granted_group *group = &grants->groups[grants->group_count++];
	uint16_t pkey = grants_pkey_of(grants, partition);
	struct path_query any_path = { .from = NO_PORT, .to = NO_PORT, .pkey = pkey };

	multicast_mgid(declared, pkey, group->mgid);
	group->pkey = pkey | PKEY_FULL;
	group->broadcast = declared == broadcast;
	group->scope = group->mgid[1] & 0xf;
	group->mtu = first_set(declared->mtu, broadcast->mtu, mtu_code(IPOIB_MTU_BYTES));
	group->rate =
		rate_code(first_set(declared->rate_mbps, broadcast->rate_mbps, IPOIB_RATE_MBPS));
	group->sl = first_set(declared->sl, POLICY_UNSET, grants_path(grants, &any_path).sl);
	group->traffic_class = declared->traffic_class;
	group->flow_label = declared->flow_label;
	if (declared->mtu == POLICY_UNSET)
		group->mtu = MIN(group->mtu, grants->policy->subnet.mtu_cap);
	if (declared->qkey != UINT64_MAX)
		group->qkey = declared->qkey;
	else if (mgid_is_ip(group->mgid))
		group->qkey = broadcast->qkey != UINT64_MAX ? broadcast->qkey : IPOIB_QKEY;
	group->stated = stated_of(grants->policy, declared, broadcast, group);
}

void grant_groups(struct grants *grants)
{
	unsigned count, room = 0;
	const struct policy_partition *partitions = grants_partitions(grants, &count);

	for (unsigned i = 0; i < count; i++)
		room += partitions[i].ipoib + partitions[i].multicast.count;
	shared_release(grants->groups_arena);
	grants->groups_arena = arena_new();
	grants->group_count = 0;
	grants->groups = arena_alloc(grants->groups_arena, room * sizeof(*grants->groups));
	for (unsigned i = 0; i < count; i++) {
		if (partitions[i].ipoib)
			grant_group(grants, &partitions[i], &partitions[i].broadcast);
		for (unsigned j = 0; j < partitions[i].multicast.count; j++)
			grant_group(grants, &partitions[i], &partitions[i].multicast.at[j]);
	}
}

static void grant_tenants_keys(struct grants *grants, const struct grant_basis *basis)
{
	const struct fabric *fabric = basis->fabric;
	struct tenant_keys more;

	for (port_id port = 0; port < fabric->port_count; port++) {
		if (!grants->keys[port])
			continue;
		const struct node *node = node_of(fabric, port);

		tenants_keys(basis->tenants, fabric->ports[port].guid,
			     node->type == NODE_ADAPTER && !node->absent ? node->description : NULL,
			     &more);
		if (!more.count)
			continue;
		g_autofree struct key_list *list = key_list_extend(
			grants->keys[port], more.keys, more.count, more.index0, fabric->dialect);
		size_t size = sizeof(*list) + list->count * sizeof(uint16_t);

		grants->keys[port] = memcpy(arena_alloc(grants->arena, size), list, size);
	}
}

static void copy_keys_to_switch_ports(struct grants *grants, const struct fabric *fabric)
{
	for (port_id port = 0; port < fabric->port_count; port++) {
		port_id peer = fabric->ports[port].peer;

		if (peer == NO_PORT || node_is_switch(node_of(fabric, port)) ||
		    !node_is_switch(node_of(fabric, peer)))
			continue;
		grants->keys[peer] = grants->keys[port];
		grants->faces_host[peer] = true;
	}
}

static void grants_destroy(void *object)
{
	struct grants *grants = object;

	shared_release(grants->arena);
	shared_release(grants->groups_arena);
	shared_release(grants->revisions[false]);
	shared_release(grants->revisions[true]);
	shared_release(grants->policy);
	g_free(grants);
}

struct grants *grants_copy(const struct grants *grants)
{
	struct grants *copy = g_new(struct grants, 1);
	size_t first = offsetof(struct grants, policy);

	/* Other threads change the count. */
	memcpy((char *)copy + first, (const char *)grants + first, sizeof(*copy) - first);
	shared_init(copy, grants_destroy);
	shared_hold(copy->policy);
	shared_hold(copy->arena);
	shared_hold(copy->groups_arena);
	shared_hold(copy->revisions[false]);
	shared_hold(copy->revisions[true]);
	return copy;
}

struct grants *grants_of_ports(const struct grant_basis *basis)
{
	const struct policy *policy = basis->policy;
	const struct fabric *fabric = basis->fabric;
	port_id own_port = basis->own_port;
	struct grants *grants = g_new0(struct grants, 1);
	struct members *members = members_new(policy, fabric, own_port);
	struct grants *limit =
		policy->limit ? grants_when_renamed(policy->limit, fabric, own_port) : NULL;

	shared_init(grants, grants_destroy);
	grants->policy = shared_hold(policy);
	grants->arena = arena_new();
	grants->default_pkey = dialects[fabric->dialect].default_pkey;
	grants->dialect = fabric->dialect;
	grants->enforce = policy->subnet.enforce_partitions &&
			  (policy->partitions.count || dialects[fabric->dialect].always_enforce);
	grants->port_count = fabric->port_count;
	grants->keys = arena_alloc(grants->arena, fabric->port_count * sizeof(*grants->keys));
	grants->faces_host = arena_alloc(grants->arena, fabric->port_count * sizeof(bool));
	grant_keys(grants, fabric, members, limit);
	shared_release(limit);
	if (basis->tenants && tenants_size(basis->tenants).members)
		grant_tenants_keys(grants, basis);
	copy_keys_to_switch_ports(grants, fabric);
	grant_qos(grants, members);
	members_free(members);
	return grants;
}

struct grants *grants_make_all(const struct grant_basis *basis)
{
	struct grants *grants = grants_of_ports(basis);
	g_autoptr(GPtrArray) vports = vports_list(basis->vports, NO_PORT);
	g_autofree port_id *ids = g_new(port_id, vports->len);

	for (unsigned i = 0; i < vports->len; i++)
		ids[i] = ((const struct vport *)vports->pdata[i])->id;
	grant_revisions(grants, basis, ids, vports->len);
	grant_groups(grants);
	return grants;
}

struct grants *grants_make(const struct policy *policy, const struct fabric *fabric,
			   port_id own_port)
{
	return grants_make_all(
		&(struct grant_basis){ policy, NULL, fabric, &(struct vports){ 0 }, own_port });
}

struct grants *grants_when_renamed(const struct policy *policy, const struct fabric *fabric,
				   port_id own_port)
{
	struct fabric *renamed = fabric_copy(fabric);

	policy_name_nodes(policy, renamed);

	struct grants *grants = grants_make(policy, renamed, own_port);

	shared_release(renamed);
	return grants;
}

const struct policy *grants_policy(const struct grants *grants)
{
	return grants->policy;
}

const struct key_list *grants_keys(const struct grants *grants, port_id port)
{
	const struct revision *revision = grants_revision(grants, port);

	if (revision)
		return revision->keys;
	return port < grants->port_count && grants->keys[port] ? grants->keys[port] : &no_keys;
}

bool grants_enforced(const struct grants *grants, port_id port)
{
	return grants->enforce && port < grants->port_count && grants->faces_host[port];
}

uint16_t grants_default_pkey(const struct grants *grants)
{
	return grants->default_pkey;
}

uint16_t grants_membership(const struct grants *grants, port_id port, uint16_t pkey)
{
	return key_list_find(grants_keys(grants, port), pkey);
}

bool grants_share(const struct grants *grants, port_id a, port_id b, uint16_t pkey)
{
	uint16_t at_a = grants_membership(grants, a, pkey);
	uint16_t at_b = grants_membership(grants, b, pkey);

	return at_a && at_b && (a == b || (at_a | at_b) & PKEY_FULL);
}

/* OpenSM sorts keys as they lie on the wire, and a port's limited keys do not match themselves. */
static uint16_t key_as_opensm(const struct key_list *own, const struct key_list *other)
{
	uint16_t best = 0;

	for (unsigned i = 0; i < own->count; i++) {
		uint16_t key = own->keys[i];

		if (best &&
		    GUINT16_SWAP_LE_BE(pkey_base(key)) > GUINT16_SWAP_LE_BE(pkey_base(best)))
			continue;

		uint16_t theirs = key_list_find(other, key);

		if (theirs && (key | theirs) & PKEY_FULL)
			best = key;
	}
	return best;
}

uint16_t grants_shared_key(const struct grants *grants, port_id a, port_id b)
{
	const struct key_list *list = grants_keys(grants, a);

	if (grants->policy->sa.path_key == PATH_KEY_OPENSM) {
		uint16_t key = key_as_opensm(list, grants_keys(grants, b));

		if (key || a != b)
			return key;
	}
	if (grants_share(grants, a, b, list->fixed[0]))
		return list->fixed[0];
	for (unsigned i = 0; i < list->count; i++)
		if (grants_share(grants, a, b, list->keys[i]))
			return key_list_find(list, list->keys[i]);
	return 0;
}

const char *grants_partition_name(const struct grants *grants, uint16_t pkey)
{
	unsigned count;
	const struct policy_partition *partitions = grants_partitions(grants, &count);

	for (unsigned i = 0; i < count; i++)
		if (grants_pkey_of(grants, &partitions[i]) == pkey_base(pkey))
			return partitions[i].name;
	return NULL;
}

const struct granted_group *grants_groups(const struct grants *grants, unsigned *count)
{
	*count = grants->group_count;
	return grants->groups;
}
