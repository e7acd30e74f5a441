/*
 * Replies to an Omni-Path SMP of several parts. The first byte gives their number and whether they
 * form a run, the second their size, and the rest is the reply's data.
 */
#include <stdlib.h>

#include "ib/attr_opa.h"
#include "sm/sweep/dialect/private.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct smp_part parts[SMP_PARTS_MAX];

	if (size < 2)
		return 0;

	unsigned count = 2 + data[0] % 8, step = 1 + data[0] / 128;

	for (unsigned i = 0; i < count; i++)
		parts[i] = (struct smp_part){ UMAD_SM_ATTR_PORT_INFO, 1 + data[1],
					      1 << OPA_COUNT_SHIFT | i * step, NULL };
	if (!opa_unpack(parts, count, data + 2, size - 2))
		return 0;
	for (unsigned i = 0; i < count; i++)
		if (parts[i].data < data + 2 || parts[i].data + parts[i].size > data + size)
			abort();
	return 0;
}
