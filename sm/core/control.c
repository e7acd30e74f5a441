#include "sm/core/control.h"

#include <errno.h>
#include <glib.h>

struct control_call {
	json_t *arguments;
	void (*done)(void *context, json_t *answer);
	void *context;
};

struct control_call *control_call_new(json_t *arguments,
				      void (*done)(void *context, json_t *answer), void *context)
{
	struct control_call *call = g_new(struct control_call, 1);

	*call = (struct control_call){ arguments ?: json_object(), done, context };
	return call;
}

const json_t *control_arguments(const struct control_call *call)
{
	return call->arguments;
}

void control_answer(struct control_call *call, json_t *answer)
{
	json_decref(call->arguments);
	call->done(call->context, answer);
	g_free(call);
}

void control_reply(struct control_call *call, json_t *result)
{
	control_answer(call, json_pack("{so?}", "result", result));
}

void control_fail(struct control_call *call, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *text = g_strdup_vprintf(format, args);
	g_autofree char *valid = g_utf8_make_valid(text, -1);

	va_end(args);
	control_answer(call, json_pack("{ss}", "error", valid));
}

void control_refuse(struct control_call *call, int code, const char *text)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);

	control_answer(call, json_pack("{ss ss}", "error", valid, "reason",
				       code == -EINVAL ? "invalid" :
				       code == -ENOENT ? "not_found" :
				       code == -EAGAIN ? "unavailable" :
							 "conflict"));
}
