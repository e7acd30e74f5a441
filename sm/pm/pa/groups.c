/* Who is in each group, and the lists of its ports, nodes and links. */
#include "ib/attr_opa.h"
#include "ib/pma_opa.h"
#include "sm/pm/pa/query.h"
#include "sm/policy/grants/grants.h"

static const struct pa_group groups[] = {
	{ "All", 1 << NODE_ADAPTER | 1 << NODE_SWITCH | 1 << NODE_ROUTER, 0 },
	{ "HFIs", 1 << NODE_ADAPTER, 0 },
	{ "SWs", 1 << NODE_SWITCH, 0 },
};

/* As the SA lists them: the applications' partition, the managers', and then the policy's others.
 */
bool pa_next_virtual_fabric(const struct grants *grants, unsigned *at, struct pa_group *group)
{
	const struct pa_group fixed[] = { { "Default", 0, grants_default_pkey(grants) },
					  { "Admin", 0, PKEY_DEFAULT } };
	const struct policy *policy = grants_policy(grants);

	if (*at < G_N_ELEMENTS(fixed)) {
		*group = fixed[(*at)++];

		const char *name = grants_partition_name(grants, group->pkey);

		group->name = name && strcmp(name, "default") != 0 ? name : group->name;
		return true;
	}
	while (*at - G_N_ELEMENTS(fixed) < policy->partitions.count) {
		const struct policy_partition *partition =
			&policy->partitions.at[(*at)++ - G_N_ELEMENTS(fixed)];

		*group = (struct pa_group){ partition->name, 0, partition->pkey };
		if (group->pkey && group->pkey != fixed[0].pkey && group->pkey != PKEY_DEFAULT)
			return true;
	}
	return false;
}

bool pa_next_group(const struct pa_query *query, unsigned *at, struct pa_group *group)
{
	if (query->virtual_fabric)
		return pa_next_virtual_fabric(query->snapshot->grants, at, group);
	if (*at >= G_N_ELEMENTS(groups))
		return false;
	*group = groups[(*at)++];
	return true;
}

/* A partition has its members' cables, and every cable between switches. */
static bool is_in_partition(const struct pa_query *query, port_id port)
{
	const struct fabric *fabric = query->fabric;
	port_id peer = fabric->ports[port].peer, present;

	if (end_port_of(fabric, port) != port) {
		if (peer == NO_PORT || node_is_switch(node_of(fabric, peer)))
			return true;
		port = peer;
	}
	present = fabric_find_port(query->snapshot->fabric, fabric->ports[port].guid);
	return present != NO_PORT &&
	       grants_membership(query->snapshot->grants, present, query->group.pkey);
}

bool pa_group_holds(const struct pa_query *query, port_id port)
{
	const struct fabric *fabric = query->fabric;

	if (port == NO_PORT || !query->image->readings->ports[port].polled ||
	    (fabric->ports[port].number && fabric->ports[port].peer == NO_PORT))
		return false;
	return query->virtual_fabric ? !query->group.pkey || is_in_partition(query, port) :
				       query->group.types >> node_of(fabric, port)->type & 1;
}

lid_t pa_lid_of(const struct fabric *fabric, port_id port)
{
	return fabric->ports[end_port_of(fabric, port)].lid;
}

/* Clients know only these codes, and read each as the Omni-Path rate just below it. */
uint8_t pa_rate_code(uint32_t mbps)
{
	static const uint32_t known[] = { 14000, 25000, 40000, 56000, 80000 };

	for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
		if (mbps <= known[i])
			return rate_code(known[i]);
	return rate_code(mbps);
}

enum pa_port_status pa_port_status(const struct image *image, port_id port)
{
	const struct port_reading *reading;

	if (port == NO_PORT)
		return PA_PORT_OK;
	reading = &image->readings->ports[port];
	if (!reading->polled)
		return PA_PORT_SKIPPED;
	return reading->misses ? PA_PORT_SILENT : reading->cleared ? PA_PORT_CLEARED : PA_PORT_OK;
}

uint16_t pa_list_groups(struct pa_query *query)
{
	struct pa_group group;

	for (unsigned at = 0; pa_next_group(query, &at, &group);) {
		uint8_t *record = pa_add_record(query);

		pa_write_name(record, group.name);
		if (query->image_id)
			image_write_id(query->image, record + PA_GROUP_IMAGE_AT);
	}
	return 0;
}

static uint8_t *add_member(struct pa_query *query, port_id port)
{
	const struct node *node = node_of(query->fabric, port);
	uint8_t *record = pa_add_record(query);

	image_write_id(query->image, record);
	field_put(record, PA_MEMBER_GUID, node->guid);
	pa_write_name(record + PA_MEMBER_NAME_AT, node->description);
	field_put(record, PA_MEMBER_LID, pa_lid_of(query->fabric, port));
	return record;
}

uint16_t pa_list_members(struct pa_query *query)
{
	for (port_id port = 0; port < query->fabric->port_count; port++)
		if (pa_group_holds(query, port))
			field_put(add_member(query, port), PA_MEMBER_PORT,
				  query->fabric->ports[port].number);
	return 0;
}

static bool is_wanted_node(const struct pa_query *query, port_id port)
{
	const char *name = (const char *)query->request + PA_NODE_WANTED_NAME_AT;
	uint64_t guid = field_get(query->request, PA_NODE_WANTED_GUID);
	lid_t lid = field_get(query->request, PA_NODE_WANTED_LID);
	const struct node *node = node_of(query->fabric, port);

	return (!guid || guid == node->guid) && (!lid || lid == pa_lid_of(query->fabric, port)) &&
	       (!*name || !strncmp(name, node->description, PA_NAME_SIZE - 1));
}

uint16_t pa_list_nodes(struct pa_query *query)
{
	const struct fabric *fabric = query->fabric;
	port_id listed = NO_PORT;
	uint8_t *record = NULL;

	for (port_id port = 0; port < fabric->port_count; port++) {
		if (!pa_group_holds(query, port) || !is_wanted_node(query, port))
			continue;
		if (!record || end_port_of(fabric, port) != listed) {
			listed = end_port_of(fabric, port);
			record = add_member(query, port);
			field_put(record, PA_NODE_TYPE, node_of(fabric, port)->type);
		}
		field_put(record + PA_NODE_PORT_MASK_AT,
			  OPA_PMA_PORT_BIT(fabric->ports[port].number), 1);
	}
	return 0;
}

static void add_link(struct pa_query *query, port_id id)
{
	const struct fabric *fabric = query->fabric;
	const struct port *port = &fabric->ports[id];
	unsigned width = 1U << port->rate.width >> 1;
	uint8_t *record = pa_add_record(query);

	image_write_id(query->image, record);
	field_put(record, PA_LINK_FROM_LID, pa_lid_of(fabric, id));
	field_put(record, PA_LINK_TO_LID, pa_lid_of(fabric, port->peer));
	field_put(record, PA_LINK_FROM_PORT, port->number);
	field_put(record, PA_LINK_TO_PORT, fabric->ports[port->peer].number);
	field_put(record, PA_LINK_MTU, port->mtu);
	field_put(record, PA_LINK_SPEED, opa_speed_bit(port->rate.speed));
	field_put(record, PA_LINK_WIDTHS, width);
	field_put(record, field_at(PA_LINK_WIDTHS, 1), width);
	field_put(record, PA_LINK_STATUSES, pa_port_status(query->image, id));
	field_put(record, field_at(PA_LINK_STATUSES, 1), pa_port_status(query->image, port->peer));
}

/* With no LID, each link is listed once. */
uint16_t pa_list_links(struct pa_query *query)
{
	unsigned number = field_get(query->request, PA_LINK_WANTED_PORT);
	lid_t lid = field_get(query->request, PA_LINK_WANTED_LID);

	for (port_id id = 0; id < query->fabric->port_count; id++) {
		const struct port *port = &query->fabric->ports[id];

		if (port->peer == NO_PORT || !pa_group_holds(query, id))
			continue;
		if (lid ? lid == pa_lid_of(query->fabric, id) &&
				    (number == PA_ANY_PORT || number == port->number) :
			  id < port->peer || !pa_group_holds(query, port->peer))
			add_link(query, id);
	}
	return 0;
}
