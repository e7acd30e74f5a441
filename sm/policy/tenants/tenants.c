/* The table, and how it follows the ledger. */
#include <errno.h>
#include <inttypes.h>

#include "ib/base/text.h"
#include "sm/policy/file/values.h"
#include "sm/policy/tenants/records.h"

struct tenants {
	GTree *by_pkey; /* owns one for each key that was ever used */
	GHashTable *by_member; /* name -> its struct tenant_member in each */
	struct tenants_size size;
	uint64_t followed;
};

struct following {
	struct tenants *tenants;
	GHashTable *touched;
	unsigned news;
};

struct member_name member_name_of_guid(uint64_t guid)
{
	struct member_name name;

	snprintf(name.text, sizeof(name.text), "0x%016" PRIx64, guid);
	return name;
}

struct member_name member_name_of_host(const char *description)
{
	struct member_name name;

	g_strlcpy(name.text, description, MIN(sizeof(name.text), strcspn(description, " ") + 1));
	return name;
}

uint64_t member_guid(const char *name)
{
	uint64_t guid;

	return text_parse_guid(name, &guid) ? guid : 0;
}

static int by_number(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
	return GPOINTER_TO_INT(a) - GPOINTER_TO_INT(b);
}

static void tenant_free(void *tenant)
{
	g_hash_table_unref(((struct tenant *)tenant)->members);
	g_free(tenant);
}

struct tenants *tenants_new(void)
{
	struct tenants tenants = {
		.by_pkey = g_tree_new_full(by_number, NULL, NULL, tenant_free),
		.by_member = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						   (GDestroyNotify)g_ptr_array_unref),
	};

	return g_memdup2(&tenants, sizeof(tenants));
}

void tenants_free(struct tenants *tenants)
{
	if (!tenants)
		return;
	g_hash_table_unref(tenants->by_member);
	g_tree_destroy(tenants->by_pkey);
	g_free(tenants);
}

static struct tenant *place_of(const struct tenants *tenants, uint16_t pkey)
{
	return g_tree_lookup(tenants->by_pkey, GINT_TO_POINTER(pkey));
}

static struct tenant *make_place(struct tenants *tenants, uint16_t pkey)
{
	struct tenant *tenant = place_of(tenants, pkey);

	if (!tenant) {
		tenant = g_new0(struct tenant, 1);
		tenant->pkey = pkey;
		tenant->members = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
		g_tree_insert(tenants->by_pkey, GINT_TO_POINTER(pkey), tenant);
	}
	return tenant;
}

static void touch(void *name, void *member G_GNUC_UNUSED, void *context)
{
	struct following *following = context;

	following->news |= NEWS_MEMBERS;
	if (following->touched)
		g_hash_table_add(following->touched, g_strdup(name));
}

static void drop_member(struct following *following, struct tenant_member *member)
{
	struct tenants *tenants = following->tenants;
	GPtrArray *all = g_hash_table_lookup(tenants->by_member, member->name);

	touch(member->name, NULL, following);
	tenants->size.members--;
	tenants->size.hosts -= !member_guid(member->name);
	g_ptr_array_remove_fast(all, member);
	if (!all->len)
		g_hash_table_remove(tenants->by_member, member->name);
	g_hash_table_remove(member->tenant->members, member->name);
}

static void enter_member(struct following *following, struct tenant_member *member)
{
	struct tenants *tenants = following->tenants;
	GPtrArray *all = g_hash_table_lookup(tenants->by_member, member->name);

	touch(member->name, NULL, following);
	tenants->size.members++;
	tenants->size.hosts += !member_guid(member->name);
	if (!all)
		g_hash_table_insert(tenants->by_member, g_strdup(member->name),
				    all = g_ptr_array_new());
	g_ptr_array_add(all, member);
	g_hash_table_insert(member->tenant->members, member->name, member);
}

static void take_member(struct following *following, struct tenant *tenant,
			const struct ledger_record *record)
{
	struct tenant_member *old =
		g_hash_table_lookup(tenant->members, record_member_name(record).text);
	struct tenant_member *member = record_read_member(record);

	if (old)
		drop_member(following, old);
	if (member) {
		member->tenant = tenant;
		enter_member(following, member);
	}
}

static void take_tenant(struct following *following, struct tenant *tenant,
			const struct ledger_record *record)
{
	struct tenant_settings old = tenant->settings, *new = &tenant->settings;
	bool existed = tenant->exists;

	tenant->exists = record_read_tenant(record, new);
	tenant->is_recorded = true;
	tenant->tag = tenant_tag(new->name);
	following->tenants->size.tenants += tenant->exists - existed;
	if (existed == tenant->exists && strcmp(old.name, new->name) == 0 &&
	    old.ipoib == new->ipoib &&old.mtu == new->mtu &&old.rate_mbps == new->rate_mbps)
		return;
	following->news |= NEWS_PARTITIONS;
	g_hash_table_foreach(tenant->members, touch, following);
}

static void take(void *context, const struct ledger_record *record)
{
	struct following *following = context;

	if ((record->kind != LEDGER_TENANT && record->kind != LEDGER_TENANT_MEMBER) ||
	    !record_pkey(record))
		return;
	struct tenant *tenant = make_place(following->tenants, record_pkey(record));

	if (record->kind == LEDGER_TENANT)
		take_tenant(following, tenant, record);
	else
		take_member(following, tenant, record);
}

static gboolean drop_members(void *pkey G_GNUC_UNUSED, void *tenant, void *following)
{
	g_autoptr(GList) members = g_hash_table_get_values(((struct tenant *)tenant)->members);

	for (GList *at = members; at; at = at->next)
		drop_member(following, at->data);
	return false;
}

unsigned tenants_follow(struct tenants *tenants, struct ledger *ledger, GHashTable *touched)
{
	struct following following = { tenants, touched, 0 };
	uint64_t since = tenants->followed;

	if (since == ledger_head(ledger, LANE_ORDERS))
		return 0;
	uint64_t head = ledger_extract(ledger, LANE_ORDERS, &since, take, &following);

	/* Some removals were forgotten before this table saw them. */
	if (since != tenants->followed) {
		g_tree_foreach(tenants->by_pkey, drop_members, &following);
		head = ledger_extract(ledger, LANE_ORDERS, &since, take, &following);
	}
	tenants->followed = head;
	return following.news;
}

/* The first mention of a key holds. Of several claims to index 0, the lowest key's does. */
static void gather_keys(const GPtrArray *memberships, struct tenant_keys *keys)
{
	uint16_t claim = 0;

	for (unsigned i = 0; memberships && i < memberships->len; i++) {
		const struct tenant_member *member = memberships->pdata[i];
		uint16_t pkey = member->tenant->pkey;
		unsigned at = 0;

		while (at < keys->count && (keys->keys[at] & ~PKEY_FULL) != pkey)
			at++;
		if (member_is_void(member) || member->tenant->shadowed || at == TENANT_KEYS_MAX)
			continue;
		if (at == keys->count)
			keys->keys[keys->count++] = member->limited ? pkey : pkey | PKEY_FULL;
		if (member->index0 && (!claim || pkey < (claim & ~PKEY_FULL)))
			claim = keys->keys[at];
	}
	keys->index0 = keys->index0 ?: claim;
}

void tenants_keys(const struct tenants *tenants, uint64_t port_guid, const char *description,
		  struct tenant_keys *keys)
{
	keys->index0 = keys->count = 0;
	if (tenants && tenants->size.members > tenants->size.hosts)
		gather_keys(tenants_of_member(tenants, member_name_of_guid(port_guid).text), keys);
	if (!tenants || !tenants->size.hosts || !description)
		return;
	struct member_name host = member_name_of_host(description);

	/* A host chooses its own description, and could call itself by another's GUID. */
	if (!member_guid(host.text))
		gather_keys(tenants_of_member(tenants, host.text), keys);
}

struct tenants_size tenants_size(const struct tenants *tenants)
{
	return tenants->size;
}

const struct tenant *tenants_find(const struct tenants *tenants, uint16_t pkey)
{
	const struct tenant *tenant = place_of(tenants, pkey);

	return tenant && tenant->exists ? tenant : NULL;
}

int tenants_resolve(const struct tenants *tenants, const char *text, const struct tenant **tenant,
		    struct error *err)
{
	uint64_t pkey;
	bool is_key = type_pkey.parse(text, &pkey);
	g_autoptr(GPtrArray) all = is_key ? g_ptr_array_new() : tenants_list(tenants);

	*tenant = is_key ? tenants_find(tenants, pkey) : NULL;
	for (unsigned i = 0; i < all->len; i++) {
		const struct tenant *each = all->pdata[i];

		if (strcmp(each->settings.name, text) != 0)
			continue;
		if (*tenant)
			return error_set(err, -EEXIST,
					 "two tenants were named %s while the managers were apart; "
					 "say 0x%04x or 0x%04x",
					 text, (*tenant)->pkey, each->pkey);
		*tenant = each;
	}
	return *tenant ? 0 :
			 error_set(err, -ENOENT,
				   "there is no tenant %.64s; `maism partition list` shows them",
				   text);
}

GPtrArray *tenants_list(const struct tenants *tenants)
{
	GPtrArray *list = g_ptr_array_new();

	for (GTreeNode *at = g_tree_node_first(tenants->by_pkey); list->len < tenants->size.tenants;
	     at = g_tree_node_next(at))
		if (((const struct tenant *)g_tree_node_value(at))->exists)
			g_ptr_array_add(list, g_tree_node_value(at));
	return list;
}

static void list_members(const struct tenant *tenant, bool are_void, GPtrArray *list)
{
	GHashTableIter walk;
	void *member;

	g_hash_table_iter_init(&walk, tenant->members);
	while (g_hash_table_iter_next(&walk, NULL, &member))
		if (member_is_void(member) == are_void)
			g_ptr_array_add(list, member);
}

static int by_name(const void *a, const void *b)
{
	return strcmp((*(const struct tenant_member *const *)a)->name,
		      (*(const struct tenant_member *const *)b)->name);
}

GPtrArray *tenant_list_members(const struct tenant *tenant)
{
	GPtrArray *list = g_ptr_array_new();

	list_members(tenant, false, list);
	g_ptr_array_sort(list, by_name);
	return list;
}

GPtrArray *tenants_list_void(const struct tenants *tenants)
{
	GPtrArray *list = g_ptr_array_new();

	for (GTreeNode *at = g_tree_node_first(tenants->by_pkey); at; at = g_tree_node_next(at))
		list_members(g_tree_node_value(at), true, list);
	return list;
}

const struct tenant_member *tenant_find_member(const struct tenant *tenant, const char *name)
{
	const struct tenant_member *member =
		tenant ? g_hash_table_lookup(tenant->members, name) : NULL;

	return member && !member_is_void(member) ? member : NULL;
}

const GPtrArray *tenants_of_member(const struct tenants *tenants, const char *name)
{
	return g_hash_table_lookup(tenants->by_member, name);
}

bool tenants_have_had(const struct tenants *tenants, uint16_t pkey)
{
	const struct tenant *tenant = place_of(tenants, pkey);

	return tenant && tenant->is_recorded;
}

bool tenants_have_used(const struct tenants *tenants, uint16_t pkey)
{
	return pkey ? place_of(tenants, pkey) != NULL : g_tree_nnodes(tenants->by_pkey) > 0;
}
