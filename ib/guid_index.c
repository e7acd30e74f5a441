#include "ib/guid_index.h"

#include <glib.h>

#include "ib/base/shared.h"

enum { SMALLEST_BITS = 6 };

struct entry {
	uint64_t guid; /* 0 if free */
	uint32_t value;
};

struct guid_index {
	struct shared shared;
	uint32_t used, bits;
	struct entry entries[];
};

static size_t bytes_for(unsigned bits)
{
	return sizeof(struct guid_index) + (sizeof(struct entry) << bits);
}

static struct entry *entry_for(const struct guid_index *index, uint64_t guid)
{
	uint32_t at = (guid ^ guid >> 29) * 0x9e3779b97f4a7c15 >> (64 - index->bits);

	while (index->entries[at].guid && index->entries[at].guid != guid)
		at = (at + 1) & ((1U << index->bits) - 1);
	return (struct entry *)&index->entries[at];
}

static void put(struct guid_index *index, struct entry entry)
{
	struct entry *place = entry_for(index, entry.guid);

	index->used += !place->guid;
	*place = entry;
}

static bool is_live(const struct entry *entry)
{
	return entry->guid && entry->value != UINT32_MAX;
}

/* A private copy, a quarter full at most, without the removed entries. */
static struct guid_index *rebuild(const struct guid_index *old)
{
	uint32_t size = old ? 1U << old->bits : 0, live = 0;

	for (uint32_t at = 0; at < size; at++)
		live += is_live(&old->entries[at]);
	unsigned bits = MAX(SMALLEST_BITS, g_bit_storage(live) + 1 + (live & (live - 1) ? 1 : 0));
	struct guid_index *index = g_malloc0(bytes_for(bits));

	shared_init(index, g_free);
	index->bits = bits;
	for (uint32_t at = 0; at < size; at++)
		if (is_live(&old->entries[at]))
			put(index, old->entries[at]);
	return index;
}

uint32_t guid_index_find(const struct guid_index *index, uint64_t guid)
{
	const struct entry *entry = index ? entry_for(index, guid) : NULL;

	return entry && entry->guid ? entry->value : UINT32_MAX;
}

void guid_index_set(struct guid_index **index, uint64_t guid, uint32_t value)
{
	struct guid_index *old = *index;

	if (!guid || guid_index_find(old, guid) == value)
		return;
	if (!old || !shared_is_sole(old) || old->used >= 1U << (old->bits - 1)) {
		*index = rebuild(old);
		shared_release(old);
	}
	put(*index, (struct entry){ guid, value });
}
