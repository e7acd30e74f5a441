/* Device numbers, and the ports that channels are bound to. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "hw/umad/umad.h"
#include "mai/state.h"

_Static_assert(MAI_DIALECT_INFINIBAND == DIALECT_INFINIBAND &&
		       MAI_DIALECT_OMNIPATH == DIALECT_OMNIPATH,
	       "the two headers number dialects alike");

Status_t port_lock(const struct binding *binding)
{
	struct port *port = binding->hw;

	pthread_rwlock_rdlock(&port->use);
	if (port->backend && port->info.dev == (uint32_t)binding->dev &&
	    port->info.port == (uint32_t)binding->port)
		return VSTATUS_OK;
	port_unlock(port);
	return mai_instance.running ? VSTATUS_INVALID_HANDL : VSTATUS_UNINIT;
}

Status_t channel_port_lock(IBhandle_t fd, struct port **port)
{
	struct binding binding;
	Status_t status = channel_binding(fd, &binding);

	if (status)
		return status;
	*port = binding.hw;
	return port_lock(&binding);
}

void port_unlock(struct port *port)
{
	pthread_rwlock_unlock(&port->use);
}

struct port *port_find(uint32_t dev, uint32_t number)
{
	for (struct port *port = mai_instance.ports; port < mai_instance.ports + PORTS_MAX; port++)
		if (port->backend && port->info.dev == dev && port->info.port == number)
			return port;
	return NULL;
}

/* `wanted` gives MAI's numbers for the port, and the device and port to look for. */
static struct port *port_new(struct hw_backend *backend, const MaiPortInfo_t *wanted)
{
	struct port *port = mai_instance.ports;

	while (port->backend)
		if (++port == mai_instance.ports + PORTS_MAX)
			return NULL;
	pthread_rwlock_wrlock(&port->use);
	port->backend = backend;
	port->info = *wanted;
	port->manager = port->attached = false;
	pthread_rwlock_unlock(&port->use);
	return port;
}

void port_close(struct port *port)
{
	channels_close(port);
	port_disconnect(port);
	if (port->attached)
		mai_instance.devices[port->info.dev].backend = NULL;
	pthread_rwlock_wrlock(&port->use);
	port->backend = NULL;
	pthread_rwlock_unlock(&port->use);
}

/* Returns the first number that `backend` (NULL: nobody) has for that name, or -1. */
static int device_number(const struct hw_backend *backend, const char *name)
{
	for (int i = 0; i <= MAI_MAX_DEV; i++)
		if (mai_instance.devices[i].backend == backend &&
		    (!backend || !strcmp(mai_instance.devices[i].name, name)))
			return i;
	return -1;
}

static int device_new(struct hw_backend *backend, const char *name)
{
	int number = device_number(NULL, NULL);

	if (number >= 0) {
		mai_instance.devices[number].backend = backend;
		snprintf(mai_instance.devices[number].name, HW_NAME_SIZE, "%s", name);
	}
	return number;
}

static Status_t add_backend(struct hw_backend *backend)
{
	struct hw_port_info *ports = calloc(HW_PORTS_MAX, sizeof(*ports));
	int count = ports ? backend->ops->list(backend, ports, HW_PORTS_MAX, NULL) : -ENOMEM;
	Status_t status = count < 0 ? status_from_errno(count) : VSTATUS_OK;

	for (int i = 0; i < count; i++)
		if (device_number(backend, ports[i].device) < 0 &&
		    device_new(backend, ports[i].device) < 0)
			status = VSTATUS_NORESOURCE;
	free(ports);
	return status;
}

Status_t mai_add_backend(struct hw_backend *backend)
{
	Status_t status = backend ? admin_lock() : VSTATUS_ILLPARM;

	if (status)
		return status;
	status = add_backend(backend);
	pthread_mutex_unlock(&mai_instance.admin);
	return status;
}

Status_t mai_remove_backend(struct hw_backend *backend)
{
	Status_t status = backend ? admin_lock() : VSTATUS_ILLPARM;

	if (status)
		return status;
	status = VSTATUS_NOT_FOUND;
	for (unsigned i = 0; i <= MAI_MAX_DEV; i++)
		if (mai_instance.devices[i].backend == backend) {
			mai_instance.devices[i].backend = NULL;
			status = VSTATUS_OK;
		}
	for (unsigned i = 0; i < PORTS_MAX; i++)
		if (mai_instance.ports[i].backend == backend)
			port_close(&mai_instance.ports[i]);
	pthread_mutex_unlock(&mai_instance.admin);
	return status;
}

static void add_umad_unless_told_otherwise(void)
{
	for (unsigned i = 0; i <= MAI_MAX_DEV; i++) {
		const struct device *device = &mai_instance.devices[i];

		if (device->backend && device->backend != hw_umad_backend())
			return;
	}
	add_backend(hw_umad_backend());
}

static Status_t open_numbered(uint32_t dev, uint32_t number, struct port **port)
{
	const struct device *device = &mai_instance.devices[dev];
	MaiPortInfo_t wanted = { .dev = dev, .port = number, .number = number };
	int code;

	if (!device->backend)
		add_umad_unless_told_otherwise();
	if (!device->backend || !device->name[0])
		return VSTATUS_NODEV;
	memcpy(wanted.device, device->name, sizeof(wanted.device));
	*port = port_new(device->backend, &wanted);
	if (!*port)
		return VSTATUS_NORESOURCE;
	code = port_connect(*port, NULL);
	/* To the search, 0 meant any port. Only a switch has a port of that number. */
	if (!code && (*port)->info.number != number)
		code = -ENODEV;
	if (code)
		port_close(*port);
	return status_from_errno(code);
}

Status_t mai_open(uint32_t qp, uint32_t dev, uint32_t port, IBhandle_t *fd)
{
	Status_t status = admin_lock();
	struct port *found = NULL;

	if (status)
		return status;
	if (!fd || qp > MAI_GSI_QP || dev > MAI_MAX_DEV || port > MAI_MAX_PORT)
		status = VSTATUS_ILLPARM;
	else
		found = port_find(dev, port);
	if (!status && !found)
		status = open_numbered(dev, port, &found);
	if (!status) {
		status = channel_open(found, qp, fd);
		if (!found->channels && !found->attached)
			port_close(found);
	}
	pthread_mutex_unlock(&mai_instance.admin);
	return status;
}

static MaiPortInfo_t describe(const struct port *port)
{
	MaiPortInfo_t info = port->info;

	info.present = port_is_present(port);
	return info;
}

static int attach(const MaiPortSpec_t *spec, MaiPortInfo_t *info, struct error *err)
{
	struct hw_backend *backend = spec->backend ? spec->backend : hw_umad_backend();
	MaiPortInfo_t wanted = { .port = spec->port ? spec->port : 1, .number = spec->port };
	int dev = device_number(NULL, NULL), code;
	struct port *port;

	if (spec->port > MAI_MAX_PORT)
		return error_set(err, -EINVAL, "there is no port %u: ports go up to %d", spec->port,
				 MAI_MAX_PORT);
	snprintf(wanted.device, sizeof(wanted.device), "%s", spec->device ? spec->device : "");
	wanted.dev = dev;
	port = dev < 0 ? NULL : port_new(backend, &wanted);
	if (!port)
		return error_set(err, -ENOSPC, "too many ports are open; close one first");
	device_new(backend, "");
	port->attached = true;
	port->manager = spec->manager;
	code = port_connect(port, err);
	if (code && !(code == -ENODEV && spec->may_be_absent)) {
		port_close(port);
		return code;
	}
	*info = describe(port);
	return 0;
}

static Status_t explain(Status_t status, const struct error *err, char *why, size_t why_size)
{
	if (why)
		snprintf(why, why_size, "%s",
			 status && !err->text[0] ? mai_status_text(status) : err->text);
	return status;
}

Status_t mai_attach(const MaiPortSpec_t *spec, MaiPortInfo_t *info, char *why, size_t why_size)
{
	Status_t status = spec && info ? admin_lock() : VSTATUS_ILLPARM;
	struct error err = { "" };

	if (!status) {
		status = status_from_errno(attach(spec, info, &err));
		pthread_mutex_unlock(&mai_instance.admin);
		if (!status && info->present)
			err.text[0] = '\0';
	}
	return explain(status, &err, why, why_size);
}

Status_t mai_detach(uint32_t dev, uint32_t port)
{
	Status_t status = admin_lock();
	struct port *found;

	if (status)
		return status;
	found = port_find(dev, port);
	if (found && found->attached)
		port_close(found);
	else
		status = VSTATUS_NODEV;
	pthread_mutex_unlock(&mai_instance.admin);
	return status;
}

static Status_t reattach(IBhandle_t fd, struct error *err)
{
	struct binding binding;
	Status_t status = channel_binding(fd, &binding);

	if (status || port_is_present(binding.hw))
		return status;
	port_disconnect(binding.hw);
	status = status_from_errno(port_connect(binding.hw, err));
	if (!status) {
		err->text[0] = '\0';
		channels_wake(binding.hw);
	}
	return status;
}

Status_t mai_reattach(IBhandle_t fd, char *why, size_t why_size)
{
	Status_t status = admin_lock();
	struct error err = { "" };

	if (!status) {
		status = reattach(fd, &err);
		pthread_mutex_unlock(&mai_instance.admin);
	}
	return explain(status, &err, why, why_size);
}

Status_t mai_port_info(IBhandle_t fd, MaiPortInfo_t *info)
{
	struct port *port;
	Status_t status = info ? channel_port_lock(fd, &port) : VSTATUS_ILLPARM;

	if (status)
		return status;
	*info = describe(port);
	port_unlock(port);
	return VSTATUS_OK;
}

uint64_t mai_now(IBhandle_t fd)
{
	struct port *port;
	uint64_t now;

	if (channel_port_lock(fd, &port))
		return 0;
	now = port_now(port);
	port_unlock(port);
	return now;
}
