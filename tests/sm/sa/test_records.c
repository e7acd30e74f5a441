#include "ib/attr_ib.h"
#include "sm/sa/services.h"
#include "tests/support/sa_rig.h"
#include "tests/support/suite.h"

/* 8 hosts, 4 leaves, 2 spines and 16 cables. */
#define SMALL "fattree2:4"
#define TENANTS                                                                                    \
	"groups:\n  left: {descriptions: [\"node0000[1-2]\"]}\n"                                   \
	"  right: {descriptions: [\"node0000[3-4]\"]}\n"                                           \
	"partitions:\n  a: {pkey: 0x10, full: [left]}\n  b: {pkey: 0x20, full: [right]}\n"

enum { HOSTS = 8, SWITCHES = 6, CABLES = 16, LEAF = HOSTS };

START_TEST(fields_lie_apart_and_inside_their_records)
{
	for (unsigned at = 0; at < DIALECT_COUNT * SA_RECORD_COUNT; at++) {
		const struct sa_layout *layout =
			sa_layout(at / SA_RECORD_COUNT, at % SA_RECORD_COUNT);
		bool used[8 * SA_RECORD_MAX] = { 0 };
		uint64_t components = 0;

		for (const struct sa_field *field = layout ? layout->fields : NULL;
		     field && field->name; field++) {
			unsigned end = field->offset + field->bits * (field->count ?: 1);

			ck_assert_msg(end <= 8U * layout->size && layout->size <= SA_RECORD_MAX,
				      "%s", field->name);
			ck_assert_msg(!(components & sa_field_mask(field)), "%s", field->name);
			ck_assert_ptr_eq(sa_field(layout, field->name), field);
			components |= sa_field_mask(field);
			for (unsigned bit = field->offset; bit < end; bit++) {
				ck_assert_msg(!used[bit], "%s overlaps", field->name);
				used[bit] = true;
			}
		}
	}
}
END_TEST

START_TEST(tables_are_whole_in_both_dialects)
{
	for (enum dialect dialect = 0; dialect < DIALECT_COUNT; dialect++) {
		struct sa_rig *rig = sa_rig_new(SMALL, dialect, NULL);
		const struct {
			enum sa_record type;
			unsigned count;
		} tables[] = {
			{ SA_NODE, HOSTS + SWITCHES },
			{ SA_PORT, HOSTS + 5 * SWITCHES },
			{ SA_SWITCH, SWITCHES },
			{ SA_LINK, 2 * CABLES },
			{ SA_MANAGER, 1 },
			{ SA_LFT, SWITCHES },
			{ SA_MFT, SWITCHES },
			{ SA_PKEYS, HOSTS + 5 * SWITCHES },
			{ SA_ARBITRATION, (dialect ? 1 : 2) * (HOSTS + SWITCHES) },
			{ SA_SUBSCRIPTION, 0 },
			{ dialect ? SA_SC_TO_SC : SA_SL_TO_VL,
			  dialect ? 16 * SWITCHES : 25 * SWITCHES + HOSTS },
		};

		rig->key = 1;
		for (size_t at = 0; at < G_N_ELEMENTS(tables); at++) {
			const struct rig_mad *mad = sa_rig_ask(rig, 0, GET_TABLE, tables[at].type);
			unsigned stride = tables[at].count ? sa_stride(mad->table.layout) : 0;

			ck_assert_uint_eq(mad->status, 0);
			ck_assert_uint_eq(mad->header.method, UMAD_SA_METHOD_GET_TABLE_RESP);
			ck_assert_uint_eq(mad->length, 56 + tables[at].count * stride);
			ck_assert_uint_eq(field_get(mad->bytes + 24, SA_RECORD_WORDS) * 8, stride);
			ck_assert_uint_eq(field_get(mad->bytes + 24, SA_KEY), 0);
			ck_assert(hw_is_rmpp(mad->bytes, mad->length));
		}
		sa_rig_free(rig);
	}
}
END_TEST

START_TEST(a_get_wants_exactly_one_record)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, "subnet: {lmc: 2}");
	const struct port *host = sa_rig_host(rig, 5);
	const struct rig_mad *mad = sa_rig_ask(rig, 1, GET, SA_NODE, "lid=%u", host->lid + 3);

	ck_assert_uint_eq(rig_field(mad, 0, "port_guid"), host->guid);
	ck_assert_uint_eq(rig_field(mad, 0, "lid"), host->lid);
	ck_assert_uint_eq(mad->length, 256);
	ck_assert(!hw_is_rmpp(mad->bytes, mad->length));
	mad = sa_rig_ask(rig, 1, GET, SA_NODE, "port_guid=%#" PRIx64, host->guid);
	ck_assert_uint_eq(rig_field(mad, 0, "lid"), host->lid);
	ck_assert_uint_eq(sa_rig_ask(rig, 1, GET, SA_NODE, "description=leaf1")->status, 0);
	ck_assert_uint_eq(sa_rig_ask(rig, 1, GET, SA_NODE, "description=leaf")->status, 0x300);
	ck_assert_uint_eq(sa_rig_ask(rig, 1, GET, SA_NODE, "port_guid=0x77")->status, 0x300);
	ck_assert_uint_eq(sa_rig_ask(rig, 1, GET, SA_NODE, "type=switch")->status, 0x400);
	ck_assert_uint_eq(sa_rig_ask(rig, 1, GET_TABLE, SA_NODE, "lid=0xffff")->length, 56);
	ck_assert_uint_eq(sa_rig_ask(rig, 1, GET, SA_LINK, "to_lid=%u", host->lid + 1)->status, 0);
	ck_assert_uint_eq(
		sa_rig_ask(rig, 1, GET, SA_SL_TO_VL, "lid=%u port=0 in_port=1", host->lid)->status,
		0);
	ck_assert_uint_eq(
		sa_rig_ask(rig, 1, GET, SA_PORT, "lid=%u port=5", sa_rig_host(rig, LEAF)->lid)
			->status,
		0x300);
	sa_rig_free(rig);
}
END_TEST

/* Whatever a record holds, a query that names those values finds it. */
START_TEST(a_record_matches_any_of_its_own_fields)
{
	uint32_t seed = g_random_int();
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);

	for (unsigned round = 0; round < 2000; round++) {
		const struct sa_layout *layout = sa_layout(
			g_rand_boolean(random), g_rand_int_range(random, 0, SA_RECORD_COUNT));
		uint8_t record[SA_RECORD_MAX], other[SA_RECORD_MAX];

		for (size_t at = 0; at < sizeof(record); at++)
			record[at] = g_rand_int_range(random, 1, 256);
		for (const struct sa_field *field = layout ? layout->fields : NULL;
		     field && field->name; field++) {
			struct sa_pattern pattern = { record, sa_field_mask(field), false };
			unsigned last = field->offset + field->bits - 1;

			if (field->flags & SA_SELECTED)
				field_put(record, sa_selector(sa_element(field, 0)),
					  UMAD_SA_SELECTOR_EXACTLY);
			memcpy(other, record, sizeof(other));
			other[last / 8] ^= 0x80 >> last % 8;
			ck_assert_msg(sa_matches(layout, &pattern, record), "seed %u", seed);
			ck_assert_msg(sa_matches(layout, &pattern, other) == !pattern.components,
				      "seed %u: %s", seed, field->name);
		}
	}
}
END_TEST

START_TEST(capabilities_match_as_a_subset_on_request)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);

	sa_rig_host(rig, 2)->capabilities |= IB_CAP_IS_SM;
	sa_rig_publish(rig);
	ck_assert_uint_eq(sa_rig_ask(rig, 1, GET_TABLE, SA_PORT, "capabilities=2")->table.count, 0);
	rig->modifier = 1U << 31;
	ck_assert_uint_eq(rig_field(sa_rig_ask(rig, 1, GET, SA_PORT, "capabilities=2"), 0, "lid"),
			  sa_rig_host(rig, 2)->lid);
	sa_rig_free(rig);
}
END_TEST

START_TEST(keys_are_for_those_who_know_a_secret)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);

	ck_assert_uint_eq(sa_rig_ask(rig, 1, GET_TABLE, SA_PKEYS)->status, 0x200);
	rig->key = 2;
	ck_assert_ptr_null(sa_rig_ask(rig, 1, GET, SA_CLASS_PORT_INFO));
	rig->key = 1;
	ck_assert_uint_eq(rig_field(sa_rig_ask(rig, 1, GET_TABLE, SA_PORT), 0, "m_key"), 0);
	rig->policy->secrets.sa_key = rig->key = 77;
	sa_rig_publish(rig);
	ck_assert_uint_eq(rig_field(sa_rig_ask(rig, 1, GET_TABLE, SA_PORT), 0, "m_key"), 0x5ec2e7);
	ck_assert_uint_eq(rig_field(sa_rig_ask(rig, 1, GET, SA_MANAGER), 0, "sm_key"), 1);
	rig->key = 0;
	ck_assert_uint_eq(rig_field(sa_rig_ask(rig, 1, GET_TABLE, SA_PORT), 0, "m_key"), 0);
	ck_assert_uint_eq(rig_field(sa_rig_ask(rig, 1, GET, SA_MANAGER), 0, "sm_key"), 0);
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_tenant_sees_only_its_partition)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, TENANTS);
	lid_t lids[] = { sa_rig_host(rig, 1)->lid, sa_rig_host(rig, 2)->lid,
			 sa_rig_host(rig, 3)->lid };

	ck_assert_uint_eq(sa_rig_ask(rig, 1, GET_TABLE, SA_NODE, "type=host")->table.count, 3);
	ck_assert_uint_eq(sa_rig_ask(rig, 0, GET_TABLE, SA_NODE, "type=host")->table.count, HOSTS);
	ck_assert_uint_eq(sa_rig_ask(rig, 1, GET, SA_PORT, "lid=%u", lids[2])->status, 0x300);
	ck_assert_uint_eq(
		rig_field(sa_rig_ask(rig, 1, GET, SA_PATH, "lid=%u to_lid=%u", lids[0], lids[1]), 0,
			  "pkey"),
		0x8010);
	ck_assert_uint_eq(
		sa_rig_ask(rig, 1, GET, SA_PATH, "lid=%u to_lid=%u pkey=0xffff", lids[0], lids[1])
			->status,
		0x300);
	ck_assert_uint_eq(
		sa_rig_ask(rig, 1, GET, SA_PATH, "lid=%u to_lid=%u", lids[0], lids[2])->status,
		0x300);
	ck_assert_uint_eq(
		sa_rig_ask(rig, 3, GET, SA_PATH, "lid=%u to_lid=%u", lids[0], lids[1])->status,
		0x300);

	ck_assert_uint_eq(
		sa_rig_ask(rig, 1, SET, SA_SERVICE, "service_id=1 gid=::1 pkey=0x8010")->status, 0);
	ck_assert_uint_eq(
		sa_rig_ask(rig, 1, SET, SA_SERVICE, "service_id=1 gid=::1 pkey=0x8020")->status,
		0x200);
	ck_assert_uint_eq(sa_rig_ask(rig, 2, GET_TABLE, SA_SERVICE)->table.count, 1);
	ck_assert_uint_eq(sa_rig_ask(rig, 3, GET_TABLE, SA_SERVICE)->table.count, 0);

	const char *create =
		"mgid=ff12::5 qkey=1 sl=0 flow_label=0 traffic_class=0 join_state=full";

	ck_assert_uint_eq(sa_rig_ask(rig, 3, SET, SA_MEMBER, "%s pkey=0x8010 port_gid=%s", create,
				     sa_rig_gid(rig, 3))
				  ->status,
			  0x200);
	ck_assert_uint_eq(sa_rig_ask(rig, 1, SET, SA_MEMBER, "%s pkey=0x8010 port_gid=%s", create,
				     sa_rig_gid(rig, 1))
				  ->status,
			  0);
	ck_assert_uint_eq(sa_rig_ask(rig, 3, SET, SA_MEMBER, "%s pkey=0x8010 port_gid=%s", create,
				     sa_rig_gid(rig, 3))
				  ->status,
			  0x200);
	ck_assert_uint_eq(sa_rig_ask(rig, 3, GET, SA_MEMBER, "mgid=ff12::5")->status, 0x300);
	/* A port that loses the key leaves the group, and so ends it. */
	sa_rig_set_policy(rig, NULL);
	sa_rig_publish(rig);
	ck_assert_uint_eq(sa_rig_figure(rig, "members"), 0);
	sa_rig_free(rig);
}
END_TEST

START_TEST(omnipath_keeps_the_fabric_from_ordinary_hosts)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_OMNIPATH, NULL);
	const struct rig_mad *mad = sa_rig_ask(rig, 1, GET, SA_CLASS_PORT_INFO);

	ck_assert_uint_eq(rig_field(mad, 0, "base_version"), 0x80);
	ck_assert_uint_eq(rig_field(mad, 0, "capabilities2") & 1 << 26, 0);
	for (enum sa_record type = SA_NODE; type < SA_RECORD_COUNT; type++) {
		bool open = type == SA_NODE || type == SA_SUBSCRIPTION || type == SA_PARTITION;

		if (!sa_layout(DIALECT_OMNIPATH, type) || type == SA_TRACE)
			continue;
		ck_assert_uint_eq(sa_rig_ask(rig, 0, GET_TABLE, type)->status,
				  type == SA_CABLE ? 0x600 : 0);
		ck_assert_uint_eq(sa_rig_ask(rig, 1, GET_TABLE, type)->status, open ? 0 : 0x700);
	}
	ck_assert_uint_eq(
		rig_field(sa_rig_ask(rig, 1, GET, SA_PATH, "to_lid=%u", sa_rig_host(rig, 2)->lid),
			  0, "pkey"),
		0x8001);
	rig->foreign = true;
	mad = sa_rig_ask(rig, 1, GET, SA_NODE, "lid=%u", sa_rig_host(rig, 2)->lid);
	ck_assert_uint_eq(rig_field(mad, 0, "port_guid"), sa_rig_host(rig, 2)->guid);
	mad = sa_rig_ask(rig, 1, GET, SA_PORT, "lid=%u", sa_rig_host(rig, 2)->lid);
	ck_assert_uint_eq(rig_field(mad, 0, "state"), PORT_ACTIVE);
	ck_assert_uint_eq(rig_field(mad, 0, "width_active"), 2);
	ck_assert_uint_eq(sa_rig_ask(rig, 0, GET_TABLE, SA_LFT)->status, 0xc);
	sa_rig_free(rig);
}
END_TEST

START_TEST(omnipath_counts_its_links_and_names_its_pa)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_OMNIPATH, NULL);
	struct port *slow = sa_rig_host(rig, 1);

	slow->rate_cap = rig->fabric->ports[slow->peer].rate_cap = slow->rate;
	slow->rate.width = 2;
	sa_rig_publish(rig);
	const struct rig_mad *mad = sa_rig_ask(rig, 0, GET, SA_FABRIC);

	ck_assert_uint_eq(rig_field(mad, 0, "hosts"), HOSTS);
	ck_assert_uint_eq(rig_field(mad, 0, "host_links") + rig_field(mad, 0, "switch_links"),
			  CABLES);
	ck_assert_uint_eq(rig_field(mad, 0, "degraded_host_links"), 1);
	ck_assert_uint_eq(sa_rig_ask(rig, 0, GET_TABLE, SA_SERVICE)->table.count, 0);
	rig->subnet.tasks[TASK_PM] = rig->task;
	ck_assert_uint_eq(rig_field(sa_rig_ask(rig, 0, GET, SA_SERVICE), 0, "service_id"),
			  PA_SERVICE_ID);
	mad = sa_rig_ask(rig, 1, GET, SA_PATH, "service_id=%#" PRIx64 " gid=%s to_gid=%s",
			 PA_SERVICE_ID, sa_rig_gid(rig, 1), sa_rig_gid(rig, 0));
	ck_assert_uint_eq(rig_field(mad, 0, "pkey"), 0xffff);
	ck_assert_uint_eq(sa_rig_ask(rig, 1, SET, SA_SERVICE, "service_id=%#" PRIx64 " gid=::1",
				     PA_SERVICE_ID)
				  ->status,
			  0x700);
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_key_cannot_be_found_by_guessing)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);
	unsigned right = sa_rig_ask(rig, 1, GET_TABLE, SA_PORT, "m_key=0x5ec2e7")->table.count;

	ck_assert_uint_eq(sa_rig_ask(rig, 1, GET_TABLE, SA_PORT, "m_key=5")->table.count, right);
	ck_assert_uint_eq(sa_rig_ask(rig, 1, GET, SA_MANAGER, "sm_key=5")->status, 0);
	rig->policy->secrets.sa_key = rig->key = 77;
	sa_rig_publish(rig);
	ck_assert_uint_eq(sa_rig_ask(rig, 1, GET_TABLE, SA_PORT, "m_key=5")->table.count, 0);
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_groups_path_names_no_port_that_the_asker_cannot_see)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, TENANTS);

	sa_rig_ask(rig, 0, SET, SA_MEMBER, "mgid=ff12::9 port_gid=%s join_state=1 " RIG_CREATE,
		   sa_rig_gid(rig, 0));
	for (unsigned host = 2; host <= 3; host++)
		ck_assert_uint_eq(sa_rig_ask(rig, 1, GET_TABLE, SA_PATH, "to_gid=ff12::9 lid=%u",
					     sa_rig_host(rig, host)->lid)
					  ->table.count,
				  host == 2);
	sa_rig_free(rig);
}
END_TEST

SUITE("sa records", fields_lie_apart_and_inside_their_records, tables_are_whole_in_both_dialects,
      a_get_wants_exactly_one_record, a_record_matches_any_of_its_own_fields,
      capabilities_match_as_a_subset_on_request, keys_are_for_those_who_know_a_secret,
      a_tenant_sees_only_its_partition, omnipath_keeps_the_fabric_from_ordinary_hosts,
      omnipath_counts_its_links_and_names_its_pa, a_key_cannot_be_found_by_guessing,
      a_groups_path_names_no_port_that_the_asker_cannot_see)
