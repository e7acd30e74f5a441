#include "tests/support/tamperer.h"

#include <glib.h>

static void deliver(void *context, const struct hw_mad *mads, size_t count)
{
	struct tamperer *tamperer = context;

	for (size_t i = 0; i < count; i++) {
		struct hw_mad mad = mads[i];
		g_autofree uint8_t *copy = g_memdup2(mad.data, mad.length);

		tamperer->change(tamperer->context, copy, &mad.length);
		mad.data = copy;
		tamperer->real_sink.deliver(tamperer->real_sink.context, &mad, 1);
	}
}

static void pkeys_changed(void *context)
{
	struct tamperer *tamperer = context;

	tamperer->real_sink.pkeys_changed(tamperer->real_sink.context);
}

static void removed(void *context)
{
	struct tamperer *tamperer = context;

	tamperer->real_sink.removed(tamperer->real_sink.context);
}

static int open_port(struct hw_backend *backend, const struct hw_port_info *which,
		     const struct hw_sink *sink, struct hw_port **port, struct error *err)
{
	struct tamperer *tamperer = (struct tamperer *)backend->ops;

	tamperer->real_sink = *sink;
	return tamperer->real_ops->open(
		backend, which, &(struct hw_sink){ deliver, pkeys_changed, removed, tamperer },
		port, err);
}

void tamperer_install(struct tamperer *tamperer, struct hw_backend *backend)
{
	tamperer->real_ops = backend->ops;
	tamperer->ops = *backend->ops;
	tamperer->ops.open = open_port;
	backend->ops = &tamperer->ops;
}
