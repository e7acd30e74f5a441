/*
 * umad: the back end for real adapters, through libibumad and the kernel's ib_umad module.
 *
 * Each descriptor is read by a thread of its own. The SA and the PA get a second descriptor, so
 * that a flood of queries cannot crowd out SMPs.
 *
 * A ConnectX-8 is two devices with one port GUID. Its GSI device has QP 1 and shows IsSMdisabled;
 * its SMI device has QP 0 and issm, and a port for each plane. Opening a port of either opens both.
 */
#pragma once

#include "hw/hw.h"

/* It has no state: there is one for the whole process. */
struct hw_backend *hw_umad_backend(void);
