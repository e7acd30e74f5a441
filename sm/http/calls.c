#include "sm/http/calls.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <stdlib.h>
#include <unistd.h>

#include "ib/base/shared.h"
#include "ib/base/time.h"
#include "sm/http/listen.h"

#define TLS_1_2_OR_LATER "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

struct call_server {
	struct shared shared; /* each call holds it */
	struct MHD_Daemon *daemon;
	struct call_handler handler;
	char *certificate, *private_key;
	/* For the rest, and for what other threads touch of each connection and call. */
	pthread_mutex_t lock;
	GQueue connections; /* the oldest first; those that are being closed are not in it */
	size_t answer_bytes;
	bool retired, stopped;
	int listener; /* once it is retired */
};

struct connection {
	GList link;
	struct call_server *server;
	struct MHD_Connection *handle;
	int socket;
	char client[sizeof(((struct http_request *)0)->client)];
	uint64_t deadline;
	bool is_listed, is_suspended;
	bool is_known; /* a request on it has been admitted */
	struct call *call;
};

enum stage { STAGE_HEAD, STAGE_SCREENED, STAGE_BODY, STAGE_SERVED };

struct call {
	struct shared shared;
	struct http_request request;
	struct call_server *server;
	struct connection *connection; /* NULL once that is done with it */
	enum stage stage;
	size_t received;
	struct answer {
		unsigned status; /* 0 if there is none yet */
		const char *content_type;
		char *body, *header;
		size_t size;
	} answer;
};

static struct call *call_of(struct http_request *request)
{
	return (struct call *)((char *)request - offsetof(struct call, request));
}

static void call_destroy(void *object)
{
	struct call *call = object;
	struct http_request *request = &call->request;
	void *parts[] = { request->method,	 request->target,    request->authorization,
			  request->content_type, request->host,	     request->origin,
			  request->fetch_site,	 request->admission, call->answer.header };

	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
		g_free(parts[i]);
	free(call->answer.body);
	g_string_free(request->body, true);
	shared_release(call->server);
	g_free(call);
}

/* These four need the lock. */

static void resume(struct connection *connection, unsigned seconds)
{
	if (!connection || !connection->is_suspended)
		return;
	connection->is_suspended = false;
	connection->deadline = g_get_monotonic_time() + SECONDS(seconds);
	MHD_resume_connection(connection->handle);
}

static void unlist(struct connection *connection)
{
	if (connection->is_listed)
		g_queue_unlink(&connection->server->connections, &connection->link);
	connection->is_listed = false;
}

/* The server's thread then finds it ended, and closes it. */
static void hang_up(struct connection *connection)
{
	shutdown(connection->socket, SHUT_RDWR);
	unlist(connection);
}

/* A stranger goes before a client that has logged in, and a flood displaces its own first. */
static void make_room(struct call_server *server, struct connection *newcomer)
{
	struct connection *victim = newcomer;
	unsigned best = 0;

	for (GList *at = server->connections.head; at != &newcomer->link; at = at->next) {
		struct connection *each = at->data;
		unsigned rank = !each->is_known ?
					3 + (strcmp(each->client, newcomer->client) == 0) :
					1 + !each->call;

		if (!each->is_suspended && rank > best) {
			victim = each;
			best = rank;
		}
	}
	hang_up(victim);
}

static void open_connection(struct call_server *server, struct MHD_Connection *handle, void **place)
{
	const struct sockaddr *client =
		MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
	struct connection *connection = g_new(struct connection, 1);

	*connection = (struct connection){
		.link.data = connection,
		.server = server,
		.handle = handle,
		.socket = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)
				  ->connect_fd,
		.deadline = g_get_monotonic_time() + SECONDS(CALLS_REQUEST_SECONDS),
		.is_listed = true,
	};
	getnameinfo(client,
		    client->sa_family == AF_INET ? sizeof(struct sockaddr_in) :
						   sizeof(struct sockaddr_in6),
		    connection->client, sizeof(connection->client), NULL, 0, NI_NUMERICHOST);
	*place = connection;
	pthread_mutex_lock(&server->lock);
	g_queue_push_tail_link(&server->connections, &connection->link);
	if (server->connections.length > CALLS_CONNECTIONS_MAX)
		make_room(server, connection);
	pthread_mutex_unlock(&server->lock);
}

static void end_call(struct connection *connection)
{
	struct call_server *server = connection->server;

	pthread_mutex_lock(&server->lock);
	struct call *call = g_steal_pointer(&connection->call);

	if (call) {
		call->connection = NULL;
		server->answer_bytes -= call->answer.size;
	}
	connection->deadline =
		g_get_monotonic_time() +
		SECONDS(connection->is_known ? CALLS_ANSWER_SECONDS : CALLS_REQUEST_SECONDS);
	pthread_mutex_unlock(&server->lock);
	shared_release(call);
}

static void on_connection(void *context, struct MHD_Connection *handle, void **place,
			  enum MHD_ConnectionNotificationCode code)
{
	struct call_server *server = context;

	if (code == MHD_CONNECTION_NOTIFY_STARTED) {
		open_connection(server, handle, place);
		return;
	}
	end_call(*place);
	pthread_mutex_lock(&server->lock);
	unlist(*place);
	pthread_mutex_unlock(&server->lock);
	g_free(*place);
}

static struct connection *connection_of(struct MHD_Connection *handle)
{
	return MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static void *on_request_line(void *server, const char *target, struct MHD_Connection *handle)
{
	struct connection *connection = connection_of(handle);
	struct call *call = g_new(struct call, 1);

	*call = (struct call){ .request = { .target = g_strdup(target),
					    .body = g_string_new(NULL) },
			       .server = shared_hold(server),
			       .connection = connection };
	shared_init(call, call_destroy);
	strcpy(call->request.client, connection->client);
	end_call(connection);
	pthread_mutex_lock(&call->server->lock);
	connection->call = call;
	connection->deadline = g_get_monotonic_time() + SECONDS(CALLS_REQUEST_SECONDS);
	pthread_mutex_unlock(&call->server->lock);
	return call;
}

static void on_completed(void *context G_GNUC_UNUSED, struct MHD_Connection *handle,
			 void **call G_GNUC_UNUSED,
			 enum MHD_RequestTerminationCode why G_GNUC_UNUSED)
{
	end_call(connection_of(handle));
}

static enum MHD_Result send_answer(struct call *call, struct MHD_Connection *handle)
{
	struct answer *answer = &call->answer;
	struct MHD_Response *response =
		MHD_create_response_from_buffer(answer->size, answer->body, MHD_RESPMEM_MUST_FREE);

	if (!response)
		return MHD_NO;
	g_auto(GStrv) header = g_strsplit(answer->header ?: "", ": ", 2);

	answer->body = NULL;
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, answer->content_type);
	MHD_add_response_header(response, MHD_HTTP_HEADER_X_CONTENT_TYPE_OPTIONS, "nosniff");
	MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
	if (header[0])
		MHD_add_response_header(response, header[0], header[1]);
	if (g_strcmp0(header[0], MHD_HTTP_HEADER_CONTENT_SECURITY_POLICY) != 0)
		MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_SECURITY_POLICY,
					"default-src 'none'; frame-ancestors 'none'");

	enum MHD_Result result = MHD_queue_response(handle, answer->status, response);

	MHD_destroy_response(response);
	return result;
}

/* The connection rests until the user has answered, which may be before this returns. */
static enum MHD_Result hand_over(struct call *call, enum stage stage,
				 void (*function)(void *context, struct http_request *request))
{
	struct call_server *server = call->server;

	call->stage = stage;
	pthread_mutex_lock(&server->lock);
	bool goes_on = !server->stopped && call->connection->is_listed;

	if (goes_on)
		MHD_suspend_connection(call->connection->handle);
	call->connection->is_suspended = goes_on;
	pthread_mutex_unlock(&server->lock);
	if (!goes_on)
		return MHD_NO;
	shared_hold(call);
	function(server->handler.context, &call->request);
	return MHD_YES;
}

static char *header_of(struct MHD_Connection *handle, const char *name)
{
	return g_strdup(MHD_lookup_connection_value(handle, MHD_HEADER_KIND, name));
}

static void read_head(struct http_request *request, struct MHD_Connection *handle,
		      const char *method)
{
	request->method = g_strdup(method);
	request->authorization = header_of(handle, MHD_HTTP_HEADER_AUTHORIZATION);
	request->content_type = header_of(handle, MHD_HTTP_HEADER_CONTENT_TYPE);
	request->host = header_of(handle, MHD_HTTP_HEADER_HOST);
	request->origin = header_of(handle, MHD_HTTP_HEADER_ORIGIN);
	request->fetch_site = header_of(handle, "Sec-Fetch-Site");
}

static void take_body(struct call *call, const char *bytes, size_t size)
{
	call->received += size;
	if (!call->answer.status && call->received <= CALLS_BODY_MAX)
		g_string_append_len(call->request.body, bytes, size);
}

/*
 * The body of a request that was refused is still read, and dropped: closing on unread bytes would
 * reset the connection, and the client might never see why.
 */
static enum MHD_Result on_request(void *context, struct MHD_Connection *handle,
				  const char *path G_GNUC_UNUSED, const char *method,
				  const char *version G_GNUC_UNUSED, const char *upload,
				  size_t *upload_size, void **place)
{
	struct call_server *server = context;
	struct call *call = *place;

	pthread_mutex_lock(&server->lock);
	bool stopped = server->stopped;

	pthread_mutex_unlock(&server->lock);
	if (stopped)
		return MHD_NO;
	if (call->stage == STAGE_HEAD) {
		read_head(&call->request, handle, method);
		return hand_over(call, STAGE_SCREENED, server->handler.screen);
	}
	/* Having rested, it is offered the head once more. */
	if (call->stage == STAGE_SCREENED || *upload_size) {
		call->stage = STAGE_BODY;
		take_body(call, upload, *upload_size);
		*upload_size = 0;
		return MHD_YES;
	}
	if (!call->answer.status && call->received > CALLS_BODY_MAX) {
		shared_hold(call);
		call_answer(
			&call->request, MHD_HTTP_CONTENT_TOO_LARGE, "application/json",
			strdup("{\"error\":\"a body may have at most 1 MiB; split the call\"}\n"),
			NULL);
	}
	return call->answer.status ? send_answer(call, handle) :
				     hand_over(call, STAGE_SERVED, server->handler.serve);
}

void call_admit(struct http_request *request)
{
	struct call *call = call_of(request);

	pthread_mutex_lock(&call->server->lock);
	if (call->connection)
		call->connection->is_known = true;
	resume(call->connection, CALLS_REQUEST_SECONDS);
	pthread_mutex_unlock(&call->server->lock);
	shared_release(call);
}

void call_answer(struct http_request *request, unsigned status, const char *content_type,
		 char *body, const char *header)
{
	static const char crowded[] = "{\"error\":\"too many answers are unread; try again\"}\n";
	struct call *call = call_of(request);
	struct call_server *server = call->server;
	struct answer answer = { status, content_type, body, g_strdup(header), strlen(body) };

	pthread_mutex_lock(&server->lock);
	if (answer.size > CALLS_BODY_MAX && server->answer_bytes > CALLS_ANSWERS_MAX) {
		free(body);
		answer = (struct answer){ MHD_HTTP_SERVICE_UNAVAILABLE, "application/json",
					  strdup(crowded), answer.header, strlen(crowded) };
	}
	call->answer = answer;
	server->answer_bytes += call->connection ? answer.size : 0;
	resume(call->connection,
	       call->stage == STAGE_SERVED ? CALLS_ANSWER_SECONDS : CALLS_REQUEST_SECONDS);
	pthread_mutex_unlock(&server->lock);
	shared_release(call);
}

static void server_destroy(void *object)
{
	struct call_server *server = object;

	pthread_mutex_destroy(&server->lock);
	g_free(server->certificate);
	g_free(server->private_key);
	g_free(server);
}

struct call_server *calls_start(const char *address, const char *certificate,
				const char *private_key, const struct call_handler *handler,
				struct error *err)
{
	int listener = http_listen(address, CALLS_CONNECTIONS_MAX, err);

	if (listener < 0)
		return NULL;
	struct call_server *server = g_new(struct call_server, 1);

	*server = (struct call_server){ .handler = *handler,
					.certificate = g_strdup(certificate),
					.private_key = g_strdup(private_key) };
	shared_init(server, server_destroy);
	pthread_mutex_init(&server->lock, NULL);

	const struct MHD_OptionItem tls[] = {
		{ certificate ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0,
		  server->certificate },
		{ MHD_OPTION_HTTPS_MEM_KEY, 0, server->private_key },
		{ MHD_OPTION_HTTPS_PRIORITIES, 0, (void *)TLS_1_2_OR_LATER },
		{ MHD_OPTION_END, 0, NULL },
	};

	/* It closes the socket even if it fails. Its own limit leaves room for those that go. */
	server->daemon = MHD_start_daemon(
		MHD_USE_POLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME |
			(certificate ? MHD_USE_TLS : 0),
		0, NULL, NULL, on_request, server, MHD_OPTION_LISTEN_SOCKET, listener,
		MHD_OPTION_CONNECTION_LIMIT, CALLS_CONNECTIONS_MAX + 16,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CALLS_HEAD_MAX,
		MHD_OPTION_NOTIFY_CONNECTION, on_connection, server, MHD_OPTION_URI_LOG_CALLBACK,
		on_request_line, server, MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
		MHD_OPTION_ARRAY, tls, MHD_OPTION_END);
	if (server->daemon)
		return server;
	error_set(err, -EAGAIN,
		  "its thread cannot start, so check the service's limits on tasks and files");
	shared_release(server);
	return NULL;
}

void calls_tend(struct call_server *server)
{
	uint64_t now = g_get_monotonic_time();

	pthread_mutex_lock(&server->lock);
	for (GList *at = server->connections.head, *next; at; at = next) {
		struct connection *connection = at->data;

		next = at->next;
		if (!connection->is_suspended &&
		    (now >= connection->deadline || (server->retired && !connection->call)))
			hang_up(connection);
	}
	pthread_mutex_unlock(&server->lock);
}

void calls_retire(struct call_server *server)
{
	int listener = MHD_quiesce_daemon(server->daemon);

	/* Its thread may still be polling the socket, so that is only shut down until the end. */
	shutdown(listener, SHUT_RDWR);
	pthread_mutex_lock(&server->lock);
	server->retired = true;
	server->listener = listener;
	pthread_mutex_unlock(&server->lock);
}

bool calls_are_over(struct call_server *server)
{
	pthread_mutex_lock(&server->lock);
	bool over = !server->connections.length;

	pthread_mutex_unlock(&server->lock);
	return over;
}

void calls_stop(struct call_server *server)
{
	if (!server)
		return;
	pthread_mutex_lock(&server->lock);
	server->stopped = true;
	for (GList *at = server->connections.head; at; at = at->next)
		resume(at->data, 0);
	pthread_mutex_unlock(&server->lock);
	MHD_stop_daemon(server->daemon);
	if (server->retired)
		close(server->listener);
	shared_release(server);
}
