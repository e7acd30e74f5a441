/* hostlist: lists of host names as Slurm and pdsh write them, such as "gpu[01-64,70],login1". */
#pragma once

#include "ib/base/error.h"

enum { HOSTLIST_NAMES_MAX = 1 << 16, HOSTLIST_NAME_MAX = 255 };

/*
 * The names in order, each once, to free with g_strfreev(); or NULL. Commas and blanks separate
 * them. A name may have several ranges, and a range's numbers are as wide as its first.
 */
char **hostlist_expand(const char *text, struct error *err);
