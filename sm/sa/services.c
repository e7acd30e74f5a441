#include "sm/sa/services.h"

#include "sm/sa/aliases.h"

/* A record starts with its identity: ID, GID and P_Key. The ledger has its owner after it. */
enum {
	IDENTITY_PKEY = FIELD(24, 0, 16),
	STORED_OWNER = FIELD(SERVICE_SIZE, 0, 64),
};

enum { IDENTITY_SIZE = 26, STORED_SIZE = SERVICE_SIZE + 8, SERVICE_KEY_SIZE = 16 };

#define LEASE_FOREVER UINT32_MAX
/* Leases end together at these intervals, so that a search for them is rare. */
#define EXPIRY_STEP MILLISECONDS(250)

struct service {
	uint8_t identity[IDENTITY_SIZE];
	uint8_t record[STORED_SIZE];
	uint64_t serial, expires;
};

struct services {
	GHashTable *by_identity;
	GTree *by_serial; /* a listing can go on from any point of it */
	uint64_t serial, next_expiry;
};

static const struct sa_layout *service_layout(void)
{
	return sa_layout(DIALECT_INFINIBAND, SA_SERVICE);
}

static uint64_t owner_of(const struct service *service)
{
	return field_get(service->record, STORED_OWNER);
}

static void identify(const uint8_t *record, uint8_t *identity)
{
	memcpy(identity, record, IDENTITY_SIZE);
	field_put(identity, IDENTITY_PKEY, field_get(record, IDENTITY_PKEY) & ~PKEY_FULL);
}

static struct service *find(const struct sa *sa, const uint8_t *record)
{
	uint8_t identity[IDENTITY_SIZE];

	identify(record, identity);
	return g_hash_table_lookup(sa->services->by_identity, identity);
}

static void put(struct sa *sa, const uint8_t *record, uint64_t owner)
{
	struct services *services = sa->services;
	struct service *service = find(sa, record);
	uint64_t lease = sa_get(service_layout(), record, "lease_seconds");

	if (!service) {
		service = g_new0(struct service, 1);
		identify(record, service->identity);
		service->serial = ++services->serial;
		g_hash_table_add(services->by_identity, service);
		g_tree_insert(services->by_serial, &service->serial, service);
		sa_count(sa, SA_SERVICES, 1);
	} else {
		sa_quota_change(sa, owner_of(service), QUOTA_SERVICES, -1);
	}
	sa_quota_change(sa, owner, QUOTA_SERVICES, 1);
	field_put(service->record, STORED_OWNER, owner);
	memcpy(service->record, record, SERVICE_SIZE);
	service->expires = lease == LEASE_FOREVER ? NEVER : sa->now + SECONDS(lease);
	services->next_expiry = MIN(services->next_expiry, service->expires);
	ledger_put(sa->subnet->ledger, LEDGER_SERVICE, service->identity, IDENTITY_SIZE,
		   service->record, STORED_SIZE);
}

/* All but taking it out of the hash table, which frees it. */
static void retire(struct sa *sa, struct service *service)
{
	ledger_delete(sa->subnet->ledger, LEDGER_SERVICE, service->identity, IDENTITY_SIZE);
	sa_quota_change(sa, owner_of(service), QUOTA_SERVICES, -1);
	sa_count(sa, SA_SERVICES, -1);
	g_tree_remove(sa->services->by_serial, &service->serial);
}

uint64_t services_expire(struct sa *sa)
{
	struct services *services = sa->services;
	uint64_t next = NEVER;
	struct service *service;
	GHashTableIter walk;

	if (sa->now < services->next_expiry)
		return services->next_expiry;
	g_hash_table_iter_init(&walk, services->by_identity);
	while (g_hash_table_iter_next(&walk, (void **)&service, NULL)) {
		if (service->expires > sa->now) {
			next = MIN(next, service->expires);
			continue;
		}
		retire(sa, service);
		g_hash_table_iter_remove(&walk);
	}
	return services->next_expiry = MAX(next, sa->now + EXPIRY_STEP);
}

void services_drop_guids(struct sa *sa, GHashTable *guids)
{
	struct service *service;
	GHashTableIter walk;

	g_hash_table_iter_init(&walk, sa->services->by_identity);
	while (g_hash_table_iter_next(&walk, (void **)&service, NULL)) {
		if (!g_hash_table_contains(guids, &(uint64_t){ owner_of(service) }))
			continue;
		retire(sa, service);
		g_hash_table_iter_remove(&walk);
	}
}

/* Managers share no clock, so a lease starts afresh with each term. */
static bool restore(struct sa *sa, const struct ledger_record *stored)
{
	uint8_t identity[IDENTITY_SIZE];

	if (stored->key_size != IDENTITY_SIZE || stored->value_size < STORED_SIZE)
		return false;
	identify(stored->value, identity);
	if (memcmp(identity, stored->key, IDENTITY_SIZE) != 0)
		return false;
	put(sa, stored->value, field_get(stored->value, STORED_OWNER));
	return true;
}

static guint hash_identity(gconstpointer identity)
{
	return sa_hash_bytes(identity, IDENTITY_SIZE);
}

static gboolean same_identity(gconstpointer a, gconstpointer b)
{
	return memcmp(a, b, IDENTITY_SIZE) == 0;
}

void services_start(struct sa *sa)
{
	sa->services = g_new0(struct services, 1);
	sa->services->by_identity =
		g_hash_table_new_full(hash_identity, same_identity, g_free, NULL);
	sa->services->by_serial = g_tree_new(sa_compare_serials);
	sa->services->next_expiry = NEVER;
	sa_restore(sa, LEDGER_SERVICE, restore);
}

void services_stop(struct sa *sa)
{
	g_tree_destroy(sa->services->by_serial);
	g_hash_table_destroy(sa->services->by_identity);
	g_clear_pointer(&sa->services, g_free);
}

/* P_Key 0 puts a service in no partition. */
static bool is_visible(const struct sa_request *request, const uint8_t *record)
{
	uint16_t pkey = field_get(record, IDENTITY_PKEY) & ~PKEY_FULL;

	return !pkey || sa_sees_partition(request, pkey);
}

static void offer_pa(const struct sa *sa, struct sa_request *request)
{
	const struct sa_layout *layout = request->layout;
	uint16_t capabilities = sa_format(sa->subnet->dialect)->capabilities;
	uint8_t record[SERVICE_SIZE] = { 0 };

	if (!(capabilities & UMAD_SA_CAP_MASK_IS_PA_SERVICES_SUP) || !sa->subnet->tasks[TASK_PM])
		return;
	sa_put(layout, record, "service_id", PA_SERVICE_ID);
	sa_write_gid(request->snapshot, sa->subnet->port_guid, sa_bytes(layout, record, "gid"));
	sa_put(layout, record, "pkey", PKEY_DEFAULT | PKEY_FULL);
	sa_put(layout, record, "lease_seconds", LEASE_FOREVER);
	/* Some tools look for this very name. */
	strcpy((char *)sa_bytes(layout, record, "service_name"),
	       "Primary Intel OmniPath Performance Manager");
	memset(sa_bytes(layout, record, "data8"), 1,
	       2); /* its version, and that it is the master */
	sa_offer(request, record);
}

bool list_services(struct sa *sa, struct sa_request *request)
{
	if (!request->cursor)
		offer_pa(sa, request);
	for (GTreeNode *node = g_tree_lower_bound(sa->services->by_serial, &request->cursor); node;
	     node = g_tree_node_next(node)) {
		const struct service *service = g_tree_node_value(node);

		request->cursor = service->serial;
		if (sa_must_pause(request))
			return false;
		request->work++;
		if (service->expires > sa->now && is_visible(request, service->record))
			sa_offer(request, service->record);
	}
	return true;
}

static bool names_asker(struct sa *sa, const struct sa_request *request, const uint8_t *record)
{
	uint64_t named = field_get(sa_bytes(request->layout, record, "gid"), GID_GUID);

	return aliases_find_port(sa, sa->snapshot, named) == request->from;
}

/* Its registrar may, and the port that it names, and whoever knows its key. */
static bool may_change(struct sa *sa, const struct sa_request *request,
		       const struct service *service)
{
	static const uint8_t no_key[SERVICE_KEY_SIZE];
	const uint8_t *key = sa_bytes(request->layout, service->record, "service_key");

	return sa_is_trusted(request) || owner_of(service) == sa_asker_guid(request) ||
	       names_asker(sa, request, service->record) ||
	       (memcmp(key, no_key, SERVICE_KEY_SIZE) != 0 &&
		memcmp(key, sa_bytes(request->layout, request->data, "service_key"),
		       SERVICE_KEY_SIZE) == 0);
}

static uint64_t mask_of(const char *name)
{
	return sa_field_mask(sa_field(service_layout(), name));
}

static void hide_key(struct sa_request *request)
{
	if (!sa_is_trusted(request))
		sa_blank(request->layout, request->data, SA_PRIVATE);
}

uint16_t set_service(struct sa *sa, struct sa_request *request)
{
	const struct service *old = find(sa, request->data);

	if (!sa_asks(request, mask_of("service_id") | mask_of("gid")))
		return SA_STATUS(INSUF_COMPS);
	if (!is_visible(request, request->data))
		return SA_STATUS(REQ_INVALID);
	if (sa_get(request->layout, request->data, "service_id") == PA_SERVICE_ID ||
	    (old && !may_change(sa, request, old)))
		return SA_STATUS(REQ_DENIED);
	/* The port that a service names takes it over from whoever registered it first. */
	uint64_t owner = old && !names_asker(sa, request, request->data) ? owner_of(old) :
									   sa_asker_guid(request);

	if ((!old || owner != owner_of(old)) && !sa_quota_allows(sa, owner, QUOTA_SERVICES))
		return SA_STATUS(NO_RESOURCES);
	if (!sa_asks(request, mask_of("lease_seconds")))
		sa_put(request->layout, request->data, "lease_seconds", LEASE_FOREVER);
	put(sa, request->data, owner);
	hide_key(request);
	return 0;
}

/* Deletes the oldest that matches and that the asker may change. */
uint16_t delete_service(struct sa *sa, struct sa_request *request)
{
	GTree *all = sa->services->by_serial;
	bool identified =
		sa_asks(request, mask_of("service_id") | mask_of("gid") | mask_of("pkey"));
	struct service *named = identified ? find(sa, request->data) : NULL;
	uint16_t status = SA_STATUS(NO_RECORDS);

	if (!request->pattern.components)
		return SA_STATUS(INSUF_COMPS);
	if (identified && !named)
		return status;
	for (GTreeNode *node = named ? g_tree_lookup_node(all, &named->serial) :
				       g_tree_node_first(all);
	     node; node = named ? NULL : g_tree_node_next(node)) {
		struct service *service = g_tree_node_value(node);

		if (!sa_matches(request->layout, &request->pattern, service->record) ||
		    !is_visible(request, service->record))
			continue;
		status = SA_STATUS(REQ_DENIED);
		if (!may_change(sa, request, service))
			continue;
		memcpy(request->data, service->record, SERVICE_SIZE);
		hide_key(request);
		retire(sa, service);
		g_hash_table_remove(sa->services->by_identity, service);
		return 0;
	}
	return status;
}
