/*
 * Under OpenSM the last mention of a port wins, and here the most specific one does. So this works
 * out what the file gives each kind of port and each GUID, and writes lists that give the same. The
 * file does not tell a GUID's type: where that matters, the GUID goes into groups that have one.
 */
#include "sm/policy/import/opensm.h"

const struct member_keyword member_keywords[MEMBER_PORT] = {
	[MEMBER_ALL] = { "ALL", "all" },
	[MEMBER_HOSTS] = { "ALL_CAS", "hosts" },
	[MEMBER_SWITCHES] = { "ALL_SWITCHES", "switches" },
	[MEMBER_ROUTERS] = { "ALL_ROUTERS", "routers" },
	[MEMBER_MANAGERS] = { "SELF", "managers" },
};

/* What a port may be. The manager's is a host's too. */
static const enum member_kind roles[] = { MEMBER_HOSTS, MEMBER_SWITCHES, MEMBER_ROUTERS,
					  MEMBER_MANAGERS };

/* The latest of some mentions, which all lie in one array. */
struct latest {
	const struct mention *by_kind[MEMBER_PORT];
	GHashTable *by_guid;
	GArray *guids; /* in the file's order */
};

struct site {
	struct draft *draft;
	struct opensm_partition *home; /* the default partition */
	GHashTable *by_partition; /* of struct latest */
	struct latest *everything, *claims;
	const struct latest *members; /* of the partition that is being written; NULL for index 0 */
	json_t *group_names; /* by what a group is for */
};

/* Where a port is to be listed. No partition is nowhere. */
struct listing {
	struct opensm_partition *partition;
	const char *key;
};

static struct latest *latest_new(void)
{
	struct latest *latest = g_new0(struct latest, 1);

	latest->by_guid = g_hash_table_new(g_int64_hash, g_int64_equal);
	latest->guids = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	return latest;
}

static void latest_free(void *object)
{
	struct latest *latest = object;

	g_hash_table_unref(latest->by_guid);
	g_array_unref(latest->guids);
	g_free(latest);
}

static void latest_note(struct latest *latest, const struct mention *mention)
{
	if (mention->kind != MEMBER_PORT)
		latest->by_kind[mention->kind] = mention;
	else if (g_hash_table_insert(latest->by_guid, (void *)&mention->guid, (void *)mention))
		g_array_append_val(latest->guids, mention->guid);
}

static const struct mention *later(const struct mention *a, const struct mention *b)
{
	return !a || (b && b > a) ? b : a;
}

/* A GUID of 0 stands for the ports that the file does not list. */
static const struct mention *latest_of(const struct latest *latest, uint64_t guid,
				       enum member_kind role)
{
	const struct mention *found = later(latest->by_kind[MEMBER_ALL], latest->by_kind[role]);

	if (role == MEMBER_MANAGERS)
		found = later(found, latest->by_kind[MEMBER_HOSTS]);
	return later(found, g_hash_table_lookup(latest->by_guid, &guid));
}

static struct latest *members_of(const struct site *site, const struct opensm_partition *partition)
{
	return g_hash_table_lookup(site->by_partition, partition);
}

/* The last claim holds, unless its partition mentions the port again without one. */
static struct opensm_partition *index0_of(const struct site *site, uint64_t guid,
					  enum member_kind role)
{
	const struct mention *claim = latest_of(site->claims, guid, role);

	if (claim && latest_of(members_of(site, claim->partition), guid, role) == claim)
		return claim->partition;
	return site->home;
}

static struct listing listing_of(const struct site *site, uint64_t guid, enum member_kind role)
{
	static const char *const standings[] = { "limited", "full" };

	if (!site->members)
		return (struct listing){ index0_of(site, guid, role), "index0_for" };

	const struct mention *mention = latest_of(site->members, guid, role);

	return mention ? (struct listing){ mention->partition, standings[mention->full] } :
			 (struct listing){ NULL, "" };
}

static bool same(struct listing a, struct listing b)
{
	return a.partition == b.partition && strcmp(a.key, b.key) == 0;
}

/* A partition with index0 gets it on all its members anyway. */
static bool is_needed(const struct site *site, struct listing listing)
{
	return site->members || !json_object_get(listing.partition->settings, "index0");
}

static void list(const struct site *site, struct listing listing, const char *member)
{
	if (listing.partition && is_needed(site, listing))
		json_array_append_new(draft_array(listing.partition->settings, listing.key),
				      json_string(member));
}

/* `type` is a node type, or 0 for any. */
static void list_in_group(const struct site *site, struct listing listing, unsigned type,
			  uint64_t guid)
{
	if (!listing.partition || !is_needed(site, listing))
		return;

	json_t *groups = draft_object(site->draft->policy, "groups");
	g_autofree char *wish = g_strjoin("-", listing.partition->key, listing.key,
					  type ? member_keywords[type].ours : "ports", NULL);

	if (!json_object_get(site->group_names, wish)) {
		g_autofree char *name = draft_name(groups, wish, "group");

		json_object_set_new(site->group_names, wish, json_string(name));
		json_object_set_new(groups, name,
				    json_pack("{ss* s[]}", "type",
					      type ? type_node_type.words[type] : NULL,
					      "port_guids"));
		list(site, listing, name);
	}

	const char *name = json_string_value(json_object_get(site->group_names, wish));

	json_array_append_new(json_object_get(json_object_get(groups, name), "port_guids"),
			      value_show_number(&type_guid, guid));
}

/* Returns whether `managers` must be listed, to prevail over a group. */
static bool list_guid(const struct site *site, uint64_t guid)
{
	struct listing as_host = listing_of(site, guid, MEMBER_HOSTS);
	bool as_manager = !same(listing_of(site, guid, MEMBER_MANAGERS), as_host);
	bool typed = false, implied = !site->members;

	for (size_t i = 0; i < G_N_ELEMENTS(roles); i++) {
		struct listing own = listing_of(site, guid, roles[i]);

		typed |= roles[i] != MEMBER_MANAGERS && !same(own, as_host);
		implied &= same(own, listing_of(site, 0, roles[i]));
	}
	if (implied)
		return false;
	if (!typed && !as_manager)
		list(site, as_host, value_format(&type_guid, guid).text);
	else if (!typed)
		list_in_group(site, as_host, 0, guid);
	for (unsigned type = NODE_ADAPTER; typed && type <= NODE_ROUTER; type++)
		if (!same(listing_of(site, guid, type), listing_of(site, 0, type)))
			list_in_group(site, listing_of(site, guid, type), type, guid);
	return as_manager;
}

static void list_all(const struct site *site, const GArray *guids)
{
	struct listing all = listing_of(site, 0, MEMBER_ROUTERS);
	struct listing managers = listing_of(site, 0, MEMBER_MANAGERS);
	bool managers_differ = !same(managers, listing_of(site, 0, MEMBER_HOSTS));

	for (unsigned type = NODE_ADAPTER; type <= NODE_ROUTER; type++)
		if (!listing_of(site, 0, type).partition)
			all.partition = NULL;
	if (site->members || all.partition != site->home)
		list(site, all, member_keywords[MEMBER_ALL].ours);
	for (unsigned type = NODE_ADAPTER; type <= NODE_ROUTER; type++)
		if (!same(listing_of(site, 0, type), all))
			list(site, listing_of(site, 0, type), member_keywords[type].ours);
	for (unsigned i = 0; i < guids->len; i++)
		managers_differ |= list_guid(site, g_array_index(guids, uint64_t, i));
	if (managers_differ)
		list(site, managers, member_keywords[MEMBER_MANAGERS].ours);
}

static bool wins_index0(const struct site *site, const struct opensm_partition *partition,
			uint64_t guid)
{
	for (size_t i = 0; i < G_N_ELEMENTS(roles); i++)
		if (latest_of(members_of(site, partition), guid, roles[i]) &&
		    index0_of(site, guid, roles[i]) != partition)
			return false;
	return true;
}

static bool always_wins_index0(const struct site *site, const struct opensm_partition *partition)
{
	const struct latest *members = members_of(site, partition);
	const GArray *guids = members->guids;

	if (partition == site->home || !wins_index0(site, partition, 0))
		return false;
	for (unsigned kind = 0; kind < MEMBER_PORT; kind++)
		if (members->by_kind[kind])
			guids = site->everything->guids;
	for (unsigned i = 0; i < guids->len; i++)
		if (!wins_index0(site, partition, g_array_index(guids, uint64_t, i)))
			return false;
	return true;
}

void opensm_add_members(struct draft *draft, const struct mention *mentions, unsigned count)
{
	g_autoptr(GHashTable) by_partition = g_hash_table_new_full(NULL, NULL, NULL, latest_free);
	g_autoptr(GPtrArray) partitions = g_ptr_array_new();
	json_auto_t *group_names = json_object();
	struct site site = { draft, mentions->partition, by_partition, latest_new(), latest_new(),
			     NULL,  group_names };

	for (const struct mention *mention = mentions; mention < mentions + count; mention++) {
		if (!members_of(&site, mention->partition)) {
			g_hash_table_insert(by_partition, mention->partition, latest_new());
			g_ptr_array_add(partitions, mention->partition);
		}
		latest_note(members_of(&site, mention->partition), mention);
		latest_note(site.everything, mention);
		if (mention->index0)
			latest_note(site.claims, mention);
	}
	for (unsigned i = 0; i < partitions->len; i++) {
		struct opensm_partition *partition = partitions->pdata[i];

		site.members = members_of(&site, partition);
		list_all(&site, site.members->guids);
		if (always_wins_index0(&site, partition))
			json_object_set(partition->settings, "index0", json_true());
	}
	site.members = NULL;
	list_all(&site, site.everything->guids);
	latest_free(site.everything);
	latest_free(site.claims);
}
