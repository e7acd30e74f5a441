#pragma once

#include <glib.h>

#include "ib/cable_info.h"
#include "sm/core/modules.h"
#include "sm/core/snapshot.h"
#include "sm/core/task.h"
#include "sm/pipeline/pipeline.h"

enum { VISITS_MAX = 32 };

enum outcome {
	OUTCOME_UNREAD,
	OUTCOME_READ,
	OUTCOME_UNTOLD,
	OUTCOME_EMPTY,
	OUTCOME_FAILED,
	OUTCOME_SILENT
};

/* Port 0 stands for the device itself. */
struct port_stock {
	uint64_t read_at; /* on the back end's clock */
	uint32_t link_downs; /* as last polled, and one more; 0 if it never was */
	uint8_t outcome; /* enum outcome */
	bool wanted;
};

struct node_stock {
	char firmware[3 * sizeof("4294967295")], psid[FIRMWARE_PSID_SIZE + 1];
	bool reads_modules;
	bool queued, visited;
	port_id via; /* the port by which its directed route leaves the node before it */
};

/* Reads the wanted ports of one node, in order. */
struct visit {
	bool active, in_flight, is_urgent;
	node_id node;
	port_id port;
	uint8_t step, busy_replies;
	uint64_t due, busy_until;
	struct module_reading reading;
};

struct stock {
	struct task *task;
	struct subnet *subnet;
	struct pipeline *pipeline;
	uint64_t now;

	const struct snapshot *snapshot; /* NULL until something is to be read */
	const struct fabric *fabric; /* the snapshot's */
	struct node_stock *nodes;
	struct port_stock *ports;
	bool has_routes;
	struct modules *modules;

	GQueue urgent; /* of node_id */
	node_id next_in_round;
	uint64_t round_due;
	struct visit visits[VISITS_MAX];

	uint64_t term, poll, smps_seen, quiet_from, publish_at;
	const struct modules *published;
	GArray *waiters;
};

/* stock.c: what is known and what is wanted, as the fabric changes. */

/* Takes over the reference. */
void stock_follow(struct stock *stock, const struct snapshot *snapshot);
void stock_follow_counters(struct stock *stock);
void stock_forget(struct stock *stock);
/* If it is unread, or older than `age`. Returns whether it is wanted now. */
bool stock_want(struct stock *stock, port_id port, uint64_t age);
void stock_hurry(struct stock *stock, node_id node, bool goes_first);

/* visits.c */

extern const struct pipeline_owner stock_calls;
void stock_visit(struct stock *stock, struct visit *visit, node_id node, bool is_urgent);
/* Sends what is due. Returns when the next is. */
uint64_t stock_step_visits(struct stock *stock);
/* What they have not read stays wanted. */
void stock_cancel_visits(struct stock *stock);

/* command.c */

void inventory_command(struct subnet *subnet, void *state, struct control_call *call);
GArray *inventory_waiters_new(void);
uint64_t inventory_step(struct stock *stock);
void inventory_fail_all(struct stock *stock, const char *why);

/* listing.c. `ports` are in order, with port 0 for a device. Free the text with g_free(). */

char *inventory_json(const struct stock *stock, const GArray *ports, unsigned unread);
char *inventory_csv(const struct stock *stock, const GArray *ports);
