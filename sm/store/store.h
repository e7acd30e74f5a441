/*
 * store: writes SQLite, with a thread for each file, so that history never holds up an order.
 *
 * state.db follows the ledger. history.db follows the journal, and runs the jobs that others queue.
 * Nobody waits for either: a full or failing disk is an open problem, and the ledger's changes are
 * written once it recovers.
 *
 * A file is created whole, so one that is empty or partial is damaged. It is then kept aside and
 * begun again, at start or later (damage.h). database.c holds all that the two files share; they
 * differ in that the daemon can do without history.db, and never guesses at state.db.
 */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

#include "ib/base/error.h"

enum { STORE_JOBS_MAX = 16 };

struct journal;
struct ledger;
struct store;

/*
 * Creates and locks the directory, and fills the ledger and the journal from it. A damaged file is
 * set aside. Returns NULL if another daemon has the directory, or state.db is locked, unreadable or
 * from a newer version.
 */
struct store *store_open(const char *directory, struct ledger *ledger, struct journal *journal,
			 struct error *err);
/* If it has threads, they write what is left first. */
void store_close(struct store *store);

/* Without threads, the caller steps it. Returns the time of its next retry, or NEVER. */
uint64_t store_step(struct store *store, uint64_t now);
int store_start(struct store *store, struct error *err);
/* There is news in the ledger or the journal. From any thread. */
void store_wake(struct store *store);

/*
 * A quarter of this cap is the limit of each write-ahead log. While a reader holds history.db's
 * above that, history waits: queue no job that writes. Both are for any thread.
 */
void store_set_history_size(struct store *store, uint64_t size);
bool store_history_waits(const struct store *store);

/*
 * Runs `job` on history.db's thread, in one transaction, which is rolled back unless it returns
 * SQLITE_OK. A job creates its own tables and keeps them within their size;
 * the pages that it frees go back to the disk. `release` (or NULL) is always called afterwards,
 * even if the job never ran. Returns false if STORE_JOBS_MAX are waiting already.
 */
bool store_queue(struct store *store, int (*job)(sqlite3 *history, void *argument),
		 void (*release)(void *argument), void *argument);
/*
 * The same for a job that only reads, once those that were queued before it are done. It has a
 * thread and a connection of its own, so it may take long: after 30 s its statements fail with
 * SQLITE_INTERRUPT. Its result is ignored.
 */
bool store_ask(struct store *store, int (*job)(sqlite3 *history, void *argument),
	       void (*release)(void *argument), void *argument);
/* Releases those that have not begun, and interrupts and awaits the one that has. */
void store_end_questions(struct store *store);
