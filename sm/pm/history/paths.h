/*
 * paths: the cables that packets between some hosts may take, by every way that the switches allow.
 *
 * Each of the hosts' LIDs is a bit, so that one walk through the fabric follows them all. What the
 * tables say of those LIDs is kept, and read again only where it is in doubt.
 */
#pragma once

#include "sm/pm/history/chart.h"

enum use { UNUSED, RECEIVES, SENDS };

struct paths {
	const GArray *own; /* port_id: the hosts' ports, and any others that always count */
	bool *is_own;
	GArray *lids; /* the hosts', at the last walk */
	uint32_t *
		marks; /* by port: a digest of the LIDs for which packets leave there; 0 for none */
	/* The rest is private. A set of LIDs has `words`. */
	size_t words;
	uint64_t *exits; /* by port: the LIDs that its switch may send there */
	uint64_t *reach; /* by node: the LIDs for which packets come there */
	GArray *doubts;
};

/* Every chart must have the indexes of `fabric`. */
struct paths *paths_new(const struct fabric *fabric, const GArray *own);
void paths_free(struct paths *paths);

/* A switch's entry for the LID at that index of `lids` may be another in the next chart. */
void paths_doubt(struct paths *paths, node_id node, unsigned index);
/* With `afresh`, all entries are in doubt. False if the hosts' LIDs are not those of before. */
bool paths_walk(struct paths *paths, struct chart chart, bool afresh);
/* Whether packets would leave by this port, if it had a cable. */
bool paths_lead_to(const struct paths *paths, const struct fabric *fabric, port_id port);
enum use paths_use(const struct paths *paths, const struct fabric *fabric, port_id port);
