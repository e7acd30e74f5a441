/* state: what the parts of the SA share. All but the counts belong to the SA's thread. */
#pragma once

#include "sm/core/ledger.h"
#include "sm/core/subnet.h"
#include "sm/policy/grants/grants.h"
#include "sm/sa/request.h"

enum sa_count {
	SA_ANSWERED,
	SA_FAILED, /* answered with a status other than "no records" */
	SA_MALFORMED,
	SA_DROPPED_KEY,
	SA_DROPPED_RATE,
	SA_DROPPED_BACKLOG,
	SA_DROPPED_STALE,
	SA_DROPPED_REPEAT,
	SA_DROPPED_STRANGER,
	SA_DROPPED_STANDBY,
	SA_UNSENT,
	SA_OVER_LIMIT,
	SA_REPORTS_DELIVERED,
	SA_REPORTS_LOST,
	/* These say how many there are now. */
	SA_GROUPS,
	SA_MLIDS,
	SA_MEMBERS,
	SA_SERVICES,
	SA_SUBSCRIPTIONS,
	SA_ALIASES,
	SA_COUNT_COUNT
};

enum sa_quota { QUOTA_GROUPS, QUOTA_SERVICES, QUOTA_SUBSCRIPTIONS, QUOTA_MLIDS, QUOTA_COUNT };

struct sa {
	struct subnet *subnet;
	uint64_t now;
	_Atomic uint64_t counts[SA_COUNT_COUNT];
	IBhandle_t requests, reports, traps; /* channels */
	GQueue spares; /* the memory of requests that are done with */

	/* The rest is NULL unless it is serving. */
	const struct snapshot *snapshot;
	port_id router; /* the way to other subnets, or NO_PORT */
	struct capacity_map *capacities; /* made when a path is first asked for */
	GHashTable *quotas;
	struct aliases *aliases;
	struct groups *groups;
	struct mlids *mlids;
	unsigned waiting_groups; /* of the policy, for an MLID */
	struct refusals *refusals;
	struct services *services;
	struct subscriptions *subscriptions;
	struct notices *notices;
};

/* There is one writer, so this needs no locked instruction. */
static inline void sa_count(struct sa *sa, enum sa_count count, int change)
{
	atomic_store_explicit(&sa->counts[count],
			      atomic_load_explicit(&sa->counts[count], memory_order_relaxed) +
				      change,
			      memory_order_relaxed);
}

/* QUOTA_MLIDS goes by node GUID, and mlids.c sets its limit. */
unsigned sa_quota_used(const struct sa *sa, uint64_t guid, enum sa_quota quota);
/* Whether a port may make one more. The second counts and logs a refusal. */
bool sa_quota_left(const struct sa *sa, uint64_t port_guid, enum sa_quota quota);
bool sa_quota_allows(struct sa *sa, uint64_t port_guid, enum sa_quota quota);
void sa_quota_change(struct sa *sa, uint64_t port_guid, enum sa_quota quota, int change);

/* Whether an endpoint, which may be NO_PORT, can send and receive. */
bool sa_in_service(const struct snapshot *snapshot, port_id id);
void sa_write_gid(const struct snapshot *snapshot, uint64_t guid, uint8_t *gid);
/* A unicast GID that has this subnet's prefix, or the link-local one. */
bool sa_gid_is_local(const struct snapshot *snapshot, const uint8_t *gid);

/* Offers each stored record of a kind, and deletes those that `restore` turns down. */
void sa_restore(struct sa *sa, enum ledger_kind kind,
		bool (*restore)(struct sa *sa, const struct ledger_record *record));

/* For hash tables whose keys are bytes from the wire. */
guint sa_hash_bytes(const void *bytes, size_t size);
/* For trees whose keys point to a uint64_t. */
gint sa_compare_serials(gconstpointer a, gconstpointer b);
