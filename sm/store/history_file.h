/* history_file: history.db, and in it the journal's latest events. */
#pragma once

#include <stdint.h>

#include "sm/store/database.h"

struct history_file {
	struct database database;
	uint64_t saved; /* the ID of the last event that it has */
};

void history_file_init(struct history_file *file, const char *directory, struct journal *journal);
/* Puts the events of earlier runs back in the journal, which must have none yet. */
int history_file_load(struct history_file *file, struct error *err);
bool history_file_save(struct history_file *file);
/* Runs another's job, and gives the disk the pages that it frees. */
bool history_file_run(struct history_file *file, int (*job)(sqlite3 *history, void *argument),
		      void *argument);
