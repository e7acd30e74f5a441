#include "sm/view/partitions.h"

#include <errno.h>

#include "sm/core/json.h"
#include "sm/core/snapshot.h"
#include "sm/core/subnet.h"
#include "sm/policy/file/values.h"
#include "sm/policy/tenants/host_index.h"

struct listing {
	const struct policy *policy;
	enum dialect dialect;
	const struct snapshot *snapshot; /* NULL before the first */
	struct host_index *hosts;
	bool with_members;
};

static json_t *member_json(const char *name, const char *kind, bool limited, bool index0)
{
	return json_pack("{ss ss ss sb}", "name", name, "kind", kind, "membership",
			 limited ? "limited" : "full", "index0", index0);
}

static json_t *present_ports(const struct listing *listing, const char *member)
{
	g_autoptr(GArray) guids = g_array_new(false, false, sizeof(uint64_t));
	json_t *ports = json_array();

	if (listing->hosts)
		host_index_find(listing->hosts, member, guids);
	for (unsigned i = 0; i < guids->len; i++)
		if (snapshot_find_guid(listing->snapshot, g_array_index(guids, uint64_t, i)) !=
		    NO_PORT)
			json_array_append_new(ports, json_guid(g_array_index(guids, uint64_t, i)));
	return ports;
}

static json_t *partition_json(const struct listing *listing, const char *name, uint16_t pkey,
			      bool ipoib, unsigned member_count)
{
	return json_pack("{ss so sb si so*}", "name", name, "pkey", json_sprintf("0x%04x", pkey),
			 "ipoib", ipoib, "member_count", member_count, "members",
			 listing->with_members ? json_array() : NULL);
}

static json_t *tenant_json(const struct listing *listing, const struct tenant *tenant)
{
	const struct tenant_settings *settings = &tenant->settings;
	g_autoptr(GPtrArray) members = tenant_list_members(tenant);
	json_t *json = partition_json(listing, settings->name, tenant->pkey, settings->ipoib,
				      members->len);

	json_object_update_new(
		json,
		json_pack("{ss sb sb so* so*}", "source", "tenant", "transient",
			  settings->transient, "in_force",
			  !policy_key_owner(listing->policy, listing->dialect, tenant->pkey), "mtu",
			  settings->mtu ? json_integer(mtu_bytes(settings->mtu)) : NULL, "rate",
			  settings->rate_mbps ? value_show_number(&type_rate, settings->rate_mbps) :
						NULL));
	for (unsigned i = 0; listing->with_members && i < members->len; i++) {
		const struct tenant_member *member = members->pdata[i];
		json_t *entry =
			member_json(member->name, member_guid(member->name) ? "guid" : "host",
				    member->limited, member->index0);

		json_object_set_new(entry, "ports", present_ports(listing, member->name));
		json_array_append_new(json_object_get(json, "members"), entry);
	}
	return json;
}

static void add_declared_members(json_t *json, const struct policy_partition *partition,
				 bool limited)
{
	const struct policy_members *members = limited ? &partition->limited : &partition->full;
	json_t *list = json_object_get(json, "members");

	for (unsigned i = 0; list && i < members->count; i++) {
		const struct policy_member *member = &members->at[i];

		json_array_append_new(
			list,
			member_json(member->name ?: member_name_of_guid(member->port_guid).text,
				    member->name ? "group" : "guid", limited, partition->index0));
	}
}

static uint16_t key_of(const struct listing *listing, const struct policy_partition *partition)
{
	return partition->pkey				    ?:
		       listing->dialect == DIALECT_OMNIPATH ? OMNIPATH_DEFAULT_PKEY :
							      PKEY_DEFAULT;
}

static json_t *declared_json(const struct listing *listing,
			     const struct policy_partition *partition)
{
	json_t *json =
		partition_json(listing, partition->name, key_of(listing, partition),
			       partition->ipoib, partition->full.count + partition->limited.count);

	json_object_update_new(json, json_pack("{ss sb}", "source", "policy", "in_force", true));
	add_declared_members(json, partition, false);
	add_declared_members(json, partition, true);
	return json;
}

static json_t *list(const struct listing *listing, const struct tenants *tenants)
{
	g_autoptr(GPtrArray) all = tenants_list(tenants);
	unsigned count;
	const struct policy_partition *declared = policy_partitions(listing->policy, &count);
	json_t *json = json_array();

	for (unsigned i = 0; i < count; i++)
		json_array_append_new(json, declared_json(listing, &declared[i]));
	for (unsigned i = 0; i < all->len; i++)
		json_array_append_new(json, tenant_json(listing, all->pdata[i]));
	return json;
}

static void show(const struct listing *listing, const struct tenants *tenants, const char *text,
		 struct control_call *call)
{
	const struct tenant *tenant;
	struct error err;
	int status = tenants_resolve(tenants, text, &tenant, &err);
	unsigned count;
	const struct policy_partition *declared = policy_partitions(listing->policy, &count);
	uint64_t pkey;

	for (unsigned i = 0; status == -ENOENT && i < count; i++) {
		if (type_pkey.parse(text, &pkey) ? pkey == key_of(listing, &declared[i]) :
						   strcmp(text, declared[i].name) == 0) {
			control_reply(call, declared_json(listing, &declared[i]));
			return;
		}
	}
	if (status)
		control_refuse(call, status, err.text);
	else
		control_reply(call, tenant_json(listing, tenant));
}

static void answer(struct subnet *subnet, void *tenants, struct control_call *call)
{
	const json_t *arguments = control_arguments(call);
	const char *which = json_string_value(json_object_get(arguments, "partition"));
	const struct snapshot *snapshot = slot_hold(&subnet->snapshot);
	struct listing listing = { slot_hold(&subnet->policy), subnet->dialect, snapshot,
				   snapshot ? host_index_new(snapshot->named ?: snapshot->fabric) :
					      NULL,
				   which || json_is_true(json_object_get(arguments, "members")) };

	tenants_follow(tenants, subnet->ledger, NULL);
	if (which)
		show(&listing, tenants, which, call);
	else
		control_reply(call, list(&listing, tenants));
	host_index_free(listing.hosts);
	shared_release(listing.policy);
	shared_release(snapshot);
}

const struct control_command partition_views[] = { { "partitions", .run = answer }, { 0 } };
