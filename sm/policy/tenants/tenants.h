/*
 * tenants: the partitions that were made at run time, as the ledger has them.
 *
 * The ledger holds one record for each tenant and one for each member. A table follows it, at a
 * cost that goes by what has changed, and belongs to one thread. Tenants are laid over the policy:
 * they add keys to what it gives, and where it declares a tenant's P_Key itself, it holds.
 */
#pragma once

#include <glib.h>

#include "sm/core/ledger.h"
#include "sm/policy/policy.h"

enum {
	TENANTS_MAX = 4096,
	TENANT_MEMBERS_MAX = 1 << 18, /* of all tenants together */
	TENANTS_PER_MEMBER = 127,
	TENANT_KEYS_MAX = 2 * TENANTS_PER_MEMBER, /* by a port's GUID, and by its host's name */
	TENANT_NAME_MAX = 64,
	MEMBER_NAME_MAX = LEDGER_KEY_MAX - 2,
};

struct tenant_settings {
	char name[TENANT_NAME_MAX + 1];
	uint64_t
		created; /* since 1970. Of two that were made apart with one key, the later stays */
	bool transient; /* it came with its first member, and goes with its last */
	bool ipoib;
	unsigned mtu, rate_mbps; /* of the broadcast group, or 0 */
};

struct tenant {
	uint16_t pkey;
	bool exists;
	bool is_recorded; /* it exists, or has been deleted */
	bool shadowed; /* the policy declares its key */
	struct tenant_settings settings;
	uint64_t tag; /* stands for its name */
	GHashTable *members; /* by name; those that are void too */
};

struct tenant_member {
	struct tenant *tenant;
	uint64_t tag; /* of the tenant that it was added to */
	bool limited, index0;
	char name[]; /* a port GUID as member_name_of_guid() writes it, or a host's name */
};

/* It was added to a tenant that has since lost its key to another. */
static inline bool member_is_void(const struct tenant_member *member)
{
	return !member->tenant->exists || member->tag != member->tenant->tag;
}

struct member_name {
	char text[DESCRIPTION_SIZE + 1];
};

struct member_name member_name_of_guid(uint64_t guid);
/* A description's first word. */
struct member_name member_name_of_host(const char *description);
/* 0 for a host. */
uint64_t member_guid(const char *name);

struct tenants *tenants_new(void);
void tenants_free(struct tenants *tenants);

enum tenant_news {
	NEWS_MEMBERS = 1,
	NEWS_PARTITIONS = 2, /* call tenants_lay_over() again */
};

/*
 * Catches up with the ledger, and returns what was new. The name of each member whose keys may have
 * changed goes into `touched`, a set of strings that owns them, unless that is NULL.
 */
unsigned tenants_follow(struct tenants *tenants, struct ledger *ledger, GHashTable *touched);
/*
 * A copy of the policy whose partitions end with the tenants', which list no members. A policy that
 * declares none has its open one declared, from the first tenant on. It also notes which tenants
 * are shadowed.
 */
struct policy *tenants_lay_over(struct tenants *tenants, const struct policy *policy,
				enum dialect dialect);
/* The name of the policy's partition with that key, or of a key that is reserved. Or NULL. */
const char *policy_key_owner(const struct policy *policy, enum dialect dialect, uint16_t pkey);
/* The policy's partitions, or the open one that stands in for none. */
const struct policy_partition *policy_partitions(const struct policy *policy, unsigned *count);
const struct policy_partition *policy_find_partition(const struct policy *policy, const char *name);
/* Fails if `next` declares a tenant's name or key, and `running` does not. */
int tenants_check_policy(const struct tenants *tenants, const struct policy *next,
			 const struct policy *running, enum dialect dialect, struct error *err);
/* Fails if `next` and the tenants together give a port more keys than it holds. */
int tenants_check_room(struct tenants *tenants, const struct policy *next,
		       const struct fabric *fabric, port_id own_port, struct error *err);

struct tenant_keys {
	uint16_t index0; /* the one of them that claims index 0, or 0 */
	unsigned count;
	uint16_t keys[TENANT_KEYS_MAX]; /* each once, with PKEY_FULL where it is due */
};

/* `description` is that of an adapter, and NULL for any other port. `tenants` may be NULL. */
void tenants_keys(const struct tenants *tenants, uint64_t port_guid, const char *description,
		  struct tenant_keys *keys);

/* What these return is valid until the table next follows the ledger. */

struct tenants_size {
	unsigned tenants, members, hosts;
};

struct tenants_size tenants_size(const struct tenants *tenants);
/* NULL unless it exists. */
const struct tenant *tenants_find(const struct tenants *tenants, uint16_t pkey);
/* By name or P_Key. Returns -ENOENT, or -EEXIST if two have that name. */
int tenants_resolve(const struct tenants *tenants, const char *text, const struct tenant **tenant,
		    struct error *err);
/* Those that exist, by rising key. The caller frees the array. */
GPtrArray *tenants_list(const struct tenants *tenants);
/* Those that are not void, by name. The caller frees the array. */
GPtrArray *tenant_list_members(const struct tenant *tenant);
/* NULL if it is none, or void. */
const struct tenant_member *tenant_find_member(const struct tenant *tenant, const char *name);
/* Its membership of each tenant, or NULL. */
const GPtrArray *tenants_of_member(const struct tenants *tenants, const char *name);
/* The members that are void. The caller frees the array. */
GPtrArray *tenants_list_void(const struct tenants *tenants);
/* Whether a tenant with that key exists, or has been deleted. */
bool tenants_have_had(const struct tenants *tenants, uint16_t pkey);
/* Whether an order has ever named that key or, with 0, any key. */
bool tenants_have_used(const struct tenants *tenants, uint16_t pkey);
