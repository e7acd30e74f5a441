#include "sm/sa/state.h"

#include "ib/names.h"
#include "sm/core/journal.h"

struct usage {
	uint64_t port_guid;
	unsigned used[QUOTA_COUNT];
};

static unsigned limit_of(const struct sa *sa, enum sa_quota quota)
{
	const struct policy_sa *policy = &sa->snapshot->policy->sa;
	const unsigned limits[] = { policy->groups_per_port, policy->services_per_port,
				    policy->subscriptions_per_port };

	return limits[quota];
}

unsigned sa_quota_used(const struct sa *sa, uint64_t guid, enum sa_quota quota)
{
	const struct usage *usage = g_hash_table_lookup(sa->quotas, &guid);

	return usage ? usage->used[quota] : 0;
}

bool sa_quota_left(const struct sa *sa, uint64_t port_guid, enum sa_quota quota)
{
	return sa_quota_used(sa, port_guid, quota) < limit_of(sa, quota);
}

bool sa_quota_allows(struct sa *sa, uint64_t port_guid, enum sa_quota quota)
{
	static const char *const names[] = { "groups", "services", "subscriptions" };

	if (sa_quota_left(sa, port_guid, quota))
		return true;
	port_id port = snapshot_find_guid(sa->snapshot, port_guid);

	sa_count(sa, SA_OVER_LIMIT, 1);
	journal_event_at(
		sa->subnet->journal, site_of(sa->snapshot->fabric, endpoint_host(port)),
		SEVERITY_WARNING, "sa_limit",
		"%s has its %u %s, and was refused another; sa.%s_per_port raises the limit",
		endpoint_name(sa->snapshot->fabric, port).text, limit_of(sa, quota), names[quota],
		names[quota]);
	return false;
}

void sa_quota_change(struct sa *sa, uint64_t port_guid, enum sa_quota quota, int change)
{
	static const unsigned none[QUOTA_COUNT];
	struct usage *usage = g_hash_table_lookup(sa->quotas, &port_guid);

	if (!usage) {
		usage = g_new0(struct usage, 1);
		usage->port_guid = port_guid;
		g_hash_table_add(sa->quotas, usage);
	}
	usage->used[quota] += change;
	if (memcmp(usage->used, none, sizeof(none)) == 0)
		g_hash_table_remove(sa->quotas, usage);
}

bool sa_in_service(const struct snapshot *snapshot, port_id id)
{
	const struct port *port =
		id == NO_PORT ? NULL : &snapshot->fabric->ports[endpoint_host(id)];

	return port && (!port->number || port->state == PORT_ACTIVE);
}

void sa_write_gid(const struct snapshot *snapshot, uint64_t guid, uint8_t *gid)
{
	field_put(gid, GID_PREFIX, snapshot->policy->subnet.prefix);
	field_put(gid, GID_GUID, guid);
}

bool sa_gid_is_local(const struct snapshot *snapshot, const uint8_t *gid)
{
	uint64_t prefix = field_get(gid, GID_PREFIX);

	return prefix == snapshot->policy->subnet.prefix || prefix == GID_LINK_LOCAL;
}

struct stored {
	uint8_t key[LEDGER_KEY_MAX];
	size_t key_size, value_size;
	uint8_t value[];
};

static void copy_record(void *context, const struct ledger_record *record)
{
	struct stored *copy = g_malloc(sizeof(*copy) + record->value_size);

	copy->key_size = record->key_size;
	copy->value_size = record->value_size;
	memcpy(copy->key, record->key, record->key_size);
	if (record->value_size)
		memcpy(copy->value, record->value, record->value_size);
	g_ptr_array_add(context, copy);
}

void sa_restore(struct sa *sa, enum ledger_kind kind,
		bool (*restore)(struct sa *sa, const struct ledger_record *record))
{
	g_autoptr(GPtrArray) copies = g_ptr_array_new_with_free_func(g_free);

	ledger_each(sa->subnet->ledger, kind, copy_record, copies);
	for (unsigned at = 0; at < copies->len; at++) {
		const struct stored *copy = copies->pdata[at];
		struct ledger_record record = { .kind = kind,
						.key = copy->key,
						.value = copy->value,
						.key_size = copy->key_size,
						.value_size = copy->value_size };

		if (!restore(sa, &record))
			ledger_delete(sa->subnet->ledger, kind, copy->key, copy->key_size);
	}
}

guint sa_hash_bytes(const void *bytes, size_t size)
{
	guint hash = 2166136261; /* FNV-1a */

	for (size_t at = 0; at < size; at++)
		hash = (hash ^ ((const uint8_t *)bytes)[at]) * 16777619;
	return hash;
}

gint sa_compare_serials(gconstpointer a, gconstpointer b)
{
	uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;

	return (first > second) - (first < second);
}
