/* Judges an order against the tenants and the fabric, and writes it to the ledger. */
#include <errno.h>

#include "ib/selection.h"
#include "sm/policy/tenants/order.h"
#include "sm/policy/tenants/records.h"

/* Policies tend to use the low keys. */
enum { FIRST_CHOSEN_KEY = 0x1000, NAMES_ROOM = 160 };

struct change {
	struct tenant_order *order;
	const struct tenant_scope *scope;
	struct tenant_outcome *outcome;
	const struct tenant *tenant; /* NULL if there is none yet */
	struct tenant_settings settings;
	struct error *err;
};

static bool gives_members(const struct tenant_order *order)
{
	return order->action <= TENANT_SET;
}

static int refuse_declared(const struct change *change, const char *name)
{
	return error_set(change->err, -EPERM,
			 "that is the policy's partition \"%s\"; change it in the file and reload, "
			 "or choose another name and P_Key",
			 name);
}

/* A key that was used before comes last, since a queue pair may still hold it. */
static uint16_t choose_key(const struct tenant_scope *scope)
{
	uint16_t used = 0;

	for (unsigned pkey = FIRST_CHOSEN_KEY; pkey < PKEY_DEFAULT; pkey++) {
		if (tenants_find(scope->tenants, pkey) ||
		    (used && tenants_have_used(scope->tenants, pkey)) ||
		    policy_key_owner(scope->policy, scope->dialect, pkey))
			continue;
		if (!tenants_have_used(scope->tenants, pkey))
			return pkey;
		used = pkey;
	}
	return used;
}

static int plan_creation(struct change *change)
{
	struct tenant_order *order = change->order;
	const struct tenant_scope *scope = change->scope;
	const struct tenant *other;

	order->pkey = order->pkey ?: choose_key(scope);
	if (!*order->name)
		snprintf(order->name, sizeof(order->name), "api_pkey_0x%x", order->pkey);
	if (tenants_size(scope->tenants).tenants >= TENANTS_MAX || !order->pkey)
		return error_set(change->err, -ENOSPC, "there is room for %d tenants; delete one",
				 TENANTS_MAX);
	if (policy_find_partition(scope->policy, order->name))
		return refuse_declared(change, order->name);
	if ((other = tenants_find(scope->tenants, order->pkey)) ||
	    tenants_resolve(scope->tenants, order->name, &other, NULL) != -ENOENT)
		return error_set(change->err, -EEXIST,
				 "the tenant %s (0x%04x) has that name or P_Key; choose another",
				 other->settings.name, other->pkey);
	change->settings = (struct tenant_settings){ .created = g_get_real_time(),
						     .transient = order->action != TENANT_CREATE,
						     .ipoib = order->ipoib != WISH_NO,
						     .mtu = order->mtu,
						     .rate_mbps = order->rate_mbps };
	g_strlcpy(change->settings.name, order->name, sizeof(change->settings.name));
	change->outcome->created = true;
	return 0;
}

static int check_repeated_creation(struct change *change)
{
	const struct tenant_order *order = change->order;
	struct tenant_settings *settings = &change->settings;

	settings->transient = false;
	if ((order->ipoib && settings->ipoib != (order->ipoib == WISH_YES)) ||
	    (order->mtu && order->mtu != (settings->mtu ?: mtu_code(2048))) ||
	    (order->rate_mbps && order->rate_mbps != settings->rate_mbps))
		return error_set(change->err, -EEXIST,
				 "the tenant %s exists with other settings; delete it first",
				 settings->name);
	return 0;
}

static int take_tenant(struct change *change)
{
	struct tenant_order *order = change->order;
	const struct tenant *tenant = change->tenant;

	if (order->pkey && order->pkey != tenant->pkey)
		return error_set(change->err, -EEXIST,
				 "the tenant %s has the P_Key 0x%04x; delete it, or choose another "
				 "name",
				 order->name, tenant->pkey);
	order->pkey = tenant->pkey;
	g_strlcpy(order->name, tenant->settings.name, sizeof(order->name));
	change->settings = tenant->settings;
	if (tenant->shadowed && order->action != TENANT_DELETE)
		return refuse_declared(change,
				       policy_key_owner(change->scope->policy,
							change->scope->dialect, order->pkey));
	return order->action == TENANT_CREATE ? check_repeated_creation(change) : 0;
}

static int find_tenant(struct change *change)
{
	const struct tenant_order *order = change->order;
	const struct tenant_scope *scope = change->scope;
	g_autofree char *key = g_strdup_printf("0x%04x", order->pkey);
	int status = tenants_resolve(scope->tenants, *order->name ? order->name : key,
				     &change->tenant, change->err);
	const char *owner =
		order->pkey ? policy_key_owner(scope->policy, scope->dialect, order->pkey) : NULL;

	if (status != -ENOENT)
		return status ?: take_tenant(change);
	if (owner)
		return refuse_declared(change, owner);
	if (*order->name && (policy_find_partition(scope->policy, order->name) ||
			     !tenant_name_is_valid(order->name)))
		return refuse_declared(change, order->name);
	if (order->action == TENANT_CREATE || (gives_members(order) && order->transient))
		return plan_creation(change);
	/* A transient tenant has gone with its last member, so that removal is a repeat. */
	return order->action == TENANT_DELETE || (order->action == TENANT_REMOVE && !*order->name) ?
		       0 :
		       status;
}

static int check_room(const struct change *change, const char *name)
{
	const struct tenant_scope *scope = change->scope;
	const GPtrArray *memberships = tenants_of_member(scope->tenants, name);
	g_autoptr(GArray) guids = g_array_new(false, false, sizeof(uint64_t));
	bool fits = !memberships || memberships->len < TENANTS_PER_MEMBER;

	host_index_find(scope->hosts, name, guids);
	for (unsigned i = 0; fits && i < guids->len; i++)
		fits = scope->has_room(scope->context, g_array_index(guids, uint64_t, i),
				       change->order->pkey);
	return fits ? 0 :
		      error_set(
			      change->err, -ENOSPC,
			      "nothing was changed, because the P_Key table of %s or of its switch "
			      "port is full; take it out of another partition",
			      name);
}

static bool claims_index0(const struct change *change, const struct tenant_member *member)
{
	return change->order->index0 ? change->order->index0 == WISH_YES : member && member->index0;
}

static int plan_additions(struct change *change)
{
	struct tenant_outcome *outcome = change->outcome;
	GHashTableIter walk;
	void *name, *limited;

	g_hash_table_iter_init(&walk, change->order->members);
	while (g_hash_table_iter_next(&walk, &name, &limited)) {
		const struct tenant_member *member = tenant_find_member(change->tenant, name);

		if (!member && check_room(change, name))
			return -ENOSPC;
		if (!member)
			g_ptr_array_add(outcome->added, g_strdup(name));
		else if (member->limited != GPOINTER_TO_INT(limited) ||
			 member->index0 != claims_index0(change, member))
			g_ptr_array_add(outcome->changed, g_strdup(name));
	}
	if (tenants_size(change->scope->tenants).members + outcome->added->len > TENANT_MEMBERS_MAX)
		return error_set(change->err, -ENOSPC,
				 "all tenants together may have %d members; remove some",
				 TENANT_MEMBERS_MAX);
	return 0;
}

static void plan_removal_of_the_rest(struct change *change)
{
	g_autoptr(GPtrArray) members = tenant_list_members(change->tenant);

	for (unsigned i = 0; i < members->len; i++) {
		const struct tenant_member *member = members->pdata[i];

		if (!g_hash_table_contains(change->order->members, member->name))
			g_ptr_array_add(change->outcome->removed, g_strdup(member->name));
	}
}

/* A removal must leave the port without the key, by whichever of its two names it had that. */
static int plan_removals(struct change *change)
{
	GHashTable *members = change->order->members;
	g_autoptr(GArray) guids = g_array_new(false, false, sizeof(uint64_t));
	GHashTableIter walk;
	void *name;

	g_hash_table_iter_init(&walk, members);
	while (g_hash_table_iter_next(&walk, &name, NULL))
		host_index_find(change->scope->hosts, name, guids);
	for (unsigned i = 0; i < guids->len; i++) {
		uint64_t guid = g_array_index(guids, uint64_t, i);
		struct member_name port = member_name_of_guid(guid),
				   host = host_index_name_of(change->scope->hosts, guid);

		if (tenant_find_member(change->tenant, port.text))
			g_hash_table_insert(members, g_strdup(port.text), NULL);
		if (tenant_find_member(change->tenant, host.text) &&
		    !g_hash_table_contains(members, host.text))
			return error_set(change->err, -EBUSY,
					 "nothing was changed, because %s is a member as a port of "
					 "%s; remove that host, and add the ports that are to stay",
					 port.text, host.text);
	}
	g_hash_table_iter_init(&walk, members);
	while (g_hash_table_iter_next(&walk, &name, NULL))
		if (tenant_find_member(change->tenant, name))
			g_ptr_array_add(change->outcome->removed, g_strdup(name));
	return 0;
}

static int plan(struct change *change)
{
	enum tenant_action action = change->order->action;
	struct tenant_outcome *outcome = change->outcome;
	int status = find_tenant(change);

	if (!status && gives_members(change->order))
		status = plan_additions(change);
	else if (!status && action == TENANT_REMOVE && change->tenant)
		status = plan_removals(change);
	if (status)
		return status;
	if (change->tenant && (action == TENANT_SET || action == TENANT_DELETE))
		plan_removal_of_the_rest(change);

	unsigned before = change->tenant ? g_hash_table_size(change->tenant->members) : 0;
	bool goes =
		action == TENANT_DELETE || (change->settings.transient &&
					    before + outcome->added->len == outcome->removed->len);

	outcome->deleted = goes && change->tenant;
	outcome->created &= !goes;
	return 0;
}

static void drop_claims(const struct change *change, const char *name)
{
	const GPtrArray *memberships = tenants_of_member(change->scope->tenants, name);

	for (unsigned i = 0; memberships && i < memberships->len; i++) {
		const struct tenant_member *member = memberships->pdata[i];

		if (member->index0 && member->tenant->pkey != change->order->pkey)
			record_put_member(change->scope->ledger, member->tenant->pkey, member->tag,
					  name, member->limited, false);
	}
}

/* The latest claim to a port's index 0 holds, and a GUID's outranks its host's by itself. */
static void take_index0(const struct change *change, const char *name)
{
	g_autoptr(GArray) guids = g_array_new(false, false, sizeof(uint64_t));

	drop_claims(change, name);
	if (!member_guid(name))
		host_index_find(change->scope->hosts, name, guids);
	for (unsigned i = 0; i < guids->len; i++)
		drop_claims(change, member_name_of_guid(g_array_index(guids, uint64_t, i)).text);
}

static void write_members(const struct change *change)
{
	const struct tenant_order *order = change->order;
	uint64_t tag = tenant_tag(order->name);
	GHashTableIter walk;
	void *name, *limited;

	g_hash_table_iter_init(&walk, order->members);
	while (g_hash_table_iter_next(&walk, &name, &limited)) {
		if (!gives_members(order)) {
			record_withdraw_member(change->scope->ledger, order->pkey, name);
			continue;
		}
		if (order->index0 == WISH_YES)
			take_index0(change, name);
		record_put_member(change->scope->ledger, order->pkey, tag, name, limited,
				  claims_index0(change, tenant_find_member(change->tenant, name)));
	}
}

static void write_change(const struct change *change)
{
	const struct tenant_order *order = change->order;
	const struct tenant_outcome *outcome = change->outcome;
	struct ledger *ledger = change->scope->ledger;

	ledger_begin(ledger);
	write_members(change);
	for (unsigned i = 0; order->action != TENANT_REMOVE && i < outcome->removed->len; i++)
		record_withdraw_member(ledger, order->pkey, outcome->removed->pdata[i]);
	if (outcome->deleted || order->action == TENANT_DELETE)
		record_withdraw_tenant(ledger, order->pkey);
	else if (outcome->created || (change->tenant && gives_members(order)))
		record_put_tenant(ledger, order->pkey, &change->settings);
	ledger_end(ledger);
}

int tenant_order_apply(struct tenant_order *order, const struct tenant_scope *scope,
		       struct tenant_outcome *outcome, struct error *err)
{
	struct change change = { order, scope, outcome, .err = err };

	*outcome = (struct tenant_outcome){ .added = g_ptr_array_new_with_free_func(g_free),
					    .changed = g_ptr_array_new_with_free_func(g_free),
					    .removed = g_ptr_array_new_with_free_func(g_free) };

	int status = plan(&change);

	if (!status && order->pkey)
		write_change(&change);
	return status;
}

void tenant_outcome_clear(struct tenant_outcome *outcome)
{
	g_ptr_array_unref(outcome->added);
	g_ptr_array_unref(outcome->changed);
	g_ptr_array_unref(outcome->removed);
}

static int by_text(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void append_some_names(GString *text, GPtrArray *names)
{
	g_ptr_array_sort(names, by_text);

	g_autofree char *words = names_in_words(names, NAMES_ROOM);

	g_string_append(text, words);
	if (g_str_has_suffix(words, " and more") || g_str_has_suffix(words, "..."))
		g_string_append_printf(text, " (%u in all)", names->len);
}

static void append_part(GString *text, const char *verb, GPtrArray *names)
{
	if (!names->len)
		return;
	g_string_append_printf(text, " %s ", verb);
	append_some_names(text, names);
	g_string_append_c(text, ';');
}

char *tenant_outcome_text(const struct tenant_order *order, const struct tenant_outcome *outcome)
{
	GString *text = g_string_new(order->name);

	if (order->pkey)
		g_string_append_printf(text, text->len ? " (0x%04x)" : "0x%04x", order->pkey);
	g_string_append(text, outcome->created ? ": created;" : ":");
	append_part(text, "added", outcome->added);
	append_part(text, "changed", outcome->changed);
	append_part(text, "removed", outcome->removed);
	if (outcome->deleted)
		g_string_append(text, " deleted;");
	if (!tenant_outcome_is_news(outcome))
		g_string_append(text, order->action == TENANT_DELETE ? " there is no such tenant;" :
								       " nothing had to change;");
	return g_string_free(g_string_truncate(text, text->len - 1), false);
}
