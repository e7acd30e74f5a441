/*
 * Each class has one SL, and a tier: its VL, which it shares only if there are too few. A split
 * link has half as many tiers, and each has a second VL for lane 1. On InfiniBand
 * the two are neighbours. On Omni-Path lane 0 has the lower half, since no map moves what a switch
 * itself sends off its class's VL. Either way, no change of classes moves a VL to the other lane.
 */
#include "sm/policy/arena.h"
#include "sm/policy/file/validate.h"
#include "sm/policy/grants/grants_private.h"

enum {
	VL_DISCARD = 15,
	DATA_VLS_MAX = 15,
	WEIGHT_MAX = 255,
	PACKET_WEIGHT = 64, /* a turn sends at least one packet, so less than 4 KiB buys as much */
};

static void mark_ends(struct grants *grants, struct members *members, unsigned rule,
		      const struct policy_members *named, uint8_t flag)
{
	if (named->count && !grants->rule_ends[rule])
		grants->rule_ends[rule] = arena_alloc(grants->arena, grants->port_count + 1);
	for (unsigned i = 0; i < named->count; i++) {
		const GArray *ports = members_ports(members, &named->at[i]);

		for (unsigned j = 0; j < ports->len; j++)
			grants->rule_ends[rule][g_array_index(ports, port_id, j)] |= flag;
	}
}

void grant_qos(struct grants *grants, struct members *members)
{
	const struct policy_qos *qos = &grants->policy->qos;

	policy_class_sls(grants->policy, grants->class_sl);
	grants->rule_ends = arena_alloc(grants->arena, qos->rules.count * sizeof(uint8_t *));
	for (unsigned i = 0; i < qos->rules.count; i++) {
		mark_ends(grants, members, i, &qos->rules.at[i].sources, END_SOURCE);
		mark_ends(grants, members, i, &qos->rules.at[i].destinations, END_DESTINATION);
		mark_ends(grants, members, i, &qos->rules.at[i].either_end, END_EITHER);
	}
}

/* No ranges is no condition. */
static bool in_ranges(const struct policy_range *ranges, unsigned count, bool known, uint64_t value)
{
	for (unsigned i = 0; known && i < count; i++)
		if (value >= ranges[i].first && value <= ranges[i].last)
			return true;
	return !count;
}

static bool in_partitions(const struct grants *grants, const struct policy_rule *rule,
			  uint16_t pkey)
{
	for (unsigned i = 0; i < rule->partitions.count; i++)
		if (grants_pkey_of(grants,
				   &grants->policy->partitions.at[rule->partitions.at[i].index]) ==
		    pkey)
			return true;
	return !rule->partitions.count;
}

static uint8_t ends_of(const struct grants *grants, unsigned rule, port_id port)
{
	if (!grants->rule_ends[rule])
		return 0;
	const struct revision *revision = grants_revision(grants, port);

	return revision ? revision->rule_ends[rule] :
			  grants->rule_ends[rule][MIN(port, grants->port_count)];
}

static bool rule_matches(const struct grants *grants, unsigned index,
			 const struct path_query *query)
{
	const struct policy_rule *rule = &grants->policy->qos.rules.at[index];
	uint8_t from = ends_of(grants, index, query->from), to = ends_of(grants, index, query->to);

	return (!rule->sources.count || from & END_SOURCE) &&
	       (!rule->destinations.count || to & END_DESTINATION) &&
	       (!rule->either_end.count || (from | to) & END_EITHER) &&
	       in_partitions(grants, rule, pkey_base(query->pkey)) &&
	       in_ranges(rule->pkeys.at, rule->pkeys.count, true, pkey_base(query->pkey)) &&
	       in_ranges(rule->asked_pkeys.at, rule->asked_pkeys.count, query->pkey_asked,
			 pkey_base(query->pkey)) &&
	       in_ranges(rule->service_ids.at, rule->service_ids.count, query->has_service_id,
			 query->service_id) &&
	       in_ranges(rule->qos_classes.at, rule->qos_classes.count, query->has_qos_class,
			 query->qos_class);
}

static uint16_t pkey_under(const struct grants *grants, const struct policy_rule *rule,
			   const struct path_query *query)
{
	if (query->pkey_asked || !rule->use_pkeys.count) {
		bool allowed = in_ranges(rule->use_pkeys.at, rule->use_pkeys.count, true,
					 pkey_base(query->pkey));

		return allowed ? query->pkey : 0;
	}

	const struct key_list *own = grants_keys(grants, query->from);

	for (unsigned range = 0; range < rule->use_pkeys.count; range++)
		for (unsigned i = 0; i < own->count; i++)
			if (in_ranges(&rule->use_pkeys.at[range], 1, true,
				      pkey_base(own->keys[i])) &&
			    grants_share(grants, query->from, query->to, own->keys[i]))
				return grants->policy->sa.path_key == PATH_KEY_OPENSM ?
					       pkey_base(own->keys[i]) :
					       key_list_find(own, own->keys[i]);
	return 0;
}

/* 0 is no cap. */
static unsigned lower_cap(unsigned a, unsigned b)
{
	return a && b ? MIN(a, b) : a | b;
}

struct path_grant grants_path(const struct grants *grants, const struct path_query *query)
{
	static const struct policy_rule no_rule = { .timeout = POLICY_UNSET };
	const struct policy_qos *qos = &grants->policy->qos;
	unsigned index = 0;

	while (index < qos->rules.count && !rule_matches(grants, index, query))
		index++;

	const struct policy_rule *rule =
		index < qos->rules.count ? &qos->rules.at[index] : &no_rule;
	const struct policy_class *class = &qos->classes.at[rule->class.index];

	return (struct path_grant){
		.sl = grants->class_sl[rule->class.index],
		.mtu = lower_cap(class->mtu, rule->mtu),
		.rate_mbps = lower_cap(class->rate_mbps, rule->rate_mbps),
		.pkey = pkey_under(grants, rule, query),
		.timeout = rule->timeout != POLICY_UNSET ? rule->timeout :
							   grants->policy->subnet.timeout,
	};
}

/* Without QoS, every SL is as good as another. */
bool grants_any_sl(const struct grants *grants)
{
	return grants->policy->qos.any_sl || !grants_need_vl_tables(grants);
}

static const unsigned *raw_map(const struct policy_raw_tables *raw, enum port_role role)
{
	return raw->by_role[role].sl_to_vl.at ?: raw->all.sl_to_vl.at;
}

bool grants_discard(const struct grants *grants, enum port_role role, uint8_t sl)
{
	const unsigned *map = raw_map(&grants->policy->qos.tables, role);

	return map && map[sl] == VL_DISCARD;
}

enum port_role port_role_of(const struct fabric *fabric, port_id port)
{
	const struct node *node = node_of(fabric, port);

	if (node_is_switch(node))
		return port == node->first_port ? ROLE_SWITCH_PORT0 : ROLE_SWITCH_EXTERNAL;
	return node->type == NODE_ROUTER ? ROLE_ROUTER : ROLE_HOST;
}

bool grants_need_vl_tables(const struct grants *grants)
{
	return grants->policy->qos.classes.count > 1 || policy_has_raw_tables(grants->policy);
}

/* Returns how many entries it wrote. Weights keep the shares' ratio as far as `cap` allows. */
static unsigned arbitrate(const unsigned share[DATA_VLS_MAX], unsigned cap,
			  struct arbitration_entry *entries)
{
	unsigned least = UINT_MAX, most = 0, used = 0, count = 0, left[DATA_VLS_MAX];

	for (unsigned vl = 0; vl < DATA_VLS_MAX; vl++) {
		least = share[vl] ? MIN(least, share[vl]) : least;
		most = MAX(most, share[vl]);
		used += share[vl] != 0;
	}
	if (!used)
		return 0;
	cap = MIN(cap, ARBITRATION_MAX);

	/* The weight of the largest share: enough for the least to get a packet, if that fits. */
	for (unsigned top = PACKET_WEIGHT * most / least;; top -= MAX(top / 16, 1)) {
		unsigned needed = 0;

		for (unsigned vl = 0; vl < DATA_VLS_MAX; vl++) {
			left[vl] = (top * share[vl] + most - 1) / most;
			needed += (left[vl] + WEIGHT_MAX - 1) / WEIGHT_MAX;
		}
		if (needed <= MAX(cap, used))
			break;
	}
	for (unsigned vl = 0; used && count < cap; vl = (vl + 1) % DATA_VLS_MAX) {
		if (!left[vl])
			continue;
		entries[count] = (struct arbitration_entry){ vl, MIN(left[vl], WEIGHT_MAX) };
		left[vl] -= entries[count++].weight;
		used -= !left[vl];
	}
	return count;
}

unsigned lane_width(unsigned vls)
{
	return vls >= 8 ? 4 : vls >= 4 ? 2 : vls >= 2;
}

/* A VL that no table serves would never send, so a port gets no more VLs than entries. */
static unsigned count_tiers(const struct vl_query *query, bool split)
{
	unsigned most = split ? lane_width(query->vls) : MIN(query->vls, DATA_VLS_MAX);

	return query->low_cap ? MIN(most, query->low_cap >> split) : most;
}

static unsigned usable_tiers(const struct vl_query *query)
{
	return MAX(count_tiers(query, query->split), 1);
}

bool policy_leaves_lanes(const struct policy *policy, const struct vl_query *query)
{
	return policy->routing.lanes > 1 && !policy_has_raw_tables(policy) &&
	       MAX(policy->qos.classes.count, 1) <= count_tiers(query, true);
}

/* Gives each class its tier, and returns the first tier of the priority classes. */
static unsigned assign_tiers(const struct policy_qos *qos, unsigned tiers, uint8_t tier[SL_COUNT])
{
	unsigned urgent = 0, next[2] = { 0, 0 };

	for (unsigned i = 0; i < qos->classes.count; i++)
		urgent += qos->classes.at[i].priority;

	unsigned sharing = qos->classes.count - urgent;
	unsigned urgent_tiers = tiers == 1 ? 0 : MIN(urgent, tiers > sharing ? tiers - sharing : 1);
	unsigned sharing_tiers = MIN(sharing, tiers - urgent_tiers);

	for (unsigned i = 0; i < qos->classes.count; i++) {
		bool priority = qos->classes.at[i].priority && urgent_tiers;
		unsigned rank = next[priority]++;

		tier[i] = priority ? sharing_tiers + MIN(rank, urgent_tiers - 1) :
				     MIN(rank, sharing_tiers - 1);
	}
	return sharing_tiers;
}

/* The share of each class that gives none. */
static unsigned leftover_share(const struct policy_qos *qos)
{
	unsigned left = 100, takers = 0;

	for (unsigned i = 0; i < qos->classes.count; i++) {
		left -= qos->classes.at[i].share;
		takers += !qos->classes.at[i].share && !qos->classes.at[i].priority;
	}
	return takers ? left / takers : 0;
}

static void compile_classes(const struct grants *grants, const struct vl_query *query,
			    struct vl_tables *tables)
{
	const struct policy_qos *qos = &grants->policy->qos;
	unsigned tiers = usable_tiers(query), lanes = query->split ? 2 : 1;
	unsigned low[DATA_VLS_MAX] = { 0 }, high[DATA_VLS_MAX] = { 0 };
	uint8_t tier[SL_COUNT] = { 0 };
	unsigned first_urgent = assign_tiers(qos, tiers, tier);
	bool has_high = query->high_cap >= (tiers - first_urgent) * lanes;
	unsigned stride = query->split && grants->dialect == DIALECT_INFINIBAND ? 2 : 1;

	tables->raise = !query->split ? 0 : stride == 2 ? 1 : lane_width(query->vls);
	/* An SL that no class has stays on tier 0. */
	for (unsigned i = 0; i < qos->classes.count; i++) {
		bool urgent = tier[i] >= first_urgent;
		unsigned share = urgent ? 100 : qos->classes.at[i].share ?: leftover_share(qos);

		tables->sl_to_vl[grants->class_sl[i]] = tier[i] * stride;
		for (unsigned lane = 0; lane < lanes; lane++)
			(urgent && has_high ? high :
					      low)[tier[i] * stride + lane * tables->raise] +=
				MAX(share, 1);
	}
	tables->high_count = arbitrate(high, query->high_cap, tables->high);
	tables->low_count = arbitrate(low, query->low_cap, tables->low);
}

static unsigned copy_arbitration(const struct arbitration_entry *from, unsigned count, unsigned cap,
				 unsigned vls, struct arbitration_entry *to)
{
	count = MIN(count, cap);
	for (unsigned i = 0; i < count; i++)
		to[i] = (struct arbitration_entry){ from[i].vl % vls, from[i].weight };
	return count;
}

/* VLs that the link lacks wrap around. */
static void copy_raw_tables(const struct policy_raw_tables *raw, const struct vl_query *query,
			    struct vl_tables *tables)
{
	const struct policy_tables *own = &raw->by_role[query->role], *all = &raw->all;
	const unsigned *map = raw_map(raw, query->role);
	const struct policy_tables *high = own->high.at ? own : all, *low = own->low.at ? own : all;
	unsigned vls = low->low.at ? CLAMP(query->vls, 1, DATA_VLS_MAX) : usable_tiers(query);
	unsigned equal[DATA_VLS_MAX] = { 0 };

	for (unsigned sl = 0; sl < SL_COUNT; sl++)
		tables->sl_to_vl[sl] = !map		     ? sl % vls :
				       map[sl] == VL_DISCARD ? VL_DISCARD :
							       map[sl] % vls;
	for (unsigned vl = 0; vl < vls; vl++)
		equal[vl] = 1;
	tables->high_count = copy_arbitration(high->high.at, high->high.count, query->high_cap, vls,
					      tables->high);
	tables->low_count = low->low.at ? copy_arbitration(low->low.at, low->low.count,
							   query->low_cap, vls, tables->low) :
					  arbitrate(equal, query->low_cap, tables->low);
	if (own->high_limit != POLICY_UNSET || all->high_limit != POLICY_UNSET)
		tables->high_limit =
			own->high_limit != POLICY_UNSET ? own->high_limit : all->high_limit;
}

void grants_vl_tables(const struct grants *grants, const struct vl_query *query,
		      struct vl_tables *tables)
{
	memset(tables, 0, sizeof(*tables));
	tables->high_limit = grants->policy->qos.high_limit;
	/* Raw tables wait until the routes have left the lanes. */
	if (policy_has_raw_tables(grants->policy) && !query->split)
		copy_raw_tables(&grants->policy->qos.tables, query, tables);
	else
		compile_classes(grants, query, tables);
	for (unsigned sl = 0; sl < SL_COUNT; sl++)
		if (tables->sl_to_vl[sl] != VL_DISCARD)
			tables->vls_used = MAX(tables->vls_used, tables->sl_to_vl[sl] + 1);
}
