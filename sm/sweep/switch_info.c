#include "sm/sweep/switch_info.h"

/* An operation's `value` holds the number to set, with this bit if it is the multicast top. */
enum setting { UNICAST_TOP = 0, MULTICAST_TOP = 0x10000 };

struct operation switch_info_at(const struct sweep *sweep, node_id node,
				const struct operation_type *type)
{
	return (struct operation){ .type = type,
				   .port = port_id_of(sweep->fabric, node, 0),
				   .attribute = UMAD_SM_ATTR_SWITCH_INFO,
				   .size = sweep->layout->sw.size };
}

void switch_info_note(struct sweep *sweep, const struct operation *operation, const uint8_t *info)
{
	struct operation place = switch_info_at(sweep, node_id_of(sweep, operation->port), NULL);
	uint8_t copy[SMP_DATA_MAX];

	memcpy(copy, info, place.size);
	field_put(copy, sweep->layout->sw.port_state_change, 0);
	sweep->pending.freeze |= !switch_info_of(sweep, node_id_of(sweep, place.port));
	state_file(sweep, &place, copy);
	attr_read_switch_info(sweep->fabric, node_id_of(sweep, place.port), info);
}

lid_t switch_unicast_top(const struct sweep *sweep, node_id node)
{
	return MIN(LID_UNICAST_MAX,
		   field_get(switch_info_of(sweep, node), sweep->layout->sw.linear_top));
}

static void fill(struct sweep *sweep, const struct operation *operation, uint8_t *info)
{
	const struct attr_layout *layout = sweep->layout;
	node_id node = node_id_of(sweep, operation->port);

	memcpy(info, switch_info_of(sweep, node), operation->size);
	field_put(info, layout->sw.lifetime,
		  sweep->policy->subnet.switch_lifetime ?: sweep->dialect->switch_lifetime);
	if (!(operation->value & MULTICAST_TOP))
		field_put(info, layout->sw.linear_top, operation->value);
	else
		field_put(info, layout->sw.multicast_top,
			  sweep->dialect->first_mlid + (operation->value - MULTICAST_TOP) - 1);
	if (sweep->dialect->want_switch_info)
		sweep->dialect->want_switch_info(sweep, node, info);
}

static void failed(struct sweep *sweep, const struct operation *operation, int status)
{
	struct node_status *node = &sweep->nodes[node_id_of(sweep, operation->port)];

	node->top_failed |= !(operation->value & MULTICAST_TOP);
	node->multicast_stale |= (operation->value & MULTICAST_TOP) != 0;
	state_note_failure(sweep, operation, status);
}

/* The Set has put back the top, whose loss is how a reboot shows. */
static void answered(struct sweep *sweep, const struct operation *operation, const uint8_t *info)
{
	struct node_status *node = &sweep->nodes[node_id_of(sweep, operation->port)];

	switch_info_note(sweep, operation, info);
	if (!field_get(info, sweep->layout->sw.port_state_change) || node->change_left_set)
		return;
	node->suspect = node->top_failed = true;
	node->tables_current = false;
	state_note_failure(sweep, operation, STATUS_SILENT);
}

static void set(struct sweep *sweep, node_id node, enum setting setting, unsigned number)
{
	static const struct operation_type type = {
		.set = true, .alone = true, .fill = fill, .answered = answered, .failed = failed
	};
	struct operation operation = switch_info_at(sweep, node, &type);
	uint8_t wanted[SMP_DATA_MAX];

	operation.value = setting | number;
	fill(sweep, &operation, wanted);
	if (memcmp(wanted, switch_info_of(sweep, node), operation.size) != 0)
		exchange_add(sweep, operation, NULL);
}

void switch_set_unicast_top(struct sweep *sweep, node_id node, lid_t top)
{
	set(sweep, node, UNICAST_TOP, top);
}

void switch_set_multicast_top(struct sweep *sweep, node_id node, unsigned mlid_count)
{
	if (sweep->dialect->has_multicast_top(sweep, node))
		set(sweep, node, MULTICAST_TOP, mlid_count);
}
