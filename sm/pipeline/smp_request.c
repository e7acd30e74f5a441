#include "sm/pipeline/smp_request.h"

#include <infiniband/umad_sm.h>

uint8_t *smp_request_build(enum dialect dialect, const struct smp_request *request, Mai_t *mad)
{
	const struct smp_format *format = smp_format(dialect);

	mad->active = MAI_ACT_TYPE | MAI_ACT_BASE | MAI_ACT_DATA | MAI_ACT_DATASIZE;
	mad->type = MAI_TYPE_EXTERNAL;
	mad->base = (Mad_t){
		.bversion = format->base_version,
		.mclass = UMAD_CLASS_SUBN_DIRECTED_ROUTE,
		.cversion = format->class_version,
		.method = request->method,
		.hopCount = request->path->hops,
		.aid = request->attribute,
		.amod = request->modifier,
	};
	mad->datasize = smp_payload_size(dialect, mad->base.mclass, request->data_size);
	smp_frame_directed(dialect, mad->data, request->path, request->m_key, request->data_size);
	return mad->data + format->directed_data;
}

uint8_t *routed_smp_build(enum dialect dialect, const Mad_t *header, lid_t lid, uint64_t m_key,
			  unsigned size, Mai_t *mad)
{
	memset(mad, 0, offsetof(Mai_t, data));
	mad->active =
		MAI_ACT_TYPE | MAI_ACT_BASE | MAI_ACT_ADDRINFO | MAI_ACT_DATA | MAI_ACT_DATASIZE;
	mad->type = MAI_TYPE_EXTERNAL;
	mad->addrInfo.dlid = lid;
	mad->base = *header;
	mad->base.bversion = smp_format(dialect)->base_version;
	mad->base.cversion = smp_format(dialect)->class_version;
	mad->base.mclass = UMAD_CLASS_SUBN_LID_ROUTED;
	mad->datasize = smp_payload_size(dialect, UMAD_CLASS_SUBN_LID_ROUTED, size);
	memset(mad->data, 0, mad->datasize);
	field_put(mad->data, SMP_M_KEY, m_key);
	return mad->data + smp_data_offset(dialect, UMAD_CLASS_SUBN_LID_ROUTED);
}

const uint8_t *smp_data(enum dialect dialect, const Mai_t *mad, unsigned size)
{
	unsigned offset = smp_data_offset(dialect, mad->base.mclass);

	return offset + size <= mai_data_size(mad) ? mai_data(mad) + offset : NULL;
}

uint16_t smp_status(const Mai_t *mad)
{
	return mad->base.status & ~UMAD_SMP_DIRECTION;
}
