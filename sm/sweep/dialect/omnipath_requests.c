/* Modifiers, and the two ways to put several operations in one SMP. */
#include "sm/sweep/dialect/private.h"

#define ONE (UINT32_C(1) << OPA_COUNT_SHIFT)

/*
 * The flag that arming needs is lost with the link, and so is the one sign that a port in Init
 * has retrained. So other reads raise it only if the port was not known to be in Init.
 */
static bool starts_configuration(const struct model *model, const struct operation *operation)
{
	const uint8_t *info = port_info_of(model, operation->port);

	return operation->type == &opa_begin ||
	       (!operation->type->set && model->term &&
		(!info || field_get(info, OPA_PORT_STATE) != PORT_INIT));
}

static uint32_t channel_map_modifier(const struct operation *operation)
{
	if (operation->index == DEVICE_ANY_PORT)
		return ONE | OPA_ALL_INPUTS | OPA_ALL_OUTPUTS | 1 << OPA_INPUT_SHIFT | 1;
	return operation->size / OPA_MAP_SIZE * ONE | operation->block << OPA_INPUT_SHIFT |
	       operation->index;
}

uint32_t opa_modifier(const struct model *model, const struct operation *operation)
{
	switch (operation->attribute) {
	case UMAD_SM_ATTR_PORT_INFO:
		return ONE | operation->index |
		       (starts_configuration(model, operation) ? OPA_START_CONFIGURATION : 0);
	case OPA_ATTR_SC_TO_VLT:
	case OPA_ATTR_SC_TO_VLNT:
	case OPA_ATTR_BUFFER_CONTROL:
		return ONE | operation->index;
	case OPA_ATTR_SC_TO_VLR: /* a switch has one for all its ports */
		return ONE | operation->index |
		       (operation->type->set && !operation->index ? OPA_ALL_PORTS : 0);
	case UMAD_SM_ATTR_PKEY_TABLE:
		return ONE | operation->index << OPA_PKEY_PORT_SHIFT | operation->block;
	case UMAD_SM_ATTR_VL_ARB_TABLE:
		return ONE | operation->block << OPA_SECTION_SHIFT | operation->index;
	case UMAD_SM_ATTR_LINEAR_FT:
	case OPA_ATTR_PORT_GROUP:
	case OPA_ATTR_PORT_GROUP_FORWARDING:
		return ONE | operation->block;
	case UMAD_SM_ATTR_MCAST_FT:
		return ONE | operation->index << OPA_POSITION_SHIFT | operation->block;
	case OPA_ATTR_SC_TO_SC:
		return channel_map_modifier(operation);
	default:
		return 0;
	}
}

/* Successive ports or blocks of one attribute need no Aggregate: the modifier counts them. */
static bool is_run(const struct smp_part *parts, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		if (parts[i].attribute != parts->attribute ||
		    parts[i].modifier != parts->modifier + i)
			return false;
	return parts->modifier >> OPA_COUNT_SHIFT == 1;
}

static void write_segment_header(uint8_t *header, const struct smp_part *part)
{
	field_put(header, OPA_SEGMENT_ATTRIBUTE, part->attribute);
	field_put(header, OPA_SEGMENT_WORDS, OPA_PADDED(part->size) / 8);
	field_put(header, OPA_SEGMENT_MODIFIER, part->modifier);
}

void opa_pack(const struct smp_part *parts, unsigned count, struct smp_request *request,
	      uint8_t *data)
{
	bool run = is_run(parts, count);
	unsigned size = 0;

	for (const struct smp_part *part = parts; part < parts + count; part++) {
		if (!run) {
			write_segment_header(data + size, part);
			size += OPA_SEGMENT_HEADER_SIZE;
		}
		if (part->data)
			memcpy(data + size, part->data, part->size);
		size += OPA_PADDED(part->size);
	}
	request->attribute = run ? parts->attribute : OPA_ATTR_AGGREGATE;
	request->modifier = run ? parts->modifier + (count - 1) * ONE : count;
	/* An Aggregate's Get holds the room for its answers. */
	request->data_size = run && !parts->data ? 0 : size;
}

static bool unpack_aggregate(struct smp_part *parts, unsigned count, const uint8_t *data,
			     unsigned size)
{
	unsigned offset = 0;

	for (struct smp_part *part = parts; part < parts + count; part++) {
		const uint8_t *header = data + offset;

		offset += OPA_SEGMENT_HEADER_SIZE + OPA_PADDED(part->size);
		if (offset > size || field_get(header, OPA_SEGMENT_ATTRIBUTE) != part->attribute ||
		    field_get(header, OPA_SEGMENT_ERROR) ||
		    field_get(header, OPA_SEGMENT_WORDS) != OPA_PADDED(part->size) / 8)
			return false;
		part->data = header + OPA_SEGMENT_HEADER_SIZE;
	}
	return true;
}

/* The form is told by the length, since a modifier may have changed while the SMP was out. */
bool opa_unpack(struct smp_part *parts, unsigned count, const uint8_t *data, unsigned size)
{
	unsigned stride = OPA_PADDED(parts->size);

	if (OPA_PADDED(size) != count * stride || size < (count - 1) * stride + parts->size ||
	    !is_run(parts, count))
		return unpack_aggregate(parts, count, data, size);
	for (unsigned i = 0; i < count; i++)
		parts[i].data = data + i * stride;
	return true;
}
