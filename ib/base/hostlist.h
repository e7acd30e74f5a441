/* hostlist: lists of host names as Slurm and pdsh write them, such as "gpu[01-64,70],login1". */
#pragma once

#include "ib/base/error.h"

enum { HOSTLIST_NAMES_MAX = 1 << 16, HOSTLIST_NAME_MAX = 255 };

/*
 * The names in order, each once, to free with g_strfreev(); or NULL. Commas and blanks separate
 * them. A name may have several ranges, and a range's numbers are as wide as its first.
 */
char **hostlist_expand(const char *text, struct error *err);
/* The same for names that may hold blanks, so that only commas separate them. */
char **hostlist_expand_phrases(const char *text, struct error *err);
/* The reverse: sorted, each once, with ranges of their last numbers. Free it with g_free(). */
char *hostlist_fold(const char *const *names, unsigned count);
