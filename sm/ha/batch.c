#include "sm/ha/batch.h"

#include "ib/wire.h"

enum { BATCH_REACHED = FIELD(0, 0, 64), BATCH_IS_WHOLE = FIELD(8, 7, 1), BATCH_HEADER = 9 };

/* The key, the lineage and the value follow. */
enum {
	ENTRY_KIND = FIELD(0, 0, 8),
	ENTRY_CONTESTED = FIELD(1, 6, 1),
	ENTRY_DELETED = FIELD(1, 7, 1),
	ENTRY_KEY_SIZE = FIELD(2, 0, 8),
	ENTRY_LINEAGE_SIZE = FIELD(3, 0, 8),
	ENTRY_VALUE_SIZE = FIELD(4, 0, 32),
	ENTRY_HEADER = 8,
};

struct making {
	GByteArray *bytes;
	uint64_t reader, since;
	bool with_tenants;
};

static void add_record(void *context, const struct ledger_record *record)
{
	const struct making *making = context;
	uint8_t header[ENTRY_HEADER] = { 0 };

	/* After a long absence, the reader may have removed a member and forgotten that. */
	if (record->origin == making->reader &&
	    (making->since || record->kind != LEDGER_TENANT_MEMBER))
		return;
	if (ledger_is_of_tenants(record->kind) && !making->with_tenants)
		return;
	field_put(header, ENTRY_KIND, record->kind);
	field_put(header, ENTRY_CONTESTED, record->contested);
	field_put(header, ENTRY_DELETED, record->deleted);
	field_put(header, ENTRY_KEY_SIZE, record->key_size);
	field_put(header, ENTRY_LINEAGE_SIZE, record->lineage.size);
	field_put(header, ENTRY_VALUE_SIZE, record->value_size);
	g_byte_array_append(making->bytes, header, sizeof(header));
	g_byte_array_append(making->bytes, record->key, record->key_size);
	g_byte_array_append(making->bytes, record->lineage.marks, record->lineage.size);
	g_byte_array_append(making->bytes, record->value, record->value_size);
}

GBytes *batch_make(struct ledger *ledger, enum ledger_lane lane, uint64_t since, uint64_t reader,
		   bool with_tenants)
{
	struct making making = { g_byte_array_new_take(g_malloc0(BATCH_HEADER), BATCH_HEADER),
				 reader, since, with_tenants };
	uint64_t reached = ledger_extract(ledger, lane, &making.since, add_record, &making);

	field_put(making.bytes->data, BATCH_REACHED, reached);
	field_put(making.bytes->data, BATCH_IS_WHOLE, !making.since);
	return g_byte_array_free_to_bytes(making.bytes);
}

/* Returns the entry's size, or 0 if it is not a whole and valid one of this lane. */
static size_t read_entry(const uint8_t *bytes, size_t size, enum ledger_lane lane,
			 struct ledger_record *record)
{
	if (size < ENTRY_HEADER)
		return 0;
	*record = (struct ledger_record){ .kind = field_get(bytes, ENTRY_KIND),
					  .key = bytes + ENTRY_HEADER,
					  .key_size = field_get(bytes, ENTRY_KEY_SIZE),
					  .value_size = field_get(bytes, ENTRY_VALUE_SIZE),
					  .deleted = field_get(bytes, ENTRY_DELETED),
					  .contested = field_get(bytes, ENTRY_CONTESTED) };

	size_t lineage_size = field_get(bytes, ENTRY_LINEAGE_SIZE);
	size_t whole = ENTRY_HEADER + record->key_size + lineage_size + record->value_size;

	/* An older maism takes the tenants in its state.db for bulk. */
	bool is_misfiled = lane == LANE_BULK && ledger_is_of_tenants(record->kind);

	if (!ledger_accepts(record->kind, record->key_size, record->value_size) || whole > size ||
	    (ledger_lane(record->kind) != lane && !is_misfiled) ||
	    (record->deleted && record->value_size) ||
	    !lineage_read(&record->lineage, record->key + record->key_size, lineage_size))
		return 0;
	record->value = record->key + record->key_size + lineage_size;
	return whole;
}

static bool is_sound(enum ledger_lane lane, const uint8_t *bytes, size_t size, size_t room)
{
	struct ledger_record record;

	for (size_t at = BATCH_HEADER, length; at < size; at += length) {
		length = read_entry(bytes + at, size - at, lane, &record);
		if (!length || (!record.deleted && !room--))
			return false;
	}
	return true;
}

bool batch_apply(struct ledger *ledger, enum ledger_lane lane, const uint8_t *bytes, size_t size,
		 uint64_t writer, bool with_tenants, uint64_t *reached)
{
	if (size < BATCH_HEADER)
		return false;
	bool replaces = field_get(bytes, BATCH_IS_WHOLE) && !lane_is_merged(lane);
	size_t taken = replaces ? 0 : ledger_count(ledger);

	if (!is_sound(lane, bytes, size, RECORDS_MAX - MIN(taken, RECORDS_MAX)))
		return false;
	struct ledger *into = replaces ? ledger_new() : ledger;
	struct ledger_record record = { 0 };

	ledger_begin(into);
	for (size_t at = BATCH_HEADER; at < size;) {
		at += read_entry(bytes + at, size - at, lane, &record);
		record.origin = writer;
		if (ledger_lane(record.kind) == lane &&
		    (with_tenants || !ledger_is_of_tenants(record.kind)))
			ledger_receive(into, &record);
	}
	ledger_end(into);
	if (replaces) {
		ledger_mirror(ledger, into, 1U << lane);
		ledger_free(into);
	}
	*reached = field_get(bytes, BATCH_REACHED);
	return true;
}
