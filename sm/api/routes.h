/*
 * routes: what each URL means as a control command. It only translates, so a route has no rights of
 * its own: whatever is not a GET needs an admin. config/openapi.yaml describes them all.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "ib/base/error.h"

enum { API_NESTING_MAX = 8 };

#define API_PAGE_PATH "/" /* the one route whose answer is the web page */

struct api_route {
	const char *method;
	const char *path; /* a "{name}" is a parameter */
	const char *command; /* NULL if `present` needs no result */
	/*
	 * What the path, the query and the body may give, as "name:TYPE name:TYPE". The types are s
	 * (text), b (boolean), i (integer), n (either text or a number) and l (texts).
	 */
	const char *parameters;
	const char *action; /* of a "partition" command */
	/* Makes the command's arguments of the parameters, in place. Optional. */
	int (*translate)(json_t *arguments, struct error *err);
	/* Makes the body of the result: JSON, or a string to send as it is. Optional. */
	json_t *(*present)(json_t *result, const json_t *arguments);
};

/* Each ends with an empty one. UFM's clients send fields that mean nothing here: those are ignored.
 */
extern const struct api_route own_routes[], ufm_routes[];

struct api_call {
	const struct api_route *route;
	json_t *arguments;
	bool is_ufm;
	char allowed[32]; /* with 405: the methods that the path has */
};

/*
 * All its input is untrusted. Returns 0, or an HTTP status with the cause in `err`. The caller
 * releases the arguments, which are NULL on failure.
 */
unsigned api_parse(const char *method, const char *target, const char *body, size_t body_size,
		   struct api_call *call, struct error *err);
