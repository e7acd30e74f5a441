#include "sm/sa/sa.h"

#include <errno.h>
#include <inttypes.h>

#include "sm/core/json.h"
#include "sm/core/metrics.h"
#include "sm/sa/aliases.h"
#include "sm/sa/backlog.h"
#include "sm/sa/capacity.h"
#include "sm/sa/granted.h"
#include "sm/sa/notices.h"
#include "sm/sa/predecessor.h"
#include "sm/sa/refusals.h"
#include "sm/sa/review.h"
#include "sm/sa/services.h"
#include "sm/sa/subscriptions.h"

enum { REQUEST_QUEUE = 65536, MADS_PER_STEP = 256 };

/* The first change goes to the sweep at once, and those that follow it in batches. */
#define PUBLISH_INTERVAL MILLISECONDS(20)

struct server {
	struct sa sa;
	struct backlog *backlog;
	struct predecessor *predecessor;
	uint64_t next_publication;
	atomic_bool serving;
};

static void free_membership(void *object)
{
	struct membership *membership = object;

	for (unsigned index = 0; index < membership->mlid_count; index++)
		shared_release(membership->mlids[index]);
	g_free(membership->mlids);
	g_free(membership->aliases);
	g_free(membership);
}

static uint64_t publish(struct server *server)
{
	struct sa *sa = &server->sa;

	if (!mlids_changed(sa) && !aliases_changed(sa))
		return NEVER;
	if (sa->now < server->next_publication)
		return server->next_publication;
	struct membership *membership = g_new0(struct membership, 1);

	shared_init(membership, free_membership);
	membership->term = sa->snapshot->term;
	mlids_export(sa, membership);
	aliases_export(sa, membership);
	subnet_publish(sa->subnet, &sa->subnet->membership, membership);
	server->next_publication = sa->now + PUBLISH_INTERVAL;
	return NEVER;
}

static port_id find_router(const struct snapshot *snapshot)
{
	for (lid_t lid = 1; lid <= snapshot->top; lid++) {
		port_id port = snapshot_port_by_lid(snapshot, lid);

		if (port != NO_PORT && node_of(snapshot->fabric, port)->type == NODE_ROUTER)
			return port;
	}
	return NO_PORT;
}

/* In this order, nobody is told of what was only loaded. */
static void start_term(struct server *server)
{
	struct sa *sa = &server->sa;

	sa->quotas = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	notices_start(sa);
	aliases_start(sa);
	groups_start(sa);
	granted_start(sa);
	refusals_start(sa);
	services_start(sa);
	subscriptions_start(sa);
	server->next_publication = 0;
	server->serving = true;
}

static void end_term(struct server *server)
{
	struct sa *sa = &server->sa;

	server->serving = false;
	backlog_clear(server->backlog);
	subscriptions_stop(sa);
	services_stop(sa);
	refusals_stop(sa);
	groups_stop(sa);
	sa->waiting_groups = 0;
	aliases_stop(sa);
	notices_stop(sa);
	g_clear_pointer(&sa->quotas, g_hash_table_destroy);
	shared_release(sa->snapshot);
	sa->snapshot = NULL;
	g_clear_pointer(&sa->capacities, shared_release);
	for (enum sa_count count = SA_GROUPS; count < SA_COUNT_COUNT; count++)
		sa->counts[count] = 0;
}

static void follow_snapshot(struct server *server)
{
	struct sa *sa = &server->sa;
	uint64_t term = sa->subnet->role == SM_MASTER ? sa->subnet->term : 0;

	if (sa->snapshot && sa->snapshot->term != term)
		end_term(server);
	const struct snapshot *old = sa->snapshot, *latest = slot_hold(&sa->subnet->snapshot);

	if (!term || !latest || latest == old || latest->term != term) {
		shared_release(latest);
		return;
	}
	sa->snapshot = latest;
	if (!capacity_map_fits(sa->capacities, latest))
		g_clear_pointer(&sa->capacities, shared_release);
	if (!old || old->fabric != latest->fabric)
		sa->router = find_router(latest);
	if (old)
		sa_review(sa, old);
	else
		start_term(server);
	backlog_reconsider(server->backlog);
	shared_release(old);
}

/* Returns whether more may be waiting. */
static bool receive_all(struct sa *sa, IBhandle_t channel, void (*hear)(struct sa *, const Mai_t *))
{
	Mai_t mad;

	for (unsigned count = 0; count < MADS_PER_STEP; count++) {
		if (mai_recv(channel, &mad, MAI_RECV_NOWAIT) != VSTATUS_OK)
			return false;
		if (sa->snapshot)
			hear(sa, &mad);
	}
	return true;
}

static uint64_t step(void *state, uint64_t now)
{
	struct server *server = state;
	struct sa *sa = &server->sa;

	sa->now = now;
	/* A request is never judged by a snapshot that was already out of date when it came. */
	bool more = backlog_receive(server->backlog);

	follow_snapshot(server);
	uint64_t next = backlog_serve(server->backlog);
	uint64_t next_reading = predecessor_step(server->predecessor, sa);

	next = MIN(next, next_reading);
	more |= receive_all(sa, sa->traps, notices_hear_trap);
	more |= receive_all(sa, sa->reports, notices_hear_answer);
	if (sa->snapshot) {
		/* In this order, since each may give the next one work. */
		uint64_t (*const duties[])(struct sa *) = { services_expire, groups_expire,
							    granted_step, refusals_step,
							    notices_deliver };

		for (size_t at = 0; at < G_N_ELEMENTS(duties); at++) {
			uint64_t due = duties[at](sa);

			next = MIN(next, due);
		}
		uint64_t due = publish(server);

		next = MIN(next, due);
		mlids_report(sa);
	}
	return more ? 0 : next;
}

static int open_channels(struct task *task, struct sa *sa, struct error *err)
{
	Filter_t requests = {
		.active = MAI_ACT_TYPE | MAI_ACT_FMASK,
		.type = MAI_TYPE_EXTERNAL,
		.value = { .mclass = UMAD_CLASS_SUBN_ADM },
		.mask = { .mclass = UINT8_MAX, .method = UMAD_METHOD_RESP_MASK },
	};

	if (task_open(task, MAI_GSI_QP, &sa->requests, err) ||
	    task_open(task, MAI_GSI_QP, &sa->reports, err) ||
	    task_open(task, MAI_SMI_QP, &sa->traps, err))
		return -ENODEV;
	MAI_SET_FILTER_NAME(&requests, "sa requests");
	Status_t status =
		mai_set_queue_limit(sa->requests, REQUEST_QUEUE)		  ?:
			mai_filter_create(sa->requests, &requests, VFILTER_SHARE) ?:
			mai_filter_method(sa->traps, VFILTER_SHARE, MAI_TYPE_EXTERNAL, NULL,
					  UMAD_CLASS_SUBN_LID_ROUTED, UMAD_METHOD_TRAP);

	return status ? error_set(err, -EIO, "the SA cannot listen: %s", mai_status_text(status)) :
			0;
}

static void destroy(void *state)
{
	struct server *server = state;

	if (server->sa.snapshot)
		end_term(server);
	backlog_free(server->backlog);
	predecessor_free(server->predecessor);
	g_free(server);
}

static void *create(struct task *task, struct subnet *subnet, struct error *err)
{
	struct server *server = g_new0(struct server, 1);
	IBhandle_t questions;

	server->sa.subnet = subnet;
	if (open_channels(task, &server->sa, err) || task_open(task, MAI_GSI_QP, &questions, err)) {
		g_free(server);
		return NULL;
	}
	server->backlog = backlog_new(&server->sa);
	server->predecessor = predecessor_new(subnet, questions);
	return server;
}

/* `name` is its member of the status. */
static const struct {
	enum sa_count count;
	const char *name, *metric, *help;
} figures[] = {
	{ SA_ANSWERED, "answered", "maism_sa_answered_total", "SA requests answered." },
	{ SA_FAILED, "failed", "maism_sa_failed_total",
	  "SA answers with an error other than that no record matched." },
	{ SA_MALFORMED, "malformed", "maism_sa_malformed_total", "Malformed SA requests." },
	{ SA_OVER_LIMIT, "over_limit", "maism_sa_over_limit_total",
	  "Groups, services, subscriptions and tables refused because a port had its share." },
	{ SA_UNSENT, "unsent", "maism_sa_unsent_total", "SA answers that the port did not take." },
	{ SA_REPORTS_DELIVERED, "reports_delivered", "maism_sa_reports_delivered_total",
	  "Notices that a subscriber acknowledged." },
	{ SA_REPORTS_LOST, "reports_lost", "maism_sa_reports_lost_total",
	  "Times that a subscriber missed one or more notices." },
	{ SA_GROUPS, "groups", "maism_sa_groups", "Multicast groups." },
	{ SA_MLIDS, "mlids", "maism_sa_mlids", "Multicast LIDs in use." },
	{ SA_MEMBERS, "members", "maism_sa_members", "Memberships of multicast groups." },
	{ SA_SERVICES, "services", "maism_sa_services", "Services that hosts have registered." },
	{ SA_SUBSCRIPTIONS, "subscriptions", "maism_sa_subscriptions",
	  "Subscriptions to notices." },
	{ SA_ALIASES, "alias_guids", "maism_sa_alias_guids", "Alias GUIDs." },
};

static const char *const drop_reasons[SA_COUNT_COUNT] = {
	[SA_DROPPED_KEY] = "wrong_key",	     [SA_DROPPED_RATE] = "rate",
	[SA_DROPPED_BACKLOG] = "backlog",    [SA_DROPPED_STALE] = "stale",
	[SA_DROPPED_REPEAT] = "repeat",	     [SA_DROPPED_STRANGER] = "unknown_port",
	[SA_DROPPED_STANDBY] = "not_master",
};

static json_t *summarise(const struct server *server)
{
	const _Atomic uint64_t *counts = server->sa.counts;

	if (!server->serving)
		return json_string("not serving");
	return json_sprintf("%" PRIu64 " answered; multicast groups %" PRIu64 ", members %" PRIu64
			    ", services %" PRIu64 ", subscriptions %" PRIu64,
			    counts[SA_ANSWERED], counts[SA_GROUPS], counts[SA_MEMBERS],
			    counts[SA_SERVICES], counts[SA_SUBSCRIPTIONS]);
}

static void status(void *state, json_t *out)
{
	struct server *server = state;

	if (server->sa.subnet->observe)
		return;
	json_t *part = json_pack("{sb}", "serving", (int)server->serving);
	uint64_t dropped = 0;

	for (size_t at = 0; at < G_N_ELEMENTS(figures); at++)
		json_object_set_new(part, figures[at].name,
				    json_count(server->sa.counts[figures[at].count]));
	for (enum sa_count count = 0; count < SA_COUNT_COUNT; count++)
		dropped += drop_reasons[count] ? server->sa.counts[count] : 0;
	json_object_set_new(part, "dropped", json_count(dropped));
	json_object_set_new(part, "text", summarise(server));
	json_object_set_new(out, "sa", part);
}

static void metrics(void *state, struct metrics *out)
{
	struct sa *sa = &((struct server *)state)->sa;
	MaiStats_t channel = { 0 };

	if (sa->subnet->observe)
		return;
	for (size_t at = 0; at < G_N_ELEMENTS(figures); at++) {
		metrics_family(out, figures[at].count < SA_GROUPS ? METRIC_COUNTER : METRIC_GAUGE,
			       figures[at].metric, figures[at].help);
		metrics_sample(out, sa->counts[figures[at].count], NULL);
	}
	metrics_family(out, METRIC_COUNTER, "maism_sa_dropped_total",
		       "SA requests that got no answer.");
	for (enum sa_count count = 0; count < SA_COUNT_COUNT; count++)
		if (drop_reasons[count])
			metrics_sample(out, sa->counts[count], "reason", drop_reasons[count], NULL);
	mai_get_stats(sa->requests, &channel);
	metrics_sample(out, channel.dropped, "reason", "overflow", NULL);
}

const struct task_type sa_task = {
	.name = "sa",
	.id = TASK_SA,
	.create = create,
	.destroy = destroy,
	.step = step,
	.status = status,
	.metrics = metrics,
};
