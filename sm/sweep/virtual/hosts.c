/* Which adapters are served, and when. */
#include "sm/sweep/virtual/private.h"

#define FIRST_RETRY MILLISECONDS(20)
/* An adapter's driver discards the traps of its own port. */
#define OWN_PORT_INTERVAL SECONDS(1)
#define LID_BATCH MILLISECONDS(250)
#define VIOLATION_PAUSE SECONDS(60)

/* Enabling stops a running host until index 0 is Active, so few are done at a time. */
enum { URGENT_PER_ERRAND = 1024, OTHERS_PER_ERRAND = 64, OTHERS_BESIDE_URGENT = 8 };
enum { TRAP_BURST = 8, QUICK_RETRIES = 4 };

struct host *host_at(const struct virtual *virtual, port_id port)
{
	return g_hash_table_lookup(virtual->hosts, GUINT_TO_POINTER(port));
}

static struct host *host_for(struct virtual *virtual, port_id port)
{
	struct host *host = host_at(virtual, port);

	if (host)
		return host;
	host = g_new(struct host, 1);
	*host = (struct host){ .virtual = virtual,
			       .port = port,
			       .guid = virtual->model->fabric->ports[port].guid,
			       .guests = g_ptr_array_new(),
			       .is_new = true };
	g_hash_table_insert(virtual->hosts, GUINT_TO_POINTER(port), host);
	return host;
}

static void host_free(void *object)
{
	struct host *host = object;

	for (unsigned index = 0; index < host->guests->len; index++)
		if (guest_at(host, index))
			guest_free(guest_at(host, index));
	troubles_forget(host->virtual, host->port);
	g_ptr_array_unref(host->guests);
	g_free(host);
}

struct virtual *virtual_new(struct model *model, struct exchange *exchange,
			    const struct intent *intent)
{
	struct virtual *virtual = g_new(struct virtual, 1);

	*virtual = (struct virtual){
		.model = model,
		.exchange = exchange,
		.intent = intent,
		.hosts = g_hash_table_new_full(NULL, NULL, NULL, host_free),
		.batch = g_ptr_array_new(),
		.deferred = g_array_new(false, false, sizeof(port_id)),
		.due = NEVER,
		.were_up = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
		.contested = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
	};
	for (enum trouble trouble = 0; trouble < TROUBLE_COUNT; trouble++)
		virtual->troubles[trouble] = g_hash_table_new(NULL, NULL);
	return virtual;
}

void virtual_free(struct virtual *virtual)
{
	g_hash_table_remove_all(virtual->contested);
	g_hash_table_unref(virtual->hosts);
	for (enum line line = 0; line < LINE_COUNT; line++)
		g_queue_clear(&virtual->lines[line]);
	for (enum trouble trouble = 0; trouble < TROUBLE_COUNT; trouble++)
		g_hash_table_unref(virtual->troubles[trouble]);
	g_ptr_array_unref(virtual->batch);
	g_array_unref(virtual->deferred);
	g_hash_table_unref(virtual->were_up);
	g_hash_table_unref(virtual->contested);
	shared_release(virtual->followed);
	g_free(virtual);
}

void host_queue(struct host *host, enum line line, enum look look)
{
	host->look = MAX(host->look, look);
	if (!(host->lines >> line & 1))
		g_queue_push_tail(&host->virtual->lines[line], GUINT_TO_POINTER(host->port));
	host->lines |= 1U << line;
}

static void defer(struct host *host, uint64_t until, enum look look)
{
	host->look = MAX(host->look, look);
	if (!host->due)
		g_array_append_val(host->virtual->deferred, host->port);
	host->due = host->due ? MIN(host->due, until) : until;
	host->virtual->due = MIN(host->virtual->due, host->due);
}

void host_join_batch(struct host *host)
{
	if (!host->in_batch)
		g_ptr_array_add(host->virtual->batch, host);
	host->in_batch = true;
}

void virtual_reset(struct virtual *virtual)
{
	for_each_host(virtual, host) {
		host->reregistered_in = 0;
		host->may_enable = false;
		host->pending = 0;
		for_each_guest(host, guest)
			guest->pending = 0;
		if (host->in_batch)
			host->look = LOOK_ALL;
	}
	virtual->next_round = virtual->surveys = 0;
	virtual->unreported = ~0U;
	inheritance_reset(virtual);
}

bool host_needs_enabling(const struct host *host)
{
	return vports_are_wanted(host->virtual) && host->virtual->model->term &&
	       !host_is_enabled(host) && host->verdict <= PROVED && !host_takes_no_sets(host);
}

bool host_takes_no_sets(const struct host *host)
{
	const struct model *model = host->virtual->model;

	return model->ports[host->port].key_unknown ||
	       model->nodes[node_id_of(model->fabric, host->port)].silent;
}

void host_request(struct host *host, const struct operation_type *type, uint16_t attribute,
		  unsigned index, unsigned block, const uint8_t *data)
{
	exchange_add(host->virtual->exchange, host,
		     (struct operation){ .type = type,
					 .port = host->port,
					 .attribute = attribute,
					 .size = IB_SMP_DATA_SIZE,
					 .block = block,
					 .value = index },
		     data);
}

void host_set(struct host *host, const struct operation_type *type, uint32_t field, unsigned value)
{
	uint8_t info[IB_SMP_DATA_SIZE];

	memcpy(info, host->info, sizeof(info));
	field_put(info, VIRTUALIZATION_REREGISTER, 0);
	field_put(info, VIRTUALIZATION_STATE_CHANGE, 0);
	field_put(info, field, value);
	host_request(host, type, ATTR_VIRTUALIZATION_INFO, 0, 0, info);
}

void host_note_failure(struct host *host, const struct operation *operation, int status)
{
	struct model *model = host->virtual->model;

	if (status == STATUS_SILENT && !host->failed && model->routed) {
		agenda_read(model, host->port, READ_EXAMINE);
		agenda_ask(model, WORK_PASS);
	}
	if (status > 0 && host->failures == 1)
		journal_event_at(
			model->journal, site_of(model->fabric, host->port), SEVERITY_WARNING,
			"request_refused",
			"%s refused a %s of attribute %#x (status %#x); it will be tried again",
			endpoint_name(model->fabric, vport_id(host->port, operation->value)).text,
			operation->type->set ? "Set" : "Get", operation->attribute, status);
	host->failed = true;
	/* Giving way to a repair is no fault of the adapter. */
	if (status == STATUS_PUT_OFF || status == STATUS_WITHDRAWN || status == STATUS_UNSENT)
		host->failures = 0;
}

static void report_violation(struct host *host, const uint8_t *notice)
{
	struct model *model = host->virtual->model;
	unsigned index = MIN(field_get(notice, VPORT_NOTICE_VIOLATED_INDEX), VPORT_INDEX_MAX);

	if (model->now < host->quiet_until)
		return;
	host->quiet_until = model->now + VIOLATION_PAUSE;
	journal_event_at(
		model->journal, site_of(model->fabric, host->port), SEVERITY_WARNING,
		"key_violation",
		"virtual port %s dropped a packet from LID %u for its %s (trap %u); repeats "
		"are not logged for a minute",
		endpoint_name(model->fabric, vport_id(host->port, index)).text,
		(unsigned)field_get(notice, VPORT_NOTICE_LID),
		vport_trap_of(notice) == TRAP_VPORT_BAD_P_KEY ? "P_Key" : "Q_Key",
		vport_trap_of(notice));
}

void virtual_hear_trap(struct virtual *virtual, port_id port, const uint8_t *notice)
{
	const struct model *model = virtual->model;
	unsigned number = vport_trap_of(notice);

	if (!port_can_virtualize(model->fabric, port))
		return;
	struct host *host = host_for(virtual, port);
	struct guest *guest = guest_at(host, field_get(notice, VPORT_NOTICE_CHANGED_INDEX));
	uint64_t interval = SECONDS(1) / MAX(1, model->policy->damping.trap_rate),
		 credit = MAX(host->credit_at, model->now);

	if (number == TRAP_VPORT_BAD_P_KEY || number == TRAP_VPORT_BAD_Q_KEY) {
		report_violation(host, notice);
		return;
	}
	if (number == TRAP_VPORT_LOCAL_CHANGE && guest)
		guest->has_changed = true;
	if (host->due || host->lines >> LINE_URGENT & 1) {
		host->look = MAX(host->look, LOOK_STATES);
		return;
	}
	host->credit_at = credit + interval;
	if (credit <= model->now + TRAP_BURST * interval)
		host_queue(host, LINE_URGENT, LOOK_STATES);
	else
		defer(host, credit - TRAP_BURST * interval, LOOK_STATES);
}

static void queue_deferred(struct virtual *virtual)
{
	virtual->due = NEVER;
	for (unsigned at = virtual->deferred->len; at--;) {
		struct host *host = host_at(virtual, g_array_index(virtual->deferred, port_id, at));

		if (host && host->due > virtual->model->now) {
			virtual->due = MIN(virtual->due, host->due);
			continue;
		}
		g_array_remove_index_fast(virtual->deferred, at);
		if (host) {
			host->due = 0;
			host_queue(host, host_needs_enabling(host) ? LINE_ENABLING : LINE_URGENT,
				   LOOK_NONE);
		}
	}
}

/* Traps get lost, so each sweep looks at every adapter that is enabled. */
static void queue_round(struct virtual *virtual)
{
	const struct model *model = virtual->model;
	bool is_first = !virtual->next_round;

	virtual->next_round = model->now + model->policy->sweep.interval;
	virtual->in_storm = false;
	if (is_first)
		return;
	for_each_host(virtual, host)
		if (host->verdict <= PROVED || host->failures)
			host_queue(host, LINE_ROUTINE, LOOK_PORTS);
}

uint64_t virtual_step(struct virtual *virtual)
{
	const struct model *model = virtual->model;
	struct host *own = host_at(virtual, model->self);

	if (!model->routed || !g_hash_table_size(virtual->hosts))
		return NEVER;
	if (virtual->due <= model->now)
		queue_deferred(virtual);
	/* So many traps at once may have overflowed their queue. */
	virtual->in_storm |= virtual->lines[LINE_URGENT].length >= URGENT_PER_ERRAND;
	if (virtual->next_round <= model->now || (virtual->in_storm && !virtual_has_work(virtual)))
		queue_round(virtual);
	if (!own || !host_is_enabled(own))
		return MIN(virtual->due, virtual->next_round);
	if (virtual->next_own_look <= model->now) {
		virtual->next_own_look = model->now + OWN_PORT_INTERVAL;
		host_queue(own, LINE_ROUTINE, LOOK_STATES);
	}
	return MIN(MIN(virtual->due, virtual->next_round), virtual->next_own_look);
}

bool virtual_has_work(const struct virtual *virtual)
{
	return virtual->batch->len || virtual->lines[LINE_URGENT].length ||
	       virtual->lines[LINE_ENABLING].length || virtual->lines[LINE_ROUTINE].length;
}

bool virtual_is_enabling(const struct virtual *virtual)
{
	return virtual->lines[LINE_ENABLING].length;
}

static bool is_capable(const struct fabric *fabric, port_id port)
{
	return port_can_virtualize(fabric, port) && port_is_addressable(fabric, port);
}

static void read_afresh(struct virtual *virtual, port_id port, enum line line)
{
	struct host *host = host_for(virtual, port);

	virtual->model->ports[port].vports_read = true;
	host_queue(host, line, LOOK_ALL);
}

void virtual_audit(struct virtual *virtual)
{
	for (port_id port = 0; port < virtual->model->fabric->port_count; port++)
		if (is_capable(virtual->model->fabric, port))
			read_afresh(virtual, port, LINE_ROUTINE);
}

static void drop_lost_hosts(struct virtual *virtual)
{
	const struct fabric *fabric = virtual->model->fabric;
	g_autoptr(GPtrArray) lost = g_ptr_array_new();

	for_each_host(virtual, host)
		if (!is_capable(fabric, host->port) || fabric->ports[host->port].guid != host->guid)
			g_ptr_array_add(lost, host);
	for (unsigned at = 0; at < lost->len; at++) {
		struct host *gone = lost->pdata[at];

		if (gone->in_batch)
			g_ptr_array_remove_fast(virtual->batch, gone);
		g_hash_table_steal(virtual->hosts, GUINT_TO_POINTER(gone->port));
		host_free(gone);
	}
}

/* Only a manager enables virtual ports, so this one should have none, and its link need not wait.
 */
static bool is_untouched(const struct model *model, port_id port)
{
	const uint8_t *info = port_info_of(model, port);

	return info && model->fabric->ports[port].state == PORT_INIT &&
	       !field_get(info, model->layout->port.sm_lid);
}

static void find_new_hosts(struct virtual *virtual)
{
	struct model *model = virtual->model;
	bool wants_all = model->term && vports_are_wanted(virtual);

	if (!model_take_stale(model, STALE_VPORT_HOSTS))
		return;
	virtual->has_new_ports = true;
	for (port_id port = 0; port < model->fabric->port_count; port++)
		if (is_capable(model->fabric, port) &&
		    (!model->ports[port].vports_read || (wants_all && !host_at(virtual, port))))
			read_afresh(virtual, port,
				    vports_are_wanted(virtual) || !is_untouched(model, port) ?
					    LINE_URGENT :
					    LINE_ROUTINE);
}

/* Returns how many it took. */
static unsigned take_from(struct virtual *virtual, enum line line, unsigned limit)
{
	unsigned count = 0;

	while (count < limit && virtual->lines[line].length) {
		struct host *host =
			host_at(virtual, GPOINTER_TO_UINT(g_queue_pop_head(&virtual->lines[line])));

		if (!host)
			continue;
		host->lines &= ~(1U << line);
		host->may_enable |= line == LINE_ENABLING;
		host_join_batch(host);
		count++;
	}
	return count;
}

static void read_batch(struct virtual *virtual)
{
	for (unsigned at = 0; at < virtual->batch->len; at++)
		host_read(virtual->batch->pdata[at]);
}

bool virtual_survey(struct virtual *virtual)
{
	if (virtual->surveys) {
		if (!virtual_judge(virtual))
			return false;
		virtual_finish(virtual);
	} else if (model_is_stale(virtual->model, STALE_VPORT_HOSTS)) {
		drop_lost_hosts(virtual);
	}
	if (virtual->model->routed)
		return true;
	find_new_hosts(virtual);
	take_from(virtual, LINE_URGENT, UINT_MAX);
	if (!virtual->batch->len || virtual->surveys == EAGER_TRIES) {
		virtual->surveys = 0;
		troubles_report(virtual);
		return true;
	}
	virtual->surveys++;
	virtual->may_set = false;
	read_batch(virtual);
	return false;
}

static bool awaits_first_look(const struct host *host)
{
	return host->is_new && host->lines == 1U << LINE_ROUTINE && !host->guests->len &&
	       !vports_are_wanted(host->virtual);
}

/* Index 0 follows its port's keys, and a reload or a new master may change all of them. */
static void take_dirty_hosts(struct virtual *virtual)
{
	for_each_host(virtual, host)
		if (virtual->model->ports[host->port].dirty && !awaits_first_look(host))
			host_join_batch(host);
}

void virtual_read(struct virtual *virtual, bool in_pass)
{
	if (in_pass) {
		virtual->lids_due = virtual->model->now;
		find_new_hosts(virtual);
	}
	if (in_pass && model_is_stale(virtual->model, STALE_PORTS))
		take_dirty_hosts(virtual);
	bool hurries = take_from(virtual, LINE_URGENT, in_pass ? UINT_MAX : URGENT_PER_ERRAND) ||
		       virtual->model->regrants.asked != virtual->model->regrants.done;
	unsigned room = in_pass ? 0 : hurries ? OTHERS_BESIDE_URGENT : OTHERS_PER_ERRAND;

	room -= take_from(virtual, LINE_ENABLING, room);
	take_from(virtual, LINE_ROUTINE, room);
	virtual->may_set = true;
	read_batch(virtual);
}

void virtual_visit(struct virtual *virtual, port_id endpoint)
{
	struct host *host = host_at(virtual, endpoint_host(endpoint));

	if (host)
		host_join_batch(host);
}

static void schedule_again(struct host *host)
{
	struct virtual *virtual = host->virtual;

	host->failures = host->failed ? MIN(host->failures + 1, QUICK_RETRIES + 1) : 0;
	if (host->failed)
		host->look = MAX(host->look, MAX(host->looking, LOOK_STATES));
	trouble_note(virtual, host->port, TROUBLE_STUCK,
		     host->failures > QUICK_RETRIES && host->verdict <= PROVED);
	if (host->failed && !virtual->model->routed && host->failures < EAGER_TRIES)
		host_queue(host, LINE_URGENT, LOOK_NONE);
	else if (host->failed && host->failures <= QUICK_RETRIES)
		defer(host, virtual->model->now + (FIRST_RETRY << 2 * (host->failures - 1)),
		      LOOK_NONE);
	else if (!host->failed && virtual->may_set && host_needs_enabling(host))
		host_queue(host, LINE_ENABLING, LOOK_ALL);
}

/* Where the policy wants none, a port that has none is forgotten. */
static bool is_plain(const struct host *host)
{
	return !vports_are_wanted(host->virtual) && !host_is_enabled(host) && !host->lines &&
	       !host->look;
}

/* A new LID costs a write to every switch, so it waits a little for others. */
static void ask_for_lids(struct virtual *virtual)
{
	struct model *model = virtual->model;

	if (!model->routed || !model_is_stale(model, STALE_VIRTUAL_LIDS)) {
		virtual->lids_due = 0;
		return;
	}
	virtual->lids_due = virtual->lids_due ?: model->now + LID_BATCH;
	if (!virtual_has_work(virtual) || virtual->lids_due <= model->now)
		agenda_ask(model, WORK_PASS);
}

void virtual_finish(struct virtual *virtual)
{
	for (unsigned at = 0; at < virtual->batch->len; at++) {
		struct host *host = virtual->batch->pdata[at];

		for_each_guest(host, guest)
			guest_publish(guest);
		schedule_again(host);
		host->is_new &= host->failed || !host->was_read;
		host->in_batch = host->was_read = host->may_enable = host->failed = false;
		host->looking = LOOK_NONE;
		if (is_plain(host))
			g_hash_table_remove(virtual->hosts, GUINT_TO_POINTER(host->port));
	}
	g_ptr_array_set_size(virtual->batch, 0);
	ask_for_lids(virtual);
	troubles_report(virtual);
}
