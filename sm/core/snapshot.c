#include "sm/core/snapshot.h"

#include <glib.h>
#include <infiniband/umad_sm.h>

#include "ib/attr.h"
#include "sm/core/device.h"

enum { DEVICES_AT_ONCE = 128 };

/* Holds or releases each device that the base lacks. There are few, so most are passed over. */
static unsigned count_own_devices(const struct snapshot *snapshot, bool holds)
{
	const struct device **own = snapshot->devices, **shared = snapshot->base->devices;
	unsigned count = 0;

	for (node_id first = 0; first < snapshot->fabric->node_count; first += DEVICES_AT_ONCE) {
		node_id end = MIN(first + DEVICES_AT_ONCE, snapshot->fabric->node_count);

		if (!memcmp(own + first, shared + first, (end - first) * sizeof(void *)))
			continue;
		for (node_id node = first; node < end; node++) {
			if (own[node] != shared[node] && holds)
				shared_hold(own[node]);
			else if (own[node] != shared[node])
				shared_release(own[node]);
			count += own[node] != shared[node];
		}
	}
	return count;
}

static void destroy(void *object)
{
	struct snapshot *snapshot = object;

	if (snapshot->base) {
		count_own_devices(snapshot, false);
	} else {
		for (node_id node = 0; node < snapshot->fabric->node_count; node++)
			shared_release(snapshot->devices[node]);
		g_free(snapshot->lid_owners);
	}
	shared_release(snapshot->base);
	vports_clear(&snapshot->vports);
	shared_release(snapshot->fabric);
	shared_release(snapshot->routes);
	shared_release(snapshot->policy);
	shared_release(snapshot->grants);
	shared_release(snapshot->named);
	g_free(snapshot->devices);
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

struct snapshot *snapshot_follow(const struct snapshot *last, struct device *const *devices,
				 const struct policy *policy, const struct grants *grants)
{
	struct snapshot *snapshot = g_new(struct snapshot, 1);

	*snapshot = (struct snapshot){
		.fabric = shared_hold(last->fabric),
		.routes = shared_hold(last->routes),
		.devices = g_memdup2(devices, last->fabric->node_count * sizeof(void *)),
		.policy = shared_hold(policy),
		.grants = shared_hold(grants),
		.base = shared_hold(last->base ?: last),
		.self = last->self,
		.top = last->top,
		.lid_owners = last->lid_owners,
		.mlid_count = last->mlid_count,
	};
	shared_init(snapshot, destroy);
	snapshot->own_devices = count_own_devices(snapshot, true);
	return snapshot;
}

port_id snapshot_find_guid(const struct snapshot *snapshot, uint64_t guid)
{
	port_id port = fabric_find_port(snapshot->fabric, guid);

	if (port != NO_PORT)
		return snapshot_endpoint_by_lid(snapshot, snapshot->fabric->ports[port].lid) ==
				       port ?
			       port :
			       NO_PORT;
	const struct vport *vport = vports_find_guid(&snapshot->vports, guid);

	return vport_in_service(vport) ? vport->id : NO_PORT;
}

uint64_t snapshot_m_key(const struct snapshot *snapshot, port_id port)
{
	const struct port *end = &snapshot->fabric->ports[port];
	const uint8_t *info =
		device_get(snapshot->devices[end->node], UMAD_SM_ATTR_PORT_INFO, end->number, 0);

	return info ? field_get(info, attr_layout(snapshot->fabric->dialect)->port.m_key) : 0;
}
