#include "sm/http/http.h"

#include <errno.h>
#include <microhttpd.h>

#include "sm/http/listen.h"

enum { CONNECTIONS_MAX = 16, CONNECTIONS_PER_CLIENT = 4, IDLE_SECONDS = 20, PIECE_BYTES = 1 << 18 };

struct http_server {
	struct MHD_Daemon *daemon;
	const struct http_route *routes;
	void *context;
};

struct download {
	const struct http_route *route;
	void *context, *body;
	GString *piece;
	size_t sent;
	bool more;
};

static ssize_t read_download(void *context, uint64_t position, char *buffer, size_t room)
{
	struct download *download = context;
	size_t size;

	(void)position;
	if (download->sent == download->piece->len && download->more) {
		download->sent = 0;
		download->more =
			download->route->write(download->context, download->body,
					       g_string_truncate(download->piece, 0), PIECE_BYTES);
	}
	size = MIN(room, download->piece->len - download->sent);
	memcpy(buffer, download->piece->str + download->sent, size);
	download->sent += size;
	return size ? (ssize_t)size : MHD_CONTENT_READER_END_OF_STREAM;
}

static void free_download(void *context)
{
	struct download *download = context;

	download->route->close(download->body);
	g_string_free(download->piece, TRUE);
	g_free(download);
}

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status,
			       const char *content_type, struct MHD_Response *response)
{
	enum MHD_Result result;

	if (!response)
		return MHD_NO;
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
	MHD_add_response_header(response, MHD_HTTP_HEADER_X_CONTENT_TYPE_OPTIONS, "nosniff");
	MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
	result = MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned status)
{
	const char *text = MHD_get_reason_phrase_for(status);

	return respond(connection, status, "text/plain",
		       MHD_create_response_from_buffer(strlen(text), (void *)text,
						       MHD_RESPMEM_PERSISTENT));
}

static enum MHD_Result serve(void *argument, struct MHD_Connection *connection, const char *url,
			     const char *method, const char *version, const char *upload,
			     size_t *upload_size, void **request)
{
	const struct http_server *server = argument;
	const struct http_route *route = server->routes;
	struct MHD_Response *response;
	struct download *download;

	(void)version, (void)upload, (void)upload_size, (void)request;
	while (route->path && strcmp(url, route->path) != 0)
		route++;
	if (!route->path)
		return refuse(connection, MHD_HTTP_NOT_FOUND);
	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED);
	download = g_new(struct download, 1);
	*download = (struct download){
		route, server->context, route->open(server->context), g_string_new(NULL), 0, true
	};
	response = MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, PIECE_BYTES, read_download,
						     download, free_download);
	if (!response)
		free_download(download);
	return respond(connection, MHD_HTTP_OK, route->content_type, response);
}

struct http_server *http_start(const char *address, const struct http_route *routes, void *context,
			       struct error *err)
{
	int listener = http_listen(address, CONNECTIONS_MAX, err);

	if (listener < 0)
		return NULL;
	g_autofree struct http_server *server = g_new(struct http_server, 1);

	*server = (struct http_server){ .routes = routes, .context = context };
	/* It closes the socket even if it fails. */
	server->daemon = MHD_start_daemon(
		MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, serve, server,
		MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX,
		MHD_OPTION_PER_IP_CONNECTION_LIMIT, CONNECTIONS_PER_CLIENT,
		MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
		(size_t)2 * PIECE_BYTES, MHD_OPTION_END);
	if (server->daemon)
		return g_steal_pointer(&server);
	error_set(err, -EAGAIN,
		  "its thread cannot start, so check the service's limits on tasks and files");
	return NULL;
}

void http_stop(struct http_server *server)
{
	if (server)
		MHD_stop_daemon(server->daemon);
	g_free(server);
}
