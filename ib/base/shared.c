#include "ib/base/shared.h"

void shared_init(void *object, void (*destroy)(void *object))
{
	struct shared *shared = object;

	atomic_init(&shared->references, 1);
	shared->destroy = destroy;
}

void *shared_hold(const void *object)
{
	struct shared *shared = (struct shared *)object;

	if (shared)
		atomic_fetch_add_explicit(&shared->references, 1, memory_order_relaxed);
	return shared;
}

void shared_release(const void *object)
{
	struct shared *shared = (struct shared *)object;

	if (shared && atomic_fetch_sub(&shared->references, 1) == 1)
		shared->destroy(shared);
}

bool shared_is_sole(const void *object)
{
	return atomic_load(&((struct shared *)object)->references) == 1;
}

void slot_init(struct slot *slot)
{
	pthread_mutex_init(&slot->lock, NULL);
	slot->object = NULL;
}

void slot_destroy(struct slot *slot)
{
	shared_release(slot->object);
	pthread_mutex_destroy(&slot->lock);
}

void slot_publish(struct slot *slot, const void *object)
{
	pthread_mutex_lock(&slot->lock);
	void *previous = slot->object;

	slot->object = (void *)object;
	pthread_mutex_unlock(&slot->lock);
	shared_release(previous);
}

void *slot_hold(struct slot *slot)
{
	pthread_mutex_lock(&slot->lock);
	void *object = shared_hold(slot->object);

	pthread_mutex_unlock(&slot->lock);
	return object;
}
