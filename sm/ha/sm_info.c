#include "sm/ha/sm_info.h"

#include <infiniband/umad_sm.h>

#include "ib/attr.h"
#include "sm/ha/packet.h"
#include "sm/pipeline/smp_request.h"

enum {
	MARK = FIELD(26, 0, 32),
	MARK_VERSION = FIELD(30, 0, 8),
	MARK_KNOWS_TENANTS = FIELD(31, 3, 1),
	MARK_LACKS_PARTITIONS = FIELD(31, 4, 1),
	MARK_YIELDED = FIELD(31, 5, 1),
	MARK_STATE = FIELD(31, 6, 2),
	MARK_SIZE = 32,
	MARK_STANDING = FIELD(32, 0, 64), /* from version 2 */
	MARK_VALUE = 0x6d61736d,
};

/*
 * Positive if `a` has the newer state. Beside a master that does not count, since the other copies
 * it. Of two masters the newer policy wins: it is what the winner writes before anything is merged.
 */
static int compare_states(const struct candidate *a, const struct candidate *b)
{
	unsigned masters = (a->info.state == SM_MASTER) + (b->info.state == SM_MASTER);
	unsigned shift = masters ? 32 : 0;
	uint64_t first = a->standing >> shift, second = b->standing >> shift;

	if (masters == 1 || a->version < PACKET_VERSION || b->version < PACKET_VERSION)
		return 0;
	return (first > second) - (first < second);
}

bool candidate_outranks(const struct candidate *a, const struct candidate *b)
{
	if (compare_states(a, b))
		return compare_states(a, b) > 0;
	if (a->yielded != b->yielded)
		return b->yielded;
	if (a->info.priority != b->info.priority)
		return a->info.priority > b->info.priority;
	return a->info.port_guid < b->info.port_guid;
}

const char *candidate_advantage(const struct candidate *a, const struct candidate *b)
{
	if (compare_states(a, b))
		return "the newer state";
	if (a->yielded != b->yielded)
		return "been handed the fabric on request";
	return a->info.priority != b->info.priority ? "the higher priority" :
						      "the lower GUID at equal priority";
}

bool candidate_read(enum dialect dialect, const Mai_t *mad, struct candidate *candidate)
{
	const struct attr_layout *layout = attr_layout(dialect);
	const uint8_t *data = smp_data(dialect, mad, layout->sm.size);

	if (!data)
		return false;
	unsigned state = field_get(data, layout->sm.state);

	*candidate =
		(struct candidate){ .info = {
					    .port_guid = field_get(data, layout->sm.guid),
					    .sm_key = field_get(data, layout->sm.key),
					    .activity = field_get(data, layout->sm.activity),
					    .priority = field_get(data, layout->sm.priority),
					    .state = state <= SM_MASTER ? state : SM_NOT_ACTIVE,
				    } };
	if (smp_data(dialect, mad, MARK_SIZE) && field_get(data, MARK) == MARK_VALUE) {
		candidate->version = field_get(data, MARK_VERSION);
		candidate->lacks_partitions = field_get(data, MARK_LACKS_PARTITIONS);
		candidate->knows_tenants = field_get(data, MARK_KNOWS_TENANTS);
		candidate->yielded = field_get(data, MARK_YIELDED);
		candidate->info.state = field_get(data, MARK_STATE);
	}
	if (candidate->version >= PACKET_VERSION && smp_data(dialect, mad, SM_INFO_ROOM))
		candidate->standing = field_get(data, MARK_STANDING);
	return true;
}

void candidate_answer(enum dialect dialect, const struct candidate *candidate, enum sm_state shown,
		      uint16_t status, Mai_t *mad)
{
	bool directed = mad->base.mclass == UMAD_CLASS_SUBN_DIRECTED_ROUTE;
	uint8_t *data = mad->data + smp_data_offset(dialect, mad->base.mclass);
	struct sm_info info = candidate->info;

	mad->base.method = UMAD_METHOD_GET_RESP;
	mad->base.status = status | (directed ? UMAD_SMP_DIRECTION : 0);
	mad->datasize = smp_payload_size(dialect, mad->base.mclass, SM_INFO_ROOM);
	memset(data, 0, UMAD_LEN_SMP_DATA);
	info.state = shown;
	sm_info_write(dialect, &info, data);
	field_put(data, MARK, MARK_VALUE);
	field_put(data, MARK_VERSION, candidate->version);
	field_put(data, MARK_LACKS_PARTITIONS, candidate->lacks_partitions);
	field_put(data, MARK_KNOWS_TENANTS, candidate->knows_tenants);
	field_put(data, MARK_STANDING, candidate->standing);
	field_put(data, MARK_YIELDED, candidate->yielded);
	field_put(data, MARK_STATE, candidate->info.state);
}
