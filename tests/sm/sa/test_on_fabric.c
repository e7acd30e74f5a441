/* Aliases and Reports, between a host and a whole daemon on the simulated fabric. */
#include <infiniband/umad_sa.h>
#include <infiniband/umad_sm.h>

#include "hw/sim/endpoint.h"
#include "sm/core/json.h"
#include "sm/sa/query/client.h"
#include "tests/support/suite.h"
#include "tests/support/testbed.h"

enum { ALIAS = 0xa11a5, OTHER_MANAGER = 7 };

struct host {
	struct testbed *bed;
	port_id port;
	struct sim_endpoint *endpoint;
	struct umad_sa_packet heard;
};

static struct host start(enum dialect dialect)
{
	struct host host = { .bed = testbed_new("fattree2:4",
						&(struct sim_options){ .dialect = dialect }) };

	testbed_start(host.bed, NULL);
	testbed_start(host.bed, &(struct testbed_options){ .host = OTHER_MANAGER });
	ck_assert(testbed_settle(host.bed));
	host.port = testbed_port(host.bed, "node00003");
	host.endpoint = sim_attach(host.bed->sim, host.port, NULL, NULL);
	sim_register(host.endpoint, &(struct sim_agent){ .class = UMAD_CLASS_SUBN_ADM,
							 .class_version = UMAD_SA_CLASS_VERSION,
							 .methods = { 1 << UMAD_METHOD_REPORT } });
	return host;
}

static void finish(struct host *host)
{
	sim_detach(host->endpoint);
	testbed_free(host->bed);
}

static struct sim_port_facts facts_of(const struct host *host)
{
	struct sim_port_facts facts;

	sim_port_facts(host->bed->sim, host->port, &facts);
	return facts;
}

static void send_to_sa(struct host *host, const struct umad_sa_packet *packet, uint64_t timeout)
{
	struct sim_port_facts facts = facts_of(host);
	struct sim_message message = { .address = { .lid = facts.sm_lid, .qp = MAI_GSI_QP },
				       .timeout = timeout,
				       .length = sizeof(*packet),
				       .mad = (const uint8_t *)packet };

	while ((facts.pkeys[message.address.pkey_index] & ~PKEY_FULL) != PKEY_DEFAULT)
		message.address.pkey_index++;
	ck_assert_int_eq(sim_send(host->endpoint, &message), 0);
}

/* Whether a MAD with that method came within that time. */
static bool await(struct host *host, uint8_t method, uint64_t patience)
{
	g_autofree struct sim_message *message = NULL;

	if (!testbed_run_until(host->bed, message || !sim_receive(host->endpoint, &message),
			       patience))
		return false;
	memcpy(&host->heard, message->mad, MIN(message->length, sizeof(host->heard)));
	return !message->status && host->heard.mad_hdr.method == method;
}

static void ask(struct host *host, uint8_t method, const struct sa_question *question)
{
	struct umad_sa_packet packet = {
		.mad_hdr = { UMAD_BASE_VERSION, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, method,
			     .attr_id = htobe16(question->layout->attribute) },
		.comp_mask = htobe64(question->components),
	};

	memcpy(packet.data, question->record, question->size);
	send_to_sa(host, &packet, SECONDS(1));
	ck_assert(await(
		host, method == UMAD_METHOD_SET ? UMAD_METHOD_GET_RESP : UMAD_SA_METHOD_DELETE_RESP,
		SECONDS(2)));
	ck_assert_uint_eq(host->heard.mad_hdr.status, 0);
}

static void change_alias(struct host *host, uint8_t method)
{
	struct sa_question question;

	sa_question_init(&question, DIALECT_INFINIBAND, SA_GUIDS);
	const struct sa_field *guids = sa_field(question.layout, "guids");

	sa_question_put(&question, "lid", facts_of(host).lid);
	sa_question_put(&question, "block", 0);
	field_put(question.record, sa_element(guids, 1), ALIAS);
	question.components |= SA_BIT(guids->component + 1);
	ask(host, method, &question);
}

static uint64_t alias_on_device(struct host *host)
{
	uint8_t block[SIM_ATTRIBUTE_MAX];

	ck_assert(testbed_settle(host->bed));
	ck_assert_int_gt(sim_read(host->bed->sim, host->port, UMAD_SM_ATTR_GUID_INFO, 0, block), 0);
	return field_get(block, FIELD(8, 0, 64));
}

static void fail_over(struct testbed *bed)
{
	testbed_run_for(bed, SECONDS(10));
	testbed_kill(testbed_master(bed));
	ck_assert(testbed_settle(bed));
}

START_TEST(an_alias_reaches_the_device_and_leaves_it)
{
	struct host host = start(DIALECT_INFINIBAND);

	change_alias(&host, UMAD_METHOD_SET);
	ck_assert_uint_eq(alias_on_device(&host), ALIAS);
	change_alias(&host, UMAD_SA_METHOD_DELETE);
	ck_assert_uint_eq(alias_on_device(&host), 0);

	change_alias(&host, UMAD_METHOD_SET);
	fail_over(host.bed);
	ck_assert_uint_eq(alias_on_device(&host), ALIAS);
	change_alias(&host, UMAD_SA_METHOD_DELETE);
	ck_assert_uint_eq(alias_on_device(&host), 0);
	finish(&host);
}
END_TEST

START_TEST(an_alias_that_went_with_its_port_does_not_return)
{
	struct host host = start(DIALECT_INFINIBAND);

	change_alias(&host, UMAD_METHOD_SET);
	ck_assert_uint_eq(alias_on_device(&host), ALIAS);
	sim_cut(host.bed->sim, host.port);
	ck_assert(testbed_settle(host.bed));
	sim_restore(host.bed->sim, host.port);
	ck_assert_uint_eq(alias_on_device(&host), 0);
	finish(&host);
}
END_TEST

static void subscribe(struct host *host, unsigned trap)
{
	struct sa_question question;

	sa_question_init(&question, DIALECT_INFINIBAND, SA_INFORM_INFO);
	sa_question_put(&question, "generic", 1);
	sa_question_put(&question, "subscribe", 1);
	sa_question_put(&question, "first_lid", UINT16_MAX);
	sa_question_put(&question, "type", UINT16_MAX);
	sa_question_put(&question, "producer", 0xffffff);
	sa_question_put(&question, "trap", trap);
	ask(host, UMAD_METHOD_SET, &question);
}

/* Returns the GUID that the Report is about. */
static uint64_t expect_report(struct host *host, unsigned trap)
{
	const struct sa_layout *layout = sa_layout(DIALECT_INFINIBAND, SA_NOTICE);

	ck_assert(await(host, UMAD_METHOD_REPORT, SECONDS(15)));
	ck_assert_uint_eq(sa_get(layout, host->heard.data, "trap"), trap);
	return field_get(sa_bytes(layout, host->heard.data, "details") +
				 sa_infiniband_format.notice_gid,
			 GID_GUID);
}

static void acknowledge(struct host *host)
{
	host->heard.mad_hdr.method = UMAD_METHOD_REPORT_RESP;
	send_to_sa(host, &host->heard, 0);
}

START_TEST(reports_are_repeated_until_answered_and_outlast_a_master)
{
	for (enum dialect dialect = 0; dialect < DIALECT_COUNT; dialect++) {
		struct host host = start(dialect);
		port_id other = testbed_port(host.bed, "node00005");
		uint64_t guid = host.bed->fabric->ports[other].guid;

		subscribe(&host, UMAD_SM_GID_IN_SERVICE_TRAP);
		subscribe(&host, UMAD_SM_GID_OUT_OF_SERVICE_TRAP);
		subscribe(&host, UMAD_SM_LINK_INTEGRITY_THRESHOLD_TRAP);
		sim_cut(host.bed->sim, other);
		ck_assert_uint_eq(expect_report(&host, UMAD_SM_GID_OUT_OF_SERVICE_TRAP), guid);
		ck_assert_uint_eq(expect_report(&host, UMAD_SM_GID_OUT_OF_SERVICE_TRAP), guid);
		acknowledge(&host);
		ck_assert(!await(&host, UMAD_METHOD_REPORT, SECONDS(5)));

		fail_over(host.bed);
		sim_restore(host.bed->sim, other);
		ck_assert_uint_eq(expect_report(&host, UMAD_SM_GID_IN_SERVICE_TRAP), guid);
		acknowledge(&host);
		sim_raise_trap(host.bed->sim, testbed_port(host.bed, "leaf1[3]"),
			       UMAD_SM_LINK_INTEGRITY_THRESHOLD_TRAP);
		expect_report(&host, UMAD_SM_LINK_INTEGRITY_THRESHOLD_TRAP);
		finish(&host);
	}
}
END_TEST

START_TEST(a_standby_reads_no_groups_from_its_own_kind)
{
	struct host host = start(DIALECT_INFINIBAND);

	testbed_run_for(host.bed, SECONDS(100));
	json_auto_t *status = testbed_call(testbed_master(host.bed), "status", NULL, NULL);

	ck_assert_int_eq(json_integer_at(json_object_get(status, "sa"), "answered"), 1);
	for (unsigned at = 0; at < host.bed->daemons->len; at++)
		ck_assert(!((struct testbed_daemon *)host.bed->daemons->pdata[at])
				   ->subnet->reading_groups);
	finish(&host);
}
END_TEST

SUITE("sa on a fabric", a_standby_reads_no_groups_from_its_own_kind,
      an_alias_reaches_the_device_and_leaves_it, an_alias_that_went_with_its_port_does_not_return,
      reports_are_repeated_until_answered_and_outlast_a_master)
