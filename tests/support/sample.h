/* sample: small fabrics for tests, by generator or from a file's text. A mistake fails the test. */
#pragma once

#include <stdio.h>

#include "ib/routes.h"

/* `topology` is a file's text if it holds a newline. Both are released with shared_release(). */
struct fabric *sample_fabric(const char *topology);
struct fabric *sample_addressed(const char *topology, unsigned lmc);
/* As the routers plan them, in a copy that may be changed. */
struct routes *sample_routes(const struct fabric *fabric, unsigned lanes);

/* By any name that the commands take. A node without a port means its first end port. */
node_id sample_node(const struct fabric *fabric, const char *name);
port_id sample_port(const struct fabric *fabric, const char *name);
lid_t sample_lid(const struct fabric *fabric, const char *name);

/* What `statement` writes to the stream `out`. Free with g_free(). */
#define sample_output(statement)                                                                   \
	({                                                                                         \
		char *_text = NULL;                                                                \
		size_t _size;                                                                      \
		FILE *out = open_memstream(&_text, &_size);                                        \
		statement;                                                                         \
		fclose(out);                                                                       \
		_text;                                                                             \
	})
