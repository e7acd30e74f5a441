#include "sm/core/ledger.h"

#include <pthread.h>
#include <stdatomic.h>

#include "ib/wire.h"
#include "sm/core/conflict.h"

/* A withdrawn order is kept for far longer: a manager that was away must learn of it. */
enum { DELETIONS_KEPT = 4096, WITHDRAWALS_KEPT = 1 << 16 };

struct entry {
	struct entry *earlier, *later; /* among those of its kind that are not deleted */
	uint64_t sequence, origin;
	uint32_t value_size;
	bool deleted, contested;
	uint8_t key_size, lineage_size;
	uint8_t bytes[]; /* the kind, the key, the value and the lineage */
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
	struct chain {
		struct entry *first, *last;
	} by_kind[UINT8_MAX + 1];
	size_t deletions, withdrawals; /* of kinds that follow the master, and that are merged */
	uint32_t writer;
	/*
	 * Tenants' members come and go too fast for any count of withdrawals to outlast a manager's
	 * absence. So their changes are numbered by one clock, and a member from before the
	 * horizon that is unknown here must have been removed.
	 */
	struct {
		size_t removals, kept;
		uint32_t clock;
		uint32_t floor, horizon; /* as they were at ledger_begin() */
	} members;
	uint64_t forgotten_in[LANE_PRIVATE + 1];
	uint64_t forgotten; /* the latest deletion that is no longer kept */
	_Atomic uint64_t sequence, stored, heads[LANE_PRIVATE + 1], received_at[UINT8_MAX + 1];
	void (*wake)(void *context);
	void *watcher;
	void (*changed)(void *context, bool stored);
	void *context;
};

enum ledger_lane ledger_lane(enum ledger_kind kind)
{
	switch (kind) {
	case LEDGER_M_KEY:
	case LEDGER_STANDING:
	case LEDGER_POLICY_FILE:
		return LANE_PRIVATE;
	case LEDGER_DRAIN:
	case LEDGER_DISABLED_PORT:
	case LEDGER_ACK:
	case LEDGER_NAME:
	case LEDGER_TENANT:
	case LEDGER_TENANT_MEMBER:
	case LEDGER_HORIZON:
		return LANE_ORDERS;
	case LEDGER_POLICY:
	case LEDGER_RIVAL_POLICY:
		return LANE_POLICY;
	default:
		return LANE_BULK;
	}
}

static bool is_merged(enum ledger_kind kind)
{
	return lane_is_merged(ledger_lane(kind));
}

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
	pthread_mutexattr_t recursive;

	pthread_mutexattr_init(&recursive);
	pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
	pthread_mutex_init(&ledger->lock, &recursive);
	pthread_mutexattr_destroy(&recursive);
	ledger->by_key = g_hash_table_new_full(hash_entry, same_key, g_free, NULL);
	ledger->by_sequence = g_tree_new(by_sequence);
	ledger->stored = UINT64_MAX;
	ledger->writer = g_random_int();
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

void ledger_watch(struct ledger *ledger, void (*wake)(void *context), void *context)
{
	pthread_mutex_lock(&ledger->lock);
	ledger->wake = wake;
	ledger->watcher = context;
	pthread_mutex_unlock(&ledger->lock);
}

static void announce(struct ledger *ledger, bool stored)
{
	if (ledger->changed)
		ledger->changed(ledger->context, stored);
}

static struct ledger_record record_of(const struct entry *entry)
{
	struct ledger_record record = {
		.kind = entry->bytes[0],
		.key = entry->bytes + 1,
		.key_size = entry->key_size,
		.value = entry->bytes + 1 + entry->key_size,
		.value_size = entry->value_size,
		.sequence = entry->sequence,
		.deleted = entry->deleted,
		.contested = entry->contested,
		.lineage.size = entry->lineage_size,
		.origin = entry->origin,
	};

	memcpy(record.lineage.marks, record.value + record.value_size, entry->lineage_size);
	return record;
}

static struct ledger_record record_with(enum ledger_kind kind, const void *key, size_t key_size,
					const void *value, size_t value_size)
{
	return (struct ledger_record){ kind, key, value, key_size, .value_size = value_size };
}

static void set_key(struct entry *entry, const struct ledger_record *record)
{
	entry->key_size = record->key_size;
	entry->bytes[0] = record->kind;
	if (record->key_size)
		memcpy(entry->bytes + 1, record->key, record->key_size);
}

/* From here on, the static functions need the lock. */

static struct entry *find(const struct ledger *ledger, const struct ledger_record *record)
{
	union probe probe;

	g_assert(ledger_accepts(record->kind, record->key_size, record->value_size));
	set_key(&probe.entry, record);
	return g_hash_table_lookup(ledger->by_key, &probe.entry);
}

/* One that is absent reads as deleted. */
static struct ledger_record present(const struct ledger *ledger, const struct ledger_record *record)
{
	const struct entry *entry = find(ledger, record);

	return entry ? record_of(entry) : (struct ledger_record){ .deleted = true };
}

static size_t *tally_of(struct ledger *ledger, const struct entry *entry)
{
	if (entry->bytes[0] == LEDGER_TENANT_MEMBER)
		return &ledger->members.removals;
	return is_merged(entry->bytes[0]) ? &ledger->withdrawals : &ledger->deletions;
}

static void forget(struct ledger *ledger, struct entry *entry)
{
	uint64_t *in_lane = &ledger->forgotten_in[ledger_lane(entry->bytes[0])];

	ledger->forgotten = MAX(ledger->forgotten, entry->sequence);
	*in_lane = MAX(*in_lane, entry->sequence);
	--*tally_of(ledger, entry);
	g_tree_remove(ledger->by_sequence, entry);
	g_hash_table_remove(ledger->by_key, entry);
}

/* The deletions in that tally, oldest first. */
static GPtrArray *list_deletions(struct ledger *ledger, const size_t *tally)
{
	GPtrArray *list = g_ptr_array_new();

	for (GTreeNode *at = g_tree_node_first(ledger->by_sequence); at;
	     at = g_tree_node_next(at)) {
		struct entry *entry = g_tree_node_key(at);

		if (entry->deleted && tally_of(ledger, entry) == tally)
			g_ptr_array_add(list, entry);
	}
	return list;
}

static void forget_oldest(struct ledger *ledger, const size_t *tally, size_t kept)
{
	g_autoptr(GPtrArray) oldest = list_deletions(ledger, tally);

	for (unsigned i = 0; i + kept < oldest->len; i++)
		forget(ledger, oldest->pdata[i]);
}

static struct entry *entry_new(const struct ledger_record *record)
{
	struct entry *entry = g_malloc(sizeof(*entry) + 1 + record->key_size + record->value_size +
				       record->lineage.size);
	uint8_t *value = entry->bytes + 1 + record->key_size;

	*entry = (struct entry){ .origin = record->origin,
				 .value_size = record->value_size,
				 .deleted = record->deleted,
				 .contested = record->contested,
				 .lineage_size = record->lineage.size };
	set_key(entry, record);
	if (record->value_size)
		memcpy(value, record->value, record->value_size);
	memcpy(value + record->value_size, record->lineage.marks, record->lineage.size);
	return entry;
}

static void chain_append(struct chain *chain, struct entry *entry)
{
	entry->earlier = chain->last;
	*(chain->last ? &chain->last->later : &chain->first) = entry;
	chain->last = entry;
}

static void chain_remove(struct chain *chain, const struct entry *entry)
{
	*(entry->earlier ? &entry->earlier->later : &chain->first) = entry->later;
	*(entry->later ? &entry->later->earlier : &chain->last) = entry->earlier;
}

static void replace(struct ledger *ledger, const struct ledger_record *record)
{
	const struct entry *old = find(ledger, record);
	struct entry *entry = entry_new(record);
	enum ledger_lane lane = ledger_lane(record->kind);
	size_t *tally = tally_of(ledger, entry);
	size_t kept = lane_is_merged(lane) ? WITHDRAWALS_KEPT : DELETIONS_KEPT;

	/* The head first: whoever reads the new sequence must find that the lane has moved. */
	ledger->heads[lane] = entry->sequence = ledger->sequence + 1;
	ledger->sequence++;
	if (old) {
		*tally -= old->deleted;
		g_tree_remove(ledger->by_sequence, old);
	}
	if (old && !old->deleted)
		chain_remove(&ledger->by_kind[record->kind], old);
	if (!entry->deleted)
		chain_append(&ledger->by_kind[record->kind], entry);
	g_hash_table_add(ledger->by_key, entry);
	g_tree_insert(ledger->by_sequence, entry, entry);
	*tally += entry->deleted;
	if (record->kind == LEDGER_TENANT_MEMBER)
		ledger->members.clock =
			MAX(ledger->members.clock, lineage_length(&record->lineage));
	else if (*tally > 2 * kept + g_hash_table_size(ledger->by_key) / 2)
		forget_oldest(ledger, tally, kept);
	if (ledger->wake && lane < LANE_BULK)
		ledger->wake(ledger->watcher);
}

/* The ways to change a record. */

static void apply_anew(struct ledger *ledger, const struct ledger_record *record)
{
	struct ledger_record old = present(ledger, record), next = *record;
	uint32_t floor = record->kind == LEDGER_TENANT_MEMBER ? ledger->members.floor : 0;

	next.contested = false;
	next.origin = 0;
	next.lineage = is_merged(record->kind) ?
			       lineage_extend(&old.lineage, ledger->writer, floor) :
			       (struct lineage){ 0 };
	replace(ledger, &next);
}

static void apply(struct ledger *ledger, const struct ledger_record *record)
{
	struct ledger_record old = present(ledger, record);

	if (conflict_compare(&old, record))
		apply_anew(ledger, record);
}

static void apply_if_unknown(struct ledger *ledger, const struct ledger_record *record)
{
	if (!find(ledger, record))
		replace(ledger, record);
}

static void apply_received(struct ledger *ledger, const struct ledger_record *record,
			   void (*how)(struct ledger *ledger, const struct ledger_record *record))
{
	uint64_t before = ledger->sequence;
	enum ledger_kind kind = record->kind;

	how(ledger, record);
	if (ledger->sequence != before)
		ledger->received_at[kind] = ledger->sequence;
}

static void keep_rival(struct ledger *ledger, const struct ledger_record *loser)
{
	g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
	uint8_t key[32];
	struct ledger_record rival =
		record_with(LEDGER_RIVAL_POLICY, key, sizeof(key), loser->value, loser->value_size);

	g_checksum_update(sum, loser->value, loser->value_size);
	g_checksum_get_digest(sum, key, &(gsize){ sizeof(key) });
	/* Every manager that sees this conflict makes the same record, so one deletion ends it. */
	struct ledger_record old = present(ledger, &rival);

	rival.lineage = lineage_join(&loser->lineage, &old.lineage);
	if (!old.sequence || !lineage_equal(&rival.lineage, &old.lineage))
		apply_received(ledger, &rival, replace);
}

static bool is_same(const struct ledger_record *a, const struct ledger_record *b)
{
	return a->contested == b->contested && lineage_equal(&a->lineage, &b->lineage) &&
	       !conflict_compare(a, b);
}

static void take_unknown(struct ledger *ledger, const struct ledger_record *theirs)
{
	struct ledger_record removal = { theirs->kind, theirs->key, .key_size = theirs->key_size,
					 .deleted = true };

	replace(ledger, theirs);
	if (theirs->kind == LEDGER_TENANT_MEMBER && !theirs->deleted &&
	    lineage_length(&theirs->lineage) <= ledger->members.horizon)
		apply_anew(ledger, &removal);
}

static void merge(struct ledger *ledger, const struct ledger_record *theirs)
{
	if (!find(ledger, theirs)) {
		take_unknown(ledger, theirs);
		return;
	}
	const struct ledger_record *loser;
	struct ledger_record ours = present(ledger, theirs);
	struct ledger_record outcome = conflict_settle(&ours, theirs, &loser);

	if (loser)
		keep_rival(ledger, loser);
	outcome.origin = is_same(&outcome, theirs) ? theirs->origin : 0;
	if (!is_same(&outcome, &ours))
		replace(ledger, &outcome);
}

static void receive(struct ledger *ledger, const struct ledger_record *record)
{
	apply_received(ledger, record, is_merged(record->kind) ? merge : apply);
}

static void change(struct ledger *ledger, struct ledger_record record,
		   void (*how)(struct ledger *ledger, const struct ledger_record *record))
{
	pthread_mutex_lock(&ledger->lock);
	uint64_t before = ledger->sequence;

	how(ledger, &record);

	bool changed = ledger->sequence != before;

	pthread_mutex_unlock(&ledger->lock);
	if (changed)
		announce(ledger, false);
}

void ledger_put(struct ledger *ledger, enum ledger_kind kind, const void *key, size_t key_size,
		const void *value, size_t value_size)
{
	change(ledger, record_with(kind, key, key_size, value, value_size), apply);
}

void ledger_restate(struct ledger *ledger, enum ledger_kind kind, const void *key, size_t key_size,
		    const void *value, size_t value_size)
{
	change(ledger, record_with(kind, key, key_size, value, value_size), apply_anew);
}

void ledger_presume(struct ledger *ledger, enum ledger_kind kind, const void *key, size_t key_size,
		    const void *value, size_t value_size)
{
	change(ledger, record_with(kind, key, key_size, value, value_size), apply_if_unknown);
}

void ledger_delete(struct ledger *ledger, enum ledger_kind kind, const void *key, size_t key_size)
{
	change(ledger, (struct ledger_record){ kind, key, .key_size = key_size, .deleted = true },
	       apply);
}

void ledger_withdraw(struct ledger *ledger, enum ledger_kind kind, const void *key, size_t key_size)
{
	change(ledger, (struct ledger_record){ kind, key, .key_size = key_size, .deleted = true },
	       apply_anew);
}

static uint32_t stored_horizon(const struct ledger *ledger)
{
	struct ledger_record record = record_with(LEDGER_HORIZON, "", 1, NULL, 0);

	record = present(ledger, &record);
	return record.value_size < sizeof(uint32_t) ? 0 : field_get(record.value, FIELD(0, 0, 32));
}

void ledger_begin(struct ledger *ledger)
{
	pthread_mutex_lock(&ledger->lock);
	ledger->members.horizon = stored_horizon(ledger);
	ledger->members.floor = MAX(ledger->members.clock, ledger->members.horizon);
}

static uint32_t number_of(const struct entry *entry)
{
	struct ledger_record record = record_of(entry);

	return lineage_length(&record.lineage);
}

static int by_number(const void *first, const void *second)
{
	uint32_t a = number_of(*(struct entry *const *)first),
		 b = number_of(*(struct entry *const *)second);

	return (a > b) - (a < b);
}

static void forget_removals(struct ledger *ledger)
{
	g_autoptr(GPtrArray) removals = list_deletions(ledger, &ledger->members.removals);

	g_ptr_array_sort(removals, by_number);

	uint32_t first_kept = number_of(removals->pdata[removals->len - WITHDRAWALS_KEPT]);
	uint32_t horizon = htobe32(MAX(stored_horizon(ledger), MAX(first_kept, 1) - 1));

	for (unsigned i = 0; number_of(removals->pdata[i]) < first_kept; i++)
		forget(ledger, removals->pdata[i]);
	ledger->members.kept = ledger->members.removals;
	change(ledger, record_with(LEDGER_HORIZON, "", 1, &horizon, sizeof(horizon)), replace);
}

void ledger_end(struct ledger *ledger)
{
	if (ledger->members.removals >
	    MAX(ledger->members.kept, WITHDRAWALS_KEPT) + WITHDRAWALS_KEPT)
		forget_removals(ledger);
	pthread_mutex_unlock(&ledger->lock);
}

void ledger_restore(struct ledger *ledger, const struct ledger_record *record)
{
	change(ledger, *record, replace);
}

void ledger_receive(struct ledger *ledger, const struct ledger_record *record)
{
	change(ledger, *record, receive);
}

GBytes *ledger_get(struct ledger *ledger, enum ledger_kind kind, const void *key, size_t key_size)
{
	struct ledger_record record = record_with(kind, key, key_size, NULL, 0);

	pthread_mutex_lock(&ledger->lock);
	record = present(ledger, &record);

	GBytes *value = record.deleted ? NULL : g_bytes_new(record.value, record.value_size);

	pthread_mutex_unlock(&ledger->lock);
	return value;
}

uint32_t ledger_generation(struct ledger *ledger, enum ledger_kind kind)
{
	struct ledger_record record = record_with(kind, "", 1, NULL, 0);

	pthread_mutex_lock(&ledger->lock);
	record = present(ledger, &record);
	pthread_mutex_unlock(&ledger->lock);
	return lineage_length(&record.lineage);
}

uint64_t ledger_received_at(struct ledger *ledger, enum ledger_kind kind)
{
	return ledger->received_at[kind];
}

uint64_t ledger_head(struct ledger *ledger, enum ledger_lane lane)
{
	return ledger->heads[lane];
}

void ledger_each(struct ledger *ledger, enum ledger_kind kind,
		 void (*visit)(void *context, const struct ledger_record *record), void *context)
{
	pthread_mutex_lock(&ledger->lock);
	for (const struct entry *entry = ledger->by_kind[kind].first; entry; entry = entry->later) {
		struct ledger_record record = record_of(entry);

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
	size_t count = g_hash_table_size(ledger->by_key) - ledger->deletions - ledger->withdrawals -
		       ledger->members.removals;

	pthread_mutex_unlock(&ledger->lock);
	return count;
}

bool ledger_accepts(int64_t kind, size_t key_size, size_t value_size)
{
	if (kind <= 0 || kind > UINT8_MAX || key_size > LEDGER_KEY_MAX)
		return false;
	if (ledger_lane(kind) == LANE_POLICY)
		return value_size <= LEDGER_POLICY_MAX;
	if (kind == LEDGER_FINDING || kind == LEDGER_EVENT || kind == LEDGER_PROBLEM)
		return value_size <= LEDGER_TEXT_MAX;
	return value_size <= LEDGER_VALUE_MAX;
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
		bool never_had = record.deleted && record.sequence <= cursor->began &&
				 !is_merged(record.kind);

		if (!never_had && !take(context, &record))
			break;
		cursor->sequence = record.sequence;
	}
	if (whole && !at)
		cursor->sequence = ledger->sequence;
	pthread_mutex_unlock(&ledger->lock);
	return whole;
}

uint64_t ledger_extract(struct ledger *ledger, enum ledger_lane lane, uint64_t *since,
			void (*visit)(void *context, const struct ledger_record *record),
			void *context)
{
	pthread_mutex_lock(&ledger->lock);
	uint64_t head = ledger->heads[lane];

	if (*since < ledger->forgotten_in[lane] || *since > head)
		*since = 0;
	for (GTreeNode *at =
		     g_tree_upper_bound(ledger->by_sequence, &(struct entry){ .sequence = *since });
	     at; at = g_tree_node_next(at)) {
		struct ledger_record record = record_of(g_tree_node_key(at));

		if (record.sequence > head)
			break;
		if (ledger_lane(record.kind) == lane &&
		    (!record.deleted || *since || lane_is_merged(lane)))
			visit(context, &record);
	}
	pthread_mutex_unlock(&ledger->lock);
	return head;
}

static void delete_absent(struct ledger *ledger, const struct ledger *source, unsigned lanes)
{
	g_autoptr(GPtrArray) absent = g_ptr_array_new();

	for (GTreeNode *at = g_tree_node_first(ledger->by_sequence); at;
	     at = g_tree_node_next(at)) {
		struct entry *entry = g_tree_node_key(at);

		if (!entry->deleted && lanes >> ledger_lane(entry->bytes[0]) & 1 &&
		    !ledger_is_of_tenants(entry->bytes[0]) &&
		    !g_hash_table_contains(source->by_key, entry))
			g_ptr_array_add(absent, entry);
	}
	for (unsigned i = 0; i < absent->len; i++) {
		struct ledger_record record = record_of(absent->pdata[i]);

		record.deleted = true;
		record.value_size = 0;
		apply_received(ledger, &record, apply);
	}
}

void ledger_mirror(struct ledger *ledger, const struct ledger *source, unsigned lanes)
{
	pthread_mutex_lock(&ledger->lock);
	delete_absent(ledger, source, lanes);
	for (GTreeNode *at = g_tree_node_first(source->by_sequence); at;
	     at = g_tree_node_next(at)) {
		struct ledger_record record = record_of(g_tree_node_key(at));

		if (lanes >> ledger_lane(record.kind) & 1)
			apply_received(ledger, &record, apply);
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
