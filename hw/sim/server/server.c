#include "hw/sim/server/server.h"

#include <errno.h>
#include <ev.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hw/sim/server/control.h"
#include "hw/sim/server/hosts.h"
#include "hw/sim/server/relay.h"

/* When descriptors run out, the listener rests for this many seconds. */
#define ACCEPT_PAUSE 0.1

enum { BATCHES_IN_A_SOCKET = 32 };

struct sim_server {
	struct control control;
	char *path;
	pthread_t thread;
	struct ev_loop *loop;
	ev_io listener;
	ev_timer pause;
	ev_async stop;
	GHashTable *connections; /* by token */
	uint64_t last_token;
};

struct connection {
	struct sim_server *server;
	uint64_t token;
	enum link_verb role; /* LINK_VERB_COUNT until its call has come */
	ev_io readable, writable;
	ev_async news;
	struct relay relay;
	node_id node;
	/* One for each port of the node with LINK_EVENTS, and otherwise just the first. */
	struct sim_endpoint *endpoints[HOST_PORTS_MAX];
	struct sim_port_facts *known;
};

/* The rest of a call, and of its answer. */
struct exchange {
	struct link_call call;
	char words[LINK_INLINE_MAX];
	size_t words_size;
	char *reply; /* from g_malloc() */
};

static void connection_free(void *data)
{
	struct connection *connection = data;
	struct ev_loop *loop = connection->server->loop;

	for (unsigned i = 0; i < HOST_PORTS_MAX && connection->endpoints[i]; i++)
		sim_detach(connection->endpoints[i]);
	ev_io_stop(loop, &connection->readable);
	ev_io_stop(loop, &connection->writable);
	ev_async_stop(loop, &connection->news);
	relay_clear(&connection->relay);
	close(connection->relay.fd);
	g_free(connection->known);
	g_free(connection);
}

static void hang_up(struct connection *connection)
{
	g_hash_table_remove(connection->server->connections, &connection->token);
}

static void notify(void *context, enum sim_news news)
{
	struct connection *connection = context;

	if (news == SIM_NEWS_MESSAGE || connection->role == LINK_EVENTS)
		ev_async_send(connection->server->loop, &connection->news);
}

static int attach(struct connection *connection, unsigned index, struct sim_endpoint **endpoint)
{
	const struct control *control = &connection->server->control;
	port_id port = host_port(control->fabric, connection->node, index);

	if (port != NO_PORT)
		*endpoint = sim_attach(control->sim, port, notify, connection);
	return *endpoint ? 0 : -ENOENT;
}

static int64_t refresh(struct connection *connection, struct exchange *exchange G_GNUC_UNUSED)
{
	return hosts_refresh(connection->server->control.hosts, connection->node) ? 0 : -EIO;
}

static int64_t open_umad(struct connection *connection, struct exchange *exchange)
{
	int code = attach(connection, exchange->call.index, connection->endpoints);

	connection->relay.endpoint = connection->endpoints[0];
	return code ? code : (int64_t)connection->token;
}

static int64_t change_agents(struct connection *connection, struct exchange *exchange)
{
	const struct link_call *call = &exchange->call;
	struct connection *umad =
		g_hash_table_lookup(connection->server->connections, &call->token);

	if (!umad || umad->role != LINK_UMAD)
		return -ENODEV;
	/* What the program wrote before this call comes before it. */
	for (int i = 0; i < BATCHES_IN_A_SOCKET && relay_from_program(&umad->relay) > 0; i++)
		;
	ev_async_send(umad->server->loop, &umad->news);
	return call->verb == LINK_REGISTER ? relay_register(&umad->relay, &call->agent) :
					     sim_unregister(umad->relay.endpoint, call->index);
}

static int64_t open_issm(struct connection *connection, struct exchange *exchange)
{
	int code = attach(connection, exchange->call.index, connection->endpoints);

	return code ? code : sim_hold_issm(connection->endpoints[0], true);
}

static int64_t open_events(struct connection *connection, struct exchange *exchange G_GNUC_UNUSED)
{
	const struct control *control = &connection->server->control;

	connection->known = g_new0(struct sim_port_facts, HOST_PORTS_MAX);
	for (unsigned i = 0;
	     i < HOST_PORTS_MAX && !attach(connection, i, &connection->endpoints[i]); i++)
		sim_port_facts(control->sim, host_port(control->fabric, connection->node, i),
			       &connection->known[i]);
	return connection->endpoints[0] ? 0 : -ENODEV;
}

static int64_t run_command(struct connection *connection, struct exchange *exchange)
{
	g_autoptr(GPtrArray) words = g_ptr_array_new();
	const char *end = exchange->words + exchange->words_size;

	if (exchange->words_size && end[-1])
		return -EINVAL;
	for (char *word = exchange->words; word < end; word += strlen(word) + 1)
		g_ptr_array_add(words, word);
	g_ptr_array_add(words, NULL);
	return control_run(&connection->server->control, (char **)words->pdata, &exchange->reply);
}

static const struct {
	int64_t (*answer)(struct connection *connection, struct exchange *exchange);
	bool lasts;
} verbs[LINK_VERB_COUNT] = {
	[LINK_REFRESH] = { refresh, false },	    [LINK_UMAD] = { open_umad, true },
	[LINK_REGISTER] = { change_agents, false }, [LINK_UNREGISTER] = { change_agents, false },
	[LINK_ISSM] = { open_issm, true },	    [LINK_EVENTS] = { open_events, true },
	[LINK_CONTROL] = { run_command, false },
};

/* Returns whether the connection goes on. */
static bool answer_call(struct connection *connection)
{
	struct exchange exchange = { 0 };
	const struct link_call *call = &exchange.call;
	struct iovec parts[] = { { &exchange.call, sizeof(exchange.call) },
				 { exchange.words, sizeof(exchange.words) } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = 2 };
	ssize_t size = recvmsg(connection->relay.fd, &message, MSG_DONTWAIT);
	struct link_answer answer = { -EPROTO };

	if (size <= 0)
		return size < 0 && errno == EAGAIN;
	if (size >= (ssize_t)sizeof(*call) && !(message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) &&
	    call->magic == LINK_MAGIC && call->verb < LINK_VERB_COUNT &&
	    (call->node < connection->server->control.fabric->node_count ||
	     sim_vport_exists(connection->server->control.sim, call->node))) {
		exchange.words_size = size - sizeof(*call);
		connection->role = call->verb;
		connection->node = call->node;
		answer.result = verbs[call->verb].answer(connection, &exchange);
	}
	link_send(connection->relay.fd, &answer, sizeof(answer), exchange.reply,
		  exchange.reply ? strlen(exchange.reply) : 0, MSG_DONTWAIT);
	g_free(exchange.reply);
	return answer.result >= 0 && verbs[call->verb].lasts;
}

/* A program that does not read its events loses the later ones. */
static void tell_changes(int fd, const struct sim_port_facts *was, const struct sim_port_facts *is)
{
	const bool changed[LINK_CHANGE_COUNT] = {
		[LINK_PORT_ACTIVE] = is->state == PORT_ACTIVE && was->state != PORT_ACTIVE,
		[LINK_PORT_DOWN] = is->state != PORT_ACTIVE && was->state == PORT_ACTIVE,
		[LINK_LID_CHANGE] = is->lid != was->lid || is->lmc != was->lmc,
		[LINK_PKEY_CHANGE] = memcmp(is->pkeys, was->pkeys, sizeof(is->pkeys)) != 0,
		[LINK_SM_CHANGE] = is->sm_lid != was->sm_lid || is->sm_sl != was->sm_sl,
	};

	for (unsigned change = 0; change < LINK_CHANGE_COUNT; change++)
		if (changed[change])
			link_send(fd, &(struct link_event){ change, is->number },
				  sizeof(struct link_event), NULL, 0, MSG_DONTWAIT);
}

static void pass_events(struct connection *connection)
{
	const struct control *control = &connection->server->control;

	for (unsigned i = 0; i < HOST_PORTS_MAX && connection->endpoints[i]; i++) {
		struct sim_port_facts facts = { 0 };

		sim_port_facts(control->sim, host_port(control->fabric, connection->node, i),
			       &facts);
		tell_changes(connection->relay.fd, &connection->known[i], &facts);
		connection->known[i] = facts;
	}
}

static void pass_on(struct connection *connection)
{
	struct ev_loop *loop = connection->server->loop;
	int code;

	if (connection->role == LINK_EVENTS)
		pass_events(connection);
	if (connection->role != LINK_UMAD)
		return;
	code = relay_to_program(&connection->relay);
	if (code == -EAGAIN)
		ev_io_start(loop, &connection->writable);
	else if (code)
		hang_up(connection);
	else
		ev_io_stop(loop, &connection->writable);
}

static void on_news(struct ev_loop *loop G_GNUC_UNUSED, ev_async *watcher, int events G_GNUC_UNUSED)
{
	pass_on(watcher->data);
}

static void on_writable(struct ev_loop *loop G_GNUC_UNUSED, ev_io *watcher,
			int events G_GNUC_UNUSED)
{
	pass_on(watcher->data);
}

static void on_readable(struct ev_loop *loop G_GNUC_UNUSED, ev_io *watcher,
			int events G_GNUC_UNUSED)
{
	struct connection *connection = watcher->data;

	if (connection->role == LINK_UMAD && relay_from_program(&connection->relay) >= 0)
		pass_on(connection);
	else if (connection->role != LINK_VERB_COUNT || !answer_call(connection))
		hang_up(connection);
}

static void on_caller(struct ev_loop *loop, ev_io *watcher, int events G_GNUC_UNUSED)
{
	struct sim_server *server = watcher->data;
	int fd = accept4(watcher->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct connection *connection;

	if (fd < 0) {
		ev_io_stop(loop, watcher);
		ev_timer_set(&server->pause, ACCEPT_PAUSE, 0);
		ev_timer_start(loop, &server->pause);
		return;
	}
	connection = g_new0(struct connection, 1);
	connection->server = server;
	connection->token = ++server->last_token;
	connection->role = LINK_VERB_COUNT;
	connection->relay.fd = fd;
	ev_io_init(&connection->readable, on_readable, fd, EV_READ);
	ev_io_init(&connection->writable, on_writable, fd, EV_WRITE);
	ev_async_init(&connection->news, on_news);
	connection->readable.data = connection->writable.data = connection->news.data = connection;
	ev_io_start(loop, &connection->readable);
	ev_async_start(loop, &connection->news);
	g_hash_table_insert(server->connections, &connection->token, connection);
}

static void on_rested(struct ev_loop *loop, ev_timer *watcher, int events G_GNUC_UNUSED)
{
	struct sim_server *server = watcher->data;

	ev_io_start(loop, &server->listener);
}

static void on_stop(struct ev_loop *loop, ev_async *watcher G_GNUC_UNUSED, int events G_GNUC_UNUSED)
{
	ev_break(loop, EVBREAK_ALL);
}

static void *serve(void *context)
{
	struct sim_server *server = context;

	ev_run(server->loop, 0);
	g_hash_table_remove_all(server->connections);
	return NULL;
}

static int bind_to(int fd, const struct sockaddr_un *address)
{
	return bind(fd, (const struct sockaddr *)address, sizeof(*address));
}

/* Only a socket that nobody listens on may be replaced. */
static int check_free(const char *path, struct error *err)
{
	struct stat file;
	int fd;

	if (lstat(path, &file))
		return 0;
	if (!S_ISSOCK(file.st_mode))
		return error_set(err, -EEXIST, "%s exists and is no socket. Choose another path",
				 path);
	fd = link_connect(path);
	if (fd == -ECONNREFUSED)
		return 0;
	if (fd >= 0)
		close(fd);
	return error_set(err, -EADDRINUSE,
			 "%s is in use by another program. Stop that, or choose another path",
			 path);
}

/* It gets its name only once it listens, so that whoever sees the name can call. */
static int listen_at(const char *path, struct error *err)
{
	g_autofree char *early = g_strdup_printf("%s.%d", path, getpid());
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int code = fd < 0 || fchmod(fd, 0600) ? -errno : link_reach(fd, early, bind_to);

	if (!code && (listen(fd, SOMAXCONN) || rename(early, path))) {
		code = -errno;
		unlink(early);
	}
	if (!code)
		return fd;
	if (fd >= 0)
		close(fd);
	return error_set(err, code, "cannot listen at %s: %s. Choose another path", path,
			 g_strerror(-code));
}

static void start_thread(struct sim_server *server, int listener)
{
	sigset_t all, before;

	server->loop = ev_loop_new(EVFLAG_NOENV | EVFLAG_NOSIGMASK);
	server->connections =
		g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, connection_free);
	ev_io_init(&server->listener, on_caller, listener, EV_READ);
	ev_init(&server->pause, on_rested);
	ev_async_init(&server->stop, on_stop);
	server->listener.data = server->pause.data = server;
	ev_io_start(server->loop, &server->listener);
	ev_async_start(server->loop, &server->stop);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (pthread_create(&server->thread, NULL, serve, server))
		g_error("cannot start the simulator's server thread");
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

int sim_server_start(struct sim *sim, const struct fabric *fabric, const char *path,
		     struct sim_server **server, struct error *err)
{
	struct hosts *hosts = NULL;
	int code = check_free(path, err);

	if (!code)
		code = hosts_new(sim, fabric, path, &hosts, err);
	if (code)
		return code;
	code = listen_at(path, err);
	if (code < 0) {
		hosts_free(hosts);
		return code;
	}
	*server = g_new0(struct sim_server, 1);
	(*server)->control = (struct control){ sim, shared_hold(fabric), hosts,
					       g_hash_table_new_full(NULL, NULL, NULL, g_free) };
	(*server)->path = g_canonicalize_filename(path, NULL);
	start_thread(*server, code);
	return 0;
}

void sim_server_stop(struct sim_server *server)
{
	if (!server)
		return;
	unlink(server->path);
	ev_async_send(server->loop, &server->stop);
	pthread_join(server->thread, NULL);
	close(server->listener.fd);
	ev_loop_destroy(server->loop);
	g_hash_table_destroy(server->connections);
	hosts_free(server->control.hosts);
	g_hash_table_destroy(server->control.noises);
	shared_release(server->control.fabric);
	g_free(server->path);
	g_free(server);
}
