/* reader: one umad descriptor, and the thread that passes its arrivals to a sink. */
#pragma once

#include <infiniband/umad.h>

#include "hw/hw.h"

enum { UMAD_PACKET_MAX = 2048 };

/* A header and room for one packet of either dialect, as umad_send() and umad_recv() take them. */
struct umad_buffer {
	_Alignas(8) uint8_t bytes[sizeof(struct ib_user_mad) + UMAD_PACKET_MAX];
};

struct reader;

/* Returns NULL if it cannot start. The descriptor stays the caller's. */
struct reader *reader_start(int fd, const struct hw_sink *sink);
/* The thread notices within a tenth of a second; reader_free() waits for that. Both take NULL. */
void reader_stop(struct reader *reader);
void reader_free(struct reader *reader);

bool descriptor_is_dead(int fd);

void address_to_umad(ib_mad_addr_t *umad, const struct hw_address *address);
