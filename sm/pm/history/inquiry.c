#include "sm/pm/history/inquiry.h"

#include <errno.h>

#include "ib/selection.h"
#include "sm/core/json.h"

enum { HOSTS_TEXT_MAX = 1024 };

#define CLOCK_SLACK SECONDS(60)

struct pending {
	struct inquiry inquiry;
	struct control_call *call;
	inquiry_answer *answer;
	json_t *result;
};

void *inquiry_refuse(struct inquiry *inquiry, int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_vsnprintf(inquiry->err.text, sizeof(inquiry->err.text), format, args);
	va_end(args);
	inquiry->failure = code;
	return NULL;
}

static void look_up(void *context, struct archive *archive)
{
	struct pending *pending = context;

	pending->inquiry.archive = archive;
	pending->result = pending->answer(&pending->inquiry);
}

static void send_answer(void *context, int status)
{
	g_autofree struct pending *pending = context;
	struct inquiry *inquiry = &pending->inquiry;

	if (status == SQLITE_INTERRUPT)
		inquiry_refuse(inquiry, -EAGAIN,
			       "the answer takes too long; ask for fewer hosts or a shorter time");
	else if (status)
		inquiry_refuse(
			inquiry, -EAGAIN,
			"history.db cannot be read now (%s); see `maism status`, and try again",
			sqlite3_errstr(status));
	if (inquiry->failure)
		control_refuse(pending->call, inquiry->failure, inquiry->err.text);
	else
		control_reply(pending->call, json_incref(pending->result));
	json_decref(pending->result);
	json_decref(inquiry->given);
	shared_release(inquiry->policy);
}

void inquiry_begin(struct subnet *subnet, struct recorder *recorder, struct control_call *call,
		   inquiry_answer *answer, json_t *given)
{
	const json_t *arguments = control_arguments(call);
	json_int_t since = json_integer_at(arguments, "since"),
		   until = json_integer_at(arguments, "until");
	struct pending *pending = g_new(struct pending, 1);
	struct inquiry *inquiry = &pending->inquiry;

	*pending = (struct pending){ { arguments, since, until ? (uint64_t)until : NEVER,
				       g_get_real_time(), slot_hold(&subnet->policy),
				       subnet->journal, .given = given },
				     call,
				     .answer = answer };
	if (!recorder_keeps_history(recorder))
		inquiry_refuse(inquiry, -EAGAIN,
			       "this daemon keeps no history; it needs a state directory, and a "
			       "history size above 0 in the policy");
	else if (since < 0 || until < 0 || inquiry->until < inquiry->since)
		inquiry_refuse(inquiry, -EINVAL,
			       "`since` and `until` count microseconds from 1970, and `until` must "
			       "not be the earlier");
	else if (inquiry->since > inquiry->now + CLOCK_SLACK)
		inquiry_refuse(inquiry, -EINVAL,
			       "that time has yet to come, by this manager's clock; check the date "
			       "and the zone");
	if (inquiry->failure)
		send_answer(pending, SQLITE_OK);
	else
		recorder_ask(recorder, look_up, send_answer, pending);
}

GArray *inquiry_ports(struct inquiry *inquiry, const char *argument)
{
	const char *names = json_text_at(inquiry->arguments, argument);

	if (!*names)
		return inquiry_refuse(inquiry, -EINVAL, "name the hosts, as gpu[01-64]");
	GArray *ports = archive_select(inquiry->archive->fabric, names, &inquiry->err);

	inquiry->failure = ports ? 0 : -ENOENT;
	return ports;
}

struct usage *inquiry_usage(struct inquiry *inquiry, const GArray *own, uint64_t since,
			    uint64_t until)
{
	return usage_trace(inquiry->archive, own, since, until) ?:
								  inquiry_refuse(
									  inquiry, -EAGAIN,
									  "this manager has recorded no routes. Ask the one that was master "
														     "then; if that is this one, check pm.enabled and pm.history_size");
}

json_t *inquiry_hosts_json(const struct inquiry *inquiry, const GArray *ports, const bool *shown)
{
	g_autoptr(GArray) list = g_array_new(false, false, sizeof(port_id));

	for (unsigned i = 0; i < ports->len; i++)
		if (shown[g_array_index(ports, port_id, i)])
			g_array_append_val(list, g_array_index(ports, port_id, i));
	g_autofree char *words = ports_in_words(inquiry->archive->fabric, (port_id *)list->data,
						list->len, HOSTS_TEXT_MAX);

	return json_string(words);
}

json_t *json_time(uint64_t time)
{
	return json_real((double)time / SECONDS(1));
}
