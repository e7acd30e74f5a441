/*
 * SMInfo requests and answers, and traps. The input is a byte that picks the dialect and the
 * manager, then class, method, attribute (2 bytes), modifier (4) and the SMP's payload.
 */
#include <infiniband/umad_types.h>

#include "sm/ha/state.h"
#include "sm/pipeline/smp_request.h"
#include "tests/support/managers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { HEADER = 9 };

static unsigned inputs;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < HEADER || size > HEADER + STL_MAD_PAYLOAD_SIZE)
		return -1;
	enum dialect dialect = data[0] & 1;
	struct testbed_daemon *daemon = managers_lasting(dialect, data[0] & 2);
	struct ha *ha = task_state(daemon->subnet->tasks[TASK_HA]);
	struct peer *peer = ha->peers->pdata[0];
	Mai_t mad;

	routed_smp_build(dialect, &(Mad_t){ .method = data[2] }, data[0] >> 2, 0, 0, &mad);
	mad.base.mclass |= data[1] & 0x80;
	mad.base.aid = field_get(data, FIELD(3, 0, 16));
	mad.base.amod = field_get(data, FIELD(5, 0, 32));
	mad.datasize = size - HEADER;
	memcpy(mad.data, data + HEADER, size - HEADER);

	ha->snapshot = testbed_snapshot(daemon);
	if (mad.base.method == UMAD_METHOD_TRAP) {
		traps_serve(ha, &mad);
	} else if (mad.base.method == UMAD_METHOD_GET_RESP) {
		peer->polls[0] = (struct poll){ .open = true };
		roster_take_answer(ha, &mad);
	} else {
		requests_serve(ha, &mad);
	}
	ha->snapshot = NULL;
	task_wake(ha->task);
	/* A step may sweep the whole fabric, so most inputs only add to the state. */
	if (++inputs % 64 == 0)
		testbed_run_for(daemon->bed, MILLISECONDS(100));
	return 0;
}
