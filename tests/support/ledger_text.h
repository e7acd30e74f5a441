/* ledger_text: a ledger's records as sorted lines, to compare two. */
#pragma once

#include <glib.h>

#include "sm/core/ledger.h"

/* Only those that are replicated. Free with g_free(). */
char *ledger_text(struct ledger *ledger);
/* Puts or deletes one of `keys` records of that kind, with keys and values of every size. */
void ledger_change_at_random(struct ledger *ledger, enum ledger_kind kind, unsigned keys,
			     GRand *random);

#define ck_assert_ledgers_eq(a, b)                                                                 \
	do {                                                                                       \
		g_autofree char *_first = ledger_text(a), *_second = ledger_text(b);               \
		ck_assert_msg(strcmp(_first, _second) == 0, "the ledgers differ: %zu and %zu",     \
			      ledger_count(a), ledger_count(b));                                   \
	} while (0)
