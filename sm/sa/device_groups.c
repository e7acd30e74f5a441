#include "sm/sa/device_groups.h"

#include <infiniband/umad_sm.h>

#include "sm/core/device.h"
#include "sm/policy/grants/members.h"
#include "sm/sa/devices.h"

/* Under the names that opa-fm gives them. They come first, and the policy's follow. */
static const struct policy_member built_in[] = {
	{ "All", .kind = MEMBER_ALL },
	{ "AllFIs", .kind = MEMBER_HOSTS },
	{ "AllSWs", .kind = MEMBER_SWITCHES },
};

enum { BUILT_IN = G_N_ELEMENTS(built_in) };

/* False for a built-in one whose name the policy has taken. */
static bool group_at(const struct policy *policy, unsigned index, struct policy_member *group)
{
	if (index >= BUILT_IN) {
		*group = (struct policy_member){ policy->groups.at[index - BUILT_IN].name,
						 .kind = MEMBER_GROUP, .group = index - BUILT_IN };
		return true;
	}
	*group = built_in[index];
	for (unsigned at = 0; at < policy->groups.count; at++)
		if (strcmp(policy->groups.at[at].name, group->name) == 0)
			return false;
	return true;
}

static void put_description(const struct sa_request *request, uint8_t *record, port_id end)
{
	const uint8_t *description =
		device_get(sa_device_of(request, end), UMAD_SM_ATTR_NODE_DESC, 0, 0);

	if (description)
		memcpy(sa_bytes(request->layout, record, "description"), description,
		       DESCRIPTION_SIZE - 1);
}

/* Starts a record with the group's name. False if the query is about another group. */
static bool name_group(const struct sa_request *request, unsigned index,
		       struct policy_member *group, uint8_t *record)
{
	const struct sa_field *name = sa_field(request->layout, "group");

	if (!group_at(request->snapshot->policy, index, group))
		return false;
	memset(record, 0, request->layout->size);
	sa_put_text(request->layout, record, "group", group->name);
	return !(request->pattern.components & sa_field_mask(name)) ||
	       sa_field_matches(name, &request->pattern, record);
}

bool list_group_names(struct sa *sa G_GNUC_UNUSED, struct sa_request *request)
{
	struct policy_member group;
	uint8_t record[SA_RECORD_MAX];

	for (unsigned index = 0; index < BUILT_IN + request->snapshot->policy->groups.count;
	     index++)
		if (name_group(request, index, &group, record))
			sa_add(request, record);
	return true;
}

static void offer_member(struct sa_request *request, const uint8_t *named, port_id id)
{
	const struct port *port = &request->snapshot->fabric->ports[id];
	uint8_t record[SA_RECORD_MAX];

	memcpy(record, named, request->layout->size);
	sa_put(request->layout, record, "lid", port->lid);
	sa_put(request->layout, record, "port", port->number);
	sa_put(request->layout, record, "port_guid", port->guid);
	put_description(request, record, id);
	sa_offer(request, record);
}

/* The cursor has the group in its upper half, and the place in it in the lower. */
bool list_group_members(struct sa *sa G_GNUC_UNUSED, struct sa_request *request)
{
	const struct snapshot *snapshot = request->snapshot;
	struct policy_member group;
	uint8_t named[SA_RECORD_MAX];

	if (!request->members)
		request->members = members_new(snapshot->policy,
					       snapshot->named ?: snapshot->fabric, snapshot->self);
	for (unsigned index = request->cursor >> 32;
	     index < BUILT_IN + snapshot->policy->groups.count;
	     request->cursor = (uint64_t)++index << 32) {
		if (sa_must_pause(request))
			return false;
		if (!name_group(request, index, &group, named))
			continue;
		const GArray *ports = members_ports(request->members, &group);

		request->work++;
		for (; (uint32_t)request->cursor < ports->len; request->cursor++) {
			port_id port = g_array_index(ports, port_id, (uint32_t)request->cursor);

			if (sa_must_pause(request))
				return false;
			if (port < snapshot->fabric->port_count &&
			    snapshot->fabric->ports[port].lid)
				offer_member(request, named, port);
		}
	}
	return true;
}

void visit_device_tree(struct sa *sa G_GNUC_UNUSED, struct sa_request *request, port_id end)
{
	const struct fabric *fabric = request->snapshot->fabric;
	const struct sa_layout *layout = request->layout;
	const struct node *node = node_of(fabric, end);
	uint8_t record[SA_RECORD_MAX];

	sa_start_record(request, layout, record, end, NULL, 0);
	sa_put(layout, record, "ports", node->port_count);
	sa_put(layout, record, "type", node->type);
	sa_put(layout, record, "port_guid", fabric->ports[end].guid);
	sa_put(layout, record, "system_guid", node->system_guid);
	put_description(request, record, end);

	/* Port n is bit n of one long integer. */
	uint8_t *active = sa_bytes(layout, record, "active_ports");

	for (unsigned number = 0; number <= node->port_count; number++)
		active[(UINT8_MAX - number) / 8] |=
			(fabric->ports[node->first_port + number].state == PORT_ACTIVE)
			<< number % 8;
	sa_offer(request, record);
}
