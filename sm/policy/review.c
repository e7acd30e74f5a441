#include "sm/policy/review.h"
#include "ib/selection.h"
#include "sm/core/json.h"
#include "sm/policy/file/values.h"
#include "sm/policy/grants/grants_private.h"
#include "sm/view/words.h"

enum { NAMES_ROOM = 300 };

enum group_use { USED_FOR_QOS = 1, USED_FOR_ACCESS = 2 };

void review_append_ports(GString *text, const json_t *ports, size_t count)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	size_t named = json_array_size(ports);

	for (size_t i = 0; i < named; i++) {
		const json_t *port = json_array_get(ports, i);

		g_ptr_array_add(names, g_strdup((json_integer_at(port, "port") ? words_port :
										 words_node)(port)
							.text));
	}
	g_autofree char *words = names_in_words(names, NAMES_ROOM);

	g_string_append(text, words);
	if (count > named)
		g_string_append_printf(text, " and %zu more (see --json)", count - named);
}

typedef void member_visitor(void *context, const struct policy_member *member, enum group_use use);

static void visit_list(const struct policy_members *members, member_visitor *visit, void *context,
		       enum group_use use)
{
	for (unsigned i = 0; i < members->count; i++)
		visit(context, &members->at[i], use);
}

static void visit_members(const struct policy *policy, member_visitor *visit, void *context)
{
	for (unsigned i = 0; i < policy->partitions.count; i++) {
		visit_list(&policy->partitions.at[i].full, visit, context, USED_FOR_ACCESS);
		visit_list(&policy->partitions.at[i].limited, visit, context, USED_FOR_ACCESS);
		visit_list(&policy->partitions.at[i].index0_for, visit, context, USED_FOR_QOS);
	}
	for (unsigned i = 0; i < policy->qos.rules.count; i++) {
		visit_list(&policy->qos.rules.at[i].sources, visit, context, USED_FOR_QOS);
		visit_list(&policy->qos.rules.at[i].destinations, visit, context, USED_FOR_QOS);
		visit_list(&policy->qos.rules.at[i].either_end, visit, context, USED_FOR_QOS);
	}
}

static void note_use(void *uses, const struct policy_member *member, enum group_use use)
{
	if (member->kind == MEMBER_GROUP)
		((uint8_t *)uses)[member->group] |= use;
}

void review_policy(const struct policy *policy, struct faults *faults)
{
	g_autofree uint8_t *uses = g_new0(uint8_t, policy->groups.count + 1);
	bool warned = false;

	visit_members(policy, note_use, uses);
	for (unsigned i = 0; i < policy->groups.count; i++) {
		const struct policy_group *group = &policy->groups.at[i];

		if (!uses[i])
			faults_warn(faults, group->place, "nothing uses the group \"%s\"",
				    group->name);
		if (warned || !(uses[i] & USED_FOR_ACCESS) || !group->descriptions.count ||
		    group->type == NODE_SWITCH)
			continue;
		warned = true;
		faults_warn(faults, group->place,
			    "root on a new host chooses its first description, and so can join the "
			    "partitions of \"%s\" or of any group like it; where new hosts are not "
			    "trusted, use GUIDs",
			    group->name);
	}
	if (policy->manager.allowed.count && !policy->secrets.m_key &&
	    !policy->secrets.port_m_keys.count)
		faults_warn(faults, (struct place){ 0 },
			    "without an m_key, a manager that is not in manager.allowed can still "
			    "write to devices; set one in the keys file");
}

static void review_group_mtus(const struct grants *grants, enum dialect dialect,
			      struct faults *faults)
{
	static const uint32_t largest_mtu[DIALECT_COUNT] = {
		[DIALECT_INFINIBAND] = 4096, [DIALECT_OMNIPATH] = 10240
	};
	uint32_t limit = MIN(largest_mtu[dialect], mtu_bytes(grants->policy->subnet.mtu_cap));
	unsigned count;
	const struct granted_group *groups = grants_groups(grants, &count);

	for (unsigned i = 0; i < count; i++)
		if (mtu_bytes(groups[i].mtu) > limit)
			faults_error(faults, (struct place){ 0 },
				     "no port could join a group of partition \"%s\" with the mtu "
				     "%u; links here carry at most %u",
				     grants_partition_name(grants, groups[i].pkey),
				     mtu_bytes(groups[i].mtu), limit);
}

void review_capacity(const struct grants *grants, const struct fabric *fabric,
		     struct faults *faults)
{
	g_autoptr(GHashTable) reported = g_hash_table_new(NULL, NULL);

	review_group_mtus(grants, fabric->dialect, faults);
	for (port_id port = 0; port < fabric->port_count; port++) {
		const struct key_list *list = grants_keys(grants, port);
		const struct node *node = node_of(fabric, port);

		/* A switch's own port often holds only 8 keys, and runs no jobs. */
		if (node_is_switch(node) || !node->partition_cap ||
		    list->count <= node->partition_cap || !g_hash_table_add(reported, (void *)list))
			continue;
		faults_error(faults, (struct place){ 0 },
			     "%s would need %u P_Keys and holds %u; take it out of some partitions",
			     port_name(fabric, port).text, list->count, node->partition_cap);
	}
}

struct review {
	const struct policy *policy;
	const struct fabric *fabric;
	const struct grants *grants;
	struct faults *faults;
	struct members *members;
	struct vports vports;
};

static port_id expect_port(struct review *r, uint64_t guid, struct place place, const char *where)
{
	port_id port = fabric_find_port(r->fabric, guid);

	if (port == NO_PORT)
		faults_warn(r->faults, place, "%s%s matches no port%s",
			    value_format(&type_guid, guid).text, where,
			    fabric_find_node(r->fabric, guid) != NO_NODE ?
				    "; it is a node's GUID, which belongs in a group's node_guids" :
				    "");
	return port;
}

/* Machines stop and start, so no GUID is amiss for being absent. */
static bool may_be_virtual(const struct review *r, uint64_t guid)
{
	return vports_find_guid(&r->vports, guid) ||
	       (r->policy->subnet.virtual_ports && fabric_find_port(r->fabric, guid) == NO_PORT &&
		fabric_find_node(r->fabric, guid) == NO_NODE);
}

static void expect_member(void *review, const struct policy_member *member,
			  G_GNUC_UNUSED enum group_use use)
{
	if (member->kind == MEMBER_PORT && !may_be_virtual(review, member->port_guid))
		expect_port(review, member->port_guid, member->place, "");
}

static void review_group(struct review *r, const struct policy_group *group)
{
	g_autofree char *where = g_strdup_printf(" in group \"%s\"", group->name);

	for (unsigned i = 0; i < group->port_guids.count; i++)
		if (!may_be_virtual(r, group->port_guids.at[i]))
			expect_port(r, group->port_guids.at[i], group->place, where);
	for (unsigned i = 0; i < group->node_guids.count; i++)
		if (fabric_find_node(r->fabric, group->node_guids.at[i]) == NO_NODE)
			faults_warn(r->faults, group->place, "%s%s matches no node",
				    value_format(&type_guid, group->node_guids.at[i]).text, where);
	for (unsigned i = 0; i < group->descriptions.count; i++) {
		g_autoptr(GArray) ports =
			members_by_pattern(r->members, group, group->descriptions.at[i]);

		if (!ports->len)
			faults_warn(r->faults, group->place, "\"%s\"%s matches no node",
				    group->descriptions.at[i], where);
	}
}

void review_members(const struct policy *policy, const struct fabric *fabric,
		    const struct vports *vports, struct faults *faults)
{
	struct review r = { policy, fabric, NULL, faults, members_new(policy, fabric, NO_PORT),
			    *vports };

	visit_members(policy, expect_member, &r);
	for (unsigned i = 0; i < policy->groups.count; i++)
		review_group(&r, &policy->groups.at[i]);
	members_free(r.members);
}

static void review_names(struct review *r)
{
	const struct policy *policy = r->policy;

	review_members(policy, r->fabric, &r->vports, r->faults);
	for (unsigned i = 0; i < policy->manager.allowed.count; i++)
		expect_port(r, policy->manager.allowed.at[i], (struct place){ 0 },
			    " in manager.allowed");
	for (unsigned i = 0; i < policy->subnet.pinned_lids.count; i++) {
		const struct lid_claim *pin = &policy->subnet.pinned_lids.at[i];
		port_id port = expect_port(r, pin->port_guid, (struct place){ 0 },
					   " in subnet.pinned_lids");

		if (port != NO_PORT && !node_is_switch(node_of(r->fabric, port)) &&
		    pin->lid % (1 << policy->subnet.lmc))
			faults_error(r->faults, (struct place){ 0 },
				     "the LID %u pinned to %s must be a multiple of %u, since "
				     "subnet.lmc is %u",
				     pin->lid, port_name(r->fabric, port).text,
				     1 << policy->subnet.lmc, policy->subnet.lmc);
	}
}

/* The ports that share one list of keys. */
struct holding {
	const struct key_list *list;
	json_t *ports;
	port_id slowest_host;
};

struct tally {
	const struct policy_partition *partition;
	json_t *name;
	unsigned full, limited;
	port_id slowest_host;
};

static port_id slower_host(const struct fabric *fabric, port_id host, port_id other)
{
	if (other == NO_PORT || node_of(fabric, other)->type != NODE_ADAPTER)
		return host;
	return host != NO_PORT && rate_mbps(fabric->ports[host].rate) <=
					  rate_mbps(fabric->ports[other].rate) ?
		       host :
		       other;
}

static struct holding *holding_of(GPtrArray *holdings, GHashTable *by_list,
				  const struct key_list *list)
{
	struct holding *holding = g_hash_table_lookup(by_list, list);

	if (!holding) {
		holding = g_new(struct holding, 1);
		*holding = (struct holding){ list, json_array(), NO_PORT };
		g_hash_table_insert(by_list, (void *)list, holding);
		g_ptr_array_add(holdings, holding);
	}
	return holding;
}

static guint hash_keys(const void *keys)
{
	const struct key_list *list = keys;
	guint hash = list->fixed[0];

	for (unsigned i = 0; i < list->count; i++)
		hash = hash * 31 + list->keys[i];
	return hash;
}

static gboolean same_keys(const void *a, const void *b)
{
	return key_list_equal(a, b);
}

static void gather_vports(struct review *r, GPtrArray *holdings)
{
	g_autoptr(GHashTable) by_keys = g_hash_table_new(hash_keys, same_keys);
	g_autoptr(GPtrArray) vports = vports_list(&r->vports, NO_PORT);

	for (unsigned i = 0; i < vports->len; i++) {
		const struct vport *vport = vports->pdata[i];

		json_array_append_new(
			holding_of(holdings, by_keys, grants_keys(r->grants, vport->id))->ports,
			json_pack("{so so}", "name",
				  json_sprintf("virtual port %s",
					       value_format(&type_guid, vport->guid).text),
				  "guid", json_guid(vport->guid)));
	}
}

static GPtrArray *gather_holdings(struct review *r)
{
	g_autoptr(GHashTable) by_list = g_hash_table_new(NULL, NULL);
	GPtrArray *holdings = g_ptr_array_new_with_free_func(g_free);

	for (port_id port = 0; port < r->fabric->port_count; port++) {
		if (!port_is_addressable(r->fabric, port))
			continue;
		struct holding *holding =
			holding_of(holdings, by_list, grants_keys(r->grants, port));

		json_array_append_new(holding->ports, json_port(r->fabric, port));
		holding->slowest_host = slower_host(r->fabric, holding->slowest_host, port);
	}
	gather_vports(r, holdings);
	return holdings;
}

static void warn_of_holding(struct review *r, const struct holding *holding, bool any_partition,
			    const struct policy_partition *lost_claim)
{
	g_autoptr(GString) ports = g_string_new(NULL);

	review_append_ports(ports, holding->ports, json_array_size(holding->ports));
	if (lost_claim)
		faults_warn(r->faults, lost_claim->place,
			    "an earlier partition claims index 0 too, and gets it, on %s",
			    ports->str);
	if (!any_partition && holding->slowest_host != NO_PORT)
		faults_warn(
			r->faults, (struct place){ 0 },
			"no partition has these ports, so they reach the SA and nothing else: %s",
			ports->str);
}

/* Takes over the holding's ports. */
static json_t *count_holding(struct review *r, const struct holding *holding, struct tally *tallies)
{
	const struct key_list *list = holding->list;
	const struct policy_partition *lost_claim = NULL;
	json_t *full = json_array(), *limited = json_array();
	bool any_partition = false;

	for (unsigned i = 0; i < list->count; i++) {
		uint16_t key = list->keys[i];
		struct tally *tally = &tallies[pkey_base(key)];

		if (i + 1 < list->count && pkey_base(list->keys[i + 1]) == pkey_base(key))
			continue;
		json_array_append(key & PKEY_FULL ? full : limited, tally->name);
		*(key & PKEY_FULL ? &tally->full : &tally->limited) +=
			json_array_size(holding->ports);
		tally->slowest_host =
			slower_host(r->fabric, tally->slowest_host, holding->slowest_host);
		any_partition |= tally->partition != NULL;
		if (tally->partition && tally->partition->index0 && key != list->fixed[0])
			lost_claim = tally->partition;
	}
	warn_of_holding(r, holding, any_partition, lost_claim);
	return json_pack("{sO? so so so}", "index0", tallies[pkey_base(list->fixed[0])].name,
			 "full", full, "limited", limited, "ports", holding->ports);
}

static void warn_of_partitions(struct review *r, const struct tally *tallies)
{
	unsigned count;
	const struct granted_group *groups = grants_groups(r->grants, &count);

	for (unsigned i = 0; i < r->policy->partitions.count; i++) {
		const struct policy_partition *partition = &r->policy->partitions.at[i];
		uint16_t pkey = grants_pkey_of(r->grants, partition);

		if (!tallies[pkey].full && pkey != PKEY_DEFAULT)
			faults_warn(
				r->faults, partition->place,
				"partition \"%s\" has no full member here, so it carries nothing",
				partition->name);
	}
	for (unsigned i = 0; i < count; i++) {
		const struct tally *tally = &tallies[pkey_base(groups[i].pkey)];

		if (groups[i].broadcast && tally->slowest_host != NO_PORT &&
		    rate_mbps(r->fabric->ports[tally->slowest_host].rate) <
			    rate_code_mbps(groups[i].rate))
			faults_warn(r->faults, tally->partition->place,
				    "%s is too slow to join the IPoIB group of \"%s\"; lower "
				    "broadcast.rate",
				    port_name(r->fabric, tally->slowest_host).text,
				    tally->partition->name);
	}
}

static json_t *review_grants(struct review *r)
{
	g_autofree struct tally *tallies = g_new0(struct tally, PKEY_FULL);
	g_autoptr(GPtrArray) holdings = gather_holdings(r);
	json_t *grants = json_array(), *totals = json_array();
	unsigned count;
	const struct policy_partition *partitions = grants_partitions(r->grants, &count);

	for (unsigned i = 0; i < count; i++)
		tallies[grants_pkey_of(r->grants, &partitions[i])] =
			(struct tally){ &partitions[i], json_string(partitions[i].name),
					.slowest_host = NO_PORT };
	if (!tallies[PKEY_DEFAULT].name)
		tallies[PKEY_DEFAULT] = (struct tally){ .name = json_string("management"),
							.slowest_host = NO_PORT };
	for (unsigned i = 0; i < holdings->len; i++)
		json_array_append_new(grants, count_holding(r, holdings->pdata[i], tallies));
	warn_of_partitions(r, tallies);
	for (unsigned pkey = 0; pkey < PKEY_FULL; pkey++)
		if (tallies[pkey].name)
			json_array_append_new(totals,
					      json_pack("{so so si si}", "name", tallies[pkey].name,
							"pkey", value_show_number(&type_pkey, pkey),
							"full", tallies[pkey].full, "limited",
							tallies[pkey].limited));
	return json_pack("{so so}", "partitions", totals, "grants", grants);
}

/* A file shows no virtual port, so each is put on some host. Which does not matter to its keys. */
static void suppose_vport(struct review *r, uint64_t guid)
{
	if (!may_be_virtual(r, guid) || vports_find_guid(&r->vports, guid))
		return;
	unsigned passed = r->vports.count / VPORT_INDEX_MAX;

	for (port_id host = 0; host < r->fabric->port_count; host++) {
		if (node_of(r->fabric, host)->type != NODE_ADAPTER ||
		    !port_is_addressable(r->fabric, host) || passed--)
			continue;
		struct vport *vport = g_new0(struct vport, 1);

		shared_init(vport, g_free);
		vport->id = vport_id(host, r->vports.count % VPORT_INDEX_MAX + 1);
		vport->guid = guid;
		vports_put(&r->vports, vport->id, vport);
		shared_release(vport);
		return;
	}
}

static void suppose_member(void *review, const struct policy_member *member,
			   G_GNUC_UNUSED enum group_use use)
{
	if (member->kind == MEMBER_PORT)
		suppose_vport(review, member->port_guid);
}

json_t *review_fabric(const struct policy *policy, const struct fabric *fabric,
		      struct faults *faults)
{
	struct review r = { policy, fabric, .faults = faults };

	visit_members(policy, suppose_member, &r);
	for (unsigned i = 0; i < policy->groups.count; i++)
		for (unsigned at = 0; at < policy->groups.at[i].port_guids.count; at++)
			suppose_vport(&r, policy->groups.at[i].port_guids.at[at]);
	r.grants =
		grants_make_all(&(struct grant_basis){ policy, NULL, fabric, &r.vports, NO_PORT });
	review_names(&r);
	review_capacity(r.grants, fabric, faults);

	json_t *report = review_grants(&r);

	shared_release(r.grants);
	vports_clear(&r.vports);
	return report;
}
