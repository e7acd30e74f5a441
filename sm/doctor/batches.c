/* An Aggregate of two maps, and a run of two blocks, held against the same things read singly. */
#include "sm/doctor/private.h"
#include "sm/pipeline/smp_request.h"

#define BLOCKS(count) ((uint32_t)(count) << OPA_COUNT_SHIFT)

enum { PARTS = 2 };

static const uint16_t segments[PARTS] = { OPA_ATTR_SL_TO_SC, OPA_ATTR_SC_TO_SL };

static const uint8_t *single(const struct twin *twin, port_id port, uint16_t attribute,
			     unsigned part)
{
	return attribute == OPA_ATTR_AGGREGATE ?
		       twin_data(twin, port, segments[part]) :
		       twin_block(twin, port, attribute, BLOCKS(1) | part);
}

void batches_ask(struct census *census, const struct twin *twin, port_id port)
{
	static const uint16_t attributes[] = { OPA_ATTR_AGGREGATE, UMAD_SM_ATTR_LINEAR_FT };

	for (size_t i = 0; i < G_N_ELEMENTS(attributes); i++)
		if (single(twin, port, attributes[i], 0) && single(twin, port, attributes[i], 1))
			census_ask(census, port, attributes[i],
				   attributes[i] == OPA_ATTR_AGGREGATE ? PARTS : BLOCKS(PARTS));
}

bool is_batch(enum dialect dialect, uint16_t attribute, uint32_t modifier)
{
	return dialect == DIALECT_OMNIPATH &&
	       (attribute == OPA_ATTR_AGGREGATE || modifier >> OPA_COUNT_SHIFT > 1);
}

void batch_write_aggregate(uint8_t *data)
{
	for (unsigned part = 0; part < PARTS; part++, data += BATCH_SIZE / PARTS) {
		field_put(data, OPA_SEGMENT_ATTRIBUTE, segments[part]);
		field_put(data, OPA_SEGMENT_WORDS, OPA_MAP_SIZE / 8);
	}
}

void batch_judge(const struct twin *twin, struct evidence *evidence, port_id port,
		 uint16_t attribute, const Mai_t *reply)
{
	bool aggregate = attribute == OPA_ATTR_AGGREGATE;
	unsigned header = aggregate ? OPA_SEGMENT_HEADER_SIZE : 0;
	unsigned size = aggregate ? OPA_MAP_SIZE : OPA_BLOCK_SIZE;
	const uint8_t *data = reply && !smp_status(reply) ?
				      smp_data(DIALECT_OMNIPATH, reply, PARTS * (header + size)) :
				      NULL;
	bool same = data;

	for (unsigned part = 0; same && part < PARTS; part++, data += header + size)
		same = !(aggregate && field_get(data, OPA_SEGMENT_ERROR)) &&
		       !memcmp(data + header, single(twin, port, attribute, part), size);
	weigh(evidence, BELIEF_BATCHES, same, port, "failed, or answered otherwise, when sent %s",
	      aggregate ? "an Aggregate" : "a Get of two blocks");
}
