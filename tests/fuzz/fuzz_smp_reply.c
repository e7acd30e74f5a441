/*
 * Sweeps a fabric whose replies and traps are damaged. After a byte that picks the dialect, the
 * input is edits of 5 bytes: how many MADs to let pass, what to do, where (two), and with what
 * value.
 */
#include "tests/support/tamperer.h"
#include "tests/support/testbed.h"

enum { EDIT_SIZE = 5, TID_END = 16, STEPS_MAX = 100000 };

struct edits {
	const uint8_t *at, *end;
	unsigned passed;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void damage(void *context, uint8_t *mad, uint32_t *length)
{
	struct edits *edits = context;

	for (; edits->end - edits->at >= EDIT_SIZE && edits->at[0] % 32 <= edits->passed;
	     edits->at += EDIT_SIZE, edits->passed = 0) {
		unsigned where = (edits->at[2] << 8 | edits->at[3]) % *length,
			 run = edits->at[1] % 9;

		if (!run)
			*length = MAX(where, MAD_BASEHDR_SIZE);
		else if (where >= TID_END || where + run <= TID_END / 2)
			memset(mad + where, edits->at[4], MIN(run, *length - where));
	}
	edits->passed++;
}

/* A sweep that never rests is a fault too. */
static void run_for(struct testbed *bed, uint64_t duration)
{
	uint64_t end = sim_now(bed->sim) + duration;

	for (unsigned steps = 0; testbed_step(bed, end); steps++)
		g_assert(steps < STEPS_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;
	struct testbed *bed = testbed_new(
		"fattree2:4:2", &(struct sim_options){ .dialect = data[0] & 1, .ipoib = true });
	struct edits edits = { data + 1, data + size, 0 };
	struct tamperer tamperer = { .change = damage, .context = &edits };
	struct testbed_daemon *daemon =
		testbed_start(bed, &(struct testbed_options){ .tamperer = &tamperer,
							      .lanes = 1 + (data[0] >> 1 & 1) });

	run_for(bed, SECONDS(3));
	sim_cut(bed->sim, testbed_port(bed, "leaf1[3]"));
	sim_reboot(bed->sim, testbed_node(bed, "node00001"));
	run_for(bed, SECONDS(3));
	subnet_request_sweep(daemon->subnet, SWEEP_FULL);
	run_for(bed, SECONDS(3));
	testbed_free(bed);
	return 0;
}
