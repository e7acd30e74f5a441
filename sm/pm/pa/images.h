/*
 * images: the latest polls, as the PA's clients know them. A client may freeze one under a lease,
 * and it then stays while newer ones come and go. Older ones are recalled from history.
 */
#pragma once

#include "ib/base/time.h"
#include "sm/core/readings.h"

enum { IMAGES_MAX = 10, FREEZES_MAX = 8, RECALLS_MAX = 3 };
#define IMAGE_RECALLED (UINT64_C(1) << 63)
#define FREEZE_LEASE SECONDS(60)

struct image {
	const struct readings *readings, *before; /* `before` is NULL in the first */
	uint64_t id; /* the poll's number, that of a freeze, or IMAGE_RECALLED and its time */
};

/* The image that holds a moment, or one so many before or after that. */
struct wish {
	uint64_t time; /* since 1970; 0 for no wish */
	int32_t offset;
};

/* All zeros is empty. */
struct images {
	struct image kept[IMAGES_MAX]; /* the newest first */
	unsigned count;
	struct freeze {
		struct image image;
		uint64_t until;
	} freezes[FREEZES_MAX];
	uint32_t freezes_made;
	struct recalled {
		struct wish wish;
		struct image image; /* without readings if history has none */
		uint64_t until;
	} recalls[RECALLS_MAX];
	struct wish wish; /* what images_find() has just lacked */
};

void images_add(struct images *images, const struct readings *readings);
void images_clear(struct images *images);
/* How many it keeps of this size, and the bytes that they take. */
unsigned images_room(const struct readings *readings, uint64_t *bytes);

/*
 * By an ID in wire format. Using a frozen one renews its lease. NULL if there is none, or with
 * `wish` set if history has yet to say.
 */
const struct image *images_find(struct images *images, const uint8_t *id, uint64_t now);
/* Takes over what history gave for that wish. */
void images_recall(struct images *images, struct wish wish, struct image image, uint64_t now);
void image_write_id(const struct image *image, uint8_t *id);

/* NULL if too many are frozen. */
const struct image *images_freeze(struct images *images, const struct image *image, uint64_t now);
bool image_is_frozen(const struct image *image);
void images_release(struct images *images, const struct image *frozen);
void images_expire(struct images *images, uint64_t now);
