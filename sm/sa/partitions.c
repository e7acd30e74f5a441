#include "sm/sa/partitions.h"

#include "sm/sa/groups.h"
#include "sm/sa/mgid.h"
#include "sm/sa/services.h"

/* How well a partition suits a service. Only the best that the asker sees are in the answer. */
enum fit { FIT_NONE, FIT_ANY_SERVICE, FIT_LISTED };

struct lookup {
	struct sa_request *request;
	struct path_query path; /* from the asker to itself, naming no P_Key */
	uint16_t own_choice; /* the key that such a path gets */
	const uint8_t *mgid; /* or NULL */
	const struct group *group; /* that has it, or NULL */
};

static const struct policy_range *find_range(const struct policy_range *ranges, unsigned count,
					     uint64_t value)
{
	for (unsigned at = 0; at < count; at++)
		if (value >= ranges[at].first && value <= ranges[at].last)
			return &ranges[at];
	return NULL;
}

static enum fit fit_of(const struct lookup *lookup, uint16_t pkey)
{
	const struct policy_qos *qos = &lookup->request->snapshot->policy->qos;
	enum fit fit = pkey == lookup->own_choice || !lookup->path.has_service_id ?
			       FIT_ANY_SERVICE :
			       FIT_NONE;

	for (unsigned at = 0; lookup->path.has_service_id && at < qos->rules.count; at++) {
		const struct policy_rule *rule = &qos->rules.at[at];
		const struct policy_range *services = find_range(
			rule->service_ids.at, rule->service_ids.count, lookup->path.service_id);

		if (services && find_range(rule->use_pkeys.at, MIN(rule->use_pkeys.count, 1), pkey))
			fit = MAX(fit, services->first || services->last != UINT64_MAX ?
					       FIT_LISTED :
					       FIT_ANY_SERVICE);
	}
	return fit;
}

/* A group that does not exist yet may be made in any partition, unless its name has a P_Key. */
static bool holds_group(const struct lookup *lookup, uint16_t pkey)
{
	if (lookup->group)
		return pkey_base(group_pkey(lookup->group)) == pkey;
	if (lookup->mgid && mgid_is_ipoib(lookup->mgid))
		return pkey_base(field_get(lookup->mgid, MGID_PKEY)) == pkey;
	return !lookup->mgid || pkey != PKEY_DEFAULT;
}

/* Scripts know opa-fm's two by these names. */
static const char *name_of(const struct sa_request *request, uint16_t pkey)
{
	const char *name = grants_partition_name(request->snapshot->grants, pkey);
	const struct sa_field *field = sa_field(request->layout, "partition_name");
	bool asked_by_it =
		name && request->pattern.components & sa_field_mask(field) &&
		strncmp(name, (char *)sa_bytes(request->layout, request->data, field->name),
			field->bits / 8) == 0;

	if (!name)
		return pkey == PKEY_DEFAULT ? "Admin" : "Default";
	return strcmp(name, open_partition.name) == 0 && !asked_by_it ? "Default" : name;
}

static void put_if_set(const struct sa_layout *layout, uint8_t *record, const char *flag,
		       const char *name, bool is_set, unsigned value)
{
	sa_put(layout, record, flag, is_set);
	sa_put(layout, record, name, is_set ? value : 0);
}

static void offer_partition(const struct lookup *lookup, unsigned index, uint16_t pkey)
{
	struct sa_request *request = lookup->request;
	const struct grants *grants = request->snapshot->grants;
	const struct sa_layout *layout = request->layout;
	struct path_query path = lookup->path;
	uint8_t record[SA_RECORD_MAX] = { 0 };

	if (!path.has_service_id || pkey != lookup->own_choice) {
		path.pkey = pkey;
		path.pkey_asked = true;
	}
	struct path_grant grant = grants_path(grants, &path);
	unsigned group_sl = lookup->group ? field_get(lookup->group->record, MEMBER_SL) : grant.sl;

	sa_put(layout, record, "index", index);
	sa_put(layout, record, "pkey", grants_membership(grants, request->from, pkey) ?: pkey);
	sa_put_text(layout, record, "partition_name", name_of(request, pkey));
	sa_put(layout, record, "service_id", path.service_id);
	if (lookup->mgid)
		memcpy(sa_bytes(layout, record, "mgid"), lookup->mgid, GID_SIZE);
	sa_put(layout, record, "sl", grant.sl);
	put_if_set(layout, record, "has_mtu", "mtu", grant.mtu, grant.mtu);
	put_if_set(layout, record, "has_rate", "rate", grant.rate_mbps, rate_code(grant.rate_mbps));
	put_if_set(layout, record, "has_group_sl", "group_sl", group_sl != grant.sl, group_sl);
	sa_put(layout, record, "secure", pkey == PKEY_DEFAULT);
	sa_put(layout, record, "routing_sls", 1);
	sa_offer(request, record);
}

static struct lookup start_lookup(struct sa *sa, struct sa_request *request)
{
	const struct grants *grants = request->snapshot->grants;
	struct lookup lookup = { request, .path = { .from = request->from, .to = request->from } };
	struct path_query *path = &lookup.path;

	path->has_service_id = sa_asks_for(request, "service_id", &path->service_id);
	path->pkey = path->service_id == PA_SERVICE_ID ?
			     PKEY_DEFAULT :
			     grants_shared_key(grants, path->from, path->to);
	lookup.own_choice = pkey_base(grants_path(grants, path).pkey);
	if (sa_asks(request, sa_field_mask(sa_field(request->layout, "mgid")))) {
		lookup.mgid = sa_bytes(request->layout, request->data, "mgid");
		lookup.group = groups_find(sa, lookup.mgid);
	}
	return lookup;
}

/* A partition's place here is its index. */
static GArray *list_pkeys(const struct snapshot *snapshot)
{
	const uint16_t first[] = { pkey_base(grants_default_pkey(snapshot->grants)), PKEY_DEFAULT };
	GArray *pkeys = g_array_append_vals(g_array_new(false, false, sizeof(*first)), first, 2);

	for (unsigned at = 0; at < snapshot->policy->partitions.count; at++) {
		uint16_t pkey = snapshot->policy->partitions.at[at].pkey;

		if (pkey && pkey != first[0] && pkey != first[1])
			g_array_append_val(pkeys, pkey);
	}
	return pkeys;
}

bool list_partitions(struct sa *sa, struct sa_request *request)
{
	struct lookup lookup = start_lookup(sa, request);
	g_autoptr(GArray) pkeys = list_pkeys(request->snapshot);
	g_autofree uint8_t *fits = g_new0(uint8_t, pkeys->len);
	uint8_t best = FIT_ANY_SERVICE;

	for (unsigned at = 0; at < pkeys->len; at++) {
		uint16_t pkey = g_array_index(pkeys, uint16_t, at);

		if (sa_sees_partition(request, pkey) && holds_group(&lookup, pkey))
			fits[at] = fit_of(&lookup, pkey);
		best = MAX(best, fits[at]);
	}
	for (unsigned at = 0; at < pkeys->len; at++)
		if (fits[at] == best)
			offer_partition(&lookup, at, g_array_index(pkeys, uint16_t, at));
	return true;
}
