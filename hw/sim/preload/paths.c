/* The calls that take a path. It keeps honest programs off the real thing; it is no sandbox. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hw/sim/preload/preload.h"

static const struct place {
	const char *prefix;
	bool whole_name; /* it must be followed by a slash or by nothing */
	bool live; /* the server writes what is there */
} places[] = {
	{ "/sys/class/infiniband", false, true },
	{ "/dev/infiniband", true, true },
	{ "/dev/hfi1", false, false },
	{ "/dev/mst", true, false },
	{ "/run/maism", true, false },
	{ "/var/run/maism", true, false },
	{ "/var/lib/maism", true, false },
	{ "/var/lib/opa-fm", true, false },
	{ "/var/usr/lib/opa-fm", true, false },
	{ "/var/cache/opensm", true, false },
	{ "/var/log/opensm", false, false },
};

static const struct place *place_of(const char *path)
{
	for (size_t i = 0; path && path[0] == '/' && i < sizeof(places) / sizeof(places[0]); i++) {
		size_t length = strlen(places[i].prefix);

		if (!strncmp(path, places[i].prefix, length) &&
		    (!places[i].whole_name || !path[length] || path[length] == '/'))
			return &places[i];
	}
	return NULL;
}

/* Returns `path` itself, or what stands for it; "" names nothing, if that cannot be had. */
static const char *redirect(const char *path, char buffer[PATH_MAX])
{
	const struct place *place = place_of(path);
	const char *root, *socket;
	int saved = errno;
	bool usable;

	if (!place)
		return path;
	root = getenv(LINK_ENV_ROOT);
	socket = getenv(LINK_ENV_SOCKET);
	/* The simulator's own files may be anywhere, and their names begin with its socket's. */
	if (socket && !strncmp(path, socket, strlen(socket)))
		return path;
	if (!strncmp(path, "/var/run/", strlen("/var/run/")))
		path += strlen("/var");
	usable = root && snprintf(buffer, PATH_MAX, "%s%s", root, path) < PATH_MAX &&
		 (!place->live || !server_call((struct link_call){ .verb = LINK_REFRESH }, NULL));
	errno = saved;
	return usable ? buffer : "";
}

/* The last arguments are those of the call, with `there` in place of `path`. */
#define REDIRECTED(type, name, parameters, ...)                                                    \
	EXPORT type name parameters                                                                \
	{                                                                                          \
		char buffer[PATH_MAX];                                                             \
		const char *there = redirect(path, buffer);                                        \
                                                                                                   \
		return NEXT(name)(__VA_ARGS__);                                                    \
	}

#define OPENER(name, parameters, ...)                                                              \
	EXPORT int name parameters                                                                 \
	{                                                                                          \
		char buffer[PATH_MAX];                                                             \
		const char *there;                                                                 \
		mode_t mode = 0;                                                                   \
		va_list args;                                                                      \
		int fd;                                                                            \
                                                                                                   \
		if (device_open(path, flags, &fd))                                                 \
			return fd;                                                                 \
		va_start(args, flags);                                                             \
		if (__OPEN_NEEDS_MODE(flags))                                                      \
			mode = va_arg(args, mode_t);                                               \
		va_end(args);                                                                      \
		there = redirect(path, buffer);                                                    \
		return NEXT(name)(__VA_ARGS__);                                                    \
	}

#define STREAM_OPENER(name)                                                                        \
	EXPORT FILE *name(const char *path, const char *mode)                                      \
	{                                                                                          \
		char buffer[PATH_MAX];                                                             \
		int fd;                                                                            \
                                                                                                   \
		if (is_issm(path) && device_open(path, 0, &fd))                                    \
			return fd < 0 ? NULL : fdopen(fd, mode);                                   \
		return NEXT(name)(redirect(path, buffer), mode);                                   \
	}

/* A stream reads and writes behind this library's back, so only issm can be one. */
static bool is_issm(const char *path)
{
	return place_of(path) && strstr(path, "/issm");
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
/* clang-format off */
OPENER(open, (const char *path, int flags, ...), there, flags, mode)
OPENER(open64, (const char *path, int flags, ...), there, flags, mode)
OPENER(openat, (int at, const char *path, int flags, ...), at, there, flags, mode)
OPENER(openat64, (int at, const char *path, int flags, ...), at, there, flags, mode)
STREAM_OPENER(fopen)
STREAM_OPENER(fopen64)
REDIRECTED(DIR *, opendir, (const char *path), there)
REDIRECTED(int, scandir,
	   (const char *path, struct dirent ***list, int (*keep)(const struct dirent *),
	    int (*order)(const struct dirent **, const struct dirent **)),
	   there, list, keep, order)
REDIRECTED(int, scandir64,
	   (const char *path, struct dirent64 ***list, int (*keep)(const struct dirent64 *),
	    int (*order)(const struct dirent64 **, const struct dirent64 **)),
	   there, list, keep, order)
REDIRECTED(int, stat, (const char *path, struct stat *file), there, file)
REDIRECTED(int, stat64, (const char *path, struct stat64 *file), there, file)
REDIRECTED(int, lstat, (const char *path, struct stat *file), there, file)
REDIRECTED(int, lstat64, (const char *path, struct stat64 *file), there, file)
REDIRECTED(int, fstatat, (int at, const char *path, struct stat *file, int flags),
	   at, there, file, flags)
REDIRECTED(int, fstatat64, (int at, const char *path, struct stat64 *file, int flags),
	   at, there, file, flags)
REDIRECTED(int, statx, (int at, const char *path, int flags, unsigned mask, struct statx *file),
	   at, there, flags, mask, file)
REDIRECTED(int, access, (const char *path, int mode), there, mode)
REDIRECTED(int, faccessat, (int at, const char *path, int mode, int flags), at, there, mode, flags)
REDIRECTED(ssize_t, readlink, (const char *path, char *text, size_t size), there, text, size)
REDIRECTED(int, chdir, (const char *path), there)
REDIRECTED(int, mkdir, (const char *path, mode_t mode), there, mode)
REDIRECTED(int, rmdir, (const char *path), there)
REDIRECTED(int, chmod, (const char *path, mode_t mode), there, mode)
REDIRECTED(int, chown, (const char *path, uid_t user, gid_t group), there, user, group)
REDIRECTED(int, remove, (const char *path), there)
REDIRECTED(int, unlink, (const char *path), there)
REDIRECTED(int, unlinkat, (int at, const char *path, int flags), at, there, flags)
/* clang-format on */

EXPORT int __open_2(const char *path, int flags);
EXPORT int __open64_2(const char *path, int flags);

int __open_2(const char *path, int flags)
{
	return open(path, flags, 0);
}

int __open64_2(const char *path, int flags)
{
	return open64(path, flags, 0);
}

EXPORT int rename(const char *from, const char *to)
{
	char first[PATH_MAX], second[PATH_MAX];

	return NEXT(rename)(redirect(from, first), redirect(to, second));
}

/* Returns NULL, unless the address is a path that must lead elsewhere. */
static const char *redirect_address(const struct sockaddr *address, socklen_t size,
				    char buffer[PATH_MAX])
{
	const size_t start = offsetof(struct sockaddr_un, sun_path);
	char path[sizeof(struct sockaddr_un)] = "";
	const char *there;

	if (!address || size <= start || address->sa_family != AF_UNIX)
		return NULL;
	memcpy(path, (const char *)address + start,
	       (size < sizeof(path) ? size : sizeof(path)) - start);
	there = redirect(path, buffer);
	if (there == path)
		return NULL;
	return there[0] ? there : "/dev/null/nowhere";
}

static int bind_there(int fd, const struct sockaddr_un *address)
{
	return NEXT(bind)(fd, (const struct sockaddr *)address, sizeof(*address));
}

static int connect_there(int fd, const struct sockaddr_un *address)
{
	return NEXT(connect)(fd, (const struct sockaddr *)address, sizeof(*address));
}

static int reach(int fd, const char *path, int (*use)(int fd, const struct sockaddr_un *address))
{
	int code = link_reach(fd, path, use);

	if (code)
		errno = -code;
	return code ? -1 : 0;
}

EXPORT int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t size)
{
	char buffer[PATH_MAX];
	const char *there = redirect_address(address.__sockaddr__, size, buffer);

	return there ? reach(fd, there, bind_there) : NEXT(bind)(fd, address, size);
}

EXPORT int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t size)
{
	char buffer[PATH_MAX];
	const char *there = redirect_address(address.__sockaddr__, size, buffer);

	return there ? reach(fd, there, connect_there) : NEXT(connect)(fd, address, size);
}

EXPORT ssize_t sendto(int fd, const void *data, size_t length, int flags,
		      __CONST_SOCKADDR_ARG address, socklen_t size)
{
	char buffer[PATH_MAX];
	const char *there = redirect_address(address.__sockaddr__, size, buffer);
	struct sockaddr_un moved = { .sun_family = AF_UNIX };

	if (!there)
		return NEXT(sendto)(fd, data, length, flags, address, size);
	if (strlen(there) >= sizeof(moved.sun_path)) {
		errno = ENAMETOOLONG;
		return -1;
	}
	memcpy(moved.sun_path, there, strlen(there) + 1);
	return NEXT(sendto)(fd, data, length, flags, (struct sockaddr *)&moved, sizeof(moved));
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
