/* From a request's method, target and body to a route and its arguments. */
#include <glib.h>
#include <microhttpd.h>

#include "sm/api/routes.h"

#define UFM "/ufmRest/"
#define UFM_BY_TOKEN "/ufmRestV3/"

#define refuse(err, ...) ((unsigned)error_set(err, MHD_HTTP_BAD_REQUEST, __VA_ARGS__))

/* NULL if an escape is bad, or it is not text. */
static char **split_path(const char *path)
{
	g_auto(GStrv) segments = g_strsplit(path, "/", 0);

	for (char **at = segments; *at; at++) {
		char *plain = g_uri_unescape_string(*at, NULL);

		if (!plain)
			return NULL;
		g_free(*at);
		*at = plain;
		if (!g_utf8_validate(plain, -1, NULL))
			return NULL;
	}
	return g_steal_pointer(&segments);
}

/* The parameters in the path, or NULL if it is not this route's. */
static json_t *match(const struct api_route *route, char **segments)
{
	g_auto(GStrv) pattern = g_strsplit(route->path, "/", 0);
	json_auto_t *given = json_object();

	if (g_strv_length(pattern) != g_strv_length(segments))
		return NULL;
	for (size_t i = 0; pattern[i]; i++) {
		if (*pattern[i] == '{' && *segments[i])
			json_object_setn_new(given, pattern[i] + 1, strlen(pattern[i]) - 2,
					     json_string(segments[i]));
		else if (strcmp(pattern[i], segments[i]) != 0)
			return NULL;
	}
	return g_steal_pointer(&given);
}

static unsigned find_route(const char *method, const char *path, struct api_call *call,
			   json_t **given, struct error *err)
{
	g_auto(GStrv) segments = split_path(path);

	if (!segments)
		return refuse(err, "the path has a bad escape, or is not UTF-8");
	for (call->route = call->is_ufm ? ufm_routes : own_routes; call->route->path;
	     call->route++) {
		json_auto_t *found = match(call->route, segments);

		if (found && strcmp(call->route->method, method) == 0) {
			*given = g_steal_pointer(&found);
			return 0;
		}
		if (found && *call->allowed)
			g_strlcat(call->allowed, ", ", sizeof(call->allowed));
		if (found)
			g_strlcat(call->allowed, call->route->method, sizeof(call->allowed));
	}
	if (*call->allowed)
		return error_set(err, MHD_HTTP_METHOD_NOT_ALLOWED, "this path takes %s",
				 call->allowed);
	return error_set(err, MHD_HTTP_NOT_FOUND, "there is no such path; GET /api/v1 lists them");
}

static unsigned give(json_t *given, const char *name, json_t *value, struct error *err)
{
	if (json_object_get(given, name))
		return refuse(err, "%.64s is given twice", name);
	json_object_set(given, name, value);
	return 0;
}

static unsigned read_query(const char *query, json_t *given, struct error *err)
{
	g_autoptr(GError) fault = NULL;
	GUriParamsIter walk;
	unsigned status = 0;

	g_uri_params_iter_init(&walk, query, -1, "&", G_URI_PARAMS_WWW_FORM);
	while (!status) {
		g_autofree char *name = NULL, *text = NULL;

		if (!g_uri_params_iter_next(&walk, &name, &text, &fault))
			break;
		json_auto_t *value = json_string(text);

		status = give(given, name, value, err);
	}
	return fault ? refuse(err, "the query must be name=value&name=value, in UTF-8") : status;
}

/* Before the parser sees it, since that recurses. */
static bool is_too_deep(const char *body, size_t size)
{
	bool in_text = false;
	int depth = 0;

	for (size_t at = 0; at < size && depth <= API_NESTING_MAX; at++) {
		in_text ^= body[at] == '"';
		if (in_text)
			at += body[at] == '\\';
		else
			depth += (body[at] == '[' || body[at] == '{') -
				 (body[at] == ']' || body[at] == '}');
	}
	return depth > API_NESTING_MAX;
}

static unsigned read_body(const char *body, size_t size, json_t *given, struct error *err)
{
	static const char mark[] = "\xef\xbb\xbf";
	size_t start =
		size >= strlen(mark) && memcmp(body, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
	json_error_t fault;
	const char *name;
	json_t *value;

	if (is_too_deep(body, size))
		return refuse(err, "a body may nest at most %d deep", API_NESTING_MAX);
	json_auto_t *object =
		json_loadb(body + start, size - start, JSON_REJECT_DUPLICATES, &fault);

	if (!object)
		return refuse(err, "the body is not JSON, at line %d, column %d: %s", fault.line,
			      fault.column, fault.text);
	if (!json_is_object(object))
		return refuse(err, "the body must be a JSON object");
	json_object_foreach(object, name, value)
		if (!json_is_null(value) && give(given, name, value, err))
			return MHD_HTTP_BAD_REQUEST;
	return 0;
}

/* A query has only text, and UFM's prolog passes on the words of its own settings. */
static json_t *as_boolean(json_t *value)
{
	g_autofree char *word = g_ascii_strdown(json_string_value(value) ?: "", -1);

	if (g_strv_contains((const char *[]){ "true", "t", "1", NULL }, word))
		return json_true();
	if (g_strv_contains((const char *[]){ "false", "f", "0", NULL }, word))
		return json_false();
	return json_is_boolean(value) ? value : NULL;
}

static json_t *as_integer(json_t *value)
{
	gint64 number;

	if (g_ascii_string_to_signed(json_string_value(value) ?: "", 10, 0, INT64_MAX, &number,
				     NULL))
		return json_integer(number);
	return json_is_integer(value) && json_integer_value(value) >= 0 ? json_incref(value) : NULL;
}

static json_t *as_text(json_t *value)
{
	return json_is_string(value) ? json_incref(value) : NULL;
}

static json_t *as_number(json_t *value)
{
	return json_is_number(value) ? json_incref(value) : as_text(value);
}

static json_t *as_list(json_t *value)
{
	const json_t *item;
	size_t i;

	if (!json_is_array(value))
		return json_is_string(value) ? json_pack("[O]", value) : NULL;
	json_array_foreach(value, i, item)
		if (!json_is_string(item))
			return NULL;
	return json_incref(value);
}

static const struct parameter_type {
	char letter;
	const char *expected;
	json_t *(*convert)(json_t *value);
} types[] = {
	{ 'b', "true or false", as_boolean },
	{ 'i', "a whole number", as_integer },
	{ 's', "text", as_text },
	{ 'n', "a number or text", as_number },
	{ 'l', "a list of texts", as_list },
};

static unsigned take_parameters(json_t *given, struct api_call *call, struct error *err)
{
	g_auto(GStrv) parameters = g_strsplit(call->route->parameters ?: "", " ", 0);

	for (char **name = parameters; *name; name++) {
		const struct parameter_type *type = types;
		char *colon = strchr(*name, ':');

		while (type->letter != colon[1])
			type++;
		*colon = '\0';

		json_t *value = json_object_get(given, *name);

		if (value && json_object_set_new(call->arguments, *name, type->convert(value)))
			return refuse(err, "%s must be %s", *name, type->expected);
		json_object_del(given, *name);
	}
	if (!json_object_size(given) || call->is_ufm)
		return 0;
	g_autofree char *known = g_strjoinv(", ", parameters);

	return refuse(err, "\"%.64s\" is unknown here; this call takes %s",
		      json_object_iter_key(json_object_iter(given)), *known ? known : "nothing");
}

/* Clients differ on a final slash. */
static char *path_of(const char *target)
{
	GString *path = g_string_new_len(target, strcspn(target, "?"));

	if (g_str_has_prefix(path->str, UFM_BY_TOKEN))
		g_string_replace(path, UFM_BY_TOKEN, UFM, 1);
	if (path->len > 1 && g_str_has_suffix(path->str, "/"))
		g_string_truncate(path, path->len - 1);
	return g_string_free(path, false);
}

unsigned api_parse(const char *method, const char *target, const char *body, size_t body_size,
		   struct api_call *call, struct error *err)
{
	g_autofree char *path = path_of(target);
	const char *query = strchr(target, '?');
	json_auto_t *given = NULL;

	*call = (struct api_call){ .arguments = json_object(),
				   .is_ufm = g_str_has_prefix(path, UFM) };

	unsigned status = find_route(method, path, call, &given, err);

	if (!status && query && query[1])
		status = read_query(query + 1, given, err);
	if (!status && body_size)
		status = read_body(body, body_size, given, err);
	status = status ?: take_parameters(given, call, err);
	if (!status && call->route->translate && call->route->translate(call->arguments, err))
		status = MHD_HTTP_BAD_REQUEST;
	if (status)
		json_decref(g_steal_pointer(&call->arguments));
	else if (call->route->action)
		json_object_set_new(call->arguments, "action", json_string(call->route->action));
	return status;
}
