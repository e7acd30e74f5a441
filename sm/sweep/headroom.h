/*
 * headroom: keeps as much memory at hand as a repair takes. Fresh pages from the kernel, and above
 * all from a hypervisor, can cost more time than the repair itself.
 */
#pragma once

#include "sm/sweep/state.h"

/* For the whole process, once: the allocator keeps what is freed. */
void headroom_keep_freed(void);
/* On the sweep's thread, when it has nothing better to do. */
void headroom_restore(const struct sweep *sweep);
