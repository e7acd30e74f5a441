/* Calls that are built on the rest of the interface. */
#include <infiniband/umad_sm.h>
#include <infiniband/umad_types.h>
#include <mai.h>
#include <string.h>

#include "ib/attr_opa.h"
#include "ib/base/time.h"
#include "ib/wire.h"

/* An Omni-Path SMP, counted from the end of the common header. */
enum {
	STL_MKEY = FIELD(0, 0, 64),
	STL_DR_LIDS = FIELD(8, 0, 64),
	STL_LID_ROUTED_DATA = 8,
	STL_DIRECTED_DATA = 152,
	STL_ONE_PORT = 1 << 24,
};

static Status_t filter_by(IBhandle_t fd, uint32_t flags, int type, IBhandle_t *fh, Mad_t value,
			  Mad_t mask)
{
	Filter_t filter = {
		.active = MAI_ACT_TYPE | MAI_ACT_FMASK, .type = type, .value = value, .mask = mask
	};

	filter.mask.mclass = UINT8_MAX;
	return mai_filter_hcreate(fd, &filter, flags, fh);
}

Status_t mai_filter_mclass(IBhandle_t fd, uint32_t flags, int type, IBhandle_t *fh, uint8_t mclass)
{
	return filter_by(fd, flags, type, fh, (Mad_t){ .mclass = mclass }, (Mad_t){ 0 });
}

Status_t mai_filter_method(IBhandle_t fd, uint32_t flags, int type, IBhandle_t *fh, uint8_t mclass,
			   uint8_t method)
{
	return filter_by(fd, flags, type, fh, (Mad_t){ .mclass = mclass, .method = method },
			 (Mad_t){ .method = UINT8_MAX });
}

Status_t mai_filter_aid(IBhandle_t fd, uint32_t flags, int type, IBhandle_t *fh, uint8_t mclass,
			uint8_t method, uint16_t aid)
{
	return filter_by(fd, flags, type, fh,
			 (Mad_t){ .mclass = mclass, .method = method, .aid = aid },
			 (Mad_t){ .method = UINT8_MAX, .aid = UINT16_MAX });
}

Status_t mai_filter_amod(IBhandle_t fd, uint32_t flags, int type, IBhandle_t *fh, uint8_t mclass,
			 uint8_t method, uint16_t aid, uint32_t amod)
{
	return filter_by(fd, flags, type, fh,
			 (Mad_t){ .mclass = mclass, .method = method, .aid = aid, .amod = amod },
			 (Mad_t){ .method = UINT8_MAX, .aid = UINT16_MAX, .amod = UINT32_MAX });
}

Status_t mai_filter_tid(IBhandle_t fd, uint32_t flags, int type, IBhandle_t *fh, uint8_t mclass,
			uint64_t tid)
{
	return filter_by(fd, flags, type, fh, (Mad_t){ .mclass = mclass, .tid = tid },
			 (Mad_t){ .tid = UINT32_MAX });
}

Status_t mai_filter_once(IBhandle_t fd, uint32_t flags, int type, IBhandle_t *fh, uint8_t mclass,
			 uint64_t tid)
{
	return mai_filter_tid(fd, flags | VFILTER_ONCE, type, fh, mclass, tid);
}

Status_t mai_send(IBhandle_t fd, const Mai_t *mad)
{
	return mai_send_timeout(fd, mad, MAI_DEFAULT_SEND_TIMEOUT);
}

Status_t mai_send_timeout(IBhandle_t fd, const Mai_t *mad, uint64_t timeout)
{
	return mai_send_batch(fd, mad, 1, timeout, NULL);
}

Status_t mai_stl_send(IBhandle_t fd, const Mai_t *mad, const uint32_t *length)
{
	return mai_send_stl_timeout(fd, mad, length, MAI_DEFAULT_SEND_TIMEOUT);
}

Status_t mai_send_stl_timeout(IBhandle_t fd, const Mai_t *mad, const uint32_t *length,
			      uint64_t timeout)
{
	Mai_t sized;

	if (!mad || !length || *length > STL_MAD_PAYLOAD_SIZE)
		return VSTATUS_ILLPARM;
	memcpy(&sized, mad, offsetof(Mai_t, data));
	sized.active |= MAI_ACT_PAYLOAD;
	sized.payload = mad->data;
	sized.payload_size = *length;
	return mai_send_timeout(fd, &sized, timeout);
}

Status_t mai_request(IBhandle_t fd, Mai_t *mad, uint64_t timeout, unsigned retries)
{
	return mai_request_batch(fd, mad, 1, timeout, retries, NULL);
}

uint32_t stl_mai_get_smp_data_offset(const Mai_t *mad)
{
	return mad->base.mclass == UMAD_CLASS_SUBN_DIRECTED_ROUTE ? STL_DIRECTED_DATA :
								    STL_LID_ROUTED_DATA;
}

uint8_t *stl_mai_get_smp_data(Mai_t *mad)
{
	return mad->data + stl_mai_get_smp_data_offset(mad);
}

uint64_t stl_mai_get_mkey(const Mai_t *mad)
{
	return field_get(mad->data, STL_MKEY);
}

static Status_t ask_portinfo(IBhandle_t fd, void *info, uint8_t port)
{
	Mai_t mad = {
		.active = MAI_ACT_BASE | MAI_ACT_DATASIZE,
		.datasize = STL_DIRECTED_DATA,
		.base = { .bversion = OPA_VERSION,
			  .mclass = UMAD_CLASS_SUBN_DIRECTED_ROUTE,
			  .cversion = OPA_VERSION,
			  .method = UMAD_METHOD_GET,
			  .aid = UMAD_SM_ATTR_PORT_INFO,
			  .amod = STL_ONE_PORT | port },
	};
	Status_t status;

	field_put(mad.data, STL_DR_LIDS, UINT64_MAX);
	status = mai_request(fd, &mad, MILLISECONDS(300), 2);
	if (!status)
		status = mai_recv(fd, &mad, SECONDS(1));
	if (status)
		return status;
	if (mad.type != MAI_TYPE_EXTERNAL)
		return VSTATUS_TIMEOUT;
	if (mad.base.status & ~UMAD_SMP_DIRECTION ||
	    mad.datasize < STL_DIRECTED_DATA + MAI_STL_PORTINFO_SIZE)
		return VSTATUS_NOT_FOUND;
	memcpy(info, stl_mai_get_smp_data(&mad), MAI_STL_PORTINFO_SIZE);
	return VSTATUS_OK;
}

Status_t mai_get_stl_portinfo(IBhandle_t fd, void *info, uint8_t port)
{
	MaiPortInfo_t local;
	IBhandle_t own;
	Status_t status = info ? mai_port_info(fd, &local) : VSTATUS_ILLPARM;

	if (status)
		return status;
	if (!local.present)
		return VSTATUS_NODEV;
	if (local.dialect != MAI_DIALECT_OMNIPATH)
		return VSTATUS_NOSUPPORT;
	/* A channel of its own leaves the caller's queue alone. */
	status = mai_open(MAI_SMI_QP, local.dev, local.port, &own);
	if (status)
		return status;
	status = ask_portinfo(own, info, port ? port : local.number);
	mai_close(own);
	return status;
}
