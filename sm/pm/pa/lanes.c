/* Which VLs carry a virtual fabric, and what a port counted on them. */
#include "ib/attr_opa.h"
#include "sm/core/device.h"
#include "sm/pm/pa/pa.h"
#include "sm/pm/pa/query.h"
#include "sm/policy/grants/grants.h"

enum { DATA_VLS = LANE_ROOM - 1 };

/* The SC on which its members send, as a bit. All end ports have the same map as ours. */
static uint32_t channel_of(const struct snapshot *snapshot, const struct pa_group *group)
{
	const struct port *self = &snapshot->fabric->ports[snapshot->self];
	const uint8_t *map =
		device_get(snapshot->devices[self->node], OPA_ATTR_SL_TO_SC, self->number, 0);
	struct path_query path = { .from = snapshot->self,
				   .to = snapshot->self,
				   .pkey = group->pkey };
	unsigned sl = grants_path(snapshot->grants, &path).sl;

	return 1U << (map ? map[sl] : sl) % DATA_VLS;
}

static uint32_t channels_besides(const struct snapshot *snapshot, uint16_t pkey)
{
	struct pa_group group;
	uint32_t channels = 0;

	for (unsigned at = 0; pa_next_virtual_fabric(snapshot->grants, &at, &group);)
		channels |= group.pkey == pkey ? 0 : channel_of(snapshot, &group);
	return channels;
}

/* A bit for each lane of the readings. A link with few VLs folds the SCs onto them. */
static unsigned lanes_of(const struct snapshot *snapshot, const struct fabric *fabric, port_id port,
			 uint32_t channels)
{
	unsigned vls = MIN(fabric->ports[port].vls ?: DATA_VLS, DATA_VLS), lanes = 0;
	const struct lanes *split = snapshot->routes->lanes;

	for (; channels; channels &= channels - 1)
		lanes |= 1U << (LANE_OF_VL0 + __builtin_ctz(channels) % vls);
	return lanes_split(split, port) ? lanes | lanes << lane_width(vls) : lanes;
}

unsigned pa_lane_count(const struct snapshot *snapshot)
{
	if (!snapshot->grants)
		return 0;
	uint32_t channels = channels_besides(snapshot, 0);
	unsigned lanes = 1U << LANE_MANAGEMENT;

	for (port_id port = 0; port < snapshot->fabric->port_count; port++)
		if (snapshot->fabric->ports[port].peer != NO_PORT)
			lanes |= lanes_of(snapshot, snapshot->fabric, port, channels);
	return MIN(g_bit_storage(lanes), LANE_ROOM);
}

void pa_find_channels(struct pa_query *query)
{
	query->channels = query->group.pkey ? channel_of(query->snapshot, &query->group) : 0;
}

unsigned pa_lanes(const struct pa_query *query, port_id port)
{
	unsigned lanes = query->channels ?
				 lanes_of(query->snapshot, query->fabric, port, query->channels) :
				 1U << LANE_MANAGEMENT;

	return lanes & query->image->readings->ports[port].lanes;
}

bool pa_shares_lanes(const struct pa_query *query, port_id port)
{
	return pa_lanes(query, port) &
	       lanes_of(query->snapshot, query->fabric, port,
			channels_besides(query->snapshot, query->group.pkey));
}

void pa_rises(const struct pa_query *query, port_id port, unsigned lanes, uint64_t *rises)
{
	const struct image *image = query->image;
	const struct port_reading *before = readings_find(image->before, query->fabric, port);

	for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
		rises[counter] = reading_rise(before, &image->readings->ports[port], counter);
	for (unsigned i = 0; lanes && i < LANE_COUNTER_COUNT; i++)
		rises[lane_counters[i]] = 0;
	for (; lanes; lanes &= lanes - 1) {
		uint64_t lane[LANE_COUNTER_COUNT];

		readings_lane_rises(image->before, image->readings, port, __builtin_ctz(lanes),
				    lane);
		for (unsigned i = 0; i < LANE_COUNTER_COUNT; i++)
			rises[lane_counters[i]] += lane[i];
	}
}
