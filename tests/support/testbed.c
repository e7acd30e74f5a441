#include "tests/support/testbed.h"

#include <errno.h>
#include <ftw.h>
#include <infiniband/umad_types.h>

#include "hw/sim/backend.h"
#include "ib/names.h"
#include "ib/topology/topology.h"
#include "ib/verify/verify.h"
#include "sm/core/journal.h"
#include "sm/core/json.h"
#include "sm/daemon/protocol.h"
#include "tests/support/tamperer.h"

enum { STEPS_PER_INSTANT_MAX = 5000000 };

struct testbed *testbed_on(struct fabric *fabric, const struct sim_options *options)
{
	struct testbed *bed = g_new0(struct testbed, 1);

	mai_init();
	bed->fabric = fabric;
	bed->sim = sim_new(fabric, options ?: &(struct sim_options){ .dialect = fabric->dialect });
	bed->directory = g_dir_make_tmp("maism-XXXXXX", NULL);
	bed->daemons = g_ptr_array_new();
	g_assert(bed->directory);
	return bed;
}

struct testbed *testbed_new(const char *topology, const struct sim_options *options)
{
	struct fabric *fabric;
	struct error err;

	if (topology_load(topology, options ? options->dialect : DIALECT_INFINIBAND, &fabric, &err))
		g_error("%s", err.text);
	return testbed_on(fabric, options);
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *facts,
			G_GNUC_UNUSED int type, G_GNUC_UNUSED struct FTW *place)
{
	return remove(path);
}

void remove_tree(const char *directory)
{
	nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void testbed_free(struct testbed *bed)
{
	while (bed->daemons->len)
		testbed_kill(bed->daemons->pdata[0]);
	g_ptr_array_unref(bed->daemons);
	sim_free(bed->sim);
	shared_release(bed->fabric);
	remove_tree(bed->directory);
	g_free(bed->directory);
	g_free(bed);
}

port_id testbed_port(const struct testbed *bed, const char *name)
{
	struct error err;
	node_id node;
	port_id port;

	if (names_resolve(bed->fabric, name, &node, &port, &err))
		g_error("%s", err.text);
	if (port != NO_PORT)
		return port;
	return port_id_of(bed->fabric, node, !node_is_switch(&bed->fabric->nodes[node]));
}

node_id testbed_node(const struct testbed *bed, const char *name)
{
	return bed->fabric->ports[testbed_port(bed, name)].node;
}

static void write_file(const char *path, const char *text)
{
	if (!g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL))
		g_error("cannot write %s", path);
}

void testbed_write(const struct testbed *bed, const char *name, const char *text)
{
	g_autofree char *path = g_build_filename(bed->directory, name, NULL);

	write_file(path, text);
}

static char *path_if(bool wanted, const struct testbed *bed, node_id host, const char *suffix)
{
	return wanted ? g_strdup_printf("%s/host%u%s", bed->directory, host, suffix) : NULL;
}

struct testbed_daemon *testbed_try_start(struct testbed *bed, const struct testbed_options *options,
					 struct error *err)
{
	struct testbed_options chosen = options ? *options : (struct testbed_options){ 0 };
	struct testbed_daemon *daemon = g_new(struct testbed_daemon, 1);

	*daemon = (struct testbed_daemon){
		.bed = bed,
		.backend = sim_backend_new(bed->sim, chosen.host),
		.policy_path = path_if(chosen.policy, bed, chosen.host, ".yaml"),
		.state_directory = path_if(chosen.store, bed, chosen.host, ""),
		.socket_path = path_if(chosen.socket, bed, chosen.host, ".sock"),
	};
	if (chosen.tamperer)
		tamperer_install(chosen.tamperer, daemon->backend);
	if (chosen.policy)
		write_file(daemon->policy_path, chosen.policy);

	struct daemon_options settings = {
		.backend = daemon->backend,
		.policy_path = daemon->policy_path,
		.state_directory = daemon->state_directory,
		.socket_path = daemon->socket_path,
		.log = g_getenv("TESTBED_LOG") ? stderr : NULL,
		.lanes = chosen.lanes,
		.has_priority = chosen.priority,
		.priority = chosen.priority,
		.observe = chosen.observe,
		.force = chosen.force,
	};

	daemon->daemon = daemon_new(&settings, err);
	if (!daemon->daemon) {
		testbed_kill(daemon);
		return NULL;
	}
	daemon->subnet = daemon_subnet(daemon->daemon);
	g_ptr_array_add(bed->daemons, daemon);
	return daemon;
}

struct testbed_daemon *testbed_start(struct testbed *bed, const struct testbed_options *options)
{
	struct error err;
	struct testbed_daemon *daemon = testbed_try_start(bed, options, &err);

	if (!daemon)
		g_error("%s", err.text);
	return daemon;
}

void testbed_kill(struct testbed_daemon *daemon)
{
	g_ptr_array_remove(daemon->bed->daemons, daemon);
	daemon_free(daemon->daemon);
	sim_backend_free(daemon->backend);
	g_free(daemon->policy_path);
	g_free(daemon->state_directory);
	g_free(daemon->socket_path);
	g_free(daemon);
}

void testbed_stop(struct testbed_daemon *daemon)
{
	daemon_stop(daemon->daemon);
	if (!testbed_run_until(daemon->bed, daemon_has_stopped(daemon->daemon), SECONDS(5)))
		g_error("the daemon did not stop");
	testbed_kill(daemon);
}

struct testbed_daemon *testbed_master(const struct testbed *bed)
{
	struct testbed_daemon *master = NULL;

	for (unsigned i = 0; i < bed->daemons->len; i++) {
		struct testbed_daemon *daemon = bed->daemons->pdata[i];

		if (daemon->paused || daemon->subnet->role != SM_MASTER)
			continue;
		if (master)
			return NULL;
		master = daemon;
	}
	return master;
}

static uint64_t step_daemon(struct testbed_daemon *daemon)
{
	uint64_t settled = daemon->subnet->settled_sweeps;
	uint64_t next = daemon->paused ? NEVER : daemon_step(daemon->daemon);

	if (daemon->term != daemon->subnet->term)
		daemon->settled_before_term = settled;
	daemon->term = daemon->subnet->term;
	return next;
}

bool testbed_step(struct testbed *bed, uint64_t limit)
{
	uint64_t now = sim_now(bed->sim), next = limit;

	for (unsigned i = 0; i < bed->daemons->len; i++) {
		uint64_t due = step_daemon(bed->daemons->pdata[i]);

		next = MIN(next, due);
	}
	if (++bed->steps > STEPS_PER_INSTANT_MAX)
		g_error("a manager keeps asking to be stepped at once, so the clock cannot move");
	if (next == 0 && limit > 0)
		return true;
	next = MIN(next, sim_next_timer(bed->sim));
	sim_advance(bed->sim, MAX(next, now) - now);
	if (next > now)
		bed->steps = 0;
	return now < limit;
}

void testbed_run_for(struct testbed *bed, uint64_t duration)
{
	uint64_t limit = sim_now(bed->sim) + duration;

	while (testbed_step(bed, limit))
		continue;
}

const struct snapshot *testbed_snapshot(const struct testbed_daemon *daemon)
{
	const struct snapshot *snapshot = slot_hold(&daemon->subnet->snapshot);

	shared_release(snapshot); /* the slot still holds it */
	return snapshot;
}

/* A number that changes with each Set and each snapshot; 0 while no master has settled. */
static uint64_t activity(struct testbed *bed)
{
	struct testbed_daemon *master = testbed_master(bed);
	const struct snapshot *snapshot = master ? testbed_snapshot(master) : NULL;
	struct sim_stats stats;

	if (!snapshot || snapshot->term != master->subnet->term ||
	    master->subnet->settled_sweeps == master->settled_before_term)
		return 0;
	uint64_t sum = 1 + snapshot->generation;

	sim_stats(bed->sim, &stats);
	for (unsigned attribute = 0; attribute < SIM_ATTRIBUTES; attribute++)
		sum += stats.sets[attribute];
	return sum;
}

bool testbed_settle(struct testbed *bed)
{
	uint64_t limit = sim_now(bed->sim) + SECONDS(120), quiet_since = 0, last = 0;

	while (sim_now(bed->sim) < limit) {
		testbed_run_for(bed, MILLISECONDS(250));

		uint64_t latest = activity(bed);

		if (!latest || latest != last)
			quiet_since = sim_now(bed->sim);
		else if (sim_now(bed->sim) - quiet_since >= SECONDS(1))
			return testbed_master(bed)->subnet->sound;
		last = latest;
	}
	return false;
}

int testbed_check_fabric(struct testbed *bed, struct error *err)
{
	struct fabric *fabric = sim_fabric(bed->sim);
	struct routes *routes = sim_routes(bed->sim);
	struct verdict verdict;

	verify_routes(fabric, routes, VERIFY_ALL, &verdict);
	/* Only the simulator knows the lanes. */
	if (verdict.loop_length && !sim_has_credit_loop(bed->sim, NULL))
		verdict.loop_length = 0;

	int status = verdict_error(&verdict, fabric, err);

	for (port_id port = 0; port < fabric->port_count && !status; port++) {
		if (fabric->ports[port].peer != NO_PORT && fabric->ports[port].state != PORT_ACTIVE)
			status = error_set(err, -EIO, "%s is not Active",
					   port_name(fabric, port).text);
		else if (port_is_addressable(fabric, port) && !fabric->ports[port].lid)
			status =
				error_set(err, -EIO, "%s has no LID", port_name(fabric, port).text);
	}
	shared_release(routes);
	shared_release(fabric);
	return status;
}

bool testbed_exchange(struct testbed *bed, node_id host, Mai_t *mad)
{
	MaiPortSpec_t spec = { .backend = sim_backend_new(bed->sim, host) };
	bool is_smp = mad->base.mclass % 0x80 == UMAD_CLASS_SUBN_LID_ROUTED;
	MaiPortInfo_t port;
	IBhandle_t channel;
	uint32_t count = 0;

	if (mai_attach(&spec, &port, NULL, 0) ||
	    mai_open(is_smp ? MAI_SMI_QP : MAI_GSI_QP, port.dev, port.port, &channel) ||
	    mai_request(channel, mad, MILLISECONDS(200), 0))
		g_error("node %u cannot send that request", host);
	testbed_run_until(bed, count || !mai_recv_batch(channel, mad, 1, MAI_RECV_NOWAIT, &count),
			  MILLISECONDS(300));
	mai_detach(port.dev, port.port);
	sim_backend_free(spec.backend);
	return count && mad->type == MAI_TYPE_EXTERNAL;
}

static void keep_answer(void *place, json_t *answer)
{
	*(json_t **)place = answer;
}

json_t *testbed_call(struct testbed_daemon *daemon, const char *command, const char *arguments,
		     struct error *err)
{
	json_t *parsed = json_loads(arguments ?: "{}", 0, NULL);
	json_auto_t *answer = NULL;

	g_assert(parsed);
	daemon_submit(daemon->daemon, command, parsed, keep_answer, &answer);
	if (!testbed_run_until(daemon->bed, answer, SECONDS(PROTOCOL_CALL_SECONDS)))
		g_error("\"%s\" was never answered", command);
	return protocol_result(answer, err);
}

json_t *testbed_reload(struct testbed_daemon *daemon, const char *policy, struct error *err)
{
	g_assert(daemon->policy_path);
	write_file(daemon->policy_path, policy);
	return testbed_call(daemon, "reload", NULL, err);
}

static unsigned scan_events(const struct testbed_daemon *daemon, const char *kind, const char *text,
			    GString *lines)
{
	struct journal *journal = daemon->subnet->journal;
	uint64_t id = journal_last_restored(journal);
	unsigned count = 0;

	for (struct event *event; (event = journal_next(journal, id)); g_free(event)) {
		id = event->id;
		count += (!kind || strcmp(event->kind, kind) == 0) &&
			 (!text || strstr(event->text, text));
		if (lines)
			g_string_append_printf(lines, "%s: %s\n", event->kind, event->text);
	}
	return count;
}

unsigned testbed_count_events(const struct testbed_daemon *daemon, const char *kind,
			      const char *text)
{
	return scan_events(daemon, kind, text, NULL);
}

char *testbed_events(const struct testbed_daemon *daemon)
{
	GString *lines = g_string_new(NULL);

	scan_events(daemon, NULL, NULL, lines);
	return g_string_free(lines, FALSE);
}

bool testbed_has_problem(struct testbed_daemon *daemon, const char *kind)
{
	unsigned count;
	json_auto_t *problems = journal_problems(daemon->subnet->journal, UINT_MAX, &count);

	for (unsigned i = 0; i < count; i++)
		if (strcmp(json_text_at(json_array_get(problems, i), "kind"), kind) == 0)
			return true;
	return false;
}
