/* The simulator's life, lock, clock and timers. */
#include <sys/prctl.h>
#include <time.h>

#include "hw/hw.h"
#include "hw/sim/model.h"

static const struct sim_dialect *const dialects[DIALECT_COUNT] = {
	[DIALECT_INFINIBAND] = &sim_infiniband,
	[DIALECT_OMNIPATH] = &sim_omnipath,
};

static bool runs_in_real_time(const struct sim *sim)
{
	return sim->options.clock == SIM_CLOCK_REAL;
}

static int compare_timers(const void *left, const void *right, void *unused G_GNUC_UNUSED)
{
	const struct sim_timer *a = left, *b = right;

	if (a->due != b->due)
		return a->due < b->due ? -1 : 1;
	return (a->order > b->order) - (a->order < b->order);
}

void sim_timer_stop(struct sim_timer *timer)
{
	if (timer->slot)
		g_sequence_remove(timer->slot);
	timer->slot = NULL;
}

void sim_timer_start(struct sim *sim, struct sim_timer *timer, uint64_t delay)
{
	sim_timer_stop(timer);
	timer->due = sim->now + MIN(delay, NEVER - 1 - sim->now);
	timer->order = sim->timer_order++;
	timer->slot = g_sequence_insert_sorted(sim->timers, timer, compare_timers, NULL);
}

static struct sim_timer *first_timer(const struct sim *sim)
{
	if (g_sequence_is_empty(sim->timers))
		return NULL;
	return g_sequence_get(g_sequence_get_begin_iter(sim->timers));
}

static uint64_t first_due(const struct sim *sim)
{
	const struct sim_timer *timer = first_timer(sim);

	return timer ? timer->due : NEVER;
}

static void run_timers(struct sim *sim, uint64_t until)
{
	for (struct sim_timer *timer; (timer = first_timer(sim)) && timer->due <= until;) {
		if (timer->due > sim->now)
			__atomic_store_n(&sim->now, timer->due, __ATOMIC_RELAXED);
		sim->burst++;
		sim_timer_stop(timer);
		timer->fire(sim, timer);
	}
}

static void read_clock(struct sim *sim)
{
	if (runs_in_real_time(sim))
		sim->now = hw_real_time(NULL);
}

struct sim *sim_lock(struct sim *sim)
{
	pthread_mutex_lock(&sim->lock);
	read_clock(sim);
	sim->burst++;
	return sim;
}

void sim_unlock(struct sim *sim)
{
	run_timers(sim, sim->now);
	if (runs_in_real_time(sim) && first_due(sim) < sim->thread_wakes_at)
		pthread_cond_signal(&sim->timers_changed);
	pthread_mutex_unlock(&sim->lock);
}

static void *keep_time(void *context)
{
	struct sim *sim = context;

	/* By default the kernel adds up to 50 us to each wait, which is half of a short delay. */
	prctl(PR_SET_TIMERSLACK, 1);
	sim_lock(sim);
	while (!sim->stopping) {
		run_timers(sim, sim->now);
		sim->thread_wakes_at = first_due(sim);

		struct timespec when = { sim->thread_wakes_at / SECONDS(1),
					 sim->thread_wakes_at % SECONDS(1) * 1000 };

		if (sim->thread_wakes_at == NEVER)
			pthread_cond_wait(&sim->timers_changed, &sim->lock);
		else
			pthread_cond_timedwait(&sim->timers_changed, &sim->lock, &when);
		read_clock(sim);
	}
	pthread_mutex_unlock(&sim->lock);
	return NULL;
}

uint64_t sim_now(struct sim *sim)
{
	if (runs_in_real_time(sim))
		return hw_real_time(NULL);
	return __atomic_load_n(&sim->now, __ATOMIC_RELAXED);
}

void sim_advance(struct sim *sim, uint64_t duration)
{
	SIM_LOCKED(sim);
	if (!runs_in_real_time(sim)) {
		uint64_t until = sim->now + MIN(duration, NEVER - 1 - sim->now);

		run_timers(sim, until);
		__atomic_store_n(&sim->now, until, __ATOMIC_RELAXED);
	}
}

uint64_t sim_next_timer(struct sim *sim)
{
	SIM_LOCKED(sim);
	return first_due(sim);
}

static void init_synchronisation(struct sim *sim)
{
	pthread_condattr_t monotonic;

	pthread_mutex_init(&sim->lock, NULL);
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&sim->timers_changed, &monotonic);
	pthread_condattr_destroy(&monotonic);
}

static void build_devices(struct sim *sim, const struct fabric *plan)
{
	const struct attr_layout *layout = sim->layout;

	sim->nodes = g_new0(struct sim_node, plan->node_count);
	sim->ports = g_new0(struct sim_port, plan->port_count);
	sim->port_infos = g_malloc0_n(plan->port_count, layout->port.size);
	for (port_id id = 0; id < plan->port_count; id++) {
		sim->ports[id].info = sim->port_infos + (size_t)id * layout->port.size;
		sim->ports[id].cable = plan->ports[id].peer;
		g_snprintf(sim->ports[id].module.serial, sizeof(sim->ports[id].module.serial),
			   "SIM%07u", MIN(id, plan->ports[id].peer));
		sim->ports[id].limit = plan->ports[id].rate;
		live_port(sim, id)->peer = NO_PORT;
	}
	for (node_id id = 0; id < plan->node_count; id++) {
		sim_device_build(sim, id);
		sim_device_reset(sim, id);
	}
	for (port_id id = 0; id < plan->port_count; id++) {
		sim_link_train(sim, id);
		if (sim->options.keep_lids && is_end_port(sim, id)) {
			live_port(sim, id)->lid = plan->ports[id].lid;
			live_port(sim, id)->lmc = plan->ports[id].lmc;
		}
	}
}

struct sim *sim_new(const struct fabric *fabric, const struct sim_options *options)
{
	struct sim *sim = g_new0(struct sim, 1);

	init_synchronisation(sim);
	sim->options = *options;
	sim->options.smp_buffer = options->smp_buffer ?: SIM_SMP_BUFFER;
	sim->dialect = dialects[options->dialect];
	sim->layout = attr_layout(options->dialect);
	sim->format = smp_format(options->dialect);
	sim->fabric = fabric_copy(fabric);
	sim->fabric->dialect = options->dialect;
	sim->timers = g_sequence_new(NULL);
	sim->random = g_rand_new_with_seed(options->seed);
	sim->now = SECONDS(1); /* since 0 often stands for "not yet" */
	build_devices(sim, fabric);
	if (runs_in_real_time(sim) && pthread_create(&sim->thread, NULL, keep_time, sim))
		g_error("cannot start the simulator's thread");
	return sim;
}

void sim_free(struct sim *sim)
{
	if (!sim)
		return;
	if (runs_in_real_time(sim)) {
		sim_lock(sim);
		sim->stopping = true;
		pthread_cond_signal(&sim->timers_changed);
		pthread_mutex_unlock(&sim->lock);
		pthread_join(sim->thread, NULL);
	}
	for (node_id id = 0; id < sim->fabric->node_count; id++) {
		sim_device_reset(sim, id);
		g_free(sim->nodes[id].switch_info);
		g_free(sim->nodes[id].adaptive);
		g_free(sim->nodes[id].noise);
	}
	for (port_id id = 0; id < sim->fabric->port_count; id++)
		sim_host_free(sim, id);
	while (first_timer(sim))
		sim_wire_discard(first_timer(sim));
	g_sequence_free(sim->timers);
	g_rand_free(sim->random);
	shared_release(sim->fabric);
	pthread_cond_destroy(&sim->timers_changed);
	pthread_mutex_destroy(&sim->lock);
	g_free(sim->noise);
	g_free(sim->watched_sls);
	g_free(sim->port_infos);
	g_free(sim->ports);
	g_free(sim->nodes);
	g_free(sim);
}

enum dialect sim_dialect(const struct sim *sim)
{
	return sim->options.dialect;
}
