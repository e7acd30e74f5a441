#include "hw/sim/server/link.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

int link_reach(int fd, const char *path, int (*use)(int fd, const struct sockaddr_un *address))
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const int room = sizeof(address.sun_path);
	const char *slash = strrchr(path, '/');
	char folder[PATH_MAX];
	int folder_fd, code;

	if (snprintf(address.sun_path, room, "%s", path) < room)
		return use(fd, &address) ? -errno : 0;
	if (!slash)
		return -ENAMETOOLONG;
	snprintf(folder, sizeof(folder), "%.*s/", (int)(slash - path), path);
	folder_fd = open(folder, O_PATH | O_CLOEXEC);
	if (folder_fd < 0)
		return -errno;
	if (snprintf(address.sun_path, room, "/proc/self/fd/%d%s", folder_fd, slash) < room)
		code = use(fd, &address) ? -errno : 0;
	else
		code = -ENAMETOOLONG;
	close(folder_fd);
	return code;
}

static int connect_to(int fd, const struct sockaddr_un *address)
{
	return TEMP_FAILURE_RETRY(connect(fd, (const struct sockaddr *)address, sizeof(*address)));
}

int link_connect(const char *path)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	int code = fd < 0 ? -errno : link_reach(fd, path, connect_to);

	if (code && fd >= 0)
		close(fd);
	return code ? code : fd;
}

static int store(const void *body, size_t size)
{
	int fd = memfd_create("maism-sim", MFD_CLOEXEC);

	if (fd < 0)
		return -errno;
	if (pwrite(fd, body, size, 0) == (ssize_t)size)
		return fd;
	close(fd);
	return -ENOMEM;
}

int link_send(int fd, const void *head, size_t head_size, const void *body, size_t size, int flags)
{
	struct iovec parts[] = { { (void *)head, head_size }, { (void *)body, size } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = 2 };
	union link_control control;
	int attachment = -1, code;

	if (size > LINK_INLINE_MAX) {
		attachment = store(body, size);
		if (attachment < 0)
			return attachment;
		memset(&control, 0, sizeof(control));
		control.header.cmsg_len = CMSG_LEN(sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), &attachment, sizeof(int));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
		parts[1].iov_len = LINK_INLINE_MAX;
	}
	code = TEMP_FAILURE_RETRY(sendmsg(fd, &message, flags | MSG_NOSIGNAL)) < 0 ? -errno : 0;
	if (attachment >= 0)
		close(attachment);
	return code;
}

int link_attachment(struct msghdr *message)
{
	struct cmsghdr *header = CMSG_FIRSTHDR(message);
	int first = -1, fd;

	if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
		return -1;
	for (size_t at = 0; CMSG_LEN(at + sizeof(fd)) <= header->cmsg_len; at += sizeof(fd)) {
		memcpy(&fd, CMSG_DATA(header) + at, sizeof(fd));
		if (first < 0)
			first = fd;
		else
			close(fd);
	}
	return first;
}

int link_load(int attachment, size_t limit, char **body, size_t *size)
{
	struct stat file;
	int code = -EMSGSIZE;

	*body = NULL;
	if (!fstat(attachment, &file) && S_ISREG(file.st_mode) && (size_t)file.st_size <= limit) {
		*size = file.st_size;
		*body = malloc(*size + 1);
		code = *body && pread(attachment, *body, *size, 0) == file.st_size ? 0 : -EIO;
	}
	close(attachment);
	if (code) {
		free(*body);
		*body = NULL;
	} else {
		(*body)[*size] = '\0';
	}
	return code;
}

int64_t link_call(int fd, struct link_call call, const void *body, size_t size, char **reply)
{
	struct link_answer answer;
	char text[LINK_INLINE_MAX];
	struct iovec parts[] = { { &answer, sizeof(answer) }, { text, sizeof(text) } };
	union link_control control;
	struct msghdr message = { .msg_iov = parts,
				  .msg_iovlen = 2,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	ssize_t received;
	int code, attachment;

	if (reply)
		*reply = NULL;
	call.magic = LINK_MAGIC;
	code = link_send(fd, &call, sizeof(call), body, size, 0);
	if (code)
		return code;
	received = TEMP_FAILURE_RETRY(recvmsg(fd, &message, MSG_CMSG_CLOEXEC));
	if (received < (ssize_t)sizeof(answer))
		return received < 0 ? -errno : -EPIPE;
	attachment = link_attachment(&message);
	if (reply && attachment >= 0)
		code = link_load(attachment, LINK_BODY_MAX, reply, &size);
	else if (reply)
		*reply = strndup(text, received - sizeof(answer));
	else if (attachment >= 0)
		close(attachment);
	return code ? code : answer.result;
}
