/*
 * A copy of the local port's P_Key table.
 *
 * Reading the table is slow on real devices, and libibumad does not report changes. So it is read
 * again when the back end says so, when this process has written it, when a key is missing, and
 * when the copy has grown old. Another manager may write it too, so an entry that is in use is
 * checked by itself, and much more often.
 */
#include "ib/base/time.h"
#include "mai/state.h"

#define MAX_AGE SECONDS(2)
#define MAX_AGE_ON_MISS MILLISECONDS(50)
#define MAX_AGE_IN_USE MILLISECONDS(50)

void pkeys_forget(void *port)
{
	struct pkey_cache *cache = &((struct port *)port)->pkeys;

	cache->changes++;
	cache->count = 0;
	cache->read_at = NEVER;
}

static bool is_fresh(const struct port *port, uint64_t max_age)
{
	uint64_t read_at = port->pkeys.read_at;

	return read_at != NEVER && port_now(port) - read_at < max_age;
}

static void refresh(struct port *port, uint64_t max_age)
{
	struct pkey_cache *cache = &port->pkeys;
	uint16_t keys[HW_PKEYS_MAX];

	if (!port->hw || is_fresh(port, max_age))
		return;
	pthread_mutex_lock(&cache->lock);
	for (bool again = !is_fresh(port, max_age); again;) {
		unsigned changes = cache->changes;
		int count = port->backend->ops->read_pkeys(port->hw, keys, HW_PKEYS_MAX);

		for (int i = 0; i < count; i++)
			cache->keys[i] = keys[i];
		if (count >= 0)
			cache->count = count;
		cache->read_at = port_now(port);
		again = changes != cache->changes;
	}
	pthread_mutex_unlock(&cache->lock);
}

uint16_t pkeys_cached(const struct port *port, unsigned index)
{
	return index < port->pkeys.count ? port->pkeys.keys[index] : 0;
}

uint16_t pkeys_at(struct port *port, unsigned index)
{
	if (!pkeys_cached(port, index))
		refresh(port, MAX_AGE_ON_MISS);
	return pkeys_cached(port, index);
}

static int search(const struct port *port, uint16_t pkey)
{
	unsigned count = port->pkeys.count;

	for (unsigned i = 0; i < count; i++)
		if (port->pkeys.keys[i] == pkey)
			return i;
	return -1;
}

static bool has_changed(struct port *port, unsigned index)
{
	const struct hw_ops *ops = port->backend->ops;
	struct pkey_cache *cache = &port->pkeys;

	if (!ops->read_pkey || !port->hw || is_fresh(port, MAX_AGE_IN_USE) ||
	    port_now(port) - cache->checked_at[index] < MAX_AGE_IN_USE)
		return false;
	int key = ops->read_pkey(port->hw, index);

	cache->checked_at[index] = port_now(port);
	return key >= 0 && key != cache->keys[index];
}

int pkeys_find(struct port *port, uint16_t pkey)
{
	uint16_t first = pkey ? pkey : PKEY_DEFAULT | PKEY_FULL;
	uint16_t second = pkey ? pkey | PKEY_FULL : PKEY_DEFAULT;
	int index;

	refresh(port, MAX_AGE);
	index = search(port, first);
	if (index >= 0 && !has_changed(port, index))
		return index;
	refresh(port, MAX_AGE_ON_MISS);
	index = search(port, first);
	return index >= 0 ? index : search(port, second);
}

unsigned pkeys_strongest(struct port *port, unsigned index)
{
	uint16_t pkey = pkeys_at(port, index);
	int full;

	if (!pkey || pkey & PKEY_FULL)
		return index;
	refresh(port, MAX_AGE);
	full = search(port, pkeys_cached(port, index) | PKEY_FULL);
	return full < 0 ? index : (unsigned)full;
}

Status_t mai_pkey_index(IBhandle_t fd, uint16_t pkey, uint16_t *index)
{
	struct port *port;
	Status_t status = index ? channel_port_lock(fd, &port) : VSTATUS_ILLPARM;
	int found;

	if (status)
		return status;
	found = pkeys_find(port, pkey);
	if (!port_is_present(port))
		status = VSTATUS_NODEV;
	else if (found < 0)
		status = VSTATUS_NOT_FOUND;
	else
		*index = found;
	port_unlock(port);
	return status;
}

uint16_t mai_get_default_pkey(void)
{
	uint16_t pkey = PKEY_DEFAULT | PKEY_FULL;

	if (admin_lock())
		return pkey;
	for (struct port *port = mai_instance.ports; port < mai_instance.ports + PORTS_MAX; port++)
		if (port->hw) {
			refresh(port, MAX_AGE);
			pkey = pkeys_cached(port, 0);
			break;
		}
	pthread_mutex_unlock(&mai_instance.admin);
	return pkey;
}
