/* The same bytes are read as each of OpenSM's files. */
#include "tests/support/import_fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (enum source_kind kind = 0; kind < SOURCE_OPA_FM; kind++)
		import_bytes(kind, data, size);
	return 0;
}
