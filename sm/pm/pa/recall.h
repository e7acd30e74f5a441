/*
 * recall: makes an image out of history.db, away from the PM's thread. Its running totals are the
 * latest poll's, less all that has been counted since.
 */
#pragma once

#include "sm/pm/history/archive.h"
#include "sm/pm/pa/images.h"

/* Its readings are NULL if history has none. The caller owns them. */
struct image recall_image(struct archive *archive, struct wish wish, const struct readings *latest);
