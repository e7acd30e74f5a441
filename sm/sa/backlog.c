#include "sm/sa/backlog.h"

#include "sm/core/transfers.h"
#include "sm/sa/aliases.h"
#include "sm/sa/dispatch.h"
#include "sm/sa/paths.h"

enum {
	BATCH = PATHS_PREFETCH_MAX,
	/* Taking a request costs far less than answering it, so a flood never fills the channel. */
	BATCHES_PER_STEP = 32,
	TURNS_PER_STEP = 64,
	WORK_PER_STEP = 4096,
	SHORT_PER_PORT = 4096,
	LONG_PER_PORT = 64,
	LONG_AT_ONCE = 4,
	/* Beyond this many in all, a port gets only its fair few. */
	WAITING_MAX = 65536,
	FAIR_FEW = 8,
	HELD_MAX = 65536,
	HELD_PER_LID = 256, /* so that a machine that forges GIDs costs other hosts nothing */
	ASKERS_PER_PAGE = 256,
};

/* By then the asker has given up. */
#define STALE SECONDS(20)
#define HELD_STALE SECONDS(4)

enum line { SHORT, LONG, LINES };

struct asker {
	GQueue requests[LINES];
	GList links[LINES]; /* in a line while it has requests there */
	uint64_t rate_debt; /* when it will have paid for the requests that it has made */
};

struct backlog {
	struct sa *sa;
	struct asker
		*askers[LID_UNICAST_MAX / ASKERS_PER_PAGE + 1]; /* by first LID, made on demand */
	GHashTable *virtual_askers; /* by id */
	GQueue lines[LINES];
	unsigned waiting, long_turn;
	/* A port asks as soon as it is Active, which may be before a snapshot shows it. */
	GQueue held;
	uint16_t held_for[LID_UNICAST_MAX + 1];
	GByteArray *scratch;
	struct transfers *transfers;
	unsigned answer_count;
	Mai_t arrivals[BATCH], answers[BATCH];
};

static void drop(struct backlog *backlog, struct sa_request *request, enum sa_count reason)
{
	sa_count(backlog->sa, reason, 1);
	request_free(backlog->sa, request);
}

static void enqueue(struct backlog *backlog, struct asker *asker, enum line line,
		    struct sa_request *request)
{
	asker->links[line].data = asker;
	if (!asker->requests[line].length)
		g_queue_push_tail_link(&backlog->lines[line], &asker->links[line]);
	g_queue_push_tail_link(&asker->requests[line], &request->link);
	backlog->waiting++;
}

/* Takes the asker's first request, and sends the asker to the back of the line. */
static struct sa_request *dequeue(struct backlog *backlog, struct asker *asker, enum line line)
{
	struct sa_request *request = g_queue_pop_head_link(&asker->requests[line])->data;

	g_queue_unlink(&backlog->lines[line], &asker->links[line]);
	if (asker->requests[line].length)
		g_queue_push_tail_link(&backlog->lines[line], &asker->links[line]);
	backlog->waiting--;
	return request;
}

static bool has_room(const struct backlog *backlog, const struct asker *asker, enum line line)
{
	unsigned limit = line == SHORT ? SHORT_PER_PORT : LONG_PER_PORT;

	return asker->requests[line].length < (backlog->waiting < WAITING_MAX ? limit : FAIR_FEW);
}

/* A port may save up one second's worth. The debt is in nanoseconds, for high rates. */
static bool within_rate(const struct sa *sa, struct asker *asker)
{
	uint64_t rate = sa->snapshot->policy->sa.rate, now = sa->now * 1000, second = 1000000000;

	if (!rate)
		return true;
	uint64_t debt = MAX(asker->rate_debt, now) + second / rate;

	if (debt > now + second)
		return false;
	asker->rate_debt = debt;
	return true;
}

/* Several may share a LID, so the GRH's source says which asks. It must live behind that LID. */
static port_id behind_lid(const struct sa *sa, port_id owner, const uint8_t *gid)
{
	const struct snapshot *snapshot = sa->snapshot;
	port_id named = aliases_find_port(sa, snapshot, field_get(gid, GID_GUID));

	if (is_vport(named) && endpoint_host(named) == endpoint_host(owner) &&
	    snapshot_lid(snapshot, named) == snapshot_lid(snapshot, owner))
		return named;
	return named == owner ? owner : NO_PORT;
}

/* Only an Active port can ask. A snapshot that shows it otherwise may lack its MTU and routes. */
static port_id asking_port(const struct sa *sa, const struct sa_request *request)
{
	if (!sa->snapshot)
		return NO_PORT;
	port_id port = snapshot_endpoint_by_lid(sa->snapshot, request->address.slid);

	if (!sa_in_service(sa->snapshot, port))
		return NO_PORT;
	return request->active & MAI_ACT_GRH &&
			       port_can_virtualize(sa->snapshot->fabric, endpoint_host(port)) ?
		       behind_lid(sa, port, request->path.gid) :
		       port;
}

static uint16_t *held_count(struct backlog *backlog, const struct sa_request *request)
{
	return &backlog->held_for[MIN(request->address.slid, LID_UNICAST_MAX)];
}

static void hold(struct backlog *backlog, struct sa_request *request)
{
	bool has_grh = request->active & MAI_ACT_GRH;

	if (backlog->sa->subnet->role != SM_MASTER) {
		drop(backlog, request, SA_DROPPED_STANDBY);
	} else if (backlog->held.length >= HELD_MAX ||
		   (has_grh && *held_count(backlog, request) == HELD_PER_LID)) {
		drop(backlog, request, SA_DROPPED_STRANGER);
	} else {
		*held_count(backlog, request) += has_grh;
		g_queue_push_tail_link(&backlog->held, &request->link);
	}
}

static struct sa_request *unhold(struct backlog *backlog)
{
	struct sa_request *request = g_queue_pop_head_link(&backlog->held)->data;

	*held_count(backlog, request) -= !!(request->active & MAI_ACT_GRH);
	return request;
}

static struct asker *asker_of(struct backlog *backlog, port_id port)
{
	if (is_vport(port)) {
		void *key = GUINT_TO_POINTER(port);

		if (!g_hash_table_contains(backlog->virtual_askers, key))
			g_hash_table_insert(backlog->virtual_askers, key, g_new0(struct asker, 1));
		return g_hash_table_lookup(backlog->virtual_askers, key);
	}
	lid_t lid = MIN(backlog->sa->snapshot->fabric->ports[port].lid, LID_UNICAST_MAX);
	struct asker **page = &backlog->askers[lid / ASKERS_PER_PAGE];

	if (!*page)
		*page = g_new0(struct asker, ASKERS_PER_PAGE);
	return *page + lid % ASKERS_PER_PAGE;
}

static void admit(struct backlog *backlog, struct sa_request *request)
{
	port_id port = asking_port(backlog->sa, request);

	if (port == NO_PORT) {
		hold(backlog, request);
		return;
	}
	struct asker *asker = asker_of(backlog, port);

	if (!has_room(backlog, asker, SHORT))
		drop(backlog, request, SA_DROPPED_BACKLOG);
	else if (!within_rate(backlog->sa, asker))
		drop(backlog, request, SA_DROPPED_RATE);
	else
		enqueue(backlog, asker, SHORT, request);
}

/* In a large fabric each asker is a cache miss, and this way a batch waits for them together. */
static struct sa_request *take(struct backlog *backlog, const Mai_t *mad)
{
	const struct snapshot *snapshot = backlog->sa->snapshot;
	lid_t lid = MIN(mad->addrInfo.slid, LID_UNICAST_MAX);
	port_id port = snapshot ? snapshot_port_by_lid(snapshot, lid) : NO_PORT;
	const struct asker *page = backlog->askers[lid / ASKERS_PER_PAGE];

	if (port != NO_PORT && page) {
		__builtin_prefetch(&snapshot->fabric->ports[port].lid);
		__builtin_prefetch(&page[lid % ASKERS_PER_PAGE].requests[SHORT].length);
		__builtin_prefetch(&page[lid % ASKERS_PER_PAGE].links[SHORT].prev);
	}
	return request_parse(backlog->sa, mad);
}

bool backlog_receive(struct backlog *backlog)
{
	struct sa_request *requests[BATCH];
	uint32_t count = BATCH;

	for (unsigned batch = 0; batch < BATCHES_PER_STEP && count == BATCH; batch++) {
		mai_recv_batch(backlog->sa->requests, backlog->arrivals, BATCH, MAI_RECV_NOWAIT,
			       &count);
		for (unsigned at = 0; at < count; at++)
			requests[at] = take(backlog, &backlog->arrivals[at]);
		paths_prefetch(backlog->sa, requests, count);
		for (unsigned at = 0; at < count; at++)
			if (requests[at])
				admit(backlog, requests[at]);
	}
	return count == BATCH;
}

void backlog_reconsider(struct backlog *backlog)
{
	for (unsigned count = backlog->held.length; count; count--)
		admit(backlog, unhold(backlog));
}

static void flush(struct backlog *backlog)
{
	for (unsigned at = 0; at < backlog->answer_count;) {
		uint32_t sent = 0;

		/* The kernel refuses an answer whose twin, to a repeated request, is under way. */
		if (mai_send_batch(backlog->sa->requests, &backlog->answers[at],
				   backlog->answer_count - at, 0, &sent) != VSTATUS_OK) {
			sa_count(backlog->sa, SA_UNSENT, 1);
			sent++;
		}
		at += sent;
	}
	backlog->answer_count = 0;
}

/* Whom a transfer counts against. No LID is as high as a virtual port's id. */
static lid_t account_of(const struct sa_request *request)
{
	return is_vport(request->from) ? request->from :
					 snapshot_lid(request->snapshot, request->from);
}

static void begin(struct backlog *backlog, struct sa_request *request, port_id port,
		  GByteArray *reply)
{
	request_begin(backlog->sa, request, port, reply);
	if (request_gets_table(request) &&
	    !transfers_have_room(backlog->transfers, account_of(request), backlog->sa->now)) {
		request->status = SA_STATUS(NO_RESOURCES);
		sa_count(backlog->sa, SA_OVER_LIMIT, 1);
	}
}

static void answer(struct backlog *backlog, struct sa_request *request)
{
	struct sa *sa = backlog->sa;
	Mai_t *mad = &backlog->answers[backlog->answer_count];

	request_answer(request, mad);
	sa_count(sa, SA_ANSWERED, 1);
	sa_count(sa, SA_FAILED, request->status && request->status != SA_STATUS(NO_RECORDS));
	if (request_gets_table(request)) {
		flush(backlog);
		if (transfers_send(backlog->transfers, account_of(request), mad, sa->now))
			sa_count(sa, SA_UNSENT, 1);
	} else if (++backlog->answer_count == BATCH) {
		flush(backlog);
	}
	request_free(sa, request);
}

/* The port that asks, or NO_PORT if the request has been dropped or held instead. */
static port_id screen(struct backlog *backlog, struct sa_request *request)
{
	struct sa *sa = backlog->sa;
	port_id port = asking_port(sa, request);

	if (sa->now - request->arrived > STALE)
		drop(backlog, request, SA_DROPPED_STALE);
	else if (!request_is_authentic(request, sa->snapshot))
		drop(backlog, request, SA_DROPPED_KEY);
	else if (port == NO_PORT)
		hold(backlog, request);
	else
		return port;
	return NO_PORT;
}

static bool is_repeat(const struct asker *asker, const struct sa_request *request)
{
	for (const GList *item = asker->requests[LONG].head; item; item = item->next) {
		const struct sa_request *other = item->data;

		if (other->base.tid == request->base.tid && other->base.aid == request->base.aid &&
		    other->address.srcqp == request->address.srcqp)
			return true;
	}
	return false;
}

/* Returns the work done. */
static unsigned serve_short(struct backlog *backlog, struct asker *asker)
{
	struct sa_request *request = dequeue(backlog, asker, SHORT);
	port_id port = screen(backlog, request);

	if (port == NO_PORT)
		return 0;
	begin(backlog, request, port, backlog->scratch);
	bool done = request_run(backlog->sa, request);
	unsigned work = request->work;

	if (!done && is_repeat(asker, request)) {
		drop(backlog, request, SA_DROPPED_REPEAT);
	} else if (!done && has_room(backlog, asker, LONG)) {
		request_pause(request);
		enqueue(backlog, asker, LONG, request);
	} else {
		request->status = done ? request->status : SA_STATUS(NO_RESOURCES);
		answer(backlog, request);
	}
	return work;
}

/* A long request that is being answered owns its reply, and stays first in its asker's queue. */
static void serve_long(struct backlog *backlog, struct asker *asker)
{
	struct sa_request *request = g_queue_peek_head(&asker->requests[LONG]);
	port_id port = asking_port(backlog->sa, request);

	if (!request->reply && (port == NO_PORT || backlog->sa->now - request->arrived > STALE)) {
		drop(backlog, dequeue(backlog, asker, LONG), SA_DROPPED_STALE);
		return;
	}
	GByteArray *reply = request->reply ?: g_byte_array_new();

	if (!request->reply)
		begin(backlog, request, port, reply);
	if (request_run(backlog->sa, request)) {
		answer(backlog, dequeue(backlog, asker, LONG));
		g_byte_array_unref(reply);
	}
}

uint64_t backlog_serve(struct backlog *backlog)
{
	GQueue *lines = backlog->lines;
	const struct sa_request *oldest;

	for (unsigned turn = 0, work = 0;
	     lines[SHORT].length && turn < TURNS_PER_STEP && work < WORK_PER_STEP; turn++)
		work += serve_short(backlog, g_queue_peek_head(&lines[SHORT]));
	flush(backlog);
	if (lines[LONG].length) {
		unsigned place = backlog->long_turn++ % MIN(lines[LONG].length, LONG_AT_ONCE);

		serve_long(backlog, g_queue_peek_nth(&lines[LONG], place));
		flush(backlog);
	}
	while ((oldest = g_queue_peek_head(&backlog->held)) &&
	       backlog->sa->now - oldest->arrived >= HELD_STALE)
		drop(backlog, unhold(backlog), SA_DROPPED_STRANGER);
	return backlog->waiting ? 0 : oldest ? oldest->arrived + HELD_STALE : NEVER;
}

void backlog_clear(struct backlog *backlog)
{
	for (enum line line = SHORT; line < LINES; line++)
		while (backlog->lines[line].length) {
			struct sa_request *request =
				dequeue(backlog, g_queue_peek_head(&backlog->lines[line]), line);

			if (request->reply)
				g_byte_array_unref(request->reply);
			request_pause(request);
			hold(backlog, request);
		}
	for (size_t page = 0; page < G_N_ELEMENTS(backlog->askers); page++)
		g_clear_pointer(&backlog->askers[page], g_free);
	g_hash_table_remove_all(backlog->virtual_askers);
}

struct backlog *backlog_new(struct sa *sa)
{
	struct backlog *backlog = g_new0(struct backlog, 1);

	backlog->sa = sa;
	backlog->virtual_askers = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	backlog->scratch = g_byte_array_new();
	backlog->transfers = transfers_new(sa->requests);
	return backlog;
}

void backlog_free(struct backlog *backlog)
{
	backlog_clear(backlog);
	while (backlog->held.length)
		request_free(backlog->sa, unhold(backlog));
	request_free_spares(backlog->sa);
	g_hash_table_unref(backlog->virtual_askers);
	g_byte_array_unref(backlog->scratch);
	transfers_free(backlog->transfers);
	g_free(backlog);
}
