#include "sm/policy/grants/members.h"
#include "sm/policy/pattern.h"

struct members {
	const struct policy *policy;
	const struct fabric *fabric;
	port_id own_port;
	struct description_index *descriptions; /* made when first needed, as the lists are */
	GArray *builtin[MEMBER_PORT + 1];
	GArray **groups;
	uint32_t *last_list; /* by port: the serial number of the last list that took it */
	uint32_t list_serial;
};

struct members *members_new(const struct policy *policy, const struct fabric *fabric,
			    port_id own_port)
{
	struct members *members = g_new0(struct members, 1);

	members->policy = policy;
	members->fabric = fabric;
	members->own_port = own_port;
	members->groups = g_new0(GArray *, policy->groups.count);
	members->last_list = g_new0(uint32_t, fabric->port_count);
	return members;
}

void members_free(struct members *members)
{
	for (unsigned i = 0; i < G_N_ELEMENTS(members->builtin); i++)
		g_clear_pointer(&members->builtin[i], g_array_unref);
	for (unsigned i = 0; i < members->policy->groups.count; i++)
		g_clear_pointer(&members->groups[i], g_array_unref);
	description_index_free(members->descriptions);
	g_free(members->groups);
	g_free(members->last_list);
	g_free(members);
}

static GArray *start_list(struct members *members, GArray *used)
{
	members->list_serial++;
	return used ? g_array_set_size(used, 0) : g_array_new(FALSE, FALSE, sizeof(port_id));
}

/* `type` is a node type to keep to, or 0. */
static void add_port(struct members *members, GArray *list, port_id port, unsigned type)
{
	const struct fabric *fabric = members->fabric;

	if (port == NO_PORT || members->last_list[port] == members->list_serial ||
	    (type && node_of(fabric, port)->type != type) ||
	    !(port_is_addressable(fabric, port) || port == members->own_port))
		return;
	members->last_list[port] = members->list_serial;
	g_array_append_val(list, port);
}

static void add_node(struct members *members, GArray *list, node_id id, unsigned type)
{
	if (id == NO_NODE)
		return;

	const struct node *node = &members->fabric->nodes[id];
	unsigned last = node_is_switch(node) ? 0 : node->port_count;

	for (unsigned number = 0; number <= last; number++)
		add_port(members, list, node->first_port + number, type);
}

static void add_type(struct members *members, GArray *list, unsigned type)
{
	for (node_id node = 0; node < members->fabric->node_count; node++)
		add_node(members, list, node, type);
}

static void add_pattern(struct members *members, GArray *list, const char *pattern, unsigned type)
{
	g_autoptr(GArray) nodes = g_array_new(FALSE, FALSE, sizeof(node_id));

	if (!members->descriptions)
		members->descriptions = description_index_new(members->fabric);
	description_index_find(members->descriptions, pattern, nodes);
	for (unsigned i = 0; i < nodes->len; i++)
		if (!members->fabric->nodes[g_array_index(nodes, node_id, i)].absent)
			add_node(members, list, g_array_index(nodes, node_id, i), type);
}

GArray *members_by_pattern(struct members *members, const struct policy_group *group,
			   const char *pattern)
{
	GArray *list = start_list(members, NULL);

	add_pattern(members, list, pattern, group->type);
	return list;
}

static void add_group(struct members *members, GArray *list, const struct policy_group *group)
{
	const struct fabric *fabric = members->fabric;

	if (group->whole_type)
		add_type(members, list, group->type);
	for (unsigned i = 0; i < group->port_guids.count; i++)
		add_port(members, list, fabric_find_port(fabric, group->port_guids.at[i]),
			 group->type);
	for (unsigned i = 0; i < group->node_guids.count; i++)
		add_node(members, list, fabric_find_node(fabric, group->node_guids.at[i]),
			 group->type);
	for (unsigned i = 0; i < group->descriptions.count; i++)
		add_pattern(members, list, group->descriptions.at[i], group->type);
}

static void add_managers(struct members *members, GArray *list)
{
	const struct policy_manager *manager = &members->policy->manager;

	add_port(members, list, members->own_port, 0);
	for (unsigned i = 0; i < manager->allowed.count; i++) {
		port_id port = fabric_find_port(members->fabric, manager->allowed.at[i]);

		if (port != NO_PORT && !node_of(members->fabric, port)->absent)
			add_port(members, list, port, 0);
	}
}

const GArray *members_ports(struct members *members, const struct policy_member *member)
{
	GArray **list = member->kind == MEMBER_GROUP ? &members->groups[member->group] :
						       &members->builtin[member->kind];

	if (*list && member->kind != MEMBER_PORT)
		return *list;
	*list = start_list(members, *list);
	if (member->kind == MEMBER_PORT)
		add_port(members, *list, fabric_find_port(members->fabric, member->port_guid), 0);
	else if (member->kind == MEMBER_GROUP)
		add_group(members, *list, &members->policy->groups.at[member->group]);
	else if (member->kind == MEMBER_MANAGERS)
		add_managers(members, *list);
	else
		add_type(members, *list, member->kind);
	return *list;
}
