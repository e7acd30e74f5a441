/* Takes out of a twin what could tell whose fabric it is. */
#include <infiniband/umad_sm.h>
#include <stdlib.h>

#include "ib/attr.h"
#include "ib/attr_vport.h"
#include "ib/twin/twin.h"

/* No vendor's: its second bit marks a GUID that was given locally. */
#define FIRST_GUID UINT64_C(0x0200000100000000)
#define DEFAULT_PREFIX UINT64_C(0xfe80000000000000)

/* The simulator gives the numbers between to an adapter's ports that have no cable. */
enum { GUID_STRIDE = 0x100, GUID = FIELD(0, 0, 64) };

static int compare_guids(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

/* Every GUID but 0, in order and each once. */
static GArray *collect_guids(const struct twin *twin)
{
	GArray *guids = g_array_new(false, false, sizeof(uint64_t));
	unsigned count = 0;

	for (node_id node = 0; node < twin->fabric->node_count; node++)
		g_array_append_val(guids, twin->fabric->nodes[node].guid);
	for (unsigned i = 0; i < twin->answers->len; i++) {
		const struct answer *answer = twin_answer(twin, i);
		struct byte_range range =
			twin_attribute(twin->fabric->dialect, answer->attribute)->guids;

		for (unsigned at = 0; answer->data && at < range.size; at += sizeof(uint64_t)) {
			uint64_t guid = field_get(answer->data + range.first + at, GUID);

			if (guid)
				g_array_append_val(guids, guid);
		}
	}
	g_array_sort(guids, compare_guids);
	for (uint64_t *all = (uint64_t *)(void *)guids->data, i = 0; i < guids->len; i++)
		if (!count || all[i] != all[count - 1])
			all[count++] = all[i];
	return g_array_set_size(guids, count);
}

static uint64_t stand_in(GArray *guids, uint64_t guid)
{
	unsigned rank;

	if (!g_array_binary_search(guids, &guid, compare_guids, &rank))
		return 0;
	return FIRST_GUID + (rank + UINT64_C(1)) * GUID_STRIDE;
}

static struct fabric *bare_copy(const struct fabric *from, GArray *guids)
{
	struct fabric *fabric = fabric_new(from->dialect);
	unsigned switches = 0, hosts = 0, aggregators = 0;

	for (const struct node *old = from->nodes; old < from->nodes + from->node_count; old++) {
		node_id id = fabric_add_node(fabric, old->type, stand_in(guids, old->guid),
					     old->port_count);
		char *name = fabric->nodes[id].description;

		if (node_is_switch(old))
			g_snprintf(name, DESCRIPTION_SIZE, "switch%u", switches++);
		else if (node_is_aggregation(old))
			g_snprintf(name, DESCRIPTION_SIZE, "an%u Aggregation Node", aggregators++);
		else
			g_snprintf(name, DESCRIPTION_SIZE, "node%05u", hosts++);
	}
	for (port_id port = 0; port < from->port_count; port++)
		if (from->ports[port].peer < port)
			fabric_connect(fabric, port, from->ports[port].peer);
	return fabric;
}

/* The other levels say in which rack or slot a port is, and unknown templates may hold anything. */
static void keep_only_plane(uint8_t *info)
{
	uint64_t template = field_get(info, HIERARCHY_TEMPLATE);
	bool known = template >= HIERARCHY_NDR && template <= HIERARCHY_XDR_PORT0;

	for (unsigned i = 0; i < HIERARCHY_LEVELS_MAX; i++) {
		uint32_t level = field_at(HIERARCHY_LEVEL, i);
		unsigned selector = field_get(info, level) >> HIERARCHY_SELECTOR_SHIFT;

		if (!known || (selector != HIERARCHY_PLANE && selector != HIERARCHY_PLANE_COUNT))
			field_put(info, level, 0);
	}
	field_put(info, HIERARCHY_TEMPLATE, template <= UINT8_MAX ? template : 0);
}

static void disguise_answer(const struct fabric *fabric, GArray *guids, const struct answer *answer)
{
	const struct twin_attribute *row = twin_attribute(fabric->dialect, answer->attribute);
	uint32_t prefix = attr_layout(fabric->dialect)->port.gid_prefix;

	for (unsigned at = 0; at < row->guids.size; at += sizeof(uint64_t)) {
		uint8_t *place = answer->data + row->guids.first + at;

		field_put(place, GUID, stand_in(guids, field_get(place, GUID)));
	}
	memset(answer->data + row->telling.first, 0, row->telling.size);
	if (row->is_name)
		memcpy(answer->data, node_of(fabric, answer->port)->description, DESCRIPTION_SIZE);
	if (answer->attribute == ATTR_VNODE_DESCRIPTION && answer->modifier >> VPORT_INDEX_SHIFT)
		g_snprintf((char *)answer->data, DESCRIPTION_SIZE, "%s-vm%u",
			   node_of(fabric, answer->port)->description,
			   answer->modifier >> VPORT_INDEX_SHIFT);
	if (answer->attribute == UMAD_SM_ATTR_PORT_INFO && field_get(answer->data, prefix))
		field_put(answer->data, prefix, DEFAULT_PREFIX);
	if (answer->attribute == UMAD_SM_ATTR_HIERARCHY_INFO)
		keep_only_plane(answer->data);
}

void twin_disguise(struct twin *twin)
{
	g_autoptr(GArray) guids = collect_guids(twin);
	struct fabric *fabric = bare_copy(twin->fabric, guids);

	shared_release(twin->fabric);
	twin->fabric = fabric;
	for (unsigned i = 0; i < twin->answers->len; i++)
		if (twin_answer(twin, i)->data)
			disguise_answer(fabric, guids, twin_answer(twin, i));
	twin_settle(twin);
}
