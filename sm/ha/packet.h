/*
 * packet: the messages by which managers copy each other's ledgers, and their signatures.
 *
 * Each is one MAD, and uses only its first 224 bytes. They are SA Gets of a private attribute,
 * since every manager has registered that class and no switch treats it specially.
 */
#pragma once

#include <infiniband/umad_sa.h>
#include <mai.h>

#include "ib/types.h"
#include "sm/core/ledger.h"

struct policy;

enum {
	PACKET_FIRST_VERSION = 1,
	PACKET_VERSION = 2,
	PACKET_ATTRIBUTE = 0xff4d,
	PACKET_BODY_MAX = 127,
	PACKET_STATUS_DENIED = UMAD_SA_STATUS_REQ_DENIED << 8,
	SUBJECT_GREETING = 0xff,
};

struct packet {
	uint8_t version, flags;
	uint16_t subject; /* a lane, or SUBJECT_GREETING */
	uint64_t serial; /* of a request, which its answer repeats */
	uint64_t run; /* names the sender's ledger, until it stops */
	union {
		struct {
			uint64_t number, standing; /* of a greeting */
		};
		struct {
			uint64_t piece; /* of a batch */
			union {
				uint64_t since; /* in a request */
				uint64_t batch_size; /* in its answer */
			};
		};
		struct ledger_cursor cursor; /* of the first protocol */
	};
	uint64_t sender; /* its port GUID */
	uint8_t body_size;
	uint8_t body[PACKET_BODY_MAX];
};

/* What a packet is signed with. With neither, anybody can sign. */
struct packet_key {
	const char *secret;
	uint64_t m_key;
};

/* The replication secret or, failing that, the M_Key and then each previous one. */
unsigned packet_key_count(const struct policy *policy);
struct packet_key packet_key(const struct policy *policy, unsigned index);

/* Fills in the data of a MAD whose method is set. */
void packet_write(const struct packet *packet, struct packet_key key, Mai_t *mad);
/* False if it is none. Nothing in it can be trusted before packet_is_signed(). */
bool packet_read(const Mai_t *mad, struct packet *packet);
bool packet_is_signed(const Mai_t *mad, struct packet_key key);
void packet_request(IBhandle_t channel, lid_t lid, const struct packet *packet,
		    struct packet_key key);
