#include "tests/support/import_fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	import_bytes(SOURCE_OPA_FM, data, size);
	return 0;
}
