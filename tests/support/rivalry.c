#include "tests/support/rivalry.h"

#include <errno.h>

#include "ib/base/union_find.h"
#include "sm/core/copies.h"
#include "sm/core/json.h"
#include "sm/core/task.h"
#include "sm/daemon/protocol.h"
#include "tests/support/managers.h"

/* Managers that are cabled together have found each other by then, even with no trap. */
#define TIME_TO_MEET SECONDS(15)

enum { SEATS = 3, ALL_SEATS = (1 << SEATS) - 1, LEAVES = 4, TENANT_HOST = 5, FIRST_KEY = 0x100 };

static const node_id hosts[SEATS] = { FIRST_HOST, MIDDLE_HOST, LAST_HOST };

static const struct subject {
	const char *target, *held;
	bool drains;
} subjects[] = {
	{ "leaf0[2]", "leaf0[2] is disabled", false },
	{ "leaf3[1]", "leaf3[1] is disabled", false },
	{ "spine0", "switch spine0 is drained", true },
	{ "spine1", "switch spine1 is drained", true },
};

enum { SUBJECTS = G_N_ELEMENTS(subjects), RELOAD = SUBJECTS };

struct seat {
	struct testbed_daemon *daemon;
	unsigned priority, file; /* the generation of its policy file */
	uint64_t away_at; /* when it last did not run, or was cut off from the tenant */
};

/* The last order on a subject, and the seats whose disks must have it. With none, anything goes. */
struct promise {
	unsigned value, holders;
};

struct rivalry {
	struct testbed *bed;
	GRand *random;
	GString *story;
	struct seat seats[SEATS];
	unsigned cables;
	uint32_t *parts;
	uint64_t recabled_at;
	struct promise promises[SUBJECTS + 1];
	unsigned generation, tenant_had;
	/* The one order that awaits its answer. */
	struct seat *asked;
	unsigned subject, value, doubted;
	int failure;
	struct error cause;
};

static unsigned below(struct rivalry *run, unsigned limit)
{
	return g_rand_int_range(run->random, 0, limit);
}

static uint64_t now_of(const struct rivalry *run)
{
	return sim_now(run->bed->sim);
}

static unsigned bit_of(const struct rivalry *run, const struct seat *seat)
{
	return 1U << (seat - run->seats);
}

static void tell(struct rivalry *run, const struct seat *seat, const char *what, unsigned number)
{
	g_string_append_printf(run->story, "%8.3f  host %u: %s %u\n", now_of(run) / 1e6,
			       hosts[seat - run->seats], what, number);
}

static void flag(struct rivalry *run, const char *what, const char *detail)
{
	if (!run->failure)
		run->failure = error_set(&run->cause, -EIO, "at %.3f, %s%s", now_of(run) / 1e6,
					 what, detail);
}

static bool runs(const struct seat *seat)
{
	return seat->daemon && !seat->daemon->paused;
}

static bool are_connected(const struct rivalry *run, node_id a, node_id b)
{
	return union_find_root(run->parts, a) == union_find_root(run->parts, b);
}

/* Each generation revokes the key of the one before. */
static char *policy_text(const struct rivalry *run, unsigned generation)
{
	return g_strdup_printf("partitions:\n  default: {full: all, ipoib: true}\n"
			       "  tenant: {pkey: %#x, full: [0x%016" G_GINT64_MODIFIER "x]}\n",
			       FIRST_KEY + generation, managers_guid(run->bed, TENANT_HOST));
}

static unsigned tenant_generation(const struct rivalry *run)
{
	struct sim_port_facts facts;

	sim_port_facts(run->bed->sim, port_id_of(run->bed->fabric, TENANT_HOST, 1), &facts);
	for (unsigned i = 0; i < facts.pkey_count; i++)
		if ((facts.pkeys[i] & 0x7fff) > FIRST_KEY && (facts.pkeys[i] & 0x7fff) != 0x7fff)
			return (facts.pkeys[i] & 0x7fff) - FIRST_KEY;
	return 0;
}

static bool may_write(const struct rivalry *run, const struct seat *seat)
{
	return runs(seat) && subnet_may_write(seat->daemon->subnet, now_of(run)) &&
	       seat->daemon->subnet->survey_cleared;
}

static void watch_masters(struct rivalry *run)
{
	for (unsigned a = 0; a < SEATS && now_of(run) > run->recabled_at + TIME_TO_MEET; a++)
		for (unsigned b = 0; b < a; b++)
			if (may_write(run, &run->seats[a]) && may_write(run, &run->seats[b]) &&
			    are_connected(run, hosts[a], hosts[b]))
				flag(run, "two masters may write", "");
}

/* A manager cannot know of a revocation if all who do were out of its reach when it looked. */
static void watch_tenant(struct rivalry *run)
{
	const struct promise *promise = &run->promises[RELOAD];
	unsigned has = tenant_generation(run) ?: run->tenant_had;

	for (unsigned i = 0; i < SEATS; i++) {
		struct seat *seat = &run->seats[i];

		if (!runs(seat) || !are_connected(run, hosts[i], TENANT_HOST))
			seat->away_at = now_of(run);
		if (has < run->tenant_had && has < promise->value && promise->holders >> i & 1 &&
		    now_of(run) > seat->away_at + TIME_TO_MEET)
			flag(run, "a revoked key has returned", "");
	}
	run->tenant_had = has;
}

static void let_pass(struct rivalry *run, uint64_t duration)
{
	for (uint64_t limit = now_of(run) + duration;
	     !run->failure && testbed_step(run->bed, limit);) {
		watch_masters(run);
		watch_tenant(run);
	}
}

/* Those that it knows of, and does not name as lacking the order. */
static unsigned vouched_for(const struct rivalry *run, const json_t *result)
{
	const struct copies *copies = slot_hold(&run->asked->daemon->subnet->copies);
	unsigned holders = bit_of(run, run->asked);

	for (unsigned i = 0; copies && i < copies->count; i++)
		for (unsigned seat = 0; seat < SEATS; seat++)
			if (copies->at[i].port_guid == managers_guid(run->bed, hosts[seat]) &&
			    !strstr(json_text_at(result, "note"), copies->at[i].name))
				holders |= 1U << seat;
	shared_release(copies);
	return holders & ~run->doubted;
}

static void take_answer(void *context, json_t *owned)
{
	struct rivalry *run = context;
	json_auto_t *answer = owned;
	json_auto_t *result = run->asked ? protocol_result(answer, NULL) : NULL;

	if (result) {
		run->promises[run->subject] =
			(struct promise){ run->value, vouched_for(run, result) };
		tell(run, run->asked, "acknowledges it for seats",
		     run->promises[run->subject].holders);
	}
	run->asked = NULL;
}

static void ask(struct rivalry *run, struct seat *seat, unsigned subject, unsigned value,
		const char *command, json_t *arguments)
{
	run->asked = seat;
	run->subject = subject;
	run->value = value;
	run->doubted = 0;
	run->promises[subject].holders = 0;
	tell(run, seat, subject == RELOAD ? command : subjects[subject].held, value);
	daemon_submit(seat->daemon->daemon, command, arguments, take_answer, run);
}

static bool shows(struct testbed_daemon *daemon, const struct subject *subject)
{
	json_auto_t *status = json_object();
	const struct task *sweep = daemon->subnet->tasks[TASK_SWEEP];

	task_type(sweep)->status(task_state(sweep), status);

	g_autofree char *text = protocol_line(json_object_get(status, "held") ?: status);

	return strstr(text, subject->held);
}

static void give_order(struct rivalry *run, struct seat *seat)
{
	unsigned index = below(run, SUBJECTS);
	const struct subject *subject = &subjects[index];
	bool closes = !shows(seat->daemon, subject) || !below(run, 4);

	ask(run, seat, index, closes,
	    !subject->drains ? "port" :
	    closes	     ? "drain" :
			       "undrain",
	    json_pack("{ss ss sb}", "target", subject->target, "action",
		      closes ? "disable" : "enable", "force", true));
}

/* Two reloads that know nothing of each other are a conflict, with no one right outcome. */
static void reload(struct rivalry *run, struct seat *seat)
{
	if (!(run->promises[RELOAD].holders & bit_of(run, seat)))
		return;
	g_autofree char *text = policy_text(run, seat->file = ++run->generation);
	g_autofree char *name = g_path_get_basename(seat->daemon->policy_path);

	testbed_write(run->bed, name, text);
	ask(run, seat, RELOAD, run->generation, "reload", json_pack("{sb}", "force", true));
}

static void operate(struct rivalry *run)
{
	for (unsigned first = below(run, SEATS), i = first; i < first + SEATS && !run->asked; i++) {
		struct seat *seat = &run->seats[i % SEATS];

		if (may_write(run, seat))
			(below(run, 3) ? give_order : reload)(run, seat);
	}
}

static void revive(struct rivalry *run, struct seat *seat)
{
	g_autofree char *text = policy_text(run, seat->file);

	if (runs(seat))
		return;
	tell(run, seat, "runs, with priority", seat->priority);
	seat->away_at = now_of(run);
	if (seat->daemon)
		seat->daemon->paused = false;
	else
		seat->daemon = testbed_start(
			run->bed, &(struct testbed_options){ .host = hosts[seat - run->seats],
							     .policy = text,
							     .priority = seat->priority,
							     .store = true });
}

static void kill_seat(struct rivalry *run, struct seat *seat)
{
	if (!seat->daemon)
		return;
	tell(run, seat, "is killed, in role", seat->daemon->subnet->role);
	if (run->asked == seat)
		run->asked = NULL;
	/* An answer that it gives as it is freed would never have been sent. */
	struct seat *asked = g_steal_pointer(&run->asked);

	testbed_kill(g_steal_pointer(&seat->daemon));
	run->asked = asked;
}

static void restart(struct rivalry *run, struct seat *seat)
{
	kill_seat(run, seat);
	revive(run, seat);
}

static void stall(struct rivalry *run, struct seat *seat)
{
	if (!runs(seat))
		return;
	tell(run, seat, "stalls, in role", seat->daemon->subnet->role);
	seat->daemon->paused = true;
}

static void lose_disk(struct rivalry *run, struct seat *seat)
{
	g_autofree char *directory =
		g_strdup_printf("%s/host%u", run->bed->directory, hosts[seat - run->seats]);

	kill_seat(run, seat);
	tell(run, seat, "loses its disk, and keeps file", seat->file);
	remove_tree(directory);
	for (unsigned i = 0; i <= RELOAD; i++)
		run->promises[i].holders &= ~bit_of(run, seat);
	/* The master cannot know yet that this copy has gone. */
	run->doubted |= bit_of(run, seat);
}

/* Two bits for each leaf say which spines it is cabled to. */
static void recable(struct rivalry *run, unsigned cables)
{
	const struct fabric *fabric = run->bed->fabric;

	g_free(run->parts);
	run->parts = union_find_new(fabric->node_count);
	run->recabled_at = now_of(run);
	for (unsigned i = 0; i < 2 * LEAVES; i++) {
		g_autofree char *name = g_strdup_printf("leaf%u[%u]", i / 2, 3 + i % 2);
		port_id port = testbed_port(run->bed, name);
		node_id leaf = fabric->ports[port].node;

		union_find_join(run->parts, i, leaf);
		if (cables >> i & 1)
			union_find_join(run->parts, leaf,
					fabric->ports[fabric->ports[port].peer].node);
		if ((cables ^ run->cables) >> i & 1)
			(cables >> i & 1 ? sim_restore : sim_cut)(run->bed->sim, port);
	}
	run->cables = cables;
}

static void split(struct rivalry *run, struct seat *seat)
{
	static const uint8_t ways[] = { 0xfc, 0xf3, 0x3f, 0xa5, 0x99, 0x30, 0xff, 0xff, 0xff };
	unsigned cables = ways[below(run, G_N_ELEMENTS(ways))];

	tell(run, seat, "sees the cables become", cables);
	recable(run, cables);
}

static void add_noise(struct rivalry *run, struct seat *seat)
{
	tell(run, seat, "loses packets, in percent", 10);
	sim_set_noise(
		run->bed->sim, hosts[seat - run->seats],
		&(struct sim_noise){ .loss = 0.1, .duplication = 0.1, .jitter = MILLISECONDS(2) });
}

static void (*const faults[])(struct rivalry *run, struct seat *seat) = {
	kill_seat, restart, stall, lose_disk, split, split, add_noise, revive, revive, revive,
};

static void judge(struct rivalry *run, struct testbed_daemon *master)
{
	for (unsigned i = 0; i < SUBJECTS; i++) {
		struct promise *promise = &run->promises[i];
		bool held = shows(master, &subjects[i]);

		if (promise->holders && promise->value && !held)
			flag(run, "this order is lost: ", subjects[i].held);
		if (promise->holders && !promise->value && held &&
		    !testbed_has_problem(master, "order_conflict"))
			flag(run, "this order is back: ", subjects[i].held);
		*promise = (struct promise){ held, ALL_SEATS };
	}
	if (run->promises[RELOAD].holders && tenant_generation(run) != run->promises[RELOAD].value)
		flag(run, "the last policy is not in force", "");
	run->promises[RELOAD] = (struct promise){ tenant_generation(run), ALL_SEATS };
}

static bool is_at_rest(const struct rivalry *run)
{
	for (const struct seat *seat = run->seats; seat < run->seats + SEATS; seat++) {
		const struct task *ha = seat->daemon->subnet->tasks[TASK_HA];
		json_auto_t *status = json_object();

		task_type(ha)->status(task_state(ha), status);
		if (seat->priority == SEATS)
			return !run->asked && testbed_master(run->bed) == seat->daemon &&
			       json_integer_value(json_object_get(
				       json_object_get(status, "replication"), "standbys")) ==
				       SEATS - 1;
	}
	return false;
}

/* With every fault mended, the best manager must come to rule with all that was promised. */
static void mend_and_judge(struct rivalry *run)
{
	tell(run, run->seats, "sees the cables become", 0xff);
	recable(run, 0xff);
	for (unsigned i = 0; i < SEATS; i++) {
		sim_set_noise(run->bed->sim, hosts[i], &(struct sim_noise){ 0 });
		revive(run, &run->seats[i]);
	}
	for (unsigned quiet = 0, waited = 0; quiet < 3 && !run->failure; waited++) {
		let_pass(run, SECONDS(1));
		quiet = is_at_rest(run) ? quiet + 1 : 0;
		if (waited > 150)
			flag(run, "the managers do not come to rest", "");
	}
	if (!run->failure)
		judge(run, testbed_master(run->bed));
}

static void play(struct rivalry *run, unsigned count)
{
	static const uint64_t pauses[] = { 1000,       MILLISECONDS(30), MILLISECONDS(700),
					   SECONDS(3), SECONDS(3),	 SECONDS(8),
					   SECONDS(20) };

	mend_and_judge(run);
	while (count-- && !run->failure) {
		operate(run);
		let_pass(run, below(run, pauses[below(run, 4)]));
		faults[below(run, G_N_ELEMENTS(faults))](run, &run->seats[below(run, SEATS)]);
		let_pass(run, below(run, pauses[below(run, G_N_ELEMENTS(pauses))]));
		if (!count || !below(run, 10))
			mend_and_judge(run);
	}
}

int rivalry_run(uint32_t seed, enum dialect dialect, unsigned count, struct error *err)
{
	struct rivalry run = {
		.bed = testbed_new(
			"fattree2:4",
			&(struct sim_options){ .dialect = dialect, .seed = seed, .ipoib = true }),
		.random = g_rand_new_with_seed(seed),
		.story = g_string_new(NULL),
		.cables = 0xff,
		.generation = 1,
	};

	g_random_set_seed(seed);
	for (unsigned i = 0; i < SEATS; i++)
		run.seats[i] = (struct seat){ .priority = 1 + (seed + i) % SEATS, .file = 1 };
	play(&run, count);
	if (run.failure) {
		fputs(run.story->str, stderr);
		error_set(err, run.failure, "three managers, seed %u: %s", seed, run.cause.text);
	}
	run.asked = NULL;
	testbed_free(run.bed);
	g_rand_free(run.random);
	g_string_free(run.story, true);
	g_free(run.parts);
	return run.failure;
}
