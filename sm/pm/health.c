#include "sm/pm/health.h"

#include <glib.h>

#include "ib/base/time.h"
#include "sm/pm/dialect.h"
#include "sm/pm/outage.h"

enum { SLOTS = 12, STREAK = 3, SILENT_POLLS = 2, POOR_QUALITY = 2, KEY_SIZE = 9 };
#define SLOT_LENGTH (SECONDS(3600) / SLOTS)
#define ERROR_FINDINGS ((1U << ERROR_FINDING_COUNT) - 1)

/* An acknowledgement in the ledger. */
enum { KEY_GUID = FIELD(0, 0, 64), KEY_PORT = FIELD(8, 0, 8), VALUE_FINDINGS = FIELD(0, 0, 16) };

/* Its findings about errors, under the same key: those that are open, and a count for each. */
enum {
	VALUE_LAST_ERROR = FIELD(2, 0, 64), /* since 1970 */
	VALUE_COUNT = FIELD(0, 0, 32),
	VALUE_COUNTS_AT = 10,
	VALUE_SIZE = VALUE_COUNTS_AT + 4 * ERROR_FINDING_COUNT,
};

static const struct rule {
	size_t threshold;
	uint32_t counters;
} rules[ERROR_FINDING_COUNT] = {
#define RULE(name, counters)                                                                       \
	{                                                                                          \
		offsetof(struct policy_thresholds, name), counters                                 \
	}
	[FINDING_SYMBOL_ERRORS] = RULE(symbol_errors, 1U << COUNTER_SYMBOL_ERRORS),
	[FINDING_LINK_RECOVERIES] = RULE(link_recoveries, 1U << COUNTER_LINK_ERROR_RECOVERIES),
	[FINDING_LINK_DOWNS] = RULE(link_downs, 1U << COUNTER_LINK_DOWNED),
	[FINDING_RECEIVE_ERRORS] =
		RULE(receive_errors, 1U << COUNTER_RCV_ERRORS | 1U << COUNTER_FM_CONFIG_ERRORS |
					     1U << COUNTER_UNCORRECTABLE_ERRORS),
	[FINDING_TRANSMIT_DISCARDS] = RULE(transmit_discards, 1U << COUNTER_XMIT_DISCARDS),
	[FINDING_INTEGRITY_ERRORS] =
		RULE(integrity_errors, 1U << COUNTER_LOCAL_LINK_INTEGRITY_ERRORS),
	[FINDING_BUFFER_OVERRUNS] = RULE(buffer_overruns, 1U << COUNTER_EXCESSIVE_BUFFER_OVERRUNS),
	[FINDING_CONSTRAINT_ERRORS] =
		RULE(constraint_errors,
		     1U << COUNTER_RCV_CONSTRAINT_ERRORS | 1U << COUNTER_XMIT_CONSTRAINT_ERRORS),
#undef RULE
};

struct port_key {
	uint64_t guid;
	uint8_t number;
};

/* Only ports with something to remember have one. */
struct record {
	struct port_key key; /* first, as the key of the table */
	uint32_t errors[SLOTS][ERROR_FINDING_COUNT];
	uint32_t held[ERROR_FINDING_COUNT]; /* since the link went, until the cause is known */
	uint64_t held_slot;
	uint16_t open, acknowledged;
	uint16_t stored; /* what the ledger has as open, since `stored_slot` */
	uint64_t stored_slot;
	uint8_t streak; /* rises with each congested poll, and falls with each other */
};

struct health_watch {
	struct ledger *ledger;
	GHashTable *records;
	uint64_t slot; /* the present one, counted from the clock's zero */
	struct link_rate best_rate;
	unsigned spared, stored;
};

static guint hash_key(const void *key)
{
	return g_int64_hash(key) * 257 + ((const struct port_key *)key)->number;
}

static gboolean equal_keys(const void *a, const void *b)
{
	const struct port_key *x = a, *y = b;

	return x->guid == y->guid && x->number == y->number;
}

static struct port_key key_of(const struct fabric *fabric, port_id port)
{
	return (struct port_key){ node_of(fabric, port)->guid, fabric->ports[port].number };
}

static struct record *find(const struct health_watch *health, struct port_key key)
{
	return g_hash_table_lookup(health->records, &key);
}

static struct record *find_or_add(struct health_watch *health, struct port_key key)
{
	struct record *record = find(health, key);

	if (!record) {
		record = g_new0(struct record, 1);
		record->key = key;
		g_hash_table_add(health->records, record);
	}
	return record;
}

struct health_watch *health_new(struct ledger *ledger)
{
	struct health_watch *health = g_new0(struct health_watch, 1);

	health->ledger = ledger;
	health->records = g_hash_table_new_full(hash_key, equal_keys, g_free, NULL);
	return health;
}

void health_free(struct health_watch *health)
{
	g_hash_table_unref(health->records);
	g_free(health);
}

struct stored_key {
	uint8_t bytes[KEY_SIZE];
};

static struct stored_key stored_key_of(struct port_key key)
{
	struct stored_key stored = { 0 };

	field_put(stored.bytes, KEY_GUID, key.guid);
	field_put(stored.bytes, KEY_PORT, key.number);
	return stored;
}

static struct record *record_for(struct health_watch *health, const struct ledger_record *stored,
				 size_t value_size)
{
	if (stored->key_size != KEY_SIZE || stored->value_size < value_size)
		return NULL;
	return find_or_add(health, (struct port_key){ field_get(stored->key, KEY_GUID),
						      field_get(stored->key, KEY_PORT) });
}

static void recall_ack(void *health, const struct ledger_record *stored)
{
	struct record *record = record_for(health, stored, sizeof(uint16_t));

	if (record)
		record->acknowledged = field_get(stored->value, VALUE_FINDINGS);
}

static void forget_ack(void *record, G_GNUC_UNUSED void *same, G_GNUC_UNUSED void *context)
{
	((struct record *)record)->acknowledged = 0;
}

void health_recall_acks(struct health_watch *health)
{
	g_hash_table_foreach(health->records, forget_ack, NULL);
	ledger_each(health->ledger, LEDGER_ACK, recall_ack, health);
}

/* The errors all count as having come with the last, so they leave the hour when that does. */
static void recall_findings(void *context, const struct ledger_record *stored)
{
	struct health_watch *health = context;
	struct record *record = record_for(health, stored, VALUE_SIZE);

	if (!record)
		return;
	uint64_t now = g_get_real_time();
	uint64_t age = (now - MIN(now, field_get(stored->value, VALUE_LAST_ERROR))) / SLOT_LENGTH;

	record->open = field_get(stored->value, VALUE_FINDINGS) & ERROR_FINDINGS;
	record->stored = record->open ?: ERROR_FINDINGS;
	record->stored_slot = health->slot;
	health->stored++;
	for (unsigned finding = 0; age < SLOTS && finding < ERROR_FINDING_COUNT; finding++)
		record->errors[(health->slot + SLOTS - age) % SLOTS][finding] =
			field_get(stored->value + VALUE_COUNTS_AT + 4 * finding, VALUE_COUNT);
}

void health_restart(struct health_watch *health, uint64_t now)
{
	g_hash_table_remove_all(health->records);
	health->slot = now / SLOT_LENGTH;
	health->stored = 0;
	health_recall_acks(health);
	ledger_each(health->ledger, LEDGER_FINDING, recall_findings, health);
}

void health_acknowledge(struct health_watch *health, const struct fabric *fabric, port_id port,
			unsigned findings)
{
	struct record *record = find_or_add(health, key_of(fabric, port));
	struct stored_key key = stored_key_of(record->key);
	uint8_t value[sizeof(uint16_t)] = { 0 };

	record->acknowledged = findings;
	field_put(value, VALUE_FINDINGS, findings);
	if (findings)
		ledger_restate(health->ledger, LEDGER_ACK, &key, sizeof(key), value, sizeof(value));
	else
		ledger_delete(health->ledger, LEDGER_ACK, &key, sizeof(key));
}

static void unstore(struct health_watch *health, struct record *record)
{
	struct stored_key key = stored_key_of(record->key);

	if (!record->stored)
		return;
	record->stored = 0;
	health->stored--;
	ledger_delete(health->ledger, LEDGER_FINDING, &key, sizeof(key));
}

void health_start_afresh(struct health_watch *health, const struct fabric *fabric, port_id port)
{
	struct port_key key = key_of(fabric, port);

	health_acknowledge(health, fabric, port, 0);
	unstore(health, find(health, key));
	g_hash_table_remove(health->records, &key);
}

static uint64_t sum_slots(const struct record *record, enum finding finding)
{
	uint64_t sum = 0;

	for (unsigned slot = 0; slot < SLOTS; slot++)
		sum += record->errors[slot][finding];
	return sum;
}

static uint32_t recent_errors(const struct record *record)
{
	uint64_t sum = 0;

	for (enum finding finding = 0; finding < (unsigned)ERROR_FINDING_COUNT; finding++)
		sum += sum_slots(record, finding);
	return MIN(sum, UINT32_MAX);
}

/* Empties the slots that the hour has moved on to, and drops records with nothing left. */
static void age(struct health_watch *health, uint64_t slot)
{
	GHashTableIter each;
	void *key;

	if (slot == health->slot)
		return;
	g_hash_table_iter_init(&each, health->records);
	while (g_hash_table_iter_next(&each, &key, NULL)) {
		struct record *record = key;

		for (uint64_t i = 0; i < MIN(slot - health->slot, SLOTS); i++)
			memset(record->errors[(slot - i) % SLOTS], 0, sizeof(record->errors[0]));
		if (slot - record->held_slot >= SLOTS)
			memset(record->held, 0, sizeof(record->held));
		if (!record->acknowledged && !record->streak && !recent_errors(record) &&
		    !record->held[FINDING_LINK_DOWNS]) {
			unstore(health, record);
			g_hash_table_iter_remove(&each);
		}
	}
	health->slot = slot;
}

static void add_to(uint32_t *count, uint64_t rise)
{
	*count = MIN(*count + rise, UINT32_MAX);
}

static void count_errors(struct health_watch *health, const struct readings *before,
			 struct readings *after, port_id port,
			 const struct policy_thresholds *thresholds)
{
	const struct port_reading *earlier = readings_find(before, after->fabric, port);
	uint32_t routine = pma_dialect(after->fabric->dialect)->routine_errors;
	struct port_key key = key_of(after->fabric, port);
	struct record *record = find(health, key);

	for (enum finding finding = 0; finding < (unsigned)ERROR_FINDING_COUNT; finding++)
		for (uint32_t left = rules[finding].counters & ~routine; left; left &= left - 1) {
			uint64_t rise =
				reading_rise(earlier, &after->ports[port], __builtin_ctz(left));

			if (!rise)
				continue;
			record = find_or_add(health, key);
			record->held_slot = health->slot;
			add_to(&record->held[finding], MIN(rise, UINT32_MAX));
		}
	if (!record || !earlier)
		return;

	enum outage outage = outage_judge(before, after, port, record->held[FINDING_LINK_DOWNS]);

	for (enum finding finding = 0; finding < (unsigned)ERROR_FINDING_COUNT; finding++) {
		/* No reset makes a port refuse packets for their P_Key. */
		bool counts = outage == OUTAGE_NO_RESET || finding == FINDING_CONSTRAINT_ERRORS;
		unsigned threshold = health_threshold(thresholds, finding);

		if (counts && threshold && (CABLE_FINDINGS & ~record->acknowledged) >> finding & 1)
			after->ports[port].strain +=
				(float)record->held[finding] / (float)threshold;
		if (counts)
			add_to(&record->errors[health->slot % SLOTS][finding],
			       record->held[finding]);
		if (counts || outage == OUTAGE_RESET)
			record->held[finding] = 0;
	}
}

/* A burst is no finding: it takes STREAK polls to open one, and as many to close it. */
static void count_congestion(struct health_watch *health, struct port_key key, bool congested)
{
	struct record *record = congested ? find_or_add(health, key) : find(health, key);

	if (!record)
		return;
	record->streak = CLAMP(record->streak + (congested ? 1 : -1), 0, STREAK);
	if (record->streak == STREAK)
		record->open |= 1U << FINDING_CONGESTION;
	else if (!record->streak)
		record->open &= ~(1U << FINDING_CONGESTION);
}

static bool is_congested(const struct port_reading *reading,
			 const struct policy_thresholds *thresholds)
{
	return thresholds->congestion && reading->congestion * 100 >= (float)thresholds->congestion;
}

void health_observe(struct health_watch *health, const struct readings *before,
		    struct readings *after, const struct policy_thresholds *thresholds)
{
	const struct fabric *fabric = after->fabric;

	age(health, after->clock / SLOT_LENGTH);
	for (port_id port = 0; port < fabric->port_count; port++) {
		const struct port_reading *reading = &after->ports[port];

		if (!reading->counters)
			continue;
		count_errors(health, before, after, port, thresholds);
		count_congestion(health, key_of(fabric, port), is_congested(reading, thresholds));
	}
}

unsigned health_threshold(const struct policy_thresholds *thresholds, enum finding finding)
{
	return *(const unsigned *)((const char *)thresholds + rules[finding].threshold);
}

enum finding health_finding_of(enum counter counter)
{
	for (enum finding finding = 0; finding < (unsigned)ERROR_FINDING_COUNT; finding++)
		if (rules[finding].counters >> counter & 1)
			return finding;
	return FINDING_COUNT;
}

uint64_t health_recent(const struct health_watch *health, const struct fabric *fabric, port_id port,
		       enum finding finding)
{
	const struct record *record = find(health, key_of(fabric, port));

	return record ? sum_slots(record, finding) : 0;
}

static void judge_errors(struct record *record, const struct policy_thresholds *thresholds)
{
	unsigned open = record->open & ~ERROR_FINDINGS;

	for (enum finding finding = 0; finding < (unsigned)ERROR_FINDING_COUNT; finding++) {
		uint64_t count = sum_slots(record, finding);
		uint64_t threshold = health_threshold(thresholds, finding);
		bool was_open = record->open >> finding & 1;

		if (threshold && (was_open ? 2 * count > threshold : count >= threshold))
			open |= 1U << finding;
	}
	record->open = open;
}

static uint64_t last_error_time(const struct health_watch *health, const struct record *record)
{
	static const uint32_t none[ERROR_FINDING_COUNT];
	unsigned age = 0;

	while (age < SLOTS &&
	       !memcmp(record->errors[(health->slot + SLOTS - age) % SLOTS], none, sizeof(none)))
		age++;
	return g_get_real_time() - age * SLOT_LENGTH;
}

/* For the next master: when the open findings change, and otherwise once a slot. */
static void store_findings(struct health_watch *health, struct record *record)
{
	struct stored_key key = stored_key_of(record->key);
	unsigned open = record->open & ERROR_FINDINGS;
	uint8_t value[VALUE_SIZE] = { 0 };

	if (!open)
		unstore(health, record);
	if (!open || (open == record->stored && record->stored_slot == health->slot) ||
	    (!record->stored && health->stored >= HEALTH_STORED_MAX))
		return;
	health->stored += !record->stored;
	record->stored = open;
	record->stored_slot = health->slot;
	field_put(value, VALUE_FINDINGS, open);
	field_put(value, VALUE_LAST_ERROR, last_error_time(health, record));
	for (enum finding finding = 0; finding < (unsigned)ERROR_FINDING_COUNT; finding++)
		field_put(value + VALUE_COUNTS_AT + 4 * finding, VALUE_COUNT,
			  MIN(sum_slots(record, finding), UINT32_MAX));
	ledger_put(health->ledger, LEDGER_FINDING, &key, sizeof(key), value, sizeof(value));
}

struct link_rate health_due_rate(const struct health_watch *health, const struct fabric *fabric,
				 port_id port)
{
	return link_due_rate(fabric, port, health->best_rate);
}

unsigned health_spared_cables(const struct health_watch *health)
{
	return health->spared;
}

static unsigned shortfalls(struct link_rate rate, struct link_rate due)
{
	return (rate.width && rate.width < due.width ? 1U << FINDING_NARROW_LINK : 0) |
	       (rate.speed && rate.speed < due.speed ? 1U << FINDING_SLOW_LINK : 0);
}

static unsigned judge_link(struct health_watch *health, const struct fabric *fabric, port_id id,
			   unsigned quality)
{
	const struct port *port = &fabric->ports[id];
	unsigned findings;

	if (port->peer == NO_PORT)
		return 0;
	findings = shortfalls(port->rate, health_due_rate(health, fabric, id));
	health->spared += !findings && id < port->peer &&
			  shortfalls(port->rate, link_supported_rate(fabric, id));
	return findings | (quality && quality <= POOR_QUALITY ? 1U << FINDING_LINK_QUALITY : 0);
}

static enum health health_of(const struct port_reading *reading)
{
	unsigned findings = reading->findings & ~reading->acknowledged;

	if (findings & ~(1U << FINDING_CONGESTION | 1U << FINDING_SILENT))
		return HEALTH_BAD;
	if (findings)
		return findings & 1U << FINDING_SILENT ? HEALTH_SILENT : HEALTH_CONGESTED;
	return reading->polled && !reading->misses ? HEALTH_GOOD : HEALTH_UNKNOWN;
}

void health_judge_totals(struct port_reading *reading, enum dialect dialect, uint64_t duration,
			 const struct policy_thresholds *thresholds)
{
	double hours = MAX((double)duration / SECONDS(3600), 1);

	for (enum finding finding = 0; finding < (unsigned)ERROR_FINDING_COUNT; finding++) {
		unsigned threshold = health_threshold(thresholds, finding);
		uint32_t count = 0;

		for (uint32_t left =
			     rules[finding].counters & ~pma_dialect(dialect)->routine_errors;
		     left; left &= left - 1)
			add_to(&count, MIN(reading->totals[__builtin_ctz(left)], UINT32_MAX));
		add_to(&reading->recent_errors, count);
		reading->findings |= (threshold && count >= threshold * hours) << finding;
	}
	reading->findings |= is_congested(reading, thresholds) << FINDING_CONGESTION;
	reading->health = health_of(reading);
}

void health_judge(struct health_watch *health, struct readings *readings,
		  const struct policy_thresholds *thresholds)
{
	const struct fabric *fabric = readings->fabric;

	health->best_rate = link_best_rate(fabric);
	health->spared = 0;
	for (port_id port = 0; port < fabric->port_count; port++) {
		struct port_reading *reading = &readings->ports[port];
		struct record *record;

		if (!reading->polled && !reading->counters)
			continue;
		record = find(health, key_of(fabric, port));
		if (record) {
			judge_errors(record, thresholds);
			store_findings(health, record);
		}
		reading->acknowledged = record ? record->acknowledged : 0;
		reading->recent_errors = record ? recent_errors(record) : 0;
		/* A node that has left has no problems, but finds its record when it returns. */
		reading->findings = 0;
		if (reading->polled)
			reading->findings =
				(record ? record->open : 0) |
				judge_link(health, fabric, port, reading->link_quality) |
				(reading->misses >= SILENT_POLLS) << FINDING_SILENT;
		reading->health = health_of(reading);
	}
}
