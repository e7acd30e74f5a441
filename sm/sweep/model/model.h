/*
 * model: what the sweep knows of the fabric, and what it has yet to do about it. It is the bottom
 * layer, sends nothing, and is for the sweep's thread alone.
 *
 * Beside the nodes and cables it keeps three things, so that no layer need know another's business:
 *   changes   A layer says what has happened. One table says which products that makes stale, and
 *             the maker of each product remakes it when its phase comes.
 *   agenda    The only way to ask for a device to be read, or for a pass.
 *   cache     What each device holds, block by block, and which of that is in doubt.
 */
#pragma once

#include <glib.h>
#include <infiniband/umad_sm.h>

#include "ib/attr.h"
#include "ib/names.h"
#include "ib/smp.h"
#include "ib/vports.h"
#include "sm/core/device.h"
#include "sm/core/journal.h"
#include "sm/core/ledger.h"
#include "sm/core/subnet.h"
#include "sm/policy/grants/grants.h"
#include "sm/policy/tenants/tenants.h"
#include "sm/route/plan.h"

enum {
	PKEYS_MAX = 1024, /* the most that are managed on one port, whatever it claims to hold */
	EAGER_TRIES = 3, /* what stays silent is asked again so often, and then once a sweep */
	SMP_DATA_MAX = 2048,
};

struct node_status {
	port_id via; /* a switch's directed route leaves the node before it by this port */
	bool reachable;
	bool wants_poll, wants_examining; /* raised by agenda_read() */
	bool silent;
	bool doubted; /* in this discovery it seems dead, so directed routes keep off it */
	uint8_t silent_rounds;
	bool change_left_set; /* it showed PortStateChange when we had no right to clear it */
	bool unconfirmed; /* we cleared that later, and have not looked at its cables since */
	bool suspect; /* it may have rebooted, and our own Set may have hidden that */
	bool inventory_taken;
	uint64_t absent_since;
	struct group_room group_room; /* what plans may use of it for adaptive routing */
	uint8_t *lft_blocks, *mft_blocks; /* ask cache_blocks() */
};

struct port_status {
	uint64_t m_key; /* end ports: the key that works */
	bool addressed; /* end ports: this term has decided the next two, if only on LID 0 */
	lid_t lid;
	uint8_t lmc;
	bool key_unknown; /* it hides an M_Key that is none of ours */
	bool wants_probe; /* raised by agenda_read() */
	bool refused; /* what is behind it has a GUID that cannot be used */
	bool mute; /* its link is up, but leads to nothing that we can use */
	uint8_t mute_rounds;
	bool dirty; /* it has to be set up */
	bool failed; /* that went wrong in this pass */
	bool may_have_reset; /* an InfiniBand host's: it was in Init, where that leaves no trace */
	bool reregistered;
	uint32_t reregistered_in; /* the round in which it was last told to while it was Active */
	bool is_split; /* its maps are to keep two lanes apart */
	bool reorders; /* end ports: it takes packets out of order, and knows that it has to */
	bool vports_read; /* or in line for that */
	uint32_t read_in; /* the round that last read it, and knew which device answered */
	uint16_t problems; /* a bit for each enum port_problem that is open */
};

struct agenda {
	unsigned work; /* enum work */
	bool *listed; /* by node */
	bool discovering;
	uint32_t round; /* discoveries so far */
	uint32_t astray_in; /* the last that found that SMPs had been reaching the wrong devices */
	bool patient; /* in this pass, what has long been silent gets the full timeout too */
	uint64_t first_gain, last_gain; /* of links that have come up and are not set up yet */
};

/* Each request for new keys has a ticket, and the counters say how far the tickets have come. */
struct regrants {
	GArray *endpoints; /* of port_id: their grants are due */
	GArray *changed; /* the same: their tables are due */
	uint64_t asked, granted, taken;
	uint64_t done; /* the writes have been tried, and a snapshot is out */
};

struct model {
	struct subnet *subnet;
	struct journal *journal;
	struct ledger *ledger;
	const struct attr_layout *layout;
	const uint16_t *port_tables; /* what a port may lose with its link; the list ends with 0 */
	const struct policy *policy; /* with the tenants' partitions */
	struct tenants *tenants;
	uint64_t now;
	uint64_t term; /* 0 unless it is master */
	bool routed; /* this term has a plan */
	bool established; /* the fabric has been seen whole, so whatever differs is news */

	struct fabric *fabric;
	const struct fabric *frozen;
	port_id self; /* NO_PORT until our own device has answered */
	struct node_status *nodes;
	struct port_status *ports;
	struct device **devices;
	struct routes *have; /* the unicast entries that switches acknowledged */
	/* The cables that could be split, and those of them that routes may count on. Both held. */
	const struct lanes *lanes_possible, *lanes_ready;
	struct vports vports;
	lid_t virtual_top; /* the tables reach so far for their LIDs, or 0 */
	struct regrants regrants;
	struct agenda agenda;
	GHashTable *names; /* by node GUID: the accepted description */
	GRegex *factory_text;

	unsigned stale; /* enum product */
	bool has_unreachable; /* the last search for directed routes left nodes out */
	GArray *arrays;
	uint32_t node_room, port_room;
};

/* All that the writers know of the plan. The planner fills it in, and they only read it. */
struct intent {
	const struct grants *grants;
	const struct fabric *named; /* what they were made for, if names_as_accepted() differs */
	const struct plan *plan; /* NULL until this term has one */
	const struct waves *waves;
	lid_t top; /* of the waves, which route the LIDs of virtual ports too */
	struct guid_index *virtual_lids; /* those LIDs, by GUID */
	uint64_t waves_number; /* how often they have been worked out */
	const struct membership *membership; /* from the SA */
	bool refused; /* no plan passed the verifier: activate nothing */
	bool wants_lanes; /* every cable that can be is to be split */
	bool manages_lanes; /* some are split, or were since we started */
	bool manages_vls; /* QoS is in use, or was since we started */
};

/* model.c */

struct model *model_new(struct subnet *subnet, const uint16_t *port_tables);
/* Free it before the layers that have arrays in it. */
void model_free(struct model *model);

/*
 * A layer's own data, by node or by port: the model makes the array, grows it and frees it. An
 * element is set to `blank`, or to zeros if that is NULL, when its node comes and when it goes.
 */
void model_keep_array(struct model *model, void *array, size_t size, bool by_port,
		      const void *blank);
#define model_keep_by_node(model, at, blank)                                                       \
	model_keep_array(model, &(at), sizeof(*(at)), false, blank)
#define model_keep_by_port(model, at, blank)                                                       \
	model_keep_array(model, &(at), sizeof(*(at)), true, blank)

/* It takes the index of a node that is long gone, if there is one. NO_NODE if the model is full. */
node_id model_add_node(struct model *model, enum node_type type, uint64_t guid,
		       unsigned port_count);
/* It is out of reach. All that was known of it is void, but it keeps its index and its LIDs. */
void model_remove_node(struct model *model, node_id node);
/* A copy of the fabric that will not change. The model keeps the reference. */
const struct fabric *model_freeze(struct model *model);

/* Takes in the PortInfo from any reply. True if the link has gone down or retrained. */
bool model_note_port_info(struct model *model, port_id port, const uint8_t *info);
/* Whether the cache has just that. */
bool model_holds_port_info(const struct model *model, port_id port, const uint8_t *info);
/* PortStateChange is cached as 0, so that an echo never clears it by accident. */
void model_note_switch_info(struct model *model, node_id node, const uint8_t *info);
/* It and the far end of its cable have to be set up. */
void model_mark_dirty(struct model *model, port_id port);
void model_mark_all_dirty(struct model *model);

/*
 * names.c. A host chooses its own description, so the policy knows a node by the first real one
 * that it showed, until an operator accepts another. People see the present one.
 */

void names_init(struct model *model);
/* Reads the accepted names from the ledger again. */
void names_load(struct model *model);
/* Takes in the cached description, or the name map's. */
void names_note(struct model *model, node_id id);
/* False if the node has no name that waits. */
bool names_accept(struct model *model, node_id id);
/* Makes the present name wait, as a new one would. */
void names_withhold(struct model *model, node_id node);
/* Of a node that may be long gone. */
struct name names_recall(const struct model *model, uint64_t guid);
/* A copy of the fabric with the accepted names, or NULL if those are the present ones. */
struct fabric *names_as_accepted(const struct model *model);

/* regrants.c. The first three return a ticket. */

/* Its keys may have changed. With NO_PORT, or GUID 0, only the policy's partitions have. */
uint64_t model_regrant_endpoint(struct model *model, port_id endpoint);
uint64_t model_regrant(struct model *model, uint64_t guid);
/* Anybody's may have. Only the tables that differ are written. */
uint64_t model_regrant_all(struct model *model);
/* The end port or virtual port that has this GUID, or NO_PORT. */
port_id model_find_endpoint(const struct model *model, uint64_t guid);

/* changes.c */

enum change {
	CHANGE_END_PORT_FOUND,
	CHANGE_END_PORT, /* one has lost its cable, or its right to manage has changed */
	CHANGE_NODE_GONE,
	CHANGE_NODE_ANSWERS,
	CHANGE_REACH, /* the way to some node is broken, or unfit */
	CHANGE_CABLE_FOUND,
	CHANGE_CABLE_LOST,
	CHANGE_TRUNK_FOUND, /* a trunk is a cable between switches */
	CHANGE_TRUNK_LOST,
	CHANGE_TRUNK_USE, /* routes are to keep off one, or may return to it */
	CHANGE_DETAIL, /* something in the fabric that no other change covers */
	CHANGE_CAPABILITIES, /* IsSM is one */
	CHANGE_RATE,
	CHANGE_NAME,
	CHANGE_LID,
	CHANGE_ADDRESSING, /* LIDs have been given out afresh */
	CHANGE_PORT_SETTINGS, /* some may differ from what is wanted */
	CHANGE_TABLES, /* what a switch forwards by is in doubt, or short of the plan */
	CHANGE_PUBLISHED, /* a part of the snapshot */
	CHANGE_VPORT_HOST, /* an adapter's virtual ports are in doubt */
	CHANGE_VPORT_LID,
	CHANGE_MEMBERS,
	CHANGE_GRANTS,
	CHANGE_PLAN,
	CHANGE_HOLDS,
	CHANGE_POLICY,
	CHANGE_ROUTER,
	CHANGE_LANES, /* routes have others to count on */
	CHANGE_TERM,
};

enum product {
	STALE_DIRECTED_ROUTES = 1 << 0,
	STALE_COPY = 1 << 1, /* model->frozen */
	STALE_SURVEY = 1 << 2,
	STALE_LIDS = 1 << 3,
	STALE_LID_RECORDS = 1 << 4,
	STALE_GRANTS = 1 << 5,
	STALE_PLAN = 1 << 6,
	STALE_WAVES = 1 << 7,
	STALE_TRUNK_ROUTES = 1 << 8, /* switches may still send over a trunk that is down */
	STALE_BRANCHES = 1 << 9, /* any multicast mask may name a cable off the tree */
	STALE_PORTS = 1 << 10,
	STALE_SNAPSHOT = 1 << 11,
	STALE_LID_ROOM = 1 << 12, /* ports that went without may fit now */
	STALE_SETTINGS = 1 << 13, /* those that are kept from the fabric */
	STALE_ABSENCES = 1 << 14,
	STALE_REVIEW = 1 << 15, /* of the policy's members */
	STALE_VPORT_HOSTS = 1 << 16,
	STALE_VIRTUAL_LIDS = 1 << 17,
	STALE_NAMESAKES = 1 << 24,
};

void model_changed(struct model *model, enum change change);
/* Whether any of them is. */
bool model_is_stale(const struct model *model, unsigned products);
/* The same, for their maker, after which they count as fresh. */
bool model_take_stale(struct model *model, unsigned products);

/* agenda.c */

enum depth {
	READ_POLL, /* asks a switch only whether anything has changed */
	READ_PROBE, /* one port of a switch, or our own, and what is behind it */
	READ_EXAMINE, /* all the ports of a switch, or one host port and its cable */
};

enum work {
	WORK_RETRY = 1 << 0, /* something failed in this pass, and is worth another try */
	WORK_PASS = 1 << 1, /* one is called for now */
	WORK_FULL = 1 << 2, /* a pass that reads every device */
	WORK_SURVEY = 1 << 3, /* publish one, even if the managers are the same */
	WORK_CLEAR_FLAGS = 1 << 4, /* the PortStateChange that was left set before we were master */
	WORK_SWITCH_TRAP = 1 << 5, /* one waits for the next discovery */
	WORK_REPAIR = 1 << 6, /* paths between switches are broken now, so nothing may wait */
	WORK_ROLL_CALL = 1 << 7, /* a pass that reads each end port, and polls each switch */
	WORK_CONFIRM = 1 << 8, /* some switches are unconfirmed */
};

/* The next discovery reads it. This does not ask for a pass. */
void agenda_read(struct model *model, port_id port, enum depth depth);
void agenda_read_silent(struct model *model);
void agenda_ask(struct model *model, unsigned work);
bool agenda_wants(const struct model *model, unsigned work);
bool agenda_take(struct model *model, unsigned work);

/*
 * A discovery goes through the listed nodes only. Whoever sends a node something, or changes its
 * cables, lists it; agenda_tidy() takes off those with nothing left to read.
 */
void agenda_list_cable(struct model *model, port_id port);
void agenda_list_all(struct model *model);
void agenda_tidy(struct model *model);
node_id agenda_node_from(const struct model *model, node_id node);
port_id agenda_port_from(const struct model *model, port_id port);

#define for_each_agenda_node(model, node)                                                          \
	for (node_id node = agenda_node_from(model, 0); (node) != NO_NODE;                         \
	     (node) = agenda_node_from(model, (node) + 1))

#define for_each_agenda_port(model, port)                                                          \
	for (port_id port = agenda_port_from(model, 0); (port) != NO_PORT;                         \
	     (port) = agenda_port_from(model, (port) + 1))

/*
 * cache.c. Blocks are addressed as in `struct device`, and DEVICE_ANY_PORT and CACHE_ALL doubt many
 * at once. A block in doubt is forgotten, and so is read before it is next compared. But a switch
 * goes on forwarding by something, so its forwarding tables keep their last known contents, and
 * have a state for each block.
 */

enum { CACHE_ALL = UINT16_MAX };

enum block_state {
	BLOCK_KNOWN,
	BLOCK_UNREAD, /* it is in force, and may hold anything */
	BLOCK_DORMANT, /* it lies above the table's top, and is written before that is raised */
};

void cache_put(struct model *model, node_id node, struct device_entry entry);
void cache_doubt(struct model *model, node_id node, uint16_t attribute, unsigned port,
		 unsigned block);
/* Its link has retrained, or its host is gone: whatever it was told may be lost. */
void cache_doubt_port(struct model *model, port_id port);
void cache_doubt_node(struct model *model, node_id node);
void cache_doubt_vports(struct model *model, port_id port);
/* Another master has had the fabric, so not even the last known entries count. */
void cache_forget_routes(struct model *model);
/* Of the unicast or the multicast table. NULL while all of it is in doubt. */
uint8_t *cache_blocks(const struct model *model, node_id node, uint16_t attribute);
/* Starts such a table afresh, with every block in one state. */
uint8_t *cache_reset_blocks(struct model *model, node_id node, uint16_t attribute, unsigned count,
			    enum block_state state);

/* These are NULL while it is unknown. */
static inline const uint8_t *cache_get(const struct model *model, port_id port, uint16_t attribute,
				       unsigned block)
{
	const struct port *which = &model->fabric->ports[port];

	return device_get(model->devices[which->node], attribute, which->number, block);
}

static inline const uint8_t *port_info_of(const struct model *model, port_id port)
{
	return cache_get(model, port, UMAD_SM_ATTR_PORT_INFO, 0);
}

static inline const uint8_t *switch_info_of(const struct model *model, node_id node)
{
	return device_get(model->devices[node], UMAD_SM_ATTR_SWITCH_INFO, 0, 0);
}

lid_t switch_unicast_top(const struct model *model, node_id node);

/* problems.c: those of one port, which end when its cable goes. */

enum port_problem {
	PROBLEM_SILENT_NODE, /* on port 0 */
	PROBLEM_RENAMED, /* on port 0 */
	PROBLEM_SILENT_LINK,
	PROBLEM_DUPLICATE_GUID,
	PROBLEM_INVALID_DEVICE,
	PROBLEM_PARTITIONS_UNFIT,
	PROBLEM_FIXED_LANES,
	PROBLEM_BUFFER_SPACE,
	PORT_PROBLEM_COUNT
};

void port_problem_open(struct model *model, port_id port, enum port_problem problem,
		       const char *format, ...) G_GNUC_PRINTF(4, 5);
/* True if it was open. */
bool port_problem_close(struct model *model, port_id port, enum port_problem problem);
void port_problems_close(struct model *model, port_id port);
/* Names a port among the open problems, whatever its node is called. */
struct name port_subject(const struct model *model, port_id port);

/* directed_routes.c */

/* Finds which nodes are in reach and by which way, if that may have changed. */
void directed_routes_update(struct model *model);
/* Whether the route to some node leaves by this cabled port. */
bool directed_routes_use(const struct model *model, port_id exit);
/* To the device that has this port, arriving by it if that is an adapter. False if none does. */
bool directed_route_to(struct model *model, port_id port, struct smp_path *path);
/* One hop further, out of the port. */
bool directed_route_through(struct model *model, port_id port, struct smp_path *path);

/* links.c: what both ends of a cable agree on. A switch's port 0 is both ends of its own. */

bool own_link_is_up(const struct model *model);
/* Whom our port names as the SM. Its link must be up. */
lid_t own_sm_lid(const struct model *model);
port_id link_peer(const struct model *model, port_id port);
/* False for a base port 0, which has no state, MTU or VLs of its own. */
bool port_has_link(const struct model *model, port_id port);
/* A link that is Armed or Active keeps what it has, since a change would take it down. */
uint8_t link_mtu(const struct model *model, port_id port);
uint8_t link_vls(const struct model *model, port_id port);

/* port_key.c: a port by its node's GUID and its number, as the ledger stores it. */

struct port_key {
	uint8_t guid[8], number;
};

/* All zeros for NO_PORT. */
struct port_key port_key_of(const struct fabric *fabric, port_id port);
/* NO_PORT unless its node is present. */
port_id port_key_find(const struct fabric *fabric, const struct port_key *key);
uint64_t port_key_guid(const struct port_key *key);
bool port_key_equal(const struct port_key *a, const struct port_key *b);

static inline node_id node_id_of(const struct fabric *fabric, port_id port)
{
	return fabric->ports[port].node;
}

static inline bool is_live_switch(const struct fabric *fabric, node_id node)
{
	return node_is_switch(&fabric->nodes[node]) && !fabric->nodes[node].absent;
}

static inline bool is_end_port(const struct fabric *fabric, port_id port)
{
	return end_port_of(fabric, port) == port;
}

/* A stored format. It only has to show accidents, and megabytes go through it after a repair. */
static inline uint64_t digest_mix(uint64_t digest, uint64_t word)
{
	digest = (digest ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	return digest ^ digest >> 32;
}

/* How long a packet may be under way. The subnet timeout's unit is 4.096 us. */
static inline uint64_t packet_lifetime(const struct model *model)
{
	return MIN(SECONDS(5), (UINT64_C(4096) << model->policy->subnet.timeout) / 1000);
}

static inline bool may_write(const struct model *model)
{
	return model->term && subnet_may_write(model->subnet, model->now);
}
