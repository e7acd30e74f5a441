#include "sm/pm/history/recorder.h"

#include "sm/pm/history/charts.h"
#include "sm/pm/history/history.h"
#include "sm/pm/history/tables.h"
#include "sm/store/store.h"

#define MINUTE SECONDS(60)
/* A repair's waves make one chart, which waits until the repair is over. */
#define CHART_DELAY SECONDS(1)

/* Only the store's thread looks into it. */
struct scribe {
	struct shared shared;
	struct charted last;
};

struct recorder {
	struct subnet *subnet;
	uint64_t size;
	const struct readings *began, *latest; /* of the minute that is under way */
	const struct readings *written; /* how far that is stored already */
	struct chart chart;
	uint64_t chart_time; /* when it began to differ from the one before */
	uint64_t chart_due;
	struct scribe *scribe;
};

struct addition {
	struct scribe *scribe;
	struct chart chart;
	uint64_t chart_time, size;
	const struct readings *before, *after; /* or NULL */
};

static void destroy_scribe(void *object)
{
	chart_keep(&((struct scribe *)object)->last.chart, (struct chart){ 0 });
	g_free(object);
}

struct recorder *recorder_new(struct subnet *subnet)
{
	struct recorder *recorder = g_new(struct recorder, 1);

	*recorder =
		(struct recorder){ subnet, .chart_due = NEVER, .scribe = g_new0(struct scribe, 1) };
	shared_init(recorder->scribe, destroy_scribe);
	return recorder;
}

void recorder_free(struct recorder *recorder)
{
	if (recorder->subnet->store)
		store_end_questions(recorder->subnet->store);
	recorder_finish(recorder);
	shared_release(recorder->scribe);
	g_free(recorder);
}

/* Thinning comes first too, since on a full disk only that makes room. */
static int add(sqlite3 *db, void *argument)
{
	const struct addition *addition = argument;
	struct sql sql = { .db = db };

	tables_prepare(&sql);
	history_thin(&sql, addition->size);
	if (!addition->size)
		return sql.status;
	if (addition->chart.fabric)
		charts_add(&sql, &addition->scribe->last, addition->chart, addition->chart_time);
	if (addition->before)
		history_add(&sql, addition->before, addition->after, addition->size);
	history_thin(&sql, addition->size);
	return sql.status;
}

static void release_addition(void *argument)
{
	struct addition *addition = argument;

	shared_release(addition->scribe);
	chart_keep(&addition->chart, (struct chart){ 0 });
	shared_release(addition->before);
	shared_release(addition->after);
	g_free(addition);
}

static void replace(const struct readings **place, const struct readings *readings)
{
	const struct readings *old = *place;

	*place = shared_hold(readings);
	shared_release(old);
}

/* False if it has to wait. */
static bool flush(struct recorder *recorder, bool with_counters)
{
	struct store *store = recorder->subnet->store;

	if (!store || store_history_waits(store))
		return false;
	struct addition *addition = g_new(struct addition, 1);

	*addition = (struct addition){ shared_hold(recorder->scribe), .size = recorder->size,
				       .chart_time = recorder->chart_time };
	chart_keep(&addition->chart, recorder->chart);
	if (with_counters && recorder->latest != recorder->began) {
		addition->before = shared_hold(recorder->began);
		addition->after = shared_hold(recorder->latest);
	}
	if (!store_queue(store, add, release_addition, addition))
		return false;
	recorder->chart_due = NEVER;
	if (with_counters)
		replace(&recorder->written, recorder->latest);
	return true;
}

void recorder_set_size(struct recorder *recorder, uint64_t size)
{
	recorder->size = size;
	if (recorder->subnet->store)
		store_set_history_size(recorder->subnet->store, size);
}

bool recorder_keeps_history(const struct recorder *recorder)
{
	return recorder->subnet->store && recorder->size;
}

void recorder_take(struct recorder *recorder, const struct readings *readings)
{
	const struct readings *began = recorder->began;

	if (!recorder->subnet->store)
		return;
	replace(&recorder->latest, readings);
	if (!began || ((readings->time / MINUTE != began->time / MINUTE ||
			readings->clock - began->clock >= MINUTE) &&
		       flush(recorder, true)))
		replace(&recorder->began, readings);
}

uint64_t recorder_follow(struct recorder *recorder, const struct snapshot *snapshot, uint64_t now)
{
	if (!recorder_keeps_history(recorder)) {
		chart_keep(&recorder->chart, (struct chart){ 0 });
		return recorder->chart_due = NEVER;
	}
	if (snapshot && (snapshot->fabric != recorder->chart.fabric ||
			 snapshot->routes != recorder->chart.routes)) {
		chart_keep(&recorder->chart, (struct chart){ snapshot->fabric, snapshot->routes });
		if (recorder->chart_due == NEVER) {
			recorder->chart_time = g_get_real_time();
			recorder->chart_due = now + CHART_DELAY;
		}
	}
	if (now >= recorder->chart_due && !flush(recorder, false))
		recorder->chart_due = now + CHART_DELAY;
	return recorder->chart_due;
}

void recorder_finish(struct recorder *recorder)
{
	if (recorder->latest != recorder->written || recorder->chart_due != NEVER)
		flush(recorder, true);
	replace(&recorder->began, NULL);
	replace(&recorder->latest, NULL);
	replace(&recorder->written, NULL);
	chart_keep(&recorder->chart, (struct chart){ 0 });
	recorder->chart_due = NEVER;
}

struct question {
	struct store *store;
	const struct fabric *fabric;
	void (*read)(void *context, struct archive *archive);
	void (*done)(void *context, int status);
	void *context;
	int status;
};

static int look_up(sqlite3 *db, void *argument)
{
	struct question *question = argument;
	struct sql sql = { .db = db };
	struct archive archive;

	archive_open(&archive, &sql, question->fabric);
	if (!sql.status)
		question->read(question->context, &archive);
	archive_close(&archive);
	return question->status = sql.status;
}

/* Only the store's own thread may set the file aside. */
static int report_damage(G_GNUC_UNUSED sqlite3 *db, G_GNUC_UNUSED void *argument)
{
	return SQLITE_CORRUPT;
}

static void end_question(void *argument)
{
	struct question *question = argument;

	if (question->status == SQLITE_CORRUPT)
		store_queue(question->store, report_damage, NULL, NULL);
	question->done(question->context, question->status);
	shared_release(question->fabric);
	g_free(question);
}

void recorder_ask(struct recorder *recorder, void (*read)(void *context, struct archive *archive),
		  void (*done)(void *context, int status), void *context)
{
	struct subnet *subnet = recorder->subnet;
	const struct snapshot *snapshot = slot_hold(&subnet->snapshot);
	/* A standby knows its history's nodes from the history itself. */
	struct question question = {
		subnet->store,
		snapshot ? shared_hold(snapshot->fabric) : fabric_new(subnet->dialect),
		read,
		done,
		context,
		SQLITE_BUSY
	};

	shared_release(snapshot);
	/* With nothing to add, that still makes the tables. */
	if (!recorder->latest || recorder->latest != recorder->written ||
	    recorder->chart_due != NEVER)
		flush(recorder, true);
	store_ask(subnet->store, look_up, end_question, g_memdup2(&question, sizeof(question)));
}
