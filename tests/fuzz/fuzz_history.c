/* After a byte that chooses, the input is a chart or a chunk of a damaged history.db. */
#include <zlib.h>

#include "sm/pm/pa/recall.h"
#include "tests/support/annals.h"

enum { CHUNK_HEADER = 10 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void add_chart(struct sql *sql, const uint8_t *data, size_t size)
{
	g_autoptr(sqlite3_stmt) insert = sql_prepare(
		sql, "INSERT INTO charts SELECT 2, time + 1, 1, top_lid, ?, time, ? FROM charts",
		VALUES(size));
	uLongf length = compressBound(size);
	g_autofree uint8_t *packed = g_malloc(length);

	compress(packed, &length, data, size);
	sqlite3_bind_blob64(insert, 2, packed, length, SQLITE_STATIC);
	sql_step(sql, insert);
}

static void replace_chunks(struct sql *sql, const uint8_t *data, size_t size)
{
	g_autoptr(sqlite3_stmt) update =
		sql_prepare(sql, "UPDATE port_chunks SET width = ?, sparse = ?, top = ?, data = ?",
			    VALUES(data[0], data[1], field_get(data, FIELD(2, 0, 64))));

	sqlite3_bind_blob64(update, 4, data + CHUNK_HEADER, size - CHUNK_HEADER, SQLITE_STATIC);
	sql_step(sql, update);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct annals *annals;
	struct archive archive;

	if (!annals) {
		annals = annals_new("fattree2:4", DIALECT_OMNIPATH, NULL);
		annals_chart(annals);
		for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
			annals->next->ports[1].totals[counter] = 1;
		annals_pass(annals, 60);
	}
	if (size <= CHUNK_HEADER)
		return 0;
	sql_script(&annals->sql, "BEGIN");
	(*data & 1 ? add_chart : replace_chunks)(&annals->sql, data + 1, size - 1);
	json_decref(
		annals_ask(annals, answer_report, "{'hosts': 'node0000[0-5]', 'since': 0}", NULL));
	json_decref(annals_ask(annals, answer_top, "{'count': 3}", NULL));
	archive_open(&archive, &annals->sql, annals->fabric);

	struct image image = recall_image(&archive, (struct wish){ .time = annals->latest->time },
					  annals->latest);

	shared_release(image.readings);
	shared_release(image.before);
	archive_close(&archive);
	annals->sql.status = SQLITE_OK;
	sql_script(&annals->sql, "ROLLBACK");
	return 0;
}
