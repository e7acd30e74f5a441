/* What is known of each adapter's port, and of the virtual ports on it. */
#pragma once

#include "ib/attr_vport.h"
#include "ib/guid_index.h"
#include "sm/sweep/virtual/virtual.h"

/* How much to read. Each includes those before it. */
enum look {
	LOOK_NONE,
	LOOK_STATES, /* and all of each that is not Active */
	LOOK_PORTS, /* each VPortInfo, in case a GUID has changed */
	LOOK_ALL,
};

enum line { LINE_URGENT, LINE_ENABLING, LINE_ROUTINE, LINE_COUNT };
enum verdict { UNTRIED, PROVED, DISPROVED, UNSUPPORTED };
enum part { PART_INFO = 1, PART_NODE = 2, PART_DESCRIPTION = 4 };

/* The first are the faults of struct vport. */
enum trouble {
	TROUBLE_NO_GUID = VPORT_NO_GUID,
	TROUBLE_DUPLICATE = VPORT_DUPLICATE,
	TROUBLE_NOT_WANTED = VPORT_NOT_WANTED,
	TROUBLE_UNPROVED,
	TROUBLE_UNSUPPORTED,
	TROUBLE_TOO_MANY,
	TROUBLE_STUCK,
	TROUBLE_KEYS_UNFIT,
	TROUBLE_KEPT_KEYS,
	TROUBLE_COUNT
};

/* A virtual port. Index 0 is one too, but is never in the model. */
struct guest {
	struct host *host;
	port_id id;
	uint8_t shown; /* its state, by VPortState */
	bool proved; /* its VPortInfo has been seen to be its own */
	bool has_changed; /* says a trap */
	uint8_t mismatches;
	uint8_t parts; /* enum part: those that are current */
	uint32_t key_blocks; /* the same, a bit for each */
	uint8_t info[IB_SMP_DATA_SIZE], node[12];
	char description[DESCRIPTION_SIZE + 1];
	uint16_t *keys;
	unsigned key_capacity;
	bool may_inherit;
	GArray *kept; /* P_Keys, or NULL */
	enum vport_fault fault;

	bool reregistered, awaits_lid;
	uint8_t stage;
	unsigned pending;
};

struct host {
	struct virtual *virtual;
	port_id port;
	uint64_t guid;
	uint8_t info[IB_SMP_DATA_SIZE]; /* VirtualizationInfo; zeros until it is read */
	GPtrArray *guests; /* by index; NULL where there is none */
	enum verdict verdict;
	bool is_new, enabled_by_us, skips_armed;
	uint32_t reregistered_in; /* a round's number, or 0 */

	enum look look; /* at its next turn */
	uint8_t lines; /* a bit for each in which it waits */
	uint64_t due; /* when it gets in line again, or 0 */
	uint64_t credit_at, quiet_until; /* for its traps */
	uint8_t failures;

	/* In the batch. */
	bool in_batch, was_read, may_enable, failed;
	enum look looking;
	unsigned pending;
	bool went_astray; /* an answer of the proof came from the wrong index */
	uint8_t own_state; /* of index 0, in that proof */
};

struct virtual
{
	struct model *model;
	struct exchange *exchange;
	const struct intent *intent;
	GHashTable *hosts; /* by port */
	GQueue lines[LINE_COUNT]; /* of ports */
	GPtrArray *batch;
	GArray *deferred; /* ports whose `due` is set */
	uint64_t due, next_round, next_own_look;
	uint64_t lids_due; /* when a pass gives out those that wait, at the latest; or 0 */
	bool in_storm; /* a round follows as soon as it ends */
	bool may_set; /* while reading */
	unsigned surveys; /* in a row */

	GHashTable *were_up; /* GUIDs that are kept working, though the policy wants no others */
	GHashTable *contested; /* GUIDs that have been seen twice */
	bool has_new_ports; /* whose GUIDs may be those of virtual ones */

	const struct policy *followed;
	uint8_t governed[PKEY_FULL / 8]; /* a bit for each key that a policy of ours has declared */

	GHashTable *troubles[TROUBLE_COUNT]; /* sets of endpoints */
	unsigned unreported; /* a bit for each */
};

static inline bool vports_are_wanted(const struct virtual *virtual)
{
	return virtual->model->policy->subnet.virtual_ports;
}

static inline bool host_is_enabled(const struct host *host)
{
	return field_get(host->info, VIRTUALIZATION_ENABLE);
}

static inline bool host_is_active(const struct host *host)
{
	return host->virtual->model->fabric->ports[host->port].state == PORT_ACTIVE;
}

static inline struct guest *guest_at(const struct host *host, unsigned index)
{
	return host && index < host->guests->len ? host->guests->pdata[index] : NULL;
}

#define for_each_host(virtual, host)                                                               \
	GHashTableIter host##_walk;                                                                \
	g_hash_table_iter_init(&host##_walk, (virtual)->hosts);                                    \
	for (struct host * (host); g_hash_table_iter_next(&host##_walk, NULL, (void **)&(host));)

#define for_each_guest(host, guest)                                                                \
	for (struct guest * (guest) = guest_from(host, 0); guest;                                  \
	     (guest) = guest_from(host, endpoint_index((guest)->id) + 1))

static inline uint64_t guest_guid(const struct guest *guest)
{
	return field_get(guest->info, VPORT_GUID);
}

static inline enum port_state guest_state(const struct guest *guest)
{
	return field_get(guest->info, VPORT_STATE);
}

/* hosts.c */
struct host *host_at(const struct virtual *virtual, port_id port);
void host_queue(struct host *host, enum line line, enum look look);
void host_join_batch(struct host *host);
bool host_needs_enabling(const struct host *host);
/* It is silent, or its M_Key is unknown. */
bool host_takes_no_sets(const struct host *host);
/* A failed() call's part: the host has another turn soon. */
void host_note_failure(struct host *host, const struct operation *operation, int status);
/* `data` is a Set's. */
void host_request(struct host *host, const struct operation_type *type, uint16_t attribute,
		  unsigned index, unsigned block, const uint8_t *data);
/* A Set of VirtualizationInfo that changes one field. */
void host_set(struct host *host, const struct operation_type *type, uint32_t field, unsigned value);

/* guests.c */
struct guest *guest_new(struct host *host, unsigned index);
/* It leaves the model too. */
void guest_free(struct guest *guest);
struct guest *guest_from(const struct host *host, unsigned index);
struct guest *guest_of(const struct operation *operation);
/* It may have started afresh. */
void guest_doubt(struct guest *guest);
/* Takes in a VPortInfo. False if that is another machine's, or the state has gone back. */
bool guest_note_info(struct guest *guest, const uint8_t *info);
void guest_note_keys(struct guest *guest, unsigned block, const uint8_t *data);
/* Whether it is up, or is to be brought up. */
bool guest_is_wanted(const struct guest *guest);
bool guest_is_read(const struct guest *guest);
/* The one whose LID it uses, which may be itself; NULL for the port's. */
const struct guest *guest_lid_holder(const struct guest *guest);
/* Of one that requires a LID: that which it holds, and that which it should. 0 for none. */
lid_t guest_held_lid(const struct guest *guest);
lid_t guest_wanted_lid(const struct guest *guest);

/* reading.c */
void host_read(struct host *host);

/* judging.c */
void guest_publish(struct guest *guest);
void guest_withdraw(struct guest *guest);

/* inheritance.c */
void inheritance_reset(struct virtual *virtual);
void inheritance_follow_policy(struct virtual *virtual);
/* Brings `kept` up to date. */
void guest_inherit(struct guest *guest);

/* troubles.c */
void trouble_note(struct virtual *virtual, port_id endpoint, enum trouble trouble, bool present);
void troubles_forget(struct virtual *virtual, port_id endpoint);
void troubles_report(struct virtual *virtual);
