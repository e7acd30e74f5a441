#include "sm/core/modules.h"

#include <glib.h>

#include "ib/base/trie.h"

/* GUIDs that collide are far apart, and then one only hides the other. */
static uint64_t key_of(uint64_t guid, unsigned port)
{
	return guid * 257 + port;
}

const struct module_reading *modules_find(const struct modules *modules, uint64_t node_guid,
					  unsigned port)
{
	const struct module_reading *reading =
		trie_find((const struct trie *)modules, key_of(node_guid, port));

	return reading && reading->guid == node_guid ? reading : NULL;
}

const char *modules_serial(const struct modules *modules, const struct fabric *fabric, port_id port)
{
	const port_id ends[] = { port, fabric->ports[port].peer };

	for (size_t i = 0; i < G_N_ELEMENTS(ends) && ends[i] != NO_PORT; i++) {
		const struct module_reading *reading = modules_find(
			modules, node_of(fabric, ends[i])->guid, fabric->ports[ends[i]].number);

		if (reading && reading->module.serial[0])
			return reading->module.serial;
	}
	return "";
}

static void put(struct modules **modules, uint64_t key, const struct module_reading *reading)
{
	struct trie *trie = (struct trie *)*modules;

	trie_put(&trie, key, reading);
	*modules = (struct modules *)trie;
}

void modules_put(struct modules **modules, const struct module_reading *reading)
{
	struct module_reading *copy = g_memdup2(reading, sizeof(*reading));

	shared_init(copy, g_free);
	put(modules, key_of(reading->guid, reading->port), copy);
	shared_release(copy);
}

void modules_forget(struct modules **modules, uint64_t node_guid, unsigned port)
{
	if (modules_find(*modules, node_guid, port))
		put(modules, key_of(node_guid, port), NULL);
}
