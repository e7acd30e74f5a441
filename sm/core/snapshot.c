#include "sm/core/snapshot.h"

#include <glib.h>
#include <infiniband/umad_sm.h>

#include "ib/attr.h"
#include "sm/core/device.h"

static void destroy(void *object)
{
	struct snapshot *snapshot = object;

	for (node_id node = 0; node < snapshot->fabric->node_count; node++)
		shared_release(snapshot->devices[node]);
	shared_release(snapshot->fabric);
	shared_release(snapshot->routes);
	shared_release(snapshot->policy);
	shared_release(snapshot->grants);
	shared_release(snapshot->named);
	g_free(snapshot->devices);
	g_free(snapshot->lid_owners);
	g_free(snapshot);
}

struct snapshot *snapshot_new(const struct fabric *fabric, const struct routes *routes,
			      struct device *const *devices, const struct policy *policy,
			      const struct grants *grants, port_id self)
{
	struct snapshot *snapshot = g_new(struct snapshot, 1);

	*snapshot = (struct snapshot){
		.fabric = shared_hold(fabric),
		.routes = shared_hold(routes),
		.devices = g_new0(const struct device *, fabric->node_count),
		.policy = shared_hold(policy),
		.grants = shared_hold(grants),
		.self = self,
		.top = fabric_top_lid(fabric),
		.mlid_count = MLID_COUNT,
	};
	shared_init(snapshot, destroy);
	snapshot->lid_owners = fabric_lid_owners(fabric, snapshot->top);
	for (node_id id = 0; id < fabric->node_count; id++) {
		const struct node *node = &fabric->nodes[id];

		if (node->absent)
			continue;
		if (devices)
			snapshot->devices[id] = shared_hold(devices[id]);
		if (node_is_switch(node) && node->mft_cap)
			snapshot->mlid_count = MIN(snapshot->mlid_count, node->mft_cap);
	}
	return snapshot;
}

uint64_t snapshot_m_key(const struct snapshot *snapshot, port_id port)
{
	const struct port *end = &snapshot->fabric->ports[port];
	const uint8_t *info =
		device_get(snapshot->devices[end->node], UMAD_SM_ATTR_PORT_INFO, end->number, 0);

	return info ? field_get(info, attr_layout(snapshot->fabric->dialect)->port.m_key) : 0;
}
