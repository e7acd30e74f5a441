/* What the importers' fuzz targets share. */
#pragma once

#include "sm/policy/import/import.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void import_bytes(enum source_kind kind, const uint8_t *data, size_t size)
{
	g_autofree char *text = g_utf8_make_valid(size ? (const char *)data : "", size);
	struct import_request request = { .keys_path = "keys.yaml" };
	FAULTS(faults);

	if (kind == SOURCE_QOS_POLICY)
		request.sources[SOURCE_PARTITIONS] =
			(struct source){ "partitions", "io=0x10 : ALL_CAS ;" };
	request.sources[kind] = (struct source){ "file", text };

	struct import_result result = import_run(&request, &faults);

	g_free(result.policy);
	g_free(result.keys);
}
