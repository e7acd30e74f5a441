#include "sm/pm/exporter.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <unistd.h>

#include "sm/pm/scrape.h"

/* Each connection may hold one poll's readings, so there are few and they do not linger. */
enum { CONNECTIONS_MAX = 16, CONNECTIONS_PER_CLIENT = 4, IDLE_SECONDS = 20, PIECE_BYTES = 1 << 18 };

struct exporter {
	struct MHD_Daemon *server;
};

struct download {
	struct scrape *scrape;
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
		download->more = scrape_write(download->scrape,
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

	scrape_free(download->scrape);
	g_string_free(download->piece, TRUE);
	g_free(download);
}

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status,
			       struct MHD_Response *response)
{
	enum MHD_Result result;

	if (!response)
		return MHD_NO;
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
				"text/plain; version=0.0.4; charset=utf-8");
	MHD_add_response_header(response, MHD_HTTP_HEADER_X_CONTENT_TYPE_OPTIONS, "nosniff");
	MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
	result = MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned status)
{
	static const char text[] = "Only GET /metrics is served here.\n";

	return respond(connection, status,
		       MHD_create_response_from_buffer(sizeof(text) - 1, (void *)text,
						       MHD_RESPMEM_PERSISTENT));
}

static enum MHD_Result serve(void *subnet, struct MHD_Connection *connection, const char *url,
			     const char *method, const char *version, const char *upload,
			     size_t *upload_size, void **request)
{
	struct MHD_Response *response;
	struct download *download;

	(void)version, (void)upload, (void)upload_size, (void)request;
	if (strcmp(url, "/metrics") != 0)
		return refuse(connection, MHD_HTTP_NOT_FOUND);
	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED);
	download = g_new(struct download, 1);
	*download = (struct download){ scrape_new(subnet), g_string_new(NULL), 0, true };
	response = MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, PIECE_BYTES, read_download,
						     download, free_download);
	if (!response)
		free_download(download);
	return respond(connection, MHD_HTTP_OK, response);
}

/* Returns the socket, or a negative errno. */
static int listen_on(const char *address)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
					.ai_socktype = SOCK_STREAM };
	const char *colon = strrchr(address, ':');
	g_autofree char *host = NULL;
	struct addrinfo *found;
	int listener, on = 1;

	if (!colon)
		return -EINVAL;
	host = g_strstrip(g_strdelimit(g_strndup(address, colon - address), "[]", ' '));
	if (getaddrinfo(host, colon + 1, &hints, &found))
		return -EINVAL;
	listener = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (listener < 0) {
		listener = -errno;
	} else if (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
		   bind(listener, found->ai_addr, found->ai_addrlen) ||
		   listen(listener, CONNECTIONS_MAX)) {
		int failure = errno;

		close(listener);
		listener = -failure;
	}
	freeaddrinfo(found);
	return listener;
}

struct exporter *exporter_start(struct subnet *subnet, const char *address, struct error *err)
{
	int listener = listen_on(address);
	struct exporter *exporter;
	struct MHD_Daemon *server;

	if (listener < 0) {
		error_set(err, listener,
			  "cannot serve metrics on %s: %s; free that address, or change "
			  "metrics.listen in the policy and reload",
			  address, g_strerror(-listener));
		return NULL;
	}
	server = MHD_start_daemon(
		MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, serve, subnet,
		MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX,
		MHD_OPTION_PER_IP_CONNECTION_LIMIT, CONNECTIONS_PER_CLIENT,
		MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
		(size_t)2 * PIECE_BYTES, MHD_OPTION_END);
	/* It has closed the socket even if it failed. */
	if (!server) {
		error_set(err, -EAGAIN,
			  "cannot start the thread that serves metrics on %s; check the "
			  "service's limits on tasks and files",
			  address);
		return NULL;
	}
	exporter = g_new(struct exporter, 1);
	exporter->server = server;
	return exporter;
}

void exporter_stop(struct exporter *exporter)
{
	if (exporter)
		MHD_stop_daemon(exporter->server);
	g_free(exporter);
}
