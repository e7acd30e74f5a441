/*
 * umad: the back end for real adapters, through libibumad and the kernel's ib_umad module.
 *
 * Each descriptor is read by a thread of its own. The SA and the PA get a second descriptor, so
 * that a flood of queries cannot crowd out SMPs.
 */
#pragma once

#include "hw/hw.h"

/* It has no state: there is one for the whole process. */
struct hw_backend *hw_umad_backend(void);
