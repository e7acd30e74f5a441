/*
 * state: what the sweep knows of the fabric, and what it still has to do. Only its thread uses it.
 *
 * The sweep works in passes (see pass.c). Events only raise flags here, and each phase of a pass
 * does what its flags ask for, so a pass costs what has changed.
 */
#pragma once

#include <glib.h>

#include "ib/attr.h"
#include "ib/names.h"
#include "sm/core/device.h"
#include "sm/core/journal.h"
#include "sm/core/task.h"
#include "sm/policy/grants/grants.h"
#include "sm/route/plan.h"
#include "sm/sweep/dialect.h"

/* The most P_Keys that are managed on one port, whatever it claims to hold. */
enum { PKEYS_MAX = 1024 };

/* What stays silent is asked again at once so many times, and then by each periodic sweep. */
enum { EAGER_LOOKS = 3 };

struct node_status {
	/* A switch's directed route leaves the node before it by `via`. */
	port_id via;
	bool reachable;

	bool wants_poll, wants_examining;
	bool examining; /* its ports are about to be read */
	uint32_t examined_in; /* a look's number */
	uint8_t traps_joined; /* how many of its traps this look has taken up */
	bool missed; /* it did not answer in this look */
	uint8_t escalation;
	bool silent;
	uint8_t silent_looks;
	bool change_left_set; /* it showed PortStateChange when we had no right to clear it */
	bool suspect; /* it may have rebooted, and our own Set may have hidden that */
	bool inventory_taken;

	uint64_t trap_credit_at; /* see traps.c */
	uint64_t trap_due; /* when a postponed trap is heeded, or 0 */
	uint64_t noisy_until; /* one of its links is flapping */
	uint64_t absent_since;

	uint8_t *blocks; /* an enum block_state for each; NULL while all are unread */
	bool blocks_in_doubt;
	uint64_t unknown_since; /* it forwards by a table that we have yet to see whole; else 0 */
	uint16_t next_block, blocks_in_flight;
	bool in_wave, top_failed;
	bool tables_current; /* it holds the present plan's first wave, or a later one */
	uint64_t blocking_since; /* it has held up a wave since then, or 0 */
	bool multicast_known; /* its blocks that are not filed are empty */
	uint16_t multicast_blocks; /* later ones lie above its top, and may hold anything */
	bool off_tree; /* it still forwards multicast over a branch that the plan has dropped */
	bool multicast_stale; /* its table may differ from the wanted one in any block */
};

struct port_status {
	uint64_t m_key; /* end ports: the key that works */
	lid_t lid; /* end ports: what we assigned in this term, or 0 */
	uint8_t lmc;

	port_id sees; /* what the last probe through it found */
	uint32_t probed_in, found_in; /* looks' numbers */
	bool wants_probe, probing;
	uint8_t doubts; /* how often in this look its claim has gone unconfirmed */
	bool is_new; /* its cable was found in this look */
	bool refused; /* what is behind it has a GUID that cannot be used */
	bool mute; /* its link is up, but leads to nothing that we can use */

	bool dirty; /* it has to be set up */
	bool failed; /* that went wrong in this pass */
	bool reregistered;
	bool keys_unfit; /* a problem says so */
	uint8_t mute_looks;
};

/* Flags that one phase raises for a later one. */
struct pending {
	bool pass; /* something calls for one now */
	bool deep_look; /* read every device */
	bool survey; /* publish one, even if the managers are the same */
	bool clears; /* PortStateChange flags that a look left set before we were master */
	bool rivals;
	bool addresses, grants;
	bool address_records; /* some LID or its lane may differ from what is stored */
	bool routes, waves;
	bool trunks; /* the cables between switches, or their use, have changed */
	bool stray_branches; /* any multicast mask may name a cable off the tree */
	bool loss; /* paths between switches are broken now, so nothing may wait */
	bool switch_trap; /* one waits for the next look */
	bool ports; /* some are dirty */
	bool freeze; /* the model differs from its last copy */
	bool snapshot;
};

struct sweep {
	struct subnet *subnet;
	struct task *task;
	const struct sweep_dialect *dialect;
	const struct attr_layout *layout;
	IBhandle_t channel, trap_channel;
	struct exchange *exchange;
	uint64_t now;

	const struct policy *policy;
	const struct grants *grants;
	const struct membership *membership;
	GHashTable *alias_ports; /* those that have held an alias; NULL at first */
	const struct survey *survey;
	uint64_t verdict_needed; /* the survey that HA must have cleared */
	uint64_t term; /* 0 unless it is master */

	struct fabric *fabric;
	const struct fabric *frozen;
	struct device **devices;
	struct node_status *nodes;
	struct port_status *ports;
	bool *agenda; /* by node; see agenda.h */
	uint32_t node_room, port_room;
	port_id self; /* NO_PORT until our own device has answered */
	bool paths_stale;
	bool has_unreachable; /* the last search for paths left out nodes that the model still has
			       */
	bool announced; /* changes are logged one by one from now on */

	struct pending pending;
	uint32_t look_number;
	bool looking, deep;
	bool patient; /* in this pass, what has long been silent gets the full timeout too */
	uint64_t look_started;
	uint64_t all_read_since, all_read_until; /* the last look at everything */
	uint64_t first_gain, last_gain; /* of links that have come up and are not set up yet */
	bool unfinished; /* something failed in this pass, and is worth another try */

	struct routes *have; /* what the switches acknowledged */
	struct plan *plan;
	uint64_t waves_number; /* how often they have been worked out */
	struct waves *waves;
	unsigned wave;
	bool trunk_lost; /* a cable between switches went down after the last wave that was whole */
	bool wave_open, was_draining, plan_refused;
	uint64_t blocks_written, blocks_before_wave;
	uint64_t drained_at; /* when packets sent before the last wave are gone */

	GArray *old_keys; /* M_Keys that we have set before */
	uint64_t likely_key;
	uint64_t keys_sequence; /* the ledger change that holds the present keys */
	bool keys_were_stored; /* as of the start of this pass's port set-up */
	bool manages_lanes; /* QoS or several lanes are in use, or were since we started */
	uint64_t traps_due, traps_heard, traps_merged;
	uint32_t lidless_ports;
	node_id next_inventory;

	struct pass *pass;
	struct address_book *addresses;
	struct rebalancer *rebalancer;
	struct multicast *multicast;
	struct damping *damping;
	GArray *drains, *port_orders, *waiters;
	struct report *report;
};

void state_init(struct sweep *sweep);
void state_destroy(struct sweep *sweep);

/* Adds a node, in the place of one that is long gone if there is one. NO_NODE if the model is full.
 */
node_id state_add_node(struct sweep *sweep, enum node_type type, uint64_t guid,
		       unsigned port_count);
/* It is out of reach. All that was known of it is void, but it keeps its index and its LIDs. */
void state_remove_node(struct sweep *sweep, node_id node);
/* It has lost, or may have lost, what it was told. */
void state_distrust_node(struct sweep *sweep, node_id node);
/* A copy of the model that will not change. The sweep keeps the reference. */
const struct fabric *state_freeze(struct sweep *sweep);

void state_file(struct sweep *sweep, const struct operation *place, const uint8_t *data);
/* Takes in the PortInfo from any reply. True if the link has gone down or retrained since the last.
 */
bool state_note_port_info(struct sweep *sweep, port_id port, const uint8_t *info);
void state_note_description(struct sweep *sweep, node_id node);
/* Its link has retrained, or its host is gone: whatever it was told may be lost. */
void state_forget_port(struct sweep *sweep, port_id port);
/* Names a port among the open problems, whatever its node is called. */
struct name state_subject(const struct sweep *sweep, port_id port);
void state_close_port_problems(struct sweep *sweep, port_id port);
void state_mark_dirty(struct sweep *sweep, port_id port);
void state_mark_all_dirty(struct sweep *sweep);
/* An operation's failed() call: says why, and has the device looked at before the next try. */
void state_note_failure(struct sweep *sweep, const struct operation *operation, int status);

static inline node_id node_id_of(const struct sweep *sweep, port_id port)
{
	return sweep->fabric->ports[port].node;
}

static inline bool is_live_switch(const struct sweep *sweep, node_id node)
{
	return node_is_switch(&sweep->fabric->nodes[node]) && !sweep->fabric->nodes[node].absent;
}

static inline bool is_end_port(const struct sweep *sweep, port_id port)
{
	return end_port_of(sweep->fabric, port) == port;
}

static inline bool may_write(const struct sweep *sweep)
{
	return sweep->term && subnet_may_write(sweep->subnet, sweep->now);
}

/* These are NULL while the attribute is unknown. */
static inline const uint8_t *port_info_of(const struct sweep *sweep, port_id port)
{
	return device_get(sweep->devices[node_id_of(sweep, port)], UMAD_SM_ATTR_PORT_INFO,
			  sweep->fabric->ports[port].number, 0);
}

static inline const uint8_t *switch_info_of(const struct sweep *sweep, node_id node)
{
	return device_get(sweep->devices[node], UMAD_SM_ATTR_SWITCH_INFO, 0, 0);
}
