/* puppet: a back end that does nothing by itself. A test sets its fields and reads what it got. */
#pragma once

#include <glib.h>
#include <mai.h>
#include <pthread.h>
#include <stdatomic.h>

#include "hw/hw.h"

enum { PUPPET_PORTS_MAX = 8, PUPPET_MAD_SIZE = 256 };

struct puppet {
	struct hw_backend backend;
	struct hw_port_info ports[PUPPET_PORTS_MAX];
	unsigned port_count;
	int open_errors[PUPPET_PORTS_MAX], register_error, hold_error;
	uint16_t pkeys[4];
	_Atomic uint64_t now;
	/* After `accepts` more MADs, unless that is negative, a post fails with `post_error`. */
	int accepts, post_error;
	bool echoes; /* answers each request inside post(), and keeps nothing */

	pthread_mutex_t lock;
	struct hw_sink sink; /* of the port that was opened last */
	unsigned open_ports, pkey_reads;
	bool holds_sm;
	GArray *classes; /* of struct hw_class, since that opening */
	GArray *posted; /* of struct hw_mad */
};

/* One InfiniBand device, "dev0", with ports 1 and 2, both up. It holds the P_Key 0xffff. */
struct puppet *puppet_new(void);
void puppet_free(struct puppet *puppet);
struct hw_port_info *puppet_add_port(struct puppet *puppet, const char *device, unsigned number);

const struct hw_mad *puppet_posted(const struct puppet *puppet, unsigned index);
/* Each delivers to the port that was opened last. The first makes a packet from LID 7. */
void puppet_deliver(struct puppet *puppet, Mad_t header, int status);
void puppet_deliver_mad(struct puppet *puppet, const struct hw_mad *mad);
void puppet_write_header(uint8_t *wire, Mad_t header);
