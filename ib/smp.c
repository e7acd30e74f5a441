#include "ib/smp.h"

#include <infiniband/umad_types.h>

static const struct smp_format formats[DIALECT_COUNT] = {
	[DIALECT_INFINIBAND] = {
		.base_version = 1, .class_version = 1,
		.directed_slid = FIELD(8, 0, 16), .directed_dlid = FIELD(10, 0, 16),
		.initial_path = 104, .return_path = 168, .directed_data = 40, .routed_data = 40,
		.directed_room = 64, .routed_room = 64, .fixed_size = true,
	},
	[DIALECT_OMNIPATH] = {
		.base_version = 0x80, .class_version = 0x80,
		.directed_slid = FIELD(8, 0, 32), .directed_dlid = FIELD(12, 0, 32),
		.initial_path = 16, .return_path = 80, .directed_data = 152, .routed_data = 8,
		.directed_room = 1872, .routed_room = 2016,
	},
};

const struct smp_format *smp_format(enum dialect dialect)
{
	return &formats[dialect];
}

unsigned smp_data_offset(enum dialect dialect, uint8_t mgmt_class)
{
	return mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE ? formats[dialect].directed_data :
							      formats[dialect].routed_data;
}

unsigned smp_payload_size(enum dialect dialect, uint8_t mgmt_class, unsigned data_size)
{
	if (formats[dialect].fixed_size)
		return UMAD_LEN_DATA;
	return smp_data_offset(dialect, mgmt_class) + ((data_size + 7) & ~7U);
}

void smp_frame_directed(enum dialect dialect, uint8_t *payload, const struct smp_path *path,
			uint64_t m_key, unsigned data_size)
{
	const struct smp_format *format = &formats[dialect];

	memset(payload, 0, smp_payload_size(dialect, UMAD_CLASS_SUBN_DIRECTED_ROUTE, data_size));
	field_put(payload, SMP_M_KEY, m_key);
	field_put(payload, format->directed_slid, UINT64_MAX);
	field_put(payload, format->directed_dlid, UINT64_MAX);
	memcpy(payload + format->initial_path + 1, path->port + 1, path->hops);
}
