#include "sm/policy/tenants/host_index.h"

#include "sm/policy/pattern.h"

struct host_index {
	const struct fabric *fabric;
	struct description_index *index;
};

struct host_index *host_index_new(const struct fabric *fabric)
{
	return g_memdup2(&(struct host_index){ shared_hold(fabric), NULL },
			 sizeof(struct host_index));
}

void host_index_free(struct host_index *hosts)
{
	if (!hosts)
		return;
	description_index_free(hosts->index);
	shared_release(hosts->fabric);
	g_free(hosts);
}

const struct fabric *host_index_fabric(const struct host_index *hosts)
{
	return hosts->fabric;
}

void host_index_find(struct host_index *hosts, const char *member, GArray *guids)
{
	uint64_t guid = member_guid(member);

	if (guid) {
		g_array_append_val(guids, guid);
		return;
	}
	g_autoptr(GArray) nodes = g_array_new(false, false, sizeof(node_id));

	hosts->index = hosts->index ?: description_index_new(hosts->fabric);
	description_index_find(hosts->index, member, nodes);
	for (unsigned i = 0; i < nodes->len; i++) {
		const struct node *node = &hosts->fabric->nodes[g_array_index(nodes, node_id, i)];

		for (unsigned number = 1; node->type == NODE_ADAPTER && number <= node->port_count;
		     number++)
			if (port_is_addressable(hosts->fabric, node->first_port + number))
				g_array_append_val(
					guids,
					hosts->fabric->ports[node->first_port + number].guid);
	}
}

struct member_name host_index_name_of(const struct host_index *hosts, uint64_t port_guid)
{
	port_id port = fabric_find_port(hosts->fabric, port_guid);
	const struct node *node = port == NO_PORT ? NULL : node_of(hosts->fabric, port);
	struct member_name name =
		member_name_of_host(node && node->type == NODE_ADAPTER ? node->description : "");

	return member_guid(name.text) ? (struct member_name){ "" } : name;
}
