/* What this folder's files share. */
#pragma once

#include "ib/identity.h"
#include "sm/sweep/discover/discover.h"

struct node_reading {
	uint32_t examined_in; /* a round's number */
	uint32_t quiet_in; /* the last round in which it said that none of its links had changed */
	bool examining;
	bool missed; /* it did not answer in this round */
	bool heard, was_doubted;
	uint8_t escalation, joins, lost_trunks;
};

struct port_reading {
	port_id sees; /* what the last probe through it found */
	port_id claimant; /* a port whose probe has found this one; 0 if none has */
	uint32_t probed_in, found_in; /* rounds' numbers */
	bool probing;
	uint8_t doubts; /* how often in this round its claim has gone unconfirmed */
	uint8_t suspicions; /* how often in this round its probe has belied its neighbour */
	uint32_t neighbour; /* a digest of who that was the last time */
	bool is_new; /* its cable was found in this round */
	bool put_off; /* a repair could not wait for what is behind it */
};

struct discovery {
	struct model *model;
	struct fabric *fabric;
	struct exchange *exchange;
	struct holds *holds;
	struct node_reading *nodes;
	struct port_reading *ports;
	enum reach reach;
	unsigned dead_switches; /* those that have lost several cables in this round */
	GHashTable *absences;
	GHashTable *quarantine; /* by port */
	bool has_new_policy; /* by which no cable has been judged yet */
	bool has_changed; /* in its cables or names, since verdicts were last looked over */
	uint32_t vendor_asked_in; /* a round's number */
	bool has_compared_trunks; /* with the last term's */
};

/* Reads this port in the running round, and finds what is behind it. */
void discovery_probe(struct discovery *discovery, port_id port);
/* A probe from `claimant` has reached this switch port, which is to confirm that. */
void discovery_expect(struct discovery *discovery, port_id port, port_id claimant);
/* A probe has reached this port, and so its node needs reading. */
void discovery_read_found(struct discovery *discovery, port_id port, bool is_new);

/* Asks a switch whether anything has changed; reads all its ports; does that once in a round. */
void discovery_poll(struct discovery *discovery, node_id node);
void discovery_examine(struct discovery *discovery, node_id node);
void discovery_examine_once(struct discovery *discovery, node_id node);

void silence_note_answer(struct discovery *discovery, node_id node);
/* For an operation's delayed() call. The second acts only during a repair. */
void silence_examine_route(struct model *model, const struct operation *operation);
void silence_note_delay(struct model *model, const struct operation *operation);
/* A neighbour's port towards this switch is down. */
void silence_note_lost_trunk(struct discovery *discovery, node_id node);
/* When no request is left: takes the next step with each node that has missed one, if any is left.
 */
bool silence_escalate(struct discovery *discovery);
void silence_end_round(struct discovery *discovery);

/* Our own device's NodeInfo. */
void cabling_found_self(struct discovery *discovery, const uint8_t *node_info);
/* The NodeInfo that came back through `port`. */
void cabling_found(struct discovery *discovery, port_id port, const uint8_t *node_info,
		   uint64_t m_key);
/* The port's cable, if it has one, no longer leads where it did. */
void cabling_cut(struct discovery *discovery, port_id port, const char *why);

/* The same for a cable that was found in this round, and so has never been used. */
void cabling_leave_out(struct discovery *discovery, port_id port);
/* Even if it has been probed in this round. */
void cabling_probe_again(struct discovery *discovery, port_id port);

/* These are for when no request is left. The first returns true if it has made new ones. */
bool cabling_settle_claims(struct discovery *discovery);
/* Removes the nodes that are out of reach. */
void cabling_prune(struct discovery *discovery);
/* Takes out what was found but could not be read, and reports the links that lead nowhere. */
void cabling_drop_unread(struct discovery *discovery);

/* Once a round, after all else, since a device may pass over these. True if it has asked any. */
bool vendor_ask(struct discovery *discovery);
bool cable_is_plane(const struct model *model, port_id port);

GHashTable *quarantine_new(void);
bool quarantine_holds(const struct discovery *discovery, port_id port);
/* Whether what a probe has found is to be left out unread. */
bool quarantine_stops(struct discovery *discovery, port_id port, const struct identity *id,
		      const uint8_t *node_info);
/* When all is read: takes out the cables that may not be activated. True if it has made requests.
 */
bool quarantine_judge(struct discovery *discovery);
void quarantine_end_round(struct discovery *discovery);

GHashTable *absences_new(void);
/* Just before a cable between switches is taken out, or with port 0 a switch. */
void absence_note(struct discovery *discovery, port_id port);

void absence_add(struct discovery *discovery, struct port_key near, struct port_key far);

/* The ledger has the cables between switches, so that a new master knows which have gone. */
void trunks_record(const struct model *model);
void trunks_find_missing(struct discovery *discovery);
