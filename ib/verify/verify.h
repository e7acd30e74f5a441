/*
 * verify: proves that routes lose no packet and cannot deadlock, whoever computed them.
 *
 * Every switch counts as a sender to every LID that an addressable port holds,
 * so paths from and to switches are covered. Entries for other LIDs are ignored. Routes are sound
 * when:
 *  - each LID has one holder, and is reached from every switch of its connected part. Cables
 * between switches that are marked `unrouted` do carry packets, but join no parts;
 *  - there is no credit loop on the routes' lanes, with all turns of the multicast tree added;
 *  - if there is a tree at all, the switches with hosts in each part hang from one root.
 *
 * Where entries have port groups, all of that must hold whatever each switch chooses for each
 * packet.
 *
 * It shares no code with the routers. The verdict does not depend on the number of threads.
 */
#pragma once

#include "ib/routes.h"

enum verify_scope {
	VERIFY_ALL,
	/* For the states between write waves: blank entries and a broken tree are no fault. */
	VERIFY_LOOPS,
};

enum loss_cause {
	LOSS_NO_ENTRY,
	LOSS_NO_CABLE, /* the entry names a port that is missing or has no cable */
	LOSS_WRONG_PORT, /* it is delivered to a port that does not hold the LID */
	LOSS_CIRCLES,
	LOSS_NO_LANE, /* a lane map drops it */
	LOSS_BAD_CHOICE, /* a port of its group leads to no switch */
};

struct lost_path {
	node_id from, at; /* the switch where it starts, and the one where it goes wrong */
	lid_t lid;
	port_id to;
	enum loss_cause cause;
};

/* One direction of a cable, named by the port that sends. */
struct loop_link {
	port_id exit;
	uint8_t lane;
	/* Whose packets go on from here into the next link; 0 for multicast. */
	lid_t lid;
};

enum { VERDICT_LOST_MAX = 16, VERDICT_LOOP_MAX = 128 };

/* Plain data, with nothing to free. The counts may exceed what the arrays hold. */
struct verdict {
	uint64_t lost_count; /* pairs of a switch and a LID */
	/* Those of them that no host needs: to a switch, from one that has no hosts. */
	uint64_t lost_between_switches;
	uint32_t lost_lids;
	struct lost_path
		lost[VERDICT_LOST_MAX]; /* for the lowest LIDs, those that hosts need first */
	uint32_t loop_length; /* 0 if there is no credit loop */
	struct loop_link loop[VERDICT_LOOP_MAX];
	uint32_t off_tree_count; /* switches that multicast does not reach */
	node_id off_tree; /* the first of them */
	uint32_t clash_count; /* ports that hold a LID of another's */
	port_id clash[2]; /* the first such pair */
};

static inline bool verdict_is_sound(const struct verdict *verdict)
{
	return !verdict->lost_count && !verdict->loop_length && !verdict->off_tree_count &&
	       !verdict->clash_count;
}

/* True if the routes are sound. `verdict` may be NULL. */
bool verify_routes(const struct fabric *fabric, const struct routes *routes,
		   enum verify_scope scope, struct verdict *verdict);

/*
 * A verifier gives the same answers as verify_routes(), but remembers the last routes that it
 * saw, and then reads only what differs: in the tables, of which it passes over the blocks that
 * were not edited, and in the fabric. It holds references to those tables, so change them through
 * routes_edit() or routes_set() alone. For one thread at a time.
 */
struct verifier;

/* `threads` is 0 for one on each processor. */
struct verifier *verifier_new(unsigned threads);
void verifier_free(struct verifier *verifier);
bool verifier_check(struct verifier *verifier, const struct fabric *fabric,
		    const struct routes *routes, enum verify_scope scope, struct verdict *verdict);

/* Traffic on any SLs and lane maps, as other managers route it. */
struct traffic {
	bool hosts_only; /* leave out the paths from and to switches */
	/* A bit for each SL that an end port uses towards a LID. NULL for SL 0. */
	uint16_t (*levels)(const void *context, port_id from, lid_t to);
	/* The lane of an SL through a switch; LANES_MAX or more drops it. NULL for the routes' own.
	 */
	unsigned (*lane)(const void *context, node_id node, unsigned in, unsigned out, unsigned sl);
	const void *context;
};

/* As verify_routes(), but by following every path, which is far slower. It ignores multicast. */
bool verify_traffic(const struct fabric *fabric, const struct routes *routes,
		    const struct traffic *traffic, struct verdict *verdict);

/* The faults in one line, for a log. Returns 0 if there are none, or else -EINVAL. */
int verdict_error(const struct verdict *verdict, const struct fabric *fabric, struct error *err);
/* The faults in full lines: the loop cable by cable, and the lost paths. Free with g_free(). */
char *verdict_describe(const struct verdict *verdict, const struct fabric *fabric);
