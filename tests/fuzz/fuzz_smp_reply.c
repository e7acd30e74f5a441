/*
 * Sweeps or examines a fabric whose replies and traps are damaged. After a byte of choices, the
 * input is edits of 5 bytes: how many MADs to let pass, what to do, where (two), and with what
 * value.
 *
 * A run costs what it sends. So the fabric is the least that has a loop, its tables are short, and
 * the run ends with the first stage that uses up the edits.
 */
#include "ib/topology/topology.h"
#include "tests/support/examination.h"

enum { EDIT_SIZE = 5, TID_END = 16, STEPS_MAX = 100000 };
enum choice {
	CHOOSE_OMNIPATH = 1,
	CHOOSE_TWO_LANES = 2,
	CHOOSE_WHOLE_RUN = 4,
	CHOOSE_DOCTOR = 8,
	CHOOSE_VPORTS = 16,
	CHOOSE_GUARDS = 32
};

static const char topology[] = "Hca 1 \"a\"\n[1] \"s\"[1]\n\n"
			       "Hca 1 \"b\"\n[1] \"t\"[1]\n\n"
			       "Switch 3 \"s\"\n[1] \"a\"[1]\n[2] \"t\"[2]\n[3] \"t\"[3]\n\n"
			       "Switch 3 \"t\"\n[1] \"b\"[1]\n[2] \"s\"[2]\n[3] \"s\"[3]\n";

static const char guards[] = "congestion_control: {enabled: true}\n"
			     "links: {switches: {full_width: true, max_dropped_lanes: 1}}\n"
			     "topology: {file: plan, enforce: [cables, guids, names]}\n";

struct edits {
	const uint8_t *at, *end;
	unsigned passed;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
void trace_nothing(void);
const char *__asan_default_options(void); /* NOLINT(bugprone-reserved-identifier) */

/* See mk/fuzz.mk. */
__attribute__((no_sanitize("coverage"))) void trace_nothing(void)
{
}

/* To see who allocated, repeat a run with ASAN_OPTIONS=malloc_context_size=30. */
const char *__asan_default_options(void) /* NOLINT(bugprone-reserved-identifier) */
{
	return "malloc_context_size=3";
}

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
static void run_stage(struct testbed *bed)
{
	uint64_t end = sim_now(bed->sim) + SECONDS(1);

	for (unsigned steps = 0; testbed_step(bed, end); steps++)
		g_assert(steps < STEPS_MAX);
}

static struct testbed *make_bed(enum dialect dialect)
{
	struct fabric *fabric;
	struct error err;

	if (topology_parse("fabric", topology, dialect, &fabric, &err))
		g_error("%s", err.text);
	for (struct node *node = fabric->nodes; node < fabric->nodes + fabric->node_count; node++) {
		node->partition_cap = node->enforcement_cap = 8;
		node->lft_cap = node_is_switch(node) ? 2 * LFT_BLOCK : 0;
		node->mft_cap = node_is_switch(node) ? 32 : 0;
	}
	return testbed_on(fabric, &(struct sim_options){ .dialect = dialect, .ipoib = true });
}

static void add_vports(struct testbed *bed)
{
	for (unsigned at = 0; at < 3; at++)
		sim_vport_add(bed->sim, testbed_port(bed, at ? "b" : "a"), 0xaa00 + at, at % 2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;
	struct testbed *bed = make_bed(data[0] & CHOOSE_OMNIPATH);
	bool has_vports = data[0] & CHOOSE_VPORTS && !(data[0] & CHOOSE_OMNIPATH);
	struct edits edits = { data + 1, data + size, 0 };
	struct tamperer tamperer = { .change = damage, .context = &edits };
	bool examines = data[0] & CHOOSE_DOCTOR;
	bool has_guards = data[0] & CHOOSE_GUARDS;

	if (has_guards)
		testbed_write(bed, "plan", topology);
	struct testbed_daemon *daemon = testbed_start(
		bed,
		&(struct testbed_options){ .tamperer = examines ? NULL : &tamperer,
					   .policy = has_vports ? "subnet: {virtual_ports: true}" :
						     has_guards ? guards :
								  NULL,
					   .lanes = data[0] & CHOOSE_TWO_LANES ? 2 : 1 });
	bool whole = data[0] & CHOOSE_WHOLE_RUN;

	if (has_vports)
		add_vports(bed);
	run_stage(bed);
	if (examines)
		json_decref(examine(bed, &(struct examination){ .tamperer = &tamperer }));
	if (whole || edits.end - edits.at >= EDIT_SIZE) {
		sim_cut(bed->sim, testbed_port(bed, "s[2]"));
		sim_reboot(bed->sim, testbed_node(bed, "b"));
		run_stage(bed);
		if (has_vports) {
			add_vports(bed);
			run_stage(bed);
		}
	}
	if (whole || edits.end - edits.at >= EDIT_SIZE) {
		subnet_request_sweep(daemon->subnet, SWEEP_FULL);
		run_stage(bed);
	}
	testbed_free(bed);
	return 0;
}
