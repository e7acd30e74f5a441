/* site: a node, or a port and the far end of its cable, by names that outlive a fabric's indexes.
 */
#pragma once

#include <jansson.h>

#include "ib/fabric.h"

/* All zeros is nowhere. Port 0 is the whole node. */
struct site {
	uint64_t guid, peer_guid; /* of nodes; the second is 0 without a cable */
	uint8_t port, peer_port;
};

/* `port` may be NO_PORT. */
struct site site_of(const struct fabric *fabric, port_id port);
struct site site_of_node(const struct fabric *fabric, node_id node);
/* The same cable from its other end. */
struct site site_reversed(struct site site);
bool site_equal(struct site a, struct site b);
/* Its near port, even on a node that is absent; or NO_PORT. */
port_id site_find(const struct fabric *fabric, struct site site);
/* The same, but only while its cable leads to the same far end. */
port_id site_find_cable(const struct fabric *fabric, struct site site);

/* Sets those of "guid", "port", "peer_guid" and "peer_port" that it has. */
void site_to_json(struct site site, json_t *object);
struct site site_from_json(const json_t *object);

/* As it is stored: the near end, and then the far one. */
enum { SITE_END_SIZE = 9, SITE_SIZE = 2 * SITE_END_SIZE };

void site_write(struct site site, uint8_t *bytes);
struct site site_read(const uint8_t *bytes);
