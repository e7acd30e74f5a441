/* reply: a command's answer as an HTTP one. */
#pragma once

#include "sm/api/routes.h"
#include "sm/core/control.h"
#include "sm/core/journal.h"
#include "sm/http/calls.h"

/* {"error": text}. `header` is as for call_answer(). */
void reply_refusal(struct http_request *request, unsigned status, const char *text,
		   const char *header);
/* A call whose end answers the request, and logs an order. It takes over the parsed arguments. */
struct control_call *reply_begin(struct http_request *request, const struct api_call *parsed,
				 const char *caller, struct journal *journal);
