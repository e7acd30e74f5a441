#include "hw/sim/backend.h"
#include "ib/attr_opa.h"
#include "ib/topology/topology.h"
#include "tests/mai/fixture.h"

struct attempt {
	Status_t status;
	MaiPortInfo_t info;
	char why[512];
};

static struct attempt attach(struct puppet *puppet, MaiPortSpec_t spec)
{
	struct attempt attempt = { 0 };

	spec.backend = &puppet->backend;
	mai_init();
	attempt.status = mai_attach(&spec, &attempt.info, attempt.why, sizeof(attempt.why));
	return attempt;
}

static void assert_refused(struct puppet *puppet, MaiPortSpec_t spec, Status_t status,
			   const char *words)
{
	struct attempt attempt = attach(puppet, spec);

	ck_assert_int_eq(attempt.status, status);
	ck_assert_contains(attempt.why, words);
	ck_assert_uint_eq(puppet->open_ports, 0);
}

static unsigned access_to(const struct puppet *puppet, uint8_t mgmt_class, uint8_t version)
{
	for (unsigned i = 0; i < puppet->classes->len; i++) {
		const struct hw_class *class = &g_array_index(puppet->classes, struct hw_class, i);

		if (class->mgmt_class == mgmt_class && class->version == version)
			return class->access;
	}
	ck_abort_msg("class %#x version %#x is not registered", mgmt_class, version);
}

START_TEST(the_first_usable_port_with_a_link_is_chosen)
{
	struct puppet *puppet = puppet_new();
	struct attempt attempt;

	puppet->ports[0].capabilities = HW_CAP_ETHERNET;
	puppet->ports[1].link_up = false;
	puppet_add_port(puppet, "function", 1)->capabilities = HW_CAP_SM_DISABLED;
	puppet_add_port(puppet, "no_qp0", 1);
	puppet->open_errors[3] = -EPROTONOSUPPORT;
	puppet_add_port(puppet, "good", 2);
	attempt = attach(puppet, (MaiPortSpec_t){ .manager = true });
	ck_assert(!attempt.status && attempt.info.present && !attempt.why[0]);
	ck_assert_str_eq(attempt.info.device, "good");
	ck_assert(attempt.info.number == 2 && attempt.info.guid == puppet->ports[4].guid);
	assert_ok(mai_detach(attempt.info.dev, attempt.info.port));
	ck_assert_int_eq(mai_detach(attempt.info.dev, attempt.info.port), VSTATUS_NODEV);

	attempt = attach(puppet, (MaiPortSpec_t){ .device = "dev0" });
	ck_assert(!attempt.status && attempt.info.number == 2);
	finish(puppet);
}
END_TEST

START_TEST(each_failure_is_named)
{
	const MaiPortSpec_t manager = { .manager = true };
	struct puppet *puppet = puppet_new();

	assert_refused(puppet, (MaiPortSpec_t){ .device = "typo" }, VSTATUS_NODEV,
		       "no device named typo. Choose one of: dev0 port 1, dev0 port 2");
	assert_refused(puppet, (MaiPortSpec_t){ .device = "dev0", .port = 3 }, VSTATUS_NODEV,
		       "no port 3 on dev0");
	assert_refused(puppet, (MaiPortSpec_t){ .port = 300 }, VSTATUS_ILLPARM, "no port 300");
	/* Port 2 is free, but may lead to another fabric. */
	puppet->open_errors[0] = -EACCES;
	assert_refused(puppet, manager, VSTATUS_DENIED, "dev0 is shut");
	puppet->open_errors[0] = 0;
	puppet->hold_error = -EBUSY;
	assert_refused(puppet, manager, VSTATUS_BUSY, "IsSM is refused");
	puppet->register_error = -EBUSY;
	assert_refused(puppet, manager, VSTATUS_BUSY, "class is refused");

	puppet->ports[0].capabilities = puppet->ports[1].capabilities = HW_CAP_ETHERNET;
	assert_refused(puppet, manager, VSTATUS_NODEV, "dev0 port 1 is an Ethernet port");
	puppet_add_port(puppet, "mlx5_0", 1)->capabilities = HW_CAP_SM_DISABLED;
	assert_refused(puppet, manager, VSTATUS_NOSUPPORT, "IsSMdisabled");
	assert_refused(puppet, manager, VSTATUS_NOSUPPORT,
		       "rdma dev add smi0 type SMI parent mlx5_0");
	puppet->port_count = 0;
	assert_refused(puppet, manager, VSTATUS_NODEV, "the puppet has no device");
	finish(puppet);
}
END_TEST

START_TEST(a_manager_claims_its_dialects_classes_and_a_client_none)
{
	const unsigned smps = HW_ACCESS_GET | HW_ACCESS_SET | HW_ACCESS_TRAP;
	struct puppet *puppet = puppet_new();

	assert_ok(attach(puppet, (MaiPortSpec_t){ 0 }).status);
	ck_assert(!access_to(puppet, 0x81, 1) && !access_to(puppet, SA, 2) && !puppet->holds_sm);
	mai_shut_down();

	assert_ok(attach(puppet, (MaiPortSpec_t){ .manager = true }).status);
	ck_assert(access_to(puppet, 0x81, 1) == smps && access_to(puppet, 0x01, 1) == smps);
	ck_assert_uint_eq(hw_flags_to_native(hw_method_flags, access_to(puppet, SA, 2)),
			  1 << 1 | 1 << 2 | 1 << 0x12 | 1 << 0x14 | 1 << 0x15);
	ck_assert(!access_to(puppet, PM, 1) && puppet->holds_sm);
	mai_shut_down();

	puppet->ports[0].dialect = DIALECT_OMNIPATH;
	assert_ok(attach(puppet, (MaiPortSpec_t){ .manager = true }).status);
	ck_assert(access_to(puppet, 0x81, 0x80) == smps && access_to(puppet, SA, 2));
	ck_assert(access_to(puppet, SA, 0x80) && access_to(puppet, 0x32, 0x80));
	mai_shut_down();

	puppet->register_error = -EPROTONOSUPPORT;
	assert_ok(attach(puppet, (MaiPortSpec_t){ 0 }).status);
	finish(puppet);
}
END_TEST

START_TEST(a_device_that_goes_is_found_again_by_its_guid)
{
	struct puppet *puppet = puppet_new();
	MaiPortInfo_t info = attach(puppet, (MaiPortSpec_t){ .manager = true }).info;
	IBhandle_t fd = open_listener(0, MAI_TYPE_ANY, SA);
	Mai_t mad = message(MAI_TYPE_EXTERNAL, header(SA, GET, 1));
	char why[256];

	assert_ok(mai_reattach(fd, NULL, 0));
	puppet->ports[0].guid = 0x999;
	puppet->sink.removed(puppet->sink.context);
	assert_ok(mai_wait(&fd, 1, 0, NULL));
	ck_assert_int_eq(mai_send(fd, &mad), VSTATUS_NODEV);
	ck_assert_int_eq(mai_reattach(fd, why, sizeof(why)), VSTATUS_NODEV);
	ck_assert_contains(why, "0x0000000000000101, last seen as dev0 port 1");
	ck_assert_uint_eq(puppet->open_ports, 0);
	mad.type = MAI_TYPE_INTERNAL;
	ck_assert(!mai_send(fd, &mad) && receive_all(fd) == 1);

	puppet_add_port(puppet, "dev7", 2)->guid = info.guid;
	assert_ok(mai_reattach(fd, why, sizeof(why)));
	assert_ok(mai_wait(&fd, 1, 0, NULL));
	assert_ok(mai_port_info(fd, &info));
	ck_assert(info.present && info.generation == 2 && info.number == 2 && info.port == 1);
	ck_assert(!strcmp(info.device, "dev7") && puppet->holds_sm);
	puppet_deliver(puppet, header(SA, GET, 1), 0);
	ck_assert_uint_eq(receive_all(fd), 1);
	finish(puppet);
}
END_TEST

START_TEST(a_late_device_is_waited_for)
{
	struct puppet *puppet = puppet_new();
	struct attempt attempt =
		attach(puppet, (MaiPortSpec_t){ .device = "late", .may_be_absent = true });
	IBhandle_t fd = open_channel();
	uint16_t index;

	ck_assert(!attempt.status && !attempt.info.present && !attempt.info.generation);
	ck_assert_contains(attempt.why, "no device named late");
	ck_assert_int_eq(mai_reattach(fd, NULL, 0), VSTATUS_NODEV);
	puppet_add_port(puppet, "late", 1)->dialect = DIALECT_OMNIPATH;
	puppet->open_errors[2] = -EACCES;
	ck_assert_int_eq(mai_reattach(fd, NULL, 0), VSTATUS_DENIED);
	ck_assert_int_eq(mai_pkey_index(fd, 0, &index), VSTATUS_NODEV);
	puppet->open_errors[2] = 0;
	assert_ok(mai_reattach(fd, NULL, 0));
	assert_ok(mai_port_info(fd, &attempt.info));
	ck_assert(attempt.info.present && attempt.info.dialect == MAI_DIALECT_OMNIPATH);
	finish(puppet);
}
END_TEST

START_TEST(back_ends_number_their_devices_in_turn)
{
	struct puppet *first = start(), *second = puppet_new();
	Mai_t mad = message(MAI_TYPE_EXTERNAL, header(PM, GET, 1));
	IBhandle_t fd = open_channel(), other;

	assert_ok(mai_add_backend(&first->backend));
	assert_ok(mai_add_backend(&second->backend));
	assert_ok(mai_open(MAI_GSI_QP, 1, 1, &other));
	mad.active |= MAI_ACT_DEV;
	mad.dev = 1;
	assert_ok(mai_send(fd, &mad));
	ck_assert(first->posted->len == 0 && second->posted->len == 1);
	assert_ok(mai_remove_backend(&second->backend));
	ck_assert_int_eq(mai_remove_backend(&second->backend), VSTATUS_NOT_FOUND);
	ck_assert_int_eq(mai_close(other), VSTATUS_INVALID_HANDL);
	puppet_free(second);
	ck_assert_int_eq(mai_open(MAI_GSI_QP, 1, 1, &other), VSTATUS_NODEV);
	finish(first);
}
END_TEST

START_TEST(only_omnipath_has_its_port_info)
{
	for (enum dialect dialect = 0; dialect < DIALECT_COUNT; dialect++) {
		uint8_t info[MAI_STL_PORTINFO_SIZE] = { 0 };
		struct hw_backend *backend;
		struct fabric *fabric;
		struct sim *sim;
		IBhandle_t fd;

		ck_assert(!topology_load("fattree2:4", dialect, &fabric, NULL));
		sim = sim_new(fabric, &(struct sim_options){ .dialect = dialect });
		backend = sim_backend_new(sim, 0);
		mai_init();
		assert_ok(mai_add_backend(backend));
		fd = open_channel();
		if (dialect == DIALECT_OMNIPATH) {
			assert_ok(mai_get_stl_portinfo(fd, info, 0));
			ck_assert_uint_eq(field_get(info, OPA_PORT_NEIGHBOR_GUID),
					  node_of(fabric, port_of(fabric, 0, 1)->peer)->guid);
		} else {
			ck_assert_int_eq(mai_get_stl_portinfo(fd, info, 1), VSTATUS_NOSUPPORT);
		}
		mai_shut_down();
		sim_backend_free(backend);
		sim_free(sim);
		shared_release(fabric);
	}
}
END_TEST

SUITE("mai ports", the_first_usable_port_with_a_link_is_chosen, each_failure_is_named,
      a_manager_claims_its_dialects_classes_and_a_client_none,
      a_device_that_goes_is_found_again_by_its_guid, a_late_device_is_waited_for,
      back_ends_number_their_devices_in_turn, only_omnipath_has_its_port_info)
