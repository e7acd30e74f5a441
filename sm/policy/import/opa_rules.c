/*
 * opa-fm gives a path the first virtual fabric that holds both ends and carries the service. That
 * becomes rules in three tiers: for listed services, for the unmatched ones, and for no service.
 */
#include "sm/core/json.h"
#include "sm/policy/import/opa_fm.h"
#include "sm/sa/services.h"

enum { MASK_HOLES_MAX = 6, TIME_CODE_MAX = 31 };

enum tier { TIER_LISTED, TIER_UNMATCHED, TIER_ANY, TIER_COUNT };

/* What a rule says of the P_Key, each named as in the policy. */
#define BY_PARTITION "partitions"
#define BY_ASKED_KEY "asked_pkeys"
#define CHOOSE_KEY "use_pkeys"

static void add_range(json_t *ranges, uint64_t first, uint64_t last)
{
	json_array_append_new(ranges, type_range.show(&(struct policy_range){ first, last }));
}

/* The free bits at the low end of a mask make a range, and each hole above doubles the ranges. */
static uint64_t holes_of(uint64_t mask)
{
	return ~(mask | (mask - 1));
}

static bool is_few_ranges(const struct id_set *set)
{
	return __builtin_popcountll(holes_of(set->mask)) <= MASK_HOLES_MAX;
}

static void add_ranges(json_t *ranges, const struct id_set *set)
{
	uint64_t holes = holes_of(set->mask), low = ~set->mask & ~holes, filling = 0;

	if (!is_few_ranges(set))
		return;
	do {
		add_range(ranges, set->first | filling, set->last | filling | low);
		filling = (filling - holes) & holes;
	} while (filling);
}

static json_t *services_of(const struct virtual_fabric *fabric, enum tier tier)
{
	const GArray *sets = fabric->services.sets;
	json_t *ranges = json_array();

	if (tier == TIER_UNMATCHED && fabric->services.unmatched)
		add_range(ranges, 0, UINT64_MAX);
	for (unsigned i = 0; tier == TIER_LISTED && i < sets->len; i++)
		add_ranges(ranges, &g_array_index(sets, struct id_set, i));
	return ranges;
}

static unsigned subnet_timeout(const struct converter *c)
{
	const char *text = json_text_at(json_object_get(c->draft->policy, "subnet"), "timeout");
	uint64_t code;

	type_time_code.parse(
		*text ? text : schema_find(&policy_section, "subnet.timeout")->fallback, &code);
	return code;
}

/* The part of a rule that says what its paths get. */
static json_t *treatment_of(struct converter *c, const struct virtual_fabric *fabric)
{
	const struct section *section = draft_section("qos.rules");
	json_t *rule = json_pack("{ss}", "class", fabric->qos->class_name);

	if (fabric->mtu != UNCAPPED)
		draft_number(rule, section, "max_mtu", fabric->mtu);
	if (fabric->rate_mbps != UNCAPPED)
		draft_number(rule, section, "max_rate", fabric->rate_mbps);
	if (fabric->qos->lifetime_factor > 1)
		draft_number(
			rule, section, "timeout",
			MIN(subnet_timeout(c) + g_bit_storage(fabric->qos->lifetime_factor - 1),
			    TIME_CODE_MAX));
	return rule;
}

static void add_key(json_t *rule, const char *how, const struct virtual_fabric *fabric)
{
	draft_add_once(draft_array(rule, how), strcmp(how, BY_PARTITION) == 0 ?
						       fabric->partition_name :
						       value_format(&type_pkey, fabric->pkey).text);
}

static void add_ends(json_t *rule, const struct virtual_fabric *fabric, bool chooses)
{
	/* With "from", a rule keeps out of questions about a whole partition, which have no ends.
	 */
	if (chooses || !opa_names_hold(fabric->members, "all"))
		json_object_set(rule, "from", fabric->members);
	if (!opa_names_hold(fabric->members, "all"))
		json_object_set(rule, "to", fabric->members);
	if (!json_equal(fabric->full, fabric->members))
		json_object_set(rule, "either_end", fabric->full);
}

static bool is_open_to_all(const struct virtual_fabric *fabric)
{
	return fabric->pkey != PKEY_DEFAULT && opa_names_hold(fabric->full, "all");
}

/* False if the virtual fabric has no path in this tier. */
static bool add_rule(struct converter *c, json_t *rules, const struct virtual_fabric *fabric,
		     enum tier tier, const char *how)
{
	json_auto_t *services = services_of(fabric, tier);
	bool chooses = strcmp(how, CHOOSE_KEY) == 0;

	if (!json_array_size(fabric->full) || (tier != TIER_ANY && !json_array_size(services)))
		return false;

	json_t *rule = treatment_of(c, fabric);

	if (tier != TIER_ANY)
		json_object_set(rule, "service_ids", services);
	add_ends(rule, fabric, chooses);
	add_key(rule, how, fabric);
	/* No rule can tell which hosts may manage, so the others need keys to fall back on. */
	for (const struct virtual_fabric *later = fabric;
	     chooses && fabric->pkey == PKEY_DEFAULT && tier != TIER_LISTED &&
	     later < c->fabrics_end;
	     later++)
		if (!later->standby)
			add_key(rule, how, later);
	json_array_append_new(rules, rule);
	return true;
}

static bool is_uniform(struct converter *c, const struct virtual_fabric *model)
{
	for (struct virtual_fabric *fabric = c->fabrics; fabric < c->fabrics_end; fabric++)
		if (fabric->partition == model->partition &&
		    (fabric->qos != model->qos || fabric->mtu != model->mtu ||
		     fabric->rate_mbps != model->rate_mbps))
			return false;
	return true;
}

/* Whether the partition's first virtual fabric, and so its last rule, takes all of this tier. */
static bool is_settled(const struct virtual_fabric *first, enum tier tier)
{
	return opa_names_hold(first->full, "all") &&
	       (tier == TIER_ANY || (tier == TIER_UNMATCHED && first->services.unmatched));
}

/* For the partitions whose virtual fabrics differ in what they give. */
static void add_mixed_partitions(struct converter *c, json_t *rules, const char *how)
{
	for (enum tier tier = 0; tier < TIER_COUNT; tier++)
		for (struct virtual_fabric *fabric = c->fabrics; fabric < c->fabrics_end; fabric++)
			if (!fabric->standby && !is_uniform(c, fabric) &&
			    !is_settled(opa_first_with(c, fabric->pkey), tier))
				add_rule(c, rules, fabric, tier, how);
}

/* Each partition gets what its first virtual fabric gives, in one rule with those that are alike.
 */
static void add_whole_partitions(struct converter *c, json_t *rules, const char *how)
{
	json_auto_t *by_treatment = json_object();

	for (struct virtual_fabric *fabric = c->fabrics; fabric < c->fabrics_end; fabric++) {
		if (fabric->standby || opa_first_with(c, fabric->pkey) != fabric)
			continue;

		json_auto_t *rule = treatment_of(c, fabric);
		g_autofree char *text = json_dumps(rule, 0);

		if (strcmp(how, BY_PARTITION) == 0 && json_object_size(rule) == 1 &&
		    strcmp(fabric->qos->class_name, "default") == 0)
			continue;
		if (!json_object_get(by_treatment, text)) {
			json_object_set(by_treatment, text, rule);
			json_array_append(rules, rule);
		}
		add_key(json_object_get(by_treatment, text), how, fabric);
	}
}

static bool lists_services(const struct virtual_fabric *fabric)
{
	for (unsigned i = 0; i < fabric->services.sets->len; i++)
		if (g_array_index(fabric->services.sets, struct id_set, i).first != PA_SERVICE_ID)
			return true;
	return false;
}

/* Without rules, a query that names no P_Key gets that at index 0, or else the lowest. */
static bool must_choose_keys(struct converter *c)
{
	const struct virtual_fabric *before = NULL;
	bool settled = false;

	for (struct virtual_fabric *fabric = c->fabrics; fabric < c->fabrics_end; fabric++) {
		if (fabric->standby)
			continue;
		if (before && lists_services(fabric))
			return true;
		if (before && !settled &&
		    (fabric->pkey <= before->pkey ||
		     (fabric->services.unmatched && !before->services.unmatched)))
			return true;
		settled |= is_open_to_all(fabric) && fabric->services.unmatched;
		before = fabric;
	}
	return false;
}

/* Queries that name a key are dealt with first, so that only the others come to the choice. */
static void add_choices(struct converter *c, json_t *rules)
{
	add_mixed_partitions(c, rules, BY_ASKED_KEY);
	add_whole_partitions(c, rules, BY_ASKED_KEY);
	for (enum tier tier = 0; tier < TIER_COUNT; tier++)
		for (struct virtual_fabric *fabric = c->fabrics; fabric < c->fabrics_end; fabric++)
			if (!fabric->standby && add_rule(c, rules, fabric, tier, CHOOSE_KEY) &&
			    tier != TIER_LISTED && is_open_to_all(fabric))
				break;
}

static void list_losses(struct converter *c, const struct virtual_fabric *fabric)
{
	const GArray *sets = fabric->services.sets;

	for (unsigned i = 0; i < sets->len; i++)
		if (!is_few_ranges(&g_array_index(sets, struct id_set, i)))
			draft_lose(
				c->draft, fabric->element->place, false,
				"a ServiceIDMasked of this virtual fabric is left out, since its "
				"mask has too many gaps: list its services in qos.rules");
	for (const struct virtual_fabric *earlier = c->fabrics; earlier < fabric; earlier++)
		if (earlier->partition == fabric->partition && earlier->qos == fabric->qos &&
		    (fabric->mtu < earlier->mtu || fabric->rate_mbps < earlier->rate_mbps)) {
			draft_lose(c->draft, fabric->element->place, false,
				   "this MaxMTU or MaxRate no longer holds for paths that are also "
				   "in \"%.64s\": see qos.rules",
				   earlier->name);
			return;
		}
}

void opa_add_rules(struct converter *c)
{
	json_auto_t *rules = json_array(), *last = json_array();

	add_whole_partitions(c, last, BY_PARTITION);
	if (must_choose_keys(c))
		add_choices(c, rules);
	if (json_array_size(rules) + json_array_size(last) > RULES_MAX) {
		draft_lose(c->draft, c->scopes[SCOPE_INSTANCE]->place, true,
			   "a service ID no longer chooses the partition, since that takes more "
			   "than %d rules: applications must ask for their P_Key",
			   RULES_MAX);
		json_array_clear(rules);
	}
	if (!json_array_size(rules))
		add_mixed_partitions(c, rules, BY_PARTITION);
	json_array_extend(rules, last);
	if (json_array_size(rules))
		draft_put(c->draft->policy, "qos.rules", json_incref(rules));
	for (struct virtual_fabric *fabric = c->fabrics; fabric < c->fabrics_end; fabric++)
		if (!fabric->standby)
			list_losses(c, fabric);
}
