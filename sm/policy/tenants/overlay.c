/* Where tenants and the policy meet. */
#include <errno.h>

#include "sm/policy/arena.h"
#include "sm/policy/file/validate.h"
#include "sm/policy/grants/grants.h"
#include "sm/policy/review.h"
#include "sm/policy/tenants/tenants.h"

const struct policy_partition *policy_partitions(const struct policy *policy, unsigned *count)
{
	*count = policy->partitions.count ?: 1;
	return policy->partitions.count ? policy->partitions.at : &open_partition;
}

const char *policy_key_owner(const struct policy *policy, enum dialect dialect, uint16_t pkey)
{
	for (unsigned i = 0; i < policy->partitions.count; i++)
		if (policy->partitions.at[i].pkey == pkey)
			return policy->partitions.at[i].name;
	return pkey == PKEY_DEFAULT ||
			       (dialect == DIALECT_OMNIPATH && pkey == OMNIPATH_DEFAULT_PKEY) ?
		       open_partition.name :
		       NULL;
}

static struct policy_partition partition_of(const struct tenant *tenant,
					    const struct policy *policy)
{
	struct policy_partition partition = {
		.name = arena_string(policy->arena, tenant->settings.name),
		.pkey = tenant->pkey,
		.ipoib = tenant->settings.ipoib,
		.broadcast = open_partition.broadcast,
	};

	partition.broadcast.mtu = MIN(tenant->settings.mtu, policy->subnet.mtu_cap) ?: POLICY_UNSET;
	partition.broadcast.rate_mbps = tenant->settings.rate_mbps ?: POLICY_UNSET;
	return partition;
}

struct policy *tenants_lay_over(struct tenants *tenants, const struct policy *policy,
				enum dialect dialect)
{
	struct policy *laid = policy_copy(policy);
	g_autoptr(GPtrArray) list = tenants_list(tenants);

	/* Switch ports go on checking keys after the last, since a silent host may still hold its.
	 */
	if (!tenants_have_used(tenants, 0))
		return laid;
	unsigned count;
	const struct policy_partition *declared = policy_partitions(policy, &count);

	laid->arena = arena_new();
	arena_keep(laid->arena, policy->arena);
	shared_release(policy->arena);

	struct policy_partition *all = arena_alloc(laid->arena, (count + list->len) * sizeof(*all));

	memcpy(all, declared, count * sizeof(*all));
	for (unsigned i = 0; i < list->len; i++) {
		struct tenant *tenant = list->pdata[i];

		tenant->shadowed = policy_key_owner(policy, dialect, tenant->pkey);
		if (!tenant->shadowed)
			all[count++] = partition_of(tenant, laid);
	}
	laid->partitions.at = all;
	laid->partitions.count = count;
	return laid;
}

static const char *collision_with(const struct policy *policy, enum dialect dialect,
				  const struct tenant *tenant)
{
	const char *name = tenant->settings.name;

	return policy_key_owner(policy, dialect, tenant->pkey) ?:
		       policy_find_partition(policy, name)     ? name :
								 NULL;
}

const struct policy_partition *policy_find_partition(const struct policy *policy, const char *name)
{
	for (unsigned i = 0; i < policy->partitions.count; i++)
		if (strcmp(policy->partitions.at[i].name, name) == 0)
			return &policy->partitions.at[i];
	return NULL;
}

int tenants_check_policy(const struct tenants *tenants, const struct policy *next,
			 const struct policy *running, enum dialect dialect, struct error *err)
{
	g_autoptr(GPtrArray) list = tenants_list(tenants);

	for (unsigned i = 0; i < list->len; i++) {
		const struct tenant *tenant = list->pdata[i];
		const char *partition = collision_with(next, dialect, tenant);

		if (partition && !collision_with(running, dialect, tenant))
			return error_set(
				err, -EEXIST,
				"%s gives partition \"%s\" the name or the P_Key of the "
				"tenant %s (0x%04x). Choose another, or delete the tenant. "
				"To put the file's partition in its place, use `maism "
				"reload --force`",
				next->path, partition, tenant->settings.name, tenant->pkey);
	}
	return 0;
}

int tenants_check_room(struct tenants *tenants, const struct policy *next,
		       const struct fabric *fabric, port_id own_port, struct error *err)
{
	FAULTS(faults);

	if (!tenants_size(tenants).members)
		return 0;
	struct policy *laid = tenants_lay_over(tenants, next, fabric->dialect);
	struct fabric *renamed = fabric_copy(fabric);

	policy_name_nodes(next, renamed);

	struct grants *grants = grants_make_all(
		&(struct grant_basis){ laid, tenants, renamed, &(struct vports){ 0 }, own_port });

	faults.file = next->path;
	review_capacity(grants, fabric, &faults);
	shared_release(grants);
	shared_release(renamed);
	shared_release(laid);
	return faults_summarize(&faults, err);
}
