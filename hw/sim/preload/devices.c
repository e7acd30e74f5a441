/* The umad and issm devices. poll() and select() need no help: the descriptors are real sockets. */
#undef _FORTIFY_SOURCE

#include <errno.h>
#include <fcntl.h>
#include <infiniband/umad_types.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "hw/sim/preload/preload.h"

/* The kernel's header has the ioctls' arguments, but one name that libibumad's has too. */
#define ib_user_mad kernel_user_mad
#include <rdma/ib_user_mad.h>
#undef ib_user_mad

enum {
	DESCRIPTORS_MAX = 1 << 16,
	HEADER_SIZE = sizeof(struct ib_user_mad),
	MAD_MIN = offsetof(struct umad_rmpp_packet, data),
	ISSM_RETRY_US = 100000,
};

struct device {
	_Atomic uint64_t token; /* 0: this descriptor is no umad device */
	atomic_uint agents; /* a bit for each that is registered */
	bool waits;
	pthread_mutex_t reading;
};

/* By descriptor. Only the pages in use take memory. */
static struct device devices[DESCRIPTORS_MAX];

static struct device *device_of(int fd)
{
	return fd >= 0 && fd < DESCRIPTORS_MAX && devices[fd].token ? &devices[fd] : NULL;
}

/* From a negative errno to libc's way of failing. */
static ssize_t result(int64_t value)
{
	if (value >= 0)
		return value;
	errno = -value;
	return -1;
}

int64_t server_call(struct link_call call, int *connection)
{
	const char *path = getenv(LINK_ENV_SOCKET), *node = getenv(LINK_ENV_NODE);
	int fd = path && node ? link_connect(path) : -1;
	int64_t answer;

	if (fd < 0)
		return -ENODEV;
	call.node = strtoul(node, NULL, 10);
	answer = link_call(fd, call, NULL, 0, NULL);
	if (connection && answer >= 0)
		*connection = fd;
	else
		close(fd);
	return answer;
}

static int open_umad(unsigned index, int flags)
{
	int fd = -1;
	int64_t token = server_call((struct link_call){ .verb = LINK_UMAD, .index = index }, &fd);

	if (token < 0)
		return token;
	if (fd >= DESCRIPTORS_MAX) {
		close(fd);
		return -EMFILE;
	}
	devices[fd].agents = 0;
	devices[fd].waits = !(flags & O_NONBLOCK);
	pthread_mutex_init(&devices[fd].reading, NULL);
	devices[fd].token = token;
	return fd;
}

static int open_issm(unsigned index, int flags)
{
	for (;;) {
		int fd = -1;
		int code =
			server_call((struct link_call){ .verb = LINK_ISSM, .index = index }, &fd);

		if (code != -EAGAIN || flags & O_NONBLOCK)
			return code ? code : fd;
		if (usleep(ISSM_RETRY_US))
			return -EINTR;
	}
}

bool device_open(const char *path, int flags, int *fd)
{
	static const struct {
		const char *prefix;
		int (*open)(unsigned index, int flags);
	} kinds[] = { { "/dev/infiniband/umad", open_umad },
		      { "/dev/infiniband/issm", open_issm } };

	for (size_t i = 0; path && i < sizeof(kinds) / sizeof(kinds[0]); i++) {
		size_t length = strlen(kinds[i].prefix);
		unsigned long index;
		char *end;

		if (strncmp(path, kinds[i].prefix, length) != 0)
			continue;
		index = strtoul(path + length, &end, 10);
		*fd = result(end == path + length || *end || index > UMAD_MAX_PORTS ?
				     -ENOENT :
				     kinds[i].open(index, flags));
		return true;
	}
	return false;
}

EXPORT int close(int fd)
{
	if (device_of(fd))
		devices[fd].token = 0;
	return NEXT(close)(fd);
}

static int add_agent(struct device *device, struct link_agent agent, __u32 *id)
{
	int number = server_call(
		(struct link_call){ .verb = LINK_REGISTER, .token = device->token, .agent = agent },
		NULL);

	if (number < 0)
		return number;
	device->agents |= 1u << number;
	*id = number;
	return 0;
}

static int register_agent(struct device *device, struct ib_user_mad_reg_req *request)
{
	struct link_agent agent = {
		.oui = request->oui[0] << 16 | request->oui[1] << 8 | request->oui[2],
		.mgmt_class = request->mgmt_class,
		.version = request->mgmt_class_version,
		.kernel_rmpp = request->rmpp_version,
	};

	memcpy(agent.methods, request->method_mask, sizeof(agent.methods));
	return request->qpn > 1 ? -EINVAL : add_agent(device, agent, &request->id);
}

static int register_agent2(struct device *device, struct ib_user_mad_reg_req2 *request)
{
	struct link_agent agent = {
		.methods = { request->method_mask[0], request->method_mask[1] },
		.oui = request->oui,
		.mgmt_class = request->mgmt_class,
		.version = request->mgmt_class_version,
		.kernel_rmpp = request->rmpp_version && !(request->flags & IB_USER_MAD_USER_RMPP),
	};

	if (request->flags & ~IB_USER_MAD_REG_FLAGS_CAP) {
		request->flags = IB_USER_MAD_REG_FLAGS_CAP;
		return -EINVAL;
	}
	return request->qpn > 1 ? -EINVAL : add_agent(device, agent, &request->id);
}

static bool has_agent(const struct device *device, uint32_t id)
{
	return id < UMAD_CA_MAX_AGENTS && device->agents >> id & 1;
}

static int unregister_agent(struct device *device, const uint32_t *id)
{
	if (!has_agent(device, *id))
		return -EINVAL;
	device->agents &= ~(1u << *id);
	return server_call(
		(struct link_call){ .verb = LINK_UNREGISTER, .token = device->token, .index = *id },
		NULL);
}

EXPORT int ioctl(int fd, unsigned long request, ...)
{
	struct device *device = device_of(fd);
	void *argument;
	va_list args;

	va_start(args, request);
	argument = va_arg(args, void *);
	va_end(args);
	if (!device)
		return NEXT(ioctl)(fd, request, argument);
	switch ((unsigned)request) {
	case IB_USER_MAD_ENABLE_PKEY:
		return 0;
	case IB_USER_MAD_REGISTER_AGENT:
		return result(register_agent(device, argument));
	case IB_USER_MAD_REGISTER_AGENT2:
		return result(register_agent2(device, argument));
	case IB_USER_MAD_UNREGISTER_AGENT:
		return result(unregister_agent(device, argument));
	default:
		return result(-ENOTTY);
	}
}

EXPORT ssize_t write(int fd, const void *buf, size_t n)
{
	const struct device *device = device_of(fd);
	struct ib_user_mad header;
	int code;

	if (!device)
		return NEXT(write)(fd, buf, n);
	if (n < HEADER_SIZE + MAD_MIN)
		return result(-EINVAL);
	memcpy(&header, buf, HEADER_SIZE);
	if (!has_agent(device, header.agent_id))
		return result(-EINVAL);
	/* The server always reads, so a full socket is worth waiting for. */
	for (;;) {
		code = link_send(fd, buf, HEADER_SIZE, (const char *)buf + HEADER_SIZE,
				 n - HEADER_SIZE, 0);
		if (code != -EAGAIN)
			break;
		poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
	}
	return result(code ? -EIO : (int64_t)n);
}

/* A message that does not fit stays at the head of the queue, and its header says what it needs. */
static ssize_t take_message(int fd, char *buffer, size_t room)
{
	ssize_t size = recv(fd, buffer, room, MSG_PEEK | MSG_DONTWAIT);
	union link_control control;
	struct msghdr message = { .msg_control = &control, .msg_controllen = sizeof(control) };
	struct ib_user_mad header;
	ssize_t wanted;
	int attachment;

	if (size < HEADER_SIZE)
		return size < 0 && errno == EAGAIN ? -EAGAIN : -EIO;
	memcpy(&header, buffer, HEADER_SIZE);
	if (header.length > room)
		return room < HEADER_SIZE + sizeof(struct umad_packet) ? -EINVAL : -ENOSPC;
	if (recvmsg(fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0)
		return -EIO;
	attachment = link_attachment(&message);
	if (attachment >= 0) {
		wanted = header.length - HEADER_SIZE;
		if (pread(attachment, buffer + HEADER_SIZE, wanted, 0) == wanted)
			size = header.length;
		close(attachment);
	}
	return size == header.length ? size : -EIO;
}

static ssize_t read_device(int fd, void *buffer, size_t room)
{
	struct device *device = &devices[fd];
	int cancellation;
	ssize_t size;

	if (room < HEADER_SIZE)
		return -EINVAL;
	for (;;) {
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
		pthread_mutex_lock(&device->reading);
		size = take_message(fd, buffer, room);
		pthread_mutex_unlock(&device->reading);
		pthread_setcancelstate(cancellation, NULL);
		if (size != -EAGAIN || !device->waits)
			return size;
		if (poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, -1) < 0)
			return -errno;
	}
}

EXPORT ssize_t read(int fd, void *buf, size_t nbytes)
{
	return device_of(fd) ? result(read_device(fd, buf, nbytes)) : NEXT(read)(fd, buf, nbytes);
}

EXPORT ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room);

ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room)
{
	return device_of(fd) && size <= room ? read(fd, buffer, size) :
					       NEXT(__read_chk)(fd, buffer, size, room);
}
