/*
 * ledger: the records that outlive a master. It is a map in memory, for any thread; the store
 * writes it to disk and HA copies it to a standby, both behind the caller's back.
 *
 * A record's owner puts it when it changes, and reads them all at the start of each term. Keys and
 * values are a stored format: big-endian, and only ever extended at the end. They may have come
 * over the wire, so a reader checks them.
 *
 * What operators have ordered is merged record by record between any two managers, so it may change
 * under a master too: see ledger_received_at(). The rest follows the master.
 */
#pragma once

#include <glib.h>

#include "sm/core/lineage.h"

enum {
	LEDGER_KEY_MAX = 64,
	LEDGER_VALUE_MAX = 512,
	LEDGER_TEXT_MAX = 4096, /* for a finding, an event or a problem */
	LEDGER_POLICY_MAX = 64 << 20,
};

/* These numbers are stored. */
enum ledger_kind {
	LEDGER_LID = 1, /* port GUID -> LID (4 bytes), lane (1), is virtual (1) */
	LEDGER_M_KEY =
		2, /* a key that ports may hold -> if in force, its level (1) and lease (2) */
	LEDGER_DRAIN = 3, /* node GUID, port number (0: the switch) -> its neighbours */
	LEDGER_DISABLED_PORT =
		4, /* node GUID, port number -> the far end, whether that was named (1) */
	LEDGER_TREE = 5, /* switch GUID -> its uplink in the multicast tree (1) */
	LEDGER_GROUP = 6,
	LEDGER_MEMBER = 7,
	LEDGER_SERVICE = 8,
	LEDGER_SUBSCRIPTION = 9,
	LEDGER_ALIAS_GUID = 10,
	LEDGER_ACK = 11,
	LEDGER_SUBNET = 12, /* a zero byte -> the subnet prefix (8) and LMC (1) */
	LEDGER_NAME = 13, /* node GUID -> the description by which the policy knows it */
	LEDGER_GONE = 14, /* node GUID, port number (0: the switch) -> the far end, two names */
	LEDGER_CUSTODY = 15, /* a zero byte -> nothing: the last master was ours, with partitions */
	/* a zero byte -> the shared policy. Of two that were put apart, the greater value stays */
	LEDGER_POLICY = 16,
	LEDGER_RIVAL_POLICY = 17, /* SHA-256 of the value -> the other one, until it is deleted */
	LEDGER_HOLD = 18, /* a link that is damped */
	LEDGER_FINDING = 19,
	LEDGER_EVENT = 20,
	LEDGER_SWITCH_TABLE = 21, /* switch GUID -> a digest of its tables */
	LEDGER_STANDING = 22, /* a zero byte -> the terms and orders that this copy has seen (4) */
	LEDGER_POLICY_FILE = 23, /* which file this host last read */
	LEDGER_PROBLEM = 24, /* one that is open on the master */
	LEDGER_SICK = 27, /* a cable that has drained itself, or is on trial since */
	LEDGER_SERIAL = 28, /* node GUID, port number -> the serial number of a plug with a past */
	LEDGER_CABLES = 31, /* switch GUID, port number / 32 -> each trunk's port and far end */
	LEDGER_DECLARED_KEY = 32, /* P_Key -> nothing: a policy of ours has had that partition */
	LEDGER_TENANT = 40, /* P_Key -> its name and settings */
	LEDGER_TENANT_MEMBER = 41, /* P_Key, port GUID or host name -> its membership */
	LEDGER_HORIZON = 42, /* a zero byte -> the last removal of a member that is forgotten (4) */
};

/* Each lane is copied by itself, so that none waits behind another. */
enum ledger_lane {
	LANE_ORDERS,
	LANE_POLICY,
	LANE_BULK,
	LANE_COUNT,
	LANE_PRIVATE = LANE_COUNT, /* never sent */
};

struct ledger;

struct ledger_record {
	enum ledger_kind kind;
	const uint8_t *key, *value;
	size_t key_size, value_size;
	uint64_t sequence;
	bool deleted; /* only from ledger_follow() */
	/* The rest is for the kinds that are merged. */
	bool contested; /* it was given and withdrawn apart, and nobody has put it since */
	struct lineage lineage;
	uint64_t origin; /* the manager's run from which it came as it is, or 0 */
};

struct ledger *ledger_new(void);
void ledger_free(struct ledger *ledger);
/* Before it is shared: `changed` is called after each change, and each ledger_set_stored(). */
void ledger_listen(struct ledger *ledger, void (*changed)(void *context, bool stored),
		   void *context);

/* Putting what is already there costs no write. */
void ledger_put(struct ledger *ledger, enum ledger_kind kind, const void *key, size_t key_size,
		const void *value, size_t value_size);
/* An order that is given again counts anew, against its withdrawal on another manager. */
void ledger_restate(struct ledger *ledger, enum ledger_kind kind, const void *key, size_t key_size,
		    const void *value, size_t value_size);
/* Only if there never was such a record. It yields, with no conflict, to any that was put. */
void ledger_presume(struct ledger *ledger, enum ledger_kind kind, const void *key, size_t key_size,
		    const void *value, size_t value_size);
/* A copy of the value, or NULL. */
GBytes *ledger_get(struct ledger *ledger, enum ledger_kind kind, const void *key, size_t key_size);
void ledger_delete(struct ledger *ledger, enum ledger_kind kind, const void *key, size_t key_size);
/* A deletion that counts even if there is no such record here, since another manager may have one.
 */
void ledger_withdraw(struct ledger *ledger, enum ledger_kind kind, const void *key,
		     size_t key_size);
/* No other thread sees a part of the changes in between, so no disk or copy gets one. */
void ledger_begin(struct ledger *ledger);
void ledger_end(struct ledger *ledger);
bool ledger_has(struct ledger *ledger, enum ledger_kind kind);
/* `visit` must not call the ledger. */
void ledger_each(struct ledger *ledger, enum ledger_kind kind,
		 void (*visit)(void *context, const struct ledger_record *record), void *context);

/* The number of the latest change, and whether the disk has it. With no store, it always has. */
uint64_t ledger_sequence(struct ledger *ledger);
bool ledger_is_stored(struct ledger *ledger, uint64_t sequence);
void ledger_set_stored(struct ledger *ledger, uint64_t sequence);

/* The latest change to that kind that another manager caused, or 0. Tasks are woken for it. */
uint64_t ledger_received_at(struct ledger *ledger, enum ledger_kind kind);

/* The rest is for those who keep a copy. */

size_t ledger_count(struct ledger *ledger);
/* Whether a record from a file or from the wire may be put. Unknown kinds are kept. */
bool ledger_accepts(int64_t kind, size_t key_size, size_t value_size);

enum ledger_lane ledger_lane(enum ledger_kind kind);

static inline bool lane_is_merged(enum ledger_lane lane)
{
	return lane <= LANE_POLICY;
}

static inline bool ledger_is_of_tenants(enum ledger_kind kind)
{
	return kind >= LEDGER_TENANT && kind <= LEDGER_HORIZON;
}

static inline bool ledger_is_replicated(enum ledger_kind kind)
{
	return ledger_lane(kind) != LANE_PRIVATE;
}

/* The number of the lane's latest change. */
uint64_t ledger_head(struct ledger *ledger, enum ledger_lane lane);
/* How many changes the record with a zero byte as its key has been through. */
uint32_t ledger_generation(struct ledger *ledger, enum ledger_kind kind);
/* `wake` is called, with the ledger locked, for each change outside LANE_BULK. NULL ends that. */
void ledger_watch(struct ledger *ledger, void (*wake)(void *context), void *context);
/* Puts a record as it was stored. */
void ledger_restore(struct ledger *ledger, const struct ledger_record *record);
/* Takes another manager's record: merged if its lane is, and otherwise as it is. */
void ledger_receive(struct ledger *ledger, const struct ledger_record *record);

/* A copy has every change up to `sequence`, and was empty at change `began`. */
struct ledger_cursor {
	uint64_t sequence, began;
};

/* The cursor of an empty copy. */
struct ledger_cursor ledger_rewind(struct ledger *ledger);
/*
 * Offers each record that changed after the cursor, oldest first, and moves the cursor past it,
 * until `take` refuses one. Deletions are remembered only for a while: false means that the copy
 * has missed some, and must start again. `take` must not call the ledger.
 */
bool ledger_follow(struct ledger *ledger, struct ledger_cursor *cursor,
		   bool (*take)(void *context, const struct ledger_record *record), void *context);
/*
 * Visits the lane's changes after `since`, and returns its head. If some are forgotten, it sets
 * `since` to 0 and visits all the lane's records instead.
 */
uint64_t ledger_extract(struct ledger *ledger, enum ledger_lane lane, uint64_t *since,
			void (*visit)(void *context, const struct ledger_record *record),
			void *context);
/*
 * Makes its records in `lanes`, a bit for each, those of `source`, which nobody else is
 * using, in one step. Tenants stay, since a master that is copied so knows none.
 */
void ledger_mirror(struct ledger *ledger, const struct ledger *source, unsigned lanes);
