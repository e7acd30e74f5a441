#include "sm/sa/match.h"

#include "ib/rate.h"

/* Rate codes are not in order of speed. A rate that means nothing is beyond every real one. */
static uint32_t magnitude(enum sa_kind kind, uint8_t code)
{
	return kind == SA_RATE ? rate_code_mbps(code) ?: code < 2 ? 0 : UINT32_MAX : code;
}

static bool meets(enum sa_kind kind, unsigned selector, uint8_t asked, uint8_t code)
{
	switch (selector) {
	case UMAD_SA_SELECTOR_GREATER_THAN:
		return magnitude(kind, code) > magnitude(kind, asked);
	case UMAD_SA_SELECTOR_LESS_THAN:
		return magnitude(kind, code) < magnitude(kind, asked);
	case UMAD_SA_SELECTOR_EXACTLY:
		return code == asked;
	default:
		return true;
	}
}

bool sa_select(enum sa_kind kind, const uint8_t *asked, uint32_t field, uint8_t *code)
{
	unsigned selector = field_get(asked, sa_selector(field));
	uint8_t wanted = field_get(asked, field), lower = wanted;

	if (meets(kind, selector, wanted, *code))
		return true;
	if (!magnitude(kind, wanted) &&
	    (kind != SA_LIFETIME || selector != UMAD_SA_SELECTOR_EXACTLY))
		return false;
	if (selector == UMAD_SA_SELECTOR_LESS_THAN)
		lower = kind == SA_RATE ? rate_code(magnitude(kind, wanted) - 1) : wanted - 1;
	if (!meets(kind, selector, wanted, lower) || (kind == SA_MTU && !mtu_bytes(lower)) ||
	    magnitude(kind, lower) > magnitude(kind, *code))
		return false;
	*code = lower;
	return true;
}

static bool element_matches(const struct sa_field *field, unsigned index,
			    const struct sa_pattern *pattern, const uint8_t *record)
{
	uint32_t element = sa_element(field, index);
	uint64_t asked = field_get(pattern->record, element), value = field_get(record, element);

	if (field->flags & SA_SELECTED)
		return meets(field->kind, field_get(pattern->record, sa_selector(element)), asked,
			     value);
	if (field->kind == SA_PKEY && !field->count)
		return !((asked ^ value) & ~(uint64_t)PKEY_FULL);
	if (field->kind == SA_CAPABILITIES && pattern->capability_subset)
		return (value & asked) == asked;
	return value == asked;
}

bool sa_field_matches(const struct sa_field *field, const struct sa_pattern *pattern,
		      const uint8_t *record)
{
	const uint8_t *asked = pattern->record + field->offset / 8;

	if (field->kind == SA_TEXT)
		return strncmp((const char *)asked, (const char *)record + field->offset / 8,
			       field->bits / 8) == 0;
	if (field->bits > 64)
		return memcmp(asked, record + field->offset / 8, field->bits / 8) == 0;
	for (unsigned index = 0; index < (field->count ?: 1U); index++)
		if ((!(field->flags & SA_EACH) ||
		     pattern->components & SA_BIT(field->component + index)) &&
		    !element_matches(field, index, pattern, record))
			return false;
	return true;
}

/* A selector without its value asks for nothing, and so does a value without its selector. */
static bool is_asked_for(const struct sa_field *field, uint64_t components)
{
	uint64_t mask = sa_field_mask(field);

	return field->flags & SA_SELECTED ? (components & mask) == mask : components & mask;
}

const struct sa_field *sa_mismatch(const struct sa_layout *layout, const struct sa_pattern *pattern,
				   const uint8_t *record)
{
	for (const struct sa_field *field = layout->fields; field->name && pattern->components;
	     field++)
		if (is_asked_for(field, pattern->components) &&
		    !sa_field_matches(field, pattern, record))
			return field;
	return NULL;
}
