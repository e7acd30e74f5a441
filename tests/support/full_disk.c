#include "tests/support/full_disk.h"

#include <errno.h>
#include <glib.h>
#include <sqlite3.h>

static ssize_t refuse(G_GNUC_UNUSED int fd, G_GNUC_UNUSED const void *bytes,
		      G_GNUC_UNUSED size_t size, G_GNUC_UNUSED off_t offset)
{
	errno = ENOSPC;
	return -1;
}

void set_disk_full(bool full)
{
	sqlite3_vfs *files = sqlite3_vfs_find(NULL);
	sqlite3_syscall_ptr call = full ? (sqlite3_syscall_ptr)refuse : NULL;

	files->xSetSystemCall(files, "pwrite", call);
	files->xSetSystemCall(files, "pwrite64", call);
}
