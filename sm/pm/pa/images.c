#include "sm/pm/pa/images.h"

#include <glib.h>

#include "sm/pm/pa/layout.h"

enum { KEPT_BYTES_MAX = 64 << 20, KEPT_MIN = 2, FREEZE_SHIFT = 32, YEAR = 365 * 86400 };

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

unsigned images_room(const struct fabric *fabric, uint64_t *bytes)
{
	uint64_t each = (fabric->port_count + 1) * sizeof(struct port_reading);
	unsigned room = CLAMP(KEPT_BYTES_MAX / each, KEPT_MIN, IMAGES_MAX);

	*bytes = room * each;
	return room;
}

void images_add(struct images *images, const struct readings *readings)
{
	struct image image = hold(readings, images->kept[0].readings, readings->number);
	uint64_t bytes;

	while (images->count >= images_room(readings->fabric, &bytes))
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
}

static const struct image *by_number(const struct images *images, uint64_t number)
{
	for (unsigned i = 0; i < images->count; i++)
		if (images->kept[i].id == number)
			return &images->kept[i];
	return NULL;
}

/* The nearest, if it is within one interval. A small negative time counts back from the latest. */
static const struct image *by_time(const struct images *images, uint32_t wanted)
{
	const struct image *best = NULL;
	int64_t time = wanted, least = 0;

	if ((int32_t)wanted < 0 && (int32_t)wanted > -YEAR)
		time = (int64_t)(images->kept[0].readings->time / SECONDS(1)) + (int32_t)wanted;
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

const struct image *images_find(struct images *images, const uint8_t *id, uint64_t now)
{
	uint64_t number = field_get(id, PA_IMAGE_NUMBER);
	int32_t offset = (int32_t)field_get(id, PA_IMAGE_OFFSET);
	const struct image *image;

	if (!images->count)
		return NULL;
	if (number == ID_LATEST)
		image = &images->kept[0];
	else if (number == ID_BY_TIME)
		image = by_time(images, field_get(id, PA_IMAGE_TIME));
	else
		image = by_id(images, number, now);
	return image && offset ? by_number(images, image->readings->number + offset) : image;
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
	return image->id >> FREEZE_SHIFT;
}

void images_release(struct images *images, const struct image *frozen)
{
	for (unsigned i = 0; i < FREEZES_MAX; i++)
		if (&images->freezes[i].image == frozen)
			drop(&images->freezes[i].image);
}
