/* state_file: state.db, one row for each record of the ledger. */
#pragma once

#include "sm/core/ledger.h"
#include "sm/store/database.h"

struct state_file {
	struct database database;
	struct ledger *ledger;
	struct ledger_cursor cursor;
	bool rewrite; /* what the file holds is unknown */
};

void state_file_init(struct state_file *file, const char *directory, struct ledger *ledger,
		     struct journal *journal);
int state_file_load(struct state_file *file, struct error *err);
/* True if the file now has every change that the ledger had at the call. */
bool state_file_save(struct state_file *file);
