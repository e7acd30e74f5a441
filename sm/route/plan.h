/*
 * plan: unicast tables, lanes and a multicast tree for a fabric, and the order in which to write
 * them.
 *
 * These are pure functions: no I/O, no clock, and the same result whatever the thread count or the
 * order of the nodes. LIDs must be assigned already; a port with LID 0 gets no routes. Every plan
 * has passed the verifier. A plan holds a reference to its fabric, which nobody may change
 * afterwards. Release plans and waves with shared_release().
 *
 * Several threads may work on one plan at once.
 *
 * Calls that return int give 0, or a negative errno with the cause in `err`.
 */
#pragma once

#include "ib/routes.h"

enum router {
	ROUTER_AUTO,
	ROUTER_FAT_TREE,
	ROUTER_DIMENSION, /* torus, mesh and HyperX */
	ROUTER_GENERAL, /* any graph */
	ROUTER_UP_DOWN, /* any graph, without balancing: the last resort */
	ROUTER_ADOPTED, /* in a plan only: the tables were found on the switches */
	ROUTER_COUNT
};

/* "auto", "fat-tree", "dimension", "general", "up-down" or "adopted". */
const char *router_name(enum router router);

/* All zeroes is a good default. */
struct plan_options {
	unsigned lanes; /* the most that plan_make() may use; 0 means 1 */
	unsigned threads; /* 0 for one per processor */
	enum router router; /* tried first; if it does not suit the fabric, `reason` says so */
	const struct lanes
		*ready; /* the cables that it may split; NULL for all that have the VLs */
};

struct plan {
	struct shared shared;
	const struct fabric *fabric;
	struct routes *routes;
	struct plan_options options;

	enum router router;
	char reason[512]; /* why that router, in plain words */

	/*
	 * Load counts the paths from each host port to each host LID that cross one direction of a
	 * cable between switches. A cable at half the speed of the fastest counts double.
	 * Aggregation nodes are no hosts.
	 */
	uint64_t busiest_load;
	port_id busiest_port; /* where that load leaves a switch; NO_PORT if there is none */

	/* Entries and multicast branches left on `unrouted` cables, since moving them would cut a
	 * working path. */
	uint64_t unmoved_entries;

	/* It is only on the way to a better balance: see plan_rebalance(). Repairs pass this on. */
	bool is_step;
	bool is_fat_tree; /* and so has nothing to gain from lanes */

	struct plan_basis *basis; /* private to sm/route */
};

struct plan_outline {
	char shape[128]; /* such as "3-level fat tree" */
	/*
	 * Every host port that has a LID, once, in the order of job ranks that suits the routes;
	 * aggregation nodes follow.
	 */
	port_id *host_order;
	uint32_t host_count;
	uint64_t load_bound; /* no routing has a lighter busiest link */
};

/* After a repair it is worked out at the first call, so that the writes do not wait for it. */
const struct plan_outline *plan_outline(const struct plan *plan);

/*
 * Routes from nothing, on two lanes if that lightens the busiest link. It fails only if the
 * verifier refuses the work of every router.
 */
int plan_make(const struct fabric *fabric, const struct plan_options *options, struct plan **plan,
	      struct error *err);

/*
 * Fits a plan to the fabric as it now is, after any change. Node indexes must be stable. Working
 * entries stay unless a switch has no other way, unchanged tables are shared with `old`, and so
 * are the lanes. Entries leave `unrouted` cables only in ways that need no blanking. When a
 * pod of a complete fat tree comes or goes, the result may be a fresh plan, if that needs about as
 * few writes. If the verifier refuses the result it fails, and plan_make() is the way out.
 */
int plan_repair(const struct plan *old, const struct fabric *fabric, struct plan **plan,
		struct error *err);

/* The same on other lanes. The entries that relied on a split which is gone are mended too. */
int plan_repair_on(const struct plan *old, const struct fabric *fabric, const struct lanes *lanes,
		   struct plan **plan, struct error *err);

/*
 * Keeps the tables in `found`, whoever wrote them, and its lanes, which must be in force. Its
 * tree is kept as far as it fits, and may be missing. Tables may be NULL or partly empty: entries
 * that lead nowhere are filled in as by a repair, and so are those that close a credit loop. Paths
 * between hosts are the last to give way. Fails with -ENOENT if most entries are missing and a
 * fresh plan cuts no such path, so that it is better to
 * call plan_make(). The tables may be badly balanced, which plan_rebalance() mends.
 */
int plan_adopt(const struct fabric *fabric, const struct routes *found,
	       const struct plan_options *options, struct plan **plan, struct error *err);

/* How a plan compares with a fresh one for the same fabric and lanes. */
struct plan_balance {
	uint64_t busiest_load, fresh_load;
	/* Healthy cables between switches that carry no path between hosts, but would afresh. */
	unsigned idle_cables;
};

/*
 * Fills in `balance` for `old`. Returns a plan for the same fabric and lanes that has a lighter
 * busiest link, puts idle cables to use or leaves drained ones, or NULL if there is none.
 * plan_waves() leads there from `old->routes` with no path lost on the way, even if hosts come and
 * go and it is repaired for them.
 *
 * Where a fresh plan is out of reach, it returns a step towards one, with `is_step` set. A step may
 * be heavier than `old`, so judge by `balance` whether to begin. Write it, which ends in a flush,
 * and call again. The first call costs about as much as plan_make(), and the others less.
 */
struct plan *plan_rebalance(const struct plan *old, struct plan_balance *balance);

/* What a switch has for adaptive routing. */
struct group_room {
	uint16_t groups; /* 0 if it stays static */
	lid_t top_lid; /* the highest that may have a group */
};

struct group_limits {
	const struct group_room *room; /* by node */
	const bool *reorders; /* by end port: it takes packets out of order */
};

/* Every switch has that room, and every host reorders. */
struct group_limits group_limits_even(const struct fabric *fabric, struct group_room room);
void group_limits_destroy(struct group_limits *limits);

/*
 * The same plan with port groups, of which every combination has passed the verifier. Each group
 * holds the static ports of its entries, and switches' own LIDs get none. `have` is what the
 * switches hold, or NULL: groups keep their numbers from there. All other calls return static
 * plans, even when given an adaptive one.
 */
int plan_adapt(const struct plan *plan, const struct group_limits *limits,
	       const struct routes *have, struct plan **adapted, struct error *err);

struct wave {
	struct routes
		*routes; /* the tables to reach; it shares unchanged ones with the last wave */
	bool flush_first; /* wait out the packet lifetime before writing; never set on the first */
};

struct waves {
	struct shared shared;
	unsigned count; /* at least 1; the last holds the plan's own routes */
	struct wave *wave;
	uint64_t blanked; /* working entries that are set to drop packets for a while */
	uint64_t host_paths_cut; /* about how many paths between hosts lose a turn to that */
	bool breaks_loop; /* the old tables hold one, unless lane maps that are not ours prevent it
			   */
};

/*
 * The writes that lead from `have`, which is what the switches hold, to the plan. `have` may be an
 * earlier plan's routes, a wave that was cut short, or anyone's tables. NULL, for it or for one of
 * its tables, means empty. Both its lanes and the plan's must be in force, until the packet
 * lifetime has passed after the last wave.
 *
 * Finish each wave before starting the next; within one, any mix of old and new blocks is free of
 * credit loops, and keeps working paths working. If `have` itself holds a loop, the first wave only
 * blanks entries to break it. Broken paths are restored as early as is safe.
 *
 * Remove the multicast branches that the plan's tree lacks before the first wave, and add the new
 * ones after the last. Each wave's tree holds the branches that stay.
 *
 * Either side may have port groups. Write a switch's groups first, and then its entries: their
 * static ports and group numbers in any order. A group in use is never empty, but until the last
 * wave it may lack an entry's static port. If `have` holds a loop, groups are narrowed first.
 */
struct waves *plan_waves(const struct plan *plan, const struct routes *have);
