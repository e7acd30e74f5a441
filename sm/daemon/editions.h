/*
 * editions: the shared policy as the ledger holds it, and any rivals that were committed apart.
 *
 * Each is one record, so it is there whole or not at all, on disk and in a copy. It holds the
 * compressed bytes of sm/policy/shared.h and their hash. It also remembers the policies that were
 * in force before it, which is how an older file is told from a new one. Every record is untrusted.
 */
#pragma once

#include <glib.h>

#include "ib/base/error.h"
#include "sm/core/ledger.h"

enum { EDITIONS_REMEMBERED = 256, EDITIONS_MAX = 8 };

/* The start of the SHA-256 of a shared policy. */
struct digest {
	uint8_t bytes[16];
};

/* These numbers are stored. */
enum edition_flag {
	EDITION_UNASKED = 1, /* a new master found it in its file; no order made it */
	EDITION_OPENED = 2, /* it has no partitions, and an earlier one had */
	EDITION_PARTITIONED = 0x80,
};

struct edition {
	uint64_t generation; /* 0 if the record cannot be read */
	unsigned flags;
	struct digest digest;
	GBytes *record;
};

struct editions {
	struct ledger *ledger;
	struct edition at[EDITIONS_MAX]; /* the ledger's choice first; no two hold one policy */
	unsigned count;
	uint64_t received; /* editions_received() when they were read */
	uint64_t mark; /* changes whenever they do; 0 if there are none */
};

struct digest digest_of(GBytes *bytes);
bool digest_equal(struct digest a, struct digest b);

/* As the ledger is now. */
struct editions editions_read(struct ledger *ledger);
void editions_clear(struct editions *editions);
/* It rises whenever another manager changes them. */
uint64_t editions_received(struct ledger *ledger);

static inline bool editions_are_current(const struct editions *editions)
{
	return editions->received == editions_received(editions->ledger);
}

/* Whether one of them is that policy, and whether one is or has replaced it. */
bool editions_hold(const struct editions *editions, struct digest digest);
bool editions_have_held(const struct editions *editions, struct digest digest);
/* The shared policy, or NULL if the record is damaged. */
GBytes *edition_unpack(const struct edition *edition, struct error *err);

/* Puts the next generation in place of them all, in the ledger and in `editions`. */
void editions_replace(struct editions *editions, GBytes *shared, unsigned flags);
/* Deletes the rivals from the ledger, unless one of them is a real conflict. */
void editions_tidy(const struct editions *editions);
