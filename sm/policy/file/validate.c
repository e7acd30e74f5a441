#include "sm/policy/file/validate.h"
#include "ib/congestion.h"
#include "sm/policy/arena.h"
#include "sm/policy/file/reader.h"

enum { SUGGESTIONS_MAX = 50 };

static const char *const builtin_members[] = {
	[MEMBER_ALL] = "all",		[MEMBER_HOSTS] = "hosts",
	[MEMBER_SWITCHES] = "switches", [MEMBER_ROUTERS] = "routers",
	[MEMBER_MANAGERS] = "managers",
};

/* Nobody else can see the policy yet, so its lists may still be completed. */
#define EDITABLE(type, pointer) ((struct type *)(pointer))

struct validator {
	struct policy *policy;
	struct faults *faults;
	GHashTable *members, *partitions, *classes; /* names to numbers */
};

static void define(GHashTable *names, const char *name, unsigned number)
{
	g_hash_table_insert(names, (char *)name, GUINT_TO_POINTER(number));
}

static bool look_up(struct validator *v, GHashTable *names, const char *what, const char *name,
		    struct place place, unsigned *number)
{
	struct suggestion suggestion = { .word = name };
	GHashTableIter iterator;
	void *found;

	if (g_hash_table_lookup_extended(names, name, NULL, &found)) {
		*number = GPOINTER_TO_UINT(found);
		return true;
	}
	g_hash_table_iter_init(&iterator, names);
	while (v->faults->errors < SUGGESTIONS_MAX &&
	       g_hash_table_iter_next(&iterator, &found, NULL))
		suggestion_offer(&suggestion, found);
	return faults_error(v->faults, place, "no %s is named \"%s\"%s", what, name,
			    suggestion_text(&suggestion, "; define it first"));
}

/* Groups are numbered after the built-in names. */
static void define_members(struct validator *v)
{
	for (unsigned kind = 0; kind < G_N_ELEMENTS(builtin_members); kind++)
		if (builtin_members[kind])
			define(v->members, builtin_members[kind], kind);
	for (unsigned i = 0; i < v->policy->groups.count; i++) {
		struct policy_group *group = EDITABLE(policy_group, &v->policy->groups.at[i]);

		group->whole_type =
			!group->port_guids.at && !group->node_guids.at && !group->descriptions.at;
		if (group->whole_type && !group->type)
			faults_error(
				v->faults, group->place,
				"group \"%s\" needs port_guids, node_guids, descriptions or type",
				group->name);
		if (g_hash_table_contains(v->members, group->name))
			faults_error(v->faults, group->place,
				     "\"%s\" is built in; give the group another name",
				     group->name);
		else
			define(v->members, group->name, MEMBER_PORT + i);
	}
}

static void resolve_members(struct validator *v, const struct policy_members *members)
{
	for (unsigned i = 0; i < members->count; i++) {
		struct policy_member *member = EDITABLE(policy_member, &members->at[i]);
		unsigned number = 0;

		if (!member->name ||
		    !look_up(v, v->members, "group", member->name, member->place, &number))
			continue;
		member->kind = number < MEMBER_PORT ? number : MEMBER_GROUP;
		member->group = number < MEMBER_PORT ? 0 : number - MEMBER_PORT;
	}
}

static char *member_key(const struct policy_member *member)
{
	return member->name ? g_strdup(member->name) :
			      g_strdup_printf("0x%016" G_GINT64_MODIFIER "x", member->port_guid);
}

static void refuse_full_and_limited(struct validator *v, const struct policy_partition *partition)
{
	g_autoptr(GHashTable) full = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (unsigned i = 0; partition->limited.count && i < partition->full.count; i++)
		g_hash_table_add(full, member_key(&partition->full.at[i]));
	for (unsigned i = 0; partition->full.count && i < partition->limited.count; i++) {
		g_autofree char *key = member_key(&partition->limited.at[i]);

		if (g_hash_table_contains(full, key))
			faults_error(v->faults, partition->limited.at[i].place,
				     "%s is both a full and a limited member of \"%s\"; keep one",
				     key, partition->name);
	}
}

bool mgid_is_ip(const uint8_t mgid[16])
{
	return (mgid[2] == 0x40 || mgid[2] == 0x60) && mgid[3] == 0x1b;
}

void multicast_mgid(const struct policy_multicast *group, uint16_t pkey, uint8_t mgid[16])
{
	const uint8_t broadcast[16] = {
		0xff, 0x10 | group->scope, 0x40, 0x1b, [12] = 0xff, 0xff, 0xff, 0xff,
	};

	memcpy(mgid, group->mgid[0] ? group->mgid : broadcast, sizeof(broadcast));
	if (mgid_is_ip(mgid)) {
		mgid[4] = (pkey | PKEY_FULL) >> 8;
		mgid[5] = pkey;
	}
}

static void claim_mgid(struct validator *v, GHashTable *mgids, const struct policy_multicast *group,
		       const struct policy_partition *partition)
{
	uint8_t mgid[16];

	multicast_mgid(group, partition->pkey, mgid);
	if (!g_hash_table_add(mgids, g_bytes_new(mgid, sizeof(mgid))) && group->mgid[0])
		faults_error(v->faults, group->place,
			     "this MGID belongs to another group already; keep one of the two");
}

static void check_multicast(struct validator *v, const struct policy_partition *partition,
			    GHashTable *mgids)
{
	if (partition->ipoib)
		claim_mgid(v, mgids, &partition->broadcast, partition);
	else if (partition->broadcast.place.line)
		faults_error(v->faults, partition->broadcast.place,
			     "partition \"%s\" has no broadcast group; add \"ipoib: true\"",
			     partition->name);
	for (unsigned i = 0; i < partition->multicast.count; i++) {
		const struct policy_multicast *group = &partition->multicast.at[i];
		unsigned pkey = (group->mgid[4] << 8 | group->mgid[5]) & ~PKEY_FULL;

		if (!group->mgid[0])
			continue;
		if (mgid_is_ip(group->mgid) && pkey && pkey != partition->pkey)
			faults_error(
				v->faults, group->place,
				"this IP group's MGID holds the P_Key 0x%04x, which is not the "
				"pkey of \"%s\"; write 0 in its place",
				pkey, partition->name);
		claim_mgid(v, mgids, group, partition);
	}
}

static void check_pkey(struct validator *v, const struct policy_partition *partition,
		       const struct item *written, const struct policy_partition **by_pkey)
{
	const struct policy_partition *other = by_pkey[partition->pkey];
	const struct item *pkey = item_find(written, "pkey");

	if (!pkey && strcmp(partition->name, "default") != 0)
		faults_error(v->faults, partition->place,
			     "partition \"%s\" needs a pkey, from 0x0001 to 0x7fff",
			     partition->name);
	else if (other && partition->pkey)
		faults_error(v->faults, pkey ? pkey->place : partition->place,
			     "partition \"%s\" on line %u has the P_Key 0x%04x already; join the "
			     "two, or choose another",
			     other->name, other->place.line, partition->pkey);
	else if (partition->pkey || !pkey)
		by_pkey[partition->pkey] = partition;
}

static void check_partitions(struct validator *v, const struct item *written)
{
	g_autofree const struct policy_partition **by_pkey =
		g_malloc0_n(PKEY_FULL, sizeof(*by_pkey));
	g_autoptr(GHashTable) mgids = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
							    (GDestroyNotify)g_bytes_unref, NULL);

	for (unsigned i = 0; i < v->policy->partitions.count; i++) {
		const struct policy_partition *partition = &v->policy->partitions.at[i];

		define(v->partitions, partition->name, i);
		check_pkey(v, partition, item_value(written, i), by_pkey);
		resolve_members(v, &partition->full);
		resolve_members(v, &partition->limited);
		resolve_members(v, &partition->index0_for);
		refuse_full_and_limited(v, partition);
		check_multicast(v, partition, mgids);
	}

	const struct policy_partition *rival =
		by_pkey[PKEY_DEFAULT] ?: by_pkey[OMNIPATH_DEFAULT_PKEY];

	if (by_pkey[0] && rival)
		faults_error(v->faults, by_pkey[0]->place,
			     "without a pkey, \"default\" is 0x7fff on InfiniBand and 0x0001 on "
			     "Omni-Path, and \"%s\" has one of those; give \"default\" its pkey",
			     rival->name);
}

/* Puts the class named "default" first, whether it was written or not. */
static void add_default_class(struct policy *policy)
{
	struct policy_class *classes =
		arena_alloc(policy->arena, (policy->qos.classes.count + 1) * sizeof(*classes));
	unsigned count = 1;

	reader_set_defaults(schema_find(&policy_section, "qos.classes")->section, classes,
			    policy->arena);
	classes[0].name = "default";
	for (unsigned i = 0; i < policy->qos.classes.count; i++) {
		const struct policy_class *class = &policy->qos.classes.at[i];

		classes[strcmp(class->name, classes[0].name) == 0 ? 0 : count++] = *class;
	}
	policy->qos.classes.at = classes;
	policy->qos.classes.count = count;
}

bool policy_has_raw_tables(const struct policy *policy)
{
	for (unsigned role = 0; role <= ROLE_COUNT; role++) {
		const struct policy_tables *tables = role < ROLE_COUNT ?
							     &policy->qos.tables.by_role[role] :
							     &policy->qos.tables.all;

		if (tables->sl_to_vl.at || tables->high.at || tables->low.at ||
		    tables->high_limit != POLICY_UNSET)
			return true;
	}
	return false;
}

static void check_classes(struct validator *v)
{
	const struct policy_qos *qos = &v->policy->qos;
	struct place last_share = { 0 };
	unsigned total = 0, without = 0;

	for (unsigned i = 0; i < qos->classes.count; i++) {
		const struct policy_class *class = &qos->classes.at[i];

		define(v->classes, class->name, i);
		total += class->share;
		without += !class->share && !class->priority;
		if (class->share)
			last_share = class->place;
		if (class->priority && (class->share || i == 0))
			faults_error(v->faults, class->place,
				     "class \"%s\" cannot have priority, %s", class->name,
				     i ? "and a share too; keep one" :
					 "since priority means going ahead of it");
		else if ((class->share || class->priority) && policy_has_raw_tables(v->policy))
			faults_error(v->faults, class->place,
				     "qos.tables decides the arbitration, so class \"%s\" can have "
				     "neither share nor priority; remove one or the other",
				     class->name);
	}
	if (total > 100)
		faults_error(v->faults, last_share,
			     "the shares add up to %u%%; lower them to 100%%", total);
	else if (total + without > 100 && last_share.line)
		faults_error(v->faults, last_share,
			     "the shares leave too little for the classes that give none, such as "
			     "\"default\"; lower them to %u%% in all",
			     100 - MIN(without, 100));
}

static void resolve_reference(struct validator *v, GHashTable *names, const char *what,
			      const struct policy_reference *reference)
{
	if (reference->name)
		look_up(v, names, what, reference->name, reference->place,
			&EDITABLE(policy_reference, reference)->index);
}

static void check_rule_pkeys(struct validator *v, const struct policy_rule *rule, const char *key,
			     const struct policy_range *ranges, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		if (ranges[i].last > PKEY_DEFAULT)
			faults_error(v->faults, rule->place,
				     "this rule's %s go above 0x7fff; leave out the top bit", key);
}

static void check_rule(struct validator *v, const struct policy_rule *rule)
{
	resolve_reference(v, v->classes, "class", &rule->class);
	for (unsigned i = 0; i < rule->partitions.count; i++)
		resolve_reference(v, v->partitions, "partition", &rule->partitions.at[i]);
	check_rule_pkeys(v, rule, "pkeys", rule->pkeys.at, rule->pkeys.count);
	check_rule_pkeys(v, rule, "asked_pkeys", rule->asked_pkeys.at, rule->asked_pkeys.count);
	check_rule_pkeys(v, rule, "use_pkeys", rule->use_pkeys.at, rule->use_pkeys.count);
	resolve_members(v, &rule->sources);
	resolve_members(v, &rule->destinations);
	resolve_members(v, &rule->either_end);
}

static void check_tables(struct validator *v, const struct policy_tables *tables)
{
	if (tables->sl_to_vl.at && tables->sl_to_vl.count != SL_COUNT)
		faults_error(v->faults, tables->place,
			     "sl_to_vl needs a VL for each of the %d SLs, and has %u", SL_COUNT,
			     tables->sl_to_vl.count);
	if (MAX(tables->high.count, tables->low.count) > ARBITRATION_MAX)
		faults_error(v->faults, tables->place,
			     "an arbitration table holds at most %d entries", ARBITRATION_MAX);
}

static void check_qos(struct validator *v)
{
	const struct policy_qos *qos = &v->policy->qos;

	add_default_class(v->policy);
	check_classes(v);
	if (qos->rules.count > RULES_MAX)
		faults_error(v->faults, qos->rules.at[RULES_MAX].place,
			     "there are more than %d rules; join those of one class", RULES_MAX);
	for (unsigned i = 0; i < qos->rules.count; i++)
		check_rule(v, &qos->rules.at[i]);
	check_tables(v, &qos->tables.all);
	for (unsigned role = 0; role < ROLE_COUNT; role++)
		check_tables(v, &qos->tables.by_role[role]);
}

/* The index of the first class that finds no room, or their count. */
static unsigned place_classes(const struct policy *policy, uint8_t sls[SL_COUNT])
{
	unsigned taken = 0, count = policy->qos.classes.count;

	if (count > SL_COUNT)
		return SL_COUNT;
	/* Chosen SLs go first. The default class is on SL 0 unless it chooses, or another does. */
	for (unsigned pass = 0; pass < 2; pass++) {
		for (unsigned i = 0; i < count; i++) {
			unsigned sl = policy->qos.classes.at[i].sl;

			if ((sl == POLICY_UNSET) != pass)
				continue;
			if (pass)
				for (sl = 0; taken & 1U << sl;)
					sl++;
			if (sl >= SL_COUNT || taken & 1U << sl)
				return i;
			taken |= 1U << sl;
			sls[i] = sl;
		}
	}
	return count;
}

bool policy_class_sls(const struct policy *policy, uint8_t sls[SL_COUNT])
{
	return place_classes(policy, sls) == policy->qos.classes.count;
}

static void check_class_sls(const struct policy *policy, struct faults *faults)
{
	uint8_t sls[SL_COUNT];
	unsigned misfit = place_classes(policy, sls);

	if (misfit < policy->qos.classes.count)
		faults_error(faults, policy->qos.classes.at[misfit].place,
			     "class \"%s\" finds no free SL: there is room for %d classes, each "
			     "with an sl of its own",
			     policy->qos.classes.at[misfit].name, SL_COUNT);
}

/* Whether a pin is a host's, and so covers several LIDs, shows only on a fabric. */
static void check_pins(struct validator *v, const struct item *written)
{
	g_autofree uint64_t *holders = g_malloc0_n(LID_UNICAST_MAX + 1, sizeof(*holders));

	for (unsigned i = 0; i < v->policy->subnet.pinned_lids.count; i++) {
		const struct lid_claim *pin = &v->policy->subnet.pinned_lids.at[i];
		bool all_read = written->count == v->policy->subnet.pinned_lids.count;

		if (holders[pin->lid])
			faults_error(v->faults,
				     all_read ? item_value(written, i)->place : written->place,
				     "LID %u is pinned to 0x%016" G_GINT64_MODIFIER
				     "x already; choose another",
				     pin->lid, holders[pin->lid]);
		holders[pin->lid] = pin->port_guid;
	}
}

static void check_api(struct validator *v, const struct item *root)
{
	const struct policy_api *api = &v->policy->api;

	if (!api->certificate != !api->private_key)
		faults_error(
			v->faults,
			item_place(root, "api", api->certificate ? "certificate" : "private_key"),
			"certificate and private_key go together; give both");
	else if (api->listen && !api->certificate && !g_str_has_prefix(api->listen, "127.") &&
		 !g_str_has_prefix(api->listen, "[::1]:"))
		faults_error(v->faults, item_place(root, "api", "listen"),
			     "passwords would cross the network in clear; give api.certificate and "
			     "api.private_key, or listen on 127.0.0.1");
}

static void check_congestion(struct validator *v, const struct item *root)
{
	const struct policy_congestion *congestion = &v->policy->congestion;
	const struct item *written = item_find(root, "congestion_control");
	const struct item *switches = item_find(written, "switches");
	const struct item *hosts = item_find(written, "hosts");

	if (!congestion->enabled_given &&
	    ((switches && switches->count) || (hosts && hosts->count)))
		faults_warn(v->faults, written->place,
			    "these settings are not written; add `enabled: true`");
	if (congestion->hosts.table.count > CONGESTION_STEPS_MAX)
		faults_error(v->faults, item_place(written, "hosts", "table"),
			     "the table may have %d steps at most", CONGESTION_STEPS_MAX);
	if (MAX(MAX(congestion->hosts.increase.count, congestion->hosts.timer.count),
		MAX(congestion->hosts.trigger.count, congestion->hosts.minimum.count)) > CC_SLS_MAX)
		faults_error(v->faults, item_place(root, "congestion_control", "hosts"),
			     "a list here has more values than the %d SLs; shorten it", CC_SLS_MAX);
}

static void check_settings(struct validator *v, const struct item *root)
{
	const struct policy *policy = v->policy;

	if (policy->manager.port_guid && (policy->manager.device || policy->manager.port))
		faults_error(v->faults, item_place(root, "manager", "port_guid"),
			     "port_guid stands in place of device and port; keep one or the other");
	if (policy->damping.hold > policy->damping.hold_max)
		faults_error(v->faults, item_place(root, "damping", "hold"),
			     "hold is longer than max_hold; raise max_hold");
	if (policy->keys.m_key_lease && policy->keys.m_key_lease <= policy->sweep.interval &&
	    policy->keys.file)
		faults_warn(v->faults, item_place(root, "keys", "m_key_lease"),
			    "m_key_lease is no longer than sweep.interval, so it can run out "
			    "between two sweeps; raise it, or make it 0");
	check_pins(v, item_find(item_find(root, "subnet"), "pinned_lids"));
}

void validate_policy(struct policy *policy, const struct item *root, struct faults *faults)
{
	g_autoptr(GHashTable) members = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) partitions = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) classes = g_hash_table_new(g_str_hash, g_str_equal);
	struct validator v = { policy, faults, members, partitions, classes };

	check_settings(&v, root);
	check_api(&v, root);
	check_congestion(&v, root);
	define_members(&v);
	check_partitions(&v, item_find(root, "partitions"));
	check_qos(&v);
	check_class_sls(policy, faults);
}
