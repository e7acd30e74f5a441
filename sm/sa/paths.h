/* paths: PathRecords, whose MTU, rate and SL are those of the route as it is programmed. */
#pragma once

#include "sm/sa/state.h"

sa_list_t list_paths, list_multipaths;

/* What every port can do: 2,048 bytes at 10 Gb/s. */
enum { MODEST_MTU = 4, MODEST_MBPS = 10000 };

/* The most that a route can carry. */
struct capacity {
	uint8_t mtu; /* a code */
	uint32_t mbps;
};

/* What an end port can send and receive. What is unknown is taken to be no limit. */
struct capacity port_capacity(const struct fabric *fabric, port_id port);
/* The best code up to `mbps` that an end port understands. */
uint8_t port_rate_code(const struct fabric *fabric, port_id port, uint32_t mbps);
