/*
 * packet: the messages by which a standby pulls the master's ledger.
 *
 * Each is one MAD, and uses only its first 224 bytes. They are SA Gets of a private attribute,
 * since every manager has registered that class and no switch treats it specially.
 */
#pragma once

#include <infiniband/umad_sa.h>
#include <mai.h>

#include "sm/core/ledger.h"

enum {
	PACKET_VERSION = 1,
	PACKET_ATTRIBUTE = 0xff4d,
	PACKET_BODY_MAX = 127,
	PACKET_STATUS_DENIED = UMAD_SA_STATUS_REQ_DENIED << 8,
	ENTRY_HEADER = 4,
	ENTRY_MAX = ENTRY_HEADER + LEDGER_KEY_MAX + LEDGER_VALUE_MAX,
};

enum packet_flag {
	/* In a request: the copy is complete up to its cursor. In an answer: nothing more is due.
	 */
	PACKET_WHOLE = 1,
	PACKET_RESTART = 2, /* discard the copy: this answer starts from nothing */
	PACKET_PARTIAL = 4, /* the body is a part of the one entry numbered `cursor.sequence` */
};

struct packet {
	uint8_t flags;
	uint16_t offset; /* into a partial entry */
	uint64_t serial; /* rises with each request, and is repeated in its answer */
	uint64_t epoch;
	struct ledger_cursor cursor;
	uint64_t policy_digest;
	uint8_t body_size;
	/* A request's holds REQUEST_GUID and REQUEST_PARTIAL, and an answer's holds entries. */
	uint8_t body[PACKET_BODY_MAX];
};

#define REQUEST_GUID FIELD(0, 0, 64)
#define REQUEST_PARTIAL FIELD(8, 0, 64)
enum { REQUEST_BODY_SIZE = 16 };

enum packet_verdict { PACKET_GOOD, PACKET_MALFORMED, PACKET_FORGED };

/* Fills in the data of a MAD whose method is set. `secret` may be NULL. */
void packet_write(const struct packet *packet, const char *secret, Mai_t *mad);
/* A forged packet is read too, so that its sender can be named. */
enum packet_verdict packet_read(const Mai_t *mad, const char *secret, struct packet *packet);

/* Into ENTRY_MAX bytes. Returns the size. */
size_t entry_write(const struct ledger_record *record, uint8_t *entry);
/* Returns the size of the first entry, 0 if it is incomplete, or -1 if it is invalid. */
int entry_read(const uint8_t *bytes, size_t size, struct ledger_record *record);
