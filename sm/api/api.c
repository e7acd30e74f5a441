/* The listener, and who may call it. */
#include "sm/api/api.h"

#include <microhttpd.h>

#include "sm/api/logins.h"
#include "sm/api/reply.h"
#include "sm/core/journal.h"
#include "sm/core/worker.h"

#define LISTEN_RETRY SECONDS(10)
#define LISTEN_PROBLEM "api_listen"

struct api {
	struct subnet *subnet;
	api_dispatch *dispatch;
	void *context;
	const struct policy *policy; /* that it serves by, or should */
	struct call_server *server;
	GSList *retired;
	uint64_t listen_at, next_tending;

	struct logins *logins;
	struct worker hasher;
	pthread_mutex_t lock;
	GQueue unproven; /* of struct attempt */
};

struct attempt {
	struct http_request *request;
	bool is_counted;
};

struct admission {
	bool is_admin;
	char caller[];
};

static bool is_order(const struct http_request *request)
{
	return strcmp(request->method, MHD_HTTP_METHOD_GET) != 0;
}

/*
 * A browser sends the credentials that it knows whichever page asks, but says which that is. Even a
 * view may cost much, so another site may only link to the web page. "none" is a typed address.
 */
static bool is_from_another_site(const struct http_request *request)
{
	const char *origin_host = request->origin ? strstr(request->origin, "://") : NULL;

	if (request->origin && (!origin_host || g_strcmp0(origin_host + 3, request->host) != 0))
		return true;
	if (!request->fetch_site || strcmp(request->fetch_site, "same-origin") == 0)
		return false;
	return is_order(request) || (strcmp(request->fetch_site, "none") != 0 &&
				     strcmp(request->target, API_PAGE_PATH) != 0);
}

/* One too old to say so can POST only a form or plain text without first asking leave. */
static bool could_be_a_form(const struct http_request *request)
{
	const char *type = request->content_type ?: "";
	g_autofree char *essence = g_strstrip(g_strndup(type, strcspn(type, ";")));

	return strcmp(request->method, MHD_HTTP_METHOD_POST) == 0 &&
	       g_ascii_strcasecmp(essence, "application/json") != 0;
}

static void admit(struct http_request *request, const struct api_user *user)
{
	if (is_order(request) && user->role != API_ADMIN) {
		reply_refusal(request, MHD_HTTP_FORBIDDEN,
			      "this user is a viewer, and only an admin may change anything", NULL);
	} else if (could_be_a_form(request)) {
		reply_refusal(request, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
			      "a POST needs the header Content-Type: application/json", NULL);
	} else {
		g_autofree char *caller = g_strdup_printf("%s at %s", user->name, request->client);
		struct admission *admission = g_malloc(sizeof(*admission) + strlen(caller) + 1);

		admission->is_admin = user->role == API_ADMIN;
		g_stpcpy(admission->caller, caller);
		request->admission = admission;
		call_admit(request);
	}
}

/*
 * Asked for a password, a browser would hold up the web page's call and try the old one again and
 * again. A scheme that it does not know lets the page see the refusal, and stop.
 */
static const char *challenge_for(const struct http_request *request, enum login_verdict verdict)
{
	return verdict == LOGIN_WRONG && g_strcmp0(request->fetch_site, "same-origin") == 0 &&
			       strcmp(request->target, API_PAGE_PATH) != 0 ?
		       "WWW-Authenticate: Reload realm=\"maism\"" :
		       "WWW-Authenticate: Basic realm=\"maism\", charset=\"UTF-8\"";
}

/* False if it has to be hashed. */
static bool log_in(struct api *api, struct attempt *attempt, bool may_hash)
{
	struct http_request *request = attempt->request;
	struct login login = { slot_hold(&api->subnet->policy), request->authorization,
			       request->client, g_get_monotonic_time(),
			       .is_counted = attempt->is_counted };
	enum login_verdict verdict = logins_check(api->logins, &login, may_hash);

	attempt->is_counted = login.is_counted;
	/* A name that is unknown may be a password. */
	if (verdict == LOGIN_WRONG)
		journal_event(api->subnet->journal, SEVERITY_WARNING, "api_login_failed",
			      "a login as %s from %s has failed",
			      login.user ? login.user->name : "an unknown user", request->client);
	if (verdict == LOGIN_GOOD)
		admit(request, login.user);
	else if (verdict == LOGIN_BARRED)
		reply_refusal(request, MHD_HTTP_TOO_MANY_REQUESTS,
			      "too many logins from this address have failed; wait a minute",
			      "Retry-After: 60");
	else if (verdict != LOGIN_UNPROVEN)
		reply_refusal(request, MHD_HTTP_UNAUTHORIZED,
			      "give the name and password of one of the api_users in the keys file",
			      challenge_for(request, verdict));
	shared_release(login.policy);
	return verdict != LOGIN_UNPROVEN;
}

static uint64_t hash_passwords(void *context, uint64_t now G_GNUC_UNUSED)
{
	struct api *api = context;

	for (;;) {
		pthread_mutex_lock(&api->lock);
		g_autofree struct attempt *attempt = g_queue_pop_head(&api->unproven);

		pthread_mutex_unlock(&api->lock);
		if (!attempt)
			return NEVER;
		log_in(api, attempt, true);
	}
}

static void screen(void *context, struct http_request *request)
{
	struct api *api = context;
	struct attempt attempt = { request, false };

	if (is_from_another_site(request)) {
		reply_refusal(request, MHD_HTTP_FORBIDDEN,
			      "a page of another site may not call this API", NULL);
		return;
	}
	if (log_in(api, &attempt, false))
		return;
	/* Those that wait cannot be displaced, so they must leave room for known callers. */
	pthread_mutex_lock(&api->lock);
	bool fits = api->unproven.length < CALLS_CONNECTIONS_MAX / 2;

	if (fits)
		g_queue_push_tail(&api->unproven, g_memdup2(&attempt, sizeof(attempt)));
	pthread_mutex_unlock(&api->lock);
	if (fits)
		worker_wake(&api->hasher);
	else
		reply_refusal(request, MHD_HTTP_SERVICE_UNAVAILABLE,
			      "too many logins are being checked; try again", "Retry-After: 1");
}

static void serve(void *context, struct http_request *request)
{
	const struct api *api = context;
	const struct admission *admission = request->admission;
	bool is_admin = admission->is_admin;
	struct api_call parsed;
	struct error err;
	unsigned status = api_parse(request->method, request->target, request->body->str,
				    request->body->len, &parsed, &err);

	if (status) {
		g_autofree char *allow = g_strconcat("Allow: ", parsed.allowed, NULL);

		reply_refusal(request, status, err.text,
			      status == MHD_HTTP_METHOD_NOT_ALLOWED ? allow : NULL);
		return;
	}
	struct control_call *call =
		reply_begin(request, &parsed, admission->caller, api->subnet->journal);

	if (parsed.route->command)
		api->dispatch(api->context, parsed.route->command, is_admin, call);
	else
		control_reply(call, NULL);
}

struct api *api_new(struct subnet *subnet, api_dispatch *dispatch, void *context)
{
	struct api *api = g_new(struct api, 1);

	*api = (struct api){ subnet, dispatch, context, .logins = logins_new() };
	pthread_mutex_init(&api->lock, NULL);
	worker_init(&api->hasher, hash_passwords, api);
	return api;
}

static bool serves_alike(const struct policy *a, const struct policy *b)
{
	return g_strcmp0(a->api.listen, b->api.listen) == 0 &&
	       g_strcmp0(a->secrets.certificate, b->secrets.certificate) == 0 &&
	       g_strcmp0(a->secrets.private_key, b->secrets.private_key) == 0;
}

/* The reload that has moved it may have come through the old server, and is still answered. */
static void follow_policy(struct api *api)
{
	const struct policy *latest = slot_hold(&api->subnet->policy);

	if (api->policy && latest != api->policy && !serves_alike(latest, api->policy)) {
		journal_close_problem(api->subnet->journal, LISTEN_PROBLEM, NULL);
		api->listen_at = 0;
		if (api->server) {
			calls_retire(api->server);
			api->retired = g_slist_prepend(api->retired, g_steal_pointer(&api->server));
		}
	}
	shared_release(api->policy);
	api->policy = latest;
}

static void start(struct api *api)
{
	const struct policy *policy = api->policy;
	struct error err;

	if (api->hasher.has_thread || worker_start(&api->hasher, "logins", &err) == 0)
		api->server = calls_start(policy->api.listen, policy->secrets.certificate,
					  policy->secrets.private_key,
					  &(struct call_handler){ screen, serve, api }, &err);
	if (api->server)
		journal_close_problem(api->subnet->journal, LISTEN_PROBLEM, NULL);
	else
		journal_open_problem(api->subnet->journal, SEVERITY_WARNING, LISTEN_PROBLEM, "",
				     "cannot serve the API on %s: %s; free that address, or change "
				     "api.listen in the policy and reload",
				     policy->api.listen, err.text);
}

static void tend(struct api *api)
{
	if (api->server)
		calls_tend(api->server);
	for (GSList *at = api->retired, *next; at; at = next) {
		struct call_server *server = at->data;

		next = at->next;
		calls_tend(server);
		if (calls_are_over(server)) {
			api->retired = g_slist_remove(api->retired, server);
			calls_stop(server);
		}
	}
}

void api_step(struct api *api, uint64_t now)
{
	follow_policy(api);
	if (api->policy->api.listen && !api->server && now >= api->listen_at) {
		api->listen_at = now + LISTEN_RETRY;
		start(api);
	}
	if (now >= api->next_tending) {
		api->next_tending = now + SECONDS(1) / 2;
		tend(api);
	}
}

void api_free(struct api *api)
{
	calls_stop(api->server);
	g_slist_free_full(api->retired, (GDestroyNotify)calls_stop);
	worker_destroy(&api->hasher);
	pthread_mutex_destroy(&api->lock);
	logins_free(api->logins);
	shared_release(api->policy);
	g_free(api);
}
