/*
 * sa_rig: the SA alone, on a snapshot made by hand and a back end that the test plays.
 *
 * A test sends as any port, sees every MAD that the SA sends, and moves the clock itself. The SA
 * runs on host 0. Misuse aborts.
 */
#pragma once

#include <inttypes.h>

#include "sm/core/device.h"
#include "sm/core/membership.h"
#include "sm/core/snapshot.h"
#include "sm/core/task.h"
#include "sm/policy/policy.h"
#include "sm/sa/query/client.h"
#include "tests/support/puppet.h"

#define RIG_BROADCAST "ff12:401b:ffff::ffff:ffff"
/* What a host must say to create a group, besides the MGID and its own GID. */
#define RIG_CREATE "qkey=0xb1b pkey=0xffff sl=0 flow_label=0 traffic_class=0"

enum {
	GET = UMAD_METHOD_GET,
	SET = UMAD_METHOD_SET,
	GET_TABLE = UMAD_SA_METHOD_GET_TABLE,
	GET_MULTI = UMAD_SA_METHOD_GET_MULTI,
	DELETE = UMAD_SA_METHOD_DELETE,
	RIG_PACKET_MAX = MAD_BASEHDR_SIZE + SA_HEADER_SIZE + sizeof(struct sa_question),
};

/* A MAD that the SA sent. */
struct rig_mad {
	struct hw_address to;
	struct umad_hdr header;
	uint16_t status;
	uint32_t length;
	struct sa_table table; /* its layout is NULL if the attribute is unknown */
	uint8_t bytes[];
};

struct rig_port {
	struct hw_ops ops; /* the puppet's, with a post() that the rig reads */
	struct puppet *puppet;
	struct sa_rig *rig;
	MaiPortInfo_t info;
	lid_t lid;
};

struct sa_rig {
	struct rig_port server, client;
	struct subnet subnet;
	struct task *task;
	/* A test may change these three, and then publishes. */
	struct fabric *fabric;
	struct routes *routes;
	struct policy *policy;
	uint64_t tid;
	/* How the next requests are sent. */
	uint64_t key;
	uint32_t qp, modifier;
	bool foreign; /* in InfiniBand's format, even on Omni-Path */
	GQueue sent;
	struct rig_mad *taken;
	/* The next replies by RMPP stay in the kernel, until their TIDs are taken out of `held`. */
	bool withholds_acks;
	GHashTable *held;
	bool only_count; /* keep nothing that the SA sends */
	uint64_t sent_count, good_count;
};

/* A master that is serving. `policy` is its text, or NULL. */
struct sa_rig *sa_rig_new(const char *topology, enum dialect dialect, const char *policy);
void sa_rig_free(struct sa_rig *rig);
void sa_rig_set_policy(struct sa_rig *rig, const char *text);
/* A snapshot of the present term, and then sa_rig_run(). */
void sa_rig_publish(struct sa_rig *rig);
/* The last snapshot again, with one more attribute of a device. The next publishing drops it. */
void sa_rig_file(struct sa_rig *rig, node_id node, struct device_entry entry);
/* A new SA with the old one's ledger, as after a restart or a failover. */
void sa_rig_restart(struct sa_rig *rig);
/* Steps until the SA is idle. */
void sa_rig_run(struct sa_rig *rig);
void sa_rig_wait(struct sa_rig *rig, uint64_t duration);

struct port *sa_rig_host(const struct sa_rig *rig, unsigned host);
/* Its GID as text, valid for ever. */
const char *sa_rig_gid(const struct sa_rig *rig, unsigned host);

/* `fields` is a list of FIELD=VALUE as `maism query` takes them, with spaces between. */
struct sa_question sa_rig_question(const struct sa_rig *rig, enum sa_record type,
				   const char *fields, ...) __attribute__((format(printf, 3, 4)));
/* Fills RIG_PACKET_MAX bytes, and returns the length. */
uint32_t sa_rig_encode(struct sa_rig *rig, uint8_t method, const struct sa_question *question,
		       uint8_t *packet);
/* These two only queue it. */
void sa_rig_deliver(struct sa_rig *rig, lid_t from, const void *packet, uint32_t length);
void sa_rig_send(struct sa_rig *rig, unsigned host, uint8_t method,
		 const struct sa_question *question);
/* The oldest MAD that the SA has sent, or NULL. It is valid until the next call. */
const struct rig_mad *sa_rig_take(struct sa_rig *rig);
/* Sends, runs, and takes the answer, leaving any Report. NULL if there is none. */
const struct rig_mad *sa_rig_exchange(struct sa_rig *rig, unsigned host, uint8_t method,
				      const struct sa_question *question);
#define sa_rig_ask(rig, host, method, type, ...)                                                   \
	({                                                                                         \
		struct sa_question _question = sa_rig_question(rig, type, " " __VA_ARGS__);        \
		sa_rig_exchange(rig, host, method, &_question);                                    \
	})

/* A join or a leave for the host's own GID, with `more` fields. */
const struct rig_mad *sa_rig_change(struct sa_rig *rig, unsigned host, uint8_t method,
				    const char *mgid, unsigned state, const char *more);
/* Joins a group as one that may create it. Returns the MLID, or 0 if it was refused. */
lid_t sa_rig_create(struct sa_rig *rig, unsigned host, const char *mgid);

static inline uint64_t rig_field(const struct rig_mad *mad, unsigned index, const char *name)
{
	g_assert(index < mad->table.count && sa_field(mad->table.layout, name));
	return sa_get(mad->table.layout, sa_table_record(&mad->table, index), name);
}

/* A figure of the SA's status. */
uint64_t sa_rig_figure(struct sa_rig *rig, const char *name);
/* The texts of the open problems of a kind, one a line, or "". Valid for ever. */
const char *sa_rig_problems(struct sa_rig *rig, const char *kind);
/* The members of an MLID as last published, or NULL. Valid until the next step. */
const struct mlid_members *sa_rig_members(struct sa_rig *rig, lid_t mlid);

/* Starts the SA's own thread, and connects a client on that host. Then only the client is of use.
 */
struct sa_client sa_rig_connect(struct sa_rig *rig, unsigned host);
