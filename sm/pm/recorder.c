#include "sm/pm/recorder.h"

#include <glib.h>

#include "sm/core/json.h"
#include "sm/pm/history.h"
#include "sm/store/store.h"

#define MINUTE SECONDS(60)

struct addition {
	const struct readings *before, *after;
	uint64_t size;
};

struct question {
	struct control_call *call;
	const struct history_span *span;
	uint64_t guid;
	unsigned port, count;
	json_t *answer;
	int status;
};

/* Thinning comes first too, since on a full disk only that makes room. */
static int add(sqlite3 *db, void *argument)
{
	const struct addition *addition = argument;
	int64_t now = (int64_t)(addition->after->time / SECONDS(1));
	int status = history_thin(db, now, addition->size);

	if (status || !addition->size)
		return status;
	status = history_add(db, addition->before, addition->after);
	return status ? status : history_thin(db, now, addition->size);
}

static void release_addition(void *argument)
{
	struct addition *addition = argument;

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

static void flush(struct recorder *recorder)
{
	struct addition *addition;

	if (recorder->recorded == recorder->latest)
		return;
	addition = g_new(struct addition, 1);
	*addition = (struct addition){ shared_hold(recorder->recorded),
				       shared_hold(recorder->latest), recorder->size };
	if (store_queue(recorder->store, add, release_addition, addition))
		replace(&recorder->recorded, recorder->latest);
}

void recorder_take(struct recorder *recorder, const struct readings *readings)
{
	if (!recorder->store)
		return;
	replace(&recorder->latest, readings);
	if (!recorder->recorded)
		replace(&recorder->recorded, readings);
	else if (readings->time / MINUTE != recorder->recorded->time / MINUTE ||
		 readings->clock - recorder->recorded->clock >= MINUTE)
		flush(recorder);
}

void recorder_finish(struct recorder *recorder)
{
	flush(recorder);
	replace(&recorder->recorded, NULL);
	replace(&recorder->latest, NULL);
}

static int look_up(sqlite3 *db, void *argument)
{
	struct question *question = argument;

	question->status =
		history_read(db, question->guid, question->port, question->span, question->count,
			     json_object_get(question->answer, "periods"));
	return question->status;
}

static void send_answer(void *argument)
{
	struct question *question = argument;

	if (question->status)
		control_fail(
			question->call,
			"history.db cannot be read now (%s); see `maism status`, and try again",
			sqlite3_errstr(question->status));
	else
		control_reply(question->call, json_incref(question->answer));
	json_decref(question->answer);
	g_free(question);
}

void recorder_answer(struct recorder *recorder, const struct fabric *fabric, port_id port,
		     struct control_call *call)
{
	const json_t *arguments = control_arguments(call);
	const struct history_span *span = history_span(json_text_at(arguments, "by"));
	json_int_t count = json_integer_at(arguments, "count");
	struct question *question;

	if (!recorder->store || !recorder->size) {
		control_fail(call,
			     "this daemon keeps no history; it needs a state directory, and a "
			     "history size above 0 in the policy");
		return;
	}
	if (!span || count < 1) {
		control_fail(call, "ask for at least one period, by minute, hour or day");
		return;
	}
	question = g_new(struct question, 1);
	*question = (struct question){
		.call = call,
		.span = span,
		.guid = node_of(fabric, port)->guid,
		.port = fabric->ports[port].number,
		.count = MIN(count, span->kept),
		.answer = json_pack("{so ss s[]}", "cable", json_cable(fabric, port), "by",
				    span->name, "periods"),
		.status = SQLITE_BUSY,
	};
	flush(recorder);
	store_queue(recorder->store, look_up, send_answer, question);
}
