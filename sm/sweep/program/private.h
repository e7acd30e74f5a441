/* The progress of the writes. */
#pragma once

#include "sm/core/membership.h"
#include "sm/sweep/program/program.h"

/* Bits beside a unicast block's state, while tables are read or a wave is open. */
enum { BLOCK_DUE = 0x80, BLOCK_MENDS = 0x40 };

struct switch_progress {
	bool blocks_in_doubt;
	uint64_t unknown_since; /* it forwards by a table that we have yet to see whole; else 0 */
	uint16_t next_block, end_block, blocks_in_flight;
	uint16_t blocks_due;
	bool in_wave, top_failed;
	bool plain_is_idle; /* in this wave its static ports are in its adaptive table */
	bool tables_current; /* it holds the present plan's first wave, or a later one */
	uint64_t blocking_since; /* it has held up a wave since then, or 0 */
	bool off_tree; /* it still forwards multicast over a branch that the plan has dropped */
	bool multicast_stale; /* its table may differ from the wanted one in any block */
	uint8_t lane_failures; /* passes in a row in which it did not take its VL tables */
};

struct multicast {
	const struct membership *written;
	uint64_t pruned_for, written_for; /* the numbers of sets of waves */
	GArray *branches; /* a port of each cable between switches that a mask may name */
	bool pruning;
	unsigned top; /* how many MLIDs the switches were last told of */
	unsigned blocks_used; /* no switch has a mask in a later block */
};

/* One to disable stands. The others go when they have been carried out. */
struct port_order {
	struct port_key port, far_end;
	bool follows_host; /* the host was named, and not the cable */
	enum port_order_kind kind;
};

struct node_audit {
	bool is_due;
	uint8_t misses;
};

struct audit {
	struct slices *slices;
	struct node_audit *nodes;
	uint32_t next, unseen; /* where it is, and how many nodes on it has come full circle */
	uint64_t began; /* 0 once it has been round */
	bool has_leftovers; /* nodes that did not answer when their turn came */
};

struct program {
	struct writer writer; /* for the dialect; the next five are the same */
	struct model *model;
	struct fabric *fabric;
	struct exchange *exchange;
	const struct sweep_dialect *dialect;
	const struct intent *intent;
	struct adaptive *adaptive;
	struct switch_progress *nodes;

	const struct waves *waves; /* the intent's, or NULL once a switch has failed one */
	uint64_t waves_number;
	unsigned wave;
	bool wave_open, was_flushing;
	bool wave_begun; /* some of it is written, so it waits for no flush again */
	bool has_backlog; /* waves have been begun, and none have been finished since */
	bool mending; /* only the blocks that mend broken paths are being written */
	bool *broken_lids; /* by LID, while it is mending */
	uint64_t blocks_written, blocks_before_wave;
	uint64_t flushed_at; /* when packets sent before the last wave are gone */

	struct split *lanes; /* by port */
	uint64_t lanes_due, maps_judged_for;
	bool found_lanes; /* a sample of the maps showed some */
	bool keeps_maps; /* live ports keep the VL tables that were found */

	struct multicast multicast;
	struct audit audit;
	bool arms_apart; /* a device has refused to be armed, so settings get Sets of their own */
	bool keys_are_stored;
	GHashTable *alias_ports; /* those that have held an alias */
	GArray *port_orders;
	bool orders_took_effect;
};

/* A switch has failed a wave once more. It holds up every later one, so in the end it is cut off.
 */
void blocker_note(struct program *program, node_id node);

/* Finds the broken LIDs, and flags the due blocks of the open wave that mend a path to one. */
void mending_mark(struct program *program);
/* Whether the wave changes a switch's entry whose path ends at a lost cable. */
bool mending_mends(void *program, node_id node, lid_t lid);

/* These set one field, and the policy's lifetime with it, unless the switch has them already. */
void switch_set_unicast_top(struct program *program, node_id node, lid_t top);
void switch_set_multicast_top(struct program *program, node_id node, unsigned mlid_count);
bool switch_has_multicast_top(const struct program *program, node_id node);

/* It may be activated without closing a loop in the switches' tables. */
bool unicast_allows_link(const struct program *program, port_id port);

/* These two call audit_add_routes() for each block that is in force and known. */
void unicast_audit(struct program *program, node_id node);
void multicast_audit(struct program *program, node_id node);
void audit_add_routes(struct program *program, struct operation block);
/* Whether the cache has this for that block. */
bool unicast_holds(const struct model *model, const struct operation *block, const uint8_t *data);
bool multicast_holds(const struct model *model, const struct operation *block, const uint8_t *data);

/* An external switch port should check keys, and can. */
bool partitions_are_enforced(const struct program *program, port_id port);

/* Those that have to be set up, and can be in this pass. */
bool port_is_usable(const struct model *model, port_id port);
void for_each_dirty(struct program *program, void (*act)(struct program *program, port_id port));
/* Its VL tables are due. False if they must stay as they are for now. */
bool lanes_begin_port(struct program *program, port_id port);
/* Whether its cached PortInfo is other than what is wanted. */
bool port_info_differs(const struct program *program, port_id port);
void port_request_info(struct program *program, port_id port, const struct operation_type *type,
		       unsigned value);
/* An operation's fill() call, for a Set of the physical state that is its `value`. */
void port_fill_physical_state(struct model *model, const struct operation *operation,
			      uint8_t *info);

/* multicast_tree.c prunes the plan's spanning tree to a group's members. */
struct tree_pruner *tree_pruner_new(const struct fabric *fabric, const struct routes *routes);
void tree_pruner_free(struct tree_pruner *pruner);
/* Calls `output` for each switch port by which the group's packets must leave. */
void tree_prune(struct tree_pruner *pruner, const struct mlid_members *group,
		void (*output)(void *context, port_id port), void *context);
/* The port's cable joins two switches, or one to itself, and is no branch of the tree. */
bool tree_excludes(const struct fabric *fabric, const struct routes *routes, port_id port);
