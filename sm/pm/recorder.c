#include "sm/pm/recorder.h"

#include <errno.h>
#include <glib.h>

#include "ib/names.h"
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
	const struct fabric *fabric;
	unsigned count;
	json_t *answer; /* NULL if the name is at fault */
	struct error err;
	int status;
};

/* Thinning comes first too, since on a full disk only that makes room. */
static int add(sqlite3 *db, void *argument)
{
	const struct addition *addition = argument;
	int status = history_thin(db, addition->size);

	if (status || !addition->size)
		return status;
	status = history_add(db, addition->before, addition->after);
	return status ? status : history_thin(db, addition->size);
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

	if (recorder->recorded == recorder->latest || store_history_waits(recorder->store))
		return;
	addition = g_new(struct addition, 1);
	*addition = (struct addition){ shared_hold(recorder->recorded),
				       shared_hold(recorder->latest), recorder->size };
	if (store_queue(recorder->store, add, release_addition, addition))
		replace(&recorder->recorded, recorder->latest);
}

void recorder_set_size(struct recorder *recorder, uint64_t size)
{
	recorder->size = size;
	if (recorder->store)
		store_set_history_size(recorder->store, size);
}

void recorder_take(struct recorder *recorder, const struct readings *readings)
{
	if (!recorder->store)
		return;
	replace(&recorder->latest, readings);
	if (!recorder->recorded || readings->time / MINUTE != recorder->recorded->time / MINUTE ||
	    readings->clock - recorder->recorded->clock >= MINUTE)
		flush(recorder);
}

void recorder_finish(struct recorder *recorder)
{
	flush(recorder);
	replace(&recorder->recorded, NULL);
	replace(&recorder->latest, NULL);
}

/* A node with one cable stands for its port, and so does one that had one and has gone. */
static int resolve_port(const struct fabric *fabric, const char *name, bool gone, port_id *port,
			struct error *err)
{
	unsigned cables = 0;
	node_id node;
	int status = names_resolve(fabric, name, &node, port, err);

	if (status || *port != NO_PORT)
		return status;
	for (unsigned number = 1; number <= fabric->nodes[node].port_count; number++) {
		const struct port *end = port_of(fabric, node, number);

		if ((gone ? end->state == PORT_DOWN : end->peer != NO_PORT) && !cables++)
			*port = port_id_of(fabric, node, number);
	}
	if (cables == 1)
		return 0;
	return error_set(err, -EINVAL, "%s has no single cable; name a port, as \"%s[1]\"",
			 node_name(fabric, node).text, node_name(fabric, node).text);
}

static int answer_from(sqlite3 *db, struct question *question, const struct fabric *fabric,
		       port_id port)
{
	question->answer = json_pack("{so ss s[]}", "cable", json_cable(fabric, port), "by",
				     question->span->name, "periods");
	return history_read(db, node_of(fabric, port)->guid, fabric->ports[port].number,
			    question->span, question->count,
			    json_object_get(question->answer, "periods"));
}

static int look_up(sqlite3 *db, void *argument)
{
	struct question *question = argument;
	const char *name = json_text_at(control_arguments(question->call), "port");
	struct fabric *past = fabric_new(question->fabric->dialect);
	port_id port;
	int failure = resolve_port(question->fabric, name, false, &port, &question->err);

	question->status = failure == -ENOENT ? history_nodes(db, past) : SQLITE_OK;
	if (!failure)
		question->status = answer_from(db, question, question->fabric, port);
	else if (past->node_count && !question->status &&
		 !resolve_port(past, name, true, &port, &question->err))
		question->status = answer_from(db, question, past, port);
	shared_release(past);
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
	else if (!question->answer)
		control_fail(question->call, "%s", question->err.text);
	else
		control_reply(question->call, json_incref(question->answer));
	shared_release(question->fabric);
	json_decref(question->answer);
	g_free(question);
}

void recorder_answer(struct recorder *recorder, const struct fabric *fabric,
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
		.fabric = shared_hold(fabric),
		.count = MIN(count, span->kept),
		.status = SQLITE_BUSY,
	};
	flush(recorder);
	store_queue(recorder->store, look_up, send_answer, question);
}
