/* The umad back end over a mock of libibumad: the functions below take the library's place. */
#undef _FORTIFY_SOURCE

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <infiniband/umad_types.h>
#include <mai.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

#include "hw/umad/umad.h"
#include "ib/base/time.h"
#include "tests/support/suite.h"

enum { DEVICES_MAX = 4, OPENS_MAX = 16, AGENTS_MAX = 16, HEADER = sizeof(struct ib_user_mad) };

struct mock_device {
	const char *name, *link_layer;
	unsigned physical_state;
	uint32_t capabilities;
	int register_errno;
	uint64_t guid; /* 0 for one of its own */
	int planes;
};

/* A descriptor is one end of a socket pair, and the test plays the kernel at the other. */
static struct {
	struct mock_device devices[DEVICES_MAX];
	uint16_t pkeys[3];
	bool no_module;
	int open_errno, issm_errno, send_errno;
	int fds[OPENS_MAX][2];
	char places[OPENS_MAX][32], issm_place[32];
	const struct mock_device *opened;
	unsigned opens, closes, sends, agent_count;
	struct umad_reg_attr agents[AGENTS_MAX];
	int agent_fds[AGENTS_MAX];
} mock = { .devices = { { .name = "mlx5_0", "InfiniBand", 5 } }, .pkeys = { 0xffff } };

static const struct mock_device *device_named(const char *name)
{
	for (const struct mock_device *device = mock.devices; device->name; device++)
		if (!strcmp(device->name, name))
			return device;
	return NULL;
}

struct umad_device_node *umad_get_ca_device_list(void)
{
	struct umad_device_node *nodes = g_new0(struct umad_device_node, DEVICES_MAX);

	for (int i = 0; mock.devices[i].name; i++)
		nodes[i] =
			(struct umad_device_node){ mock.devices[i + 1].name ? &nodes[i + 1] : NULL,
						   mock.devices[i].name };
	if (!nodes->ca_name)
		g_clear_pointer(&nodes, g_free);
	return nodes;
}

void umad_free_ca_device_list(struct umad_device_node *head)
{
	g_free(head);
}

int umad_get_port(const char *ca_name, int portnum, umad_port_t *port)
{
	const struct mock_device *device = device_named(ca_name);

	if (!device)
		return -ENODEV;
	*port = (umad_port_t){ .portnum = portnum,
			       .phys_state = device->physical_state,
			       .capmask = htobe32(device->capabilities),
			       .port_guid = htobe64(
				       device->guid ?: 0x100 + (size_t)(device - mock.devices)),
			       .pkeys_size = G_N_ELEMENTS(mock.pkeys),
			       .pkeys = mock.pkeys };
	g_strlcpy(port->link_layer, device->link_layer, sizeof(port->link_layer));
	return 0;
}

int umad_release_port(umad_port_t *port G_GNUC_UNUSED)
{
	return 0;
}

int umad_get_ca(const char *ca_name, umad_ca_t *ca)
{
	*ca = (umad_ca_t){ .numports = device_named(ca_name)->planes ?: 1 };
	for (int number = 1; number <= ca->numports; number++)
		umad_get_port(ca_name, number, ca->ports[number] = g_new(umad_port_t, 1));
	return 0;
}

int umad_release_ca(umad_ca_t *ca)
{
	for (int number = 1; number <= ca->numports; number++)
		g_free(ca->ports[number]);
	return 0;
}

int umad_open_port(const char *ca_name, int portnum)
{
	errno = mock.open_errno;
	if (errno)
		return -EIO;
	mock.opened = device_named(ca_name);
	ck_assert(mock.opens < OPENS_MAX &&
		  !socketpair(AF_UNIX, SOCK_SEQPACKET, 0, mock.fds[mock.opens]));
	g_snprintf(mock.places[mock.opens], sizeof(*mock.places), "%s/%d", ca_name, portnum);
	return mock.fds[mock.opens++][0];
}

int umad_close_port(int portid)
{
	mock.closes++;
	return close(portid);
}

size_t umad_size(void)
{
	return HEADER;
}

void *umad_get_mad(void *umad)
{
	return (uint8_t *)umad + HEADER;
}

int umad_register2(int port_fd, struct umad_reg_attr *attr, uint32_t *agent_id)
{
	if (mock.opened->register_errno)
		return mock.opened->register_errno;
	*agent_id = mock.agent_count++;
	mock.agents[*agent_id] = *attr;
	mock.agent_fds[*agent_id] = port_fd;
	return 0;
}

int umad_get_issm_path(const char *ca_name, int portnum, char path[], int max)
{
	g_snprintf(mock.issm_place, sizeof(mock.issm_place), "%s/%d", ca_name, portnum);
	g_strlcpy(path, "mock issm", max);
	return 0;
}

static int open_in_sysfs(const char *file)
{
	g_autofree char *key = g_strdup_printf("0x%04x\n", mock.pkeys[2]);
	int ends[2];

	errno = ENOENT;
	if (strcmp(file, "/opap59s0/ports/1/sc2vl/0") != 0 &&
	    strcmp(file, "/mlx5_0/ports/1/pkeys/2") != 0)
		return -1;
	ck_assert(!pipe(ends) && write(ends[1], key, strlen(key)) > 0);
	close(ends[1]);
	return ends[0];
}

int open(const char *file, int oflag, ...)
{
	if (g_str_has_prefix(file, SYS_INFINIBAND "/"))
		return open_in_sysfs(file + strlen(SYS_INFINIBAND));
	if (!strcmp(file, "mock issm"))
		errno = mock.issm_errno;
	else if (g_str_has_prefix(file, IB_UMAD_ABI_DIR))
		errno = mock.no_module ? ENOENT : 0;
	else
		return openat(AT_FDCWD, file, oflag, 0644);
	return errno ? -1 : openat(AT_FDCWD, "/dev/null", O_RDONLY);
}

int umad_send(int portid, int agentid, void *umad, int length, int timeout_ms, int retries)
{
	struct ib_user_mad *header = umad;

	header->agent_id = agentid;
	header->timeout_ms = timeout_ms;
	header->retries = retries;
	header->length = HEADER + length;
	mock.sends++;
	errno = mock.send_errno;
	return errno || send(portid, umad, header->length, MSG_NOSIGNAL) < 0 ? -EIO : 0;
}

int umad_recv(int portid, void *umad, int *length, int timeout_ms)
{
	int room = *length;
	ssize_t size;

	if (!poll(&(struct pollfd){ .fd = portid, .events = POLLIN }, 1, timeout_ms))
		return timeout_ms ? -ETIMEDOUT : -EAGAIN;
	size = recv(portid, umad, HEADER + room, MSG_PEEK | MSG_TRUNC);
	if (size < HEADER)
		return -EIO;
	*length = size - HEADER;
	if (*length > room)
		return -ENOSPC;
	recv(portid, NULL, 0, 0);
	return ((struct ib_user_mad *)umad)->agent_id;
}

static MaiPortInfo_t become_manager(void)
{
	MaiPortInfo_t info;
	char why[512];

	mai_init();
	ck_assert_msg(!mai_attach(&(MaiPortSpec_t){ .manager = true }, &info, why, sizeof(why)),
		      "%s", why);
	return info;
}

static void assert_refused(Status_t status, const char *words)
{
	MaiPortInfo_t info;
	char why[512];

	mai_init();
	ck_assert_int_eq(mai_attach(&(MaiPortSpec_t){ .manager = true }, &info, why, sizeof(why)),
			 status);
	ck_assert_contains(why, words);
	ck_assert_uint_eq(mock.opens, mock.closes);
	mock.agent_count = 0;
}

static IBhandle_t listen_to_all(void)
{
	const Filter_t all = { .active = MAI_ACT_QP, .qp = MAI_FILTER_ANY };
	IBhandle_t fd;

	ck_assert(!mai_open(MAI_GSI_QP, 0, 1, &fd) && !mai_filter_create(fd, &all, 0));
	return fd;
}

START_TEST(ethernet_and_cableless_ports_are_passed_over)
{
	mock.devices[0] = (struct mock_device){ .name = "mlx5_10", "InfiniBand", 5 };
	mock.devices[1] = (struct mock_device){ .name = "mlx5_0", "Ethernet", 5 };
	mock.devices[2] = (struct mock_device){ .name = "mlx5_9", "IB", 5 };
	ck_assert(!strcmp(become_manager().device, "mlx5_9"));
	mai_shut_down();
	mock.devices[2].physical_state = PHYSICAL_POLLING;
	ck_assert(!strcmp(become_manager().device, "mlx5_10"));
	mai_shut_down();
}
END_TEST

START_TEST(each_obstacle_is_named_with_its_remedy)
{
	mock.issm_errno = EAGAIN;
	assert_refused(VSTATUS_BUSY, "another subnet manager is running on mlx5_0 port 1. Stop it");
	mock.issm_errno = EACCES;
	assert_refused(VSTATUS_DENIED, "/dev/infiniband/issm*");
	mock.devices[0].register_errno = EINVAL;
	assert_refused(VSTATUS_BUSY, "another subnet manager");
	mock.devices[0].register_errno = EPROTONOSUPPORT;
	assert_refused(VSTATUS_NOSUPPORT, "has no QP 0");
	mock.devices[0].register_errno = ENOMEM;
	assert_refused(VSTATUS_NORESOURCE, "refuses management class 0x81");
	mock.open_errno = EACCES;
	assert_refused(VSTATUS_DENIED, "Run as root, or give this user read and write access");
	mock.open_errno = ENOENT;
	assert_refused(VSTATUS_NODEV, "in a container");
	mock.open_errno = EMFILE;
	assert_refused(VSTATUS_NORESOURCE, "Too many open files");
	mock.no_module = true;
	assert_refused(VSTATUS_NODEV, "modprobe ib_umad");
	mock.devices[0].capabilities = 0x400;
	assert_refused(VSTATUS_NOSUPPORT, "IsSMdisabled");
	mock.devices[0].name = NULL;
	assert_refused(VSTATUS_NODEV, "no InfiniBand or Omni-Path device");
}
END_TEST

static void assert_split(const char *smi, const char *gsi)
{
	ck_assert_uint_eq(mock.agent_count, 4);
	for (unsigned agent = 0; agent < mock.agent_count; agent++) {
		unsigned at = mock.opens - 1;

		while (mock.fds[at][0] != mock.agent_fds[agent])
			at--;
		ck_assert_str_eq(mock.places[at],
				 is_smp_class(mock.agents[agent].mgmt_class) ? smi : gsi);
	}
	ck_assert_str_eq(mock.issm_place, smi);
	mai_shut_down();
	ck_assert_uint_eq(mock.opens, mock.closes);
	mock.agent_count = 0;
}

START_TEST(a_pair_of_devices_is_one_port)
{
	const MaiPortSpec_t plane = { .device = "smi1", .port = 3, .manager = true };
	struct hw_backend *backend = hw_umad_backend();
	MaiPortInfo_t info;
	struct error err;

	/* An Ethernet port may have the same GUID, and is no partner. */
	mock.devices[0] = (struct mock_device){ "mlx5_0", "Ethernet", 5, .guid = 0x77 };
	mock.devices[1] = (struct mock_device){ "mlx5_1", "InfiniBand", 5, 0x400, .guid = 0x77 };
	assert_refused(VSTATUS_NOSUPPORT, "`rdma dev add smi0 type SMI parent mlx5_1`");
	mock.devices[2] =
		(struct mock_device){ "smi1", "InfiniBand", 5, .guid = 0x77, .planes = 4 };
	ck_assert(!strcmp(become_manager().device, "mlx5_1"));
	assert_split("smi1/1", "mlx5_1/1");
	mai_init();
	ck_assert(!mai_attach(&plane, &info, NULL, 0));
	assert_split("smi1/3", "mlx5_1/1");
	ck_assert(backend->ops->check_sm_access(
		backend, &(struct hw_port_info){ .device = "mlx5_1", .number = 1 }, &err));
	ck_assert_contains(err.text, "smi1 port 1 has no issm device");
}
END_TEST

START_TEST(the_dialect_is_known_without_asking_the_port)
{
	mock.pkeys[1] = 0x7fff;
	ck_assert_int_eq(become_manager().dialect, MAI_DIALECT_INFINIBAND);
	mai_shut_down();
	mock.devices[0].name = "hfi1_0";
	ck_assert_int_eq(become_manager().dialect, MAI_DIALECT_OMNIPATH);
	mai_shut_down();
	mock.agent_count = 0;
	mock.devices[0].name = "opap59s0";
	ck_assert_int_eq(become_manager().dialect, MAI_DIALECT_OMNIPATH);
	ck_assert_uint_eq(mock.agents[mock.agent_count - 1].oui, 0x00066a);
	ck_assert_uint_eq(mock.sends, 0);
	mai_shut_down();
}
END_TEST

START_TEST(one_pkey_is_read_by_itself)
{
	const struct hw_ops *ops = hw_umad_backend()->ops;
	struct hw_port *port;

	ck_assert(!ops->open(hw_umad_backend(), &(struct hw_port_info){ "mlx5_0", .number = 1 },
			     &(struct hw_sink){ 0 }, &port, NULL));
	mock.pkeys[2] = 0x8010;
	ck_assert_int_eq(ops->read_pkey(port, 2), 0x8010);
	ck_assert_int_eq(ops->read_pkey(port, 9), -ENOENT);
	ops->close(port);
}
END_TEST

START_TEST(the_sa_has_a_descriptor_of_its_own)
{
	become_manager();
	for (unsigned i = 0; i < mock.agent_count; i++) {
		bool sa = mock.agents[i].mgmt_class == UMAD_CLASS_SUBN_ADM;

		ck_assert(mock.agent_fds[i] == mock.fds[sa][0] &&
			  mock.agents[i].rmpp_version == sa);
	}
	ck_assert_uint_eq(mock.agents[0].method_mask[0], 1 << 1 | 1 << 2 | 1 << 5);
	mai_shut_down();
	ck_assert(mock.opens == 2 && mock.closes == 2);
}
END_TEST

/* A long message between short ones, in and back out. */
START_TEST(mads_of_any_length_pass_in_order_with_their_address)
{
	enum { LONG = 9000, COUNT = 41 };
	const ib_mad_addr_t from = { .qpn = htobe32(77),
				     .qkey = htobe32(5),
				     .lid = htobe16(9),
				     .sl = 2,
				     .grh_present = 1,
				     .hop_limit = 3,
				     .gid[15] = 4,
				     .flow_label = htobe32(0x12345),
				     .pkey_index = 2 };
	g_autofree struct ib_user_mad *in = g_malloc0(HEADER + LONG),
				      *out = g_malloc0(HEADER + LONG);
	struct umad_rmpp_packet *packet = umad_get_mad(in);
	IBhandle_t fd;
	Mai_t mad;

	mock.pkeys[2] = 0x8002;
	become_manager();
	fd = listen_to_all();
	in->addr = from;
	packet->mad_hdr = (struct umad_hdr){ 1, UMAD_CLASS_SUBN_ADM, 2, .method = UMAD_METHOD_GET };
	packet->rmpp_hdr.rmpp_rtime_flags = UMAD_RMPP_FLAG_ACTIVE;
	in->data[LONG - 1] = 42;
	for (int i = 0; i < COUNT; i++) {
		packet->mad_hdr.tid = htobe64(i);
		ck_assert(send(mock.fds[1][1], in, HEADER + (i == COUNT / 2 ? LONG : 256), 0) > 0);
	}
	for (int i = 0; i < COUNT; i++) {
		ck_assert(!mai_recv(fd, &mad, SECONDS(30)) && mad.base.tid == (uint64_t)i);
		if (i == COUNT / 2)
			ck_assert(mad.addrInfo.pkey == 0x8002 && !mai_send_timeout(fd, &mad, 1));
	}
	ck_assert_int_eq(recv(mock.fds[1][1], out, HEADER + LONG, 0), HEADER + LONG);
	ck_assert(out->timeout_ms == 1 && out->data[LONG - 1] == 42);
	out->addr.qpn = from.qpn; /* it went as a request, to QP 1 */
	ck_assert_mem_eq(&out->addr, &from, sizeof(from));

	mock.send_errno = EINVAL;
	ck_assert_int_eq(mai_send(fd, &mad), VSTATUS_ILLPARM);
	mock.send_errno = 0;
	mad.addrInfo.dlid = 0x10000;
	ck_assert_int_eq(mai_send(fd, &mad), VSTATUS_ILLPARM);
	mai_shut_down();
}
END_TEST

START_TEST(a_removed_device_is_noticed_and_found_under_a_new_name)
{
	MaiPortInfo_t info = become_manager();
	IBhandle_t fd = listen_to_all();

	mock.devices[0].name = NULL;
	close(mock.fds[0][1]);
	ck_assert(!mai_wait(&fd, 1, SECONDS(30), NULL) && !mai_port_info(fd, &info) &&
		  !info.present);
	ck_assert_int_eq(mai_reattach(fd, NULL, 0), VSTATUS_NODEV);
	ck_assert_uint_eq(mock.closes, 2);
	mock.devices[0].name = "mlx5_4";
	ck_assert(!mai_reattach(fd, NULL, 0) && !mai_port_info(fd, &info) && info.present);
	ck_assert_str_eq(info.device, "mlx5_4");
	mai_shut_down();
}
END_TEST

START_TEST(umad_is_the_default_and_a_client_claims_nothing)
{
	mai_init();
	listen_to_all();
	ck_assert(mock.opens == 1 && mock.agent_count);
	for (unsigned i = 0; i < mock.agent_count; i++)
		ck_assert_uint_eq(mock.agents[i].method_mask[0], 0);
	mai_shut_down();
}
END_TEST

START_TEST(flags_come_back_as_they_went)
{
	for (unsigned access = 0; access < 2 * HW_ACCESS_DELETE; access++)
		ck_assert_uint_eq(hw_flags_from_native(hw_method_flags,
						       hw_flags_to_native(hw_method_flags, access)),
				  access);
	ck_assert_uint_eq(hw_flags_from_native(hw_capability_flags, 0x4003), HW_CAP_IS_SM);
}
END_TEST

SUITE("umad", ethernet_and_cableless_ports_are_passed_over, each_obstacle_is_named_with_its_remedy,
      a_pair_of_devices_is_one_port, the_dialect_is_known_without_asking_the_port,
      one_pkey_is_read_by_itself, the_sa_has_a_descriptor_of_its_own,
      mads_of_any_length_pass_in_order_with_their_address,
      a_removed_device_is_noticed_and_found_under_a_new_name,
      umad_is_the_default_and_a_client_claims_nothing, flags_come_back_as_they_went)
