/* Omni-Path's adaptive routing. Its settings are in SwitchInfo, and the plain table stays in force.
 */
#include "sm/sweep/adaptive/private.h"

enum {
	ALGORITHM = FIELD(78, 2, 3),
	THRESHOLD = FIELD(79, 1, 3),
	/* As under opa-fm: a random one of the least busy ports, once the queue is 80% full. */
	GREEDY_RANDOM = 2,
	FOUR_FIFTHS = 3,
};

static void want(uint8_t *info, bool on)
{
	field_put(info, OPA_SWITCH_ADAPTIVE_ROUTING, 0);
	field_put(info, OPA_SWITCH_ADAPTIVE_ENABLED, on);
	field_put(info, ALGORITHM, GREEDY_RANDOM);
	field_put(info, THRESHOLD, FOUR_FIFTHS);
}

static struct group_room room(const struct node *node, const uint8_t *info)
{
	if (!field_get(info, OPA_SWITCH_CAN_ADAPT) || node->port_count > OPA_GROUP_PORTS)
		return (struct group_room){ 0 };
	return (struct group_room){ field_get(info, OPA_SWITCH_PORT_GROUP_CAP),
				    MIN(opa_group_lids(info) - 1, LID_UNICAST_MAX) };
}

const struct adaptive_dialect omnipath_adaptive = {
	.probe = (step_fn *const[]){ reading_note_mode, NULL },
	.start = (step_fn *const[]){ tables_mark_all, tables_write_groups, tables_write_entries,
				     settings_enable, settings_note_on, NULL },
	.stop = (step_fn *const[]){ settings_prepare, waves_note_stopped, NULL },
	.want = want,
	.fields = (const uint32_t[]){ OPA_SWITCH_ADAPTIVE_ROUTING, OPA_SWITCH_PORT_GROUP_TOP, 0 },
	.group_top = OPA_SWITCH_PORT_GROUP_TOP,
	.room = room,
};
