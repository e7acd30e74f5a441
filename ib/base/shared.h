/*
 * shared: reference-counted objects, and a slot through which one thread publishes them to others.
 *
 * An object has a `struct shared` as its first member. Once a second reference exists nobody
 * changes it: a writer makes a copy. GLib's counted boxes would do, but ThreadSanitizer cannot see
 * into them.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct shared {
	atomic_uint references;
	void (*destroy)(void *object);
};

/* The caller holds the first reference. `destroy` frees the object itself too. */
void shared_init(void *object, void (*destroy)(void *object));
/* Both accept NULL. */
void *shared_hold(const void *object);
void shared_release(const void *object);
bool shared_is_sole(const void *object);

struct slot {
	pthread_mutex_t lock;
	void *object;
};

void slot_init(struct slot *slot);
void slot_destroy(struct slot *slot);
/* Takes over the caller's reference. */
void slot_publish(struct slot *slot, const void *object);
/* A new reference to the latest object, or NULL before the first. */
void *slot_hold(struct slot *slot);
