#include "ib/attr_opa.h"
#include "sm/core/device.h"
#include "sm/core/modules.h"
#include "sm/sa/native.h"
#include "tests/support/sa_rig.h"
#include "tests/support/suite.h"

#define SMALL "fattree2:4"
#define PSM "0x1000117500000000"
#define BROADCAST "ff12:401b:8001::ffff:ffff"

enum { HOSTS = 8, SWITCHES = 6, LEAF = HOSTS, TRACE = UMAD_SA_METHOD_GET_TRACE_TABLE };

static lid_t lid_of(const struct sa_rig *rig, node_id node)
{
	return port_of(rig->fabric, node, node < HOSTS)->lid;
}

static const char *text_of(const struct rig_mad *mad, unsigned index, const char *name)
{
	return (char *)sa_bytes(mad->table.layout, sa_table_record(&mad->table, index), name);
}

/* Sends the fields in a layout of the caller's choice, under Omni-Path's versions. */
static const struct rig_mad *ask_as(struct sa_rig *rig, unsigned host, uint8_t method,
				    const struct sa_layout *layout, struct sa_question question)
{
	question.layout = layout;
	question.format = DIALECT_OMNIPATH;
	return sa_rig_exchange(rig, host, method, &question);
}

static const struct rig_mad *trace(struct sa_rig *rig, lid_t from, lid_t to)
{
	return ask_as(rig, 0, TRACE, sa_layout(DIALECT_OMNIPATH, SA_TRACE),
		      sa_rig_question(rig, SA_PATH, "lid=%u to_lid=%u", from, to));
}

START_TEST(a_trace_follows_the_cables)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_OMNIPATH, NULL);
	const struct rig_mad *mad = trace(rig, lid_of(rig, 1), lid_of(rig, 6));
	port_id at = port_id_of(rig->fabric, 1, 1);

	ck_assert(mad->header.method == 0x92 && mad->table.count == 5);
	for (unsigned hop = 0; hop < 5; hop++) {
		const struct port *entry = &rig->fabric->ports[at];
		bool is_switch = hop % 4;

		ck_assert_uint_eq(GUINT64_SWAP_LE_BE(rig_field(mad, hop, "node_id")) ^ 0x55555555,
				  node_of(rig->fabric, at)->guid);
		ck_assert_uint_eq(rig_field(mad, hop, "in_port"), is_switch ? entry->number : 0);
		ck_assert_uint_eq(rig_field(mad, hop, "entry_id") ^ 0x55555555,
				  is_switch ? 0 : entry->guid);
		if (hop < 4)
			at = port_of(rig->fabric, entry->node, rig_field(mad, hop, "port") ?: 1)
				     ->peer;
	}
	ck_assert_uint_eq(rig->fabric->ports[at].node, 6);
	ck_assert_uint_eq(trace(rig, lid_of(rig, 0), lid_of(rig, LEAF))->table.count, 2);
	ck_assert_uint_eq(trace(rig, lid_of(rig, 0), lid_of(rig, 0))->table.count, 1);
	ck_assert_uint_eq(trace(rig, lid_of(rig, 0), 0xbfff)->table.count, 0);
	ck_assert_uint_eq(ask_as(rig, 0, TRACE, sa_layout(DIALECT_OMNIPATH, SA_TRACE),
				 sa_rig_question(rig, SA_PATH, "lid=1"))
				  ->status,
			  0x600);
	sa_rig_free(rig);
}
END_TEST

static unsigned cost_to(const struct rig_mad *mad, lid_t lid)
{
	for (unsigned at = 0; at < 64 * mad->table.count; at++) {
		uint64_t entry =
			field_get(sa_table_record(&mad->table, at / 64),
				  sa_element(sa_field(mad->table.layout, "costs"), at % 64));

		entry = GUINT64_SWAP_LE_BE(entry);
		if ((uint32_t)entry == lid)
			return entry >> 32;
	}
	return UINT32_MAX;
}

START_TEST(switch_costs_take_the_cheapest_way)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_OMNIPATH, NULL);
	struct port *slow = port_of(rig->fabric, LEAF, 3), *far = &rig->fabric->ports[slow->peer];

	slow->rate.width = far->rate.width = 1;
	sa_rig_publish(rig);

	const struct rig_mad *mad =
		sa_rig_ask(rig, 0, GET, SA_SWITCH_COST, "lid=%u", lid_of(rig, LEAF));

	ck_assert_uint_eq(cost_to(mad, lid_of(rig, LEAF)), 0);
	ck_assert_uint_eq(cost_to(mad, lid_of(rig, LEAF + 1)), 24);
	ck_assert_uint_eq(cost_to(mad, lid_of(rig, far->node)), 36); /* and not 48 */
	ck_assert_uint_eq(cost_to(mad, lid_of(rig, 0)), UINT32_MAX);
	sa_rig_free(rig);

	rig = sa_rig_new("fattree3:8", DIALECT_OMNIPATH, NULL); /* 80 switches */
	ck_assert_uint_eq(sa_rig_ask(rig, 0, GET_TABLE, SA_SWITCH_COST)->table.count, 80 + 15);
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_cable_answers_for_both_ends_with_the_bytes_asked_for)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_OMNIPATH, NULL);
	struct module_reading *reading = g_new0(struct module_reading, 1);
	struct modules *modules = NULL;

	shared_init(reading, g_free);
	reading->guid = rig->fabric->nodes[LEAF].guid;
	reading->port = 2;
	for (unsigned at = 0; at < MODULE_PAGE_SIZE; at++)
		reading->upper_page[at] = MODULE_PAGE_SIZE + at;
	modules_put(&modules, reading);
	shared_release(reading);
	slot_publish(&rig->subnet.modules, modules);
	ck_assert_uint_eq(
		sa_rig_ask(rig, 0, GET_TABLE, SA_CABLE, "address=128 last_offset=127")->table.count,
		4);

	const struct rig_mad *mad = sa_rig_ask(rig, 0, GET_TABLE, SA_CABLE,
					       "lid=%u address=190 last_offset=65", lid_of(rig, 1));

	ck_assert(mad->table.count == 2 && rig_field(mad, 1, "address") == 254 &&
		  rig_field(mad, 1, "last_offset") == 1);
	ck_assert_mem_eq(text_of(mad, 1, "data"), "\xfe\xff", 3);
	ck_assert_uint_eq(sa_rig_ask(rig, 0, GET_TABLE, SA_CABLE, "address=128")->status, 0x600);
	ck_assert_uint_eq(
		sa_rig_ask(rig, 0, GET_TABLE, SA_CABLE, "address=127 last_offset=1")->status,
		0x200);
	ck_assert_uint_eq(
		sa_rig_ask(rig, 0, GET_TABLE, SA_CABLE, "address=190 last_offset=66")->status,
		0x200);
	sa_rig_free(rig);
}
END_TEST

START_TEST(what_the_sweep_has_filed_is_served)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_OMNIPATH, NULL);
	const uint8_t data[2 + 3 * 128] = {
		[1] = 127, [68] = 0x80, [130] = 9, [135] = OPA_REASON_SPOOFED
	};
	const struct rig_mad *mad;

	sa_rig_file(
		rig, 2,
		(struct device_entry){ OPA_ATTR_HFI_CONGESTION_TABLE, sizeof(data), 1, 0, data });
	sa_rig_file(rig, LEAF,
		    (struct device_entry){ OPA_ATTR_SWITCH_CONGESTION_SETTING, 76, 0, 0, data });
	sa_rig_file(rig, LEAF,
		    (struct device_entry){ OPA_FILED_QUARANTINE, OPA_QUARANTINE_SIZE, 2, 0, data });
	sa_rig_file(rig, LEAF,
		    (struct device_entry){ OPA_ATTR_SC_TO_VLR, OPA_MAP_SIZE, 0, 0, data });
	mad = sa_rig_ask(rig, 0, GET_TABLE, SA_CONGESTION_TABLE);
	ck_assert(mad->table.count == 2 && rig_field(mad, 1, "last_index") == 127);
	ck_assert_uint_eq(rig_field(mad, 1, "entries"), 0x900);
	ck_assert_uint_eq(rig_field(sa_rig_ask(rig, 0, GET, SA_SWITCH_CONGESTION), 0, "threshold"),
			  8);
	mad = sa_rig_ask(rig, 0, GET, SA_QUARANTINE);
	ck_assert(rig_field(mad, 0, "lid") == lid_of(rig, LEAF) && rig_field(mad, 0, "port") == 2);
	ck_assert_uint_eq(rig_field(mad, 0, "reasons"), OPA_REASON_SPOOFED);
	ck_assert_uint_eq(sa_rig_ask(rig, 0, GET_TABLE, SA_SC_TO_VLR, "lid=%u", lid_of(rig, LEAF))
				  ->table.count,
			  5);
	sa_rig_free(rig);
}
END_TEST

START_TEST(device_groups_are_the_policys_and_three_more)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_OMNIPATH,
					"groups:\n  left: {descriptions: [\"node0000[0-2]\"]}\n  "
					"AllFIs: {descriptions: [node00005]}\n");
	const struct rig_mad *mad = sa_rig_ask(rig, 0, GET_TABLE, SA_GROUP_NAME);

	ck_assert_uint_eq(mad->table.count, 4);
	ck_assert_str_eq(text_of(mad, 2, "group"), "left");
	ck_assert_uint_eq(sa_rig_ask(rig, 0, GET_TABLE, SA_GROUP_MEMBER, "group=left")->table.count,
			  3);
	ck_assert_uint_eq(sa_rig_ask(rig, 0, GET_TABLE, SA_GROUP_MEMBER, "lid=%u", lid_of(rig, 1))
				  ->table.count,
			  2);
	ck_assert_uint_eq(
		rig_field(sa_rig_ask(rig, 0, GET, SA_GROUP_MEMBER, "group=AllFIs"), 0, "lid"),
		lid_of(rig, 5));
	for (unsigned number = 0; number <= 4; number++)
		port_of(rig->fabric, LEAF, number)->state = number == 2 ? PORT_INIT : PORT_ACTIVE;
	sa_rig_publish(rig);
	mad = sa_rig_ask(rig, 0, GET, SA_DEVICE_TREE, "lid=%u", lid_of(rig, LEAF));
	ck_assert_int_eq(text_of(mad, 0, "active_ports")[31], 0x1b);
	sa_rig_free(rig);

	rig = sa_rig_new("fattree2:34", DIALECT_OMNIPATH, NULL); /* more than one slice */
	ck_assert_uint_eq(sa_rig_ask(rig, 0, GET_TABLE, SA_GROUP_MEMBER)->table.count,
			  2 * (578 + 51));
	sa_rig_free(rig);
}
END_TEST

static unsigned pkey_for(struct sa_rig *rig, unsigned host, const char *filter)
{
	const struct rig_mad *mad = sa_rig_ask(rig, host, GET, SA_PARTITION, "%s", filter);

	return mad->status ? 0 : rig_field(mad, 0, "pkey");
}

START_TEST(a_service_or_an_mgid_finds_the_partition_that_carries_it)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_OMNIPATH,
					"groups: {left: {descriptions: [\"node0000[1-2]\"]}}\n"
					"partitions:\n  default: {full: all, ipoib: true}\n  mpi: "
					"{pkey: 0x10, full: [left]}\n"
					"qos:\n  classes: {fast: {sl: 4, share: 50%}}\n"
					"  rules: [{class: fast, service_ids: [" PSM
					"], from: [left], use_pkeys: [0x10], max_mtu: 4096}]\n");

	ck_assert_uint_eq(pkey_for(rig, 1, "service_id=" PSM " sl=4"), 0x8010);
	ck_assert_uint_eq(
		rig_field(sa_rig_ask(rig, 1, GET, SA_PARTITION, "service_id=" PSM), 0, "mtu"), 5);
	ck_assert_uint_eq(pkey_for(rig, 0, "service_id=" PSM),
			  0x10); /* it manages, and is no member */
	ck_assert_uint_eq(pkey_for(rig, 5, "service_id=" PSM " sl=0"), 0x8001);
	ck_assert_uint_eq(pkey_for(rig, 1, "service_id=7"), 0x8001);
	ck_assert_uint_eq(pkey_for(rig, 1, "mgid=" BROADCAST), 0x8001);
	ck_assert_uint_eq(pkey_for(rig, 1, "mgid=ff12:401b:8010::1"), 0x8010);
	ck_assert_uint_eq(pkey_for(rig, 5, "mgid=ff12:401b:8010::1"), 0);
	ck_assert_uint_eq(pkey_for(rig, 5, "partition_name=Default"), 0x8001);
	ck_assert_uint_eq(pkey_for(rig, 5, "partition_name=default"), 0x8001);
	sa_rig_free(rig);
}
END_TEST

START_TEST(paths_have_the_key_as_it_is_held_and_the_rate_of_fast_lanes)
{
	struct sa_rig *rig = sa_rig_new(SMALL ",rate=4x100G", DIALECT_OMNIPATH, NULL);
	const struct rig_mad *mad = sa_rig_ask(rig, 0, GET, SA_PATH, "lid=%u to_lid=%u pkey=0x7fff",
					       lid_of(rig, 0), lid_of(rig, 6));

	ck_assert_uint_eq(rig_field(mad, 0, "pkey"), 0xffff);
	ck_assert_uint_eq(rate_code_mbps(rig_field(mad, 0, "rate")), 400000);
	sa_rig_free(rig);
}
END_TEST

static struct sa_question native(enum sa_record type)
{
	return (struct sa_question){ type, DIALECT_OMNIPATH, native_layout(type),
				     .size = native_layout(type)->size };
}

static void put_gid(struct sa_question *question, const char *name, uint64_t prefix, uint64_t guid)
{
	sa_question_put_bytes(question, name, (uint64_t[]){ htobe64(prefix), htobe64(guid) },
			      GID_SIZE);
}

START_TEST(paths_come_in_the_native_format)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_OMNIPATH, NULL);
	struct sa_question path = native(SA_PATH);

	put_gid(&path, "gid", GID_LINK_LOCAL, sa_rig_host(rig, 1)->guid);
	sa_question_put(&path, "to_lid", lid_of(rig, 6));
	sa_question_put(&path, "mtu", 5);

	const struct rig_mad *mad = sa_rig_exchange(rig, 1, GET, &path);
	/* As Linux unpacks it, from the LIDs on. */
	const uint8_t tail[] = {
		0,    0,    0,	  lid_of(rig, 6), 0, 0, 0, lid_of(rig, 1), 0,	 0,    0, 0, 0,
		0x80, 0x80, 0x01, 0x20,		  0, 0, 0, 0x85,	   0x90, 0x92, 0
	};

	ck_assert_uint_eq(mad->status, 0);
	ck_assert_mem_eq(mad->table.records + 40, tail, sizeof(tail));
	sa_question_put(&path, "to_lid", 0x10000 + lid_of(rig, 6));
	ck_assert_uint_eq(sa_rig_exchange(rig, 1, GET, &path)->status, 0x300);
	sa_question_put(&path, "sl", 16);
	ck_assert_uint_eq(sa_rig_exchange(rig, 1, GET, &path)->status, 0x200);
	sa_rig_free(rig);
}
END_TEST

START_TEST(both_formats_have_the_same_groups_and_services)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_OMNIPATH, NULL);
	struct sa_question join = native(SA_MEMBER), service = native(SA_SERVICE), by_mlid = join,
			   by_lid = service;
	const struct rig_mad *mad;

	put_gid(&join, "mgid", UINT64_C(0xff12) << 48, 5);
	put_gid(&join, "port_gid", GID_LINK_LOCAL, sa_rig_host(rig, 1)->guid);
	for (const char *const *name =
		     (const char *[]){ "join_state", "qkey", "pkey", "sl", "traffic_class", NULL };
	     *name; name++)
		sa_question_put(&join, *name, 1);
	mad = sa_rig_exchange(rig, 1, SET, &join);
	ck_assert_uint_eq(mad->status, 0);
	sa_question_put(&by_mlid, "mlid", rig_field(mad, 0, "mlid"));
	ck_assert_uint_eq(sa_get(by_mlid.layout, by_mlid.record, "mlid") - OPA_MLID_FIRST +
				  MLID_FIRST,
			  rig_field(sa_rig_ask(rig, 1, GET, SA_MEMBER, "mgid=ff12::5"), 0, "mlid"));
	ck_assert_uint_eq(rig_field(sa_rig_exchange(rig, 0, GET_TABLE, &by_mlid), 0, "join_state"),
			  1);
	ck_assert_uint_eq(rig_field(sa_rig_exchange(rig, 2, GET_TABLE, &by_mlid), 0, "join_state"),
			  0);
	ck_assert_uint_eq(sa_rig_exchange(rig, 1, DELETE, &join)->status, 0);
	ck_assert_uint_eq(sa_rig_figure(rig, "members"), 0);

	sa_question_put(&service, "service_id", 77);
	sa_question_put(&service, "lid", lid_of(rig, 3));
	sa_question_put(&service, "data64", 0xabc);
	ck_assert_uint_eq(sa_rig_exchange(rig, 3, SET, &service)->status, 0);
	ck_assert_uint_eq(
		rig_field(sa_rig_ask(rig, 1, GET, SA_SERVICE, "gid=%s", sa_rig_gid(rig, 3)), 0,
			  "data64"),
		0xabc);
	ck_assert_uint_eq(rig_field(sa_rig_exchange(rig, 1, GET_TABLE, &by_lid), 0, "lid"),
			  lid_of(rig, 3));
	sa_question_put(&by_lid, "lid", lid_of(rig, 4));
	ck_assert_uint_eq(sa_rig_exchange(rig, 3, DELETE, &by_lid)->status, 0x300);
	ck_assert_uint_eq(sa_rig_exchange(rig, 3, DELETE, &service)->status, 0);
	sa_rig_free(rig);
}
END_TEST

/* Only this format joins a LID to a GID without a path between them. */
START_TEST(a_service_tells_nothing_of_a_port_in_another_partition)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_OMNIPATH,
					"groups:\n  red: {descriptions: [\"node0000[1-2]\"]}\n"
					"  blue: {descriptions: [node00005]}\n"
					"partitions:\n  red: {pkey: 0x10, full: [red]}\n  blue: "
					"{pkey: 0x20, full: [blue]}\n");
	struct sa_question by_lid = native(SA_SERVICE), by_gid = by_lid;
	const struct rig_mad *mad;

	sa_question_put(&by_lid, "service_id", 77);
	sa_question_put(&by_lid, "lid", lid_of(rig, 5));
	mad = sa_rig_exchange(rig, 1, GET, &by_lid);
	ck_assert_uint_eq(mad->status, 0x300);
	ck_assert_uint_eq(field_get(sa_bytes(by_lid.layout, mad->table.records, "gid"), GID_GUID),
			  0);
	ck_assert_uint_eq(sa_rig_exchange(rig, 1, SET, &by_lid)->status, 0x200);
	sa_question_put(&by_lid, "lid", lid_of(rig, 2));
	ck_assert_uint_eq(sa_rig_exchange(rig, 1, SET, &by_lid)->status, 0);

	sa_question_put(&by_gid, "service_id", 78);
	put_gid(&by_gid, "gid", GID_LINK_LOCAL, sa_rig_host(rig, 5)->guid);
	ck_assert_uint_eq(rig_field(sa_rig_exchange(rig, 1, SET, &by_gid), 0, "lid"), 0);
	ck_assert_uint_eq(rig_field(sa_rig_exchange(rig, 1, GET, &by_gid), 0, "lid"), 0);
	ck_assert_uint_eq(rig_field(sa_rig_exchange(rig, 0, GET, &by_gid), 0, "lid"),
			  lid_of(rig, 5));
	sa_rig_free(rig);
}
END_TEST

SUITE("Omni-Path records", a_trace_follows_the_cables, switch_costs_take_the_cheapest_way,
      a_cable_answers_for_both_ends_with_the_bytes_asked_for, what_the_sweep_has_filed_is_served,
      device_groups_are_the_policys_and_three_more,
      a_service_or_an_mgid_finds_the_partition_that_carries_it,
      paths_have_the_key_as_it_is_held_and_the_rate_of_fast_lanes, paths_come_in_the_native_format,
      both_formats_have_the_same_groups_and_services,
      a_service_tells_nothing_of_a_port_in_another_partition)
