#include <inttypes.h>

#include "ib/wire.h"
#include "sm/core/subnet.h"
#include "sm/policy/file/validate.h"
#include "sm/policy/file/values.h"
#include "sm/policy/grants/grants_private.h"
#include "sm/policy/tenants/host_index.h"
#include "sm/view/export.h"

static const char *const keywords[MEMBER_PORT] = {
	[MEMBER_ALL] = "ALL",
	[MEMBER_HOSTS] = "ALL_CAS",
	[MEMBER_SWITCHES] = "ALL_SWITCHES",
	[MEMBER_ROUTERS] = "ALL_ROUTERS",
	[MEMBER_MANAGERS] = "SELF",
};

struct lid_file {
	GString *text;
	GHashTable *guids;
	bool taken[LID_UNICAST_MAX + 1];
	unsigned lmc;
};

/* The first to ask for a GUID or a LID gets it. */
static void add_lid(struct lid_file *file, uint64_t guid, lid_t lid, unsigned lmc)
{
	lid_t count = lid % (1 << lmc) ? 1 : 1 << lmc;

	if (!lid || lid > LID_UNICAST_MAX || memchr(file->taken + lid, true, count) ||
	    !g_hash_table_add(file->guids, g_memdup2(&guid, sizeof(guid))))
		return;
	memset(file->taken + lid, true, count);
	g_string_append_printf(file->text, "0x%016" PRIx64 " 0x%04x 0x%04x\n\n", guid, lid,
			       lid + count - 1);
}

static void add_remembered_lid(void *context, const struct ledger_record *record)
{
	struct lid_file *file = context;

	if (record->key_size == sizeof(uint64_t) && record->value_size >= sizeof(lid_t))
		add_lid(file, field_get(record->key, FIELD(0, 0, 64)),
			field_get(record->value, FIELD(0, 0, 32)), file->lmc);
}

static GString *guid2lid(const struct snapshot *snapshot, struct ledger *ledger)
{
	const struct policy_subnet *subnet = &snapshot->policy->subnet;
	const struct fabric *fabric = snapshot->fabric;
	g_autoptr(GHashTable) guids =
		g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	g_autofree struct lid_file *file = g_new0(struct lid_file, 1);

	file->text = g_string_new(NULL);
	file->guids = guids;
	file->lmc = subnet->lmc;
	for (port_id port = 0; port < fabric->port_count; port++)
		if (port_is_addressable(fabric, port))
			add_lid(file, fabric->ports[port].guid, fabric->ports[port].lid,
				fabric->ports[port].lmc);
	for (unsigned i = 0; i < subnet->pinned_lids.count; i++)
		add_lid(file, subnet->pinned_lids.at[i].port_guid, subnet->pinned_lids.at[i].lid,
			subnet->lmc);
	ledger_each(ledger, LEDGER_LID, add_remembered_lid, file);
	return file->text;
}

static GString *guid2mkey(const struct snapshot *snapshot)
{
	const struct fabric *fabric = snapshot->fabric;
	GString *text = g_string_new(NULL);

	for (port_id port = 0; port < fabric->port_count; port++)
		if (port_is_addressable(fabric, port))
			g_string_append_printf(text, "0x%016" PRIx64 " 0x%016" PRIx64 "\n\n",
					       fabric->ports[port].guid,
					       snapshot_m_key(snapshot, port));
	return text;
}

struct partition_file {
	GString *text;
	const struct snapshot *snapshot;
	struct members *members;
	const char *standing;
	struct tenants *tenants;
	struct host_index *hosts;
};

static void add_guid(struct partition_file *file, uint64_t guid)
{
	g_string_append_printf(file->text, "\t0x%016" PRIx64 "=%s,\n", guid, file->standing);
}

/* OpenSM knows only port GUIDs, so a group is its present ports, and those that it lists. */
static void add_group(struct partition_file *file, const struct policy_member *member)
{
	const struct fabric *fabric = file->snapshot->fabric;
	const struct policy_group *group = &file->snapshot->policy->groups.at[member->group];
	const GArray *ports = members_ports(file->members, member);

	g_string_append_printf(file->text, "\t# %s\n", group->name);
	for (unsigned i = 0; i < ports->len; i++)
		add_guid(file, fabric->ports[g_array_index(ports, port_id, i)].guid);
	for (unsigned i = 0; i < group->port_guids.count; i++) {
		port_id port = fabric_find_port(fabric, group->port_guids.at[i]);

		if (port == NO_PORT || !port_is_addressable(fabric, port))
			add_guid(file, group->port_guids.at[i]);
	}
}

static void add_members(struct partition_file *file, const struct policy_members *members,
			enum member_kind kind, const char *standing)
{
	const struct policy_manager *manager = &file->snapshot->policy->manager;

	file->standing = standing;
	for (unsigned i = 0; i < members->count; i++) {
		if (members->at[i].kind != kind)
			continue;
		if (kind == MEMBER_PORT)
			add_guid(file, members->at[i].port_guid);
		else if (kind == MEMBER_GROUP)
			add_group(file, &members->at[i]);
		else
			g_string_append_printf(file->text, "\t%s=%s,\n", keywords[kind], standing);
		for (unsigned j = 0; kind == MEMBER_MANAGERS && j < manager->allowed.count; j++)
			add_guid(file, manager->allowed.at[j]);
	}
}

static void add_group_flags(GString *text, const struct granted_group *group)
{
	g_string_append_printf(text, ",mtu=%u,rate=%u,sl=%u,Q_Key=0x%x,TClass=%u,FlowLabel=%u",
			       group->mtu, group->rate, group->sl, group->qkey,
			       group->traffic_class, group->flow_label);
}

/* Hosts go first, since a port's own GUID outranks its host's name. */
static void add_tenant(struct partition_file *file, const struct tenant *tenant, bool by_guid)
{
	g_autoptr(GPtrArray) members = tenant_list_members(tenant);
	g_autoptr(GArray) guids = g_array_new(false, false, sizeof(uint64_t));

	for (unsigned i = 0; i < members->len; i++) {
		const struct tenant_member *member = members->pdata[i];

		if (by_guid != (member_guid(member->name) != 0))
			continue;
		file->standing = member->limited ? "limited" : "full";
		host_index_find(file->hosts, member->name, g_array_set_size(guids, 0));
		for (unsigned j = 0; j < guids->len; j++)
			add_guid(file, g_array_index(guids, uint64_t, j));
	}
}

/*
 * `groups` starts at this partition's, and is moved past them. The flag ipoib knows only one scope,
 * and a scope in the rule's head would add a copy of each other group.
 */
static void add_partition(struct partition_file *file, const struct policy_partition *partition,
			  const struct granted_group **groups)
{
	uint16_t pkey = grants_pkey_of(file->snapshot->grants, partition);
	const struct granted_group *end = *groups + partition->ipoib + partition->multicast.count;
	bool by_flag = partition->ipoib && (*groups)->scope == SCOPE_SUBNET;

	g_string_append_printf(file->text, "\n%s=0x%04x%s%s", partition->name, pkey,
			       partition->index0 ? ",indx0" : "", by_flag ? ",ipoib" : "");
	if (partition->ipoib)
		add_group_flags(file->text, *groups);
	g_string_append(file->text, " :\n");
	for (*groups += by_flag; *groups < end; ++*groups) {
		json_auto_t *mgid = type_mgid.show((*groups)->mgid);

		g_string_append_printf(file->text, "\tmgid=%s,scope=%u", json_string_value(mgid),
				       (*groups)->scope);
		add_group_flags(file->text, *groups);
		g_string_append_c(file->text, '\n');
	}
	/* The last mention wins there, so they go in rising order of precedence. */
	for (unsigned kind = MEMBER_ALL; kind <= MEMBER_PORT; kind++) {
		add_members(file, &partition->limited, kind, "limited");
		add_members(file, &partition->full, kind, "full");
	}
	/* Only the file's partitions have a place. */
	const struct tenant *tenant =
		partition->place.line ? NULL : tenants_find(file->tenants, pkey);

	for (unsigned by_guid = 0; tenant && by_guid < 2; by_guid++)
		add_tenant(file, tenant, by_guid);
	/* OpenSM refuses a line that starts with ';'. */
	if (g_str_has_suffix(file->text->str, ",\n"))
		g_string_truncate(file->text, file->text->len - 2);
	else
		g_string_append(file->text, "\tNONE");
	g_string_append(file->text, " ;\n");
}

/* The key that the rules so far put at the port's index 0: there the last claim holds. */
static uint16_t last_claim(const struct grants *grants, port_id port)
{
	unsigned count;
	const struct policy_partition *partitions = grants_partitions(grants, &count);

	while (count--) {
		uint16_t pkey = grants_pkey_of(grants, &partitions[count]);

		if (partitions[count].index0 && grants_membership(grants, port, pkey))
			return pkey;
	}
	return PKEY_DEFAULT;
}

/* A rule also sets its partition's SL, so each of these repeats that. */
static void mend_index0(struct partition_file *file)
{
	const struct grants *grants = file->snapshot->grants;
	const struct fabric *fabric = file->snapshot->fabric;
	unsigned count;
	const struct granted_group *groups = grants_groups(grants, &count);

	for (port_id port = 0; port < fabric->port_count; port++) {
		uint16_t key = grants_keys(grants, port)->fixed[0];
		unsigned sl = 0;

		if (!port_is_addressable(fabric, port) || !key ||
		    pkey_base(key) == last_claim(grants, port))
			continue;
		for (unsigned i = 0; i < count; i++)
			if (groups[i].broadcast && groups[i].pkey == (key | PKEY_FULL))
				sl = groups[i].sl;
		g_string_append_printf(file->text, "0x%04x,indx0,sl=%u : 0x%016" PRIx64 "=%s ;\n",
				       pkey_base(key), sl, fabric->ports[port].guid,
				       key & PKEY_FULL ? "full" : "limited");
	}
}

static GString *partitions_conf(const struct snapshot *snapshot, struct ledger *ledger)
{
	struct partition_file file = {
		.text = g_string_new(
			"# Exported by maism. Its groups became the ports that they held then.\n"),
		.snapshot = snapshot,
		.members = members_new(snapshot->policy, snapshot->fabric, snapshot->self),
		.tenants = tenants_new(),
		.hosts = host_index_new(snapshot->named ?: snapshot->fabric),
	};
	unsigned count, group_count;
	const struct policy_partition *partitions = grants_partitions(snapshot->grants, &count);
	const struct granted_group *groups = grants_groups(snapshot->grants, &group_count);

	tenants_follow(file.tenants, ledger, NULL);
	for (unsigned i = 0; i < count; i++)
		add_partition(&file, &partitions[i], &groups);
	mend_index0(&file);
	members_free(file.members);
	tenants_free(file.tenants);
	host_index_free(file.hosts);
	return file.text;
}

json_t *export_opensm(const struct snapshot *snapshot, struct ledger *ledger)
{
	g_autoptr(GString) lids = guid2lid(snapshot, ledger), keys = guid2mkey(snapshot);
	g_autoptr(GString) partitions = partitions_conf(snapshot, ledger);

	return json_pack("{ss ss ss}", "guid2lid", lids->str, "guid2mkey", keys->str,
			 "partitions.conf", partitions->str);
}

static void run_export(struct subnet *subnet, G_GNUC_UNUSED void *state, struct control_call *call)
{
	const struct snapshot *snapshot = slot_hold(&subnet->snapshot);

	if (subnet->dialect != DIALECT_INFINIBAND)
		control_fail(call, "OpenSM cannot manage an Omni-Path fabric");
	else if (!snapshot || !snapshot->grants)
		control_fail(call,
			     "the fabric has not been read yet; see `maism status`, and try again");
	else
		control_reply(call, export_opensm(snapshot, subnet->ledger));
	shared_release(snapshot);
}

/* It changes nothing, but its answer holds the keys. */
const struct control_command policy_commands[] = {
	{ .name = "export", .changes = true, .run = run_export },
	{ 0 },
};
