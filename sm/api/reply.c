#include "sm/api/reply.h"

#include <microhttpd.h>

#include "sm/core/json.h"
#include "sm/page/page.h"

#define JSON_TYPE "application/json"

struct reply {
	struct http_request *request;
	const struct api_route *route;
	json_t *arguments;
	bool is_ufm;
	struct journal *journal;
};

static void send_json(struct http_request *request, unsigned status, const json_t *body,
		      const char *header)
{
	call_answer(request, status, JSON_TYPE, json_dumps(body, JSON_COMPACT | JSON_ENCODE_ANY),
		    header);
}

void reply_refusal(struct http_request *request, unsigned status, const char *text,
		   const char *header)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);
	json_auto_t *body = json_pack("{ss}", "error", valid);

	send_json(request, status, body, header);
}

static unsigned status_of(const char *reason)
{
	static const struct {
		const char *reason;
		unsigned status;
	} statuses[] = { { "invalid", MHD_HTTP_BAD_REQUEST },
			 { "not_found", MHD_HTTP_NOT_FOUND },
			 { "conflict", MHD_HTTP_CONFLICT },
			 { "unavailable", MHD_HTTP_SERVICE_UNAVAILABLE } };

	for (size_t i = 0; i < G_N_ELEMENTS(statuses); i++)
		if (strcmp(statuses[i].reason, reason) == 0)
			return statuses[i].status;
	return MHD_HTTP_UNPROCESSABLE_CONTENT;
}

/* A change to a tenant has an event of its own. */
static void log_order(const struct reply *reply)
{
	if (strcmp(reply->route->method, MHD_HTTP_METHOD_GET) == 0 || reply->route->action ||
	    json_is_true(json_object_get(reply->arguments, "dry_run")))
		return;
	json_auto_t *given = json_copy(reply->arguments);

	json_object_del(given, "caller");

	g_autofree char *arguments = json_dumps(given, 0);
	g_autofree char *text = g_strdup_printf("%s %s, by %s", reply->route->command, arguments,
						json_text_at(reply->arguments, "caller"));

	journal_audit(reply->journal, "api_order", text);
}

static void send_page(struct http_request *request)
{
	g_autofree char *header = page_policy_header();

	call_answer(request, MHD_HTTP_OK, "text/html; charset=utf-8", page_text(NULL), header);
}

/* To UFM's clients every status from 200 to 299 means that it is in force. */
static void send_result(const struct reply *reply, json_t *result)
{
	json_auto_t *body = reply->route->present ?
				    reply->route->present(result, reply->arguments) :
				    json_incref(result);
	bool is_json = strcmp(json_text_at(reply->arguments, "format"), "json") == 0;

	log_order(reply);
	if (json_is_string(body)) {
		call_answer(reply->request, MHD_HTTP_OK,
			    is_json ? JSON_TYPE : "text/plain; charset=utf-8",
			    strdup(json_string_value(body)), NULL);
	} else if (!json_is_false(json_object_get(body, "complete"))) {
		send_json(reply->request, MHD_HTTP_OK, body, NULL);
	} else if (reply->is_ufm) {
		reply_refusal(reply->request, MHD_HTTP_SERVICE_UNAVAILABLE,
			      json_text_at(body, "warning"), NULL);
	} else {
		send_json(reply->request, MHD_HTTP_ACCEPTED, body, NULL);
	}
}

static void finish(void *context, json_t *answer)
{
	g_autofree struct reply *reply = context;

	if (json_object_get(answer, "error"))
		send_json(reply->request, status_of(json_text_at(answer, "reason")), answer, NULL);
	else if (strcmp(reply->route->path, API_PAGE_PATH) == 0)
		send_page(reply->request);
	else
		send_result(reply, json_object_get(answer, "result"));
	json_decref(answer);
	json_decref(reply->arguments);
}

struct control_call *reply_begin(struct http_request *request, const struct api_call *parsed,
				 const char *caller, struct journal *journal)
{
	struct reply reply = { request, parsed->route, json_incref(parsed->arguments),
			       parsed->is_ufm, journal };

	json_object_set_new(parsed->arguments, "caller", json_string(caller));
	return control_call_new(parsed->arguments, finish, g_memdup2(&reply, sizeof(reply)));
}
