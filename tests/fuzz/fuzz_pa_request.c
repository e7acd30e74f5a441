/* The input is requests, each a byte of method, of attribute and of length, and then its data. */
#include "sm/pm/pa/query.h"
#include "tests/support/pm_rig.h"

enum { PREFIX = 3, POLLS = 3 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct readings *polls[POLLS];
	static struct pm_rig *rig;
	struct pa_state state = { 0 };

	if (!rig) {
		rig = pm_rig_new("fattree2:4", DIALECT_OMNIPATH,
				 "partitions: {a: {pkey: 0x10, full: hosts}}");
		for (unsigned i = 0; i < POLLS; i++) {
			rig->agents[1].silent = i;
			memset(rig->counters[1], (int)i * 0x7f, sizeof(*rig->counters));
			pm_rig_poll(rig);
			polls[i] = shared_hold(rig->readings);
		}
	}
	state.subnet = &rig->subnet;
	for (unsigned i = 0; i < POLLS; i++)
		images_add(&state.images, polls[i]);
	for (uint64_t now = 0; size >= PREFIX; now += SECONDS(5)) {
		size_t length = MIN(data[2], size - PREFIX);
		uint8_t *request = g_malloc0(SA_HEADER_SIZE + length);
		Mad_t header = { 0x80, PA_CLASS, 0x80, data[0], .aid = data[1] };

		memcpy(request + SA_HEADER_SIZE, data + PREFIX, length);
		g_byte_array_unref(
			pa_answer(&state, &header, request, SA_HEADER_SIZE + length, now));
		g_free(request);
		data += PREFIX + length;
		size -= PREFIX + length;
	}
	pa_state_clear(&state);
	return 0;
}
