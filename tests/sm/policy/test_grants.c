#include <glib.h>

#include "sm/policy/grants/grants.h"
#include "tests/support/policies.h"
#include "tests/support/suite.h"

struct granted {
	struct fabric *fabric;
	struct grants *grants;
};

static void granted_clear(struct granted *g)
{
	shared_release(g->grants);
	shared_release(g->fabric);
}

/* Host 0 runs the manager, and host 1 may manage too. */
static struct granted grant(const char *yaml, enum dialect dialect)
{
	struct fabric *fabric = generated_fabric("fattree2:4", dialect);
	struct policy *policy = policy_from(yaml);

	fabric->ports[generated_host(fabric, 1)].may_manage = true;

	struct granted g = { fabric, grants_make(policy, fabric, generated_host(fabric, 0)) };

	shared_release(policy);
	return g;
}

#define GRANT(yaml, dialect)                                                                       \
	__attribute__((cleanup(granted_clear))) struct granted g = grant(yaml, DIALECT_##dialect)
#define HOST(number) generated_host(g.fabric, number)
#define FIRST_SWITCH port_id_of(g.fabric, 8, 0)

static void assert_table(const uint16_t *table, unsigned count, const char *expected)
{
	g_autoptr(GString) text = g_string_new(NULL);

	for (unsigned i = 0; i < count; i++)
		g_string_append_printf(text, "%s%x", i ? " " : "", table[i]);
	ck_assert_str_eq(text->str, expected);
}

/* What an empty table of four entries becomes. */
static void assert_keys(const struct granted *g, port_id port, const char *expected)
{
	uint16_t table[4];

	key_list_lay(grants_keys(g->grants, port), (uint16_t[4]){ 0 }, 4, false, table);
	assert_table(table, 4, expected);
}

START_TEST(without_partitions_the_fabric_is_open)
{
	GRANT("version: 1", INFINIBAND);
	unsigned count;
	const struct granted_group *group = grants_groups(g.grants, &count);

	assert_keys(&g, HOST(3), "ffff 0 0 0");
	assert_keys(&g, FIRST_SWITCH, "ffff 0 0 0");
	ck_assert_ptr_eq(grants_keys(g.grants, HOST(3)), grants_keys(g.grants, HOST(4)));
	ck_assert(!grants_enforced(g.grants, g.fabric->ports[HOST(3)].peer));
	ck_assert(!grants_need_vl_tables(g.grants));
	ck_assert_uint_eq(grants_keys(g.grants, g.fabric->port_count + 5)->count, 0);
	ck_assert_uint_eq(count, 1);
	ck_assert_mem_eq(group->mgid, "\xff\x12\x40\x1b\xff\xff\0\0\0\0\0\0\xff\xff\xff\xff", 16);
	ck_assert(group->qkey == 0xb1b && group->mtu == 4 && group->rate == 3 && !group->sl);
}
END_TEST

static const char tenants[] =
	"groups:\n"
	"  red: {descriptions: ['node0000[2-3]']}\n"
	"  blue: {port_guids: [0x0002c903000000b1], node_guids: [0x0002c903000000c0, 0x99]}\n"
	"partitions:\n"
	"  red: {pkey: 0x10, full: red, index0: true}\n"
	"  blue: {pkey: 0x20, full: blue}\n"
	"  store: {pkey: 0x30, full: 0x0002c90300000081, limited: [red, blue]}\n";

START_TEST(tenants_share_no_key)
{
	GRANT(tenants, INFINIBAND);
	port_id facing = g.fabric->ports[HOST(2)].peer;

	assert_keys(&g, HOST(0), "ffff 0 0 0");
	assert_keys(&g, HOST(2), "8010 30 7fff 0");
	assert_keys(&g, facing, "8010 30 7fff 0");
	assert_keys(&g, HOST(5), "7fff 8020 30 0");
	ck_assert(grants_enforced(g.grants, facing) && !grants_enforced(g.grants, HOST(2)));
	ck_assert_uint_eq(grants_shared_key(g.grants, HOST(2), HOST(4)), 0);
	ck_assert_uint_eq(grants_shared_key(g.grants, HOST(2), HOST(3)), 0x8010);
	ck_assert_uint_eq(grants_shared_key(g.grants, HOST(2), HOST(1)), 0x30);
	ck_assert_uint_eq(grants_shared_key(g.grants, HOST(7), HOST(0)), 0x7fff);
	ck_assert(grants_share(g.grants, HOST(2), HOST(2), 0x8030));
	ck_assert(!grants_share(g.grants, HOST(2), HOST(3), 0x30));
	ck_assert_str_eq(grants_partition_name(g.grants, 0x8020), "blue");
	ck_assert_ptr_null(grants_partition_name(g.grants, 0x21));
}
END_TEST

START_TEST(the_most_specific_mention_wins)
{
	GRANT("manager: {allowed: [0x0002c90300000071, 0x0002c903000000e1]}\n"
	      "groups:\n"
	      "  some: {descriptions: 'node0000[1-3]'}\n"
	      "  one: {descriptions: node00003}\n"
	      "  nobody: {port_guids: [], type: host}\n"
	      "  leaves: {descriptions: ['*0'], type: switch}\n"
	      "partitions:\n"
	      "  default: {limited: [all, 0x0002c90300000071], full: leaves}\n"
	      "  a: {pkey: 5, full: [hosts, one, 0x0002c90300000091], limited: [all, some, "
	      "nobody]}\n",
	      INFINIBAND);

	assert_keys(&g, HOST(0), "ffff 8005 0 0");
	assert_keys(&g, HOST(1), "7fff 5 0 0");
	assert_keys(&g, HOST(2), "7fff 8005 0 0");
	assert_keys(&g, HOST(3), "7fff 8005 0 0");
	assert_keys(&g, HOST(7), "ffff 8005 0 0");
	assert_keys(&g, FIRST_SWITCH, "ffff 5 0 0");
}
END_TEST

START_TEST(omnipath_has_its_management_keys_in_place)
{
	GRANT("version: 1", OMNIPATH);
	unsigned count;

	assert_keys(&g, HOST(0), "8001 7fff ffff 0");
	assert_keys(&g, HOST(1), "8001 7fff ffff 0");
	assert_keys(&g, HOST(2), "8001 7fff 0 0");
	assert_keys(&g, FIRST_SWITCH, "8001 0 ffff 0");
	ck_assert(grants_enforced(g.grants, g.fabric->ports[HOST(2)].peer));
	ck_assert_uint_eq(grants_membership(g.grants, HOST(1), 0x7fff), 0xffff);
	ck_assert_uint_eq(grants_groups(g.grants, &count)->pkey, 0x8001);
}
END_TEST

START_TEST(omnipath_management_can_be_narrowed_but_not_forced)
{
	GRANT("partitions: {m: {pkey: 0x7fff, full: 0x0002c90300000091}, b: {pkey: 9, full: "
	      "hosts}, "
	      "a: {pkey: 4, limited: hosts}}",
	      OMNIPATH);

	assert_keys(&g, HOST(0), "4 7fff ffff 8009");
	assert_keys(&g, HOST(1), "4 7fff 0 8009");
	assert_keys(&g, HOST(2), "4 7fff 0 8009");
	assert_keys(&g, FIRST_SWITCH, "0 0 ffff 0");
}
END_TEST

START_TEST(groups_follow_their_partition)
{
	GRANT("partitions:\n"
	      "  a: {pkey: 3, ipoib: true, broadcast: {mtu: 4096, rate: 100G, scope: 5},\n"
	      "      multicast: [{mgid: 'ff12:601b::16'}, {mgid: 'ff15::1', mtu: 256, sl: 7}]}\n"
	      "qos: {classes: {x: {sl: 4}}, rules: [{class: x, partitions: a}]}",
	      INFINIBAND);
	unsigned count;
	const struct granted_group *group = grants_groups(g.grants, &count);

	ck_assert_uint_eq(count, 3);
	ck_assert(group[0].broadcast && group[0].scope == 5 && group[0].sl == 4 &&
		  group[0].rate == 16);
	ck_assert_mem_eq(group[1].mgid, "\xff\x12\x60\x1b\x80\x03", 6);
	ck_assert(!group[1].broadcast && group[1].mtu == 5 && group[1].qkey == 0xb1b);
	ck_assert(group[2].mtu == 1 && group[2].sl == 7 && !group[2].qkey && !group[2].mgid[4]);
}
END_TEST

static struct key_layout relay(const struct granted *g, port_id port, const uint16_t *have,
			       unsigned capacity, bool in_use, const char *expected)
{
	uint16_t table[8];
	struct key_layout layout =
		key_list_lay(grants_keys(g->grants, port), have, capacity, in_use, table);

	assert_table(table, capacity, expected);
	return layout;
}

#define HAVE(...) (const uint16_t[]){ __VA_ARGS__ }, sizeof((uint16_t[]){ __VA_ARGS__ }) / 2

START_TEST(index0_may_be_given_to_some_members)
{
	GRANT("groups: {g: {descriptions: 'node0000[2-3]'}}\n"
	      "partitions:\n"
	      "  a: {pkey: 2, full: hosts, index0_for: hosts}\n"
	      "  b: {pkey: 3, limited: all, index0_for: g}\n"
	      "  c: {pkey: 4, full: 0x2c903000000a1, index0: true}",
	      INFINIBAND);

	assert_keys(&g, HOST(1), "8002 3 7fff 0");
	assert_keys(&g, HOST(2), "3 8002 7fff 0");
	assert_keys(&g, HOST(3), "8004 8002 3 7fff");
	assert_keys(&g, FIRST_SWITCH, "7fff 3 0 0");
}
END_TEST

START_TEST(a_group_tells_what_the_policy_states)
{
	GRANT("partitions:\n"
	      "  default: {ipoib: true}\n"
	      "  a: {pkey: 2, ipoib: true, broadcast: {mtu: 2048, flow_label: 0, sl: 0},\n"
	      "      multicast: [{mgid: 'ff12::1', qkey: 0, traffic_class: 0, rate: 10G}]}",
	      INFINIBAND);
	unsigned count;
	const struct granted_group *groups = grants_groups(g.grants, &count);

	ck_assert_uint_eq(groups[0].stated, 0);
	ck_assert_uint_eq(groups[1].stated, STATED_MTU | STATED_FLOW_LABEL | STATED_SL);
	ck_assert_uint_eq(groups[2].stated, STATED_MTU | STATED_RATE | STATED_QKEY |
						    STATED_TRAFFIC_CLASS | STATED_SCOPE);
}
END_TEST

START_TEST(keys_in_use_stay_where_they_are)
{
	GRANT(tenants, INFINIBAND);

	ck_assert(!relay(&g, HOST(2), HAVE(0x8010, 0x8000, 0x7fff, 0x30), true, "8010 0 7fff 30")
			   .changed);
	ck_assert(relay(&g, HOST(2), HAVE(0xffff, 0, 0, 0), true, "7fff 8010 30 0").needs_bounce);
	ck_assert(!relay(&g, HOST(2), HAVE(0xffff, 0x30, 0, 0), false, "8010 30 7fff 0")
			   .needs_bounce);
	ck_assert(
		!relay(&g, HOST(2), HAVE(0x8020, 0x30, 0x7fff), true, "8010 30 7fff").needs_bounce);
	relay(&g, HOST(5), HAVE(0x7fff, 0x8055, 0, 0x8056, 0), true, "7fff 0 30 0 8020");
	ck_assert_uint_eq(relay(&g, HOST(2), HAVE(0x30, 0), true, "30 7fff").left_out, 1);
	ck_assert_uint_eq(relay(&g, HOST(2), HAVE(0x30, 0x8010), true, "30 7fff").left_out, 1);
}
END_TEST

static bool layout_is_sound(const struct key_list *want, const uint16_t *have, unsigned capacity)
{
	uint16_t table[8], again[8];
	struct key_layout layout = key_list_lay(want, have, capacity, true, table);
	bool sound = layout.left_out == (want->count > capacity ? want->count - capacity : 0);
	bool manageable = false;

	for (unsigned slot = 0; slot < capacity; slot++) {
		uint16_t stays = key_list_find(want, have[slot]);

		sound &= table[slot] == key_list_find(want, table[slot]);
		sound &= !stays || table[slot] == stays || layout.left_out;
		manageable |= pkey_base(table[slot]) == PKEY_DEFAULT;
	}
	return sound && manageable && !key_list_lay(want, table, capacity, true, again).changed;
}

START_TEST(any_layout_is_sound_and_stable)
{
	g_autofree struct key_list *want = g_malloc0(sizeof(*want) + 9 * sizeof(uint16_t));

	for (unsigned seed = 0; seed < 3000; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		uint16_t have[8] = { 0 };

		want->count = 0;
		for (unsigned base = PKEY_DEFAULT - 8; base <= PKEY_DEFAULT; base++) {
			if (base == PKEY_DEFAULT || g_rand_boolean(random))
				want->keys[want->count++] = base | (g_rand_int(random) & PKEY_FULL);
			if (g_rand_boolean(random))
				have[g_rand_int_range(random, 0, 8)] =
					base | (g_rand_int(random) & PKEY_FULL);
		}
		want->fixed[0] = want->keys[g_rand_int_range(random, 0, want->count)];
		ck_assert_msg(layout_is_sound(want, have, g_rand_int_range(random, 1, 9)),
			      "seed %u", seed);
	}
}
END_TEST

START_TEST(a_path_takes_the_first_rule_that_matches)
{
	GRANT("qos:\n"
	      "  classes: {a: {max_mtu: 1024, max_rate: 40G}, b: {sl: 2}}\n"
	      "  rules:\n"
	      "  - {class: a, service_ids: 5-7, from: managers}\n"
	      "  - {class: b, qos_classes: 9, pkeys: 0x7fff}\n"
	      "  - {class: a, to: switches}\n"
	      "  - {class: b, either_end: 0x0002c903000000e1}\n",
	      INFINIBAND);
	struct path_query query = { HOST(0), HOST(1), 0xffff, .service_id = 6, .qos_class = 9 };

	ck_assert_uint_eq(grants_path(g.grants, &query).sl, 0);
	query.has_qos_class = true;
	ck_assert_uint_eq(grants_path(g.grants, &query).sl, 2);
	query.has_service_id = true;

	struct path_grant path = grants_path(g.grants, &query);

	ck_assert(path.sl == 1 && path.mtu == 3 && path.rate_mbps == 40000);
	ck_assert_uint_eq(
		grants_path(g.grants, &(struct path_query){ HOST(1), .to = FIRST_SWITCH }).sl, 1);
	ck_assert_uint_eq(
		grants_path(g.grants, &(struct path_query){ FIRST_SWITCH, .to = HOST(1) }).sl, 0);
	ck_assert_uint_eq(grants_path(g.grants, &(struct path_query){ HOST(7), .to = HOST(1) }).sl,
			  2);
}
END_TEST

static unsigned weight_of(const struct arbitration_entry *entries, unsigned vl)
{
	unsigned weight = 0;

	for (unsigned i = 0; i < ARBITRATION_MAX; i++)
		weight += entries[i].vl == vl ? entries[i].weight : 0;
	return weight;
}

START_TEST(shares_become_weights_and_fold_when_vls_are_few)
{
	GRANT("qos: {classes: {bulk: {share: 10%}, urgent: {priority: true}}}", INFINIBAND);
	struct vl_query query = { ROLE_HOST, 4, false, 8, 8 };
	struct vl_tables tables;

	grants_vl_tables(g.grants, &query, &tables);
	ck_assert_mem_eq(tables.sl_to_vl, "\0\1\2\0", 4);
	ck_assert(weight_of(tables.low, 0) == 9 * 64 && weight_of(tables.low, 1) == 64);
	ck_assert(tables.high_count == 1 && tables.high[0].vl == 2 && tables.vls_used == 3);
	query.vls = 2;
	grants_vl_tables(g.grants, &query, &tables);
	ck_assert_mem_eq(tables.sl_to_vl, "\0\0\1\0", 4);
	query.vls = 1;
	grants_vl_tables(g.grants, &query, &tables);
	ck_assert(tables.vls_used == 1 && !tables.high_count && tables.low_count == 1);
}
END_TEST

static bool tables_are_sound(const struct grants *grants, const struct vl_query *query)
{
	struct vl_tables tables;
	bool sound = true;

	grants_vl_tables(grants, query, &tables);
	for (unsigned sl = 0; sl < SL_COUNT; sl++) {
		unsigned vl = tables.sl_to_vl[sl];

		sound &= !query->split || (vl % 2 == 0 && tables.raise == 1);
		for (unsigned lane = 0; lane < 2; lane++, vl += tables.raise)
			sound &= vl < query->vls &&
				 weight_of(tables.low, vl) + weight_of(tables.high, vl);
	}
	if (policy_leaves_lanes(grants_policy(grants), query))
		sound &= tables.vls_used ==
			 (grants_policy(grants)->qos.classes.count - 1) * (1 + query->split) + 1;
	return sound && tables.low_count <= query->low_cap && tables.high_count <= query->high_cap;
}

START_TEST(a_vl_carries_one_lane_and_is_always_served)
{
	for (unsigned seed = 0; seed < 100; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		g_autoptr(GString) yaml = g_string_new("qos:\n classes:\n  default:\n");

		for (int i = g_rand_int_range(random, 0, seed % 2 ? 4 : SL_COUNT); i; i--)
			g_string_append_printf(
				yaml, "  c%d: {%s}\n", i,
				(const char *[]){
					"", "share: 1%", "share: 6%",
					"priority: true" }[g_rand_int_range(random, 0, 4)]);
		GRANT(yaml->str, INFINIBAND);

		for (unsigned round = 0; round < 40; round++) {
			struct vl_query query = { .role = ROLE_SWITCH_EXTERNAL };

			query.vls = g_rand_int_range(random, 1, 16);
			query.split = query.vls > 1 && g_rand_boolean(random);
			query.high_cap = g_rand_int_range(random, 0, 9);
			query.low_cap = g_rand_int_range(random, 8, 65);
			ck_assert_msg(tables_are_sound(g.grants, &query), "seed %u, round %u", seed,
				      round);
		}
	}
}
END_TEST

START_TEST(raw_tables_are_cut_to_the_port)
{
	GRANT("qos: {tables: {\n"
	      "  all: {sl_to_vl: [0,1,2,3,15,0,0,0,0,0,0,0,0,0,0,0], high: ['3:9', '0:1'], "
	      "high_limit: 2},\n"
	      "  hosts: {low: ['1:7'], high_limit: 5}}}",
	      INFINIBAND);
	struct vl_query query = { port_role_of(g.fabric, HOST(1)), 2, false, 1, 8 };
	struct vl_tables tables;

	ck_assert(grants_need_vl_tables(g.grants));
	grants_vl_tables(g.grants, &query, &tables);
	ck_assert_mem_eq(tables.sl_to_vl, "\0\1\0\1\x0f", 5);
	ck_assert(tables.high_count == 1 && weight_of(tables.high, 1) == 9 &&
		  tables.high_limit == 5);
	ck_assert(tables.low_count == 1 && weight_of(tables.low, 1) == 7);
	query.role = port_role_of(g.fabric, FIRST_SWITCH + 1);
	grants_vl_tables(g.grants, &query, &tables);
	ck_assert(tables.low_count == 2 && tables.high_limit == 2);
}
END_TEST

static void put_vport(struct vports *vports, port_id id, uint64_t guid, const char *description)
{
	struct vport *vport = g_new0(struct vport, 1);

	shared_init(vport, g_free);
	vport->id = id;
	vport->guid = guid;
	g_strlcpy(vport->description, description, sizeof(vport->description));
	vports_put(vports, id, guid ? vport : NULL);
	shared_release(vport);
}

#define MACHINES                                                                                   \
	"groups: {named: {descriptions: 'node00002*'}, listed: {port_guids: [0xaa01, 0xaa02]}}\n"  \
	"partitions: {a: {pkey: 1, full: named}, b: {pkey: 2, full: listed, index0: true},"        \
	" c: {pkey: 3, full: [0xaa03], limited: hosts}, d: {pkey: 4, full: managers}}"

START_TEST(a_virtual_port_gains_nothing_by_its_host_or_its_name)
{
	GRANT(MACHINES, INFINIBAND);
	struct vports vports = { 0 };

	put_vport(&vports, vport_id(HOST(2), 1), 0xaa09, "node00002 mlx5_0");
	put_vport(&vports, vport_id(HOST(0), 1), 0xaa01, "");
	struct granted all = { g.fabric, grants_make_all(&(struct grant_basis){
						 grants_policy(g.grants), NULL, g.fabric, &vports,
						 HOST(0) }) };

	assert_keys(&all, vport_id(HOST(2), 1), "7fff 3 0 0");
	assert_keys(&all, vport_id(HOST(0), 1), "8002 3 7fff 0");
	ck_assert(!grants_membership(all.grants, HOST(0), 2));
	ck_assert(grants_membership(all.grants, g.fabric->ports[HOST(0)].peer, 2));
	shared_release(all.grants);
	vports_clear(&vports);
}
END_TEST

START_TEST(revised_grants_equal_fresh_ones_and_name_only_what_changed)
{
	GRANT(MACHINES, INFINIBAND);
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autoptr(GArray) changed = g_array_new(false, false, sizeof(port_id));
	struct vports vports = { 0 };
	struct grant_basis basis = { grants_policy(g.grants), NULL, g.fabric, &vports, HOST(0) };

	for (unsigned round = 0; round < 300; round++) {
		port_id id = vport_id(HOST(g_rand_int_range(random, 0, 3)),
				      g_rand_int_range(random, 1, 3));
		uint64_t guid = 0xaa00 + g_rand_int_range(random, 1, 6);
		struct grants *old = g.grants;

		put_vport(&vports, id, vports_find_guid(&vports, guid) ? 0 : guid, "");
		g.grants = grants_revise(old, &basis, &id, 1);
		grants_compare(old, g.grants, g_array_set_size(changed, 0));
		ck_assert_uint_le(changed->len, 2);
		shared_release(old);

		struct grants *fresh = grants_make_all(&basis);

		grants_compare(fresh, g.grants, g_array_set_size(changed, 0));
		ck_assert_uint_eq(changed->len, 0);
		shared_release(fresh);
	}
	vports_clear(&vports);
}
END_TEST

SUITE("policy grants", a_virtual_port_gains_nothing_by_its_host_or_its_name,
      revised_grants_equal_fresh_ones_and_name_only_what_changed,
      without_partitions_the_fabric_is_open, tenants_share_no_key, the_most_specific_mention_wins,
      omnipath_has_its_management_keys_in_place, omnipath_management_can_be_narrowed_but_not_forced,
      groups_follow_their_partition, a_group_tells_what_the_policy_states,
      index0_may_be_given_to_some_members, keys_in_use_stay_where_they_are,
      any_layout_is_sound_and_stable, a_path_takes_the_first_rule_that_matches,
      shares_become_weights_and_fold_when_vls_are_few, a_vl_carries_one_lane_and_is_always_served,
      raw_tables_are_cut_to_the_port)
