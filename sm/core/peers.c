#include "sm/core/peers.h"

#include "ib/attr.h"

const char *sm_state_name(enum sm_state state)
{
	static const char *const names[] = { "inactive", "discovering", "standby", "master" };

	return names[state];
}

void sm_info_write(enum dialect dialect, const struct sm_info *info, uint8_t *data)
{
	const struct attr_layout *layout = attr_layout(dialect);

	field_put(data, layout->sm.guid, info->port_guid);
	field_put(data, layout->sm.key, info->sm_key);
	field_put(data, layout->sm.activity, info->activity);
	field_put(data, layout->sm.priority, info->priority);
	field_put(data, layout->sm.state, info->state);
}
