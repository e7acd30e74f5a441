/*
 * A virtual port that an earlier manager brought up keeps the partitions that no policy of ours has
 * ever declared. Once one has, the policy alone says who is in it, also after it is deleted.
 */
#include "sm/policy/tenants/tenants.h"
#include "sm/sweep/virtual/private.h"

static bool is_governed(const struct virtual *virtual, uint16_t pkey)
{
	return virtual->governed[pkey_base(pkey) / 8] >> pkey % 8 & 1;
}

static void govern(struct virtual *virtual, uint16_t pkey)
{
	virtual->governed[pkey_base(pkey) / 8] |= 1U << pkey % 8;
}

static void recall(void *virtual, const struct ledger_record *record)
{
	if (record->key_size == sizeof(uint16_t))
		govern(virtual, field_get(record->key, FIELD(0, 0, 16)));
}

void inheritance_reset(struct virtual *virtual)
{
	memset(virtual->governed, 0, sizeof(virtual->governed));
	shared_release(g_steal_pointer(&virtual->followed));
}

void inheritance_follow_policy(struct virtual *virtual)
{
	struct model *model = virtual->model;
	const struct policy *policy = model->policy;
	GHashTableIter heirs;
	void *id;

	if (policy == virtual->followed || !(model->vports.count || virtual->batch->len))
		return;
	if (!virtual->followed)
		ledger_each(model->ledger, LEDGER_DECLARED_KEY, recall, virtual);
	shared_release(virtual->followed);
	virtual->followed = shared_hold(policy);
	for (unsigned at = 0; at < policy->partitions.count; at++) {
		uint16_t pkey = policy->partitions.at[at].pkey, key = htobe16(pkey);

		if (model->term && pkey && !is_governed(virtual, pkey))
			ledger_put(model->ledger, LEDGER_DECLARED_KEY, &key, sizeof(key), "", 1);
		govern(virtual, pkey);
	}
	g_hash_table_iter_init(&heirs, virtual->troubles[TROUBLE_KEPT_KEYS]);
	while (g_hash_table_iter_next(&heirs, &id, NULL))
		virtual_visit(virtual, GPOINTER_TO_UINT(id));
}

/* A tenant's own record reaches a standby before the order returns, and ours only later. */
static bool was_declared(const struct virtual *virtual, uint16_t pkey)
{
	return is_governed(virtual, pkey) || tenants_have_had(virtual->model->tenants, pkey);
}

/* The default key stays beside the others only to say what membership it had. */
void guest_inherit(struct guest *guest)
{
	struct virtual *virtual = guest->host->virtual;
	bool has_partition = false;

	if (guest->may_inherit && guest_is_read(guest)) {
		g_clear_pointer(&guest->kept, g_array_unref);
		guest->kept = g_array_new(false, false, sizeof(uint16_t));
		g_array_append_vals(guest->kept, guest->keys, guest->key_capacity);
		guest->may_inherit = false;
	}
	for (unsigned at = guest->kept ? guest->kept->len : 0; at--;) {
		uint16_t base = pkey_base(g_array_index(guest->kept, uint16_t, at));

		if (!base || (base != PKEY_DEFAULT && was_declared(virtual, base)))
			g_array_remove_index(guest->kept, at);
		else
			has_partition |= base != PKEY_DEFAULT;
	}
	if (!has_partition)
		g_clear_pointer(&guest->kept, g_array_unref);
	trouble_note(virtual, guest->id, TROUBLE_KEPT_KEYS, has_partition && !guest->fault);
}

static bool drop_kept_key(struct guest *guest, uint16_t pkey)
{
	unsigned before = guest->kept ? guest->kept->len : 0;

	for (unsigned at = before; at--;)
		if (pkey_base(g_array_index(guest->kept, uint16_t, at)) == pkey)
			g_array_remove_index(guest->kept, at);
	return before && guest->kept->len < before;
}

void virtual_disinherit(struct virtual *virtual, uint16_t pkey, GHashTable *members, GArray *guids)
{
	g_autoptr(GList) heirs = g_hash_table_get_keys(virtual->troubles[TROUBLE_KEPT_KEYS]);

	for (const GList *heir = heirs; heir; heir = heir->next) {
		port_id id = GPOINTER_TO_UINT(heir->data);
		struct guest *guest =
			guest_at(host_at(virtual, endpoint_host(id)), endpoint_index(id));
		uint64_t guid = guest_guid(guest);

		if ((members && !g_hash_table_contains(members, member_name_of_guid(guid).text)) ||
		    !drop_kept_key(guest, pkey))
			continue;
		guest_inherit(guest);
		guest_publish(guest);
		g_array_append_val(guids, guid);
	}
}
