#include "sm/daemon/editions.h"

#include <errno.h>
#include <zlib.h>

#include "ib/wire.h"
#include "sm/policy/shared.h"

/*
 * The ledger chooses the greater of two records: the later generation, and then the one with
 * partitions. The digests follow, its own and then the past ones, and last the compressed bytes.
 */
enum {
	RECORD_GENERATION = FIELD(0, 0, 64),
	RECORD_FLAGS = FIELD(8, 0, 8),
	RECORD_SIZE = FIELD(9, 0, 32),
	RECORD_PACKED_SIZE = FIELD(13, 0, 32),
	RECORD_DIGEST_COUNT = FIELD(17, 0, 16),
	RECORD_DIGESTS_AT = 19,
};

#define GENERATION_MAX ((uint64_t)INT64_MAX)

struct digest digest_of(GBytes *bytes)
{
	g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
	uint8_t whole[32];
	struct digest digest;

	g_checksum_update(sum, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
	g_checksum_get_digest(sum, whole, &(gsize){ sizeof(whole) });
	memcpy(digest.bytes, whole, sizeof(digest.bytes));
	return digest;
}

bool digest_equal(struct digest a, struct digest b)
{
	return memcmp(a.bytes, b.bytes, sizeof(a.bytes)) == 0;
}

static const uint8_t *bytes_of(const struct edition *edition)
{
	return g_bytes_get_data(edition->record, NULL);
}

static unsigned digest_count(const struct edition *edition)
{
	return edition->generation ? field_get(bytes_of(edition), RECORD_DIGEST_COUNT) : 0;
}

static const struct digest *digests_of(const struct edition *edition)
{
	return (const struct digest *)(bytes_of(edition) + RECORD_DIGESTS_AT);
}

/* Takes over `record`. */
static struct edition edition_of(GBytes *record)
{
	struct edition edition = { .record = record };
	const uint8_t *bytes = bytes_of(&edition);
	size_t size = g_bytes_get_size(record);
	size_t count = size >= RECORD_DIGESTS_AT ? field_get(bytes, RECORD_DIGEST_COUNT) : 0;

	if (!count || size < RECORD_DIGESTS_AT + count * sizeof(struct digest) +
				      field_get(bytes, RECORD_PACKED_SIZE))
		return edition;
	edition.generation = MIN(field_get(bytes, RECORD_GENERATION), GENERATION_MAX);
	edition.flags = field_get(bytes, RECORD_FLAGS);
	edition.digest = digests_of(&edition)[0];
	return edition;
}

static bool is_among(const struct digest *digests, unsigned count, struct digest digest)
{
	for (unsigned i = 0; i < count; i++)
		if (digest_equal(digests[i], digest))
			return true;
	return false;
}

bool editions_hold(const struct editions *editions, struct digest digest)
{
	for (unsigned i = 0; i < editions->count; i++)
		if (digest_equal(editions->at[i].digest, digest))
			return true;
	return false;
}

bool editions_have_held(const struct editions *editions, struct digest digest)
{
	for (const struct edition *each = editions->at; each < editions->at + editions->count;
	     each++)
		if (each->generation && is_among(digests_of(each), digest_count(each), digest))
			return true;
	return false;
}

/* A manager that starts alone, on an old or empty disk, may commit what others have left behind. */
static bool is_stale_start(const struct editions *editions, const struct edition *rival)
{
	const struct edition *chosen = &editions->at[0];

	if (!(rival->flags & EDITION_UNASKED))
		return false;
	if (chosen->flags & EDITION_PARTITIONED && !(rival->flags & ~EDITION_UNASKED))
		return true;
	return chosen->generation > rival->generation &&
	       editions_have_held(editions, rival->digest);
}

static void add(struct editions *editions, struct edition edition)
{
	editions->at[editions->count++] = edition;
	editions->mark += field_get(edition.digest.bytes, FIELD(0, 0, 64)) + edition.generation + 1;
}

static void read_rival(void *context, const struct ledger_record *record)
{
	struct editions *editions = context;
	struct edition rival = edition_of(g_bytes_new(record->value, record->value_size));

	if (editions->count == EDITIONS_MAX || editions_hold(editions, rival.digest) ||
	    is_stale_start(editions, &rival))
		g_bytes_unref(rival.record);
	else
		add(editions, rival);
}

uint64_t editions_received(struct ledger *ledger)
{
	return MAX(ledger_received_at(ledger, LEDGER_POLICY),
		   ledger_received_at(ledger, LEDGER_RIVAL_POLICY));
}

struct editions editions_read(struct ledger *ledger)
{
	struct editions editions = { .ledger = ledger, .received = editions_received(ledger) };
	GBytes *record = ledger_get(ledger, LEDGER_POLICY, "", 1);

	if (record) {
		add(&editions, edition_of(record));
		ledger_each(ledger, LEDGER_RIVAL_POLICY, read_rival, &editions);
	}
	return editions;
}

void editions_clear(struct editions *editions)
{
	while (editions->count)
		g_bytes_unref(editions->at[--editions->count].record);
}

GBytes *edition_unpack(const struct edition *edition, struct error *err)
{
	uLongf size = edition->generation ? field_get(bytes_of(edition), RECORD_SIZE) : 0;

	if (size && size <= POLICY_SHARED_MAX) {
		uint8_t *bytes = g_malloc(size);
		g_autoptr(GBytes) shared = g_bytes_new_take(bytes, size);

		if (uncompress(bytes, &size,
			       (const uint8_t *)(digests_of(edition) + digest_count(edition)),
			       field_get(bytes_of(edition), RECORD_PACKED_SIZE)) == Z_OK &&
		    size == g_bytes_get_size(shared) &&
		    digest_equal(digest_of(shared), edition->digest))
			return g_steal_pointer(&shared);
	}
	error_set(err, -EINVAL, "its record is damaged");
	return NULL;
}

struct sweeping {
	const struct editions *spared; /* or NULL */
	GPtrArray *keys;
};

static void note_rival(void *context, const struct ledger_record *record)
{
	struct sweeping *sweeping = context;
	g_autoptr(GBytes) value = g_bytes_new_static(record->value, record->value_size);
	struct edition rival = edition_of(value);
	const struct editions *spared = sweeping->spared;

	if (!spared || editions_hold(spared, rival.digest) || is_stale_start(spared, &rival))
		g_ptr_array_add(sweeping->keys, g_bytes_new(record->key, record->key_size));
}

static void delete_rivals(struct ledger *ledger, const struct editions *spared)
{
	g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);

	ledger_each(ledger, LEDGER_RIVAL_POLICY, note_rival, &(struct sweeping){ spared, keys });
	/* If a policy has arrived meanwhile, one of these may be ours, and the only copy of it. */
	if (spared && !editions_are_current(spared))
		return;
	for (unsigned i = 0; i < keys->len; i++)
		ledger_delete(ledger, LEDGER_RIVAL_POLICY, g_bytes_get_data(keys->pdata[i], NULL),
			      g_bytes_get_size(keys->pdata[i]));
}

void editions_tidy(const struct editions *editions)
{
	if (editions->count == 1)
		delete_rivals(editions->ledger, editions);
}

/* Adds the latest of each edition's digests to the one that is there. Returns how many are. */
static unsigned remember(const struct editions *editions, struct digest *digests)
{
	unsigned count = 1;

	for (unsigned age = 0; age < EDITIONS_REMEMBERED; age++)
		for (unsigned i = 0; i < editions->count && count <= EDITIONS_REMEMBERED; i++)
			if (age < digest_count(&editions->at[i]) &&
			    !is_among(digests, count, digests_of(&editions->at[i])[age]))
				digests[count++] = digests_of(&editions->at[i])[age];
	return count;
}

/* Returns the size of the record. */
static size_t pack(const struct editions *editions, GBytes *shared, unsigned flags, uint8_t *record)
{
	struct digest *digests = (struct digest *)(record + RECORD_DIGESTS_AT);
	size_t size = g_bytes_get_size(shared);
	uLongf packed_size = compressBound(size);
	uint64_t generation = 0;

	digests[0] = digest_of(shared);
	unsigned count = remember(editions, digests);
	uint8_t *packed = (uint8_t *)(digests + count);

	for (unsigned i = 0; i < editions->count; i++) {
		generation = MAX(generation, editions->at[i].generation);
		if (!(flags & EDITION_PARTITIONED) &&
		    editions->at[i].flags & (EDITION_PARTITIONED | EDITION_OPENED))
			flags |= EDITION_OPENED;
	}
	if (compress(packed, &packed_size, g_bytes_get_data(shared, NULL), size))
		g_error("no memory to compress the policy");
	field_put(record, RECORD_GENERATION, MIN(generation + 1, GENERATION_MAX));
	field_put(record, RECORD_FLAGS, flags);
	field_put(record, RECORD_SIZE, size);
	field_put(record, RECORD_PACKED_SIZE, packed_size);
	field_put(record, RECORD_DIGEST_COUNT, count);
	return packed + packed_size - record;
}

void editions_replace(struct editions *editions, GBytes *shared, unsigned flags)
{
	G_STATIC_ASSERT(POLICY_SHARED_MAX + POLICY_SHARED_MAX / 8 <= LEDGER_POLICY_MAX);
	g_autofree uint8_t *record =
		g_malloc0(RECORD_DIGESTS_AT + (EDITIONS_REMEMBERED + 2) * sizeof(struct digest) +
			  compressBound(g_bytes_get_size(shared)));
	size_t size = pack(editions, shared, flags, record);
	struct ledger *ledger = editions->ledger;

	if (!editions->count && flags & EDITION_UNASKED) {
		ledger_presume(ledger, LEDGER_POLICY, "", 1, record, size);
	} else {
		ledger_put(ledger, LEDGER_POLICY, "", 1, record, size);
		delete_rivals(ledger, NULL);
	}
	editions_clear(editions);
	*editions = editions_read(ledger);
}
