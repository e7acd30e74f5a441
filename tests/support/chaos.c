#include "tests/support/chaos.h"

#include <errno.h>
#include <infiniband/umad_sm.h>

#include "hw/sim/adaptive.h"
#include "ib/attr_adaptive.h"
#include "ib/attr_ib.h"
#include "ib/names.h"
#include "tests/support/balance.h"
#include "tests/support/guests.h"

#define POLICY                                                                                     \
	"pm: {enabled: false}\ndamping: {hold: 5s, max_hold: 20s}\n"                               \
	"routing: {rebalance_delay: %ums, threads: 1, adaptive: %s}\n%s"

/* On these small fabrics, only this leaves so much to write that a repair overtakes it. */
#define NARROW                                                                                     \
	"sweep: {window: 1}\npartitions: {default: {full: all, ipoib: true}, red: {pkey: 16, %s: " \
	"all}}\n"

enum { RED = 16, NARROW_DELAY = 300 };

struct chaos {
	struct testbed *bed;
	struct testbed_daemon *master;
	GRand *random;
	GString *story;
	GArray *cut, *off; /* ports and nodes that stay so across rounds */
	GPtrArray *drained;
	uint64_t next_guid;
	bool is_narrow, red_is_full;
	bool may_adapt, adapts;
	unsigned editions;
};

static unsigned below(struct chaos *chaos, unsigned limit)
{
	return g_rand_int_range(chaos->random, 0, (int)limit);
}

/* Never the manager's own. */
static node_id any_node(struct chaos *chaos, enum node_type type)
{
	for (;;) {
		node_id node = 1 + below(chaos, chaos->bed->fabric->node_count - 1);

		if (chaos->bed->fabric->nodes[node].type == type)
			return node;
	}
}

static node_id home_switch(const struct chaos *chaos)
{
	return chaos->bed->fabric->ports[port_of(chaos->bed->fabric, 0, 1)->peer].node;
}

/* A switch's port that was built with a cable, but not the manager's. */
static port_id any_port(struct chaos *chaos, bool between_switches)
{
	const struct fabric *fabric = chaos->bed->fabric;

	for (;;) {
		port_id port = below(chaos, fabric->port_count), peer = fabric->ports[port].peer;

		if (peer != NO_PORT && node_is_switch(node_of(fabric, port)) &&
		    fabric->ports[peer].node &&
		    (!between_switches || port_joins_switches(fabric, port)))
			return port;
	}
}

static void tell(struct chaos *chaos, const char *what, const char *whom)
{
	g_string_append_printf(chaos->story, "%.3f %s %s\n", sim_now(chaos->bed->sim) / 1e6, what,
			       whom);
}

static port_id on_port(struct chaos *chaos, const char *what, port_id port)
{
	tell(chaos, what, port_name(chaos->bed->fabric, port).text);
	return port;
}

static node_id on_node(struct chaos *chaos, const char *what, node_id node)
{
	tell(chaos, what, node_name(chaos->bed->fabric, node).text);
	return node;
}

/* Sometimes a few steps only, so that the next fault strikes in the middle of a sweep. */
static void pause_a_while(struct chaos *chaos)
{
	unsigned kind = below(chaos, 3);

	for (unsigned steps = kind ? 0 : below(chaos, 40); steps; steps--)
		testbed_step(chaos->bed, sim_now(chaos->bed->sim) + MILLISECONDS(1));
	if (kind)
		testbed_run_for(chaos->bed,
				below(chaos, kind == 1 ? MILLISECONDS(150) : SECONDS(3)));
}

static void cut_cable(struct chaos *chaos)
{
	port_id port = on_port(chaos, "cut", any_port(chaos, below(chaos, 4)));

	if (sim_cut(chaos->bed->sim, port) == 0)
		g_array_append_val(chaos->cut, port);
}

static void restore_cables(struct chaos *chaos)
{
	for (; chaos->cut->len; g_array_remove_index(chaos->cut, 0))
		sim_restore(chaos->bed->sim,
			    on_port(chaos, "restore", g_array_index(chaos->cut, port_id, 0)));
}

static void end_noise(struct chaos *chaos)
{
	sim_set_noise(chaos->bed->sim, NO_NODE,
		      &(struct sim_noise){ .delay = chaos->is_narrow ? NARROW_DELAY : 0 });
}

static void cut_unheard(struct chaos *chaos)
{
	tell(chaos, "lose", "every MAD");
	sim_set_noise(chaos->bed->sim, NO_NODE, &(struct sim_noise){ .loss = 1 });
	cut_cable(chaos);
	testbed_run_for(chaos->bed, MILLISECONDS(300));
	end_noise(chaos);
}

static void reboot(struct chaos *chaos)
{
	sim_reboot(chaos->bed->sim,
		   on_node(chaos, "reboot",
			   any_node(chaos, below(chaos, 2) ? NODE_SWITCH : NODE_ADAPTER)));
}

static void power_off(struct chaos *chaos)
{
	node_id node = any_node(chaos, below(chaos, 2) ? NODE_SWITCH : NODE_ADAPTER);

	if (node == home_switch(chaos))
		return;
	sim_power(chaos->bed->sim, on_node(chaos, "power off", node), false);
	g_array_append_val(chaos->off, node);
}

static void power_on(struct chaos *chaos)
{
	for (; chaos->off->len; g_array_remove_index(chaos->off, 0))
		sim_power(chaos->bed->sim,
			  on_node(chaos, "power on", g_array_index(chaos->off, node_id, 0)), true);
}

static void fall_silent(struct chaos *chaos)
{
	node_id node = on_node(chaos, "silence",
			       any_node(chaos, below(chaos, 3) ? NODE_SWITCH : NODE_ADAPTER));

	sim_silence(chaos->bed->sim, node, true);
	if (below(chaos, 2))
		cut_cable(chaos);
	testbed_run_for(chaos->bed, below(chaos, below(chaos, 4) ? SECONDS(12) : SECONDS(60)));
	sim_silence(chaos->bed->sim, on_node(chaos, "wake", node), false);
}

static void swap_cables(struct chaos *chaos)
{
	port_id a = on_port(chaos, "swap", any_port(chaos, false));

	port_id b = on_port(chaos, "with", any_port(chaos, false));

	/* Hands take a while, so no write that began before the plugs came out is still on its way.
	 */
	sim_cut(chaos->bed->sim, a);
	sim_cut(chaos->bed->sim, b);
	testbed_run_for(chaos->bed, SECONDS(2));
	sim_restore(chaos->bed->sim, a);
	sim_restore(chaos->bed->sim, b);
	sim_swap_cables(chaos->bed->sim, a, b);
}

static void replace_switch(struct chaos *chaos)
{
	sim_replace(chaos->bed->sim, on_node(chaos, "replace", any_node(chaos, NODE_SWITCH)),
		    chaos->next_guid += 16);
}

static void flap(struct chaos *chaos)
{
	port_id port = on_port(chaos, "flap", any_port(chaos, below(chaos, 4)));

	for (unsigned flaps = 1 + below(chaos, 6); flaps; flaps--) {
		sim_cut(chaos->bed->sim, port);
		testbed_run_for(chaos->bed, below(chaos, MILLISECONDS(400)));
		sim_restore(chaos->bed->sim, port);
		testbed_run_for(chaos->bed, below(chaos, MILLISECONDS(400)));
	}
}

static void report_errors(struct chaos *chaos)
{
	port_id port = on_port(chaos, "errors at", any_port(chaos, true));

	for (unsigned traps = 0; traps < 12; traps++) {
		sim_raise_trap(chaos->bed->sim, port, UMAD_SM_LINK_INTEGRITY_THRESHOLD_TRAP);
		testbed_run_for(chaos->bed, MILLISECONDS(20));
	}
}

static void degrade(struct chaos *chaos)
{
	sim_degrade(chaos->bed->sim, on_port(chaos, "degrade", any_port(chaos, true)),
		    (struct link_rate){ .width = below(chaos, 2) });
}

static void add_noise(struct chaos *chaos)
{
	tell(chaos, "add", "noise");
	sim_set_noise(chaos->bed->sim, NO_NODE,
		      &(struct sim_noise){ .loss = 0.15,
					   .duplication = 0.1,
					   .delay = 100,
					   .jitter = MILLISECONDS(2) });
}

static void lose_own_link(struct chaos *chaos)
{
	port_id own = on_port(chaos, "cut and restore", port_id_of(chaos->bed->fabric, 0, 1));

	sim_cut(chaos->bed->sim, own);
	pause_a_while(chaos);
	sim_restore(chaos->bed->sim, own);
}

static void lose_adapter(struct chaos *chaos)
{
	sim_unplug(chaos->bed->sim, on_node(chaos, "unplug and plug", 0), true);
	pause_a_while(chaos);
	sim_unplug(chaos->bed->sim, 0, false);
}

/* A refusal is a fair answer: the switch may be away, or the only way to some hosts. */
static bool order(struct chaos *chaos, const char *command, const char *target)
{
	g_autofree char *arguments = g_strdup_printf("{\"target\": \"%s\"}", target);

	tell(chaos, command, target);
	json_auto_t *result = testbed_call(chaos->master, command, arguments, NULL);

	return result != NULL;
}

static void drain(struct chaos *chaos)
{
	const struct fabric *fabric = chaos->bed->fabric;
	struct name target = below(chaos, 2) ? node_name(fabric, any_node(chaos, NODE_SWITCH)) :
					       port_name(fabric, any_port(chaos, true));

	if (order(chaos, "drain", target.text))
		g_ptr_array_add(chaos->drained, g_strdup(target.text));
}

static void undrain(struct chaos *chaos)
{
	for (; chaos->drained->len; g_ptr_array_remove_index(chaos->drained, 0))
		order(chaos, "undrain", chaos->drained->pdata[0]);
}

/* A manager that is not master takes a file that it has had before for an old one. */
static char *policy_text(struct chaos *chaos)
{
	g_autofree char *narrow = g_strdup_printf(NARROW, chaos->red_is_full ? "full" : "limited");

	return g_strdup_printf(POLICY, 3000 + (chaos->editions += chaos->may_adapt),
			       chaos->adapts ? "true" : "false", chaos->is_narrow ? narrow : "");
}

static void discard(void *context G_GNUC_UNUSED, json_t *answer)
{
	json_decref(answer);
}

/* Nobody waits for it, so that the fault strikes while it is being written. */
static void begin_long_write(struct chaos *chaos)
{
	const char *command = below(chaos, 3) ? "reload" : "rebalance";
	uint64_t sets = managers_count_sets(chaos->bed, 0) + below(chaos, 16);

	tell(chaos, "begin to", command);
	if (!strcmp(command, "reload")) {
		chaos->red_is_full = !chaos->red_is_full;
		g_autofree char *policy = policy_text(chaos);

		g_file_set_contents(chaos->master->policy_path, policy, -1, NULL);
	}
	daemon_submit(chaos->master->daemon, command, json_pack("{sb}", "force", true), discard,
		      NULL);
	testbed_run_until(chaos->bed, managers_count_sets(chaos->bed, 0) > sets, MILLISECONDS(200));
}

static void start_master(struct chaos *chaos)
{
	g_autofree char *policy = policy_text(chaos);

	chaos->master = testbed_start(chaos->bed, &(struct testbed_options){
							  .policy = policy,
						  });
}

/* Nobody waits for either, so that the next fault strikes while switches are started or stopped. */
static void change_course(struct chaos *chaos)
{
	chaos->adapts = !chaos->adapts || below(chaos, 2);
	g_autofree char *policy = policy_text(chaos);
	uint64_t sets = managers_count_sets(chaos->bed, 0) + below(chaos, 40);

	if (below(chaos, 2)) {
		tell(chaos, "restart", chaos->adapts ? "adaptive" : "static");
		testbed_kill(chaos->master);
		start_master(chaos);
	} else {
		tell(chaos, "reload", chaos->adapts ? "adaptive" : "static");
		g_file_set_contents(chaos->master->policy_path, policy, -1, NULL);
		daemon_submit(chaos->master->daemon, "reload", json_object(), discard, NULL);
	}
	testbed_run_until(chaos->bed, managers_count_sets(chaos->bed, 0) > sets, SECONDS(2));
}

static void (*const faults[])(struct chaos *chaos) = {
	cut_cable, cut_cable,	  restore_cables, cut_unheard,	  reboot,  reboot,	  power_off,
	power_on,  fall_silent,	  swap_cables,	  replace_switch, flap,	   report_errors, degrade,
	add_noise, lose_own_link, lose_adapter,	  drain,	  undrain,
};

static int check_watch(struct chaos *chaos, struct error *err)
{
	struct sim_stats stats;

	sim_stats(chaos->bed->sim, &stats);
	if (stats.unsafe_choices)
		return error_set(err, -EINVAL, "a write left an unsafe choice: %s",
				 stats.first_unsafe);
	return stats.credit_loops ?
		       error_set(err, -ELOOP, "a write left a credit loop: %s", stats.first_loop) :
		       0;
}

static int check_keys(struct chaos *chaos, struct error *err)
{
	const struct fabric *built = chaos->bed->fabric;
	const struct fabric *seen = testbed_snapshot(chaos->master)->fabric;

	for (node_id host = 0; chaos->is_narrow && host < built->node_count; host++) {
		node_id known = fabric_find_node(seen, built->nodes[host].guid);

		if (built->nodes[host].type == NODE_ADAPTER && known != NO_NODE &&
		    !seen->nodes[known].absent &&
		    guests_key(chaos->bed, port_id_of(built, host, 1), RED) !=
			    (chaos->red_is_full ? PKEY_FULL | RED : RED))
			return error_set(err, -EIO, "%s does not hold the keys of the last reload",
					 node_name(built, host).text);
	}
	return 0;
}

/* No accident may pass for a surprise, or leave a switch out. */
static int check_adaptive(struct chaos *chaos, struct error *err)
{
	json_auto_t *status =
		chaos->may_adapt ? testbed_call(chaos->master, "status", NULL, NULL) : NULL;
	const json_t *adaptive = json_object_get(status, "adaptive");

	if (testbed_has_problem(chaos->master, "adaptive_failed") ||
	    testbed_has_problem(chaos->master, "groups_refused"))
		return error_set(err, -EIO, "adaptive routing has failed");
	if (json_integer_at(adaptive, "switches") !=
	    (chaos->adapts ? json_integer_at(adaptive, "able_switches") : 0))
		return error_set(err, -EIO, "adaptive routing is %s",
				 json_text_at(adaptive, "text"));
	return 0;
}

static int await_soundness(struct chaos *chaos, struct error *err)
{
	int failure = -1;

	/* A fault whose trap was lost waits for the periodic sweep. */
	for (unsigned tries = 0; failure && tries < 8; tries++) {
		testbed_run_for(chaos->bed, tries ? SECONDS(6) : 0);
		failure =
			testbed_settle(chaos->bed) ? 0 : error_set(err, -EIO, "it does not settle");
		failure = traffic_check_unicast(chaos->bed, err)	   ?:
				  traffic_check_broadcast(chaos->bed, err) ?:
				  check_keys(chaos, err)		   ?:
				  check_adaptive(chaos, err)		   ?:
									     failure;
	}
	return check_watch(chaos, err) ?: failure;
}

static uint64_t count_writes(struct chaos *chaos)
{
	struct sim_stats stats;
	uint64_t writes = 0;

	sim_stats(chaos->bed->sim, &stats);
	for (unsigned attribute = UMAD_SM_ATTR_GUID_INFO; attribute <= UMAD_SM_ATTR_MCAST_FT;
	     attribute++)
		if (attribute != UMAD_SM_ATTR_SLVL_TABLE ||
		    sim_dialect(chaos->bed->sim) != DIALECT_INFINIBAND)
			writes += stats.sets[attribute];
	return writes + stats.sets[sim_attribute_slot(MELLANOX_ATTR_ADAPTIVE_GROUPS)] +
	       stats.sets[sim_attribute_slot(MELLANOX_ATTR_ADAPTIVE_LFT)] +
	       stats.sets[OPA_ATTR_PORT_GROUP] + stats.sets[OPA_ATTR_PORT_GROUP_FORWARDING];
}

/* An audit repeats a Set of SL2VL for all inputs, so these are judged by what they hold. */
static GBytes *read_lane_maps(struct chaos *chaos)
{
	const struct fabric *fabric = chaos->bed->fabric;
	GByteArray *maps = g_byte_array_new();
	uint8_t map[SIM_ATTRIBUTE_MAX];

	for (port_id out = 0; fabric->dialect == DIALECT_INFINIBAND && out < fabric->port_count;
	     out++)
		for (unsigned in = 0; in <= node_of(fabric, out)->port_count; in++)
			if (sim_read(chaos->bed->sim, out, UMAD_SM_ATTR_SLVL_TABLE,
				     in << 8 | fabric->ports[out].number, map) > 0)
				g_byte_array_append(maps, map, IB_SL2VL_SIZE);
	return g_byte_array_free_to_bytes(maps);
}

/* A hold that ends, or a rebalance, may write at any time, so the sweep gets no time to meet one.
 */
static int confirm_by_full_sweep(struct chaos *chaos, struct error *err)
{
	testbed_run_for(chaos->bed, SECONDS(35));
	int failure = await_soundness(chaos, err);
	uint64_t writes = count_writes(chaos), settled = chaos->master->subnet->settled_sweeps;
	g_autoptr(GBytes) maps = read_lane_maps(chaos);

	tell(chaos, "sweep", "in full");
	subnet_request_sweep(chaos->master->subnet, SWEEP_FULL);
	testbed_run_until(chaos->bed, chaos->master->subnet->settled_sweeps > settled, SECONDS(30));
	g_autoptr(GBytes) maps_after = read_lane_maps(chaos);

	if (!failure && !g_bytes_equal(maps, maps_after))
		return error_set(err, -EIO, "a full sweep changed SL2VL maps");
	if (!failure && count_writes(chaos) != writes)
		return error_set(err, -EIO,
				 "a full sweep found %" G_GUINT64_FORMAT " things to put right",
				 count_writes(chaos) - writes);
	return failure;
}

static int play(struct chaos *chaos, unsigned count, struct error *err)
{
	int failure = await_soundness(chaos, err);

	while (count && !failure) {
		for (unsigned burst = 1 + below(chaos, 3); burst && count && !failure;
		     burst--, count--) {
			if (chaos->is_narrow && below(chaos, 2))
				begin_long_write(chaos);
			if (chaos->may_adapt && !below(chaos, 6))
				change_course(chaos);
			faults[below(chaos, G_N_ELEMENTS(faults))](chaos);
			pause_a_while(chaos);
			failure = check_watch(chaos, err);
		}
		end_noise(chaos);
		failure = failure ?: await_soundness(chaos, err);
		if (!failure && (!count || !below(chaos, 4)))
			failure = confirm_by_full_sweep(chaos, err);
	}
	return failure ?: balance_check(chaos->master, err);
}

/* Some devices are unable, and some have small tables. */
static void mix_devices(struct chaos *chaos)
{
	for (node_id node = 0; node < chaos->bed->fabric->node_count; node++)
		sim_set_adaptive(chaos->bed->sim, node, below(chaos, 6), below(chaos, 5));
}

static int run(uint32_t seed, enum dialect dialect, unsigned count, bool adapts, struct error *err)
{
	static const char *const shapes[] = { "fattree2:6",   "fattree3:4",	 "torus:3x3:2",
					      "hyperx:3x3:1", "dragonfly:3:1:1", "dragonfly+:4:3",
					      "random:10:4:2" };
	g_autofree char *topology =
		g_strdup_printf("%s,drop-links=%s,shuffle,seed=%u",
				shapes[seed % G_N_ELEMENTS(shapes)], seed % 3 ? "0" : "0.1", seed);
	struct chaos chaos = {
		.bed = testbed_new(topology, &(struct sim_options){ .dialect = dialect,
								    .seed = seed,
								    .ipoib = true,
								    .watch = true }),
		.random = g_rand_new_with_seed(seed),
		.story = g_string_new(NULL),
		.cut = g_array_new(false, false, sizeof(port_id)),
		.off = g_array_new(false, false, sizeof(node_id)),
		.drained = g_ptr_array_new_with_free_func(g_free),
		.next_guid = 0x0002c90400000000,
		.is_narrow = seed % 5 < 2,
		.may_adapt = adapts,
		.adapts = adapts,
	};
	struct error cause;

	if (adapts && seed % 4 < 2)
		mix_devices(&chaos);
	start_master(&chaos);
	int failure = play(&chaos, count, &cause);

	if (failure) {
		fputs(chaos.story->str, stderr);
		error_set(err, failure, "seed %u, %s: %s", seed, topology, cause.text);
	}
	testbed_free(chaos.bed);
	g_rand_free(chaos.random);
	g_string_free(chaos.story, true);
	g_array_unref(chaos.cut);
	g_array_unref(chaos.off);
	g_ptr_array_unref(chaos.drained);
	return failure;
}

int chaos_run(uint32_t seed, enum dialect dialect, unsigned count, struct error *err)
{
	return run(seed, dialect, count, false, err);
}

int chaos_run_adaptive(uint32_t seed, enum dialect dialect, unsigned count, struct error *err)
{
	return run(seed, dialect, count, true, err);
}
