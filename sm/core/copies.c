#include "sm/core/copies.h"

#include "sm/core/json.h"
#include "sm/policy/policy.h"

bool copies_have(struct subnet *subnet, enum ledger_lane lane, uint64_t sequence, json_t *lacking)
{
	const struct copies *copies = slot_hold(&subnet->copies);
	uint64_t needed = MIN(sequence, ledger_head(subnet->ledger, lane));
	bool have = true;

	for (unsigned i = 0; copies && i < copies->count; i++) {
		const struct copy *copy = &copies->at[i];

		if (copy->reached[lane] >= needed)
			continue;
		have &= !copy->awaited;
		if (lacking)
			json_array_append_new(lacking,
					      json_pack("{ss so}", "name", copy->name, "guid",
							json_guid(copy->port_guid)));
	}
	shared_release(copies);
	return have;
}

bool copies_are_authenticated(struct subnet *subnet)
{
	const struct policy *policy = slot_hold(&subnet->policy);
	bool has_key = policy->secrets.replication_secret || policy->secrets.m_key;

	shared_release(policy);
	return has_key;
}

bool copies_are_exposed(struct subnet *subnet, const struct policy *policy)
{
	const struct policy_secrets *secrets = &policy->secrets;

	return !secrets->replication_secret && !secrets->m_key &&
	       (secrets->port_m_keys.count ||
		(!secrets->m_key_given && ledger_has(subnet->ledger, LEDGER_M_KEY)));
}
