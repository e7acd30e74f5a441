/*
 * order: one change to one tenant, from a command's arguments to the ledger. It is checked whole
 * before anything is written, and giving it again changes nothing more.
 *
 *   action      create, add, set (these members and no others), remove or delete
 *   partition   a name or a P_Key
 *   members, limited            lists of port GUIDs and host lists
 *   index0, bounce              booleans. Without index0, a member keeps the claim that it has
 *   pkey, ipoib, mtu, rate      for a new tenant
 *   transient   add and set make the tenant of that P_Key if need be, to go with its last member
 */
#pragma once

#include <jansson.h>

#include "sm/policy/tenants/host_index.h"

enum tenant_action { TENANT_CREATE, TENANT_ADD, TENANT_SET, TENANT_REMOVE, TENANT_DELETE };

enum wish { WISH_NONE, WISH_NO, WISH_YES };

struct tenant_order {
	enum tenant_action action;
	char name[TENANT_NAME_MAX + 1]; /* "" if it is named by its key */
	uint16_t pkey; /* 0 if it is not known yet */
	GHashTable *members; /* name -> whether it is limited */
	enum wish index0, ipoib;
	unsigned mtu, rate_mbps;
	bool bounce, transient;
};

/* The arguments are untrusted. Clear the order even if this fails. */
int tenant_order_read(const json_t *arguments, struct tenant_order *order, struct error *err);
void tenant_order_clear(struct tenant_order *order);

/* What an order is judged against. */
struct tenant_scope {
	const struct tenants *tenants;
	const struct policy *policy; /* without them */
	struct host_index *hosts;
	struct ledger *ledger;
	enum dialect dialect;
	/* Whether that key fits the port, beside those that it has. */
	bool (*has_room)(void *context, uint64_t port_guid, uint16_t pkey);
	void *context;
};

struct tenant_outcome {
	bool created, deleted;
	GPtrArray *added, *changed, *removed; /* members' names */
};

/*
 * Writes the order to the ledger in one step, or fails and writes nothing. It fills in the order's
 * name and key where there is a tenant. Clear the outcome either way.
 */
int tenant_order_apply(struct tenant_order *order, const struct tenant_scope *scope,
		       struct tenant_outcome *outcome, struct error *err);
void tenant_outcome_clear(struct tenant_outcome *outcome);

static inline bool tenant_outcome_is_news(const struct tenant_outcome *outcome)
{
	return outcome->created || outcome->deleted || outcome->added->len ||
	       outcome->changed->len || outcome->removed->len;
}

/* "red (0x0010): created; added gpu01, gpu02". Free it with g_free(). */
char *tenant_outcome_text(const struct tenant_order *order, const struct tenant_outcome *outcome);
/* Appends the first few, in order, and how many more there are. */
void append_some_names(GString *text, GPtrArray *names);
