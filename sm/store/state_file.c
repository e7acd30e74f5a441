#include "sm/store/state_file.h"

#include <glib.h>

#include "ib/wire.h"

enum { FLAG_DELETED = 1, FLAG_CONTESTED = 2 };

static uint8_t flags_of(const struct ledger_record *record)
{
	return record->deleted * FLAG_DELETED | record->contested * FLAG_CONTESTED;
}

/* SQLite notices damage to its own structures, but not to the bytes in a row. */
static uint32_t checksum(const struct ledger_record *record)
{
	g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
	uint8_t digest[32];

	g_checksum_update(sum, (uint8_t[]){ record->kind, record->key_size }, 2);
	g_checksum_update(sum, record->key, record->key_size);
	g_checksum_update(sum, record->value, record->value_size);
	if (record->lineage.size || flags_of(record)) {
		g_checksum_update(sum, record->lineage.marks, record->lineage.size);
		g_checksum_update(sum, (uint8_t[]){ record->lineage.size, flags_of(record) }, 2);
	}
	g_checksum_get_digest(sum, digest, &(gsize){ sizeof(digest) });
	return field_get(digest, FIELD(0, 0, 32));
}

enum { COLUMN_LINEAGE = 4, COLUMN_FLAGS };

/* False if it is unsound. A row of version 1 ends before the lineage. */
static bool read_row(sqlite3_stmt *row, struct ledger_record *record)
{
	int64_t kind = sqlite3_column_int64(row, 0), flags = 0;

	*record = (struct ledger_record){ .kind = kind,
					  .key = sqlite3_column_blob(row, 1),
					  .value = sqlite3_column_blob(row, 2) };
	record->key_size = sqlite3_column_bytes(row, 1);
	record->value_size = sqlite3_column_bytes(row, 2);
	if (sqlite3_column_count(row) > COLUMN_FLAGS) {
		const void *lineage = sqlite3_column_blob(row, COLUMN_LINEAGE);

		if (!lineage_read(&record->lineage, lineage,
				  sqlite3_column_bytes(row, COLUMN_LINEAGE)))
			return false;
		flags = sqlite3_column_int64(row, COLUMN_FLAGS);
	}
	record->deleted = flags & FLAG_DELETED;
	record->contested = flags & FLAG_CONTESTED;
	return ledger_accepts(kind, record->key_size, record->value_size) &&
	       checksum(record) == sqlite3_column_int64(row, 3);
}

/* With no ledger, it only checks. */
static int read_rows(sqlite3 *db, struct ledger *ledger)
{
	struct ledger_record record;
	sqlite3_stmt *rows;
	int status = sqlite3_prepare_v2(db, "SELECT * FROM records", -1, &rows, NULL);

	while (!status && sqlite3_step(rows) == SQLITE_ROW) {
		if (!read_row(rows, &record))
			status = SQLITE_CORRUPT;
		else if (ledger)
			ledger_restore(ledger, &record);
	}
	return sqlite3_finalize(rows) ?: status;
}

static int expect_ok(G_GNUC_UNUSED void *context, G_GNUC_UNUSED int count, char **values,
		     G_GNUC_UNUSED char **names)
{
	return g_strcmp0(values[0], "ok");
}

static int load(sqlite3 *db, void *ledger)
{
	int status = sqlite3_exec(db, "BEGIN; PRAGMA integrity_check(1)", expect_ok, NULL, NULL) ?:
			     read_rows(db, NULL);

	if (!status && ledger)
		status = read_rows(db, ledger);
	if (status)
		return status == SQLITE_ABORT ? SQLITE_CORRUPT : status;
	return sqlite3_exec(db, "COMMIT", NULL, NULL, NULL);
}

/* A rollback journal, so that it is one file, and can be read on a full disk. */
static const struct database_format format = {
	.name = "state.db",
	.application_id = 0x6d61736d,
	.version = 2,
	.mode = 0600,
	.settings = "PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON",
	.schema = "CREATE TABLE records (kind INTEGER NOT NULL, key BLOB NOT NULL,"
		  " value BLOB NOT NULL, checksum INTEGER NOT NULL,"
		  " PRIMARY KEY (kind, key)) WITHOUT ROWID",
	.migrations =
		(const char *const[]){
			"ALTER TABLE records ADD COLUMN lineage BLOB NOT NULL DEFAULT x'';"
			"ALTER TABLE records ADD COLUMN flags INTEGER NOT NULL DEFAULT 0" },
	.loss = "LIDs, routes and groups are rebuilt from the fabric. Tenants, and orders such "
		"as drains and disabled ports, are copied from another manager; if there is none, "
		"give them again, or stop maism and restore a backup",
	.later_loss = "It is written anew from memory, so nothing is lost",
	.load = load,
};

void state_file_init(struct state_file *file, const char *directory, struct ledger *ledger,
		     struct journal *journal)
{
	*file = (struct state_file){ .ledger = ledger };
	database_init(&file->database, &format, directory, journal);
}

int state_file_load(struct state_file *file, struct error *err)
{
	int status = database_load(&file->database, file->ledger, err);

	file->cursor.sequence = ledger_sequence(file->ledger);
	file->rewrite = !file->cursor.sequence;
	ledger_set_stored(file->ledger, file->cursor.sequence);
	return status;
}

struct batch {
	GPtrArray *records;
	bool from_nothing;
};

/* Copied, so that the ledger is not locked while the disk is busy. */
static bool copy_record(void *records, const struct ledger_record *record)
{
	struct ledger_record *copy =
		g_malloc(sizeof(*copy) + record->key_size + record->value_size);
	uint8_t *bytes = (uint8_t *)(copy + 1);

	*copy = *record;
	copy->key = memcpy(bytes, record->key, record->key_size);
	copy->value = memcpy(bytes + record->key_size, record->value, record->value_size);
	g_ptr_array_add(records, copy);
	return true;
}

/* The withdrawal of an order is kept, for managers that have yet to hear of it. */
static bool has_row(const struct ledger_record *record)
{
	return !record->deleted || lane_is_merged(ledger_lane(record->kind));
}

static int write_record(sqlite3_stmt *statement, const struct ledger_record *record)
{
	sqlite3_bind_int(statement, 1, record->kind);
	sqlite3_bind_blob(statement, 2, record->key, record->key_size, SQLITE_STATIC);
	if (has_row(record)) {
		sqlite3_bind_blob(statement, 3, record->value, record->value_size, SQLITE_STATIC);
		sqlite3_bind_int64(statement, 4, checksum(record));
		sqlite3_bind_blob(statement, 5, record->lineage.marks, record->lineage.size,
				  SQLITE_STATIC);
		sqlite3_bind_int(statement, 6, flags_of(record));
	}
	return database_run(statement);
}

/* The removals of members that the ledger has forgotten. A lineage starts with its number. */
static int prune(sqlite3 *db)
{
	g_autofree char *sql = g_strdup_printf(
		"DELETE FROM records WHERE kind = %d AND flags & %d AND substr(lineage, 1, 4) <= "
		"(SELECT value FROM records WHERE kind = %d)",
		LEDGER_TENANT_MEMBER, FLAG_DELETED, LEDGER_HORIZON);

	return sqlite3_exec(db, sql, NULL, NULL, NULL);
}

static int write_batch(sqlite3 *db, void *argument)
{
	const struct batch *batch = argument;
	sqlite3_stmt *put = NULL, *delete = NULL;
	int status = batch->from_nothing ?
			     sqlite3_exec(db, "DELETE FROM records", NULL, NULL, NULL) :
			     SQLITE_OK;

	status = status ?:
			  sqlite3_prepare_v2(db, "REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?)",
					     -1, &put, NULL);
	status = status ?:
			  sqlite3_prepare_v2(db, "DELETE FROM records WHERE kind = ? AND key = ?",
					     -1, &delete, NULL);
	for (unsigned i = 0; !status && i < batch->records->len; i++) {
		const struct ledger_record *record = batch->records->pdata[i];

		status = write_record(has_row(record) ? put : delete, record);
		if (!status && record->kind == LEDGER_HORIZON)
			status = prune(db);
	}
	sqlite3_finalize(put);
	sqlite3_finalize(delete);
	return status;
}

static bool save(struct state_file *file)
{
	file->rewrite |= database_was_touched(&file->database);
	if (!file->rewrite && file->cursor.sequence == ledger_sequence(file->ledger))
		return true;
	g_autoptr(GPtrArray) records = g_ptr_array_new_with_free_func(g_free);
	struct batch batch = { records, file->rewrite };
	uint64_t sequence = ledger_sequence(file->ledger);

	if (file->rewrite)
		file->cursor = ledger_rewind(file->ledger);
	while (!ledger_follow(file->ledger, &file->cursor, copy_record, records)) {
		file->cursor = ledger_rewind(file->ledger);
		batch.from_nothing = true;
	}
	file->cursor.sequence = MAX(file->cursor.sequence, sequence);
	file->rewrite = !database_write(&file->database, write_batch, &batch);
	if (!file->rewrite)
		ledger_set_stored(file->ledger, file->cursor.sequence);
	return !file->rewrite;
}

/* One that was just set aside is written anew at once, since this may be the last chance. */
bool state_file_save(struct state_file *file)
{
	return save(file) || (!file->database.seen.st_ino && save(file));
}
