/*
 * link: what crosses the simulator's socket. The preload library shares this code, so it has no
 * GLib.
 *
 * The socket is SOCK_SEQPACKET. A connection opens with one call, which gets one answer. After
 * LINK_UMAD it stands for an open umad device, and each frame is a MAD under the kernel's header.
 * A frame is a head and a body. A body too long for a datagram also travels whole, in a memfd.
 */
#pragma once

#include <infiniband/umad.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

/* How `sim exec` tells the preload library where it is. */
#define LINK_ENV_SOCKET "MAISM_SIM_SOCKET"
#define LINK_ENV_NODE "MAISM_SIM_NODE"
#define LINK_ENV_ROOT "MAISM_SIM_ROOT"

enum {
	LINK_MAGIC = 0x6d736d01, /* the last byte is the version */
	LINK_INLINE_MAX = 2048,
	LINK_BODY_MAX = 1 << 28,
};

enum link_verb {
	LINK_REFRESH, /* bring the node's sysfs tree up to date */
	LINK_UMAD, /* open device number `index`; the answer has a token for the next two */
	LINK_REGISTER, /* the answer's result is the agent */
	LINK_UNREGISTER, /* agent number `index` */
	LINK_ISSM, /* hold IsSM on device number `index` until the connection ends */
	LINK_EVENTS, /* a struct link_event follows each change to a port of the node */
	LINK_CONTROL, /* the body is words, each ending in a NUL; the answer's is JSON or an error
		       */
	LINK_VERB_COUNT
};

struct link_agent {
	uint64_t methods[2];
	uint32_t oui;
	uint8_t mgmt_class, version;
	uint8_t kernel_rmpp; /* 0: the program sends and receives a segment at a time */
};

struct link_call {
	uint32_t magic, verb, node, index;
	uint64_t token;
	struct link_agent agent;
};

struct link_answer {
	int64_t result; /* or a negative errno */
};

enum link_change {
	LINK_PORT_ACTIVE,
	LINK_PORT_DOWN,
	LINK_LID_CHANGE,
	LINK_PKEY_CHANGE,
	LINK_SM_CHANGE,
	LINK_CHANGE_COUNT
};

struct link_event {
	uint8_t change, port;
};

/* Room to receive the one descriptor that a frame may bring. */
union link_control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

/* These return a negative errno on failure. */

/* Calls `use`, which is bind() or connect(), even if `path` is too long for a socket address. */
int link_reach(int fd, const char *path, int (*use)(int fd, const struct sockaddr_un *address));
/* Returns a blocking socket. */
int link_connect(const char *path);
/* `flags` are send()'s. */
int link_send(int fd, const void *head, size_t head_size, const void *body, size_t size, int flags);
/* Returns the descriptor that came with a frame, or -1. It closes any others. */
int link_attachment(struct msghdr *message);
/* Reads all of an attachment into memory from malloc(), with a NUL after it, and closes it. */
int link_load(int attachment, size_t limit, char **body, size_t *size);

/*
 * Makes the opening call on `fd`, and returns its result. With `reply`, the answer's body is left
 * there, to free(); it may be NULL.
 */
int64_t link_call(int fd, struct link_call call, const void *body, size_t size, char **reply);
