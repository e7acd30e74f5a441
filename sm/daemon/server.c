#include "sm/daemon/server.h"

#include <errno.h>
#include <glib.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sm/daemon/protocol.h"

enum stage { STAGE_ASKING, STAGE_WAITING, STAGE_READING };

struct client {
	struct server *server;
	ev_io io;
	ev_timer deadline;
	enum stage stage;
	uid_t user;
	bool privileged;
	GString *request;
	char *command; /* once it has been dispatched */
	_Atomic(char *) ready; /* the answer, from whichever thread ends the call */
	char *answer;
	size_t size, sent;
};

struct server {
	struct ev_loop *loop;
	char *path;
	ev_io listener;
	ev_async answered;
	server_dispatch *dispatch;
	void *context;
	GPtrArray *clients; /* the oldest first */
};

static void drop(struct client *client)
{
	struct server *server = client->server;

	ev_io_stop(server->loop, &client->io);
	ev_timer_stop(server->loop, &client->deadline);
	close(client->io.fd);
	g_ptr_array_remove(server->clients, client);
	g_free(client->command);
	g_string_free(client->request, TRUE);
	g_free(client->answer);
	g_free(client);
}

static bool competes(const struct client *client, const struct client *other)
{
	return other != client && other->stage == client->stage &&
	       other->privileged == client->privileged &&
	       (client->stage != STAGE_WAITING || !client->privileged ||
		g_strcmp0(other->command, client->command) == 0);
}

/* NULL while its stage has room for it. Otherwise the oldest there, of its own user if possible. */
static struct client *find_surplus(const struct client *client)
{
	GPtrArray *clients = client->server->clients;
	struct client *oldest = NULL;
	unsigned count = 0;

	for (unsigned i = 0; i < clients->len; i++) {
		struct client *other = clients->pdata[i];

		if (!competes(client, other))
			continue;
		count++;
		if (!oldest || (other->user == client->user && oldest->user != client->user))
			oldest = other;
	}
	return count < (client->privileged ? SERVER_CLIENTS_MAX : SERVER_GUESTS_MAX) ? NULL :
										       oldest;
}

static void make_room(const struct client *client)
{
	static const char busy[] = "{\"error\":\"the daemon has too many clients; try again\"}\n";
	struct client *surplus = find_surplus(client);

	if (surplus && surplus->stage == STAGE_ASKING)
		send(surplus->io.fd, busy, strlen(busy), MSG_NOSIGNAL);
	if (surplus)
		drop(surplus);
}

static void on_deadline(G_GNUC_UNUSED struct ev_loop *loop, ev_timer *timer,
			G_GNUC_UNUSED int events)
{
	drop(timer->data);
}

/* False once there is no more to do. */
static bool send_more(struct client *client)
{
	ssize_t sent = send(client->io.fd, client->answer + client->sent,
			    client->size - client->sent, MSG_NOSIGNAL);

	client->sent += MAX(sent, 0);
	return client->sent < client->size && (sent >= 0 || errno == EAGAIN);
}

static void on_writable(G_GNUC_UNUSED struct ev_loop *loop, ev_io *io, G_GNUC_UNUSED int events)
{
	if (!send_more(io->data))
		drop(io->data);
}

static void await(struct client *client, int fd, int events,
		  void (*callback)(struct ev_loop *, ev_io *, int), double seconds)
{
	ev_io_init(&client->io, callback, fd, events);
	ev_timer_init(&client->deadline, on_deadline, seconds, 0);
	client->io.data = client->deadline.data = client;
	ev_io_start(client->server->loop, &client->io);
	ev_timer_start(client->server->loop, &client->deadline);
}

static void begin_answer(struct client *client)
{
	client->answer = atomic_exchange(&client->ready, NULL);
	client->size = strlen(client->answer);
	client->stage = STAGE_READING;
	if (!send_more(client)) {
		drop(client);
		return;
	}
	await(client, client->io.fd, EV_WRITE, on_writable, SERVER_ANSWER_SECONDS);
	make_room(client);
}

static gboolean has_answer(const void *client, G_GNUC_UNUSED const void *unused)
{
	return ((const struct client *)client)->ready != NULL;
}

static void on_answered(G_GNUC_UNUSED struct ev_loop *loop, ev_async *async,
			G_GNUC_UNUSED int events)
{
	struct server *server = async->data;
	unsigned at;

	/* From the start each time, since any client may have left the array. */
	while (g_ptr_array_find_with_equal_func(server->clients, NULL, has_answer, &at))
		begin_answer(server->clients->pdata[at]);
}

static void take_answer(void *context, json_t *answer)
{
	struct client *client = context;
	struct server *server = client->server;

	client->ready = protocol_line(answer);
	json_decref(answer);
	ev_async_send(server->loop, &server->answered);
}

/* From here until its answer is ready, nothing frees the client. */
static struct control_call *begin_call(struct client *client, json_t *arguments)
{
	ev_io_stop(client->server->loop, &client->io);
	ev_timer_stop(client->server->loop, &client->deadline);
	client->stage = STAGE_WAITING;
	return control_call_new(arguments, take_answer, client);
}

static void dispatch_call(struct client *client, const char *command, json_t *arguments)
{
	struct server *server = client->server;
	/* The call's own, since another thread may end it. */
	json_t *signed_arguments = arguments ? json_deep_copy(arguments) : json_object();
	struct control_call *call = begin_call(client, signed_arguments);

	json_object_set_new(signed_arguments, "caller", json_sprintf("uid %u", client->user));
	client->command = g_strdup(command);
	if (!protocol_never_waits(command) && find_surplus(client))
		control_fail(call, "too many clients are waiting for an answer; try again");
	else
		server->dispatch(server->context, command, client->privileged, call);
}

static void take_request(struct client *client, size_t size)
{
	json_error_t fault;
	json_auto_t *request =
		json_loadb(client->request->str, size, JSON_REJECT_DUPLICATES, &fault);
	json_t *arguments = json_object_get(request, "arguments");
	const char *command = json_string_value(json_object_get(request, "command"));

	if (!request)
		control_fail(begin_call(client, NULL), "the request is not one line of JSON: %s",
			     fault.text);
	else if (!command || (arguments && !json_is_object(arguments)))
		control_fail(begin_call(client, NULL),
			     "a request is {\"command\": NAME, \"arguments\": {...}}");
	else
		dispatch_call(client, command, arguments);
}

static void on_readable(G_GNUC_UNUSED struct ev_loop *loop, ev_io *io, G_GNUC_UNUSED int events)
{
	struct client *client = io->data;
	char chunk[4096];
	ssize_t size = recv(io->fd, chunk, sizeof(chunk), 0);

	if (size < 0 && errno == EAGAIN)
		return;
	if (size < 0 || (!size && !client->request->len)) {
		drop(client);
		return;
	}
	const char *newline = memchr(chunk, '\n', size);

	g_string_append_len(client->request, chunk, newline ? newline - chunk : size);
	if (client->request->len > PROTOCOL_REQUEST_MAX)
		control_fail(begin_call(client, NULL), "a request may have at most %d bytes",
			     PROTOCOL_REQUEST_MAX);
	else if (newline || !size)
		take_request(client, client->request->len);
}

static bool is_in_our_group(int fd)
{
	socklen_t size = 0;

	getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);

	g_autofree gid_t *groups = g_malloc(size);

	if (!size || getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size))
		return false;
	for (size_t i = 0; i < size / sizeof(*groups); i++)
		if (groups[i] == getegid())
			return true;
	return false;
}

static void identify(struct client *client, int fd)
{
	struct ucred peer;

	client->user = (uid_t)-1;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }))
		return;
	client->user = peer.uid;
	client->privileged =
		!peer.uid || peer.uid == geteuid() || peer.gid == getegid() || is_in_our_group(fd);
}

static void on_connection(G_GNUC_UNUSED struct ev_loop *loop, ev_io *io, G_GNUC_UNUSED int events)
{
	struct server *server = io->data;
	int fd = accept4(io->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd < 0)
		return;
	struct client *client = g_new0(struct client, 1);

	client->server = server;
	client->request = g_string_new(NULL);
	identify(client, fd);
	g_ptr_array_add(server->clients, client);
	await(client, fd, EV_READ, on_readable, SERVER_REQUEST_SECONDS);
	make_room(client);
}

/* Only a socket that nobody listens on is removed. */
static int clear_the_way(const struct sockaddr_un *address, struct error *err)
{
	const char *path = address->sun_path;
	struct stat found;

	if (lstat(path, &found))
		return 0;
	if (!S_ISSOCK(found.st_mode))
		return error_set(err, -EEXIST,
				 "%s exists, and is no socket. Name another path with --socket",
				 path);
	int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	bool stale = connect(probe, (const struct sockaddr *)address, sizeof(*address)) &&
		     errno == ECONNREFUSED;

	close(probe);
	if (!stale)
		return error_set(err, -EADDRINUSE,
				 "another daemon listens on %s. Give each its own --socket", path);
	unlink(path);
	return 0;
}

static int listen_on(const char *path, struct error *err)
{
	struct sockaddr_un address;
	g_autofree char *directory = g_path_get_dirname(path);
	int status = protocol_address(path, &address, err) ?: clear_the_way(&address, err);

	if (status)
		return status;
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd >= 0 && !g_mkdir_with_parents(directory, 0755) &&
	    !bind(fd, (struct sockaddr *)&address, sizeof(address)) && !chmod(path, 0666) &&
	    !listen(fd, SERVER_CLIENTS_MAX))
		return fd;
	status = error_set(err, -errno,
			   "cannot listen on %s: %s. Name a path that this user may write with "
			   "--socket",
			   path, g_strerror(errno));
	if (fd >= 0)
		close(fd);
	return status;
}

struct server *server_new(struct ev_loop *loop, const char *path, server_dispatch *dispatch,
			  void *context, struct error *err)
{
	int fd = listen_on(path, err);

	if (fd < 0)
		return NULL;
	struct server *server = g_new(struct server, 1);

	*server = (struct server){ .loop = loop,
				   .path = g_strdup(path),
				   .dispatch = dispatch,
				   .context = context,
				   .clients = g_ptr_array_new() };
	ev_io_init(&server->listener, on_connection, fd, EV_READ);
	ev_async_init(&server->answered, on_answered);
	server->listener.data = server->answered.data = server;
	ev_io_start(loop, &server->listener);
	ev_async_start(loop, &server->answered);
	return server;
}

void server_free(struct server *server)
{
	if (!server)
		return;
	unlink(server->path);
	on_answered(server->loop, &server->answered, EV_ASYNC);
	while (server->clients->len)
		drop(server->clients->pdata[0]);
	ev_io_stop(server->loop, &server->listener);
	ev_async_stop(server->loop, &server->answered);
	close(server->listener.fd);
	g_ptr_array_unref(server->clients);
	g_free(server->path);
	g_free(server);
}
