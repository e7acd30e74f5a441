/* The SA tells apart the machines behind one LID, and holds each to its own partitions. */
#include <infiniband/umad_sa.h>
#include <infiniband/umad_sm.h>

#include "hw/sim/endpoint.h"
#include "ib/attr_vport.h"
#include "sm/sa/query/client.h"
#include "tests/support/guests.h"

#define POLICY                                                                                     \
	VPORTS_ON "sa: {services_per_port: 1}\n"                                                   \
		  "partitions: {red: {pkey: 0x10, full: [0xaa01, 0xaa02, 0xaa04], ipoib: true},"   \
		  " blue: {pkey: 0x20, full: [0xaa03]}}\n"

enum { RED = 0x10, NO_ANSWER = -1 };

static const uint8_t red_broadcast[16] = { 0xff, 0x12,	      0x40, 0x1b, 0x80,
					   RED,	 [12] = 0xff, 0xff, 0xff, 0xff };

/* Machines 1, 3 and 4 share the LID of one host, and 2 has its own on another. */
struct site {
	struct testbed *bed;
	struct testbed_daemon *master;
	port_id machines[5];
	struct sim_endpoint *endpoints[5];
	struct sa_client client; /* for its prefix */
	struct umad_sa_packet heard;
	uint64_t tid;
};

static struct site start(void)
{
	struct site site = { .bed = guests_bed() };

	site.master = incident_start(site.bed, POLICY);
	for (unsigned n = 1; n <= 4; n++) {
		site.machines[n] = guests_add(site.bed, n == 2 ? 5 : 2, MACHINE(n), n == 2);
		site.endpoints[n] = sim_attach(site.bed->sim, site.machines[n], NULL, NULL);
		sim_register(site.endpoints[n],
			     &(struct sim_agent){ .class = UMAD_CLASS_SUBN_ADM,
						  .class_version = UMAD_SA_CLASS_VERSION,
						  .methods = { 1 << UMAD_METHOD_REPORT } });
	}
	ck_assert_up(site.master, site.machines[2]);
	ck_assert_sound(site.bed);
	site.client.gid_prefix = guests_facts(site.bed, site.machines[1]).gid_prefix;
	return site;
}

static void finish(struct site *site)
{
	for (unsigned n = 1; n <= 4; n++)
		sim_detach(site->endpoints[n]);
	testbed_free(site->bed);
}

static bool hears(struct site *site, unsigned machine)
{
	g_autofree struct sim_message *message = NULL;

	if (!testbed_run_until(site->bed,
			       message || !sim_receive(site->endpoints[machine], &message),
			       SECONDS(2)))
		return false;
	memcpy(&site->heard, message->mad, MIN(message->length, sizeof(site->heard)));
	return !message->status;
}

/* Returns the status. */
static int ask(struct site *site, unsigned machine, uint8_t method,
	       const struct sa_question *question)
{
	struct sim_port_facts facts = guests_facts(site->bed, site->machines[machine]);
	struct umad_sa_packet packet = {
		.mad_hdr = { UMAD_BASE_VERSION, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, method,
			     .tid = htobe64(++site->tid),
			     .attr_id = htobe16(question->layout->attribute) },
		.comp_mask = htobe64(question->components),
	};
	struct sim_message message = {
		.address = { .lid = facts.sm_lid, .qp = MAI_GSI_QP, .has_grh = facts.grh_required },
		.timeout = SECONDS(1),
		.length = sizeof(packet),
		.mad = (const uint8_t *)&packet
	};

	memcpy(packet.data, question->record, question->size);
	memcpy(message.address.grh.gid,
	       (uint64_t[]){ htobe64(facts.gid_prefix), htobe64(SA_WELL_KNOWN_GUID) }, GID_SIZE);
	while ((facts.pkeys[message.address.pkey_index] & ~PKEY_FULL) != PKEY_DEFAULT)
		message.address.pkey_index++;
	ck_assert_int_eq(sim_send(site->endpoints[machine], &message), 0);
	return hears(site, machine) ? be16toh(site->heard.mad_hdr.status) : NO_ANSWER;
}

static struct sa_question question_about(enum sa_record type)
{
	struct sa_question question;

	sa_question_init(&question, DIALECT_INFINIBAND, type);
	return question;
}

static uint64_t heard_field(struct site *site, enum sa_record type, const char *name)
{
	return sa_get(sa_layout(DIALECT_INFINIBAND, type), site->heard.data, name);
}

static int ask_path(struct site *site, unsigned asker, unsigned from, unsigned to)
{
	struct sa_question question = question_about(SA_PATH);

	sa_question_put_gid(&question, "gid", &site->client, MACHINE(from));
	sa_question_put_gid(&question, "to_gid", &site->client, MACHINE(to));
	sa_question_put(&question, "path_count", 1);
	return ask(site, asker, UMAD_METHOD_GET, &question);
}

static int change_membership(struct site *site, unsigned asker, unsigned member, uint8_t method)
{
	struct sa_question question = question_about(SA_MEMBER);

	sa_question_put_bytes(&question, "mgid", red_broadcast, GID_SIZE);
	sa_question_put_gid(&question, "port_gid", &site->client, MACHINE(member));
	sa_question_put(&question, "join_state", 1);
	return ask(site, asker, method, &question);
}

static int offer_service(struct site *site, unsigned machine, uint8_t method, uint64_t id)
{
	struct sa_question question = question_about(SA_SERVICE);

	sa_question_put(&question, "service_id", id);
	sa_question_put_gid(&question, "gid", &site->client, MACHINE(machine));
	sa_question_put(&question, "pkey", PKEY_FULL | RED);
	return ask(site, method == UMAD_METHOD_SET ? machine : 2, method, &question);
}

START_TEST(a_path_has_their_lids_and_asks_for_a_grh)
{
	struct site site = start();

	ck_assert_int_eq(ask_path(&site, 1, 1, 2), 0);
	ck_assert_uint_eq(heard_field(&site, SA_PATH, "hop_limit"), 2);
	ck_assert_uint_eq(heard_field(&site, SA_PATH, "pkey"), PKEY_FULL | RED);
	ck_assert_uint_eq(heard_field(&site, SA_PATH, "lid"),
			  guests_facts(site.bed, site.machines[1]).lid);
	ck_assert_uint_eq(heard_field(&site, SA_PATH, "to_lid"),
			  guests_facts(site.bed, site.machines[2]).lid);
	ck_assert_int_eq(ask_path(&site, 2, 2, 4), 0);
	ck_assert_int_eq(ask_path(&site, 1, 1, 4), 0);
	ck_assert_int_gt(ask_path(&site, 3, 3, 2), 0);
	ck_assert_int_gt(ask_path(&site, 3, 1, 2), 0);
	finish(&site);
}
END_TEST

START_TEST(a_gid_counts_only_behind_its_own_lid)
{
	struct site site = start();

	sim_set_quirk(site.bed->sim, QUIRK_LOSES_TRAPS, true);
	sim_vport_change(site.bed->sim, site.machines[3], MACHINE(2), NULL);
	ck_assert_int_eq(ask_path(&site, 3, 2, 1), NO_ANSWER);
	ck_assert_int_eq(ask_path(&site, 2, 2, 1), 0);
	finish(&site);
}
END_TEST

START_TEST(only_one_with_its_own_lid_has_records_and_only_for_its_tenant)
{
	struct site site = start();
	struct sa_question node = question_about(SA_NODE), sharer = node,
			   port = question_about(SA_PORT);
	lid_t lid = guests_facts(site.bed, site.machines[2]).lid;

	sa_question_put(&node, "lid", lid);
	sa_question_put(&port, "lid", lid);
	sa_question_put(&sharer, "port_guid", MACHINE(4));
	ck_assert_int_eq(ask(&site, 1, UMAD_METHOD_GET, &node), 0);
	ck_assert_uint_eq(heard_field(&site, SA_NODE, "port_guid"), MACHINE(2));
	ck_assert_int_eq(ask(&site, 1, UMAD_METHOD_GET, &port), 0);
	ck_assert_int_eq(ask(&site, 3, UMAD_METHOD_GET, &node), SA_STATUS(NO_RECORDS));
	ck_assert_int_eq(ask(&site, 1, UMAD_METHOD_GET, &sharer), SA_STATUS(NO_RECORDS));
	finish(&site);
}
END_TEST

static bool group_reaches_host(struct site *site, lid_t mlid)
{
	testbed_run_for(site->bed, SECONDS(1));
	struct sim_delivery delivery = sim_send_packet(
		site->bed->sim,
		&(struct sim_packet){
			.from = site->machines[2], .to = mlid, .pkey = RED, .bytes = 64 });

	for (unsigned at = 0; at < delivery.count; at++)
		ck_assert_uint_ne(delivery.receivers[at], site->machines[3]);
	g_free(delivery.receivers);
	return delivery.count;
}

START_TEST(a_branch_stays_until_the_last_machine_behind_it_has_left)
{
	struct site site = start();

	ck_assert_int_gt(change_membership(&site, 3, 3, UMAD_METHOD_SET), 0);
	ck_assert_int_gt(change_membership(&site, 3, 1, UMAD_METHOD_SET), 0);
	for (unsigned n = 1; n <= 4; n *= 2)
		ck_assert_int_eq(change_membership(&site, n, n, UMAD_METHOD_SET), 0);
	lid_t mlid = heard_field(&site, SA_MEMBER, "mlid");

	ck_assert_int_gt(change_membership(&site, 3, 4, UMAD_SA_METHOD_DELETE), 0);
	sim_vport_remove(site.bed->sim, site.machines[1]);
	ck_assert(group_reaches_host(&site, mlid));
	ck_assert_int_eq(change_membership(&site, 4, 4, UMAD_SA_METHOD_DELETE), 0);
	ck_assert(!group_reaches_host(&site, mlid));
	finish(&site);
}
END_TEST

START_TEST(limits_and_services_are_each_machines_own)
{
	struct site site = start();

	ck_assert_int_eq(offer_service(&site, 1, UMAD_METHOD_SET, 11), 0);
	ck_assert_int_gt(offer_service(&site, 1, UMAD_METHOD_SET, 12), 0);
	ck_assert_int_eq(offer_service(&site, 4, UMAD_METHOD_SET, 13), 0);
	sim_vport_remove(site.bed->sim, site.machines[1]);
	testbed_run_for(site.bed, SECONDS(1));
	ck_assert_int_eq(offer_service(&site, 1, UMAD_METHOD_GET, 11), SA_STATUS(NO_RECORDS));
	ck_assert_int_eq(offer_service(&site, 4, UMAD_METHOD_GET, 13), 0);
	finish(&site);
}
END_TEST

START_TEST(only_its_tenant_hears_that_one_has_gone)
{
	struct site site = start();
	struct sa_question question = question_about(SA_INFORM_INFO);

	sa_question_put(&question, "first_lid", UINT16_MAX);
	sa_question_put(&question, "generic", 1);
	sa_question_put(&question, "subscribe", 1);
	sa_question_put(&question, "type", UINT16_MAX);
	sa_question_put(&question, "trap", UMAD_SM_GID_OUT_OF_SERVICE_TRAP);
	sa_question_put(&question, "producer", 0xffffff);
	ck_assert_int_eq(ask(&site, 1, UMAD_METHOD_SET, &question), 0);
	ck_assert_int_eq(ask(&site, 3, UMAD_METHOD_SET, &question), 0);
	sim_vport_remove(site.bed->sim, site.machines[2]);
	ck_assert(hears(&site, 1) && site.heard.mad_hdr.method == UMAD_METHOD_REPORT);
	ck_assert(!hears(&site, 3) && !hears(&site, 4));
	finish(&site);
}
END_TEST

SUITE("sa and virtual ports", a_path_has_their_lids_and_asks_for_a_grh,
      a_gid_counts_only_behind_its_own_lid,
      only_one_with_its_own_lid_has_records_and_only_for_its_tenant,
      a_branch_stays_until_the_last_machine_behind_it_has_left,
      limits_and_services_are_each_machines_own, only_its_tenant_hears_that_one_has_gone)
