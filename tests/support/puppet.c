#include "tests/support/puppet.h"

#include <errno.h>
#include <infiniband/umad_types.h>

static struct puppet *own(struct hw_backend *backend)
{
	return (struct puppet *)backend;
}

static int list(struct hw_backend *backend, struct hw_port_info *ports, size_t room,
		struct error *err)
{
	size_t count = MIN(room, own(backend)->port_count);

	memcpy(ports, own(backend)->ports, count * sizeof(*ports));
	return count ? (int)count : error_set(err, -ENODEV, "the puppet has no device");
}

static uint64_t now(struct hw_backend *backend)
{
	return own(backend)->now;
}

static int open_port(struct hw_backend *backend, const struct hw_port_info *which,
		     const struct hw_sink *sink, struct hw_port **port, struct error *err)
{
	struct puppet *puppet = own(backend);

	for (unsigned i = 0; i < puppet->port_count; i++)
		if (puppet->ports[i].guid == which->guid && puppet->open_errors[i])
			return error_set(err, puppet->open_errors[i], "%s is shut", which->device);
	*port = g_new(struct hw_port, 1);
	**port = (struct hw_port){ backend, *which };
	pthread_mutex_lock(&puppet->lock);
	puppet->sink = *sink;
	puppet->open_ports++;
	g_array_set_size(puppet->classes, 0);
	pthread_mutex_unlock(&puppet->lock);
	return 0;
}

static void close_port(struct hw_port *port)
{
	struct puppet *puppet = own(port->backend);

	pthread_mutex_lock(&puppet->lock);
	if (!--puppet->open_ports)
		puppet->sink = (struct hw_sink){ 0 };
	puppet->holds_sm = false;
	pthread_mutex_unlock(&puppet->lock);
	g_free(port);
}

static int register_class(struct hw_port *port, const struct hw_class *class, struct error *err)
{
	struct puppet *puppet = own(port->backend);

	if (puppet->holds_sm && class->access)
		return error_set(err, -EINVAL, "a class was claimed after IsSM");
	if (puppet->register_error && !class->rmpp)
		return error_set(err, puppet->register_error, "the class is refused");
	g_array_append_val(puppet->classes, *class);
	return 0;
}

static int hold_sm(struct hw_port *port, struct error *err)
{
	struct puppet *puppet = own(port->backend);

	puppet->holds_sm = !puppet->hold_error;
	return puppet->holds_sm ? 0 : error_set(err, puppet->hold_error, "IsSM is refused");
}

static void echo(struct puppet *puppet, const struct hw_mad *request)
{
	uint8_t wire[PUPPET_MAD_SIZE];
	struct hw_mad reply = { wire, MIN(request->length, sizeof(wire)),
				.address = request->address };

	memcpy(wire, request->data, reply.length);
	wire[offsetof(struct umad_hdr, method)] = UMAD_METHOD_GET_RESP;
	puppet->sink.deliver(puppet->sink.context, &reply, 1);
}

static int post(struct hw_port *port, const struct hw_mad *mads, size_t count)
{
	struct puppet *puppet = own(port->backend);
	size_t done = 0;

	pthread_mutex_lock(&puppet->lock);
	for (; done < count && puppet->accepts; done++) {
		struct hw_mad copy = mads[done];

		puppet->accepts -= puppet->accepts > 0;
		if (puppet->echoes) {
			echo(puppet, &copy);
			continue;
		}
		copy.data = g_memdup2(copy.data, copy.length);
		g_array_append_val(puppet->posted, copy);
	}
	pthread_mutex_unlock(&puppet->lock);
	return done ? (int)done : puppet->post_error;
}

static int read_pkeys(struct hw_port *port, uint16_t *pkeys, size_t room)
{
	struct puppet *puppet = own(port->backend);
	size_t count = MIN(room, G_N_ELEMENTS(puppet->pkeys));

	puppet->pkey_reads++;
	memcpy(pkeys, puppet->pkeys, count * sizeof(*pkeys));
	return count;
}

static int read_pkey(struct hw_port *port, unsigned index)
{
	return own(port->backend)->pkeys[index];
}

static void clear_posted(void *mad)
{
	g_free((void *)((struct hw_mad *)mad)->data);
}

struct hw_port_info *puppet_add_port(struct puppet *puppet, const char *device, unsigned number)
{
	struct hw_port_info *port = &puppet->ports[puppet->port_count++];

	*port = (struct hw_port_info){ .number = number,
				       .guid = 0x100 + puppet->port_count,
				       .link_up = true };
	g_strlcpy(port->device, device, sizeof(port->device));
	return port;
}

struct puppet *puppet_new(void)
{
	static const struct hw_ops ops = { list,	   now,	    open_port, close_port,
					   register_class, hold_sm, post,      read_pkeys,
					   read_pkey,	   NULL,    NULL };
	struct puppet *puppet = g_new0(struct puppet, 1);

	puppet->backend.ops = &ops;
	puppet->pkeys[0] = PKEY_DEFAULT | PKEY_FULL;
	puppet->accepts = -1;
	puppet->classes = g_array_new(false, false, sizeof(struct hw_class));
	puppet->posted = g_array_new(false, false, sizeof(struct hw_mad));
	g_array_set_clear_func(puppet->posted, clear_posted);
	pthread_mutex_init(&puppet->lock, NULL);
	puppet_add_port(puppet, "dev0", 1);
	puppet_add_port(puppet, "dev0", 2);
	return puppet;
}

void puppet_free(struct puppet *puppet)
{
	g_array_unref(puppet->classes);
	g_array_unref(puppet->posted);
	pthread_mutex_destroy(&puppet->lock);
	g_free(puppet);
}

const struct hw_mad *puppet_posted(const struct puppet *puppet, unsigned index)
{
	g_assert(index < puppet->posted->len);
	return &g_array_index(puppet->posted, struct hw_mad, index);
}

void puppet_write_header(uint8_t *wire, Mad_t header)
{
	struct umad_hdr out = {
		.base_version = header.bversion,
		.mgmt_class = header.mclass,
		.class_version = header.cversion,
		.method = header.method,
		.status = htobe16(header.status),
		.class_specific = htobe16(header.hopPointer << 8 | header.hopCount),
		.tid = htobe64(header.tid),
		.attr_id = htobe16(header.aid),
		.attr_mod = htobe32(header.amod),
	};

	memcpy(wire, &out, sizeof(out));
}

void puppet_deliver_mad(struct puppet *puppet, const struct hw_mad *mad)
{
	pthread_mutex_lock(&puppet->lock);
	if (puppet->sink.deliver)
		puppet->sink.deliver(puppet->sink.context, mad, 1);
	pthread_mutex_unlock(&puppet->lock);
}

void puppet_deliver(struct puppet *puppet, Mad_t header, int status)
{
	uint8_t wire[PUPPET_MAD_SIZE] = { 0 };

	puppet_write_header(wire, header);
	puppet_deliver_mad(puppet,
			   &(struct hw_mad){ wire, status ? MAD_BASEHDR_SIZE : sizeof(wire),
					     .address = { .lid = 7, .qp = 1 }, .status = status });
}
