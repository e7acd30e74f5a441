/*
 * Sweeps a fabric whose replies and traps are damaged. After a byte that picks the dialect, the
 * input is edits of 5 bytes: how many MADs to let pass, what to do, where (two), and with what
 * value.
 */
#include "hw/hw.h"
#include "hw/sim/backend.h"
#include "tests/support/testbed.h"

enum { EDIT_SIZE = 5, TID_END = 16, STEPS_MAX = 100000 };

/* Stands between the simulator's back end and MAI. */
struct tamperer {
	struct hw_ops ops; /* first, so that the back end's pointer leads here */
	const struct hw_ops *real_ops;
	struct hw_sink real_sink;
	const uint8_t *at, *end;
	unsigned passed;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void damage(struct tamperer *edits, uint8_t *mad, uint32_t *length)
{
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

static void deliver(void *context, const struct hw_mad *mads, size_t count)
{
	struct tamperer *tamperer = context;

	for (size_t i = 0; i < count; i++) {
		struct hw_mad mad = mads[i];
		g_autofree uint8_t *copy = g_memdup2(mad.data, mad.length);

		damage(tamperer, copy, &mad.length);
		mad.data = copy;
		tamperer->real_sink.deliver(tamperer->real_sink.context, &mad, 1);
	}
}

static void pkeys_changed(void *context)
{
	struct tamperer *tamperer = context;

	tamperer->real_sink.pkeys_changed(tamperer->real_sink.context);
}

static int open_port(struct hw_backend *backend, const struct hw_port_info *which,
		     const struct hw_sink *sink, struct hw_port **port, struct error *err)
{
	struct tamperer *tamperer = (struct tamperer *)backend->ops;

	tamperer->real_sink = *sink;
	return tamperer->real_ops->open(backend, which,
					&(struct hw_sink){ deliver, pkeys_changed, NULL, tamperer },
					port, err);
}

/* A sweep that never rests is a fault too. */
static void run_for(struct sim *sim, struct daemon *daemon, uint64_t duration)
{
	uint64_t end = sim_now(sim) + duration;

	for (unsigned steps = 0; sim_now(sim) < end; steps++) {
		uint64_t next = daemon_step(daemon);

		g_assert(steps < STEPS_MAX);
		next = MIN(MIN(next, end), sim_next_timer(sim));
		sim_advance(sim, next > sim_now(sim) ? next - sim_now(sim) : 0);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;
	struct testbed *bed = testbed_new(
		"fattree2:4:2", &(struct sim_options){ .dialect = data[0] & 1, .ipoib = true });
	struct hw_backend *backend = sim_backend_new(bed->sim, 0);
	struct tamperer tamperer = { *backend->ops, backend->ops, .at = data + 1,
				     .end = data + size };

	tamperer.ops.open = open_port;
	backend->ops = &tamperer.ops;
	struct daemon *daemon = daemon_new(
		&(struct daemon_options){ .backend = backend, .lanes = 1 + (data[0] >> 1 & 1) },
		NULL);

	g_assert(daemon);
	run_for(bed->sim, daemon, SECONDS(3));
	sim_cut(bed->sim, testbed_port(bed, "leaf1[3]"));
	sim_reboot(bed->sim, testbed_node(bed, "node00001"));
	run_for(bed->sim, daemon, SECONDS(3));
	subnet_request_sweep(daemon_subnet(daemon), SWEEP_FULL);
	run_for(bed->sim, daemon, SECONDS(3));
	daemon_free(daemon);
	sim_backend_free(backend);
	testbed_free(bed);
	return 0;
}
