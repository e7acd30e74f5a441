#include "hw/umad/umad.h"

#include <errno.h>
#include <fcntl.h>
#include <infiniband/umad_types.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "hw/umad/reader.h"
#include "ib/base/time.h"

enum {
	AGENTS_MAX = 2 * UMAD_CA_MAX_AGENTS,
	RETRIES_MAX = 1000,
};

/* SMPs have a lane of their own only where they have a device of their own. */
enum lane { LANE_FABRIC, LANE_QUERIES, LANE_SMPS, LANE_COUNT };

/* Where a port's two queue pairs are. On most adapters, both are the port itself. */
struct pair {
	struct hw_port_info smi, gsi;
};

struct agent {
	uint8_t mgmt_class, version;
	int fd;
	uint32_t id;
};

struct umad_hw_port {
	struct hw_port base;
	struct pair pair;
	struct hw_sink sink;
	int fds[LANE_COUNT], issm;
	struct reader *readers[LANE_COUNT];
	struct agent agents[AGENTS_MAX];
	atomic_uint agent_count;
};

static struct umad_hw_port *own(struct hw_port *port)
{
	return (struct umad_hw_port *)port;
}

static int open_attribute(const struct hw_port_info *port, const char *group, unsigned index)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), SYS_INFINIBAND "/%s/" SYS_CA_PORTS_DIR "/%u/%s/%u",
		 port->device, port->number, group, index);
	return open(path, O_RDONLY | O_CLOEXEC);
}

/*
 * The port itself is not asked, since an M_Key may guard even its NodeInfo. Omni-Path's drivers
 * name their devices hfi, and one that was renamed still shows its service channels.
 */
static enum dialect dialect_of(const struct hw_port_info *port)
{
	if (strncmp(port->device, "hfi", strlen("hfi")) == 0)
		return DIALECT_OMNIPATH;
	int fd = open_attribute(port, "sc2vl", 0);

	if (fd < 0)
		return DIALECT_INFINIBAND;
	close(fd);
	return DIALECT_OMNIPATH;
}

static struct hw_port_info describe(const char *device, const umad_port_t *port)
{
	struct hw_port_info info = {
		.number = port->portnum,
		.guid = be64toh(port->port_guid),
		.capabilities = hw_flags_from_native(hw_capability_flags, be32toh(port->capmask)),
		/* A port that nobody manages is never Active, and a switch's port 0 has no cable.
		 */
		.link_up = port->phys_state == PHYSICAL_LINK_UP || !port->portnum,
	};

	snprintf(info.device, sizeof(info.device), "%s", device);
	if (strcmp(port->link_layer, "InfiniBand") != 0 && strcmp(port->link_layer, "IB") != 0)
		info.capabilities |= HW_CAP_ETHERNET;
	return info;
}

static int compare_ports(const void *left, const void *right)
{
	const struct hw_port_info *a = left, *b = right;
	int order = strverscmp(a->device, b->device);

	return order ? order : (int)a->number - (int)b->number;
}

static int list_as_shown(struct hw_port_info *ports, size_t room, struct error *err)
{
	struct umad_device_node *devices = umad_get_ca_device_list();
	size_t count = 0;

	for (const struct umad_device_node *device = devices; device; device = device->next) {
		umad_ca_t ca;

		if (umad_get_ca(device->ca_name, &ca) < 0)
			continue;
		for (int i = 0; i <= ca.numports && count < room; i++)
			if (ca.ports[i])
				ports[count++] = describe(device->ca_name, ca.ports[i]);
		umad_release_ca(&ca);
	}
	umad_free_ca_device_list(devices);
	if (!count)
		return error_set(err, -ENODEV,
				 "no InfiniBand or Omni-Path device was found in " SYS_INFINIBAND
				 ". Check that an adapter is fitted and that its driver (such as "
				 "mlx5_ib or hfi1) is loaded");
	qsort(ports, count, sizeof(*ports), compare_ports);
	return count;
}

/* The first port of the other device of a pair, or NULL. */
static const struct hw_port_info *partner_of(const struct hw_port_info *port,
					     const struct hw_port_info *all, int count)
{
	for (const struct hw_port_info *other = all; port->guid && other < all + count; other++)
		if (other->guid == port->guid && strcmp(other->device, port->device) != 0 &&
		    !((other->capabilities | port->capabilities) & HW_CAP_ETHERNET) &&
		    (other->capabilities ^ port->capabilities) & HW_CAP_SM_DISABLED)
			return other;
	return NULL;
}

/* A GSI port that has a partner shows what the two can do together. */
static int list_ports(struct hw_backend *backend __attribute__((unused)),
		      struct hw_port_info *ports, size_t room, struct error *err)
{
	int count = list_as_shown(ports, room, err);

	for (int i = 0; i < count; i++) {
		const struct hw_port_info *partner = partner_of(&ports[i], ports, count);

		if (partner && ports[i].capabilities & HW_CAP_SM_DISABLED)
			ports[i].capabilities = partner->capabilities;
	}
	return count;
}

static int find_pair(const struct hw_port_info *which, struct pair *pair, struct error *err)
{
	struct hw_port_info *all = calloc(HW_PORTS_MAX, sizeof(*all));
	int count = all ? list_as_shown(all, HW_PORTS_MAX, err) :
			  error_set(err, -ENOMEM, "out of memory");

	*pair = (struct pair){ *which, *which };
	for (int i = 0; i < count; i++) {
		const struct hw_port_info *partner =
			compare_ports(&all[i], which) ? NULL : partner_of(&all[i], all, count);

		if (partner)
			*(partner->capabilities & HW_CAP_SM_DISABLED ? &pair->gsi : &pair->smi) =
				*partner;
	}
	free(all);
	return count < 0 ? count : 0;
}

/* A device may be renamed while it is open. Its character device tells the present name. */
static struct hw_port_info present_gsi(const struct umad_hw_port *port)
{
	struct hw_port_info gsi = port->pair.gsi;
	struct stat file;
	char path[PATH_MAX];

	if (fstat(port->fds[LANE_FABRIC], &file) || !S_ISCHR(file.st_mode))
		return gsi;
	snprintf(path, sizeof(path), "/sys/dev/char/%u:%u/" SYS_IB_MAD_DEV, major(file.st_rdev),
		 minor(file.st_rdev));
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return gsi;
	ssize_t size = read(fd, gsi.device, sizeof(gsi.device));

	if (size > 0)
		gsi.device[size - 1] = '\0';
	close(fd);
	return gsi;
}

static int read_pkeys(struct hw_port *port, uint16_t *pkeys, size_t room)
{
	struct hw_port_info gsi = present_gsi(own(port));
	umad_port_t now;
	size_t count;

	if (umad_get_port(gsi.device, gsi.number, &now) < 0)
		return -ENODEV;
	count = now.pkeys_size < room ? now.pkeys_size : room;
	memcpy(pkeys, now.pkeys, count * sizeof(*pkeys));
	umad_release_port(&now);
	return count;
}

static int read_pkey(struct hw_port *port, unsigned index)
{
	char text[16] = "";
	struct hw_port_info gsi = present_gsi(own(port));
	int fd = open_attribute(&gsi, "pkeys", index);

	if (fd < 0)
		return -errno;
	ssize_t size = read(fd, text, sizeof(text) - 1);

	close(fd);
	return size > 0 ? (uint16_t)strtoul(text, NULL, 16) : -EIO;
}

static int cannot_open(const struct hw_port_info *info, const char *kind, int cause,
		       struct error *err)
{
	if (cause == EACCES || cause == EPERM)
		return error_set(
			err, -EACCES,
			"no permission to open the %s device of %s port %u. Run as root, or "
			"give this user read and write access to /dev/infiniband/%s*",
			kind, info->device, info->number, kind);
	if (cause == ENOENT || cause == ENODEV || cause == ENXIO)
		return error_set(
			err, -ENODEV,
			"%s port %u has no %s device in /dev/infiniband. Check that udev has "
			"made it; in a container, pass it in",
			info->device, info->number, kind);
	return error_set(err, -EIO, "cannot open the %s device of %s port %u: %s", kind,
			 info->device, info->number, strerror(cause));
}

static int check_driver(struct hw_backend *backend __attribute__((unused)), struct error *err)
{
	int fd = open(IB_UMAD_ABI_DIR "/" IB_UMAD_ABI_FILE, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return error_set(err, -ENODEV,
				 "the kernel module ib_umad is not loaded. Load it with `modprobe "
				 "ib_umad`");
	close(fd);
	return 0;
}

static int open_descriptor(const struct hw_port_info *info, struct error *err)
{
	int code = check_driver(NULL, err);

	if (code)
		return code;
	/* Only a failure of open() itself leaves its cause in errno. */
	int fd = umad_open_port(info->device, info->number);

	if (fd < 0)
		return cannot_open(info, "umad", fd == -EIO ? errno : ENOENT, err);
	if (umad_size() != sizeof(struct ib_user_mad)) {
		umad_close_port(fd);
		return error_set(err, -EPROTONOSUPPORT,
				 "%s: this kernel cannot choose a MAD's P_Key. Use a newer one",
				 info->device);
	}
	return fd;
}

static int open_lane(struct umad_hw_port *port, enum lane lane, struct error *err)
{
	int code = open_descriptor(lane == LANE_SMPS ? &port->pair.smi : &port->pair.gsi, err);

	if (code < 0)
		return code;
	port->fds[lane] = code;
	port->readers[lane] = reader_start(port->fds[lane], &port->sink);
	if (port->readers[lane])
		return 0;
	umad_close_port(port->fds[lane]);
	return error_set(err, -ENOMEM, "cannot start a thread to read %s", port->base.info.device);
}

static int open_port(struct hw_backend *backend, const struct hw_port_info *which,
		     const struct hw_sink *sink, struct hw_port **opened, struct error *err)
{
	struct umad_hw_port *port = calloc(1, sizeof(*port));
	int code;

	if (!port)
		return error_set(err, -ENOMEM, "out of memory");
	port->base = (struct hw_port){ backend, *which };
	port->base.info.dialect = dialect_of(which);
	port->sink = *sink;
	port->issm = -1;
	code = find_pair(which, &port->pair, err) ?: open_lane(port, LANE_FABRIC, err);
	if (code)
		free(port);
	else
		*opened = &port->base;
	return code;
}

static void close_port(struct hw_port *base)
{
	struct umad_hw_port *port = own(base);

	if (port->issm >= 0)
		close(port->issm);
	for (int lane = 0; lane < LANE_COUNT; lane++)
		reader_stop(port->readers[lane]);
	for (int lane = 0; lane < LANE_COUNT; lane++)
		reader_free(port->readers[lane]);
	for (int lane = 0; lane < LANE_COUNT; lane++)
		if (port->readers[lane])
			umad_close_port(port->fds[lane]);
	free(port);
}

static int another_manager(const struct hw_port_info *info, struct error *err)
{
	return error_set(err, -EBUSY,
			 "another subnet manager is running on %s port %u. Stop it (look for "
			 "opensm, opafm or maism), or choose another port",
			 info->device, info->number);
}

static enum lane lane_for(const struct umad_hw_port *port, const struct hw_class *class)
{
	if (is_smp_class(class->mgmt_class) && compare_ports(&port->pair.smi, &port->pair.gsi))
		return LANE_SMPS;
	return class->rmpp && class->access ? LANE_QUERIES : LANE_FABRIC;
}

static int register_class(struct hw_port *base, const struct hw_class *class, struct error *err)
{
	struct umad_hw_port *port = own(base);
	struct umad_reg_attr attr = {
		.mgmt_class = class->mgmt_class,
		.mgmt_class_version = class->version,
		.method_mask = { hw_flags_to_native(hw_method_flags, class->access) },
		.oui = class->oui,
		.rmpp_version = class->rmpp ? UMAD_RMPP_VERSION : 0,
	};
	enum lane lane = lane_for(port, class);
	struct agent agent = { .mgmt_class = class->mgmt_class, .version = class->version };
	int code = port->readers[lane] ? 0 : open_lane(port, lane, err);

	if (code)
		return code;
	agent.fd = port->fds[lane];
	code = port->agent_count < AGENTS_MAX ? umad_register2(agent.fd, &attr, &agent.id) : ENOMEM;
	if (code == EINVAL && class->access)
		return another_manager(&base->info, err);
	if (code == EPROTONOSUPPORT)
		return error_set(
			err, -code,
			"%s port %u has no QP 0, as on most virtual functions, so it cannot "
			"manage a subnet. Use the physical function or another port",
			base->info.device, base->info.number);
	if (code)
		return error_set(err, descriptor_is_dead(agent.fd) ? -ENODEV : -code,
				 "%s port %u refuses management class 0x%02x: %s",
				 base->info.device, base->info.number, class->mgmt_class,
				 strerror(code));
	port->agents[port->agent_count] = agent;
	port->agent_count++;
	return 0;
}

static int hold_sm(struct hw_port *base, struct error *err)
{
	const struct hw_port_info *smi = &own(base)->pair.smi;
	char path[PATH_MAX];

	if (umad_get_issm_path(smi->device, smi->number, path, sizeof(path)) < 0)
		return cannot_open(smi, "issm", ENOENT, err);
	own(base)->issm = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	if (own(base)->issm >= 0)
		return 0;
	if (errno == EAGAIN)
		return another_manager(&base->info, err);
	return cannot_open(smi, "issm", errno, err);
}

/* To open the device would announce a manager to the fabric. */
static int check_sm_access(struct hw_backend *backend __attribute__((unused)),
			   const struct hw_port_info *which, struct error *err)
{
	struct pair pair;
	char path[PATH_MAX];
	int code = find_pair(which, &pair, err);

	if (code)
		return code;
	if (umad_get_issm_path(pair.smi.device, pair.smi.number, path, sizeof(path)) < 0)
		return cannot_open(&pair.smi, "issm", ENOENT, err);
	return access(path, R_OK | W_OK) ? cannot_open(&pair.smi, "issm", errno, err) : 0;
}

static const struct agent *agent_for(const struct umad_hw_port *port, const uint8_t *mad)
{
	const struct agent *end = port->agents + port->agent_count;

	for (const struct agent *agent = port->agents; agent < end; agent++)
		if (agent->mgmt_class == mad[offsetof(struct umad_hdr, mgmt_class)] &&
		    agent->version == mad[offsetof(struct umad_hdr, class_version)])
			return agent;
	return NULL;
}

static int timeout_ms(uint64_t timeout)
{
	/* Rounded up, since 0 would mean that no answer is wanted. */
	return timeout >= MILLISECONDS(INT_MAX) ? INT_MAX : (int)((timeout + 999) / 1000);
}

static int post_one(struct umad_hw_port *port, const struct hw_mad *mad)
{
	size_t packet_max = port->base.info.dialect == DIALECT_OMNIPATH ?
				    UMAD_PACKET_MAX :
				    sizeof(struct umad_packet);
	const struct agent *agent;
	struct umad_buffer buffer;
	struct ib_user_mad *umad = (void *)&buffer;
	int code = 0;

	if (mad->length < sizeof(struct umad_hdr) || mad->address.lid > LID_PERMISSIVE ||
	    mad->length > (hw_is_rmpp(mad->data, mad->length) ? HW_MESSAGE_MAX : packet_max))
		return -EINVAL;
	agent = agent_for(port, mad->data);
	if (!agent)
		return -EINVAL;
	if (mad->length > UMAD_PACKET_MAX)
		umad = malloc(sizeof(*umad) + mad->length);
	if (!umad)
		return -ENOMEM;
	umad->status = umad->length = 0;
	address_to_umad(&umad->addr, &mad->address);
	memcpy(umad->data, mad->data, mad->length);
	if (umad_send(agent->fd, agent->id, umad, mad->length, timeout_ms(mad->timeout),
		      mad->retries < RETRIES_MAX ? mad->retries : RETRIES_MAX)) {
		code = -errno;
		if (descriptor_is_dead(agent->fd))
			code = -ENODEV;
	}
	if (umad != (void *)&buffer)
		free(umad);
	return code;
}

static int post(struct hw_port *port, const struct hw_mad *mads, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		int code = post_one(own(port), &mads[i]);

		if (code)
			return i ? (int)i : code;
	}
	return count;
}

struct hw_backend *hw_umad_backend(void)
{
	static const struct hw_ops ops = {
		.list = list_ports,
		.now = hw_real_time,
		.open = open_port,
		.close = close_port,
		.register_class = register_class,
		.hold_sm = hold_sm,
		.post = post,
		.read_pkeys = read_pkeys,
		.read_pkey = read_pkey,
		.check_driver = check_driver,
		.check_sm_access = check_sm_access,
	};
	static const struct hw_backend backend = { &ops };

	return (struct hw_backend *)&backend;
}
