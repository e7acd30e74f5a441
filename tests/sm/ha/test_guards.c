/* What keeps a manager from taking a fabric, and others from taking it away. */
#include <infiniband/umad_sm.h>
#include <inttypes.h>

#include "hw/sim/backend.h"
#include "ib/attr.h"
#include "sm/ha/state.h"
#include "sm/pipeline/smp_request.h"
#include "tests/support/managers.h"

#define TENANTS "partitions:\n  default: {full: all}\n  tenant: {pkey: 0x10, full: all}\n"
#define WITH_KEYS "keys: {file: keys}\n"

enum { CLIENT_HOST = 5, NO_ANSWER = -1 };

/* Returns the answer's status. With `control` 0 it is a Get. */
static int send_sm_info(struct testbed *bed, node_id to, enum sm_control control, uint64_t m_key,
			const struct sm_info *as, struct candidate *answer)
{
	enum dialect dialect = bed->fabric->dialect;
	Mad_t header = { .method = control ? UMAD_METHOD_SET : UMAD_METHOD_GET,
			 .aid = UMAD_SM_ATTR_SM_INFO,
			 .amod = control };
	struct sim_port_facts target;
	Mai_t mad;

	sim_port_facts(bed->sim, port_id_of(bed->fabric, to, 1), &target);

	uint8_t *data = routed_smp_build(dialect, &header, target.lid, m_key,
					 as ? attr_layout(dialect)->sm.size : 0, &mad);

	if (as)
		sm_info_write(dialect, as, data);
	if (!testbed_exchange(bed, CLIENT_HOST, &mad))
		return NO_ANSWER;
	ck_assert(!answer || candidate_read(dialect, &mad, answer));
	return smp_status(&mad);
}

START_TEST(sm_info_is_answered_and_its_count_rises)
{
	for_each_dialect(dialect) {
		struct testbed *bed = managers_bed(dialect);
		struct candidate first, second;

		managers_add(bed, FIRST_HOST, 9, NULL);
		ck_assert_int_eq(send_sm_info(bed, FIRST_HOST, 0, 0, NULL, &first), 0);
		testbed_run_for(bed, SECONDS(1));
		ck_assert_int_eq(send_sm_info(bed, FIRST_HOST, 0, 0, NULL, &second), 0);
		ck_assert_uint_eq(first.info.port_guid, managers_guid(bed, FIRST_HOST));
		ck_assert(first.info.priority == 9 && first.info.state == SM_MASTER);
		ck_assert(first.info.sm_key == (dialect == DIALECT_INFINIBAND) &&
			  first.version == PACKET_VERSION);
		ck_assert_uint_gt(second.info.activity, first.info.activity);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_standby_obeys_only_its_master)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);

	testbed_write(bed, "keys", "m_key: 0x1234\nsm_key: 0x77\n");
	managers_add(bed, FIRST_HOST, 9, WITH_KEYS);

	struct testbed_daemon *standby = managers_add(bed, LAST_HOST, 4, WITH_KEYS);
	struct sm_info master = { managers_guid(bed, FIRST_HOST), 0x77, 0, 9, SM_MASTER };
	struct sm_info wrong_key = master, not_master = master, other = master;

	wrong_key.sm_key = 1;
	not_master.state = SM_STANDBY;
	other.port_guid = managers_guid(bed, CLIENT_HOST);
	ck_assert_int_ne(send_sm_info(bed, LAST_HOST, SM_HANDOVER, 0, &master, NULL), 0);
	ck_assert_int_gt(send_sm_info(bed, LAST_HOST, SM_HANDOVER, 0x1234, &wrong_key, NULL), 0);
	ck_assert_int_gt(send_sm_info(bed, LAST_HOST, SM_HANDOVER, 0x1234, &not_master, NULL), 0);
	ck_assert_int_gt(send_sm_info(bed, LAST_HOST, SM_DISABLE, 0x1234, &other, NULL), 0);
	ck_assert_int_gt(send_sm_info(bed, LAST_HOST, 6, 0x1234, &master, NULL), 0);
	ck_assert_role(standby, SM_STANDBY);
	ck_assert_uint_eq(standby->subnet->term, 0);
	ck_assert_int_eq(send_sm_info(bed, LAST_HOST, SM_DISABLE, 0x1234, &master, NULL), 0);
	ck_assert_role(standby, SM_NOT_ACTIVE);
	ck_assert_int_eq(send_sm_info(bed, LAST_HOST, SM_GO_STANDBY, 0x1234, &master, NULL), 0);
	ck_assert_role(standby, SM_STANDBY);
	testbed_free(bed);
}
END_TEST

START_TEST(a_master_with_another_key_is_left_alone)
{
	for_each_dialect(dialect) {
		struct testbed *bed = managers_bed(dialect);
		struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 1, NULL);

		testbed_write(bed, "keys", "sm_key: 0x77\n");

		struct testbed_daemon *stranger = managers_add(bed, LAST_HOST, 15, WITH_KEYS);

		testbed_run_for(bed, SECONDS(20));
		ck_assert_role(stranger, SM_NOT_ACTIVE);
		ck_assert_status(stranger, "has another SM_Key");
		ck_assert_status(stranger, "\"healthy\":false");
		ck_assert_uint_eq(testbed_count_events(master, "stranger", "node00007"), 1);
		ck_assert_uint_eq(master->subnet->term, 1);
		testbed_kill(stranger);
		stranger = testbed_start(bed, &(struct testbed_options){ .host = LAST_HOST,
									 .policy = WITH_KEYS,
									 .force = true });
		testbed_run_for(bed, SECONDS(2));
		ck_assert_role(stranger, SM_MASTER);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(partitions_in_use_are_not_removed_by_accident)
{
	for_each_dialect(dialect) {
		struct testbed *bed = managers_bed(dialect);

		/* Without the secret it gets no copy of the policy. */
		testbed_write(bed, "keys", "replication_secret: not-for-the-careless\n");
		struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 1, TENANTS WITH_KEYS);
		struct testbed_daemon *careless = managers_add(bed, LAST_HOST, 15, NULL);

		ck_assert_role(master, SM_MASTER);
		testbed_stop(master);
		sim_reset_stats(bed->sim);
		testbed_run_for(bed, SECONDS(20));
		ck_assert_role(careless, SM_NOT_ACTIVE);
		ck_assert_status(careless, "--force");
		ck_assert(testbed_has_problem(careless, "fabric_refused"));
		ck_assert_uint_eq(managers_count_sets(bed, 0), 0);
		testbed_kill(careless);
		testbed_start(bed, &(struct testbed_options){ .host = LAST_HOST, .force = true });
		ck_assert_sound(bed);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(an_unlisted_manager_gets_nothing)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	g_autofree char *policy = g_strdup_printf("manager: {allowed: [0x%016" PRIx64 "]}\n",
						  managers_guid(bed, FIRST_HOST));
	struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 1, policy);
	struct testbed_options listed_nowhere = { .host = LAST_HOST, .policy = policy };
	struct sm_info pretender = { managers_guid(bed, LAST_HOST), 1, 0, 15, SM_MASTER };
	struct error err;

	ck_assert_ptr_null(testbed_try_start(bed, &listed_nowhere, &err));
	ck_assert_contains(err.text, "manager.allowed");

	struct testbed_daemon *unlisted = managers_add(bed, LAST_HOST, 15, NULL);

	ck_assert_int_gt(send_sm_info(bed, FIRST_HOST, SM_HANDOVER, 0, &pretender, NULL), 0);
	testbed_run_for(bed, SECONDS(30));
	ck_assert(master->subnet->term == 1 && unlisted->subnet->term == 0);
	ck_assert_uint_eq(testbed_count_events(unlisted, "replicated", NULL), 0);
	ck_assert_status(master, "not among the managers");
	ck_assert_ptr_null(testbed_call(master, "handover", NULL, &err));
	testbed_free(bed);
}
END_TEST

START_TEST(an_observer_never_writes)
{
	for_each_dialect(dialect) {
		struct testbed *bed = managers_bed(dialect);
		struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 1, NULL);
		struct testbed_daemon *observer =
			testbed_start(bed, &(struct testbed_options){ .host = LAST_HOST,
								      .policy = TENANTS,
								      .priority = 15,
								      .observe = true });

		testbed_run_for(bed, SECONDS(15));
		ck_assert_status(observer, "\"healthy\":true");
		ck_assert_status(observer, "node00000");
		ck_assert_status(master, "\"managers\":[]");
		testbed_kill(master);
		sim_reset_stats(bed->sim);
		sim_cut(bed->sim, testbed_port(bed, "leaf1[3]"));
		testbed_run_for(bed, SECONDS(60));
		ck_assert_role(observer, SM_NOT_ACTIVE);
		ck_assert_status(observer, "\"healthy\":false");
		ck_assert_status(observer, "\"cables\":15");
		ck_assert(!managers_count_sets(bed, 0) &&
			  !managers_count_sets(bed, UMAD_SM_ATTR_SM_INFO));
		testbed_free(bed);
	}
}
END_TEST

START_TEST(traps_are_repressed_and_key_violations_logged_once)
{
	for_each_dialect(dialect) {
		struct testbed *bed = managers_bed(dialect);
		struct sim_stats stats;

		testbed_write(bed, "keys", "m_key: 0x1234\n");

		struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 1, WITH_KEYS);

		sim_reset_stats(bed->sim);
		for (unsigned i = 0; i < 10; i++) {
			sim_raise_trap(bed->sim, testbed_port(bed, "node00004"), 256 + i % 2);
			testbed_run_for(bed, SECONDS(3));
		}
		sim_stats(bed->sim, &stats);
		ck_assert_uint_eq(stats.traps, 10);
		ck_assert_uint_eq(testbed_count_events(master, "key_violation", "node00004"), 2);
		testbed_free(bed);
	}
}
END_TEST

static void ignore_mads(G_GNUC_UNUSED void *context, G_GNUC_UNUSED const struct hw_mad *mads,
			G_GNUC_UNUSED size_t count)
{
}

static void ignore_news(G_GNUC_UNUSED void *context)
{
}

static struct hw_port *claim_is_sm(struct hw_backend *backend)
{
	const struct hw_sink deaf = { ignore_mads, ignore_news, ignore_news, NULL };
	struct hw_port_info info;
	struct hw_port *port;

	ck_assert_int_eq(backend->ops->list(backend, &info, 1, NULL), 1);
	ck_assert(!backend->ops->open(backend, &info, &deaf, &port, NULL) &&
		  !backend->ops->hold_sm(port, NULL));
	return port;
}

START_TEST(managers_beyond_the_limit_are_reported)
{
	struct testbed *bed = testbed_new("fattree2:12", NULL);
	struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 1, NULL);
	struct hw_backend *backends[PEERS_MAX + 1];
	struct hw_port *ports[PEERS_MAX + 1];

	for (unsigned i = 0; i <= PEERS_MAX; i++)
		ports[i] = claim_is_sm(backends[i] = sim_backend_new(bed->sim, 1 + i));
	ck_assert(testbed_run_until(bed, testbed_has_problem(master, "too_many_managers"),
				    SECONDS(15)));
	ck_assert_status(master, "stop those that are not needed");
	for (unsigned i = 0; i <= PEERS_MAX; i++) {
		backends[i]->ops->close(ports[i]);
		sim_backend_free(backends[i]);
	}
	ck_assert(testbed_run_until(bed, !testbed_has_problem(master, "too_many_managers"),
				    SECONDS(15)));
	testbed_free(bed);
}
END_TEST

SUITE("guards", sm_info_is_answered_and_its_count_rises, a_standby_obeys_only_its_master,
      a_master_with_another_key_is_left_alone, partitions_in_use_are_not_removed_by_accident,
      an_unlisted_manager_gets_nothing, an_observer_never_writes,
      traps_are_repressed_and_key_violations_logged_once, managers_beyond_the_limit_are_reported)
