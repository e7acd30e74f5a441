#include "sm/core/device.h"

#include <glib.h>

#include "ib/base/shared.h"

struct item {
	uint64_t key;
	uint32_t offset, size;
};

/* Items are sorted by key. A forgotten item's bytes stay behind until the next copy. */
struct device {
	struct shared shared;
	struct item *items;
	uint8_t *bytes;
	uint32_t count, room, used, byte_room, waste;
};

static uint64_t key_of(uint16_t attribute, unsigned port, unsigned block)
{
	return (uint64_t)attribute << 32 | port << 16 | block;
}

static uint32_t first_from(const struct device *device, uint64_t key)
{
	uint32_t low = 0, high = device ? device->count : 0;

	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (device->items[middle].key < key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static const struct item *find(const struct device *device, uint64_t key)
{
	uint32_t at = first_from(device, key);

	return device && at < device->count && device->items[at].key == key ? &device->items[at] :
									      NULL;
}

const uint8_t *device_get(const struct device *device, uint16_t attribute, unsigned port,
			  unsigned block)
{
	const struct item *item = find(device, key_of(attribute, port, block));

	return item ? device->bytes + item->offset : NULL;
}

const uint8_t *device_get_map(const struct device *device, uint16_t attribute, unsigned out,
			      unsigned in)
{
	return device_get(device, attribute, out, in)			   ?:
		       device_get(device, attribute, out, DEVICE_ANY_PORT) ?:
		       device_get(device, attribute, DEVICE_ANY_PORT, DEVICE_ANY_PORT);
}

bool device_next(const struct device *device, uint16_t attribute, unsigned *at,
		 struct device_entry *entry)
{
	if (!*at)
		*at = first_from(device, key_of(attribute, 0, 0));
	if (!device || *at >= device->count || device->items[*at].key >> 32 != attribute)
		return false;
	const struct item *item = &device->items[(*at)++];

	*entry = (struct device_entry){ attribute, item->size, item->key >> 16, item->key,
					device->bytes + item->offset };
	return true;
}

static void destroy(void *object)
{
	struct device *device = object;

	g_free(device->items);
	g_free(device->bytes);
	g_free(device);
}

static struct device *edit(struct device **place)
{
	struct device *old = *place;

	if (old && shared_is_sole(old) && old->waste <= old->used / 2)
		return old;
	struct device *copy = g_new0(struct device, 1);

	shared_init(copy, destroy);
	if (old) {
		copy->count = copy->room = old->count;
		copy->items = g_memdup2(old->items, old->count * sizeof(struct item));
		copy->byte_room = old->used - old->waste;
		copy->bytes = g_malloc(copy->byte_room);
	}
	for (struct item *item = copy->items; old && item && item < copy->items + copy->count;
	     item++) {
		memcpy(copy->bytes + copy->used, old->bytes + item->offset, item->size);
		item->offset = copy->used;
		copy->used += item->size;
	}
	shared_release(old);
	return *place = copy;
}

static void forget_range(struct device **place, uint64_t first_key, uint64_t last_key)
{
	uint32_t first = first_from(*place, first_key), end = first_from(*place, last_key + 1);

	if (first == end)
		return;
	struct device *device = edit(place);

	for (uint32_t at = first; at < end; at++)
		device->waste += device->items[at].size;
	memmove(&device->items[first], &device->items[end],
		(device->count - end) * sizeof(struct item));
	device->count -= end - first;
}

static struct item *insert(struct device *device, uint64_t key, size_t size)
{
	uint32_t at = first_from(device, key);

	if (device->count == device->room) {
		device->room += device->room / 2 + 6;
		device->items = g_renew(struct item, device->items, device->room);
	}
	if (device->used + size > device->byte_room) {
		device->byte_room = (device->used + size) * 3 / 2;
		device->bytes = g_realloc(device->bytes, device->byte_room);
	}
	memmove(&device->items[at + 1], &device->items[at],
		(device->count++ - at) * sizeof(struct item));
	device->items[at] = (struct item){ key, device->used, size };
	device->used += size;
	return &device->items[at];
}

void device_put(struct device **place, uint16_t attribute, unsigned port, unsigned block,
		const void *data, size_t size)
{
	uint64_t key = key_of(attribute, port, block);
	const struct item *item = find(*place, key);

	if (item && item->size != size)
		forget_range(place, key, key);
	else if (item && memcmp((*place)->bytes + item->offset, data, size) == 0)
		return;
	struct device *device = edit(place);

	item = find(device, key) ?: insert(device, key, size);
	memcpy(device->bytes + item->offset, data, size);
}

void device_forget(struct device **place, uint16_t attribute, unsigned port, unsigned block)
{
	forget_range(place, key_of(attribute, port, block), key_of(attribute, port, block));
}

void device_forget_all(struct device **place, uint16_t attribute, unsigned port)
{
	forget_range(place, key_of(attribute, port == DEVICE_ANY_PORT ? 0 : port, 0),
		     key_of(attribute, port, UINT16_MAX));
}
