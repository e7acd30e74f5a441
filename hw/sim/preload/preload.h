/*
 * preload: puts an unmodified program on a simulated host, by standing in front of libc.
 *
 * paths.c leads the paths of InfiniBand devices and of subnet managers into the host's folder,
 * devices.c makes umad and issm devices out of connections to the server, and verbs.c has the
 * little of libibverbs that management tools use. With no server to reach, there is simply no
 * device.
 */
#pragma once

#include <dlfcn.h>
#include <stdatomic.h>

#include "hw/sim/server/link.h"

#define EXPORT __attribute__((visibility("default")))

/* The function of this name that the program would have called. */
#define NEXT(name)                                                                                 \
	({                                                                                         \
		static void *_Atomic next;                                                         \
		if (!next)                                                                         \
			next = dlsym(RTLD_NEXT, #name);                                            \
		(__typeof__(name) *)next;                                                          \
	})

/* Returns the call's result. With `connection`, a call that succeeds leaves its socket there. */
int64_t server_call(struct link_call call, int *connection);

/* Whether `path` is a umad or issm device. If so, `*fd` is what open() should return. */
bool device_open(const char *path, int flags, int *fd);
