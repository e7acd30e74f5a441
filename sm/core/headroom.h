/*
 * headroom: keeps as much memory at hand as a repair takes. Fresh pages from the kernel, and above
 * all from a hypervisor, can cost more time than the repair itself.
 */
#pragma once

#include <stddef.h>

/* For the whole process, once: the allocator keeps what is freed. */
void headroom_keep_freed(void);
/* On the thread that will need it, when it has nothing better to do. */
void headroom_restore(size_t left);
