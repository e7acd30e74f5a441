#include "hw/hw.h"

#include <errno.h>
#include <infiniband/umad_sa.h>
#include <infiniband/umad_types.h>
#include <time.h>

#include "ib/base/time.h"

const struct hw_flag hw_method_flags[] = {
	{ HW_ACCESS_GET, 1 << UMAD_METHOD_GET },
	{ HW_ACCESS_SET, 1 << UMAD_METHOD_SET },
	{ HW_ACCESS_SEND, 1 << UMAD_METHOD_SEND },
	{ HW_ACCESS_TRAP, 1 << UMAD_METHOD_TRAP },
	{ HW_ACCESS_REPORT, 1 << UMAD_METHOD_REPORT },
	{ HW_ACCESS_GET_TABLE, 1 << UMAD_SA_METHOD_GET_TABLE },
	{ HW_ACCESS_GET_TRACE, 1 << UMAD_SA_METHOD_GET_TRACE_TABLE },
	{ HW_ACCESS_GET_MULTI, 1 << UMAD_SA_METHOD_GET_MULTI },
	{ HW_ACCESS_DELETE, 1 << UMAD_SA_METHOD_DELETE },
	{ 0 },
};

const struct hw_flag hw_capability_flags[] = {
	{ HW_CAP_IS_SM, 0x2 },
	{ HW_CAP_SM_DISABLED, 0x400 },
	{ 0 },
};

uint64_t hw_flags_to_native(const struct hw_flag *table, unsigned portable)
{
	uint64_t native = 0;

	for (; table->portable; table++)
		if (portable & table->portable)
			native |= table->native;
	return native;
}

unsigned hw_flags_from_native(const struct hw_flag *table, uint64_t native)
{
	unsigned portable = 0;

	for (; table->portable; table++)
		if (native & table->native)
			portable |= table->portable;
	return portable;
}

int hw_check_port(const struct hw_port_info *port, bool for_manager, struct error *err)
{
	if (port->capabilities & HW_CAP_ETHERNET)
		return error_set(
			err, -ENODEV,
			"%s port %u is an Ethernet port, which has no subnet manager. Choose "
			"another, or set its link type to InfiniBand",
			port->device, port->number);
	if (for_manager && port->capabilities & HW_CAP_SM_DISABLED)
		return error_set(
			err, -EPROTONOSUPPORT,
			"%s port %u does not allow a subnet manager (IsSMdisabled). On a virtual "
			"function, use the physical one. On a ConnectX-8 or later, add its SMI "
			"device with `rdma dev add smi0 type SMI parent %s`",
			port->device, port->number, port->device);
	return 0;
}

bool hw_class_has_oui(uint8_t mgmt_class)
{
	return mgmt_class >= UMAD_CLASS_VENDOR_RANGE2_START &&
	       mgmt_class <= UMAD_CLASS_VENDOR_RANGE2_END;
}

bool hw_class_has_rmpp(uint8_t mgmt_class)
{
	return mgmt_class == UMAD_CLASS_SUBN_ADM || hw_class_has_oui(mgmt_class);
}

bool hw_is_rmpp(const void *mad, size_t length)
{
	const uint8_t *bytes = mad;

	return length >= offsetof(struct umad_rmpp_packet, data) &&
	       hw_class_has_rmpp(bytes[offsetof(struct umad_hdr, mgmt_class)]) &&
	       bytes[offsetof(struct umad_rmpp_packet, rmpp_hdr.rmpp_rtime_flags)] &
		       UMAD_RMPP_FLAG_ACTIVE;
}

uint64_t hw_real_time(struct hw_backend *backend __attribute__((unused)))
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return SECONDS(now.tv_sec) + now.tv_nsec / 1000;
}
