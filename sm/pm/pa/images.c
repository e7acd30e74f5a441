#include "sm/pm/pa/images.h"

#include <glib.h>

#include "sm/pm/pa/layout.h"

enum { KEPT_BYTES_MAX = 64 << 20, KEPT_MIN = 2, FREEZE_SHIFT = 32, YEAR = 365 * 86400 };

#define LACK_MEMORY SECONDS(5)
#define ID_LATEST 0
#define ID_BY_TIME UINT64_MAX

static struct image hold(const struct readings *readings, const struct readings *before,
			 uint64_t id)
{
	return (struct image){ shared_hold(readings), shared_hold(before), id };
}

static void drop(struct image *image)
{
	shared_release(image->readings);
	shared_release(image->before);
	*image = (struct image){ 0 };
}

unsigned images_room(const struct readings *readings, uint64_t *bytes)
{
	uint64_t each = (readings->fabric->port_count + 1) *
			(sizeof(struct port_reading) +
			 sizeof(uint64_t) * readings->lane_count * LANE_COUNTER_COUNT);
	unsigned room = CLAMP(KEPT_BYTES_MAX / each, KEPT_MIN, IMAGES_MAX);

	*bytes = room * each;
	return room;
}

void images_add(struct images *images, const struct readings *readings)
{
	struct image image = hold(readings, images->kept[0].readings, readings->number);
	uint64_t bytes;

	while (images->count >= images_room(readings, &bytes))
		drop(&images->kept[--images->count]);
	memmove(images->kept + 1, images->kept, images->count++ * sizeof(image));
	images->kept[0] = image;
}

void images_clear(struct images *images)
{
	while (images->count)
		drop(&images->kept[--images->count]);
	images_expire(images, NEVER);
}

void images_expire(struct images *images, uint64_t now)
{
	for (unsigned i = 0; i < FREEZES_MAX; i++)
		if (images->freezes[i].until <= now)
			drop(&images->freezes[i].image);
	for (unsigned i = 0; i < RECALLS_MAX; i++) {
		if (images->recalls[i].until > now)
			continue;
		drop(&images->recalls[i].image);
		images->recalls[i] = (struct recalled){ 0 };
	}
}

void images_recall(struct images *images, struct wish wish, struct image image, uint64_t now)
{
	struct recalled *stalest = images->recalls;

	for (unsigned i = 0; i < RECALLS_MAX; i++)
		if (images->recalls[i].until < stalest->until)
			stalest = &images->recalls[i];
	drop(&stalest->image);
	*stalest = (struct recalled){ wish, image,
				      now + (image.readings ? FREEZE_LEASE : LACK_MEMORY) };
}

static const struct image *by_wish(struct images *images, struct wish wish, uint64_t now)
{
	for (struct recalled *one = images->recalls;
	     wish.time && one < images->recalls + RECALLS_MAX; one++) {
		const struct readings *readings = one->image.readings;

		if ((one->wish.time != wish.time || one->wish.offset != wish.offset) &&
		    (!readings || wish.offset || wish.time <= one->image.before->time ||
		     wish.time > readings->time))
			continue;
		if (!readings)
			return NULL;
		one->until = now + FREEZE_LEASE;
		return &one->image;
	}
	images->wish = wish;
	return NULL;
}

static const struct image *by_number(const struct images *images, uint64_t number)
{
	for (unsigned i = 0; i < images->count; i++)
		if (images->kept[i].id == number)
			return &images->kept[i];
	return NULL;
}

/* In seconds since 1970. A small negative time counts back from the latest. */
static int64_t time_in(const struct images *images, const uint8_t *id)
{
	uint32_t wanted = field_get(id, PA_IMAGE_TIME);

	if ((int32_t)wanted < 0 && (int32_t)wanted > -YEAR)
		return (int64_t)(images->kept[0].readings->time / SECONDS(1)) + (int32_t)wanted;
	return wanted;
}

/* The nearest, if it is within one interval. */
static const struct image *by_time(const struct images *images, int64_t time)
{
	const struct image *best = NULL;
	int64_t least = 0;

	for (unsigned i = 0; i < images->count; i++) {
		const struct readings *readings = images->kept[i].readings;
		int64_t distance = ABS((int64_t)(readings->time / SECONDS(1)) - time);

		if (SECONDS(distance) <= readings->interval && (!best || distance < least)) {
			best = &images->kept[i];
			least = distance;
		}
	}
	return best;
}

static const struct image *by_id(struct images *images, uint64_t id, uint64_t now)
{
	for (unsigned i = 0; i < FREEZES_MAX; i++) {
		if (images->freezes[i].image.id == id) {
			images->freezes[i].until = now + FREEZE_LEASE;
			return &images->freezes[i].image;
		}
	}
	return by_number(images, id);
}

/* Before the oldest that is kept, it goes on through history. */
static const struct image *by_offset(struct images *images, const struct image *image,
				     int32_t offset, uint64_t now)
{
	const struct image *oldest = &images->kept[images->count - 1];
	int64_t beyond = (int64_t)(image->readings->number - oldest->id) + offset;

	if (image->readings->number < oldest->id)
		return by_wish(images, (struct wish){ image->readings->time, offset }, now);
	if (beyond >= 0)
		return by_number(images, oldest->id + beyond);
	return by_wish(
		images,
		(struct wish){ (oldest->before ?: oldest->readings)->time, (int32_t)beyond + 1 },
		now);
}

const struct image *images_find(struct images *images, const uint8_t *id, uint64_t now)
{
	uint64_t number = field_get(id, PA_IMAGE_NUMBER);
	int32_t offset = (int32_t)field_get(id, PA_IMAGE_OFFSET);
	const struct image *image;

	if (!images->count)
		return NULL;
	if (number == ID_BY_TIME) {
		int64_t time = MAX(time_in(images, id), 0);

		image = by_time(images, time);
		if (!image && SECONDS(time) < images->kept[0].readings->time)
			return by_wish(images, (struct wish){ SECONDS(time), offset }, now);
	} else if (number & IMAGE_RECALLED) {
		return by_wish(images, (struct wish){ number & ~IMAGE_RECALLED, offset }, now);
	} else {
		image = number == ID_LATEST ? &images->kept[0] : by_id(images, number, now);
	}
	return image && offset ? by_offset(images, image, offset, now) : image;
}

void image_write_id(const struct image *image, uint8_t *id)
{
	field_put(id, PA_IMAGE_NUMBER, image->id);
	field_put(id, PA_IMAGE_OFFSET, 0);
	field_put(id, PA_IMAGE_TIME, image->readings->time / SECONDS(1));
}

const struct image *images_freeze(struct images *images, const struct image *image, uint64_t now)
{
	for (unsigned i = 0; i < FREEZES_MAX; i++) {
		struct freeze *freeze = &images->freezes[i];

		if (freeze->image.readings)
			continue;
		images->freezes_made = images->freezes_made % INT32_MAX + 1;
		freeze->image = hold(image->readings, image->before,
				     (uint64_t)images->freezes_made << FREEZE_SHIFT |
					     (uint32_t)image->readings->number);
		freeze->until = now + FREEZE_LEASE;
		return &freeze->image;
	}
	return NULL;
}

bool image_is_frozen(const struct image *image)
{
	return image->id >> FREEZE_SHIFT && !(image->id & IMAGE_RECALLED);
}

void images_release(struct images *images, const struct image *frozen)
{
	for (unsigned i = 0; i < FREEZES_MAX; i++)
		if (&images->freezes[i].image == frozen)
			drop(&images->freezes[i].image);
}
