/* subscriptions: who wants which notices, and where to send them. */
#pragma once

#include <infiniband/umad_sm.h>

#include "sm/sa/state.h"

enum { INFORM_INFO_MAX = 40 };

/* A subscription's key in the ledger too. */
struct subscription_identity {
	uint8_t port_guid[8];
	uint8_t format;
	uint8_t info[INFORM_INFO_MAX]; /* with the subscriber's QP, and no response time */
};

/* And its value there. */
struct subscription_address {
	uint8_t response_time, sl, pkey[2];
	uint8_t trusted, has_grh, hop_limit, traffic_class, gid[GID_SIZE];
};

struct subscription {
	struct subscription_identity identity;
	struct subscription_address address;
	uint64_t serial;
	/* The rest is for notices.c. */
	uint64_t next_notice;
	GQueue *queue; /* in which it waits for its turn, or NULL */
	GList link;
	bool in_flight;
	bool deaf; /* its last Report got no answer, so a newer subscription may take its place */
};

static inline uint64_t subscriber_guid(const struct subscription *subscription)
{
	return field_get(subscription->identity.port_guid, FIELD(0, 0, 64));
}

static inline bool is_security_trap(uint64_t number)
{
	return number >= UMAD_SM_BAD_MKEY_TRAP && number <= UMAD_SM_BAD_SWITCH_PKEY_TRAP;
}

void subscriptions_start(struct sa *sa);
void subscriptions_stop(struct sa *sa);
/* Drops those of ports that have gone. */
void subscriptions_review(struct sa *sa);
/* `guids` is a set, of subscribers. */
void subscriptions_drop_guids(struct sa *sa, GHashTable *guids);
/* In the order of their serials. */
GTree *subscriptions_all(const struct sa *sa);

sa_list_t list_subscriptions;
sa_change_t set_inform_info;
