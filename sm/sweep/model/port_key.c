/* Names for ports that outlive the model's indexes. */
#include "sm/sweep/model/model.h"

enum { KEY_GUID = FIELD(0, 0, 64) };

struct port_key port_key_of(const struct fabric *fabric, port_id port)
{
	struct port_key key = { { 0 }, 0 };

	if (port != NO_PORT) {
		field_put(key.guid, KEY_GUID, node_of(fabric, port)->guid);
		key.number = fabric->ports[port].number;
	}
	return key;
}

port_id port_key_find(const struct fabric *fabric, const struct port_key *key)
{
	node_id node = fabric_find_node(fabric, port_key_guid(key));

	if (node == NO_NODE || fabric->nodes[node].absent ||
	    key->number > fabric->nodes[node].port_count)
		return NO_PORT;
	return port_id_of(fabric, node, key->number);
}

uint64_t port_key_guid(const struct port_key *key)
{
	return field_get(key->guid, KEY_GUID);
}

bool port_key_equal(const struct port_key *a, const struct port_key *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}
