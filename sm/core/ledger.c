#include "sm/core/ledger.h"

#include <glib.h>
#include <pthread.h>
#include <stdatomic.h>

enum { DELETIONS_KEPT = 4096 };

struct entry {
	uint64_t sequence;
	uint16_t value_size;
	bool deleted;
	uint8_t key_size;
	uint8_t bytes[]; /* the kind, the key and the value */
};

/* An entry with room for any key, to look one up with. */
union probe {
	struct entry entry;
	uint8_t room[sizeof(struct entry) + 1 + LEDGER_KEY_MAX];
};

struct ledger {
	pthread_mutex_t lock;
	GHashTable *by_key; /* owns the entries */
	GTree *by_sequence;
	size_t deletions;
	uint64_t forgotten; /* the latest deletion that is no longer kept */
	_Atomic uint64_t sequence, stored;
	void (*changed)(void *context, bool stored);
	void *context;
};

static guint hash_entry(const void *item)
{
	const struct entry *entry = item;
	guint hash = 2166136261U;

	for (unsigned i = 0; i <= entry->key_size; i++)
		hash = (hash ^ entry->bytes[i]) * 16777619U;
	return hash;
}

static gboolean same_key(const void *first, const void *second)
{
	const struct entry *a = first, *b = second;

	return a->key_size == b->key_size && memcmp(a->bytes, b->bytes, 1 + a->key_size) == 0;
}

static int by_sequence(const void *first, const void *second)
{
	const struct entry *a = first, *b = second;

	return (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

struct ledger *ledger_new(void)
{
	struct ledger *ledger = g_new0(struct ledger, 1);

	pthread_mutex_init(&ledger->lock, NULL);
	ledger->by_key = g_hash_table_new_full(hash_entry, same_key, g_free, NULL);
	ledger->by_sequence = g_tree_new(by_sequence);
	ledger->stored = UINT64_MAX;
	return ledger;
}

void ledger_free(struct ledger *ledger)
{
	if (!ledger)
		return;
	g_tree_destroy(ledger->by_sequence);
	g_hash_table_destroy(ledger->by_key);
	pthread_mutex_destroy(&ledger->lock);
	g_free(ledger);
}

void ledger_listen(struct ledger *ledger, void (*changed)(void *context, bool stored),
		   void *context)
{
	ledger->changed = changed;
	ledger->context = context;
}

static void announce(struct ledger *ledger, bool stored)
{
	if (ledger->changed)
		ledger->changed(ledger->context, stored);
}

static struct ledger_record record_of(const struct entry *entry)
{
	return (struct ledger_record){
		.kind = entry->bytes[0],
		.key = entry->bytes + 1,
		.key_size = entry->key_size,
		.value = entry->bytes + 1 + entry->key_size,
		.value_size = entry->value_size,
		.sequence = entry->sequence,
		.deleted = entry->deleted,
	};
}

static void set_key(struct entry *entry, const struct ledger_record *record)
{
	entry->key_size = record->key_size;
	entry->bytes[0] = record->kind;
	if (record->key_size)
		memcpy(entry->bytes + 1, record->key, record->key_size);
}

static gboolean forget_if_old(void *item, G_GNUC_UNUSED void *same, void *context)
{
	struct ledger *ledger = context;
	const struct entry *entry = item;

	if (!entry->deleted || entry->sequence + DELETIONS_KEPT > ledger->sequence)
		return FALSE;
	ledger->forgotten = MAX(ledger->forgotten, entry->sequence);
	ledger->deletions--;
	return g_tree_remove(ledger->by_sequence, entry);
}

static bool already_so(const struct entry *old, const struct ledger_record *record)
{
	if (!old || old->deleted)
		return record->deleted;
	return !record->deleted && old->value_size == record->value_size &&
	       (!old->value_size ||
		memcmp(record_of(old).value, record->value, old->value_size) == 0);
}

/* With the lock held. True if anything changed. */
static bool apply(struct ledger *ledger, const struct ledger_record *record)
{
	union probe probe;

	g_assert(ledger_accepts(record->kind, record->key_size, record->value_size));
	set_key(&probe.entry, record);

	const struct entry *old = g_hash_table_lookup(ledger->by_key, &probe.entry);

	if (already_so(old, record))
		return false;
	struct entry *entry = g_malloc(sizeof(*entry) + 1 + record->key_size + record->value_size);

	entry->sequence = ++ledger->sequence;
	entry->value_size = record->value_size;
	entry->deleted = record->deleted;
	set_key(entry, record);
	if (record->value_size)
		memcpy(entry->bytes + 1 + record->key_size, record->value, record->value_size);
	if (old) {
		ledger->deletions -= old->deleted;
		g_tree_remove(ledger->by_sequence, old);
	}
	g_hash_table_add(ledger->by_key, entry);
	g_tree_insert(ledger->by_sequence, entry, entry);
	ledger->deletions += entry->deleted;
	if (ledger->deletions > 2 * DELETIONS_KEPT + g_hash_table_size(ledger->by_key) / 2)
		g_hash_table_foreach_remove(ledger->by_key, forget_if_old, ledger);
	return true;
}

static void change(struct ledger *ledger, const struct ledger_record *record)
{
	pthread_mutex_lock(&ledger->lock);
	bool changed = apply(ledger, record);

	pthread_mutex_unlock(&ledger->lock);
	if (changed)
		announce(ledger, false);
}

void ledger_put(struct ledger *ledger, enum ledger_kind kind, const void *key, size_t key_size,
		const void *value, size_t value_size)
{
	change(ledger, &(struct ledger_record){ kind, key, value, key_size, value_size, 0, false });
}

void ledger_delete(struct ledger *ledger, enum ledger_kind kind, const void *key, size_t key_size)
{
	change(ledger, &(struct ledger_record){ kind, key, NULL, key_size, 0, 0, true });
}

void ledger_each(struct ledger *ledger, enum ledger_kind kind,
		 void (*visit)(void *context, const struct ledger_record *record), void *context)
{
	pthread_mutex_lock(&ledger->lock);
	for (GTreeNode *at = g_tree_node_first(ledger->by_sequence); at;
	     at = g_tree_node_next(at)) {
		struct ledger_record record = record_of(g_tree_node_key(at));

		if (record.kind == kind && !record.deleted)
			visit(context, &record);
	}
	pthread_mutex_unlock(&ledger->lock);
}

uint64_t ledger_sequence(struct ledger *ledger)
{
	return ledger->sequence;
}

bool ledger_is_stored(struct ledger *ledger, uint64_t sequence)
{
	return sequence <= ledger->stored;
}

void ledger_set_stored(struct ledger *ledger, uint64_t sequence)
{
	ledger->stored = sequence;
	announce(ledger, true);
}

size_t ledger_count(struct ledger *ledger)
{
	pthread_mutex_lock(&ledger->lock);
	size_t count = g_hash_table_size(ledger->by_key) - ledger->deletions;

	pthread_mutex_unlock(&ledger->lock);
	return count;
}

bool ledger_accepts(int64_t kind, size_t key_size, size_t value_size)
{
	return kind > 0 && kind <= UINT8_MAX && key_size <= LEDGER_KEY_MAX &&
	       value_size <= LEDGER_VALUE_MAX;
}

struct ledger_cursor ledger_rewind(struct ledger *ledger)
{
	return (struct ledger_cursor){ .began = ledger->sequence };
}

bool ledger_follow(struct ledger *ledger, struct ledger_cursor *cursor,
		   bool (*take)(void *context, const struct ledger_record *record), void *context)
{
	pthread_mutex_lock(&ledger->lock);
	uint64_t reached = MAX(cursor->sequence, cursor->began);
	bool whole = reached >= ledger->forgotten && reached <= ledger->sequence;
	struct entry after = { .sequence = cursor->sequence };
	GTreeNode *at = whole ? g_tree_upper_bound(ledger->by_sequence, &after) : NULL;

	for (; at; at = g_tree_node_next(at)) {
		struct ledger_record record = record_of(g_tree_node_key(at));
		bool never_had = record.deleted && record.sequence <= cursor->began;

		if (!never_had && !take(context, &record))
			break;
		cursor->sequence = record.sequence;
	}
	pthread_mutex_unlock(&ledger->lock);
	return whole;
}

static void delete_absent(struct ledger *ledger, const struct ledger *source)
{
	g_autoptr(GPtrArray) absent = g_ptr_array_new();

	for (GTreeNode *at = g_tree_node_first(ledger->by_sequence); at;
	     at = g_tree_node_next(at)) {
		struct entry *entry = g_tree_node_key(at);

		if (!entry->deleted && ledger_is_replicated(entry->bytes[0]) &&
		    !g_hash_table_contains(source->by_key, entry))
			g_ptr_array_add(absent, entry);
	}
	for (unsigned i = 0; i < absent->len; i++) {
		struct ledger_record record = record_of(absent->pdata[i]);

		record.deleted = true;
		record.value_size = 0;
		apply(ledger, &record);
	}
}

void ledger_mirror(struct ledger *ledger, const struct ledger *source)
{
	pthread_mutex_lock(&ledger->lock);
	delete_absent(ledger, source);
	for (GTreeNode *at = g_tree_node_first(source->by_sequence); at;
	     at = g_tree_node_next(at)) {
		struct ledger_record record = record_of(g_tree_node_key(at));

		if (ledger_is_replicated(record.kind))
			apply(ledger, &record);
	}
	pthread_mutex_unlock(&ledger->lock);
	announce(ledger, false);
}

static void note_one(void *found, G_GNUC_UNUSED const struct ledger_record *record)
{
	*(bool *)found = true;
}

bool ledger_has(struct ledger *ledger, enum ledger_kind kind)
{
	bool found = false;

	ledger_each(ledger, kind, note_one, &found);
	return found;
}
