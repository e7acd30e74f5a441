#include "sm/sa/subscriptions.h"

#include "sm/sa/notices.h"

struct subscriptions {
	GHashTable *by_identity;
	GTree *by_serial;
	uint64_t serial;
};

GTree *subscriptions_all(const struct sa *sa)
{
	return sa->subscriptions->by_serial;
}

static void put(struct sa *sa, const struct subscription_identity *identity,
		const struct subscription_address *address)
{
	struct subscriptions *all = sa->subscriptions;
	struct subscription *subscription = g_hash_table_lookup(all->by_identity, identity);

	if (!subscription) {
		subscription = g_new0(struct subscription, 1);
		subscription->identity = *identity;
		subscription->serial = ++all->serial;
		g_hash_table_add(all->by_identity, subscription);
		g_tree_insert(all->by_serial, &subscription->serial, subscription);
		sa_quota_change(sa, subscriber_guid(subscription), QUOTA_SUBSCRIPTIONS, 1);
		sa_count(sa, SA_SUBSCRIPTIONS, 1);
		notices_welcome(sa, subscription);
	}
	subscription->address = *address;
	subscription->deaf = false;
	ledger_put(sa->subnet->ledger, LEDGER_SUBSCRIPTION, identity, sizeof(*identity), address,
		   sizeof(*address));
}

static void drop(struct sa *sa, struct subscription *subscription)
{
	notices_forget(sa, subscription);
	ledger_delete(sa->subnet->ledger, LEDGER_SUBSCRIPTION, &subscription->identity,
		      sizeof(subscription->identity));
	sa_quota_change(sa, subscriber_guid(subscription), QUOTA_SUBSCRIPTIONS, -1);
	sa_count(sa, SA_SUBSCRIPTIONS, -1);
	g_tree_remove(sa->subscriptions->by_serial, &subscription->serial);
	g_hash_table_remove(sa->subscriptions->by_identity, subscription);
}

void subscriptions_review(struct sa *sa)
{
	g_autoptr(GList) all = g_hash_table_get_keys(sa->subscriptions->by_identity);

	for (GList *item = all; item; item = item->next)
		if (snapshot_find_guid(sa->snapshot, subscriber_guid(item->data)) == NO_PORT)
			drop(sa, item->data);
}

void subscriptions_drop_guids(struct sa *sa, GHashTable *guids)
{
	g_autoptr(GList) all = g_hash_table_get_keys(sa->subscriptions->by_identity);

	for (GList *item = all; item; item = item->next)
		if (g_hash_table_contains(guids, &(uint64_t){ subscriber_guid(item->data) }))
			drop(sa, item->data);
}

static bool restore(struct sa *sa, const struct ledger_record *record)
{
	const struct subscription_identity *identity = (const void *)record->key;

	if (record->key_size != sizeof(*identity) ||
	    record->value_size < sizeof(struct subscription_address) ||
	    !sa_serves(sa->subnet->dialect, identity->format, SA_INFORM_INFO))
		return false;
	put(sa, identity, (const void *)record->value);
	return true;
}

static guint hash_identity(gconstpointer identity)
{
	return sa_hash_bytes(identity, sizeof(struct subscription_identity));
}

static gboolean same_identity(gconstpointer a, gconstpointer b)
{
	return memcmp(a, b, sizeof(struct subscription_identity)) == 0;
}

void subscriptions_start(struct sa *sa)
{
	sa->subscriptions = g_new0(struct subscriptions, 1);
	sa->subscriptions->by_identity =
		g_hash_table_new_full(hash_identity, same_identity, g_free, NULL);
	sa->subscriptions->by_serial = g_tree_new(sa_compare_serials);
	sa_restore(sa, LEDGER_SUBSCRIPTION, restore);
	subscriptions_review(sa);
}

void subscriptions_stop(struct sa *sa)
{
	g_tree_destroy(sa->subscriptions->by_serial);
	g_hash_table_destroy(sa->subscriptions->by_identity);
	g_clear_pointer(&sa->subscriptions, g_free);
}

static void offer(struct sa_request *request, const struct subscription *subscription)
{
	const struct sa_layout *layout = request->layout;
	port_id port = snapshot_find_guid(request->snapshot, subscriber_guid(subscription));
	uint8_t record[SA_RECORD_MAX] = { 0 };

	if (port == NO_PORT || !sa_sees_port(request, port))
		return;
	sa_translate(sa_layout(subscription->identity.format, SA_INFORM_INFO),
		     subscription->identity.info, layout, record);
	sa_put(layout, record, "response_time", subscription->address.response_time);
	sa_put(layout, record, "index", subscription->serial);
	sa_put(layout, record, "lid", snapshot_lid(request->snapshot, port));
	if (sa_field(layout, "subscriber_gid"))
		sa_write_gid(request->snapshot, subscriber_guid(subscription),
			     sa_bytes(layout, record, "subscriber_gid"));
	sa_offer(request, record);
}

bool list_subscriptions(struct sa *sa, struct sa_request *request)
{
	for (GTreeNode *node = g_tree_lower_bound(subscriptions_all(sa), &request->cursor); node;
	     node = g_tree_node_next(node)) {
		const struct subscription *subscription = g_tree_node_value(node);

		request->cursor = subscription->serial;
		if (sa_must_pause(request))
			return false;
		request->work += 4;
		offer(request, subscription);
	}
	return true;
}

/* A program that dies leaves its subscriptions behind, and its successor has another QP. */
static bool make_room(struct sa *sa, uint64_t port_guid)
{
	if (sa_quota_left(sa, port_guid, QUOTA_SUBSCRIPTIONS))
		return true;
	for (GTreeNode *node = g_tree_node_first(subscriptions_all(sa)); node;
	     node = g_tree_node_next(node)) {
		struct subscription *subscription = g_tree_node_value(node);

		if (subscription->deaf && subscriber_guid(subscription) == port_guid) {
			drop(sa, subscription);
			break;
		}
	}
	return sa_quota_allows(sa, port_guid, QUOTA_SUBSCRIPTIONS);
}

static struct subscription_identity identify(const struct sa_request *request, uint32_t qp)
{
	struct subscription_identity identity = { .format = request->format };

	field_put(identity.port_guid, FIELD(0, 0, 64), sa_asker_guid(request));
	sa_translate(request->layout, request->data, request->layout, identity.info);
	sa_put(request->layout, identity.info, "subscribe", 1);
	sa_put(request->layout, identity.info, "qp", qp);
	sa_put(request->layout, identity.info, "response_time", 0);
	return identity;
}

static uint16_t unsubscribe(struct sa *sa, const struct sa_request *request)
{
	uint32_t qps[] = { sa_get(request->layout, request->data, "qp"), request->address.srcqp };

	for (size_t at = 0; at < G_N_ELEMENTS(qps); at++) {
		struct subscription_identity identity = identify(request, qps[at]);
		struct subscription *subscription =
			g_hash_table_lookup(sa->subscriptions->by_identity, &identity);

		if (subscription) {
			drop(sa, subscription);
			return 0;
		}
	}
	return SA_STATUS(REQ_INVALID);
}

uint16_t set_inform_info(struct sa *sa, struct sa_request *request)
{
	const struct sa_layout *layout = request->layout;
	uint64_t subscribe = sa_get(layout, request->data, "subscribe");
	uint64_t generic = sa_get(layout, request->data, "generic");
	struct subscription_identity identity = identify(request, request->address.srcqp);
	struct subscription_address address = {
		.response_time = sa_get(layout, request->data, "response_time"),
		.sl = request->address.sl,
		.pkey = { request->address.pkey >> 8, request->address.pkey },
		.trusted = sa_is_trusted(request),
	};

	if (subscribe > 1 || generic > 1)
		return SA_STATUS(REQ_INVALID);
	if (!subscribe)
		return unsubscribe(sa, request);
	if (generic && is_security_trap(sa_get(layout, request->data, "trap")) && !address.trusted)
		return SA_STATUS(REQ_INVALID);
	if (!g_hash_table_contains(sa->subscriptions->by_identity, &identity) &&
	    !make_room(sa, sa_asker_guid(request)))
		return SA_STATUS(NO_RESOURCES);
	if (request->active & MAI_ACT_GRH) {
		address.has_grh = true;
		address.hop_limit = request->path.hop_limit;
		address.traffic_class = request->path.traffic_class;
		memcpy(address.gid, request->path.gid, GID_SIZE);
	}
	put(sa, &identity, &address);
	return 0;
}
